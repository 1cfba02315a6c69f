"""Functions of each element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.data.values import FALSE, Value, numeric, recycled, unified
from lmpy.errors import LmpyError, warn
from lmpy.expressions.functions.conversions import as_logical
from lmpy.expressions.functions.table import Invocation, function
from lmpy.formula.deparse import deparse
from lmpy.printing.numbers import round_half_even

_SHARED_WITH_NUMPY = [
    "abs",
    "sqrt",
    "exp",
    "expm1",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "sign",
    "floor",
    "trunc",
]
_ELEMENTWISE: dict[str, Callable[[Array], Array]] = {
    **{prefix + name: getattr(np, name) for name in _SHARED_WITH_NUMPY for prefix in ("", "np.")},
    **{
        spelled: getattr(np, "arc" + name)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for spelled in ("a" + name, "np.arc" + name)
    },
    "np.log": np.log,
    "np.square": np.square,
    "np.ceil": np.ceil,
    "ceiling": np.ceil,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "factorial": lambda x: special.gamma(x + 1),
    "qlogis": special.logit,
    "plogis": special.expit,
    "qnorm": special.ndtri,
    "pnorm": special.ndtr,
}


def _computed(call: Invocation, formula: Callable[..., Array], *arguments: Value) -> Value:
    values = recycled(*arguments)
    result = formula(*(value.numbers for value in values))
    made = np.isnan(result)
    if made.any() and (made & ~np.logical_or.reduce([value.missing for value in values])).any():
        warn(f"NaNs produced in {deparse(call.node)}")
    return values[0].with_numbers(result)


def _enter(name: str, formula: Callable[[Array], Array]) -> None:
    function(name, rows="x")(lambda call, x: _computed(call, formula, x))


for _name, _formula in _ELEMENTWISE.items():
    _enter(_name, _formula)


@function("log", "logb", rows="x base")
def log(call: Invocation, x: Value, base: Value | None = None) -> Value:
    if base is None:
        return _computed(call, np.log, x)
    return _computed(
        call, lambda x, b: np.where(b == 10, np.log10(x), np.where(b == 2, np.log2(x), np.log(x) / np.log(b))), x, base
    )


@function("atan2", rows="y x")
def atan2(call: Invocation, y: Value, x: Value) -> Value:
    return _computed(call, np.arctan2, y, x)


@function("np.power", rows="x y")
def power(call: Invocation, x: Value, y: Value) -> Value:
    return _computed(call, np.power, x, y)


@function("round", rows="x digits")
def round_(call: Invocation, x: Value, digits: Value = numeric(0)) -> Value:
    return _computed(call, lambda x, digits: round_half_even(x, np.floor(digits + 0.5)), x, digits)


@function("signif", rows="x digits")
def signif(call: Invocation, x: Value, digits: Value = numeric(6)) -> Value:
    def rounded(x: Array, digits: Array) -> Array:
        shift = np.maximum(1, np.round(digits)) - 1 - np.floor(np.log10(np.abs(x)))
        scale = 10.0 ** np.abs(shift)
        return np.where(
            np.isfinite(scale), np.where(shift >= 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale), x
        )

    return _computed(call, rounded, x, digits)


@function("pmin", "pmax", rows="...")
def parallel_extreme(call: Invocation, *values: Value, na_rm: Value = FALSE) -> Value:
    if not values:
        raise LmpyError("no arguments")
    pairs: list[np.ufunc] = [np.fmin, np.fmax] if na_rm.flag("na.rm") else [np.minimum, np.maximum]
    values = tuple(recycled(*values))
    result = functools.reduce(pairs[call.name.endswith("max")], (value.numbers for value in values))
    return values[0].with_numbers(result)


@function("ifelse", rows="test yes no")
def ifelse(call: Invocation, test: Value, yes: Value, no: Value) -> Value:
    test = as_logical(call, test)
    if test.data.size and not (yes.data.size and no.data.size):
        raise LmpyError("replacement has length zero")
    yes, no = unified([yes.flat, no.flat])
    first, second = (np.resize(each.data, test.data.size).reshape(test.data.shape, order="F") for each in (yes, no))
    chosen = np.where(test.missing, -1 if yes.is_coded else np.nan, np.where(test.numbers != 0, first, second))
    if yes.is_coded and chosen.ndim > 1:
        raise LmpyError("a matrix of text is not supported")
    return replace(yes, data=chosen, columns=test.columns)


@function("is.na", rows="x", by_label=True)
def is_na(call: Invocation, x: Value) -> Value:
    return x.with_numbers(x.missing, "logical")


@function("is.finite", rows="x")
def is_finite(call: Invocation, x: Value) -> Value:
    return x.with_numbers(np.isfinite(x.numbers), "logical")
