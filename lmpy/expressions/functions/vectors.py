"""Functions that build, join and reorder vectors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.values import FALSE, Value, factor_codes, numeric, text, unified
from lmpy.errors import LmpyError, warn
from lmpy.expressions.functions.factors import crossed
from lmpy.expressions.functions.table import Invocation, function
from lmpy.formula.tree import Name
from lmpy.validation import one_of

_FUZZ = 1e-10


@function("c")
def concatenate(call: Invocation, *values: Value) -> Value | None:
    if not values:
        return None
    call.check_length(sum(value.data.size for value in values))
    parts = unified([value.flat for value in values])
    return replace(parts[0], data=np.concatenate([part.data for part in parts]))


@function("cbind", rows="...")
def cbind(call: Invocation, *values: Value) -> Value:
    if not values:
        raise LmpyError("no arguments")
    rows = max((len(value) for value in values if value.per_row or value.data.ndim == 2), default=max(map(len, values)))
    call.check_shape(rows, sum(value.width for value in values))
    columns: list[Array] = []
    names: list[str] = []
    for value, name, node in zip(values, call.dot_names, call.dot_nodes, strict=True):
        numbers = (factor_codes(value) if value.kind == "factor" else value).numbers
        if len(numbers) != rows and len(numbers) != 1 and (numbers.ndim == 2 or not 0 < len(numbers) < rows):
            raise LmpyError("number of rows of matrices must match")
        if numbers.ndim == 2:
            columns.append(np.broadcast_to(numbers, (rows, value.width)))
            names += value.columns or [""] * value.width
            continue
        if rows % max(1, len(numbers)):
            warn("number of rows of result is not a multiple of vector length")
        columns.append(np.resize(numbers, rows))
        names.append(name or (node.name if isinstance(node, Name) else ""))
    return Value("numeric", np.column_stack(columns), columns=tuple(names) if any(names) else None)


@function("rowSums", "rowMeans", rows="x")
def across_rows(call: Invocation, x: Value, na_rm: Value = FALSE) -> Value:
    if x.data.ndim != 2:
        raise LmpyError("'x' must be an array of at least two dimensions")
    counted = ~x.missing if na_rm.flag("na.rm") else np.ones(x.data.shape, bool)
    sums = x.numbers.sum(axis=1, where=counted)
    return numeric(sums if call.name.endswith("Sums") else sums / counted.sum(axis=1))


@function("rep")
def rep(
    call: Invocation, x: Value, times: Value = numeric(1), length_out: Value | None = None, each: Value = numeric(1)
) -> Value:
    x, repeats = x.flat, each.whole("each")
    call.check_length(float(max(len(x), 1)) * repeats)
    positions = np.repeat(np.arange(len(x)), repeats)
    if length_out is not None:
        call.check_length(length_out.whole("length.out"))
        return x.take(np.resize(positions if len(positions) else [-1], length_out.whole("length.out")))
    counts = times.flat.numbers
    if len(counts) not in (1, len(positions)) or not (counts >= 0).all():
        raise LmpyError("invalid 'times' argument")
    call.check_length(counts[0] * max(len(positions), 1) if len(counts) == 1 else counts.sum())
    return x.take(np.tile(positions, int(counts[0])) if len(counts) == 1 else np.repeat(positions, counts.astype(int)))


def _sequence(call: Invocation, start: float, step: float, count: float) -> Value:
    call.check_length(count)
    whole = start % 1 == 0 and abs(step) == 1
    return numeric(start + step * np.arange(int(count)), "integer" if whole else "numeric")


def _between(call: Invocation, start: float, end: float, step: float | None = None) -> Value:
    step = (1 if end >= start else -1) if step is None else step
    steps = 0 if end == start else np.float64(end - start) / step
    if not steps >= 0:
        raise LmpyError("wrong sign in 'by' argument")
    values = _sequence(call, start, step, np.floor(steps + _FUZZ) + 1)
    return replace(values, data=np.minimum(values.data, end) if step > 0 else np.maximum(values.data, end))


@function(":")
def colon(call: Invocation, from_: Value, to: Value) -> Value:
    if from_.kind == to.kind == "factor":
        return crossed(call, [from_, to], ":", last_fastest=True)
    return _between(call, from_.number("from"), to.number("to"))


@function("seq", "seq.int")
def seq(
    call: Invocation,
    from_: Value | None = None,
    to: Value | None = None,
    by: Value | None = None,
    length_out: Value | None = None,
    along_with: Value | None = None,
) -> Value:
    if from_ is not None and len(call.node.arguments) == 1:
        return _between(call, 1, from_.number("from")) if len(from_) == 1 else seq_along(call, from_)
    start, end, step = (
        None if each is None else each.number(name) for name, each in (("from", from_), ("to", to), ("by", by))
    )
    if length_out is None and along_with is None:
        return _between(call, 1 if start is None else start, 1 if end is None else end, step)
    count = len(along_with) if along_with is not None else length_out.whole("length.out")  # type: ignore[union-attr]
    if start is not None and end is not None:
        if step is not None:
            raise LmpyError("too many arguments")
        call.check_length(count)
        return numeric(np.linspace(start, end, count))
    step = 1 if step is None else step
    return _sequence(call, (1 if end is None else end - step * (count - 1)) if start is None else start, step, count)


@function("seq_len")
def seq_len(call: Invocation, length_out: Value) -> Value:
    return _sequence(call, 1, 1, length_out.whole("length.out"))


@function("seq_along")
def seq_along(call: Invocation, along_with: Value) -> Value:
    return _sequence(call, 1, 1, along_with.data.size)


def _sort_keys(x: Value) -> Array:
    if x.kind == "character":
        x = replace(x, data=x.recoded(collated(x.levels)))
    return (factor_codes(x) if x.is_coded else x.flat).numbers


@function("rank")
def rank(call: Invocation, x: Value, na_last: Value | None = None, ties_method: Value = text(["average"])) -> Value:
    method = one_of("ties.method", ties_method.string("ties.method"), ("average", "first", "min", "max"))
    ranks = pd.Series(_sort_keys(x)).rank(method=method).to_numpy(copy=True)
    if na_last is None or na_last.string("na.last") == "TRUE":
        missing = np.isnan(ranks)
        ranks[missing] = np.arange(len(ranks) - missing.sum(), len(ranks)) + 1
    elif na_last.string("na.last") != "keep":
        raise LmpyError("'na.last' must be TRUE or \"keep\"")
    return numeric(ranks)


@function("order", "sort")
def order(call: Invocation, x: Value, decreasing: Value = FALSE) -> Value:
    keys = _sort_keys(x)
    positions = np.argsort(-keys if decreasing.flag("decreasing") else keys, kind="stable")
    if call.name.endswith("order"):
        return numeric(positions + 1, "integer")
    return x.flat.take(positions[~np.isnan(keys[positions])])


@function("rev")
def rev(call: Invocation, x: Value) -> Value:
    return x.flat.take(slice(None, None, -1))


@function("unique")
def unique(call: Invocation, x: Value) -> Value:
    return replace(x.flat, data=pd.unique(x.flat.data))


@function("head", "tail")
def head_or_tail(call: Invocation, x: Value, n: Value = numeric(6)) -> Value:
    count = int(np.clip(n.number("n"), -len(x), len(x)))
    count = count if n.number("n") >= 0 else len(x) + count
    return x.take(slice(count) if call.name.endswith("head") else slice(len(x) - count, None))


@function("cumsum")
def cumsum(call: Invocation, x: Value) -> Value:
    return numeric(np.cumsum(x.flat.numbers, dtype=np.longdouble))


@function("diff")
def diff(call: Invocation, x: Value, lag: Value = numeric(1)) -> Value:
    steps = lag.whole("lag", 1)
    return x.with_numbers(x.numbers[steps:] - x.numbers[:-steps])


@function("which")
def which(call: Invocation, x: Value) -> Value:
    if x.kind != "logical":
        raise LmpyError("argument to 'which' is not logical")
    return numeric(np.flatnonzero(x.flat.numbers == 1) + 1, "integer")


@function("which.min", "which.max")
def which_extreme(call: Invocation, x: Value) -> Value:
    find: Any = np.nanargmax if call.name.endswith("max") else np.nanargmin
    return numeric([] if x.missing.all() else find(x.flat.numbers) + 1, "integer")


@function("ave")
def ave(call: Invocation, x: Value, *groups: Value) -> Value:
    if not groups or any(call.dot_names) or any(len(group) != x.data.size for group in groups):
        raise LmpyError("ave takes a column and its groups, and gives the group means")
    cells, numbers = crossed(call, groups, ".", drop=True).data + 1, x.flat.numbers
    return numeric(np.where(cells > 0, (np.bincount(cells, numbers) / np.bincount(cells))[cells], numbers))
