"""Least squares: reduce a problem to its triangle, solve, and refine."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, warn
from lmpy.fitting.cases import Cases, deferred
from lmpy.fitting.fit import QRFit, RCall
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.linalg import refine
from lmpy.linalg.double_double import Pair
from lmpy.linalg.refine import Gradient
from lmpy.linalg.solve import Solution, norm
from lmpy.models.lm.goodness import Goodness


@dataclass(frozen=True, eq=False, kw_only=True)
class LeastSquaresFit(QRFit):
    description = "a linear model"
    has_cluster_leverages = True

    #: The square root of the explained sum of squares.
    explained_norm: np.float64

    @property
    def cluster_type(self) -> str:  # type: ignore[override]
        """sandwich corrects for the residual degrees of freedom in a plain `lm` only."""
        return "HC1" if self.request.function == "lm" else "HC0"

    @property
    def distribution(self) -> str:
        return "gaussian"

    @property
    def assumptions(self) -> Hashable:
        return LeastSquaresFit

    @cached_property
    def goodness(self) -> Goodness:
        norms = self.residual_norm, self.explained_norm
        return Goodness(self.n, self.rank, self.terms.intercept, self.counts.log_weight_sum, *norms)

    def refit(self, request: Request, terms: Terms | None = None) -> LeastSquaresFit:
        return fit_single(request, terms)

    def r_call(self) -> RCall:
        if self.request.function not in ("lm", "aov", "manova"):
            raise LmpyError(f"run_in_r cannot refit a model from {self.request.function}")
        return RCall("stats", self.request.function, {"tol": repr(self.request.tol)})

    def log_likelihood(self) -> float:
        return float(self.goodness.log_lik)

    @ieee
    def restricted_log_likelihood(self) -> float:
        of_residuals = replace(self.goodness, n=np.float64(self.df_residual)).log_lik
        return float(of_residuals - np.log(np.abs(self.solution.triangle.diagonal())).sum())

    def parameter_count(self) -> int:
        """The coefficients and the error variance."""
        return self.rank + 1

    @property
    def has_prediction_intervals(self) -> bool:
        """If the user gave weights, the variance of a new row is unknown."""
        return self.request.selection.weights is None

    def warn_if_exact(self) -> None:
        if self.rank and self.sigma < 1e-15 * self.solution.fitted_norm / np.sqrt(self.n):
            warn("essentially perfect fit: summary may be unreliable")

    def glance(self) -> pd.DataFrame:
        self.warn_if_exact()
        return self.goodness.glance()


def least_squares_fit(model: FittedModel, purpose: str) -> LeastSquaresFit:
    """The fit behind a model, for a purpose that is right for least squares only."""
    return cast(LeastSquaresFit, unwrap(model, purpose, Trait.LEAST_SQUARES))


@ieee
def fit_single(request: Request, terms: Terms | None = None) -> LeastSquaresFit:
    """The fit of a model that must have one response."""
    problem = prepare(request, terms)
    response = problem.design.terms.variables[0]
    if (count := problem.frames.template.values[response].width) > 1:
        raise LmpyError(f"this takes one response at a time, and {request.formula} has {count:,}")
    triangle = problem.triangle()
    return fit_response(problem, triangle, problem.solve(triangle), 0, column_label(response))


class _Answer(NamedTuple):
    """The kept coefficients, the roots of the two sums of squares, and the rows with their residuals."""

    values: Array
    residual_norm: np.float64
    explained_norm: np.float64
    pieces: Chunks[Cases]


def fit_response(problem: Problem, triangle: Array, solution: Solution, column: int, name: str) -> LeastSquaresFit:
    """Make the fit of one response from its solution, refining that if needed."""
    answer = _refined(problem, solution, column) or _plain(problem, solution, column)
    df = problem.survey.observations - solution.rank
    scale = float(answer.residual_norm) / (df or np.nan) ** 0.5
    return LeastSquaresFit(
        request=problem.request,
        spec=problem.spec,
        estimates=problem.estimates(solution, answer.values, scale, df),
        counts=problem.survey.counts,
        response_name=name,
        solution=solution,
        triangle=triangle,
        residual_norm=answer.residual_norm,
        explained_norm=answer.explained_norm,
        pieces=answer.pieces,
    )


def _plain(problem: Problem, solution: Solution, column: int) -> _Answer:
    """Return the answer of the QR decomposition, without refinement."""
    residual_norm = solution.residual_norm
    coefficients = solution.padded(solution.estimates, 0)
    pieces = deferred(problem.rows, partial(_cases, coefficients, None, np.inf if residual_norm == 0 else 0, column))
    explained_norm = norm(solution.effects[int(problem.design.terms.intercept) :, 0])
    return _Answer(solution.estimates, residual_norm, explained_norm, pieces)


def _refined(problem: Problem, solution: Solution, column: int) -> _Answer | None:
    """Return the answer after iterative refinement, or None if that is not needed or not possible."""
    design = problem.design
    rows = problem.rows
    steps = refine.steps_needed(solution, problem.survey.observations, len(design.names))

    def gradient_at(coefficients: Pair) -> Gradient:
        return rows.reduce(partial(_gradient, coefficients), Gradient.plus)

    refined = refine.refine(solution, steps, gradient_at) if steps else None
    if refined is None:
        return None
    coefficients, residual_norm = refined
    rounded, _ = coefficients
    floor = np.inf if residual_norm == 0 else refine.noise_floor(solution)
    pieces = deferred(rows, partial(_cases, rounded, coefficients, floor, column))
    explained_norm = refine.explained_norm(solution, refined, int(design.terms.intercept))
    return _Answer(rounded[solution.kept], residual_norm, explained_norm, pieces)


@ieee
def _gradient(coefficients: Pair, rows: Rows) -> Gradient:
    return refine.exact_gradient(rows.blocks(), coefficients)


@ieee
def _cases(coefficients: Array, refined: Pair | None, floor: float, column: int, rows: Rows) -> Cases:
    """Compute the residuals, in double-double arithmetic if `refined` is given. Those below `floor` become zero."""
    residuals = np.empty(len(rows.frame))
    for block in rows.blocks_to_multiply():
        if refined is None:
            own = block.data[-1] - block.times(coefficients)
        else:
            own, _ = refine.exact_residuals(block, refined)
        if floor and block.weights is None:
            own[np.abs(own) <= floor] = 0
        elif floor and block.weights is not None:
            own[(np.abs(own) * np.sqrt(block.weights) <= floor) & (block.weights > 0)] = 0
        residuals[block.positions] = own
    return Cases(rows, residuals, column)
