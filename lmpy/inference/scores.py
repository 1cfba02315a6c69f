"""Each row's share of a fit's estimating equations, and the sandwich that turns their spread into covariances.

Scores are made in the design's orthonormal basis, where they are well conditioned. The bread takes them to the
coefficients before they are squared, so that a small variance is not left as the difference of large ones.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np

from lmpy.arrays import Array
from lmpy.data.chunks import total
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.leverage import orthonormal_rows
from lmpy.linalg.products import cross_products
from lmpy.linalg.solve import Solution
from lmpy.models.rlm.fit import PSI, RlmCases, RlmFit


def with_scores(model: FittedModel, purpose: str) -> Fit:
    fit = unwrap(model, purpose, Trait.SCORES)
    if fit.df_residual == 0 or fit.rank == 0:
        raise LmpyError(f"{purpose} needs coefficients and residual degrees of freedom")
    if not np.isfinite(fit.estimates.values).all():
        raise LmpyError(f"{purpose} needs finite coefficients, and one overflows; rescale the variables")
    fit.rows(purpose)
    return fit


def pulls(cases: Cases) -> Array:
    """What each row of the weighted design is multiplied by in the estimating equations."""
    if isinstance(cases, RlmCases):
        pulled: Array = cases.weighted_residuals * PSI[cases.psi].weight(cases.sizes)
        return pulled
    return cases.weighted_residuals


def basis_of(solution: Solution, cases: Cases, multiples: Array) -> Array:
    """The weighted design's orthonormal basis on the rows that count, with each row times its multiple."""
    basis, multiples = np.empty((len(cases.frame), solution.rank), order="F"), multiples * cases.root_weights
    for positions, matrix in cases.rows.dense():
        basis[positions] = orthonormal_rows(solution, matrix, multiples[positions])
    return basis if cases.rows.weights is None or cases.counted.all() else basis[cases.counted]


def bread_of(fit: Fit) -> Array:
    """Scores in the orthonormal basis, times this, are their rows' pulls on the coefficients."""
    if not isinstance(fit, RlmFit):
        return fit.solution.inverse.T
    root = _inverse_root(fit, _steepness)
    bread: Array = root @ root.T @ fit.solution.inverse.T
    return bread


def _steepness(cases: RlmCases) -> Array:
    """As in R, a psi that falls again counts by the size of its slope."""
    return np.abs(PSI[cases.psi].slope(cases.sizes))


def robust_turn(fit: Fit) -> Array | None:
    """As in R, an rlm's leverages are those of its last step. This makes the basis orthonormal under those weights."""
    return _inverse_root(fit, attrgetter("robustness_weights")) if isinstance(fit, RlmFit) else None


def _inverse_root(fit: RlmFit, weights_of: Callable[[RlmCases], Array]) -> Array:
    """What makes the basis orthonormal again under further weights."""
    values, vectors = np.linalg.eigh(total(fit.pieces, partial(_products, fit.solution, weights_of)))
    if not values[0] > 1e-10:
        raise LmpyError(
            "this rlm has no leverages or robust covariances: all the rows that determine some coefficient are outliers"
        )
    root: Array = vectors / np.sqrt(values)
    return root


def _products(solution: Solution, weights_of: Callable[[RlmCases], Array], cases: RlmCases) -> Array:
    basis = basis_of(solution, cases, np.sqrt(weights_of(cases)))
    return cross_products(basis)
