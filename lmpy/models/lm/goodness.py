"""R², F and the likelihood of least-squares fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.labelled import text_index
from lmpy.validation import non_negative


@dataclass(frozen=True, eq=False)
class Goodness:
    """Measures of fit. Each field is a number for one fit, or an array for many fits at once."""

    n: Any
    rank: Any
    intercept: bool
    log_weight_sum: Any
    residual_norm: Any
    explained_norm: Any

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
        """The overall F statistic, which is NaN for a model without terms."""
        return (self.explained_norm / self.sigma) ** 2 / self.model_df

    @property
    def f_p_value(self) -> Any:
        return special.fdtrc(self.model_df, self.df_residual, self.f)

    @property
    @ieee
    def log_lik(self) -> Any:
        return normal_log_lik(self.n, self.log_weight_sum, self.residual_norm)

    @ieee
    def glance(self) -> pd.DataFrame:
        """broom's row for each fit."""
        log_lik = self.log_lik
        parameters = self.rank + 1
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


@ieee
def selection_criterion(rows: int, rss: float, parameters: int, scale: float, k: float) -> float:
    """AIC up to a constant, or Mallows' Cp where the variance `scale` is known."""
    misfit = rss / scale - rows if non_negative("scale", scale) else rows * np.log(np.float64(rss) / rows)
    return float(misfit + non_negative("k", k) * parameters)


@ieee
def normal_log_lik(n: Any, log_weight_sum: Any, residual_norm: Any) -> Any:
    """The log-likelihood of normal errors, at the variance that maximises it."""
    return (log_weight_sum - n * (np.log(2 * np.pi / n) + 1 + 2 * np.log(residual_norm))) / 2
