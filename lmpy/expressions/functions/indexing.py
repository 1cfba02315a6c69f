"""`[`, `[[` and `$`, and the functions that take a data frame."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.scope import row_names
from lmpy.data.values import Value, factor_codes, logical, numeric, text
from lmpy.errors import LmpyError
from lmpy.expressions.functions.table import Invocation, function
from lmpy.expressions.learned import ColumnNames
from lmpy.formula.tree import Name, Node, String


def positions(index: Value, length: int, names: Any = None) -> Array:
    """Zero-based positions for one of R's indices, with -1 where R gives NA. `names` gives the labels, if asked."""
    index = factor_codes(index) if index.kind == "factor" else index.flat
    if index.kind == "character":
        known = {name: i for i, name in reversed(list(enumerate(names() if names else ())))}
        if absent := [name for name in index.strings() if name not in known]:
            raise LmpyError(f"subscript out of bounds: nothing is called {absent[0]!r}")
        return np.array([known[name] for name in index.strings()], np.intp)
    if index.kind == "logical":
        flags = np.resize(index.numbers, length) if 0 < len(index) < length else index.numbers
        found = np.flatnonzero(flags != 0)
        return np.where(np.isnan(flags[found]) | (found >= length), -1, found)
    numbers = np.trunc(index.numbers)
    if (numbers < 0).any():
        if not (numbers <= 0).all():
            raise LmpyError("can't mix positive or NA subscripts with negative subscripts")
        return np.delete(np.arange(length), (-numbers[(numbers < 0) & (numbers >= -length)] - 1).astype(np.intp))
    numbers = numbers[numbers != 0]
    return np.where(numbers <= length, numbers - 1, -1).astype(np.intp)


def _within(index: Any, length: int, names: Any) -> Array:
    if index is None:
        return np.arange(length)
    found = positions(_vector(index), length, names)
    if (found < 0).any():
        raise LmpyError("subscript out of bounds")
    return found


def _vector(x: Any) -> Value:
    if not isinstance(x, Value):
        raise LmpyError("a vector is needed here, not a data frame or NULL")
    return x


def _frame(x: Any) -> pd.DataFrame:
    if not isinstance(x, pd.DataFrame):
        raise LmpyError("a data frame is needed here")
    return x


@function("$", rows="x", raw=True, quoted="name")
def dollar(call: Invocation, x: Any, name: Node) -> Value:
    if not isinstance(x, pd.DataFrame) or not isinstance(name, Name | String):
        raise LmpyError("$ operator is invalid for atomic vectors")
    return call.context.frame_column(x, name.name if isinstance(name, Name) else name.value)


@function("[[", raw=True)
def element(call: Invocation, x: Any, i: Any) -> Value:
    if isinstance(x, pd.DataFrame):
        names = [str(label) for label in x.columns]
        found = _within(_vector(i), len(names), lambda: names)
    else:
        found = _within(_vector(i), _vector(x).data.size, None)
    if len(found) != 1:
        raise LmpyError("[[ selects exactly one element")
    return call.context.frame_column(x, names[found[0]]) if isinstance(x, pd.DataFrame) else _vector(x).flat.take(found)


@function("[", raw=True)
def subscript(call: Invocation, x: Any, *indices: Any) -> Any:
    if any(call.dot_names) or len(indices) > 2:
        raise LmpyError("[ takes one index, or two for a matrix or data frame")
    if isinstance(x, pd.DataFrame):
        names = [str(label) for label in x.columns]
        columns = _within(indices[-1], len(names), lambda: names)
        call.check_shape(len(x), len(columns))
        if len(indices) == 1:
            return x.iloc[:, columns]
        labels = partial(row_names, x.index)
        if len(columns) != 1:
            return x.iloc[slice(None) if indices[0] is None else _within(indices[0], len(x), labels), columns]
        column = call.context.frame_column(x, names[columns[0]])
        return column if indices[0] is None else column.take(positions(_vector(indices[0]), len(x), labels))
    x = _vector(x)
    if len(indices) == 1:
        return x if indices[0] is None else x.flat.take(positions(_vector(indices[0]), x.data.size))
    if x.data.ndim != 2:
        raise LmpyError("incorrect number of dimensions")
    columns = _within(indices[1], x.width, lambda: x.columns or ())
    call.check_shape(len(x), len(columns))
    data = x.data[_within(indices[0], len(x), None)][:, columns]
    if len(columns) == 1:
        return Value(x.kind, data[:, 0])
    return Value(x.kind, data, columns=x.columns and tuple(x.columns[j] for j in columns))


@function("rownames", "row.names", raw=True)
def rownames(call: Invocation, x: Any) -> Value:
    return replace(text(row_names(_frame(x).index)), per_row=True)


@function("nrow", "NROW", raw=True, summary=True)
def nrow(call: Invocation, x: Any) -> Value:
    return numeric(len(x if isinstance(x, pd.DataFrame) else _vector(x)), "integer")


def _columns(call: Invocation, x: Any) -> list[Value]:
    if not isinstance(x, pd.DataFrame):
        return [_vector(x)]
    return [call.context.frame_column(x, name) for name in _names(call, x)]


def _names(call: Invocation, frame: pd.DataFrame) -> tuple[str, ...]:
    """The frame's columns at the fit; new data may have others too, or another order."""
    return call.remember(ColumnNames, lambda: ColumnNames(tuple(map(str, frame.columns)))).names


@function("as.matrix", raw=True)
def as_matrix(call: Invocation, x: Any) -> Value:
    columns = _columns(call, x)
    if not columns:
        raise LmpyError("the data frame has no columns")
    names = _names(call, x) if isinstance(x, pd.DataFrame) else columns[0].columns
    return Value(
        "numeric", np.column_stack([each.numbers for each in columns]), columns=names, per_row=columns[0].per_row
    )


@function("complete.cases", raw=True)
def complete_cases(call: Invocation, *values: Any) -> Value:
    if sum(isinstance(value, pd.DataFrame) for value in values) > 1:
        raise LmpyError("complete.cases takes one data frame at most")
    columns = [column for value in values for column in _columns(call, value)]
    if len({len(column) for column in columns}) != 1:
        raise LmpyError("not all arguments have the same length")
    return replace(logical(~np.column_stack([each.missing for each in columns]).any(axis=1)), per_row=True)
