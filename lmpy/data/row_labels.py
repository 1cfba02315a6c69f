"""A pandas index as R's row names."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def row_names(index: Any, default: bool | None = None) -> list[str]:
    """The row labels as R would print them: those of a default index count from 1.

    For some of the data's rows, `default` says whether the whole index is the default one.
    """
    if default is None:
        default = numbering(index) == range(len(index))
    if default:
        return [str(label + 1) for label in index.tolist()]
    if isinstance(index, pd.MultiIndex):
        return [".".join(map(str, labels)) for labels in index]
    return [str(label) for label in index.astype(str)]


def numbering(index: Any) -> range | None:
    """The run of row numbers that the labels are, if they are one."""
    if index.dtype.kind not in "iu" or index.name is not None or index.hasnans:
        return None
    start = int(index[0]) if len(index) else 0
    return range(start, start + len(index)) if (index == np.arange(len(index)) + start).all() else None
