"""A tibble's print, which shows only the rows and columns that fit."""

from __future__ import annotations

import re
from typing import NamedTuple

import pandas as pd

_COUNT = "([0-9][0-9,]{0,17})"
_HEADING = re.compile(rf"# A tibble: {_COUNT} [x×] {_COUNT}$")
_TYPE = r"<[\w\[\],. …~]{1,40}>"
_TYPES = re.compile(rf"(?:{_TYPE} *+)++")
_MORE_ROWS = re.compile(rf"{_COUNT} more rows?")
_MORE_COLUMNS = re.compile(rf"{_COUNT} more variables?:?")
#: A tibble lines up exponents, as in "1.12e- 6" and "3   e-10".
_SPACED_EXPONENT = re.compile(r"(?<=[0-9 ]e[-+]) {1,2}(?=[0-9])|(?<=[0-9.]) ++(?=e[-+] {0,2}[0-9]++(?: |$))")


class Tibble(NamedTuple):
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
    rows, columns = _MORE_ROWS.search(notes), _MORE_COLUMNS.search(notes)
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
