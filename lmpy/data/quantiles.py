"""Exact quantiles of numbers in one piece or many."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, InMemory, gather, total

_DIGIT_BITS = 16
_MOST_GATHERED = 1_000_000


def quantiles(numbers: Chunks[Array], probabilities: Sequence[float] | Array) -> Array:
    """R's default (type 7) quantiles of numbers without NaN, exactly."""
    counts = None if isinstance(numbers, InMemory) else total(numbers, partial(_digit_counts, [0], 64))
    count = total(numbers, len) if counts is None else int(counts.sum())
    if count == 0:
        return np.full(len(probabilities), np.nan)
    # Positions count from 1, so that they round as they do in R.
    places = [1 + (count - 1) * float(probability) for probability in probabilities]
    ranks = np.array([rounded(place) - 1 for rounded in (math.floor, math.ceil) for place in places], np.int64)
    found = (np.sort(gather(numbers))[ranks] if counts is None else _select(numbers, ranks, counts)).tolist()
    neighbours = zip(found, found[len(places) :], places, strict=False)
    return np.array([low if low == high else (1 - at % 1) * low + at % 1 * high for low, high, at in neighbours])


def _select(numbers: Chunks[Array], ranks: Array, counts: Array) -> Array:
    """Find order statistics by fixing 16 more of their leading bits in each pass: four passes at most."""
    prefixes = [0] * len(ranks)
    ranks = ranks.copy()
    free_bits = 64
    counts_of = {0: counts[0]}
    while True:
        sizes = {}
        for i, prefix in enumerate(prefixes):
            running = np.cumsum(counts_of[prefix])
            digit = int(np.searchsorted(running, ranks[i], side="right"))
            ranks[i] -= running[digit] - counts_of[prefix][digit]
            prefixes[i] = prefix << _DIGIT_BITS | digit
            sizes[prefixes[i]] = counts_of[prefix][digit]
        free_bits -= _DIGIT_BITS
        if free_bits == 0:
            return _from_keys(np.array(prefixes, np.uint64))
        if sum(sizes.values()) <= _MOST_GATHERED:
            keys = np.sort(gather(numbers.map(partial(_keys_under, list(sizes), free_bits))))
            firsts = np.searchsorted(keys, np.array(prefixes, np.uint64) << np.uint64(free_bits))
            return _from_keys(keys[firsts + ranks])
        counts_of = dict(zip(sizes, total(numbers, partial(_digit_counts, list(sizes), free_bits)), strict=True))


_SIGN_BIT = np.uint64(1 << 63)


def _to_keys(numbers: Array) -> Array:
    """Unsigned integers that sort as the numbers do."""
    bits = np.ascontiguousarray(numbers, float).view(np.uint64)
    return np.where(bits & _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def _from_keys(keys: Array) -> Array:
    return np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(float)


def _keys_under(prefixes: list[int], free_bits: int, numbers: Array) -> Array:
    keys = _to_keys(numbers)
    return keys if free_bits == 64 else keys[np.isin(keys >> np.uint64(free_bits), np.array(prefixes, np.uint64))]


def _digit_counts(prefixes: list[int], free_bits: int, numbers: Array) -> Array:
    shift = np.uint64(free_bits - _DIGIT_BITS)
    size = 1 << _DIGIT_BITS
    digits = ((_keys_under([prefix], free_bits, numbers) >> shift).astype(np.uint16) for prefix in prefixes)
    return np.array([np.bincount(each, minlength=size) for each in digits])
