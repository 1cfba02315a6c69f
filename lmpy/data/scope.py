"""What the names in a formula can refer to: a private snapshot of the data and of `env`."""

from __future__ import annotations

import operator
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.containers import aligned
from lmpy.data.tables import DataTable, PandasTable, SomeRows
from lmpy.errors import LmpyError
from lmpy.settings import Options, current

NO_DATA = pd.DataFrame()
#: The type of a column that only keeps the others in their places. It takes no room.
_NOT_KEPT = pd.SparseDtype(object, "(a column that the pickled fit did not keep)")


class Partitioned(Protocol):
    """Data that lies in partitions, as a Dask frame does."""

    def __call__(self, labels: list[Any]) -> Chunks[pd.DataFrame]:
        """The partitions, with only these columns."""

    def check_text(self, label: Any) -> None:
        """Refuse a column of text that may have been made from values of another type."""

    def cut_to(self, labels: list[Any]) -> Partitioned:
        """The partitions without any other columns, so that a pickle does not hold them."""

    def filtered(self, labels: list[Any], keep: Callable[[pd.DataFrame], pd.DataFrame]) -> Partitioned:
        """The rows that `keep` leaves of each partition, from its columns with these labels."""


@dataclass(frozen=True, eq=False)
class Scope:
    """The data and the `env` in which R code is evaluated."""

    #: The data, or a pandas frame of it; for partitioned data, its columns with no rows.
    table: DataTable
    env: Mapping[str, Any] = field(default_factory=dict)
    data_name: str | None = None
    #: Columns of the data that are themselves matrices, which a pandas frame cannot hold.
    matrices: Mapping[str, Any] = field(default_factory=dict)
    partitions: Partitioned | None = None
    #: Whether the data has lost columns, as it does when a fit is pickled or saved.
    cut_down: bool = False
    #: The options in force when the data was given. R code in this scope is always evaluated under them.
    options: Options = field(default_factory=current)

    def __post_init__(self) -> None:
        if isinstance(self.table, pd.DataFrame):
            object.__setattr__(self, "table", PandasTable(self.table))

    @property
    def data(self) -> pd.DataFrame:
        """All the data in pandas. For any other kind of frame, this converts every column."""
        return self.table.frame

    @property
    def size(self) -> int:
        return self.table.size

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def labels(self) -> Mapping[str, Any]:
        """Each column's label in the data, under the name that a formula calls it by."""
        return self.table

    def column_name(self, name: str) -> str | None:
        """The column that `name` means. An accent typed in one Unicode form finds a column saved in the other."""
        if name in self.table:
            return name
        forms = () if name.isascii() else (unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
        return next((form for form in forms if form in self.table), None)

    def column(self, name: str) -> Any:
        """A Series or an array, or a matrix."""
        if name in self.matrices:
            matrix = self.matrices[name]
            return aligned(matrix, self.index, name) if isinstance(matrix, pd.DataFrame) else matrix
        column = self.table.column(name)
        if isinstance(dtype := column.dtype, pd.SparseDtype) and dtype == _NOT_KEPT:
            raise LmpyError(
                f"a pickled fit does not keep the column '{name}': give the data again, as in update(..., data=...)"
            )
        return column

    def load(self, names: Iterable[str]) -> None:
        """Announce the names that will be looked up, so that a lazy frame runs its query once for them all."""
        self.table.load(self._columns_among(names))

    def _columns_among(self, names: Iterable[str]) -> Iterable[str]:
        return (column for name in names if (column := self.column_name(name)) is not None)

    def pieces(self, names: Collection[str]) -> Chunks[Scope]:
        """The scope of each partition, which reads only the named columns; in memory, this scope."""
        if self.partitions is None:
            return InMemory(self)
        scope_of = partial(Scope, env=self.env, data_name=self.data_name, options=self.options)
        return self.partitions(self._labels_of(names)).map(scope_of)

    def _labels_of(self, names: Iterable[str]) -> list[Any]:
        return [self.table[name] for name in dict.fromkeys(self._columns_among(names))]

    def take(self, positions: Array, per_row: Collection[str] = ()) -> Scope:
        """Some rows of data in memory. `per_row` names what else in `env` has one value a row."""

        def rows_of(name: str, value: Any) -> Any:
            if isinstance(value, pd.Series | pd.DataFrame):
                return aligned(value, self.index, name).iloc[positions]
            return [value[i] for i in positions] if isinstance(value, list | tuple | range) else value[positions]

        env = {
            name: rows_of(name, value) if is_reserved(name) or (name in per_row and self._has_rows(value)) else value
            for name, value in self.env.items()
        }
        matrices = {name: rows_of(name, value) for name, value in self.matrices.items()}
        return Scope(SomeRows(self.table, positions), env, self.data_name, matrices, None, self.cut_down, self.options)

    def _has_rows(self, value: Any) -> bool:
        return isinstance(value, pd.Series) or (hasattr(value, "__len__") and len(value) == self.size)

    def where(self, mask_of: Callable[[Scope], Array], names: Collection[str]) -> Scope:
        """The rows of partitioned data for which `mask_of`, which reads the named columns of a partition, is true."""
        assert self.partitions is not None
        keep = partial(_masked, mask_of, Scope(NO_DATA, self.env, self.data_name, options=self.options))
        return replace(self, partitions=self.partitions.filtered(self._labels_of(names), keep))

    def collected(self, names: Collection[str]) -> Scope:
        """The named columns of partitioned data, gathered in memory in their order."""
        if self.partitions is None:
            return self
        frame = pd.concat(self.partitions(self._labels_of(names)).reduce(lambda piece: [piece], operator.add))
        # An argument's array is a column of partitioned data, and an entry of `env` in memory.
        arrays = {name: frame.pop(name).array for name in list(frame) if is_reserved(name)}
        return Scope(PandasTable(frame), {**self.env, **arrays}, self.data_name, options=self.options)

    def cut_to(self, names: Collection[str], frames: Collection[str] = ()) -> Scope:
        """Only the columns and the entries of `env` that have these names.

        `frames` are the names that stood for a whole data frame. Such a frame keeps a blank for each other column,
        so that `df[, 2]` still means what it did.
        """
        wanted = {*names, *self._columns_among(names)}
        table = _cut(self.table, wanted, self.data_name in frames and self.data_name not in self.env)
        env = {
            name: _cut(PandasTable(value), wanted, True).frame if name in frames and np.ndim(value) == 2 else value
            for name, value in self.env.items()
            if name in wanted
        }
        matrices = {name: value for name, value in self.matrices.items() if name in wanted}
        partitions = self.partitions and self.partitions.cut_to([table[name] for name in table if name in wanted])
        return Scope(table, env, self.data_name, matrices, partitions, cut_down=True, options=self.options)

    def with_values(self, values: Mapping[str, Any]) -> Scope:
        return replace(self, env={**self.env, **values})


def _masked(mask_of: Callable[[Scope], Array], empty: Scope, piece: Any) -> pd.DataFrame:
    return piece.loc[mask_of(replace(empty, table=piece))]


def _cut(table: DataTable, wanted: Collection[str], keeps_places: bool) -> PandasTable:
    frame = table.select(name for name in table if name in wanted)
    if keeps_places:
        blank = pd.arrays.SparseArray(np.full(table.size, _NOT_KEPT.fill_value, object), dtype=_NOT_KEPT)
        kept = (column.array for _, column in frame.items())
        labels = table.all_labels()
        columns = [next(kept) if str(label) in wanted else blank for label in labels]
        frame = pd.DataFrame(dict(enumerate(columns)), table.index).set_axis(labels, axis=1)
    return PandasTable(frame)


def reserved_name(argument: str) -> str:
    """The name under which an array that serves as `weights`, `offset` or `subset` is evaluated."""
    return f"({argument})"


def is_reserved(name: str) -> bool:
    """Whether the name stands for an array that was given as an argument, or that lmpy made itself."""
    return name in ("(weights)", "(offset)", "(subset)", "(estimated weights)", "(chosen rows)")
