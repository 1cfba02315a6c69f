"""One panel for each part of a model: R's `termplot`, and car's added-variable plots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import InMemory
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.predictors import RawRows, columns_behind, raw_rows
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Name, Node
from lmpy.inference.coefficients import positions_of
from lmpy.inference.predict import predict
from lmpy.plots.canvas import ACCENT, PLAIN, Target, name_axes, panels, points
from lmpy.plots.labels import place_labels, row_labels
from lmpy.plots.log_axes import is_logged, log_axis
from lmpy.validation import true_or_false, whole_number

_MOST_PANELS = 48
_MOST_CORNERS = 2000
_MOST_TICKS = 40
_BAND: dict[str, Any] = {"color": ACCENT, "alpha": 0.2, "gid": "band"}


@ieee
def plot_terms(fit: Fit, terms: str | Sequence[str] | None, partial_resid: bool, se: bool, ax: Target) -> Figure:
    cases = fit.cases("plot_terms")
    labels = fit.terms.labels
    partial_resid = true_or_false("partial_resid", partial_resid)
    se = true_or_false("se", se)
    wanted = _main_effects(fit, terms)
    _require_few(len(wanted), "terms")
    table = predict(fit, type="terms", terms=[labels[i] for i in wanted], se_fit=True, rankdeficient="simple")
    # Under na_action="exclude", the table has the incomplete rows too.
    table = table if len(table) == len(cases.frame) else table[cases.frame.complete]
    variables = [fit.terms.terms[i][0] for i in wanted]
    x_values = {each: _x_values(fit, cases, each) for each in variables if each not in fit.design.factors}
    figure, all_axes = panels(len(wanted), ax=ax)
    for j, (axes, variable) in enumerate(zip(all_axes, variables, strict=True)):
        label = labels[wanted[j]]
        effect = table["fit"].to_numpy()[:, j]
        margin = 2 * table["se.fit"].to_numpy()[:, j] if se else None
        if variable in x_values:
            name, x = x_values[variable]
            if name and is_logged(fit.spec, name) and x.min() > 0:
                log_axis(axes)
            _curve(axes, x, effect, margin)
        else:
            name = label
            x = cases.rows.levels(variable)
            _steps(axes, fit.design.factors[variable].levels, x, effect, margin)
        if partial_resid:
            points(axes, x[cases.counted], (effect + cases.residuals)[cases.counted], "0.35")
        name_axes(axes, "", name or label, f"Partial for {label}")
    return figure


def _main_effects(fit: Fit, names: str | Sequence[str] | None) -> list[int]:
    terms = fit.terms.terms
    labels = fit.terms.labels
    interactions = [label for label, term in zip(labels, terms, strict=True) if len(term) > 1]
    if names is None:
        wanted = [i for i, term in enumerate(terms) if len(term) == 1]
    else:
        wanted = positions_of(names, labels, "term")
    if not wanted and not interactions:
        raise LmpyError("plot_terms has no term to draw")
    if not wanted or any(len(terms[i]) > 1 for i in wanted):
        raise LmpyError("plot_terms draws terms of one variable; for an interaction, use plot_fit(x, by=...)")
    if interactions:
        warn(
            f"'model' appears to involve interactions ({listing(interactions)}), which the panels leave out; "
            "use plot_fit(x, by=...) to see them"
        )
    return wanted


def _require_few(count: int, what: str) -> None:
    if count > _MOST_PANELS:
        raise LmpyError(f"the fit has {count:,} {what}, and a figure takes {_MOST_PANELS}; name some in `terms`")


def _x_values(fit: Fit, cases: Cases, variable: Node) -> tuple[str | None, Any]:
    """Find what to draw a term against, and its name: the one column that it depends on, or else its own value."""
    names = columns_behind(fit.spec, [variable])
    own = cases.frame[variable]
    if len(names) == 1 and not isinstance(variable, Name):
        column = cast(InMemory[RawRows], raw_rows(fit.request, fit.spec, fit.pieces)).piece.columns[names[0]]
        if column.width == 1 and not column.is_categorical and not column.missing.any():
            return names[0], np.asarray(column.to_python()) if column.is_time else column.numbers
    if own.width > 1:
        raise LmpyError(
            f"plot_terms has no one column to draw {column_label(variable)} against; name others in `terms`"
        )
    return None, np.asarray(own.flat.to_python()) if own.is_time else own.flat.numbers


def _curve(axes: Axes, x: Any, effect: Array, margin: Array | None) -> None:
    rows = np.unique(x, return_index=True)[1]
    if len(rows) > _MOST_CORNERS:
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, _MOST_CORNERS).astype(int))]
    axes.plot(x[rows], effect[rows], color=ACCENT, zorder=3, gid="fit")
    if x.dtype.kind != "f":
        axes.tick_params("x", labelrotation=90)  # Dates are too long to stand side by side.
    if margin is not None:
        axes.fill_between(x[rows], (effect - margin)[rows], (effect + margin)[rows], linewidth=0, **_BAND)


def _steps(axes: Axes, levels: Sequence[str], codes: Array, effect: Array, margin: Array | None) -> None:
    places, rows = np.unique(codes, return_index=True)
    axes.hlines(effect[rows], places - 0.4, places + 0.4, color=ACCENT, zorder=3, gid="fit")
    if margin is not None:
        axes.bar(places, 2 * margin[rows], 0.8, (effect - margin)[rows], **_BAND)
        axes.use_sticky_edges = False
    ticks = places[:: -(-len(places) // _MOST_TICKS)]
    axes.set_xticks(ticks, [levels[i] for i in ticks], rotation=90 if len(ticks) > 6 else 0, **PLAIN)


@ieee
def plot_added(fit: QRFit, terms: str | Sequence[str] | None, id_n: int, ax: Target) -> Figure:
    cases = fit.cases("plot_added")
    solution = fit.solution
    labelled = whole_number("id_n", id_n, 0)
    columns = _kept_columns(fit, terms)
    _require_few(len(columns), "coefficients")
    figure, all_axes = panels(len(columns), ax=ax)
    kept = cases.counted
    index = cases.frame.index[kept]
    to_place = []
    # A glm's working weights differ so much that its rows are drawn scaled by their roots.
    roots, note = (cases.root_weights[kept], " (weighted)") if fit.plot_style.scales_added else (1, "")
    for axes, j in zip(all_axes, columns, strict=True):
        # X times column j of the inverse of X'WX, scaled to 1 at j, is the residual of x[j] on the other columns.
        unit = solution.inverse[j] / solution.unit_errors[j]
        x = roots * cases.rows.times(solution.padded(solution.inverse @ unit / solution.unit_errors[j], 0))[kept]
        slope = fit.estimates.values[j]
        residuals = roots * cases.residuals[kept]
        y = slope * x + residuals
        ends = np.array([x.min(), x.max()])
        points(axes, x, y)
        axes.plot(ends, slope * ends, color=ACCENT, gid="fit")
        axes.margins(0.05, 0.12)
        name_axes(axes, "", f"{fit.estimates.kept_names[j]} | others{note}", f"{fit.response_name} | others{note}")
        outlying = row_labels(index, x, y, np.abs(residuals), labelled)
        of_high_leverage = row_labels(index, x, y, np.abs(x - x.mean()), labelled)
        to_place.append((axes, list(dict.fromkeys(outlying + of_high_leverage))))
    place_labels(to_place)
    return figure


def _kept_columns(fit: Fit, names: str | Sequence[str] | None) -> list[int]:
    """Find the coefficients of the named terms, or all but the intercept, among those that are not aliased."""
    assign = fit.design.assign[fit.estimates.kept]
    wanted = range(len(fit.terms.labels)) if names is None else positions_of(names, fit.terms.labels, "term")
    columns = [int(j) for term in wanted for j in np.flatnonzero(assign == term + 1)]
    if not columns:
        raise LmpyError("plot_added needs a term with a coefficient that is not aliased")
    return columns
