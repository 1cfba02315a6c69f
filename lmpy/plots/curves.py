"""The data and the fitted curve against one predictor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing
from lmpy.expressions.evaluate import Evaluator, column_names
from lmpy.expressions.functions.factors import sorted_factor
from lmpy.fitting.fit import Fit
from lmpy.formula.tree import Name
from lmpy.inference.coefficients import positions_of
from lmpy.inference.predict import predict
from lmpy.plots.canvas import ACCENT, PLAIN, legend, name_axes, panels, points
from lmpy.validation import probability

_GRID_POINTS = 200
_MOST_LEVELS = 20


@ieee
def plot_fit(fit: Fit, x: str | None, by: str | None, level: float) -> Figure:
    cases, columns = fit.cases("plot_fit"), _predictor_columns(fit)
    if x is None and len(others := [name for name in columns if name != by]) == 1:
        x = others[0]
    if x is None or x == by:
        raise LmpyError(f"name the column for the x axis; the model's are: {listing(columns, 10) or 'none'}")
    positions_of([x] if by is None else [x, by], list(columns), "predictor column")
    groups = np.zeros(len(cases.frame), int) if by is None else _levels(columns[by]).data
    distinct = np.unique(groups[groups >= 0])
    if len(distinct) > _MOST_LEVELS:
        raise LmpyError(f"'{by}' has {len(distinct):,} values; `by` draws {_MOST_LEVELS} curves at most")
    discrete = columns[x].is_categorical or _is_made_a_factor(fit, x, columns[x])
    places = _levels(columns[x]).data if discrete else columns[x].to_python()
    figure, (axes,) = panels(1, 7.4, 4.4)
    handles, labels = [], []
    for number, group in enumerate(distinct):
        rows = np.flatnonzero((groups == group) & ~columns[x].missing)
        colour = ACCENT if by is None else f"C{number}"
        grid = _grid(columns[x], rows, places if discrete else None)
        held = {
            name: value.take(np.full(len(grid), rows[0] if name == by else _typical_row(value)))
            for name, value in columns.items()
        }
        newdata = pd.DataFrame({name: value.to_python() for name, value in (held | {x: grid}).items()})
        dodge = 0.5 * (number - (len(distinct) - 1) / 2) / len(distinct)
        points(
            axes,
            places[rows] + dodge if discrete else places[rows],
            cases.response[rows],
            "0.35" if by is None else colour,
        )
        at = np.unique(places[rows]) + dodge if discrete else grid.to_python()
        handles.append(_draw_curve(axes, fit, newdata, at, level, colour, discrete))
        labels.append("fit" if by is None else f"{by} = {_levels(columns[by]).levels[group]}")
    percent = f"{100 * probability('level', level):g}%"
    bands = _bands(fit)
    handles += [Patch(color=ACCENT if by is None else "0.3", alpha=alpha, linewidth=0) for _, alpha in bands]
    legend(axes, handles, labels + [f"{percent} {name}" for name, _ in bands])
    if discrete:
        axes.set_xticks(
            np.unique(places[places >= 0]),
            [_levels(columns[x]).levels[i] for i in np.unique(places[places >= 0])],
            **PLAIN,
        )
    fixed = [
        f"{name} = {value.take(np.array([_typical_row(value)])).strings()[0]}"
        for name, value in columns.items()
        if name not in (x, by)
    ]
    name_axes(axes, f"at {listing(fixed, 4)}" if fixed else "", x, fit.response_name)
    return figure


def _predictor_columns(fit: Fit) -> dict[str, Value]:
    """The data's own columns behind the terms and offsets, on the rows in use."""
    frame, evaluator = fit.cases("plot_fit").frame, Evaluator(fit.request.scope)
    nodes = [
        *fit.terms.predictors,
        *fit.terms.offsets,
        *filter(None, [frame.selection.offset]),
    ]
    names = [name for node in nodes for name in column_names(node) if name in fit.spec.learned.columns]
    columns = {name: evaluator.value(Name(name)) for name in names}
    if len(frame.all_labels) != len(fit.request.scope.data) or any(value.width > 1 for value in columns.values()):
        raise LmpyError("plot_fit needs a model of single columns, with one value for each row of the data")
    return {name: value.flat if frame.used is None else value.flat.take(frame.used) for name, value in columns.items()}


def _levels(value: Value) -> Value:
    return value if value.kind == "factor" else sorted_factor(value)


def _is_made_a_factor(fit: Fit, name: str, value: Value) -> bool:
    """Whether a numeric column enters as `factor(x)` or the like, so that only its own values can be predicted."""
    in_factor = [factor for variable, factor in fit.design.factors.items() if name in column_names(variable)]
    return any(len(pd.unique(value.data)) <= max(_MOST_LEVELS, len(factor.levels)) for factor in in_factor)


def _typical_row(value: Value) -> int:
    """A row with the commonest level or the lower median: a value that occurs, so any term can take it."""
    known = np.flatnonzero(~value.missing)
    data = value.data[known]
    if value.is_categorical:
        return int(known[(data == np.bincount(data.astype(int)).argmax()).argmax()])
    return int(known[np.argpartition(data, (len(data) - 1) // 2)[(len(data) - 1) // 2]])


def _grid(value: Value, rows: Array, codes: Array | None) -> Value:
    if codes is not None:
        return value.take(rows[np.unique(codes[rows], return_index=True)[1]])
    return replace(value, data=np.linspace(value.numbers[rows].min(), value.numbers[rows].max(), _GRID_POINTS))


def _bands(fit: Fit) -> list[tuple[str, float]]:
    """Each band and its opacity. A prediction band needs the variance of new rows, which given weights leave open."""
    model = fit.variance_model
    estimated = model is not None and set(_predictor_columns(model)) <= set(_predictor_columns(fit))
    return [("confidence", 0.3)] + [("prediction", 0.1)] * (estimated or fit.request.selection.weights is None)


def _draw_curve(axes: Axes, fit: Fit, newdata: pd.DataFrame, at: Any, level: float, colour: str, discrete: bool) -> Any:
    for interval, alpha in _bands(fit):
        table = predict(fit, newdata, interval=interval, level=level)
        if discrete:
            axes.vlines(at, table["lwr"], table["upr"], color=colour, alpha=alpha, linewidth=12, gid=interval)
        else:
            axes.fill_between(at, table["lwr"], table["upr"], color=colour, alpha=alpha, linewidth=0, gid=interval)
    style: dict[str, Any] = (
        {"linestyle": "none", "marker": "_", "markersize": 18, "markeredgewidth": 2} if discrete else {}
    )
    return axes.plot(at, table["fit"], color=colour, gid="fit", **style)[0]
