"""The null distribution of the Durbin-Watson statistic."""

from __future__ import annotations

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.errors import LmpyError

_MOST_ROWS_EXACT = 5000


def durbin_watson_tails(statistic: float, basis: Array, exact: bool) -> tuple[float, float]:
    """The probabilities below and above `statistic`, for a design whose columns have this orthonormal basis."""
    n, k = basis.shape
    if exact:
        if n > _MOST_ROWS_EXACT:
            raise LmpyError(f"the exact p-value is limited to {_MOST_ROWS_EXACT:,} rows; leave `exact` out")
        differences = np.diff(np.linalg.qr(basis, mode="complete")[0][:, k:], axis=0)
        weights = np.linalg.eigvalsh(differences.T @ differences) - statistic
        smaller = _chance_negative(weights if weights.sum() > 0 else -weights)
        return (smaller, 1 - smaller) if weights.sum() > 0 else (1 - smaller, smaller)
    # Durbin and Watson's mean and variance, from the traces of the differencing matrix A and of MA.
    differences = np.diff(basis, axis=0)
    inner, applied = differences.T @ differences, np.diff(differences, axis=0, prepend=0, append=0)
    first = 2 * (n - 1) - inner.trace()
    second = 2 * (3 * n - 4) - 2 * np.square(applied).sum() + np.square(inner).sum()
    mean = first / (n - k)
    z = (statistic - mean) / np.sqrt(2 * (second - first * mean) / ((n - k) * (n - k + 2)))
    return float(special.ndtr(z)), float(special.ndtr(-z))


def _chance_negative(weights: Array) -> float:
    """P(sum of weights times independent chi-squares on 1 df < 0), by inverting its moment generating function.

    The path goes through the saddle point, so that tiny probabilities keep their digits.
    """
    from scipy import integrate, optimize

    if weights.min() > -1e-14:
        return 0.0

    def log_integrand(s: complex) -> complex:
        return complex(-np.log(1 + 2 * s * weights + 0j).sum() / 2 - np.log(s))

    pole = -0.5 / weights.min()
    saddle = optimize.minimize_scalar(lambda s: log_integrand(s).real, bounds=(0, pole), method="bounded").x
    peak = log_integrand(saddle).real
    width = (2 * np.square(weights / (1 + 2 * saddle * weights)).sum() + saddle**-2) ** -0.5
    area = integrate.quad(
        lambda t: np.exp(log_integrand(saddle + 1j * width * t) - peak).real, 0, np.inf, full_output=True
    )[0]
    return float(np.exp(peak) * width * area / np.pi)
