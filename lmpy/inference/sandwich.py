"""Covariance matrices that allow for unequal variances, clusters or autocorrelation."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import EstimatingEquations, basis_of
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.side_models import row_labels
from lmpy.inference.coefficients import labelled_square
from lmpy.linalg.products import cross_products, inner, times
from lmpy.validation import one_of, true_or_false, whole_number

# Each squared residual is divided by this power of 1 - leverage. The argument is the leverage over its average.
_LEVERAGE_POWERS: dict[str, Callable[[Array], Any]] = {
    "HC2": lambda relative: 1,
    "HC3": lambda relative: 2,
    "HC4": lambda relative: np.minimum(4, relative),
    "HC4m": lambda relative: np.minimum(1, relative) + np.minimum(1.5, relative),
}


@ieee
def vcov_hc(
    fit: FittedModel, type: Literal["HC0", "HC1", "HC2", "HC3", "HC4", "HC4m", "HC", "const"] | None = None
) -> pd.DataFrame:
    """sandwich's `vcovHC` of a `fit`, for errors of unequal variance.

    `type` is HC0, HC1, HC2, HC3, HC4 or HC4m; or const, for least squares' own matrix. The default is HC3, or HC0 for
    a model without leverages, such as `polr`.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> (vcov_hc(fit, "HC1").to_numpy().diagonal() ** 0.5).round(4).tolist()
    [2.0367, 0.6512, 0.007]
    """
    default = unwrap(fit, "vcov_hc", Trait.SCORES).hc_type
    kind = one_of("type", default if type is None else type, ["HC0", "HC1", *_LEVERAGE_POWERS, "HC", "const"])
    kind = "HC0" if kind == "HC" else kind
    if kind == "const":
        estimates = unwrap(fit, 'vcov_hc(type="const")', Trait.LEAST_SQUARES).estimates
        return labelled_square(estimates, estimates.covariance)
    model = _fit_with_scores(fit, "vcov_hc")
    matrix = total(model.pieces, partial(_heteroscedastic, model.estimating_equations(), kind, model.n))
    if np.isnan(matrix).any():
        warn(f"{kind} covariances are NaN because a row has leverage 1; use HC0 or HC1, or drop that row")
    return labelled_square(model.estimates, matrix * (model.n / model.df_residual if kind == "HC1" else 1))


def _fit_with_scores(model: FittedModel, purpose: str) -> Fit:
    fit = unwrap(model, purpose, Trait.SCORES)
    if fit.df_residual == 0 or fit.rank == 0:
        raise LmpyError(f"{purpose} needs coefficients and residual degrees of freedom")
    if not np.isfinite(fit.estimates.values).all():
        raise LmpyError(f"{purpose} needs finite coefficients, and one overflows; rescale the variables")
    fit.rows(purpose)
    return fit


def _heteroscedastic(equations: EstimatingEquations, kind: str, n: int, cases: Cases) -> Array:
    """Return these rows' part of the HC covariance matrix."""
    rank = len(equations.bread)
    products = np.zeros((rank, rank))
    for _, scores, hat in equations.scores(cases, with_leverages=kind in _LEVERAGE_POWERS):
        if hat is not None:
            scores /= (np.where(hat < 1, 1 - hat, np.nan) ** (_LEVERAGE_POWERS[kind](hat * n / rank) / 2))[:, None]
        products += cross_products(times(scores, equations.bread))
    return products


@ieee
def vcov_cl(
    fit: FittedModel, cluster: Any, *, type: Literal["HC0", "HC1", "HC2", "HC3"] | None = None, cadjust: bool = True
) -> pd.DataFrame:
    """sandwich's `vcovCL` of a `fit`, for errors that are correlated within clusters.

    `cluster` is a formula such as "~ firm + year", or labels for the rows of the data: a Series, array or frame.
    `type` is by default HC1 for `lm` and HC0 for other fits; HC2 and HC3 do better with few clusters. `cadjust`
    applies G / (G - 1) for G clusters. The result's `attrs["clusters"]` is G: the least, with several ways.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> vcov_cl(fit, "~ cyl").shape
    (3, 3)
    """
    model = _fit_with_scores(fit, "vcov_cl")
    kind = one_of("type", model.cluster_type if type is None else type, ("HC0", "HC1", "HC2", "HC3"))
    if kind in ("HC2", "HC3") and not model.has_cluster_leverages:
        raise LmpyError(
            f"clustered HC2/HC3 are only applicable to (generalized) linear regression models, not {model.description}"
        )
    labels = row_labels(model, cluster, "cluster", "vcov_cl")
    clusterings = [codes for each in labels for codes in np.atleast_2d(each.used.data.T)]
    if not 1 <= len(clusterings) <= 8:
        raise LmpyError("'cluster' must name between one and eight variables")
    adjusts = true_or_false("cadjust", cadjust)
    cases = model.cases("vcov_cl")
    clusterings = [pd.factorize(cases.of_counted(codes))[0] for codes in clusterings]
    covariance = labelled_square(model.estimates, clustered_covariance(model, cases, clusterings, kind, adjusts))
    covariance.attrs["clusters"] = min(int(codes.max()) + 1 for codes in clusterings)
    return covariance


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
    model = _fit_with_scores(fit, "newey_west")
    equations = model.estimating_equations()
    scores = equations.all_scores(model.cases("newey_west"))
    # In units of the largest, so that the products of scores neither overflow nor underflow.
    unit = max(scores.max(), -scores.min()) or 1
    scores /= unit
    recolour: Array = np.eye(model.rank)
    if true_or_false("prewhite", prewhite):
        values, vectors = np.linalg.eigh(cross_products(earlier := np.asfortranarray(scores[:-1])))
        if not values[0] > 1e-14 * values[-1] or len(scores) <= model.rank + 1:
            raise LmpyError(
                "VAR(1) prewhitening of estimating functions failed: they are collinear; use prewhite=False"
            )
        transition = (vectors / values) @ (vectors.T @ times(earlier.T, scores[1:]))
        scores = scores[1:] - times(earlier, transition)
        recolour = np.linalg.inv(recolour - transition.T)
    lags = _automatic_lag(model, equations, scores, prewhite) if lag is None else whole_number("lag", lag, 0)
    factor = model.n / model.df_residual if true_or_false("adjust", adjust) else 1
    influences = times(scores, recolour.T @ equations.bread * unit)
    return labelled_square(model.estimates, _bartlett_products(influences, lags) * factor)


def _automatic_lag(fit: Fit, equations: EstimatingEquations, scores: Array, prewhitened: bool) -> int:
    """Choose the lag by Newey and West's (1994) rule, from the summed estimating functions of the slopes."""
    slopes = np.array([name != INTERCEPT or fit.rank == 1 for name in fit.estimates.kept_names], float)
    series = times(scores, equations.in_own_units(slopes[:, None]))[:, 0]
    series /= np.abs(series).max()
    lags = np.arange(1, int((3 if prewhitened else 4) * (fit.n / 100) ** (2 / 9)) + 1)
    products = np.array([inner(series[:-k], series[k:]) for k in lags])
    ratio = 2 * (lags @ products) / (inner(series, series) + 2 * products.sum())
    return int(np.nan_to_num(1.1447 * (ratio**2 * fit.n) ** (1 / 3)))


def _bartlett_products(scores: Array, lags: int) -> Array:
    """Sum the cross products of all rows up to `lags` apart, under Bartlett's weights.

    Two rows that are k apart lie together in lags + 1 - k windows of lags + 1 rows. So the cross products of the moving
    sums over such windows carry exactly those weights.
    """
    width = min(lags + 1, len(scores))
    running = np.zeros((scores.shape[1], len(scores) + 2 * width - 1))
    np.cumsum(scores.T, axis=1, out=running[:, width : width + len(scores)])
    running[:, width + len(scores) :] = whole = running[:, width + len(scores) - 1, None].copy()
    sums = running[:, width:] - running[:, :-width]
    # If the window is longer than the series, each further position of it holds the whole series.
    products: Array = (cross_products(sums.T) + (lags + 1 - width) * (whole @ whole.T)) / (lags + 1)
    return products


_ENTRIES_AT_ONCE = 1 << 18


def clustered_covariance(fit: Fit, cases: Cases, clusterings: Sequence[Array], kind: str, cadjust: bool) -> Array:
    """Return the multiway cluster-robust covariance (Cameron, Gelbach and Miller, 2011).

    Each of the `clusterings` numbers its clusters from 0. By inclusion and exclusion, the matrix of each clustering is
    added, that of each pair's intersection is subtracted, and so on.
    """
    matrix = np.zeros((fit.rank, fit.rank))
    equations = fit.estimating_equations()
    adjusted = kind in ("HC2", "HC3")
    sums_of: Callable[[Array], Any] = (
        _AdjustedSums(cast(QRFit, fit), cases, kind) if adjusted else equations.cluster_sums(cases)
    )
    for size in range(1, len(clusterings) + 1):
        for codes, *others in itertools.combinations(clusterings, size):
            for other in others:
                codes = pd.factorize(codes * (other.max() + 1) + other)[0]
            if (count := int(codes.max()) + 1) < 2:
                raise LmpyError("clustered errors need at least 2 clusters")
            # HC2 and HC3 have the cluster adjustment built in, so R takes it off again where it is not wanted.
            power = int(cadjust) - adjusted
            batches = sums_of(codes) if adjusted else [sums_of(codes)]
            influences = (times(sums, equations.bread) for sums in batches)
            matrix -= (-1) ** size * (count / (count - 1)) ** power * sum(map(cross_products, influences))
    return matrix * ((fit.n - 1) / fit.df_residual if kind == "HC1" else 1)


class _AdjustedSums:
    """Sums the scores by cluster for HC2 and HC3, with Bell and McCaffrey's (2002) adjustment.

    Each cluster's residuals are first multiplied by (I - H)^(-1/2) for HC2, or by (I - H)^(-1) for HC3. H = QQ' is the
    cluster's own block of the hat matrix. It has the same nonzero eigenvalues as Q'Q, so the smaller of the two is
    used.
    """

    def __init__(self, fit: QRFit, cases: Cases, kind: str) -> None:
        self._kind = kind
        self._cases = cases
        self._basis = np.ascontiguousarray(basis_of(fit.solution, cases, np.ones(1)))
        self._weights = cases.root_weights[cases.counted] ** 2
        # With weights, R applies the adjustment to the residuals times their weights, using the asymmetric hat matrix
        # X(X'WX)^-1 X'W.
        self._residuals = cases.weighted_residuals[cases.counted] * self._weights
        self._tolerance = min(1e-8, max(1e-12, 2e-14 * fit.solution.condition))

    def __call__(self, codes: Array) -> Iterator[Array]:
        """Yield the adjusted sums in batches of clusters of equal size, which numpy can decompose together."""
        sizes = np.bincount(codes)
        rank = self._basis.shape[1]
        order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes).tolist():
            firsts = starts[sizes == size]
            step = max(1, _ENTRIES_AT_ONCE // (size * rank))
            for start in range(0, len(firsts), step):
                yield self._sums(order[firsts[start : start + step, None] + np.arange(size)])

    def _sums(self, rows: Array) -> Array:
        basis = self._basis[rows]
        residuals = self._residuals[rows][:, :, None]
        transposed = basis.transpose(0, 2, 1)
        is_small = rows.shape[1] <= basis.shape[2]
        eigenvalues, vectors = np.linalg.eigh(basis @ transposed if is_small else transposed @ basis)
        complements = 1 - eigenvalues
        exact = self._exactly_fitted(complements, rows)
        # This is (complements ** -power - 1) / eigenvalues, in a form that is valid where an eigenvalue is zero.
        growth = np.where(exact, -1, 1 / (complements if self._kind == "HC3" else complements + np.sqrt(complements)))
        if is_small:
            added = vectors @ ((growth * eigenvalues)[:, :, None] * (vectors.transpose(0, 2, 1) @ residuals))
        else:
            added = basis @ (vectors @ (growth[:, :, None] * (vectors.transpose(0, 2, 1) @ (transposed @ residuals))))
        sums: Array = (transposed @ ((residuals + added) / self._weights[rows][:, :, None]))[:, :, 0]
        return sums

    def _exactly_fitted(self, complements: Array, rows: Array) -> Array:
        """Find the directions of leverage one. HC2 leaves them out, as Pustejovsky and Tipton (2018) do."""
        exact = complements < self._tolerance
        if exact.any():
            weights = self._weights[rows]
            refused = exact.any(axis=1) & (self._kind == "HC3" or np.ptp(weights, axis=1) > 1e-12 * weights[:, 0])
            if refused.any():
                row = self._cases.frame.row_label(int(np.flatnonzero(self._cases.counted)[rows[refused.argmax(), 0]]))
                raise LmpyError(
                    f"{self._kind} is computationally singular here: the cluster of row {row} alone determines a "
                    'coefficient, as it does with a dummy of its own; use type="HC1"'
                )
        return exact
