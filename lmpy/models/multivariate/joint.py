"""All the responses as one model, with one vector of coefficients and their joint covariance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.linalg.solve import Solution, solve_triangle
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.settings import current


def stacked_names(responses: Sequence[str], coefficients: Sequence[str]) -> list[str]:
    return [f"{response}:{name}" for response in responses for name in coefficients]


def require_room(responses: int, coefficients: int, purpose: str) -> None:
    """Refuse a joint covariance matrix that is too large: it grows with the square of the responses."""
    size = responses * coefficients
    if size > (most := current().max_columns):
        raise LmpyError(
            f"{purpose} needs the joint covariance of {size:,} coefficients, {coefficients:,} for each of "
            f"{responses:,} responses, which takes {8e-9 * size**2:,.1f} GB; the limit is {most:,} coefficients. "
            "Take fewer responses, or raise the limit with options(max_columns=...)"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class JointFit(Fit):
    """A least-squares fit of several responses. As in emmeans, the responses are levels of factors in the grid.

    `estimates` has a row of values for each response, and `estimates_for_means` stacks those rows.
    """

    description = "a fit of several responses"

    #: It has a column of effects for each response.
    solution: Solution
    #: A root of the residuals' cross products, with a column for each response.
    error_root: Array
    #: The factors whose crossing lists the responses, the first changing fastest.
    levels: Mapping[str, Value]

    @classmethod
    def of(
        cls, first: LeastSquaresFit, solution: Solution, error_root: Array, levels: Mapping[str, Value], **others: Any
    ) -> Self:
        """Make the joint fit. All that the responses share is taken from the fit of the `first` one."""
        values = solve_triangle(solution.triangle, solution.effects).T
        shared = {each.name: getattr(first, each.name) for each in fields(Fit)}
        shared["estimates"] = replace(first.estimates, values=values, scale=np.nan)
        return cls(solution=solution, error_root=error_root, levels=levels, **shared | others)

    def refit(self, request: Request, terms: Terms | None = None) -> Fit:
        self.refuse("refitting")

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        responses = self.error_root.shape[1]
        columns = len(self.design.names)
        require_room(responses, columns, "emmeans")
        loadings = np.eye(responses * columns).reshape(responses, columns, -1)
        return replace(super().mean_structure(mode), levels=self.levels, loadings=loadings)

    @ieee
    def estimates_for_means(self, ddf: str | None = None) -> Estimates:
        """Stack the responses' coefficients. Their covariance is the errors' Kronecker times (X'X)⁻¹."""
        each = super().estimates_for_means(ddf)
        responses = self.error_root.shape[1]
        require_room(responses, len(each.names), "emmeans")
        own = each.estimability
        estimability = Estimability(
            np.tile(own.aliased, responses),
            np.kron(np.eye(responses), own.aliasing),
            np.tile(own.sizes, responses),
            own.tol,
        )
        names = stacked_names([str(number + 1) for number in range(responses)], each.names)
        root = np.kron(self.error_root.T, each.root)
        return Estimates(names, each.values.ravel(), root, (each.df or np.nan) ** -0.5, each.df, estimability)
