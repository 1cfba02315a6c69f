"""Functions of each group's values. What the groups came to at the fit is remembered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.data.chunks import Sum
from lmpy.data.values import FALSE, Value
from lmpy.errors import LmpyError, listing
from lmpy.expressions.coercion import combinations, like, sort_keys, unified
from lmpy.expressions.functions.factors import in_levels, levels_of, remembered
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.learned import GroupValues
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Name, Node

_MEAN = Name("mean")
Arguments = Sequence[tuple[str | None, Value]]


def _by_group(call: Invocation, summarise: Node, x: Value, cells: Array, more: Arguments = ()) -> tuple[Value, bool]:
    """A function of each group of `x`, for cells numbered from 0 without gaps; and whether it gave one value each.

    If it did not, the result has a value for each row.
    """
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
    starts, x = np.cumsum(sizes) - sizes, x.take(order)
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
    x, labels = x.flat, [group.flat.plain().as_text() for group in groups]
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
