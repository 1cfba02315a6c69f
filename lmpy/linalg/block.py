"""Some rows of a design matrix, held without multiplying out their factors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmpy.arrays import Array

_DENSE_ENTRIES = 1 << 17
_FEWEST_DENSE_ROWS = 4096


def dense_rows(width: int) -> int:
    """How many rows of this width to work on at once: few enough for the cache, enough for LAPACK."""
    return max(_FEWEST_DENSE_ROWS, _DENSE_ENTRIES // max(width, 1))


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Rows sorted into cells, within which every factor is constant.

    The design entry for row i and column j is `data[source[j], i] * coding[cell of i, j]`.
    """

    #: The distinct products of numbers and then the responses, each as a row of the array.
    data: Array
    responses: int
    weights: Array | None
    #: Where these rows stand among all rows.
    positions: Array | slice
    source: Array
    #: How many leading products meet a code. Each later one is a design column as it stands.
    varying: int
    #: The first row of each cell, and each cell's codes. There are none without factors.
    starts: Array
    coding: Array
    #: Each row's cell, in place of `starts`, where the rows are not sorted. Such a block cannot be reduced.
    cells: Array | None = None

    @property
    def size(self) -> int:
        return int(self.data.shape[1])

    @property
    def products(self) -> Array:
        return self.data[: len(self.data) - self.responses]

    @property
    def targets(self) -> Array:
        """The responses."""
        return self.data[len(self.data) - self.responses :]

    def reweighted(self, response: Array, weights: Array) -> RowBlock:
        """The same rows with this one response, under these weights. A block that is not read-only is used up."""
        if self.data.flags.writeable and self.responses:
            data = self.data[: len(self.products) + 1]
            data[-1] = response
        else:
            data = np.concatenate([self.products, response[None]])
        return RowBlock(data, 1, weights, self.positions, self.source, self.varying, self.starts, self.coding)

    @property
    def origins(self) -> Array:
        """Where each design column, and then each response, stands in `data`."""
        return np.concatenate([self.source, np.arange(len(self.products), len(self.data))])

    @cached_property
    def counts(self) -> Array:
        return np.append(self.starts[1:], self.size) - self.starts

    @cached_property
    def plain_columns(self) -> Array:
        """The design columns that no factor touches, in the order of their products."""
        return np.flatnonzero(self.source >= self.varying)

    def spread(self, by_cell: Array) -> Array:
        """Repeat each cell's value, along the last axis, for the rows of that cell."""
        return np.repeat(by_cell, self.counts, axis=-1) if self.cells is None else by_cell.take(self.cells, axis=-1)

    def by_cell(self, by_row: Array) -> Array:
        """Add up the rows of each cell, along the last axis."""
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def times(self, coefficients: Array) -> Array:
        """The design times a vector."""
        plain = coefficients[self.plain_columns] if self.varying else coefficients
        # einsum, because numpy's BLAS threads would wait on the cores that scipy's need next.
        result: Array = np.einsum("j,ji->i", plain, self.products[self.varying :])
        for product in range(self.varying):
            slopes = np.einsum("cj,j->c", self.coding, np.where(self.source == product, coefficients, 0))
            result += self.spread(slopes) * self.data[product]
        return result

    def dense(self) -> Iterator[tuple[slice, Array]]:
        """The design multiplied out, a few rows at a time, with each slice of rows."""
        step = dense_rows(len(self.source))
        cells = self.spread(np.arange(len(self.coding))) if self.varying else self.starts
        for start in range(0, self.size, step):
            rows = slice(start, start + step)
            columns = (
                self.data[self.source, rows] * self.coding[cells[rows]].T if self.varying else self.products[:, rows]
            )
            yield rows, columns.T
