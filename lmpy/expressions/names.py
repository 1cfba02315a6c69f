"""What the names in an expression stand for: columns, entries of `env`, data frames and R's own constants."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import common_prototype, conformed, prototype, to_value
from lmpy.data.containers import aligned
from lmpy.data.scope import Scope
from lmpy.data.values import Value, logical, numeric, text
from lmpy.errors import LmpyError, suggestion
from lmpy.expressions.calendar import MONTHS
from lmpy.expressions.deferred import Sheet
from lmpy.expressions.hints import unknown_object
from lmpy.expressions.learned import Learned

_VARIABLES = {
    "T": logical(1), "F": logical(0), "pi": numeric(np.pi), "np.pi": numeric(np.pi),
    "letters": text(list("abcdefghijklmnopqrstuvwxyz")), "LETTERS": text(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")),
    "month.name": text(MONTHS), "month.abb": text([month[:3] for month in MONTHS]),
}  # fmt: skip


class Names:
    """Looks names up in a scope. It notes in `learned` which of them have rows, or keeps to that if it `repeats`."""

    def __init__(self, scope: Scope, learned: Learned, repeats: bool) -> None:
        self._scope, self._learned, self._repeats = scope, learned, repeats
        self._read: dict[tuple[str, bool], Value] = {}
        #: The Series and frames in `env` that lost or repeated rows when they were matched to the data's.
        self.resized: set[str] = set()

    def find(self, name: str, strict: bool = True) -> Value | Sheet:
        """Unless `strict`, a column of new data may have another type than at the fit."""
        if (known := self._read.get((name, strict))) is not None:
            return known
        scope = self._scope
        column = scope.column_name(name)
        if self._repeats:
            if name in self._learned.columns:
                if column is None:
                    raise LmpyError(f"object '{name}' not found in newdata{suggestion(name, scope.labels)}")
                return self._column(name, scope.column(column), strict)
            if name in self._learned.frames:
                if column is not None and column in scope.matrices:
                    return self._sheet(Scope(pd.DataFrame(scope.column(column))), per_row=True)
                if len(self._learned.frames) > 1:
                    raise LmpyError("newdata cannot stand for several data frames; fit to one, passed as `data`")
                return self._data_sheet()
        elif column is not None:
            return self._column(name, scope.column(column), strict)
        if name in scope.env and not callable(scope.env[name]):
            return self._from_env(name, scope.env[name])
        if name == scope.data_name:
            self._learned.frames.add(name)
            return self._data_sheet()
        if name in _VARIABLES:
            return _VARIABLES[name]
        raise unknown_object(name, scope)

    def as_variable(self, name: str) -> Value | Sheet:
        """The same, but a frame in `env` is a matrix: Python has no other with column names."""
        scope = self._scope
        if self._repeats or not isinstance(scope.env.get(name), pd.DataFrame) or scope.column_name(name) is not None:
            return self.find(name)
        frame = scope.env[name]
        return self._column(name, aligned(frame, scope.index, name) if len(frame) == scope.size else frame, True)

    def _from_env(self, name: str, given: Any) -> Value | Sheet:
        scope = self._scope
        can_have_rows = not self._repeats and scope.partitions is None
        if isinstance(given, pd.DataFrame):
            if not (can_have_rows and len(given) == scope.size):
                return self._sheet(Scope(given), per_row=False)
            self._learned.frames.add(name)
            return self._sheet(Scope(self._matched(name, given)), per_row=True)
        if isinstance(given, pd.Series) and can_have_rows:
            given = self._matched(name, given)
        value = to_value(given, name)
        return self._column(name, value, True) if can_have_rows and len(value) == scope.size > 1 else value

    def _matched(self, name: str, given: Any) -> Any:
        index = self._scope.index
        matched = aligned(given, index, name)
        if matched is not given and (len(given) != len(index) or not index.is_unique):
            self.resized.add(name)
        return matched

    def _column(self, name: str, given: Any, strict: bool) -> Value:
        """A column's values. Its type is fixed when it is first read, from all its rows."""
        value, known = to_value(given, name), self._learned.columns
        if self._scope.partitions is not None and name not in known and given.dtype.kind in "OM":
            known[name] = self._partitioned_type(name, value, given.dtype)
        if name in known:
            value = conformed(value, known[name], name, strict)
        else:
            known[name] = prototype(value)
        value = self._read[name, strict] = value.with_per_row(True)
        return value

    def _partitioned_type(self, name: str, declared: Value, dtype: Any) -> Value:
        if isinstance(dtype, pd.StringDtype):
            return declared
        found = self._scope.pieces([name]).reduce(partial(_type_in_partition, name), _common_type)
        return declared if found[0] is None else found[0]

    def _data_sheet(self) -> Sheet:
        def read(name: str, given: Any) -> Value:
            return self._column(name, given, True)

        return _sheet_of(self._scope, read, True, "newdata" if self._repeats else "the data frame")

    def _sheet(self, frame: Scope, per_row: bool) -> Sheet:
        def read(name: str, given: Any) -> Value:
            if per_row and not self._repeats:
                self._learned.members.add(name)
            return to_value(given, name).with_per_row(per_row)

        return _sheet_of(frame, read, per_row, "the data frame")


def _sheet_of(frame: Scope, read: Callable[[str, Any], Value], per_row: bool, where: str) -> Sheet:
    def column(name: str) -> Value:
        if (found := frame.column_name(name)) is None:
            raise LmpyError(f"object '{name}' not found in {where}{suggestion(name, frame.labels)}")
        return read(name, frame.column(found))

    return Sheet(tuple(map(str, frame.table.all_labels())), column, frame.index, per_row, is_whole=True)


#: A part's type, or None if it has no values; and whether its categories are numbers.
_PartType = tuple[Value | None, bool]


def _type_in_partition(name: str, scope: Scope) -> _PartType:
    column = scope.column(str(scope.column_name(name)))
    value = to_value(column, name)
    numbered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.dtype.kind in "iuf"
    return None if value.kind != "factor" and value.missing.all() else prototype(value), numbered


def _common_type(first: _PartType, second: _PartType) -> _PartType:
    numbered = all(is_numbered for part, is_numbered in (first, second) if part is not None and part.levels)
    return common_prototype(first[0], second[0], float if numbered else str), numbered
