"""pandas objects under text labels, such as the names of coefficients."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from lmpy.arrays import Array


def text_index(labels: Sequence[str]) -> pd.Index:
    return pd.Index(list(labels))


def labelled_series(values: Array, labels: Sequence[str]) -> pd.Series:
    """Label a vector. The Series shares the memory of `values`."""
    return pd.Series(values, text_index(labels), copy=False)


def labelled_frame(values: Array, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Label a matrix. The frame shares the memory of `values`."""
    return pd.DataFrame(values, text_index(rows), text_index(columns), copy=False)
