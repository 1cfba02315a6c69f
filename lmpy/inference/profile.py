"""Find profile-likelihood confidence limits, for any model that can give its deviance and score vector."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.fitting.estimates import Estimates
from lmpy.linalg.products import times
from lmpy.progress import progress

# How many limits are sought together.
_MOST_AT_ONCE = 256
_MOST_PASSES = 25
_SETTLED = 1e-9
_MOST_POINTS = 80
# When the root of the deviance is this near its target, one more Newton step leaves an error of about the square.
_NEAR = 1e-4
# Beyond this many standard errors, the profile is taken to be flat and the limit infinite.
_FAR = 1e3

#: Takes a column of kept coefficients for each point. Returns the rise in the scaled deviance at each, which is NaN out
#: of range, and a column with its score vector.
RisesAndScores = Callable[[Array], tuple[Array, Array]]


def likelihood_limits(
    estimates: Estimates,
    columns: Sequence[int],
    target: float,
    rises_and_scores: RisesAndScores,
    one_limit: Callable[[int, int], float],
    infinite: Collection[str] = (),
) -> Array:
    """The lower and upper limit of each of these coefficients, where the scaled deviance has risen by `target` squared.

    Most are found together, in a few passes over the rows. The rest, and those of `infinite` estimates, are left to
    `one_limit(column, side)`, which is slow but copes with flat profiles and with bounds.
    """
    limits = np.full((len(columns), 2), np.nan)
    wanted = [(row, end) for row, column in enumerate(columns) if not estimates.aliased[column] for end in (0, 1)]
    with progress("confint") as report:
        for first in range(0, len(wanted), _MOST_AT_ONCE):
            rows, ends = np.array(wanted[first : first + _MOST_AT_ONCE]).T
            own = np.array(columns)[rows]
            sides = 2 * ends - 1
            finite = np.array([estimates.names[column] not in infinite for column in own])
            found = np.full(len(own), np.nan)
            if finite.any():
                found[finite] = _limits_at_once(estimates, own[finite], sides[finite], target, rises_and_scores)
            for j in np.flatnonzero(np.isnan(found)):
                found[j] = one_limit(own[j], sides[j])
                report((first + j + 1) / len(wanted))
            limits[rows, ends] = found
            report((first + len(rows)) / len(wanted))
    return limits


def _limits_at_once(
    estimates: Estimates, columns: Array, sides: Array, target: float, rises_and_scores: RisesAndScores
) -> Array:
    """Seek many limits in the same passes over the rows. One that does not converge is NaN.

    A limit is the furthest that its coefficient can go on the contour where the deviance has risen enough (Venzon and
    Moolgavkar, 1988). Each step solves that problem for a quadratic model of the deviance. In units of the estimates'
    covariance the model's curvature starts as the identity, and is then learned by L-BFGS.
    """
    root = estimates.scale * estimates.root
    places = np.searchsorted(estimates.kept, columns)
    limits = np.full(len(columns), np.nan)
    # The arrays below have a column for each limit that is still sought.
    active = np.arange(len(columns))
    directions = (root[places] * (sides / estimates.errors[places])[:, None]).T
    points = gradients = np.zeros(directions.shape)
    step = target * directions
    history: list[tuple[Array, Array]] = []
    for _ in range(_MOST_PASSES):
        points = points + step
        rises, scores = rises_and_scores(estimates.values[:, None] + times(root, points))
        former = gradients
        gradients = times(root.T, -scores)
        history.append((step, gradients - former))
        outward, uphill = _times_inverse_curvature(history, np.array([directions, gradients]))
        multiplier = np.sqrt((target**2 - rises + _dots(gradients, uphill)) / _dots(directions, outward))
        step = multiplier * outward - uphill
        # The error that is left in the limit is about the square of this step.
        settled = np.abs(_dots(step, multiplier * directions - gradients)) < _SETTLED
        done = places[active[settled]]
        limits[active[settled]] = estimates.values[done] + _dots(root[done].T, (points + step)[:, settled])
        going = ~settled & np.isfinite(multiplier)
        if not going.any():
            break
        active = active[going]
        directions, points, gradients, step = (each[:, going] for each in (directions, points, gradients, step))
        history = [(move[:, going], change[:, going]) for move, change in history]
    return limits


def _dots(first: Array, second: Array) -> Array:
    """The inner product of each pair of columns."""
    return np.einsum("...ij,...ij->...j", first, second)


def _times_inverse_curvature(history: list[tuple[Array, Array]], vectors: Array) -> Array:
    """Multiply by the inverse Hessian, by the two-loop recursion of L-BFGS (Nocedal, 1980).

    `history` holds each move so far, and the change that it made in the gradient.
    """
    curvatures = [_dots(move, change) for move, change in history]
    weights = [np.where(each > 0, 1 / each, 0) for each in curvatures]
    alphas = []
    for (move, change), weight in zip(reversed(history), reversed(weights), strict=True):
        alphas.append(weight * _dots(move, vectors))
        vectors = vectors - alphas[-1][:, None] * change
    for (move, change), weight, alpha in zip(history, weights, reversed(alphas), strict=True):
        vectors = vectors + (alpha - weight * _dots(change, vectors))[:, None] * move
    return vectors


class ProfileFit(NamedTuple):
    """The best fit with one coefficient held at a distance from its estimate."""

    distance: float
    parameters: Array
    #: The square root of the rise in the scaled deviance.
    root: float
    #: The derivative of `root` with respect to the distance.
    slope: float


def profile_distance(
    point_at: Callable[[float, Array], ProfileFit | None],
    best: Array,
    drift: Array,
    *,
    target: float,
    unit: float,
    estimate: float,
) -> float:
    """The distance at which the root of the deviance reaches `target`: infinite if it never does, NaN if not found.

    That root is nearly straight, so this is Newton's method, kept within a bracket. `point_at` fits at a distance from
    a guess at the parameters, and gives None if it cannot. The guesses start from the `best` parameters and move by
    `drift` for each unit of distance. `unit` is about a standard error of the `estimate`.
    """
    inside = last = ProfileFit(0, best, 0, 1 / unit)
    beyond = np.inf
    distance = target * unit
    for _ in range(_MOST_POINTS):
        point = point_at(distance, last.parameters + (distance - last.distance) * drift)
        if point is None:
            last = inside
            distance = (inside.distance + distance) / 2
            if distance - inside.distance < 1e-6 * unit:
                break
            continue
        newton = distance + (target - point.root) / point.slope
        if abs(point.root - target) < _NEAR and abs(newton - distance) < 1e-2 * distance:
            return float(newton)
        # From here on, the other parameters are expected to move as they have just moved.
        drift = (point.parameters - last.parameters) / (distance - last.distance)
        last = point
        if point.root < target:
            inside = point
        else:
            beyond = distance
        if inside.distance > _FAR * unit + 10 * abs(estimate):
            return np.inf
        if beyond - inside.distance < 1e-9 * unit:
            break
        furthest = min(beyond, 2 * distance + unit)
        fallback = furthest if beyond == np.inf else (inside.distance + beyond) / 2
        distance = newton if inside.distance < newton < furthest else fallback
    return np.nan
