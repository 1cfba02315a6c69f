"""A generalised linear fit: its record, and how one is made from a request."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import deferred
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import QRFit, RCall
from lmpy.fitting.influence import Influence, PlotStyle
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.problem import Problem
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Terms
from lmpy.models.glm.cases import GlmCases, GlmInfluence
from lmpy.models.glm.control import Control
from lmpy.models.glm.distributions import Totals
from lmpy.models.glm.families import Family, Law, family_code, law_of
from lmpy.models.glm.final_pass import Closing, closing_sums
from lmpy.models.glm.irls import NoValidStart, Path, Scoring
from lmpy.models.glm.null_model import fitted_null_deviance, flat_start, needs_null_fit, null_predictor
from lmpy.models.glm.response import prepare_outcomes
from lmpy.models.glm.separation import runaway_columns
from lmpy.validation import non_negative

# Below this, rounding noise would pass for a column of its own.
_LEAST_TOL = 1e-13


class Stage(NamedTuple):
    """A model within the fit's design."""

    rank: int
    deviance: float


@dataclass(frozen=True, eq=False)
class Refits:
    """What takes refitting, worked out before the rows went."""

    #: The model up to each term, the last one included.
    sequential: tuple[Stage, ...] | None = None
    #: The 95% profile limits of the kept coefficients, a row each.
    profile: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class GlmFit(QRFit):
    """`triangle` is that of the last step. `residual_norm` is the root of the deviance."""

    description = "a glm"
    wald_test = "Chisq"
    has_cluster_leverages = True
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

    @property
    def family(self) -> Family:
        return self.control.family

    @property
    def law(self) -> Law:
        return law_of(self.control.family)

    @property
    def dispersion(self) -> float:
        return self.estimates.scale**2

    @property
    def df_null(self) -> int:
        return self.n - self.terms.intercept

    @property
    def distribution(self) -> str:
        return self.family.family.removeprefix("quasi")

    @property
    def assumptions(self) -> Hashable:
        return self.family

    def refit(self, request: Request, terms: Terms | None = None) -> GlmFit:
        """`start` may not apply to other terms or rows, so a start is found where one is needed."""
        return fit_glm(replace(self.control, start=None), request.showing({"start": None}), terms, finds_start=True)

    def r_call(self) -> RCall:
        control = self.control
        arguments = {
            "family": f"stats::{deparse(family_code(self.family))}",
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
        terms = listing(f"'{label}'" for label in self.separated_terms)
        return (
            f"separation by {terms}: some rows are predicted perfectly, as when a level has no events, so the "
            f"estimates of {listing(self.separated)} are infinite, and their standard errors and Wald tests mean "
            "nothing. Merge levels or drop the term; drop1() and confint() are still sound",
        )

    def log_likelihood(self) -> float:
        return self.log_lik

    def parameter_count(self) -> int:
        return self.rank + (not self.law.distribution.discrete)

    def bic(self) -> float:
        """R counts the rows of weight zero here."""
        return self.aic(np.log(self.counts.rows))

    def extract_aic(self, k: float) -> tuple[int, float]:
        size = self.counts.rows - self.df_residual  # R counts rows of weight zero as parameters here.
        return size, self.aic() + (non_negative("k", k) - 2) * size

    def require_likelihood(self, purpose: str) -> None:
        if self.law.quasi:
            raise LmpyError(f'{purpose} needs a likelihood, and a quasi family has none; use anova(..., test="F")')

    @property
    def wald_estimates(self) -> Estimates:
        """R's Wald tests and intervals are normal ones, though its summary may have t values."""
        return replace(self.estimates, df=np.inf)

    def influence(self, purpose: str) -> Influence:
        return self._influence(GlmInfluence, purpose)

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        name = {"binomial": "prob", "poisson": "rate"}.get(self.family.family.removeprefix("quasi"), "response")
        return replace(super().mean_structure(mode), name=name)

    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """In R's emmeans only two families have t tests, though others estimate their dispersion too."""
        estimates = super().estimates_for_means(ddf)
        return estimates if self.family.family in ("gaussian", "Gamma") else self.wald_estimates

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

    @property
    def separated_terms(self) -> list[str]:
        labels, design = [INTERCEPT, *self.terms.labels], self.design
        found = [labels[design.assign[design.names.index(name)]] for name in self.separated]
        return list(dict.fromkeys([label for label in found if label != INTERCEPT] or found))


def at_dispersion(fit: GlmFit, dispersion: float | None) -> GlmFit:
    """The fit with a dispersion that is taken as known."""
    if dispersion is None:
        return fit
    if not non_negative("dispersion", dispersion):
        raise LmpyError("'dispersion' must be positive")
    return replace(fit, estimates=replace(fit.estimates, scale=dispersion**0.5, df=np.inf))


def with_tolerance(control: Control, request: Request) -> Request:
    """Working weights can be tiny, so R aliases a column of a glm only when next to nothing of it is left."""
    tol = min(1e-7, max(control.epsilon / 1000, _LEAST_TOL))
    return request if "tol" in request.shown else replace(request, tol=tol)


@ieee
def fit_glm(control: Control, request: Request, terms: Terms | None = None, finds_start: bool = False) -> GlmFit:
    problem, labels = prepare_outcomes(control.family, with_tolerance(control, request), terms)
    names = problem.design.names
    if control.start is not None and len(control.start) != len(names):
        raise LmpyError(
            f"length of 'start' should equal {len(names)} and correspond to initial coefs for {listing(names, 10)}"
        )
    scoring = _counted(Scoring(problem, control))
    last = _LastPass(scoring)
    path = first = _path(scoring, last, finds_start)
    if first.ran_off and (path := scoring.mended(first, flat_start(scoring))) is not first:
        warn("the iterations ran off to absurd estimates, which R would print; they were begun again from the mean")
    closing = last.at(path.coefficients, path.previous)
    law, counts, solution = scoring.law, scoring.problem.survey.counts, path.solution
    df = counts.observations - solution.rank
    scale = np.sqrt(closing.working_squares / (df or np.nan)) if law.estimates_dispersion else 1
    log_lik = law.distribution.log_lik(Totals(counts.rows, scoring.opening.weight, path.deviance, closing.row_terms))
    if needs_null_fit(problem) and (np.isnan(last.null) or not path.converged):
        null_deviance = fitted_null_deviance(scoring, path)
    else:
        # Where every count lies on one bound, the link's inverse stops just short of it.
        null_deviance = 0.0 if law.distribution.discrete and np.isinf(last.null) else closing.null_deviance
    fit = GlmFit(
        request=problem.request,
        spec=problem.spec,
        estimates=problem.estimates(
            solution,
            path.coefficients[solution.kept],
            float(scale),
            df if law.estimates_dispersion else np.inf,
            law.link,
        ),
        counts=counts,
        response_name=deparse(problem.design.terms.variables[0]),
        solution=solution,
        triangle=path.triangle,
        residual_norm=np.sqrt(np.maximum(path.deviance, 0)),
        pieces=deferred(problem.rows, partial(GlmCases.at, control.family, path.coefficients, path.previous)),
        control=control,
        deviance=path.deviance,
        null_deviance=null_deviance,
        log_lik=-np.inf if closing.fractional and not law.is_binomial else log_lik,
        iterations=path.iterations if names else 0,
        converged=path.converged or not names,
        boundary=path.boundary,
        separated=tuple(names[j] for j in runaway_columns(scoring, path)) if closing.moving and names else (),
        labels=labels,
    )
    _warn_of_trouble(fit, problem, path, closing)
    return fit


def _counted(scoring: Scoring) -> Scoring:
    """A row of no trials is no observation, which the survey could not know."""
    problem, observations = scoring.problem, int(scoring.opening.observations)
    if observations == 0:
        raise LmpyError("0 (non-NA) cases: no row has any successes or failures")
    if observations == problem.survey.observations:
        return scoring
    return replace(scoring, problem=replace(problem, survey=replace(problem.survey, observations=observations)))


class _LastPass:
    """Keeps its latest sums, since the deviance among them may be what ends the iterations."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self.null = null_predictor(scoring)
        self._latest: tuple[Array, Closing] | None = None

    def at(self, coefficients: Array, previous: Array | None) -> Closing:
        if self._latest is None or self._latest[0] is not coefficients:
            sums = partial(closing_sums, self._scoring.law, coefficients, previous, self.null)
            self._latest = coefficients, Closing(*total(self._scoring.problem.repeated_rows, sums).tolist())
        return self._latest[1]

    def deviance_at(self, coefficients: Array, previous: Array | None) -> float:
        return self.at(coefficients, previous).deviance


def _path(scoring: Scoring, last: _LastPass, finds_start: bool) -> Path:
    try:
        return scoring.run(deviance_at=last.deviance_at)
    except NoValidStart as error:
        start = flat_start(scoring)
        names = scoring.problem.design.names
        if not np.isfinite(scoring.step_at(start).sums[0]):
            if not names:
                raise LmpyError("invalid fitted means in empty model: the offset is out of the link's range") from None
            raise LmpyError(f"{error}, as `start`: a number for each of {listing(names)}") from None
        if finds_start or not names:
            return scoring.run(start=start, deviance_at=last.deviance_at)
        zeros = f" + [0] * {len(start) - 1}" if len(start) > 1 else ""
        raise LmpyError(f"{error}, such as start=[{start[0]:.3g}]{zeros}") from None


def _warn_of_trouble(fit: GlmFit, problem: Problem, path: Path, closing: Closing) -> None:
    law, name = fit.law, fit.response_name
    if closing.fractional and law.is_binomial:
        what = "counts" if problem.frames.template.values[fit.terms.variables[0]].width == 2 else "#successes"
        warn(
            f"non-integer {what} in a binomial glm! For shares, give the numbers of trials as `weights`, or use "
            'family="quasibinomial"'
        )
    elif closing.fractional:
        warn(f"non-integer x in '{name}', so the AIC is infinite; for a rate use an offset, or family=\"quasipoisson\"")
    for truncation in path.truncations:
        warn(truncation)
    if not fit.converged:
        warn(f"glm.fit: algorithm did not converge in {fit.iterations} iterations; raise `maxit`, or give `start`")
    if fit.boundary:
        warn("glm.fit: algorithm stopped at boundary value; the estimates may lie on the edge of the link's range")
    if closing.at_bound and not law.estimates_dispersion:
        what = "probabilities numerically 0 or 1" if law.is_binomial else "rates numerically 0"
        warn(f"glm.fit: fitted {what} occurred")
    if fit.converged and (path.ran_off or (fit.terms.intercept and fit.deviance > 1.001 * fit.null_deviance + 1e-6)):
        warn(
            "the iterations diverged, so these are not the best estimates. Give another `start`, such as the "
            "coefficients of a smaller model"
        )
    fit.warn_of_trouble()
