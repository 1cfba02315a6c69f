"""The per-row side of a glm, and what one last pass adds up from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.fitting.cases import Cases
from lmpy.fitting.families import Family, Law, law_of
from lmpy.fitting.outcomes import Outcomes
from lmpy.fitting.scoring import first_predictor

_ROWS_AT_ONCE = 1 << 15
# R warns of a fitted value that is within this of its bound.
_AT_BOUND = 10 * np.finfo(float).eps
# R's allowances for counts that are not whole: a binomial's absolute one, and a Poisson's relative one.
_BINOMIAL_SLACK, _POISSON_SLACK = 1e-3, 1e-7


@dataclass(frozen=True, eq=False)
class GlmCases(Cases):
    """`residuals` and `root_weights` are the working ones, so leverages and scores are made as in least squares."""

    family: Family
    eta: Array
    #: The coefficients that the last step's weights came from. None is the family's own start.
    previous: Array | None

    @staticmethod
    @ieee
    def at(family: Family, coefficients: Array, previous: Array | None, rows: Rows) -> GlmCases:
        link, outcomes = law_of(family).link, Outcomes(*rows.responses)
        eta, residuals = rows.times(coefficients), np.empty(len(rows.frame))
        eta += outcomes.offset
        for part in _parts(len(eta)):
            residuals[part] = (outcomes.y[part] - link.inverse(eta[part])) / link.slope(eta[part])
        return GlmCases(rows, residuals, 0, family, eta, previous)

    @property
    def law(self) -> Law:
        return law_of(self.family)

    @property
    def response(self) -> Array:
        """As a number; for a binomial, the share of successes."""
        return Outcomes(*self.rows.responses).y

    @property
    @ieee
    def fitted(self) -> Array:
        return self.law.link.inverse(self.eta)

    @property
    def linear_predictor(self) -> Array:
        return self.eta

    @property
    def prior_weights(self) -> Array:
        """The given weights, times the trials of a `cbind` response."""
        return np.ones(len(self.eta)) if self.rows.weights is None else self.rows.weights

    @property
    @ieee
    def previous_predictor(self) -> Array:
        outcomes = Outcomes(*self.rows.responses)
        if self.previous is None:
            return first_predictor(self.law, outcomes, self.rows.weights)
        return self.rows.times(self.previous) + outcomes.offset

    @cached_property
    @ieee
    def root_weights(self) -> Array:
        return np.sqrt(self.prior_weights * _information(self.law, self.previous_predictor))

    @property
    def weighted_residuals(self) -> Array:
        return self.residuals * self.root_weights

    @property
    def response_residuals(self) -> Array:
        return self.response - self.fitted

    @property
    @ieee
    def deviance_residuals(self) -> Array:
        return self.law.deviance_residuals(self.response, self.fitted, self.prior_weights)

    @property
    @ieee
    def pearson_residuals(self) -> Array:
        mu = self.fitted
        return (self.response - mu) * np.sqrt(self.prior_weights / self.law.distribution.variance(mu))


class Closing(NamedTuple):
    """The sums of the last pass."""

    #: NaN if a mean is out of range.
    deviance: float
    #: Of the model with the linear predictor `null` plus the offset.
    null_deviance: float
    #: Of the working residuals under the last step's weights, which is what R estimates the dispersion from.
    working_squares: float
    pearson_squares: float
    row_terms: float
    #: How many rows: have a mean on its bound; a count that is not whole; moved far in the last step.
    at_bound: float
    fractional: float
    moving: float


@ieee
def closing_sums(null: float, cases: GlmCases) -> Array:
    law, previous, sums = cases.law, cases.previous_predictor, np.zeros(len(Closing._fields))
    distribution, (low, high) = law.distribution, law.distribution.bounds
    for part in _parts(len(previous)):
        outcomes, eta = Outcomes(*cases.rows.responses[:, part]), cases.eta[part]
        weights = np.ones(len(eta)) if cases.rows.weights is None else cases.rows.weights[part]
        y, mu, trials = outcomes.y, law.link.inverse(eta), weights if outcomes.trials is None else outcomes.trials
        null_means = law.link.inverse(np.atleast_1d(null + outcomes.offset))
        sums += Closing(
            deviance=(weights * distribution.deviances(y, mu)).sum() if law.allows(eta, mu) else np.nan,
            null_deviance=(weights * distribution.deviances(y, null_means)).sum(),
            working_squares=(weights * _information(law, previous[part]) * cases.residuals[part] ** 2).sum()
            if law.estimates_dispersion
            else np.nan,
            pearson_squares=(weights * (y - mu) ** 2 / distribution.variance(mu)).sum(),
            row_terms=np.nan if law.quasi else distribution.row_terms(y, mu, weights, trials).sum(),
            at_bound=mu.min() < low + _AT_BOUND or mu.max() > high - _AT_BOUND,
            fractional=not law.estimates_dispersion and _has_fractions(law, outcomes, weights),
            moving=np.abs(eta - previous[part]).max() > 0.01,
        )
    return sums


def _has_fractions(law: Law, outcomes: Outcomes, weights: Array) -> bool:
    y, trials = outcomes.y, outcomes.trials
    if not law.is_binomial:
        return bool((np.abs(y - np.rint(y)) > _POISSON_SLACK * np.maximum(1, y)).any())
    counts = weights * y if trials is None else np.array([trials * y, trials * (1 - y)])
    return bool(np.abs(counts - np.rint(counts)).max() > _BINOMIAL_SLACK)


def _information(law: Law, eta: Array) -> Array:
    return np.square(law.link.slope(eta)) / law.distribution.variance(law.link.inverse(eta))


def _parts(size: int) -> list[slice]:
    """Runs of rows that fit in the cache."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, size, _ROWS_AT_ONCE)]
