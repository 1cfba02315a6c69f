"""`cut`."""

from __future__ import annotations

import itertools
import math

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.values import FALSE, TRUE, Value, coded, numeric
from lmpy.errors import LmpyError
from lmpy.expressions.functions.table import Invocation, function
from lmpy.expressions.learned import Breaks


@function("cut", rows="x")
def cut(
    call: Invocation,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value = FALSE,
    right: Value = TRUE,
    dig_lab: Value = numeric(3),
    ordered_result: Value = FALSE,
) -> Value:
    if x.is_coded or x.is_time:
        raise LmpyError("'x' must be numeric")
    edges, numbers = call.remember(Breaks, lambda: Breaks(_edges(call, x, breaks))).edges, x.flat.numbers
    closed_right, includes_end = right.flag("right"), include_lowest.flag("include.lowest")
    codes = np.searchsorted(edges, numbers, side="left" if closed_right else "right") - 1
    if includes_end:
        codes[numbers == edges[0 if closed_right else -1]] = 0 if closed_right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is not None and labels.kind == "logical" and not labels.flag("labels"):
        return numeric(np.where(codes < 0, np.nan, codes + 1), "integer")
    if labels is not None and labels.data.size != len(edges) - 1:
        raise LmpyError("number of intervals and length of 'labels' differ")
    digits = min(dig_lab.whole("dig.lab", 1), 22)
    names = _interval_labels(edges, digits, closed_right, includes_end) if labels is None else labels.strings()
    return coded("factor", codes, names, ordered_result.flag("ordered_result"))


def _edges(call: Invocation, x: Value, breaks: Value) -> Array:
    call.check_shape(1, breaks.data.size)
    if breaks.data.size != 1:
        edges = np.sort(breaks.flat.numbers[~breaks.flat.missing])
        if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
            raise LmpyError("'breaks' are not unique")
        return edges
    if not 2 <= breaks.number("breaks") < np.inf:
        raise LmpyError("invalid number of intervals")
    call.check_shape(1, breaks.number("breaks"))
    low, high = chunks.extremes(call.known_numbers(x))
    if not math.isfinite(high - low):
        raise LmpyError("'x' must have finite values to be cut into equal intervals")
    margin = (high - low or abs(low) or 1) / 1000
    count = breaks.whole("breaks") + 1
    edges = np.linspace(low, high, count) if high > low else np.linspace(low - margin, high + margin, count)
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _interval_labels(edges: Array, digits: int, closed_right: bool, includes_end: bool) -> list[str | None]:
    infinity = " Inf" if edges[0] == -np.inf else "Inf"
    for tried in range(digits, max(12, digits) + 1):
        ends = [
            f"{edge + 0.0:.{tried}g}" if math.isfinite(edge) else infinity if edge > 0 else "-Inf" for edge in edges
        ]
        if len(set(ends)) == len(ends):
            break
    else:
        return [f"Range_{i}" for i in range(1, len(edges))]
    names = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if includes_end and closed_right:
        names[0] = "[" + names[0][1:]
    elif includes_end:
        names[-1] = names[-1][:-1] + "]"
    return [*names]
