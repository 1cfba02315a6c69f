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
from lmpy.testing.comparison.numbers import NoiseRatio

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
    """The result's parts, with each number marked with how far R's may be from it."""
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
        return replace(part, cells=_with_leeway(part.cells, 0, margins[:, 0]))
    if isinstance(part, Table) and (len(part.rows), len(part.columns)) == margins.shape:
        columns = zip(part.columns, margins.T, strict=True)
        return replace(part, columns=[replace(each, cells=_with_leeway(each.cells, 0, own)) for each, own in columns])
    return part


def _vector(result: Any, marked: Mapping[str, float] | float | None, part: Part) -> Part:
    if not isinstance(part, Vector):
        return part
    if isinstance(result, PrincipalComponents):
        return replace(part, cells=_with_leeway(part.cells, 1e-14 * _values(part.cells).max()))
    if isinstance(marked, Mapping):
        return replace(part, cells=_with_leeway(part.cells, [marked.get(name, 0) for name in part.names or ()]))
    return part if marked is None else replace(part, cells=_with_leeway(part.cells, marked))


@ieee
def _table(result: Any, table: Table) -> Table:
    columns = _Columns(table)
    if isinstance(result, pd.DataFrame) and "profile" in result.attrs:
        _profile_limits(columns, result.attrs["profile"])
    if isinstance(result, PrincipalComponents | InfluenceMeasures):
        # Directions have length one, and influence has no unit.
        columns.allow_noise(columns.cells, 1e-12)
    elif isinstance(result, Importance):
        largest = _values(table.columns[0].cells)[0]
        columns.allow_noise(columns.cells, [1e-14 * largest, 0, 0])
    elif columns.has(_ESTIMATES) and columns.has(_ERRORS):
        _coefficients(columns, _error_noise(result, columns))
    elif columns.has(_SQUARES):
        _sums_of_squares(columns)
    elif columns.has(["diff"]) and columns.has(["upr"]):
        columns.allow_noise(["diff"], 1e-9 * (columns.values(["upr"]) - columns.values(["diff"])))
    elif columns.has([".resid"]) and columns.has([".fitted"]):
        columns.allow_noise([".resid"], NOISE * np.nanmax(np.abs(columns.values([".fitted"])), initial=0))
        columns.allow_noise([".std.resid", ".cooksd"], 1e-12)
    elif columns.cells and list(table.rows) == list(columns.cells):
        _covariances(columns)
    return columns.table()


def _error_noise(result: Any, columns: _Columns) -> Array:
    """For each standard error that is noise, how large R's may be; zero for the others."""
    estimates = np.abs(columns.values(_ESTIMATES))
    errors = columns.values(_ERRORS)
    own = result._model_errors if isinstance(result, CoefficientTests) else None
    if own is not None and not (estimates > _PERFECT * own).any():
        # A robust variance is a sum of terms as large as the model's own, which may cancel.
        return np.where(errors > 1e-6 * own, 0, 1e-6 * own)
    if (estimates > _PERFECT * errors).any():
        # One robust error may be noise while the others are real.
        largest = np.nanmax(estimates)
        return np.where(errors > 1e-9 * largest, 0, np.fmax(1e3 * errors, 10 / _PERFECT * largest))
    return np.zeros(len(errors))


def _coefficients(columns: _Columns, error_noise: Array) -> None:
    estimates = np.abs(columns.values(_ESTIMATES))
    errors = columns.values(_ERRORS)
    lost = error_noise > 0
    columns.allow_noise(_ESTIMATES, np.where(lost, error_noise, 1e-9 * errors))
    columns.allow_noise(("conf.low", "conf.high"), 10 * error_noise)
    columns.allow_noise(_STATISTICS, 1e-9)
    columns.allow_noise(_ERRORS, error_noise)
    columns.allow_any_size(_ERRORS, lost & np.isnan(errors), most=error_noise)
    least = np.where(estimates > error_noise, estimates / error_noise, 0)
    columns.allow_any_size(_STATISTICS, lost, least=least)
    columns.allow_any_size(_P_VALUES, lost, most=np.fmin(1, 1 / least))


def _sums_of_squares(columns: _Columns) -> None:
    squares = columns.values(_SQUARES)
    floor = 1e-24 * np.nansum(squares)
    columns.allow_noise(_SQUARES, floor)
    columns.allow_noise(_STATISTICS, 1e-20)
    residual = np.array([name == "Residuals" for name in columns.names], bool)
    if residual.any() and (squares[residual] <= floor).all():
        is_real = squares > floor
        columns.allow_any_size(_STATISTICS, ~residual, least=np.where(is_real, 1e-3 * squares / floor, 0))
        columns.allow_any_size(_P_VALUES, ~residual, most=np.where(is_real, 1e-6, 1))


def _profile_limits(columns: _Columns, widths: Mapping[str, float]) -> None:
    """Allow for R's interpolation of profile limits, as a share of each interval's width on the link scale.

    Only the limits themselves and their exponentials are recognised. Any other function of them gets no margin.
    """
    labels = [label for label in columns.cells if label in ("conf.low", "conf.high") or label.endswith(" %")]
    if len(labels) == 2:
        lower, upper = (columns.values([label]) for label in labels)
        width = np.array([widths.get(name, math.nan) for name in columns.names])
        is_plain, is_exp = (
            np.isclose(each, width, rtol=1e-9, atol=0) for each in (upper - lower, np.log(upper / lower))
        )
        for label, limit in zip(labels, (lower, upper), strict=True):
            scale = np.select([is_plain, is_exp], [width, width * limit])
            columns.allow_noise([label], 0, np.where(np.isfinite(scale), _PROFILE_ERROR * scale, 0))


def _covariances(columns: _Columns) -> None:
    matrix = np.column_stack([_values(cells) for cells in columns.cells.values()])
    scales = np.sqrt(matrix.diagonal())
    floors = 1e-12 * np.outer(scales, scales)
    if not (np.abs(matrix - matrix.T) > 1e3 * floors).any():
        for label, floor in zip(columns.cells, floors, strict=True):
            columns.allow_noise([label], floor)


@ieee
def _summary(summary: Summary, parts: list[Part]) -> list[Part]:
    fit = summary._fit
    size = np.fmax(norm(fit.triangle[:, -1]), np.abs(fit.estimates.values) @ fit.solution.lengths)
    floor = NOISE * size
    is_perfect = bool(fit.df_residual) and fit.residual_norm <= 1e-14 * size
    changed: list[Part] = []
    for part in parts:
        if isinstance(part, Vector):
            part = replace(part, cells=_with_leeway(part.cells, floor))
        elif isinstance(part, Table) and (columns := _Columns(part)).has(_ERRORS):
            _coefficients(columns, fit.solution.padded(fit.solution.unit_errors, 0) * (floor if is_perfect else 0))
            part = columns.table()
        elif isinstance(part, Line) and is_perfect and part.text.startswith("Residual standard error"):
            part = Line(*_with_leeway(part.pieces[:2], floor), *part.pieces[2:])
        elif isinstance(part, Line) and is_perfect and part.text.startswith("F-statistic"):
            heading, f, *between, p = part.pieces
            least = float((fit.explained_norm / floor) ** 2 / fit.rank)
            part = Line(heading, NoiseRatio.of(f, least=least), *between, NoiseRatio.of(p, most=1e-6))
        changed.append(part)
    return changed


def _values(cells: Sequence[str]) -> Array:
    return np.array([cell.value if isinstance(cell, Printed) else math.nan for cell in cells], float)


def _with_leeway(cells: Sequence[str], floors: Any, margins: Any = 0) -> list[str]:
    """The cells, with noise below these floors, and with these margins: one for all, or one each."""
    leeways = zip(cells, *(np.broadcast_to(each, len(cells)).tolist() for each in (floors, margins)), strict=True)
    return [
        Printed(cell, cell.value, max(cell.noise, floor), max(cell.margin, margin)) if type(cell) is Printed else cell
        for cell, floor, margin in leeways
    ]


class _Columns:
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

    def allow_noise(self, labels: Iterable[str], floors: Any, margins: Any = 0) -> None:
        """In these columns, take numbers below the `floors` for zero, and let the others be off by the `margins`."""
        self._change(labels, lambda cells: _with_leeway(cells, floors, margins))

    def allow_any_size(self, labels: Iterable[str], rows: Array, least: Any = 0, most: Any = math.inf) -> None:
        """In these rows of these columns, let R have any number whose size is from `least` to `most`."""
        bounds = list(zip(rows, *(np.broadcast_to(each, len(rows)) for each in (least, most)), strict=True))
        self._change(
            labels,
            lambda cells: [
                NoiseRatio.of(cell, low, high) if chosen else cell
                for cell, (chosen, low, high) in zip(cells, bounds, strict=True)
            ],
        )

    def _change(self, labels: Iterable[str], change: Callable[[Sequence[str]], Sequence[str]]) -> None:
        self.cells |= {label: change(self.cells[label]) for label in labels if label in self.cells}

    def table(self) -> Table:
        columns = [replace(each, cells=self.cells.get(each.label, each.cells)) for each in self._table.columns]
        return replace(self._table, columns=columns)
