"""Makes a table of whatever the user holds data in: a frame, a dict of columns or a list of rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.foreign import as_column, converting, foreign_table
from lmpy.data.tables import DataTable, NoRows, PandasTable
from lmpy.errors import LmpyError, listing
from lmpy.printing.frames import row_reference

#: Whether a shallow copy of a pandas object is safe from later changes to the original.
COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def as_table(data: Any, argument: str = "data") -> DataTable:
    """The data, of any kind that is not partitioned, as a table that later changes to the original cannot reach."""
    if argument == "newdata" and _is_empty(data):
        return NoRows()
    if isinstance(data, pd.DataFrame):
        if isinstance(data.columns, pd.MultiIndex):
            raise LmpyError(f"'{argument}' has several levels of column names; flatten them to one")
        return PandasTable(_snapshot(data))
    if isinstance(data, Mapping):
        return _from_columns(data, argument)
    if isinstance(data, pd.Series):
        if isinstance(data.name, str) and not any(isinstance(label, str) for label in data.index):
            raise LmpyError(f"a Series as '{argument}' is one row, and '{data.name}' is a column: use .to_frame()")
        return _from_records([data], pd.Index([0 if data.name is None else data.name]), argument)
    if isinstance(data, list | tuple) and data and all(map(_is_record, data)):
        return _from_records(data, None, argument)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return PandasTable(pd.DataFrame(data, copy=True))
    if hasattr(data, "__dask_graph__") or (table := foreign_table(data)) is None:
        kind = f"{type(data).__module__.split('.')[0]} {type(data).__name__}".removeprefix("builtins ")
        raise LmpyError(
            f"'{argument}' must be a data frame in memory, a dict of columns or a list of dicts, not a {kind}"
        )
    return table


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """All the data as a pandas frame that later changes to the original cannot reach."""
    return as_table(data, argument).frame


def _snapshot(data: pd.DataFrame) -> pd.DataFrame:
    # `copy` keeps the class and the attrs, which pandas would then copy again for every column read.
    is_plain = COPIES_ON_WRITE and type(data) is pd.DataFrame and not data.attrs
    return data.copy(deep=False) if is_plain else pd.DataFrame(data, copy=not COPIES_ON_WRITE)


def _is_empty(data: Any) -> bool:
    """Whether it is an empty list of rows, or the frame that pandas makes of one."""
    return data.shape == (0, 0) if isinstance(data, pd.DataFrame) else isinstance(data, list | tuple) and not data


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping | pd.Series) or hasattr(row, "_asdict") or (is_dataclass(row) and not callable(row))


def _from_records(records: Any, index: pd.Index | None, argument: str) -> DataTable:
    def cells(row: Any) -> dict[Any, Any]:
        if isinstance(row, pd.Series):
            if not row.index.is_unique:
                raise LmpyError(f"'{argument}' is a row with repeated labels; rename or drop all but one of each")
            return dict(zip(row.index, row.tolist(), strict=True))
        if isinstance(row, Mapping):
            return dict(row)
        return row._asdict() if hasattr(row, "_asdict") else {f.name: getattr(row, f.name) for f in fields(row)}

    rows = [cells(row) for row in records]
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
    # As objects, whole numbers beside a missing value stay whole.
    types = {name: object if any(cell is None for cell in column) else None for name, column in columns.items()}
    with converting(f"'{argument}'"):
        frame = pd.DataFrame({name: pd.Series(column, dtype=types[name]) for name, column in columns.items()})
    return PandasTable(frame if index is None or not columns else frame.set_axis(index))


def _from_columns(data: Mapping[Any, Any], argument: str) -> DataTable:
    with converting(f"'{argument}'"):
        data = {name: _in_pandas(column, name) for name, column in data.items()}
        lengths = {name: len(column) for name, column in data.items() if pd.api.types.is_list_like(column)}
        if len(set(lengths.values())) > 1:
            found = listing(f"{name} has {length}" for name, length in lengths.items())
            raise LmpyError(f"variable lengths differ in '{argument}': {found}")
        labelled = {name: column for name, column in data.items() if isinstance(column, pd.Series)}
        index = next((column.index for column in labelled.values()), None)
        matched = {name: aligned(column, index, name) for name, column in labelled.items()}
        return PandasTable(pd.DataFrame(data | matched, index=index if lengths else pd.RangeIndex(1), copy=True))


def _in_pandas(column: Any, name: Any) -> Any:
    if isinstance(column, list) and column and isinstance(column[0], str):
        with converting(f"variable '{name}'"):
            return pd.Series(column).array
    if isinstance(column, Mapping):  # Its keys label the rows, as in a frame's `to_dict()`.
        return pd.Series(dict(column))
    return as_array(column) if hasattr(column, "to_pandas") else column


def as_array(series: Any) -> Any:
    """The values of another library's Series, which has no labels to match rows by."""
    column = as_column(series)
    return column.array if isinstance(column, pd.Series) else column


def aligned(series: Any, index: Any, name: str) -> Any:
    """The Series in the order of `index`, matched by label."""
    if series.index.equals(index):
        return series
    advice = "pass .to_numpy() to match by position"
    if not series.index.is_unique:
        raise LmpyError(f"'{name}' has repeated labels, so it cannot be matched to the data's rows; {advice}")
    comparable = series.index.nlevels == index.nlevels
    positions = series.index.get_indexer(index) if comparable else np.full(len(index), -1)
    if (positions < 0).any():
        absent = row_reference(index[positions < 0][:1].tolist()[0])
        raise LmpyError(f"'{name}' is matched to the data by label, and has no value for row {absent}; {advice}")
    return series.iloc[positions].set_axis(index)
