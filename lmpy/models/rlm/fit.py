"""M-estimation: the reweighted solve under weights that fall as a row's residual grows (Huber, 1981, chapter 7)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, total
from lmpy.data.quantiles import quantiles
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import Problem, Working, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import deparse
from lmpy.linalg.block import Block
from lmpy.linalg.solve import Solution, norm

#: The median size of a standard normal, as MASS rounds it.
_NORMAL_MAD = 0.6745
#: The iterations stop when the residuals change by less than this share of their length.
_ACCURACY = 1e-4


class Psi(NamedTuple):
    """Functions of a residual's size, in units of the scale."""

    #: psi(u) / u.
    weight: Callable[[Array], Array]
    slope: Callable[[Array], Array]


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
class RlmFit(Fit):
    """`triangle` is under the given weights alone, and `estimates.scale` is what the standard errors are made from."""

    psi: str
    maxit: int
    #: The robust scale of the residuals.
    scale: float
    iterations: int
    converged: bool

    @property
    def sigma(self) -> np.float64:
        return np.float64(self.scale)


@dataclass(frozen=True, eq=False)
class RlmCases(Cases):
    psi: str
    scale: float
    #: The coefficients that the last step's weights came from.
    previous: Array

    @property
    @ieee
    def sizes(self) -> Array:
        """Of the weighted residuals, in units of the scale."""
        return _in_units(self.weighted_residuals, self.scale)

    @property
    @ieee
    def robustness_weights(self) -> Array:
        residuals = (self.rows.responses[0] - self.rows.times(self.previous)) * self.root_weights
        return PSI[self.psi].weight(_in_units(residuals, self.scale))


def _in_units(residuals: Array, scale: float) -> Array:
    return np.abs(residuals) / scale if scale else np.where(residuals == 0, 0, np.inf)


@ieee
def fit_rlm(psi: str, maxit: int, request: Request) -> RlmFit:
    problem = prepare(request)
    name, names = deparse(problem.design.terms.variables[0]), problem.design.names
    if problem.frames.template.values[problem.design.terms.variables[0]].width > 1:
        raise LmpyError(f"rlm takes one response, and '{name}' has several columns; fit one at a time")
    triangle = problem.triangle()
    plain = _full_rank(problem, triangle, "earlier columns determine {}")
    n, df = problem.survey.observations, problem.survey.observations - plain.rank
    if not names or df == 0:
        raise LmpyError("rlm needs at least one coefficient, and more rows than coefficients")
    # A scale this small is the rounding noise of rows that are fitted exactly.
    noise = 1e-15 * norm(triangle[:, -1]) / np.sqrt(n)
    here = previous = plain.estimates
    iterations, converged, scale = 0, False, 0.0
    while iterations < maxit and not converged:
        scale = float(quantiles(problem.repeated_rows.map(partial(_residual_sizes, here)), [0.5])[0]) / _NORMAL_MAD
        if scale <= noise:
            previous, scale, converged = here, 0.0, True
            warn("rlm: half the rows or more are fitted exactly, so the scale is zero and the tests mean nothing")
            break
        step = problem.step(partial(_working, psi, here, scale))
        previous, iterations = here, iterations + 1
        here = _full_rank(problem, step.triangle, "the rows that determine {} have lost all their weight").estimates
        converged = bool(norm(triangle[:, :-1] @ (here - previous)) <= _ACCURACY * scale * np.sqrt(step.sums[0]))
    if not converged:
        warn(f"'rlm' failed to converge in {maxit} steps; raise `maxit`")
    pieces = problem.rows.map(partial(_cases, here, psi, scale, previous))
    return RlmFit(
        request=request,
        spec=problem.spec,
        estimates=Estimates(names, here, plain, scale * _spread(pieces, n, plain.rank), np.inf, n, request.tol),
        counts=problem.survey.counts,
        response_name=name,
        triangle=triangle,
        residual_norm=norm(triangle @ np.append(-here, 1)),
        explained_norm=norm((plain.triangle @ here)[int(problem.design.terms.intercept) :]),
        pieces=pieces,
        refit=partial(fit_rlm, psi, maxit),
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
    sizes = np.abs(rows.responses[0] - rows.times(coefficients))
    return sizes if rows.weights is None else (sizes * np.sqrt(rows.weights))[rows.weights > 0]


def _working(psi: str, coefficients: Array, scale: float, block: Block) -> Working:
    sizes = np.abs(block.targets[0] - block.times(coefficients)) / scale
    if block.weights is not None:
        sizes *= np.sqrt(block.weights)
    weights = PSI[psi].weight(sizes)
    squares = np.array([np.einsum("i,i->", sizes, sizes)])
    return Working(block.targets[0], weights if block.weights is None else weights * block.weights, squares)


def _cases(coefficients: Array, psi: str, scale: float, previous: Array, rows: Rows) -> RlmCases:
    return RlmCases(rows, rows.responses[0] - rows.times(coefficients), 0, psi, scale, previous)


def _spread(pieces: Chunks[RlmCases], n: int, rank: int) -> float:
    """Huber's ratio of the coefficients' sigma to the scale, with his correction for small samples."""
    squares, slopes, squared_slopes = total(pieces, _psi_sums)
    mean = slopes / n
    correction = 1 + rank * (squared_slopes - slopes * mean) / (n - 1) / (n * mean**2)
    return float(np.sqrt(squares / (n - rank)) * correction / mean)


@ieee
def _psi_sums(cases: RlmCases) -> Array:
    sizes, psi = cases.sizes[cases.counted], PSI[cases.psi]
    slopes = psi.slope(sizes)
    return np.array([np.square(sizes * psi.weight(sizes)).sum(), slopes.sum(), np.square(slopes).sum()])
