"""The fits of a matrix response. All are solved together, and a response gets a full fit only when one is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, cast, overload

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.design.survey import Counts
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.linalg import refine
from lmpy.linalg.solve import Solution, solve_triangle
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES, column_norms, triangulated
from lmpy.models.lm.fit import LeastSquaresFit, fit_response

RESPONSES = Kind("a fit of several responses", Trait.MEANS, "fit one response at a time")


@dataclass(frozen=True, eq=False)
class Responses:
    """The estimates of all responses, which lie along the last axis of each array. It holds no rows."""

    names: list[str]
    design: Design
    counts: Counts
    tol: float
    solution: Solution
    #: The coefficients of the kept columns.
    values: Array
    residual_norms: Array
    explained_norms: Array

    def column(self, column: int) -> Solution:
        solution = self.solution
        return replace(solution, effects=solution.effects[:, [column]], remainder=solution.remainder[:, [column]])

    @property
    def df_residual(self) -> int:
        return self.counts.observations - self.solution.rank

    @property
    @ieee
    def rss(self) -> Array:
        return self.residual_norms**2

    @property
    def sigmas(self) -> Array:
        return self.residual_norms / np.sqrt(self.df_residual or np.nan)

    @property
    def estimates(self) -> Estimates:
        """The estimates with a row of values for each response, so that errors and tests have such a row too."""
        scales = cast(float, self.sigmas[:, None])
        n = self.counts.observations
        estimability = Estimability.of(self.solution, n, self.tol)
        return Estimates(
            self.design.names, self.values.T, self.solution.inverse, scales, self.df_residual, estimability
        )


class FitSource(Protocol):
    """Makes the full fit of one response on demand, from the rows or from a saved file."""

    def fit(self, column: int) -> LeastSquaresFit: ...

    def residual_root(self, purpose: str) -> Array: ...

    def with_request(self, request: Request) -> FitSource: ...


@dataclass(frozen=True, eq=False)
class ResponseFits(Sequence[LeastSquaresFit]):
    """The fit of each response, made when it is first asked for."""

    responses: Responses
    origin: FitSource
    #: The responses that were refined. Their exact residuals must come from their own fits.
    refined: Sequence[int] = ()
    made: dict[int, LeastSquaresFit] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.responses.names)

    @overload
    def __getitem__(self, index: int) -> LeastSquaresFit: ...
    @overload
    def __getitem__(self, index: slice) -> list[LeastSquaresFit]: ...
    def __getitem__(self, index: int | slice) -> LeastSquaresFit | list[LeastSquaresFit]:
        if isinstance(index, slice):
            return [self[j] for j in range(len(self))[index]]
        column = range(len(self))[index]
        if column not in self.made:
            self.made[column] = self.origin.fit(column)
        return self.made[column]

    def residual_root(self, purpose: str) -> Array:
        """A root of the weighted residuals' cross products."""
        return self.origin.residual_root(purpose)

    def with_request(self, request: Request) -> ResponseFits:
        return ResponseFits(self.responses, self.origin.with_request(request), self.refined)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"made": {}}


def as_responses(fits: Sequence[Fit]) -> ResponseFits:
    """Tell the type checker that these are the fits of a model of several responses."""
    return cast(ResponseFits, fits)


# Up to this condition number, QR alone gives about ten digits. With very many responses that must do, since refinement
# takes a pass for each.
_WORTH_MANY_PASSES = 1e5


def fit_model(request: Request) -> Sequence[LeastSquaresFit]:
    """A fit for each column of the response."""
    return fit_problem(prepare(request))


@ieee
def fit_problem(problem: Problem) -> Sequence[LeastSquaresFit]:
    triangle = problem.triangle()
    joint = problem.solve(triangle)
    names = _response_names(problem.design.terms.variables[0], problem.frames.template)
    if len(names) == 1:
        return [fit_response(problem, triangle, joint, 0, names[0])]
    return _fit_responses(problem, triangle, joint, names)


def _fit_responses(problem: Problem, triangle: Array, joint: Solution, names: list[str]) -> ResponseFits:
    """Solve for all responses at once. Only those that would lack digits are refined, one by one."""
    values = solve_triangle(joint.triangle, joint.effects)
    residual_norms = column_norms(joint.remainder)
    explained_norms = column_norms(joint.effects[int(problem.design.terms.intercept) :])
    counts = problem.survey.counts
    tol = problem.request.tol
    responses = Responses(names, problem.design, counts, tol, joint, values, residual_norms, explained_norms)
    origin = _Solved(problem, triangle, responses)
    made = {j: origin.fit(j) for j in np.flatnonzero(_need_refining(responses)).tolist()}
    for j, fit in made.items():
        values[:, j] = fit.estimates.values
        residual_norms[j] = fit.residual_norm
        explained_norms[j] = fit.explained_norm
    return ResponseFits(responses, origin, list(made), made)


def _need_refining(responses: Responses) -> Array:
    solution = responses.solution
    few = len(responses.names) <= MOST_JOINT_RESPONSES
    sizes = column_norms(solution.effects)
    condition = solution.condition if few or solution.condition > _WORTH_MANY_PASSES else 1
    delicate = refine.is_delicate(np.array(condition), sizes, responses.residual_norms)
    if few:
        return delicate | np.any(
            np.abs(responses.values) * solution.lengths[:, None] < refine.NEAR_ZERO * sizes, axis=0
        )
    return delicate & ((responses.explained_norms > 0) | (responses.residual_norms > 0))


@dataclass(frozen=True, eq=False)
class _Solved:
    """The `FitSource` of a model that has its rows."""

    problem: Problem
    triangle: Array
    responses: Responses

    @ieee
    def fit(self, column: int) -> LeastSquaresFit:
        width = len(self.problem.design.names)
        return fit_response(
            self.problem.with_rows(partial(Rows.for_response, column=column)),
            triangulated(self.triangle[:, [*range(width), width + column]]),
            self.responses.column(column),
            column,
            self.responses.names[column],
        )

    def residual_root(self, purpose: str) -> Array:
        """With very many responses, the residuals' cross products were skipped, and take another pass."""
        if len(self.responses.names) <= MOST_JOINT_RESPONSES:
            return self.responses.solution.remainder
        return self.problem.solve(self.problem.triangle(joint=True)).remainder

    def with_request(self, request: Request) -> _Solved:
        return replace(self, problem=replace(self.problem, request=request))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the model uses."""
        problem = self.problem
        return vars(self.with_request(problem.request.cut_to(problem.design.terms, problem.frames.learned)))


def _response_names(response: Node, template: Frame) -> list[str]:
    value = template.values[response]
    if value.width == 1:
        return [column_label(response)]
    return list(value.columns or [""] * value.width)
