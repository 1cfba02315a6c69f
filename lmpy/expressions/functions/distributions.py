"""The normal and logistic distribution functions and their inverses."""

from __future__ import annotations

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.data.values import FALSE, TRUE, Value, numeric
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.mathematics import OnArrays, computed
from lmpy.expressions.functions.table import function

_ZERO, _ONE = numeric(0), numeric(1)


def _probability(
    call: Invocation, tails: tuple[OnArrays, OnArrays], q: Value, centre: Value, spread: Value, lower: Value, log: Value
) -> Value:
    """The distribution function of a symmetric law, from that of its standard form and the logarithm of that."""
    plain, logarithmic = tails
    tail, side = logarithmic if log.flag("log.p") else plain, 1 if lower.flag("lower.tail") else -1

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
    inverse, side = logarithmic if log.flag("log.p") else plain, 1 if lower.flag("lower.tail") else -1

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
