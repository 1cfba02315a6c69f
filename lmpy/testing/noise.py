"""Which of a result's numbers lmpy knows to be rounding noise, so that R's may be other noise.

Being small beside its neighbours never makes a number noise: they may be in other units. Each rule here sets a number
against one of its own unit.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.diagnostics.influence import InfluenceMeasures
from lmpy.fitting.fit import NOISE
from lmpy.inference.coefficients import CoefficientTests
from lmpy.linalg.solve import norm
from lmpy.models.lm.summary import Summary
from lmpy.models.shrinkage.pca import Importance, PrincipalComponents
from lmpy.printing.numbers import Printed
from lmpy.printing.parts import Line, Part, Table, Vector
from lmpy.testing.reading import Arbitrary

_ESTIMATES = ("Estimate", "estimate", "Value", "emmean")
_ERRORS = ("Std. Error", "std.error", "SE")
_STATISTICS = ("t value", "z value", "t.ratio", "z.ratio", "F value", "F", "statistic")
_SQUARES = ("Sum Sq", "sumsq", "Mean Sq", "meansq", "Sum of Sq", "RSS", "rss")
_P_VALUES = ("Pr(>|t|)", "Pr(>|z|)", "Pr(>F)", "p.value")
#: A t value beyond this says that the residuals are lost in the last bits of the response.
_PERFECT = 1e13
#: How far R's profile limits are from the exact ones in ordinary fits, as a share of the interval.
_PROFILE_ERROR = 5e-4


def with_known_noise(result: Any, parts: list[Part]) -> list[Part]:
    if isinstance(result, Summary):
        return _summary(result, parts)
    if isinstance(result, pd.Series | pd.DataFrame) and "margin" in result.attrs:
        parts = [_with_margins(part, result) for part in parts]
    marked = result.attrs.get("noise") if isinstance(result, pd.Series) else None
    return [_table(result, part) if isinstance(part, Table) else _vector(result, marked, part) for part in parts]


def _with_margins(part: Part, result: pd.Series | pd.DataFrame) -> Part:
    """Allow for R's early stop, by the margins that the model left in `attrs`. A part of such a result has none."""
    margins = np.asarray(result.attrs["margin"], float)
    if margins.shape not in ((), result.shape):
        return part
    margins = np.broadcast_to(margins, result.shape).reshape(len(result), -1)
    if isinstance(part, Vector) and len(part.cells) == len(margins):
        return replace(part, cells=_below(part.cells, 0, margins[:, 0]))
    if isinstance(part, Table) and (len(part.rows), len(part.columns)) == margins.shape:
        columns = zip(part.columns, margins.T, strict=True)
        return replace(part, columns=[replace(each, cells=_below(each.cells, 0, own)) for each, own in columns])
    return part


def _vector(result: Any, marked: Mapping[str, float] | float | None, part: Part) -> Part:
    if not isinstance(part, Vector):
        return part
    if isinstance(result, PrincipalComponents):
        return replace(part, cells=_below(part.cells, 1e-14 * _values(part.cells).max()))
    if isinstance(marked, Mapping):
        return replace(part, cells=_below(part.cells, [marked.get(name, 0) for name in part.names or ()]))
    return part if marked is None else replace(part, cells=_below(part.cells, marked))


@ieee
def _table(result: Any, table: Table) -> Table:
    grid = _Grid(table)
    if isinstance(result, pd.DataFrame) and "profile" in result.attrs:
        _profile_limits(grid, result.attrs["profile"])
    if isinstance(result, PrincipalComponents | InfluenceMeasures):
        # Directions have length one, and influence has no unit.
        grid.excuse(grid.cells, 1e-12)
    elif isinstance(result, Importance):
        largest = _values(table.columns[0].cells)[0]
        grid.excuse(grid.cells, [1e-14 * largest, 0, 0])
    elif grid.has(_ESTIMATES) and grid.has(_ERRORS):
        _coefficients(grid, _error_noise(result, grid))
    elif grid.has(_SQUARES):
        _sums_of_squares(grid)
    elif grid.has(["diff"]) and grid.has(["upr"]):
        grid.excuse(["diff"], 1e-9 * (grid.values(["upr"]) - grid.values(["diff"])))
    elif grid.has([".resid"]) and grid.has([".fitted"]):
        grid.excuse([".resid"], NOISE * np.nanmax(np.abs(grid.values([".fitted"])), initial=0))
        grid.excuse([".std.resid", ".cooksd"], 1e-12)
    elif grid.cells and list(table.rows) == list(grid.cells):
        _covariances(grid)
    return grid.table()


def _error_noise(result: Any, grid: _Grid) -> Array:
    """For each standard error that is noise, how large R's may be; zero for the others."""
    estimates, errors = np.abs(grid.values(_ESTIMATES)), grid.values(_ERRORS)
    own = result._model_errors if isinstance(result, CoefficientTests) else None
    if own is not None and not (estimates > _PERFECT * own).any():
        # A robust variance is a sum of terms as large as the model's own, which may cancel.
        return np.where(errors > 1e-6 * own, 0, 1e-6 * own)
    if (estimates > _PERFECT * errors).any():
        # One robust error may be noise while the others are real.
        largest = np.nanmax(estimates)
        return np.where(errors > 1e-9 * largest, 0, np.fmax(1e3 * errors, 10 / _PERFECT * largest))
    return np.zeros(len(errors))


def _coefficients(grid: _Grid, error_noise: Array) -> None:
    estimates, errors = np.abs(grid.values(_ESTIMATES)), grid.values(_ERRORS)
    lost = error_noise > 0
    grid.excuse(_ESTIMATES, np.where(lost, error_noise, 1e-9 * errors))
    grid.excuse(("conf.low", "conf.high"), 10 * error_noise)
    grid.excuse(_STATISTICS, 1e-9)
    grid.excuse(_ERRORS, error_noise)
    grid.release(_ERRORS, lost & np.isnan(errors), most=error_noise)
    least = np.where(estimates > error_noise, estimates / error_noise, 0)
    grid.release(_STATISTICS, lost, least=least)
    grid.release(_P_VALUES, lost, most=np.fmin(1, 1 / least))


def _sums_of_squares(grid: _Grid) -> None:
    squares = grid.values(_SQUARES)
    floor = 1e-24 * np.nansum(squares)
    grid.excuse(_SQUARES, floor)
    grid.excuse(_STATISTICS, 1e-20)
    residual = np.array([name == "Residuals" for name in grid.names], bool)
    if residual.any() and (squares[residual] <= floor).all():
        is_real = squares > floor
        grid.release(_STATISTICS, ~residual, least=np.where(is_real, 1e-3 * squares / floor, 0))
        grid.release(_P_VALUES, ~residual, most=np.where(is_real, 1e-6, 1))


def _profile_limits(grid: _Grid, widths: Mapping[str, float]) -> None:
    """`widths` are on the link's scale. Limits that are no longer on it, nor their exponentials, get no margin."""
    labels = [label for label in grid.cells if label in ("conf.low", "conf.high") or label.endswith(" %")]
    if len(labels) == 2:
        lower, upper = (grid.values([label]) for label in labels)
        width = np.array([widths.get(name, math.nan) for name in grid.names])
        is_plain, is_exp = (
            np.isclose(each, width, rtol=1e-9, atol=0) for each in (upper - lower, np.log(upper / lower))
        )
        for label, limit in zip(labels, (lower, upper), strict=True):
            scale = np.select([is_plain, is_exp], [width, width * limit])
            grid.excuse([label], 0, np.where(np.isfinite(scale), _PROFILE_ERROR * scale, 0))


def _covariances(grid: _Grid) -> None:
    matrix = np.column_stack([_values(cells) for cells in grid.cells.values()])
    scales = np.sqrt(matrix.diagonal())
    floors = 1e-12 * np.outer(scales, scales)
    if not (np.abs(matrix - matrix.T) > 1e3 * floors).any():
        for label, floor in zip(grid.cells, floors, strict=True):
            grid.excuse([label], floor)


@ieee
def _summary(summary: Summary, parts: list[Part]) -> list[Part]:
    fit = summary._fit
    size = np.fmax(norm(fit.triangle[:, -1]), np.abs(fit.estimates.values) @ fit.solution.lengths)
    floor, is_perfect = NOISE * size, bool(fit.df_residual) and fit.residual_norm <= 1e-14 * size
    changed: list[Part] = []
    for part in parts:
        if isinstance(part, Vector):
            part = replace(part, cells=_below(part.cells, floor))
        elif isinstance(part, Table) and (grid := _Grid(part)).has(_ERRORS):
            _coefficients(grid, fit.solution.padded(fit.solution.unit_errors, 0) * (floor if is_perfect else 0))
            part = grid.table()
        elif isinstance(part, Line) and is_perfect and part.text.startswith("Residual standard error"):
            part = Line(*_below(part.pieces[:2], floor), *part.pieces[2:])
        elif isinstance(part, Line) and is_perfect and part.text.startswith("F-statistic"):
            heading, f, *between, p = part.pieces
            least = float((fit.explained_norm / floor) ** 2 / fit.rank)
            part = Line(heading, Arbitrary.of(f, least=least), *between, Arbitrary.of(p, most=1e-6))
        changed.append(part)
    return changed


def _values(cells: Sequence[str]) -> Array:
    return np.array([cell.value if isinstance(cell, Printed) else math.nan for cell in cells], float)


def _below(cells: Sequence[str], floors: Any, margins: Any = 0) -> list[str]:
    """The cells, with noise below these floors, and with these margins: one for all, or one each."""
    leeways = zip(cells, *(np.broadcast_to(each, len(cells)).tolist() for each in (floors, margins)), strict=True)
    return [
        Printed(cell, cell.value, max(cell.noise, floor), max(cell.margin, margin)) if type(cell) is Printed else cell
        for cell, floor, margin in leeways
    ]


class _Grid:
    """A table whose columns are found by any of the labels that R and broom give them."""

    def __init__(self, table: Table) -> None:
        self._table = table
        uses = Counter(column.label for column in table.columns)
        self.cells = {column.label: column.cells for column in table.columns if uses[column.label] == 1}

    def has(self, labels: Iterable[str]) -> bool:
        return any(label in self.cells for label in labels)

    def values(self, labels: Iterable[str]) -> Array:
        return _values(next(self.cells[label] for label in labels if label in self.cells))

    @property
    def names(self) -> list[str]:
        return [row.strip() for row in self.cells.get("term", self._table.rows)]

    def excuse(self, labels: Iterable[str], floors: Any, margins: Any = 0) -> None:
        self._change(labels, lambda cells: _below(cells, floors, margins))

    def release(self, labels: Iterable[str], rows: Array, least: Any = 0, most: Any = math.inf) -> None:
        """In these rows, let R have any number of a size within the bounds."""
        bounds = list(zip(rows, *(np.broadcast_to(each, len(rows)) for each in (least, most)), strict=True))
        self._change(
            labels,
            lambda cells: [
                Arbitrary.of(cell, low, high) if chosen else cell
                for cell, (chosen, low, high) in zip(cells, bounds, strict=True)
            ],
        )

    def _change(self, labels: Iterable[str], change: Callable[[Sequence[str]], Sequence[str]]) -> None:
        self.cells |= {label: change(self.cells[label]) for label in labels if label in self.cells}

    def table(self) -> Table:
        columns = [replace(each, cells=self.cells.get(each.label, each.cells)) for each in self._table.columns]
        return replace(self._table, columns=columns)
