"""What the names in an expression stand for, and what to tell the user about one that is not found.

A name can be a column, an entry of `env`, a data frame or one of R's own constants.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.callsite import caller_values
from lmpy.data.columns import common_prototype, conformed, prototype, to_value
from lmpy.data.containers import aligned
from lmpy.data.scope import Scope
from lmpy.data.values import Value, logical, numeric, text
from lmpy.errors import LmpyError, suggestion
from lmpy.expressions.calendar import MONTHS
from lmpy.expressions.deferred import FrameValue
from lmpy.expressions.functions.table import FUNCTIONS
from lmpy.expressions.learned import Learned

_VARIABLES = {
    "T": logical(1), "F": logical(0), "pi": numeric(np.pi), "np.pi": numeric(np.pi),
    "letters": text(list("abcdefghijklmnopqrstuvwxyz")), "LETTERS": text(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")),
    "month.name": text(MONTHS), "month.abb": text([month[:3] for month in MONTHS]),
}  # fmt: skip
_ELSEWHERE = {
    "Error": "only aov() takes Error() strata",
    "lag": "R has two. Write dplyr::lag, which moves values down the rows; stats::lag leaves them where they are",
    "lead": "write dplyr::lead",
    **dict.fromkeys(("s", "te", "ti"), "penalised splines are in pyGAM. For a spline with fixed df write ns(x, 4)"),
    **{
        name: f'write as.integer(format(x, "%{code}"))'
        for name, code in {"year": "Y", "month": "m", "day": "d", "mday": "d", "yday": "j", "hour": "H"}.items()
    },
    "wday": "write weekdays(x)",
    "as.POSIXlt": 'for a part of a date or time write as.integer(format(x, "%m")), or another code',
    "strptime": "write as.POSIXct(x, format = ...)",
}


class Names:
    """Looks names up in a scope.

    At a fit, it notes in `learned` which names have a value for each row. If it `repeats` a fit's evaluation, the new
    data must supply exactly those.
    """

    def __init__(self, scope: Scope, learned: Learned, repeats: bool) -> None:
        self._scope = scope
        self._learned = learned
        self._repeats = repeats
        self._read: dict[tuple[str, bool], Value] = {}
        #: The Series and frames in `env` that lost or repeated rows when they were matched to the data's.
        self.resized: set[str] = set()

    def find(self, name: str, strict: bool = True) -> Value | FrameValue:
        """What a name stands for. Unless `strict`, a column of new data may have another type than at the fit."""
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
                    return self._frame_value(Scope(pd.DataFrame(scope.column(column))), per_row=True)
                if len(self._learned.frames) > 1:
                    raise LmpyError("newdata cannot stand for several data frames; fit to one, passed as `data`")
                return self._data_frame_value()
        elif column is not None:
            return self._column(name, scope.column(column), strict)
        if name in scope.env and not callable(scope.env[name]):
            return self._from_env(name, scope.env[name])
        if name == scope.data_name:
            self._learned.frames.add(name)
            return self._data_frame_value()
        if name in _VARIABLES:
            return _VARIABLES[name]
        raise unknown_object(name, scope)

    def as_variable(self, name: str) -> Value | FrameValue:
        """What a name stands for as a whole term. A frame in `env` is then a matrix with named columns."""
        scope = self._scope
        if self._repeats or not isinstance(scope.env.get(name), pd.DataFrame) or scope.column_name(name) is not None:
            return self.find(name)
        frame = scope.env[name]
        return self._column(name, aligned(frame, scope.index, name) if len(frame) == scope.size else frame, True)

    def _from_env(self, name: str, given: Any) -> Value | FrameValue:
        scope = self._scope
        can_have_rows = not self._repeats and scope.partitions is None
        if isinstance(given, pd.DataFrame):
            if not (can_have_rows and len(given) == scope.size):
                return self._frame_value(Scope(given), per_row=False)
            self._learned.frames.add(name)
            return self._frame_value(Scope(self._matched(name, given)), per_row=True)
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
        value = to_value(given, name)
        known = self._learned.columns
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

    def _data_frame_value(self) -> FrameValue:
        def read(name: str, given: Any) -> Value:
            return self._column(name, given, True)

        return _frame_value_of(self._scope, read, True, "newdata" if self._repeats else "the data frame")

    def _frame_value(self, frame: Scope, per_row: bool) -> FrameValue:
        def read(name: str, given: Any) -> Value:
            if per_row and not self._repeats:
                self._learned.members.add(name)
            return to_value(given, name).with_per_row(per_row)

        return _frame_value_of(frame, read, per_row, "the data frame")


def _frame_value_of(frame: Scope, read: Callable[[str, Any], Value], per_row: bool, where: str) -> FrameValue:
    def column(name: str) -> Value:
        if (found := frame.column_name(name)) is None:
            raise LmpyError(f"object '{name}' not found in {where}{suggestion(name, frame.labels)}")
        return read(name, frame.column(found))

    return FrameValue(tuple(map(str, frame.table.all_labels())), column, frame.index, per_row, is_whole=True)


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


def unknown_object(name: str, scope: Scope) -> LmpyError:
    """R's error for a name that is not found, with a hint at what the user may have meant."""
    if scope.cut_down:
        hint = ". A pickled or saved fit keeps no other columns: give the data again, as in update(..., data=...)"
    elif name in scope.index.names:
        hint = ". It is the data's index: make it a column with reset_index()"
    elif name in ("True", "False", "None"):
        hint = f". R writes {'NULL' if name == 'None' else name.upper()}"
    elif _caller_has(name, lambda value: not (value is None or callable(value) or isinstance(value, types.ModuleType))):
        near = suggestion(name, scope.labels)
        hint = f'{near or "."} To use your variable of that name, pass env={{"{name}": {name}}}'
    else:
        near = suggestion(name, [*scope.labels, *map(str, scope.env)])
        hint = f"{near or '.'} Pass values that are not in the data with env={{...}}"
    return LmpyError(f"object '{name}' not found{hint}")


def unknown_function(name: str, scope: Scope) -> LmpyError:
    """R's error for a function that is not found, with a hint at what the user may have meant."""
    if _caller_has(name, callable):
        hint = f'. To use your function of that name, pass env={{"{name}": {name}}}'
    elif reason := _ELSEWHERE.get(name.rpartition("::")[2]):
        hint = f": {reason}"
    else:
        known = [*FUNCTIONS, *(str(key) for key, value in scope.env.items() if callable(value))]
        near = suggestion(name, [each for each in known if _is_slip(name, each)])
        hint = f"{near or '.'} Pass a Python function of that name with env={{...}}"
    return LmpyError(f'could not find function "{name}"{hint}')


def _caller_has(name: str, wanted: Callable[[Any], bool]) -> bool:
    with contextlib.suppress(LmpyError):
        return bool(caller_values([name], wanted))
    return False


def _is_slip(typed: str, known: str) -> bool:
    """Whether `typed` is `known` but for case, a lost or doubled letter, or two swapped letters."""
    typed, known = (name.casefold().replace("_", ".") for name in (typed, known))
    slips = {known}
    if len(known) > 3:
        for i, letter in enumerate(known):
            before = known[:i]
            after = known[i + 1 :]
            slips |= {before + after, before + letter * 2 + after, before + after[:1] + letter + after[1:]}
    return typed in slips
