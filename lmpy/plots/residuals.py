"""R's six diagnostic panels."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.influence import PlotStyle
from lmpy.formula.deparse import column_label
from lmpy.plots.canvas import ACCENT, PLAIN, Target, caption, name_axes, panels, points
from lmpy.plots.labels import Label, place_labels, row_labels
from lmpy.plots.lowess import lowess
from lmpy.validation import whole_number

_GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": ":", "linewidth": 1}
_CONTOUR: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "gid": "contour"}
_MOST_BARS = 4000


@dataclass(frozen=True)
class _PlottedRows:
    """What the panels show of each row that has a positive weight."""

    fit: Fit
    style: PlotStyle
    labels: Any
    fitted: Array
    residuals: Array
    standardized: Array
    #: What the Q-Q plot sorts: for a glm, the sizes of the standardized deviance residuals.
    sample: Array
    hat: Array
    cook: Array
    #: How many of the most extreme rows get a label.
    labelled: int
    #: Each panel's labels, which wait until the figure is laid out.
    to_place: list[tuple[Axes, list[Label]]] = field(default_factory=list)

    def draw(self, axes: Axes, x: Array, y: Array, extremity: Array, smooth: bool = True) -> None:
        known = np.isfinite(x) & np.isfinite(y)
        points(axes, x[known], y[known])
        if smooth and known.any():
            axes.plot(
                *lowess(x[known], y[known], robust=self.style.robust_smooth), color=ACCENT, linewidth=1.2, gid="smooth"
            )
        self.label(axes, x, y, extremity)

    def label(self, axes: Axes, x: Array, y: Array, extremity: Array) -> None:
        axes.margins(0.05, 0.12)
        self.to_place.append((axes, row_labels(self.labels, x, y, extremity, self.labelled)))


@ieee
def diagnostic_plots(fit: Fit, which: int | Sequence[int], id_n: int, ax: Target = None) -> Figure:
    numbers = sorted({whole_number("which", each, 1, 6) for each in np.array(which, object, ndmin=1).tolist()})
    if not numbers:
        raise LmpyError("'which' must name at least one of the panels 1 to 6")
    influence = fit.influence("plot")
    if {4, 6} & set(numbers):
        influence.require_cooks_distance()
    cases = influence.cases
    kept = cases.counted
    if numbers != [1]:
        if not np.isfinite(influence.cooks_distance[kept]).any():
            raise LmpyError("the fit is exact or has no coefficients, so only panel 1 can be drawn")
        if (influence.hat == 1).any():
            exact = map(cases.frame.row_label, np.flatnonzero(influence.hat == 1).tolist())
            warn(f"not plotting observations with leverage one: {listing(exact)}")
    rows = _PlottedRows(
        fit=fit,
        style=fit.plot_style,
        labels=cases.frame.index[kept],
        fitted=cases.linear_predictor[kept],
        residuals=influence.plotted_residuals[kept],
        standardized=influence.standardized_pearson[kept],
        sample=(np.abs(influence.standardized) if fit.plot_style.half_normal else influence.standardized)[kept],
        hat=influence.hat[kept],
        cook=influence.cooks_distance[kept],
        labelled=whole_number("id_n", id_n, 0),
    )
    figure, all_axes = panels(len(numbers), ax=ax, fixed_margins=True)
    for number, axes in zip(numbers, all_axes, strict=True):
        _PANELS[number - 1](axes, rows)
    call = textwrap.shorten(
        f"{fit.request.function}({fit.terms.formula})", 50 * min(2, len(numbers)), placeholder=" ..."
    )
    caption(all_axes, call, ax)
    place_labels(rows.to_place)
    return figure


def _against_fitted(axes: Axes, rows: _PlottedRows) -> None:
    rows.draw(axes, rows.fitted, rows.residuals, np.abs(rows.residuals))
    axes.axhline(0, **_GUIDE)
    name_axes(axes, "Residuals vs Fitted", rows.style.fitted, rows.style.residuals)


def _normal_quantiles(axes: Axes, rows: _PlottedRows) -> None:
    def quantile(share: Any) -> Any:
        """Give a quantile of the normal distribution or, for a glm, of the half-normal."""
        return special.ndtri((1 + share) / 2 if rows.style.half_normal else share)

    values = rows.sample
    count = int(np.isfinite(values).sum())
    # The plotting positions of R's ppoints.
    inset = 3 / 8 if count <= 10 else 1 / 2
    expected = np.full(len(values), np.nan)
    shares = (np.arange(count) + 1 - inset) / (count + 1 - 2 * inset)
    expected[np.argsort(values, kind="stable")[:count]] = quantile(shares)
    rows.draw(axes, expected, values, np.abs(values), smooth=False)
    low, high = np.nanquantile(values, [0.25, 0.75])
    axes.axline((quantile(0.25), low), (quantile(0.75), high), gid="quartiles", **_GUIDE)
    name_axes(axes, "Q-Q Residuals", "Theoretical Quantiles", rows.style.quantiles)


def _scale_location(axes: Axes, rows: _PlottedRows) -> None:
    sizes = np.abs(rows.standardized)
    rows.draw(axes, rows.fitted, np.sqrt(sizes), sizes)
    axes.set_ylim(bottom=0)
    name_axes(axes, "Scale-Location", rows.style.fitted, f"√|{rows.style.standardized}|")


def _cooks_distance(axes: Axes, rows: _PlottedRows) -> None:
    # Where bars would overlap, the tallest of each run hides the others.
    firsts = np.arange(0, len(rows.cook), -(-len(rows.cook) // _MOST_BARS))
    axes.vlines(firsts + 1, 0, np.fmax.reduceat(rows.cook, firsts), color="0.2", linewidth=1, gid="bars")
    rows.label(axes, np.arange(len(rows.cook)) + 1, rows.cook, rows.cook)
    axes.set_ylim(bottom=0)
    name_axes(axes, "Cook's distance", "Obs. number", "Cook's distance")


def _against_leverage(axes: Axes, rows: _PlottedRows) -> None:
    axes.axhline(0, **_GUIDE)
    if np.ptp(rows.hat) < 1e-10 * rows.hat.mean() and rows.fit.design.factors:
        _against_levels(axes, rows)
        return
    axes.axvline(0, **_GUIDE)
    rows.draw(axes, rows.hat, rows.standardized, rows.cook)
    (left, right) = axes.get_xlim()
    (bottom, top) = axes.get_ylim()
    axes.set(xlim=(left, right), ylim=(bottom, top))
    hat = np.linspace(min(rows.hat.min(), right / 100), min(right, 1), 101)
    for level in (0.5, 1):
        contour = np.sqrt(level * rows.fit.rank * (1 - hat) / hat)
        for curve in (contour, -contour):
            axes.plot(hat, curve, **_CONTOUR)
            if bottom < curve[-1] < top:
                axes.text(right, curve[-1], f" {level:g}", color="0.45", fontsize="x-small", va="center")
    axes.text(0.02, 0.02, "- - Cook's distance", color="0.45", fontsize="small", transform=axes.transAxes)
    name_axes(axes, "Residuals vs Leverage", "Leverage", rows.style.standardized)


def _against_levels(axes: Axes, rows: _PlottedRows) -> None:
    """Where all leverages are equal, R spreads the rows by their factors' levels instead."""
    cases = rows.fit.cases("plot")
    factors = rows.fit.design.factors
    place = np.zeros(len(rows.hat))
    width = 1.0
    for variable, factor in factors.items():
        width /= len(factor.levels)
        place += width * cases.rows.levels(variable)[cases.counted]
    variable, factor = next(iter(factors.items()))
    count = len(factor.levels)
    rows.draw(axes, place + width / 2, rows.standardized, rows.cook)
    axes.set_xticks((np.arange(count) + 0.5) / count, factor.levels, **PLAIN)
    axes.set_xlim(0, 1)
    for edge in np.arange(1, count) / count:
        axes.axvline(edge, **_GUIDE)
    name_axes(
        axes,
        "Constant Leverage: Residuals vs Factor Levels",
        f"Factor Level Combinations, by {column_label(variable)}",
        rows.style.standardized,
    )


def _cook_against_leverage(axes: Axes, rows: _PlottedRows) -> None:
    odds = rows.hat / (1 - rows.hat)
    rows.draw(axes, odds, rows.cook, rows.cook)
    right = axes.get_xlim()[1]
    top = axes.get_ylim()[1]
    axes.set(xlim=(0, right), ylim=(0, top))
    round_numbers = MaxNLocator(6, steps=[1, 2, 5, 10])
    for residual in round_numbers.tick_values(0, np.nanmax(np.abs(rows.standardized)))[1:]:
        end = min(right, top * rows.fit.rank / residual**2)
        axes.plot([0, end], [0, end * residual**2 / rows.fit.rank], **_CONTOUR)
        corner = (end, end * residual**2 / rows.fit.rank)
        axes.annotate(
            f"{residual:g}",
            corner,
            (-2, -2),
            textcoords="offset points",
            ha="right",
            va="top",
            color="0.45",
            fontsize="x-small",
            annotation_clip=False,
        )
    ticks = [each for each in round_numbers.tick_values(0, right / (1 + right)) if 0 <= each <= right / (1 + right)]
    axes.set_xticks([each / (1 - each) for each in ticks], [f"{each:g}" for each in ticks])
    name_axes(axes, "Cook's dist vs Leverage h/(1 - h)", "Leverage h", "Cook's distance")


_PANELS = (
    _against_fitted,
    _normal_quantiles,
    _scale_location,
    _cooks_distance,
    _against_leverage,
    _cook_against_leverage,
)
