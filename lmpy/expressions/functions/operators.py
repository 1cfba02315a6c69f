"""Arithmetic, comparison and logic, with R's NA rules."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.values import Kind, Value, logical, recycled
from lmpy.errors import LmpyError, listing
from lmpy.expressions.functions.conversions import as_time
from lmpy.expressions.functions.table import Invocation, function

_ARITHMETIC = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide,
    "^": np.power, "%%": np.mod, "%/%": np.floor_divide,
}  # fmt: skip
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal,
}  # fmt: skip


@function(*_ARITHMETIC, rows="e1 e2")
def arithmetic(call: Invocation, e1: Value, e2: Value | None = None) -> Value:
    symbol = call.name
    if e2 is None:
        if symbol not in ("+", "-") or len(call.node.arguments) > 1:
            raise LmpyError(f"'{symbol}' needs two values")
        return e1.with_numbers(-e1.numbers if symbol == "-" else e1.numbers, _result_kind(symbol, e1, e1))
    if e1.is_time and e2.is_time:
        e2 = as_time(e2, e1)
    squares = symbol == "^" and e2.data.shape == (1,) and e2.numbers[0] == 2
    left, right = recycled(e1, e2)
    result = left.numbers * left.numbers if squares else _ARITHMETIC[symbol](left.numbers, right.numbers)
    if symbol in ("+", "-") and e1.is_time != e2.is_time:
        return replace(left if e1.is_time else right, data=result)
    return (left if left.columns else right).with_numbers(result, _result_kind(symbol, e1, e2))


def _result_kind(symbol: str, e1: Value, e2: Value) -> Kind:
    return "integer" if symbol not in ("/", "^") and {e1.kind, e2.kind} <= {"integer", "logical"} else "numeric"


@function(*_COMPARISONS, rows="e1 e2")
def compare(call: Invocation, e1: Value, e2: Value) -> Value:
    symbol = call.name
    if (e1.is_time or e2.is_time) and all(each.is_time or each.is_coded for each in (e1, e2)):
        like = e1 if e1.kind == "POSIXct" or not e2.is_time else e2
        e1, e2 = as_time(e1, like), as_time(e2, like)
    elif e1.is_coded or e2.is_coded:
        levels = _comparable_levels(symbol, e1, e2)
        e1, e2 = (Value("numeric", np.where((codes := each.recoded(levels)) < 0, np.nan, codes)) for each in (e1, e2))
    left, right = recycled(e1, e2)
    return _truth(left, _COMPARISONS[symbol](left.numbers, right.numbers), left.missing | right.missing)


def _comparable_levels(symbol: str, e1: Value, e2: Value) -> list[str]:
    labels = list(dict.fromkeys([*e1.as_text().levels, *e2.as_text().levels]))
    factor = next((each for each in (e1, e2) if each.kind == "factor"), None)
    if symbol in ("==", "!="):
        return labels
    if factor is None:
        if not (e1.is_coded and e2.is_coded):
            raise LmpyError(f"'{symbol}' would compare a number with text in alphabetical order; use as.numeric()")
        return collated(labels)
    if not factor.ordered:
        raise LmpyError(f"'{symbol}' not meaningful for factors, unless they are ordered")
    if len(labels) > len(factor.levels):
        raise LmpyError(f"'{symbol}' compares with a value that is none of the levels {listing(factor.levels)}")
    return list(factor.levels)


def _truth(like: Value, true: Array, unknown: Array) -> Value:
    return like.with_numbers(np.where(unknown, np.nan, true), "logical")


@function("!", rows="x")
def negate(call: Invocation, x: Value) -> Value:
    return _truth(x, x.numbers == 0, x.missing)


@function("&", "&&", "|", "||", "xor", rows="x y")
def connect(call: Invocation, x: Value, y: Value) -> Value:
    symbol = call.name
    if symbol in ("&&", "||") and any(each.per_row or len(each) != 1 for each in (x, y)):
        raise LmpyError(f"'{symbol}' takes single values; for columns use '{symbol[0]}'")
    x, y = recycled(x, y)
    unknown = x.missing | y.missing
    if symbol[0] == "&":
        false = (x.numbers == 0) | (y.numbers == 0)
        return _truth(x, ~false, unknown & ~false)
    first, second = np.abs(x.numbers) > 0, np.abs(y.numbers) > 0
    if symbol[0] == "|":
        return _truth(x, first | second, unknown & ~(first | second))
    return _truth(x, first != second, unknown)


@function("%in%", "is.element", rows="x")
def is_in(call: Invocation, x: Value, table: Value) -> Value:
    x, table = x.flat, table.flat
    if x.is_time and table.is_coded:
        table = as_time(table, x)
    if x.is_coded or table.is_coded:
        found = x.recoded([label for label in dict.fromkeys(table.strings()) if label is not None]) >= 0
    else:
        found = np.isin(x.numbers, table.numbers)
    return logical(found | (x.missing & table.missing.any()))
