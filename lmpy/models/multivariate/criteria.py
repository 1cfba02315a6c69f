"""The four multivariate test statistics, and their F approximations (Rencher, Methods of Multivariate Analysis)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from lmpy.arrays import Array

ManovaTest = Literal["Pillai", "Wilks", "Hotelling-Lawley", "Roy"]


class Criterion(NamedTuple):
    value: float
    f: float
    above: float
    below: float

    @property
    def p_value(self) -> float | None:
        """None where the larger of two models fits worse."""
        return None if self.f < 0 else float(special.fdtrc(self.above, self.below, self.f))


def _pillai(roots: Array, df: int, error_df: int) -> Criterion:
    fewer = min(len(roots), df)
    trace, above, below = (roots / (1 + roots)).sum(), len(roots) * df, fewer * (error_df - len(roots) + fewer)
    # What the trace lacks of its greatest value, without the cancellation of a difference.
    lacking = (1 / (1 + roots[:fewer])).sum() - (roots[fewer:] / (1 + roots[fewer:])).sum()
    return Criterion(trace, trace / lacking * below / above, above, below)


def _wilks(roots: Array, df: int, error_df: int) -> Criterion:
    """Rao's approximation."""
    responses, above, log_ratio = len(roots), len(roots) * df, np.log1p(roots).sum()
    spread = responses**2 + df**2 - 5
    power = np.sqrt((above**2 - 4) / spread) if spread > 0 else 1
    below = power * (error_df - (responses - df + 1) / 2) - above / 2 + 1
    return Criterion(np.exp(-log_ratio), np.expm1(log_ratio / power) * below / above, above, below)


def _hotelling_lawley(roots: Array, df: int, error_df: int) -> Criterion:
    fewer = min(len(roots), df)
    above, below = len(roots) * df, fewer * (error_df - len(roots) - 1) + 2
    return Criterion(roots.sum(), roots.sum() / fewer * below / above, above, below)


def _roy(roots: Array, df: int, error_df: int) -> Criterion:
    """An upper bound on F."""
    above = max(len(roots), df)
    below = error_df - above + df
    return Criterion(roots[0], roots[0] * below / above, above, below)


#: Each takes the eigenvalues of E⁻¹H, one for each response and the largest first, and the df of H and of E.
CRITERIA: dict[ManovaTest, Callable[[Array, int, int], Criterion]] = {
    "Pillai": _pillai,
    "Wilks": _wilks,
    "Hotelling-Lawley": _hotelling_lawley,
    "Roy": _roy,
}
