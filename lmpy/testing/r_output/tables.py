"""Tibbles and knitr's `kable` tables, turned into the lines that a plain data frame would print."""

from __future__ import annotations

import html
import re
from decimal import Decimal
from typing import NamedTuple

import pandas as pd

from lmpy.testing.r_output.knitted import Content, html_passages

_COUNT = "([0-9][0-9,]{0,17})"
_HEADING = re.compile(rf"# A tibble: {_COUNT} [x×] {_COUNT}$")
_TYPE = r"<[\w\[\],. …~]{1,40}>"
_TYPES = re.compile(rf"(?:{_TYPE} *+)++")
_MORE_ROWS = re.compile(rf"{_COUNT} more rows?")
_MORE_COLUMNS = re.compile(rf"{_COUNT} more variables?:?")
#: A tibble lines up exponents, as in "1.12e- 6" and "3   e-10".
_SPACED_EXPONENT = re.compile(r"(?<=[0-9 ]e[-+]) {1,2}(?=[0-9])|(?<=[0-9.]) ++(?=e[-+] {0,2}[0-9]++(?: |$))")
_RULE = re.compile(r"\|[-:| ]++|-++(?: ++-++)++|=++(?: ++=++)++")
_NUMBER = re.compile(r"-?[0-9]{1,400}(?:\.[0-9]{1,400})?(?:e[-+][0-9]{1,3})?")
_BIG_MARK = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))")
_ESCAPE = re.compile(r"\\(?=[^\w\s]|_)")
_LONG_ENTITY = re.compile(r"&(?=#[0-9]{8})")


class Tibble(NamedTuple):
    """A tibble's print, which shows only the rows and columns that fit."""

    height: int
    width: int
    shown_rows: int
    shown_columns: int
    #: The names that it lists of the columns that it leaves out.
    hidden: list[str]
    #: The table as a data frame has it: names and rows.
    lines: list[str]

    def fault(self, frame: pd.DataFrame) -> str | None:
        if frame.shape != (self.height, self.width):
            return f"R has a tibble of {self.height} × {self.width} where lmpy has {len(frame)} × {frame.shape[1]}"
        ours = [str(name) for name in frame.columns[self.shown_columns :]]
        if self.hidden != ours[: len(self.hidden)] or (self.shown_columns < 1 <= self.width):
            return f"R has the further columns {', '.join(self.hidden[:20])} where lmpy has {', '.join(ours)}"
        return None


def is_tibble(lines: list[str]) -> bool:
    return _HEADING.match(lines[0]) is not None


def read_tibble(lines: list[str]) -> Tibble:
    height, width = (int(each.replace(",", "")) for each in re.findall(_COUNT, lines[0]))
    notes = " ".join(line.lstrip("# ") for line in lines[1:] if line.startswith("#"))
    rows = _MORE_ROWS.search(notes)
    columns = _MORE_COLUMNS.search(notes)
    more_rows, more_columns = (int(found[1].replace(",", "")) if found else 0 for found in (rows, columns))
    listed = re.split(_TYPE, notes[columns.end() :])[:-1] if columns else []
    table = (line for line in lines[1:] if not line.startswith("#") and not _TYPES.fullmatch(line))
    return Tibble(
        height,
        width,
        max(0, height - more_rows),
        max(0, width - more_columns),
        [name.strip(" ,`") for name in listed],
        [_SPACED_EXPONENT.sub("", line) for line in table],
    )


def is_kable(lines: list[str]) -> bool:
    return lines[0].startswith("<table") or any(map(_RULE.fullmatch, lines[:3]))


def kable_lines(lines: list[str], frame: pd.DataFrame) -> list[str]:
    """A kable's lines as a plain data frame would print them. lmpy's `frame` says which columns hold numbers."""
    if lines[0].startswith("<table"):
        lines = [
            line
            for passage in html_passages("\n".join(lines))
            if passage.content is Content.TABLE
            for line in passage.lines
        ]
    rows = [_cells(line) for line in lines if not (_RULE.fullmatch(line) or line.startswith(("Table:", ": ")))]
    body = [row for row in rows[1:] if len(row) >= frame.shape[1]]
    kinds = [dtype.kind for dtype in frame.dtypes]
    columns = {j: [_BIG_MARK.sub("", row[j]) for row in body] for j in range(-len(kinds), 0) if kinds[j] in "iuf"}
    decimals = {j: _decimals(cells) for j, cells in columns.items() if kinds[j] == "f"}
    # A column that was rounded to all zeros no longer shows to how many decimals.
    fewest = min(filter(None, decimals.values()), default=0)
    for j, cells in columns.items():
        all_zero = set(cells) <= {"0", "NA", ""}
        for row, cell in zip(body, cells, strict=True):
            row[j] = _as_rounded(cell, fewest if all_zero else decimals[j]) if j in decimals and cell else cell or "NA"
    return list(filter(None, (" ".join(row).strip() for row in rows)))


def _cells(line: str) -> list[str]:
    if not line.startswith("|"):
        return re.split(r" {2,}", line)
    cells = re.split(r"(?<!\\)\|", line[1:])
    # Without its closing bar, the last cell may be cut off.
    return [html.unescape(_LONG_ENTITY.sub("&amp;", _ESCAPE.sub("", cell))).strip() for cell in cells[:-1]]


def _decimals(cells: list[str]) -> int:
    """The place of the last digit that is not zero, in any of the cells."""
    exponents = (Decimal(cell).normalize().as_tuple().exponent for cell in cells if _NUMBER.fullmatch(cell))
    return max((max(0, -int(exponent)) for exponent in exponents), default=0)


def _as_rounded(cell: str, decimals: int) -> str:
    """The cell with the digits that it truly has. kable rounds and then pads, as in "1.10e-06" and "0.0e+00"."""
    if not _NUMBER.fullmatch(cell) or not (cell == "0" or "e" in cell):
        return cell
    number = Decimal(cell)
    return f"{number:.{decimals}f}" if not number or -int(number.as_tuple().exponent) > decimals else cell
