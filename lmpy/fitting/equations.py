"""The estimating functions (scores) of a fit, and the bread that turns them into a sandwich covariance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.fitting.cases import Cases
from lmpy.linalg.solve import Solution, leverages, orthonormal_rows


class Scores(NamedTuple):
    """The estimating functions of some rows."""

    positions: Array | slice
    #: A row for each of these rows, and a column for each kept coefficient. Rows of weight zero have zeros.
    values: Array
    leverages: Array | None = None


@dataclass(frozen=True, eq=False)
class EstimatingEquations(ABC):
    """How a kind of model computes its scores. This holds no rows, so it can be sent to every partition."""

    #: `scores.values @ bread` is each row's first-order effect on the coefficients. A kind may make its scores in any
    #: basis, as long as the bread undoes that.
    bread: Array

    @abstractmethod
    def scores(self, cases: Cases, with_leverages: bool = False) -> Iterator[Scores]:
        """Yield the scores, a few rows at a time. A kind that has no leverages refuses `with_leverages`."""

    def all_scores(self, cases: Cases) -> Array:
        """Return the scores of the rows of positive weight, in their order."""
        matrix = np.empty((len(cases.frame), len(self.bread)), order="F")
        for some in self.scores(cases):
            matrix[some.positions] = some.values
        return cases.of_counted(matrix)

    def cluster_sums(self, cases: Cases) -> Callable[[Array], Array]:
        """Return a function that sums the scores by cluster, given a cluster number for each row of positive weight."""
        columns = self.all_scores(cases).T
        return lambda clusters: _sums_by(clusters, columns)

    def in_own_units(self, weights: Array) -> Array:
        """Convert a linear combination of the coefficients' estimating functions to the basis that `scores` uses."""
        return weights


def _sums_by(clusters: Array, columns: Array) -> Array:
    return np.array([np.bincount(clusters, column) for column in columns]).T


@dataclass(frozen=True, eq=False)
class NormalEquations(EstimatingEquations):
    """The equations of weighted least squares, whose scores are each weighted design row times its residual.

    Scores are computed in the design's orthonormal basis, where they are well conditioned. They are multiplied by the
    bread before they are squared, so that a small variance is not left as the difference of large ones.
    """

    solution: Solution

    def residuals(self, cases: Cases) -> Array:
        """What each weighted row of the design is multiplied by."""
        return cases.weighted_residuals

    def leverages(self, cases: Cases, positions: Array | slice, basis: Array) -> Array:
        """Return the leverages of the rows at these positions, from their rows of the orthonormal basis."""
        return leverages(self.solution, basis)

    def scores(self, cases: Cases, with_leverages: bool = False) -> Iterator[Scores]:
        root_weights = cases.root_weights
        residuals = self.residuals(cases)
        for positions, matrix in cases.rows.dense():
            basis = orthonormal_rows(self.solution, matrix, root_weights[positions])
            hat = self.leverages(cases, positions, basis) if with_leverages else None
            basis *= residuals[positions, None]
            yield Scores(positions, basis, hat)

    def hat_values(self, cases: Cases) -> Array:
        hat = np.empty(len(cases.frame))
        root_weights = cases.root_weights
        for positions, matrix in cases.rows.dense():
            basis = orthonormal_rows(self.solution, matrix, root_weights[positions])
            hat[positions] = self.leverages(cases, positions, basis)
        return hat

    def cluster_sums(self, cases: Cases) -> Callable[[Array], Array]:
        """Sum first and change basis afterwards, since there are far fewer clusters than rows."""
        scores = cases.rows.matrix()
        scores *= (self.residuals(cases) * cases.root_weights)[:, None]
        columns = scores.T if cases.rows.weights is None else scores.T.compress(cases.counted, axis=1)

        def sums(clusters: Array) -> Array:
            summed = _sums_by(clusters, columns)
            return orthonormal_rows(self.solution, summed, np.ones(len(summed)))

        return sums

    def in_own_units(self, weights: Array) -> Array:
        return self.solution.triangle @ weights


def basis_of(solution: Solution, cases: Cases, multiples: Array) -> Array:
    """Return Q of the weighted design on the rows of positive weight, with each row times its entry of `multiples`."""
    basis = np.empty((len(cases.frame), solution.rank), order="F")
    multiples = multiples * cases.root_weights
    for positions, matrix in cases.rows.dense():
        basis[positions] = orthonormal_rows(solution, matrix, multiples[positions])
    return cases.of_counted(basis)
