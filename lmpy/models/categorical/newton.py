"""Newton's method for a log-likelihood that is a sum over rows, and the separation that leaves it no maximum."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from lmpy.arrays import Array, ieee
from lmpy.linalg.products import times

#: A deviance that only goes into a test or an AIC need be no nearer than this to its minimum.
SETTLED_DEVIANCE = 1e-8

_MOST_ITERATIONS = 200
_MOST_HALVINGS = 60
# The next three are changes in the deviance for each unit of weight.
#: A step that promises less than this is the last one.
_CONVERGED = 1e-18
#: A step that loses less than this has only met rounding errors.
_ROUNDING = 1e-13
#: Slow progress in steps this small suggests separation.
_STALLED = 1e-12
#: A direction is flat when the variance along it has grown by this factor since the start.
_FLAT = 1e8
#: At this factor, the information along it is about to be lost in rounding.
_TOO_FLAT = 1e13
# Beside the largest movement of a row, one of less than this share is taken for none.
_STILL = 1e-8


@dataclass(frozen=True, eq=False)
class LikelihoodSums:
    """The log-likelihood of some rows at some parameters. Those of separate rows add up."""

    log_lik: float
    score: Array
    #: The observed information: minus the matrix of second derivatives.
    information: Array

    def __add__(self, other: LikelihoodSums) -> LikelihoodSums:
        return LikelihoodSums(
            self.log_lik + other.log_lik, self.score + other.score, self.information + other.information
        )

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.log_lik) and np.isfinite(self.information).all())


class Movements(NamedTuple):
    """The furthest that a direction moves any row toward its own category, and away from it."""

    toward: float
    away: float


class Objective(Protocol):
    """What Newton's method needs of a model. Each method is one pass over the rows."""

    @property
    def total_weight(self) -> float: ...

    def derivatives(self, parameters: Array) -> LikelihoodSums: ...

    def movements(self, direction: Array) -> Movements: ...


@dataclass(frozen=True, eq=False)
class Maximum:
    parameters: Array
    derivatives: LikelihoodSums
    #: A root of the parameters' covariance: `root @ root.T` is the inverse of the information.
    root: Array
    iterations: int
    converged: bool
    #: A direction in which the parameters have gone so far that the likelihood is flat.
    runaway: Array | None = None
    #: Whether that direction is proved to raise the likelihood for ever.
    separated: bool = False

    @property
    def deviance(self) -> float:
        return max(-2 * self.derivatives.log_lik, 0.0)


@ieee
def maximise(objective: Objective, start: Array, free: Array | None = None, enough: float = 0) -> Maximum:
    """Climb from `start` to the maximum, halving any step that goes downhill.

    With `free`, the parameters move only along its orthonormal columns, which fits a smaller model.
    Where only the deviance is wanted, the climb can end at a step that would lower it by less than `enough`.
    """
    parameters = start
    here = objective.derivatives(parameters)
    if not here.is_finite:
        return Maximum(parameters, here, np.full((len(start), len(start)), np.nan), 0, converged=False)
    first_information = here.information
    weight = objective.total_weight
    previous_gain = np.inf
    for iteration in range(_MOST_ITERATIONS + 1):
        root = covariance_root(here.information, free)
        whitened_score = here.score @ root
        step = root @ whitened_score
        gain = float(whitened_score @ whitened_score)
        converged = gain < max(_CONVERGED * weight, enough)
        if converged and (way_out := _off_saddle(here.information, free)) is not None:
            step = way_out
            converged = False
        is_last = converged or iteration == _MOST_ITERATIONS
        # Near a finite maximum the gain is squared at each step. Under separation it falls by a constant factor.
        is_slow = previous_gain / 100 < gain < 1e-4 * weight
        flat = None
        if is_last or is_slow:
            growth = times(root.T, times(first_information, root))
            most_growth = np.abs(growth).max(initial=0)
            flat = _flat_part(parameters, root, growth) if _FLAT < most_growth < np.inf else None
            has_stalled = is_slow and (gain < _STALLED * weight or most_growth > _TOO_FLAT)
            # The flat part is tried first, since it holds every coefficient that has run off.
            for direction in (flat, step, parameters) if has_stalled or (is_last and flat is not None) else ():
                if direction is not None and _separates(objective, direction):
                    return Maximum(parameters, here, root, iteration, True, direction, separated=True)
        if converged:
            # The quadratic approximation is exact for so small a step, which saves a pass over the rows.
            there = LikelihoodSums(here.log_lik + gain / 2, here.score - here.information @ step, here.information)
            return Maximum(parameters + step, there, root, iteration, True, flat)
        if is_last or (higher := _uphill(objective, parameters, here, step)) is None:
            break
        parameters, here = higher
        previous_gain = gain
    return Maximum(parameters, here, root, iteration, False, flat)


def covariance_root(information: Array, free: Array | None = None) -> Array:
    """A root of the inverse of the information, within the `free` directions if they are given.

    Where the likelihood is not concave, each curvature counts by its size, so that the step still leads uphill.
    """
    if free is not None:
        return free @ covariance_root(free.T @ information @ free)
    if not len(information):
        return information
    triangle, failed = linalg.lapack.dpotrf(information)
    if not failed:
        inverse: Array = linalg.lapack.dtrtri(triangle)[0]
        return inverse
    curvatures, directions = linalg.eigh(information)
    sizes = np.abs(curvatures)
    root: Array = directions / np.sqrt(np.maximum(sizes, max(1e-15 * sizes.max(), 1e-100)))
    return root


def _off_saddle(information: Array, free: Array | None) -> Array | None:
    """Return a direction in which the log-likelihood curves upward, if there is one.

    The cauchit likelihood is not concave, so its score can vanish at a saddle point.
    """
    curvature = information if free is None else free.T @ information @ free
    if not len(curvature) or not linalg.lapack.dpotrf(curvature)[1]:
        return None
    values, directions = linalg.eigh(curvature)
    if values[0] >= -1e-8 * np.abs(values).max():
        return None
    direction: Array = directions[:, 0] if free is None else free @ directions[:, 0]
    return direction


def _uphill(
    objective: Objective, start: Array, here: LikelihoodSums, step: Array
) -> tuple[Array, LikelihoodSums] | None:
    """Halve the step until it loses nothing, and return the new parameters with the derivatives there."""
    least = here.log_lik - _ROUNDING * (objective.total_weight - here.log_lik)
    for _ in range(_MOST_HALVINGS):
        there = objective.derivatives(start + step)
        if there.is_finite and there.log_lik >= least:
            return start + step, there
        step = step / 2
    return None


def _flat_part(parameters: Array, root: Array, growth: Array) -> Array:
    """The part of the parameters in directions where the information has all but vanished.

    The eigenvalues of `growth` are the factors by which the variances have grown since the start.
    """
    factors, directions = linalg.eigh(growth)
    flat = linalg.qr(root @ directions[:, np.abs(factors) > np.sqrt(_FLAT)], mode="economic")[0]
    part: Array = flat @ (parameters @ flat)
    return part


def _separates(objective: Objective, direction: Array) -> bool:
    """Whether this direction moves some rows toward their own category, and none away.

    That is separation, complete or quasi-complete, as Albert and Anderson (1984) define it.
    """
    movements = objective.movements(direction)
    return movements.away < _STILL * movements.toward
