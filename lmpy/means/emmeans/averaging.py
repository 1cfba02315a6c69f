"""Rows of the design, averaged over a reference grid that is never built.

A term's columns depend only on its own predictors, so each term is averaged over the small grid of those.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.design.response import total_offset
from lmpy.design.spec import Spec
from lmpy.errors import LmpyError, listing
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.predictors import OFFSET_ARGUMENT, columns_behind
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.inference.grid import Grid
from lmpy.means.emmeans.cells import MOST_ROWS, Layout, Weights

MOST_NUMBERS = 50_000_000


@dataclass(frozen=True)
class Trend:
    """A difference quotient in `column`, per unit of `variable`."""

    variable: Node
    column: str
    step: float


class _Part(NamedTuple):
    """Columns of [design | offsets], and the weighted rows to average them over, sorted by their shown cell."""

    columns: Array
    shown: list[str]
    grid: Grid
    shares: Array


def crossed(layout: Layout, names: Sequence[str], width: int = 1) -> Grid:
    """The cells of these columns that exist."""
    _require_room(math.prod(len(layout.levels[name]) for name in names), 1, names)
    grid = layout.existing(Grid.crossing(layout.levels, names))
    _require_room(grid.size, width, names)
    return grid


def _require_room(rows: int, width: int, names: Collection[str]) -> None:
    if rows > MOST_ROWS or rows * width > MOST_NUMBERS:
        raise LmpyError(
            f"the reference grid of {listing(names)} would have {rows:,} rows, which is too many to hold "
            f"(the limits are {MOST_ROWS:,} rows and {MOST_NUMBERS:,} numbers); show fewer, or choose levels with `at`"
        )


def averaged_design(
    spec: Spec, layout: Layout, table: Grid, weights: Weights, trend: Trend | None
) -> tuple[Array, Array]:
    """For each row of the table, its mean design row and offset; NaN where it has no cells to average."""
    parts = [
        _part(layout, table.numbers.keys(), weights, names, columns)
        for names, columns in _columns_by_predictors(spec, layout, trend).items()
    ]
    grid, width = Grid.stacked([part.grid for part in parts]), len(spec.design.names)
    _require_room(grid.size, width, grid.numbers)
    rows = _design(spec, grid) if trend is None else _slopes(spec, grid, trend)
    means, start = np.full((table.size, rows.shape[1]), np.nan), 0
    for part in (part for part in parts if part.grid.size):
        cells, firsts = np.unique(part.grid.cells(part.shown), return_index=True)
        sums = np.add.reduceat(rows[start : start + part.grid.size, part.columns] * part.shares[:, None], firsts)
        sums[np.abs(np.add.reduceat(part.shares, firsts) - 1) > 1e-9] = np.nan
        found = np.flatnonzero(np.isin(wanted := table.cells(part.shown), cells))
        means[np.ix_(found, part.columns)] = sums[np.searchsorted(cells, wanted[found])]
        start += part.grid.size
    return means[:, :width], means[:, width:].sum(axis=1)


def _columns_by_predictors(spec: Spec, layout: Layout, trend: Trend | None) -> dict[frozenset[str], list[int]]:
    """The columns of [design | offsets in the formula | offset argument], under the predictors that vary in them."""
    design, width = spec.design, len(spec.design.names)
    owners: list[tuple[Collection[str], Sequence[int]]] = [((), [0] if design.terms.intercept else [])]
    owners += [(names, design.columns_of(number).tolist()) for number, names in enumerate(layout.terms)]
    owners += [(columns_behind(spec, design.terms.offsets), [width]), ((OFFSET_ARGUMENT,), [width + 1])]
    varying = {name for name, levels in layout.levels.items() if len(levels) > 1} | layout.parents.keys()
    gathered: dict[frozenset[str], list[int]] = {}
    for names, columns in sorted(owners, key=lambda owner: -len(owner[0])):
        own = frozenset(layout.with_parents(varying.intersection([*names, *([trend.column] if trend else [])])))
        gathered.setdefault(next((other for other in gathered if own <= other), own), []).extend(columns)
    return gathered


def _part(
    layout: Layout, shown: Collection[str], weights: Weights, names: Collection[str], columns: list[int]
) -> _Part:
    averaged = [name for name in layout.levels if name in names and name not in shown]
    given = layout.conditions(weights, shown) if set(averaged) & set(layout.counted) else []
    kept = [name for name in shown if name in names or name in given]
    grid = crossed(layout, [*averaged, *kept])
    shares = layout.shares(grid, weights, shown)
    rows = np.flatnonzero(shares)
    return _Part(np.array(columns), kept, grid.take(rows), shares[rows])


def _design(spec: Spec, grid: Grid) -> Array:
    """The design's rows, followed by the offsets of the formula and of the argument."""
    spec = replace(spec, offset=None)
    rows = spec.rows(spec.scope(grid.newdata() or {"": np.zeros(grid.size)}))
    for variable, value in rows.frame.values.items():
        if value.missing.any() or np.isinf(value.data).any():
            raise LmpyError(f"'{column_label(variable)}' is NA or infinite in the reference grid; set it with `at`")
    offsets = np.zeros((grid.size, 2))
    if (in_formula := total_offset(spec.design.terms, rows.frame)) is not None:
        offsets[:, 0] = in_formula
    if OFFSET_ARGUMENT in grid.levels:
        offsets[:, 1] = grid.column(OFFSET_ARGUMENT).numbers
    return np.hstack([rows.matrix(), offsets])


def _slopes(spec: Spec, grid: Grid, trend: Trend) -> Array:
    levels = grid.levels[trend.column]
    kind = "numeric" if levels.kind == "integer" else levels.kind
    moved = replace(levels, kind=kind, data=levels.numbers + trend.step)
    further = replace(grid, levels={**grid.levels, trend.column: moved})
    start, end = (
        Evaluator(replace(spec, offset=None).scope(each.newdata()), spec.learned).value(trend.variable)
        for each in (grid, further)
    )
    if start.width > 1 or start.is_categorical or not (np.abs(end.numbers - start.numbers) > 0).all():
        raise LmpyError(f"'var' must be one number that changes with '{trend.column}' all over the reference grid")
    slopes = (_design(spec, further) - _design(spec, grid)) / (end.flat.numbers - start.flat.numbers)[:, None]
    slopes[:, -2:] = 0  # As in R, a trend leaves out the offsets.
    return np.asarray(slopes)
