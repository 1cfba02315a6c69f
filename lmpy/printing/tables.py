"""R's ways of formatting a table of numbers: as a matrix, as coefficients, and as an analysis of variance."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.printing.numbers import (
    MaybeNumber,
    Printed,
    format_numbers,
    format_p_values,
    format_rounded,
    format_zapped,
    with_leeway,
)
from lmpy.printing.parts import Column, Legend, Part, Table
from lmpy.settings import current

Numbers = Sequence[MaybeNumber]

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


class Statistics(list[MaybeNumber]):
    """A column of test statistics, which R rounds to a few decimals."""


class PValues(list[MaybeNumber]):
    """A table's last column, which gets stars."""


class Differences(list[MaybeNumber]):
    """A column that R computes as differences of larger sums, so that it carries their rounding errors."""

    def __init__(self, values: Iterable[MaybeNumber], of: Iterable[float]) -> None:
        super().__init__(values)
        self.largest = max(of, default=0)


def reordered(column: Numbers, order: Iterable[int]) -> Numbers:
    """Put a column's rows in another order. It keeps its class, such as `PValues`, which decides its format."""
    rows = copy.copy(column) if isinstance(column, list) else list(column)
    rows[:] = [column[i] for i in order]
    return rows


def table_digits(fewer: int) -> int:
    """R prints its tables with a few digits fewer than `options(digits)`, but at least three."""
    return max(3, current().digits - fewer)


def stars(p_value: MaybeNumber) -> str:
    """Give R's significance mark for a p-value, or nothing."""
    return next((mark for bound, mark in _STARS if p_value is not None and p_value <= bound), "")


def matrix_table(frame: pd.DataFrame, digits: int | None = None, nan_rows: Array | None = None) -> Table:
    """Lay out a matrix as R prints it, with a format for each column. NaN prints as NA, except in `nan_rows`."""
    numbers = frame.to_numpy(float)
    missing = np.isnan(numbers) if nan_rows is None else np.isnan(numbers) & ~nan_rows[:, None]
    cells = numbers.astype(object)
    cells[missing] = None
    columns = zip(frame.columns, cells.T, strict=True)
    return Table(
        [str(label) for label in frame.index],
        [Column(str(label), format_numbers(values, digits)) for label, values in columns],
    )


def position_labels(count: int, pattern: str) -> list[str]:
    """Make R's labels for the rows ("[{},]") or columns ("[,{}]") of a matrix without names."""
    # R leaves room for one more row, so nine rows get labels as wide as ten do.
    width = len(pattern.format(count + pattern.endswith(",]")))
    return [label.rjust(width) for label in map(pattern.format, range(1, count + 1))]


def split_columns(cells: Sequence[str], count: int) -> list[Sequence[str]]:
    """Cut cells that were formatted together, column after column, into `count` columns."""
    height = len(cells) // count
    return [cells[i * height : (i + 1) * height] for i in range(count)]


def coefficient_table(
    rows: Sequence[str], columns: Mapping[str, Numbers], digits: int, signif_stars: bool | None = None
) -> list[Part]:
    """Lay out estimates, standard errors, a statistic and p-values, as R's `printCoefmat` sets them."""
    estimates, errors, statistics, _ = columns.values()
    cells = [*estimate_cells(digits, estimates, errors), format_rounded(statistics, statistic_digits(digits), digits)]
    return with_p_values(rows, columns, cells, digits, signif_stars, missing="NA")


def estimate_cells(digits: int, estimates: Numbers, errors: Numbers, *others: Numbers) -> list[Sequence[str]]:
    """Format the columns that are in the estimates' units together, with the decimals that the smallest needs."""
    together = [value for column in (estimates, errors, *others) for value in column]
    smallest = min((abs(value) for value in together if value and math.isfinite(value)), default=1)
    decimals = max(1, digits - 1 - math.floor(math.log10(smallest)))
    # Each coefficient has its own units, so only its standard error tells whether it is rounding noise.
    noises = [1e-9 * (error or 0) for error in errors] + [0] * (len(together) - len(errors))
    # Where the smallest is a power of ten, R's may fall just short of it, and be rounded to one more decimal first.
    margin = 0.5 * 10.0 ** -(decimals + 1) if abs(math.remainder(math.log10(smallest), 1)) < 1e-12 else 0
    texts = _without_false_zeros(format_rounded(together, decimals, digits), digits)
    # R does not pad NaN, so a column of nothing else is only as wide as its heading.
    texts = [Printed("NaN") if text.endswith("NaN") else text for text in texts]
    return split_columns(with_leeway(texts, noises, margin), 2 + len(others))


def anova_table(rows: Sequence[str], columns: Mapping[str, Numbers], digits: int) -> list[Part]:
    """Lay out sums of squares and their tests, as R prints an `anova` object."""
    cells: list[Sequence[str]] = []
    for values in columns.values():
        match values:
            case Statistics():
                cells.append(format_rounded(values, statistic_digits(digits), digits))
            case Differences(largest=largest):
                cells.append(with_leeway(format_zapped(values, digits, digits), 1e-12 * largest, 1e-14 * largest))
            case _ if not isinstance(values, PValues):
                cells.append(format_zapped(values, digits, digits))
    return with_p_values(rows, columns, cells, digits, None, missing="")


def statistic_digits(digits: int) -> int:
    """Give the digits that R shows of test statistics and p-values, in a table that has `digits` digits."""
    return max(1, min(5, digits - 1))


def _without_false_zeros(cells: list[Printed], digits: int) -> list[Printed]:
    """Show in full the numbers that rounding made look like zero."""
    hidden = {i: cell.value for i, cell in enumerate(cells) if cell.value != 0 and not cell.strip(" -0.e+")}
    if not hidden:
        return cells
    shown = dict(zip(hidden, format_numbers(hidden.values(), max(1, digits - 1)), strict=True))
    return [shown.get(i, cell) for i, cell in enumerate(cells)]


def with_p_values(
    rows: Sequence[str],
    columns: Mapping[str, Numbers],
    cells: list[Sequence[str]],
    digits: int,
    signif_stars: bool | None,
    missing: str,
) -> list[Part]:
    """Make the table, with any stars and their legend.

    `cells` has the formatted columns. If it is one short of `columns`, the last column holds p-values. A value that is
    None prints as `missing`.
    """
    p_values = list(columns.values())[-1] if len(cells) < len(columns) else []
    if len(cells) < len(columns):
        texts = zip(format_p_values(p_values, statistic_digits(digits)), p_values, strict=True)
        cells = [*cells, [Printed("NaN") if p is not None and math.isnan(p) else text for text, p in texts]]
    shown = [
        Column(label, [missing if value is None else cell for value, cell in zip(values, column, strict=True)])
        for (label, values), column in zip(columns.items(), cells, strict=True)
    ]
    wanted = current().show_signif_stars if signif_stars is None else signif_stars
    if wanted and any(p is not None and p < 0.1 for p in p_values):
        marks = Column("", [stars(p) for p in p_values], left=True, marks=True)
        return [Table(rows, [*shown, marks]), Legend()]
    return [Table(rows, shown)]
