"""Link functions: from a mean to the linear predictor, and back.

As in R, an inverse keeps a probability or a rate at least one machine epsilon inside its range, and its derivative is
never less than that, so that a runaway linear predictor still has a finite deviance and a weight.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from lmpy.arrays import Array

_EPS = sys.float_info.epsilon
# Beyond this linear predictor, R's logit gives the extreme probability outright.
_LOGIT_LIMIT = 30


@dataclass(frozen=True, repr=False)
class Link:
    #: R's name for it, such as "logit". `LINKS` has each link under its name.
    name: str
    of_mean: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    #: The derivative of `inverse`: of the mean mu by the linear predictor eta.
    mu_eta: Callable[[Array], Array]
    #: Whether the linear predictor must be positive to give a valid mean.
    positive: bool = False

    def limits(self, eta: Array, lower: Array, upper: Array) -> Array:
        """Transform an interval about `eta` to the scale of the mean.

        The interval is cut at zero if the inverse link is not monotone there, or has a pole.
        """
        ends = np.array([lower, upper])
        if self.positive or self.name == "inverse":
            ends = np.where(ends * np.sign(eta) < 0, np.copysign(0, eta), ends)
        means = np.sort(self.inverse(ends), axis=0)
        return np.where(eta > 0, means, np.nan) if self.positive else means

    def __repr__(self) -> str:
        return f"<{self.name} link>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name in LINKS:
            return link_named, (self.name,)
        return Link, (self.name, self.of_mean, self.inverse, self.mu_eta, self.positive)


def link_named(name: str) -> Link:
    return LINKS[name]


def _inside(probabilities: Array) -> Array:
    return np.minimum(np.maximum(probabilities, _EPS), 1 - _EPS)


def _logit_inverse(eta: Array) -> Array:
    size = np.abs(eta)
    if not np.maximum.reduce(size, None, initial=0) <= _LOGIT_LIMIT:
        eta = np.where(size > _LOGIT_LIMIT, np.copysign(-np.log(_EPS), eta), eta)
    odds = np.exp(eta)
    odds /= 1 + odds
    return odds


def _logit_mu_eta(eta: Array) -> Array:
    size = np.abs(eta)
    odds = np.exp(-size)
    slope = odds / np.square(1 + odds)
    return slope if size.max(initial=0) <= _LOGIT_LIMIT else np.where(size > _LOGIT_LIMIT, _EPS, slope)


def _exp(eta: Array) -> Array:
    return np.maximum(np.exp(eta), _EPS)


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like)
LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        Link("log", np.log, _exp, _exp),
        Link("logit", lambda mu: np.log(mu / (1 - mu)), _logit_inverse, _logit_mu_eta),
        Link(
            "probit",
            special.ndtri,
            lambda eta: _inside(special.ndtr(eta)),
            lambda eta: np.maximum(np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi), _EPS),
        ),
        Link(
            "cauchit",
            lambda mu: np.where(mu % 1 == 0, (mu - 0.5) * np.inf, np.tan(np.pi * (mu - 0.5))),
            lambda eta: _inside(np.arctan2(1, -eta) / np.pi),
            lambda eta: np.maximum(1 / (np.pi * (1 + eta * eta)), _EPS),
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda eta: _inside(-np.expm1(-np.exp(eta))),
            lambda eta: np.maximum(np.exp(eta - np.exp(eta)), _EPS),
        ),
        Link("sqrt", np.sqrt, np.square, lambda eta: 2 * eta, positive=True),
        Link("inverse", lambda mu: 1 / mu, lambda eta: 1 / eta, lambda eta: -1 / (eta * eta)),
        Link("1/mu^2", lambda mu: 1 / (mu * mu), lambda eta: 1 / np.sqrt(eta), lambda eta: -0.5 / eta**1.5, True),
    )
}
