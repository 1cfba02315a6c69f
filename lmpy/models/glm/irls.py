"""Fisher scoring: the reweighted solve, again and again until the deviance settles."""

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
from lmpy.errors import LmpyError
from lmpy.fitting.problem import Problem, Step
from lmpy.linalg.solve import Solution, norm, regress
from lmpy.models.glm.control import Control
from lmpy.models.glm.families import Law, law_of
from lmpy.models.glm.working import Opening, opening_at, total_deviance, working_at


class Submodel(NamedTuple):
    """A smaller model within a design: only some columns are `free`, and the others stay at their `held` values."""

    free: Array
    #: Over all columns, with zero for the free ones.
    held: Array


class Path(NamedTuple):
    """Where the iterations ended. Coefficients cover all columns, with zero for an aliased one."""

    coefficients: Array
    deviance: float
    #: The last step was solved from this triangle, under the weights at `previous`; None is the family's own start.
    previous: Array | None
    triangle: Array
    solution: Solution
    iterations: int
    converged: bool
    #: R's words for each way in which a step had to be shortened.
    truncations: tuple[str, ...]
    #: Whether the last step was one of those.
    boundary: bool

    @property
    def ran_off(self) -> bool:
        """Whether it overshot to where means are cut off at their bounds, and the deviance no longer tells of a step.

        A step there is far too long for the deviance that there is to lose.
        """
        if self.previous is None or self.iterations < 2:
            return False
        return bool(norm(self.triangle[:, :-1] @ (self.coefficients - self.previous)) ** 2 > 1e6 * (self.deviance + 1))


class NoValidStart(LmpyError):
    """The iterations cannot begin, or their first step leaves the link's range."""


@dataclass(frozen=True, eq=False)
class Scoring:
    problem: Problem
    control: Control
    #: Whether to halve a step that raises the deviance, which R does not.
    descends: bool = False

    @cached_property
    def law(self) -> Law:
        return law_of(self.control.family)

    @cached_property
    def first_step(self) -> Step:
        """From `start`, or from the responses themselves. Every smaller model shares the latter."""
        start = None if self.control.start is None else np.array(self.control.start)
        return self.problem.step(partial(opening_at, self.law, start))

    @cached_property
    def opening(self) -> Opening:
        return Opening(*self.first_step.sums.tolist())

    def step_at(self, coefficients: Array) -> Step:
        """The deviance there, which is NaN out of range, and in the same pass the triangle of the next step."""
        return self.problem.step(partial(working_at, self.law, coefficients))

    @ieee
    def run(
        self,
        submodel: Submodel | None = None,
        start: Array | Step | None = None,
        deviance_at: Callable[[Array, Array | None], float] | None = None,
    ) -> Path:
        """`start` is coefficients, or a first step.

        A step that promises to be the last is judged by a pass without a triangle, which `deviance_at` may make.
        """
        control, truncations = self.control, dict[str, None]()
        here: Array | None
        if isinstance(start, np.ndarray):
            here, step = start, self.step_at(start)
        else:
            here, step = None if control.start is None else np.array(control.start), start or self.first_step
        if not np.isfinite(deviance := step.sums[0]):
            raise NoValidStart("cannot find valid starting values: please specify some")
        for iteration in range(1, control.maxit + 1):
            previous, triangle, former, latest = here, step.triangle, deviance, dict[str, None]()
            solution, here = self.solved(triangle, submodel)
            ends = iteration == control.maxit or self._promises_to_settle(triangle, here, previous, former)
            deviance = (deviance_at or self._deviance_at)(here, previous) if ends else np.nan
            if not (self._settled(deviance, former) or (iteration == control.maxit and np.isfinite(deviance))):
                here, step = self._within_range(here, previous, former, latest)
                deviance, truncations = step.sums[0], truncations | latest
            if converged := self._settled(deviance, former):
                break
        assert here is not None
        return Path(
            here, float(deviance), previous, triangle, solution, iteration, converged, tuple(truncations), bool(latest)
        )

    def mended(self, path: Path, start: Array, submodel: Submodel | None = None) -> Path:
        """In place of a path that ran off, one from `start` that only descends, if that does better."""
        with contextlib.suppress(LmpyError):
            again = replace(self, descends=True).run(submodel, start)
            if again.deviance < path.deviance:
                return again
        return path

    def solved(self, triangle: Array, submodel: Submodel | None) -> tuple[Solution, Array]:
        """The solution of one step, and the coefficients of all columns."""
        if not np.isfinite(triangle).all():
            raise LmpyError("NA/NaN/Inf in 'x': the working weights overflow; rescale the variables, or give `start`")
        if submodel is None:
            solution = self.problem.solve(triangle)
            return solution, solution.padded(solution.estimates, 0)
        moved, coefficients = triangle.copy(), submodel.held.copy()
        moved[:, -1] -= triangle[:, :-1] @ coefficients
        solution = regress(moved, submodel.free, self.problem.request.tol, self.problem.survey.observations)
        coefficients[submodel.free] = solution.padded(solution.estimates, 0)
        return solution, coefficients

    def _deviance_at(self, coefficients: Array, previous: Array | None) -> float:
        return float(total(self.problem.repeated_rows, partial(total_deviance, self.law, coefficients)))

    def _settled(self, deviance: float, former: float) -> bool:
        """The stopping rule of `?glm.control`."""
        return bool(abs(deviance - former) < self.control.epsilon * (abs(deviance) + 0.1))

    def _promises_to_settle(self, triangle: Array, here: Array, previous: Array | None, deviance: float) -> bool:
        """To second order, a step lowers the deviance by its squared length under the working weights."""
        return previous is not None and self._settled(
            deviance - norm(triangle[:, :-1] @ (here - previous)) ** 2, deviance
        )

    def _within_range(
        self, here: Array, previous: Array | None, former: float, truncations: dict[str, None]
    ) -> tuple[Array, Step]:
        """Halve the step until its deviance is finite and its means are in range."""
        for _ in range(2 * self.control.maxit + 1):
            step = self.step_at(here)
            rises = self.descends and step.sums[0] > former and not self._settled(step.sums[0], former)
            if math.isfinite(step.sums[0]) and not rises:
                return here, step
            if previous is None:
                raise NoValidStart("no valid set of coefficients has been found: please supply starting values")
            if not rises:
                truncations[f"step size truncated{' due to divergence' if step.sums[1] else ': out of bounds'}"] = None
            here = (here + previous) / 2
        raise LmpyError("inner loop 1; cannot correct step size: give another `start`, or use another link")
