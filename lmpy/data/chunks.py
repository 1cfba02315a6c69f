"""Data in one piece or in many, and exact statistics that need only a reduction over the pieces."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.linalg import double_double

Piece_co = TypeVar("Piece_co", covariant=True)
T = TypeVar("T")

# Long columns are added in blocks that fit in the processor's cache.
_BLOCK_SIZE = 1 << 15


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


@dataclass(frozen=True, eq=False)
class Sum:
    """A sum, or an array of sums, with about twice the digits of a float. The sums of pieces merge with `+`.

    R adds in extended precision, and a mean that differs in its last bit can move a row across `x > mean(x)`.
    numpy's long double has no extra digits on Windows or Apple silicon, so each sum is kept as two floats instead.
    """

    high: Array
    #: What `high` lacks of the true sum. It is not finite if a term is not, and then `high` is the answer.
    low: Array

    @staticmethod
    @ieee
    def of(numbers: Array) -> Sum:
        """The sum of a vector, or of each column of a matrix."""
        numbers = numbers.astype(float, copy=False)
        rows = max(64, _BLOCK_SIZE // max(1, numbers[:1].size))
        blocks = (numbers[start : start + rows] for start in range(0, max(1, len(numbers)), rows))
        sums = (Sum._from_parts(block.sum(axis=0), double_double.total((block, np.zeros(())), 0)) for block in blocks)
        return functools.reduce(operator.add, sums)

    @staticmethod
    @ieee
    def of_groups(numbers: Array, sizes: Array) -> Sum:
        """The sum of each group of a vector that is sorted by group. No group may be empty."""
        add_up = functools.partial(np.add.reduceat, indices=np.cumsum(sizes) - sizes)
        # On a scale of its own, a group of small numbers keeps its digits beside one of large numbers.
        exponents = np.frexp(add_up(np.abs(numbers)))[1]
        high, low = double_double.total((np.ldexp(numbers, -np.repeat(exponents, sizes)), np.zeros(())), 0, add_up)
        return Sum._from_parts(add_up(numbers), (np.ldexp(high, exponents), np.ldexp(low, exponents)))

    @staticmethod
    @ieee
    def running(numbers: Array) -> Sum:
        """The cumulative sums of a vector."""
        rounded = np.cumsum(numbers)
        _, errors = double_double.two_sum(np.append(0.0, rounded)[:-1], numbers)
        return Sum(rounded, np.cumsum(errors))

    @staticmethod
    def _from_parts(plain: Array, parts: double_double.Pair) -> Sum:
        high, low = double_double.two_sum(*parts)
        return Sum(np.where(np.isfinite(low), high, plain), low)

    @ieee
    def __add__(self, other: Sum) -> Sum:
        return Sum._from_parts(
            self.high + other.high, double_double.add((self.high, self.low), (other.high, other.low))
        )

    @property
    @ieee
    def value(self) -> Array:
        """The nearest float."""
        return np.where(np.isfinite(self.low), self.high + self.low, self.high)

    @ieee
    def divided_by(self, count: int | Array) -> Array:
        """The nearest float to the quotient, which dividing `value` would often miss by one bit."""
        divisor = np.asarray(count, float)
        quotient = self.high / divisor
        product, error = double_double.multiply(quotient, (divisor, np.zeros(())))
        correction = ((self.high - product) - error + self.low) / divisor
        return np.where(np.isfinite(correction), quotient + correction, quotient)


def sum_and_count(numbers: Chunks[Array]) -> tuple[Sum, int]:
    """The sum of all the numbers, and how many there are."""
    return numbers.reduce(
        lambda piece: (Sum.of(piece.ravel()), piece.size),
        lambda first, second: (first[0] + second[0], first[1] + second[1]),
    )


def mean(numbers: Chunks[Array]) -> float:
    """The mean, correctly rounded. It is NaN if there are no numbers."""
    added, count = sum_and_count(numbers)
    if np.isinf(added.high):  # The mean of huge numbers can be finite where their sum is not.
        added, _ = sum_and_count(numbers.map(lambda piece: piece / 2.0**64))
        return float(added.divided_by(count)) * 2.0**64
    return float(added.divided_by(count))


def variance(numbers: Chunks[Array]) -> float:
    """The sample variance, with n - 1 as its divisor."""
    centre = mean(numbers)
    squares, count = sum_and_count(numbers.map(lambda piece: np.square(piece - centre)))
    return float(squares.divided_by(count - 1)) if count > 1 else np.nan


def extremes(numbers: Chunks[Array]) -> tuple[float, float]:
    """The least and the greatest of the numbers."""
    low, high = numbers.reduce(
        lambda x: (np.minimum.reduce(x, None, initial=np.inf), np.maximum.reduce(x, None, initial=-np.inf)),
        lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    )
    return float(low), float(high)


def gather(numbers: Chunks[Array]) -> Array:
    """All the pieces, end to end."""
    return numbers.reduce(lambda x: x, lambda a, b: np.concatenate([a, b]))
