"""Labels beside their points, clear of the other points and of each other."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.plots.canvas import PLAIN
from lmpy.printing.frames import row_reference

#: Labels avoid the occupied cells of a grid this fine, and not each point, so that a million points are quick.
_CELLS_ACROSS = 80
#: A label farther than this from its point, in typographic points, is tied to it by a line.
_LOOSE = 6
#: Up to this many labels stand off from their points, each with a line. If there are more, they stay close.
_FEW = 8
#: No panel has room for more, and the search grows with the square. The rest go just above their points.
_MOST_PLACED = 120
#: Labels avoid at most this many lines, each thinned to this many corners.
_MOST_STROKES = 20
_MOST_CORNERS = 16
_SHEET_DPI = 144
_TIE: dict[str, Any] = {"arrowstyle": "-", "color": "0.45", "linewidth": 0.6, "shrinkA": 0.5, "shrinkB": 2}

_Offset = tuple[float, float]


class Label(NamedTuple):
    text: str
    x: float
    y: float
    colour: str = "0.1"
    size: str = "x-small"
    #: The artist's `gid`.
    kind: str = "row"


def row_labels(index: pd.Index, x: Array, y: Array, extremity: Array, most: int) -> list[Label]:
    """Make labels for the `most` rows of greatest `extremity`."""
    known = np.flatnonzero(np.isfinite(extremity) & np.isfinite(x) & np.isfinite(y))
    rows = known[np.argsort(-extremity[known], kind="stable")[:most]]
    names = [row_reference(label, quoted=False) for label in index[rows].tolist()]
    return [Label(name, x[row], y[row]) for name, row in zip(names, rows, strict=True)]


def place_labels(panels: Sequence[tuple[Axes, Sequence[Label]]]) -> None:
    """Write each panel's labels. Call this last, since it measures the finished figure. Earlier labels go first."""
    panels = [(axes, labels) for axes, labels in panels if labels]
    if not panels:
        return
    for figure in {axes.figure.figure for axes, _ in panels}:
        if engine := figure.get_layout_engine():
            engine.execute(figure)
    sheet = _blank_sheet()
    for axes, labels in panels:
        offsets = _offsets(axes, sheet, labels[:_MOST_PLACED], len(labels) > _FEW)
        offsets += [((0, _LOOSE), (0, 0))] * (len(labels) - len(offsets))
        for label, (middle, edge) in zip(labels, offsets, strict=True):
            at: dict[str, Any] = {"xy": (label.x, label.y), "textcoords": "offset points", "in_layout": False}
            style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": label.size, "color": label.colour}
            axes.annotate(label.text, xytext=middle, gid=label.kind, **at, **style, **PLAIN)
            if math.hypot(*edge) > _LOOSE:
                axes.annotate("", xytext=edge, arrowprops=_TIE, **at)


def _blank_sheet() -> Axes:
    """Make empty axes to try the labels on, because textalloc draws the whole figure to measure them."""
    blank = Figure(dpi=_SHEET_DPI)
    blank.set_layout_engine("none")
    FigureCanvasAgg(blank)
    sheet = blank.add_axes((0, 0, 1, 1))
    sheet.set_visible(False)
    return sheet


def _offsets(axes: Axes, sheet: Axes, labels: Sequence[Label], crowded: bool) -> list[tuple[_Offset, _Offset]]:
    """Give the way from each point to the middle of its label, and to its nearest edge, in typographic points."""
    try:
        from textalloc import allocate
    except ImportError:
        raise LmpyError("labels need textalloc, from lmpy's `plot` extra. Install it: pip install textalloc") from None

    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    axes.apply_aspect()
    width, height = np.array(axes.bbox.size) * 72 / axes.figure.dpi
    sheet.figure.figure.set_size_inches(width / 72, height / 72)
    sheet.set(xlim=(0, width), ylim=(0, height))
    to_sheet = (axes.transData + axes.transAxes.inverted() + Affine2D().scale(width, height)).transform
    anchors = to_sheet([(label.x, label.y) for label in labels])
    taken = to_sheet(_taken(axes))
    lines = [line for line in axes.lines if line.get_gid() in ("smooth", "fit", "shaft")]
    strokes = [to_sheet(_corners(np.asarray(line.get_xydata()))) for line in lines[:_MOST_STROKES]]
    # Where no label fits, textalloc prints a remark, and leaves them on their points.
    with contextlib.redirect_stdout(io.StringIO()):
        middles, ties, _, _ = allocate(
            sheet,
            *anchors.T,
            [label.text for label in labels],
            x_scatter=taken[:, 0],
            y_scatter=taken[:, 1],
            scatter_sizes=np.full(len(taken), 2 * _SHEET_DPI / 72),
            x_lines=[stroke[:, 0] for stroke in strokes] or None,
            y_lines=[stroke[:, 1] for stroke in strokes] or None,
            textsize=[FontProperties(size=label.size).get_size_in_points() for label in labels],
            margin=0.5 / width,
            min_distance=min(0.1, (3.5 if crowded else 9) / width),
            max_distance=0.25,
            nbr_candidates=1500 if crowded else 120,
            avoid_label_lines_overlap=not crowded,
            avoid_crossing_label_lines=not crowded,
            auto_ha=False,
            ha="center",
            va="center",
            **PLAIN,
        )
    return [
        ((middle[0] - x, middle[1] - y), (tie[0][0] - x, tie[1][0] - y) if tie else (0, 0))
        for middle, tie, (x, y) in zip(middles, ties, anchors, strict=True)
    ]


def _corners(line: Array) -> Array:
    """Thin a line to a few corners, since the search tries every place against every segment."""
    return line[np.unique(np.linspace(0, len(line) - 1, _MOST_CORNERS).round().astype(int))]


def _taken(axes: Axes) -> Array:
    """Give the places that points and the tops of bars take up."""
    marks = [np.asarray(line.get_xydata()) for line in axes.lines if line.get_gid() == "points"]
    for bars in (each for each in axes.collections if each.get_gid() == "bars"):
        ends = np.array([path.vertices for path in bars.get_paths()])
        marks += list(np.linspace(ends[:, 0], ends[:, -1], _CELLS_ACROSS // 2))
    places = np.concatenate([np.empty((0, 2)), *marks])
    places = places[np.isfinite(places).all(axis=1)]
    cells = np.floor(axes.transLimits.transform(places) * _CELLS_ACROSS) @ [1, 2 * _CELLS_ACROSS]
    return places[np.unique(cells, return_index=True)[1]]
