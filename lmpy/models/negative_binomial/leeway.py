"""How far the numbers of `glm.nb`, which stops early, may be from the converged ones, for `assert_matches_r`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from lmpy.arrays import Array
from lmpy.inference.margins import p_value_margin, statistic_margin, widened
from lmpy.models.negative_binomial.fit import NegativeBinomialFit
from lmpy.printing.numbers import Printed, with_leeway
from lmpy.printing.parts import Part, Vector

#: MASS takes theta's standard error one step before its last, so that is rougher.
THETA_ERROR_SHARE = 1e-3


def of_coefficients(fit: NegativeBinomialFit) -> Array:
    return np.nan_to_num(fit.estimates.padded(fit.r_shortfall * fit.estimates.errors))


def of_theta(fit: NegativeBinomialFit) -> float:
    return float(np.nan_to_num(fit.r_shortfall * fit.se_theta))


def with_coefficient_margins(parts: Sequence[Part], fit: NegativeBinomialFit) -> list[Part]:
    """The parts of a print or a summary, with margins on their coefficients."""
    margins = of_coefficients(fit)
    columns = {
        "Estimate": margins,
        "Std. Error": margins,
        "z value": partial(statistic_margin, fit.r_shortfall),
        "Pr(>|z|)": partial(p_value_margin, fit.r_shortfall),
    }
    return [
        replace(part, cells=with_leeway(cast("list[Printed]", part.cells), margin=margins))
        if isinstance(part, Vector)
        else part
        for part in widened(parts, columns)
    ]
