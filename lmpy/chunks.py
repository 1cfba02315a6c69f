"""Data in one piece or in many, and exact statistics that need only a reduction over the pieces."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from lmpy.arrays import Array

Piece_co = TypeVar("Piece_co", covariant=True)
T = TypeVar("T")

_DIGIT_BITS = 16
_MOST_GATHERED = 1_000_000


class Chunks(ABC, Generic[Piece_co]):
    """Pieces of data that can be transformed and reduced where they lie."""

    @abstractmethod
    def map(self, function: Callable[[Piece_co], T]) -> Chunks[T]:
        """Transform each piece."""

    @abstractmethod
    def reduce(self, summarise: Callable[[Piece_co], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each piece, and merge the summaries in the pieces' order."""

    @abstractmethod
    def collection(self) -> Any:
        """Pieces that are pandas objects as one: pandas' own in memory, and a lazy one otherwise."""


@dataclass(frozen=True)
class InMemory(Chunks[Piece_co]):
    """All the data as one piece."""

    piece: Piece_co

    def map(self, function: Callable[[Piece_co], T]) -> Chunks[T]:
        return InMemory(function(self.piece))

    def reduce(self, summarise: Callable[[Piece_co], T], merge: Callable[[T, T], T]) -> T:
        return summarise(self.piece)

    def collection(self) -> Any:
        return self.piece


def total(chunks: Chunks[T], summarise: Callable[[T], Any]) -> Any:
    """The sum of what `summarise` gives for each piece."""
    return chunks.reduce(summarise, operator.add)


def mean(numbers: Chunks[Array]) -> float:
    # R adds in extended precision; a mean that differs in its last bit can move a row across `x > mean(x)`.
    count, added = total(numbers, lambda x: np.array([len(x), x.sum(dtype=np.longdouble)]))
    return float(added / count)


def variance(numbers: Chunks[Array]) -> float:
    centre = mean(numbers)
    count, squares = total(numbers, lambda x: np.array([len(x), np.square(x - centre).sum(dtype=np.longdouble)]))
    return float(squares / (count - 1)) if count > 1 else np.nan


def extremes(numbers: Chunks[Array]) -> tuple[float, float]:
    lesser: Callable[[Array, Array], Array] = np.minimum
    low, negated_high = numbers.reduce(lambda x: np.array([x.min(initial=np.inf), -x.max(initial=-np.inf)]), lesser)
    return float(low), float(-negated_high)


def quantiles(numbers: Chunks[Array], probabilities: Sequence[float] | Array) -> Array:
    """R's default (type 7) quantiles of numbers without NaN, exactly."""
    counts = None if isinstance(numbers, InMemory) else total(numbers, partial(_digit_counts, [0], 64))
    count = total(numbers, len) if counts is None else int(counts.sum())
    if count == 0:
        return np.full(len(probabilities), np.nan)
    # One-based, as R rounds it.
    place = 1 + (count - 1) * np.asarray(probabilities, float)
    ranks = np.concatenate([np.floor(place), np.ceil(place)]).astype(np.int64) - 1
    found = np.sort(gather(numbers))[ranks] if counts is None else _select(numbers, ranks, counts)
    low, high, share = found[: len(place)], found[len(place) :], place - np.floor(place)
    return np.where(low == high, low, (1 - share) * low + share * high)


def gather(numbers: Chunks[Array]) -> Array:
    """All the pieces, end to end."""
    return numbers.reduce(lambda x: x, lambda a, b: np.concatenate([a, b]))


def _select(numbers: Chunks[Array], ranks: Array, counts: Array) -> Array:
    """Find order statistics by fixing 16 more of their leading bits in each pass: four passes at most."""
    prefixes, ranks, free_bits = [0] * len(ranks), ranks.copy(), 64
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
    shift, size = np.uint64(free_bits - _DIGIT_BITS), 1 << _DIGIT_BITS
    digits = ((_keys_under([prefix], free_bits, numbers) >> shift).astype(np.uint16) for prefix in prefixes)
    return np.array([np.bincount(each, minlength=size) for each in digits])
