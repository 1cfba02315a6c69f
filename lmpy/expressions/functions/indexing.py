"""`[`, `[[` and `$`, and the functions that take a data frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data.row_labels import row_names
from lmpy.data.values import TRUE, Value, factor_codes, logical, text
from lmpy.errors import LmpyError
from lmpy.expressions.deferred import FrameValue
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.learned import ColumnNames
from lmpy.formula.tree import Call, Name, Node, Parens, String, Unary, children

#: Gives the labels of what is indexed, which only an index of text needs.
Labels = Callable[[], Sequence[str]]
_KEEPING_NUMBERS = (
    "c", "[", "[[", "$", "I", "sort", "rev", "unique", "head", "tail", "rep", "as.integer", "as.numeric", "as.vector",
)  # fmt: skip


def positions(index: Value, length: int, names: Labels = tuple) -> Array:
    """Zero-based positions for one of R's indices, with -1 where R gives NA."""
    index = factor_codes(index) if index.kind == "factor" else index.flat
    if index.kind == "character":
        found = _firsts(index, names())
        if (found < 0).any():
            absent = index.take(np.flatnonzero(found < 0)[:1]).strings()[0]
            raise LmpyError(f"subscript out of bounds: nothing is called {absent!r}")
        return found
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


def passed_on(node: Node) -> Iterator[str]:
    """The variables whose numbers an expression passes on unchanged, or with a minus sign, as `-c(rows)` does."""
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Parens | Unary):
        yield from passed_on(children(node)[0])
    elif isinstance(node, Call) and node.function in _KEEPING_NUMBERS:
        for argument in node.arguments if node.function == "c" else node.arguments[:1]:
            yield from passed_on(argument.value)


def _refuse_positions_from_python(call: Invocation, index: Value) -> None:
    env = call.context.scope.env
    if index.is_number and len(index) > 1:
        for name in passed_on(call.sources[id(index)]):
            if np.ndim(env.get(name, 0)):
                raise LmpyError(
                    f"this takes row numbers from '{name}', and Python counts from 0 where R counts from 1. Choose "
                    f"the rows in Python, as with data.iloc[{name}]. For positions from 0, ({name} + 1) gives R's"
                )


def _within(index: Any, length: int, names: Labels = tuple) -> Array:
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


def _picked(call: Invocation, x: Value | FrameValue, index: Value, found: Array) -> Array:
    """Return the positions `found`, and entangle the call unless it is a shift or a look-up in a constant table."""
    if x.per_row:
        _refuse_positions_from_python(call, index)
    if index.per_row:
        if (
            x.per_row
            or index.kind == "logical"
            or len(found) != len(index)
            or (index.is_number and (index.data < 0).any())
        ):
            call.entangle(x, index)
    elif x.per_row:
        call.require_one_piece(x)
        steps = np.diff(found[found >= 0])
        if index.is_coded or not ((steps == 0) | (steps == 1)).all() or (steps == 0).sum() > (steps == 1).sum():
            call.entangle(x)
    return found


def _chosen_names(call: Invocation, x: FrameValue, index: Any) -> tuple[str, ...]:
    """The columns that the index chose at the fit; new data may have others too, or another order."""

    def learn() -> ColumnNames:
        found = _within(index, len(x.names), lambda: x.names)
        call.check_shape(len(x), len(found))
        return ColumnNames(tuple(x.names[j] for j in found))

    if index is not None:
        call.entangle(_vector(index))
    return call.remember_apart(ColumnNames, learn).names


@function("$", raw=True, quoted="name")
def dollar(call: Invocation, x: Any, name: Node) -> Value:
    if not isinstance(x, FrameValue) or not isinstance(name, Name | String):
        raise LmpyError("$ operator is invalid for atomic vectors")
    return x.column(name.name if isinstance(name, Name) else name.value)


@function("[[", raw=True)
def element(call: Invocation, x: Any, i: Any, *, exact: Value = TRUE) -> Value:
    if not _vector(exact).flag("exact"):
        raise LmpyError("names must be given in full")
    if isinstance(x, FrameValue):
        call.require_one_piece(x)
        names = _chosen_names(call, x, _vector(i))
        if len(names) == 1:
            return x.column(names[0])
    else:
        call.entangle(_vector(x), _vector(i))
        found = _within(i, x.data.size, lambda: x.names or ())
        if len(found) == 1:
            return _vector(x).flat.take(found)
    raise LmpyError("[[ selects exactly one element")


@function("[", raw=True, shifts="x")
def subscript(call: Invocation, x: Any, *indices: Any, drop: Value = TRUE) -> Value | FrameValue:
    if any(call.dot_names) or len(indices) not in (1, 2):
        raise LmpyError("[ takes one index, or two for a matrix or data frame")
    drops = _vector(drop).flag("drop")
    if isinstance(x, FrameValue):
        return _of_frame(call, x, indices[0] if len(indices) == 2 else None, indices[-1], drops and len(indices) == 2)
    vector = _vector(x)
    if len(indices) == 2:
        return _of_matrix(call, vector, indices[0], indices[1], drops)
    if indices[0] is None:
        return vector
    index = _vector(indices[0])
    if vector.width > 1 or index.width > 1:
        if index.width == 2 and vector.data.ndim == 2 and index.is_number:
            raise LmpyError("a matrix of positions is not supported as an index")
        call.entangle(vector, index)
    if index.kind == "character" and vector.names:
        found = _firsts(index, vector.names)
    else:
        found = positions(index, vector.data.size)
    return vector.flat.take(_picked(call, vector, index, found))


def _firsts(index: Value, names: Sequence[str]) -> Array:
    """Where each label first stands among the names, or -1."""
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    return np.array([*(first.get(level, -1) for level in index.levels), -1])[index.data]


def _of_frame(call: Invocation, x: FrameValue, rows: Any, columns: Any, drops: bool) -> Value | FrameValue:
    # Which columns a position means is known only here, and a partition is cut to the columns that the code names.
    call.require_one_piece(x)
    frame = x if columns is None else replace(x, names=_chosen_names(call, x, columns), is_whole=False)
    if rows is not None:
        index = _vector(rows)
        found = _picked(call, x, index, positions(index, len(x), partial(row_names, x.index)))
        per_row = x.per_row or index.per_row
        frame = replace(
            frame,
            column=lambda name: x.column(name).take(found).with_per_row(per_row),
            index=x.index[found] if len(x) else x.index,
            per_row=per_row,
        )
    return frame.column(frame.names[0]) if drops and columns is not None and len(frame.names) == 1 else frame


def _of_matrix(call: Invocation, x: Value, rows: Any, columns: Any, drops: bool) -> Value:
    if x.data.ndim != 2:
        raise LmpyError("incorrect number of dimensions")
    chosen = _within(columns, x.width, lambda: x.columns or ())
    if columns is not None:
        call.entangle(columns)
    call.check_shape(len(x), len(chosen))
    data = x.data[:, chosen]
    if rows is not None:
        data = data[_picked(call, x, _vector(rows), _within(rows, len(x)))]
    if drops and len(chosen) == 1:
        return Value(x.kind, data[:, 0])
    if drops and len(data) == 1 and rows is not None and not (x.per_row and call.context.repeats) and not rows.per_row:
        call.entangle(x)
        return Value(x.kind, data[0])
    return Value(x.kind, data, columns=x.columns and tuple(x.columns[j] for j in chosen))


@function("rownames", "row.names", raw=True)
def rownames(call: Invocation, x: Any) -> Value:
    if not isinstance(x, FrameValue):
        raise LmpyError("a data frame is needed here")
    call.require_one_piece(x)
    if x.index.dtype.kind in "iu":
        call.entangle(x)  # Row numbers.
    return text(row_names(x.index))


@function("as.matrix", rows="x")
def as_matrix(call: Invocation, x: Value, rownames_force: Value | None = None) -> Value:
    """`rownames.force` is ignored: it concerns the matrix's row names, which no model uses."""
    kind = x.kind if x.kind in ("logical", "integer") else "numeric"
    return Value(kind, x.numbers if x.data.ndim == 2 else x.numbers[:, None], columns=x.columns)


@function("complete.cases", raw=True)
def complete_cases(call: Invocation, *values: Any) -> Value:
    columns: list[Value] = []
    for each in values:
        if isinstance(each, FrameValue):
            call.require_one_piece(each)
            columns += map(each.column, call.columns_as_fitted(each).names)
        else:
            columns.append(_vector(each))
    if len({len(column) for column in columns}) != 1:
        raise LmpyError("not all arguments have the same length")
    if not all(column.per_row for column in columns):
        call.entangle(*columns)
    return logical(~np.column_stack([each.missing for each in columns]).any(axis=1))
