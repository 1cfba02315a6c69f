"""Mark the numbers in a Series or frame that are only rounding noise, or that R computes roughly.

`assert_matches_r` reads these notes from `attrs`, and allows for them. A note is left only where there is such a
number, because pandas copies `attrs` at every step.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.fitting.fit import NOISE, Fit


def with_coefficient_noise(coefficients: pd.Series, fit: Fit) -> pd.Series:
    estimates = fit.estimates
    floors = fit.coefficient_noise()
    if floors is not None and (is_noise := np.abs(estimates.values) <= floors).any():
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
