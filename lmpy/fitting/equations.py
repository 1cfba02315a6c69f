"""A fit's estimating equations: each row's share of them, and the bread that makes a sandwich covariance of those."""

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
    #: A row for each of them, and a column for each kept coefficient. Rows of weight zero have zeros.
    values: Array
    leverages: Array | None = None


@dataclass(frozen=True, eq=False)
class EstimatingEquations(ABC):
    """It holds no rows, so it can be sent to every partition."""

    #: `scores.values @ bread` is each row's first-order effect on the coefficients. A kind may make its scores in any
    #: basis, as long as the bread undoes that.
    bread: Array

    @abstractmethod
    def scores(self, cases: Cases, with_leverages: bool = False) -> Iterator[Scores]:
        """A few rows at a time. A kind that has no leverages refuses to give them."""

    def all_scores(self, cases: Cases) -> Array:
        """Of the rows of positive weight, in their order."""
        matrix = np.empty((len(cases.frame), len(self.bread)), order="F")
        for some in self.scores(cases):
            matrix[some.positions] = some.values
        return cases.of_counted(matrix)

    def cluster_sums(self, cases: Cases) -> Callable[[Array], Array]:
        """A function from a cluster number for each row of positive weight to each cluster's summed scores."""
        columns = self.all_scores(cases).T
        return lambda clusters: _sums_by(clusters, columns)

    def in_own_units(self, weights: Array) -> Array:
        """Weights on the coefficients' own estimating functions, as weights on the scores."""
        return weights


def _sums_by(clusters: Array, columns: Array) -> Array:
    return np.array([np.bincount(clusters, column) for column in columns]).T


@dataclass(frozen=True, eq=False)
class NormalEquations(EstimatingEquations):
    """Those of a weighted least-squares step: each weighted row of the design, times a residual.

    Scores are made in the design's orthonormal basis, where they are well conditioned. The bread takes them to the
    coefficients before they are squared, so that a small variance is not left as the difference of large ones.
    """

    solution: Solution

    def residuals(self, cases: Cases) -> Array:
        """What each weighted row of the design is multiplied by."""
        return cases.weighted_residuals

    def leverages(self, cases: Cases, positions: Array | slice, basis: Array) -> Array:
        """Of the rows at these positions, from their rows of the orthonormal basis."""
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
        """The rows are summed first, since there are far fewer sums than rows to take to the orthonormal basis."""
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
    """The weighted design's orthonormal basis on the rows of positive weight, with each row times its multiple."""
    basis = np.empty((len(cases.frame), solution.rank), order="F")
    multiples = multiples * cases.root_weights
    for positions, matrix in cases.rows.dense():
        basis[positions] = orthonormal_rows(solution, matrix, multiples[positions])
    return cases.of_counted(basis)
