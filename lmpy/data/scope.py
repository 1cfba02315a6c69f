"""What the names in a formula can refer to: a private snapshot of the data and of `env`."""

from __future__ import annotations

import copy
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.chunks import Chunks, InMemory
from lmpy.errors import LmpyError, listing

NO_DATA = pd.DataFrame()
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True, eq=False)
class Scope:
    #: The data; for partitioned data, its columns with no rows.
    data: pd.DataFrame
    env: Mapping[str, Any] = field(default_factory=dict)
    data_name: str | None = None
    #: Columns of the data that are themselves matrices, which a pandas frame cannot hold.
    matrices: Mapping[str, Any] = field(default_factory=dict)
    #: For partitioned data: gives the partitions, cut down to some columns.
    partitions: Callable[[list[Any]], Chunks[pd.DataFrame]] | None = None
    #: Whether the data has lost columns, as it does when a fit is pickled or saved.
    cut_down: bool = False

    @cached_property
    def labels(self) -> dict[str, Any]:
        """Each column's label in the data, under the name that a formula calls it by."""
        return {str(label): label for label in self.data.columns.tolist()}

    @cached_property
    def _repeated(self) -> set[str]:
        if len(self.labels) == self.data.shape[1]:
            return set()
        return {name for name, times in Counter(map(str, self.data.columns)).items() if times > 1}

    def column_name(self, name: str) -> str | None:
        """The column that `name` means. An accent typed in one Unicode form finds a column saved in the other."""
        forms = [name] if name.isascii() else [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
        return next((form for form in forms if form in self.labels), None)

    def column(self, name: str) -> Any:
        if name in self._repeated:
            raise LmpyError(f"the data has more than one column called '{name}'; rename or drop all but one")
        if name in self.matrices:
            matrix = self.matrices[name]
            return aligned(matrix, self.data.index, name) if isinstance(matrix, pd.DataFrame) else matrix
        return self.data[self.labels[name]]

    def pieces(self, names: Collection[str]) -> Chunks[Scope]:
        """The scope of each partition, which reads only the named columns; in memory, this scope."""
        if self.partitions is None:
            return InMemory(self)
        used = [self.labels[name] for name in dict.fromkeys(map(self.column_name, names)) if name is not None]
        return self.partitions(used).map(partial(Scope, env=self.env, data_name=self.data_name))

    def cut_to(self, names: Collection[str]) -> Scope:
        """Only the columns and the entries of `env` that have these names."""
        wanted = {*names, *map(self.column_name, names)}

        def cut(frame: pd.DataFrame) -> pd.DataFrame:
            return frame.loc[:, [str(label) in wanted for label in frame.columns]]

        env = {name: value for name, value in self.env.items() if name in wanted}
        matrices = {name: value for name, value in self.matrices.items() if name in wanted}
        return replace(self, data=cut(self.data), env=env, matrices=matrices, cut_down=True)

    def with_values(self, values: Mapping[str, Any]) -> Scope:
        return replace(self, env={**self.env, **values})


def reserved_name(argument: str) -> str:
    """The name under which an array passed as `weights`, `offset` or `subset` is evaluated."""
    return f"({argument})"


def is_reserved(name: str) -> bool:
    return name in ("(weights)", "(offset)", "(subset)")


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """The data as a pandas frame that later changes to the original cannot reach."""
    if isinstance(data, pd.DataFrame):
        if isinstance(data.columns, pd.MultiIndex):
            raise LmpyError(f"'{argument}' has several levels of column names; flatten them to one")
        frame = data.copy(deep=not _COPIES_ON_WRITE)
        frame.attrs = {}  # pandas would copy them again for every column read.
        return frame
    if hasattr(data, "to_pandas") and (hasattr(data, "column_names") or hasattr(data, "columns")):
        try:
            return as_frame(data.to_pandas(), argument)
        except ImportError:
            raise LmpyError(f"reading a {type(data).__module__} frame needs pyarrow: pip install pyarrow") from None
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    if not isinstance(data, Mapping):
        kind = f"{type(data).__module__.split('.')[0]} {type(data).__name__}".removeprefix("builtins ")
        raise LmpyError(f"'{argument}' must be a data frame in memory or a dict of columns, not a {kind}")
    lengths = {name: len(column) for name, column in data.items() if pd.api.types.is_list_like(column)}
    if len(set(lengths.values())) > 1:
        raise LmpyError(
            f"variable lengths differ in '{argument}': {listing(f'{k} has {n}' for k, n in lengths.items())}"
        )
    index = next((column.index for column in data.values() if isinstance(column, pd.Series)), None)
    columns = {name: aligned(each, index, name) if isinstance(each, pd.Series) else each for name, each in data.items()}
    try:
        return pd.DataFrame(columns, index=index if lengths else pd.RangeIndex(1), copy=True)
    except (ValueError, TypeError) as error:
        raise LmpyError(f"'{argument}' cannot be made a data frame: {error}") from None


def snapshot(env: Any) -> dict[str, Any]:
    """Copies of the entries of `env` that a formula could use."""
    if not isinstance(env, Mapping):
        raise LmpyError(f"'env' must be a dict of values and functions, not a {type(env).__name__}")
    kept = {}
    for name, value in env.items():
        if isinstance(value, pd.Series | pd.DataFrame):
            kept[name] = value.copy(deep=not _COPIES_ON_WRITE)
        elif callable(value) or pd.api.types.is_scalar(value):
            kept[name] = value
        elif isinstance(value, list | tuple | range) or hasattr(value, "__array__"):
            kept[name] = copy.deepcopy(value)
    return kept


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


def row_names(index: Any, default: bool | None = None) -> list[str]:
    """The row labels as R would print them: those of a default index count from 1.

    For some of the data's rows, `default` says whether the whole index is the default one.
    """
    if default is None:
        default = numbering(index) == range(len(index))
    if default:
        return [str(label + 1) for label in index.tolist()]
    if isinstance(index, pd.MultiIndex):
        return [".".join(map(str, labels)) for labels in index]
    return [str(label) for label in index.astype(str)]


def numbering(index: Any) -> range | None:
    """The run of row numbers that the labels are, if they are one."""
    if index.dtype.kind not in "iu" or index.name is not None or index.hasnans:
        return None
    start = int(index[0]) if len(index) else 0
    return range(start, start + len(index)) if (index == np.arange(len(index)) + start).all() else None
