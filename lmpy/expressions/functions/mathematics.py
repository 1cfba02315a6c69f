"""Functions that work on each element by itself: mathematics, `ifelse`, and the distribution functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.data import chunks
from lmpy.data.values import FALSE, TRUE, Value, factor_codes, logical, numeric
from lmpy.errors import LmpyError, warn
from lmpy.expressions.coercion import bare, like, number_kind, recycled, unified
from lmpy.expressions.functions.conversions import as_logical
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.operators import in_one_order
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.functions.times import on_one_scale, rounded_time
from lmpy.expressions.learned import SummaryValue
from lmpy.formula.deparse import deparse
from lmpy.printing.numbers import round_half_even

OnArrays = Callable[..., Array]
_ZERO = numeric(0)
_ONE = numeric(1)


def _gamma(x: Array) -> Array:
    return np.where((x <= 0) & (x % 1 == 0), np.nan, special.gamma(x))


def _also_as_numpy(*names: str) -> dict[str, OnArrays]:
    return {prefix + name: getattr(np, name) for name in names for prefix in ("", "np.")}


_ANGLES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTWISE: dict[str, OnArrays] = {
    **_also_as_numpy("sqrt", "exp", "expm1", "log2", "log10", "log1p", *_ANGLES),
    **{spelled: getattr(np, "arc" + name) for name in _ANGLES for spelled in ("a" + name, "np.arc" + name)},
    "np.log": np.log,
    "np.square": np.square,
    "inverse": lambda x: 1 / x,
    "gamma": _gamma,
    "lgamma": special.gammaln,
    "factorial": lambda x: _gamma(x + 1),
}


def computed(call: Invocation, formula: OnArrays, *arguments: Value) -> Value:
    """Apply a formula to recycled arguments, with R's warning if it makes NaN of numbers."""
    values = recycled(*arguments)
    result = formula(*(value.numbers for value in values))
    made = np.isnan(result)
    if made.any() and (made & ~np.logical_or.reduce([value.missing for value in values])).any():
        warn(f"NaNs produced in {deparse(call.node)}")
    return values[0].with_numbers(result)


@variants(_ELEMENTWISE, rows="x")
def elementwise(formula: OnArrays, call: Invocation, x: Value) -> Value:
    return computed(call, formula, x)


@variants({**_also_as_numpy("sign", "floor"), "ceiling": np.ceil, "np.ceil": np.ceil}, rows="x")
def to_whole(formula: OnArrays, call: Invocation, x: Value) -> Value:
    if x.kind == "POSIXct":
        raise LmpyError(f"'{call.name}' not defined for times; use trunc() or round()")
    return like(x, formula(x.numbers))


@function("trunc", "np.trunc", rows="x")
def trunc(call: Invocation, x: Value, units: Value | None = None) -> Value:
    if x.is_time:
        return rounded_time(x, units, to_nearest=False)
    _refuse_units(call, units)
    return like(x, np.trunc(x.numbers))


def _refuse_units(call: Invocation, units: Value | None) -> None:
    if units is not None:
        raise LmpyError(f"unused argument: {call.name} takes 'units' only for times")


@function("abs", "np.abs", rows="x")
def absolute(call: Invocation, x: Value) -> Value:
    return like(x, np.abs(x.numbers)) if x.unit else x.with_numbers(np.abs(x.numbers), number_kind(x))


@function("log", "logb", rows="x base")
def log(call: Invocation, x: Value, base: Value | None = None) -> Value:
    if base is None:
        return computed(call, np.log, x)
    return computed(
        call, lambda x, b: np.where(b == 10, np.log10(x), np.where(b == 2, np.log2(x), np.log(x) / np.log(b))), x, base
    )


@function("atan2", rows="y x")
def atan2(call: Invocation, y: Value, x: Value) -> Value:
    return computed(call, np.arctan2, y, x)


@function("np.power", rows="x y")
def power(call: Invocation, x: Value, y: Value) -> Value:
    return computed(call, np.power, x, y)


@function("round", rows="x digits")
def round_(call: Invocation, x: Value, digits: Value = numeric(0), units: Value | None = None) -> Value:
    if x.kind == "POSIXct":
        return rounded_time(x, digits if digits.is_coded else units, to_nearest=True)
    _refuse_units(call, units)
    rounded = computed(
        call,
        lambda x, digits: np.where(np.isnan(digits), np.nan, round_half_even(x, np.floor(digits + 0.5))),
        x,
        digits,
    )
    return like(x, rounded.data) if x.is_time or x.unit else rounded


@function("signif", rows="x digits")
def signif(call: Invocation, x: Value, digits: Value = numeric(6)) -> Value:
    def rounded(x: Array, digits: Array) -> Array:
        shift = np.maximum(1, np.round(digits)) - 1 - np.floor(np.log10(np.abs(x)))
        scale = 10.0 ** np.abs(shift)
        near = np.where(shift >= 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)
        return np.where(np.isfinite(scale) | np.isnan(digits), near, x)

    result = computed(call, rounded, x, digits)
    return like(x, result.data) if x.unit else result


@variants({"pmin": (np.minimum, np.fmin), "pmax": (np.maximum, np.fmax)}, rows="...")
def parallel_extreme(
    choices: tuple[OnArrays, OnArrays], call: Invocation, *values: Value, na_rm: Value = FALSE
) -> Value:
    if not values:
        raise LmpyError("no arguments")
    keeping_na, skipping_na = choices
    choose = skipping_na if na_rm.flag("na.rm") else keeping_na
    scaled = on_one_scale(values)
    if any(each.is_coded for each in scaled):
        ordered = in_one_order(call, list(scaled))
        codes = functools.reduce(choose, (factor_codes(each).numbers for each in recycled(*ordered)))
        labels = ordered[0].with_data(np.nan_to_num(codes).astype(np.intp) - 1)
        return labels if values[0].kind == "factor" else labels.as_text()
    first, *others = recycled(*scaled)
    result = functools.reduce(choose, (each.numbers for each in others), first.numbers)
    return like(first, result) if first.is_time or first.unit else first.with_numbers(result, number_kind(*values))


@function("ifelse", rows="test yes no")
def ifelse(call: Invocation, test: Value, yes: Value, no: Value) -> Value:
    condition = as_logical(call, test)
    if condition.data.size and not (yes.data.size and no.data.size):
        raise LmpyError("replacement has length zero")
    yes, no = unified(_in_use(call, test, bare(yes.flat), bare(no.flat)))
    shape = condition.data.shape
    first, second = (
        each.data if len(each) == 1 else np.resize(each.data, condition.data.size).reshape(shape, order="F")
        for each in (yes, no)
    )
    chosen = np.where(condition.missing, -1 if yes.is_coded else np.nan, np.where(condition.data != 0, first, second))
    if yes.is_coded and chosen.ndim > 1:
        raise LmpyError("a matrix of text is not supported")
    return replace(yes, data=chosen, columns=condition.columns)


def _in_use(call: Invocation, test: Value, yes: Value, no: Value) -> list[Value]:
    """The two branches. One that no row of the fit takes does not affect the result's type."""
    if yes.kind == no.kind or {yes.kind, no.kind} == {"integer", "numeric"}:
        return [yes, no]

    def taken(piece: Value) -> Array:
        flags = as_logical(call, piece).data
        return np.array([(flags == 1).any(), (flags == 0).any()], int)

    fitted = call.remember_apart(SummaryValue, lambda: SummaryValue(logical(chunks.total(call.whole(test), taken) > 0)))
    assert fitted.value is not None
    if fitted.value.data.all():
        return [yes, no]
    is_yes_used = bool(fitted.value.data[0])
    used, unused = (yes, no) if is_yes_used else (no, yes)
    if unused.kind == "logical":
        return [yes, no]
    if taken(test)[1 if is_yes_used else 0]:
        raise LmpyError("new rows take a branch of ifelse that no row of the fit took, and it has another type")
    return [used, used]


@function("is.na", rows="x", by_label=True)
def is_na(call: Invocation, x: Value) -> Value:
    return x.with_numbers(x.missing, "logical")


@function("is.finite", rows="x")
def is_finite(call: Invocation, x: Value) -> Value:
    if x.kind == "character":
        return logical(np.zeros(len(x)))
    return x.with_numbers(~x.missing if x.is_coded else np.isfinite(x.numbers), "logical")


def _probability(
    call: Invocation, tails: tuple[OnArrays, OnArrays], q: Value, centre: Value, spread: Value, lower: Value, log: Value
) -> Value:
    """The distribution function of a symmetric distribution. `tails` is its standard form, and the log of that."""
    plain, logarithmic = tails
    tail = logarithmic if log.flag("log.p") else plain
    side = 1 if lower.flag("lower.tail") else -1

    def formula(q: Array, centre: Array, spread: Array) -> Array:
        return np.where(spread < 0, np.nan, tail(side * (q - centre) / spread))

    return computed(call, formula, q, centre, spread)


def _quantile(
    call: Invocation,
    inverses: tuple[OnArrays, OnArrays],
    p: Value,
    centre: Value,
    spread: Value,
    lower: Value,
    log: Value,
) -> Value:
    plain, logarithmic = inverses
    inverse = logarithmic if log.flag("log.p") else plain
    side = 1 if lower.flag("lower.tail") else -1

    def formula(p: Array, centre: Array, spread: Array) -> Array:
        return np.where(spread < 0, np.nan, centre + side * spread * inverse(p))

    return computed(call, formula, p, centre, spread)


@function("pnorm", rows="q mean sd")
def pnorm(
    call: Invocation, q: Value, mean: Value = _ZERO, sd: Value = _ONE, lower_tail: Value = TRUE, log_p: Value = FALSE
) -> Value:
    return _probability(call, (special.ndtr, special.log_ndtr), q, mean, sd, lower_tail, log_p)


@function("plogis", rows="q location scale")
def plogis(
    call: Invocation,
    q: Value,
    location: Value = _ZERO,
    scale: Value = _ONE,
    lower_tail: Value = TRUE,
    log_p: Value = FALSE,
) -> Value:
    return _probability(call, (special.expit, special.log_expit), q, location, scale, lower_tail, log_p)


@function("qnorm", rows="p mean sd")
def qnorm(
    call: Invocation, p: Value, mean: Value = _ZERO, sd: Value = _ONE, lower_tail: Value = TRUE, log_p: Value = FALSE
) -> Value:
    return _quantile(call, (special.ndtri, special.ndtri_exp), p, mean, sd, lower_tail, log_p)


@function("qlogis", rows="p location scale")
def qlogis(
    call: Invocation,
    p: Value,
    location: Value = _ZERO,
    scale: Value = _ONE,
    lower_tail: Value = TRUE,
    log_p: Value = FALSE,
) -> Value:
    return _quantile(call, (special.logit, lambda p: p - np.log(-np.expm1(p))), p, location, scale, lower_tail, log_p)
