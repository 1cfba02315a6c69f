"""Covariance matrices that allow for unequal variances, clusters or autocorrelation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, unwrap
from lmpy.fitting.side_models import row_labels
from lmpy.inference.clusters import clustered_covariance
from lmpy.inference.coefficients import labelled_square
from lmpy.inference.leverage import leverages, orthonormal_rows
from lmpy.inference.scores import basis_of, bread_of, pulls, robust_turn, with_scores
from lmpy.linalg.products import cross_products, inner, times
from lmpy.linalg.solve import Solution
from lmpy.models.rlm.fit import RlmCases, RlmFit
from lmpy.validation import one_of, true_or_false, whole_number

#: The power of 1 - leverage that divides a squared residual, given the leverage relative to the average.
_DISCOUNTS: dict[str, Callable[[Array], Any]] = {
    "HC0": lambda relative: 0,
    "HC1": lambda relative: 0,
    "HC2": lambda relative: 1,
    "HC3": lambda relative: 2,
    "HC4": lambda relative: np.minimum(4, relative),
    "HC4m": lambda relative: np.minimum(1, relative) + np.minimum(1.5, relative),
}


@ieee
def vcov_hc(
    fit: FittedModel, type: Literal["HC0", "HC1", "HC2", "HC3", "HC4", "HC4m", "HC", "const"] = "HC3"
) -> pd.DataFrame:
    """sandwich's `vcovHC` of an lm, glm or rlm `fit`, for errors of unequal variance.

    `type` is HC0, HC1, HC2, HC3, HC4 or HC4m; or const, for least squares' own matrix.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> (vcov_hc(fit, "HC1").to_numpy().diagonal() ** 0.5).round(4).tolist()
    [2.0367, 0.6512, 0.007]
    """
    kind = one_of("type", type, [*_DISCOUNTS, "HC", "const"])
    kind = "HC0" if kind == "HC" else kind
    if kind == "const":
        estimates = unwrap(fit, 'vcov_hc(type="const")').estimates
        return labelled_square(estimates, estimates.covariance)
    model = with_scores(fit, "vcov_hc")
    bread, turn = bread_of(model), robust_turn(model)
    matrix = total(model.pieces, partial(_heteroscedastic, model.solution, bread, kind, model.n, turn))
    if np.isnan(matrix).any():
        warn(f"{kind} covariances are NaN because a row has leverage 1; use HC0 or HC1, or drop that row")
    return labelled_square(model.estimates, matrix * (model.n / model.df_residual if kind == "HC1" else 1))


def _heteroscedastic(solution: Solution, bread: Array, kind: str, n: int, turn: Array | None, cases: Cases) -> Array:
    products, roots, residuals = np.zeros((solution.rank, solution.rank)), cases.root_weights, pulls(cases)
    robustness = np.sqrt(cases.robustness_weights)[:, None] if isinstance(cases, RlmCases) else roots
    for positions, matrix in cases.rows.dense():
        basis, sizes = orthonormal_rows(solution, matrix, roots[positions]), residuals[positions]
        if kind not in ("HC0", "HC1"):
            hat = leverages(solution, basis if turn is None else times(basis, turn) * robustness[positions])
            sizes = sizes / np.where(hat < 1, 1 - hat, np.nan) ** (_DISCOUNTS[kind](hat * n / solution.rank) / 2)
        basis *= sizes[:, None]
        products += cross_products(times(basis, bread))
    return products


@ieee
def vcov_cl(
    fit: FittedModel, cluster: Any, *, type: Literal["HC0", "HC1", "HC2", "HC3"] | None = None, cadjust: bool = True
) -> pd.DataFrame:
    """sandwich's `vcovCL` of an lm, glm or rlm `fit`, for errors that are correlated within clusters.

    `cluster` is a formula such as "~ firm + year", or labels for the rows of the data: a Series, array or frame.
    `type` is by default HC1 for `lm` and HC0 for other fits; HC2 and HC3 do better with few clusters. `cadjust`
    applies G / (G - 1) for G clusters.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> vcov_cl(fit, "~ cyl").shape
    (3, 3)
    """
    model = with_scores(fit, "vcov_cl")
    default = "HC1" if model.request.function == "lm" else "HC0"
    kind = one_of("type", default if type is None else type, ("HC0", "HC1", "HC2", "HC3"))
    if isinstance(model, RlmFit) and kind in ("HC2", "HC3"):
        raise LmpyError("clustered HC2/HC3 are only applicable to (generalized) linear regression models, not an rlm")
    labels = row_labels(model, cluster, "cluster", "vcov_cl")
    ways = [codes for each in labels for codes in np.atleast_2d(each.used.data.T)]
    if not 1 <= len(ways) <= 8:
        raise LmpyError("'cluster' must name between one and eight variables")
    adjusts = true_or_false("cadjust", cadjust)
    return labelled_square(model.estimates, clustered_covariance(model, model.cases("vcov_cl"), ways, kind, adjusts))


@ieee
def newey_west(
    fit: FittedModel, lag: int | None = None, *, prewhite: bool = True, adjust: bool = False
) -> pd.DataFrame:
    """sandwich's `NeweyWest` of a `fit`, for errors that are autocorrelated in row order and of unequal variance.

    Without `lag`, it is chosen by Newey and West's (1994) rule. `prewhite` first takes out a VAR(1) model,
    and `adjust` multiplies by n / (n - k).

    >>> newey_west(lm("Employed ~ GNP", dataset("longley")), lag=2).shape
    (2, 2)
    """
    model = with_scores(fit, "newey_west")
    cases = model.cases("newey_west")
    # In units of the largest, so that the products of scores neither overflow nor underflow.
    unit = np.abs(pulled := pulls(cases)).max() or 1
    scores = basis_of(model.solution, cases, pulled / unit)
    recolour: Array = np.eye(model.rank)
    if true_or_false("prewhite", prewhite):
        values, vectors = np.linalg.eigh(cross_products(earlier := np.asfortranarray(scores[:-1])))
        if not values[0] > 1e-14 * values[-1] or len(scores) <= model.rank + 1:
            raise LmpyError(
                "VAR(1) prewhitening of estimating functions failed: they are collinear; use prewhite=False"
            )
        transition = (vectors / values) @ (vectors.T @ times(earlier.T, scores[1:]))
        scores, recolour = scores[1:] - times(earlier, transition), np.linalg.inv(recolour - transition.T)
    lags = _automatic_lag(model, scores, prewhite) if lag is None else whole_number("lag", lag, 0)
    factor = model.n / model.df_residual if true_or_false("adjust", adjust) else 1
    moves = times(scores, recolour.T @ bread_of(model) * unit)
    return labelled_square(model.estimates, _bartlett_products(moves, lags) * factor)


def _automatic_lag(fit: Fit, scores: Array, prewhitened: bool) -> int:
    slopes = np.array([name != INTERCEPT or fit.rank == 1 for name in fit.estimates.kept_names], float)
    series = times(scores, fit.solution.triangle @ slopes[:, None])[:, 0]
    series /= np.abs(series).max()
    lags = np.arange(1, int((3 if prewhitened else 4) * (fit.n / 100) ** (2 / 9)) + 1)
    products = np.array([inner(series[:-k], series[k:]) for k in lags])
    ratio = 2 * (lags @ products) / (inner(series, series) + 2 * products.sum())
    return int(np.nan_to_num(1.1447 * (ratio**2 * fit.n) ** (1 / 3)))


def _bartlett_products(scores: Array, lags: int) -> Array:
    """Rows k apart share lags + 1 - k windows of lags + 1 rows, so the windows' sums carry Bartlett's weights."""
    width = min(lags + 1, len(scores))
    running = np.zeros((scores.shape[1], len(scores) + 2 * width - 1))
    np.cumsum(scores.T, axis=1, out=running[:, width : width + len(scores)])
    running[:, width + len(scores) :] = whole = running[:, width + len(scores) - 1, None].copy()
    sums = running[:, width:] - running[:, :-width]
    # Longer windows than the series only add more that hold all of it.
    products: Array = (cross_products(sums.T) + (lags + 1 - width) * (whole @ whole.T)) / (lags + 1)
    return products
