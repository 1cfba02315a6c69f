"""Logarithmic axes that are labelled with plain numbers, for ratios and doses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from lmpy.design.spec import Spec
from lmpy.formula.tree import Call, Name, names_in, walk
from lmpy.plots.canvas import NULL_LINE

Direction = Literal["x", "y"]


class _RoundTicks(LogLocator):
    """Ticks at round numbers. matplotlib's are at powers of ten, so a range such as 0.6 to 3 gets only one."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        if low <= 0 or high > 500 * low:
            return LogLocator(numticks=6).tick_values(low, high)
        if high > 8 * low:
            return LogLocator(subs=(1, 2, 5), numticks=99).tick_values(low, high)
        return [tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high) if tick > 0]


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
