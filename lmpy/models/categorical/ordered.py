"""The fit of an ordered response: its means for emmeans, and its profile limits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.data.values import factor_of_levels
from lmpy.errors import listing, warn
from lmpy.fitting.estimates import Estimates, critical_value
from lmpy.fitting.fit import RCall
from lmpy.fitting.links import IDENTITY
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.inference.profile import ProfileFit, likelihood_limits, profile_distance
from lmpy.linalg.solve import norm
from lmpy.models.categorical.fit import (
    CategoricalFit,
    probabilities_and_slopes,
    warn_of_empty_categories,
)
from lmpy.models.categorical.latent import Latent
from lmpy.models.categorical.likelihood import Likelihood
from lmpy.models.categorical.newton import SETTLED_DEVIANCE, maximise
from lmpy.models.categorical.probabilities import Batch, Cumulative
from lmpy.models.categorical.response import prepare_sample
from lmpy.validation import one_of

_MODES = ("latent", "linear.predictor", "cum.prob", "exc.prob", "prob", "mean.class")


def fit_ordered(latent: Latent, request: Request, terms: Terms | None = None) -> OrderedFit:
    sample = prepare_sample(request, terms, ordered=True)
    if not (terms or request.terms()).intercept:
        warn("an intercept is needed and assumed: the cutpoints are the intercepts of an ordered response")
    warn_of_empty_categories(sample)
    fit = OrderedFit.of_sample(sample, Cumulative(len(sample.totals), latent))
    if aliased := fit.estimates.aliased_names:
        warn(f"design appears to be rank-deficient, so dropping some coefs: {listing(aliased)}")
    fit.warn_of_trouble()
    return fit


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderedFit(CategoricalFit):
    """Its estimates are the slopes and then the cutpoints."""

    description = "a polr fit"
    is_ordered = True
    sound_under_separation = "drop1() and confint()"

    model: Cumulative
    #: The 95% profile limits of the kept slopes, a row each, if they were worked out before the rows went.
    saved_profile: Array | None = None

    @staticmethod
    def parameter_names(columns: Sequence[str], categories: Sequence[str], has_counts: bool) -> list[str]:
        return [*columns[1:], *map("|".join, itertools.pairwise(categories))]

    @property
    def slope_count(self) -> int:
        """The number of slopes that are not aliased."""
        return self.rank - (len(self.categories) - 1)

    @property
    def cutpoint_names(self) -> list[str]:
        return self.estimates.kept_names[self.slope_count :]

    def refit(self, request: Request, terms: Terms | None = None) -> OrderedFit:
        return fit_ordered(self.model.latent, request, terms)

    def r_call(self) -> RCall:
        method = f'"{self.model.latent.method}"'
        return self._r_call("MASS", {"method": method, "Hess": "TRUE", "control": "list(reltol = 1e-15, maxit = 1e4)"})

    @property
    def departure_from_r(self) -> str | None:
        if self.model.latent.method == "cauchit":
            return "R cuts the Cauchy distribution off at 100, which changes its estimates and its deviance"
        # The standard error of a slope is about one over the column's size times the root of the cases.
        if (self.estimates.errors[: self.slope_count] * math.sqrt(self.n) < 0.1).any():
            return "R's standard errors, from finite differences, are wrong for a column in large units; rescale it"
        return None

    @property
    def assumptions(self) -> Hashable:
        return type(self), self.model.latent.method

    @property
    def wald_estimates(self) -> Estimates:
        """lmtest gives t tests, on the number of cases less the number of parameters."""
        return replace(self.estimates, df=self.df_residual if self.df_residual > 0 else np.inf)

    @property
    def coeftest_names(self) -> list[str]:
        """lmtest leaves out the cutpoints."""
        return self.estimates.kept_names[: self.slope_count]

    def glance(self) -> pd.DataFrame:
        row = {"edf": self.rank} | self.table_statistics()
        return pd.DataFrame([row], columns=["edf", "logLik", "AIC", "BIC", "deviance", "df.residual", "nobs"])

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        mode = one_of("mode", "latent" if mode is None else mode, _MODES)
        count = len(self.categories)
        loadings = self.model.loadings(len(self.design.names))
        if mode == "latent":
            # The latent variable is measured from the mean of the cutpoints.
            return MeanStructure(loadings=-loadings.mean(axis=0, keepdims=True))
        cuts = {"cut": factor_of_levels(self.estimates.names[1 - count :])}
        link = self.model.latent.link
        predictors = MeanStructure("cumprob", link, cuts, loadings, offset_loadings=-np.ones(count - 1))
        if mode == "linear.predictor":
            return predictors
        # Each of the other means is a sum of the categories' probabilities, with the weights in one row of `sums`.
        name, levels, sums = {
            "cum.prob": ("cumprob", cuts, np.tri(count - 1, count)),
            "exc.prob": ("exc.prob", cuts, 1 - np.tri(count - 1, count)),
            "prob": ("prob", {self.response_name: factor_of_levels(self.categories)}, None),
            "mean.class": ("mean.class", {}, np.arange(1.0, count + 1)[None]),
        }[mode]
        transform = partial(_summed_probabilities, self.model, sums)
        return replace(predictors, name=name, link=IDENTITY, levels=levels, transform=transform)

    @ieee
    def profile_limits(self, slopes: Sequence[int], level: float) -> Array:
        """A row for each of these kept slopes. A limit is infinite where the deviance never reaches its bound."""
        target = float(critical_value(level, np.inf))
        likelihood = self.likelihood("confint")
        estimates = self.estimates
        infinite = self.runaway if self.separated else ()
        to_coefficients = linalg.lu_factor(likelihood.to_coefficients)

        def rises_and_scores(coefficients: Array) -> tuple[Array, Array]:
            moves = linalg.lu_solve(to_coefficients, coefficients - estimates.values[:, None], check_finite=False)
            sums = total(likelihood.batches, partial(_at_points, self.model, likelihood.maximum.parameters + moves.T))
            scores = linalg.lu_solve(to_coefficients, sums[:, 1:].T, trans=1, check_finite=False)
            return -2 * sums[:, 0] - self.deviance, scores

        def one_limit(column: int, side: int) -> float:
            slope = int(np.searchsorted(estimates.kept, column))
            return _profile_limit(likelihood, slope, side, target, estimates.names[column] in infinite)

        columns = estimates.kept[list(slopes)].tolist()
        return likelihood_limits(estimates, columns, target, rises_and_scores, one_limit, infinite)


@ieee
def _at_points(model: Cumulative, points: Array, batches: Iterable[Batch]) -> Array:
    """For each row of parameters, a row with the log-likelihood and then the score."""
    sums = np.zeros((len(points), points.shape[1] + 1))
    for batch in batches:
        sums += [model.log_lik_and_score(parameters, batch) for parameters in points]
    return sums


def _summed_probabilities(model: Cumulative, sums: Array | None, predictors: Array) -> tuple[Array, Array]:
    probabilities, slopes = probabilities_and_slopes(model, predictors)
    return (probabilities, slopes) if sums is None else (probabilities @ sums.T, sums @ slopes)


def _profile_limit(likelihood: Likelihood, slope: int, side: int, target: float, runs_off: bool) -> float:
    """Find one profile limit by refitting with the slope held fixed. That is slow, but copes with a flat profile."""
    best = likelihood.maximum
    # The slope is `size * along @ parameters`, so holding it leaves the parameters free at right angles to `along`.
    row = likelihood.to_coefficients[slope]
    size = float(norm(row))
    along = side * row / size
    free = linalg.qr(along[:, None])[0][:, 1:]
    estimate = float(along @ best.parameters)
    if runs_off and best.runaway is not None and along @ best.runaway > 0:
        return side * np.inf
    covariances = best.root @ (along @ best.root)
    error = math.sqrt(along @ covariances)

    def point_at(distance: float, guess: Array) -> ProfileFit | None:
        start = guess + along * (estimate + distance - along @ guess)
        held = maximise(likelihood, start, free, SETTLED_DEVIANCE)
        if not held.converged:
            return None
        root = np.sqrt(max(held.deviance - best.deviance, 0))
        return ProfileFit(distance, held.parameters, root, -(along @ held.derivatives.score) / root)

    # A step of one moves a typical row's linear predictor by one, which is far enough where the error is huge.
    unit = min(error, 1.0)
    drift = covariances / error**2
    distance = profile_distance(point_at, best.parameters, drift, target=target, unit=unit, estimate=estimate)
    return side * size * (estimate + distance)
