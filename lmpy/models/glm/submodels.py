"""The smaller models within a glm's design, the null model among them, each fitted as R would fit it on its own."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import laid_out
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.problem import Problem, Working
from lmpy.linalg.block import RowBlock
from lmpy.linalg.solve import norm, regress
from lmpy.linalg.triangle import triangulated
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.irls import IRLS, IrlsResult, NoValidStart, Submodel, predictor_at, working_at
from lmpy.models.glm.response import Response


class Submodels:
    """Fits each submodel once. A submodel is given as a mask of the design's columns."""

    def __init__(self, irls: IRLS) -> None:
        self.irls = irls
        self.assign = irls.problem.design.assign
        self._results: dict[bytes, IrlsResult] = {}

    def fitted(self, columns: Array) -> IrlsResult:
        key = columns.tobytes()
        if key not in self._results:
            self._results[key] = self._run(columns)
        return self._results[key]

    def _run(self, columns: Array) -> IrlsResult:
        submodel = Submodel(np.flatnonzero(columns), np.zeros(len(columns)))
        is_negative_binomial = self.irls.control.family.theta is not None
        result = (self._descended if is_negative_binomial else self._as_in_r)(columns, submodel)
        if not result.converged or result.diverged:
            warn(f"glm.fit: algorithm did not converge for the model of {self._named(columns)}; raise `maxit`")
        return result

    def _as_in_r(self, columns: Array, submodel: Submodel) -> IrlsResult:
        irls = self.irls
        try:
            result = irls.run(submodel)
        except NoValidStart:
            try:
                result = irls.run(submodel, irls.flat_start() * columns)
            except NoValidStart:
                message = f"no valid set of coefficients has been found for the model of {self._named(columns)}"
                raise LmpyError(f"{message}; use a link that keeps the means in range") from None
        return irls.restarted(result, irls.flat_start() * columns, submodel) if result.diverged else result

    def _descended(self, columns: Array, submodel: Submodel) -> IrlsResult:
        """Under a small theta R's iterations can overshoot for good. Then go downhill from the mean instead."""
        with contextlib.suppress(LmpyError):
            result = self._as_in_r(columns, submodel)
            if result.converged and not result.diverged:
                return result
        control = self.irls.control
        careful = replace(self.irls, control=replace(control, maxit=4 * control.maxit), descends=True)
        return careful.run(submodel, self.irls.flat_start() * columns)

    def _named(self, columns: Array) -> str:
        labels = ["the intercept", *self.irls.problem.design.terms.labels]
        return listing(labels[term] for term in np.unique(self.assign[columns])) or "no terms"

    @ieee
    def score_statistic(self, smaller: Array, larger: Array) -> float:
        """Return Rao's unscaled statistic: what the larger model explains of the smaller one's working residuals."""
        result = self.fitted(smaller)
        step = self.irls.problem.step(
            partial(_working_residuals, self.irls.family, result.coefficients, result.previous)
        )
        return self.explained(step.triangle, larger)

    def explained(self, triangle: Array, columns: Array) -> float:
        """Return the sum of squares of the triangle's response that these columns explain, beyond the intercept."""
        problem = self.irls.problem
        solution = regress(triangle, np.flatnonzero(columns), problem.request.tol, problem.survey.observations)
        return float(norm(solution.effects[int(problem.design.terms.intercept) :, 0]) ** 2)


def _working_residuals(
    family: ExponentialFamily, coefficients: Array, previous: Array | None, block: RowBlock
) -> Working:
    """The working residuals of a fit, under the weights of its last step."""
    eta = predictor_at(family, coefficients, block)
    residuals = (Response(*block.responses).y - family.link.inverse(eta)) / family.link.mu_eta(eta)
    return working_at(family, previous, block)._replace(response=residuals)


def needs_null_fit(problem: Problem) -> bool:
    """Whether the null model has both an intercept and an offset, so that its mean is not the response's."""
    terms = problem.design.terms
    return terms.intercept and bool(terms.offsets or problem.request.selection.offset)


def null_intercept(irls: IRLS) -> float:
    """The null model's intercept where it has a closed form, and NaN where it has none."""
    if not needs_null_fit(irls.problem):
        return float(irls.flat_start()[0]) if irls.problem.design.terms.intercept else 0
    totals = irls.totals
    if irls.family.is_poisson and irls.family.is_canonical and totals.weighted_response > 0:
        return float(np.log(totals.weighted_response / np.float64(totals.exposure)))
    return np.nan


def fitted_null_deviance(irls: IRLS, whole: IrlsResult) -> float:
    """Fit the intercept and offset alone.

    As in R, it starts from the `whole` model's means, and then tries other starts.
    """
    problem = irls.problem
    design = laid_out(replace(problem.design.terms, terms=()), {}, {})
    intercept_only = replace(problem, design=design).with_rows(partial(replace, design=design))
    null = IRLS(intercept_only, replace(irls.control, start=None))
    at_whole = irls.iterate_at(whole.coefficients)
    found = []
    for start in (at_whole._replace(triangle=triangulated(at_whole.triangle[:, [0, -1]])), None, irls.flat_start()[:1]):
        try:
            found.append(null.run(start=start))
        except LmpyError:
            continue
        # The iterations can overshoot to where every mean is on a bound, and settle there.
        if not whole.converged or (found[-1].converged and np.abs(found[-1].coefficients[0]) < 1e10):
            break
    if not found:
        warn("no valid set of coefficients has been found for the intercept and offset, so there is no null deviance")
        return np.nan
    if not found[-1].converged:
        warn("fitting to calculate the null deviance did not converge -- increase 'maxit'?")
    return min(result.deviance for result in found)
