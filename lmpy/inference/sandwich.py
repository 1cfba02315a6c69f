"""Covariance matrices that allow for unequal variances, clusters or autocorrelation.

The meat is built in the design's orthonormal basis, where it is well conditioned. The bread is then R's inverse.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_array
from lmpy.data.chunks import total
from lmpy.data.columns import to_value
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.side_models import side_frame, side_terms
from lmpy.inference.coefficients import labelled_square
from lmpy.inference.leverage import leverages, orthonormal_rows
from lmpy.linalg.solve import Solution
from lmpy.validation import one_of, whole_number

#: The power of 1 - leverage that divides a squared residual, given the leverage relative to the average.
_DISCOUNTS: dict[str, Callable[[Array], Any]] = {
    "HC0": lambda relative: 0,
    "HC1": lambda relative: 0,
    "HC2": lambda relative: 1,
    "HC3": lambda relative: 2,
    "HC4": lambda relative: np.minimum(4, relative),
    "HC4m": lambda relative: np.minimum(1, relative) + np.minimum(1.5, relative),
}


def _sandwich(fit: Fit, meat: Array) -> pd.DataFrame:
    matrix = fit.solution.inverse @ meat @ fit.solution.inverse.T
    return labelled_square(fit.estimates, (matrix + matrix.T) / 2)


def _with_residuals(model: FittedModel, purpose: str) -> Fit:
    fit = unwrap(model, purpose, Trait.SCORES)
    if fit.df_residual == 0 or fit.rank == 0:
        raise LmpyError(f"{purpose} needs coefficients and residual degrees of freedom")
    return fit


@ieee
def vcov_hc(
    fit: FittedModel, type: Literal["HC0", "HC1", "HC2", "HC3", "HC4", "HC4m", "HC", "const"] = "HC3"
) -> pd.DataFrame:
    """sandwich's `vcovHC`, for errors of unequal variance. `type` is HC0, HC1, HC2, HC3, HC4, HC4m or const.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> (vcov_hc(fit, "HC1").to_numpy().diagonal() ** 0.5).round(4).tolist()
    [2.0367, 0.6512, 0.007]
    """
    model, kind = (
        _with_residuals(fit, "vcov_hc"),
        one_of("type", "HC0" if type == "HC" else type, [*_DISCOUNTS, "const"]),
    )
    if kind == "const":
        return labelled_square(model.estimates, model.estimates.covariance)
    meat = total(model.rows("vcov_hc"), partial(_heteroscedastic_meat, model.solution, kind, model.n))
    if np.isnan(meat).any():
        warn(f"{kind} covariances are NaN because a row has leverage 1; use HC0 or HC1, or drop that row")
    return _sandwich(model, meat * (model.n / model.df_residual if kind == "HC1" else 1))


def _heteroscedastic_meat(solution: Solution, kind: str, n: int, cases: Cases) -> Array:
    meat, roots, residuals = np.zeros((solution.rank, solution.rank)), cases.root_weights, cases.weighted_residuals
    for positions, matrix in cases.rows.dense():
        basis = orthonormal_rows(solution, matrix, roots[positions])
        hat = leverages(solution, basis)
        discount = np.where(hat < 1, 1 - hat, np.nan) ** (_DISCOUNTS[kind](hat * n / solution.rank) / 2)
        scores = basis * (residuals[positions] / discount)[:, None]
        meat += scores.T @ scores
    return meat


def _scores(fit: Fit, cases: Cases) -> Array:
    basis = orthonormal_rows(fit.solution, cases.rows.matrix(), cases.root_weights)
    scores: Array = (basis * cases.weighted_residuals[:, None])[cases.counted]
    return scores


@ieee
def vcov_cl(fit: FittedModel, cluster: Any, *, type: str = "HC1", cadjust: bool = True) -> pd.DataFrame:
    """sandwich's `vcovCL`, for errors that are correlated within clusters.

    `cluster` is a formula such as "~ firm + year", or labels for the rows of the data: a Series, array or frame.
    `type` is HC1 or HC0, and `cadjust` applies G / (G - 1) for G clusters.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> vcov_cl(fit, "~ cyl").shape
    (3, 3)
    """
    model, kind = _with_residuals(fit, "vcov_cl"), one_of("type", type, ("HC1", "HC0"))
    cases = model.cases("vcov_cl")
    ways = [codes[cases.counted] for codes in _cluster_codes(model, cases, cluster)]
    if not 1 <= len(ways) <= 8:
        raise LmpyError("'cluster' must name between one and eight variables")
    scores, meat = pd.DataFrame(_scores(model, cases)), np.zeros((model.rank, model.rank))
    for size in range(1, len(ways) + 1):
        for crossed in itertools.combinations(ways, size):
            sums = scores.groupby(list(crossed), sort=False).sum().to_numpy()
            if len(sums) < 2:
                raise LmpyError("clustered errors need at least 2 clusters")
            meat -= (-1) ** size * (len(sums) / (len(sums) - 1) if cadjust else 1) * (sums.T @ sums)
    return _sandwich(model, meat * ((model.n - 1) / model.df_residual if kind == "HC1" else 1))


def _cluster_codes(fit: Fit, cases: Cases, cluster: Any) -> list[Array]:
    scope = fit.request.scope
    if isinstance(cluster, str):
        request, terms = side_terms(fit.request, cluster if "~" in cluster else f"~ {cluster}")
        scope, variables = request.scope, terms.variables
    elif isinstance(cluster, pd.DataFrame) or np.ndim(cluster) == 2:
        frame = cluster if isinstance(cluster, pd.DataFrame) else None
        columns = np.asarray(cluster).T if frame is None else [column for _, column in frame.items()]
        return [codes for column in columns for codes in _cluster_codes(fit, cases, column)]
    elif len(cases.frame) < len(scope.data) and _is_for_used_rows(cases, cluster):
        labels = to_value(cluster, "cluster")
        if labels.missing.any():
            raise LmpyError("cannot handle NAs in 'cluster'")
        return [labels.data]
    else:
        scope, node = with_array(scope, "cluster", cluster)
        variables = (node,)
    frame = side_frame(fit, scope, variables, "vcov_cl").template
    return [codes for variable in variables for codes in np.atleast_2d(frame[variable].data.T)]


def _is_for_used_rows(cases: Cases, labels: Any) -> bool:
    return (
        labels.index.equals(cases.frame.index) if isinstance(labels, pd.Series) else np.size(labels) == len(cases.frame)
    )


@ieee
def newey_west(
    fit: FittedModel, lag: int | None = None, *, prewhite: bool = True, adjust: bool = False
) -> pd.DataFrame:
    """sandwich's `NeweyWest`, for errors that are autocorrelated in row order and of unequal variance.

    Without `lag`, it is chosen by Newey and West's (1994) rule. `prewhite` first takes out a VAR(1) model,
    and `adjust` multiplies by n / (n - k).

    >>> newey_west(lm("Employed ~ GNP", dataset("longley")), lag=2).shape
    (2, 2)
    """
    model = _with_residuals(fit, "newey_west")
    scores = _scores(model, model.cases("newey_west"))
    recolour: Array = np.eye(model.rank)
    if one_of("prewhite", prewhite, (True, False)):
        transition, _, rank, _ = np.linalg.lstsq(scores[:-1], scores[1:], rcond=1e-10)
        if rank < model.rank or len(scores) <= model.rank + 1:
            raise LmpyError(
                "VAR(1) prewhitening of estimating functions failed: they are collinear; use prewhite=False"
            )
        scores, recolour = scores[1:] - scores[:-1] @ transition, np.linalg.inv(np.eye(model.rank) - transition.T)
    lags = _automatic_lag(model, scores, prewhite) if lag is None else whole_number("lag", lag, 0)
    meat = scores.T @ scores
    for k in range(1, min(lags + 1, len(scores))):
        cross = scores[:-k].T @ scores[k:]
        meat += (1 - k / (lags + 1)) * (cross + cross.T)
    return _sandwich(model, recolour @ meat @ recolour.T * (model.n / model.df_residual if adjust else 1))


def _automatic_lag(fit: Fit, scores: Array, prewhitened: bool) -> int:
    slopes = np.array([name != INTERCEPT or fit.rank == 1 for name in fit.estimates.kept_names], float)
    series = scores @ (fit.solution.triangle @ slopes)
    lags = np.arange(1, int((3 if prewhitened else 4) * (fit.n / 100) ** (2 / 9)) + 1)
    products = np.array([series[:-k] @ series[k:] for k in lags])
    ratio = 2 * (lags @ products) / (series @ series + 2 * products.sum())
    return int(np.nan_to_num(1.1447 * (ratio**2 * fit.n) ** (1 / 3)))
