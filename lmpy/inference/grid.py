"""The reference grid: combinations of the predictors' values, at which a model is asked for its mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data.values import Value


def shifted(numbers: Value, step: float | Array) -> Value:
    """Numbers or times, each moved by a step."""
    return replace(numbers, kind="numeric" if numbers.kind == "integer" else numbers.kind, data=numbers.numbers + step)


@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's levels, and which of them each row has. A column without numbers is held at its first."""

    levels: Mapping[str, Value]
    numbers: Mapping[str, Array]
    size: int

    @staticmethod
    def crossing(levels: Mapping[str, Value], names: Sequence[str]) -> Grid:
        """All combinations of the named columns' levels. The first changes fastest."""
        numbers = {}
        size = 1
        rows = np.arange(np.prod([len(levels[name]) for name in names], dtype=np.int64))
        for name in names:
            numbers[name] = rows // size % len(levels[name])
            size *= len(levels[name])
        return Grid(levels, numbers, size)

    @staticmethod
    def stacked(grids: Sequence[Grid]) -> Grid:
        names = dict.fromkeys(name for grid in grids for name in grid.numbers)
        numbers = {name: np.concatenate([grid.level_numbers(name) for grid in grids]) for name in names}
        return Grid(grids[0].levels, numbers, sum(grid.size for grid in grids))

    def level_numbers(self, name: str) -> Array:
        return self.numbers[name] if name in self.numbers else np.zeros(self.size, np.intp)

    def column(self, name: str) -> Value:
        return self.levels[name].take(self.level_numbers(name))

    def labels(self, name: str) -> list[str]:
        """Each row's level of a column, as text."""
        return [str(label) for label in self.column(name).strings()]

    def take(self, rows: Array) -> Grid:
        return Grid(self.levels, {name: own[rows] for name, own in self.numbers.items()}, len(rows))

    def only(self, names: Sequence[str]) -> Grid:
        """These columns alone, in this order."""
        levels = {name: self.levels[name] for name in names}
        return Grid(levels, {name: self.level_numbers(name) for name in names}, self.size)

    def cells(self, names: Iterable[str]) -> Array:
        """Each row's place in the crossing of the named columns."""
        cells = np.zeros(self.size, np.int64)
        stride = 1
        for name in names:
            cells += stride * self.level_numbers(name)
            stride *= len(self.levels[name])
        return cells

    def groups(self, names: Iterable[str]) -> list[Array]:
        """The rows of each combination of the named columns that occurs."""
        cells = self.cells(names)
        order = np.argsort(cells, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)

    def newdata(self) -> dict[str, Any]:
        return {name: self.column(name).to_python() for name in self.levels}
