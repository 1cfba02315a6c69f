"""The data and the fitted curve against one predictor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.factors import sorted_factor
from lmpy.fitting.fit import Fit
from lmpy.fitting.predictors import columns_behind, columns_in_use
from lmpy.inference.coefficients import positions_of
from lmpy.inference.grid import Grid
from lmpy.inference.predict import predict
from lmpy.plots.canvas import ACCENT, PLAIN, Target, legend, name_axes, panels, points, response_label
from lmpy.plots.log_axes import is_logged, log_axis
from lmpy.validation import probability

_GRID_POINTS = 200
_MOST_LEVELS = 20
_OPACITIES = {"confidence": 0.3, "prediction": 0.1}


@dataclass(frozen=True, eq=False)
class _NumberAxis:
    """An x axis of numbers or times."""

    column: Value
    is_logarithmic: bool

    def places(self, rows: Array, dodge: float) -> Any:
        return self.column.take(rows).to_python()

    def sweep(self, rows: Array, dodge: float) -> tuple[Value, Any]:
        """Give the values to predict at, and their places."""
        numbers = self.column.numbers[rows]
        spaced = np.geomspace if self.is_logarithmic else np.linspace
        values = replace(self.column, data=spaced(numbers.min(), numbers.max(), _GRID_POINTS))
        return values, values.to_python()

    def band(self, axes: Axes, at: Any, lower: Any, upper: Any, **style: Any) -> None:
        axes.fill_between(at, lower, upper, linewidth=0, **style)

    def curve(self, axes: Axes, at: Any, means: Any, **style: Any) -> Any:
        return axes.plot(at, means, **style)[0]


@dataclass(frozen=True, eq=False)
class _LevelAxis(_NumberAxis):
    """An x axis with a place for each level, where groups stand side by side, each shifted by its `dodge`."""

    factor: Value

    def places(self, rows: Array, dodge: float) -> Any:
        return self.factor.data[rows] + dodge

    def sweep(self, rows: Array, dodge: float) -> tuple[Value, Any]:
        codes, firsts = np.unique(self.factor.data[rows], return_index=True)
        return self.column.take(rows[firsts]), codes + dodge

    def band(self, axes: Axes, at: Any, lower: Any, upper: Any, **style: Any) -> None:
        axes.vlines(at, lower, upper, linewidth=12, **style)

    def curve(self, axes: Axes, at: Any, means: Any, **style: Any) -> Any:
        used = np.unique(self.factor.data[~self.factor.missing])
        axes.set_xticks(used, [self.factor.levels[code] for code in used], **PLAIN)
        return axes.plot(at, means, linestyle="none", marker="_", markersize=18, markeredgewidth=2, **style)[0]


@ieee
def plot_fit(fit: Fit, x: str | None, by: str | None, level: float, ax: Target = None) -> Figure:
    percent = f"{100 * probability('level', level):g}%"
    cases = fit.cases("plot_fit")
    columns = _columns(fit)
    x = _x_column(columns, x, by)
    axis = _axis(fit, x, columns[x])
    groups = _groups(columns, x, by)
    bands = ["confidence", "prediction"] if fit.has_prediction_intervals else ["confidence"]
    held = {name: _typical(value) for name, value in columns.items() if name not in (x, by)}
    figure, (axes,) = panels(1, 7.4, 4.4, ax=ax)
    if axis.is_logarithmic:
        log_axis(axes)
    handles = []
    for number, rows in enumerate(groups.values()):
        colour = f"C{number}" if by else ACCENT
        dodge = 0.5 * (number - (len(groups) - 1) / 2) / len(groups)
        points(axes, axis.places(rows, dodge), cases.response[rows], colour if by else "0.35")
        values, at = axis.sweep(rows, dodge)
        newdata = Grid.crossing({**held, x: values} | ({by: columns[by].take(rows[:1])} if by else {}), [x]).newdata()
        for band in bands:
            table = predict(fit, newdata, interval=band, level=level, type="response")
            axis.band(axes, at, table["lwr"], table["upr"], color=colour, alpha=_OPACITIES[band], gid=band)
        handles.append(axis.curve(axes, at, table["fit"], color=colour, gid="fit"))
    handles += [Patch(color="0.3" if by else ACCENT, alpha=_OPACITIES[band], linewidth=0) for band in bands]
    legend(axes, handles, [*groups, *(f"{percent} {band}" for band in bands)])
    name_axes(axes, _title(held), x, response_label(fit))
    return figure


def _columns(fit: Fit) -> dict[str, Value]:
    names = columns_behind(fit.spec, fit.spec.inputs)
    columns = columns_in_use(Evaluator(fit.request.scope), fit.cases("plot_fit").frame, names)
    if any(value.width > 1 for value in columns.values()):
        raise LmpyError("plot_fit needs a model of single columns, with one value for each row of the data")
    return columns


def _x_column(columns: Mapping[str, Value], x: str | None, by: str | None) -> str:
    if x is None and len(others := [name for name in columns if name != by]) == 1:
        x = others[0]
    if x is None or x == by:
        raise LmpyError(f"name the column for the x axis; the model's are: {listing(columns, 10) or 'none'}")
    positions_of([x] if by is None else [x, by], list(columns), "predictor column")
    return x


def _axis(fit: Fit, name: str, column: Value) -> _NumberAxis:
    """Choose the kind of x axis. Numbers count as levels under `factor(x)`, where only they can be predicted at."""
    factors = [factor for node, factor in fit.design.factors.items() if name in columns_behind(fit.spec, [node])]
    is_made_a_factor = any(len(pd.unique(column.data)) <= max(_MOST_LEVELS, len(each.levels)) for each in factors)
    if column.is_categorical or is_made_a_factor:
        return _LevelAxis(column, False, _as_factor(column))
    return _NumberAxis(column, is_logged(fit.spec, name) and bool(np.nanmin(column.numbers) > 0))


def _as_factor(value: Value) -> Value:
    return value if value.kind == "factor" else sorted_factor(value)


def _groups(columns: Mapping[str, Value], x: str, by: str | None) -> dict[str, Array]:
    """Find the rows of each curve, under its name in the legend."""
    known = ~columns[x].missing
    if by is None:
        return {"fit": np.flatnonzero(known)}
    factor = _as_factor(columns[by])
    codes = np.unique(factor.data[known & ~factor.missing])
    if len(codes) > _MOST_LEVELS:
        raise LmpyError(f"'{by}' has {len(codes):,} values; `by` draws {_MOST_LEVELS} curves at most")
    return {f"{by} = {factor.levels[code]}": np.flatnonzero(known & (factor.data == code)) for code in codes}


def _typical(value: Value) -> Value:
    """Pick the commonest level or the lower median. It is a value that occurs, so any term can take it."""
    data = value.data[~value.missing]
    middle = (len(data) - 1) // 2
    typical = np.bincount(data.astype(int)).argmax() if value.is_categorical else np.partition(data, middle)[middle]
    return value.take(np.flatnonzero(value.data == typical)[:1])


def _title(held: Mapping[str, Value]) -> str:
    return f"at {listing([f'{name} = {value.strings()[0]}' for name, value in held.items()], 4)}" if held else ""
