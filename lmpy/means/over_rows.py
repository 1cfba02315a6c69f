"""Predictions and slopes averaged over the rows of the data, with their derivatives by the coefficients.

The rows are taken a batch at a time, and only sums are kept. A change in one column of the data moves only the terms
that use it, so only those are computed again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.data.values import Value, numeric
from lmpy.design.coding import Design
from lmpy.design.frame import Frame, Selection
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.errors import LmpyError, LmpyWarning, ignoring, listing
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.predictors import RawRows, columns_behind, distinct_values, level_numbers, raw_rows
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Name, Node
from lmpy.inference.grid import Grid, shifted
from lmpy.means.combinations import MOST_NUMBERS, Combinations
from lmpy.means.model import MeanModel

MOST_GROUPS = 1000
# A batch is small enough for the processor's cache, and large enough to repay the cost of setting it up.
_BATCH_ROWS = 1 << 15
_BATCH_NUMBERS = 1 << 21
# The relative step of a central difference, whose error is then about its square.
_STEP = 1e-5

#: From linear predictors (rows by m) to means (rows by k) and their derivatives (rows by k by m).
MeanFunction: TypeAlias = Callable[[Array], tuple[Array, Array]]


def each_alone(function: Callable[[Array], tuple[Array, Array]], predictors: Array) -> tuple[Array, Array]:
    """The `MeanFunction` that applies a function of one number, such as an inverse link, to each linear predictor."""
    means, slopes = function(predictors)
    return means, slopes[:, :, None] * np.eye(predictors.shape[1])


@dataclass(frozen=True, eq=False)
class Prediction:
    """How rows give means. It holds no rows, so it can go to each partition of a Dask frame."""

    spec: Spec
    coefficients: Array
    offset_loadings: Array
    #: None if the means are the linear predictors themselves.
    mean_function: MeanFunction | None
    #: Whether the link is a power, whose linear predictor has the response's units and cannot cross zero.
    has_power_link: bool
    #: An offset for all rows, in place of their own.
    offset: float | None

    @staticmethod
    def of(model: MeanModel, mean_function: MeanFunction | None, offset: float | None = None) -> Prediction:
        link = model.structure.link
        is_power = link.positive or link.name == "inverse"
        return Prediction(model.fit.spec, model.coefficients, model.offset_loadings, mean_function, is_power, offset)

    @property
    def offsets(self) -> list[Node]:
        spec = self.spec
        return [] if self.offset is not None else list(filter(None, [*spec.design.terms.offsets, spec.offset]))

    def variables_using(self, names: Collection[str]) -> list[Node]:
        """The model's variables, offsets included, that are computed from any of these columns."""
        variables = dict.fromkeys([*self.spec.design.terms.predictors, *self.offsets])
        return [each for each in variables if set(columns_behind(self.spec, [each])).intersection(names)]

    def means(self, predictors: Array) -> tuple[Array, Array]:
        """The means (k by rows) and their derivatives (k by m by rows), from linear predictors (m by rows)."""
        if self.mean_function is None:
            count, rows = predictors.shape
            return predictors, np.broadcast_to(np.eye(count)[:, :, None], (count, count, rows))
        means, derivatives = self.mean_function(predictors.T)
        return means.T, np.ascontiguousarray(derivatives.transpose(1, 2, 0))


class _Terms(NamedTuple):
    """Some terms of the design, as a design of their own."""

    design: Design
    #: Where their columns stand among all.
    places: Array

    @staticmethod
    def using(design: Design, variables: Collection[Node]) -> _Terms:
        is_used = [any(part.variable in variables for part in term) for term in design.parts]
        parts = [term for term, used in zip(design.parts, is_used, strict=True) if used]
        places = np.flatnonzero(np.isin(design.assign, np.unique(design.assign)[np.array(is_used, bool)]))
        own = {part.variable for term in parts for part in term}
        factors = {variable: factor for variable, factor in design.factors.items() if variable in own}
        names = [design.names[j] for j in places]
        return _Terms(replace(design, factors=factors, names=names, parts=parts, _arrangements={}), places)


def _repeated(value: Value, size: int) -> Value:
    return value if len(value) == size else value.take(np.zeros(size, np.intp))


class _Matrix:
    """The design matrix of a batch, with its factors not multiplied out.

    A variable with one row is the same in all rows. If all of them are, the matrix has only that row.
    """

    def __init__(self, design: Design, variables: Mapping[Node, Value]) -> None:
        used = {part.variable: variables[part.variable] for term in design.parts for part in term}
        self._size = max(map(len, used.values()), default=1)
        self._width = len(design.names)
        values = {variable: _repeated(value, self._size) for variable, value in used.items()}
        frame = Frame(values, Selection(), pd.RangeIndex(self._size), None, None, None, 0)
        self._blocks = list(Rows.without_response(design, frame).blocks_to_multiply()) if design.names else []

    def times(self, coefficients: Array) -> Array:
        """The matrix times each row of coefficients."""
        product = np.zeros((len(coefficients), self._size))
        for block in self._blocks:
            for row, own in zip(product, coefficients, strict=True):
                row[block.positions] = block.times(own)
        return product

    def column_sums(self, weights: Array) -> Array:
        """The sums of the columns under each set of weights. The last axis of `weights` runs over the rows."""
        sets = weights.reshape(-1, weights.shape[-1])
        if self._size == 1:
            sets = sets.sum(axis=1, keepdims=True)
        sums = np.zeros((len(sets), self._width))
        for block in self._blocks:
            own = sets[:, block.positions]
            sums[:, block.plain_columns] += own @ block.products[block.varying :].T
            for product in range(block.varying):
                cells = block.spread(np.arange(len(block.coding))) if block.cells is None else block.cells
                by_cell = np.array([np.bincount(cells, each, len(block.coding)) for each in own * block.data[product]])
                columns = block.source == product
                sums[:, columns] += by_cell @ block.coding[:, columns]
        return sums.reshape(*weights.shape[:-1], self._width)


@dataclass(frozen=True, eq=False)
class _Batch:
    prediction: Prediction
    #: The model's variables, and the data's columns behind them.
    variables: dict[Node, Value]
    columns: dict[str, Value]
    weights: Array

    @property
    def size(self) -> int:
        return len(self.weights)

    @cached_property
    def matrix(self) -> _Matrix:
        return _Matrix(self.prediction.spec.design, self.variables)

    def offset_part(self, variables: Mapping[Node, Value]) -> Array:
        """What the offsets add to each linear predictor, when the variables have these values."""
        prediction = self.prediction
        offset = sum((variables[each].flat.numbers for each in prediction.offsets), np.full(1, prediction.offset or 0))
        return np.outer(prediction.offset_loadings, offset)

    @cached_property
    def predictors(self) -> Array:
        predictors = self.matrix.times(self.prediction.coefficients) + self.offset_part(self.variables)
        return np.broadcast_to(predictors, (len(predictors), self.size))

    @cached_property
    def first_derivatives(self) -> Array:
        """The derivative of each mean by each linear predictor, times the row's weight."""
        return self.prediction.means(self.predictors)[1] * self.weights

    @cached_property
    def second_derivatives(self) -> Array:
        """The weighted second derivatives of each mean, by central differences of the first."""
        prediction = self.prediction
        differences = []
        for j, predictor in enumerate(self.predictors):
            step = np.zeros(self.predictors.shape)
            step[j] = _STEP * (np.abs(predictor) if prediction.has_power_link else 1)
            _, above = prediction.means(self.predictors + step)
            _, below = prediction.means(self.predictors - step)
            differences.append((above - below) * (self.weights / (2 * step[j])))
        return np.array(differences)


class Sums(NamedTuple):
    """Weighted sums over rows, of some quantities for each of the k means."""

    #: Quantities by k.
    values: Array
    #: Quantities by k by linear predictors by the design's columns.
    gradients: Array


class Counterfactuals:
    """The means that the rows would have, if some columns were set to the values in each row of a grid."""

    def __init__(self, prediction: Prediction, settings: Grid) -> None:
        spec = prediction.spec
        variables = prediction.variables_using(settings.levels)
        constant = [each for each in variables if set(columns_behind(spec, [each])) <= settings.levels.keys()]
        self.count = settings.size
        self._terms = _Terms.using(spec.design, variables)
        #: The variables that also depend on columns that are not set.
        self._varying = [each for each in variables if each not in constant]
        self._settings = []
        for row in range(self.count):
            columns = {name: settings.take(np.array([row])).column(name) for name in settings.levels}
            self._settings.append((columns, {each: _value_at(spec, each, {}, columns, 1) for each in constant}))

    def sums(self, batch: _Batch) -> Sums:
        prediction = batch.prediction
        places = self._terms.places
        other_coefficients = prediction.coefficients.copy()
        other_coefficients[:, places] = 0
        other_terms = np.broadcast_to(batch.matrix.times(other_coefficients), (len(other_coefficients), batch.size))
        values = []
        gradients = []
        for columns, constants in self._settings:
            varying = {
                each: _value_at(prediction.spec, each, batch.columns, columns, batch.size) for each in self._varying
            }
            variables = batch.variables | constants | varying
            changed = _Matrix(self._terms.design, variables)
            own_terms = changed.times(prediction.coefficients[:, places]) + batch.offset_part(variables)
            means, derivatives = prediction.means(other_terms + own_terms)
            weighted = derivatives * batch.weights
            gradient = batch.matrix.column_sums(weighted)
            gradient[..., places] = changed.column_sums(weighted)
            values.append(means @ batch.weights)
            gradients.append(gradient)
        return Sums(np.array(values), np.array(gradients))


def _value_at(spec: Spec, variable: Node, columns: dict[str, Value], setting: Mapping[str, Value], size: int) -> Value:
    """One of the model's variables on `size` rows of these columns, when some are set to one value."""
    value = _evaluated(spec, variable, columns | {name: _repeated(own, size) for name, own in setting.items()})
    if len(value) != size or value.missing.any() or np.isinf(value.data).any():
        where = listing(f"{name} = {own.strings()[0]}" for name, own in setting.items())
        raise LmpyError(f"'{column_label(variable)}' is NA or infinite for some rows at {where}")
    return value


class Slope:
    """The derivative of the means by one numeric column. A factor that is cut from it stays as it is."""

    count = 1

    def __init__(self, prediction: Prediction, name: str, span: float) -> None:
        design = prediction.spec.design
        self._name = name
        self._span = span
        variables = [each for each in prediction.variables_using([name]) if each not in design.factors]
        self._terms = {variable: _Terms.using(design, [variable]) for variable in variables}

    def sums(self, batch: _Batch) -> Sums:
        prediction = batch.prediction
        first = batch.first_derivatives
        changes = np.zeros((len(prediction.coefficients), batch.size))
        gradient = np.zeros((len(first), *prediction.coefficients.shape))
        for variable, (design, places) in self._terms.items():
            derivative = self._derivative(batch, variable)
            # A term is a product of its variables, so this is the product rule.
            derived = _Matrix(design, batch.variables | {variable: numeric(derivative)})
            changes += derived.times(prediction.coefficients[:, places])
            if variable in prediction.offsets:
                changes += np.outer(prediction.offset_loadings, derivative)
            gradient[..., places] += derived.column_sums(first)
        if prediction.mean_function is not None:
            gradient += batch.matrix.column_sums(np.einsum("jkln,jn->kln", batch.second_derivatives, changes))
        return Sums(np.einsum("kjn,jn->k", first, changes)[None], gradient[None])

    def _derivative(self, batch: _Batch, variable: Node) -> Array:
        """Differentiate one of the model's variables by the column at each row, by central differences.

        The step shrinks for rows where the differences on the two sides disagree, as they do for log(x) near zero.
        """
        if variable == Name(self._name):
            return np.ones(1)
        centres = batch.variables[variable].numbers.reshape(batch.size, -1)
        slopes = np.full(centres.shape, np.nan)
        gaps = np.full(batch.size, np.nan)
        first_gaps = np.full(batch.size, np.nan)
        rows = np.arange(batch.size)
        for step in _STEP * (self._span or 1) / 30.0 ** np.arange(10):
            forward = self._quotients(batch, variable, rows, centres[rows], step)
            backward = self._quotients(batch, variable, rows, centres[rows], -step)
            slope = (forward + backward) / 2
            gap = _largest(forward - backward)
            first_gaps[rows] = np.where(np.isfinite(first_gaps[rows]), first_gaps[rows], gap)
            rounding = 4 * np.finfo(float).eps * _largest(centres[rows]) / step
            is_smooth = gap <= 1e-3 * _largest(slope) + 1e-4 * first_gaps[rows] + rounding
            # At a corner the sides never agree, and the answer is the mean of their slopes.
            is_corner = np.abs(gap - gaps[rows]) + _largest(slope - slopes[rows]) <= 1e-3 * gap
            slopes[rows] = slope
            gaps[rows] = gap
            rows = rows[~((is_smooth | is_corner) & np.isfinite(gap))]
            if not len(rows):
                return slopes
        value = batch.columns[self._name].take(rows[:1]).strings()[0]
        raise LmpyError(
            f"'{column_label(variable)}' has no finite slope at {self._name} = {value}, so neither has the model. "
            f"Name other `variables`, or compare values of '{self._name}' with emmeans(counterfactuals=...)"
        )

    def _quotients(self, batch: _Batch, variable: Node, rows: Array, centres: Array, step: float) -> Array:
        """The change in the variable for each unit that the column moves."""
        spec = batch.prediction.spec
        columns = {name: batch.columns[name].take(rows) for name in columns_behind(spec, [variable])}
        column = columns[self._name]
        moved = shifted(column, step)
        with ignoring(LmpyWarning):  # A step may leave a function's domain, and then a shorter one is tried.
            values = _evaluated(spec, variable, columns | {self._name: moved}).numbers
        return np.asarray((values.reshape(centres.shape) - centres) / (moved.numbers - column.numbers)[:, None])


def _largest(rows: Array) -> Array:
    """The largest size in each row. Going by columns is much the quicker way when they are few."""
    return np.asarray(reduce(np.maximum, np.abs(rows).T))


def _evaluated(spec: Spec, variable: Node, columns: Mapping[str, Value]) -> Value:
    """One of the model's variables, computed from these columns as it was at the fit."""
    needed = {name: columns[name] for name in columns_behind(spec, [variable])}
    # Text goes as a factor, which spares spelling out every row.
    data = {name: (replace(own, kind="factor") if own.is_coded else own).to_python() for name, own in needed.items()}
    return Evaluator(replace(spec, offset=None).scope(data), spec.learned).value(variable)


Question: TypeAlias = Counterfactuals | Slope


class Averages(NamedTuple):
    #: The combinations of the `by` columns that occur. The first column changes fastest.
    groups: Grid
    #: Every quantity of every question, for each group and each of the k means.
    numbers: Combinations
    #: The row of `numbers` for each group, quantity and mean.
    places: Array


def averages_over_rows(
    model: MeanModel,
    prediction: Prediction,
    questions: Sequence[Question],
    by: Sequence[str],
    weighted: bool,
    purpose: str,
) -> Averages:
    """Average the answers to the `questions` in each group of rows, with prior weights if `weighted`."""
    fit = model.fit
    # Weights that were estimated from the variance say how precise a row is, not how many it stands for.
    weighted = weighted and fit.variance_model is None
    rows = raw_rows(fit.row_request, fit.spec, fit.rows(purpose), [*fit.spec.input_columns, *by])
    levels = _group_levels(rows, by)
    quantities = sum(question.count for question in questions)
    results = quantities * model.structure.count * np.prod([len(own) for own in levels.values()], dtype=float)
    if results * prediction.coefficients.size > MOST_NUMBERS:
        raise LmpyError(f"{purpose} would give {results:,.0f} results, which is too many to hold; ask for fewer")
    found = rows.reduce(partial(_group_sums, prediction, questions, levels, weighted), _merged)
    cells = sorted(cell for cell, group in found.items() if group.weight > 0)
    values = np.array([found[cell].values / found[cell].weight for cell in cells])
    gradients = model.on_coefficients(np.array([found[cell].gradients / found[cell].weight for cell in cells]))
    numbers = Combinations.by_delta_method(model.estimates, values.ravel(), gradients.reshape(values.size, -1))
    groups = Grid.crossing(levels, list(levels)).take(np.array(cells))
    return Averages(groups, numbers, np.arange(values.size).reshape(values.shape))


def _group_levels(rows: Chunks[RawRows], by: Sequence[str]) -> dict[str, Value]:
    levels = distinct_values(rows, by, MOST_GROUPS) if by else {}
    if len(levels) < len(by) or np.prod([len(own) for own in levels.values()], dtype=float) > MOST_GROUPS:
        raise LmpyError(f"{listing(by)} would split the rows into more than {MOST_GROUPS:,} groups, which is the limit")
    return levels


class _Group(NamedTuple):
    """The `Sums` of all questions over some rows, and the total weight of those rows."""

    weight: float
    values: Array
    gradients: Array

    def merged(self, other: _Group) -> _Group:
        return _Group(self.weight + other.weight, self.values + other.values, self.gradients + other.gradients)


def _merged(first: dict[int, _Group], second: dict[int, _Group]) -> dict[int, _Group]:
    shared = {cell: first[cell].merged(second[cell]) for cell in first.keys() & second.keys()}
    return first | second | shared


@ieee
def _group_sums(
    prediction: Prediction, questions: Sequence[Question], levels: Mapping[str, Value], weighted: bool, rows: RawRows
) -> dict[int, _Group]:
    """The sums of one piece of the data, under each group's place in the crossing of `levels`."""
    frame = rows.frame
    variables = {variable: frame[variable] for variable in prediction.spec.inputs}
    weights = rows.weights if weighted and rows.weights is not None else np.ones(len(frame))
    size = max(16, min(_BATCH_ROWS, _BATCH_NUMBERS // len(prediction.coefficients) ** 3))
    found: dict[int, _Group] = {}
    for cell, positions in _batches(rows, levels, size):
        batch = _Batch(
            prediction,
            {variable: value.take(positions) for variable, value in variables.items()},
            {name: value.take(positions) for name, value in rows.columns.items()},
            weights[positions],
        )
        values, gradients = zip(*(question.sums(batch) for question in questions), strict=True)
        group = _Group(batch.weights.sum(), np.concatenate(values), np.concatenate(gradients))
        found = _merged(found, {cell: group})
    return found


def _batches(rows: RawRows, levels: Mapping[str, Value], size: int) -> Iterator[tuple[int, Array | slice]]:
    """The positions of at most `size` rows of one group at a time, with that group's cell."""
    count = len(rows.frame)
    if not levels:
        yield from ((0, slice(start, start + size)) for start in range(0, count, size))
        return
    for name in levels:
        if rows.columns[name].missing.any():
            raise LmpyError(f"'{name}' is NA in some of the fit's rows, so it cannot split them into groups")
    grid = Grid(levels, {name: level_numbers(rows.columns[name], own) for name, own in levels.items()}, count)
    cells = grid.cells(levels)
    for group in grid.groups(levels):
        yield from ((int(cells[group[0]]), group[start : start + size]) for start in range(0, len(group), size))
