"""Whatever the user holds data in, as a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.foreign import as_column, converting, foreign_table
from lmpy.data.snapshots import frame_snapshot
from lmpy.data.tables import ArrayTable, PandasTable, Table
from lmpy.errors import LmpyError, listing


def as_table(data: Any, argument: str = "data") -> Table:
    """The data, of any kind that is not partitioned, as a table that later changes to the original cannot reach."""
    if isinstance(data, pd.DataFrame):
        if isinstance(data.columns, pd.MultiIndex):
            raise LmpyError(f"'{argument}' has several levels of column names; flatten them to one")
        return PandasTable(frame_snapshot(data))
    if isinstance(data, Mapping):
        return _plain_columns(data) or _from_columns(data, argument)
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
    return as_table(data, argument).frame.copy(deep=False)  # Tables can share one frame.


def _plain_columns(data: Mapping[Any, Any]) -> ArrayTable | None:
    """The commonest dicts, of equally long lists or arrays of numbers or text, need nothing of pandas."""
    arrays = {}
    for name, column in data.items():
        if type(column) is list and (types := set(map(type, column))) in ({float}, {int}, {str}):
            array = np.array(column, object if types == {str} else None)
            if types == {int} and array.dtype.kind != "i":
                return None
        elif type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "bif":
            array = column.copy()
        else:
            return None
        arrays[name] = array
    alike = len(set(map(len, arrays.values()))) == 1 and set(map(type, arrays)) == {str}
    return ArrayTable(arrays) if alike else None


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping | pd.Series) or hasattr(row, "_asdict") or (is_dataclass(row) and not callable(row))


def _from_records(records: Any, index: pd.Index | None, argument: str) -> Table:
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
    if table := _plain_columns(columns):
        table.index = table.index if index is None else index
        return table
    # As objects, whole numbers beside a missing value stay whole.
    types = {name: object if any(cell is None for cell in column) else None for name, column in columns.items()}
    with converting(f"'{argument}'"):
        frame = pd.DataFrame({name: pd.Series(column, dtype=types[name]) for name, column in columns.items()})
    return PandasTable(frame if index is None or not columns else frame.set_axis(index))


def _from_columns(data: Mapping[Any, Any], argument: str) -> Table:
    with converting(f"'{argument}'"):
        data = {name: _in_pandas(column) for name, column in data.items()}
        lengths = {name: len(column) for name, column in data.items() if pd.api.types.is_list_like(column)}
        if len(set(lengths.values())) > 1:
            found = listing(f"{name} has {length}" for name, length in lengths.items())
            raise LmpyError(f"variable lengths differ in '{argument}': {found}")
        labelled = {name: column for name, column in data.items() if isinstance(column, pd.Series)}
        index = next((column.index for column in labelled.values()), None)
        matched = {name: aligned(column, index, name) for name, column in labelled.items()}
        return PandasTable(pd.DataFrame(data | matched, index=index if lengths else pd.RangeIndex(1), copy=True))


def _in_pandas(column: Any) -> Any:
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
        absent = index[positions < 0]
        raise LmpyError(
            f"'{name}' is matched to the data by label, and has no value for row {absent[:1].tolist()[0]!r}; {advice}"
        )
    return series.iloc[positions].set_axis(index)
