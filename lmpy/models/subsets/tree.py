"""The branches of a search for subsets, many at a time, and the best subsets found so far.

A branch is all the subsets that have its chosen columns and any of its free ones. Adding a free column projects it out
of the others. Dropping one does the same to their duals, which are the rows of the inverse of the QR triangle. Both
steps are orthogonal, so no accuracy is lost to cross products. The idea of carrying both is Furnival and Wilson's
(1974).
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.linalg.solve import Solution, norm

#: An aliased column has no dual, so for the bounds alone the triangle's diagonal holds this in place of zero.
_NUDGE = 1e-8
#: A subset must be better by this share to displace another, so that ties go to the first found.
_TIE = 1e-10
#: A residual sum of squares below this share of the total is rounding noise.
_ZERO = 1e-28


class Branches(NamedTuple):
    """Each array has one entry for each branch, and all the branches have the same number of free columns."""

    #: Whether each column is chosen.
    chosen: Array
    #: The numbers of the free columns.
    free: Array
    #: The response and then the free columns, with the chosen ones projected out.
    columns: Array
    #: The response's effects and then the free columns' duals, with those of the dropped ones projected out.
    duals: Array
    #: The residual sum of squares with all the free columns, which no subset in the branch can beat.
    least_rss: Array
    #: How many branches each stands for, in a sample of them.
    weight: Array

    @staticmethod
    def of(solution: Solution, lengths: Array) -> Branches:
        """The root, in which every column is free. The columns and the response are scaled to length one."""
        rank = solution.rank
        width = len(lengths)
        order = np.append(solution.kept, np.flatnonzero(solution.aliased))
        vectors = np.zeros((width + 1, width + 1))
        vectors[1:, :rank] = np.hstack([solution.triangle, solution.aliased_effects]).T / lengths[order, None]
        vectors[0, :rank] = solution.effects[:, 0]
        vectors[0, -1] = norm(solution.remainder[:, 0])
        vectors[0] /= norm(vectors[0]) or 1
        nudged = vectors[1:, :-1].T + np.diag(np.where(np.arange(width) < rank, 0, _NUDGE))
        duals = np.vstack([vectors[0, :-1], lapack.dtrtri(nudged)[0]])
        chosen = np.zeros((1, width), bool)
        return Branches(chosen, order[None], vectors[None], duals[None], vectors[:1, -1] ** 2, np.ones(1))

    @staticmethod
    def joined(parts: Sequence[Branches]) -> Branches:
        return parts[0] if len(parts) == 1 else Branches(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        """The number of branches."""
        return len(self.least_rss)

    def some(self, which: Array | slice) -> Branches:
        return Branches(*(each[which] for each in self))

    def pivoted(self, places: Array) -> tuple[Branches, Pivot]:
        """Take one free column out of each branch, for `including` or `excluding`. This overwrites the branches."""
        each = np.arange(len(places))
        pivot = Pivot(self.free[each, places], self.columns[each, places + 1], self.duals[each, places + 1])
        self.free[each, places] = self.free[:, -1]
        self.columns[each, places + 1] = self.columns[:, -1]
        self.duals[each, places + 1] = self.duals[:, -1]
        return self._replace(free=self.free[:, :-1], columns=self.columns[:, :-1], duals=self.duals[:, :-1]), pivot

    def including(self, pivot: Pivot) -> Branches:
        """Return the branches in which the pivot is chosen."""
        chosen = self.chosen.copy()
        chosen[np.arange(len(chosen)), pivot.number] = True
        return self._replace(chosen=chosen, columns=_projected_off(self.columns, pivot.column))

    def excluding(self, pivot: Pivot) -> Branches:
        """Return the branches in which the pivot is dropped."""
        cost = dots(self.duals[:, 0], pivot.dual) ** 2 / dots(pivot.dual, pivot.dual)
        return self._replace(duals=_projected_off(self.duals, pivot.dual), least_rss=self.least_rss + cost)

    def gains(self, tol: float) -> Array:
        """Return what adding each free column takes off the residual sum of squares, or -Inf if it is aliased."""
        squares, along = _projections(self.columns)
        return np.where(squares > tol**2, along, -np.inf)

    def costs(self) -> Array:
        """What dropping each free column adds to the `least_rss`."""
        return _projections(self.duals)[1]

    @property
    def rss(self) -> Array:
        """The residual sum of squares with the chosen columns alone."""
        return dots(self.columns[:, 0], self.columns[:, 0])


class Pivot(NamedTuple):
    """The free column that each branch is split on."""

    number: Array
    column: Array
    dual: Array


def dots(first: Array, second: Array) -> Array:
    """Return the inner products along the last axis."""
    products: Array = np.einsum("...i,...i->...", first, second)
    return products


def _projections(vectors: Array) -> tuple[Array, Array]:
    """For each vector after the first: its squared length, and that of the first vector's projection on it."""
    squares = dots(vectors[:, 1:], vectors[:, 1:])
    return squares, dots(vectors[:, 1:], vectors[:, :1]) ** 2 / squares


def _projected_off(vectors: Array, directions: Array) -> Array:
    """Return the residuals of each branch's vectors from their projection on that branch's direction."""
    multiples = dots(vectors, directions[:, None]) / dots(directions, directions)[:, None]
    parts: Array = np.einsum("fj,fi->fji", multiples, directions)
    np.subtract(vectors, parts, out=parts)
    return parts


class BestSoFar:
    """The `count` best subsets of each size up to `most`."""

    def __init__(self, width: int, most: int, count: int) -> None:
        self.most = most
        self._count = count
        #: By size, a heap with the worst, and then the latest, on top.
        self._found: list[list[tuple[float, int, tuple[int, ...]]]] = [[] for _ in range(most + 1)]
        self._offered: set[tuple[int, ...]] = set()
        #: By size, the residual sum of squares that a subset must get under.
        self.to_beat = np.where(np.arange(width + 3) <= most, np.inf, -np.inf)

    def offer(self, chosen: Array, rss: float) -> None:
        """Keep the subset of the `chosen` columns, if it is among the best of its size."""
        subset = tuple(np.flatnonzero(chosen).tolist())
        size = len(subset)
        if rss < self.to_beat[size] and subset not in self._offered:
            self._offered.add(subset)
            found = self._found[size]
            push = heapq.heappush if len(found) < self._count else heapq.heappushpop
            push(found, (-rss, -len(self._offered), subset))
            if len(found) == self._count:
                worst_rss = -found[0][0]
                self.to_beat[size] = worst_rss * (1 - _TIE) - _ZERO

    def offer_additions(self, branches: Branches, gains: Array) -> None:
        """Offer each branch's chosen columns together with any one of its free columns."""
        sizes = branches.chosen.sum(axis=1) + 1
        # The difference may have lost its digits, so it only says which residuals are worth working out.
        rough = branches.rss[:, None] * (1 - 1e-14) - gains
        promising = np.argwhere(rough < self.to_beat[sizes, None])
        for branch, place in promising[np.argsort(rough[tuple(promising.T)], kind="stable")].tolist():
            if rough[branch, place] < self.to_beat[sizes[branch]]:
                vectors = branches.columns[branch : branch + 1]
                chosen = branches.chosen[branch].copy()
                chosen[branches.free[branch, place]] = True
                self.offer(chosen, float(np.square(_projected_off(vectors[:, :1], vectors[:, place + 1])).sum()))

    def subsets(self) -> list[tuple[int, ...]]:
        """The subsets in order of size, with the best of each size first."""
        return [subset for found in self._found[1:] for *_, subset in sorted(found, reverse=True)]
