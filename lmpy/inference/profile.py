"""The search for a profile limit: how far a coefficient can be held from its estimate before the fit is too poor."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array

_MOST_POINTS = 80
# Newton's step from a root this near leaves an error of about its square.
_NEAR = 1e-4
# The profile is given up as flat this many units out.
_FAR = 1e3


class ProfilePoint(NamedTuple):
    """The best fit with one coefficient held at a distance from its estimate."""

    distance: float
    parameters: Array
    #: The square root of the scaled deviance that was gained, and its derivative by the distance.
    root: float
    slope: float


def profile_distance(
    point_at: Callable[[float, Array], ProfilePoint | None],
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
    inside = last = ProfilePoint(0, best, 0, 1 / unit)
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
