"""Profile-likelihood intervals of a glm: where the least deviance with one coefficient held reaches a bound."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.inference.coefficients import percent_labels, positions_of
from lmpy.inference.noise import with_profile_note
from lmpy.labelled import labelled_frame
from lmpy.linalg.triangle import column_norms
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.irls import Scoring, Submodel
from lmpy.models.glm.submodels import scoring_of
from lmpy.validation import probability

SAVED_LEVEL = 0.95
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
    scoring = scoring_of(fit, "confint")
    scoring = replace(scoring, control=replace(scoring.control, epsilon=1e-11, maxit=60), descends=True)
    for row, column in enumerate(columns):
        if not fit.solution.aliased[column]:
            profile = _Profile(fit, scoring, column, float(-special.ndtri((1 - level) / 2)))
            limits[row] = profile.limit(-1), profile.limit(1)
    return limits


class _Point(NamedTuple):
    #: How far the coefficient is from its estimate.
    distance: float
    coefficients: Array
    #: The root of the scaled deviance gained, and its derivative by the distance.
    root: float
    slope: float


@dataclass(frozen=True, eq=False)
class _Profile:
    fit: GlmFit
    scoring: Scoring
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
        triangle = self.scoring.first_step.triangle
        return float(1 / np.maximum(column_norms(triangle[:, [self.column]])[0], 1e-300))

    def _point(self, distance: float, guess: Array, side: int) -> _Point | None:
        """None where the fit cannot be reached from this guess."""
        fit, column = self.fit, self.column
        held = np.zeros(len(guess))
        held[column] = guess[column] = fit.coefficients[column] + side * distance
        try:
            path = self.scoring.run(Submodel(fit.solution.kept[fit.solution.kept != column], held), guess)
        except LmpyError:
            return None
        if not path.converged:
            return None
        root = np.sqrt(max(path.deviance - fit.deviance, 0) / np.float64(fit.dispersion))
        if fit.separated and root > self.target + 2:
            return None  # A guess that far off may be stuck where the means are cut off at their bounds.
        score = path.triangle[:, column] @ (path.triangle @ np.append(-path.coefficients, 1))
        return _Point(distance, path.coefficients, root, -side * score / (fit.dispersion * root))
