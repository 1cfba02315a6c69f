"""Profile-likelihood intervals for the coefficients of a glm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.estimates import critical_value
from lmpy.inference.coefficients import percent_labels, positions_of
from lmpy.inference.noise import with_profile_note
from lmpy.inference.profile import ProfileFit, likelihood_limits, profile_distance
from lmpy.labelled import labelled_frame
from lmpy.linalg.products import times
from lmpy.linalg.solve import norm
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.fit import GlmFit
from lmpy.models.glm.irls import IRLS, Submodel
from lmpy.models.glm.response import Response
from lmpy.validation import probability

#: The confidence level of the limits that are saved with a fit.
SAVED_LEVEL = 0.95
_ENTRIES_IN_CACHE = 1 << 15


def profile_confint(fit: GlmFit, parm: str | Sequence[str] | None = None, level: float = 0.95) -> pd.DataFrame:
    names = fit.design.names
    level = probability("level", level)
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
    if not (fit.rank and fit.estimates.scale > 0 and (fit.converged or fit.separated)):
        return np.full((len(columns), 2), np.nan)
    irls = fit.irls("confint")
    irls = replace(irls, control=replace(irls.control, epsilon=1e-11, maxit=60), descends=True)
    target = float(critical_value(level, np.inf))

    def rises_and_scores(values: Array) -> tuple[Array, Array]:
        coefficients = fit.estimates.padded(values, 0)
        sums = total(irls.problem.repeated_rows, partial(_deviances_and_scores, irls.family, coefficients))
        deviances = sums[0]
        scores = sums[1:]
        return (deviances - fit.deviance) / fit.dispersion, scores[fit.estimates.kept] / fit.dispersion

    one_limit = partial(_one_limit, fit, irls, target)
    return likelihood_limits(fit.estimates, columns, target, rises_and_scores, one_limit, fit.separated)


def _one_limit(fit: GlmFit, irls: IRLS, target: float, column: int, side: int) -> float:
    """Find one limit by refitting at each trial value. `side` is -1 for the lower limit and 1 for the upper."""
    estimates = fit.estimates
    place = int(np.searchsorted(estimates.kept, column))
    estimate = estimates.values[place]
    unit = estimates.errors[place]
    if estimates.names[column] in fit.separated and side * estimate > 0:
        return side * np.inf
    if fit.separated:
        # Standard errors mean nothing then. This change moves a typical row's linear predictor by less than one.
        unit = min(unit, 1 / max(norm(irls.first_iterate.triangle[:, column]), 1e-300))
    covariances = estimates.padded(estimates.root @ estimates.root[place], 0)
    point_at = partial(_point, fit, irls, target, column, side)
    drift = side * covariances / covariances[column]
    best = estimates.padded(estimates.values, 0)
    return float(estimate + side * profile_distance(point_at, best, drift, target=target, unit=unit, estimate=estimate))


def _point(
    fit: GlmFit, irls: IRLS, target: float, column: int, side: int, distance: float, guess: Array
) -> ProfileFit | None:
    """The fit with one coefficient held at this distance; None if it cannot be reached from the guess."""
    kept = fit.estimates.kept
    held = np.zeros(len(guess))
    held[column] = guess[column] = fit.coefficients[column] + side * distance
    try:
        result = irls.run(Submodel(kept[kept != column], held), guess)
    except LmpyError:
        return None
    if not result.converged:
        return None
    root = np.sqrt(max(result.deviance - fit.deviance, 0) / np.float64(fit.dispersion))
    if fit.separated and root > target + 2:
        return None  # A guess that far off may be stuck where the means are cut off at their bounds.
    score = result.triangle[:, column] @ (result.triangle @ np.append(-result.coefficients, 1))
    return ProfileFit(distance, result.coefficients, root, -side * score / (fit.dispersion * root))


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
