"""The residuals and influence measures of a glm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.fitting.cases import Cases
from lmpy.fitting.influence import Influence
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.irls import starting_predictor
from lmpy.models.glm.response import Response


@dataclass(frozen=True, eq=False)
class GlmCases(Cases):
    """The rows of a glm.

    `residuals` and `root_weights` are the working ones, so that leverages and scores are computed as in least squares.
    """

    family: ExponentialFamily
    eta: Array
    #: The coefficients that the last step's weights came from. None stands for the family's own starting means.
    previous: Array | None

    @staticmethod
    @ieee
    def at(family: ExponentialFamily, coefficients: Array, previous: Array | None, rows: Rows) -> GlmCases:
        link = family.link
        response = Response(*rows.responses)
        eta = rows.times(coefficients) + response.offset
        return GlmCases(rows, (response.y - link.inverse(eta)) / link.mu_eta(eta), 0, family, eta, previous)

    @property
    def response(self) -> Array:
        """The response as numbers. For a binomial it is the proportion of successes."""
        return Response(*self.rows.responses).y

    @property
    @ieee
    def fitted(self) -> Array:
        return self.family.link.inverse(self.eta)

    @property
    def linear_predictor(self) -> Array:
        return self.eta

    @property
    def prior_weights(self) -> Array:
        """The given weights, times the trials of a `cbind` response."""
        return np.ones(len(self.eta)) if self.rows.weights is None else self.rows.weights

    @property
    @ieee
    def _previous_predictor(self) -> Array:
        response = Response(*self.rows.responses)
        if self.previous is None:
            return starting_predictor(self.family, response, self.rows.weights)
        return self.rows.times(self.previous) + response.offset

    @cached_property
    @ieee
    def root_weights(self) -> Array:
        return np.sqrt(self.prior_weights * self.family.information(self._previous_predictor))

    @property
    def weighted_residuals(self) -> Array:
        return self.residuals * self.root_weights

    @property
    def response_residuals(self) -> Array:
        return self.response - self.fitted

    @property
    @ieee
    def deviance_residuals(self) -> Array:
        return self.family.deviance_residuals(self.response, self.fitted, self.prior_weights)

    @property
    @ieee
    def pearson_residuals(self) -> Array:
        mu = self.fitted
        return (self.response - mu) * np.sqrt(self.prior_weights / self.family.distribution.variance(mu))


@dataclass(frozen=True, eq=False)
class GlmInfluence(Influence):
    """The measures of the last step's least squares, with deviance or Pearson residuals as R has them."""

    cases: GlmCases

    @property
    def plotted_residuals(self) -> Array:
        return self.cases.pearson_residuals

    @property
    def outlier_df(self) -> float:
        return super().outlier_df if self.cases.family.estimates_dispersion else np.inf

    @cached_property
    @ieee
    def standardized_pearson(self) -> Array:
        values: Array = self.cases.pearson_residuals / (self.scale * np.sqrt(self._one_less_hat))
        return values

    def deviance_left(self) -> Array:
        """A negative value means that the one-step approximation has failed. It is kept, so that it gives NaN."""
        return self._deviance_left

    @property
    @ieee
    def studentized(self) -> Array:
        """Williams' (1987) approximation to the root of the deviance that the row accounts for."""
        squares = self._residuals**2 + self.hat * self.cases.pearson_residuals**2 / self._one_less_hat
        scale = self.sigma if self.cases.family.estimates_dispersion else 1
        return np.copysign(np.sqrt(squares), self._residuals) / scale
