"""How a fit names the coefficients whose estimates are infinite, because some rows are predicted perfectly."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT
from lmpy.errors import listing
from lmpy.fitting.fit import Fit

# A coefficient is named only if it moves the linear predictor by this fraction of the most that any does.
_NAMED = 1e-4


def runaway_positions(direction: Array, column_lengths: Array) -> Array:
    """Which coefficients take part in a direction of separation."""
    sizes = np.abs(direction) * column_lengths
    return np.flatnonzero(sizes > _NAMED * sizes.max())


def terms_of(fit: Fit, coefficients: Sequence[str]) -> list[str]:
    """The terms that these coefficients belong to. The intercept is named only if there is no other."""
    labels = [INTERCEPT, *fit.terms.labels]
    term_numbers = dict(zip(fit.estimates.names, fit.assign.tolist(), strict=True))
    found = [labels[term_numbers[name]] for name in coefficients]
    return list(dict.fromkeys([label for label in found if label != INTERCEPT] or found))


def separation_message(fit: Fit, coefficients: Sequence[str], example: str, still_sound: str) -> str:
    terms = listing(f"'{label}'" for label in terms_of(fit, coefficients))
    return (
        f"separation by {terms}: some rows are predicted perfectly, as when {example}, so the estimates of "
        f"{listing(coefficients)} are infinite, and their standard errors and Wald tests mean nothing. Merge levels "
        f"or drop the term; {still_sound} are still sound"
    )
