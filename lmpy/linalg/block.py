"""Some rows of a design matrix, stored compactly: factors are not expanded into their columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmpy.arrays import Array

_DENSE_ENTRIES = 1 << 17
_FEWEST_DENSE_ROWS = 4096


def dense_rows(width: int) -> int:
    """Return how many rows of this width to work on at once: few enough for the cache, but enough for LAPACK."""
    return max(_FEWEST_DENSE_ROWS, _DENSE_ENTRIES // max(width, 1))


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Rows of a design matrix, with their responses and weights.

    A *cell* is a set of rows that have the same levels of some factors. Each design column is a *product* of numeric
    variables (or all ones), times a *code*: the value of those factors' contrasts, which is constant within a cell. In
    `y ~ x * g` with a cell for each level of g, the only products are 1 and x, however many levels there are.

    The design entry for row i and column j is `data[source[j], i] * coding[cell of i, j]`.
    """

    #: A row of this array for each distinct product, and then one for each response.
    data: Array
    response_count: int
    weights: Array | None
    #: Where these rows stand among all rows.
    positions: Array | slice
    #: For each design column, the row of `data` that holds its product.
    source: Array
    #: How many products, at the top of `data`, are multiplied by codes that vary between cells. Each later product is a
    #: design column as it stands.
    varying: int
    #: The first row of each cell. It is empty if there are no cells.
    starts: Array
    #: The codes, with a row for each cell and a column for each design column.
    coding: Array
    #: Each row's cell, in place of `starts`, if the rows are not sorted by cell. Such a block can be multiplied by
    #: coefficients, but not reduced to a triangle.
    cells: Array | None = None

    @property
    def size(self) -> int:
        return int(self.data.shape[1])

    @property
    def products(self) -> Array:
        return self.data[: len(self.data) - self.response_count]

    @property
    def responses(self) -> Array:
        return self.data[len(self.data) - self.response_count :]

    def reweighted(self, response: Array, weights: Array) -> RowBlock:
        """Return the same rows with this one response and these weights. Writable data is overwritten."""
        if self.data.flags.writeable and self.response_count:
            data = self.data[: len(self.products) + 1]
            data[-1] = response
        else:
            data = np.concatenate([self.products, response[None]])
        return RowBlock(data, 1, weights, self.positions, self.source, self.varying, self.starts, self.coding)

    @property
    def origins(self) -> Array:
        """The row of `data` behind each design column, and then behind each response."""
        return np.concatenate([self.source, np.arange(len(self.products), len(self.data))])

    @cached_property
    def counts(self) -> Array:
        """The number of rows in each cell."""
        return np.append(self.starts[1:], self.size) - self.starts

    @cached_property
    def plain_columns(self) -> Array:
        """The design columns that are not multiplied by a code, in the order of their products."""
        return np.flatnonzero(self.source >= self.varying)

    def spread(self, by_cell: Array) -> Array:
        """Repeat each cell's value, along the last axis, for the rows of that cell."""
        return np.repeat(by_cell, self.counts, axis=-1) if self.cells is None else by_cell.take(self.cells, axis=-1)

    def sum_by_cell(self, by_row: Array) -> Array:
        """Add up the rows of each cell, along the last axis."""
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def times(self, coefficients: Array) -> Array:
        """Multiply the design matrix by a vector of coefficients."""
        plain = coefficients[self.plain_columns] if self.varying else coefficients
        # einsum avoids numpy's BLAS, whose threads would compete with scipy's (see products.py).
        result: Array = np.einsum("j,ji->i", plain, self.products[self.varying :])
        for product in range(self.varying):
            slopes = np.einsum("cj,j->c", self.coding, np.where(self.source == product, coefficients, 0))
            result += self.spread(slopes) * self.data[product]
        return result

    def dense(self) -> Iterator[tuple[slice, Array]]:
        """Yield slices of a few rows, each with those rows of the ordinary design matrix."""
        step = dense_rows(len(self.source))
        cells = self.spread(np.arange(len(self.coding))) if self.varying else self.starts
        for start in range(0, self.size, step):
            rows = slice(start, start + step)
            columns = (
                self.data[self.source, rows] * self.coding[cells[rows]].T if self.varying else self.products[:, rows]
            )
            yield rows, columns.T
