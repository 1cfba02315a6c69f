"""The likelihood of a sample, in parameters that do not depend on the predictors' units or their correlations.

The design is replaced by orthonormal combinations of its columns. Newton's method takes the same steps either way,
but the information of these columns can be inverted accurately even for years and their squares.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
from scipy import linalg

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, total
from lmpy.errors import LmpyError
from lmpy.linalg.products import times
from lmpy.linalg.solve import Solution, solve
from lmpy.linalg.triangle import triangulated
from lmpy.models.categorical.newton import (
    SETTLED_DEVIANCE,
    LikelihoodSums,
    Maximum,
    Movements,
    covariance_root,
    maximise,
)
from lmpy.models.categorical.probabilities import Batch, CategoryModel
from lmpy.models.categorical.response import CategoryCases, Sample, offsets_of
from lmpy.settings import current

# A piece of the data keeps its batches between passes if they hold no more numbers than this.
_KEPT_ENTRIES = 1 << 24


@dataclass(frozen=True, eq=False)
class Likelihood:
    sample: Sample
    model: CategoryModel
    #: Tells which columns of the design are aliased.
    solution: Solution

    @staticmethod
    def of(sample: Sample, model: CategoryModel) -> Likelihood:
        solution = sample.problem.solve(sample.triangle)
        if sample.triangle.any() and not solution.rank:
            raise LmpyError("'tol' is so large that every column counts as aliased; it must be below 1")
        if (count := model.parameter_count(solution.rank)) > current().max_columns:
            raise LmpyError(
                f"too many ({count:,}) weights: {model.categories:,} categories and {solution.rank:,} columns make "
                f"more parameters than the limit of {current().max_columns:,}. Merge categories, or raise the limit "
                "with options(max_columns=...)"
            )
        return Likelihood(sample, model, solution)

    @cached_property
    def total_weight(self) -> float:
        return sum(self.sample.totals.values())

    @cached_property
    def basis(self) -> Array:
        """The matrix that makes the kept columns orthogonal, with a weighted mean square of one."""
        basis: Array = self.solution.inverse * np.sign(self.solution.triangle.diagonal()) * np.sqrt(self.total_weight)
        return basis

    @cached_property
    def to_coefficients(self) -> Array:
        """The matrix that turns the parameters here into those that users see."""
        return self.model.parameter_map(self.basis)

    def derivatives(self, parameters: Array) -> LikelihoodSums:
        derivatives: LikelihoodSums = total(self.batches, partial(_derivatives, self.model, parameters))
        return derivatives

    def movements(self, direction: Array) -> Movements:
        return self.batches.reduce(partial(_movements, self.model, direction), _further)

    @cached_property
    @ieee
    def start(self) -> Array:
        coefficients = np.zeros((1, self.solution.rank))
        if self.sample.offset_columns:
            coefficients = coefficients + total(self.batches, _offset_products) / self.total_weight
        totals = np.array(list(self.sample.totals.values()))
        return self.model.start(totals, coefficients, self.sample.problem.design.terms.intercept)

    @cached_property
    def maximum(self) -> Maximum:
        return maximise(self, self.start)

    @ieee
    def within(self, columns: Array) -> tuple[int, Maximum]:
        """Fit only the design's columns in this mask. Gives the number of parameters too."""
        problem = self.sample.problem
        chosen = np.flatnonzero(columns)
        triangle = triangulated(self.sample.triangle[:, chosen])
        kept = chosen[solve(triangle, len(chosen), problem.request.tol, problem.survey.observations).kept]
        # The design's columns as combinations of the orthonormal ones.
        coordinates = np.empty((self.solution.rank, len(columns)))
        coordinates[:, self.solution.kept] = self.solution.triangle
        coordinates[:, self.solution.aliased] = self.solution.aliased_effects
        coordinates *= np.sign(self.solution.triangle.diagonal())[:, None]
        free = self.model.parameter_map(linalg.qr(coordinates[:, kept], mode="economic")[0])
        return free.shape[1], self._maximum_within(free)

    def _maximum_within(self, free: Array) -> Maximum:
        """Maximise over the `free` directions.

        The search starts at the maximum of the full model's quadratic approximation, which saves most of the steps.
        """
        full = self.maximum
        if full.runaway is None:
            root = covariance_root(full.derivatives.information, free)
            guess = root @ (full.parameters @ full.derivatives.information @ root)
            if (found := maximise(self, guess, free, SETTLED_DEVIANCE)).converged:
                return found
        return maximise(self, free @ (self.start @ free), free, SETTLED_DEVIANCE)

    @cached_property
    def batches(self) -> Chunks[Iterable[Batch]]:
        return self.sample.pieces.map(partial(_Batches, self.solution.kept, self.basis))


@dataclass(frozen=True, eq=False)
class _Batches:
    """One piece of the data in the orthonormal columns, without its rows of no weight."""

    kept: Array
    basis: Array
    cases: CategoryCases

    def __iter__(self) -> Iterator[Batch]:
        is_small = len(self.cases.frame) * len(self.kept) <= _KEPT_ENTRIES
        return iter(self._all) if is_small else self._made()

    @cached_property
    def _all(self) -> list[Batch]:
        return list(self._made())

    def _made(self) -> Iterator[Batch]:
        for _, batch in batches_of(self.cases, self.kept):
            if not (counted := batch.weights > 0).all():
                batch = Batch._make(None if each is None else each[..., counted] for each in batch)
            if len(batch.weights):
                yield batch._replace(columns=np.ascontiguousarray(times(batch.columns.T, self.basis).T))


def batches_of(cases: CategoryCases, kept: Array) -> Iterator[tuple[Array | slice, Batch]]:
    """The rows a few at a time, with the design's own `kept` columns, and the positions of those rows."""
    weights = cases.weights
    offset = offsets_of(cases.rows)
    for positions, matrix in cases.rows.dense():
        columns = matrix.T if len(kept) == matrix.shape[1] else matrix.T[kept]
        own_offset = None if offset is None else offset[:, positions]
        yield positions, Batch(columns, cases.outcome[..., positions], own_offset, weights[positions])


@ieee
def _derivatives(model: CategoryModel, parameters: Array, batches: Iterable[Batch]) -> LikelihoodSums:
    nothing = LikelihoodSums(0.0, np.zeros(len(parameters)), np.zeros((len(parameters), len(parameters))))
    return reduce(add, (model.derivatives(parameters, batch) for batch in batches), nothing)


@ieee
def _movements(model: CategoryModel, direction: Array, batches: Iterable[Batch]) -> Movements:
    gains = (model.gains(direction, batch) for batch in batches)
    return reduce(_further, (Movements(each.max(), -each.min()) for each in gains), Movements(0, 0))


def _further(first: Movements, second: Movements) -> Movements:
    return Movements(max(first.toward, second.toward), max(first.away, second.away))


def _offset_products(batches: Iterable[Batch]) -> Array | float:
    """Sum the weighted products of the offsets and the columns, to regress the one on the other."""
    return sum(times(batch.offset * batch.weights, batch.columns.T) for batch in batches if batch.offset is not None)
