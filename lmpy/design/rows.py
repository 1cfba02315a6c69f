"""A model frame and a design together: the design matrix, block by block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import Design
from lmpy.design.frame import Frame
from lmpy.design.survey import response_matrix
from lmpy.errors import LmpyError, listing
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.linalg.block import Block, dense_rows

# Rows are sorted into cells within windows of this many numbers, which bounds memory and keeps the sort in cache.
_WINDOW_ENTRIES = 1 << 20
_FEWEST_CELLS = 256
_KEPT_ENTRIES = 50_000


@dataclass(frozen=True, eq=False)
class Rows:
    frame: Frame
    design: Design
    #: The responses, each less the offset, as the rows of an array.
    responses: Array
    weights: Array | None

    @staticmethod
    def of(design: Design, frame: Frame) -> Rows:
        return Rows(frame, design, response_matrix(design.terms, frame), frame.weights)

    @staticmethod
    def without_response(design: Design, frame: Frame) -> Rows:
        return Rows(frame, design, np.empty((0, len(frame))), None)

    def for_response(self, column: int) -> Rows:
        return self if len(self.responses) == 1 else replace(self, responses=self.responses[column : column + 1])

    def blocks(self) -> Iterable[Block]:
        return self._kept_blocks if len(self.frame) * len(self.design.names) <= _KEPT_ENTRIES else self._make_blocks()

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
        codes = np.nan_to_num(value.data).astype(np.intp) if value.kind == "logical" else value.recoded(levels)
        if codes.min(initial=0) < 0 and len(strange := np.flatnonzero((codes < 0) & ~value.missing)):
            unseen = list(dict.fromkeys(value.take(strange).strings()))
            raise LmpyError(
                f"factor {column_label(variable)} has new level{'s' * (len(unseen) > 1)} {listing(unseen)}; "
                f"the fit knows {listing(levels)}"
            )
        return np.maximum(codes, 0).astype(np.min_scalar_type(len(levels)))

    @cached_property
    def _kept_blocks(self) -> list[Block]:
        """Small problems pass over their rows several times, and making blocks is most of their cost."""
        blocks = list(self._make_blocks())
        for block in blocks:
            block.data.flags.writeable = False
        return blocks

    def _make_blocks(self) -> Iterator[Block]:
        design, size = self.design, len(self.frame)
        lines = len(design.products) + len(self.responses)
        levels = {variable: self.levels(variable) for variable in design.factors}
        if not design.varying:
            step = dense_rows(lines)
            for start in range(0, size, step):
                yield self._block(slice(start, min(size, start + step)), np.empty(0, np.intp), np.empty((0, 0)))
            return
        step = max(dense_rows(lines), _WINDOW_ENTRIES // lines)
        most_cells = max(_FEWEST_CELLS, _WINDOW_ENTRIES // len(design.names))
        for start in range(0, size, step):
            order, starts = self._sorted_into_cells({key: codes[start : start + step] for key, codes in levels.items()})
            order += start
            bounds = np.append(starts, len(order))
            for first in range(0, len(starts), most_cells):
                edges = bounds[first : first + most_cells + 1]
                coding = design.cell_codes({key: codes[order[edges[:-1]]] for key, codes in levels.items()})
                yield self._block(order[edges[0] : edges[-1]], edges[:-1] - edges[0], coding)

    def _sorted_into_cells(self, levels: dict[Node, Array]) -> tuple[Array, Array]:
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
        return order, np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1]]))

    def _block(self, positions: Array | slice, starts: Array, coding: Array) -> Block:
        design, frame = self.design, self.frame
        rows = positions if frame.used is None else frame.used[positions]
        responses = self.responses[:, positions]
        data = np.empty((len(design.products) + len(responses), responses.shape[1]))
        data[len(design.products) :] = responses
        for line, columns in zip(data, self._product_columns, strict=False):
            line[:] = columns[0][rows] if columns else 1
            for column in columns[1:]:
                line *= column[rows]
        weights = None if self.weights is None else self.weights[positions]
        return Block(data, len(responses), weights, positions, design.source, design.varying, starts, coding)

    @cached_property
    def _product_columns(self) -> list[list[Array]]:
        def column(variable: Node, j: int) -> Array:
            data = self.frame.values[variable].data
            return data if data.ndim == 1 else data[:, j]

        return [[column(*each) for each in product] for product in self.design.products]
