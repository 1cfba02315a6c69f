"""Solve least squares from a triangle, with R's rule for which columns are aliased; and find leverages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.arrays import Array
from lmpy.linalg.triangle import column_norms, triangulated

# Once a column is aliased, the rest are triangulated again in panels of this many columns.
_PANEL = 64


def norm(vector: Array) -> np.float64:
    """The Euclidean length, without overflow or underflow in the squares."""
    return np.float64(blas.dnrm2(vector) if len(vector) else 0)


def solve_triangle(triangle: Array, right: Array, transposed: bool = False) -> Array:
    if right.size == 0:
        return np.zeros(right.shape)
    solution: Array = lapack.dtrtrs(triangle, right, trans=int(transposed))[0]
    return solution


@dataclass(frozen=True)
class Solution:
    """A least-squares problem after its QR decomposition. Q is an orthonormal basis of the kept columns."""

    #: The design columns that are not aliased, in their own order.
    kept: Array
    #: The factor R of the kept columns.
    triangle: Array
    #: Q' times each aliased column.
    aliased_effects: Array
    #: Q' times each response, with a column for each response.
    effects: Array
    #: A matrix whose columns have the same cross products as the residuals. If the responses were too many to
    #: triangulate together, only the columns' lengths are right.
    remainder: Array

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def fitted_norm(self) -> np.float64:
        """The length of the first response's weighted fitted values."""
        return norm(self.effects[:, 0])

    @property
    def residual_norm(self) -> np.float64:
        """The length of the first response's weighted residuals."""
        return norm(self.remainder[:, 0])

    @property
    def rss(self) -> float:
        """The last response's residual sum of squares."""
        return float(norm(self.remainder[:, -1]) ** 2)

    @cached_property
    def aliased(self) -> Array:
        """Whether each design column is aliased."""
        mask = np.ones(self.rank + self.aliased_effects.shape[1], bool)
        mask[self.kept] = False
        return mask

    @cached_property
    def estimates(self) -> Array:
        """The first response's coefficients on the kept columns."""
        return solve_triangle(self.triangle, self.effects[:, 0])

    @cached_property
    def inverse(self) -> Array:
        """The inverse of the triangle, which is a square root of the inverse of X'X."""
        inverse: Array = lapack.dtrtri(self.triangle)[0] if self.rank else self.triangle
        return inverse

    @property
    def design_effects(self) -> Array:
        """Q' times every design column, whether kept or aliased."""
        effects = self.padded(self.triangle.T).T
        effects[:, self.aliased] = self.aliased_effects
        return effects

    @cached_property
    def aliasing(self) -> Array:
        """Each aliased column as a combination of the kept ones."""
        return solve_triangle(self.triangle, self.aliased_effects)

    @cached_property
    def lengths(self) -> Array:
        """The length of each kept column."""
        return column_norms(self.triangle)

    @cached_property
    def unit_errors(self) -> Array:
        """The standard errors if sigma were one. Each is one over its column's distance from the other columns."""
        return column_norms(self.inverse.T)

    @cached_property
    def condition(self) -> float:
        """The largest ratio of a column's length to its distance from the others.

        This condition number ignores units.
        """
        return max([1.0, *(self.lengths * self.unit_errors).tolist()])

    def padded(self, values: Array, fill: float = np.nan) -> Array:
        """Expand values for the kept columns to all columns, with `fill` for the aliased ones."""
        return padded(values, self.aliased, fill)


def padded(values: Array, aliased: Array, fill: float = np.nan) -> Array:
    """Insert a row of `fill` among `values` for each `aliased` column."""
    if len(values) == len(aliased):
        return np.array(values, float)
    full = np.full((len(aliased), *values.shape[1:]), fill, float)
    full[~aliased] = values
    return full


def stands_alone(distance: Any, least: Any) -> Any:
    """Apply the rank rule: a column is kept if its `distance` from the earlier columns is at least `least`."""
    return (distance >= least) & (distance > 0)


def solve(triangle: Array, columns: int, tol: float, rows: int | None = None, lengths: Array | None = None) -> Solution:
    """Regress the later columns of a `triangle` on its first `columns` columns.

    Columns keep their order. One is aliased when less than `tol` of its length is left after the earlier kept ones are
    projected out. `rows` is the number of observations behind the triangle, which bounds the rank. If other columns
    were projected out beforehand, `lengths` gives the lengths that these had before that.
    """
    least = tol * (column_norms(triangle[:, :columns]) if lengths is None else lengths)
    max_rank = min(len(triangle), columns if rows is None else rows)
    checked = min(columns, max_rank)
    is_independent = stands_alone(np.abs(triangle.diagonal()[:checked]), least[:checked]).tolist()
    kept = list(range(checked if all(is_independent) else is_independent.index(False)))
    if len(kept) < len(is_independent):
        triangle = np.array(triangle, order="F")
        for start in range(len(kept), columns, _PANEL):
            _triangulate_panel(triangle, range(start, min(start + _PANEL, columns)), kept, least, max_rank)
    rank = len(kept)
    top = triangle[: len(kept)]
    indices = np.array(kept, np.intp)
    aliased = np.delete(top[:, :columns], indices, axis=1) if rank < columns else top[:, :0]
    remainder = triangle[rank : rank if rank == rows else None, columns:]
    return Solution(
        indices,
        np.asfortranarray(top[:, indices] if rank < columns else top[:, :columns]),
        aliased,
        top[:, columns:],
        remainder,
    )


def regress(
    matrix: Array, predictors: Array, tol: float, rows: int | None = None, lengths: Array | None = None
) -> Solution:
    """Regress the last column of `matrix`, which may be rows or their triangle, on some of the others."""
    triangle = triangulated(matrix[:, np.append(predictors, -1).astype(np.intp)])
    return solve(triangle, len(predictors), tol, rows, lengths)


def departure_squares(root: Array, restrictions: Array, departure: Array) -> float:
    """Return d' V^-1 d, where d is the `departure` and V = (restrictions @ root)(restrictions @ root)'.

    If `root` is the inverse triangle, this is what the restrictions add to the residual sum of squares.
    """
    triangle = triangulated((restrictions @ root).T)
    return float(norm(solve_triangle(triangle, departure, transposed=True)) ** 2)


def _triangulate_panel(work: Array, panel: range, kept: list[int], least: Array, max_rank: int) -> None:
    """Triangulate some columns of `work` in place, skipping aliased ones and appending the others to `kept`.

    The panel's Householder reflections are then applied to all later columns at once.
    """
    first = len(kept)
    rows = slice(first, panel.stop)
    height = len(work[rows])
    reflectors = np.zeros((height, len(panel)), order="F")
    scales = []
    for j in panel:
        done = len(kept) - first
        rest = work[rows][done:, j : panel.stop]
        length = norm(rest[:, 0])
        if len(kept) == max_rank or not stands_alone(length, least[j]):
            rest[:, 0] = 0
            continue
        packed, (scale,), *_ = lapack.dgeqrf(rest[:, :1])
        reflector = np.concatenate([[1.0], packed[1:, 0]])
        rest -= np.outer(reflector, scale * np.einsum("i,ij->j", reflector, rest))
        rest[0, 0] = packed[0, 0]
        rest[1:, 0] = 0
        reflectors[done:, done] = reflector
        scales.append(scale)
        kept.append(j)
    if scales and panel.stop < work.shape[1]:
        later = work[rows, panel.stop :]
        size = _PANEL * (later.shape[1] + 2 * _PANEL)
        later[:] = lapack.dormqr("L", "T", reflectors[:, : len(scales)], np.array(scales), later, size)[0]


def orthonormal_rows(solution: Solution, matrix: Array, root_weights: Array) -> Array:
    """Convert rows of the design to the same rows of Q, in the QR decomposition of the weighted design."""
    kept = matrix if solution.rank == matrix.shape[1] else matrix[:, solution.kept]
    rows = np.multiply(kept, root_weights[:, None], order="F")
    return blas.dtrsm(1.0, solution.triangle, rows, side=1, overwrite_b=True) if rows.size else rows


def leverages(solution: Solution, orthonormal: Array) -> Array:
    """Return the hat values of these rows of Q. A value within rounding error of one becomes exactly one."""
    hat: Array = np.einsum("ij,ij->i", orthonormal, orthonormal)
    if np.maximum.reduce(hat, initial=0) > 1 - 1e-8:
        hat[hat > 1 - min(1e-8, 2e-14 * solution.condition)] = 1
    return hat
