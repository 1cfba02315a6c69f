"""Spreadsheets, read as by R's `readxl::read_excel`."""

from __future__ import annotations

import datetime
import io
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.files.cells import checked_frame, text_column, typed_column
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.records import Records, TextCells, table_of
from lmpy.errors import LmpyError, ignoring, listing, suggestion, warn

# A first sheet with fewer rows is probably a cover, or notes.
_COVER_ROWS = 6
# One stray cell in a far corner makes a small sheet span millions. A filled cell takes a few bytes at least.
_CELLS_ALWAYS_ALLOWED = 2_000_000
_CELLS_A_BYTE = 10

_TIME_TYPES = {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
#: The day on which readxl puts a time of day, and from which it counts a duration.
_DAY_OF_CLOCK_TIMES = datetime.datetime(1899, 12, 31)
#: The day from which Excel's serial numbers count, for dates since March 1900.
_SERIAL_ORIGIN = datetime.datetime(1899, 12, 30)
#: A plain number among dates is taken for one only if it lies this near to them. 99 or 2021 is something else.
_NEAR_IN_DAYS = 3653


def read_sheet(content: bytes, dialect: Dialect) -> pd.DataFrame:
    """The frame in the first sheet, or in the one that the dialect names."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError:
        raise LmpyError("it is no spreadsheet, or is damaged or has a password. Unpack a zip archive first") from None
    names = book.sheet_names
    if dialect.name is not None and dialect.name not in names:
        raise LmpyError(f"it has no sheet {dialect.name!r}, only {listing(names)}{suggestion(dialect.name, names)}")
    name = dialect.name or names[0]
    with ignoring(DeprecationWarning):  # calamine warns about merged cells, which are not used here.
        sheet = book.get_sheet_by_name(name)
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > max(_CELLS_ALWAYS_ALLOWED, _CELLS_A_BYTE * len(content)):
        raise LmpyError(
            f"the sheet {name!r} spans {height:,} rows and {width:,} columns, far more than its size accounts for. "
            "Delete any stray cell outside the table, or save it as CSV"
        )
    rows = sheet.to_python(skip_empty_area=False)
    try:
        table = table_of(_SheetRecords(rows, dialect.skip), dialect)
    except LmpyError as error:
        others = f". To read another of its sheets ({listing(names)}), give {option('name', names[-1])}"
        raise LmpyError(f"in the sheet {name!r}, {error}{others if names[1:] else ''}") from None
    if dialect.name is None and names[1:] and (len(table.lines) < _COVER_ROWS or len(table.names) == 1):
        warn(f"read the small first sheet of {listing(names)}; to choose one, give {option('name', names[1])}")
    data_rows = [rows[line - 1] for line in table.lines.tolist()]
    columns = []
    for title, place, cells in zip(table.names, table.places, table.columns, strict=True):
        assert isinstance(cells, TextCells)
        columns.append(_column(title, cells, [row[place] for row in data_rows], dialect))
    return checked_frame(table, columns, dialect)


class _SheetRecords(Records):
    def __init__(self, rows: list[list[Any]], skip: int) -> None:
        texts = [list(map(_cell_text, row)) for row in rows[skip:]]
        self._rows = [row for row in texts if any(row)]
        self.lines = np.flatnonzero([any(row) for row in texts]) + skip + 1
        self.lengths = np.array([len(row) for row in self._rows])

    def row(self, position: int) -> list[str]:
        return self._rows[position]

    def columns(self, first_row: int, width: int, unnamed: int) -> list[TextCells]:
        columns = []
        for cells in zip(*self._rows[first_row:], strict=True):
            codes, distinct = pd.factorize(np.array(cells, object))
            labels = distinct.tolist()
            columns.append(TextCells(codes, labels, labels))
        return columns


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(cell).upper() if isinstance(cell, bool) else str(cell).strip()


def _column(name: str, cells: TextCells, values: list[Any], dialect: Dialect) -> Any:
    """A column from its cells, both as text and as the values that the sheet holds."""
    blanks = {"", *dialect.missing}
    is_blank = np.array([label in blanks for label in cells.labels])[cells.codes].tolist()
    values = [None if blank else value for blank, value in zip(is_blank, values, strict=True)]
    types = set(map(type, values)) - {type(None)}
    if types & _TIME_TYPES:
        return _times(name, values)
    column = typed_column(cells, blanks)
    if column.dtype.kind == "O":
        # Unless the user says so, "NA" among labels is a label, as it is for North America or Namibia.
        return text_column(cells, {"", *(dialect.na or ())})
    return text_column(cells, blanks) if types == {str} else column


def _times(name: str, values: list[Any]) -> Any:
    """A column that has dates, times of day or durations, as times in UTC.

    If it has other cells too, it keeps their types, so that a model refuses it rather than take it for a factor.
    """
    moments = list(map(_moment, values))
    times = [each for each in moments if isinstance(each, datetime.datetime)]
    numbers = [each for each in moments if type(each) in (int, float)]
    if numbers and len(numbers) <= len(times):
        are_dates = any(isinstance(each, datetime.date) for each in values)
        origin = _SERIAL_ORIGIN if are_dates else _DAY_OF_CLOCK_TIMES
        first, last = ((each - origin) / datetime.timedelta(days=1) for each in (min(times), max(times)))
        # Among times of day, a plain 8 means eight o'clock sooner than eight days.
        low, high = (first - _NEAR_IN_DAYS, last + _NEAR_IN_DAYS) if are_dates else (0, max(last, 1 - 1e-9))
        if low <= min(numbers) and max(numbers) <= high:
            as_time = {each: origin + datetime.timedelta(milliseconds=round(each * 86_400_000)) for each in numbers}
            warn(f"column '{name}' has the number {numbers[0]:g} among times; it is read as {as_time[numbers[0]]}")
            moments = [as_time.get(each, each) for each in moments]
    if all(each is None or isinstance(each, datetime.datetime) for each in moments):
        return pd.to_datetime(moments, utc=True).array
    return np.array(moments, object)


def _moment(cell: Any) -> Any:
    """Any kind of date or time as a `datetime`. Other cells stay as they are."""
    if isinstance(cell, datetime.timedelta):
        return _DAY_OF_CLOCK_TIMES + cell
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(_DAY_OF_CLOCK_TIMES, cell)
    return datetime.datetime.combine(cell, datetime.time()) if type(cell) is datetime.date else cell
