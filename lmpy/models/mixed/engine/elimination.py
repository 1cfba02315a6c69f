"""Eliminate random effects from the cross products, with the first and second derivatives of each step.

A step takes effects with cross products A among themselves, B with the later columns, and relative covariance G. With

    M = (A + G⁻¹)⁻¹,    R = I - AM,    T = RA,

it adds log |I + AG| to log |V|, and takes B'MB from the later columns' cross products. None of these needs G to have an
inverse. A parameter of the step's own moves G by E; one of an earlier step moves A and B by dA and dB, and
F = dB - dA M B is what is left of dB. Then the step's second derivatives are

    parameters        log determinant        later cross products, before adding the transpose
    earlier, earlier  -tr(M dA M dA)         -F' M F
    earlier, own      tr(E R dA R')          -F' R' E R B
    own, own          -tr(T E T E)           B'R' E T E R B

The last column reaches the likelihood through the conditional means and covariance of the later effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.linalg.products import times
from lmpy.models.mixed.engine.links import (
    DenseLinks,
    Links,
    Nesting,
    Remainder,
    Vectors,
    applied,
    combined,
    flat,
    outer_sum,
    product,
    transposed,
)

# A root with no singular value below this can be inverted at the loss of six digits at most.
_INVERTIBLE = 1e-3


@dataclass(frozen=True, eq=False)
class Effects:
    """The shape of one grouping factor's random effects."""

    levels: int
    #: How many effects each of its terms has in a level. Effects of different terms are independent.
    sizes: tuple[int, ...]

    @cached_property
    def size(self) -> int:
        return sum(self.sizes)

    @cached_property
    def basis(self) -> Array:
        """E: how each parameter moves a level's covariance. A term's parameters are its lower triangle, by rows."""
        terms = np.repeat(np.arange(len(self.sizes)), self.sizes)
        rows, columns = np.nonzero(np.tril(terms[:, None] == terms))
        basis = np.zeros((len(rows), self.size, self.size))
        basis[np.arange(len(rows)), rows, columns] = basis[np.arange(len(rows)), columns, rows] = 1
        return basis

    def traces(self, matrix: Array) -> Array:
        """tr(E matrix) for each parameter, over the last two axes."""
        result: Array = matrix.reshape(*matrix.shape[:-2], self.size**2) @ flat(self.basis).T
        return result


class Derivatives(NamedTuple):
    gradient: Array
    hessian: Array

    @staticmethod
    def zeros(count: int) -> Derivatives:
        return Derivatives(np.zeros(count), np.zeros((count, count)))

    def add(self, earlier: Array, mixed: Array, own: Array, gradient: Array) -> None:
        """Add a step's blocks of the Hessian, and the gradient of its own parameters."""
        before = slice(len(earlier))
        here = slice(len(earlier), len(earlier) + len(own))
        self.gradient[here] += gradient
        self.hessian[here, here] += own
        self.hessian[before, before] += earlier
        self.hessian[before, here] += mixed
        self.hessian[here, before] += mixed.T


def _paired_traces(first: Effects, second: Effects, left: Array, right: Array) -> Array:
    """The sum over the last axis of tr(E left E' right'), for each parameter of `first` and each of `second`."""
    pairs = first.size * second.size
    sums = times(left.reshape(pairs, -1), right.reshape(pairs, -1).T)
    sums = sums.reshape(first.size, second.size, first.size, second.size).swapaxes(1, 2)
    result: Array = flat(first.basis) @ sums.reshape(first.size**2, -1) @ flat(second.basis).T
    return result


def _inverses(matrices: Array) -> tuple[Array, float]:
    """The inverse of each level's positive definite matrix, by sweeping it in place, and the total log determinant."""
    log_determinant = 0.0
    for j in range(len(matrices)):
        log_determinant += float(np.log(matrices[j, j]).sum())
        reciprocal = 1 / matrices[j, j]
        scaled = matrices[j] * reciprocal
        if len(matrices) > 1:
            matrices -= matrices[:, j, None] * scaled
            matrices[j] = matrices[:, j] = scaled
        matrices[j, j] = -reciprocal
    return -matrices, log_determinant


def congruent(matrix: Array, blocks: Array) -> Array:
    """The product `matrix @ block @ matrix.T`, for each level's block."""
    size = len(matrix)
    square = (matrix[:, None, :, None] * matrix[None, :, None, :]).reshape(size**2, -1)
    return combined(square, blocks.reshape(square.shape[1], -1)).reshape(size, size, -1)


class NestedProducts(NamedTuple):
    """The cross products as one nested factor sees them."""

    own: Array
    links: Links
    later: Remainder

    @staticmethod
    def of(remainder: Remainder, size: int, nesting: Nesting) -> NestedProducts:
        """Separate the first `size` effects from the rest."""
        nested, links, shared = remainder
        later = Remainder(nesting.summed(nested[size:, size:]), nesting.summed(links[:, size:]), shared)
        own_links = Links(nested[size:, :size], DenseLinks(np.ascontiguousarray(links[:, :size])), nesting)
        return NestedProducts(nested[:size, :size], own_links, later)


def _stacked(links: Sequence[Links]) -> Links:
    """Dense links of the same levels, as if they were those of more effects."""
    if len(links) == 1:
        return links[0]
    shared = DenseLinks(np.concatenate([each.shared.values for each in links], axis=1))
    return Links(np.concatenate([each.nested for each in links], axis=1), shared, links[0].nesting)


class NestedStep:
    """Eliminates one nested factor, all its levels at once."""

    def __init__(self, effects: Effects, root: Array, products: NestedProducts) -> None:
        self.effects = effects
        self.own = products.own
        self.links = products.links
        self.identity = np.eye(effects.size)[:, :, None]
        inverse, self.log_determinant = _inverses(self.identity + congruent(root.T, self.own))
        #: M: the covariance of a level's effects, given the data and all later effects.
        self.covariance = congruent(root, inverse)
        self.remainder = products.later.plus(self.links.sandwich(-self.covariance))

    def differentiate(self, earlier: Sequence[Remainder]) -> list[Remainder]:
        """The derivatives of the cross products after this step, from those before it.

        It also stores the matrices that `add_determinant`, `add_later` and `curvature` need.
        """
        covariance = self.covariance
        links = self.links
        size = self.effects.size
        #: R and T.
        self.shrinkage = self.identity - product(self.own, covariance)
        self.precision = product(self.shrinkage, self.own)
        moved = [NestedProducts.of(each, size, links.nesting) for each in earlier]
        #: dA for each earlier parameter.
        self.moves = np.array([each.own for each in moved]).reshape(len(moved), *self.own.shape)
        derivatives = []
        leftovers = []
        for each in moved:
            relative_move = product(each.own, covariance)  # dA M
            shared = DenseLinks(each.links.shared.values - applied(relative_move, links.shared.values))
            leftovers.append(Links(each.links.nested - applied(relative_move, links.nested), shared, links.nesting))
            middle = np.zeros((2 * size, 2 * size, self.effects.levels))
            middle[:size, :size] = -product(covariance, relative_move)
            middle[:size, size:] = middle[size:, :size] = -covariance
            derivatives.append(each.later.plus(_stacked([links, leftovers[-1]]).sandwich(middle)))
        #: B, and then F for each earlier parameter.
        self.stack = _stacked([links, *leftovers])
        for move in self.effects.basis:
            derivatives.append(links.sandwich(outer_sum(self.shrinkage, combined(-move, self.shrinkage))))
        return derivatives

    def add_determinant(self, to: Derivatives) -> None:
        """Add the derivatives of this step's own log determinant."""
        effects = self.effects
        precision = self.precision
        relative_moves = product(self.covariance, self.moves)  # M dA
        shrunk = np.einsum("aijn,kjn->aik", product(self.shrinkage, self.moves), self.shrinkage)
        to.add(
            earlier=-times(flat(relative_moves), flat(transposed(relative_moves)).T),
            mixed=effects.traces(shrunk),
            own=-_paired_traces(effects, effects, precision, precision),
            gradient=effects.traces(precision.sum(axis=-1)),
        )

    def add_later(self, to: Derivatives, stacked: Array, later: Remainder | None = None) -> None:
        """Add what acts through the later cross products: their squares along some directions, and their trace with a
        covariance `later`. `stacked` is the stack times those directions.
        """
        effects = self.effects
        shrinkage = self.shrinkage
        size = self.effects.size
        left = right = stacked
        if later is not None and len(self.moves):
            left = np.concatenate([stacked, self.stack.random_columns(len(later.shared))])
            right = np.concatenate([stacked, self.stack.times_nested(later), self.stack.times_crossed(later)])
        squares = outer_sum(left, right[:, :size])
        if later is not None and not len(self.moves):  # The first step's links may be sparse.
            squares += self.links.quadratic(later)
        with_own = product(product(shrinkage, squares.reshape(-1, *self.own.shape)), transposed(shrinkage))
        by_parameter = (len(left), len(self.moves), size, effects.levels)
        leftovers = left[:, size:].reshape(by_parameter).swapaxes(0, 1)
        weighted = applied(self.covariance, right[:, size:].reshape(by_parameter).swapaxes(0, 1))
        to.add(
            earlier=-2 * times(flat(leftovers), flat(weighted).T),
            mixed=-2 * effects.traces(with_own[1:].sum(axis=-1)),
            own=2 * _paired_traces(effects, effects, self.precision, with_own[0]),
            gradient=-effects.traces(with_own[0].sum(axis=-1)),
        )

    def curvature(self, stacked: Array, mix: Array) -> Array:
        """The second derivative of the later cross products along the parameters `mix`, between some directions.

        `stacked` is the stack times those directions.
        """
        earlier, own = np.split(mix, [len(self.moves), len(self.moves) + len(self.effects.basis)])[:2]
        blocks = stacked.reshape(len(stacked), len(earlier) + 1, *self.own.shape[1:])
        leftover = np.einsum("a,cakn->ckn", earlier, blocks[:, 1:])
        move = np.tensordot(own, self.effects.basis, 1)
        moved = np.einsum("ij,cjn->cin", move, applied(self.shrinkage, blocks[:, 0]))
        half = times(flat(moved), flat(applied(self.precision, moved) - 2 * applied(self.shrinkage, leftover)).T)
        half -= times(flat(leftover), flat(applied(self.covariance, leftover)).T)
        return half + half.T

    def extended(self, directions: Vectors, linked: Array) -> Vectors:
        """The directions with the own effects that best offset them. `linked` is B times the directions."""
        nested = [-applied(self.covariance, linked), self.links.nesting.spread(directions.nested)]
        return Vectors(np.concatenate(nested, axis=1), directions.shared)

    def conditional(self, later: Remainder) -> Array:
        """The covariance of each level's effects given the data, from that of the later effects."""
        squares = np.broadcast_to(self.links.quadratic(later), self.own.shape)
        return self.covariance + product(product(self.covariance, squares), self.covariance)

    def with_parents(self, later: Remainder) -> Array:
        """The conditional covariance of each level's effects together with those of the levels that it lies in."""
        size = self.effects.size
        nested = -applied(self.covariance, self.links.times_nested(later))
        blocks = np.empty((size + len(nested), size + len(nested), self.effects.levels))
        blocks[:size, :size] = self.conditional(later)
        blocks[size:, :size] = nested
        blocks[:size, size:] = transposed(nested)
        blocks[size:, size:] = self.links.nesting.spread(later.nested)
        return blocks

    def with_crossed(self, later: Remainder, columns: slice = slice(None)) -> Array:
        """The conditional covariance of each level's effects, and its parents', with some crossed effects."""
        own = -applied(self.covariance, self.links.times_crossed(later, columns))
        return np.concatenate([own, self.links.nesting.spread(later.links[columns])], axis=1)


class CrossedStep:
    """Eliminates all the crossed factors as one dense matrix. A factor's columns run by effect, then by level."""

    def __init__(self, factors: Sequence[Effects], roots: Sequence[Array], products: Array) -> None:
        self.factors = factors
        self.roots = roots
        ends = np.cumsum([each.size * each.levels for each in factors]).tolist()
        self.places = [slice(end - each.size * each.levels, end) for each, end in zip(factors, ends, strict=True)]
        self.fixed = fixed = len(products) - ends[-1]
        self.own = products[fixed:, fixed:]
        self.links = products[fixed:, :fixed]
        turned = [root.T for root in roots]
        penalised = self._between(turned, self.own, turned)
        penalised.flat[:: len(penalised) + 1] += 1
        self.cholesky, failed = lapack.dpotrf(penalised.T, overwrite_a=True)
        self.log_determinant = np.nan if failed else 2 * float(np.log(self.cholesky.diagonal()).sum())
        #: MB.
        self.solved = self._times(roots, lapack.dpotrs(self.cholesky, self._times(turned, self.links))[0])
        self.remainder = products[:fixed, :fixed] - times(self.links.T, self.solved)

    def _times(self, matrices: Sequence[Array], columns: Array) -> Array:
        """Multiply each level's rows of `columns` by its factor's matrix."""
        result = np.empty(columns.shape)
        for matrix, place in zip(matrices, self.places, strict=True):
            if len(matrix) == 1:
                np.multiply(columns[place], matrix[0, 0], out=result[place])
            else:
                rows = columns[place].reshape(len(matrix), -1)
                result[place] = combined(matrix, rows).reshape(result[place].shape)
        return result

    def _between(self, left: Sequence[Array], square: Array, right: Sequence[Array]) -> Array:
        """left square right', where each factor's matrices stand for all its levels."""
        result = self._times(left, square)
        for matrix, place in zip(right, self.places, strict=True):
            if len(matrix) == 1:
                result[:, place] *= matrix[0, 0]
            else:
                result[:, place] = flat(matrix @ result[:, place].reshape(len(result), len(matrix), -1))
        return result

    def _blocks(self, matrix: Array, first: int, second: int) -> Array:
        """Two factors' part of a matrix, with the axes (effect, effect, level, level)."""
        shape = [length for each in (first, second) for length in (self.factors[each].size, self.factors[each].levels)]
        return matrix[self.places[first], self.places[second]].reshape(shape).swapaxes(1, 2)

    def _traces(self, left: Array, right: Array) -> Array:
        """tr(E left right') for each own parameter."""
        traces = []
        for effects, place in zip(self.factors, self.places, strict=True):
            shape = (effects.size, effects.levels, -1)
            traces.append(
                effects.traces(np.einsum("inc,jnc->ij", left[place].reshape(shape), right[place].reshape(shape)))
            )
        return np.concatenate(traces)

    def _moved(self, columns: Array) -> Array:
        """E times the columns, for each own parameter."""
        moved = []
        for effects, place in zip(self.factors, self.places, strict=True):
            own = np.zeros((len(effects.basis), *columns.shape))
            rows = columns[place].reshape(effects.size, -1)
            own[:, place] = (effects.basis @ rows).reshape(own[:, place].shape)
            moved.append(own)
        return np.concatenate(moved)

    def _inverse(self) -> Array:
        """That of the penalised cross products."""
        upper = lapack.dpotri(self.cholesky)[0]
        inverse: Array = np.add(upper, upper.T, order="C")
        inverse.flat[:: len(inverse) + 1] /= 2
        return inverse

    @cached_property
    def covariance(self) -> Array:
        """M: the covariance of the crossed effects given the data."""
        return self._between(self.roots, self._inverse(), self.roots)

    def conditional(self, factor: int) -> Array:
        """The covariance of each level's effects given the data."""
        return self._blocks(self.covariance, factor, factor).diagonal(axis1=2, axis2=3).copy()

    def differentiate(self, earlier: Sequence[Array]) -> Array:
        """The derivatives of the cross products that this step leaves, from those of the shared ones.

        It also stores the matrices that `add_determinant`, `add_later` and `curvature` need.
        """
        fixed = self.fixed
        solved = self.solved
        if all(np.linalg.svd(root, compute_uv=False)[-1] > _INVERTIBLE for root in self.roots):
            # R and T then come from the inverse by scaling, which spares two large products.
            inverted = [np.linalg.inv(root).T for root in self.roots]
            inverse = self._inverse()
            self.covariance = self._between(self.roots, inverse, self.roots)
            self.shrinkage = self._between(inverted, inverse, self.roots)
            inverse.flat[:: len(inverse) + 1] -= 1
            self.precision = self._between([-each for each in inverted], inverse, inverted)
            del inverse  # A dozen matrices of this size are the whole of a large fit's memory.
        else:
            self.shrinkage = np.eye(len(self.own)) - times(self.own, self.covariance)
            self.precision = times(self.shrinkage, self.own)
        #: dA and F for each earlier parameter, and RB.
        self.moves = [np.ascontiguousarray(each[fixed:, fixed:]) for each in earlier]
        self.leftovers = np.array(
            [each[fixed:, :fixed] - times(move, solved) for each, move in zip(earlier, self.moves, strict=True)]
        )
        self.shrunk = times(self.shrinkage, self.links)
        derivatives = []
        for each, leftover in zip(earlier, self.leftovers, strict=True):
            derivatives.append(each[:fixed, :fixed] - times(solved.T, each[fixed:, :fixed]) - times(leftover.T, solved))
        return np.array(derivatives + [-times(self.shrunk.T, moved) for moved in self._moved(self.shrunk)])

    def add_determinant(self, to: Derivatives) -> None:
        """Add the derivatives of this step's own log determinant."""
        factors = range(len(self.factors))
        covariances = [root @ root.T for root in self.roots]
        mixed = []
        relative_moves = []
        for move in self.moves:
            relative_moves.append(times(move, self.shrinkage.T).T)
            mixed.append(self._traces(relative_moves[-1], self.shrinkage))
            relative_moves[-1] = self._times(covariances, relative_moves[-1])

        def paired(first: int, second: int) -> Array:
            blocks = np.ascontiguousarray(self._blocks(self.precision, first, second))
            return _paired_traces(self.factors[first], self.factors[second], blocks, blocks)

        earlier = -np.array(
            [[np.einsum("ij,ji", first, second) for second in relative_moves] for first in relative_moves]
        )
        del relative_moves
        diagonals = [self._blocks(self.precision, each, each).trace(axis1=2, axis2=3) for each in factors]
        to.add(
            earlier=earlier,
            mixed=np.array(mixed),
            own=-np.block([[paired(first, second) for second in factors] for first in factors]),
            gradient=np.concatenate([self.factors[each].traces(diagonals[each]) for each in factors]),
        )

    def add_later(self, to: Derivatives, directions: Array) -> None:
        """Add what acts through the sum of the squares of some rows of fixed coefficients in what is left."""
        shrunk = self.shrunk @ directions.T
        leftovers = self.leftovers @ directions.T
        moved = self._moved(shrunk)

        def inner(left: Array, matrix: Array, right: Array) -> Array:
            weighted = times(matrix, np.hstack(list(right))).reshape(len(matrix), len(right), -1)
            return flat(left) @ flat(weighted.swapaxes(0, 1)).T

        to.add(
            earlier=-2 * inner(leftovers, self.covariance, leftovers),
            mixed=-2 * inner(moved, self.shrinkage, leftovers).T,
            own=2 * inner(moved, self.precision, moved),
            gradient=-self._traces(shrunk, shrunk),
        )

    def curvature(self, directions: Array, mix: Array) -> Array:
        """The second derivative of what is left along the parameters `mix`, between some rows of fixed coefficients."""
        earlier, own = np.split(mix, [len(self.moves)])
        leftover = np.tensordot(earlier, self.leftovers, 1) @ directions.T
        moved = np.tensordot(own, self._moved(self.shrunk @ directions.T), 1)
        half = moved.T @ (times(self.precision, moved) - 2 * times(self.shrinkage, leftover))
        half -= leftover.T @ times(self.covariance, leftover)
        result: Array = half + half.T
        return result
