"""Iteratively reweighted least squares (IRLS), or Fisher scoring: weighted solves until the deviance settles."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.problem import Problem, Working
from lmpy.linalg.block import RowBlock
from lmpy.linalg.products import inner
from lmpy.linalg.solve import Solution, norm, regress
from lmpy.models.glm.control import Control
from lmpy.models.glm.families import ExponentialFamily
from lmpy.models.glm.response import Response

# With every variance above this, the link has clipped no mean and no derivative.
_WELL_INSIDE = 1e-6


class Iterate(NamedTuple):
    """What one pass over the rows finds at some coefficients."""

    #: The triangle of [design | working response] under the working weights. It gives the next coefficients.
    triangle: Array
    #: NaN if a mean is out of range.
    deviance: float
    #: Whether the deviance could not be computed at all.
    overflows: bool = False


class ResponseTotals(NamedTuple):
    """What the first pass adds up beside the deviance."""

    observations: float
    weight: float
    weighted_response: float
    #: The weighted sum of exp(offset), under a log link.
    exposure: float


class Submodel(NamedTuple):
    """A smaller model within a design: only some columns are `free`, and the others stay at their `held` values."""

    free: Array
    #: Over all columns, with zero for the free ones.
    held: Array


class IrlsResult(NamedTuple):
    """Where the iterations ended. Coefficients cover all columns, with zero for an aliased one."""

    coefficients: Array
    deviance: float
    #: The coefficients that the last step's weights came from. None stands for the family's own starting means.
    previous: Array | None
    triangle: Array
    solution: Solution
    iterations: int
    converged: bool
    #: R's warning for each way in which a step had to be shortened.
    truncations: tuple[str, ...]
    #: Whether the last step was shortened.
    boundary: bool

    @property
    def diverged(self) -> bool:
        """Whether the iterations overshot to where the means are clipped at their bounds and the deviance is flat.

        That looks like convergence, but the last step is far too long for the deviance that was left to lose.
        """
        if self.previous is None or self.iterations < 2:
            return False
        return bool(_expected_gain(self.triangle, self.coefficients - self.previous) > 1e6 * (self.deviance + 1))


class NoValidStart(LmpyError):
    """The iterations cannot begin, or their first step leaves the link's range."""


@dataclass(frozen=True, eq=False)
class IRLS:
    """The iterations for one problem and family. They can be run for the full design or for any submodel."""

    problem: Problem
    control: Control
    #: Whether to halve a step that raises the deviance, which R does not.
    descends: bool = False

    @cached_property
    def family(self) -> ExponentialFamily:
        return ExponentialFamily.of(self.control.family)

    @cached_property
    def _first_pass(self) -> tuple[Iterate, ResponseTotals]:
        start = None if self.control.start is None else np.array(self.control.start)
        triangle, (deviance, *totals) = self.problem.step(partial(_first_working, self.family, start))
        return Iterate(triangle, deviance), ResponseTotals(*totals)

    @property
    def first_iterate(self) -> Iterate:
        """The iterate at `start`, or else at the family's starting means, which are the same for every submodel."""
        iterate, _ = self._first_pass
        return iterate

    @property
    def totals(self) -> ResponseTotals:
        _, totals = self._first_pass
        return totals

    def iterate_at(self, coefficients: Array) -> Iterate:
        triangle, (deviance, overflows) = self.problem.step(partial(working_at, self.family, coefficients))
        return Iterate(triangle, deviance, bool(overflows))

    def flat_start(self) -> Array:
        """Return coefficients with the link of the mean response as the intercept, and zero for the others."""
        design = self.problem.design
        mean = np.array(self.totals.weighted_response / self.totals.weight)
        start = np.zeros(len(design.names))
        start[: int(design.terms.intercept)] = self.family.link.of_mean(mean)
        return start

    @ieee
    def run(
        self,
        submodel: Submodel | None = None,
        start: Array | Iterate | None = None,
        deviance_at: Callable[[Array, Array | None], float] | None = None,
    ) -> IrlsResult:
        """Iterate from `start`, which is either coefficients or a first iterate.

        A step that is expected to be the last needs only its deviance, and no triangle. `deviance_at` may compute that.
        """
        control = self.control
        coefficients: Array | None
        if isinstance(start, np.ndarray):
            coefficients = start
            iterate = self.iterate_at(start)
        else:
            coefficients = None if control.start is None else np.array(control.start)
            iterate = start or self.first_iterate
        if not np.isfinite(deviance := iterate.deviance):
            raise NoValidStart("cannot find valid starting values: please specify some")
        truncations: list[str] = []
        for iteration in range(1, control.maxit + 1):
            previous = coefficients
            former_deviance = deviance
            triangle = iterate.triangle
            solution, coefficients = self.solved(triangle, submodel)
            is_last = iteration == control.maxit
            deviance = np.nan
            if is_last or self._expects_to_converge(triangle, coefficients, previous, former_deviance):
                deviance = (deviance_at or self._deviance_at)(coefficients, previous)
            shortened: list[str] = []
            if not (self._has_converged(deviance, former_deviance) or (is_last and np.isfinite(deviance))):
                coefficients, iterate, shortened = self._halved_until_valid(coefficients, previous, former_deviance)
                deviance = iterate.deviance
                truncations += shortened
            if converged := self._has_converged(deviance, former_deviance):
                break
        assert coefficients is not None
        return IrlsResult(
            coefficients=coefficients,
            deviance=float(deviance),
            previous=previous,
            triangle=triangle,
            solution=solution,
            iterations=iteration,
            converged=converged,
            truncations=tuple(dict.fromkeys(truncations)),
            boundary=bool(shortened),
        )

    def restarted(self, result: IrlsResult, start: Array, submodel: Submodel | None = None) -> IrlsResult:
        """Run again from `start`, halving any step that raises the deviance.

        Return that or `result`, whichever is better.
        """
        with contextlib.suppress(LmpyError):
            again = replace(self, descends=True).run(submodel, start)
            if again.deviance < result.deviance:
                return again
        return result

    def solved(self, triangle: Array, submodel: Submodel | None) -> tuple[Solution, Array]:
        """The solution of one step, and the coefficients of all columns."""
        if not np.isfinite(triangle).all():
            raise LmpyError("NA/NaN/Inf in 'x': the working weights overflow; rescale the variables, or give `start`")
        if submodel is None:
            solution = self.problem.solve(triangle)
            return solution, solution.padded(solution.estimates, 0)
        coefficients = submodel.held.copy()
        if coefficients.any():
            triangle = triangle.copy()
            triangle[:, -1] -= triangle[:, :-1] @ coefficients
        solution = regress(triangle, submodel.free, self.problem.request.tol, self.problem.survey.observations)
        coefficients[submodel.free] = solution.padded(solution.estimates, 0)
        return solution, coefficients

    def _deviance_at(self, coefficients: Array, previous: Array | None) -> float:
        return float(total(self.problem.repeated_rows, partial(_total_deviance, self.family, coefficients)))

    def _has_converged(self, deviance: float, former: float) -> bool:
        """The stopping rule of `?glm.control`."""
        return bool(abs(deviance - former) < self.control.epsilon * (abs(deviance) + 0.1))

    def _expects_to_converge(self, triangle: Array, coefficients: Array, previous: Array | None, former: float) -> bool:
        if previous is None:
            return False
        return self._has_converged(former - _expected_gain(triangle, coefficients - previous), former)

    def _halved_until_valid(
        self, coefficients: Array, previous: Array | None, former: float
    ) -> tuple[Array, Iterate, list[str]]:
        """Halve the step until its deviance is finite and its means are in range.

        Also return R's warnings about that.
        """
        warnings: list[str] = []
        for _ in range(2 * self.control.maxit + 1):
            iterate = self.iterate_at(coefficients)
            rises = self.descends and iterate.deviance > former and not self._has_converged(iterate.deviance, former)
            if math.isfinite(iterate.deviance) and not rises:
                return coefficients, iterate, warnings
            if previous is None:
                raise NoValidStart("no valid set of coefficients has been found: please supply starting values")
            if not rises:
                warnings.append(
                    f"step size truncated{' due to divergence' if iterate.overflows else ': out of bounds'}"
                )
            coefficients = (coefficients + previous) / 2
        if rises and previous is not None:
            # No step is short enough to gain, so what is left is rounding.
            return previous, self.iterate_at(previous), warnings
        raise LmpyError("inner loop 1; cannot correct step size: give another `start`, or use another link")


def _expected_gain(triangle: Array, step: Array) -> np.float64:
    """To second order, a step lowers the deviance by its squared length under the working weights."""
    return norm(triangle[:, :-1] @ step) ** 2


def starting_predictor(family: ExponentialFamily, response: Response, weights: Array | None) -> Array:
    """The linear predictor at the family's own starting means."""
    trials = response.trials if response.trials is not None else 1.0 if weights is None else weights
    return family.link.of_mean(family.distribution.first_means(response.y, trials))


def predictor_at(family: ExponentialFamily, coefficients: Array | None, block: RowBlock) -> Array:
    """Return the linear predictor. If `coefficients` is None, it is that of the family's starting means."""
    response = Response(*block.responses)
    if coefficients is None:
        return starting_predictor(family, response, block.weights)
    eta = block.times(coefficients)
    return eta + response.offset if response.has_offset else eta


@ieee
def _total_deviance(family: ExponentialFamily, coefficients: Array, rows: Rows) -> float:
    """NaN if a mean is out of range."""
    deviance = 0.0
    for block in rows.blocks():
        eta = predictor_at(family, coefficients, block)
        mu = family.link.inverse(eta)
        deviance += (
            family.deviance(Response(*block.responses).y, mu, block.weights) if family.allows(eta, mu) else np.nan
        )
    return deviance


def working_at(family: ExponentialFamily, coefficients: Array | None, block: RowBlock) -> Working:
    """Return one block's working response and weights. The sums are the deviance, and whether it overflowed."""
    response = Response(*block.responses)
    eta = predictor_at(family, coefficients, block)
    mu = family.link.inverse(eta)
    deviance = family.deviance(response.y, mu, block.weights)
    variance = family.distribution.variance(mu)
    if family.is_canonical and np.minimum.reduce(variance) > _WELL_INSIDE:
        mu_eta = information = variance
        allowed = True
    else:
        mu_eta = family.link.mu_eta(eta)
        information = mu_eta * mu_eta / variance
        allowed = family.allows(eta, mu)
    working = response.y - mu
    working /= mu_eta
    working += eta - response.offset if response.has_offset else eta
    sums = np.array([deviance if allowed else np.nan, not -np.inf < deviance < np.inf])
    return Working(working, information if block.weights is None else information * block.weights, sums)


def _first_working(family: ExponentialFamily, start: Array | None, block: RowBlock) -> Working:
    """As `working_at`, but its sums are the deviance and the `ResponseTotals`."""
    working = working_at(family, start, block)
    response = Response(*block.responses)
    weights = np.ones(block.size) if block.weights is None else block.weights
    deviance, _ = working.sums
    totals = ResponseTotals(
        observations=block.size if block.weights is None else int(np.count_nonzero(weights)),
        weight=np.add.reduce(weights),
        weighted_response=inner(weights, response.y),
        exposure=np.add.reduce(weights * np.exp(response.offset)) if family.link.name == "log" else np.nan,
    )
    can_start = np.isfinite(np.add.reduce(working.response))
    return working._replace(sums=np.array([deviance if can_start else np.nan, *totals]))
