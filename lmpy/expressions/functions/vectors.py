"""Functions that build vectors by joining, counting or repeating, and that move their elements along the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.data.chunks import Sum
from lmpy.data.values import FALSE, TRUE, Value, numeric
from lmpy.errors import LmpyError, warn
from lmpy.expressions.coercion import bare, like, number_kind, sort_keys, unified, with_shared_levels
from lmpy.expressions.functions.factors import as_factors, crossed
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.functions.times import in_best_unit, on_one_scale
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Name, Node

_FUZZ = 1e-10


@function("c", shifts="...")
def concatenate(call: Invocation, *values: Value, recursive: Value = FALSE, use_names: Value = TRUE) -> Value | None:
    """`recursive` is ignored: it concerns lists, which formulas do not have."""
    if not values:
        return None
    call.check_length(sum(value.data.size for value in values))
    if any(value.per_row and value.width > 1 for value in values):
        call.entangle(*values)
    joined = _joined([value.flat for value in values])
    is_named = any(call.dot_names) or any(value.names for value in values)
    if not (is_named and use_names.flag("use.names")) or any(value.per_row for value in values):
        return joined
    names = [name for tag, value in zip(call.dot_names, values, strict=True) for name in _names(tag, value)]
    return replace(joined, names=tuple(names))


def _joined(values: Sequence[Value]) -> Value:
    """The first value's class decides, as in R."""
    first = values[0]
    if all(value.kind == "factor" for value in values):
        parts: Sequence[Value] = with_shared_levels(values)
    elif first.is_time or first.unit:
        if first.kind == "Date" and any(value.kind == "POSIXct" for value in values):
            raise LmpyError("dates and times cannot be joined; convert them with as.Date() or as.POSIXct()")
        parts = [each.with_data(each.numbers) for each in on_one_scale(values)]
    else:
        parts = unified(values)
    return parts[0].with_data(np.concatenate([part.data for part in parts]))


def _names(tag: str | None, value: Value) -> list[str]:
    own = value.names or [""] * value.data.size
    if not tag:
        return list(own)
    return [f"{tag}.{name}" if name else tag if len(own) == 1 else f"{tag}{i}" for i, name in enumerate(own, 1)]


@function("cbind", rows="...")
def cbind(call: Invocation, *values: Value, deparse_level: Value = numeric(1)) -> Value:
    if not values:
        raise LmpyError("no arguments")
    rows = max((len(value) for value in values if value.per_row or value.data.ndim == 2), default=max(map(len, values)))
    call.check_shape(rows, sum(value.width for value in values))
    level = deparse_level.whole("deparse.level")
    columns: list[Array] = []
    names: list[str] = []
    for value, name, node in zip(values, call.dot_names, call.dot_nodes, strict=True):
        numbers = bare(value).numbers
        if len(numbers) != rows and len(numbers) != 1 and (numbers.ndim == 2 or not 0 < len(numbers) < rows):
            raise LmpyError("number of rows of matrices must match")
        if numbers.ndim == 2:
            columns.append(np.broadcast_to(numbers, (rows, value.width)))
            names += value.columns or [""] * value.width
            continue
        if rows % max(1, len(numbers)):
            warn("number of rows of result is not a multiple of vector length")
        columns.append(numbers if len(numbers) == rows else np.resize(numbers, rows))
        names.append(name or _column_name(node, level))
    return Value("numeric", np.column_stack(columns), columns=tuple(names) if any(names) else None)


def _column_name(node: Node, deparse_level: int) -> str:
    if isinstance(node, Name) and deparse_level >= 1:
        return node.name
    return deparse(node) if deparse_level == 2 else ""


@variants({"rowSums": False, "rowMeans": True}, rows="x")
def across_rows(averages: bool, call: Invocation, x: Value, na_rm: Value = FALSE, dims: Value = numeric(1)) -> Value:
    if x.data.ndim != 2:
        raise LmpyError("'x' must be an array of at least two dimensions")
    if dims.number("dims") != 1:
        raise LmpyError("invalid 'dims'")
    counted = ~x.missing if na_rm.flag("na.rm") else np.ones(x.data.shape, bool)
    sums = Sum.of(np.where(counted, x.numbers, 0).T)
    return numeric(sums.divided_by(counted.sum(axis=1)) if averages else sums.value)


@variants({"head": True, "tail": False}, shifts="x")
def head_or_tail(
    from_start: bool, call: Invocation, x: Value, n: Value = numeric(6), *, keepnums: Value = FALSE
) -> Value:
    """`keepnums` is ignored: it concerns a matrix's row names, which no model uses."""
    count = int(np.clip(n.number("n"), -len(x), len(x)))
    count = count if n.number("n") >= 0 else len(x) + count
    return x.take(slice(count) if from_start else slice(len(x) - count, None))


@function("diff", shifts="x")
def diff(call: Invocation, x: Value, lag: Value = numeric(1), differences: Value = numeric(1)) -> Value:
    steps = lag.whole("lag", 1)
    times = differences.whole("differences", 1)
    call.check_shape(1, times)

    def differenced(numbers: Array) -> Array:
        return numbers[steps:] - numbers[:-steps] if steps < len(numbers) else numbers[:0]

    if x.kind == "POSIXct":
        result = in_best_unit(call, lambda each: differenced(each.numbers), x)
    elif x.kind == "Date":
        result = Value("difftime", differenced(x.numbers), unit="days")
    else:
        numbers = differenced(x.data.astype(object) if x.has_long_integers else x.numbers)
        result = like(x, numbers) if x.unit else x.with_numbers(numbers, number_kind(x))
    for _ in range(times - 1):
        result = result.with_data(differenced(result.data))
    return result


@variants({"dplyr::lag": 1, "dplyr::lead": -1}, shifts="x order.by")
def lag_or_lead(
    direction: int,
    call: Invocation,
    x: Value,
    n: Value = numeric(1),
    default: Value | None = None,
    order_by: Value | None = None,
) -> Value:
    size = len(x)
    if order_by is not None and order_by.data.size != size:
        raise LmpyError("'order_by' must have one value for each of 'x'")
    order = np.arange(size) if order_by is None else np.argsort(sort_keys(order_by), kind="stable")
    sources = np.arange(size) - direction * min(n.whole("n"), size)
    within = (sources >= 0) & (sources < size)
    positions = np.empty(size, np.intp)
    positions[order] = np.where(within, order[np.where(within, sources, 0)], -1)
    if default is None or default.missing.all():
        return x.take(positions)
    if default.data.size != 1 or x.width > 1 or default.is_coded != x.is_coded:
        raise LmpyError("'default' must be one value of the type of 'x'")
    if x.kind == "factor":
        default = replace(default.as_text(), kind="factor")
    return _joined([x.flat, default.flat]).take(np.where(positions < 0, size, positions))


@function("rep")
def rep(
    call: Invocation, x: Value, times: Value = numeric(1), length_out: Value | None = None, each: Value = numeric(1)
) -> Value:
    x = x.flat
    repeats = each.whole("each")
    call.check_length(float(max(len(x), 1)) * repeats)
    positions = np.repeat(np.arange(len(x)), repeats)
    if length_out is not None and not length_out.missing.all():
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


@function(":", rows="from to")
def colon(call: Invocation, from_: Value, to: Value) -> Value:
    if from_.kind == to.kind == "factor":
        return crossed(call, as_factors(call, [from_, to]), ":", last_fastest=True)
    call.entangle(from_, to)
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
    if any(each is not None and each.is_time for each in (from_, to)):
        raise LmpyError("seq of dates or times is not supported; add to a date, as in as.Date('2024-01-01') + 7 * 0:9")
    start, end, step = (
        None if each is None else each.number(name) for name, each in (("from", from_), ("to", to), ("by", by))
    )
    if length_out is None and along_with is None:
        return _between(call, 1 if start is None else start, 1 if end is None else end, step)
    count = _count(length_out, along_with)
    if start is not None and end is not None:
        if step is not None:
            raise LmpyError("too many arguments")
        call.check_length(count)
        return numeric(np.linspace(start, end, count))
    step = 1 if step is None else step
    return _sequence(call, (1 if end is None else end - step * (count - 1)) if start is None else start, step, count)


def _count(length_out: Value | None, along_with: Value | None) -> int:
    if along_with is not None or length_out is None:
        return 0 if along_with is None else along_with.data.size
    return math.ceil(max(length_out.whole("length.out"), length_out.number("length.out")))


@function("seq_len")
def seq_len(call: Invocation, length_out: Value) -> Value:
    return _sequence(call, 1, 1, length_out.whole("length.out"))


@function("seq_along")
def seq_along(call: Invocation, along_with: Value) -> Value:
    return _sequence(call, 1, 1, along_with.data.size)
