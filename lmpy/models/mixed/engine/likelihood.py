"""The likelihood at one value of the parameters, its derivatives, and the conditional distribution of the effects."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.arrays import Array
from lmpy.models.mixed.engine.elimination import CrossedStep, Derivatives, Effects, NestedProducts, NestedStep
from lmpy.models.mixed.engine.links import Nesting, Remainder, Vectors, combined

_ENTRIES_AT_ONCE = 1 << 22


class FactorRows(NamedTuple):
    """One grouping factor in some rows."""

    levels: Array
    #: Each effect's weighted column, as a row of the array.
    columns: Array


@dataclass(frozen=True, eq=False)
class MixedCriterion:
    """-2 times the log-likelihood, or the restricted one, as a function of the random terms' relative covariances."""

    #: The nested factors from the finest up, with where their levels lie, and then the crossed factors.
    nested: Sequence[Effects]
    nestings: Sequence[Nesting]
    crossed: Sequence[Effects]
    products: NestedProducts
    observations: int
    reml: bool
    #: The fixed columns and the response, each a row of coefficients on those that `products` has.
    columns: Array

    @property
    def factors(self) -> list[Effects]:
        return [*self.nested, *self.crossed]

    @property
    def df(self) -> int:
        """What the residual sum of squares is divided by."""
        return self.observations - self.reml * (len(self.columns) - 1)

    @cached_property
    def floors(self) -> list[float]:
        """For each term, the relative variance at which a level's effect is about as large as its noise."""
        return [each.levels / self.observations for each in self.factors for _ in each.sizes]

    def at(self, roots: Sequence[Array]) -> MixedLikelihood:
        """The likelihood at these `roots`, which are square roots of the terms' relative covariances."""
        return MixedLikelihood(self, roots)


class PartDerivatives(NamedTuple):
    """The derivatives of a likelihood's parts by the parameters."""

    log_determinant: Derivatives
    rss: Derivatives
    #: The first derivatives of the fixed effects' relative covariance, in the coordinates that make it the identity.
    covariance: Array


class MixedLikelihood:
    """The likelihood at given relative covariances, with the fixed effects and residual variance profiled out."""

    def __init__(self, criterion: MixedCriterion, roots: Sequence[Array]) -> None:
        self.criterion = criterion
        self.roots = roots
        terms = iter(roots)
        by_factor = [block_diagonal([next(terms) for _ in each.sizes]) for each in criterion.factors]
        self.steps: list[NestedStep] = []
        products = criterion.products
        for effects, nesting, root in zip(criterion.nested, criterion.nestings, by_factor, strict=False):
            if self.steps:
                products = NestedProducts.of(self.steps[-1].remainder, effects.size, nesting)
            self.steps.append(NestedStep(effects, root, products))
        left = self.steps[-1].remainder.shared
        #: log |V|, and for REML also log |X'V⁻¹X|.
        self.log_determinant = sum(step.log_determinant for step in self.steps)
        self.crossed = None
        if criterion.crossed:
            self.crossed = CrossedStep(criterion.crossed, by_factor[len(self.steps) :], left)
            self.log_determinant += self.crossed.log_determinant
            left = self.crossed.remainder
        triangle, failed = lapack.dpotrf(criterion.columns @ left @ criterion.columns.T)
        if failed:  # Rounding has swallowed the residual variance.
            triangle = np.full(triangle.shape, np.nan)
        if criterion.reml:
            self.log_determinant += 2 * float(np.log(triangle.diagonal()[:-1]).sum())
        #: The penalised residual sum of squares.
        self.rss = float(triangle[-1, -1] ** 2)
        inverse = lapack.dtrtri(triangle)[0]
        inverse[:, -1] *= triangle[-1, -1]
        #: Combinations of the fixed columns and the response. The last is the residual; the others, as columns, are a
        #: root of the fixed effects' relative covariance.
        self.directions = inverse.T @ criterion.columns
        self.variance = self.rss / criterion.df
        self.value = self.log_determinant + criterion.df * (1 + math.log(2 * math.pi * self.variance))

    @cached_property
    def part_derivatives(self) -> PartDerivatives:
        """Differentiate each step of the elimination in turn, and then add up the steps' contributions."""
        moved: list[Remainder] = []
        for step in self.steps:
            moved = step.differentiate(moved)
        shared = [each.shared for each in moved]
        left = self.crossed.differentiate(shared) if self.crossed else np.array(shared)
        del moved, shared  # They can be large.
        left = self.directions @ left @ self.directions.T
        fixed = left[:, :-1, :-1]
        with_residual = left[:, :-1, -1]
        determinant = Derivatives.zeros(len(left))
        rss = Derivatives.zeros(len(left))
        rss.hessian[:] = -2 * with_residual @ with_residual.T
        reml = self.criterion.reml and len(self.directions) > 1
        if reml:
            determinant.hessian[:] = -np.einsum("aij,bij->ab", fixed, fixed)
        wanted = self.directions if reml else self.directions[-1:]
        if self.crossed:
            self.crossed.add_determinant(determinant)
            self.crossed.add_later(rss, wanted[-1:])
            if reml:
                self.crossed.add_later(determinant, wanted[:-1])
        for step, stacked, later in zip(self.steps, self._stacked(wanted), self._later_covariances, strict=True):
            step.add_determinant(determinant)
            step.add_later(determinant, stacked[:-1], later)
            step.add_later(rss, stacked[-1:])
        return PartDerivatives(determinant, rss, -fixed)

    @cached_property
    def derivatives(self) -> Derivatives:
        """The gradient and Hessian of `value`."""
        determinant, rss, _ = self.part_derivatives
        gradient = determinant.gradient + rss.gradient / self.variance
        through_variance = np.outer(rss.gradient, rss.gradient) / self.rss
        return Derivatives(gradient, determinant.hessian + (rss.hessian - through_variance) / self.variance)

    def derivatives_at(self, variance: float) -> Derivatives:
        """The gradient and Hessian of `value_at`, with the residual variance as a last parameter."""
        determinant, rss, _ = self.part_derivatives
        df = self.criterion.df
        count = len(rss.gradient)
        hessian = np.empty((count + 1, count + 1))
        hessian[:-1, :-1] = determinant.hessian + rss.hessian / variance
        hessian[-1, :-1] = hessian[:-1, -1] = -rss.gradient / variance**2
        hessian[-1, -1] = (2 * self.rss / variance - df) / variance**2
        gradient = np.append(determinant.gradient + rss.gradient / variance, (df - self.rss / variance) / variance)
        return Derivatives(gradient, hessian)

    def value_at(self, variance: float) -> float:
        """The criterion with a given residual variance."""
        return self.log_determinant + self.criterion.df * float(np.log(2 * math.pi * variance)) + self.rss / variance

    @cached_property
    def information(self) -> Array:
        """The expected information on the parameters, and last on a factor that multiplies all of V."""
        gradient, hessian = self.part_derivatives.log_determinant
        information = np.empty((len(gradient) + 1, len(gradient) + 1))
        information[:-1, :-1] = -hessian
        information[-1] = information[:, -1] = np.append(gradient, self.criterion.df)
        return information / 2

    def curvature(self, mixes: Array) -> Array:
        """The second derivatives of the fixed effects' relative covariance, summed along the columns of `mixes`.

        The coordinates are those of `PartDerivatives.covariance`.
        """
        moves = np.tensordot(mixes.T, self.part_derivatives.covariance, 1)
        total: Array = 2 * (moves @ moves).sum(axis=0)
        fixed = self.directions[:-1]
        for step, stacked in zip(self.steps, self._stacked(fixed), strict=True):
            total -= sum(step.curvature(stacked, mix) for mix in mixes.T)
        if self.crossed:
            total -= sum(self.crossed.curvature(fixed, mix) for mix in mixes.T)
        return total

    def _over_shared(self, rows: Array) -> Vectors:
        """Combinations of the fixed columns and the response, with the crossed effects that best offset them."""
        shared = np.hstack([rows, -rows @ self.crossed.solved.T]) if self.crossed else rows
        return Vectors(np.empty((len(rows), 0, 1)), shared)

    def _stacked(self, rows: Array) -> list[Array]:
        """Each nested step's stack times these combinations."""
        directions = self._over_shared(rows)
        stacked = []
        for step in reversed(self.steps):
            stacked.append(step.stack.times(directions))
            if step is not self.steps[0]:
                directions = step.extended(directions, stacked[-1][:, : step.effects.size])
        return stacked[::-1]

    @cached_property
    def _later_covariances(self) -> list[Remainder]:
        """For each nested step, the conditional covariance of the effects that are eliminated after it."""
        crossed = self.crossed.covariance if self.crossed else np.empty((0, 0))
        covariances = [Remainder(np.empty((0, 0, 1)), np.empty((len(crossed), 0, 1)), crossed)]
        for step in reversed(self.steps[1:]):
            later = covariances[-1]
            covariances.append(Remainder(step.with_parents(later), step.with_crossed(later), crossed))
        return covariances[::-1]

    def predicted_effects(self, rows: Array) -> list[Array]:
        """Each factor's conditional means, were each of these combinations the response: (row, effect, level)."""
        directions = self._over_shared(rows)
        effects: list[Array] = []
        for step in reversed(self.steps):
            directions = step.extended(directions, step.links.times(directions))
            effects.insert(0, -directions.nested[:, : step.effects.size])
        if self.crossed:
            crossed = -directions.shared[:, self.crossed.fixed :]
            for factor, place in zip(self.crossed.factors, self.crossed.places, strict=True):
                effects.append(crossed[:, place].reshape(len(rows), factor.size, factor.levels))
        return effects

    def conditional_covariances(self) -> list[Array]:
        """For each factor, each level's relative covariance given the data and the fixed effects."""
        nested = [step.conditional(later) for step, later in zip(self.steps, self._later_covariances, strict=True)]
        crossed = self.crossed
        return nested + ([crossed.conditional(each) for each in range(len(crossed.factors))] if crossed else [])

    def leverages(self, factors: Sequence[FactorRows], runs: Iterable[tuple[Array | slice, Array]]) -> Array:
        """The variance of each row's weighted fitted value, over σ². The rows are given as to `CrossProducts.of`."""
        fixed = self.directions[:-1]
        effects = self.predicted_effects(fixed)
        leverages = self._variances_given_fixed(factors)
        for positions, run in runs:
            unexplained = combined(fixed, run)
            for own, (levels, columns) in zip(effects, factors, strict=True):
                unexplained -= np.einsum("ckn,kn->cn", own[..., levels[positions]], columns[:, positions])
            leverages[positions] += np.square(unexplained).sum(axis=0)
        return leverages

    def _variances_given_fixed(self, factors: Sequence[FactorRows]) -> Array:
        """The part of each row's leverage that comes from the random effects, if the fixed effects were known."""
        step = self.steps[0]
        later = self._later_covariances[0]
        finest = factors[0].levels
        nested = np.vstack([factor.columns for factor in factors[: len(self.steps)]])
        variances: Array = np.einsum("in,ijn,jn->n", nested, step.with_parents(later)[..., finest], nested)
        if self.crossed is None:
            return variances
        # Each crossed effect that a row has: its place among the crossed columns, and the row's value for it.
        entries = [
            (place.start + effect * shape.levels + factor.levels, values)
            for factor, shape, place in zip(
                factors[len(self.steps) :], self.crossed.factors, self.crossed.places, strict=True
            )
            for effect, values in enumerate(factor.columns)
        ]
        for (first, one), (second, other) in itertools.product(entries, repeat=2):
            variances += one * other * later.shared[first, second]
        batch = max(1, _ENTRIES_AT_ONCE // (len(nested) * step.effects.levels))
        for start in range(0, len(later.shared), batch):
            covariances = step.with_crossed(later, slice(start, start + batch))
            for places, values in entries:
                rows = np.flatnonzero((start <= places) & (places < start + batch))
                met = covariances[places[rows] - start, :, finest[rows]]
                variances[rows] += 2 * values[rows] * np.einsum("nk,kn->n", met, nested[:, rows])
        return variances


def block_diagonal(blocks: Sequence[Array]) -> Array:
    """What scipy's `block_diag` gives, which takes as long as the rest of a small model's likelihood."""
    if len(blocks) == 1:
        return blocks[0]
    whole = np.zeros((sum(len(each) for each in blocks), sum(each.shape[1] for each in blocks)))
    row = column = 0
    for each in blocks:
        whole[row : row + len(each), column : column + each.shape[1]] = each
        row += len(each)
        column += each.shape[1]
    return whole
