"""A generalised linear fit: its record, and how one is made from a request."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import deferred, needs_rows
from lmpy.fitting.digest import Digest
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import QRFit, RCall
from lmpy.fitting.influence import Influence, PlotStyle
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.problem import Problem
from lmpy.fitting.request import TOLERANCE, Request
from lmpy.fitting.separation import separation_message
from lmpy.formula.deparse import column_label, source_code
from lmpy.formula.terms import Terms
from lmpy.linalg.block import RowBlock
from lmpy.linalg.products import inner
from lmpy.models.glm.cases import GlmCases, GlmInfluence
from lmpy.models.glm.control import Control
from lmpy.models.glm.distributions import Poisson, Totals
from lmpy.models.glm.families import ExponentialFamily, family_code
from lmpy.models.glm.irls import IRLS, IrlsResult, NoValidStart, predictor_at
from lmpy.models.glm.response import Response, prepare_response
from lmpy.models.glm.separation import separated_columns
from lmpy.models.glm.submodels import fitted_null_deviance, needs_null_fit, null_intercept
from lmpy.validation import non_negative

# With a smaller tolerance, rounding noise would pass for an independent column.
_LEAST_TOL = 1e-13
# R warns of a fitted value that is within this of its bound.
_AT_BOUND = 10 * np.finfo(float).eps
# How far from a whole number R lets a binomial's counts be.
_BINOMIAL_SLACK = 1e-3
# The same for other counts, as a share of the count.
_COUNT_SLACK = 1e-7
# If the last step moves some row's linear predictor by more than this, the fit is checked for separation.
_LARGE_STEP = 0.01


class SubmodelDeviance(NamedTuple):
    """One row of the sequential analysis of deviance."""

    rank: int
    deviance: float


@dataclass(frozen=True, eq=False)
class Refits:
    """Results that take refitting, worked out ahead so that a saved fit can give them without its rows."""

    #: The model up to each term, the last one included.
    sequential: tuple[SubmodelDeviance, ...] | None = None
    #: The 95% profile limits of the kept coefficients, a row each.
    profile: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmFit(QRFit):
    """A fitted glm.

    The inherited `triangle` is that of the last iteration, and `residual_norm` is the root of the deviance.
    """

    description = "a glm"
    wald_test = "Chisq"
    has_cluster_leverages = True
    tests_outliers_by_t = False
    plot_style = PlotStyle(
        fitted="Predicted values",
        residuals="Pearson Residuals",
        standardized="Std. Pearson resid.",
        quantiles="|Std. Deviance resid.|",
        half_normal=True,
        robust_smooth=False,
        scales_added=True,
    )

    control: Control
    deviance: float
    null_deviance: float
    #: NaN for a quasi family.
    log_lik: float
    iterations: int
    converged: bool
    #: Whether the last step had to be shortened to stay in the link's range.
    boundary: bool
    #: The coefficients whose estimates are infinite.
    separated: tuple[str, ...]
    #: The labels of failure and success, if the response has labels.
    labels: tuple[str, ...]
    refits: Refits = field(default_factory=Refits)
    #: The prepared rows. A loaded fit has none.
    problem: Problem | None = None

    @cached_property
    def family(self) -> ExponentialFamily:
        return ExponentialFamily.of(self.control.family)

    def irls(self, purpose: str, terms: Terms | None = None) -> IRLS:
        """Set up IRLS on the fit's rows, to fit submodels of its own design or of the design of other `terms`."""
        if self.problem is None:
            raise needs_rows(purpose)
        problem = self.problem if terms is None else prepare_response(self.family, self.request, terms)[0]
        return IRLS(problem.with_rows(_as_proportions), replace(self.control, start=None))

    def for_display(self, kept: Digest) -> Self:
        return replace(super().for_display(kept), problem=None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"problem": self.problem and replace(self.problem, request=state["request"])}

    @property
    def dispersion(self) -> float:
        return self.estimates.scale**2

    @property
    def df_null(self) -> int:
        return self.n - self.terms.intercept

    @property
    def distribution(self) -> str:
        """The negative binomial contains the Poisson, so their likelihoods compare."""
        return "poisson" if isinstance(self.family.distribution, Poisson) else self.family.name.removeprefix("quasi")

    @property
    def assumptions(self) -> Hashable:
        return self.control.family

    def refit(self, request: Request, terms: Terms | None = None) -> GlmFit:
        """`start` may not apply to other terms or rows, so a start is found where one is needed."""
        return fit_glm(replace(self.control, start=None), request.showing({"start": None}), terms, finds_start=True)

    def r_call(self) -> RCall:
        control = self.control
        package = "stats" if control.family.theta is None else "MASS"
        arguments = {
            "family": f"{package}::{source_code(family_code(control.family))}",
            "epsilon": repr(control.epsilon),
            "maxit": repr(control.maxit),
            # R wants a factor where lmpy takes text too.
            "method": "function(x, y, ...) stats::glm.fit(x, if (is.character(y)) factor(y) else y, ...)",
        }
        start = {} if control.start is None else {"start": f"c({', '.join(map(repr, control.start))})"}
        return RCall("stats", "glm", arguments | start)

    @property
    def trouble(self) -> tuple[str, ...]:
        if not self.separated:
            return ()
        return (separation_message(self, self.separated, "a level has no events", "drop1() and confint()"),)

    def log_likelihood(self) -> float:
        return self.log_lik

    def parameter_count(self) -> int:
        return self.rank + (not self.family.distribution.discrete)

    def bic(self) -> float:
        """R counts the rows of weight zero here."""
        return self.aic(np.log(self.counts.rows))

    def extract_aic(self, k: float) -> tuple[int, float]:
        size = self.counts.rows - self.df_residual  # R counts rows of weight zero as parameters here.
        return size, self.aic() + (non_negative("k", k) - 2) * size

    def require_likelihood(self, purpose: str) -> None:
        if self.family.quasi:
            raise LmpyError(f'{purpose} needs a likelihood, and a quasi family has none; use anova(..., test="F")')

    @property
    def wald_estimates(self) -> Estimates:
        """R's Wald tests and intervals are normal ones, though its summary may have t values."""
        return replace(self.estimates, df=np.inf)

    def influence(self, purpose: str) -> Influence:
        return self._influence(GlmInfluence, purpose)

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        name = {"binomial": "prob", "poisson": "rate"}.get(self.family.name.removeprefix("quasi"), "response")
        return replace(super().mean_structure(mode), name=name)

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """In R's emmeans only two families have t tests, though others estimate their dispersion too."""
        estimates = super().estimates_for_means(ddf)
        return estimates if self.family.name in ("gaussian", "Gamma") else self.wald_estimates

    def glance(self) -> pd.DataFrame:
        row = {
            "null.deviance": self.null_deviance,
            "df.null": self.df_null,
            "logLik": self.log_lik,
            "AIC": self.aic(),
            "BIC": self.bic(),
            "deviance": self.deviance,
            "df.residual": self.df_residual,
            "nobs": self.n,
        }
        return pd.DataFrame([row])


def at_dispersion(fit: GlmFit, dispersion: float | None) -> GlmFit:
    """The fit with a dispersion that is taken as known."""
    if dispersion is None:
        return fit
    if not non_negative("dispersion", dispersion):
        raise LmpyError("'dispersion' must be positive")
    return replace(fit, estimates=replace(fit.estimates, scale=dispersion**0.5, df=np.inf))


def _as_proportions(rows: Rows) -> Rows:
    """Drop the trials of a `cbind` response.

    R refits it as proportions with weights, which have other starting means.
    """
    has_trials = Response(*rows.responses).trials is not None
    return replace(rows, responses=rows.responses[:-1]) if has_trials else rows


def prepare_glm(control: Control, request: Request, terms: Terms | None = None) -> tuple[IRLS, tuple[str, ...]]:
    """Set up IRLS for a request. Also return the labels of failure and success, if the response has any."""
    if "tol" not in request.shown:
        # Working weights can be tiny, so R aliases a column of a glm only when next to nothing of it is left.
        request = replace(request, tol=min(TOLERANCE, max(control.epsilon / 1000, _LEAST_TOL)))
    problem, labels = prepare_response(ExponentialFamily.of(control.family), request, terms)
    names = problem.design.names
    if control.start is not None and len(control.start) != len(names):
        raise LmpyError(
            f"length of 'start' should equal {len(names)} and correspond to initial coefs for {listing(names, 10)}"
        )
    irls = IRLS(problem, control)
    # A row with no trials is not an observation. The survey counted it, since it does not know the family.
    observations = int(irls.totals.observations)
    if observations == 0:
        raise LmpyError("0 (non-NA) cases: no row has any successes or failures")
    if observations != problem.survey.observations:
        irls = IRLS(replace(problem, survey=replace(problem.survey, observations=observations)), control)
    return irls, labels


@ieee
def fit_glm(control: Control, request: Request, terms: Terms | None = None, finds_start: bool = False) -> GlmFit:
    return run_glm(*prepare_glm(control, request, terms), finds_start)


def run_glm(irls: IRLS, labels: tuple[str, ...] = (), finds_start: bool = False) -> GlmFit:
    problem = irls.problem
    family = irls.family
    names = problem.design.names
    counts = problem.survey.counts
    last_pass = _LastPass(irls)
    result = iterated(irls, finds_start, last_pass.deviance_at)
    sums = last_pass.at(result.coefficients, result.previous)
    solution = result.solution
    df = counts.observations - solution.rank if family.estimates_dispersion else np.inf
    scale = float(np.sqrt(sums.working_squares / (df or np.nan))) if family.estimates_dispersion else 1.0
    log_lik = family.distribution.log_lik(Totals(counts.rows, irls.totals.weight, result.deviance, sums.row_terms))
    if needs_null_fit(problem) and (np.isnan(last_pass.null_intercept) or not result.converged):
        null_deviance = fitted_null_deviance(irls, result)
    elif family.distribution.discrete and np.isinf(last_pass.null_intercept):
        null_deviance = 0.0  # Every count lies on one bound, and the link's inverse stops just short of it.
    else:
        null_deviance = sums.null_deviance
    fit = GlmFit(
        request=problem.request,
        spec=problem.spec,
        estimates=problem.estimates(solution, result.coefficients[solution.kept], scale, df, family.link),
        counts=counts,
        response_name=column_label(problem.design.terms.variables[0]),
        solution=solution,
        triangle=result.triangle,
        residual_norm=np.sqrt(np.maximum(result.deviance, 0)),
        pieces=deferred(problem.rows, partial(GlmCases.at, family, result.coefficients, result.previous)),
        control=irls.control,
        deviance=result.deviance,
        null_deviance=null_deviance,
        log_lik=-np.inf if sums.fractional and family.is_poisson else log_lik,
        iterations=result.iterations if names else 0,
        converged=result.converged or not names,
        boundary=result.boundary,
        separated=tuple(names[j] for j in separated_columns(irls, result)) if sums.moving and names else (),
        labels=labels,
        problem=replace(problem),  # A copy, without the blocks that were kept for the iterations.
    )
    _warn_of_the_iterations(fit, problem, result, sums)
    return fit


def iterated(
    irls: IRLS, finds_start: bool, deviance_at: Callable[[Array, Array | None], float] | None = None
) -> IrlsResult:
    """Run IRLS from R's starting values.

    If they are not valid, start from the mean response where `finds_start` is true, and otherwise suggest that start in
    the error.
    """
    names = irls.problem.design.names
    try:
        result = irls.run(deviance_at=deviance_at)
    except NoValidStart as error:
        start = irls.flat_start()
        if not np.isfinite(irls.iterate_at(start).deviance):
            if not names:
                raise LmpyError("invalid fitted means in empty model: the offset is out of the link's range") from None
            raise LmpyError(f"{error}, as `start`: a number for each of {listing(names)}") from None
        if names and not finds_start:
            zeros = f" + [0] * {len(start) - 1}" if len(start) > 1 else ""
            raise LmpyError(f"{error}, such as start=[{start[0]:.3g}]{zeros}") from None
        result = irls.run(start=start, deviance_at=deviance_at)
    if result.diverged and (again := irls.restarted(result, irls.flat_start())) is not result:
        warn("the iterations ran off to absurd estimates, which R would print; they were begun again from the mean")
        return again
    return result


class _FinalSums(NamedTuple):
    """The sums from the last pass over the rows, which needs no QR decomposition."""

    #: NaN if a mean is out of range.
    deviance: float
    #: The deviance of the model with the null intercept plus the offset.
    null_deviance: float
    #: The sum of squared working residuals under the last step's weights, from which R estimates the dispersion.
    working_squares: float
    #: The sum of the distribution's `row_terms`, for the log-likelihood.
    row_terms: float
    #: Positive if some row has its mean on a bound.
    at_bound: float
    #: Positive if some count is not whole.
    fractional: float
    #: Positive if the last step moved some row's linear predictor by more than `_LARGE_STEP`.
    moving: float


class _LastPass:
    """Computes the `_FinalSums`, and caches the latest.

    IRLS asks it for the deviance of a step that looks like the last. If that step is the last, no further pass is
    needed.
    """

    def __init__(self, irls: IRLS) -> None:
        self._irls = irls
        self.null_intercept = null_intercept(irls)
        self._coefficients: Array | None = None

    def at(self, coefficients: Array, previous: Array | None) -> _FinalSums:
        if self._coefficients is not coefficients:
            add_up = partial(_final_sums, self._irls.family, coefficients, previous, self.null_intercept)
            self._sums = _FinalSums(*total(self._irls.problem.repeated_rows, add_up).tolist())
            self._coefficients = coefficients
        return self._sums

    def deviance_at(self, coefficients: Array, previous: Array | None) -> float:
        return self.at(coefficients, previous).deviance


@ieee
def _final_sums(
    family: ExponentialFamily, coefficients: Array, previous: Array | None, null_intercept: float, rows: Rows
) -> Array:
    sums = np.zeros(len(_FinalSums._fields))
    for block in rows.blocks():
        eta = predictor_at(family, coefficients, block)
        sums += _sums_of_block(family, eta, predictor_at(family, previous, block), null_intercept, block)
    return sums


def _sums_of_block(
    family: ExponentialFamily, eta: Array, previous_eta: Array, null_intercept: float, block: RowBlock
) -> _FinalSums:
    response = Response(*block.responses)
    y = response.y
    weights = block.weights
    mu = family.link.inverse(eta)
    deviance = family.deviance(y, mu, weights)
    working_squares = row_terms = np.nan
    fractional = False
    if family.estimates_dispersion:
        squares = family.information(previous_eta) * np.square((y - mu) / family.link.mu_eta(eta))
        working_squares = squares.sum() if weights is None else inner(squares, weights)
    if family.is_binomial and weights is None and not inner(y, 1 - y):
        row_terms = -deviance / 2  # The saturated model of single trials has a likelihood of one.
    elif not family.quasi:
        weights = np.ones(len(y)) if weights is None else weights
        trials = weights if response.trials is None else response.trials
        row_terms = family.distribution.row_terms(y, mu, weights, trials).sum()
        fractional = family.distribution.discrete and _has_fractions(family, response, weights)
    null_means = family.link.inverse(np.atleast_1d(null_intercept + response.offset))
    low, high = family.distribution.bounds
    return _FinalSums(
        deviance=deviance if family.allows(eta, mu) else np.nan,
        null_deviance=family.deviance(y, null_means, block.weights),
        working_squares=working_squares,
        row_terms=np.nan if family.quasi else row_terms,
        at_bound=mu.min() < low + _AT_BOUND or mu.max() > high - _AT_BOUND,
        fractional=fractional,
        moving=np.abs(eta - previous_eta).max() > _LARGE_STEP,
    )


def _has_fractions(family: ExponentialFamily, response: Response, weights: Array) -> bool:
    y = response.y
    if not family.is_binomial:
        return bool((np.abs(y - np.rint(y)) > _COUNT_SLACK * np.maximum(1, y)).any())
    counts = weights * y if response.trials is None else response.trials * np.array([y, 1 - y])
    return bool(np.abs(counts - np.rint(counts)).max() > _BINOMIAL_SLACK)


def _warn_of_the_iterations(fit: GlmFit, problem: Problem, result: IrlsResult, sums: _FinalSums) -> None:
    family = fit.family
    name = fit.response_name
    if sums.fractional and family.is_binomial:
        what = "counts" if problem.frames.template.values[fit.terms.variables[0]].width == 2 else "#successes"
        warn(
            f"non-integer {what} in a binomial glm! For shares, give the numbers of trials as `weights`, or use "
            'family="quasibinomial"'
        )
    elif sums.fractional:
        effect = ", so the AIC is infinite" if family.is_poisson else ""
        warn(f"non-integer x in '{name}'{effect}; for a rate use an offset, or family=\"quasipoisson\"")
    for truncation in result.truncations:
        warn(truncation)
    if not fit.converged:
        warn(f"glm.fit: algorithm did not converge in {fit.iterations} iterations; raise `maxit`, or give `start`")
    if fit.boundary:
        warn("glm.fit: algorithm stopped at boundary value; the estimates may lie on the edge of the link's range")
    if sums.at_bound and not family.estimates_dispersion:
        what = "probabilities numerically 0 or 1" if family.is_binomial else "rates numerically 0"
        warn(f"glm.fit: fitted {what} occurred")
    if fit.converged and (result.diverged or (fit.terms.intercept and fit.deviance > 1.001 * fit.null_deviance + 1e-6)):
        warn(
            "the iterations diverged, so these are not the best estimates. Give another `start`, such as the "
            "coefficients of a smaller model"
        )
    fit.warn_of_trouble()
