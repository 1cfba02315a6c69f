"""Arithmetic on pairs of floats whose sum carries about twice float64's digits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lmpy.arrays import Array

Pair = tuple[Array, Array]

_SPLITTER = np.array(2.0**27 + 1)
_FOUR = np.array(4.0)


def two_sum(a: Array, b: Array) -> Pair:
    """The rounded sum and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


def multiply(a: Array, b: Pair, a_halves: Pair | None = None) -> Pair:
    """A float times a pair, with the rounding error of the leading product recovered (Dekker)."""
    product = a * b[0]
    (a_high, a_low), (b_high, b_low) = a_halves or halves(a), halves(b[0])
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + (a_low * b_low + a * b[1])


def total(terms: Pair, axis: int, add_up: Callable[[Array], Array] | None = None) -> Pair:
    """Sum along `axis`, or in the groups along it that `add_up` makes. The two parts of the sum may overlap.

    The leading bits of the terms are cut off on a common grid, where they add without error (Rump).
    """
    high, low = terms
    ceiling = np.ldexp(_FOUR, np.frexp(np.add.reduce(np.abs(high), axis, keepdims=True))[1])
    leading = (high + ceiling) - ceiling
    rest = (high - leading) + low
    return (add_up(leading), add_up(rest)) if add_up else (np.add.reduce(leading, axis), np.add.reduce(rest, axis))


def halves(a: Array) -> Pair:
    """Two floats of 26 bits each that add up to `a`."""
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high
