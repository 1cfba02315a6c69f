"""Data in one piece or in many, and exact statistics that need only a reduction over the pieces."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from lmpy.arrays import Array

Piece_co = TypeVar("Piece_co", covariant=True)
T = TypeVar("T")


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
    count, added = total(numbers, lambda x: np.array([len(x), np.add.reduce(x, None, np.longdouble)], np.longdouble))
    return float(added / count)


def variance(numbers: Chunks[Array]) -> float:
    centre = mean(numbers)
    count, squares = total(numbers, lambda x: np.array([len(x), np.square(x - centre).sum(dtype=np.longdouble)]))
    return float(squares / (count - 1)) if count > 1 else np.nan


def extremes(numbers: Chunks[Array]) -> tuple[float, float]:
    low, high = numbers.reduce(
        lambda x: (np.minimum.reduce(x, None, initial=np.inf), np.maximum.reduce(x, None, initial=-np.inf)),
        lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    )
    return float(low), float(high)


def gather(numbers: Chunks[Array]) -> Array:
    """All the pieces, end to end."""
    return numbers.reduce(lambda x: x, lambda a, b: np.concatenate([a, b]))
