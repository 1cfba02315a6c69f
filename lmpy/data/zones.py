"""Time zones by name: Olson's, such as "Europe/Oslo", or a fixed offset east of Greenwich, such as "+05:30"."""

from __future__ import annotations

import datetime
import re
import zoneinfo

from lmpy.errors import LmpyError

_OFFSET = re.compile(r"([-+])([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
# R also takes POSIX's names, which count hours west of Greenwich: "GMT+1" is one hour behind it.
_POSIX_OFFSET = re.compile(r"[A-Za-z]{3,}([-+]?)([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?")


def zone_name(zone: datetime.tzinfo) -> str:
    """The name of a zone of the standard library, pytz or dateutil."""
    for attribute in ("key", "zone", "_filename"):
        if name := getattr(zone, attribute, None):
            return str(name).split("zoneinfo/")[-1]
    offset = zone.utcoffset(None)
    if offset is None:
        raise LmpyError(f"the time zone {zone!r} has no name; convert the times, as with .dt.tz_convert('Europe/Oslo')")
    return datetime.timezone(offset).tzname(None).removeprefix("UTC") or "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    """The zone that `zone_name`, or R, calls by this name."""
    if name == "UTC":
        return datetime.UTC
    if fixed := _OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(fixed[2]), minutes=int(fixed[3]), seconds=int(fixed[4] or 0))
        return datetime.timezone(offset if fixed[1] == "+" else -offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        if posix := _POSIX_OFFSET.fullmatch(name):
            offset = datetime.timedelta(hours=int(posix[2]), minutes=int(posix[3] or 0))
            return datetime.timezone(offset if posix[1] == "-" else -offset)
        raise LmpyError(f"unknown time zone {name!r}; give a name such as 'UTC' or 'America/New_York'") from None
