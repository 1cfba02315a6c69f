"""Columns of cells as numbers, logicals or text, by the rules of R's `type.convert`.

A table that R reads without a word, but probably not as its author meant, gets a warning here.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.frames import frame_of, with_missing
from lmpy.data.files.records import NumberCells, RawTable, TextCells
from lmpy.data.labels import is_number
from lmpy.errors import LmpyError, warn

_LOGICALS = {"TRUE": True, "T": True, "FALSE": False, "F": False}
# These three patterns match the cells of a column, joined by line ends.
_WHOLE_NUMBERS = re.compile(r"[-+0-9\n]*")
# Python's float() checks the rest, but would also take underscores and the digits of other scripts.
_NUMBERS = re.compile(r"(?:[-+0-9.,eE\n]++|(?i:nan|inf(?:inity)?))*+")
_MAY_BE_THOUSANDS = re.compile(r"(?:[-+]?(?:[1-9][0-9]{0,2}[.,][0-9]{3}|[0-9]{1,3})(?:\n|\Z))++")

_MISSING_MARK = re.compile(r"[-.*?–—]+|(?i:n/?a|n\.a\.|null|none|missing)|#[A-Z0/]+[!?]?")
_THOUSANDS_MARK = re.compile(r"(?<=[0-9])[,.'’ ](?=[0-9]{3}(?![0-9]))")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計):?")


def typed_column(cells: TextCells, na: Collection[str], marks: str = ".") -> Any:
    """The column as logicals, as numbers with one of the decimal `marks`, or else as text."""
    present = known_cells(cells.labels, na)
    if not present:
        return np.full(len(cells.codes), np.nan)
    if all(label in _LOGICALS for label in present):
        values: Array | None = np.array([_LOGICALS[label] for label in present])
    else:
        values = numbers_in(present, marks)
    if values is None:
        return text_column(cells, na)
    if len(present) == len(cells.labels):
        return values[cells.codes]
    missing = np.array([not label or label in na for label in cells.labels])
    spread = np.zeros(len(missing), values.dtype)
    spread[~missing] = values
    return with_missing(spread[cells.codes], missing[cells.codes])


def text_column(cells: TextCells, na: Collection[str]) -> Any:
    """The column in pandas' own type for text."""
    texts = cells.texts if set(na).isdisjoint(cells.texts) else [None if each in na else each for each in cells.texts]
    return pd.Index(texts).array.take(cells.codes)


def known_cells(cells: Sequence[str], na: Collection[str]) -> Sequence[str]:
    """The cells that are neither empty nor a mark for a missing value."""
    blanks = {"", *na}
    return cells if blanks.isdisjoint(cells) else [cell for cell in cells if cell not in blanks]


def numbers_in(cells: Sequence[str], marks: str) -> Array | None:
    """The cells as numbers, or None unless all of them are numbers with the same one of the decimal `marks`."""
    if not _NUMBERS.fullmatch(cells[0]) or not _NUMBERS.fullmatch(joined := "\n".join(cells)):
        return None
    found = [mark for mark in ".," if mark in joined]
    if len(found) > 1 or not set(found) <= set(marks):
        return None
    try:
        if not found and _WHOLE_NUMBERS.fullmatch(joined):
            # Whole numbers too long for this are IDs, which must stay distinct, and so stay text.
            return np.fromiter(map(int, cells), np.int64, len(cells))
        pointed = [cell.replace(",", ".") for cell in cells] if found == [","] else cells
        return np.fromiter(map(float, pointed), float, len(cells))
    except (ValueError, OverflowError):
        return None


def mark_in(numbers: Sequence[str]) -> tuple[str, bool]:
    """The mark that these numbers are written with, or ""; and whether it could be setting off thousands."""
    joined = "\n".join(numbers)
    return next((mark for mark in ".," if mark in joined), ""), _MAY_BE_THOUSANDS.fullmatch(joined) is not None


def refuse_thousands(table: RawTable, columns: list[Any], dialect: Dialect) -> None:
    """Where decimals have commas, 1.234 is over a thousand. The file's other numbers must show which is meant."""
    certain = {cells.mark for cells in table.columns if isinstance(cells, NumberCells) and cells.mark}
    doubts = []
    for name, cells, column in zip(table.names, table.columns, columns, strict=True):
        if isinstance(cells, TextCells) and column.dtype.kind == "f":
            mark, is_doubtful = mark_in(known_cells(cells.labels, dialect.missing))
            if mark and is_doubtful:
                doubts.append((name, cells, mark))
            elif mark:
                certain.add(mark)
    for name, cells, mark in doubts:
        # With nothing to go by, a comma is that of `read.csv2`, and a point that of `read.csv(sep = ";")`.
        if certain != {mark} and (certain or not (mark == "," or dialect.sep)):
            row = cells.rows_where(re.compile(re.escape(mark)).search)[0]
            raise LmpyError(
                f"column '{name}' has {cells[row]!r} in line {table.lines[row]}, where '{mark}' could mark decimals or "
                f"thousands. Give the decimal mark, as in {option('decimal', mark)}, or save it without thousands marks"
            )


def checked_frame(table: RawTable, columns: list[Any], dialect: Dialect) -> pd.DataFrame:
    """The frame of the typed `columns`, after warning of a row of totals and of numbers that were read as text."""
    _warn_of_totals(table, columns)
    for name, cells, column in zip(table.names, table.columns, columns, strict=True):
        if isinstance(cells, TextCells) and column.dtype.kind == "O" and dialect.warns_of_text:
            _warn_of_numbers_as_text(name, known_cells(cells.labels, dialect.missing))
    return frame_of(table.names, columns, table.index)


def _warn_of_totals(table: RawTable, columns: list[Any]) -> None:
    """A last row of sums would be one more observation, and one of great leverage."""
    numbers = [column for column in columns if column.dtype.kind in "if" and len(column) > 3]
    last_row = [str(table.index[-1]), *(cells[-1] for cells in table.columns if isinstance(cells, TextCells))]
    needed = 1 if any(map(_TOTAL.fullmatch, last_row)) else max(2, len(numbers) // 2 + 1)
    if sum(map(_ends_with_its_sum, numbers)) >= needed:
        warn(f"line {table.lines[-1]} holds the sums of the rows above it, and is read as data; leave the last row out")


def _ends_with_its_sum(column: Any) -> bool:
    values = column if isinstance(column, np.ndarray) else column.to_numpy(float, na_value=np.nan)
    last = float(values[-1])
    # A sum is rarely as small as its parts, which settles most columns at a glance.
    if not 0 < abs(last) < np.inf or abs(last) <= abs(float(values[-2])):
        return False
    above = values[:-1][np.isfinite(values[:-1])]
    with np.errstate(all="ignore"):
        return bool(abs(above.sum(dtype=float) - last) <= 1e-6 * abs(last) and np.count_nonzero(above) > 2)


def _warn_of_numbers_as_text(name: str, labels: Sequence[str]) -> None:
    """With few distinct values, such a column would silently be fitted as a factor."""
    first = islice((label for label in labels if not _MISSING_MARK.fullmatch(label)), 3)
    if not any(is_number(_plain(label)) for label in first):
        return
    odd = [label for label in labels if not is_number(label)]
    if odd and all(map(_MISSING_MARK.fullmatch, odd)):
        warn(f"column '{name}' is text only for its {odd[0]!r}; if that means NA, give {option('na', odd[0])}")
    elif odd and all(is_number(cell.replace(",", ".")) for cell in odd):
        warn(f"column '{name}' is text for the comma in {odd[0]!r}; for decimals, give {option('decimal', ',')}")
    elif odd and all(is_number(_plain(cell)) for cell in odd):
        warn(f"column '{name}' is text for its {odd[0]!r}; write plain numbers, such as -1200.5")
    # Whole numbers among words, or stored as text, are often labels. Numbers with decimals seldom are.
    elif 2 * sum("." in label and is_number(label) for label in labels) > len(labels):
        cause = f"for its {odd[0]!r}" if odd else "in the file"
        warn(f"column '{name}' has numbers, but is text {cause}; mend that, or write as.numeric({name})")


def _plain(cell: str) -> str:
    """The cell without full-width digits, other ways to write a minus, a decimal comma and the marks of thousands."""
    plain = _THOUSANDS_MARK.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-").replace(",", ".")
    return plain[1:-1] if plain.startswith("(") and plain.endswith(")") else plain.removesuffix("-")
