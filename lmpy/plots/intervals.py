"""Estimates with their intervals, one a line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.plots.canvas import NULL_LINE, PLAIN, Target, name_axes, panels
from lmpy.plots.log_axes import ratio_axis
from lmpy.validation import true_or_false


def plot_coefficients(fit: Fit, table: pd.DataFrame, level: float, intercept: bool, ax: Target = None) -> Figure:
    """`table` has the limits of every coefficient."""
    table.insert(0, "estimate", fit.coefficients)
    table = table[~fit.estimates.aliased & ((fit.assign > 0) | true_or_false("intercept", intercept))]
    if table.empty:
        raise LmpyError("the fit has no coefficients to plot; for its intercept, pass intercept=True")
    figure, (axes,) = panels(1, 6, intervals_height(len(table)), ax=ax)
    draw_intervals(axes, table)
    name_axes(axes, f"Coefficients for {fit.response_name}", f"Estimate and {100 * level:g}% confidence interval", "")
    return figure


def plot_differences(tables: Mapping[str, pd.DataFrame], level: float, ax: Target = None) -> Figure:
    figure, all_axes = panels(len(tables), 5, intervals_height(max(map(len, tables.values()))), ax=ax)
    for axes, (term, table) in zip(all_axes, tables.items(), strict=True):
        draw_intervals(axes, table)
        name_axes(axes, f"{100 * level:g}% family-wise confidence level", f"Differences in mean levels of {term}", "")
    return figure


def intervals_height(lines: int) -> float:
    return min(60, 1.6 + 0.25 * lines)


def draw_intervals(axes: Axes, table: pd.DataFrame, null: float = 0, *, ratios: bool = False) -> None:
    """Draw a line for each row, from the first three columns: the estimate, and its lower and upper limit.

    `null` is the value of no effect. `ratios` get a logarithmic axis, and their line at 1.
    """
    estimate, lower, upper = table.to_numpy().T[:3]
    lines = np.arange(len(table))
    if ratios:
        ratio_axis(axes)
    else:
        axes.axvline(null, **NULL_LINE)
    axes.hlines(lines, lower, upper, color="0.2", gid="intervals")
    axes.plot(estimate, lines, "o", color="0.2", markersize=5, gid="estimates")
    name_rows(axes, list(table.index))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Lines at 0, 1 and so on, from the top."""
    axes.set_yticks(np.arange(len(names)), list(names), **PLAIN)
    axes.set_ylim(len(names) - 0.5, -0.5)
