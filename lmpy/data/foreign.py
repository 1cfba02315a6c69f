"""Frames of other libraries: polars, Arrow, DuckDB and what else narwhals knows. A column is converted when read."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.tables import DataTable, repeated_column
from lmpy.errors import LmpyError, listing


def foreign_table(data: Any) -> DataTable | None:
    """The table for a frame that is not pandas', or None if `data` is no frame."""
    import narwhals as nw
    from narwhals import dependencies

    if dependencies.is_pyarrow_table(data):
        return _ArrowTable(data)
    with converting():
        if dependencies.is_polars_dataframe(data):
            # polars can change a frame in place, but never the columns that a clone shares.
            return _PolarsTable(data.clone())
        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            return _LazyTable(frame)
        if isinstance(frame, nw.DataFrame):
            return _ArrowTable(frame.to_arrow())
        if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
            import pyarrow

            return _ArrowTable(pyarrow.table(data))
    return None


def as_column(series: Any) -> Any:
    """A Series of another library as a pandas Series or an array, which shares no memory that could change."""
    from narwhals.dependencies import is_polars_series

    with converting():
        return _from_polars(series) if is_polars_series(series) else series.to_pandas()


@contextlib.contextmanager
def converting(what: str = "the data") -> Iterator[None]:
    """Refuse what another library fails to convert."""
    try:
        yield
    except LmpyError:
        raise
    except MemoryError:
        raise LmpyError(f"{what} does not fit in memory") from None
    except UnicodeEncodeError:
        raise LmpyError(f"{what} holds bytes that were never decoded; read it with the right encoding") from None
    except ImportError as error:
        raise LmpyError(f"reading this frame needs {error.name or 'pyarrow'}: pip install pyarrow") from None
    except Exception as error:  # Each library has exceptions of its own, and a query can raise any.
        raise LmpyError(f"{what} cannot be read: {type(error).__name__}: {error}") from error


class _Converting(DataTable):
    """A table that converts each column once, when it is first read."""

    def __init__(self) -> None:
        self._converted: dict[str, Any] = {}

    @abstractmethod
    def _convert(self, name: str) -> Any: ...

    def column(self, name: str) -> Any:
        if name not in self._converted:
            with converting():
                self._converted[name] = self._convert(name)
        return self._converted[name]


class _PolarsTable(_Converting):
    """A polars frame as a table."""

    def __init__(self, frame: Any) -> None:
        super().__init__()
        self._frame = frame

    @cached_property
    def size(self) -> int:
        return len(self._frame)

    def all_labels(self) -> list[Any]:
        return self._frame.columns

    def __getitem__(self, name: str) -> Any:
        if self._frame.get_column(name, default=None) is None:
            raise KeyError(name)
        return name

    def _convert(self, name: str) -> Any:
        return _from_polars(self._frame.get_column(name))


def _from_polars(series: Any) -> Any:
    import polars

    dtype = series.dtype
    if dtype.is_float():
        return np.array(series.to_numpy(), float)
    if dtype.is_integer() and "128" not in type(dtype).__name__:
        if not series.null_count():
            return np.array(series.to_numpy())
        return pd.Series(pd.arrays.IntegerArray(np.array(series.fill_null(0).to_numpy()), series.is_null().to_numpy()))
    if dtype == polars.Boolean and not series.null_count():
        return series.to_numpy()
    if dtype == polars.Enum:
        codes = series.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, dtype.categories.to_list(), validate=False)
    if dtype in (polars.String, polars.Categorical):
        # The order of a Categorical's categories is an accident of the rows.
        return series.cast(str).to_pandas()
    if dtype in (polars.Date, polars.Datetime, polars.Duration):
        return series.to_pandas()
    return pd.Series(series.to_list(), dtype=object)


def _polars_type(field: Any) -> str | None:
    """Which of polars' two types of factor an Arrow column was made from, if any. Only a private mark says."""
    marks = [
        key.decode(errors="replace") for key in field.metadata or () if not key.startswith((b"ARROW:", b"PARQUET:"))
    ]
    for kind in ("Categorical", "Enum"):
        if any(mark.startswith(f"_PL_{kind.upper()}") for mark in marks):
            return kind
    # polars' codes are unsigned, unlike those of pandas and R.
    if marks and str(getattr(field.type, "index_type", "")).startswith("uint"):
        raise LmpyError(
            f"column '{field.name}' is a dictionary with the unknown mark {marks[0]!r}, so the order of its levels is "
            "unclear. It may come from a newer polars: pass the polars frame itself, or cast the column to text"
        )
    return None


class _ArrowTable(_Converting):
    """An Arrow table as a table."""

    def __init__(self, table: Any) -> None:
        super().__init__()
        self._table = table
        # A table that was once a pandas frame holds that frame's index.
        self._index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])

    @property
    def size(self) -> int:
        return self._table.num_rows

    @cached_property
    def index(self) -> pd.Index:
        stored = [name for name in self._index_columns if name in self._table.column_names]
        index = self._table.select(stored).to_pandas().index if self._index_columns else ()
        return index if isinstance(index, pd.Index) and len(index) == self.size else pd.RangeIndex(self.size)

    def all_labels(self) -> list[Any]:
        return [name for name in self._table.column_names if name not in self._index_columns]

    def _convert(self, name: str) -> Any:
        import pyarrow

        if len(self._table.schema.get_all_field_indices(name)) > 1:
            raise repeated_column(name)
        column = self._table.column(name)
        polars_type = _polars_type(self._table.field(name))
        if pyarrow.types.is_integer(column.type) and column.null_count:
            # As floats, long IDs would merge.
            whole = pd.arrays.IntegerArray(np.array(column.fill_null(0)), np.array(column.is_null()))
            return pd.Series(whole, self.index)
        if polars_type == "Categorical":
            column = column.cast(pyarrow.large_string())
        elif pyarrow.types.is_dictionary(kind := column.type):  # Older Arrow converts only signed codes.
            column = column.cast(pyarrow.dictionary(pyarrow.int32(), kind.value_type, kind.ordered))
        series = column.to_pandas().copy().set_axis(self.index)
        return series.cat.as_unordered() if polars_type == "Enum" and series.dtype == "category" else series


class _LazyTable(DataTable):
    """A query. It need not give its rows in the same order twice, so columns that come later are matched to them."""

    def __init__(self, query: Any) -> None:
        self._query = query
        self._names: list[str] = query.collect_schema().names()
        self._loaded: dict[str, Any] = {}

    def all_labels(self) -> list[Any]:
        return self._names

    @cached_property
    def size(self) -> int:
        if self._loaded:
            return len(next(iter(self._loaded.values())))
        import narwhals as nw

        with converting():
            return int(self._query.select(nw.len()).collect().item())

    def column(self, name: str) -> Any:
        self.load([name])
        return self._loaded[name]

    def load(self, names: Iterable[str]) -> None:
        loaded = self._loaded
        if not (new := [name for name in dict.fromkeys(names) if name in self and name not in loaded]):
            return
        with converting():
            table = foreign_table(self._query.select(*loaded, *new).collect().to_native())
        assert table is not None
        if (loaded or "size" in vars(self)) and table.size != self.size:
            raise self._changed(new)
        columns = {name: table.column(name) for name in new}
        if loaded:
            before = _row_hashes(loaded.values())
            now = _row_hashes(map(table.column, loaded))
            if not np.array_equal(before, now):
                order = before.argsort(kind="stable")
                order_now = now.argsort(kind="stable")
                if not np.array_equal(before[order], now[order_now]):
                    raise self._changed(new)
                rows = order_now[order.argsort()]
                columns = {name: pd.Series(each).take(rows).reset_index(drop=True) for name, each in columns.items()}
        self._loaded = loaded | columns

    @staticmethod
    def _changed(names: list[str]) -> LmpyError:
        return LmpyError(
            f"the lazy frame gave other rows when it was run again for {listing(map(repr, names))}: it is random, "
            "or its source has changed. Collect it once, and fit to the result"
        )


def _row_hashes(columns: Iterable[Any]) -> Any:
    with converting():
        return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()
