"""The penalties that rules of thumb choose for a ridge regression."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.linalg.solve import norm
from lmpy.models.shrinkage.directions import Directions
from lmpy.printing.numbers import format_number
from lmpy.printing.parts import Line, Part
from lmpy.printing.result import Result


@ieee
def generalised_cv(directions: Directions, rows: int, lambdas: Array) -> Array:
    """The residual sum of squares over the square of the rows less the slopes' effective number."""
    kept = directions.under_penalties(lambdas)
    rss = directions.residual_norm**2 + np.square((1 - kept) * directions.effects).sum(axis=1)
    gcv: Array = rss / (rows - kept.sum(axis=1)) ** 2
    return gcv


@ieee
def suggested_penalties(directions: Directions, rows: int, best: float) -> RidgePenalties:
    """Hoerl, Kennard and Baldwin's and Lawless and Wang's rules, with two fewer than the number of slopes."""
    slopes = len(directions.lengths)
    df = rows - slopes - (directions.means is not None)
    noise = (slopes - 2) * directions.residual_norm**2 / (df or np.nan)
    by_size, by_effect = norm(directions.effects / directions.lengths), norm(directions.effects)
    return RidgePenalties(float(noise / by_size**2), float(noise * rows / by_effect**2), best)


@dataclass(frozen=True, repr=False, eq=False)
class RidgePenalties(Result):
    """The penalties of Hoerl, Kennard and Baldwin (`k_hkb`), of Lawless and Wang (`k_lw`), and of least GCV.

    >>> round(lm_ridge("Employed ~ .", dataset("longley"), lambdas=[0, 0.01]).select().k_hkb, 6)
    0.004275
    """

    k_hkb: float
    k_lw: float
    lambda_gcv: float

    def to_frame(self) -> pd.DataFrame:
        """The three as one row, under broom's names.

        >>> list(lm_ridge("Employed ~ .", dataset("longley"), lambdas=[0, 0.01]).select().to_frame())
        ['kHKB', 'kLW', 'lambdaGCV']
        """
        return pd.DataFrame([list(asdict(self).values())], columns=["kHKB", "kLW", "lambdaGCV"])

    tidy = to_frame

    def _layout(self) -> list[Part]:
        return [
            Line("modified HKB estimator is ", format_number(self.k_hkb), " "),
            Line("modified L-W estimator is ", format_number(self.k_lw), " "),
            Line("smallest value of GCV  at ", format_number(self.lambda_gcv), " "),
        ]
