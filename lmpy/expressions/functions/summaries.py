"""Functions that sum up whole columns. Most are reductions, and so exact over partitions too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, TRUE, Value, logical, numeric
from lmpy.errors import LmpyError
from lmpy.expressions.coercion import like, number_kind, sort_keys
from lmpy.expressions.deferred import Sheet
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.functions.times import on_one_scale
from lmpy.expressions.functions.vectors import concatenate
from lmpy.validation import one_of

_ROUNDING = 4 * np.finfo(float).eps
#: Hyndman and Fan (1996): the k-th of n values is the quantile for (k - a) / (n + 1 - a - b).
_PLOTTING_POSITIONS = {4: (0, 1), 5: (0.5, 0.5), 6: (0, 0), 8: (1 / 3, 1 / 3), 9: (3 / 8, 3 / 8)}
_USES = ("all.obs", "complete.obs", "pairwise.complete.obs", "everything", "na.or.complete")


def has_missing(call: Invocation, x: Value) -> bool:
    return bool(chunks.total(call.whole(x), lambda piece: int(piece.missing.any())))


def _spoiled(call: Invocation, x: Value, na_rm: Value) -> bool:
    return not na_rm.flag("na.rm") and has_missing(call, x)


def _like(x: Value, result: float | Array) -> Value:
    return like(x.flat, numeric(result).data)


def _sorted(call: Invocation, x: Value) -> Array:
    call.require_one_piece(x)
    return np.sort(chunks.gather(call.known_numbers(x)))


@function("mean", "np.mean", rows="x", summary=True)
def mean(call: Invocation, x: Value, trim: Value = numeric(0), na_rm: Value = FALSE) -> Value:
    share = trim.number("trim")
    if share >= 0.5:
        return median(call, x, na_rm)
    if _spoiled(call, x, na_rm):
        return _like(x, np.nan)
    if share <= 0:
        return _like(x, chunks.mean(call.known_numbers(x)))
    ordered = _sorted(call, x)
    cut = int(len(ordered) * share)
    return _like(x, chunks.mean(chunks.InMemory(ordered[cut : len(ordered) - cut])))


@function("median", "np.median", rows="x", summary=True)
def median(call: Invocation, x: Value, na_rm: Value = FALSE) -> Value:
    return _like(x, np.nan if _spoiled(call, x, na_rm) else quantiles(call.known_numbers(x), [0.5]))


@function("sd", rows="x", summary=True)
def sd(call: Invocation, x: Value, na_rm: Value = FALSE) -> Value:
    return numeric(np.nan if _spoiled(call, x, na_rm) else np.sqrt(chunks.variance(call.known_numbers(x))))


@function("var", rows="x y", summary=True)
def var(call: Invocation, x: Value, y: Value | None = None, na_rm: Value = FALSE, use: Value | None = None) -> Value:
    pair = [x] if y is None else [x, y]
    if any(each.width > 1 for each in pair):
        raise LmpyError("var of a matrix is not supported")
    if len(pair[-1]) != len(x):
        raise LmpyError("incompatible dimensions")
    default = "na.or.complete" if na_rm.flag("na.rm") else "everything"
    using = default if use is None else one_of("use", use.string("use"), _USES)
    if using in ("all.obs", "everything") and any(has_missing(call, each) for each in pair):
        if using == "all.obs":
            raise LmpyError("missing observations in cov/cor")
        return numeric(np.nan)
    if y is None:
        return numeric(chunks.variance(call.known_numbers(x)))
    call.require_one_piece(x, y)
    complete = ~(x.flat.missing | y.flat.missing)
    first, second = (
        each - chunks.mean(chunks.InMemory(each)) for each in (x.flat.numbers[complete], y.flat.numbers[complete])
    )
    return numeric(chunks.Sum.of(first * second).divided_by(len(first) - 1) if len(first) > 1 else np.nan)


@variants({"min": [0], "max": [1]}, rows="...", summary=True)
def extreme(ends: list[int], call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    return range_(call, *values, na_rm=na_rm).take(np.array(ends))


@function("range", rows="...", summary=True)
def range_(call: Invocation, *values: Value, na_rm: Value = FALSE, finite: Value = FALSE) -> Value:
    if not values:
        raise LmpyError("no arguments")
    only_finite = finite.flag("finite")
    spoiled = not only_finite and any(_spoiled(call, x, na_rm) for x in values)
    if any(x.is_coded or x.has_long_integers for x in values):
        return _range_by_order(call, values, spoiled)

    def ends(x: Value) -> Value:
        numbers = call.known_numbers(x)
        found = chunks.extremes(numbers.map(lambda each: each[np.isfinite(each)]) if only_finite else numbers)
        return _like(x, np.array(found)).with_per_row(x.per_row)

    scaled = on_one_scale([ends(x) for x in values])
    low, high = min(each.data[0] for each in scaled), max(each.data[1] for each in scaled)
    result = _like(scaled[0], np.full(2, np.nan) if spoiled else np.array([low, high]))
    return replace(result, kind="integer") if number_kind(*values) == "integer" and np.isfinite(low) else result


def _range_by_order(call: Invocation, values: Sequence[Value], spoiled: bool) -> Value:
    call.require_one_piece(*values)
    if any(x.kind == "factor" and not x.ordered for x in values):
        raise LmpyError(f"'{call.name}' not meaningful for factors, unless they are ordered")
    joined = concatenate(call, *values)
    assert joined is not None
    keys = sort_keys(joined)
    unknown = spoiled or np.isnan(keys).all()
    return joined.take(np.array([-1, -1] if unknown else [np.nanargmin(keys), np.nanargmax(keys)]))


@function("sum", rows="...", summary=True)
def sum_(call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    def total(x: Value) -> Value:
        added, _ = chunks.sum_and_count(call.known_numbers(x))
        return _like(x, np.nan if _spoiled(call, x, na_rm) else added.value)

    totals = on_one_scale([total(x) for x in values])
    added = numeric(sum(each.data[0] for each in totals), number_kind(*values))
    return totals[0].with_data(added.data) if totals and totals[0].unit else added


@variants({"any": True, "all": False}, rows="...", summary=True)
def any_or_all(deciding: bool, call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    if any(chunks.total(call.known_numbers(x), lambda each: int(((each != 0) == deciding).any())) for x in values):
        return logical(deciding)
    return logical(np.nan if any(_spoiled(call, x, na_rm) for x in values) else not deciding)


@function("quantile", rows="x", summary=True)
def quantile(
    call: Invocation,
    x: Value,
    probs: Value = numeric([0, 0.25, 0.5, 0.75, 1]),
    na_rm: Value = FALSE,
    names: Value = TRUE,
    type_: Value = numeric(7),
    digits: Value = numeric(7),
    fuzz: Value = numeric(_ROUNDING),
) -> Value:
    if _spoiled(call, x, na_rm):
        raise LmpyError("missing values and NaN's not allowed if 'na.rm' is FALSE")
    shares, definition = probs.flat.numbers, type_.number("type")
    if (np.abs(shares - 0.5) > 0.5 + 1e-14).any():
        raise LmpyError("'probs' outside [0,1]")
    if definition not in range(1, 10):
        raise LmpyError("'type' must be a whole number from 1 to 9")
    known = np.nan_to_num(shares).clip(0, 1)
    if definition == 7:
        found = quantiles(call.known_numbers(x), known)
    else:
        found = _other_quantiles(_sorted(call, x), known, int(definition), fuzz.number("fuzz"))
    result = _like(x, np.where(np.isnan(shares), np.nan, found))
    if not names.flag("names"):
        return result
    shown = min(digits.whole("digits", 1), 15)
    return replace(result, names=tuple(f"{100 * share:.{shown}g}%" for share in shares.tolist()))


def _other_quantiles(ordered: Array, shares: Array, definition: int, fuzz: float) -> Array:
    count = len(ordered)
    if count == 0:
        return np.full(len(shares), np.nan)
    a, b = _PLOTTING_POSITIONS.get(definition, (-0.5, 1.5) if definition == 3 else (0, 1))
    place = a + shares * (count + 1 - a - b) if definition > 3 else shares * count + a
    below = np.floor(place * (1 + fuzz))
    weight = np.where(place - below < fuzz * np.maximum(1, place), 0, place - below)
    if definition <= 3:
        at_a_value = {1: 0, 2: 0.5, 3: below % 2}[definition]
        weight = np.where(place > below, 1, at_a_value)
    low, high = (ordered[(below + step).clip(1, count).astype(np.intp) - 1] for step in (0, 1))
    return np.where((weight == 0) | (low == high), low, np.where(weight == 1, high, (1 - weight) * low + weight * high))


@function("IQR", rows="x", summary=True)
def iqr(call: Invocation, x: Value, na_rm: Value = FALSE, type_: Value = numeric(7)) -> Value:
    return numeric(np.diff(quantile(call, x, numeric([0.25, 0.75]), na_rm, FALSE, type_).numbers))


@function("length", summary=True, counts=True, raw=True)
def length(call: Invocation, x: Any) -> Value:
    if not isinstance(x, Value):
        return numeric(0 if x is None else len(x.names), "integer")
    return numeric(chunks.total(call.whole(x), lambda piece: piece.data.size), "integer")


@function("nrow", "NROW", summary=True, counts=True, raw=True)
def nrow(call: Invocation, x: Value | Sheet | None) -> Value:
    if isinstance(x, Sheet):
        call.require_one_piece(x)
        return numeric(len(x), "integer")
    return numeric(0 if x is None else chunks.total(call.whole(x), len), "integer")


@function("levels", rows="x", summary=True)
def levels(call: Invocation, x: Value) -> Value | None:
    return x.with_data(np.arange(len(x.levels))).as_text() if x.kind == "factor" else None


@function("nlevels", rows="x", summary=True)
def nlevels(call: Invocation, x: Value) -> Value:
    return numeric(len(x.levels) if x.kind == "factor" else 0, "integer")
