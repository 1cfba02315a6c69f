"""Calls Python functions from `env`, and tries each on a few rows to see whether it treats every row by itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.data.columns import conformed, to_value
from lmpy.data.values import EXACT_INTEGERS, Value
from lmpy.errors import LmpyError, ignoring
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import DOTS, Function
from lmpy.expressions.learned import Levels

_MOST_ROWS_TRIED = 500
# Vector instructions and BLAS round differently with the length of an array.
_ROUNDING = 1e-12


def python_function(name: str, function: Callable[..., Any]) -> Function:
    """A Python function as a formula calls it. numpy's ufuncs are known to treat each row by itself."""
    if isinstance(function, np.ufunc) and not function.signature:
        return Function(name, functools.partial(_run, function), rows=(DOTS,))
    return Function(name, functools.partial(_run_and_try, function), raw=True)


def _run(function: Callable[..., Any], call: Invocation, /, *values: Value) -> Value:
    given = [value.to_python() if value.per_row or len(value) != 1 else _scalar(value) for value in values]
    named = list(zip(call.dot_names, given, strict=True))
    try:
        result = function(*(each for key, each in named if not key), **{key: each for key, each in named if key})
    except Exception as error:
        raise LmpyError(f"the Python function '{call.name}' raised {type(error).__name__}: {error}") from error
    return to_value(result, f"{call.name}()")


def _scalar(value: Value) -> Any:
    scalar = value.to_python()[0]
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() and abs(scalar) < EXACT_INTEGERS else scalar


def _run_and_try(function: Callable[..., Any], call: Invocation, /, *arguments: Any) -> Value:
    call.dot_names = [name for name, each in zip(call.dot_names, arguments, strict=True) if each is not None]
    given = [each for each in arguments if each is not None]
    values = [each if isinstance(each, Value) else call.columns_as_fitted(each).matrix() for each in given]
    call.require_one_piece(*values)
    result = _run(function, call, *values)
    columns = [value for value in values if value.per_row]
    if not columns:
        return result
    if any(len(column) != len(result) for column in columns):
        call.entangle(*columns)
    elif not _treats_rows_apart(functools.partial(_run, function, call), values, result):
        call.entangle(*columns)
        # A function with a memory, such as a scaler's `fit_transform`, must have seen all the rows last.
        result = _run(function, call, *values)
    elif result.kind == "factor":
        (levels,) = call.remember(Levels, lambda: Levels((result.levels,))).levels
        return conformed(result, Value("factor", result.data, levels, result.ordered), call.name)
    return result


def _treats_rows_apart(run: Callable[..., Value], values: Sequence[Value], result: Value) -> bool:
    size = len(result)
    if size == 0:
        return True
    columns = [result, *(value for value in values if value.per_row)]
    telling = sorted({0, size // 2, size - 1}.union(*map(_telling_rows, columns)))
    # Each row is tried as a pair of copies, because many functions squeeze a single row into a scalar.
    trials = [np.array([row, row]) for row in telling]
    if size > 3:
        trials.append(np.arange(size - 1, -1, -max(2, size // _MOST_ROWS_TRIED)))
    with ignoring():
        try:
            return all(
                _agree(run(*(each.take(rows) if each.per_row else each for each in values)), result, rows)
                for rows in trials
            )
        except LmpyError:
            return False


def _telling_rows(column: Value) -> set[int]:
    """The rows with the extremes and an NA, which centring, clipping or filling in would change."""
    data = column.plain().data.reshape(len(column), -1)
    missing = column.missing_rows
    rows = {int(missing.argmax())}
    if data.size and not missing.all():
        known = np.flatnonzero(~missing)
        data = data[known]
        rows |= set(known[[data.argmin() // data.shape[1], data.argmax() // data.shape[1]]].tolist())
    return rows


def _agree(tried: Value, result: Value, rows: Array) -> bool:
    expected = result.take(rows)
    if tried.data.shape != expected.data.shape:
        return False
    if tried.is_coded or expected.is_coded:
        return tried.strings() == expected.strings()
    if tried.is_time and expected.is_time:
        tried = conformed(tried, expected, "")
    if np.array_equal(tried.numbers, expected.numbers, equal_nan=True):
        return True
    finite = result.numbers[np.isfinite(result.numbers)]
    typical = np.median(np.abs(finite)) if len(finite) else 0
    return bool(np.allclose(tried.numbers, expected.numbers, _ROUNDING, _ROUNDING * typical, equal_nan=True))
