"""Limits of profile-likelihood intervals: where the deviance, at its lowest over all else, has risen by a cutoff.

A coefficient is held fixed exactly. A variance or a correlation is instead pulled towards a target by a penalty. The
penalised optimum is a point of the profile whatever the penalty's strength, so the search runs over the target.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.models.mixed.engine.elimination import Derivatives
from lmpy.models.mixed.engine.likelihood import MixedLikelihood
from lmpy.models.mixed.engine.optimum import lower_triangle, minimised, newton

# How many times as curved as the deviance the penalty is, roughly.
# A weak penalty is quickest, but skips the stretches where a profile bends downwards, as with very few groups.
_STIFFNESSES = (5.0, 100.0, 2000.0)
# The accuracy of a limit in standard errors, and what that asks of each optimum.
_TOLERANCE = 1e-6
_ENOUGH = 1e-11
# A search that ends further than this from the cutoff has closed in on a jump, and not on a limit.
_JUMP = 1e-3
_MOST_WIDENINGS = 40
# A quantity this near the end of its range is at the end.
_AT_END = 1e-8


class _ProfilePoint(NamedTuple):
    quantity: float
    deviance: float


class _Evaluated(NamedTuple):
    value: float
    derivatives: Derivatives


#: A function of the parameters and the residual variance, whose limits are sought.
Quantity = Callable[[Array], _Evaluated]


@dataclass(frozen=True)
class _Penalised:
    """The deviance, with the residual variance as a last 1 × 1 matrix, plus the penalty."""

    likelihood: MixedLikelihood
    roots: Sequence[Array]
    quantity: Quantity
    target: float
    strength: float

    @property
    def variance(self) -> float:
        return float(self.roots[-1][0, 0] ** 2)

    @cached_property
    def measured(self) -> _Evaluated:
        """The quantity at this point."""
        return self.quantity(np.concatenate([(root @ root.T)[lower_triangle(len(root))] for root in self.roots]))

    @property
    def value(self) -> float:
        return self.likelihood.value_at(self.variance) + self.strength * (self.measured.value - self.target) ** 2

    @property
    def derivatives(self) -> Derivatives:
        deviance = self.likelihood.derivatives_at(self.variance)
        gradient, hessian = self.measured.derivatives
        penalty_slope = 2 * self.strength * (self.measured.value - self.target)
        return Derivatives(
            deviance.gradient + penalty_slope * gradient,
            deviance.hessian + penalty_slope * hessian + 2 * self.strength * np.outer(gradient, gradient),
        )


class Profile:
    """Intervals around a maximum of the likelihood. Variances are relative to the response's standardised scale."""

    def __init__(self, optimum: MixedLikelihood, cutoff: float) -> None:
        self.optimum = optimum
        self.criterion = optimum.criterion
        #: The rise of the deviance at the limits.
        self.cutoff = cutoff
        #: Called before each point of a profile is found, so that a slow one can show that it is at work.
        self.on_step: Callable[[], None] = lambda: None

    @ieee
    def coefficient(self, combination: Array) -> list[float]:
        """The limits of a combination of the coefficients of the criterion's fixed columns."""
        optimum = self.optimum
        criterion = self.criterion
        others = np.linalg.svd(combination[None])[2][1:]
        roots = optimum.roots

        def held_at(value: float, from_several_starts: bool = False) -> _ProfilePoint:
            nonlocal roots
            columns = np.zeros((len(combination), len(combination) + 1))
            columns[:-1, :-1] = others
            columns[-1] = np.append(-value * combination / (combination @ combination), 1)
            held = replace(criterion, columns=columns)
            if from_several_starts:
                point = minimised(held, roots).point
            else:
                point = newton(held.at, held.at(roots), criterion.floors, _ENOUGH).point
            roots = point.roots
            return _ProfilePoint(value, point.value)

        *spread, negated = optimum.directions[:, :-1] @ combination
        error = float(np.linalg.norm(spread) * np.sqrt(optimum.variance))
        limits = []
        for side in (-1, 1):
            roots = optimum.roots
            limit = self._limit(held_at, -negated, side * error, side * np.inf)
            # The path from the estimate may have led into a local optimum, and the interval is then wider.
            lowest = held_at(limit, from_several_starts=True).deviance if np.isfinite(limit) else -np.inf
            if lowest < optimum.value + self.cutoff - _JUMP:
                limit = self._limit(partial(held_at, from_several_starts=True), -negated, side * error, side * np.inf)
            limits.append(limit)
        return limits

    @ieee
    def residual_variance(self) -> list[float]:
        def logarithm(parameters: Array) -> _Evaluated:
            return _log_of(np.eye(len(parameters))[-1], parameters)

        error = np.sqrt(2 / self.criterion.observations)
        return list(np.exp(self._limits(logarithm, error, (-np.inf, np.inf))))

    @ieee
    def variance(self, term: int, effect: Array) -> list[float]:
        """The limits of the variance of a combination of one term's effects."""
        weights = self._weights(term, effect, effect)
        # The logarithm is taken of the variance plus that of a level's noise, so that zero is within its range.
        noise = self.criterion.floors[term] * float(effect @ effect) * self.optimum.variance

        def logarithm(parameters: Array) -> _Evaluated:
            last = np.eye(len(parameters))[-1]
            total = float(weights @ parameters * parameters[-1]) + noise
            gradient = (weights * parameters[-1] + last * (weights @ parameters)) / total
            hessian = (np.outer(weights, last) + np.outer(last, weights)) / total - np.outer(gradient, gradient)
            return _Evaluated(float(np.log(total / noise)), Derivatives(gradient, hessian))

        return list(noise * np.expm1(self._limits(logarithm, np.sqrt(2 / self._levels(term)), (0, np.inf))))

    @ieee
    def correlation(self, term: int, first: Array, second: Array) -> list[float]:
        """The limits of the correlation of two combinations of a term's effects, whose intervals leave out zero."""
        between = self._weights(term, first, second)
        variances = [self._weights(term, each, each) for each in (first, second)]

        def correlation(parameters: Array) -> _Evaluated:
            (one, of_one), (other, of_other) = (_log_of(each, parameters) for each in variances)
            scale = np.exp(-(one + other) / 2)
            log_gradient = -(of_one.gradient + of_other.gradient) / 2
            log_hessian = -(of_one.hessian + of_other.hessian) / 2
            value = float(between @ parameters * scale)
            crossed = scale * np.outer(between, log_gradient)
            hessian = crossed + crossed.T + value * (log_hessian + np.outer(log_gradient, log_gradient))
            return _Evaluated(value, Derivatives(scale * between + value * log_gradient, hessian))

        return self._limits(correlation, np.sqrt(1 / self._levels(term)), (-1, 1))

    def _levels(self, term: int) -> float:
        return self.criterion.floors[term] * self.criterion.observations

    def _weights(self, term: int, first: Array, second: Array) -> Array:
        """What the parameters are multiplied by to give the relative covariance of two combinations of effects."""
        weights = [np.zeros(len(lower_triangle(len(root))[0])) for root in self.optimum.roots]
        both = np.outer(first, second) + np.outer(second, first) - np.diag(first * second)
        weights[term] = both[lower_triangle(len(both))]
        return np.concatenate([*weights, [0]])

    def _limits(self, quantity: Quantity, error: float, ends: tuple[float, float]) -> list[float]:
        """The lower and upper limits of a quantity. `error` is about the least that its standard error can be."""
        start = [*self.optimum.roots, np.sqrt([[self.optimum.variance]])]
        floors = [*self.criterion.floors, 1e-12 * self.optimum.variance]
        point = _Penalised(self.optimum, start, quantity, 0, 0)
        estimate = point.measured.value

        def pulled_to(target: float) -> _ProfilePoint:
            nonlocal point

            def evaluate(roots: Sequence[Array]) -> _Penalised:
                return _Penalised(self.criterion.at(roots[:-1]), roots, quantity, target, point.strength)

            found = newton(evaluate, replace(point, target=target), floors, _ENOUGH).point
            deviance = found.likelihood.value_at(found.variance)
            # Beyond the limit a variance can collapse to zero, and a search that started there would stay there.
            if deviance < self.optimum.value + self.cutoff:
                point = found
            return _ProfilePoint(found.measured.value, deviance)

        limits = []
        for side, end in zip((-1, 1), ends, strict=True):
            for stiffness in _STIFFNESSES:
                point = _Penalised(self.optimum, start, quantity, 0, stiffness / error**2)
                if not np.isnan(limit := self._limit(pulled_to, estimate, side * error, end)):
                    break
            limits.append(limit)
        return limits

    def _limit(self, profile: Callable[[float], _ProfilePoint], estimate: float, error: float, end: float) -> float:
        """Search from the estimate, in the direction of the signed standard error, as far as the `end` of the range."""
        from scipy.optimize import brentq

        wanted = np.sqrt(self.cutoff)
        points = {0.0: _ProfilePoint(estimate, self.optimum.value)}

        def excess(distance: float) -> float:
            # The root of the rise is nearly linear in the distance.
            if distance not in points:
                self.on_step()
                points[distance] = profile(estimate + distance * error)
            return float(np.sqrt(max(points[distance].deviance - self.optimum.value, 0)) - wanted)

        near, far = 0.0, float(wanted)
        for _ in range(_MOST_WIDENINGS):
            if abs(points[near].quantity - end) < _AT_END:
                break
            if excess(far) >= 0:
                found = brentq(excess, near, far, xtol=_TOLERANCE)
                return points[found].quantity if abs(excess(found)) < _JUMP else np.nan
            if np.isnan(excess(far)):
                return np.nan
            gain = max(excess(far) - excess(near), 1e-300)
            near, far = far, min(far - 1.2 * excess(far) * (far - near) / gain, 4 * far)
        return end


def _log_of(weights: Array, parameters: Array) -> _Evaluated:
    """The logarithm of a combination of the parameters."""
    gradient = weights / (weights @ parameters)
    return _Evaluated(float(np.log(weights @ parameters)), Derivatives(gradient, -np.outer(gradient, gradient)))
