"""The normal likelihood, and the criteria built on it."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import ieee
from lmpy.fitting.fit import Fit
from lmpy.validation import non_negative


@ieee
def log_lik(fit: Fit, reml: bool = False) -> float:
    n = np.float64(fit.df_residual if reml else fit.n)
    value = (fit.counts.log_weight_sum - n * (np.log(2 * np.pi / n) + 1 + 2 * np.log(fit.residual_norm))) / 2
    return float(value - reml * np.log(np.abs(fit.solution.triangle.diagonal())).sum())


def aic(fit: Fit, k: float = 2) -> float:
    return -2 * log_lik(fit) + non_negative("k", k) * (fit.rank + 1)


def bic(fit: Fit) -> float:
    return aic(fit, np.log(fit.n))


@ieee
def selection_criterion(rows: int, rss: float, parameters: int, scale: float, k: float) -> float:
    """AIC up to a constant, or Mallows' Cp where the variance `scale` is known."""
    misfit = rss / scale - rows if non_negative("scale", scale) else rows * np.log(np.float64(rss) / rows)
    return float(misfit + non_negative("k", k) * parameters)


def extract_aic(fit: Fit, scale: float = 0, k: float = 2) -> tuple[int, float]:
    # R counts rows of weight zero here, as rows and as parameters.
    parameters = fit.counts.rows - fit.df_residual
    return parameters, selection_criterion(fit.counts.rows, fit.rss, parameters, scale, k)
