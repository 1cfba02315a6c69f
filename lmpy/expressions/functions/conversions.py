"""Functions that convert a vector from one type to another."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.data.labels import is_number
from lmpy.data.values import Value, numeric, text
from lmpy.errors import LmpyError, warn
from lmpy.expressions.coercion import bare
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.functions.times import in_unit, unit_named
from lmpy.formula.deparse import deparse
from lmpy.validation import one_of

_TRUTHS = dict.fromkeys(("TRUE", "true", "True", "T"), 1.0) | dict.fromkeys(("FALSE", "false", "False", "F"), 0.0)
_HEXADECIMAL = re.compile(r"\s*[-+]?0[xX][0-9a-fA-F]{1,200}\s*")


def by_level(x: Value, convert: Callable[[str], float]) -> Value:
    """Numbers from text or a factor. `convert` is called once for each level."""
    return numeric([convert(level) for level in x.levels]).take(x.data)


@function("I", "identity", rows="x")
def identity(call: Invocation, x: Value) -> Value:
    return x


@function("offset", rows="object")
def offset(call: Invocation, object_: Value) -> Value:
    return object_


@function("unclass", rows="x")
def unclass(call: Invocation, x: Value) -> Value:
    return bare(x)


def _number_in(label: str) -> float:
    if is_number(label):
        return float(label.strip())
    return float.fromhex(label.strip()) if _HEXADECIMAL.fullmatch(label) else np.nan


@function("as.numeric", "as.double", rows="x")
def as_numeric(call: Invocation, x: Value, units: Value = text(["auto"])) -> Value:
    if x.unit and units.string("units") != "auto":
        x = in_unit(x, unit_named(units))
    if x.kind != "character":
        return numeric(bare(x.flat).numbers)
    numbers = by_level(x, _number_in)
    lost = [x.levels[code] for code in pd.unique(x.data[numbers.missing & ~x.missing])]
    if lost := [level for level in lost if level.strip() not in ("", "NA", "NaN")]:
        warn(f"NAs introduced by coercion in {deparse(call.node)}, first for {lost[0]!r}")
    return numbers


@function("as.integer", rows="x")
def as_integer(call: Invocation, x: Value) -> Value:
    if x.has_long_integers:
        return Value("integer", x.flat.data)
    numbers = as_numeric(call, x).numbers
    return numeric(np.where(np.isfinite(numbers), np.trunc(numbers), np.nan), "integer")


@function("as.logical", rows="x")
def as_logical(call: Invocation, x: Value) -> Value:
    if x.kind == "logical":
        return x
    if x.is_coded:
        return replace(by_level(x, lambda level: _TRUTHS.get(level, np.nan)), kind="logical")
    return x.with_numbers(np.where(x.missing, np.nan, x.numbers != 0), "logical")


@function("as.character", rows="x", by_label=True)
def as_character(call: Invocation, x: Value, format_: Value | None = None) -> Value:
    if format_ is not None:
        raise LmpyError("as.character has ignored a format since R 4.3; write format(x, ...)")
    return x.as_text()


_MODES: dict[str, Callable[[Invocation, Value], Value]] = {
    "any": lambda call, x: x.as_text() if x.is_coded else bare(x.flat),
    "numeric": as_numeric,
    "double": as_numeric,
    "integer": as_integer,
    "logical": lambda call, x: as_logical(call, x.flat),
    "character": lambda call, x: (x if x.is_coded else bare(x)).as_text(),
}


@function("as.vector", rows="x")
def as_vector(call: Invocation, x: Value, mode: Value = text(["any"])) -> Value:
    return _MODES[one_of("mode", mode.string("mode"), list(_MODES))](call, x)
