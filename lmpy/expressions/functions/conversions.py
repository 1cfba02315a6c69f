"""From one type to another, and work on text."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.data.columns import conformed, to_value
from lmpy.data.labels import is_number
from lmpy.data.values import Value, coded, factor_codes, numeric, recycled, text
from lmpy.data.zones import zone_named
from lmpy.errors import LmpyError, warn
from lmpy.expressions.functions.table import Invocation, function
from lmpy.formula.deparse import deparse

_TRUTHS = dict.fromkeys(("TRUE", "true", "True", "T"), 1.0) | dict.fromkeys(("FALSE", "false", "False", "F"), 0.0)


def as_time(x: Value, like: Value) -> Value:
    """Dates, times or ISO text in the unit and time zone of `like`."""
    if x.is_coded:
        try:
            stamps = pd.to_datetime(list(x.levels), format="ISO8601")
            stamps = stamps.tz_localize(zone_named(like.zone)) if like.zone and stamps.tz is None else stamps
        except ValueError:
            raise LmpyError("character string is not in a standard unambiguous format, such as '2024-03-01'") from None
        x = to_value(stamps, "date").take(x.data)
    return conformed(x, like, "date")


def _by_level(x: Value, convert: Callable[[str], float]) -> Value:
    return numeric([convert(level) for level in x.levels]).take(x.data)


@function("I", "identity", "offset", rows="x")
def identity(call: Invocation, x: Value) -> Value:
    return x


@function("as.numeric", "as.double", "unclass", rows="x")
def as_numeric(call: Invocation, x: Value) -> Value:
    if x.kind != "character":
        return numeric((factor_codes(x) if x.kind == "factor" else x.flat).numbers)
    numbers = _by_level(x, lambda level: float(level.strip()) if is_number(level) else np.nan)
    lost = [x.levels[code] for code in pd.unique(x.data[numbers.missing & ~x.missing])]
    if lost := [level for level in lost if level.strip() not in ("", "NA", "NaN")]:
        warn(f"NAs introduced by coercion in {deparse(call.node)}, first for {lost[0]!r}")
    return numbers


@function("as.integer", rows="x")
def as_integer(call: Invocation, x: Value) -> Value:
    numbers = as_numeric(call, x).numbers
    return numeric(np.where(np.isfinite(numbers), np.trunc(numbers), np.nan), "integer")


@function("as.logical", rows="x")
def as_logical(call: Invocation, x: Value) -> Value:
    if x.is_coded:
        return replace(_by_level(x, lambda level: _TRUTHS.get(level, np.nan)), kind="logical")
    return x.with_numbers(np.where(x.missing, np.nan, x.numbers != 0), "logical")


@function("as.character", rows="x", by_label=True)
def as_character(call: Invocation, x: Value) -> Value:
    return x.as_text()


@function("as.vector", rows="x")
def as_vector(call: Invocation, x: Value) -> Value:
    return x.as_text() if x.is_coded else numeric(x.flat.data) if x.is_time else x.flat


@function("as.Date", rows="x")
def as_date(call: Invocation, x: Value) -> Value:
    if x.kind == "POSIXct":
        x = to_value(x.to_python().tz_localize(None), "date")
    days = as_time(x, Value("Date", np.empty(0))) if x.is_coded or x.is_time else x.flat
    return Value("Date", np.floor(days.numbers))


@function("tolower", "toupper", "trimws", rows="x")
def change_text(call: Invocation, x: Value) -> Value:
    method = {"tolower": "lower", "toupper": "upper", "trimws": "strip"}[call.name]
    x = x.as_text()
    return coded("character", x.data, map(operator.methodcaller(method), x.levels))


@function("substr", rows="x")
def substr(call: Invocation, x: Value, start: Value, stop: Value) -> Value:
    x, span = x.as_text(), slice(max(1, start.whole("start")) - 1, stop.whole("stop"))
    return coded("character", x.data, [level[span] for level in x.levels])


@function("nchar", rows="x")
def nchar(call: Invocation, x: Value) -> Value:
    return replace(_by_level(x.as_text(), len), kind="integer")


@function("paste", "paste0", rows="...", by_label=True)
def paste(call: Invocation, *values: Value, sep: Value | None = None) -> Value:
    if not values or any(call.dot_names):
        raise LmpyError("paste takes the values to join, and `sep`")
    separator = sep.string("sep") if sep is not None else "" if call.name.endswith("0") else " "
    call.check_shape(max(each.data.size for each in values), len(values))
    columns = [each.strings() for each in recycled(*(value.as_text() for value in values))]
    return text([separator.join("NA" if cell is None else cell for cell in row) for row in zip(*columns, strict=True)])
