"""How a design is held in blocks: which factors sort the rows into cells, and what is left to multiply out.

Every column is a product of numbers times a code that is constant within a cell. A factor that makes no cells takes
part in the products, as the columns of its contrasts.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.design.variables import Codings, TermVariable
from lmpy.formula.tree import Node
from lmpy.linalg.triangle import LARGE_CELL

#: Some of a term's variables. Their columns cross, the first changing fastest, as in R and in patsy.
Subterm = tuple[TermVariable, ...]

#: Rows are sorted into cells within windows of this many numbers, which bounds memory and keeps the sort in cache.
WINDOW_ENTRIES = 1 << 20
# Measured nanoseconds: for a multiply-add in LAPACK, for a number that numpy moves, and for sorting a row.
_FLOP = 0.08
_MOVE = 2.5
_SORT = 40
# Sorting and asking patsy for codes, however few the rows.
_CELL_SETUP = 600_000
_CODE_SETUP = 10_000


@dataclass(frozen=True, eq=False)
class Arrangement:
    codings: Codings
    cell_factors: tuple[Node, ...]
    #: Where the products of each distinct piece stand in a block's data. The `varying` first ones meet a code.
    pieces: dict[Subterm, slice]
    products: int
    varying: int
    #: Where the codes of each distinct crossing of cell factors stand among patsy's columns.
    crossings: dict[Subterm, slice]
    #: Each design column's product, and its column of codes.
    source: Array
    code_column: Array

    def cell_codes(self, levels: Mapping[Node, Array]) -> Array:
        """Every column's code in each of some cells, given each cell factor's level there."""
        data = {
            f"f{i}": pd.Categorical.from_codes(levels[variable], self._level_numbers(variable), validate=False)
            for i, variable in enumerate(self.cell_factors)
        }
        (matrix,) = patsy.build_design_matrices([self._design_info()], data, patsy.NAAction("raise", NA_types=[]))
        return np.take(np.asarray(matrix), self.code_column, axis=1)

    def _level_numbers(self, variable: Node) -> pd.RangeIndex:
        return pd.RangeIndex(len(self.codings.factors[variable].levels))

    def _design_info(self) -> Any:
        """patsy's description of the crossings. It cannot be pickled, so it is made on use."""
        lookups = {variable: patsy.LookupFactor(f"f{i}") for i, variable in enumerate(self.cell_factors)}
        infos = {
            lookup: patsy.FactorInfo(lookup, "categorical", {}, categories=self._level_numbers(variable))
            for variable, lookup in lookups.items()
        }
        subterms = []
        for crossing, columns in self.crossings.items():
            matrices = {
                lookups[part.variable]: patsy.ContrastMatrix(self.codings.matrix(part), self.codings.suffixes(part))
                for part in crossing
            }
            subterms.append(patsy.SubtermInfo(list(matrices), matrices, columns.stop - columns.start))
        names = [f"c{j}" for j in range(sum(subterm.num_columns for subterm in subterms))]
        return patsy.DesignInfo(names, infos, OrderedDict([(patsy.Term(list(infos)), subterms)]))


def arranged(codings: Codings, terms: list[Subterm], cell_factors: tuple[Node, ...]) -> Arrangement:
    split = [_split(term, cell_factors) for term in terms]
    varying = dict.fromkeys(piece for piece, crossing in split if crossing)
    pieces = _placed(codings, varying | dict.fromkeys(piece for piece, _ in split))
    crossings = _placed(codings, dict.fromkeys([(), *(crossing for _, crossing in split)]))
    source: list[int] = []
    code_column: list[int] = []
    for term, (piece, crossing) in zip(terms, split, strict=True):
        source += _positions(codings, term, piece, pieces[piece].start)
        code_column += _positions(codings, term, crossing, crossings[crossing].start)
    return Arrangement(
        codings=codings,
        cell_factors=cell_factors,
        pieces=pieces,
        products=sum(map(codings.width, pieces)),
        varying=sum(map(codings.width, varying)),
        crossings=crossings,
        source=np.array(source, np.intp),
        code_column=np.array(code_column, np.intp),
    )


def cheapest_cell_factors(codings: Codings, terms: list[Subterm], width: int, rows: int) -> tuple[Node, ...]:
    """Of none, the factor with most levels, the two with most and so on, those that reduce these rows fastest."""
    best: tuple[Node, ...] = ()
    least = rows * width * (width * _FLOP + _MOVE)
    if least < _CELL_SETUP:
        return best
    by_size = sorted(codings.factors, key=lambda variable: -len(codings.factors[variable].levels))
    cells = 1
    for count, variable in enumerate(by_size, start=1):
        cells = min(rows, cells * len(codings.factors[variable].levels))
        split = [_split(term, by_size[:count]) for term in terms]
        varying = sum(map(codings.width, {piece for piece, crossing in split if crossing}))
        products = 1 + sum(map(codings.width, {piece for piece, _ in split}))
        has_large_cells = min(rows, WINDOW_ENTRIES // products) >= LARGE_CELL * cells
        moves = 1 if has_large_cells else 1 + 3 * varying
        for_a_row = _SORT + products * (products * _FLOP + _MOVE * moves)
        for_a_cell = varying * width * (2 * width * _FLOP + 3 * _MOVE)
        cost = _CELL_SETUP + width * _CODE_SETUP + rows * for_a_row + cells * for_a_cell
        if cost < least:
            best = tuple(by_size[:count])
            least = cost
        if cells == rows:
            break
    return best


def _split(term: Subterm, cell_factors: Collection[Node]) -> tuple[Subterm, Subterm]:
    """The parts that are multiplied out, and those that are coded by cell."""
    return (
        tuple(part for part in term if part.variable not in cell_factors),
        tuple(part for part in term if part.variable in cell_factors),
    )


def _placed(codings: Codings, pieces: Mapping[Subterm, None]) -> dict[Subterm, slice]:
    places = {}
    start = 0
    for piece in pieces:
        places[piece] = slice(start, start + codings.width(piece))
        start = places[piece].stop
    return places


def _positions(codings: Codings, term: Subterm, piece: Subterm, first: int) -> list[int]:
    """For each column of the term, which column of this piece of it goes into it."""
    positions = [first]
    stride = 1
    for part in term:
        count = len(codings.suffixes(part))
        if part in piece:
            positions = [position + j * stride for j in range(count) for position in positions]
            stride *= count
        else:
            positions *= count
    return positions
