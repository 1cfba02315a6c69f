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

# Blocks up to this many numbers in all are kept: always, and for a fit that passes over them again and again.
_KEPT_ENTRIES = 50_000
_REPEATED_ENTRIES = 4_000_000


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

    def blocks(self) -> Iterable[RowBlock]:
        """For reducing the rows: each cell's rows stand together."""
        if self._entries <= self.kept_entries:
            return self._kept_blocks
        maker, runs = self._kept_order if self.kept_entries == _REPEATED_ENTRIES else (self._maker(), None)
        return maker.for_reducing(runs)

    def blocks_to_multiply(self) -> Iterable[RowBlock]:
        """For a value in each row, which needs no sorting."""
        return self._kept_blocks if self._entries <= self.kept_entries else self._maker().for_multiplying()

    def blocks_of_groups(self, groups: Array) -> Iterator[tuple[Array, RowBlock]]:
        """Blocks that are multiplied out and whose cells are groups, with those groups' numbers."""
        return self._maker(self.design.arrangement(0)).by_group(groups)

    def dense(self) -> Iterator[tuple[Array | slice, Array]]:
        """Rows of the design matrix, a few at a time and in no set order, with their positions."""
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
        # Cells would triangulate the responses against each other.
        return self.design.arrangement(len(self.frame) if len(self.responses) <= MOST_JOINT_RESPONSES else 0)

    @cached_property
    def _entries(self) -> int:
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
        """Where the blocks are too large to keep for many passes, the rows' order is kept, unless the codes are too."""
        maker = self._maker()
        runs = []
        codes = 0
        for run in maker.runs():
            if (codes := codes + run.coding.size) > _REPEATED_ENTRIES:
                return maker, None
            runs.append(run)
        return maker, runs

    def _maker(self, arrangement: Arrangement | None = None) -> BlockMaker:
        levels = {variable: self.levels(variable) for variable in self.design.factors}
        return BlockMaker(arrangement or self._arrangement, self.frame, levels, self.responses, self.weights)


def level_codes(variable: Node, value: Value, levels: tuple[str, ...]) -> Array:
    """Each row's place among `levels`, matched by label. NA counts as the first, and any other label is refused."""
    codes = (value.data > 0).astype(np.intp) if value.kind == "logical" else value.recoded(levels)
    if codes.min(initial=0) < 0 and len(strange := np.flatnonzero((codes < 0) & ~value.missing)):
        unseen = list(dict.fromkeys(value.take(strange).strings()))
        raise LmpyError(
            f"factor {column_label(variable)} has new level{'s' * (len(unseen) > 1)} {listing(unseen)}; "
            f"the fit knows {listing(levels)}"
        )
    return np.maximum(codes, 0).astype(np.min_scalar_type(len(levels)))
