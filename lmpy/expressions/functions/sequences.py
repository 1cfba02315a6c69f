"""Sequences and repeats."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lmpy.data.values import Value, numeric
from lmpy.errors import LmpyError
from lmpy.expressions.functions.factors import as_factors, crossed
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function

_FUZZ = 1e-10


@function("rep")
def rep(
    call: Invocation, x: Value, times: Value = numeric(1), length_out: Value | None = None, each: Value = numeric(1)
) -> Value:
    x, repeats = x.flat, each.whole("each")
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
