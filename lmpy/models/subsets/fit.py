"""From a design's triangle to its best subsets, with their coefficients and statistics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.errors import LmpyError, listing
from lmpy.linalg.solve import norm, solve
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.subsets.search import best_subsets


@dataclass(frozen=True)
class SubsetRule:
    """What `regsubsets` was asked for. Columns are positions in the design, and sizes leave out the intercept."""

    method: str
    nvmax: int
    nbest: int
    forced_in: tuple[int, ...]
    forced_out: tuple[int, ...]
    tol: float

    def free(self, design: Design) -> list[int]:
        forced = {*self.forced_in, *self.forced_out}
        return [j for j in range(design.terms.intercept, len(design.names)) if j not in forced]

    @ieee
    def search(self, design: Design, triangle: Array, rows: int) -> list[list[int]]:
        """The columns of each model, in the design's order."""
        fixed, free = [*range(design.terms.intercept), *self.forced_in], self.free(design)
        ordered = triangulated(triangle[:, [*fixed, *free, -1]]) if self.forced_in or self.forced_out else triangle
        if self.forced_in and (aliased := solve(ordered, len(fixed), self.tol, rows).aliased).any():
            names = listing(f"'{design.names[fixed[j]]}'" for j in np.flatnonzero(aliased))
            raise LmpyError(f"linear dependency in force.in variable(s): the others determine {names}")
        lengths, rest = column_norms(ordered[:, len(fixed) : -1]), ordered[len(fixed) :, len(fixed) :]
        solution = solve(rest, len(free), self.tol, rows - len(fixed), lengths)
        if solution.rank == 0:
            raise LmpyError("regsubsets has no column to choose: each is forced, or determined by those forced in")
        found = best_subsets(solution, lengths, self.method, self.nvmax - len(self.forced_in), self.nbest, self.tol)
        return [sorted([*fixed, *(free[j] for j in subset)]) for subset in found]


@ieee
def fit_subsets(triangle: Array, subsets: Sequence[Sequence[int]], rows: int) -> tuple[Array, Array]:
    """A row of coefficients for each subset, with zero for the columns that it lacks; and its residuals' length."""
    coefficients, norms = np.zeros((len(subsets), triangle.shape[1] - 1)), np.zeros(len(subsets))
    for i, subset in enumerate(subsets):
        answer = lapack.dgels(triangle[:, subset], triangle[:, -1])[1]
        coefficients[i, subset] = answer[: len(subset)]
        norms[i] = norm(answer[len(subset) :]) if len(subset) < rows else 0
    return coefficients, norms
