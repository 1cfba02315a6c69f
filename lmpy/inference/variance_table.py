"""The rows of an analysis of variance, and their F tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmpy.arrays import ieee
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.tables import PValues, Statistics

#: broom's names for the columns of `f_tests`.
TIDY_NAMES = {"Df": "df", "Sum Sq": "sumsq", "Mean Sq": "meansq", "F value": "statistic", "Pr(>F)": "p.value"}


class Source(NamedTuple):
    """One row of an analysis of variance."""

    label: str
    df: int
    squares: float


def f_test(mean: Any, df: Any, error_mean: Any, error_df: int) -> tuple[Any, Any]:
    """F and its p-value, for one mean square or an array of them."""
    f = mean / error_mean
    return f, special.fdtrc(df, error_df, f)


@ieee
def f_tests(sources: Sequence[Source], residual: Source) -> dict[str, list[MaybeNumber]]:
    """The columns of a table of the sources and the residuals."""
    rows = [*sources, residual]
    means = [np.float64(row.squares) / row.df if row.df else np.nan for row in rows]
    tests = [
        f_test(mean, row.df, means[-1], residual.df) if row.df else (None, None)
        for row, mean in zip(sources, means, strict=False)
    ]
    return {
        "Df": [row.df for row in rows],
        "Sum Sq": [row.squares if row.df or row is residual else None for row in rows],
        "Mean Sq": [*means],
        "F value": Statistics([*(f for f, _ in tests), None]),
        "Pr(>F)": PValues([*(p for _, p in tests), None]),
    }
