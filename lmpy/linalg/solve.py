"""Least squares from a triangle, with R's rule for which columns are aliased."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.arrays import Array
from lmpy.linalg.triangle import column_norms, triangulated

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
    #: The design columns that are not aliased, in their own order.
    kept: Array
    #: Their triangle, and what it takes to express each aliased column and each response in its basis.
    triangle: Array
    aliased_effects: Array
    effects: Array
    #: A root of the residuals' cross products; of their sums of squares alone, for responses that were kept apart.
    remainder: Array

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def rss(self) -> float:
        """The last response's residual sum of squares."""
        return float(norm(self.remainder[:, -1]) ** 2)

    @cached_property
    def aliased(self) -> Array:
        mask = np.ones(self.rank + self.aliased_effects.shape[1], bool)
        mask[self.kept] = False
        return mask

    @cached_property
    def estimates(self) -> Array:
        """The first response's coefficients on the kept columns."""
        return solve_triangle(self.triangle, self.effects[:, 0])

    @cached_property
    def inverse(self) -> Array:
        inverse: Array = lapack.dtrtri(self.triangle)[0] if self.rank else self.triangle
        return inverse

    @property
    def design_effects(self) -> Array:
        """All the design's columns, in the basis that the responses' effects are in."""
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
        """The standard errors for a sigma of one: one over each kept column's distance from the others."""
        return column_norms(self.inverse.T)

    @cached_property
    def condition(self) -> float:
        """The largest ratio of a kept column's length to its distance from the others; it ignores their units."""
        return max([1.0, *(self.lengths * self.unit_errors).tolist()])

    def padded(self, values: Array, fill: float = np.nan) -> Array:
        """Values for the kept columns, with `fill` for the aliased ones."""
        return padded(values, self.aliased, fill)


def padded(values: Array, aliased: Array, fill: float = np.nan) -> Array:
    """Rows of `values` for the columns that are not `aliased`, with `fill` put in for those that are."""
    if len(values) == len(aliased):
        return np.array(values, float)
    full = np.full((len(aliased), *values.shape[1:]), fill, float)
    full[~aliased] = values
    return full


def stands_alone(distance: Any, least: Any) -> Any:
    """The rank rule: whether a column this far from the earlier ones is kept."""
    return (distance >= least) & (distance > 0)


def solve(triangle: Array, columns: int, tol: float, rows: int | None = None, lengths: Array | None = None) -> Solution:
    """Regress the later columns of a `triangle` on its first `columns`.

    Columns keep their order. One is aliased when less than `tol` of its length is left after the earlier
    kept ones are projected out. `rows` is how many the triangle stands for, which bounds the rank.
    `lengths` gives the columns' first lengths, if others are projected out already.
    """
    least = tol * (column_norms(triangle[:, :columns]) if lengths is None else lengths)
    most_rank = min(len(triangle), columns if rows is None else rows)
    checked = min(columns, most_rank)
    sound = stands_alone(np.abs(triangle.diagonal()[:checked]), least[:checked]).tolist()
    kept = list(range(checked if all(sound) else sound.index(False)))
    if len(kept) < len(sound):
        triangle = np.array(triangle, order="F")
        for start in range(len(kept), columns, _PANEL):
            _sift_panel(triangle, range(start, min(start + _PANEL, columns)), kept, least, most_rank)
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
    """The squared length of `departure`, measured against the covariance `restrictions @ root` times its transpose.

    With the inverse triangle for `root`, that is what the restrictions add to the residual sum of squares.
    """
    triangle = triangulated((restrictions @ root).T)
    return float(norm(solve_triangle(triangle, departure, transposed=True)) ** 2)


def _sift_panel(work: Array, panel: range, kept: list[int], least: Array, most_rank: int) -> None:
    """Keep or skip each column of the panel, then turn all later columns by its reflections at once."""
    first = len(kept)
    rows = slice(first, panel.stop)
    height = len(work[rows])
    reflectors = np.zeros((height, len(panel)), order="F")
    scales = []
    for j in panel:
        done = len(kept) - first
        rest = work[rows][done:, j : panel.stop]
        length = norm(rest[:, 0])
        if len(kept) == most_rank or not stands_alone(length, least[j]):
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
    """Rows of Q in the QR decomposition of the weighted design, from the same rows of the design."""
    kept = matrix if solution.rank == matrix.shape[1] else matrix[:, solution.kept]
    rows = np.multiply(kept, root_weights[:, None], order="F")
    return blas.dtrsm(1.0, solution.triangle, rows, side=1, overwrite_b=True) if rows.size else rows


def leverages(solution: Solution, orthonormal: Array) -> Array:
    hat: Array = np.einsum("ij,ij->i", orthonormal, orthonormal)
    if np.maximum.reduce(hat, initial=0) > 1 - 1e-8:
        hat[hat > 1 - min(1e-8, 2e-14 * solution.condition)] = 1
    return hat
