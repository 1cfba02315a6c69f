"""Least squares: reduce a problem to its triangle, solve, and refine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.deferred import deferred
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Node
from lmpy.linalg import refine
from lmpy.linalg.pairs import Pair
from lmpy.linalg.refine import Slope
from lmpy.linalg.solve import Solution, norm, solve_triangle
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES, column_norms, triangulated
from lmpy.models.multivariate.fit import ResponseFits, Responses

# Up to this condition the triangle alone gives about ten digits, which saves a pass for each of many responses.
_WORTH_MANY_PASSES = 1e5
# A coefficient with this share of its response may be a true zero, which refinement would show as one.
_MAYBE_ZERO = 1e-12


def fit_model(request: Request) -> Sequence[Fit]:
    """A fit for each column of the response."""
    return fit_problem(prepare(request))


def fit_single(request: Request) -> Fit:
    fits = fit_model(request)
    if len(fits) > 1:
        raise LmpyError(f"this takes one response at a time, and {request.formula} has {len(fits):,}")
    return fits[0]


@ieee
def fit_problem(problem: Problem) -> Sequence[Fit]:
    triangle = problem.triangle()
    joint = problem.solve(triangle)
    names = _response_names(problem.design.terms.variables[0], problem.frames.template)
    if len(names) == 1:
        return [_fit_response(problem, triangle, joint, 0, names[0])]
    return _fit_responses(problem, triangle, joint, names)


def _fit_responses(problem: Problem, triangle: Array, joint: Solution, names: list[str]) -> ResponseFits:
    """All responses at once. Only those that the triangle leaves short of digits are refined, one by one."""
    values, residual_norms = solve_triangle(joint.triangle, joint.effects), column_norms(joint.remainder)
    explained_norms = column_norms(joint.effects[int(problem.design.terms.intercept) :])
    counts, tol = problem.survey.counts, problem.request.tol
    responses = Responses(names, problem.design, counts, tol, joint, values, residual_norms, explained_norms)
    origin = _Solved(problem, triangle, responses)
    made = {j: origin.fit(j) for j in np.flatnonzero(_need_refining(responses)).tolist()}
    for j, fit in made.items():
        values[:, j] = fit.estimates.values
        residual_norms[j], explained_norms[j] = fit.residual_norm, fit.explained_norm
    return ResponseFits(responses, origin, list(made), made)


def _need_refining(responses: Responses) -> Array:
    solution, few = responses.solution, len(responses.names) <= MOST_JOINT_RESPONSES
    sizes = column_norms(solution.effects)
    condition = solution.condition if few or solution.condition > _WORTH_MANY_PASSES else 1
    delicate = refine.is_delicate(np.array(condition), sizes, responses.residual_norms)
    if few:
        return delicate | np.any(np.abs(responses.values) * solution.lengths[:, None] < _MAYBE_ZERO * sizes, axis=0)
    return delicate & ((responses.explained_norms > 0) | (responses.residual_norms > 0))


@dataclass(frozen=True, eq=False)
class _Solved:
    problem: Problem
    triangle: Array
    responses: Responses

    @ieee
    def fit(self, column: int) -> Fit:
        width = len(self.problem.design.names)
        return _fit_response(
            self.problem.with_rows(partial(Rows.for_response, column=column)),
            triangulated(self.triangle[:, [*range(width), width + column]]),
            self.responses.column(column),
            column,
            self.responses.names[column],
        )

    def residual_root(self, purpose: str) -> Array:
        """Many responses were solved apart, and take another pass."""
        if len(self.responses.names) <= MOST_JOINT_RESPONSES:
            return self.responses.solution.remainder
        return self.problem.solve(self.problem.triangle(joint=True)).remainder

    def with_request(self, request: Request) -> _Solved:
        return replace(self, problem=replace(self.problem, request=request))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the model uses."""
        problem = self.problem
        return vars(self.with_request(problem.request.cut_to(problem.design.terms, problem.frames.learned)))


class _Answer(NamedTuple):
    values: Array
    residual_norm: np.float64
    explained_norm: np.float64
    pieces: Chunks[Cases]


def _fit_response(problem: Problem, triangle: Array, solution: Solution, column: int, name: str) -> Fit:
    answer = _refined(problem, solution, column) or _plain(problem, solution, column)
    request, n = problem.request, problem.survey.observations
    df = n - solution.rank
    scale = float(answer.residual_norm) / (df or np.nan) ** 0.5
    return Fit(
        request=request,
        spec=problem.spec,
        estimates=Estimates(problem.design.names, answer.values, solution, scale, df, n, request.tol),
        counts=problem.survey.counts,
        response_name=name,
        triangle=triangle,
        residual_norm=answer.residual_norm,
        explained_norm=answer.explained_norm,
        pieces=answer.pieces,
        refit=fit_single,
    )


def _plain(problem: Problem, solution: Solution, column: int) -> _Answer:
    """What the triangle gives as it stands."""
    residual_norm, coefficients = norm(solution.remainder[:, 0]), solution.padded(solution.estimates, 0)
    pieces = deferred(problem.rows, partial(_cases, coefficients, None, np.inf if residual_norm == 0 else 0, column))
    explained_norm = norm(solution.effects[int(problem.design.terms.intercept) :, 0])
    return _Answer(solution.estimates, residual_norm, explained_norm, pieces)


def _refined(problem: Problem, solution: Solution, column: int) -> _Answer | None:
    """The answer to the last digit, where that is needed or costs little."""
    design, rows = problem.design, problem.rows
    steps = refine.steps_needed(solution, problem.survey.observations, len(design.names))

    def slope_at(coefficients: Pair) -> Slope:
        return rows.reduce(partial(_slope, coefficients), Slope.plus)

    refined = refine.refine(solution, steps, slope_at) if steps else None
    if refined is None:
        return None
    coefficients, residual_norm = refined
    floor = np.inf if residual_norm == 0 else refine.noise_floor(solution)
    pieces = deferred(rows, partial(_cases, coefficients[0], coefficients, floor, column))
    explained_norm = refine.explained_norm(solution, refined, int(design.terms.intercept))
    return _Answer(coefficients[0][solution.kept], residual_norm, explained_norm, pieces)


@ieee
def _slope(coefficients: Pair, rows: Rows) -> Slope:
    return refine.exact_slope(rows.blocks(), coefficients)


@ieee
def _cases(coefficients: Array, refined: Pair | None, floor: float, column: int, rows: Rows) -> Cases:
    residuals = np.empty(len(rows.frame))
    for block in rows.blocks_to_multiply():
        if refined is None:
            own = block.data[-1] - block.times(coefficients)
        else:
            own = refine.exact_residuals(block, refined)[0]
        if floor and block.weights is None:
            own[np.abs(own) <= floor] = 0
        elif floor and block.weights is not None:
            own[(np.abs(own) * np.sqrt(block.weights) <= floor) & (block.weights > 0)] = 0
        residuals[block.positions] = own
    return Cases(rows, residuals, column)


def _response_names(response: Node, template: Frame) -> list[str]:
    value = template.values[response]
    if value.width == 1:
        return [deparse(response)]
    return list(value.columns or [""] * value.width)
