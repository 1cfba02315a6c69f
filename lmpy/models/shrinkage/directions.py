"""Ridge and component regression both shrink least squares along the predictors' principal directions.

One singular value decomposition of the centred triangle serves every penalty and every number of components.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.errors import LmpyError, listing
from lmpy.linalg.solve import norm
from lmpy.linalg.triangle import column_norms

#: A column is constant when centring leaves less than this share of its length.
_CONSTANT = 1e-13


def centred_predictors(triangle: Array, first: int) -> Array:
    """The QR triangle of the centred predictors, cut from that of [design | response]. A constant one is zero.

    `first` is 1 if the design starts with an intercept, and else 0.
    """
    centred = triangle[first:, first:-1]
    return np.where(column_norms(centred) > _CONSTANT * column_norms(triangle[:, first:-1]), centred, 0)


def numerical_rank(singular_values: Array, longer_side: int) -> int:
    """Count a matrix's singular values, given largest first, that stand above its rounding errors."""
    return int((singular_values > longer_side * np.finfo(float).eps * singular_values[0]).sum())


@dataclass(frozen=True, eq=False)
class Directions:
    """The singular value decomposition of the centred and scaled predictors, and the response's projection on it."""

    #: The means of the predictors and then of the response. None without an intercept.
    means: Array | None
    #: What each predictor was divided by.
    scales: Array
    #: For each direction in which the predictors vary: its singular value, its loadings and the response's effect.
    singular_values: Array
    loadings: Array
    effects: Array
    #: The norm of the least-squares residuals.
    residual_norm: np.float64

    @staticmethod
    @ieee
    def of(design: Design, triangle: Array, rows: int, scaled: bool) -> Directions:
        """Decompose the QR triangle of [design | response]. If `scaled`, each predictor gets a mean square of one."""
        first = int(design.terms.intercept)
        if len(triangle) <= first:
            raise LmpyError("the predictors do not vary: there is only one row")
        centred = centred_predictors(triangle, first)
        response = triangle[first:, -1]
        norms = column_norms(centred)
        if scaled and not norms.all():
            names = listing(f"'{design.names[first + j]}'" for j in np.flatnonzero(norms == 0))
            raise LmpyError(f"cannot rescale a constant/zero column to unit variance: {names}; leave it out")
        scales = norms / np.sqrt(rows) if scaled else np.ones(len(norms))
        left, singular_values, right, _ = lapack.dgesdd(centred / scales, full_matrices=False)
        count = min(rows - first, numerical_rank(singular_values, max(rows, len(norms))))
        effects = response @ left[:, :count]
        means = triangle[0, 1:] / triangle[0, 0] if first else None
        residual_norm = norm(response - left[:, :count] @ effects)
        return Directions(means, scales, singular_values[:count], right[:count].T, effects, residual_norm)

    @ieee
    def slopes(self, shrinkage: Array) -> Array:
        """Return the scaled predictors' slopes for each row of `shrinkage`, which has a factor for each direction."""
        slopes: Array = (shrinkage * (self.effects / self.singular_values)) @ self.loadings.T
        return slopes

    @ieee
    def coefficients(self, shrinkage: Array) -> Array:
        """Return the intercept, if there is one, and the slopes in the variables' own units."""
        slopes: Array = self.slopes(shrinkage) / self.scales
        return slopes if self.means is None else np.column_stack([self.means[-1] - slopes @ self.means[:-1], slopes])

    @ieee
    def under_penalties(self, lambdas: Sequence[float] | Array) -> Array:
        """Return ridge regression's shrinkage factors d² / (d² + λ), with a row for each penalty."""
        return 1 / (1 + np.array(lambdas)[:, None] / self.singular_values**2)

    def leading(self) -> Array:
        """Return the shrinkage factors, 1 or 0, of regression on the first component, the first two, and so on."""
        return np.tri(len(self.singular_values))
