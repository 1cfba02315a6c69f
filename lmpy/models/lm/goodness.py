"""How well least squares fits: for one fit from numbers, or for many at once from arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.fitting.fit import Fit
from lmpy.labelled import text_index


@dataclass(frozen=True, eq=False)
class Goodness:
    n: Any
    rank: Any
    intercept: bool
    log_weight_sum: Any
    residual_norm: Any
    explained_norm: Any

    @staticmethod
    def of(fit: Fit) -> Goodness:
        intercept, log_weight_sum = fit.terms.intercept, fit.counts.log_weight_sum
        return Goodness(fit.n, fit.rank, intercept, log_weight_sum, fit.residual_norm, fit.explained_norm)

    @property
    def model_df(self) -> Any:
        return self.rank - self.intercept

    @property
    def df_residual(self) -> Any:
        return self.n - self.rank

    @property
    @ieee
    def sigma(self) -> Any:
        return self.residual_norm / np.sqrt(self.df_residual)

    @property
    @ieee
    def r_squared(self) -> Any:
        share = (self.explained_norm / np.hypot(self.explained_norm, self.residual_norm)) ** 2
        return np.where(self.model_df == 0, 0, share)[()]

    @property
    @ieee
    def adj_r_squared(self) -> Any:
        adjusted = 1 - (1 - self.r_squared) * (self.n - self.intercept) / np.float64(self.df_residual)
        return np.where(self.model_df == 0, 0, adjusted)[()]

    @property
    @ieee
    def f(self) -> Any:
        """NaN without terms."""
        return (self.explained_norm / self.sigma) ** 2 / self.model_df

    @property
    def f_p_value(self) -> Any:
        return special.fdtrc(self.model_df, self.df_residual, self.f)

    @property
    @ieee
    def log_lik(self) -> Any:
        return (self.log_weight_sum - self.n * (np.log(2 * np.pi / self.n) + 1 + 2 * np.log(self.residual_norm))) / 2

    @ieee
    def glance(self) -> pd.DataFrame:
        """broom's row for each fit."""
        log_lik, parameters = self.log_lik, self.rank + 1
        columns = {
            "r.squared": self.r_squared,
            "adj.r.squared": self.adj_r_squared,
            "sigma": self.sigma,
            "statistic": self.f,
            "p.value": self.f_p_value,
            "df": np.where(self.model_df > 0, self.model_df, np.nan),
            "logLik": log_lik,
            "AIC": 2 * parameters - 2 * log_lik,
            "BIC": np.log(self.n) * parameters - 2 * log_lik,
            "deviance": self.residual_norm**2,
            "df.residual": self.df_residual,
            "nobs": self.n,
        }
        size = np.size(self.residual_norm)
        table = pd.DataFrame({j: np.full(size, values) for j, values in enumerate(columns.values())}, copy=False)
        table.columns = text_index(list(columns))
        return table
