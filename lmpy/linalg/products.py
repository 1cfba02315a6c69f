"""Products of long arrays, without numpy's BLAS.

numpy and scipy each bring a BLAS, whose threads wait on the cores for a while after a call. Taking turns between
the two can make a loop twenty times slower, so all work on rows goes through scipy's.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from lmpy.arrays import Array

# Below this many numbers, numpy uses one thread, and is the quicker to call.
_THREADED = 10_000


def inner(first: Array, second: Array) -> np.float64:
    return first.dot(second) if len(first) < _THREADED else np.einsum("i,i", first, second)


def times(left: Array, right: Array) -> Array:
    """The product of two matrices."""
    if left.size + right.size < _THREADED or not (left.size and right.size):
        return left @ right
    # BLAS expects column-major arrays. A row-major one is passed as its transpose, which saves a copy.
    transpose_left = left.flags.c_contiguous
    transpose_right = right.flags.c_contiguous
    return blas.dgemm(
        1.0,
        left.T if transpose_left else left,
        right.T if transpose_right else right,
        trans_a=transpose_left,
        trans_b=transpose_right,
    )


def cross_products(rows: Array) -> Array:
    """X'X, exactly symmetric."""
    if rows.size < _THREADED:
        return rows.T @ rows
    upper = blas.dsyrk(1.0, rows.T) if rows.flags.c_contiguous else blas.dsyrk(1.0, rows, trans=1)
    return upper + np.triu(upper, 1).T
