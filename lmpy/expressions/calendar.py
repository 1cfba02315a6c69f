"""Times as text and text as times, by the `%` codes of R's `strptime`, in English on any machine."""

from __future__ import annotations

import datetime
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.values import Value, coded, numeric, text, zone_named
from lmpy.errors import LmpyError
from lmpy.expressions.coercion import pasted

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_LONGEST_FORMAT = 200
_EPOCH = datetime.datetime(1970, 1, 1)
_CODE = re.compile(r"(%OS[0-6]?|%.?)", re.DOTALL)
_SHORTHANDS = {
    "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%R": "%H:%M", "%r": "%I:%M:%S %p", "%D": "%m/%d/%y",
    "%x": "%m/%d/%y", "%c": "%a %b %e %H:%M:%S %Y", "%h": "%b", "%n": "\n", "%t": "\t",
}  # fmt: skip
_TWO = "{:02d}".format
_SPACED = "{:2d}".format


def _offsets(times: Any) -> Any:
    return (times.tz_localize(None) - times.tz_convert(None)).total_seconds() // 60


#: Each code's number for a `DatetimeIndex`, and how it is written.
_WRITTEN: dict[str, tuple[Callable[[Any], Any], Callable[[int], str]]] = {
    "%Y": (lambda t: t.year, str),
    "%y": (lambda t: t.year % 100, _TWO),
    "%C": (lambda t: t.year // 100, _TWO),
    "%m": (lambda t: t.month, _TWO),
    "%B": (lambda t: t.month, lambda month: MONTHS[month - 1]),
    "%b": (lambda t: t.month, lambda month: MONTHS[month - 1][:3]),
    "%d": (lambda t: t.day, _TWO),
    "%e": (lambda t: t.day, _SPACED),
    "%j": (lambda t: t.day_of_year, "{:03d}".format),
    "%A": (lambda t: t.day_of_week, lambda day: _DAYS[day]),
    "%a": (lambda t: t.day_of_week, lambda day: _DAYS[day][:3]),
    "%u": (lambda t: t.day_of_week + 1, str),
    "%w": (lambda t: (t.day_of_week + 1) % 7, str),
    "%U": (lambda t: (t.day_of_year + 6 - (t.day_of_week + 1) % 7) // 7, _TWO),
    "%W": (lambda t: (t.day_of_year + 6 - t.day_of_week) // 7, _TWO),
    "%V": (lambda t: t.isocalendar().week, _TWO),
    "%G": (lambda t: t.isocalendar().year, str),
    "%g": (lambda t: t.isocalendar().year % 100, _TWO),
    "%H": (lambda t: t.hour, _TWO),
    "%k": (lambda t: t.hour, _SPACED),
    "%I": (lambda t: (t.hour + 11) % 12 + 1, _TWO),
    "%l": (lambda t: (t.hour + 11) % 12 + 1, _SPACED),
    "%p": (lambda t: t.hour // 12, lambda half: ("AM", "PM")[half]),
    "%P": (lambda t: t.hour // 12, lambda half: ("am", "pm")[half]),
    "%M": (lambda t: t.minute, _TWO),
    "%S": (lambda t: t.second, _TWO),
    "%OS": (lambda t: t.second, _TWO),
    "%OS0": (lambda t: t.second, _TWO),
    "%s": (lambda t: t.as_unit("s").asi8, str),
    "%z": (_offsets, lambda minutes: f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02d}{abs(minutes) % 60:02d}"),
}
#: What each code reads, as a group that is named for its meaning.
_READ = {
    "%Y": r"(?P<year>\d{1,4})", "%y": r"(?P<short_year>\d\d?)", "%m": r"(?P<month>\d\d?)", "%d": r"(?P<day>\d\d?)",
    "%e": r"(?P<day>\d\d?)", "%j": r"(?P<day_of_year>\d{1,3})", "%H": r"(?P<hour>\d\d?)", "%k": r"(?P<hour>\d\d?)",
    "%I": r"(?P<dial>\d\d?)", "%l": r"(?P<dial>\d\d?)", "%M": r"(?P<minute>\d\d?)", "%S": r"(?P<second>\d\d?)",
    "%OS": r"(?P<second>\d\d?(?:\.\d*)?)", "%p": "(?P<half>AM|PM)", "%z": r"(?P<offset>Z|[-+]\d\d(?::?\d\d)?)",
    **dict.fromkeys(("%b", "%B"), f"(?P<month_name>{'|'.join(f'{name}|{name[:3]}' for name in MONTHS)})"),
    **dict.fromkeys(("%a", "%A"), f"(?:{'|'.join(f'{name}|{name[:3]}' for name in _DAYS)})"),
}  # fmt: skip


def _parts(form: str) -> list[str]:
    if len(form) > _LONGEST_FORMAT:
        raise LmpyError(f"a format of dates may have {_LONGEST_FORMAT} characters at most")
    written_out = _CODE.sub(lambda code: _SHORTHANDS.get(code[0], code[0]), form)
    return [part for part in _CODE.split(written_out) if part] or [""]


def by_distinct_time(x: Value, zone: str | None, describe: Callable[[Any], Value]) -> Value:
    """What `describe` makes of the distinct times, as a `DatetimeIndex` in the zone, for each element."""
    codes, distinct = pd.factorize(np.where(np.isfinite(x.flat.numbers), x.flat.numbers, np.nan))
    times = x.flat.with_data(distinct).to_python()
    times = times.tz_localize("UTC") if times.tz is None else times
    return describe(times.tz_convert(zone_named(zone)) if zone else times).take(codes)


def labelled(numbers: Any, label: Callable[[int], str]) -> Value:
    """Whole numbers as text. `label` is called once for each distinct number."""
    codes, distinct = pd.factorize(np.asarray(numbers, np.int64))
    return coded("character", codes, map(label, distinct.tolist()))


def written(x: Value, form: str, zone: str | None = None) -> Value:
    """R's `format` of dates or times."""

    def part_of(times: Any, part: str) -> Value:
        if part in _WRITTEN:
            number, label = _WRITTEN[part]
            return labelled(number(times), label)
        if part == "%Z":
            return text([time.tzname() for time in times])
        if part.startswith("%OS"):
            return labelled(times.second * 10**6 + times.microsecond, functools.partial(_seconds, int(part[3])))
        if part.startswith("%") and part != "%%":
            raise LmpyError(f"{part!r} is no code for a date or time; see R's help on strptime")
        return text(["%" if part == "%%" else part]).take(np.zeros(len(times), np.intp))

    return by_distinct_time(x, zone, lambda times: pasted([part_of(times, part) for part in _parts(form)], ""))


def _seconds(decimals: int, microseconds: int) -> str:
    return f"{microseconds / 10**6:09.6f}"[: 3 + decimals]


def _pattern(form: str) -> re.Pattern[str]:
    pieces = []
    for part in _parts(form):
        if part in _READ:
            pieces.append(f" *+(?>{_READ[part]})")
        elif part.startswith("%") and part != "%%":
            raise LmpyError(f"the code {part!r} cannot be read from text")
        else:
            pieces += [
                r"\s*+" if letter.isspace() else f"(?-i:{re.escape(letter)})" for letter in part.replace("%%", "%")
            ]
    try:
        pattern = re.compile("".join(pieces), re.IGNORECASE | re.ASCII)
    except re.error:
        raise LmpyError(f"the format {form!r} reads one part of the time twice") from None
    has = pattern.groupindex.keys()
    if not (
        has & {"year", "short_year"} and ("day_of_year" in has or ("day" in has and has & {"month", "month_name"}))
    ):
        raise LmpyError(f"the format {form!r} lacks the year, month or day; paste them on, as in paste0(x, '-01')")
    return pattern


def read(labels: Sequence[str], form: str) -> tuple[Array, Array]:
    """Seconds since 1970 on the clock that each label gives, and that clock's offset; NaN where there is none."""
    pattern = _pattern(form)
    clocks, offsets = np.full((2, len(labels)), np.nan)
    for i, label in enumerate(labels):
        if found := pattern.match(label):
            clocks[i] = _clock(found.groupdict())
            if offset := found.groupdict().get("offset"):
                digits = offset[1:].replace(":", "").ljust(4, "0")
                offsets[i] = (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if offset[0] == "-" else 1)
    return clocks, offsets


def _clock(fields: dict[str, str]) -> float:
    # As in POSIX, two digits mean a year from 1969 to 2068.
    year = int(fields["year"]) if "year" in fields else (int(fields["short_year"]) + 31) % 100 + 1969
    hour, minute, second = (float(fields.get(name, 0)) for name in ("hour", "minute", "second"))
    if "dial" in fields:
        if not 1 <= int(fields["dial"]) <= 12:
            return np.nan
        hour = int(fields["dial"]) % 12 + (12 if fields.get("half", "").upper() == "PM" else 0)
    try:
        if "day_of_year" in fields:
            day = datetime.datetime(year, 1, 1) + datetime.timedelta(int(fields["day_of_year"]) - 1)
        elif "month" in fields:
            day = datetime.datetime(year, int(fields["month"]), int(fields["day"]))
        else:
            month = [name[:3] for name in MONTHS].index(fields["month_name"][:3].title()) + 1
            day = datetime.datetime(year, month, int(fields["day"]))
    except (ValueError, OverflowError):
        return np.nan
    seconds = hour * 3600 + minute * 60 + second
    is_valid = day.year == year and minute < 60 and second < 61 and (hour < 24 or seconds == 24 * 3600)
    return (day - _EPOCH).total_seconds() + seconds if is_valid else np.nan


def instants(clocks: Array, zone: str | None) -> Array:
    """The instants at which a zone's clocks show these times. Of an hour that they show twice, the first counts."""
    if zone is None or zone == "UTC":
        return clocks
    naive = Value("POSIXct", clocks).to_python()
    local = naive.tz_localize(zone_named(zone), ambiguous=np.ones(len(naive), bool), nonexistent="NaT")
    return clocks - np.asarray((naive - local.tz_convert(None)).total_seconds())


def clock_times(x: Value, zone: str | None) -> Array:
    """Seconds since 1970 as a zone's clocks show the times."""
    if zone is None or zone == "UTC":
        return x.flat.numbers
    return x.flat.numbers + 60 * by_distinct_time(x, zone, lambda times: numeric(_offsets(times))).numbers
