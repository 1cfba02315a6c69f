"""A model frame and a design together: the design matrix, block by block."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.design.arrangement import Arrangement
from lmpy.design.coding import Design
from lmpy.design.frame import Frame
from lmpy.design.survey import response_matrix
from lmpy.design.variables import Part
from lmpy.errors import LmpyError, listing
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.linalg.block import Block, dense_rows
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES

# Rows are sorted into cells within windows of this many numbers, which bounds memory and keeps the sort in cache.
_WINDOW_ENTRIES = 1 << 20
# Blocks up to this many numbers in all are kept: always, and for a fit that passes over them again and again.
_KEPT_ENTRIES, _REPEATED_ENTRIES = 50_000, 4_000_000
_NO_CELLS = np.empty(0, np.intp), np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Rows:
    frame: Frame
    design: Design
    #: The responses, each less the offset, as the rows of an array.
    responses: Array
    weights: Array | None
    kept_entries: int = _KEPT_ENTRIES

    @staticmethod
    def of(design: Design, frame: Frame) -> Rows:
        return Rows(frame, design, response_matrix(design.terms, frame), frame.weights)

    @staticmethod
    def without_response(design: Design, frame: Frame) -> Rows:
        return Rows(frame, design, np.empty((0, len(frame))), None)

    def for_response(self, column: int) -> Rows:
        return self if len(self.responses) == 1 else replace(self, responses=self.responses[column : column + 1])

    def for_many_passes(self) -> Rows:
        return self if self._entries <= self.kept_entries else replace(self, kept_entries=_REPEATED_ENTRIES)

    def blocks(self) -> Iterable[Block]:
        return self._kept_blocks if self._entries <= self.kept_entries else self._make_blocks()

    def blocks_of_groups(self, groups: Array) -> Iterator[tuple[Array, Block]]:
        """Blocks that are multiplied out and whose cells are groups, with those groups' numbers."""
        levels = {variable: self.levels(variable) for variable in self.design.factors}
        arrangement, step = self.design.arrangement(0), dense_rows(len(self.design.names) + 1)
        order = np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")
        for start in range(0, len(order), step):
            positions = order[start : start + step]
            starts = np.flatnonzero(np.diff(groups[positions], prepend=-1))
            yield groups[positions[starts]], self._block(arrangement, positions, levels, starts, _NO_CELLS[1])

    def dense(self) -> Iterator[tuple[Array | slice, Array]]:
        """Rows of the design matrix, a few at a time and in no set order, with their positions."""
        for block in self.blocks():
            for rows, matrix in block.dense():
                if isinstance(block.positions, slice):
                    start = block.positions.start + rows.start
                    yield slice(start, start + len(matrix)), matrix
                else:
                    yield block.positions[rows], matrix

    def matrix(self) -> Array:
        """The whole design matrix."""
        whole = np.empty((len(self.frame), len(self.design.names)), order="F")
        for positions, matrix in self.dense():
            whole[positions] = matrix
        return whole

    def times(self, coefficients: Array) -> Array:
        product = np.empty(len(self.frame))
        for block in self.blocks():
            product[block.positions] = block.times(coefficients)
        return product

    def levels(self, variable: Node) -> Array:
        """Each row's level of a factor, matched to the design's levels by label. NA counts as the first."""
        value, levels = self.frame[variable], self.design.factors[variable].levels
        codes = (value.data > 0).astype(np.intp) if value.kind == "logical" else value.recoded(levels)
        if codes.min(initial=0) < 0 and len(strange := np.flatnonzero((codes < 0) & ~value.missing)):
            unseen = list(dict.fromkeys(value.take(strange).strings()))
            raise LmpyError(
                f"factor {column_label(variable)} has new level{'s' * (len(unseen) > 1)} {listing(unseen)}; "
                f"the fit knows {listing(levels)}"
            )
        return np.maximum(codes, 0).astype(np.min_scalar_type(len(levels)))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _arrangement(self) -> Arrangement:
        # Cells would triangulate the responses against each other.
        return self.design.arrangement(len(self.frame) if len(self.responses) <= MOST_JOINT_RESPONSES else 0)

    @property
    def _window_entries(self) -> int:
        """A window must fill its cells, or a wide triangle takes in the same ones again and again."""
        return max(_WINDOW_ENTRIES, len(self.design.names) ** 2)

    @cached_property
    def _entries(self) -> int:
        arrangement, size = self._arrangement, len(self.frame)
        cells = math.prod(len(self.design.factors[variable].levels) for variable in arrangement.cell_factors)
        return size * (arrangement.products + len(self.responses)) + min(size, cells) * len(self.design.names)

    @cached_property
    def _kept_blocks(self) -> list[Block]:
        blocks = list(self._make_blocks())
        for block in blocks:
            block.data.flags.writeable = False
        return blocks

    def _make_blocks(self) -> Iterator[Block]:
        arrangement, size = self._arrangement, len(self.frame)
        levels = {variable: self.levels(variable) for variable in self.design.factors}
        height = max(1, arrangement.products + len(self.responses))
        step = dense_rows(height)
        if not arrangement.cell_factors:
            for start in range(0, size, step):
                yield self._block(arrangement, slice(start, min(size, start + step)), levels, *_NO_CELLS)
            return
        window = max(step, self._window_entries // height)
        for start in range(0, size, window):
            yield from self._blocks_of_cells(slice(start, start + window), levels, 2 * step)

    def _blocks_of_cells(self, window: slice, levels: dict[Node, Array], most_rows: int) -> Iterator[Block]:
        arrangement = self._arrangement
        order, bounds = self._sorted_into_cells({each: levels[each][window] for each in arrangement.cell_factors})
        order += window.start
        most_cells = self._window_entries // len(self.design.names)
        for first in range(0, len(bounds) - 1, most_cells):
            edges = bounds[first : first + most_cells + 1]
            coding = arrangement.cell_codes(
                {each: levels[each][order[edges[:-1]]] for each in arrangement.cell_factors}
            )
            for start in range(edges[0], edges[-1], most_rows):
                stop = min(edges[-1], start + most_rows)
                cells = slice(np.searchsorted(edges, start, side="right") - 1, np.searchsorted(edges, stop))
                yield self._block(
                    arrangement, order[start:stop], levels, np.maximum(edges[cells] - start, 0), coding[cells]
                )

    def _sorted_into_cells(self, levels: dict[Node, Array]) -> tuple[Array, Array]:
        """The rows' order, and where in it each cell starts and the last ends."""
        cells: Array = np.zeros(1, np.int64)
        count = 1
        for variable, codes in levels.items():
            if count > 2**32:
                distinct, cells = np.unique(cells, return_inverse=True)
                count = len(distinct)
            level_count = len(self.design.factors[variable].levels)
            cells, count = cells * level_count + codes, count * level_count
        cells = cells.astype(np.min_scalar_type(count))
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        return order, np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1], [True]]))

    def _block(
        self,
        arrangement: Arrangement,
        positions: Array | slice,
        levels: dict[Node, Array],
        starts: Array,
        coding: Array,
    ) -> Block:
        frame = self.frame
        rows = positions if frame.used is None else frame.used[positions]
        responses = _columns_at(self.responses, positions)
        data = np.empty((arrangement.products + len(responses), responses.shape[1]))
        data[arrangement.products :] = responses

        def columns(part: Part) -> Array:
            if part.variable in levels:
                return arrangement.codings.matrix(part).T.take(levels[part.variable][positions], axis=1)
            numbers = frame.values[part.variable].data
            return numbers[rows][None] if numbers.ndim == 1 else _columns_at(numbers.T, rows)

        for piece, place in arrangement.pieces.items():
            if len(piece) < 2:
                data[place] = columns(piece[0]) if piece else 1
            else:
                data[place] = functools.reduce(_crossed, map(columns, piece))
        weights = None if self.weights is None else self.weights[positions]
        return Block(data, len(responses), weights, positions, arrangement.source, arrangement.varying, starts, coding)


def _columns_at(array: Array, positions: Array | slice) -> Array:
    if isinstance(positions, slice):
        return array[:, positions]
    return array.take(positions, axis=1) if array.flags.c_contiguous else array.T[positions].T


def _crossed(faster: Array, slower: Array) -> Array:
    return np.multiply(slower[:, None], faster[None], dtype=float).reshape(-1, faster.shape[1])
