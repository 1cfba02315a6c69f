"""Arithmetic on pairs of floats whose sum carries about twice float64's digits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lmpy.arrays import Array

Pair = tuple[Array, Array]

_SPLITTER = 2.0**27 + 1


def two_sum(a: Array, b: Array) -> Pair:
    """The rounded sum and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


def multiply(a: Array, b: Pair) -> Pair:
    """A float times a pair, with the rounding error of the leading product recovered exactly (Dekker)."""
    product = a * b[0]
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b[0])
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product, error + a * b[1]


def total(terms: Pair, axis: int, add_up: Callable[[Array], Array] | None = None) -> Pair:
    """Sum along `axis`, or in the groups along it that `add_up` makes.

    The leading bits of the terms are cut off on a common grid, where they add without error (Rump).
    """
    high, low = terms
    ceiling = np.ldexp(4.0, np.frexp(np.add.reduce(np.abs(high), axis, keepdims=True))[1])
    leading = (high + ceiling) - ceiling
    rest = (high - leading) + low
    return (
        two_sum(add_up(leading), add_up(rest))
        if add_up
        else two_sum(np.add.reduce(leading, axis), np.add.reduce(rest, axis))
    )


def _halves(a: Array) -> Pair:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high
