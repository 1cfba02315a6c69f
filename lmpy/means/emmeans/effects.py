"""`plot_effects`: the model's prediction along each predictor, from the reference grid. It needs matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
from matplotlib.figure import Figure

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, extremes
from lmpy.data.quantiles import quantiles
from lmpy.errors import LmpyError, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel
from lmpy.fitting.predictors import OFFSET_ARGUMENT, Predictor, RawRows, columns_behind, raw_rows
from lmpy.inference.coefficients import Covariance, positions_of
from lmpy.means.emmeans.averaging import Averaging
from lmpy.means.emmeans.marginal import Specs, marginal_report
from lmpy.means.emmeans.plotting import axis_label, intervals_of
from lmpy.means.emmeans.reference_grid import ReferenceGrid, Weights
from lmpy.means.model import MeanModel
from lmpy.plots import means as drawing
from lmpy.plots.canvas import Target
from lmpy.plots.log_axes import is_logged
from lmpy.printing.numbers import format_significant, signif
from lmpy.validation import finite_number, one_of, probability

_CURVE_POINTS = 60
#: The quantiles that a covariate is held at when it splits another's panel.
_SPLITS = (0.1, 0.5, 0.9)


def plot_effects(
    fitted: FittedModel,
    variables: str | Sequence[str] | None,
    level: float,
    weights: Weights,
    vcov: Covariance,
    ax: Target,
    offset: float | None = None,
) -> Figure:
    level = probability("level", level)
    weights = one_of("weights", weights, get_args(Weights))
    offset = None if offset is None else finite_number("offset", offset)
    model = MeanModel.of(fitted, "plot_effects", vcov, on_response_scale=True)
    fit = model.fit
    reference = ReferenceGrid.of(model, None)
    rows = raw_rows(fit.row_request, fit.spec, fit.rows("plot_effects"))
    names = [name for name in reference.single_columns if any(name in term for term in reference.terms)]
    if variables is not None:
        names = [names[position] for position in positions_of(variables, names, "predictor column")]
    if not names:
        raise LmpyError("plot_effects needs a predictor that is one column of the data")
    reports = []
    for name in names:
        own, traces = _panel_grid(fit, reference, name, rows)
        report = marginal_report(Averaging(model, own, weights, offset=offset), Specs([name, *traces], []), warns=False)
        if model.structure.transform is not None:
            # Intervals for probabilities stay between 0 and 1 if they are made on the logit scale.
            report = report.regridded("logit")
        reports.append(replace(report.shown_as("response"), level=level))
    title = f"Predictions with {100 * level:g}% confidence intervals"
    if held := _offset_held(fit, reference, offset):
        title += f", at {held}"
    has_categories = model.structure.transform is not None
    return drawing.plot_effects(list(map(intervals_of, reports)), axis_label(reports[0]), title, ax, has_categories)


def _offset_held(fit: Fit, reference: ReferenceGrid, offset: float | None) -> str:
    """Say what exposure the predictions are for. A column that is a predictor too has a panel of its own."""
    if offset is not None:
        return f"an offset of {offset:.3g}"
    held = []
    for name in (*columns_behind(fit.spec, fit.terms.offsets), OFFSET_ARGUMENT):
        values = reference.levels.get(name)
        if values is not None and values.is_number and not any(name in term for term in reference.terms):
            numbers = " and ".join(format_significant(each, 3) for each in values.numbers.ravel().tolist())
            held.append(f"an offset of {numbers}" if name == OFFSET_ARGUMENT else f"{name} = {numbers}")
    return ", ".join(held)


def _panel_grid(
    fit: Fit, reference: ReferenceGrid, name: str, rows: Chunks[RawRows]
) -> tuple[ReferenceGrid, list[str]]:
    """The grid for one predictor's panel, and the columns that split it into lines."""
    columns = dict(reference.columns)
    if columns[name].role == "covariate":
        columns[name] = _across_range(fit, name, columns[name], rows)
    elif len(columns[name].values) > drawing.MOST_LEVELS:
        raise LmpyError(f"'{name}' has more than {drawing.MOST_LEVELS} levels to draw; name other `variables`")
    traces = list(reference.outcomes)
    lines = fit.response_structure().count
    for other in _interacting(reference, name):
        column = columns[other]
        if column.role == "covariate":
            column = _at_quantiles(other, column, rows)
        if lines * len(column.values) > drawing.MOST_LINES:
            warn(f"the panel of '{name}' is averaged over '{other}', which it interacts with: it has too many lines")
            continue
        columns[other] = column
        traces.append(other)
        lines *= len(column.values)
    return replace(reference, columns=columns), traces


def _interacting(reference: ReferenceGrid, name: str) -> list[str]:
    """The other columns of the terms that a column is in. Factors nested in it say nothing apart from it."""
    others = {other for term in reference.terms if name in term for other in term}.difference([name])
    return [
        other for other in reference.single_columns if other in others and name not in reference.parents.get(other, ())
    ]


def _known_numbers(name: str, rows: RawRows) -> Array:
    column = rows.columns[name]
    return np.asarray(column.numbers[~column.missing])


def _across_range(fit: Fit, name: str, column: Predictor, rows: Chunks[RawRows]) -> Predictor:
    low, high = extremes(rows.map(partial(_known_numbers, name)))
    spaced = np.geomspace if low > 0 and is_logged(fit.spec, name) else np.linspace
    return replace(column, values=replace(column.values, data=np.unique(spaced(low, high, _CURVE_POINTS))))


def _at_quantiles(name: str, column: Predictor, rows: Chunks[RawRows]) -> Predictor:
    """Hold a covariate at three quantiles, rounded for the legend to as few digits as keep them apart."""
    values = quantiles(rows.map(partial(_known_numbers, name)), _SPLITS)
    if column.values.is_time:
        values = values.round()
    elif np.ptp(values):
        digits = 2 + max(0, round(np.log10(np.abs(values).max() / np.ptp(values))))
        values = np.array([signif(value, digits) for value in values])
    return replace(column, values=replace(column.values, data=np.unique(values)))
