"""Dates, times and their differences. Times without a zone count as UTC, as they do in an R session there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import get_args

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.columns import to_value
from lmpy.data.values import FALSE, SECONDS_A_DAY, SECONDS_IN, Unit, Value, numeric, text, zone_named
from lmpy.errors import LmpyError, warn
from lmpy.expressions import calendar
from lmpy.expressions.coercion import pasted, recycled
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.learned import TimeFormat, TimeUnit
from lmpy.formula.deparse import deparse
from lmpy.validation import one_of

_DATE_FORMATS = text(["%Y-%m-%d", "%Y/%m/%d"])
_TIME_FORMATS = text(
    [f"%Y{mark}%m{mark}%d{clock}" for clock in (" %H:%M:%OS", "T%H:%M:%OS", " %H:%M", "") for mark in "-/"]
)
#: The units that times are rounded to, with numpy's codes for them.
_CLOCK_UNITS = {"secs": "s", "mins": "m", "hours": "h", "days": "D", "months": "M", "years": "Y"}
_NOT_STANDARD = "character string is not in a standard unambiguous format, such as '2024-03-01'"


def seconds(x: Value) -> Array:
    """A date or time in seconds since 1970, or a difference of times in seconds."""
    if x.unit:
        return x.numbers * SECONDS_IN[x.unit]
    return x.numbers * SECONDS_A_DAY if x.kind == "Date" else x.numbers


def in_unit(x: Value, unit: Unit) -> Value:
    """A difference of times in another unit."""
    assert x.unit is not None
    return Value("difftime", x.numbers * (SECONDS_IN[x.unit] / SECONDS_IN[unit]), unit=unit)


def unit_named(units: Value) -> Unit:
    """The unit of time that a `units` argument names."""
    unit: Unit = one_of("units", units.string("units"), get_args(Unit))
    return unit


def _zone(tz: Value | None) -> str | None:
    name = None if tz is None else tz.string("tz") or None
    if name:
        zone_named(name)
    return "UTC" if name == "GMT" else name


def _from_iso(x: Value, zone: str | None) -> Value:
    """Read text that is compared with times. It is taken to be in their zone, unless it names its own."""
    try:
        stamps = pd.to_datetime(list(x.levels), format="ISO8601")
    except ValueError:
        raise LmpyError(_NOT_STANDARD) from None
    times = to_value(stamps, "date")
    if zone and times.zone is None:
        times = Value("POSIXct", calendar.instants(seconds(times), zone), zone=zone)
    return times.take(x.data).with_per_row(x.per_row)


def on_one_scale(values: Sequence[Value]) -> Sequence[Value]:
    """Bring dates and times, or differences of times, to one unit. Text beside times is read as a time."""
    if len({each.unit for each in values} - {None}) > 1:
        values = [in_unit(each, "secs") if each.unit else each for each in values]
    if not any(each.is_time for each in values):
        return values
    zone = next((each.zone for each in values if each.zone), None)
    values = [_from_iso(each, zone) if each.is_coded else each for each in values]
    times = [each for each in values if each.is_time]
    _require_one_clock(times)
    if all(each.kind == "Date" for each in times):
        return values
    zone = next((each.zone for each in times if each.zone), None)
    return [Value("POSIXct", seconds(each), zone=zone) if each.is_time else each for each in values]


def _require_one_clock(times: Sequence[Value]) -> None:
    for zoned in (each for each in times if each.zone):
        for plain in (each for each in times if not each.zone):
            if zoned.zone != "UTC" or (zoned.per_row and plain.per_row):
                raise LmpyError(
                    f"times in the zone {zoned.zone} cannot be set against dates or times without a time zone. Give "
                    "those one, with tz= or .dt.tz_localize(), or take as.Date() of both"
                )


def _gaps(later: Value, earlier: Value) -> Array:
    later, earlier = recycled(later, earlier)
    return seconds(later) - seconds(earlier)


def in_best_unit(call: Invocation, gaps: Callable[..., Array], *times: Value) -> Value:
    """Differences in the unit that R chose at the fit: the largest, up to days, of which each is at least one."""

    def least(piece: list[Value]) -> float:
        return float(np.fmin.reduce(np.abs(gaps(*piece)), axis=None, initial=np.inf))

    def learn() -> TimeUnit:
        smallest = call.together(*times).reduce(least, min)
        units: tuple[Unit, ...] = ("days", "hours", "mins")
        return TimeUnit(next((unit for unit in units if SECONDS_IN[unit] <= smallest < np.inf), "secs"))

    unit = call.remember_apart(TimeUnit, learn).unit
    return Value("difftime", gaps(*times) / SECONDS_IN[unit], unit=unit)


def time_difference(call: Invocation, later: Value, earlier: Value) -> Value:
    """What `-` gives for two dates or times."""
    if later.kind == earlier.kind == "Date":
        later, earlier = recycled(later, earlier)
        return Value("difftime", later.numbers - earlier.numbers, unit="days")
    return in_best_unit(call, lambda *pair: _gaps(*on_one_scale(pair)), later, earlier)


@function("difftime", rows="time1 time2")
def difftime(
    call: Invocation, time1: Value, time2: Value, tz: Value | None = None, units: Value = text(["auto"])
) -> Value:
    zone = _zone(tz)

    def gaps(*pair: Value) -> Array:
        own = next((each.zone for each in pair if each.zone), None)
        times = [_from_iso(each, zone or own) if each.is_coded else each for each in pair]
        # A date is its midnight in UTC here, whatever the other's zone.
        _require_one_clock([each for each in times if each.kind == "POSIXct" and not zone])
        return _gaps(*times)

    if "auto".startswith(units.string("units")):
        return in_best_unit(call, gaps, time1, time2)
    return Value("difftime", gaps(time1, time2) / SECONDS_IN[unit_named(units)], unit=unit_named(units))


def _first_label(piece: Value) -> str | None:
    labels = piece.as_text()
    is_given = np.array([*map(bool, labels.levels), False])[labels.data]
    return labels.levels[labels.data[is_given.argmax()]] if is_given.any() else None


def _read(call: Invocation, x: Value, format_: Value | None, tried: Value, optional: Value) -> tuple[Value, Value]:
    """Clock times and their offsets. Without a format, the first label at the fit chooses one."""

    def learn() -> TimeFormat:
        first = call.whole(x).reduce(_first_label, lambda a, b: a or b)
        forms = [str(form) for form in tried.strings()]
        # R takes 01/02/2024 for a day in the year 1.
        is_plain = first is None or tried not in (_DATE_FORMATS, _TIME_FORMATS) or first.strip()[:4].isdigit()
        fits = [form for form in forms if is_plain and (first is None or calendar.read([first], form)[0][0] < np.inf)]
        if not fits and not (forms and optional.flag("optional")):
            raise LmpyError(f"{_NOT_STANDARD}: {first!r}. Say how to read it, as with format = '%d/%m/%Y'")
        return TimeFormat((fits or forms)[0])

    form = call.remember(TimeFormat, learn).format if format_ is None else format_.string("format")
    labels = x.as_text()
    clocks, offsets = (numeric(each).take(labels.data) for each in calendar.read(labels.levels, form))
    unread = [labels.levels[code] for code in pd.unique(labels.data[clocks.missing & ~labels.missing])]
    if unread := [label for label in unread if label.strip()]:
        warn(f"NAs introduced in {deparse(call.node)}, first for {unread[0]!r}, which is not in the format {form!r}")
    return clocks, offsets


@function("as.Date", rows="x")
def as_date(
    call: Invocation,
    x: Value,
    format_: Value | None = None,
    tryFormats: Value = _DATE_FORMATS,
    optional: Value = FALSE,
    origin: Value | None = None,
    tz: Value | None = None,
) -> Value:
    # R has a method for each type, whose second parameter is the format, the zone or the origin.
    second = format_ if not any(name and "format".startswith(name) for name in call.node.argument_names) else None
    if x.is_coded:
        clocks = _read(call, x, format_, tryFormats, optional)[0].numbers
    elif x.kind == "POSIXct":
        clocks = calendar.clock_times(x, _zone(tz if second is None else second))
    elif x.kind == "Date" or (start := origin if second is None else second) is None:
        return Value("Date", x.flat.numbers)
    else:
        start = _from_iso(start.single("origin"), None) if start.is_coded else start.single("origin")
        return Value("Date", x.flat.numbers + (seconds(start) // SECONDS_A_DAY if start.is_time else start.numbers))
    return Value("Date", clocks // SECONDS_A_DAY)


@function("as.POSIXct", rows="x")
def as_posixct(
    call: Invocation,
    x: Value,
    tz: Value | None = None,
    format_: Value | None = None,
    tryFormats: Value = _TIME_FORMATS,
    optional: Value = FALSE,
    origin: Value | None = None,
) -> Value:
    zone = _zone(tz)
    if x.is_coded:
        clocks, offsets = _read(call, x, format_, tryFormats, optional)
        times = np.where(offsets.missing, calendar.instants(clocks.numbers, zone), clocks.numbers - offsets.numbers)
        return Value("POSIXct", times, zone=zone)
    start = 0 if origin is None or x.is_time else seconds(on_one_scale([Value("Date", np.zeros(1)), origin])[1])
    return Value("POSIXct", seconds(x.flat) + start, zone=zone or x.zone)


def rounded_time(x: Value, units: Value | None, to_nearest: bool) -> Value:
    """R's `trunc` or `round` of a date or time, on the clock of its zone."""
    unit = "secs" if units is None else one_of("units", units.string("units"), list(_CLOCK_UNITS))
    clocks = calendar.clock_times(Value("POSIXct", seconds(x.flat), zone=x.zone), x.zone)
    periods = np.floor(clocks).astype("M8[s]").astype(f"M8[{_CLOCK_UNITS[unit]}]")
    following = periods + np.array(1, f"m8[{_CLOCK_UNITS[unit]}]")
    start, end = ((each - np.datetime64(0, "s")) / np.timedelta64(1, "s") for each in (periods, following))
    if x.kind == "Date":
        return Value("Date", start // SECONDS_A_DAY)
    times = x.flat.numbers
    is_late = clocks >= (start + end) / 2
    if unit in ("secs", "mins", "hours"):
        # The clock is not read again, so an hour that comes twice stays two hours.
        start, end = (times + (edge - clocks) for edge in (start, end))
    else:
        start, end = (calendar.instants(edge, x.zone) for edge in (start, end))
        is_late = is_late if unit == "days" else times >= (start + end) / 2
    return x.flat.with_data(np.where(to_nearest & is_late, end, start))


def _require_time(call: Invocation, x: Value) -> None:
    if not x.is_time:
        advice = "read text with as.Date() first" if x.is_coded else "for numbers use round() or as.character()"
        raise LmpyError(f"{call.name} takes dates or times here; {advice}")


@function("format", "strftime", rows="x")
def format_time(
    call: Invocation, x: Value, format_: Value = text([""]), tz: Value | None = None, usetz: Value = FALSE
) -> Value:
    _require_time(call, x)
    zone = (_zone(tz) or x.zone) if x.kind == "POSIXct" else None
    if call.name == "strftime" and zone not in (None, "UTC") and not _zone(tz):
        raise LmpyError("strftime writes times in the zone of R's session; give tz=, or use format() for their own")

    def has_clock(piece: Value) -> int:
        return int((calendar.clock_times(piece, zone) % SECONDS_A_DAY > 0).any())

    def learn() -> TimeFormat:
        return TimeFormat("%F %T" if x.kind == "POSIXct" and chunks.total(call.whole(x), has_clock) else "%F")

    form = format_.string("format") or call.remember(TimeFormat, learn).format
    return calendar.written(x, f"{form} %Z" if usetz.flag("usetz") else form, zone)


@variants({"months": ("%B", "%b"), "weekdays": ("%A", "%a")}, rows="x")
def name_of_part(codes: tuple[str, str], call: Invocation, x: Value, abbreviate: Value = FALSE) -> Value:
    _require_time(call, x)
    full, short = codes
    return calendar.written(x, short if abbreviate.flag("abbreviate") else full)


@function("quarters", rows="x")
def quarters(call: Invocation, x: Value, abbreviate: Value = FALSE) -> Value:
    _require_time(call, x)
    numbers = calendar.by_distinct_time(x, None, lambda times: calendar.labelled(times.quarter, str))
    return pasted([text(["Q"]), numbers], "")
