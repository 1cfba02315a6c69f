"""Separation: a direction in which the likelihood rises for ever, so that some estimates are infinite."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.linalg.triangle import column_norms
from lmpy.models.glm.families import Law
from lmpy.models.glm.irls import Path, Scoring
from lmpy.models.glm.response import Outcomes

_MOST_STEPS = 12
# Beside the largest movement, one of less than this share is taken for none.
_STILL = 1e-6
_NAMED = 1e-4


@ieee
def runaway_columns(scoring: Scoring, path: Path) -> Array:
    """The columns whose estimates are infinite, for a fit whose last step still moved some rows far.

    Further steps settle the finite part of the fit, and what is left of them is tested against the definition of
    Albert and Anderson (1984): it moves rows only toward a bound that their response lies on.
    """
    law, here = scoring.law, path.coefficients
    ends = law.link.of_mean(np.array(law.distribution.bounds, float))
    if not (law.distribution.discrete and np.isinf(ends[: 1 + law.is_binomial]).any()):
        return np.empty(0, np.intp)
    # Under complete separation, the coefficients themselves are such a direction.
    direction = here
    greater: Callable[[Array, Array], Array] = np.maximum
    for _ in range(_MOST_STEPS):
        toward, against = scoring.problem.repeated_rows.reduce(partial(_movements, law, ends, direction), greater)
        if against < _STILL * toward:
            sizes = np.abs(direction) * column_norms(scoring.first_step.triangle[:, :-1])
            return np.flatnonzero(sizes > _NAMED * sizes.max())
        if direction is not here and toward < 1e-3:
            break
        step = scoring.step_at(here)
        if not (np.isfinite(step.sums[0]) and np.isfinite(step.triangle).all()):
            break
        direction = scoring.solved(step.triangle, None)[1] - here
        here = here + direction
    return np.empty(0, np.intp)


def _movements(law: Law, ends: Array, direction: Array, rows: Rows) -> Array:
    """The furthest that a row moves toward a bound which it lies on and the link never reaches; and any other way."""
    counted = slice(None) if rows.weights is None else rows.weights > 0
    y, moves = Outcomes(*rows.responses).y[counted], rows.times(direction)[counted]
    free = np.zeros(len(y), bool)
    for bound, end in zip(law.distribution.bounds, ends, strict=True):
        if np.isinf(end):
            free |= (y == bound) & (np.sign(moves) == np.sign(end))
    return np.array([np.abs(moves[free]).max(initial=0), np.abs(moves[~free]).max(initial=0)])
