"""Adjusted means and their contrasts, with intervals."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.inference.grid import Grid
from lmpy.plots.canvas import NULL_LINE, PLAIN, Target, caption, legend, name_axes, panels, points
from lmpy.plots.intervals import draw_intervals, intervals_height
from lmpy.plots.log_axes import log_axis, ratio_axis
from lmpy.printing.numbers import format_number

MOST_LINES = 20
MOST_LEVELS = 500
_MOST_PANELS = 24
_FEWEST_IN_A_CURVE = 5
_MARKERS = "osD^v"
_LINE_STYLES = ("-", "--", ":", "-.")


class Observations(NamedTuple):
    """The raw data behind some means."""

    response: Array
    #: The values of the grid's covariates, and the level numbers of its other columns: -1 for a level that it lacks.
    covariates: Mapping[str, Value]
    level_numbers: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Intervals:
    """An estimate and its limits for each row of a grid."""

    grid: Grid
    estimates: Array
    lower: Array
    upper: Array
    #: The grid's columns that are numbers on a scale, and not levels.
    covariates: Collection[str]
    #: Those of them that belong on a logarithmic axis.
    logged: Collection[str] = ()
    letters: Sequence[str] = ()

    @property
    def curve_column(self) -> str | None:
        """The first covariate with enough values to draw as a curve."""
        long = (name for name, levels in self.grid.levels.items() if len(levels) >= _FEWEST_IN_A_CURVE)
        return None if self.letters else next((name for name in long if name in self.covariates), None)


def plot_means(
    intervals: Intervals, label: str, title: str, ax: Target, observations: Observations | None = None
) -> Figure:
    """Draw means with their intervals.

    The first column, or a covariate with many values, runs along the x axis. The next column gives a line for each of
    its values, and the others give panels.
    """
    figure, _ = _draw_panels(intervals, label, title, ax, observations)
    return figure


def plot_contrasts(
    intervals: Intervals, by: Sequence[str], label: str, title: str, null: float, ratios: bool, ax: Target
) -> Figure:
    """A line for each contrast, or curves if they were taken along a covariate. `null` is the value of no effect."""
    grid = intervals.grid
    ratios = ratios and not (intervals.lower <= 0).any()
    if intervals.curve_column is not None:
        figure, all_axes = _draw_panels(intervals, label, title, ax, None)
        for axes in all_axes:
            if ratios:
                ratio_axis(axes, "y")
            else:
                axes.axhline(null, **NULL_LINE)
        return figure
    if grid.size > MOST_LEVELS:
        raise LmpyError(f"there are {grid.size:,} contrasts, and a plot takes at most {MOST_LEVELS}")
    compared = [name for name in grid.levels if name not in by]
    names = zip(_cell_names(grid, compared, False), _cell_names(grid, by, True), strict=True)
    rows = [f"{family}:  {name}" if by else name for name, family in names]
    table = pd.DataFrame(np.column_stack([intervals.estimates, intervals.lower, intervals.upper]), rows)
    figure, (axes,) = panels(1, 4.8 + 0.08 * min(100, max(map(len, rows))), intervals_height(grid.size), ax=ax)
    draw_intervals(axes, table, null, ratios=ratios)
    name_axes(axes, title, label, "")
    return figure


class _Panel(NamedTuple):
    intervals: Intervals
    rows: Array
    #: The columns that give its lines.
    traces: list[str]
    title: str


def _effect_panels(effects: Sequence[Intervals], most_traces: int | None) -> list[_Panel]:
    """After a grid's first column, up to `most_traces` columns give lines, and the others give panels."""
    found = []
    for intervals in effects:
        grid = intervals.grid
        others = list(grid.levels)[1:]
        traces = others[:most_traces]
        facets = others[len(traces) :]
        for rows in grid.groups(facets):
            found.append(_Panel(intervals, rows, traces, _cell_names(grid.take(rows[:1]), facets, True)[0]))
    return found


def plot_effects(effects: Sequence[Intervals], label: str, title: str, ax: Target, has_categories: bool) -> Figure:
    """A panel for each grid. Its first column runs along the x axis, and the others give lines.

    If the response `has_categories`, those alone give lines, and further columns give more panels where there is room.
    """
    if len(effects) > _MOST_PANELS:
        raise LmpyError(f"the fit has {len(effects)} predictors, and a figure takes {_MOST_PANELS}; name some")
    layout = _effect_panels(effects, 1 if has_categories and ax is None else None)
    if len(layout) > _MOST_PANELS:
        layout = _effect_panels(effects, None)
    shares_legend = has_categories and all(len(panel.traces) == 1 for panel in layout)
    # Each panel makes room for the longest entry in a legend, at about 14 letters to the inch.
    entries = [", ".join(panel.traces) for panel in layout]
    entries += [name for panel in layout for name in _cell_names(panel.intervals.grid, panel.traces, False)]
    longest = min(60, max(map(len, entries)))
    legend_width = (0.6 + longest / 14 if longest else 0) / (min(3, len(layout)) if shares_legend else 1)
    figure, all_axes = panels(len(layout), (5.2 if len(layout) == 1 else 3.8) + legend_width, 3.6, ax=ax)
    top_right = next(
        (axes for axes in all_axes if (place := axes.get_subplotspec()) and place.is_last_col()), all_axes[-1]
    )
    for axes, panel in zip(all_axes, layout, strict=True):
        x = next(iter(panel.intervals.grid.levels))
        lines = _draw_lines(axes, panel.intervals, panel.rows, x, panel.traces)
        name_axes(axes, panel.title, x, label)
        if panel.traces and (not shares_legend or axes is top_right):
            legend(axes, list(lines.values()), list(lines), ", ".join(panel.traces))
    _finish(all_axes, title, ax)
    return figure


def _draw_panels(
    intervals: Intervals, label: str, title: str, ax: Target, observations: Observations | None
) -> tuple[Figure, list[Axes]]:
    grid = intervals.grid
    x = intervals.curve_column or next(iter(grid.levels))
    others = [name for name in grid.levels if name != x]
    traces = others[:1]
    facets = others[1:]
    groups = grid.groups(facets)
    too_long = len(grid.levels[x]) > MOST_LEVELS and intervals.curve_column is None
    if len(groups) > _MOST_PANELS or len(grid.groups(traces)) > MOST_LINES or too_long:
        limits = f"{MOST_LEVELS} levels, {MOST_LINES} lines and {_MOST_PANELS} panels"
        raise LmpyError(f"there are too many means to draw: the limits are {limits}; choose levels with `at`")
    figure, all_axes = panels(len(groups), 6.2 if len(groups) == 1 else 4.6, 4, ax=ax)
    lines: dict[str, object] = {}
    for axes, rows in zip(all_axes, groups, strict=True):
        lines |= _draw_lines(axes, intervals, rows, x, traces)
        if observations is not None:
            _draw_observations(axes, intervals, observations, int(rows[0]), x, traces, facets)
        name_axes(axes, _cell_names(grid.take(rows[:1]), facets, True)[0], x, label)
    if traces:
        legend(all_axes[-1], list(lines.values()), list(lines), traces[0])
    _finish(all_axes, title, ax)
    return figure, all_axes


def _finish(all_axes: Sequence[Axes], title: str, ax: Target) -> None:
    """Give the panels one y axis, unless they are the caller's own, and add the title."""
    if ax is None:
        for axes in all_axes[1:]:
            axes.sharey(all_axes[0])
    all_axes[0].autoscale(axis="y")
    caption(all_axes, title, ax)


def _ticks(intervals: Intervals, x: str) -> tuple[Array, float]:
    """Where each level of x stands, and the least gap between two of them."""
    levels = intervals.grid.levels[x]
    ticks = levels.numbers if levels.is_number else np.arange(len(levels))
    return ticks, float(np.diff(np.sort(ticks)).min()) if len(ticks) > 1 else 1


def _dodge(line: int | Array, lines: int) -> Any:
    """How far a line's points stand from their tick, as a share of the gap between ticks."""
    return 0.4 * (line - (lines - 1) / 2) / lines


def _draw_lines(axes: Axes, intervals: Intervals, rows: Array, x: str, traces: Sequence[str]) -> dict[str, object]:
    """One panel's estimates. The first trace column gives colours, and any others give styles of line."""
    grid = intervals.grid
    cells = grid.cells(traces)
    lines = {}
    for own in grid.take(rows).groups(traces):
        own = rows[own]
        cell = int(cells[own[0]])
        pattern, hue = divmod(cell, len(grid.levels[traces[0]]) if traces else 1)
        style = {"color": f"C{hue}" if traces else "0.2", "linestyle": _LINE_STYLES[pattern % len(_LINE_STYLES)]}
        if x == intervals.curve_column:
            line = _draw_curve(axes, intervals, own, x, style)
        else:
            # Lines help to follow a group across the levels, but would suggest a trend between lone means.
            style |= {"marker": _MARKERS[cell % len(_MARKERS)]} | ({} if traces else {"linestyle": "none"})
            line = _draw_points(axes, intervals, own, x, _dodge(cell, int(cells.max()) + 1), style)
        lines[_cell_names(grid.take(own[:1]), traces, False)[0]] = line
    if x != intervals.curve_column:
        _label_ticks(axes, intervals, x)
    elif x in intervals.logged:
        log_axis(axes)
    return lines


def _draw_curve(axes: Axes, intervals: Intervals, rows: Array, x: str, style: Mapping[str, Any]) -> object:
    column = intervals.grid.column(x)
    rows = rows[np.argsort(column.numbers[rows])]
    places = column.take(rows).to_python()
    band = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
    axes.fill_between(places, intervals.lower[rows], intervals.upper[rows], gid="band", **band)
    if column.is_time:
        axes.tick_params("x", labelrotation=45)
    return axes.plot(places, intervals.estimates[rows], gid="estimates", **style)[0]


def _draw_points(
    axes: Axes, intervals: Intervals, rows: Array, x: str, dodge: float, style: Mapping[str, Any]
) -> object:
    ticks, gap = _ticks(intervals, x)
    numbers = intervals.grid.numbers[x]
    rows = rows[np.argsort(ticks[numbers[rows]])]
    places = ticks[numbers[rows]] + gap * dodge
    colour = style["color"]
    axes.vlines(places, intervals.lower[rows], intervals.upper[rows], color=colour, gid="intervals")
    for place, row in zip(places, rows, strict=True):
        if intervals.letters and np.isfinite(intervals.upper[row]):
            where: dict[str, Any] = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center"}
            axes.annotate(intervals.letters[row], (place, intervals.upper[row]), color=colour, **where, **PLAIN)
    return axes.plot(places, intervals.estimates[rows], linewidth=1, gid="estimates", **style)[0]


def _label_ticks(axes: Axes, intervals: Intervals, x: str) -> None:
    levels = intervals.grid.levels
    ticks, gap = _ticks(intervals, x)
    if not levels[x].is_number or len(ticks) <= 12:
        labels = _cell_names(Grid.crossing(levels, [x]), [x], False)
        crowded = len(labels) * max(map(len, labels)) > 40
        axes.set_xticks(ticks, labels, rotation=45 if crowded else 0, ha="right" if crowded else "center", **PLAIN)
    axes.set_xlim(ticks.min() - gap / 2, ticks.max() + gap / 2)
    axes.margins(y=0.1)


def _draw_observations(
    axes: Axes,
    intervals: Intervals,
    observations: Observations,
    row: int,
    x: str,
    traces: Sequence[str],
    facets: Sequence[str],
) -> None:
    """Draw the data that belong in the panel of the grid's `row`. A covariate does not split them."""
    grid = intervals.grid
    numbers = observations.level_numbers
    inside = np.ones(len(observations.response), bool)
    for name, own in numbers.items():
        inside &= own == grid.numbers[name][row] if name in facets else own >= 0
    trace = next((name for name in traces if name in numbers), None)
    line_of = numbers[trace] if trace else np.zeros(len(inside), int)
    lines = len(grid.levels[trace]) if trace else 1
    if x in observations.covariates:
        places = observations.covariates[x].to_python()
        axes.autoscale(axis="x")
    else:
        ticks, gap = _ticks(intervals, x)
        # Points stand just beside their mean. Multiples of the golden ratio spread them evenly, alike on every run.
        jitter = (0.1 + 0.4 * (np.arange(len(inside)) * 0.618034 % 1)) * 0.4 / lines
        places = ticks[numbers.get(x, np.zeros(len(inside), int))] + gap * (_dodge(line_of, lines) + jitter)
    for line in range(lines):
        own = inside & (line_of == line)
        points(axes, places[own], observations.response[own], f"C{line}" if trace else "0.55", 3.5)


def _cell_names(grid: Grid, names: Sequence[str], named: bool) -> list[str]:
    """Label each row of the grid by its values in these columns, as "a, 2" or if `named` as "g = a, x = 2"."""
    columns = []
    for name in names:
        value = grid.column(name)
        texts = [format_number(each) for each in value.data.tolist()] if value.kind == "numeric" else value.strings()
        columns.append([f"{name} = {text}" if named else str(text) for text in texts])
    return [", ".join(row) for row in zip(*columns, strict=True)] or [""] * grid.size
