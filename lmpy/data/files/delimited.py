"""Delimited text as rows and columns of cells. pandas parses the cells.

pandas does not say in which line a row stands or how many cells it has, and fills or cuts rows without a word. So the
separators are counted first, and pandas is given only rows of the right length.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.files.cells import known_cells, mark_in, numbers_in
from lmpy.data.files.frames import with_missing
from lmpy.data.files.records import Cells, NumberCells, Records, TextCells
from lmpy.data.labels import NUMBER_AS_TYPED, is_number
from lmpy.data.values import EXACT_INTEGERS
from lmpy.errors import LmpyError

T = TypeVar("T")

_LINE_FEED = ord("\n")
_QUOTE = ord('"')
#: Stands for a line feed within a quoted cell. The text itself has no carriage return.
_INNER_LINE_END = ord("\r")
#: The first rows say which columns are probably numbers. A wide file gets fewer of them.
_FIRST_ROWS = 20
_FIRST_CELLS = 4000
#: A long file is worked through in pieces of about these sizes, on several threads.
_SCANNED_BYTES = 1 << 20
_PARSED_BYTES = 1 << 22
_MOST_THREADS = 4
# Before 3.1, pandas rounds correctly only when asked.
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}
#: A code point that is no character. It is put inside the quotes of a cell, to keep its spaces from being stripped.
_GUARD = "\ufdd0"


class DelimitedRecords(Records):
    """The rows of UTF-8 text in which every line ends with a line feed. `marks` are the decimal marks allowed."""

    def __init__(self, content: bytes, sep: str, lines_above: int, na: Sequence[str], marks: str) -> None:
        self._written_sep = sep
        if not sep.isascii():  # pandas splits cells at one byte, so a control character stands in for it.
            content = content.replace(sep.encode(), b"\x01")
            sep = "\x01"
        self._content = content
        self._sep = sep
        self._lines_above = lines_above
        self._na = na
        self._na_numbers = [float(text.replace(",", ".")) for text in na if is_number(text.replace(",", "."))]
        self._marks = marks
        spaces = "" if sep == " " else " *+"
        # The groups are the spaces before the cell, its text, and its closing quote if it has one.
        self._quoted_cell = re.compile(rf'(?<![^{re.escape(sep)}\n])({spaces})"((?:[^"]++|"")*+)("?)'.encode())
        line_ends, self.lengths, line_counts = self._count_cells()
        last_lines = np.cumsum(line_counts)
        self.lines = last_lines - line_counts + (lines_above + 1)
        self._ends = line_ends[last_lines - 1]
        self._starts = np.append(0, self._ends)[:-1]
        blank = self._blank_rows()
        for row in np.flatnonzero(line_counts > 1).tolist():
            self._refuse_swallowed_rows(row, int(self.lengths[blank.argmin()]))
        if blank.any():
            self.lines = self.lines[~blank]
            self.lengths = self.lengths[~blank]
            self._starts = self._starts[~blank]
            self._ends = self._ends[~blank]

    def _count_cells(self) -> tuple[Array, Array, Array]:
        """Where each line ends, and how many cells and how many lines each row has."""
        content = np.frombuffer(self._content, np.uint8)

        def scan(start: int) -> tuple[Array, bytes]:
            piece = content[start : start + _SCANNED_BYTES]
            places = np.flatnonzero((piece == _LINE_FEED) | (piece == _QUOTE) | (piece == ord(self._sep)))
            found = piece[places]
            return places[found == _LINE_FEED] + (start + 1), found.tobytes().replace(b'""', b"")

        starts = range(0, max(1, len(content)), _SCANNED_BYTES)
        ends, outlines = zip(*_each(scan, starts, threads=len(starts)), strict=True)
        # The outline is the text's separators and line feeds. A quote is left in it only if a cell holds one of these.
        outline = b"".join(outlines).replace(b'""', b"")
        codes = np.frombuffer(outline, np.uint8)
        if b'"' in outline:
            codes = self._outside_quotes(codes)
        row_ends = np.flatnonzero(codes == _LINE_FEED)
        inner_ends = np.searchsorted(row_ends, np.flatnonzero(codes == _INNER_LINE_END))
        more_lines = np.bincount(inner_ends, minlength=len(row_ends))
        lengths = np.diff(row_ends, prepend=-1) - more_lines[: len(row_ends)]
        if len(more_lines) > len(row_ends):  # The last quote is never closed.
            raise stray_quote(self._lines_above + len(row_ends) + int(more_lines[:-1].sum()) + 1)
        return np.concatenate(ends), lengths, more_lines + 1

    def _outside_quotes(self, outline: Array) -> Array:
        """The outline without its quotes and the separators between them."""
        content = np.frombuffer(self._content, np.uint8)
        before_opening = content[np.flatnonzero(content == _QUOTE)[::2] - 1]
        if not np.isin(before_opening, [ord(self._sep), _LINE_FEED, _QUOTE]).all():
            # Some quote is part of a cell, as in 5" disk, so quotes do not simply open and close in turn.
            others = bytes(set(range(256)) - {ord(self._sep), _LINE_FEED, _INNER_LINE_END})
            unquoted = self._quoted_cell.sub(_inner_line_ends, self._content)
            return np.frombuffer(unquoted.translate(None, others), np.uint8)
        is_quote = outline == _QUOTE
        is_inside = np.logical_xor.accumulate(is_quote) | is_quote
        return np.where(is_inside, np.uint8(_INNER_LINE_END), outline)[~is_inside | (outline == _LINE_FEED)]

    def _blank_rows(self) -> Array:
        """Which rows have only empty cells. Their first and last bytes rule out nearly all others."""
        content = np.frombuffer(self._content, np.uint8)
        may_be_blank = (np.arange(256) <= ord(" ")) | (np.arange(256) > 127)
        may_be_blank[[_QUOTE, ord(self._sep)]] = True
        rows = np.flatnonzero(may_be_blank[content[self._starts]])
        for inward in (1, 2):
            rows = rows[may_be_blank[content[np.minimum(self._starts[rows] + inward, self._ends[rows] - 1)]]]
            rows = rows[may_be_blank[content[np.maximum(self._ends[rows] - 1 - inward, self._starts[rows])]]]
        has_no_word = re.compile(rf'[\s"{re.escape(self._sep)}]*').fullmatch
        blank = np.zeros(len(self._starts), bool)
        blank[rows] = [bool(has_no_word(self._text(row))) and not any(self.row(row)) for row in rows.tolist()]
        return blank

    def _refuse_swallowed_rows(self, row: int, width: int) -> None:
        """Refuse lines that quotes join into one row, if each would be a row without them."""
        sep = re.escape(self._sep)
        whole_cell = re.compile(rf'(?<![^{sep}]) *"[^"]*" *(?![^{sep}])')
        first, *others = (whole_cell.sub("q", line).split(self._sep) for line in self._text(row)[:-1].split("\n"))

        def has_numbers(cells: list[str]) -> bool:
            return any(NUMBER_AS_TYPED.fullmatch(cell.strip(' "')) for cell in cells)

        widths = (width, width + 1) if len(first) > width else (width,)  # The header may be one cell short.
        if len(first) >= width and any(
            len(cells) in widths and (has_numbers(cells) or not has_numbers(first)) for cells in others
        ):
            raise stray_quote(self.lines[row])

    def _text(self, row: int) -> str:
        return self._content[self._starts[row] : self._ends[row]].decode()

    def row(self, position: int) -> list[str]:
        try:
            cells = next(csv.reader([self._text(position)], delimiter=self._sep, skipinitialspace=self._sep != " "))
        except csv.Error:
            limit = csv.field_size_limit()
            raise LmpyError(f"line {self.lines[position]} has a cell of over {limit:,} characters") from None
        return [cell.replace(self._sep, self._written_sep).strip() for cell in cells]

    def columns(self, first_row: int, width: int, unnamed: int) -> list[Cells]:
        first_rows = range(first_row, len(self.lines))[: min(_FIRST_ROWS, 2 + _FIRST_CELLS // width)]
        rows = [(self.row(row) + [""] * width)[:width] for row in first_rows]
        heads = [known_cells(cells, self._na) for cells in zip(*rows, strict=True)]
        numeric = {j for j, head in enumerate(heads) if not head or numbers_in(head, self._marks) is not None}
        mark = next(filter(None, (mark_in(heads[j])[0] for j in sorted(numeric))), self._marks[-1])
        pieces = self._pieces(first_row, width)
        # pandas would take -99.0 for the missing value "-99", and "True" for a logical.
        na = ["", *(text for text in self._na if not is_number(text.replace(",", ".")))]
        flags = [j for j, head in enumerate(heads) if head and head[0].lower() in ("true", "false")]
        parsed = self._parsed(
            pieces, decimal=mark, na_values=dict.fromkeys(numeric, na), dtype=dict.fromkeys(flags, str) or None
        )
        has_quotes = b'"' in self._content

        def checked(j: int) -> Cells | None:
            if j in numeric:
                return self._numbers(parsed.pop(j), heads[j], mark, are_row_names=j < unnamed)
            return self._text_cells(parsed.pop(j), allows_spaces=not has_quotes)

        found = dict(enumerate(_each(checked, range(width), threads=len(pieces))))
        # Whatever pandas may not have read as R does is read again, as text.
        if again := [j for j, cells in found.items() if cells is None]:
            for j, parts in self._parsed(pieces, usecols=again, dtype=str).items():
                found[j] = self._text_cells(parts, allows_spaces=not has_quotes)
        if again := [j for j, cells in found.items() if cells is None]:
            guarded = [self._quoted_cell.sub(_with_guards, piece) for piece in pieces]
            for j, parts in self._parsed(guarded, usecols=again, dtype=str).items():
                found[j] = self._text_cells(parts, allows_spaces=True)
        return [cells for cells in found.values() if cells is not None]

    def _pieces(self, first_row: int, width: int) -> list[Any]:
        """The text of the rows, in pieces for pandas, without blank rows and with `width` cells in each."""
        content = memoryview(self._content)
        sep = self._sep.encode()
        starts = self._starts[first_row:]
        ends = self._ends[first_row:]
        excess = self.lengths[first_row:] - width

        def piece(first: int, stop: int) -> Any:
            # A run of rows ends at one that needs mending, or before a blank one.
            is_last = excess[first:stop] != 0
            is_last[:-1] |= ends[first : stop - 1] != starts[first + 1 : stop]
            is_last[-1] = True
            runs: list[Any] = []
            for last in (np.flatnonzero(is_last) + first).tolist():
                run: Any = content[starts[first] : ends[last]]
                if extra := int(excess[last]):
                    line = bytes(run[:-1])
                    run = (line.rsplit(sep, extra)[0] if extra > 0 else line + sep * -extra) + b"\n"
                runs.append(run)
                first = last + 1
            return runs[0] if len(runs) == 1 else b"".join(runs)

        edges = np.unique(np.searchsorted(starts, [*range(0, ends[-1], _PARSED_BYTES), ends[-1]])).tolist()
        return list(map(piece, edges, edges[1:]))

    def _parsed(self, pieces: list[Any], **options: Any) -> dict[int, list[pd.Series]]:
        """Each column as pandas reads it from each piece."""

        def parse(piece: Any) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(piece),
                sep=self._sep,
                header=None,
                keep_default_na=False,
                skipinitialspace=self._sep != " ",
                skip_blank_lines=False,
                low_memory=False,
                **_EXACT,
                **options,
            )

        columns: dict[int, list[pd.Series]] = {}
        for frame in _each(parse, pieces, threads=len(pieces)):
            for j, column in frame.items():
                columns.setdefault(j, []).append(column)
        return columns

    def _numbers(self, parts: list[pd.Series], head: Sequence[str], mark: str, are_row_names: bool) -> Cells | None:
        """The column, if pandas' numbers are certainly R's. `head` is its first cells that are not missing."""
        if not head or any(part.dtype.kind not in "if" for part in parts):
            return None
        values = np.concatenate([part.values for part in parts])
        if self._na_numbers and np.isin(values, self._na_numbers).any():
            return None
        if are_row_names:
            is_plain = values.dtype.kind == "i" and all(cell == str(int(cell)) for cell in head)
            return NumberCells(values, "") if is_plain else None
        if values.dtype.kind == "i":
            return NumberCells(values, "")
        written, may_be_thousands = mark_in(head)
        if written:
            return None if may_be_thousands and len(self._marks) > 1 else NumberCells(values, mark)
        # pandas makes floats of whole numbers if one is missing, and long ones then lose digits.
        missing = np.isnan(values)
        known = np.where(missing, 0, values)
        if np.abs(known).max() >= EXACT_INTEGERS or not all(cell.lstrip("+-").isdigit() for cell in head):
            return None
        if missing.any() and (known == np.rint(known)).all():
            return NumberCells(with_missing(known.astype(np.int64), missing), "")
        return None if len(self._marks) > 1 else NumberCells(values, mark)

    def _text_cells(self, parts: list[pd.Series], allows_spaces: bool) -> TextCells | None:
        """The column, if pandas kept it as text. It does not say whether the spaces around a cell were quoted."""
        if any(part.dtype.kind != "O" for part in parts):
            return None
        codes, distinct = (pd.concat(parts) if parts[1:] else parts[0]).array.factorize()
        cells = np.asarray(distinct).tolist()
        if codes.min() < 0 or set(map(type, cells)) != {str}:
            return None
        if self._written_sep != self._sep:
            cells = [cell.replace(self._sep, self._written_sep) for cell in cells]
        texts = list(map(str.strip, cells))
        if texts != cells and not allows_spaces:
            return None
        if _GUARD not in "".join(texts):
            return TextCells(codes, texts, texts)
        texts = [text.replace(_GUARD, "") for text in texts]
        return TextCells(codes, list(map(str.strip, texts)), texts)


def _inner_line_ends(cell: re.Match[bytes]) -> bytes:
    return bytes([_INNER_LINE_END]) * cell[2].count(b"\n")


def _with_guards(cell: re.Match[bytes]) -> bytes:
    """Outer spaces within quotes were written on purpose, and R tells "a" from " a"."""
    spaces, text, _ = cell.groups()
    return cell[0] if text == text.strip(b" ") else b'%b"%b%b%b"' % (spaces, _GUARD.encode(), text, _GUARD.encode())


def _each(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    if threads == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(min(threads, _MOST_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, items))


def stray_quote(line: int) -> LmpyError:
    """The refusal of a quote that is never closed, or is closed only by another stray one."""
    return LmpyError(
        f'a stray quote in line {line} would swallow the rows after it. Remove it, or write the cell as "5"" disk"'
    )
