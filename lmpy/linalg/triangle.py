"""The triangle R of weighted rows [X | y] = QR. The triangles of separate rows merge into that of all."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.linalg.block import Block, dense_rows

# Measured: reducing a cell costs about this many times more per operation than LAPACK's QR does.
_CELL_COST = 30


def fold(triangle: Array, rows: Array) -> Array:
    """The triangle of `triangle` and `rows` together; it never has more rows than columns. `rows` is overwritten."""
    width = triangle.shape[1]
    if len(rows) == 0 or width == 0:
        return triangle
    if len(triangle) == width:
        # The panel widths that measured fastest.
        panel = min(width, 4 if width <= 32 else 8 if width <= 160 else 16 if width <= 1000 else 32)
        return lapack.dtpqrt(0, panel, triangle, rows, overwrite_b=True)[0]
    if len(triangle):
        stacked = np.empty((len(triangle) + len(rows), width), order="F")
        stacked[: len(triangle)], stacked[len(triangle) :] = triangle, rows
        rows = stacked
    return np.triu(lapack.dgeqrt(min(32 if width < 256 else 64, *rows.shape), rows, overwrite_a=True)[0][:width])


def merge(first: Array, second: Array) -> Array:
    return fold(first, second.copy(order="F"))


def triangulated(matrix: Array) -> Array:
    """The triangle of one matrix."""
    return merge(np.empty((0, matrix.shape[1])), matrix)


def reduce_blocks(blocks: Iterable[Block], width: int, shift: Array) -> Array:
    """The triangle of the blocks' rows, with `shift` taken off each line of their data.

    Blocks that are not read-only are overwritten.
    """
    triangle = np.empty((0, width))
    waiting: list[Array] = []
    shifted = np.flatnonzero(shift)
    for block in blocks:
        data = block.data if block.data.flags.writeable else block.data.copy()
        data[shifted] -= shift[shifted, None]
        if block.weights is not None:
            data *= np.sqrt(block.weights)
        for rows in _rows_to_fold(block, data):
            # Folding a few rows into a wide triangle costs nearly as much as folding many.
            waiting.append(rows)
            if sum(map(len, waiting)) >= width:
                triangle, waiting = fold(triangle, waiting[0] if len(waiting) == 1 else np.vstack(waiting)), []
    return fold(triangle, np.vstack(waiting)) if waiting else triangle


def _rows_to_fold(block: Block, data: Array) -> Iterable[Array]:
    """Rows that are an orthogonal transform of the block's weighted rows, and as few as is worth the work."""
    if not block.varying:
        yield data.T
        return
    columns = len(block.source)
    source = np.concatenate([block.source, np.arange(len(block.products), len(data))])
    shrinks = 2 * block.varying * len(block.starts) < block.size
    if not shrinks or _CELL_COST * block.varying * len(data) > columns**2 + 1000:
        step, cells = dense_rows(columns), block.spread(np.arange(len(block.starts)))
        for start in range(0, block.size, step):
            rows = data[source, start : start + step].T
            rows[:, :columns] *= block.coding[cells[start : start + step]]
            yield rows
        return
    for line in range(block.varying):
        rows = _project_out(block, data, line)[source].T
        rows[:, :columns] *= block.coding
        yield rows
    rest = triangulated(data[block.varying :].T)
    rows = np.zeros((len(rest), len(source)), order="F")
    rows[:, source >= block.varying] = rest
    yield rows


def _project_out(block: Block, data: Array, line: int) -> Array:
    """One Gram-Schmidt step within every cell: take `line` out of the later lines, and return one row a cell."""
    largest = np.maximum.reduceat(np.abs(data[line]), block.starts)
    direction = data[line] / block.spread(np.where(largest > 0, largest, 1))
    length = np.sqrt(block.by_cell(direction * direction))
    direction /= block.spread(np.where(length > 0, length, 1))
    rows = np.zeros((len(data), len(block.starts)))
    rows[line] = largest * length
    for later in range(line + 1, len(data)):
        rows[later] = block.by_cell(data[later] * direction)
        data[later] -= block.spread(rows[later]) * direction
    return rows
