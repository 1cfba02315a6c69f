"""Adjusted means and their contrasts, with intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.inference.grid import Grid
from lmpy.plots.canvas import PLAIN, Target, legend, name_axes, panels
from lmpy.plots.intervals import draw_intervals, intervals_height
from lmpy.printing.numbers import format_number

_MOST_LINES, _MOST_PANELS, _MOST_ROWS = 20, 24, 500
_MARKERS = "osD^v"


class Points(NamedTuple):
    estimates: Array
    lower: Array
    upper: Array
    letters: Sequence[str]


def plot_means(grid: Grid, points: Points, title: str, ax: Target) -> Figure:
    """The first column runs along the x axis, the second gives lines, and any others give panels."""
    x, *others = grid.levels
    trace, facets = others[:1], others[1:]
    groups = grid.groups(facets)
    if len(groups) > _MOST_PANELS or len(grid.groups(trace)) > _MOST_LINES or len(grid.levels[x]) > _MOST_ROWS:
        limits = f"{_MOST_ROWS} levels, {_MOST_LINES} lines and {_MOST_PANELS} panels"
        raise LmpyError(f"there are too many means to draw: the limits are {limits}; choose levels with `at`")
    figure, all_axes = panels(len(groups), 6.2 if len(groups) == 1 else 4.6, 4, ax=ax)
    for axes, rows in zip(all_axes, groups, strict=True):
        handles = {}
        for own in grid.take(rows).groups(trace):
            number = int(grid.cells(trace)[rows[own[0]]])
            handles[_cell_names(grid.take(rows[own[:1]]), trace, True)[0]] = _draw(
                axes, grid, x, trace, rows[own], number, points
            )
        name_axes(axes, _cell_names(grid.take(rows[:1]), facets, True)[0], x, title)
        if axes is not all_axes[0] and ax is None:
            axes.sharey(all_axes[0])
        if trace and axes is all_axes[-1]:
            legend(axes, list(handles.values()), list(handles))
    all_axes[0].autoscale(axis="y")
    return figure


def _draw(axes: Axes, grid: Grid, x: str, trace: Sequence[str], rows: Array, number: int, points: Points) -> object:
    levels, lines = grid.levels[x], len(grid.levels[trace[0]]) if trace else 1
    on_a_scale = levels.kind in ("numeric", "integer")
    ticks = levels.numbers if on_a_scale else np.arange(len(levels))
    gap = np.diff(np.sort(ticks)).min() if len(ticks) > 1 else 1
    rows = rows[np.argsort(ticks[grid.numbers[x][rows]])]
    places = ticks[grid.numbers[x][rows]] + gap * 0.3 * (number - (lines - 1) / 2) / lines
    colour = f"C{number}" if trace else "0.2"
    axes.vlines(places, points.lower[rows], points.upper[rows], color=colour, gid="intervals")
    style: dict[str, Any] = {
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": "-" if trace else "none",
        "linewidth": 1,
    }
    (line,) = axes.plot(places, points.estimates[rows], color=colour, gid="estimates", **style)
    for place, row in zip(places, rows, strict=True):
        if points.letters and np.isfinite(points.upper[row]):
            where: dict[str, Any] = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center"}
            axes.annotate(points.letters[row], (place, points.upper[row]), color=colour, **where, **PLAIN)
    if not on_a_scale or len(ticks) <= 12:
        labels = _cell_names(Grid.crossing(grid.levels, [x]), [x], False)
        crowded = len(labels) * max(map(len, labels)) > 50
        axes.set_xticks(ticks, labels, rotation=45 if crowded else 0, ha="right" if crowded else "center", **PLAIN)
    axes.set_xlim(ticks.min() - gap / 2, ticks.max() + gap / 2)
    axes.margins(y=0.1)
    return line


def plot_contrasts(grid: Grid, by: Sequence[str], points: Points, title: str, null: float, ax: Target) -> Figure:
    if grid.size > _MOST_ROWS:
        raise LmpyError(f"there are {grid.size:,} contrasts, and a plot takes at most {_MOST_ROWS}")
    compared = [name for name in grid.levels if name not in by]
    names = zip(_cell_names(grid, compared, False), _cell_names(grid, by, True), strict=True)
    table = pd.DataFrame(np.column_stack(points[:3]), [f"{family}:  {name}" if by else name for name, family in names])
    figure, (axes,) = panels(1, 4.8 + 0.08 * min(100, max(map(len, table.index))), intervals_height(grid.size), ax=ax)
    draw_intervals(axes, table, null)
    name_axes(axes, "", title, "")
    return figure


def _cell_names(grid: Grid, names: Sequence[str], named: bool) -> list[str]:
    columns = []
    for name in names:
        value = grid.column(name)
        texts = [format_number(each) for each in value.data.tolist()] if value.kind == "numeric" else value.strings()
        columns.append([f"{name} = {text}" if named else str(text) for text in texts])
    return [", ".join(row) for row in zip(*columns, strict=True)] or [""] * grid.size
