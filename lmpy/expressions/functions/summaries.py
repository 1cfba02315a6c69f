"""Functions that sum up whole columns. Each is a reduction, so it is exact over partitions too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.chunks import Chunks
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, TRUE, Value, logical, numeric, text
from lmpy.errors import LmpyError
from lmpy.expressions.functions.table import Invocation, function

_STATISTICS: dict[str, Callable[[Chunks[Array]], float]] = {
    "mean": chunks.mean,
    "var": chunks.variance,
    "sd": lambda numbers: float(np.sqrt(chunks.variance(numbers))),
    "median": lambda numbers: quantiles(numbers, [0.5])[0],
    "IQR": lambda numbers: np.diff(quantiles(numbers, [0.25, 0.75]))[0],
}


def has_missing(call: Invocation, x: Value) -> bool:
    return bool(chunks.total(call.whole(x), lambda piece: int(piece.missing.any())))


def _spoiled(call: Invocation, x: Value, na_rm: Value) -> bool:
    return not na_rm.flag("na.rm") and has_missing(call, x)


def _like(x: Value, result: float | Array) -> Value:
    """A mean or extreme of dates is a date."""
    return replace(x, data=numeric(result).data) if x.is_time else numeric(result)


@function(*_STATISTICS, "np.mean", "np.median", rows="x", summary=True)
def statistic(call: Invocation, x: Value, *, na_rm: Value = FALSE) -> Value:
    name = call.name.removeprefix("np.")
    if name == "var" and x.width > 1:
        raise LmpyError("var of a matrix is not supported")
    result = np.nan if _spoiled(call, x, na_rm) else _STATISTICS[name](call.known_numbers(x))
    return _like(x, result) if name in ("mean", "median") else numeric(result)


@function("min", "max", "range", rows="...", summary=True)
def extreme(call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    if not values:
        raise LmpyError("no arguments")
    ends = np.array(
        [[np.nan] * 2 if _spoiled(call, x, na_rm) else chunks.extremes(call.known_numbers(x)) for x in values]
    )
    wanted = {"min": [0], "max": [1], "range": [0, 1]}[call.name]
    return _like(values[0], np.array([ends[:, 0].min(), ends[:, 1].max()])[wanted])


@function("sum", rows="...", summary=True)
def sum_(call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    if any(_spoiled(call, x, na_rm) for x in values):
        return numeric(np.nan)
    return numeric(sum(chunks.total(call.known_numbers(x), lambda each: each.sum(dtype=np.longdouble)) for x in values))


@function("any", "all", rows="x", summary=True)
def any_or_all(call: Invocation, x: Value, *, na_rm: Value = FALSE) -> Value:
    deciding = call.name.endswith("any")
    if chunks.total(call.known_numbers(x), lambda each: int(((each != 0) == deciding).any())):
        return logical(deciding)
    return logical(np.nan if _spoiled(call, x, na_rm) else not deciding)


@function("quantile", rows="x", summary=True)
def quantile(
    call: Invocation,
    x: Value,
    probs: Value = numeric([0, 0.25, 0.5, 0.75, 1]),
    na_rm: Value = FALSE,
    names: Value = TRUE,
    type_: Value = numeric(7),
) -> Value:
    if type_.number("type") != 7:
        raise LmpyError("only R's default quantiles (type = 7) are supported")
    if _spoiled(call, x, na_rm):
        raise LmpyError("missing values and NaN's not allowed if 'na.rm' is FALSE")
    shares = probs.flat.numbers
    if not (np.abs(shares - 0.5) <= 0.5 + 1e-14).all():
        raise LmpyError("'probs' outside [0,1]")
    return _like(x, quantiles(call.known_numbers(x), shares.clip(0, 1)))


@function("length", rows="x", summary=True)
def length(call: Invocation, x: Value) -> Value:
    return numeric(chunks.total(call.whole(x), lambda piece: piece.data.size), "integer")


@function("levels", rows="x", summary=True)
def levels(call: Invocation, x: Value) -> Value | None:
    return text(x.levels) if x.kind == "factor" else None


@function("nlevels", rows="x", summary=True)
def nlevels(call: Invocation, x: Value) -> Value:
    return numeric(len(x.levels) if x.kind == "factor" else 0, "integer")
