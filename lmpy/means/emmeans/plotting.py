"""What a plot of means or contrasts shows: its intervals, its labels and the raw data. It needs matplotlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from matplotlib.figure import Figure

from lmpy.data.chunks import InMemory
from lmpy.errors import LmpyError
from lmpy.fitting.predictors import RawRows, level_numbers, raw_rows
from lmpy.inference.grid import Grid
from lmpy.means.emmeans.report import Report
from lmpy.means.emmeans.scales import response_scale
from lmpy.plots.canvas import Target, response_label
from lmpy.plots.log_axes import is_logged
from lmpy.plots.means import Intervals, Observations, plot_contrasts, plot_means


def plot_report(report: Report, letters: Sequence[str], points: bool, ax: Target) -> Figure:
    if report.side != "!=":
        raise LmpyError("one-sided intervals have no end to draw; plot the estimates without `side`")
    intervals = intervals_of(report, letters)
    quantity = axis_label(report)
    note = f"{100 * report.level:g}% confidence interval"
    if not report.contrast_columns:
        observations = _observations(report, intervals.curve_column) if points else None
        return plot_means(intervals, quantity, f"Estimates with {note}s", ax, observations)
    if points:
        raise LmpyError("`points` draws the raw data behind means, and these are contrasts")
    scale = report.undone
    null = scale.undo(np.array([report.null], float))[0][0] if scale else report.null
    heading = next(iter(report.columns))
    ratios = heading.endswith("ratio") and null == 1
    return plot_contrasts(intervals, report.by, f"{heading} and {note}", quantity, null, ratios, ax)


def intervals_of(report: Report, letters: Sequence[str] = ()) -> Intervals:
    report = report if report.intervals else replace(report, intervals=True, tests=False)
    grid = _with_labels(report.shown_grid(), report.source.labels)
    fit = report.source.fit
    covariates = [name for name in grid.levels if name in report.source.covariates]
    logged = [name for name in covariates if fit and is_logged(fit.spec, name) and (grid.levels[name].data > 0).all()]
    return Intervals(grid, next(iter(report.columns.values())), *report.limits, covariates, logged, letters)


def _with_labels(grid: Grid, labels: Mapping[str, Mapping[str, str]]) -> Grid:
    relabelled = {
        name: replace(levels, levels=tuple(labels[name][level] for level in levels.levels))
        for name, levels in grid.levels.items()
        if name in labels
    }
    return replace(grid, levels={**grid.levels, **relabelled})


def axis_label(report: Report) -> str:
    source = report.source
    is_undone = report.undone is not None and report.undone.steps is not None
    label = source.response_quantity if is_undone else source.quantity
    return label.replace(source.fit.response_name, response_label(source.fit)) if source.fit else label


def _observations(report: Report, curve_column: str | None) -> Observations:
    """The response on the scale that the report shows, with the columns of its grid."""
    source = report.source
    fit = source.fit
    if fit is None:
        raise LmpyError("`points` needs the fit's rows, which slopes and pickled results do not keep")
    pieces = fit.rows("a plot with `points`")
    if not isinstance(pieces, InMemory):
        raise LmpyError("a plot with `points` needs the data in memory; fit on data.compute(), or on a sample of it")
    cases = pieces.piece
    if fit.response_structure().transform is not None or cases.offset is not None:
        raise LmpyError("`points` needs a numeric response and no offset, or the data would not be on the means' scale")
    names = [name for name in report.grid.levels if name in fit.spec.input_columns]
    raw = cast(InMemory[RawRows], raw_rows(fit.row_request, fit.spec, pieces, names)).piece
    levels = fit.response_structure().levels
    outcomes = Grid.crossing(levels, list(levels))
    # Repeated measures have a column of responses for each cell within subjects.
    responses = cases.frame[fit.terms.variables[0]].numbers if levels else cases.response[:, None]
    row, outcome = np.nonzero(cases.counted[:, None] & np.ones(outcomes.size, bool))
    response = responses[row, outcome]
    columns = {name: column.take(row) for name, column in raw.columns.items()}
    columns |= {name: outcomes.take(outcome).column(name) for name in levels if name in report.grid.levels}
    if report.undone or (report.scale is None and not source.as_fitted):
        scale = response_scale(fit)
        response = scale.undo(response)[0] if scale else response
    elif not source.as_fitted:
        raise LmpyError("these means are on the scale of a link; to draw `points` with them, use type='response'")
    numbers = {name: level_numbers(column, report.grid.levels[name]) for name, column in columns.items()}
    # A covariate whose values are all in the grid places the points as a factor does.
    covariates = {
        name: column
        for name, column in columns.items()
        if name in source.covariates and (name == curve_column or (numbers[name] < 0).any())
    }
    return Observations(response, covariates, {name: numbers[name] for name in columns if name not in covariates})
