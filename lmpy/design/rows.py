"""A model frame and a design together: the design matrix, block by block."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.design.arrangement import Arrangement
from lmpy.design.blocks import BlockMaker, BlockRows
from lmpy.design.coding import Design
from lmpy.design.frame import Frame, response_matrix
from lmpy.errors import LmpyError, listing
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.linalg.block import RowBlock
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES

# Blocks are cached if they hold no more than this many numbers in all.
_KEPT_ENTRIES = 50_000
# The same limit for an iterative fit, which passes over them many times.
_REPEATED_ENTRIES = 4_000_000


@dataclass(frozen=True, eq=False)
class Rows:
    """The design matrix, responses and weights of one frame. The matrix is built a block at a time, on demand."""

    frame: Frame
    design: Design
    #: The responses less the offset, with a row of the array for each response.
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
        """Return the same rows with a larger cache of blocks."""
        return self if self._entries <= self.kept_entries else replace(self, kept_entries=_REPEATED_ENTRIES)

    def blocks(self) -> Iterable[RowBlock]:
        """Return blocks that are sorted by cell, as reducing them to a triangle requires."""
        if self._entries <= self.kept_entries:
            return self._kept_blocks
        maker, order = self._kept_order if self.kept_entries == _REPEATED_ENTRIES else (self._maker(), None)
        return maker.for_reducing(order)

    def blocks_to_multiply(self) -> Iterable[RowBlock]:
        """Return blocks for computing a value for each row, which needs no sorting."""
        return self._kept_blocks if self._entries <= self.kept_entries else self._maker().for_multiplying()

    def blocks_of_groups(self, groups: Array) -> Iterator[tuple[Array, RowBlock]]:
        """Yield blocks whose cells are groups, each after the numbers of its groups. All factors are expanded."""
        return self._maker(self.design.arrangement(0)).by_group(groups)

    def dense(self) -> Iterator[tuple[Array | slice, Array]]:
        """Yield the positions of a few rows and those rows of the design matrix, in no set order."""
        for block in self.blocks_to_multiply():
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
        """Multiply the design matrix by a vector of coefficients."""
        product = np.empty(len(self.frame))
        for block in self.blocks_to_multiply():
            product[block.positions] = block.times(coefficients)
        return product

    def levels(self, variable: Node) -> Array:
        """Each row's level of one of the design's factors."""
        return level_codes(variable, self.frame[variable], self.design.factors[variable].levels)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _arrangement(self) -> Arrangement:
        # Reducing by cells would compute the cross products of all responses, so many responses get no cells.
        return self.design.arrangement(len(self.frame) if len(self.responses) <= MOST_JOINT_RESPONSES else 0)

    @cached_property
    def _entries(self) -> int:
        """About how many numbers the blocks hold in all."""
        arrangement = self._arrangement
        size = len(self.frame)
        cells = math.prod([len(self.design.factors[variable].levels) for variable in arrangement.cell_factors])
        return size * (arrangement.products + len(self.responses)) + min(size, cells) * len(self.design.names)

    @cached_property
    def _kept_blocks(self) -> list[RowBlock]:
        blocks = list(self._maker().for_reducing())
        for block in blocks:
            block.data.flags.writeable = False
        return blocks

    @cached_property
    def _kept_order(self) -> tuple[BlockMaker, list[BlockRows] | None]:
        """The sorted order of the rows, cached for many passes when the blocks are too large to cache.

        It is None if even the cells' codes are too large.
        """
        maker = self._maker()
        order = []
        code_count = 0
        for block_rows in maker.block_rows():
            if (code_count := code_count + block_rows.coding.size) > _REPEATED_ENTRIES:
                return maker, None
            order.append(block_rows)
        return maker, order

    def _maker(self, arrangement: Arrangement | None = None) -> BlockMaker:
        levels = {variable: self.levels(variable) for variable in self.design.factors}
        return BlockMaker(arrangement or self._arrangement, self.frame, levels, self.responses, self.weights)


def level_codes(variable: Node, value: Value, levels: tuple[str, ...]) -> Array:
    """Return each row's position among `levels`, matched by label.

    NA counts as the first level. An unknown label is refused.
    """
    codes = (value.data > 0).astype(np.intp) if value.kind == "logical" else value.recoded(levels)
    if codes.min(initial=0) < 0 and len(strange := np.flatnonzero((codes < 0) & ~value.missing)):
        unseen = list(dict.fromkeys(value.take(strange).strings()))
        raise LmpyError(
            f"factor {column_label(variable)} has new level{'s' * (len(unseen) > 1)} {listing(unseen)}; "
            f"the fit knows {listing(levels)}"
        )
    return np.maximum(codes, 0).astype(np.min_scalar_type(len(levels)))
