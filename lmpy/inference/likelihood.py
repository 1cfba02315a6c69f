"""The likelihood, and the criteria built on it."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import ieee
from lmpy.fitting.fit import Fit
from lmpy.models.glm.fit import GlmFit
from lmpy.models.lm.goodness import Goodness
from lmpy.validation import non_negative, true_or_false


@ieee
def log_lik(fit: Fit, reml: bool = False) -> float:
    if isinstance(fit, GlmFit):
        return fit.log_lik
    if not true_or_false("reml", reml):
        return float(Goodness.of(fit).log_lik)
    n = np.float64(fit.df_residual)
    value = (fit.counts.log_weight_sum - n * (np.log(2 * np.pi / n) + 1 + 2 * np.log(fit.residual_norm))) / 2
    return float(value - np.log(np.abs(fit.solution.triangle.diagonal())).sum())


def parameters(fit: Fit) -> int:
    """The coefficients, and the dispersion where the likelihood has one."""
    return fit.parameters if isinstance(fit, GlmFit) else fit.rank + 1


def aic(fit: Fit, k: float = 2) -> float:
    return -2 * log_lik(fit) + non_negative("k", k) * parameters(fit)


def bic(fit: Fit) -> float:
    # R counts the rows of weight zero of a glm here.
    return aic(fit, np.log(fit.counts.rows if isinstance(fit, GlmFit) else fit.n))


@ieee
def selection_criterion(rows: int, rss: float, parameters: int, scale: float, k: float) -> float:
    """AIC up to a constant, or Mallows' Cp where the variance `scale` is known."""
    misfit = rss / scale - rows if non_negative("scale", scale) else rows * np.log(np.float64(rss) / rows)
    return float(misfit + non_negative("k", k) * parameters)


def extract_aic(fit: Fit, scale: float = 0, k: float = 2) -> tuple[int, float]:
    # R counts rows of weight zero here, as rows and as parameters.
    size = fit.counts.rows - fit.df_residual
    if isinstance(fit, GlmFit):
        return size, fit.aic + (non_negative("k", k) - 2) * size
    return size, selection_criterion(fit.counts.rows, fit.rss, size, scale, k)
