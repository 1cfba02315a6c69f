"""Maximum likelihood for the coefficients and theta, each in turn with the other held (Lawless, 1987)."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, warn
from lmpy.fitting.fit import RCall
from lmpy.fitting.links import Link
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Name, Number
from lmpy.linalg.products import inner
from lmpy.models.glm.control import Control
from lmpy.models.glm.families import Family
from lmpy.models.glm.fit import GlmFit, iterated, prepare_glm, run_glm
from lmpy.models.glm.irls import IRLS
from lmpy.models.glm.response import Response
from lmpy.printing.numbers import signif
from lmpy.validation import non_negative

# The coefficients and theta are orthogonal, so a few rounds are usual.
_MOST_ROUNDS = 100
_MOST_NEWTON_STEPS = 100
#: Theta has settled when its logarithm moves by less than this.
_SETTLED = 1e-9
#: Beyond this the likelihood cannot be told from the Poisson's in double precision.
_LARGEST_THETA = 1e7


@dataclass(frozen=True, eq=False, kw_only=True)
class NegativeBinomialFit(GlmFit):
    """The glm at the estimated theta, with a dispersion of one."""

    description = "a glm_nb fit"
    tests_outliers_by_t = True

    se_theta: float

    @property
    def theta(self) -> float:
        return self.control.family.theta or np.nan

    def refit(self, request: Request, terms: Terms | None = None) -> NegativeBinomialFit:
        """Theta is estimated again."""
        return fit_glm_nb(replace(self.control, start=None), request.showing({"start": None}), terms)

    def r_call(self) -> RCall:
        if self.request.selection.offset is not None:
            raise LmpyError("R's glm.nb has no `offset` argument; write offset(...) in the formula")
        control = self.control
        arguments = {"link": control.family.link, "epsilon": repr(control.epsilon), "maxit": repr(control.maxit)}
        return RCall("MASS", "glm.nb", arguments)

    @property
    def r_shortfall(self) -> float:
        return 2e-4

    @property
    def assumptions(self) -> Hashable:
        return NegativeBinomialFit, self.control.family.link

    def parameter_count(self) -> int:
        return self.rank + 1

    def extract_aic(self, k: float) -> tuple[int, float]:
        """MASS does not count theta here, since every candidate has it."""
        size = self.counts.rows - self.df_residual
        return size, non_negative("k", k) * size - 2 * self.log_lik

    def table_rows(self) -> dict[str, float]:
        return {"θ": self.theta}


def with_theta(control: Control, theta: float, link: str | None = None) -> Control:
    return replace(control, family=Family("negative.binomial", link or control.family.link, theta))


@ieee
def fit_glm_nb(control: Control, request: Request, terms: Terms | None = None) -> NegativeBinomialFit:
    poisson, _ = prepare_glm(with_theta(control, np.inf), request, terms)
    problem = poisson.problem
    link = poisson.family.link
    result = iterated(poisson, finds_start=True)
    exact = replace(control, start=None, epsilon=min(control.epsilon, 1e-13), maxit=4 * control.maxit)
    theta = np.inf
    for _ in range(_MOST_ROUNDS):
        former = theta
        theta, error = _best_theta(problem.rows.map(partial(_Counts.at, link, result.coefficients)), former)
        if theta == former or abs(np.log(theta / former)) < _SETTLED * max(1, error / theta):
            break
        result = IRLS(problem, with_theta(exact, theta), descends=True).run(start=result.coefficients)
    else:
        warn("alternation limit reached: theta and the coefficients have not settled; try a smaller model")
    if theta == np.inf:
        warn(
            "iteration limit reached: the counts vary no more than a Poisson's do, so theta is infinite and this is "
            'the Poisson fit. Use glm(..., family="poisson")'
        )
    last = run_glm(IRLS(problem, replace(with_theta(control, theta), start=tuple(result.coefficients))))
    return NegativeBinomialFit.extending(
        last,
        request=_showing_theta(last.request, theta),
        control=with_theta(control, theta),
        estimates=replace(last.estimates, scale=1.0, df=np.inf),
        se_theta=error,
    )


def _showing_theta(request: Request, theta: float) -> Request:
    """MASS adds theta to the call, and the link if that was not given."""
    link = request.shown.get("link", Name("log"))
    return request.showing({"init.theta": Number(signif(theta, 10)), "link": link})


class _Counts(NamedTuple):
    """All that the likelihood of theta takes from some rows."""

    y: Array
    mu: Array
    weights: Array
    #: The distinct counts and the weight of each, since the digamma function is slow and counts repeat.
    distinct: Array
    frequencies: Array

    @staticmethod
    @ieee
    def at(link: Link, coefficients: Array, rows: Rows) -> _Counts:
        response = Response(*rows.responses)
        weights = np.ones(len(response.y)) if rows.weights is None else rows.weights
        places, distinct = pd.factorize(response.y)
        mu = link.inverse(rows.times(coefficients) + response.offset)
        return _Counts(response.y, mu, weights, distinct, np.bincount(places, weights))

    def excess_variance(self) -> Array:
        """Twice the score for 1 / theta at the Poisson, and twice its expected information."""
        return np.array([inner(self.weights, np.square(self.y - self.mu) - self.y), inner(self.weights, self.mu**2)])

    def derivatives(self, theta: float) -> Array:
        """The first and second derivatives of the log-likelihood by theta."""
        shifted = self.distinct + theta
        reciprocal = 1 / (self.mu + theta)
        shortfall = (self.mu - self.y) * reciprocal
        first = inner(self.frequencies, special.digamma(shifted) - special.digamma(theta))
        first += inner(self.weights, shortfall - np.log1p(self.mu / theta))
        second = inner(self.frequencies, special.polygamma(1, shifted) - special.polygamma(1, theta))
        second += inner(self.weights, (self.mu / theta - shortfall) * reciprocal)
        return np.array([first, second])


def _best_theta(counts: Chunks[_Counts], start: float) -> tuple[float, float]:
    """The theta of greatest likelihood at these means, and its standard error.

    Newton's method works on its logarithm, within a bracket. An infinite `start` stands for the moment estimate.
    """
    theta = start
    if start == np.inf:
        excess, squares = total(counts, _Counts.excess_variance)
        theta = squares / excess if excess > 0 else np.inf
    low, high = 0.0, np.inf
    second = np.nan
    for _ in range(_MOST_NEWTON_STEPS):
        if theta > _LARGEST_THETA:
            return np.inf, np.nan
        first, second = total(counts, partial(_Counts.derivatives, theta=theta))
        low, high = (theta, high) if first > 0 else (low, theta)
        curvature = first + theta * second
        step = np.clip(-first / curvature, -2, 2) if curvature < 0 else np.copysign(2, first)
        theta *= np.exp(step)
        if abs(step) < _SETTLED or high - low < _SETTLED * low:
            break
        if not low < theta < high:
            theta = np.sqrt(low * high)
    return float(theta), float(1 / np.sqrt(-second))
