"""pandas objects under text labels. Building an index from strings is most of the cost of a small result."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import pandas as pd

from lmpy.arrays import Array

_MOST_LABELS_KEPT = 64


def text_index(labels: Sequence[str]) -> pd.Index:
    """For the names of coefficients, terms and columns. Short ones are cached, so never pass row labels."""
    return _kept_index(tuple(labels)).view() if len(labels) <= _MOST_LABELS_KEPT else pd.Index(list(labels))


@functools.lru_cache(maxsize=256)
def _kept_index(labels: tuple[str, ...]) -> pd.Index:
    return pd.Index(list(labels))


def labelled_series(values: Array, labels: Sequence[str]) -> pd.Series:
    """It takes `values` over without a copy."""
    return pd.Series(values, text_index(labels), copy=False)


def labelled_frame(values: Array, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """It takes `values` over without a copy."""
    return pd.DataFrame(values, text_index(rows), text_index(columns), copy=False)
