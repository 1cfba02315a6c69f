"""One pass over the rows: the cross products of the random effects, the fixed columns and the response.

Sums over separate rows merge, and nothing after this pass grows with the rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.linalg.products import cross_products
from lmpy.models.mixed.engine.elimination import Effects, NestedProducts
from lmpy.models.mixed.engine.likelihood import FactorRows, MixedCriterion
from lmpy.models.mixed.engine.links import DenseLinks, Links, Nesting, Remainder, SparseLinks, transposed

# Links are held as a sparse matrix if fewer than this share are there, and a dense product would take a millisecond.
_SPARSE_SHARE = 0.08
_SPARSE_WORK = 2e7


class Cells(NamedTuple):
    """The cross products of two factors' effects, in each combination of their levels that occurs."""

    first: Array
    second: Array
    #: The axes are (effect of the first, effect of the second, cell).
    sums: Array

    @staticmethod
    def of(first: Array, second: Array, products: Iterable[Array], shape: tuple[int, ...]) -> Cells:
        """Add up the products of rows with these levels. `shape` is that of the pairs of effects."""
        count = int(second.max(initial=0)) + 1
        cells, keys = pd.factorize(first.astype(np.int64) * count + second)
        sums = np.array([np.bincount(cells, each, len(keys)) for each in products], float)
        return Cells(keys // count, keys % count, sums.reshape(*shape, len(keys)))

    def plus(self, other: Cells) -> Cells:
        first, second, sums = (np.concatenate(both, axis=-1) for both in zip(self, other, strict=True))
        return Cells.of(first, second, itertools.chain(*sums), sums.shape[:2])

    def by_first(self) -> Cells:
        """In the order of the first factor's levels, each of which must lie in one cell."""
        order = np.empty(len(self.first), np.intp)
        order[self.first] = np.arange(len(order))
        return Cells(*(each.take(order, axis=-1) for each in self))


@dataclass(frozen=True, eq=False)
class CrossProducts:
    #: For each factor: (effect, effect, level), and (fixed column or response, effect, level).
    own: Sequence[Array]
    with_fixed: Sequence[Array]
    #: For each two factors, the earlier first.
    cells: dict[tuple[int, int], Cells]
    fixed: Array

    @staticmethod
    def of(
        shapes: Sequence[Effects],
        factors: Sequence[FactorRows],
        width: int,
        runs: Iterable[tuple[Array | slice, Array]],
    ) -> CrossProducts:
        """`runs` has the weighted fixed columns and response of a few rows at a time, with those rows' positions."""
        own = [np.empty((each.size, each.size, each.levels)) for each in shapes]
        for sums, (levels, columns) in zip(own, factors, strict=True):
            for i, j in itertools.combinations_with_replacement(range(len(columns)), 2):
                sums[i, j] = sums[j, i] = np.bincount(levels, columns[i] * columns[j], sums.shape[-1])
        with_fixed = [np.zeros((width, each.size, each.levels)) for each in shapes]
        fixed = np.zeros((width, width))
        for positions, run in runs:
            fixed += cross_products(run.T)
            for sums, factor in zip(with_fixed, factors, strict=True):
                levels = factor.levels[positions]
                for effect, column in enumerate(factor.columns[:, positions]):
                    for total, products in zip(sums[:, effect], run * column, strict=True):
                        np.add.at(total, levels, products)
        cells = {}
        for (i, first), (j, second) in itertools.combinations(enumerate(factors), 2):
            products = (left * right for left in first.columns for right in second.columns)
            cells[i, j] = Cells.of(first.levels, second.levels, products, (len(first.columns), len(second.columns)))
        return CrossProducts(own, with_fixed, cells, fixed)

    def plus(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(
            list(map(np.add, self.own, other.own)),
            list(map(np.add, self.with_fixed, other.with_fixed)),
            {pair: cells.plus(other.cells[pair]) for pair, cells in self.cells.items()},
            self.fixed + other.fixed,
        )

    def between(self, first: int, second: int) -> Cells:
        if first < second:
            return self.cells[first, second]
        cells = self.cells[second, first]
        return Cells(cells.second, cells.first, transposed(cells.sums))

    def width(self, factor: int) -> int:
        """How many effects the factor has over all its levels."""
        return int(self.own[factor][0].size)

    def nested_factors(self) -> list[int]:
        """The factors, each nested in the next, that leave the fewest effects crossed."""
        chains: dict[int, list[int]] = {}
        coarsest_first = sorted(range(len(self.own)), key=lambda factor: self.own[factor].shape[-1])
        for factor in coarsest_first:
            levels = self.own[factor].shape[-1]
            above = [chain for other, chain in chains.items() if len(self.between(factor, other).first) == levels]
            chains[factor] = [factor, *max(above, key=self._total_width, default=[])]
        return max(chains.values(), key=self._total_width)

    def _total_width(self, factors: Iterable[int]) -> int:
        return sum(map(self.width, factors))


def criterion_of(
    sums: CrossProducts, shapes: Sequence[Effects], nested: Sequence[int], observations: int, reml: bool
) -> MixedCriterion:
    """Arrange the sums for elimination: the `nested` factors from the finest up, and then the others in their order."""
    crossed = [factor for factor in range(len(shapes)) if factor not in nested]
    finest, *coarser = nested
    nestings = [Nesting(sums.between(*pair).by_first().second) for pair in itertools.pairwise(nested)]
    nestings.append(Nesting(np.zeros(shapes[nested[-1]].levels, np.intp)))
    shared = _shared_products(sums, crossed)
    # A coarser level's sums are put in its first child, which changes nothing once children are added up.
    later = Remainder(np.empty((0, 0, 1)), np.empty((len(shared), 0, 1)), shared)
    for number in reversed(range(len(coarser))):
        later = _with_factor(sums, coarser[number:], crossed, nestings[number + 1], later)
    links = Links(_with_parents(sums, nested), _shared_links(sums, finest, crossed), nestings[0])
    return MixedCriterion(
        nested=[shapes[factor] for factor in nested],
        nestings=nestings,
        crossed=[shapes[factor] for factor in crossed],
        products=NestedProducts(sums.own[finest], links, later),
        observations=observations,
        reml=reml,
        columns=np.eye(len(sums.fixed)),
    )


def _with_parents(sums: CrossProducts, nested: Sequence[int]) -> Array:
    """The first factor's links with the levels that its own lie in: (parent's effect, own effect, level)."""
    parents = [transposed(sums.between(nested[0], other).by_first().sums) for other in nested[1:]]
    return np.concatenate([sums.own[nested[0]][:0], *parents])


def _with_factor(
    sums: CrossProducts, nested: Sequence[int], crossed: Sequence[int], nesting: Nesting, later: Remainder
) -> Remainder:
    """The cross products of the first `nested` factor and of all that comes `later`, over that factor's levels."""
    own = sums.own[nested[0]]
    with_parents = _with_parents(sums, nested)
    size, _, levels = own.shape
    children = np.unique(nesting.parents, return_index=True)[1]
    blocks = np.zeros((size + len(with_parents), size + len(with_parents), levels))
    blocks[:size, :size] = own
    blocks[size:, :size] = with_parents
    blocks[:size, size:] = transposed(with_parents)
    blocks[size:, size:, children] = later.nested
    links = np.zeros((len(later.shared), len(blocks), levels))
    links[:, :size] = _dense_links(sums, nested[0], crossed)
    links[:, size:, children] = later.links
    return Remainder(blocks, links, later.shared)


def _crossed_links(sums: CrossProducts, factor: int, crossed: Sequence[int]) -> tuple[Array, Array, Array]:
    """A factor's links with the crossed effects: the level and the column of each, and its value for each effect."""
    levels = [np.empty(0, np.intp)]
    columns = [np.empty(0, np.intp)]
    values = [np.empty((len(sums.own[factor]), 0))]
    start = 0
    for other in crossed:
        size, _, count = sums.own[other].shape
        every = np.arange(count)
        cells = Cells(every, every, sums.own[other]) if other == factor else sums.between(factor, other)
        for effect in range(size):
            levels.append(cells.first)
            columns.append(start + cells.second)
            values.append(cells.sums[:, effect])
            start += count
    return np.concatenate(levels), np.concatenate(columns), np.concatenate(values, axis=1)


def _dense_links(sums: CrossProducts, factor: int, crossed: Sequence[int]) -> Array:
    """A factor's links with all shared columns: (shared column, effect, level)."""
    fixed = sums.with_fixed[factor]
    if not crossed:
        return fixed
    levels, columns, values = _crossed_links(sums, factor, crossed)
    links = np.zeros((len(fixed) + sum(map(sums.width, crossed)), *fixed.shape[1:]))
    links[: len(fixed)] = fixed
    links[len(fixed) + columns, :, levels] = values.T
    return links


def _shared_links(sums: CrossProducts, factor: int, crossed: Sequence[int]) -> DenseLinks | SparseLinks:
    count = sums.own[factor].shape[-1]
    width = sum(map(sums.width, crossed))
    if count * width**2 > _SPARSE_WORK:
        levels, columns, values = _crossed_links(sums, factor, crossed)
        if len(levels) < _SPARSE_SHARE * count * width:
            order = np.argsort(levels * width + columns)
            starts = np.searchsorted(levels[order], np.arange(count + 1))
            return SparseLinks(DenseLinks(sums.with_fixed[factor]), starts, columns[order], values[:, order], width)
    return DenseLinks(_dense_links(sums, factor, crossed))


def _shared_products(sums: CrossProducts, crossed: Sequence[int]) -> Array:
    if not crossed:
        return sums.fixed
    links = np.hstack([_dense_links(sums, factor, crossed).reshape(-1, sums.width(factor)) for factor in crossed])
    return np.hstack([np.vstack([sums.fixed, links[: len(sums.fixed)].T]), links])
