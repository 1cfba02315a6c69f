"""p-values adjusted for many comparisons."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.arrays import Array
from lmpy.data.columns import to_value
from lmpy.errors import LmpyError
from lmpy.validation import one_of, whole_number

AdjustMethod = Literal["holm", "hochberg", "hommel", "bonferroni", "BH", "BY", "fdr", "none"]
METHODS: tuple[AdjustMethod, ...] = get_args(AdjustMethod)


def p_adjust(p: ArrayLike, method: AdjustMethod = "holm", n: int | None = None) -> pd.Series:
    """R's `p.adjust` of the p-values `p`. `method` is holm, hochberg, hommel, bonferroni, BH (or fdr), BY or none.

    `n` is the number of comparisons, if more were made than are given. NA stays NA and is not counted.

    >>> p_adjust([0.01, 0.04, 0.03], "holm").round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    method = one_of("method", method, METHODS)
    values = to_value(p, "p").flat.numbers
    if np.fmin.reduce(values, initial=0) < 0 or np.fmax.reduce(values, initial=1) > 1:
        raise LmpyError("'p' must hold p-values, between 0 and 1")
    return pd.Series(adjusted(values, method, n), p.index if isinstance(p, pd.Series) else None, copy=False)


def adjusted(p: Array, method: AdjustMethod, n: int | None = None) -> Array:
    known = len(p) - int(np.count_nonzero(np.isnan(p)))
    n = known if n is None else whole_number("n", n, known)
    if method in ("none", "bonferroni"):
        return np.minimum(1, p if method == "none" else n * p)
    ascending = p.argsort()[:known]
    result = p.copy()
    result[ascending] = np.minimum(1, _stepwise(p[ascending], method, n))
    return result


def _stepwise(p: Array, method: AdjustMethod, n: int) -> Array:
    """Adjust p-values that are in ascending order, by a step-down or step-up method."""
    if method == "hommel":
        return _hommel(p, n - len(p))
    remaining = np.arange(n, n - len(p), -1.0)
    if method == "holm":
        return np.maximum.accumulate(remaining * p)
    multiplier = remaining if method == "hochberg" else n / (n + 1 - remaining)
    if method == "BY":
        multiplier *= special.digamma(n + 1) + np.euler_gamma  # The harmonic number.
    return np.minimum.accumulate((multiplier * p)[::-1])[::-1]


def _hommel(p: Array, unseen: int) -> Array:
    """Adjust ascending p-values by closed testing with Simes' test.

    Among the sets of each size that contain a hypothesis, the hardest to reject is the one with the largest other
    p-values. The `unseen` p-values count as 1, and so are in every such set.
    """
    adjusted = (unseen + 1.0) * p
    for count in range(2, len(p) + 1):
        largest = p[len(p) - count :]
        size = float(unseen + count)
        others = np.min(size * largest[1:] / np.arange(2, count + 1))
        adjusted = np.maximum(adjusted, np.minimum(size * np.minimum(p, largest[0]), others))
    return adjusted
