"""Figures, and text that stays text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Call

#: Keeps matplotlib from reading `$` and `_` in users' names as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
ACCENT = "#d6336c"
#: The line that marks no effect.
NULL_LINE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "gid": "null"}
_MOST_CIRCLES = 5000

#: Where a caller wants a plot: their axes, one for each panel, or an empty figure or subfigure to fill.
Target = Axes | Sequence[Axes] | Array | Figure | SubFigure | None


class _NotebookFigure(Figure):
    """A notebook shows a cell's last value and then every open figure; this one is shown once."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The empty bundle leaves the drawing to the notebook, in the formats that it is set to.
        pyplot.close(self)
        return {}


def panels(
    count: int, width: float = 4.6, height: float = 3.8, *, ax: Target = None, fixed_margins: bool = False
) -> tuple[Figure, list[Axes]]:
    """Give the figure to return and `count` axes to draw on: the caller's `ax`, or new ones of this size in inches.

    matplotlib takes longer to fit the margins to the labels than to draw. Panels with only a title, numbers and the
    axes' names around them can have `fixed_margins`.
    """
    columns = min(count, 2 if count <= 4 else 3)
    rows = math.ceil(count / columns)
    if ax is None:
        kind = _NotebookFigure if "inline" in matplotlib.get_backend() else Figure
        layout = "none" if fixed_margins else "constrained"
        ax = pyplot.figure(figsize=(width * columns, height * rows), layout=layout, FigureClass=kind)
        if fixed_margins:
            return ax, _panels_with_fixed_margins(ax, count, rows, columns)
    if isinstance(ax, Figure | SubFigure):
        if ax.axes:
            raise LmpyError("the figure given as `ax` has axes already; pass an empty one, or the axes to draw on")
        all_axes = [ax.add_subplot(rows, columns, i + 1) for i in range(count)]
    else:
        all_axes = list(np.ravel(np.array(ax, object)))
    if not all(isinstance(each, Axes) for each in all_axes):
        raise LmpyError(f"`ax` takes matplotlib axes, a list of them or a figure, not a {type(ax).__name__}")
    if len(all_axes) != count:
        raise LmpyError(f"`ax` needs one axes for each panel: this plot has {count}, and {len(all_axes)} were given")
    return all_axes[0].figure.figure, all_axes


def _panels_with_fixed_margins(figure: Figure, count: int, rows: int, columns: int) -> list[Axes]:
    """Leave room around each panel for its title, ticks and names, and above them all for a caption."""
    whole_width, whole_height = figure.get_size_inches()
    width = whole_width / columns
    height = whole_height / rows
    em = matplotlib.rcParams["font.size"] / 72
    left = min(7 * em, width / 3)
    right = min(2 * em, width / 8)
    below = min(3.8 * em, height / 5)
    above = min(2 * em, height / 10)
    figure.subplots_adjust(
        left=left / whole_width,
        right=1 - right / whole_width,
        bottom=below / whole_height,
        top=1 - 2.2 * above / whole_height,
        wspace=(left + right / 2) / (width - left - right),
        hspace=(below + above) / (height - below - 2 * above),
    )
    all_axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axes in all_axes:
        # Few and short numbers are sure to fit.
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.ticklabel_format(scilimits=(-3, 6))
    return all_axes


def caption(all_axes: Sequence[Axes], text: str, ax: Target) -> None:
    """Put a title above all the panels, unless they are only some of those in the caller's figure."""
    if ax is None or isinstance(ax, Figure | SubFigure):
        all_axes[0].figure.suptitle(text, fontsize="medium", **PLAIN)


def name_axes(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize="medium", **PLAIN)
    axes.set_xlabel(x, **PLAIN)
    axes.set_ylabel(y, **PLAIN)


def response_label(fit: Fit) -> str:
    """Name the response for an axis. That of a binomial `cbind(dead, alive)` is the proportion of the first count."""
    response = fit.terms.variables[0]
    if not (isinstance(response, Call) and response.function == "cbind" and len(response.arguments) == 2):
        return fit.response_name
    # Each fit of a model with several responses is named after its own column.
    if fit.response_name != column_label(response):
        return fit.response_name
    successes = response.arguments[0]
    return f"proportion {successes.name or column_label(successes.value)}"


def points(axes: Axes, x: Any, y: Array, colour: str = "0.2", size: float = 5) -> None:
    """Draw R's open circles. Many rows get small dots, which a vector file holds as one picture."""
    style: dict[str, Any] = {"markersize": size, "fillstyle": "none", "markeredgewidth": 0.8}
    if len(y) > _MOST_CIRCLES:
        style = {"markersize": 1.5, "markeredgewidth": 0, "alpha": 0.5, "rasterized": True, "zorder": 0.9}
    axes.plot(x, y, linestyle="none", marker="o", color=colour, gid="points", **style)


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> None:
    """Put a legend to the right of the panel."""
    # Labels are set afterwards, because matplotlib hides those that start with an underscore.
    box = axes.legend(
        handles, ["-"] * len(handles), fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    box.set_title(title)
    box.get_title().set(fontsize="small", **PLAIN)
    box.set_alignment("left")
