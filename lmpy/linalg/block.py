"""Some rows of a design matrix, held without multiplying out their factors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmpy.arrays import Array

_DENSE_ENTRIES = 1 << 17
_FEWEST_DENSE_ROWS = 4096


def dense_rows(width: int) -> int:
    """How many rows of this width to work on at once: few enough for the cache, enough for LAPACK."""
    return max(_FEWEST_DENSE_ROWS, _DENSE_ENTRIES // max(width, 1))


@dataclass(frozen=True)
class Block:
    """Rows sorted into cells, within which every factor is constant.

    The design entry for row i and column j is `data[source[j], i] * coding[cell of i, j]`.
    """

    #: One line for each distinct product of numeric variables, then one for each response.
    data: Array
    responses: int
    weights: Array | None
    #: Where these rows stand among all rows.
    positions: Array | slice
    source: Array
    #: How many leading lines of `data` meet a factor. Each later one is a design column as it stands.
    varying: int
    #: The first row of each cell, and each cell's codes. There are none without factors.
    starts: Array
    coding: Array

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

    def reweighted(self, response: Array, weights: Array) -> Block:
        """The same rows with this one response, under these weights."""
        return replace(self, data=np.vstack([self.products, response]), responses=1, weights=weights)

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts, append=self.size)

    @cached_property
    def plain_columns(self) -> Array:
        """The design columns that no factor touches, in the order of their lines."""
        return np.flatnonzero(self.source >= self.varying)

    def spread(self, by_cell: Array) -> Array:
        """Repeat each cell's value, along the last axis, for the rows of that cell."""
        return np.repeat(by_cell, self.counts, axis=-1)

    def by_cell(self, by_row: Array) -> Array:
        """Add up the rows of each cell, along the last axis."""
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def times(self, coefficients: Array) -> Array:
        """The design times a vector."""
        # einsum, because threaded BLAS is slower than one core on such a narrow product.
        result: Array = np.einsum("j,ji->i", coefficients[self.plain_columns], self.products[self.varying :])
        for line in range(self.varying):
            columns = self.source == line
            slopes = np.einsum("cj,j->c", self.coding[:, columns], coefficients[columns])
            result += self.spread(slopes) * self.data[line]
        return result

    def dense(self) -> Iterator[tuple[slice, Array]]:
        """The design multiplied out, a few rows at a time, with each slice of rows."""
        step = dense_rows(len(self.source))
        cells = self.spread(np.arange(len(self.starts))) if self.varying else self.starts
        for start in range(0, self.size, step):
            rows = slice(start, start + step)
            lines = (
                self.data[self.source, rows] * self.coding[cells[rows]].T if self.varying else self.products[:, rows]
            )
            yield rows, lines.T
