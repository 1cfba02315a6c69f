"""Separation: a direction in which the likelihood rises for ever, so that some estimates are infinite."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.fitting.separation import runaway_positions
from lmpy.linalg.triangle import column_norms
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.irls import IRLS, IrlsResult
from lmpy.models.glm.response import Response

_MOST_STEPS = 12
# A movement of less than this fraction of the largest counts as none.
_STILL = 1e-6


@ieee
def separated_columns(irls: IRLS, result: IrlsResult) -> Array:
    """Return the columns whose estimates are infinite, for a fit whose last step still moved some rows far.

    After a few more steps the finite coefficients have converged, and only the infinite ones still move. That direction
    is tested against the definition of Albert and Anderson (1984): it must move each row only toward a bound that its
    response lies on.
    """
    family = irls.family
    coefficients = result.coefficients
    ends = family.link.of_mean(np.array(family.distribution.bounds, float))
    if not (family.distribution.discrete and np.isinf(ends[: 1 + family.is_binomial]).any()):
        return np.empty(0, np.intp)
    # Under complete separation, the coefficients themselves are such a direction.
    direction = coefficients
    greater: Callable[[Array, Array], Array] = np.maximum
    for _ in range(_MOST_STEPS):
        toward, against = irls.problem.repeated_rows.reduce(partial(_movements, family, ends, direction), greater)
        if against < _STILL * toward:
            return runaway_positions(direction, column_norms(irls.first_iterate.triangle[:, :-1]))
        if direction is not coefficients and toward < 1e-3:
            break
        iterate = irls.iterate_at(coefficients)
        if not (np.isfinite(iterate.deviance) and np.isfinite(iterate.triangle).all()):
            break
        _, following = irls.solved(iterate.triangle, None)
        direction = following - coefficients
        coefficients = coefficients + direction
    return np.empty(0, np.intp)


def _movements(family: ExponentialFamily, ends: Array, direction: Array, rows: Rows) -> Array:
    """How far the direction moves any row toward a bound that its response lies on, and how far any other way."""
    counted = slice(None) if rows.weights is None else rows.weights > 0
    y = Response(*rows.responses).y[counted]
    moves = rows.times(direction)[counted]
    free = np.zeros(len(y), bool)
    for bound, end in zip(family.distribution.bounds, ends, strict=True):
        if np.isinf(end):
            free |= (y == bound) & (np.sign(moves) == np.sign(end))
    return np.array([np.abs(moves[free]).max(initial=0), np.abs(moves[~free]).max(initial=0)])
