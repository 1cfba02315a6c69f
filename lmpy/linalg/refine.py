"""Iterative refinement, which makes least-squares coefficients accurate to the last digit.

Each step computes the residuals and X'W(y - Xb) in double-double arithmetic, and solves for a correction with the
triangle of the QR decomposition.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.linalg import double_double
from lmpy.linalg.block import RowBlock
from lmpy.linalg.double_double import Pair, multiply, two_sum
from lmpy.linalg.solve import Solution, norm, solve_triangle

# Up to this many entries in [X | y], a step costs too little to notice.
_CHEAP_ENTRIES = 50_000
_ILL_CONDITIONED = 1e3
# A fit is close if its residuals are shorter than this fraction of its fitted values.
_CLOSE_FIT = 1e-6
# If rounding errors are magnified more than this, a coefficient has fewer than thirteen correct digits.
_MOST_GROWTH = 1e3
# If they are magnified more than this, the residuals have fewer than fifteen.
_MOST_RESIDUAL_GROWTH = 20
#: A column that contributes less than this fraction of the response may have a true coefficient of zero, which
#: refinement would make exact.
NEAR_ZERO = 1e-12
# With this few residual degrees of freedom, a summary lists the residuals, and some are often zero.
_FEW_DF = 5
# Splitting and multiplying numbers beyond this range would overflow or underflow.
_SAFE_RANGE = (1e-120, 1e120)


class Gradient(NamedTuple):
    """The `value` of X'W(y - Xb), which is zero at the solution, and the residual sum of squares at b."""

    value: Pair
    rss: float

    def plus(self, other: Gradient) -> Gradient:
        return Gradient(double_double.add(self.value, other.value), self.rss + other.rss)


class Refined(NamedTuple):
    #: For all columns; zero where aliased.
    coefficients: Pair
    residual_norm: np.float64


def steps_needed(solution: Solution, rows: int, columns: int) -> int:
    """Return the number of steps to take. It is zero if QR alone is accurate enough that no error would show."""
    explained = float(solution.fitted_norm)
    unexplained = float(solution.residual_norm)
    size = math.hypot(explained, unexplained)
    lengths = solution.lengths.tolist()
    if solution.rank == 0 or not _SAFE_RANGE[0] < min(size, *lengths) <= max(size, *lengths) < _SAFE_RANGE[1]:
        return 0
    if solution.condition > _ILL_CONDITIONED:
        return 2 if solution.condition < 1e7 else 4
    if unexplained < _CLOSE_FIT * explained:
        return 2
    estimates = solution.estimates.tolist()
    if rows * (columns + 1) > _CHEAP_ENTRIES:
        return int(any(abs(each) * length < NEAR_ZERO * size for each, length in zip(estimates, lengths, strict=True)))
    if rows - solution.rank <= _FEW_DF or size > _MOST_RESIDUAL_GROWTH * unexplained:
        return 1
    return int(any(map(_may_show_rounding, estimates, (size * solution.unit_errors).tolist())))


def _may_show_rounding(estimate: float, error_scale: float) -> bool:
    """Whether an estimate may have lost digits, or may be a round number such as 2.5 that should be exact."""
    return error_scale > _MOST_GROWTH * abs(estimate) or abs(float(f"{estimate:.7e}") / estimate - 1) < 1e-11


def is_delicate(condition: Array, explained: Array, unexplained: Array) -> Array:
    """Tell which of many problems are so ill-conditioned, or fit so closely, that they always need refinement."""
    return ~((condition <= _ILL_CONDITIONED) & (unexplained >= _CLOSE_FIT * explained))


def noise_floor(solution: Solution) -> float:
    """Return the size below which a refined residual or effect cannot be told from zero."""
    return float(1e-28 * min(solution.condition, 1e8) * solution.fitted_norm)


def refine(solution: Solution, steps: int, gradient_at: Callable[[Pair], Gradient]) -> Refined | None:
    """Improve the coefficients by up to `steps` corrections, or return None if the problem is too ill-conditioned."""
    high, low = solution.estimates, np.zeros(solution.rank)
    # Each correction must move the fitted values less than the one before, or the steps are diverging.
    limit = 1e-2 * math.hypot(solution.fitted_norm, solution.residual_norm)
    for step in range(steps):
        (gradient_high, gradient_low), rss = gradient_at((solution.padded(high, 0), solution.padded(low, 0)))
        change = solve_triangle(solution.triangle, (gradient_high + gradient_low)[solution.kept], transposed=True)
        if not norm(change) <= limit:
            if step == 0:
                return None
            break
        high, low = two_sum(high, low + solve_triangle(solution.triangle, change))
        limit = norm(change)
        rss -= limit**2
    floor = noise_floor(solution)
    residual_norm = math.sqrt(max(0, rss))
    if (negligible := np.abs(high) * solution.lengths <= floor).any():
        high[negligible] = low[negligible] = 0
    is_exact = residual_norm <= floor or solution.residual_norm == 0
    return Refined((solution.padded(high, 0), solution.padded(low, 0)), np.float64(0 if is_exact else residual_norm))


def explained_norm(solution: Solution, refined: Refined, first: int) -> np.float64:
    """Return the root of the sum of squares that the columns from `first` on explain.

    It comes either from the coefficients or as total less residual, whichever loses fewer digits by cancellation.
    """
    coefficients, _ = refined.coefficients
    values = coefficients[solution.kept][first:]
    explained = norm(solution.triangle[first:, first:] @ values)
    total = math.hypot(norm(solution.effects[first:, 0]), solution.residual_norm)
    if not total:
        return np.float64(0)
    if np.abs(values) @ solution.lengths[first:] * explained <= total**2:
        return explained
    return np.float64(math.sqrt(max(0, (total - refined.residual_norm) * (total + refined.residual_norm))))


def exact_residuals(block: RowBlock, coefficients: Pair, halves: Pair | None = None) -> Pair:
    """Return y - Xb in double-double arithmetic.

    `halves` is `double_double.halves` of the block's plain products and response, if the caller already has it.
    """
    b_high, b_low = coefficients
    plain = block.plain_columns if block.varying else slice(None)
    # The response is one more term of the sum.
    multipliers = np.append(-b_high[plain], 1)[:, None], np.append(-b_low[plain], 0)[:, None]
    residuals = double_double.total(multiply(block.data[block.varying :], multipliers, halves), 0)
    for product in range(block.varying):
        columns = block.source == product
        terms = multiply(block.coding[:, columns], (-b_high[columns], -b_low[columns]))
        high, low = two_sum(*double_double.total(terms, axis=1))
        residuals = double_double.add(residuals, multiply(block.data[product], (block.spread(high), block.spread(low))))
    return two_sum(*residuals)


def exact_gradient(blocks: Iterable[RowBlock], coefficients: Pair) -> Gradient:
    parts = [_block_gradient(block, coefficients) for block in blocks]
    high, _ = coefficients
    zeros = np.zeros(len(high))
    return functools.reduce(Gradient.plus, parts) if parts else Gradient((zeros, zeros), 0)


def _block_gradient(block: RowBlock, coefficients: Pair) -> Gradient:
    plain = block.data[block.varying :]
    halves = double_double.halves(plain)
    residuals = exact_residuals(block, coefficients, halves)
    weighted = residuals if block.weights is None else multiply(block.weights, residuals)
    residuals_high, _ = residuals
    weighted_high, _ = weighted
    rss = float(np.add.reduce(residuals_high * weighted_high))
    high, low = double_double.total(multiply(plain, weighted, halves), axis=1)
    if not block.varying:
        return Gradient((high[:-1], low[:-1]), rss)
    gradient = np.zeros((2, len(block.source)))
    gradient[:, block.plain_columns] = high[:-1], low[:-1]
    for product in range(block.varying):
        columns = block.source == product
        high, low = two_sum(*double_double.total(multiply(block.data[product], weighted), 0, block.sum_by_cell))
        gradient[:, columns] = double_double.total(multiply(block.coding[:, columns], (high[:, None], low[:, None])), 0)
    high, low = gradient
    return Gradient((high, low), rss)
