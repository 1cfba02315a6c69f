"""Rows of the design in its orthonormal basis, and their leverages."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from lmpy.arrays import Array
from lmpy.linalg.solve import Solution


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
