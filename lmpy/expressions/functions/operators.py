"""Arithmetic, comparison and logic, with R's NA rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.values import SECONDS_A_DAY, Value, factor_codes, logical, numeric
from lmpy.errors import LmpyError, listing
from lmpy.expressions.coercion import comparable, number_kind, recycled
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.functions.times import on_one_scale, seconds, time_difference

Operation = Callable[[Array, Array], Array]


def _combined(operation: Operation, e1: Value, e2: Value, keeps_integers: bool = True) -> Value:
    left, right = recycled(e1, e2)
    kind = number_kind(e1, e2) if keeps_integers else "numeric"
    return (left if left.columns else right).with_numbers(operation(left.numbers, right.numbers), kind)


def _exactly(operation: Operation, e1: Value, e2: Value) -> Value:
    """Apply an operation so that long integers keep their last digits, as `id %% 10` needs."""
    rounded = _combined(operation, e1, e2)
    if not any(each.kind == "integer" and each.has_long_integers for each in (e1, e2)):
        return rounded
    left, right = recycled(e1, e2)
    whole = np.isfinite(rounded.data) & (left.numbers % 1 == 0) & (right.numbers % 1 == 0)
    exact = rounded.data.astype(object)
    exact[whole] = operation(*(np.array([*map(int, each.data[whole])], object) for each in (left, right)))
    return replace(rounded, kind="integer", data=exact)


def _in_unit_of(e1: Value, e2: Value, result: Value) -> Value:
    unit = e1.unit or e2.unit
    return replace(result, kind="difftime", unit=unit) if unit else result


@variants({"+": np.add, "-": np.subtract}, rows="e1 e2")
def add_or_subtract(operation: Operation, call: Invocation, e1: Value, e2: Value | None = None) -> Value:
    if e2 is None:
        if len(call.node.arguments) > 1:
            raise LmpyError(f"'{call.name}' needs two values")
        if e1.has_long_integers:
            return _exactly(operation, numeric(0, "integer"), e1)
        return _in_unit_of(e1, e1, e1.with_numbers(operation(np.zeros(()), e1.numbers), number_kind(e1)))
    if e1.is_time and e2.is_time:
        if operation is np.add:
            raise LmpyError("binary + is not defined for two dates or times")
        return time_difference(call, e1, e2)
    if e1.is_time or e2.is_time:
        time = e1 if e1.is_time else e2
        e1, e2 = (_as_step(each, time) if each.unit else each for each in (e1, e2))
        return time.with_data(_combined(operation, e1, e2).data)
    if e1.unit or e2.unit:
        e1, e2 = on_one_scale([e1, e2])
    return _in_unit_of(e1, e2, _exactly(operation, e1, e2))


def _as_step(difference: Value, time: Value) -> Value:
    """A difference of times, in the unit of the date or time that it moves."""
    step = seconds(difference)
    return difference.with_numbers(np.round(step / SECONDS_A_DAY) if time.kind == "Date" else step)


@function("*", rows="e1 e2")
def multiply(call: Invocation, e1: Value, e2: Value) -> Value:
    product = _combined(np.multiply, e1, e2)
    return product if e1.unit and e2.unit else _in_unit_of(e1, e2, product)


@function("/", rows="e1 e2")
def divide(call: Invocation, e1: Value, e2: Value) -> Value:
    if e1.unit and e2.unit:
        e1, e2 = on_one_scale([e1, e2])
    quotient = _combined(np.divide, e1, e2, keeps_integers=False)
    return quotient if e2.unit else _in_unit_of(e1, e2, quotient)


@function("^", rows="e1 e2")
def power(call: Invocation, e1: Value, e2: Value) -> Value:
    if e2.data.shape == (1,) and e2.numbers[0] == 2:
        return e1.with_numbers(e1.numbers * e1.numbers)
    return _combined(np.power, e1, e2, keeps_integers=False)


def _quotient(x: Array, y: Array) -> Array:
    return x // y if x.dtype == object else np.where(np.isinf(x), x / y, x // y)


@variants({"%%": np.mod, "%/%": _quotient}, rows="e1 e2")
def divide_wholly(operation: Operation, call: Invocation, e1: Value, e2: Value) -> Value:
    result = _exactly(operation, e1, e2)
    if number_kind(e1, e2) == "integer" and not e2.numbers.all():
        return result.with_data(np.where(np.isinf(result.numbers), np.nan, result.data))
    return result


@variants({"==": np.equal, "!=": np.not_equal}, rows="e1 e2")
def equate(operation: Operation, call: Invocation, e1: Value, e2: Value) -> Value:
    e1, e2 = on_one_scale([e1, e2])
    if e1.is_coded or e2.is_coded:
        e1, e2 = (each if each.is_coded else each.as_text() for each in (e1, e2))
        levels = tuple(dict.fromkeys([*e1.levels, *e2.levels]))
        e1, e2 = (factor_codes(Value("factor", each.recoded(levels))) for each in (e1, e2))
    return _compared(operation, e1, e2)


@variants({"<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal}, rows="e1 e2")
def compare(operation: Operation, call: Invocation, e1: Value, e2: Value) -> Value:
    e1, e2 = on_one_scale([e1, e2])
    if e1.is_coded or e2.is_coded:
        e1, e2 = (factor_codes(each) for each in in_one_order(call, [e1, e2]))
    return _compared(operation, e1, e2)


def in_one_order(call: Invocation, values: list[Value]) -> list[Value]:
    """Text in alphabetical order, or in that of an ordered factor among it, as factors with the same levels."""
    factor = next((each for each in values if each.kind == "factor"), None)
    if factor is None:
        if not all(each.is_coded or each.missing.all() for each in values):
            raise LmpyError(f"'{call.name}' would compare a number with text in alphabetical order; use as.numeric()")
        factor = Value("factor", np.empty(0), tuple(collated({level for each in values for level in each.levels})))
    elif not factor.ordered:
        raise LmpyError(f"'{call.name}' not meaningful for factors, unless they are ordered")
    ordered = [factor.with_data(each.recoded(factor.levels)) for each in values]
    for each, placed in zip(values, ordered, strict=True):
        if (unknown := np.flatnonzero(placed.missing & ~each.flat.missing)).size:
            label = each.flat.take(unknown[:1]).strings()[0]
            raise LmpyError(
                f"'{call.name}' compares with {label!r}, which is none of the levels {listing(factor.levels)}"
            )
    return ordered


def _compared(operation: Operation, e1: Value, e2: Value) -> Value:
    left, right = (e1, e2) if e2.data.shape == (1,) else recycled(e1, e2)
    return _truth(left, operation(*comparable(left, right)), left.missing | right.missing)


def _truth(like: Value, true: Array, unknown: Array) -> Value:
    return like.with_numbers(np.where(unknown, np.nan, true), "logical")


@function("!", rows="x")
def negate(call: Invocation, x: Value) -> Value:
    return _truth(x, x.numbers == 0, x.missing)


@function("&", rows="x y")
def both(call: Invocation, x: Value, y: Value) -> Value:
    x, y = recycled(x, y)
    false = (x.numbers == 0) | (y.numbers == 0)
    return _truth(x, ~false, (x.missing | y.missing) & ~false)


@function("|", rows="x y")
def either(call: Invocation, x: Value, y: Value) -> Value:
    x, y = recycled(x, y)
    true = (np.abs(x.numbers) > 0) | (np.abs(y.numbers) > 0)
    return _truth(x, true, (x.missing | y.missing) & ~true)


@variants({"&&": both, "||": either})
def of_single_values(connect: Callable[..., Value], call: Invocation, x: Value, y: Value) -> Value:
    if any(each.per_row or len(each) != 1 for each in (x, y)):
        raise LmpyError(f"'{call.name}' takes single values; for columns use '{call.name[0]}'")
    return connect(call, x, y)


@function("xor", rows="x y")
def xor(call: Invocation, x: Value, y: Value) -> Value:
    x, y = recycled(x, y)
    return _truth(x, (x.numbers != 0) != (y.numbers != 0), x.missing | y.missing)


@function("%in%", "is.element", rows="el", has_settings=False)
def is_in(call: Invocation, el: Value, set_: Value) -> Value:
    x, table = on_one_scale([el.flat, set_.flat])
    if x.is_coded or table.is_coded:
        x = x.as_text()
        found = x.recoded([label for label in dict.fromkeys(table.strings()) if label is not None]) >= 0
        return logical(found | (x.missing & table.as_text().missing.any()))
    elements, members = comparable(x, table)
    found = (
        np.array([*map(set(members).__contains__, elements)]) if members.dtype == object else np.isin(elements, members)
    )
    return logical(found.astype(bool) | (x.missing & table.missing.any()))
