"""How far lme4's numbers may be from the converged ones. By default its optimiser stops early.

`assert_matches_r` accepts a difference up to these bounds. They are wide enough for nearly all fits that lme4 reports
as converged, and narrow enough to tell a model from one with another term, other weights or one row less.
"""

from __future__ import annotations

import math

#: Of a standard deviation, standard error, statistic or df; of its standard error, for an estimate; and of one, for a
#: correlation or a scaled residual.
SHARE = 0.005
#: For -2 times a log-likelihood, which is flat at its optimum.
DEVIANCE = 0.002


def relative(value: float) -> float:
    return SHARE * abs(value)


def of_statistic(value: float) -> float:
    return 2 * SHARE * (abs(value) + 1)


def of_p_value(value: float) -> float:
    """A p-value's logarithm grows like the square of its statistic."""
    return value * math.expm1(min(2 * SHARE * (1 - math.log(value)), 100)) + SHARE * value**0.5 if value > 0 else 0
