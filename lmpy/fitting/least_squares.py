"""Least squares: reduce a problem to its triangle, solve, and refine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.fitting.cases import Cases
from lmpy.fitting.deferred import deferred
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.fitting.responses import ResponseFits, Responses
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Node
from lmpy.linalg import refine
from lmpy.linalg.pairs import Pair
from lmpy.linalg.refine import Slope
from lmpy.linalg.solve import Solution, column_norms, norm, solve_triangle
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES, triangulated

# Up to this condition the triangle alone gives about ten digits, which saves a pass for each of many responses.
_WORTH_MANY_PASSES = 1e5


def fit_model(request: Request) -> Sequence[Fit]:
    """A fit for each column of the response."""
    return fit_problem(prepare(request))


def fit_single(request: Request) -> Fit:
    return fit_model(request)[0]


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
    fit_column = partial(_fit_column, triangle, joint, names)
    values = solve_triangle(joint.triangle, joint.effects)
    residual_norms = column_norms(joint.remainder)
    explained_norms = column_norms(joint.effects[int(problem.design.terms.intercept) :])
    condition = joint.condition if len(names) <= MOST_JOINT_RESPONSES or joint.condition > _WORTH_MANY_PASSES else 1
    delicate = refine.is_delicate(np.array(condition), column_norms(joint.effects), residual_norms)
    is_constant = (explained_norms == 0) & (residual_norms == 0)
    made = {j: fit_column(problem, j) for j in np.flatnonzero(delicate & ~is_constant).tolist()}
    for j, fit in made.items():
        values[:, j], residual_norms[j], explained_norms[j] = (
            fit.estimates.values,
            fit.residual_norm,
            fit.explained_norm,
        )
    counts, tol = problem.survey.counts, problem.request.tol
    responses = Responses(names, problem.design, counts, tol, joint, values, residual_norms, explained_norms)
    return ResponseFits(problem, responses, fit_column, made, list(made))


@ieee
def _fit_column(triangle: Array, joint: Solution, names: list[str], problem: Problem, column: int) -> Fit:
    width = len(problem.design.names)
    return _fit_response(
        problem.with_rows(partial(Rows.for_response, column=column)),
        triangulated(triangle[:, [*range(width), width + column]]),
        replace(joint, effects=joint.effects[:, [column]], remainder=joint.remainder[:, [column]]),
        column,
        names[column],
    )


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
    steps = refine.steps_needed(solution, problem.survey.rows * (len(design.names) + 1))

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
    for block in rows.blocks():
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
