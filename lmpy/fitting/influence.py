"""Leave-one-out influence measures, computed from the QR decomposition with no refits and no n-by-n matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import NormalEquations
from lmpy.linalg.products import times
from lmpy.linalg.solve import Solution, orthonormal_rows


class PlotStyle(NamedTuple):
    """How R labels and draws the diagnostic plots of a kind of model."""

    fitted: str = "Fitted values"
    residuals: str = "Residuals"
    standardized: str = "Standardized residuals"
    quantiles: str = "Standardized residuals"
    #: Whether the Q-Q plot compares the absolute residuals with a half-normal distribution.
    half_normal: bool = False
    #: Whether the smooth curves resist outliers.
    robust_smooth: bool = True
    #: Whether added-variable plots scale each row by the root of its weight.
    scales_added: bool = False


@dataclass(frozen=True, eq=False)
class Influence:
    """The measures of least squares, as arrays over the rows in use. Other kinds override what differs.

    A row of leverage one is fitted exactly, so most measures are NaN for it.
    """

    cases: Cases
    equations: NormalEquations
    #: What residuals are standardized by.
    scale: np.float64
    #: The root of the deviance.
    residual_norm: np.float64
    df_residual: int

    @property
    def _solution(self) -> Solution:
        return self.equations.solution

    @cached_property
    def hat(self) -> Array:
        return self.equations.hat_values(self.cases)

    @cached_property
    def _residuals(self) -> Array:
        return self.cases.deviance_residuals

    @cached_property
    def _one_less_hat(self) -> Array:
        return np.where(self.hat < 1, 1 - self.hat, np.nan)

    @cached_property
    @ieee
    def standardized(self) -> Array:
        values: Array = self._residuals / (self.scale * np.sqrt(self._one_less_hat))
        return values

    @property
    def standardized_pearson(self) -> Array:
        return self.standardized

    @property
    def plotted_residuals(self) -> Array:
        return self.cases.residuals

    @property
    def outlier_df(self) -> float:
        """The degrees of freedom of a studentized residual."""
        return self.df_residual - 1

    def require_cooks_distance(self) -> None:
        """Do nothing. A kind of model that has no Cook's distance overrides this to refuse."""

    @cached_property
    @ieee
    def sigma(self) -> Array:
        """The root of the mean deviance without each row: for least squares, the residual standard error."""
        df = self.df_residual - 1 if self.df_residual > 1 else np.nan
        values: Array = self.residual_norm * np.sqrt(self.deviance_left() / df)
        return values

    def deviance_left(self) -> Array:
        """Return the fraction of the deviance that remains without each row. A negative one can only be rounding."""
        return np.maximum(self._deviance_left, 0)

    @property
    def _deviance_left(self) -> Array:
        return 1 - np.where(self.hat < 1, (self._residuals / self.residual_norm) ** 2 / self._one_less_hat, 0)

    @property
    @ieee
    def studentized(self) -> Array:
        values: Array = self._residuals / (self.sigma * np.sqrt(self._one_less_hat))
        return values

    @cached_property
    def predictive(self) -> Array:
        """Each row's error when it is left out of the fit."""
        values: Array = self._residuals / self._one_less_hat
        return values

    @property
    @ieee
    def cooks_distance(self) -> Array:
        values: Array = self.standardized_pearson**2 * self.hat / (self._one_less_hat * self._solution.rank)
        return values

    @property
    @ieee
    def dffits(self) -> Array:
        values: Array = self.predictive * np.sqrt(self.hat) / self.sigma
        return values

    @property
    @ieee
    def covratio(self) -> Array:
        overall = self.residual_norm / np.sqrt(self.df_residual)
        values: Array = (self.sigma / overall) ** (2 * self._solution.rank) / self._one_less_hat
        return values

    @property
    def dfbeta(self) -> Array:
        solution = self._solution
        changes = np.empty((len(self.hat), self._solution.rank), order="F")
        multiples = np.where(self.hat < 1, self.predictive, 0) * self.cases.root_weights
        for positions, matrix in self.cases.rows.dense():
            changes[positions] = times(orthonormal_rows(solution, matrix, multiples[positions]), solution.inverse.T)
        return changes

    @property
    @ieee
    def dfbetas(self) -> Array:
        values = self.dfbeta
        values /= self._solution.unit_errors
        values /= self.sigma[:, None]
        return values
