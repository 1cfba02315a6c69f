"""Columns of text as numbers, logicals or text, by the rules of R's `type.convert`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.grid import Grid
from lmpy.errors import LmpyError

_TRUTHS = {"TRUE": True, "T": True, "FALSE": False, "F": False}
_WHOLE = re.compile(r"[-+0-9\n]*")
# Python's float() checks the rest, but would also take underscores and the digits of other scripts.
_NUMBERS = re.compile(r"(?:[-+0-9.,eE\n]++|(?i:nan|inf(?:inity)?))*+")
_MAY_BE_THOUSANDS = re.compile(r"(?:[-+]?(?:[1-9][0-9]{0,2}[.,][0-9]{3}|[0-9]{1,3})(?:\n|\Z))++")


def typed_columns(grid: Grid, dialect: Dialect, either_mark: bool) -> list[Any]:
    """With `either_mark`, numbers may have decimal points or commas, unless the dialect says which."""
    marks = dialect.decimal or (".," if either_mark else ".")
    columns = [
        grid.numbers[j] if j in grid.numbers else typed(cells, dialect.na, marks)
        for j, cells in enumerate(grid.columns)
    ]
    if len(marks) > 1:
        _refuse_thousands(grid, columns, dialect)
    return columns


def typed(cells: list[str], na: Collection[str], marks: str = ".") -> Any:
    blanks = {"", *na}
    present = cells if blanks.isdisjoint(cells) else [cell for cell in cells if cell not in blanks]
    missing = None if present is cells else np.array([cell in blanks for cell in cells])
    if not present:
        return np.full(len(cells), np.nan)
    if present[0] in _TRUTHS and _TRUTHS.keys() >= set(present):
        return with_missing(np.array([_TRUTHS[cell] for cell in present]), missing)
    numbers = _numbers(present, marks)
    return text_column(cells, na) if numbers is None else with_missing(numbers, missing)


def text_column(cells: Sequence[str | None], na: Collection[str] = ()) -> Array:
    return np.array(cells if set(na).isdisjoint(cells) else [None if cell in na else cell for cell in cells], object)


def with_missing(present: Array, missing: Array | None) -> Any:
    if missing is None or not missing.any():
        return present
    values = np.full(len(missing), np.nan if present.dtype.kind == "f" else 0, present.dtype)
    values[~missing] = present
    if present.dtype.kind == "f":
        return values
    return (pd.arrays.BooleanArray if present.dtype.kind == "b" else pd.arrays.IntegerArray)(values, missing)


def _numbers(cells: list[str], marks: str) -> Array | None:
    if not _NUMBERS.fullmatch(cells[0]) or not _NUMBERS.fullmatch(joined := "\n".join(cells)):
        return None
    found = [mark for mark in ".," if mark in joined]
    if len(found) > 1 or not set(found) <= set(marks):
        return None
    try:
        if not found and _WHOLE.fullmatch(joined):
            # Whole numbers too long for this are IDs, which must stay distinct, and so stay text.
            return np.fromiter(map(int, cells), np.int64, len(cells))
        pointed = [cell.replace(",", ".") for cell in cells] if found == [","] else cells
        return np.fromiter(map(float, pointed), float, len(cells))
    except (ValueError, OverflowError):
        return None


def proven_marks(grid: Grid, columns: list[Any], dialect: Dialect) -> set[str]:
    """The marks that some number has where it cannot be setting off thousands."""
    return {mark for _, _, mark, doubtful in _marks_used(grid, columns, dialect) if not doubtful}


def _marks_used(grid: Grid, columns: list[Any], dialect: Dialect) -> Iterator[tuple[str, list[str], str, bool]]:
    for name, cells, column in zip(grid.names, grid.columns, columns, strict=True):
        if column.dtype.kind == "f":
            joined = "\n".join(cell for cell in cells if cell and cell not in dialect.na)
            for mark in (mark for mark in ".," if mark in joined):
                yield name, cells, mark, _MAY_BE_THOUSANDS.fullmatch(joined) is not None


def _refuse_thousands(grid: Grid, columns: list[Any], dialect: Dialect) -> None:
    """1.234 is a thousand and more where decimals have commas. The file's other numbers must tell which it is."""
    used = list(_marks_used(grid, columns, dialect))
    certain = {mark for _, _, mark, doubtful in used if not doubtful}
    for name, cells, mark, doubtful in used:
        # With nothing to go by, a comma is that of `read.csv2`, and a point that of `read.csv(sep = ";")`.
        if doubtful and certain != {mark} and (certain or not (mark == "," or dialect.sep)):
            row = next(row for row, cell in enumerate(cells) if mark in cell)
            raise LmpyError(
                f"column '{name}' has {cells[row]!r} in line {grid.lines[row]}, where '{mark}' could mark decimals or "
                f"thousands. Give the decimal mark, as in {option('decimal', mark)}, or save it without thousands marks"
            )
