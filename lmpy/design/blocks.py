"""Cut a model frame's rows into blocks: in their own order, sorted into cells, or sorted into groups."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, as_rows
from lmpy.design.arrangement import WINDOW_ENTRIES, Arrangement
from lmpy.design.frame import Frame
from lmpy.design.variables import TermVariable
from lmpy.formula.tree import Node
from lmpy.linalg.block import RowBlock, dense_rows

# With this many rows in each cell, the work for a cell is small beside that for its rows.
_ENOUGH_IN_CELL = 600
_NO_STARTS = np.empty(0, np.intp)
_NO_CODING = np.empty((0, 0))


class _VariableColumns(NamedTuple):
    """The columns of one variable, transposed: over all rows of the data, or for a factor over its levels."""

    columns: Array
    #: For a factor, the level of each row in use.
    levels: Array | None

    def at(self, positions: Array | slice, rows: Array | slice) -> Array:
        """Return the columns on some rows, given as `positions` among the rows in use and as `rows` of the data."""
        return _taken(self.columns, rows if self.levels is None else self.levels[positions])


class BlockRows(NamedTuple):
    """The positions of one block's rows, where each of its cells starts, and the cells' codes."""

    positions: Array | slice
    starts: Array = _NO_STARTS
    coding: Array = _NO_CODING


class BlockMaker:
    """Builds the row blocks of one model frame under one arrangement."""

    def __init__(
        self,
        arrangement: Arrangement,
        frame: Frame,
        levels: Mapping[Node, Array],
        responses: Array,
        weights: Array | None,
    ) -> None:
        self._arrangement = arrangement
        self._frame = frame
        self._responses = responses
        self._weights = weights
        self._cell_levels = {variable: levels[variable] for variable in arrangement.cell_factors}
        self._size = len(frame)
        self._height = arrangement.products + len(responses)

        def source(part: TermVariable) -> _VariableColumns:
            if part.variable in levels:
                return _VariableColumns(arrangement.codings.matrix(part).T, levels[part.variable])
            return _VariableColumns(as_rows(frame.values[part.variable].data), None)

        self._products = [(place, list(map(source, subterm))) for subterm, place in arrangement.product_rows.items()]

    def for_reducing(self, order: Iterable[BlockRows] | None = None) -> Iterator[RowBlock]:
        """Yield blocks that are sorted by cell. The `order` from an earlier pass saves sorting again."""
        return (self._block(*rows) for rows in (self.block_rows() if order is None else order))

    def block_rows(self) -> Iterator[BlockRows]:
        """Decide which rows go into each block."""
        if not self._cell_levels:
            yield from map(BlockRows, self._slices(dense_rows(self._height)))
            return
        window_rows = dense_rows(self._height)
        # Sorting within one block keeps the rows in the processor's cache. Many cells need a larger window to fill.
        if window_rows < _ENOUGH_IN_CELL * math.prod(self._arrangement.level_counts):
            window_rows = max(window_rows, self._window_entries // max(1, self._height))
        for window in self._slices(window_rows):
            yield from self._sorted_block_rows(window)

    def for_multiplying(self) -> Iterator[RowBlock]:
        """Yield blocks for computing Xb.

        They are left unsorted, which is quicker, if all cells' codes fit in one table.
        """
        coding = self._codes_of_every_cell
        if coding is None:
            yield from self.for_reducing()
            return
        for positions in self._slices(max(dense_rows(self._height), coding.size // 4)):
            yield self._block(positions, coding=coding, cells=self._cells(positions).astype(np.intp))

    def by_group(self, groups: Array) -> Iterator[tuple[Array, RowBlock]]:
        """Yield blocks whose cells are groups, each after the numbers of its groups."""
        order = np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")
        for some in self._slices(dense_rows(self._height)):
            starts = np.flatnonzero(np.diff(groups[order[some]], prepend=-1))
            yield groups[order[some][starts]], self._block(order[some], starts)

    @property
    def _codes_of_every_cell(self) -> Array | None:
        """A row of codes for each cell's number. None if there are no cells, or too many for one table."""
        counts = self._arrangement.level_counts
        if not counts or math.prod(counts) > min(self._size, self._most_cells):
            return None
        return self._arrangement.codes_of_every_cell

    def _codes_at(self, rows: Array, cells: Array) -> Array:
        """Return the codes of some cells, given one row of each and their numbers."""
        if (table := self._codes_of_every_cell) is not None:
            return table[cells]
        return self._arrangement.cell_codes({each: levels[rows] for each, levels in self._cell_levels.items()})

    @property
    def _window_entries(self) -> int:
        """How many numbers are sorted at once.

        A wide design needs a large window, or each cell would be folded into the triangle many times, a few rows at a
        time.
        """
        return max(WINDOW_ENTRIES, len(self._arrangement.source) ** 2)

    @property
    def _most_cells(self) -> int:
        return self._window_entries // len(self._arrangement.source)

    def _slices(self, length: int) -> Iterator[slice]:
        return (slice(start, min(self._size, start + length)) for start in range(0, self._size, length))

    def _cells(self, positions: slice) -> Array:
        """Return a number for each row's cell. The last factor changes fastest."""
        cells: Array = np.zeros(1, np.int64)
        count = 1
        for variable, levels in self._cell_levels.items():
            if count > 2**32:  # Renumber the cells that occur, before the numbers overflow.
                distinct, cells = np.unique(cells, return_inverse=True)
                count = len(distinct)
            level_count = len(self._arrangement.codings.factors[variable].levels)
            cells = cells * level_count + levels[positions]
            count = count * level_count
        return cells.astype(np.min_scalar_type(count))

    def _sorted_block_rows(self, window: slice) -> Iterator[BlockRows]:
        """Sort a window of rows by cell, and cut it into blocks with neither too many rows nor too many cells."""
        cells = self._cells(window)
        most_rows = dense_rows(self._height)
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        bounds = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1], [True]]))
        order += window.start
        for first in range(0, len(bounds) - 1, self._most_cells):
            edges = bounds[first : first + self._most_cells + 1]
            coding = self._codes_at(order[edges[:-1]], cells[edges[:-1]])
            for start in range(edges[0], edges[-1], most_rows):
                stop = min(edges[-1], start + most_rows)
                block_cells = slice(np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, stop))
                yield BlockRows(order[start:stop], np.maximum(edges[block_cells] - start, 0), coding[block_cells])

    def _block(
        self,
        positions: Array | slice,
        starts: Array = _NO_STARTS,
        coding: Array = _NO_CODING,
        cells: Array | None = None,
    ) -> RowBlock:
        arrangement = self._arrangement
        used = self._frame.used
        rows = positions if used is None else used[positions]
        responses = _taken(self._responses, positions)
        data = np.empty((self._height, responses.shape[1]))
        data[arrangement.products :] = responses
        for place, sources in self._products:
            if len(sources) < 2:
                data[place] = sources[0].at(positions, rows) if sources else 1
            else:
                data[place] = functools.reduce(_crossed, (source.at(positions, rows) for source in sources))
        weights = None if self._weights is None else self._weights[positions]
        source = arrangement.source
        varying = arrangement.varying
        return RowBlock(data, len(responses), weights, positions, source, varying, starts, coding, cells)


def _taken(array: Array, columns: Array | slice) -> Array:
    """Return `array[:, columns]`, by the quickest way for the array's layout."""
    if isinstance(columns, slice):
        return array[:, columns]
    if len(array) == 1:
        return array[0].take(columns)[None] if array.flags.c_contiguous else array[0][columns][None]
    # `take` would first copy the whole of a strided array.
    return array.take(columns, axis=1) if array.flags.c_contiguous or array.size < 10_000 else array.T[columns].T


def _crossed(faster: Array, slower: Array) -> Array:
    """Return the columns of the interaction of two variables. The first variable's columns change fastest."""
    return np.multiply(slower[:, None], faster[None], dtype=float).reshape(-1, faster.shape[1])
