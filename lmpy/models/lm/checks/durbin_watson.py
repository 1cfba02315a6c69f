"""The null distribution of the Durbin-Watson statistic."""

from __future__ import annotations

import numpy as np
from scipy import special
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.linalg.products import cross_products

_MOST_ROWS_EXACT = 5000
_STEP = 0.15


def durbin_watson_tails(statistic: float, basis: Array, exact: bool) -> tuple[float, float]:
    """The probabilities below and above `statistic`, for a design whose columns have this orthonormal basis."""
    n, k = basis.shape
    if exact:
        if n > _MOST_ROWS_EXACT:
            raise LmpyError(f"the exact p-value is limited to {_MOST_ROWS_EXACT:,} rows; leave `exact` out")
        # The eigenvalues of D M D', for differences D and the residuals' projection M = I - QQ'.
        differences = basis[1:] - basis[:-1]
        products = -(differences @ differences.T)
        products.flat[::n] += 2
        products.flat[n - 1 :: n] -= 1
        weights = np.append(0, lapack.dsyev(products, compute_v=False, lower=True)[0])[k:] - statistic
        smaller = _chance_negative(weights if weights.sum() > 0 else -weights)
        return (smaller, 1 - smaller) if weights.sum() > 0 else (1 - smaller, smaller)
    # Durbin and Watson's mean and variance, from the traces of the differencing matrix A and of MA.
    differences = basis[1:] - basis[:-1]
    inner = cross_products(differences)
    applied = 2 * (inner.trace() - np.einsum("ij,ij->", differences[1:], differences[:-1]))
    trace = 2 * (n - 1) - inner.trace()
    trace_of_square = 2 * (3 * n - 4) - 2 * applied + np.square(inner).sum()
    mean = trace / (n - k)
    z = (statistic - mean) / np.sqrt(2 * (trace_of_square - trace * mean) / ((n - k) * (n - k + 2)))
    return float(special.ndtr(z)), float(special.ndtr(-z))


def _chance_negative(weights: Array) -> float:
    """P(sum of weights times independent chi-squares on 1 df < 0), by inverting its moment generating function.

    The path goes through the saddle point, so that tiny probabilities keep their digits.
    """
    if weights.min() > -1e-14:
        return 0.0
    saddle, width = _saddle(weights)
    rates = np.append(2 * weights / (1 + 2 * saddle * weights), [1 / saddle] * 2) * width
    peak = -np.log1p(2 * saddle * weights).sum() / 2 - np.log(saddle)
    area = -0.5
    # The trapezoid rule in asinh of the height, under which the integrand dies away exponentially.
    for start in range(0, 400, 40):
        steps = np.arange(start, start + 40) * _STEP
        heights = np.sinh(steps)[:, None] * rates
        sizes = np.exp(np.log1p(heights * heights).sum(axis=1) / -4) * np.cosh(steps)
        area += sizes @ np.cos(np.arctan(heights).sum(axis=1) / 2)
        if sizes[-1] < 1e-14:
            break
    return float(np.exp(peak) * width * _STEP * area / np.pi)


def _saddle(weights: Array) -> tuple[float, float]:
    """Locate the saddle point by Newton's method within a bracket. Return it and the width of the peak there."""
    low = 0.0
    high = -0.5 / float(weights.min())
    place = high / 2
    for _ in range(100):
        ratios = weights / (1 + 2 * place * weights)
        slope = -float(ratios.sum()) - 1 / place
        curvature = 2 * float(ratios @ ratios) + place**-2
        if slope * slope < 0.001 * curvature:
            break
        low, high = (low, place) if slope > 0 else (place, high)
        place = newton if low < (newton := place - slope / curvature) < high else (low + high) / 2
    return place, curvature**-0.5
