"""R's `contrasts(x) <-`, kept with a pandas column.

The contrast is the name of the column's categories, which pandas carries through filters, merges and renaming, and
which goes when the levels are given anew, as R's attribute does.
"""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from lmpy.data.contrasts import Contrast


def factor_type(levels: Sequence[str], ordered: bool, contrast: Contrast | None) -> pd.CategoricalDtype:
    """The type of a factor that has its own contrasts. A matrix must have the levels as its `row_labels`."""
    return pd.CategoricalDtype(pd.Index(levels, name=contrast), ordered)


def stored_contrast(dtype: pd.CategoricalDtype) -> Contrast | None:
    contrast = dtype.categories.name
    if not isinstance(contrast, Contrast):
        return None
    return contrast if contrast.matrix is None or contrast.row_labels == tuple(dtype.categories) else None
