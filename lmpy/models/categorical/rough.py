"""How far R's printed numbers may be from the converged ones, for `assert_matches_r`.

`polr` and `multinom` stop when a step gains less than about 1e-8 of the deviance, which can be some way short of the
maximum. A fit whose deviance is too high by g has each estimate within the square root of g standard errors.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from lmpy.arrays import Array
from lmpy.models.categorical.fit import CategoricalFit

#: R's deviance may be too high by this share of itself.
DEVIANCE_SHARE = 1e-7
#: R's standard errors may be off by this share, since it takes them at its own estimates or by finite differences.
ERROR_SHARE = 2e-3


def deviance_margin(deviance: float) -> float:
    return DEVIANCE_SHARE * deviance


class Margins(NamedTuple):
    """For each parameter that is not aliased."""

    estimates: Array
    errors: Array
    ratios: Array


def margins(fit: CategoricalFit) -> Margins:
    in_errors = math.sqrt(deviance_margin(fit.deviance))
    errors = fit.estimates.errors
    return Margins(
        in_errors * errors, ERROR_SHARE * errors, in_errors + ERROR_SHARE * abs(fit.estimates.values) / errors
    )
