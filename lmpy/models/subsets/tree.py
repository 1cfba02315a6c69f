"""Families of column subsets, many at a time, and the best subsets found so far.

A family has some columns chosen and some still free. Adding a free column projects it out of the others; dropping one
does the same to their duals, the rows of the triangle's inverse. Both steps are orthogonal, so no accuracy is lost to
cross products. The idea of carrying both is Furnival and Wilson's (1974).
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.linalg.solve import Solution, norm

#: An aliased column has no dual, so for the bounds alone it is given this much of a direction of its own.
_NUDGE = 1e-8
#: A subset must be better by this share to displace another, so that ties go to the first found.
_TIE = 1e-10
_ZERO = 1e-28


class Families(NamedTuple):
    """Each array has one entry for each family, and all families have as many free columns."""

    chosen: Array
    free: Array
    #: The response and then the free columns, with the chosen ones projected out.
    columns: Array
    #: The response's effects and then the free columns' duals, with those of the dropped ones projected out.
    duals: Array
    #: The residual sum of squares with all the free columns, which no subset in the family can beat.
    floor: Array
    #: How many families each stands for, in a sample of them.
    weight: Array

    @staticmethod
    def of(solution: Solution, lengths: Array) -> Families:
        """All subsets of a solution's columns, each divided by its length, and the response by its own."""
        rank, width, aliased = solution.rank, len(lengths), np.flatnonzero(solution.aliased)
        order = np.append(solution.kept, aliased)
        lines = np.zeros((width + 1, width + 1))
        lines[1:, :rank] = np.hstack([solution.triangle, solution.aliased_effects]).T / lengths[order, None]
        lines[0, :rank], lines[0, -1] = solution.effects[:, 0], norm(solution.remainder[:, 0])
        lines[0] /= norm(lines[0]) or 1
        nudged = lines[1:, :-1].T + np.diag(np.where(np.arange(width) < rank, 0, _NUDGE))
        duals = np.vstack([lines[0, :-1], lapack.dtrtri(nudged)[0]])
        chosen = np.zeros((1, width), bool)
        return Families(chosen, order[None], lines[None], duals[None], lines[:1, -1] ** 2, np.ones(1))

    @staticmethod
    def joined(parts: Sequence[Families]) -> Families:
        return parts[0] if len(parts) == 1 else Families(*map(np.concatenate, zip(*parts, strict=True)))

    def some(self, which: Array | slice) -> Families:
        return Families(*(each[which] for each in self))

    def settled(self, places: Array) -> tuple[Families, Settled]:
        """Take one free column out of each family, for `including` or `excluding`. This overwrites the families."""
        each = np.arange(len(places))
        taken = Settled(self.free[each, places], self.columns[each, places + 1], self.duals[each, places + 1])
        self.free[each, places] = self.free[:, -1]
        self.columns[each, places + 1], self.duals[each, places + 1] = self.columns[:, -1], self.duals[:, -1]
        return self._replace(free=self.free[:, :-1], columns=self.columns[:, :-1], duals=self.duals[:, :-1]), taken

    def including(self, taken: Settled) -> Families:
        chosen = self.chosen.copy()
        chosen[np.arange(len(chosen)), taken.number] = True
        return self._replace(chosen=chosen, columns=_without(self.columns, taken.column))

    def excluding(self, taken: Settled) -> Families:
        cost = dots(self.duals[:, 0], taken.dual) ** 2 / dots(taken.dual, taken.dual)
        return self._replace(duals=_without(self.duals, taken.dual), floor=self.floor + cost)

    def gains(self, tol: float) -> Array:
        """What adding each free column takes off the residual sum of squares; -Inf if the chosen ones determine it."""
        squares, along = _projections(self.columns)
        return np.where(squares > tol**2, along, -np.inf)

    def costs(self) -> Array:
        """What dropping each free column adds to the `floor`."""
        return _projections(self.duals)[1]

    @property
    def rss(self) -> Array:
        """Of the chosen columns alone."""
        return dots(self.columns[:, 0], self.columns[:, 0])


class Settled(NamedTuple):
    number: Array
    column: Array
    dual: Array


def dots(first: Array, second: Array) -> Array:
    products: Array = np.einsum("...i,...i->...", first, second)
    return products


def _projections(lines: Array) -> tuple[Array, Array]:
    """The squared length of each line after the first, and that of the first's projection on it."""
    squares = dots(lines[:, 1:], lines[:, 1:])
    return squares, dots(lines[:, 1:], lines[:, :1]) ** 2 / squares


def _without(lines: Array, directions: Array) -> Array:
    multiples = dots(lines, directions[:, None]) / dots(directions, directions)[:, None]
    parts: Array = np.einsum("fj,fi->fji", multiples, directions)
    np.subtract(lines, parts, out=parts)
    return parts


class Leaders:
    """The `count` best subsets of each size up to `most`."""

    def __init__(self, width: int, most: int, count: int) -> None:
        self.most, self._count = most, count
        #: By size, a heap with the worst, and then the latest, on top.
        self._found: list[list[tuple[float, int, tuple[int, ...]]]] = [[] for _ in range(most + 1)]
        self._offered: set[tuple[int, ...]] = set()
        #: By size, the residual sum of squares that a subset must get under.
        self.to_beat = np.where(np.arange(width + 3) <= most, np.inf, -np.inf)

    def offer(self, chosen: Array, rss: float) -> None:
        subset = tuple(np.flatnonzero(chosen).tolist())
        if rss < self.to_beat[size := len(subset)] and subset not in self._offered:
            self._offered.add(subset)
            found = self._found[size]
            push = heapq.heappush if len(found) < self._count else heapq.heappushpop
            push(found, (-rss, -len(self._offered), subset))
            if len(found) == self._count:
                self.to_beat[size] = -found[0][0] * (1 - _TIE) - _ZERO

    def offer_additions(self, families: Families, gains: Array) -> None:
        """Each family's chosen columns with one more."""
        sizes = families.chosen.sum(axis=1) + 1
        # The difference may have lost its digits, so it only says which residuals are worth working out.
        rough = families.rss[:, None] * (1 - 1e-14) - gains
        hopeful = np.argwhere(rough < self.to_beat[sizes, None])
        for family, place in hopeful[np.argsort(rough[tuple(hopeful.T)], kind="stable")].tolist():
            if rough[family, place] < self.to_beat[sizes[family]]:
                lines, chosen = families.columns[family : family + 1], families.chosen[family].copy()
                chosen[families.free[family, place]] = True
                self.offer(chosen, float(np.square(_without(lines[:, :1], lines[:, place + 1])).sum()))

    def subsets(self) -> list[tuple[int, ...]]:
        """By size, and the best first."""
        return [subset for found in self._found[1:] for *_, subset in sorted(found, reverse=True)]
