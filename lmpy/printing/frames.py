"""pandas columns of any type as R formats them, and a frame as R prints a data frame."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.printing.numbers import Printed, as_character, count, format_numbers, number_texts, with_na
from lmpy.printing.parts import Column, Table

#: A column's cells. None is a missing text, level or time, which R spells differently from place to place.
Cells = Sequence[str | None]

_SECONDS_IN = {"days": 86_400, "hours": 3600, "mins": 60}
_TYPE_OF_OBJECTS = {
    "boolean": "boolean",
    "empty": "boolean",
    "floating": "Float64",
    "mixed-integer-float": "Float64",
    "decimal": "Float64",
    "timedelta": "timedelta64[us]",
}


def data_frame_table(frame: pd.DataFrame, rows: Sequence[str] | None, valued: bool = True) -> Table:
    """Lay out a frame as R prints it, with the labels `rows`. Without them, it is as with `row.names = FALSE`.

    With `valued`, each printed number keeps its full value. Only a comparison with R needs that, and it takes longer.
    """
    columns = [Column(label_text(name), _in_frame(typed(column), valued)) for name, column in frame.items()]
    return Table([""] * len(frame) if rows is None else rows, columns)


def typed(column: pd.Series) -> pd.Series:
    """Give a column the type of its contents, where pandas holds them as plain objects."""
    if column.dtype.kind == "M" and isinstance(column.dtype, pd.ArrowDtype):
        return pd.Series(pd.to_datetime(column.tolist()), column.index)  # Arrow's dates have no hours to ask for.
    if column.dtype != object:
        return column
    contents = pd.api.types.infer_dtype(column)
    return column.astype(_TYPE_OF_OBJECTS[contents]) if contents in _TYPE_OF_OBJECTS else column.infer_objects()


def is_number_column(column: pd.Series) -> bool:
    """Whether R prints the cells bare and flush right: numbers, flags and spans of time."""
    return column.dtype.kind in "biufcm" or pd.api.types.infer_dtype(column) == "integer"


def _number_cells(numbers: Array, valued: bool) -> Sequence[str]:
    """R's `format` of floats or integers."""
    if numbers.dtype.kind != "f":
        return list(map(count if valued else str, numbers.tolist()))
    floats = np.add(numbers, 0.0, dtype=float).tolist()
    known = with_na(floats) if math.isnan(sum(floats)) else floats
    return format_numbers(known) if valued else number_texts(known)


def format_column(column: pd.Series, valued: bool) -> Cells:
    """R's `format` of a `typed` column, without padding. Spans of time are numbers of their `span_unit`."""
    match column.dtype.kind:
        case "f":
            return _number_cells(column.array.to_numpy(float, na_value=np.nan), valued)
        case "i" | "u" if isinstance(column.dtype, np.dtype):
            return _number_cells(column.to_numpy(), valued)
        case "m":
            return format_column(column.dt.total_seconds() / _SECONDS_IN.get(span_unit(column), 1), valued)
        case "c":
            return _complex_cells(column.to_numpy())
    missing = Printed("NA") if is_number_column(column) else None
    if column.dtype.kind == "M":
        values = column.dt.strftime("%Y-%m-%d" if _are_days(column.dropna()) else "%Y-%m-%d %H:%M:%S")
    else:
        values = column
    shown = count if missing and column.dtype.kind != "b" else label_text
    cells = zip(values.tolist(), np.asarray(column.array.isna()).tolist(), strict=True)
    return [missing if gone else value if type(value) is str else shown(value) for value, gone in cells]


def span_unit(spans: pd.Series) -> str:
    """Choose the unit for spans of time as R does: the longest one that the shortest span fills."""
    shortest = spans.dt.total_seconds().abs().min()
    return next((unit for unit, seconds in _SECONDS_IN.items() if pd.notna(shortest) and shortest >= seconds), "secs")


def label_text(value: Any) -> str:
    """Write one value as R's `as.character` does. The parts of a tuple are joined as R joins crossed levels."""
    match value:
        case str():
            return value
        case bool() | np.bool_():
            return "TRUE" if value else "FALSE"
        case int() | np.integer():
            return str(value)
        case Real():
            return as_character(float(value))
        case datetime.datetime():
            return value.strftime("%Y-%m-%d %H:%M:%S").removesuffix(" 00:00:00")
        case tuple():
            return ".".join(map(label_text, value))
        case list() | np.ndarray():
            return ", ".join(map(label_text, value))
    return str(value)


def row_reference(label: Any, quoted: bool = True) -> str:
    """Name a row by its pandas label, in a message or a plot. Text is `quoted` for a message.

    A number is written as `loc[48]`. Bare, it would be taken for R's row number, which counts from 1 and is 49.
    """
    if isinstance(label, Real) and not isinstance(label, bool):
        return f"loc[{label}]"
    return repr(label) if quoted else str(label)


def _in_frame(column: pd.Series, valued: bool) -> list[str]:
    cells = ["<NA>" if cell is None else cell for cell in format_column(column, valued)]
    if column.dtype.kind == "m":
        unit = span_unit(column)
        return [f"{cell} {unit}" for cell in cells]
    return cells


def _are_days(times: pd.Series) -> bool:
    return not (times.dt.hour.any() or times.dt.minute.any() or times.dt.second.any())


def _complex_cells(values: Any) -> list[str]:
    known = values[~np.isnan(values)]
    real = format_numbers(known.real)
    imaginary = format_numbers(np.abs(known.imag))
    texts = (f"{a}{'-' if z.imag < 0 else '+'}{b}i" for z, a, b in zip(known, real, imaginary, strict=True))
    return ["NA" if np.isnan(value) else next(texts) for value in values]
