"""Plan how a design is stored in row blocks: which factors sort the rows into cells, and which are expanded.

See `RowBlock` for the words cell, product and code. The *cell factors* define the cells, and supply the codes. Any
other factor is expanded into the columns of its contrasts, which enter the products like numeric variables.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.design.variables import Codings, TermVariable
from lmpy.formula.tree import Node
from lmpy.linalg.triangle import LARGE_CELL

#: Some or all of a term's variables. Its columns are all products of theirs, with the first variable changing fastest,
#: as in R and in patsy.
Subterm = tuple[TermVariable, ...]

#: Rows are sorted into cells within windows of this many numbers, which bounds memory and keeps the sort in cache.
WINDOW_ENTRIES = 1 << 20
# These costs are measured nanoseconds. This one is for a multiply-add in LAPACK.
_FLOP = 0.08
# For a number that numpy copies.
_MOVE = 2.5
# For sorting one row into its cell.
_SORT = 40
# For setting up the sort and patsy, however few the rows.
_CELL_SETUP = 600_000
# For asking patsy for one column's codes.
_CODE_SETUP = 10_000


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Where each design column's product and code are to be found, for one choice of cell factors."""

    codings: Codings
    cell_factors: tuple[Node, ...]
    #: The rows of a block's data that hold each subterm's products. Subterms here have no cell factor.
    product_rows: dict[Subterm, slice]
    #: The number of products.
    products: int
    #: How many of them, at the top, are multiplied by codes.
    varying: int
    #: The columns of patsy's matrix that hold the codes of each interaction of cell factors.
    crossings: dict[Subterm, slice]
    #: For each design column, the row of a block's data that holds its product.
    source: Array
    #: For each design column, the column of patsy's matrix that holds its codes.
    code_column: Array

    def cell_codes(self, levels: Mapping[Node, Array]) -> Array:
        """Return the codes of every design column in some cells, given each cell factor's level in each cell."""
        data = {
            f"f{i}": pd.Categorical.from_codes(levels[variable], self._level_numbers(variable), validate=False)
            for i, variable in enumerate(self.cell_factors)
        }
        (matrix,) = patsy.build_design_matrices([self._design_info()], data, patsy.NAAction("raise", NA_types=[]))
        return np.take(np.asarray(matrix), self.code_column, axis=1)

    @property
    def level_counts(self) -> list[int]:
        return [len(self.codings.factors[variable].levels) for variable in self.cell_factors]

    @cached_property
    def codes_of_every_cell(self) -> Array:
        """A row of codes for each combination of levels. The last factor changes fastest."""
        every_cell = np.indices(self.level_counts).reshape(len(self.cell_factors), -1)
        codes = self.cell_codes(dict(zip(self.cell_factors, every_cell, strict=True)))
        codes.flags.writeable = False
        return codes

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _level_numbers(self, variable: Node) -> pd.RangeIndex:
        return pd.RangeIndex(len(self.codings.factors[variable].levels))

    def _design_info(self) -> Any:
        """Describe the crossings to patsy. The description cannot be pickled, so it is not stored."""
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
    """Arrange the columns of these terms around these cell factors."""
    split = [_split(term, cell_factors) for term in terms]
    varying = dict.fromkeys(subterm for subterm, crossing in split if crossing)
    product_rows = _consecutive_slices(codings, varying | dict.fromkeys(subterm for subterm, _ in split))
    crossings = _consecutive_slices(codings, dict.fromkeys([(), *(crossing for _, crossing in split)]))
    source: list[int] = []
    code_column: list[int] = []
    for term, (subterm, crossing) in zip(terms, split, strict=True):
        source += _positions(codings, term, subterm, product_rows[subterm].start)
        code_column += _positions(codings, term, crossing, crossings[crossing].start)
    return Arrangement(
        codings=codings,
        cell_factors=cell_factors,
        product_rows=product_rows,
        products=sum(map(codings.width, product_rows)),
        varying=sum(map(codings.width, varying)),
        crossings=crossings,
        source=np.array(source, np.intp),
        code_column=np.array(code_column, np.intp),
    )


def cheapest_cell_factors(codings: Codings, terms: list[Subterm], width: int, rows: int) -> tuple[Node, ...]:
    """Choose the cell factors under which reducing the rows to a triangle is estimated to be fastest.

    The candidates are no factor, the factor with the most levels, the two with the most, and so on.
    """
    best: tuple[Node, ...] = ()
    least_cost = rows * width * (width * _FLOP + _MOVE)
    if least_cost < _CELL_SETUP:
        return best
    by_size = sorted(codings.factors, key=lambda variable: -len(codings.factors[variable].levels))
    cells = 1
    for count, variable in enumerate(by_size, start=1):
        cells = min(rows, cells * len(codings.factors[variable].levels))
        split = [_split(term, by_size[:count]) for term in terms]
        varying = sum(map(codings.width, {subterm for subterm, crossing in split if crossing}))
        products = 1 + sum(map(codings.width, {subterm for subterm, _ in split}))
        has_large_cells = min(rows, WINDOW_ENTRIES // products) >= LARGE_CELL * cells
        copies_per_number = 1 if has_large_cells else 1 + 3 * varying
        row_cost = _SORT + products * (products * _FLOP + _MOVE * copies_per_number)
        cell_cost = varying * width * (2 * width * _FLOP + 3 * _MOVE)
        cost = _CELL_SETUP + width * _CODE_SETUP + rows * row_cost + cells * cell_cost
        if cost < least_cost:
            best = tuple(by_size[:count])
            least_cost = cost
        if cells == rows:
            break
    return best


def _split(term: Subterm, cell_factors: Collection[Node]) -> tuple[Subterm, Subterm]:
    """Split a term into the variables that make its products, and its cell factors."""
    return (
        tuple(part for part in term if part.variable not in cell_factors),
        tuple(part for part in term if part.variable in cell_factors),
    )


def _consecutive_slices(codings: Codings, subterms: Mapping[Subterm, None]) -> dict[Subterm, slice]:
    """Lay the subterms' columns side by side, and return the slice that each takes."""
    places = {}
    start = 0
    for subterm in subterms:
        places[subterm] = slice(start, start + codings.width(subterm))
        start = places[subterm].stop
    return places


def _positions(codings: Codings, term: Subterm, subterm: Subterm, first: int) -> list[int]:
    """For each column of a term, return the column of this subterm that is a factor of it, counting from `first`."""
    positions = [first]
    stride = 1
    for part in term:
        count = len(codings.suffixes(part))
        if part in subterm:
            positions = [position + j * stride for j in range(count) for position in positions]
            stride *= count
        else:
            positions *= count
    return positions
