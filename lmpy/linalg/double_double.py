"""Double-double arithmetic: a number is the sum of a high and a low float, which gives about 32 digits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lmpy.arrays import Array

#: The high part and the low part.
Pair = tuple[Array, Array]

_SPLITTER = np.array(2.0**27 + 1)
_FOUR = np.array(4.0)


def two_sum(a: Array, b: Array) -> Pair:
    """Return the rounded sum of two floats and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def add(a: Pair, b: Pair) -> Pair:
    a_high, a_low = a
    b_high, b_low = b
    total, error = two_sum(a_high, b_high)
    return two_sum(total, error + (a_low + b_low))


def multiply(a: Array, b: Pair, a_halves: Pair | None = None) -> Pair:
    """Multiply a float by a pair, recovering the rounding error of the leading product (Dekker).

    `a_halves` is `halves(a)`, if the caller already has it.
    """
    b_leading, b_trailing = b
    product = a * b_leading
    a_high, a_low = a_halves or halves(a)
    b_high, b_low = halves(b_leading)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + (a_low * b_low + a * b_trailing)


def total(terms: Pair, axis: int, add_up: Callable[[Array], Array] | None = None) -> Pair:
    """Sum pairs along `axis`, or within the groups along it that `add_up` sums.

    The terms are rounded to multiples of one power of two, which add without error, and what is left is summed apart
    (Rump). The two parts of the result may overlap; `two_sum` makes a proper pair of them.
    """
    high, low = terms
    ceiling = np.ldexp(_FOUR, np.frexp(np.add.reduce(np.abs(high), axis, keepdims=True))[1])
    leading = (high + ceiling) - ceiling
    rest = (high - leading) + low
    return (add_up(leading), add_up(rest)) if add_up else (np.add.reduce(leading, axis), np.add.reduce(rest, axis))


def halves(a: Array) -> Pair:
    """Split `a` into two floats of 26 bits each, whose products with other halves are exact."""
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high
