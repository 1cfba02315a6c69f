"""Logarithmic axes that are labelled with plain numbers, for ratios and doses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from lmpy.design.spec import Spec
from lmpy.formula.tree import Call, Name, names_in, walk
from lmpy.plots.canvas import NULL_LINE

Direction = Literal["x", "y"]

#: Round ratios, from the furthest from 1 to the nearest.
_BELOW_ONE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_ABOVE_ONE = (2, 1.5, 1.2, 1.1, 1.05)
#: About how much of an axis one label takes.
_LABEL_SHARE = 0.06


class _RoundTicks(LogLocator):
    """Ticks at round numbers. matplotlib's are at powers of ten, so a range such as 0.6 to 3 gets only one."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        if low <= 0 or high > 500 * low:
            return LogLocator(numticks=6).tick_values(low, high)
        if high > 8 * low:
            ticks = LogLocator(subs=(1, 2, 5), numticks=99).tick_values(low, high)
        else:
            ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        return _on_both_sides_of_one([tick for tick in ticks if low <= tick <= high], low, high)


def _on_both_sides_of_one(ticks: list[float], low: float, high: float) -> list[float]:
    """Add a tick on a side of 1 that has none, if there is room for its label. A ratio is read against both."""
    if not low < 1 < high:
        return ticks
    least_gap = _LABEL_SHARE * math.log(high / low)
    for candidates in (_BELOW_ONE, _ABOVE_ONE):
        if not any((tick - 1) * (candidates[0] - 1) > 1e-9 for tick in ticks):
            fitting = [each for each in candidates if low <= each <= high and abs(math.log(each)) > least_gap]
            ticks = ticks + fitting[:1]
    return sorted(ticks)


def is_logged(spec: Spec, column: str) -> bool:
    """Whether a column enters the model only through its logarithm, as in `log10(dose)` or `poly(log(dose), 2)`."""
    uses = sum(names_in(variable).count(column) for variable in spec.inputs)
    calls = [node for variable in spec.inputs for node in walk(variable) if isinstance(node, Call)]
    logs = [call for call in calls if call.function in ("log", "log2", "log10") and call.arguments]
    return 0 < uses == sum(call.arguments[0].value == Name(column) for call in logs)


def log_axis(axes: Axes, direction: Direction = "x") -> None:
    """Make an axis logarithmic, with labels such as 0.5, 1 and 2."""
    axes.set(**{f"{direction}scale": "log"})
    axis = axes.xaxis if direction == "x" else axes.yaxis
    axis.set_major_locator(_RoundTicks())
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def ratio_axis(axes: Axes, direction: Direction = "x") -> None:
    """Make an axis one of ratios: logarithmic, so that 2 and 1/2 lie equally far from a line at 1."""
    log_axis(axes, direction)
    (axes.axvline if direction == "x" else axes.axhline)(1, **NULL_LINE)
