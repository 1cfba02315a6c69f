"""Rows of cells as a table: its header, row names and columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.files.dialect import NO_HEADER, Dialect, option
from lmpy.data.labels import is_number
from lmpy.errors import LmpyError

#: The number of a row's line in the file, and its cells.
Row = tuple[int, list[str]]

#: Stands at both ends of a cell whose outer spaces are within quotes, and so are part of it. No text file has it.
GUARD = "\0"

_TITLE_ADVICE = f"If a title stands above the header, give its number of lines, as in {option('skip', 1)}"


@dataclass(frozen=True)
class Grid:
    names: list[str]
    #: Each column's cells, without the spaces around them.
    columns: list[list[str]]
    lines: Sequence[int]
    row_names: list[str] | None
    #: Where each column stands in the file, from 0.
    places: list[int]
    #: The columns that are read already. Of these, `columns` holds only the first cells.
    numbers: dict[int, Any] = field(default_factory=dict)


def frame_of(names: Sequence[str], columns: Sequence[Any], index: pd.Index) -> pd.DataFrame:
    """A frame whose names may repeat."""
    if len(set(names)) == len(names):
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index)
    return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)


def row_index(names: Sequence[Any] | None, size: int) -> pd.Index:
    """R's row names. Its own 1, 2, 3 are pandas' default index, which prints as they do."""
    if names is None or all(str(name) == str(number) for number, name in enumerate(names, 1)):
        return pd.RangeIndex(size)
    return pd.Index(names)


def table_of(rows: Iterable[Row], dialect: Dialect, fills: bool = True) -> Grid:
    """With `fills`, a row that ends early is filled with empty cells, as by `read.csv`."""
    # One flat list, since a list for each row would keep the garbage collector busy.
    cells: list[str] = []
    lines, lengths = [], []
    for line, row in rows:
        if row and (row[0].strip() or "".join(row).strip()):
            cells += map(str.strip, row)
            lines.append(line)
            lengths.append(len(row))
    if len(lines) <= dialect.header:
        raise LmpyError(f"it needs {'a header and ' if dialect.header else ''}at least one row of data")
    if dialect.header:
        header = [name.replace(GUARD, "").strip() for name in cells[: lengths[0]]]
        del cells[: lengths[0]], lengths[0]
        header_line = lines.pop(0)
    else:
        header, header_line = [f"V{j + 1}" for j in range(lengths[0])], lines[0]
    width = max(len(header), *lengths)
    if min(lengths) < width:
        cells = _evened(cells, lengths, lines, len(header), dialect.header, fills)
        width = len(cells) // len(lines)
    columns = [cells[j::width] for j in range(width)]
    # A separator at the end of each line.
    while len(columns) > len(header) and not any(columns[-1]):
        columns.pop()
    if len(columns) > len(header):
        _require_row_names(header, columns, lines, header_line, dialect)
        header = ["", *header]
    places = [j for j, name in enumerate(header) if any(columns[j]) or (name and dialect.header)]
    names, columns = [header[j] for j in places], [columns[j] for j in places]
    if dialect.header:
        _require_header(names, columns, lines, header_line)
    if names[0] == "" and len(names) > 1:
        return Grid(names[1:], columns[1:], lines, columns[0], places[1:])
    return Grid(names, columns, lines, None, places)


def _evened(
    cells: list[str], lengths: list[int], lines: list[int], named: int, has_header: bool, fills: bool
) -> list[str]:
    """Rows of unequal length, filled or cut to that of the first line, if that loses nothing."""
    even: list[str] = []
    usual = int(np.bincount(lengths).argmax())
    width = usual if usual == named + 1 and has_header else named
    if width * len(lines) > 10 * len(cells) + 10_000:
        raise LmpyError(f"its first line has {named} cells, and most others have {usual}. {_TITLE_ADVICE}")
    start = 0
    for line, length in zip(lines, lengths, strict=True):
        row = cells[start : start + length]
        start += length
        if any(row[width:]) or (length < width and not (fills and (width == named or length == named))):
            advice = _TITLE_ADVICE if usual != width else "A cell that holds the separator must be in quotes"
            raise LmpyError(f"line {line} has {length} cells, where the first line has {named}. {advice}")
        even += row[:width] + [""] * (width - length)
    if width > named and named in lengths and any(even[named::width]):
        line = lines[lengths.index(width)]
        raise LmpyError(
            f"line {line} has {width} cells, where the first line has {named}. A cell that holds the separator, as a "
            "decimal comma may, must be in quotes"
        )
    return even


def _require_row_names(
    header: list[str], columns: list[list[str]], lines: list[int], header_line: int, dialect: Dialect
) -> None:
    """`write.table` leaves the header one field short, and starts each row with its name."""
    found = f"line {header_line} has {len(header)} cell{'s' if header[1:] else ''}, and line {lines[0]} {len(columns)}"
    if len(columns) > len(header) + 1 or (len(header) == 1 and dialect.sep is None):
        raise LmpyError(f"{found}. {_TITLE_ADVICE}; if the separator is another, give it, as in {option('sep', ';')}")
    if len(set(columns[0])) < len(lines):
        raise LmpyError(f"{found}, so the first cells should be row names, but duplicate 'row.names' are not allowed")


def _require_header(names: list[str], columns: list[list[str]], lines: list[int], header_line: int) -> None:
    if "" in names[1:] and 2 * names.count("") >= len(names):
        raise LmpyError(f"line {header_line} leaves column {names.index('', 1) + 1} without a name. {_TITLE_ADVICE}")
    if all(is_number(name.replace(",", ".")) for name in names) and not all(map(str.isdigit, names)):
        raise LmpyError(f"line {header_line} holds numbers, not the names of columns: give {NO_HEADER}")
    if len(names) > 1 and names[-1] in columns[-1]:
        for row in (row for row, cell in enumerate(columns[-1]) if cell == names[-1]):
            if all(column[row].lstrip("\ufeff") == name for name, column in zip(names, columns, strict=True)):
                raise LmpyError(f"it has its header again in line {lines[row]}; remove that line")
