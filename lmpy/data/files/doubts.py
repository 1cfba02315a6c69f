"""Warnings for a table that was read as R reads it, and is probably not what its author meant."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.grid import Grid, frame_of, row_index
from lmpy.data.labels import is_number
from lmpy.errors import warn

_MISSING_MARK = re.compile(r"[-.*?–—]+|(?i:n/?a|n\.a\.|null|none|missing)|#[A-Z0/]+[!?]?")
_THOUSANDS = re.compile(r"(?<=[0-9])[,.'’ ](?=[0-9]{3}(?![0-9]))")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計):?")


def checked_frame(grid: Grid, columns: list[Any], dialect: Dialect) -> pd.DataFrame:
    _warn_of_totals(grid, columns)
    for name, cells, column in zip(grid.names, grid.columns, columns, strict=True):
        if column.dtype.kind == "O" and dialect.warns_of_text:
            _warn_of_numbers_as_text(name, cells, dialect.na)
    return frame_of(grid.names, columns, row_index(grid.row_names, len(grid.lines)))


def _warn_of_totals(grid: Grid, columns: list[Any]) -> None:
    """A last row of sums would be one more observation, and one of great leverage."""
    numbers = [column for column in columns if column.dtype.kind in "if" and len(column) > 3]
    if not numbers:
        return
    last = [*(cells[-1] for cells in grid.columns), *(grid.row_names or [""])[-1:]]
    needed = 1 if any(map(_TOTAL.fullmatch, last)) else max(2, len(numbers) // 2 + 1)
    if sum(map(_ends_with_its_sum, numbers)) >= needed:
        warn(f"line {grid.lines[-1]} holds the sums of the rows above it, and is read as data; leave the last row out")


def _ends_with_its_sum(column: Any) -> bool:
    values = column if isinstance(column, np.ndarray) else column.to_numpy(float, na_value=np.nan)
    last = float(values[-1])
    # A sum is rarely as small as its parts, which settles most columns at a glance.
    if not 0 < abs(last) < np.inf or abs(last) <= abs(float(values[-2])):
        return False
    above = values[:-1][np.isfinite(values[:-1])]
    with np.errstate(all="ignore"):
        return bool(np.count_nonzero(above) > 2 and abs(above.sum(dtype=float) - last) <= 1e-6 * abs(last))


def _warn_of_numbers_as_text(name: str, cells: list[str], na: tuple[str, ...]) -> None:
    """With few distinct values, such a column would silently be fitted as a factor."""
    first = next((cell for cell in cells if cell and cell not in na and not _MISSING_MARK.fullmatch(cell)), "")
    if not is_number(_plain(first)):
        return
    odd = [cell for cell in dict.fromkeys(cells) if cell and cell not in na and not is_number(cell)]
    if odd and all(map(_MISSING_MARK.fullmatch, odd)):
        warn(f"column '{name}' is text only for its {odd[0]!r}; if that means NA, give {option('na', odd[0])}")
    elif odd and all(is_number(cell.replace(",", ".")) for cell in odd):
        warn(f"column '{name}' is text for the comma in {odd[0]!r}; for decimals, give {option('decimal', ',')}")
    elif odd and all(is_number(_plain(cell)) for cell in odd):
        warn(f"column '{name}' is text for its {odd[0]!r}; write plain numbers, such as -1200.5")


def _plain(cell: str) -> str:
    """The cell without full-width digits, a printer's minus, a decimal comma and the marks of thousands."""
    return _THOUSANDS.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-").replace(",", ".")
