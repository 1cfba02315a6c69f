"""Notes on a bare Series or frame of which numbers are only rounding noise, or rough in R, for `assert_matches_r`.

A note is left in `attrs` only where there is such a number, because pandas copies `attrs` at every step.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.fitting.estimates import Estimates
from lmpy.linalg.solve import norm

#: Rounding errors in a fit stay below this share of the response's length.
NOISE = 1e-13


@ieee
def with_coefficient_noise(coefficients: pd.Series, estimates: Estimates) -> pd.Series:
    """A coefficient is noise if all that its column adds to the fitted values is."""
    solution = estimates.solution
    floors = NOISE * norm(solution.effects[:, 0]) / solution.lengths
    if (is_noise := np.abs(estimates.values) <= floors).any():
        coefficients.attrs["noise"] = {estimates.kept_names[j]: float(floors[j]) for j in np.flatnonzero(is_noise)}
    return coefficients


@ieee
def with_residual_noise(residuals: pd.Series, fitted: Array) -> pd.Series:
    floor = NOISE * float(np.abs(fitted).max(initial=0))
    if np.isfinite(floor) and (np.abs(residuals.to_numpy()) <= floor).any():
        residuals.attrs["noise"] = floor
    return residuals


@ieee
def with_profile_note(limits: pd.DataFrame) -> pd.DataFrame:
    """R interpolates profile limits, with an error in proportion to the interval's width."""
    limits.attrs["profile"] = dict(zip(limits.index, np.diff(limits.to_numpy())[:, 0].tolist(), strict=True))
    return limits
