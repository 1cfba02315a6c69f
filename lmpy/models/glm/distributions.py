"""The exponential families of McCullagh and Nelder: each one's variance, deviance and likelihood."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array
from lmpy.linalg.products import inner

_TINY = 1e-300


class Totals(NamedTuple):
    """The sums over all rows that a log-likelihood is computed from."""

    rows: int
    weight: float
    deviance: float
    #: The sum of the distribution's `row_terms`.
    row_terms: float


class Distribution(ABC):
    #: The mean lies strictly between these.
    bounds: ClassVar[tuple[float, float]] = (0, np.inf)
    #: Whether it is of counts. Then a response may lie on a bound, and the likelihood has no dispersion.
    discrete: ClassVar[bool] = False

    @abstractmethod
    def variance(self, mu: Array) -> Array: ...

    @abstractmethod
    def deviances(self, y: Array, mu: Array) -> Array:
        """Each row's deviance under a weight of one."""

    @abstractmethod
    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        """Each row's part of the log-likelihood, as far as that does not depend on the dispersion."""

    def log_lik(self, totals: Totals) -> float:
        """R takes the dispersion here as the deviance over the number of observations."""
        return totals.row_terms

    def first_means(self, y: Array, weights: Array | float) -> Array:
        """Return the means that the iterations start from, R's `mustart`: the response, moved off any bound."""
        return y


def _log_ratio(y: Array, mu: Array) -> Array:
    """y log(y / mu), which is zero where y is."""
    return y * np.log(np.where(y > 0, y / mu, 1))


class Gaussian(Distribution):
    bounds = (-np.inf, np.inf)

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def deviances(self, y: Array, mu: Array) -> Array:
        return np.square(y - mu)

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        return np.log(weights) / 2

    def log_lik(self, totals: Totals) -> float:
        return float(totals.row_terms - totals.rows * (np.log(2 * np.pi * totals.deviance / totals.rows) + 1) / 2)


class Binomial(Distribution):
    bounds = (0, 1)
    discrete = True

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def deviances(self, y: Array, mu: Array) -> Array:
        failed = 1 - y
        if not inner(y, failed):  # Every response is 0 or 1, so one logarithm is enough.
            return -2 * np.log((failed - mu) * (failed - y))
        return 2 * (_log_ratio(y, mu) + _log_ratio(failed, 1 - mu))

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        """As in R, counts are rounded, and a prior weight on top of the number of trials repeats the row."""
        size = np.rint(trials)
        successes = np.rint(trials * y)
        terms = successes * np.log(mu) + (size - successes) * np.log(1 - mu)
        if size.max(initial=0) > 1:
            terms -= np.log1p(size) + special.betaln(successes + 1, size - successes + 1)
        return terms * weights / np.maximum(trials, _TINY)

    def first_means(self, y: Array, weights: Array | float) -> Array:
        return (weights * y + 0.5) / (weights + 1)


class Poisson(Distribution):
    discrete = True

    def variance(self, mu: Array) -> Array:
        return mu

    def deviances(self, y: Array, mu: Array) -> Array:
        return 2 * (_log_ratio(y, mu) - (y - mu))

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        return weights * (y * np.log(mu) - mu - special.gammaln(y + 1))

    def first_means(self, y: Array, weights: Array | float) -> Array:
        return y + 0.1


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts whose variance is mu + mu^2 / theta. An infinite theta gives the Poisson."""

    theta: float

    def variance(self, mu: Array) -> Array:
        return mu + mu * mu / self.theta

    def deviances(self, y: Array, mu: Array) -> Array:
        theta = self.theta
        if theta == np.inf:
            return super().deviances(y, mu)
        # The textbook's y log(y / mu) - (y + theta) log((y + theta) / (mu + theta)) cancels where counts are large.
        of_count = y * np.log1p(np.where(y == 0, 0, theta * (y - mu) / (mu * (y + theta))))
        return 2 * (of_count - theta * (np.log1p(y / theta) - np.log1p(mu / theta)))

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        theta = self.theta
        if theta == np.inf:
            return super().row_terms(y, mu, weights, trials)
        # Counts repeat, and the beta function is slow.
        places, counts = pd.factorize(y)
        log_coefficients = -(special.betaln(counts + 1, theta) + np.log(counts + theta))[places]
        return weights * (log_coefficients - y * np.log1p(theta / mu) - theta * np.log1p(mu / theta))

    def first_means(self, y: Array, weights: Array | float) -> Array:
        return np.where(y == 0, 1 / 6, y)


class Gamma(Distribution):
    def variance(self, mu: Array) -> Array:
        return mu * mu

    def deviances(self, y: Array, mu: Array) -> Array:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        return -weights * np.log(y)

    def log_lik(self, totals: Totals) -> float:
        shape = totals.weight / np.float64(totals.deviance)
        # The exact form loses digits by cancellation for a large shape, so Stirling's series takes over there.
        each = (
            shape * (np.log(shape) - 1) - special.gammaln(shape)
            if shape < 1e3
            else np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        )
        return float(totals.row_terms + totals.weight * (each - 0.5))


class InverseGaussian(Distribution):
    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def deviances(self, y: Array, mu: Array) -> Array:
        return np.square((y - mu) / mu) / y

    def row_terms(self, y: Array, mu: Array, weights: Array, trials: Array) -> Array:
        return -1.5 * weights * np.log(y)

    def log_lik(self, totals: Totals) -> float:
        return float(totals.row_terms - totals.weight * (np.log(2 * np.pi * totals.deviance / totals.weight) + 1) / 2)
