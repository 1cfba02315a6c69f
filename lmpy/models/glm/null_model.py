"""A glm's null model: its intercept, if it has one, and its offset."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import Design, laid_out
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, warn
from lmpy.fitting.problem import Problem, Step
from lmpy.linalg.triangle import triangulated
from lmpy.models.glm.distributions import Poisson
from lmpy.models.glm.irls import Path, Scoring


def flat_start(scoring: Scoring) -> Array:
    """The coefficients that give every row the mean response, if there is an intercept and no offset."""
    design, opening = scoring.problem.design, scoring.opening
    start = np.zeros(len(design.names))
    start[: int(design.terms.intercept)] = scoring.law.link.of_mean(
        np.array(opening.weighted_response / opening.weight)
    )
    return start


def needs_null_fit(problem: Problem) -> bool:
    terms = problem.design.terms
    return terms.intercept and bool(terms.offsets or problem.request.selection.offset)


def null_predictor(scoring: Scoring) -> float:
    """The null model's intercept where it has a closed form, and NaN where it has none."""
    law, opening = scoring.law, scoring.opening
    if not needs_null_fit(scoring.problem):
        return float(flat_start(scoring)[0]) if scoring.problem.design.terms.intercept else 0
    if isinstance(law.distribution, Poisson) and law.link.name == "log" and opening.weighted_response > 0:
        return float(np.log(opening.weighted_response / np.float64(opening.exposure)))
    return np.nan


def fitted_null_deviance(scoring: Scoring, whole: Path) -> float:
    """As in R, the iterations start from the `whole` model's means. Other starts are tried where that one fails."""
    problem = scoring.problem
    design = laid_out(replace(problem.design.terms, terms=()), {}, {})
    narrow = replace(problem, design=design).with_rows(partial(_with_design, design))
    null, found = Scoring(narrow, replace(scoring.control, start=None)), []
    step = scoring.step_at(whole.coefficients)
    for start in (Step(triangulated(step.triangle[:, [0, -1]]), step.sums), None, flat_start(scoring)[:1]):
        try:
            found.append(null.run(start=start))
        except LmpyError:
            continue
        # Scoring can overshoot to where every mean is on a bound, and settle there.
        if not whole.converged or (found[-1].converged and np.abs(found[-1].coefficients[0]) < 1e10):
            break
    if not found:
        warn("no valid set of coefficients has been found for the intercept and offset, so there is no null deviance")
        return np.nan
    best = min(found, key=lambda path: path.deviance)
    if not found[-1].converged:
        warn("fitting to calculate the null deviance did not converge -- increase 'maxit'?")
    return best.deviance


def _with_design(design: Design, rows: Rows) -> Rows:
    return replace(rows, design=design)
