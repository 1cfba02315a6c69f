"""Which cells of a reference grid exist, and how much each counts in an average."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing
from lmpy.fitting.predictors import MOST_CELLS, CellCounts, Predictor, Predictors, level_numbers, tallied
from lmpy.inference.grid import Grid

Weights = Literal["equal", "proportional", "cells"]

MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Layout:
    """The grid's columns, with the cells that the data had."""

    predictors: Predictors
    columns: Mapping[str, Predictor]
    #: The columns behind each term.
    terms: Sequence[Collection[str]]

    @cached_property
    def levels(self) -> dict[str, Value]:
        return {name: each.values for name, each in self.columns.items()}

    @cached_property
    def counted(self) -> list[str]:
        """The columns whose levels are those of cells in the data."""
        return [name for name, each in self.columns.items() if each.role in ("factor", "indicator")]

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """For each nested factor, those that it is nested in: by the formula, or by the way that its levels occur."""
        within = self._nested_in_data() | self._nested_in_formula()
        order = {name: i for i, name in enumerate(self.counted)}
        pairs = {(a, b) for a, b in within if (b, a) not in within or order[a] < order[b]}
        found = {a: [b for b in self.counted if (a, b) in pairs] for a in self.counted} if pairs else {}
        return {name: parents for name, parents in found.items() if parents}

    def _nested_in_data(self) -> set[tuple[str, str]]:
        pairs = set()
        for table in self.predictors.counts:
            numbers = {name: own for name, own in zip(table.names, table.cells.T, strict=True) if name in self.counted}
            for inner, outer in itertools.permutations(numbers, 2):
                home = np.zeros(len(self.predictors.columns[inner].values), np.intp)
                home[numbers[inner]] = numbers[outer]
                if (home[numbers[inner]] == numbers[outer]).all() and numbers[outer].any():
                    pairs.add((inner, outer))
        return pairs

    def _nested_in_formula(self) -> set[tuple[str, str]]:
        beside: dict[str, set[str]] = {}
        for term in self.terms:
            for name in set(term).intersection(self.counted):
                beside[name] = beside.get(name, set(self.counted)).intersection(term)
        return {(inner, outer) for inner, outers in beside.items() for outer in outers if inner not in beside[outer]}

    def with_parents(self, names: Collection[str]) -> list[str]:
        found = dict.fromkeys(names)
        while missing := [parent for name in found for parent in self.parents.get(name, ()) if parent not in found]:
            found |= dict.fromkeys(missing)
        return list(found)

    def with_nests(self, names: Sequence[str], by: Sequence[str]) -> tuple[list[str], list[str]]:
        """A nested factor means nothing without its parents, so they are shown too, and it comes first."""
        by = [*(name for name in self.with_parents(by) if name not in by), *by]
        nested = self.with_parents([name for name in names if name in self.parents])
        return [name for name in dict.fromkeys([*nested, *names]) if name not in by], by

    def inner_first(self, names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: name not in self.parents)

    def existing(self, grid: Grid) -> Grid:
        """Without the rows that put a nested level under a parent that it does not have."""
        for name in self.parents.keys() & grid.numbers.keys():
            grid = grid.take(np.flatnonzero(self.frequencies(grid, [name, *self.parents[name]], False) > 0))
        return grid

    def conditions(self, weights: Weights, shown: Collection[str]) -> list[str]:
        """The shown columns that the weights of the others depend on."""
        nests = {*self.parents, *itertools.chain(*self.parents.values())}
        return [
            name
            for name in self.counted
            if name in shown and weights != "equal" and (weights == "cells" or name in nests)
        ]

    def shares(self, grid: Grid, weights: Weights, shown: Collection[str]) -> Array:
        """Each row's share in the average over the columns that are not shown."""
        averaged, shares = [name for name in grid.numbers if name not in shown], np.ones(grid.size)
        by_count = [name for name in averaged if name in self.counted and weights != "equal"]
        if by_count:
            given = self.conditions(weights, shown)
            shares *= self.frequencies(grid, [*by_count, *given]) / self.frequencies(grid, given)
        for name in set(averaged).difference(by_count):
            if name in self.parents:
                family = grid.cells(self.parents[name])
                members = np.unique(grid.cells([name, *self.parents[name]])) // len(self.levels[name])
                shares /= np.bincount(members)[family]
            else:
                shares /= len(self.levels[name])
        return np.nan_to_num(shares)

    def frequencies(self, grid: Grid, names: Sequence[str], within_grid: bool = True) -> Array:
        """The weight of the data in each row's cell of the named columns, among the levels that the grid has."""
        if not self.counted:
            return np.ones(grid.size)
        cut = [name for name in self.counted if len(self.levels[name]) < len(self.predictors.columns[name].values)]
        needed = list(dict.fromkeys([*names, *(cut if within_grid else ())])) or self.counted[:1]
        table = self._table(needed)
        numbers = [
            level_numbers(self.predictors.columns[name].values, self.levels[name])[
                table.cells[:, table.names.index(name)]
            ]
            for name in needed
        ]
        kept = tallied(tuple(needed), numbers, table.weights)
        cells = Grid(self.levels, dict(zip(needed, kept.cells.T, strict=True)), len(kept.cells)).cells(names)
        wanted = grid.cells(names)
        return np.bincount(cells, kept.weights, wanted.max(initial=0) + 1)[wanted]

    def _table(self, names: Sequence[str]) -> CellCounts:
        for table in self.predictors.counts:
            if set(names) <= set(table.names):
                return table
        raise LmpyError(
            f"this average needs the joint counts of {listing(names)}, and a fit keeps those only while its factors "
            f"cross into at most {MOST_CELLS:,} cells; use weights='equal'"
        )
