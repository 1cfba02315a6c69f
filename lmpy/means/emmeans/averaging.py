"""A model's means, averaged over the columns of a reference grid that are not shown.

A term's columns depend only on its own predictors. So where the means are linear, each term is averaged over the small
grid of those, and the whole grid is never built. Probabilities of categories are not linear, and need all of it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.frame import total_offset
from lmpy.design.spec import Spec
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.predictors import OFFSET_ARGUMENT, columns_behind
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.inference.grid import Grid, shifted
from lmpy.means.combinations import ROUNDING, Combinations
from lmpy.means.emmeans.reference_grid import ReferenceGrid, Weights, require_room
from lmpy.means.model import MeanModel

# A difference quotient magnifies the rounding errors of what it subtracts.
_TREND_ROUNDING = 1e-8


@dataclass(frozen=True)
class Trend:
    """A difference quotient in `column`, per unit of `variable`."""

    variable: Node
    column: str
    step: float


class _Part(NamedTuple):
    """Some columns of what is averaged, and the weighted rows to average them over, sorted by their shown cell."""

    columns: Array
    shown: list[str]
    grid: Grid
    shares: Array


@dataclass(frozen=True, eq=False)
class Averaging:
    """Averages a model's predictions, or their slopes, over a reference grid under one choice of weights."""

    model: MeanModel
    reference: ReferenceGrid
    weights: Weights
    #: If given, slopes are averaged in place of means.
    trend: Trend | None = None
    #: If given, it takes the place of the model's own offset.
    offset: float | None = None

    @ieee
    def means(self, names: Sequence[str]) -> tuple[Grid, Combinations]:
        """The cells of these columns that exist, and the mean in each."""
        estimates = self.model.estimates
        table = self.reference.crossing(names, max(len(estimates.names), estimates.root.shape[1]))
        if not table.size:
            raise LmpyError("none of the combinations that `at` gives exists among the nested factors")
        linear = self.model.structure.transform is None
        return table, self._linear_means(table) if linear else self._transformed_means(table)

    def _linear_means(self, table: Grid) -> Combinations:
        model = self.model
        width = len(model.fit.design.names)
        averages = self._averages(table, self._columns_by_predictors(), partial(_design, model.fit.spec), width + 2)
        rows = averages[:, :width]
        # As in R, a trend leaves out the offsets.
        offsets = np.zeros(table.size) if self.trend else self._offsets(averages)
        loadings = model.structure.loadings
        weights = rows if loadings is None else np.empty((table.size, loadings.shape[2]))
        for own, means in self._outcome_groups(table):
            offsets[own] *= model.offset_loadings[means].mean()
            if loadings is not None:
                weights[own] = rows[own] @ _mean_without_rounding(loadings[means], 0)
        return Combinations.linear(model.estimates, weights, offsets)

    def _transformed_means(self, table: Grid) -> Combinations:
        model = self.model
        count = model.structure.count
        width = 1 + len(model.estimates.names)
        everything = frozenset(self.reference.with_parents(self._varying_predictors))
        averages = self._averages(
            table, {everything: range(count * width)}, self._means_and_gradients, count * width
        ).reshape(table.size, count, width)
        chosen = np.empty((table.size, width))
        for own, means in self._outcome_groups(table):
            chosen[own] = _mean_without_rounding(
                averages[np.ix_(own, means)], 1, _TREND_ROUNDING if self.trend else ROUNDING
            )
        if self.trend:  # A mean that no coefficient moves has no slope either.
            chosen[~chosen[:, 1:].any(axis=1)] = 0
        return Combinations.by_delta_method(model.estimates, chosen[:, 0], chosen[:, 1:])

    def _means_and_gradients(self, grid: Grid) -> Array:
        """For each row, each of its means followed by that mean's derivatives by the coefficients."""
        model = self.model
        structure = model.structure
        assert structure.transform is not None
        design = _design(model.fit.spec, grid)
        rows = design[:, :-2]
        predictors = rows @ model.coefficients.T + np.outer(self._offsets(design), model.offset_loadings)
        means, derivatives = structure.transform(predictors)
        on_coefficients = rows[None] if structure.loadings is None else rows @ structure.loadings
        gradients = derivatives @ on_coefficients.transpose(1, 0, 2)
        return np.concatenate([means[:, :, None], gradients], axis=2).reshape(grid.size, -1)

    def _offsets(self, design: Array) -> Array:
        """Return the total offset of each row that `_design` gave."""
        return design[:, -2:].sum(axis=1) if self.offset is None else np.full(len(design), self.offset)

    def _outcome_groups(self, table: Grid) -> list[tuple[Array, Array]]:
        """Group the table's rows by the outcomes that they show, and say which of a row's means each averages."""
        shown = [name for name in table.numbers if name in self.reference.outcomes]
        outcomes, means = self.reference.outcome_cells()
        return [(rows, means[own]) for rows, own in zip(table.groups(shown), outcomes.groups(shown), strict=True)]

    @property
    def _varying_predictors(self) -> set[str]:
        reference = self.reference
        return {*reference.varying, *reference.parents}.difference(reference.outcomes)

    def _columns_by_predictors(self) -> dict[frozenset[str], list[int]]:
        """Group the columns that `_design` gives by the set of predictors that they vary with."""
        spec = self.model.fit.spec
        design = spec.design
        width = len(design.names)
        owners: list[tuple[Collection[str], Sequence[int]]] = [((), np.flatnonzero(design.assign == 0).tolist())]
        owners += [(names, design.columns_of(number).tolist()) for number, names in enumerate(self.reference.terms)]
        owners += [(columns_behind(spec, design.terms.offsets), [width]), ((OFFSET_ARGUMENT,), [width + 1])]
        varying = self._varying_predictors
        stepped = [self.trend.column] if self.trend else []
        gathered: dict[frozenset[str], list[int]] = {}
        for names, columns in sorted(owners, key=lambda owner: -len(owner[0])):
            own = frozenset(self.reference.with_parents(varying.intersection([*names, *stepped])))
            gathered.setdefault(next((other for other in gathered if own <= other), own), []).extend(columns)
        return gathered

    def _averages(
        self,
        table: Grid,
        columns: Mapping[frozenset[str], Sequence[int]],
        function: Callable[[Grid], Array],
        width: int,
    ) -> Array:
        """For each row of the table, the average of `function` over its cells; NaN where it has none.

        `columns` has the `width` columns of the function's values, under the predictors that they depend on.
        """
        reference = self.reference
        shown = [name for name in table.numbers if name not in reference.outcomes]
        parts = [self._part(shown, names, own) for names, own in columns.items()]
        grid = Grid.stacked([part.grid for part in parts])
        require_room(grid.size, width, grid.numbers)
        rows = function(grid) if self.trend is None else _slopes(self.model.fit.spec, grid, self.trend, function)
        averages = np.full((table.size, width), np.nan)
        start = 0
        for part in (part for part in parts if part.grid.size):
            cells, firsts = np.unique(part.grid.cells(part.shown), return_index=True)
            sums = np.add.reduceat(rows[start : start + part.grid.size, part.columns] * part.shares[:, None], firsts)
            sums[np.abs(np.add.reduceat(part.shares, firsts) - 1) > 1e-9] = np.nan
            wanted = table.cells(part.shown)
            found = np.flatnonzero(np.isin(wanted, cells))
            averages[np.ix_(found, part.columns)] = sums[np.searchsorted(cells, wanted[found])]
            start += part.grid.size
        if self.weights == "cells" and set(reference.varying).difference(table.numbers):
            averages[reference.frequencies(table, reference.conditions(self.weights, shown)) == 0] = np.nan
        return averages

    def _part(self, shown: Collection[str], names: Collection[str], columns: Sequence[int]) -> _Part:
        reference = self.reference
        averaged = [name for name in reference.levels if name in names and name not in shown]
        given = reference.conditions(self.weights, shown) if set(averaged) & set(reference.counted) else []
        kept = [name for name in shown if name in names or name in given]
        grid = reference.crossing([*averaged, *kept])
        shares = reference.shares(grid, self.weights, shown)
        rows = np.flatnonzero(shares)
        return _Part(np.array(columns), kept, grid.take(rows), shares[rows])


def _mean_without_rounding(array: Array, axis: int, rounding: float = ROUNDING) -> Array:
    """Average along an axis, and set to zero a mean that is only rounding error.

    Probabilities add up to one, so the derivatives of their mean must cancel exactly.
    """
    means = array.mean(axis=axis)
    return np.where(np.abs(means) <= rounding * np.abs(array).mean(axis=axis), 0, means)


def _design(spec: Spec, grid: Grid) -> Array:
    """The design's rows, followed by the offset in the formula and the `offset` argument."""
    spec = replace(spec, offset=None)
    rows = spec.rows(spec.scope(grid.newdata() or {"": np.zeros(grid.size)}))
    for variable, value in rows.frame.values.items():
        if value.missing.any() or np.isinf(value.data).any():
            raise LmpyError(f"'{column_label(variable)}' is NA or infinite in the reference grid; set it with `at`")
    offsets = np.zeros((grid.size, 2))
    if (in_formula := total_offset(spec.design.terms, rows.frame)) is not None:
        offsets[:, 0] = in_formula
    if OFFSET_ARGUMENT in grid.levels:
        offsets[:, 1] = grid.column(OFFSET_ARGUMENT).numbers
    return np.hstack([rows.matrix(), offsets])


def _slopes(spec: Spec, grid: Grid, trend: Trend, function: Callable[[Grid], Array]) -> Array:
    """Return the forward difference quotients of `function` on the grid, as emtrends takes them."""
    further = replace(grid, levels={**grid.levels, trend.column: shifted(grid.levels[trend.column], trend.step)})
    start, end = (
        Evaluator(replace(spec, offset=None).scope(each.newdata()), spec.learned).value(trend.variable)
        for each in (grid, further)
    )
    if start.width > 1 or start.is_categorical or not (np.abs(end.numbers - start.numbers) > 0).all():
        raise LmpyError(f"'var' must be one number that changes with '{trend.column}' all over the reference grid")
    return np.asarray((function(further) - function(grid)) / (end.flat.numbers - start.flat.numbers)[:, None])
