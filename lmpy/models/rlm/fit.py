"""M-estimation by iteratively reweighted least squares, with less weight for large residuals (Huber, 1981, ch. 7)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, total
from lmpy.data.quantiles import quantiles
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import NormalEquations, basis_of
from lmpy.fitting.fit import QRFit, RCall
from lmpy.fitting.influence import Influence
from lmpy.fitting.problem import Problem, Working, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.linalg.block import RowBlock
from lmpy.linalg.products import cross_products, times
from lmpy.linalg.solve import Solution, leverages, norm
from lmpy.models.lm.goodness import normal_log_lik

# The median absolute value of a standard normal, as MASS rounds it.
_NORMAL_MAD = 0.6745
#: The iterations stop when the residuals change by less than this share of their length.
_ACCURACY = 1e-4


class Psi(NamedTuple):
    """An influence function psi. Both fields take an absolute residual u, in units of the scale."""

    #: psi(u) / u.
    weight: Callable[[Array], Array]
    #: The derivative of psi.
    derivative: Callable[[Array], Array]


#: With the tuning constants of `?rlm`.
PSI = {
    "huber": Psi(lambda u: 1.345 / np.maximum(u, 1.345), lambda u: np.where(u <= 1.345, 1.0, 0.0)),
    "bisquare": Psi(
        lambda u: np.square(1 - np.minimum(u / 4.685, 1) ** 2),
        lambda u: (1 - np.minimum(u / 4.685, 1) ** 2) * (1 - 5 * np.minimum(u / 4.685, 1) ** 2),
    ),
    "hampel": Psi(
        lambda u: np.clip((8 - u) / 2, 0, 2) / np.maximum(u, 2),
        lambda u: np.select([u <= 2, u <= 4, u <= 8], [1.0, 0.0, -0.5], 0.0),
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class RlmFit(QRFit):
    """A robust fit.

    Its `triangle` uses the given weights alone, without the robustness weights. The standard errors are made from
    `estimates.scale`, which is not the same as `scale`.
    """

    description = "an rlm"
    shows_df = False

    psi: str
    maxit: int
    #: The robust scale of the residuals.
    scale: float
    iterations: int
    converged: bool

    @property
    def sigma(self) -> np.float64:
        return np.float64(self.scale)

    @property
    def distribution(self) -> str:
        return "gaussian"

    def refit(self, request: Request, terms: Terms | None = None) -> RlmFit:
        return fit_rlm(self.psi, self.maxit, request, terms)

    def r_call(self) -> RCall:
        return RCall("MASS", "rlm", {"psi": f"MASS::psi.{self.psi}", "maxit": repr(self.maxit)})

    def estimating_equations(self) -> RlmEquations:
        root = _inverse_root(self, _absolute_derivative)
        bread = root @ root.T @ self.solution.inverse.T
        return RlmEquations(bread, self.solution, _inverse_root(self, attrgetter("robustness_weights")))

    def influence(self, purpose: str) -> Influence:
        """Leverages need no bread, so it is left empty here: for some fits it cannot be computed."""
        cases = self.cases(purpose)
        equations = RlmEquations(np.empty(0), self.solution, _inverse_root(self, attrgetter("robustness_weights")))
        return RlmInfluence(cases, equations, self.sigma, self.residual_norm, self.df_residual)

    @ieee
    def glance(self) -> pd.DataFrame:
        """As in R, the likelihood is the normal one, at the robust estimates."""
        log_lik = normal_log_lik(self.n, self.counts.log_weight_sum, self.residual_norm)
        parameters = self.rank + 1
        row = {
            "sigma": self.scale,
            "converged": self.converged,
            "logLik": log_lik,
            "AIC": 2 * parameters - 2 * log_lik,
            "BIC": np.log(self.n) * parameters - 2 * log_lik,
            "deviance": self.rss,
            "nobs": self.n,
        }
        return pd.DataFrame([row])

    def table_statistics(self) -> dict[str, float]:
        return {"nobs": self.n, "sigma": self.scale, "df.residual": self.df_residual}


@dataclass(frozen=True, eq=False)
class RlmCases(Cases):
    psi: str
    scale: float
    #: The coefficients that the last step's weights came from.
    previous: Array

    @property
    @ieee
    def sizes(self) -> Array:
        """The absolute weighted residuals, in units of the scale."""
        return _in_units(self.weighted_residuals, self.scale)

    @cached_property
    @ieee
    def robustness_weights(self) -> Array:
        residuals = _residuals(self.rows, self.previous) * self.root_weights
        return PSI[self.psi].weight(_in_units(residuals, self.scale))


def _residuals(rows: Rows, coefficients: Array) -> Array:
    (response,) = rows.responses
    return response - rows.times(coefficients)


def _in_units(residuals: Array, scale: float) -> Array:
    return np.abs(residuals) / scale if scale else np.where(residuals == 0, 0, np.inf)


@ieee
def fit_rlm(psi: str, maxit: int, request: Request, terms: Terms | None = None) -> RlmFit:
    problem = prepare(request, terms)
    name = column_label(problem.design.terms.variables[0])
    names = problem.design.names
    if problem.frames.template.values[problem.design.terms.variables[0]].width > 1:
        raise LmpyError(f"rlm takes one response, and '{name}' has several columns; fit one at a time")
    triangle = problem.triangle()
    least_squares = _full_rank(problem, triangle, "earlier columns determine {}")
    n = problem.survey.observations
    df = problem.survey.observations - least_squares.rank
    if not names or df == 0:
        raise LmpyError("rlm needs at least one coefficient, and more rows than coefficients")
    # A scale this small is the rounding noise of rows that are fitted exactly.
    noise = 1e-15 * norm(triangle[:, -1]) / np.sqrt(n)
    coefficients = previous = least_squares.estimates
    iterations = 0
    converged = False
    scale = 0.0
    while iterations < maxit and not converged:
        scale = (
            float(quantiles(problem.repeated_rows.map(partial(_residual_sizes, coefficients)), [0.5])[0]) / _NORMAL_MAD
        )
        if scale <= noise:
            previous = coefficients
            scale = 0.0
            converged = True
            warn("rlm: half the rows or more are fitted exactly, so the scale is zero and the tests mean nothing")
            break
        step = problem.step(partial(_working, psi, coefficients, scale))
        previous = coefficients
        iterations = iterations + 1
        coefficients = _full_rank(
            problem, step.triangle, "the rows that determine {} have lost all their weight"
        ).estimates
        (scaled_squares,) = step.sums
        converged = bool(
            norm(triangle[:, :-1] @ (coefficients - previous)) <= _ACCURACY * scale * np.sqrt(scaled_squares)
        )
    if not converged:
        warn(f"'rlm' failed to converge in {maxit} steps; raise `maxit`")
    pieces = problem.rows.map(partial(_cases, coefficients, psi, scale, previous))
    return RlmFit(
        request=problem.request,
        spec=problem.spec,
        estimates=problem.estimates(
            least_squares, coefficients, scale * _stddev_over_scale(pieces, n, least_squares.rank), np.inf
        ),
        counts=problem.survey.counts,
        response_name=name,
        solution=least_squares,
        triangle=triangle,
        residual_norm=norm(triangle @ np.append(-coefficients, 1)),
        pieces=pieces,
        psi=psi,
        maxit=maxit,
        scale=scale,
        iterations=iterations,
        converged=converged,
    )


def _full_rank(problem: Problem, triangle: Array, cause: str) -> Solution:
    solution = problem.solve(triangle)
    if solution.aliased.any():
        aliased = listing(f"'{problem.design.names[j]}'" for j in np.flatnonzero(solution.aliased))
        raise LmpyError(f"'x' is singular: singular fits are not implemented in 'rlm', and {cause.format(aliased)}")
    return solution


def _residual_sizes(coefficients: Array, rows: Rows) -> Array:
    sizes = np.abs(_residuals(rows, coefficients))
    return sizes if rows.weights is None else (sizes * np.sqrt(rows.weights))[rows.weights > 0]


def _working(psi: str, coefficients: Array, scale: float, block: RowBlock) -> Working:
    (response,) = block.responses
    sizes = np.abs(response - block.times(coefficients)) / scale
    if block.weights is not None:
        sizes *= np.sqrt(block.weights)
    weights = PSI[psi].weight(sizes)
    squares = np.array([np.einsum("i,i->", sizes, sizes)])
    return Working(response, weights if block.weights is None else weights * block.weights, squares)


def _cases(coefficients: Array, psi: str, scale: float, previous: Array, rows: Rows) -> RlmCases:
    return RlmCases(rows, _residuals(rows, coefficients), 0, psi, scale, previous)


def _stddev_over_scale(pieces: Chunks[RlmCases], n: int, rank: int) -> float:
    """Return the ratio of MASS's `stddev` to the scale: Huber's asymptotic factor, with his small-sample correction."""
    squares, derivatives, squared_derivatives = total(pieces, _psi_sums)
    mean = derivatives / n
    correction = 1 + rank * (squared_derivatives - derivatives * mean) / (n - 1) / (n * mean**2)
    return float(np.sqrt(squares / (n - rank)) * correction / mean)


@ieee
def _psi_sums(cases: RlmCases) -> Array:
    sizes = cases.sizes[cases.counted]
    psi = PSI[cases.psi]
    derivatives = psi.derivative(sizes)
    return np.array([np.square(sizes * psi.weight(sizes)).sum(), derivatives.sum(), np.square(derivatives).sum()])


@dataclass(frozen=True, eq=False)
class RlmEquations(NormalEquations):
    """The equations of M-estimation, in which psi bounds each residual. As in R, the leverages are the last step's."""

    #: Makes the basis orthonormal under the last step's weights.
    last_step_root: Array

    def residuals(self, cases: Cases) -> Array:
        own = cast(RlmCases, cases)
        bounded: Array = own.weighted_residuals * PSI[own.psi].weight(own.sizes)
        return bounded

    def leverages(self, cases: Cases, positions: Array | slice, basis: Array) -> Array:
        root_weights = np.sqrt(cast(RlmCases, cases).robustness_weights[positions, None])
        return leverages(self.solution, times(basis, self.last_step_root) * root_weights)


class RlmInfluence(Influence):
    def require_cooks_distance(self) -> None:
        raise LmpyError(
            "Cook's distance is not defined for an rlm; draw panels 1, 2, 3 and 5, or see robustness_weights"
        )


def _absolute_derivative(cases: RlmCases) -> Array:
    """As in R, a redescending psi counts by the absolute value of its derivative."""
    return np.abs(PSI[cases.psi].derivative(cases.sizes))


def _inverse_root(fit: RlmFit, weights_of: Callable[[RlmCases], Array]) -> Array:
    """The matrix that makes the design's basis orthonormal again under further weights."""
    values, vectors = np.linalg.eigh(total(fit.pieces, partial(_products, fit.solution, weights_of)))
    if not values[0] > 1e-10:
        raise LmpyError(
            "this rlm has no leverages or robust covariances: all the rows that determine some coefficient are outliers"
        )
    root: Array = vectors / np.sqrt(values)
    return root


def _products(solution: Solution, weights_of: Callable[[RlmCases], Array], cases: RlmCases) -> Array:
    return cross_products(basis_of(solution, cases, np.sqrt(weights_of(cases))))
