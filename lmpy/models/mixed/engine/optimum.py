"""Find the covariance matrices that minimise a criterion: by Fisher scoring at first, and then by Newton's method.

Newton's steps move a Cholesky factor along each matrix's own principal axes, within a trust region. A matrix then stays
positive semi-definite, its boundary is an ordinary point, and nothing depends on the order or the units of its effects.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.models.mixed.engine.elimination import Derivatives
from lmpy.models.mixed.engine.likelihood import MixedCriterion, MixedLikelihood, block_diagonal

_MOST_STEPS = 200
_MOST_SCORING_STEPS = 8
# Scoring gives way to Newton's method when a step gains less than this, or moves no variance by more than this share.
_SCORING_GAIN = 0.5
_SCORING_MOVE = 0.3
# A step is not taken if its predicted gain for each row is below this, which is about the criterion's rounding error.
_CONVERGED = 1e-15
# Below this, rounding may hide a step's gain, so the gradient alone judges it.
_HIDDEN_GAIN = 1e-6
# A variance below this share of its floor is zero.
_ZERO = 1e-7
# A curvature below this share of the largest is that of a direction that the data say nothing about.
_FLAT = 1e-10
# The same share, for an eigenvalue of the information.
_UNKNOWN = 1e-9
# A variance that is within this many standard errors of zero may be on one of several local optima.
_WELL_DETERMINED = 1.5
_OTHER_STARTS = (0.0, 1.0, 10.0)
# Rows are scarce if there are fewer than this for each parameter.
_SCARCE_ROWS = 12
# Local optima arise where there are few levels. A model with more effects than this has one start, if that converges.
_MOST_EFFECTS_TO_RESTART = 1000
# The search from another start is given up at this accuracy, unless it has found a lower point.
_ROUGHLY = 1e-3


class Point(Protocol):
    """A criterion at some matrices. Its derivatives are by the entries of their lower triangles."""

    @property
    def roots(self) -> Sequence[Array]: ...
    @property
    def value(self) -> float: ...
    @property
    def derivatives(self) -> Derivatives: ...


AnyPoint = TypeVar("AnyPoint", bound=Point)


class Optimum(NamedTuple, Generic[AnyPoint]):
    point: AnyPoint
    converged: bool


@functools.cache
def lower_triangle(size: int) -> tuple[Array, Array]:
    rows, columns = np.tril_indices(size)
    return rows, columns


def symmetric_matrices(entries: Array, roots: Sequence[Array]) -> list[Array]:
    """The matrices, shaped like `roots`, whose lower triangles are `entries`."""
    matrices = []
    start = 0
    for root in roots:
        rows, columns = lower_triangle(len(root))
        matrix = np.empty(root.shape)
        matrix[rows, columns] = matrix[columns, rows] = entries[start : start + len(rows)]
        matrices.append(matrix)
        start += len(rows)
    return matrices


def principal_root(root: Array, floor: float) -> Array:
    """The root of the same matrix whose columns are its principal axes, longest first. Tiny ones become zero."""
    axes, lengths, _ = np.linalg.svd(root)
    return np.where(lengths**2 < _ZERO * floor, 0, axes * lengths)


def _principal_axes(root: Array, floor: float) -> tuple[Array, Array]:
    """A matrix's principal axes at their own lengths, and at the lengths on which a change in them matters."""
    axes, lengths, _ = np.linalg.svd(root)
    return axes * lengths, axes * np.sqrt(lengths**2 + floor)


def _entry_moves(left: Array, right: Array) -> Array:
    """How the entries of left Δ right' plus its transpose move with those of a lower triangle Δ."""
    rows, columns = lower_triangle(len(left))
    moves = left[:, None, rows] * right[None, :, columns]
    return moves[rows, columns] + moves[columns, rows]


class Information(NamedTuple):
    """What the data say about some parameters. Each column of these is a direction among the parameters."""

    #: A root of the inverse of the information.
    inverse_root: Array
    #: The directions that the data say nothing about.
    unknown: Array

    @staticmethod
    def of(matrix: Array, units: Array) -> Information:
        """Invert `matrix`, which is the information along the columns of `units`. Those are of comparable size."""
        values, axes = np.linalg.eigh(matrix)
        known = values > _UNKNOWN * values[-1]
        return Information(units @ axes[:, known] / np.sqrt(values[known]), units @ axes[:, ~known])

    @staticmethod
    def at(point: MixedLikelihood) -> Information:
        """The expected information on the parameters, and last on a factor that multiplies all of V."""
        blocks = []
        for root, floor in zip(point.roots, point.criterion.floors, strict=True):
            _, axes = _principal_axes(root, floor)
            blocks.append(_entry_moves(axes, axes) / np.sqrt(floor))
        units = block_diagonal([*blocks, np.ones((1, 1))])
        return Information.of(units.T @ point.information @ units, units)


class LocalCoordinates:
    """Coordinates around a point: changes in each matrix's Cholesky factor, each relative to its natural size."""

    def __init__(self, roots: Sequence[Array], floors: Sequence[float], derivatives: Derivatives) -> None:
        self.floors = floors
        self.starts: list[Array] = []
        self.axes: list[Array] = []
        jacobians = []
        second_order = []
        for root, floor, slope in zip(roots, floors, symmetric_matrices(derivatives.gradient, roots), strict=True):
            rows, columns = lower_triangle(len(root))
            start, axes = _principal_axes(root, floor)
            jacobians.append(_entry_moves(axes, start))
            # An entry off the diagonal stands for two.
            doubled = axes.T @ (slope + np.diag(slope.diagonal())) @ axes
            second_order.append(doubled[rows[:, None], rows] * (columns[:, None] == columns))
            self.starts.append(start)
            self.axes.append(axes)
        #: The derivatives of the matrices' entries by the coordinates.
        self.jacobian = block_diagonal(jacobians)
        self.gradient = derivatives.gradient @ self.jacobian
        self.hessian = self.jacobian.T @ derivatives.hessian @ self.jacobian + block_diagonal(second_order)

    def moved(self, step: Array) -> list[Array]:
        changes = symmetric_matrices(step, self.starts)
        parts = zip(self.starts, self.axes, changes, self.floors, strict=True)
        return [principal_root(start + axes @ np.tril(change), floor) for start, axes, change, floor in parts]


def _trust_region_step(gradient: Array, curvatures: Array, radius: float) -> Array:
    """The minimum of a quadratic within the radius, by Moré and Sorensen's iteration on the shift.

    The Hessian is diagonal, with the `curvatures` in rising order.
    """
    if curvatures[0] > 0 and np.linalg.norm(gradient / curvatures) <= radius:
        return -gradient / curvatures
    shifted = curvatures - min(curvatures[0], 0) + 1e-9 * np.abs(curvatures).max()
    step: Array = -gradient / shifted
    while (length := np.linalg.norm(step)) > 1.01 * radius:
        shifted += (length / radius - 1) * length**2 / (step**2 / shifted).sum()
        step = -gradient / shifted
    if curvatures[0] < 0 and length < 0.99 * radius:  # On a saddle the gradient does not show the way down.
        step[0] = np.copysign(np.sqrt(radius**2 - length**2 + step[0] ** 2), step[0])
    return step


@ieee
def newton(
    evaluate: Callable[[Sequence[Array]], AnyPoint],
    point: AnyPoint,
    floors: Sequence[float],
    enough: float,
) -> Optimum[AnyPoint]:
    """Newton's method in a trust region, from `point` until a step's predicted gain is less than `enough`."""
    radius = 0.5
    last_predicted_gain = np.inf
    for _ in range(_MOST_STEPS):
        local = LocalCoordinates(point.roots, floors, point.derivatives)
        if not np.isfinite(local.hessian).all():
            break
        curvatures, axes = np.linalg.eigh(local.hessian)
        flat = _FLAT * max(np.abs(curvatures).max(), 1)
        curvatures = np.where(np.abs(curvatures) < flat, flat, curvatures)
        gradient = local.gradient @ axes
        while True:
            step = _trust_region_step(gradient, curvatures, radius)
            predicted_gain = -float(step @ (gradient + curvatures * step / 2))
            length = float(np.linalg.norm(step))
            hidden = predicted_gain < _HIDDEN_GAIN
            # Once the gradient too is mostly rounding error, the predicted gains stop falling.
            if predicted_gain < enough or (hidden and predicted_gain > 0.9 * last_predicted_gain) or radius < 1e-6:
                return Optimum(point, converged=hidden and float(np.abs(gradient).max()) < 1e-2)
            trial = evaluate(local.moved(axes @ step))
            gain = point.value - trial.value
            if gain > 0.1 * predicted_gain or (hidden and gain > -_HIDDEN_GAIN):
                break
            radius = length / 4
        if gain > 0.7 * predicted_gain:
            radius = min(max(radius, 2 * length), 2)
        point = trial
        last_predicted_gain = predicted_gain
    return Optimum(point, converged=False)


def _fisher_scoring(point: MixedLikelihood) -> MixedLikelihood:
    """Take steps of Fisher scoring while they gain much. In a balanced design the first one reaches the optimum."""
    criterion = point.criterion
    for _ in range(_MOST_SCORING_STEPS):
        if not np.isfinite(point.information).all():
            break
        root = Information.at(point).inverse_root
        solution = root @ (np.append(-point.part_derivatives.rss.gradient, point.rss) / 2 @ root)
        # Where the step would make the residual variance negative, it goes to a small share of the present one.
        changes = symmetric_matrices(solution[:-1] / max(solution[-1], 1e-3 * point.variance), point.roots)
        roots = []
        largest_move = 0.0
        for root, change, floor in zip(point.roots, changes, criterion.floors, strict=True):
            variances, axes = np.linalg.eigh(root @ root.T + change)
            roots.append(principal_root(axes * np.sqrt(np.maximum(variances, 0)), floor))
            moves = np.abs(np.diag(axes.T @ change @ axes)) / (np.maximum(variances, 0) + floor)
            largest_move = max(largest_move, moves.max())
        trial = criterion.at(roots)
        gain = point.value - trial.value
        if gain > 0:
            point = trial
        if not gain > _SCORING_GAIN or largest_move < _SCORING_MOVE:
            break
    return point


def _is_well_determined(point: MixedLikelihood) -> bool:
    """Whether the variance along each principal axis stands clear of zero."""
    local = LocalCoordinates(point.roots, point.criterion.floors, point.derivatives)
    curvatures, axes = np.linalg.eigh(local.hessian)
    if not curvatures[0] > 0:
        return False
    errors = symmetric_matrices(np.sqrt(2 * axes**2 @ (1 / curvatures)), point.roots)
    for start, scaled, error in zip(local.starts, local.axes, errors, strict=True):
        shares = np.linalg.norm(start, axis=0) / np.linalg.norm(scaled, axis=0)
        if (shares < 2 * _WELL_DETERMINED * error.diagonal()).any():
            return False
    return True


def _other_starts(criterion: MixedCriterion, parameters: int) -> list[Array]:
    """Relative standard deviations for the terms: all alike and, where rows are scarce, each large by itself."""
    terms = len(criterion.floors)
    starts = [np.full(terms, size) for size in _OTHER_STARTS]
    if terms > 1 and criterion.observations < _SCARCE_ROWS * parameters:
        starts += list(max(_OTHER_STARTS) * np.eye(terms))
    return starts


@ieee
def minimised(criterion: MixedCriterion, start: Sequence[Array] | None = None) -> Optimum[MixedLikelihood]:
    """The lowest minimum that is found from the start, and from others too where the data leave room for several."""
    units = [np.eye(size) for factor in criterion.factors for size in factor.sizes]
    enough = _CONVERGED * criterion.observations
    best = newton(criterion.at, _fisher_scoring(criterion.at(start or units)), criterion.floors, enough)
    effects = sum(factor.size * factor.levels for factor in criterion.factors)
    if best.converged and (effects > _MOST_EFFECTS_TO_RESTART or _is_well_determined(best.point)):
        return best
    for sizes in _other_starts(criterion, len(best.point.derivatives.gradient)):
        roots = [size * unit for size, unit in zip(sizes, units, strict=True)]
        rough = newton(criterion.at, criterion.at(roots), criterion.floors, _ROUGHLY).point
        if rough.value < best.point.value - _HIDDEN_GAIN or not best.converged:
            other = newton(criterion.at, rough, criterion.floors, enough)
            best = other if other.point.value < best.point.value + _HIDDEN_GAIN else best
    return best
