"""The cross products of each level's effects with the columns that are eliminated after them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.linalg.products import times

# Products of pairs of sparse links are made this many at a time, and kept for the next step if they are few in all.
_PAIRS_AT_ONCE = 1 << 20
_MOST_PAIRS_KEPT = 24 << 20


def applied(matrices: Array, vectors: Array) -> Array:
    """Each level's matrix times each of its vectors. The axes are (row, column, level) and (vector, entry, level)."""
    result: Array = np.einsum("ijn,...jn->...in", matrices, vectors)
    return result


def product(left: Array, right: Array) -> Array:
    """The product of two matrices for each level."""
    result: Array = np.einsum("...ijn,...jkn->...ikn", left, right)
    return result


def outer_sum(left: Array, right: Array) -> Array:
    """For each level, the sum of the outer products of its vectors in `left` with those in `right`."""
    result: Array = np.einsum("cin,cjn->ijn", left, right)
    return result


def combined(matrix: Array, arrays: Array) -> Array:
    """A combination of the arrays for each row of the matrix. The levels stay adjacent in memory, which is quicker."""
    return np.ascontiguousarray(times(flat(arrays).T, matrix.T).T).reshape(len(matrix), *arrays.shape[1:])


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-2, -3)


def flat(vectors: Array) -> Array:
    """Each vector as one row, over all levels."""
    return vectors.reshape(len(vectors), math.prod(vectors.shape[1:]))


@dataclass(frozen=True, eq=False)
class Nesting:
    """Which level of the next factor each level lies in. The last nested factor's levels all lie in one."""

    parents: Array

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.parents, kind="stable")

    @cached_property
    def _starts(self) -> Array:
        return np.flatnonzero(np.diff(self.parents[self._order], prepend=-1))

    @cached_property
    def count(self) -> int:
        return int(self.parents.max()) + 1

    def summed(self, by_level: Array) -> Array:
        """Add up the levels of each parent."""
        if not by_level.size:
            return np.zeros((*by_level.shape[:-1], self.count))
        return np.add.reduceat(by_level.take(self._order, axis=-1), self._starts, axis=-1)

    def spread(self, by_parent: Array) -> Array:
        """Give each level its parent's value."""
        return by_parent.take(self.parents, axis=-1)


@dataclass(frozen=True, eq=False)
class DenseLinks:
    """The links B of each level with the shared columns."""

    #: The axes are (shared column, effect, level).
    values: Array

    def times(self, coefficients: Array) -> Array:
        """B times each row of `coefficients`."""
        return combined(coefficients, self.values)

    def sandwich(self, middle: Array) -> Array:
        """The sum over levels of B' middle B."""
        return times(flat(applied(middle, self.values)), flat(self.values).T)

    def by_parent(self, vectors: Array, nesting: Nesting) -> Array:
        """B' times each vector, summed over the levels of each parent."""
        return nesting.summed(np.einsum("gkn,akn->gan", self.values, vectors))

    def times_parents(self, coefficients: Array, nesting: Nesting) -> Array:
        """The crossed part of B times its parent's coefficients, whose axes are (crossed column, vector, parent)."""
        result: Array = np.einsum("gan,gkn->akn", nesting.spread(coefficients), self._crossed(len(coefficients)))
        return result

    def quadratic(self, covariance: Array) -> Array:
        """For each level, B covariance B' over the crossed columns."""
        crossed = self._crossed(len(covariance))
        return outer_sum(combined(covariance, crossed), crossed)

    def _crossed(self, count: int) -> Array:
        return self.values[len(self.values) - count :]


class _Pairs(NamedTuple):
    """For some levels and two of their effects, the product of each link of one with each later link of the other."""

    levels: slice
    first: int
    second: int
    #: A sparse matrix with a row for each level, and a column for each pair of crossed columns.
    products: Any


@dataclass(frozen=True, eq=False)
class SparseLinks:
    """What `DenseLinks` does, where each level meets few of the crossed columns."""

    fixed: DenseLinks
    #: Where each level's links start, their crossed columns in rising order, and their values for each effect.
    starts: Array
    columns: Array
    values: Array
    width: int

    def times(self, coefficients: Array) -> Array:
        fixed, crossed = np.hsplit(coefficients, [len(self.fixed.values)])
        return self.fixed.times(fixed) + np.stack([(matrix @ crossed.T).T for matrix in self._matrices], axis=1)

    def sandwich(self, middle: Array) -> Array:
        weighted = applied(middle, self.fixed.values)
        mixed = sum(matrix.T @ weighted[:, effect].T for effect, matrix in enumerate(self._matrices))
        parts = (pairs.products.T @ middle[pairs.first, pairs.second, pairs.levels] for pairs in self._pairs())
        upper = reduce(iadd, parts).reshape(self.width, self.width)
        fixed = len(weighted)
        whole = np.empty((fixed + self.width, fixed + self.width))
        whole[:fixed, :fixed] = self.fixed.sandwich(middle)
        whole[fixed:, :fixed] = mixed
        whole[:fixed, fixed:] = np.transpose(mixed)
        np.add(upper, upper.T, out=whole[fixed:, fixed:])
        return whole

    def by_parent(self, vectors: Array, nesting: Nesting) -> Array:
        crossed = np.empty((self.width, len(vectors), nesting.count))
        places = self.columns * nesting.count + nesting.parents[self._levels]
        for number, vector in enumerate(vectors):
            products = np.einsum("ke,ke->e", vector[:, self._levels], self.values)
            crossed[:, number] = np.bincount(places, products, self.width * nesting.count).reshape(self.width, -1)
        return np.concatenate([self.fixed.by_parent(vectors, nesting), crossed])

    def times_parents(self, coefficients: Array, nesting: Nesting) -> Array:
        met = coefficients[self.columns, :, nesting.parents[self._levels]].T
        return np.add.reduceat(met[:, None] * self.values, self.starts[:-1], axis=-1)

    def quadratic(self, covariance: Array) -> Array:
        half = np.empty((len(self.values), len(self.values), len(self.starts) - 1))
        entries = covariance.ravel("K")
        for pairs in self._pairs():
            half[pairs.first, pairs.second, pairs.levels] = pairs.products @ entries
        return half + transposed(half)

    @cached_property
    def _levels(self) -> Array:
        """The level of each link."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def _matrices(self) -> list[Any]:
        from scipy.sparse import csr_array

        shape = (len(self.starts) - 1, self.width)
        return [csr_array((values, self.columns, self.starts), shape) for values in self.values]

    @cached_property
    def _pair_starts(self) -> Array:
        counts = np.diff(self.starts).astype(np.int64)
        return np.concatenate([[0], np.cumsum(counts * (counts + 1) // 2)])

    def _pairs(self) -> Iterable[_Pairs]:
        few = self._pair_starts[-1] * len(self.values) ** 2 <= _MOST_PAIRS_KEPT
        return self._kept_pairs if few else self._made_pairs()

    @cached_property
    def _kept_pairs(self) -> list[_Pairs]:
        return list(self._made_pairs())

    def _made_pairs(self) -> Iterator[_Pairs]:
        from scipy.sparse import csr_array

        # Each batch is added to a whole square matrix, so a batch should not be much smaller than that.
        batch = max(_PAIRS_AT_ONCE, self.width**2 // 4)
        edges = np.flatnonzero(np.diff(self._pair_starts[:-1] // batch, prepend=-1, append=-1))
        for low, high in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            links = np.arange(self.starts[low], self.starts[high])
            partners = self.starts[self._levels[links] + 1] - links
            with_itself = np.cumsum(partners) - partners
            later = np.arange(partners.sum()) + np.repeat(links - with_itself, partners)
            columns = np.repeat(self.columns[links] * self.width, partners) + self.columns[later]
            starts = self._pair_starts[low : high + 1] - self._pair_starts[low]
            if max(self.width**2, len(columns)) < 2**31:
                columns, starts = columns.astype(np.int32), starts.astype(np.int32)
            for first, second in np.ndindex(len(self.values), len(self.values)):
                products = np.repeat(self.values[first, links], partners) * self.values[second, later]
                products[with_itself] /= 2  # The upper triangle is later added to its transpose.
                matrix = csr_array((products, columns, starts), (high - low, self.width**2))
                yield _Pairs(slice(low, high), first, second, matrix)


class Remainder(NamedTuple):
    """A symmetric matrix over the nested factors that are not yet eliminated, and the shared columns.

    It holds cross products during the elimination, and the conditional covariance of the effects during the back
    substitution. A covariance has only the crossed columns among the shared ones.
    """

    #: For each level of the finest of those factors, the block of its own effects and its parents' effects.
    nested: Array
    #: The axes are (shared column, nested effect, level).
    links: Array
    shared: Array

    def plus(self, other: Remainder) -> Remainder:
        return Remainder(self.nested + other.nested, self.links + other.links, self.shared + other.shared)


class Vectors(NamedTuple):
    """Some vectors over the columns of a `Remainder`."""

    #: The axes are (vector, nested effect, level).
    nested: Array
    shared: Array


@dataclass(frozen=True, eq=False)
class Links:
    """The links B of each level with all later columns: the effects of the levels that it lies in, and the shared."""

    #: The axes are (parent's effect, own effect, level).
    nested: Array
    shared: DenseLinks | SparseLinks
    nesting: Nesting

    def times(self, directions: Vectors) -> Array:
        result = self.shared.times(directions.shared)
        if len(self.nested):
            result += product(self.nesting.spread(directions.nested), self.nested)
        return result

    def sandwich(self, middle: Array) -> Remainder:
        """The sum over levels of B' middle B."""
        shared = self.shared.sandwich(middle)
        if not len(self.nested):
            return Remainder(np.empty((0, 0, 1)), np.empty((len(shared), 0, 1)), shared)
        weighted = applied(middle, self.nested)
        nested = self.nesting.summed(product(weighted, transposed(self.nested)))
        return Remainder(nested, self.shared.by_parent(weighted, self.nesting), shared)

    def quadratic(self, covariance: Remainder) -> Array | float:
        """For each level, B covariance B'."""
        result = self.shared.quadratic(covariance.shared) if len(covariance.shared) else 0.0
        if len(self.nested):
            crossed = self.shared.times_parents(covariance.links, self.nesting)
            nested = product(self.nesting.spread(covariance.nested), self.nested)
            result = result + outer_sum(self.nested, nested + crossed) + outer_sum(crossed, self.nested)
        return result

    def times_nested(self, covariance: Remainder) -> Array:
        """B times the covariance's column for each parent's effect."""
        nested = product(self.nesting.spread(covariance.nested), self.nested)
        return nested + self.shared.times_parents(covariance.links, self.nesting)

    def times_crossed(self, covariance: Remainder, columns: slice = slice(None)) -> Array:
        """B times the covariance's columns for some crossed effects."""
        crossed = covariance.shared[columns]
        fixed = np.zeros((len(crossed), self.width - len(covariance.shared)))
        return self.times(Vectors(covariance.links[columns], np.hstack([fixed, crossed])))

    def random_columns(self, crossed: int) -> Array:
        """Dense links with the parents' effects, and then with the crossed ones."""
        return np.concatenate([self.nested, self.shared.values[self.width - crossed :]])

    @property
    def width(self) -> int:
        """The number of shared columns."""
        shared = self.shared
        return len(shared.values) if isinstance(shared, DenseLinks) else len(shared.fixed.values) + shared.width
