"""The caller's own data frame, which may be edited after a fit has taken its snapshot."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lmpy.data.binding import with_data
from lmpy.data.callsite import caller_values
from lmpy.data.scope import Scope
from lmpy.errors import LmpyError


@dataclass(frozen=True, eq=False)
class CallerData:
    #: The caller's variable that held the data, if one did.
    variable: str | None
    #: The frame itself, for as long as the caller keeps it.
    frame: weakref.ref[pd.DataFrame] | None

    @staticmethod
    def of(data: Any, variable: str | None) -> CallerData:
        return CallerData(variable, weakref.ref(data) if isinstance(data, pd.DataFrame) else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process there is no such frame."""
        return CallerData, (None, None)

    def edited_columns(self, snapshot: Scope, names: Iterable[str]) -> list[str]:
        """Those of the named columns in which the caller's data now differs from the snapshot."""
        data = self._data_now()
        if data is None or snapshot.partitions is not None:
            return []
        try:
            now = with_data(snapshot, data, "data")
        except LmpyError:
            return []
        return [name for name in names if now.column_name(name) and not _is_unchanged(snapshot, now, name)]

    def _data_now(self) -> Any:
        """As in R, the variable comes first: `d = d[d.x > 0]` is an edit too."""
        with contextlib.suppress(LmpyError):
            if self.variable and (found := caller_values([self.variable], _is_in_memory)):
                return found[self.variable]
        return self.frame and self.frame()


def _is_in_memory(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping) or (hasattr(data, "columns") and hasattr(data, "to_pandas"))


def _is_unchanged(before: Scope, now: Scope, name: str) -> bool:
    if not before.column_name(name):
        return False
    old, new = (pd.DataFrame(scope.column(scope.column_name(name) or name)) for scope in (before, now))
    return bool(old.reset_index(drop=True).equals(new.reset_index(drop=True)))
