"""The rows of a text file or a sheet as a table: which row is the header, and which column holds row names."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.files.dialect import NO_HEADER, Dialect, option
from lmpy.data.files.frames import row_index
from lmpy.data.labels import is_number
from lmpy.errors import LmpyError

_TITLE_ADVICE = f"If a title stands above the header, give its number of lines, as in {option('skip', 1)}"


@dataclass(frozen=True, eq=False)
class TextCells:
    """A column whose type is not yet known. Each distinct cell is kept, and later examined, only once."""

    #: For each row, the position of its cell in `labels`.
    codes: Array
    #: The cells in the order in which they first occur, without the spaces around them.
    labels: list[str]
    #: The same cells as a text column keeps them: spaces within quotes belong to the text.
    texts: list[str]

    def __getitem__(self, row: int) -> str:
        return self.labels[self.codes[row]]

    def rows_where(self, holds: Callable[[str], Any]) -> Array:
        """The rows whose cell passes a test."""
        return np.flatnonzero(np.array([bool(holds(label)) for label in self.labels])[self.codes])


@dataclass(frozen=True, eq=False)
class NumberCells:
    """A column that has been read as numbers, of which at least one is not missing."""

    values: Any
    #: The decimal mark that the cells have, or "" if they are whole numbers.
    mark: str


Cells = TextCells | NumberCells


class Records(ABC):
    """The rows of a file that are not blank, counted from 0."""

    #: The line of the file in which each row starts, counted from 1.
    lines: Array
    #: How many cells each row has.
    lengths: Array

    @abstractmethod
    def row(self, position: int) -> list[str]:
        """The cells of one row, without the spaces around them."""

    @abstractmethod
    def columns(self, first_row: int, width: int, unnamed: int) -> Sequence[Cells]:
        """The rows from `first_row` on, filled or cut to `width` cells.

        The first `unnamed` columns may hold row names, so they stay text unless they are plain whole numbers.
        """


@dataclass(frozen=True, eq=False)
class RawTable:
    """Named columns of cells, which have yet to be given their types."""

    names: list[str]
    columns: list[Cells]
    #: The line of the file in which each row starts.
    lines: Array
    index: pd.Index
    #: Where each column stands in the file, from 0.
    places: list[int]


def table_of(records: Records, dialect: Dialect, fills: bool = True) -> RawTable:
    """Find the header and the row names. With `fills`, a short row is filled with empty cells, as by `read.csv`."""
    first_row = int(dialect.header)
    if len(records.lines) <= first_row:
        raise LmpyError(f"it needs {'a header and ' if dialect.header else ''}at least one row of data")
    header = records.row(0) if dialect.header else [f"V{j + 1}" for j in range(records.lengths[0])]
    header_line = records.lines[0]
    lines = records.lines[first_row:]
    width = _width(records, first_row, len(header), fills)
    if width > len(header) + 1 or (width > len(header) == 1 and dialect.sep is None):
        raise LmpyError(
            f"{_mismatch(header, header_line, width, lines)}. {_TITLE_ADVICE}; if the separator is another, give it, "
            f"as in {option('sep', ';')}"
        )
    # `write.table` leaves the header one cell short, and starts each row with its name.
    padded = [""] * (width - len(header)) + header
    cells = records.columns(first_row, width, unnamed=padded.index(next(filter(None, padded), "")))
    places = [j for j, name in enumerate(padded) if _has_content(cells[j]) or (name and dialect.header)]
    names = [padded[j] for j in places]
    columns = [cells[j] for j in places]
    if dialect.header:
        _require_header(names, columns, lines, header_line)
    if names[0] or len(names) == 1:
        return RawTable(names, columns, lines, pd.RangeIndex(len(lines)), places)
    index = _row_names(columns[0])
    if width > len(header) and not index.is_unique:
        raise LmpyError(
            f"{_mismatch(header, header_line, width, lines)}, so the first cells should be row names, but duplicate "
            "'row.names' are not allowed"
        )
    return RawTable(names[1:], columns[1:], lines, index, places[1:])


def _width(records: Records, first_row: int, named: int, fills: bool) -> int:
    """The number of columns. Rows of other lengths are refused, unless filling or cutting them loses nothing."""
    lengths = records.lengths[first_row:]
    lines = records.lines[first_row:]

    def used(row: int) -> int:
        cells = records.row(first_row + row)
        return next((length for length in range(len(cells), 0, -1) if cells[length - 1]), 0)

    def widest_in_use(rows: Array) -> int:
        """Empty cells after the named ones come from a separator at the end of each line."""
        return next((length for length in map(used, rows.tolist()) if length > named), named)

    if lengths.min() == lengths.max() >= named:
        return named if lengths[0] == named else widest_in_use(np.arange(len(lengths)))
    usual = int(np.bincount(lengths).argmax())
    width = usual if usual == named + 1 and first_row else named
    if width * len(lines) > 10 * lengths.sum() + 10_000:
        raise LmpyError(f"its first line has {named} cells, and most others have {usual}. {_TITLE_ADVICE}")
    for row in np.flatnonzero(lengths != width).tolist():
        length = lengths[row]
        if used(row) > width if length > width else not (fills and named in (width, length)):
            advice = _TITLE_ADVICE if usual != width else "A cell that holds the separator must be in quotes"
            raise LmpyError(f"line {lines[row]} has {length} cells, where the first line has {named}. {advice}")
    width = widest_in_use(np.flatnonzero(lengths > named)) if width > named else width
    if width > named and named in lengths:
        raise LmpyError(
            f"line {lines[lengths == width][0]} has {width} cells, where the first line has {named}. A cell that holds "
            "the separator, as a decimal comma may, must be in quotes"
        )
    return width


def _mismatch(header: list[str], header_line: int, width: int, lines: Array) -> str:
    return f"line {header_line} has {len(header)} cell{'s' if header[1:] else ''}, and line {lines[0]} {width}"


def _has_content(cells: Cells) -> bool:
    return isinstance(cells, NumberCells) or any(cells.labels)


def _row_names(cells: Cells) -> pd.Index:
    if isinstance(cells, NumberCells):
        counts_rows = (cells.values == np.arange(len(cells.values)) + 1).all()
        return pd.RangeIndex(len(cells.values)) if counts_rows else pd.Index(list(map(str, cells.values.tolist())))
    return row_index(np.array(cells.labels, object)[cells.codes].tolist(), len(cells.codes))


def _require_header(names: list[str], columns: list[Cells], lines: Array, header_line: int) -> None:
    if "" in names[1:] and 2 * names.count("") >= len(names):
        raise LmpyError(f"line {header_line} leaves column {names.index('', 1) + 1} without a name. {_TITLE_ADVICE}")
    if all(is_number(name.replace(",", ".")) for name in names) and not all(map(str.isdigit, names)):
        raise LmpyError(f"line {header_line} holds numbers, not the names of columns: give {NO_HEADER}")
    texts = [(name, cells) for name, cells in zip(names, columns, strict=True) if isinstance(cells, TextCells)]
    # A column of numbers can hold its own name only if that is a number, such as a year.
    numbered = [name for name, cells in zip(names, columns, strict=True) if isinstance(cells, NumberCells)]
    if len(names) > 1 and texts and all(map(is_number, numbered)) and texts[-1][0] in texts[-1][1].labels:
        last_name, last_cells = texts[-1]
        for row in last_cells.rows_where(last_name.__eq__).tolist():
            if all(_holds(cells, row, name) for name, cells in zip(names, columns, strict=True)):
                raise LmpyError(f"it has its header again in line {lines[row]}; remove that line")


def _holds(cells: Cells, row: int, name: str) -> bool:
    if isinstance(cells, TextCells):
        return cells[row].lstrip("\ufeff") == name
    return not pd.isna(cells.values[row]) and cells.values[row] == float(name)
