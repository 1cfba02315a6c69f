"""Functions that sum up a whole column, or each group within it. Predictions reuse the results of the fit.

Most summaries of a whole column merge over pieces, and so are exact on the partitions of a Dask frame too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.chunks import Sum
from lmpy.data.quantiles import quantiles
from lmpy.data.values import FALSE, TRUE, Value, logical, numeric
from lmpy.errors import LmpyError, listing
from lmpy.expressions.coercion import combinations, like, number_kind, sort_keys, unified
from lmpy.expressions.deferred import FrameValue
from lmpy.expressions.functions.factors import in_levels, levels_of, remembered
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.functions.times import on_one_scale
from lmpy.expressions.functions.vectors import concatenate
from lmpy.expressions.learned import GroupValues
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Name, Node
from lmpy.validation import one_of

_ROUNDING = 4 * np.finfo(float).eps
#: Hyndman and Fan (1996): the k-th of n values is the quantile for (k - a) / (n + 1 - a - b).
_PLOTTING_POSITIONS = {4: (0, 1), 5: (0.5, 0.5), 6: (0, 0), 8: (1 / 3, 1 / 3), 9: (3 / 8, 3 / 8)}
_USES = ("all.obs", "complete.obs", "pairwise.complete.obs", "everything", "na.or.complete")
_MEAN = Name("mean")
Arguments = Sequence[tuple[str | None, Value]]


def has_missing(call: Invocation, x: Value) -> bool:
    """Whether any row of the argument, in any partition, is NA."""
    return bool(chunks.total(call.whole(x), lambda piece: int(piece.missing.any())))


def _is_na(call: Invocation, x: Value, na_rm: Value) -> bool:
    """Whether the summary must be NA, because a row is NA and `na.rm` is not set."""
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
    if _is_na(call, x, na_rm):
        return _like(x, np.nan)
    if share <= 0:
        return _like(x, chunks.mean(call.known_numbers(x)))
    ordered = _sorted(call, x)
    cut = int(len(ordered) * share)
    return _like(x, chunks.mean(chunks.InMemory(ordered[cut : len(ordered) - cut])))


@function("median", "np.median", rows="x", summary=True)
def median(call: Invocation, x: Value, na_rm: Value = FALSE) -> Value:
    return _like(x, np.nan if _is_na(call, x, na_rm) else quantiles(call.known_numbers(x), [0.5]))


@function("sd", rows="x", summary=True)
def sd(call: Invocation, x: Value, na_rm: Value = FALSE) -> Value:
    return numeric(np.nan if _is_na(call, x, na_rm) else np.sqrt(chunks.variance(call.known_numbers(x))))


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


@variants({"min": 0, "max": 1}, rows="...", summary=True)
def extreme(place_in_range: int, call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    return range_(call, *values, na_rm=na_rm).take(np.array([place_in_range]))


@function("range", rows="...", summary=True)
def range_(call: Invocation, *values: Value, na_rm: Value = FALSE, finite: Value = FALSE) -> Value:
    if not values:
        raise LmpyError("no arguments")
    only_finite = finite.flag("finite")
    is_unknown = not only_finite and any(_is_na(call, x, na_rm) for x in values)
    if any(x.is_coded or x.has_long_integers for x in values):
        return _range_by_order(call, values, is_unknown)

    def ends(x: Value) -> Value:
        numbers = call.known_numbers(x)
        found = chunks.extremes(numbers.map(lambda each: each[np.isfinite(each)]) if only_finite else numbers)
        return _like(x, np.array(found)).with_per_row(x.per_row)

    scaled = on_one_scale([ends(x) for x in values])
    low = min(each.data[0] for each in scaled)
    high = max(each.data[1] for each in scaled)
    result = _like(scaled[0], np.full(2, np.nan) if is_unknown else np.array([low, high]))
    return replace(result, kind="integer") if number_kind(*values) == "integer" and np.isfinite(low) else result


def _range_by_order(call: Invocation, values: Sequence[Value], is_unknown: bool) -> Value:
    call.require_one_piece(*values)
    if any(x.kind == "factor" and not x.ordered for x in values):
        raise LmpyError(f"'{call.name}' not meaningful for factors, unless they are ordered")
    joined = concatenate(call, *values)
    assert joined is not None
    keys = sort_keys(joined)
    unknown = is_unknown or np.isnan(keys).all()
    return joined.take(np.array([-1, -1] if unknown else [np.nanargmin(keys), np.nanargmax(keys)]))


@function("sum", rows="...", summary=True)
def sum_(call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    def total(x: Value) -> Value:
        added, _ = chunks.sum_and_count(call.known_numbers(x))
        return _like(x, np.nan if _is_na(call, x, na_rm) else added.value)

    totals = on_one_scale([total(x) for x in values])
    added = numeric(sum(each.data[0] for each in totals), number_kind(*values))
    return totals[0].with_data(added.data) if totals and totals[0].unit else added


@variants({"any": True, "all": False}, rows="...", summary=True)
def any_or_all(deciding: bool, call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    if any(chunks.total(call.known_numbers(x), lambda each: int(((each != 0) == deciding).any())) for x in values):
        return logical(deciding)
    return logical(np.nan if any(_is_na(call, x, na_rm) for x in values) else not deciding)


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
    if _is_na(call, x, na_rm):
        raise LmpyError("missing values and NaN's not allowed if 'na.rm' is FALSE")
    shares = probs.flat.numbers
    definition = type_.number("type")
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
def nrow(call: Invocation, x: Value | FrameValue | None) -> Value:
    if isinstance(x, FrameValue):
        call.require_one_piece(x)
        return numeric(len(x), "integer")
    return numeric(0 if x is None else chunks.total(call.whole(x), len), "integer")


@function("levels", rows="x", summary=True)
def levels(call: Invocation, x: Value) -> Value | None:
    return x.with_data(np.arange(len(x.levels))).as_text() if x.kind == "factor" else None


@function("nlevels", rows="x", summary=True)
def nlevels(call: Invocation, x: Value) -> Value:
    return numeric(len(x.levels) if x.kind == "factor" else 0, "integer")


def _by_group(call: Invocation, summarise: Node, x: Value, cells: Array, more: Arguments = ()) -> tuple[Value, bool]:
    """A function of each group of `x`, for cells numbered from 0 without gaps; and whether it gave one value each.

    If it did not, the result has a value for each row.
    """
    order = np.argsort(cells, kind="stable")
    sizes = np.bincount(cells)
    starts = np.cumsum(sizes) - sizes
    x = x.take(order)
    if not len(sizes):
        return x, True
    if summarise == _MEAN and not more and "mean" not in call.context.scope.env:
        return like(x, Sum.of_groups(x.numbers, sizes).divided_by(sizes)), True
    groups = [x.take(slice(start, start + size)) for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)]
    results = [call.context.applied(summarise, [(None, group), *more]).flat for group in groups]
    is_single = all(len(result) == 1 for result in results)
    if not is_single and any(len(result) != size for result, size in zip(results, sizes, strict=True)):
        raise LmpyError("'FUN' must give one value for a group, or one for each of its rows")
    if any(each.kind == "factor" for each in results):
        results = [each.as_text() for each in results]
    parts = unified(results)
    joined = parts[0].with_data(np.concatenate([part.data for part in parts]))
    joined = joined if joined.is_coded or not (x.is_time or x.unit) else like(x, joined.numbers)
    return joined if is_single else joined.take(np.argsort(order)), is_single


@function("ave", rows="x ...", by_label=True, quoted="FUN")
def ave(call: Invocation, x: Value, *groups: Value, FUN: Node = _MEAN) -> Value:
    if not call.context.repeats:
        call.require_one_piece(x, *groups)
    if named := next(
        (name for name, each in zip(call.dot_names, groups, strict=True) if name and len(each) == 1), None
    ):
        raise LmpyError(f"ave takes '{named}' for a grouping variable, and R would ignore it: its options go nowhere")
    if x.kind == "factor" or any(group.data.size != x.data.size for group in groups):
        raise LmpyError("ave takes a column that is no factor, and grouping variables of the same length")
    x = x.flat
    labels = [group.flat.plain().as_text() for group in groups]
    grouped = np.flatnonzero(np.logical_and.reduce([np.ones(len(x), bool), *(~each.missing for each in labels)]))
    cells, firsts = combinations([np.zeros(len(grouped), np.intp), *(each.data[grouped] for each in labels)])
    keys = tuple(tuple(map(str, each.take(grouped[firsts]).strings())) for each in labels)
    if call.context.repeats and x.per_row:
        fitted = call.remember(GroupValues, lambda: GroupValues((), x))
        values = fitted.values.take(_places(call, fitted.labels, keys, len(firsts))[cells])
    else:
        values, is_single = _by_group(call, FUN, x.take(grouped), cells)
        # Where every group is one row, a running total would pass for a summary.
        if is_single and (len(firsts) < len(grouped) or FUN == _MEAN):
            call.remember(GroupValues, lambda: GroupValues(keys, values.plain().with_per_row(False)))
        else:
            call.entangle(x, *groups)
        values = values.take(cells) if is_single else values
    # A row without a group keeps its own value.
    own, found = unified([x, values])
    data = own.data.copy()
    data[grouped] = found.data
    return like(x, data) if (x.is_time or x.unit) and not own.is_coded else own.with_data(data)


def _places(call: Invocation, known: Sequence[Sequence[str]], given: Sequence[Sequence[str]], count: int) -> Array:
    """Where each given group stands among those of the fit."""
    if not given:
        return np.zeros(count, np.intp)
    place = {key: i for i, key in enumerate(zip(*known, strict=True))}
    keys = list(zip(*given, strict=True))
    if new := [".".join(key) for key in keys if key not in place]:
        raise LmpyError(f"{deparse(call.node)} has new level{'s' if len(new) > 1 else ''} {listing(new)}")
    return np.array([place[key] for key in keys], np.intp)


@function("reorder", rows="x X", quoted="FUN")
def reorder(
    call: Invocation,
    x: Value,
    X: Value,
    FUN: Node = _MEAN,
    *more: Value,
    order: Value | None = None,
    decreasing: Value = FALSE,
) -> Value:
    def learn() -> tuple[str, ...]:
        call.require_one_piece(x, X)
        if X.data.size != x.data.size:
            raise LmpyError("arguments must have same length")
        levels = levels_of(call, x)
        codes = x.recoded(levels)
        rows = np.flatnonzero(codes >= 0)
        present, cells = np.unique(codes[rows], return_inverse=True)
        values, is_single = _by_group(call, FUN, X.flat.take(rows), cells, list(zip(call.dot_names, more, strict=True)))
        if not is_single:
            raise LmpyError("'FUN' must give one value for each level")
        scores = np.full(len(levels), np.nan)
        scores[present] = sort_keys(values)
        return tuple(levels[i] for i in np.argsort(-scores if decreasing.flag("decreasing") else scores, kind="stable"))

    factor = in_levels(call, x, remembered(call, learn))
    return replace(factor, ordered=x.ordered if order is None else order.flag("order"))
