"""p-values adjusted for many comparisons."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.columns import to_value
from lmpy.errors import LmpyError
from lmpy.validation import one_of, whole_number

METHODS = ("holm", "hochberg", "hommel", "bonferroni", "BH", "BY", "fdr", "none")


def p_adjust(p: Any, method: str = "holm", n: int | None = None) -> pd.Series:
    """R's `p.adjust`. `method` is holm, hochberg, hommel, bonferroni, BH (or fdr), BY or none.

    `n` is the number of comparisons, if more were made than are given. NA stays NA and is not counted.

    >>> p_adjust([0.01, 0.04, 0.03], "holm").round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    method = one_of("method", method, METHODS)
    values = to_value(p, "p").flat.numbers.copy()
    if ((values < 0) | (values > 1)).any():
        raise LmpyError("'p' must hold p-values, between 0 and 1")
    known = np.flatnonzero(~np.isnan(values))
    comparisons = len(known) if n is None else whole_number("n", n, len(known))
    if len(known):
        ascending = known[np.argsort(values[known], kind="stable")]
        values[ascending] = np.minimum(1, _adjusted(values[ascending], method, comparisons))
    return pd.Series(values, p.index if isinstance(p, pd.Series) else None)


def _adjusted(p: Array, method: str, n: int) -> Array:
    """For p-values in ascending order."""
    rank = np.arange(1, len(p) + 1)
    if method == "none":
        return p
    if method == "bonferroni":
        return n * p
    if method == "holm":
        return np.maximum.accumulate((n + 1 - rank) * p)
    if method == "hommel":
        return _hommel(np.append(p, np.ones(n - len(p))))[: len(p)]
    factor = (
        n + 1 - rank if method == "hochberg" else n / rank * (np.sum(1 / np.arange(1, n + 1)) if method == "BY" else 1)
    )
    return np.minimum.accumulate((factor * p)[::-1])[::-1]


def _hommel(p: Array) -> Array:
    """Closed testing with Simes' test: the hardest set of each size joins a hypothesis to the largest p-values."""
    adjusted = p.copy()
    for size in range(2, len(p) + 1):
        largest = p[len(p) - size :]
        others = np.min(size * largest[1:] / np.arange(2, size + 1))
        adjusted = np.maximum(adjusted, np.minimum(size * np.minimum(p, largest[0]), others))
    return adjusted
