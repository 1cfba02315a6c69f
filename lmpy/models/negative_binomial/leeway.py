"""How far the numbers of `glm.nb`, which stops early, may be from the converged ones, for `assert_matches_r`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.fitting.estimates import two_sided_p
from lmpy.inference.margins import widened
from lmpy.models.negative_binomial.fit import NegativeBinomialFit
from lmpy.printing.numbers import Printed, with_leeway
from lmpy.printing.parts import Part, Vector

#: MASS takes theta's standard error one step before its last, so that is rougher.
THETA_ERROR_SHARE = 1e-3


def of_coefficients(fit: NegativeBinomialFit) -> Array:
    return np.nan_to_num(fit.estimates.padded(fit.r_shortfall * fit.estimates.errors))


def of_theta(fit: NegativeBinomialFit) -> float:
    return float(np.nan_to_num(fit.r_shortfall * fit.se_theta))


@ieee
def with_coefficient_margins(parts: Sequence[Part], fit: NegativeBinomialFit) -> list[Part]:
    """The parts of a print or a summary, with margins on their coefficients."""
    margins = of_coefficients(fit)
    z_values = np.nan_to_num(np.abs(fit.estimates.padded(fit.estimates.values / fit.estimates.errors)))
    of_z = fit.r_shortfall * (1 + z_values)
    columns = {"Estimate": margins, "Std. Error": margins, "z value": of_z}
    # The logarithm of a p-value changes by about z + 1 for each unit of z.
    columns["Pr(>|z|)"] = of_z * (1 + z_values) * two_sided_p(z_values, np.inf)
    return [
        replace(part, cells=with_leeway(cast("list[Printed]", part.cells), margin=margins))
        if isinstance(part, Vector)
        else part
        for part in widened(parts, columns)
    ]
