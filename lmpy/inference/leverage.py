"""Rows of the design in its orthonormal basis, and their leverages."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import Array
from lmpy.linalg.solve import Solution, solve_triangle


def orthonormal_rows(solution: Solution, matrix: Array, root_weights: Array) -> Array:
    """Rows of Q in the QR decomposition of the weighted design, from the same rows of the design."""
    return solve_triangle(solution.triangle, (matrix[:, solution.kept] * root_weights[:, None]).T, transposed=True).T


def leverages(solution: Solution, orthonormal: Array) -> Array:
    hat: Array = np.einsum("ij,ij->i", orthonormal, orthonormal)
    return np.where(hat > 1 - min(1e-8, 2e-14 * solution.condition), 1, hat)
