"""Columns under names, whatever holds them. A table is private: nothing that the user does later reaches it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError

# This method is private to pandas, so nothing depends on it but speed.
_OFFERS_ARRAYS = hasattr(pd.DataFrame, "_get_column_array")
_TEXT_AND_FACTORS = (pd.Categorical, pd.arrays.StringArray, pd.arrays.ArrowStringArray)


class DataTable(Mapping[str, Any]):
    """Maps the name that a formula calls each column by to its label. Finding one column does not list the others."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows."""

    @abstractmethod
    def column(self, name: str) -> Any:
        """A pandas Series, or an array of numpy's or pandas'."""

    @abstractmethod
    def all_labels(self) -> list[Any]: ...

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.size)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Every column, in pandas."""
        return self.select(self)

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        names = list(names)
        self.load(names)
        columns = {self[name]: getattr(column := self.column(name), "array", column) for name in names}
        return pd.DataFrame(columns, self.index)

    def load(self, names: Iterable[str]) -> None:
        """Announce the columns that will be read. Only a table that runs a query has a use for this."""

    @cached_property
    def _labels(self) -> dict[str, Any]:
        return {str(label): label for label in self.all_labels()}

    def __getitem__(self, name: str) -> Any:
        return self._labels[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._labels

    def __len__(self) -> int:
        return len(self._labels)


def repeated_column(name: str) -> LmpyError:
    """The refusal of a name that belongs to more than one column."""
    return LmpyError(f"the data has more than one column called '{name}'; rename or drop all but one")


class PandasTable(DataTable):
    """A pandas frame as a table. Nobody may change the frame afterwards."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.index = frame.index
        self._names = frame.columns
        self._read: dict[str, Any] = {}
        # pandas keeps a hash table of its labels from one fit to the next.
        self._named_by_text = self._names.inferred_type == "string" and not self._names.hasnans

    @property
    def size(self) -> int:
        return len(self.index)

    def all_labels(self) -> list[Any]:
        return self.frame.columns.tolist()

    def __contains__(self, name: object) -> bool:
        return name in (self._names if self._named_by_text else self._labels)

    def __getitem__(self, name: str) -> Any:
        return name if self._named_by_text and name in self._names else self._labels[name]

    def column(self, name: str) -> Any:
        if name not in self._read:
            position = self._names.get_loc(name if self._named_by_text else self._labels[name])
            clash = not self._named_by_text and len(self) < self.frame.shape[1]
            if type(position) is not int or (clash and list(map(str, self.all_labels())).count(name) > 1):
                raise repeated_column(name)
            self._read[name] = self._column_at(position)
        return self._read[name]

    def _column_at(self, position: int) -> Any:
        """Ask pandas for the bare array where it offers one. A Series for each column doubles a wide model's time."""
        array = self.frame._get_column_array(position) if _OFFERS_ARRAYS else None
        if type(array) is np.ndarray and array.dtype.kind in "biufO":
            view = array.view()
            view.flags.writeable = False
            return view
        return array if isinstance(array, _TEXT_AND_FACTORS) else self.frame.iloc[:, position]

    def __reduce__(self) -> tuple[Any, ...]:
        return PandasTable, (self.frame,)

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        wanted = set(names)
        return self.frame.loc[:, [str(label) in wanted for label in self.all_labels()]]


class ArrayTable(DataTable):
    """Arrays of one length under text labels."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = arrays

    @property
    def size(self) -> int:
        return len(next(iter(self._arrays.values())))

    def all_labels(self) -> list[Any]:
        return list(self._arrays)

    def column(self, name: str) -> Any:
        return self._arrays[name]


class NoRows(DataTable):
    """New data that is an empty list. It has an empty column under any name that a model asks for."""

    @property
    def size(self) -> int:
        return 0

    def all_labels(self) -> list[Any]:
        return []

    def __getitem__(self, name: str) -> Any:
        return name

    def column(self, name: str) -> Any:
        return np.empty(0, object)


class SomeRows(DataTable):
    """The rows of another table at some positions. A column is cut when it is read."""

    def __init__(self, whole: DataTable, positions: Array) -> None:
        self._whole = whole
        self._positions = positions

    @property
    def size(self) -> int:
        return len(self._positions)

    @cached_property
    def index(self) -> pd.Index:
        return self._whole.index[self._positions]

    def all_labels(self) -> list[Any]:
        return self._whole.all_labels()

    def __getitem__(self, name: str) -> Any:
        return self._whole[name]

    def load(self, names: Iterable[str]) -> None:
        self._whole.load(names)

    def column(self, name: str) -> Any:
        column = self._whole.column(name)
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        return (np.asarray(column) if is_plain else column).take(self._positions)
