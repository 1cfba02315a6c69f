"""How far lme4's numbers may be from the converged ones. By default its optimiser stops early.

`assert_matches_r` accepts a difference up to these bounds. They are wide enough for nearly all fits that lme4 reports
as converged, and narrow enough to tell a model from one with another term, other weights or one row less.
"""

from __future__ import annotations

from lmpy.inference.margins import p_value_margin, statistic_margin

#: A standard deviation, standard error, statistic or df may differ by this share of itself, and an estimate by this
#: share of its standard error. A correlation or a scaled residual may differ by this much.
SHARE = 0.005
#: How much -2 times a log-likelihood may differ. It is small, because the likelihood is flat at its optimum.
DEVIANCE = 0.002


def relative(value: float) -> float:
    return SHARE * abs(value)


def of_statistic(value: float) -> float:
    return statistic_margin(SHARE, value)


def of_p_value(value: float) -> float:
    return p_value_margin(SHARE, value)
