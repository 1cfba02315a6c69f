"""The fits of a matrix response: their numbers side by side, and a whole `Fit` only for a response that needs one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, cast, overload

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.design.survey import Counts
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.request import Request
from lmpy.linalg.solve import Solution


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

    def column(self, column: int) -> Solution:
        solution = self.solution
        return replace(solution, effects=solution.effects[:, [column]], remainder=solution.remainder[:, [column]])

    @property
    def design_effects(self) -> Array:
        """All the design's columns, in the basis that the responses' effects are in."""
        effects = self.solution.padded(self.solution.triangle.T).T
        effects[:, self.solution.aliased] = self.solution.aliased_effects
        return effects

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


class Origin(Protocol):
    """What the rest of a response's fit comes from: the rows, or a file."""

    def fit(self, column: int) -> Fit: ...

    def residual_root(self, purpose: str) -> Array: ...

    def with_request(self, request: Request) -> Origin: ...


@dataclass(frozen=True, eq=False)
class ResponseFits(Sequence[Fit]):
    responses: Responses
    origin: Origin
    #: The columns whose numbers were refined, so that only their own fits have their exact residuals.
    refined: Sequence[int] = ()
    made: dict[int, Fit] = field(default_factory=dict)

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
    """The fits of a model of several responses, as what they are."""
    return cast(ResponseFits, fits)
