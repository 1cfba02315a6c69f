"""The distributions of the latent variable behind an ordered outcome: one for each `method` of `polr`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.fitting.links import LINKS, Link

Curve = Callable[[Array], Array]


@dataclass(frozen=True)
class Latent:
    """The distribution of the latent variable. It works in logarithms, to keep its accuracy far out in a tail."""

    method: str
    #: Its inverse is the distribution function.
    link: Link
    log_cdf: Curve
    log_density: Curve
    #: The derivative of `log_density`.
    log_density_slope: Curve
    #: The method whose latent variable is minus this one. None for a symmetric distribution.
    mirror: str | None = None

    @ieee
    def log_probability(self, lower: Array, upper: Array) -> Array:
        """Return the log probability of falling between two limits, which may be infinite. NaN if they cross."""
        # A difference of two numbers near one has no digits left, so the upper tail is mirrored to the lower.
        mirrored = lower > -upper
        high = self._log_tail(np.minimum(upper, -lower), mirrored)
        low = self._log_tail(np.minimum(lower, -upper), mirrored)
        return np.where(high > -np.inf, high + np.log(-np.expm1(low - high)), high)

    @ieee
    def density(self, x: Array) -> Array:
        return np.where(np.isinf(x), 0, np.exp(self.log_density(x)))

    def _log_tail(self, x: Array, mirrored: Array) -> Array:
        if self.mirror is None:
            return self.log_cdf(x)
        return np.where(mirrored, METHODS[self.mirror].log_cdf(x), self.log_cdf(x))

    def __reduce__(self) -> tuple[Any, ...]:
        return latent_named, (self.method,)


def latent_named(method: str) -> Latent:
    return METHODS[method]


def _logistic_log_cdf(x: Array) -> Array:
    # scipy's log_expit takes several times as long.
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


def _logistic_log_density(x: Array) -> Array:
    size = np.abs(x)
    return -size - 2 * np.log1p(np.exp(-size))


def _cloglog_log_cdf(x: Array) -> Array:
    return np.where(x < -40, x, np.log(-np.expm1(-np.exp(x))))


def _loglog(mu: Array) -> Array:
    return -np.log(-np.log(mu))


def _loglog_inverse(eta: Array) -> Array:
    return np.exp(-np.exp(-eta))


def _loglog_mu_eta(eta: Array) -> Array:
    return np.exp(-eta - np.exp(-eta))


METHODS = {
    latent.method: latent
    for latent in (
        Latent("logistic", LINKS["logit"], _logistic_log_cdf, _logistic_log_density, lambda x: -np.tanh(x / 2)),
        Latent("probit", LINKS["probit"], special.log_ndtr, lambda x: -(x * x + np.log(2 * np.pi)) / 2, np.negative),
        Latent(
            "loglog",
            Link("loglog", _loglog, _loglog_inverse, _loglog_mu_eta),
            lambda x: -np.exp(-x),
            lambda x: -x - np.exp(-x),
            lambda x: np.expm1(-x),
            mirror="cloglog",
        ),
        Latent(
            "cloglog",
            LINKS["cloglog"],
            _cloglog_log_cdf,
            lambda x: x - np.exp(x),
            lambda x: -np.expm1(x),
            mirror="loglog",
        ),
        Latent(
            "cauchit",
            LINKS["cauchit"],
            lambda x: np.log(np.arctan2(1, -x) / np.pi),
            lambda x: -np.log(np.pi) - np.log1p(x * x),
            lambda x: -2 * x / (1 + x * x),
        ),
    )
}
