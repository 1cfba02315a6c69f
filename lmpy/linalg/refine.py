"""Iterative refinement: residuals and gradients in double precision twice over, corrections from the triangle."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from lmpy.linalg import pairs
from lmpy.linalg.block import Block
from lmpy.linalg.pairs import Pair
from lmpy.linalg.solve import Solution, norm, solve_triangle

_CHEAP_ENTRIES = 50_000
_ILL_CONDITIONED = 1e3
_CLOSE_FIT = 1e-6
# Splitting and multiplying numbers beyond this range would overflow or underflow.
_SAFE_RANGE = (1e-120, 1e120)


def steps_needed(solution: Solution, entries: int) -> int:
    """How many corrections to make: none on large, well-conditioned problems, where QR alone is accurate."""
    explained, unexplained = norm(solution.effects[:, 0]), norm(solution.remainder[:, 0])
    sizes = [*solution.lengths.tolist(), math.hypot(explained, unexplained)]
    if solution.rank == 0 or not _SAFE_RANGE[0] < min(sizes) <= max(sizes) < _SAFE_RANGE[1]:
        return 0
    if solution.condition > _ILL_CONDITIONED:
        return 2 if solution.condition < 1e7 else 4
    if unexplained < _CLOSE_FIT * explained:
        return 2
    return int(entries <= _CHEAP_ENTRIES)


def noise_floor(solution: Solution) -> float:
    """The size below which a refined residual or effect is zero, to the precision that pairs carry."""
    return float(1e-28 * min(solution.condition, 1e8) * norm(solution.effects[:, 0]))


def refine(solution: Solution, steps: int, gradient_at: Callable[[Pair], Pair]) -> Pair | None:
    """Coefficients for all columns, zero where aliased; or None if the problem is too ill-conditioned to improve."""
    zeros = np.zeros(len(solution.aliased))
    coefficients = solution.padded(solution.estimates, 0), zeros
    floor = noise_floor(solution)
    limit = 1e-2 * np.hypot(norm(solution.effects[:, 0]), norm(solution.remainder[:, 0]))
    for step in range(steps):
        change = solve_triangle(solution.triangle, gradient_at(coefficients)[0][solution.kept], transposed=True)
        if not norm(change) <= limit:
            if step == 0:
                return None
            break
        correction = solution.padded(solve_triangle(solution.triangle, change), 0)
        coefficients, limit = pairs.add(coefficients, (correction, zeros)), norm(change)
    matters = np.abs(coefficients[0]) * solution.padded(solution.lengths, 0) > floor
    return coefficients[0] * matters + 0.0, coefficients[1] * matters


def exact_residuals(block: Block, coefficients: Pair) -> Pair:
    plain = block.plain_columns
    slopes = coefficients[0][plain, None], coefficients[1][plain, None]
    fitted = pairs.total(pairs.multiply(block.products[block.varying :], slopes), axis=0)
    for line in range(block.varying):
        columns = block.source == line
        terms = pairs.multiply(block.coding[:, columns], (coefficients[0][columns], coefficients[1][columns]))
        high, low = pairs.total(terms, axis=1)
        fitted = pairs.add(fitted, pairs.multiply(block.data[line], (block.spread(high), block.spread(low))))
    difference, error = pairs.two_sum(block.data[-1], -fitted[0])
    return pairs.two_sum(difference, error - fitted[1])


def exact_gradient(blocks: Iterable[Block], coefficients: Pair) -> Pair:
    """X'W(y - Xb), which is zero at the solution."""
    parts = [_block_gradient(block, coefficients) for block in blocks]
    return functools.reduce(pairs.add, parts) if parts else (np.zeros_like(coefficients[0]),) * 2


def _block_gradient(block: Block, coefficients: Pair) -> Pair:
    residuals = exact_residuals(block, coefficients)
    if block.weights is not None:
        residuals = pairs.multiply(block.weights, residuals)
    gradient = np.zeros((2, len(block.source)))
    gradient[:, block.plain_columns] = pairs.total(pairs.multiply(block.products[block.varying :], residuals), axis=1)
    for line in range(block.varying):
        columns = block.source == line
        high, low = pairs.total(pairs.multiply(block.data[line], residuals), 0, block.by_cell)
        gradient[:, columns] = pairs.total(
            pairs.multiply(block.coding[:, columns], (high[:, None], low[:, None])), axis=0
        )
    return gradient[0], gradient[1]
