"""`cut` and `findInterval`, which sort numbers or times into intervals."""

from __future__ import annotations

import itertools
import math
import re

import numpy as np

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.values import FALSE, SECONDS_A_DAY, SECONDS_IN, TRUE, Value, coded, numeric
from lmpy.errors import LmpyError
from lmpy.expressions import calendar
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.functions.times import on_one_scale, seconds
from lmpy.expressions.learned import Breaks

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_SECONDS_IN = {unit.removesuffix("s"): length for unit, length in SECONDS_IN.items()} | {"DSTday": SECONDS_A_DAY}
_PERIOD = re.compile(rf"(?:([1-9][0-9]{{0,5}}) )?({'|'.join([*_MONTHS_IN, *_SECONDS_IN])})s?")


@function("cut", rows="x")
def cut(
    call: Invocation,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value = FALSE,
    right: Value | None = None,
    dig_lab: Value = numeric(3),
    ordered_result: Value = FALSE,
    start_on_monday: Value | None = None,
) -> Value:
    if x.is_coded:
        raise LmpyError("'x' must be numeric")
    if x.is_time and call.node.argument_names[3:4] == (None,):
        # R's method for dates has this as its fourth parameter.
        start_on_monday = include_lowest
        include_lowest = FALSE
    closed_right = not x.is_time if right is None else right.flag("right")
    includes_end = include_lowest.flag("include.lowest")

    def learn() -> Breaks:
        if not x.is_time:
            return Breaks(_edges(call, x, breaks))
        if breaks.is_time:
            if breaks.kind != x.kind:
                raise LmpyError("invalid specification of 'breaks': cut dates at dates, and times at times")
            return Breaks(_edges(call, x, on_one_scale([x, breaks])[1]))
        from_monday = start_on_monday is None or start_on_monday.flag("start.on.monday")
        return Breaks(_period_edges(call, x, breaks, from_monday, closed_right))

    edges = call.remember(Breaks, learn).edges
    numbers = x.flat.numbers
    codes = np.searchsorted(edges, numbers, side="left" if closed_right else "right") - 1
    if includes_end:
        codes[numbers == edges[0 if closed_right else -1]] = 0 if closed_right else len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if labels is not None and labels.kind == "logical" and not labels.flag("labels"):
        return numeric(np.where(codes < 0, np.nan, codes + 1), "integer")
    if labels is not None and labels.data.size != len(edges) - 1:
        raise LmpyError("number of intervals and length of 'labels' differ")
    digits = min(dig_lab.whole("dig.lab", 1), 22)
    if labels is not None:
        names = labels.strings()
    elif x.is_time:
        names = x.with_data(edges[:-1]).strings()
    else:
        names = _interval_labels(edges, digits, closed_right, includes_end)
    return coded("factor", codes, names, ordered_result.flag("ordered_result"))


def _edges(call: Invocation, x: Value, breaks: Value) -> Array:
    call.check_shape(1, breaks.data.size)
    if breaks.data.size != 1 or breaks.is_time:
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


def _period_edges(call: Invocation, x: Value, breaks: Value, from_monday: bool, closed_right: bool) -> Array:
    """The starts of the periods that the times lie in, and the end of the last."""
    found = _PERIOD.fullmatch(breaks.string("breaks")) if breaks.is_coded else None
    if not found or (x.kind == "Date" and found[2] in ("sec", "min", "hour")) or closed_right:
        raise LmpyError("invalid specification of 'breaks': give dates, or a period such as 'month' or '2 weeks'")
    count = int(found[1] or 1)
    period = found[2]
    low, high = chunks.extremes(call.known_numbers(x))
    if not math.isfinite(high - low):
        raise LmpyError("'x' must have finite values to be cut into periods")
    ends = Value("POSIXct", seconds(x.flat.with_data(np.array([low, high]))))
    first, last = calendar.clock_times(ends, x.zone)
    if period in _MONTHS_IN:
        months = np.array([first // 1, last // 1]).astype("M8[s]").astype("M8[M]").astype(np.int64)
        start = months[0] - months[0] % _MONTHS_IN[period]
        step = count * _MONTHS_IN[period]
        call.check_length((months[1] - start) / step)
        clocks = np.arange(start, months[1] + step + 1, step).astype("M8[M]").astype("M8[s]").astype(float)
        edges = calendar.instants(clocks, x.zone)
    else:
        length = _SECONDS_IN[period]
        # 1970 began on a Thursday.
        start = first - (first + (3 if from_monday else 4) * SECONDS_A_DAY) % length
        call.check_length((last - start) / (count * length))
        steps = count * length * np.arange((last - start) // (count * length) + 3)
        if period == "DSTday":
            edges = calendar.instants(start + steps, x.zone)
        else:
            edges = calendar.instants(np.array([start]), x.zone) + steps
    edges = edges[: np.searchsorted(edges, ends.data[1], side="right") + 1]
    return edges / SECONDS_A_DAY if x.kind == "Date" else edges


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


@function("findInterval", rows="x")
def find_interval(
    call: Invocation,
    x: Value,
    vec: Value,
    rightmost_closed: Value = FALSE,
    all_inside: Value = FALSE,
    left_open: Value = FALSE,
    checkSorted: Value = TRUE,
    checkNA: Value = TRUE,
) -> Value:
    """`checkSorted` and `checkNA` are ignored: both checks are always made."""
    numbers, edges = (each.flat.numbers for each in on_one_scale([x, vec]))
    if np.isnan(edges).any() or (edges[1:] < edges[:-1]).any():
        raise LmpyError("'vec' must be sorted non-decreasingly and not contain NAs")
    is_left_open = left_open.flag("left.open")
    places = np.searchsorted(edges, numbers, side="left" if is_left_open else "right")
    if len(edges) and rightmost_closed.flag("rightmost.closed"):
        places[numbers == edges[0 if is_left_open else -1]] = 1 if is_left_open else len(edges) - 1
    if len(edges) and all_inside.flag("all.inside"):
        places = np.where(places == 0, 1, np.where(places == len(edges), len(edges) - 1, places))
    return numeric(np.where(np.isnan(numbers), np.nan, places), "integer")
