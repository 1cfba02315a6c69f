"""Reduce weighted rows [X | y] to the triangle R of their QR decomposition.

The triangles of separate sets of rows merge into the triangle of all, so the rows never need to be in memory at once.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.arrays import Array
from lmpy.linalg.block import RowBlock

#: With more responses than this, the residuals' cross products are computed only on request, as they are costly.
MOST_JOINT_RESPONSES = 100
# Forming the Gram matrix X'X squares the condition number, so this bound costs at most three digits of sixteen.
_WELL_CONDITIONED = 30
_FEWEST_GRAM_ENTRIES = 40_000
#: From this many rows in a cell, it is quicker to reduce each cell by itself than all of them at once.
LARGE_CELL = 1000


def column_norms(matrix: Array) -> Array:
    """The columns' lengths. They are scaled first if their squares would overflow or underflow."""
    squares = np.add.reduce(matrix * matrix) if matrix.size < 1000 else np.einsum("ij,ij->j", matrix, matrix)
    sizes = squares.tolist() if len(squares) < 50 else [squares.min(), squares.max()]
    if not sizes or (min(sizes) > 1e-280 and sum(sizes) < 1e280):
        return np.sqrt(squares)
    largest = np.abs(matrix).max(axis=0, initial=0)
    scaled = matrix / np.where(largest > 0, largest, 1)
    norms: Array = largest * np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
    return norms


def fold(triangle: Array, rows: Array, pivots: int | None = None) -> Array:
    """Add `rows` to a `triangle`, and return the new triangle, which never has more rows than columns.

    `rows` is overwritten. With `pivots`, only that many leading columns are triangulated, and one last row holds the
    residual length of each other column.
    """
    width = triangle.shape[1]
    if len(rows) == 0 or width == 0:
        return triangle
    if len(triangle) == width and pivots is None:
        # The panel widths that measured fastest.
        panel = min(width, 4 if width <= 32 else 8 if width <= 160 else 16 if width <= 1000 else 32)
        return lapack.dtpqrt(0, panel, triangle, rows, overwrite_b=True)[0]
    if len(triangle):
        rows = _stacked([triangle, rows])
    if pivots is None:
        return _upper(_householder(rows)[0][:width])
    rest = rows[:, pivots:]
    if pivots:
        reflectors, panels = _householder(rows[:, :pivots])
        rest = lapack.dgemqrt(reflectors[:, : len(rows)], panels, rest, trans="T", overwrite_c=True)[0]
        rows = np.hstack([_upper(reflectors[:pivots]), rest[:pivots]])
    residual_lengths = np.concatenate([np.zeros(pivots), column_norms(rest[pivots:])])
    return np.vstack([rows[:pivots], residual_lengths]) if len(rest) > pivots else rows


def _householder(rows: Array) -> tuple[Array, Array]:
    return lapack.dgeqrt(min(32 if rows.shape[1] < 256 else 96, *rows.shape), rows, overwrite_a=True)[:2]


def _stacked(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts, out=np.empty((sum(map(len, parts)), parts[0].shape[1]), order="F"))


def _upper(matrix: Array) -> Array:
    if matrix.size < 2500:
        return np.where(_upper_mask(*matrix.shape), matrix, 0)
    upper = np.array(matrix, order="F")
    for column in range(len(upper) - 1):
        upper[column + 1 :, column] = 0
    return upper


@functools.lru_cache(maxsize=128)
def _upper_mask(rows: int, columns: int) -> Array:
    return ~np.tri(rows, columns, -1, bool)


def merge(first: Array, second: Array, pivots: int | None = None) -> Array:
    """Return the triangle of the rows behind two triangles, without changing either."""
    return fold(first, second.copy(order="F"), pivots)


def triangulated(matrix: Array) -> Array:
    """The triangle of one matrix."""
    return merge(np.empty((0, matrix.shape[1])), matrix)


def reduce_blocks(
    blocks: Iterable[RowBlock], width: int, shifts: Array | None = None, pivots: int | None = None
) -> Array:
    """Return the triangle of the blocks' weighted rows. Writable blocks are overwritten.

    `shifts` are constants to subtract from the columns. They must be zero for a column that is multiplied by a code.
    """
    triangle = np.empty((0, width))
    waiting: list[Array] = []
    tries_gram = pivots is None
    for block in blocks:
        data = weighted_data(block, shifts)
        if block.varying and pivots is None and block.size >= LARGE_CELL * len(block.starts):
            waiting += _triangles_of_cells(block, data)
        else:
            if block.varying:
                waiting += _rows_of_cells(block, data)
            rest = data[block.varying :].T
            if tries_gram and rest.size >= _FEWEST_GRAM_ENTRIES and len(rest) > 2 * rest.shape[1]:
                root = _root_of_gram(rest)
                # After one ill-conditioned block, the others are likely to be so too.
                rest, tries_gram = (rest, False) if root is None else (root, True)
            waiting.append(_in_design_columns(block, rest) if block.varying else rest)
        # Folding a few rows into a wide triangle costs nearly as much as folding many.
        if sum(map(len, waiting)) >= width + width // 2 or pivots is not None:
            triangle = fold(triangle, _stacked(waiting), pivots)
            waiting = []
    return fold(triangle, _stacked(waiting), pivots) if waiting else triangle


def weighted_data(block: RowBlock, shifts: Array | None = None) -> Array:
    """Return the block's data less its `shifts` and times the roots of its weights, in a writable array."""
    data = block.data
    roots = None if block.weights is None else np.sqrt(block.weights)
    if shifts is not None:
        data = data if data.flags.writeable else data.copy()
        shifted = np.flatnonzero(shifts)
        data[block.origins[shifted]] -= shifts[shifted, None]
    if not data.flags.writeable:
        return data.copy() if roots is None else data * roots
    if roots is not None:
        data *= roots
    return data


def _root_of_gram(rows: Array) -> Array | None:
    """Return the rows' triangle as the Cholesky factor of X'X, or None if that would be inaccurate.

    This is several times quicker than a QR decomposition.
    """
    gram = blas.dsyrk(1.0, rows, trans=1)
    squares = gram.diagonal().copy()
    if not (squares.min() > 1e-200 and squares.max() < 1e200):
        return None
    root, failed = lapack.dpotrf(gram, overwrite_a=True)
    if failed:
        return None
    inverse = lapack.dtrtri(root)[0]
    return root if (squares * np.einsum("ij,ij->i", inverse, inverse)).max() < _WELL_CONDITIONED**2 else None


def _triangles_of_cells(block: RowBlock, data: Array) -> Iterator[Array]:
    """Reduce each cell's products to a triangle, and expand that into the design's columns with the cell's codes."""
    for start, count, codes in zip(block.starts.tolist(), block.counts.tolist(), block.coding, strict=True):
        rows = data[:, start : start + count].T
        root = _root_of_gram(rows)
        reduced = (triangulated(rows) if root is None else root)[:, block.origins]
        reduced[:, : len(codes)] *= codes
        yield np.asfortranarray(reduced)


def _rows_of_cells(block: RowBlock, data: Array) -> Iterator[Array]:
    """Project each varying product out of `data` within every cell, and yield one design row for each cell.

    These rows, with what is then left in `data`, have the same cross products as the block's own rows.
    """
    for product in range(block.varying):
        rows = project_out(block, data, product)[block.origins].T
        rows[:, : len(block.source)] *= block.coding
        yield rows


def _in_design_columns(block: RowBlock, rest: Array) -> Array:
    """Place the plain products and the responses in their columns of [X | y], with zeros in the other columns."""
    rest = triangulated(rest) if len(rest) > rest.shape[1] else rest
    rows = np.zeros((len(rest), len(block.origins)), order="F")
    rows[:, block.origins >= block.varying] = rest
    return rows


def project_out(block: RowBlock, data: Array, product: int) -> Array:
    """Make one Gram-Schmidt step within every cell: project one product out of the later rows of `data`.

    Return that product's row of each cell's triangle, with a column for each cell.
    """
    largest = np.maximum.reduceat(np.abs(data[product]), block.starts)
    direction = data[product] / block.spread(np.where(largest > 0, largest, 1))
    length = np.sqrt(block.sum_by_cell(direction * direction))
    direction /= block.spread(np.where(length > 0, length, 1))
    rows = np.zeros((len(data), len(block.starts)))
    rows[product] = largest * length
    for later in range(product + 1, len(data)):
        rows[later] = block.sum_by_cell(data[later] * direction)
        along = block.spread(rows[later])
        along *= direction
        data[later] -= along
    return rows
