"""Each row's share of a fit's estimating equations, and the sandwich that turns their spread into covariances.

The meat is built in the design's orthonormal basis, where it is well conditioned. For least squares and a glm the bread
is then the triangle's inverse.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import total
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.robust import PSI, RlmCases, RlmFit
from lmpy.inference.coefficients import labelled_square
from lmpy.inference.leverage import orthonormal_rows
from lmpy.linalg.solve import Solution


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


def sandwich(fit: Fit, meat: Array) -> pd.DataFrame:
    bread = fit.solution.inverse
    if isinstance(fit, RlmFit):
        root = inverse_root(fit, _steepness)
        bread = bread @ root @ root.T
    matrix = bread @ meat @ bread.T
    return labelled_square(fit.estimates, (matrix + matrix.T) / 2)


def _steepness(cases: RlmCases) -> Array:
    """As in R, a psi that falls again counts by the size of its slope."""
    return np.abs(PSI[cases.psi].slope(cases.sizes))


def inverse_root(fit: RlmFit, weights_of: Callable[[RlmCases], Array]) -> Array:
    """What makes the basis orthonormal again under further weights."""
    values, vectors = np.linalg.eigh(total(fit.pieces, partial(_products, fit.solution, weights_of)))
    if not values[0] > 1e-10:
        raise LmpyError("this rlm has no robust covariances: all the rows that determine some coefficient are outliers")
    root: Array = vectors / np.sqrt(values)
    return root


def _products(solution: Solution, weights_of: Callable[[RlmCases], Array], cases: RlmCases) -> Array:
    basis = basis_of(solution, cases, np.sqrt(weights_of(cases)))
    return basis.T @ basis
