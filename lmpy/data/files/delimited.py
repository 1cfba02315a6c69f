"""Text as rows of cells: `read.csv`, `read.csv2`, `read.delim` and `read.table`."""

from __future__ import annotations

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from lmpy.data.files.bulk import extended
from lmpy.data.files.cells import text_column, typed_columns
from lmpy.data.files.dialect import WHITESPACE, Dialect, option
from lmpy.data.files.doubts import checked_frame
from lmpy.data.files.grid import GUARD, Grid, Row, table_of
from lmpy.data.labels import NUMBER_AS_TYPED, is_number
from lmpy.errors import LmpyError

# Where two would serve, the earlier one: a comma may be a decimal mark.
_SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r""""((?:[^"\\]|\\.|"")*+)"|'([^']*)'(?![^ \t\r\n])|(#.*)|([^ \t\r\n#]+)""")
_SNIFFED_LINES, _SNIFFED_WIDTH = 20, 2000
# From this many lines, the first ones say which columns are numbers, and pandas reads those.
_LONG, _HEAD = 2000, 100


def read_text(content: bytes, dialect: Dialect) -> pd.DataFrame:
    text = _decoded(content, dialect.encoding)
    # StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="").readlines()
    del lines[: dialect.skip]
    above, sep = dialect.skip, dialect.sep
    if lines and (hint := re.fullmatch(r"sep=([^\w\s\"]|\t)\s*", lines[0])):  # Excel's
        above, sep = above + 1, sep or hint[1]
        del lines[0]
    sep = sep or _separator(lines)
    has_padding = '" ' in text or ' "' in text
    if sep == WHITESPACE:
        table = table_of(_words(lines, above), dialect, fills=False)
    elif has_padding:
        table = table_of(_records(_guarded(lines, sep), sep, above), dialect)
    else:
        table = _long_table(lines, sep, above, dialect) or table_of(_records(lines, sep, above), dialect)
    if len(table.names) == 1 and dialect.sep is None and _is_spaced(lines[:_SNIFFED_LINES]):
        raise LmpyError(f"its cells are set apart by spaces: give {option('sep', WHITESPACE)}")
    bare = _unguarded(table) if has_padding else table
    columns: list[Any] = typed_columns(bare, dialect, either_mark=sep == ";")
    for j, (cells, bare_cells) in enumerate(zip(table.columns, bare.columns, strict=True)):
        if columns[j].dtype.kind == "O" and cells is not bare_cells:
            columns[j] = text_column([cell.replace(GUARD, "") for cell in cells], dialect.na)
    return checked_frame(bare, columns, dialect)


def _long_table(lines: list[str], sep: str, above: int, dialect: Dialect) -> Grid | None:
    if len(lines) < _LONG:
        return None
    with contextlib.suppress(LmpyError):  # The whole file says what is wrong, if anything is.
        head = table_of(_records(lines[:_HEAD], sep, above), dialect)
        return extended(head, lines[head.lines[0] - above - 1 :], sep, dialect)
    return None


def _guarded(lines: list[str], sep: str) -> list[str]:
    """Outer spaces within quotes were written on purpose, and R tells "a" from " a"."""
    cell = re.compile(rf'(?<![^{re.escape(sep)}])({"" if sep == " " else " *+"})"((?:[^"]++|"")*+)"')
    return [
        cell.sub(lambda found: f'{found[1]}"{_guard(found[2])}"', line) if '" ' in line or ' "' in line else line
        for line in lines
    ]


def _guard(cell: str) -> str:
    return f"{GUARD}{cell}{GUARD}" if cell != cell.strip(" ") else cell


def _unguarded(table: Grid) -> Grid:
    """Numbers, flags and row names have no use for their spaces."""

    def bare(cells: list[str]) -> list[str]:
        return [cell.replace(GUARD, "").strip() for cell in cells] if GUARD in "".join(cells) else cells

    return replace(table, columns=list(map(bare, table.columns)), row_names=table.row_names and bare(table.row_names))


def _decoded(content: bytes, encoding: str) -> str:
    advice = f'Give its encoding, such as {option("encoding", "cp1252")} or "utf-16", if it is text'
    formats = "R, Excel, Stata, SPSS or Parquet"
    try:
        text = content.decode(encoding)
    except LookupError:
        raise LmpyError(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise LmpyError(f"line {line} is not {encoding} text, and this is no {formats} file. {advice}") from None
    if "\0" in text:
        raise LmpyError(f"it is not {encoding} text, and this is no {formats} file. {advice}")
    return text.removeprefix("\ufeff").removesuffix("\x1a").rstrip("\r\n")


def _separator(lines: list[str]) -> str:
    """The separator of the first line that has one; the sniffer chooses if that line has several."""
    if lines and re.fullmatch(r'"[^"\t;,|]*"( "[^"]*")+\s*', lines[0]):  # As `write.table` starts a file
        return WHITESPACE
    sample = [_QUOTED.sub("q", line) for line in islice(filter(str.strip, lines), _SNIFFED_LINES)]
    found = next(filter(None, ([sep for sep in _SEPARATORS if sep in line.rstrip()] for line in sample)), [","])
    if len(found) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = found
        # Only the separators matter, and its search for quotes takes cubic time.
        marks = "\n".join(re.sub(r"[^\t;,|]", "", line)[:_SNIFFED_WIDTH] for line in sample)
        try:
            return sniffer.sniff(marks, "".join(found)).delimiter
        except csv.Error:
            return max(found, key=sample[0].count)
    return found[0]


def _is_spaced(lines: list[str]) -> bool:
    rows = [_QUOTED.sub("q", line).split() for line in lines if line.strip()]
    return min(map(len, rows), default=0) > 1 and any(map(is_number, rows[-1]))


def _records(lines: list[str], sep: str, above: int) -> Iterator[Row]:
    # A quote that is still open takes in the blank line at the end.
    reader, done, width = csv.reader([*lines, "\n"], delimiter=sep, skipinitialspace=sep != " "), 0, 0
    try:
        for cells in reader:
            start, done = done, reader.line_num
            width = width or len(cells)
            if done > start + 1 and (done > len(lines) or _are_rows(lines[start:done], sep, width)):
                raise _stray_quote(above + start + 1)
            yield above + start + 1, cells
    except csv.Error:
        if '"' in lines[done]:
            raise _stray_quote(above + done + 1) from None
        raise LmpyError(f"line {above + done + 1} has a cell of over {csv.field_size_limit():,} characters") from None


def _are_rows(lines: list[str], sep: str, width: int) -> bool:
    """Whether lines that quotes join into one row would each be a row without them."""
    whole_cell = re.compile(rf'(?<![^{re.escape(sep)}]) *"[^"]*" *(?![^{re.escape(sep)}\r\n])')
    first, *others = (whole_cell.sub("q", line).split(sep) for line in lines)

    def has_numbers(cells: list[str]) -> bool:
        return any(NUMBER_AS_TYPED.fullmatch(cell.strip(' "\r\n')) for cell in cells)

    widths = (width, width + 1) if len(first) > width else (width,)  # The header may be one field short.
    return len(first) >= width and any(
        len(cells) in widths and (has_numbers(cells) or not has_numbers(first)) for cells in others
    )


def _stray_quote(line: int) -> LmpyError:
    return LmpyError(
        f'a stray quote in line {line} would swallow the rows after it. Remove it, or write the cell as "5"" disk"'
    )


def _words(lines: list[str], above: int) -> Iterator[Row]:
    for number, line in enumerate(lines, above + 1):
        if line.isascii() and not ('"' in line or "'" in line or "#" in line):
            yield number, line.split()
            continue
        words = [word for word in _WORD.findall(line) if not word[2]]
        if any(word[3].startswith('"') for word in words):
            raise _stray_quote(number)
        yield number, [_guard(re.sub(r'\\"|""', '"', double)) or single or bare for double, single, _, bare in words]
