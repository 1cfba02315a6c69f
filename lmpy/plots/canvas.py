"""Figures, and text that stays text."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.arrays import Array

#: Keeps matplotlib from reading `$` and `_` in users' names as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
ACCENT = "#d6336c"
_MOST_CIRCLES = 5000


class _NotebookFigure(Figure):
    """A notebook shows a cell's last value and then every open figure; this one is shown once."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        picture = io.BytesIO()
        self.savefig(picture, format="png")
        display(Image(picture.getvalue()))
        pyplot.close(self)


def panels(count: int, width: float = 4.6, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2 if count <= 4 else 3)
    rows = math.ceil(count / columns)
    kind = _NotebookFigure if "inline" in matplotlib.get_backend() else Figure
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained", FigureClass=kind)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def name_axes(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, fontsize="medium", **PLAIN)
    axes.set_xlabel(x, **PLAIN)
    axes.set_ylabel(y, **PLAIN)


def points(axes: Axes, x: Any, y: Array, colour: str = "0.2") -> None:
    """R's open circles; for many rows, small dots in one picture."""
    style: dict[str, Any] = {"markersize": 5, "fillstyle": "none", "markeredgewidth": 0.8}
    if len(y) > _MOST_CIRCLES:
        style = {"markersize": 1.5, "markeredgewidth": 0, "alpha": 0.5, "rasterized": True, "zorder": 0.9}
    axes.plot(x, y, linestyle="none", marker="o", color=colour, gid="points", **style)


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    # Labels are set afterwards, because matplotlib hides those that start with an underscore.
    box = axes.legend(
        handles, ["-"] * len(handles), fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
