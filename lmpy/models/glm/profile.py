"""Profile-likelihood intervals of a glm: where the least deviance with one coefficient held reaches a bound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.estimates import critical_value
from lmpy.inference.coefficients import percent_labels, positions_of
from lmpy.inference.noise import with_profile_note
from lmpy.labelled import labelled_frame
from lmpy.linalg.products import times
from lmpy.linalg.triangle import column_norms
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.irls import IRLS, Submodel
from lmpy.models.glm.response import Response
from lmpy.progress import progress
from lmpy.validation import probability

SAVED_LEVEL = 0.95
_MOST_AT_ONCE = 256
_MOST_PASSES = 25
_SETTLED = 1e-9
_ENTRIES_IN_CACHE = 1 << 15
_MOST_POINTS = 80
# Newton's step from a root this near leaves an error of about its square.
_NEAR = 1e-4
# The profile is given up as flat this many standard errors out, or this far out on the scale of a count's link.
_FAR = 1e3


def profile_confint(fit: GlmFit, parm: str | Sequence[str] | None = None, level: float = 0.95) -> pd.DataFrame:
    names, level = fit.design.names, probability("level", level)
    wanted = list(range(len(names))) if parm is None else positions_of(parm, names, "coefficient")
    if fit.has_rows:
        limits = profile_limits(fit, wanted, level)
    elif level == SAVED_LEVEL and fit.refits.profile is not None:
        limits = fit.solution.padded(fit.refits.profile)[wanted]
    elif fit.refits.profile is None:
        raise LmpyError(
            "profile limits need the rows of the fit, which are not saved with it, and it was too large to profile "
            'when it was saved; use method="wald", or fit it again to its data'
        )
    else:
        raise LmpyError(
            f"profile limits at level {level:g} need the rows of the fit, which are not saved with it; use "
            f'level={SAVED_LEVEL} or method="wald", or fit it again to its data'
        )
    chosen = [names[j] for j in wanted]
    if lost := [
        names[j] for j, row in zip(wanted, limits, strict=True) if np.isnan(row).any() and not fit.solution.aliased[j]
    ]:
        cause = "the profile leaves the link's range first" if fit.converged else "the fit has not converged"
        warn(f'a profile limit of {listing(lost)} was not found: {cause}. See also method="wald"')
    return with_profile_note(labelled_frame(limits, chosen, percent_labels(level)))


@ieee
def profile_limits(fit: GlmFit, columns: Sequence[int], level: float) -> Array:
    """A row for each column. A limit is infinite where the deviance never reaches the bound, and NaN if not found."""
    limits = np.full((len(columns), 2), np.nan)
    if not (fit.rank and fit.estimates.scale > 0 and (fit.converged or fit.separated)):
        return limits
    irls = fit.irls("confint")
    irls = replace(irls, control=replace(irls.control, epsilon=1e-11, maxit=60), descends=True)
    target = float(critical_value(level, np.inf))
    wanted = [(row, end) for row, column in enumerate(columns) if not fit.solution.aliased[column] for end in (0, 1)]
    with progress("confint") as report:
        for first in range(0, len(wanted), _MOST_AT_ONCE):
            rows, ends = np.array(wanted[first : first + _MOST_AT_ONCE]).T
            own = np.array(columns)[rows]
            sides = 2 * ends - 1
            found = _limits_at_once(fit, irls, own, sides, target)
            for j in np.flatnonzero(np.isnan(found)):
                found[j] = _Profile(fit, irls, own[j], target).limit(sides[j])
                report((first + j + 1) / len(wanted))
            limits[rows, ends] = found
            report((first + len(rows)) / len(wanted))
    return limits


def _limits_at_once(fit: GlmFit, irls: IRLS, columns: Array, sides: Array, target: float) -> Array:
    """Many limits from the same passes over the rows, and NaN for any that has not settled in a few of those.

    A limit is the furthest that its coefficient can go on the contour where the scaled deviance has risen by the square
    of `target` (Venzon and Moolgavkar, 1988). Each step solves that problem for a quadratic model of the deviance. In
    units of the estimates' covariance its curvature starts as the identity, and is then learned by L-BFGS.
    """
    estimates = fit.estimates
    root = estimates.scale * estimates.root
    places = np.searchsorted(estimates.kept, columns)
    limits = np.full(len(columns), np.nan)
    is_finite = ~np.isin(np.array(estimates.names)[columns], fit.separated)
    active = np.flatnonzero(is_finite)
    # Arrays have a column for each limit that is still sought.
    aims = (root[places] * (sides / estimates.errors[places])[:, None]).T[:, active]
    points = gradients = np.zeros(aims.shape)
    step = target * aims
    history: list[tuple[Array, Array]] = []
    for _ in range(_MOST_PASSES if len(active) else 0):
        points = points + step
        coefficients = estimates.padded(estimates.values[:, None] + times(root, points), 0)
        sums = total(irls.problem.repeated_rows, partial(_deviances_and_scores, irls.family, coefficients))
        rise = (sums[0] - fit.deviance) / fit.dispersion
        former, gradients = gradients, times(root.T, -sums[1:][estimates.kept]) / fit.dispersion
        history.append((step, gradients - former))
        to_aim, to_minimum = _times_inverse_curvature(history, np.array([aims, gradients]))
        length = np.sqrt((target**2 - rise + _dots(gradients, to_minimum)) / _dots(aims, to_aim))
        step = length * to_aim - to_minimum
        # The error that is left in the limit is about the square of this step.
        settled = np.abs(_dots(step, length * aims - gradients)) < _SETTLED
        done = places[active[settled]]
        limits[active[settled]] = estimates.values[done] + _dots(root[done].T, (points + step)[:, settled])
        going = ~settled & np.isfinite(length)
        if not going.any():
            break
        active = active[going]
        aims, points, gradients, step = (each[:, going] for each in (aims, points, gradients, step))
        history = [(moved[:, going], turned[:, going]) for moved, turned in history]
    return limits


def _dots(first: Array, second: Array) -> Array:
    """The inner product of each pair of columns."""
    return np.einsum("...ij,...ij->...j", first, second)


def _times_inverse_curvature(history: list[tuple[Array, Array]], vectors: Array) -> Array:
    """The two loops of L-BFGS (Nocedal, 1980), from each step so far and the change that it made in the gradient."""
    curvatures = [_dots(moved, turned) for moved, turned in history]
    weights = [np.where(each > 0, 1 / each, 0) for each in curvatures]
    shares = []
    for (moved, turned), weight in zip(reversed(history), reversed(weights), strict=True):
        shares.append(weight * _dots(moved, vectors))
        vectors = vectors - shares[-1][:, None] * turned
    for (moved, turned), weight, share in zip(history, weights, reversed(shares), strict=True):
        vectors = vectors + (share - weight * _dots(turned, vectors))[:, None] * moved
    return vectors


@ieee
def _deviances_and_scores(family: ExponentialFamily, coefficients: Array, rows: Rows) -> Array:
    """For each column of `coefficients`: the deviance, which is NaN out of range, and below it the score vector."""
    response = Response(*rows.responses)
    offset = np.broadcast_to(response.offset, len(response.y))
    weights = np.ones(len(offset)) if rows.weights is None else rows.weights
    sums = np.zeros((1 + len(coefficients), coefficients.shape[1]))
    for positions, matrix in rows.dense():
        y = response.y[positions]
        own_weights = weights[positions]
        etas = times(matrix, coefficients).T
        etas += offset[positions]
        residuals = np.empty(etas.shape)
        at_once = max(1, _ENTRIES_IN_CACHE // len(y))
        for some in (slice(first, first + at_once) for first in range(0, len(etas), at_once)):
            eta = etas[some]
            mu = family.link.inverse(eta)
            deviances = np.einsum("ji,i->j", family.distribution.deviances(y, mu), own_weights)
            sums[0, some] += np.where(family.allows(eta, mu, axis=1), deviances, np.nan)
            residuals[some] = (y - mu) * own_weights
            if not family.is_canonical:
                residuals[some] *= family.link.mu_eta(eta) / family.distribution.variance(mu)
        sums[1:] += times(matrix.T, residuals.T)
    return sums


class _Point(NamedTuple):
    #: How far the coefficient is from its estimate.
    distance: float
    coefficients: Array
    #: The root of the scaled deviance gained, and its derivative by the distance.
    root: float
    slope: float


@dataclass(frozen=True, eq=False)
class _Profile:
    """One coefficient's profile, followed a point at a time. This is slow, but copes with flat profiles and bounds."""

    fit: GlmFit
    irls: IRLS
    column: int
    target: float

    def limit(self, side: int) -> float:
        """Newton's method on the root of the deviance, which is nearly straight, kept within a bracket."""
        fit, place = self.fit, int(np.searchsorted(self.fit.solution.kept, self.column))
        estimate, error = fit.estimates.values[place], fit.estimates.errors[place]
        if fit.design.names[self.column] in fit.separated and side * estimate > 0:
            return side * np.inf
        unit = min(error, self._link_unit()) if fit.separated else error
        covariances = fit.solution.padded(fit.solution.inverse @ fit.solution.inverse[place], 0)
        # How all the coefficients move with this one: at first as they covary, and then as they have just moved.
        drift = side * covariances / covariances[self.column]
        inside = last = _Point(0, np.nan_to_num(fit.coefficients), 0, 1 / error)
        beyond, distance = np.inf, self.target * unit
        for _ in range(_MOST_POINTS):
            point = self._point(distance, last.coefficients + (distance - last.distance) * drift, side)
            if point is None:
                last, distance = inside, (inside.distance + distance) / 2
                if distance - inside.distance < 1e-6 * unit:
                    break
                continue
            newton = distance + (self.target - point.root) / point.slope
            if abs(point.root - self.target) < _NEAR and abs(newton - distance) < 1e-2 * distance:
                return float(estimate + side * newton)
            drift, last = (point.coefficients - last.coefficients) / (distance - last.distance), point
            inside, beyond = (point, beyond) if point.root < self.target else (inside, distance)
            if inside.distance > _FAR * unit + 10 * abs(estimate):
                return side * np.inf
            if beyond - inside.distance < 1e-9 * unit:
                break
            furthest = min(beyond, 2 * distance + unit)
            fallback = furthest if beyond == np.inf else (inside.distance + beyond) / 2
            distance = newton if inside.distance < newton < furthest else fallback
        return np.nan

    def _link_unit(self) -> float:
        """A change that moves the linear predictor of a typical row by less than one."""
        triangle = self.irls.first_iterate.triangle
        return float(1 / np.maximum(column_norms(triangle[:, [self.column]])[0], 1e-300))

    def _point(self, distance: float, guess: Array, side: int) -> _Point | None:
        """None where the fit cannot be reached from this guess."""
        fit, column = self.fit, self.column
        held = np.zeros(len(guess))
        held[column] = guess[column] = fit.coefficients[column] + side * distance
        try:
            result = self.irls.run(Submodel(fit.solution.kept[fit.solution.kept != column], held), guess)
        except LmpyError:
            return None
        if not result.converged:
            return None
        root = np.sqrt(max(result.deviance - fit.deviance, 0) / np.float64(fit.dispersion))
        if fit.separated and root > self.target + 2:
            return None  # A guess that far off may be stuck where the means are cut off at their bounds.
        score = result.triangle[:, column] @ (result.triangle @ np.append(-result.coefficients, 1))
        return _Point(distance, result.coefficients, root, -side * score / (fit.dispersion * root))
