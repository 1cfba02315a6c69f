"""Estimates with their intervals, one a line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.arrays import ieee
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficient_choice import CoefficientNames, Names, shown_limits, unique_names
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.plots.canvas import NULL_LINE, PLAIN, Target, name_axes, panels
from lmpy.plots.log_axes import ratio_axis
from lmpy.validation import true_or_false

_MOST_LINES = 500
#: A logarithmic axis overflows on ratios much beyond this, which only a fit with infinite estimates has.
_LARGEST_RATIO = 1e100


@ieee
def plot_coefficients(
    model: FittedModel,
    level: float,
    vcov: Covariance,
    df: float | None,
    intercept: bool,
    keep: Names | None,
    omit: Names,
    exponentiate: bool,
    ax: Target,
) -> Figure:
    fit = unwrap(model, "plot_coefficients", Trait.ESTIMATES)
    exponentiate = true_or_false("exponentiate", exponentiate)
    drawable = ~fit.estimates.aliased
    if not true_or_false("intercept", intercept) and keep is None:
        drawable &= fit.assign > 0
    places = {name: j for j, name in enumerate(unique_names(fit)) if drawable[j]}
    names = [name for name in CoefficientNames([fit]).chosen(keep, omit) if name in places]
    if not names:
        raise LmpyError("the fit has no coefficients to plot; for its intercept, pass intercept=True")
    if len(names) > _MOST_LINES:
        raise LmpyError(f"a plot takes {_MOST_LINES} coefficients, not {len(names):,}; choose some with `keep`")
    positions = [places[name] for name in names]
    estimates = estimates_of(model, "plot_coefficients", vcov, df)
    limits = shown_limits(model, estimates, positions, level, vcov is None and df is None)
    numbers = np.column_stack([fit.coefficients[positions], limits])
    fit.warn_of_trouble()
    figure, (axes,) = panels(1, 6, intervals_height(len(names)), ax=ax)
    draw_intervals(axes, pd.DataFrame(np.exp(numbers) if exponentiate else numbers, names), ratios=exponentiate)
    measure = "Estimate" if not exponentiate else "Odds ratio" if estimates.link.name == "logit" else "Ratio"
    name_axes(axes, f"Coefficients for {fit.response_name}", f"{measure} and {100 * level:g}% confidence interval", "")
    return figure


def plot_differences(tables: Mapping[str, pd.DataFrame], level: float, ax: Target = None) -> Figure:
    figure, all_axes = panels(len(tables), 5, intervals_height(max(map(len, tables.values()))), ax=ax)
    for axes, (term, table) in zip(all_axes, tables.items(), strict=True):
        draw_intervals(axes, table)
        name_axes(axes, f"{100 * level:g}% family-wise confidence level", f"Differences in mean levels of {term}", "")
    return figure


def intervals_height(lines: int) -> float:
    """Give the height, in inches, of a panel with this many lines."""
    return min(60, 1.6 + 0.25 * lines)


def draw_intervals(axes: Axes, table: pd.DataFrame, null: float = 0, *, ratios: bool = False) -> None:
    """Draw a line for each row, from the first three columns: the estimate, and its lower and upper limit.

    `null` is the value of no effect. `ratios` get a logarithmic axis, and their line at 1.
    """
    estimate, lower, upper = table.to_numpy().T[:3]
    lines = np.arange(len(table))
    if ratios:
        ratio_axis(axes)
        estimate, lower, upper = (
            np.where(each > _LARGEST_RATIO, np.inf, np.where(each < 1 / _LARGEST_RATIO, -np.inf, each))
            for each in (estimate, lower, upper)
        )
    else:
        axes.axvline(null, **NULL_LINE)
    axes.plot(estimate, lines, "o", color="0.2", markersize=5, gid="estimates")
    if np.isinf([lower, upper]).any():
        # An interval without an end runs to the edge of the panel.
        axes.update_datalim(np.column_stack([[*lower, *upper], [*lines, *lines]]))
        axes.autoscale_view()
        edges = axes.set_xlim(axes.get_xlim())
        lower, upper = np.clip([lower, upper], *edges)
    axes.hlines(lines, lower, upper, color="0.2", gid="intervals")
    name_rows(axes, list(table.index))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the lines of a panel, which lie at 0, 1 and so on from the top."""
    axes.set_yticks(np.arange(len(names)), list(names), **PLAIN)
    axes.set_ylim(len(names) - 0.5, -0.5)
