"""The Shapiro-Wilk statistic and its p-value, by Royston's (1992) approximations.

scipy has the same test, but importing and calling it costs many times R's whole test.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import special

from lmpy.arrays import Array

#: What the two outermost weights gain, as polynomials in one over the root of the sample's size.
_END_CORRECTIONS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)


def shapiro_wilk(ordered: Array) -> tuple[float, float]:
    n, centred = len(ordered), ordered - ordered.sum() / len(ordered)
    # The share that the weights leave unexplained keeps its digits where the statistic is near one.
    left = centred - (_weights(n) @ centred) * _weights(n)
    missed = float(left @ left / (centred @ centred))
    if n == 3:
        return 1 - missed, max(0, 1 - 6 / math.pi * math.asin(math.sqrt(missed)))
    size = math.log(missed) if missed else -math.inf
    if n <= 11:
        size = -math.log(_polynomial(n, -2.273, 0.459) - size)
        mean = _polynomial(n, 0.5440, -0.39978, 0.025054, -0.0006714)
        log_sd = _polynomial(n, 1.3822, -0.77857, 0.062767, -0.0020322)
    else:
        mean = _polynomial(math.log(n), -1.5861, -0.31082, -0.083751, 0.0038915)
        log_sd = _polynomial(math.log(n), -0.4803, -0.082676, 0.0030302)
    return 1 - missed, float(special.ndtr((mean - size) / math.exp(log_sd)))


def _polynomial(x: float, *coefficients: float) -> float:
    return sum(coefficient * x**power for power, coefficient in enumerate(coefficients))


@functools.lru_cache(maxsize=16)
def _weights(n: int) -> Array:
    """Normal scores of unit length, with the ends corrected."""
    scores = special.ndtri((np.arange(n) + 0.625) / (n + 0.25))
    weights: Array = scores / np.sqrt(scores @ scores)
    if n > 3:
        count = 2 if n > 5 else 1
        ends = weights[:count] - [_polynomial(n**-0.5, *each) for each in _END_CORRECTIONS[:count]]
        inner = scores[count:-count]
        weights = np.concatenate([ends, inner * np.sqrt((1 - 2 * ends @ ends) / (inner @ inner)), -ends[::-1]])
    return weights
