"""knitr's `kable` tables, in Markdown, plain text or HTML."""

from __future__ import annotations

import html
import re
from decimal import Decimal

import pandas as pd

from lmpy.testing.knitted import Content, html_blocks

_RULE = re.compile(r"\|[-:| ]++|-++(?: ++-++)++|=++(?: ++=++)++")
_NUMBER = re.compile(r"-?[0-9]{1,400}(?:\.[0-9]{1,400})?(?:e[-+][0-9]{1,3})?")
_BIG_MARK = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))")
_ESCAPE = re.compile(r"\\(?=[^\w\s]|_)")
_LONG_ENTITY = re.compile(r"&(?=#[0-9]{8})")


def is_kable(lines: list[str]) -> bool:
    return lines[0].startswith("<table") or any(map(_RULE.fullmatch, lines[:3]))


def kable_lines(lines: list[str], frame: pd.DataFrame) -> list[str]:
    """The table as a data frame has it. `frame` says which of its last columns are measurements."""
    if lines[0].startswith("<table"):
        lines = [
            line for block in html_blocks("\n".join(lines)) if block.content is Content.TABLE for line in block.lines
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
    """kable rounds to decimals and then formats, so the zeros of "1.10e-06" and "0.0e+00" are only padding."""
    if not _NUMBER.fullmatch(cell) or not (cell == "0" or "e" in cell):
        return cell
    number = Decimal(cell)
    return f"{number:.{decimals}f}" if not number or -int(number.as_tuple().exponent) > decimals else cell
