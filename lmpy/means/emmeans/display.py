"""How emmeans prints a table: as many digits as its standard errors call for, and a block for each family."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.inference.grid import Grid
from lmpy.printing.numbers import (
    Printed,
    format_numbers,
    format_zapped,
    round_half_even,
    with_leeway,
    with_na,
    zapsmall,
)
from lmpy.printing.parts import BLANK, Column, GroupHeading, Part, Table
from lmpy.printing.text import display_width
from lmpy.settings import current

_LEAST_DIGITS = 3


def table_parts(
    grid: Grid, by: Sequence[str], numbers: Mapping[str, Array], margins: Mapping[str, Array], letters: Sequence[str]
) -> list[Part]:
    """Lay out a table of means or contrasts.

    `numbers` starts with the estimates, their errors and their df. `margins` say how far R's own values may be from
    some columns, which it computes roughly.
    """
    estimates, errors = list(numbers.values())[:2]
    errors = _three_digits(zapsmall(errors))
    digits = _digits(estimates, errors)
    missing = np.isnan(estimates)
    columns = [label_column(name, grid.column(name), digits) for name in grid.levels if name not in by]
    rounded = {"SE": errors, "df": numbers["df"].round(2)}
    for place, (name, values) in enumerate(numbers.items()):
        if name == "p.value":
            cells = p_value_cells(values)
        elif name in ("t.ratio", "z.ratio"):
            cells = statistic_cells(values, missing)
        else:
            cells = number_cells(values, rounded.get(name, values), digits)
        if place == 0:
            cells = [Printed("nonEst") if absent else cell for cell, absent in zip(cells, missing, strict=True)]
        if name in margins:
            cells = with_leeway(cells, [cell.noise for cell in cells], margins[name])
        columns.append(Column(name, cells))
    if letters:
        columns.append(Column(".group", [f" {each}" for each in letters], left=True))
    return family_tables(grid, by, columns, digits)


def family_tables(grid: Grid, by: Sequence[str], columns: Sequence[Column], digits: int) -> list[Part]:
    """The columns cut into a table for each family, under a heading whose numbers have these `digits`."""
    labels = {name: label_column(name, grid.column(name), digits).cells for name in by}
    columns = [_evened(column) for column in columns]
    parts: list[Part] = []
    # Families are printed in ascending order of numbers, whatever order `at` gave.
    keys = [grid.column(name).data for name in reversed(by)]
    for rows in sorted(grid.groups(by), key=lambda rows: [key[rows[0]] for key in keys]):
        if by:
            parts.append(GroupHeading({name: labels[name][rows[0]] for name in by}))
        own = [Column(column.label, [column.cells[row] for row in rows.tolist()], column.left) for column in columns]
        parts += [Table([""] * len(rows), own), BLANK]
    return parts


def number_cells(values: Array, rounded: Array, digits: int) -> list[Printed]:
    """Cells that show the `rounded` numbers, and keep the `values` at full precision."""
    shown = format_zapped(with_na(rounded), current().digits, digits)
    return [Printed(cell, value, cell.noise) for cell, value in zip(shown, values.tolist(), strict=True)]


def p_value_cells(values: Array) -> list[Printed]:
    return [
        Printed("NA" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}", exact)
        for p, exact in zip(zapsmall(values).tolist(), values.tolist(), strict=True)
    ]


@ieee
def _three_digits(errors: Array) -> Array:
    scales = 10 ** (2 - np.floor(np.log10(errors)))
    rounded = np.rint(errors * scales) / scales
    return np.where(np.isfinite(rounded), rounded, errors)


@ieee
def _digits(estimates: Array, errors: Array) -> int:
    """Count the digits that tell apart each estimate plus and minus two errors, unless those all but agree."""
    ratios = (np.abs(estimates) + 2 * errors) / (4 * errors)
    return max(_LEAST_DIGITS, int(np.log10(ratios[ratios < 2e8].max(initial=1)) + 2.01))


def label_column(name: str, value: Value, digits: int) -> Column:
    if value.kind in ("numeric", "integer"):
        return Column(name, format_zapped(value.numbers.tolist(), current().digits, digits))
    labels = [str(label) for label in value.strings()]
    if value.kind == "logical":
        labels = [label.rjust(max(map(len, labels))) for label in labels]
    return Column(name, labels, left=True)


def statistic_cells(values: Array, missing: Array) -> list[Printed]:
    """Format test statistics with three decimals, after rounding away what is tiny beside the largest."""
    rounded = round_half_even(zapsmall(values), 3)
    return [
        Printed(f"{shown + 0.0:.3f}", value) if math.isfinite(value) else format_numbers([None if absent else value])[0]
        for value, shown, absent in zip(values.tolist(), rounded.tolist(), missing.tolist(), strict=True)
    ]


def _evened(column: Column) -> Column:
    """Pad the heading, so that the column has the same width in every family's table."""
    fill = " " * (max(map(display_width, column.cells)) - display_width(column.label))
    return Column(column.label + fill if column.left else fill + column.label, column.cells, column.left)
