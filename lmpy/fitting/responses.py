"""The fits of a matrix response: their numbers side by side, and a whole `Fit` only for a response that needs one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast, overload

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.design.survey import Counts
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import Problem
from lmpy.linalg.solve import Solution
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES


@dataclass(frozen=True, eq=False)
class Responses:
    """Arrays here have the responses along their last axis. It holds no rows."""

    names: list[str]
    design: Design
    counts: Counts
    tol: float
    solution: Solution
    #: The coefficients of the kept columns.
    values: Array
    residual_norms: Array
    explained_norms: Array

    @staticmethod
    def of(fits: Sequence[Fit]) -> Responses:
        if isinstance(fits, ResponseFits):
            return fits.responses
        first, solutions = fits[0], [fit.solution for fit in fits]
        effects, remainder = np.hstack([s.effects for s in solutions]), np.hstack([s.remainder for s in solutions])
        return Responses(
            [fit.response_name for fit in fits],
            first.design,
            first.counts,
            first.request.tol,
            replace(first.solution, effects=effects, remainder=remainder),
            np.column_stack([fit.estimates.values for fit in fits]),
            np.array([fit.residual_norm for fit in fits]),
            np.array([fit.explained_norm for fit in fits]),
        )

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
        """With a row for each response in the values, and so in their errors and tests."""
        scales, n = cast(float, self.sigmas[:, None]), self.counts.observations
        return Estimates(self.design.names, self.values.T, self.solution, scales, self.df_residual, n, self.tol)


@dataclass(frozen=True, eq=False)
class ResponseFits(Sequence[Fit]):
    problem: Problem
    responses: Responses
    fit_column: Callable[[Problem, int], Fit]
    #: The fits that were asked for, and those whose numbers had to be refined.
    made: dict[int, Fit] = field(default_factory=dict)
    refined: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.responses.names)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fit]: ...
    def __getitem__(self, index: int | slice) -> Fit | list[Fit]:
        if isinstance(index, slice):
            return [self[j] for j in range(len(self))[index]]
        column = range(len(self))[index]
        if column not in self.made:
            self.made[column] = self.fit_column(self.problem, column)
        return self.made[column]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the model uses."""
        request = self.problem.request.cut_to(self.problem.design.terms)
        return vars(self) | {"problem": replace(self.problem, request=request), "made": {}}


def residual_root(fits: Sequence[Fit], purpose: str) -> Array:
    """A root of the weighted residuals' cross products. Many responses were solved apart, and take another pass."""
    if len(fits) <= MOST_JOINT_RESPONSES:
        return Responses.of(fits).solution.remainder
    if not isinstance(fits, ResponseFits):
        raise needs_rows(f"{purpose} of more than {MOST_JOINT_RESPONSES} responses")
    return fits.problem.solve(fits.problem.triangle(joint=True)).remainder
