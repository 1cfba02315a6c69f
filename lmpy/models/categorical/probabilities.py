"""The two ways from linear predictors to the probabilities of categories, with their exact derivatives.

Arrays here have the data's rows along their last axis, so that each step works on long runs of numbers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lmpy.arrays import Array
from lmpy.fitting.estimates import Estimability
from lmpy.linalg.products import cross_products, inner, times
from lmpy.models.categorical.latent import Latent
from lmpy.models.categorical.newton import LikelihoodSums
from lmpy.models.categorical.response import shares_of


class Batch(NamedTuple):
    """As many rows of the data as are worked on at once."""

    #: The design's columns that are not aliased, or combinations of them, each as a row of the array.
    columns: Array
    #: As in `CategoryCases`.
    outcome: Array
    #: One row of offsets, or a row for each category.
    offset: Array | None
    weights: Array


@dataclass(frozen=True)
class CategoryModel(ABC):
    """How parameters and rows of the design give the probabilities of the categories."""

    #: How many categories there are. The model has one linear predictor fewer.
    categories: int

    @abstractmethod
    def parameter_count(self, rank: int) -> int:
        """Count the parameters for a design of this rank."""

    @abstractmethod
    def parameter_map(self, column_map: Array) -> Array:
        """If new columns are `design @ column_map`, the matrix that turns their parameters into the design's."""

    @abstractmethod
    def estimability(self, of_columns: Estimability) -> Estimability:
        """The aliasing among the parameters that follows from that among the design's columns."""

    @abstractmethod
    def by_parameter(self, by_column: Array) -> Array:
        """For each parameter, the entry of the design's column that it multiplies."""

    @abstractmethod
    def loadings(self, columns: int) -> Array:
        """Linear predictor j of the design's row x is `x @ loadings[j] @ parameters`."""

    @abstractmethod
    def start(self, totals: Array, offset_coefficients: Array, intercept: bool) -> Array:
        """Parameters that give each category its overall share, and that cancel what they can of the offsets."""

    @abstractmethod
    def predictors(self, parameters: Array, columns: Array, offset: Array | None) -> Array:
        """The linear predictors, a row for each."""

    @abstractmethod
    def probabilities(self, predictors: Array) -> Array:
        """A row for each category."""

    @abstractmethod
    def probability_slopes(self, predictors: Array) -> Array:
        """The derivative of each probability (first axis) by each linear predictor (second axis)."""

    @abstractmethod
    def derivatives(self, parameters: Array, batch: Batch) -> LikelihoodSums:
        """The log-likelihood of the batch, with its score and information."""

    @abstractmethod
    def case_scores(self, parameters: Array, batch: Batch) -> Array:
        """The score of one case in each row, a row of the array for each parameter. For counts, their mean score."""

    @abstractmethod
    def gains(self, direction: Array, batch: Batch) -> Array:
        """How far a direction moves the rows toward their own categories, against each rival category."""


@dataclass(frozen=True)
class Cumulative(CategoryModel):
    """P(Y <= j) = F(cutpoint j - x'slopes). The parameters are the slopes and then the cutpoints.

    The design's first column is the intercept. It has no slope, because the cutpoints take its place.
    """

    latent: Latent

    def parameter_count(self, rank: int) -> int:
        return rank - 1 + self.categories - 1

    def parameter_map(self, column_map: Array) -> Array:
        slopes, new_slopes = (size - 1 for size in column_map.shape)
        matrix: Array = linalg.block_diag(column_map[1:, 1:], np.eye(self.categories - 1))
        matrix[slopes:, :new_slopes] = -column_map[0, 1:]
        return matrix

    def estimability(self, of_columns: Estimability) -> Estimability:
        # A constant that is added to x'slopes is made up for by adding it to every cutpoint.
        aliasing = self.by_parameter(of_columns.aliasing)
        aliasing[len(of_columns.aliasing) - 1 :] *= -1
        return replace(of_columns, aliased=self.by_parameter(of_columns.aliased), aliasing=aliasing)

    def by_parameter(self, by_column: Array) -> Array:
        return np.concatenate([by_column[1:], np.repeat(by_column[:1], self.categories - 1, axis=0)])

    def loadings(self, columns: int) -> Array:
        loadings = np.zeros((self.categories - 1, columns, self.parameter_count(columns)))
        loadings[:, 1:, : columns - 1] = -np.eye(columns - 1)
        loadings[:, 0, columns - 1 :] = np.eye(self.categories - 1)
        return loadings

    def start(self, totals: Array, offset_coefficients: Array, intercept: bool) -> Array:
        cutpoints = self.latent.link.of_mean(np.cumsum(totals)[:-1] / totals.sum())
        return np.concatenate([-offset_coefficients[0, 1:], cutpoints + offset_coefficients[0, 0]])

    def location(self, parameters: Array, columns: Array, offset: Array | None) -> Array:
        """x'slopes, with the offset."""
        location: Array = np.einsum("j,ji->i", parameters[: len(columns) - 1], columns[1:])
        return location if offset is None else location + offset[0]

    def predictors(self, parameters: Array, columns: Array, offset: Array | None) -> Array:
        return parameters[len(columns) - 1 :, None] - self.location(parameters, columns, offset)

    def probabilities(self, predictors: Array) -> Array:
        limits = _between_infinities(predictors)
        return np.exp(self.latent.log_probability(limits[:-1], limits[1:]))

    def probability_slopes(self, predictors: Array) -> Array:
        signs = np.eye(self.categories, self.categories - 1) - np.eye(self.categories, self.categories - 1, -1)
        return signs[:, :, None] * self.latent.density(predictors)

    def derivatives(self, parameters: Array, batch: Batch) -> LikelihoodSums:
        weights = batch.weights
        category = batch.outcome
        columns = batch.columns[1:]
        log_probability, lower, upper = self._limits(parameters, batch)
        # Minus the second derivative by both limits at once.
        both = weights * lower.score * upper.score
        lower_curvature = weights * lower.curvature
        upper_curvature = weights * upper.curvature

        neighbours = np.bincount(category, both, self.categories)[1:-1]
        cutpoint_block = np.diag(self._by_cutpoint(category, lower_curvature, upper_curvature))
        cutpoint_block += np.diag(neighbours, 1) + np.diag(neighbours, -1)
        slope_block = times(columns * (lower_curvature + upper_curvature + 2 * both), columns.T)
        mixed_block = -times(self._at_cutpoints(category, lower_curvature + both, upper_curvature + both), columns.T)
        return LikelihoodSums(
            float(inner(weights, log_probability)),
            self._score(batch, lower, upper),
            np.vstack([np.hstack([slope_block, mixed_block.T]), np.hstack([mixed_block, cutpoint_block])]),
        )

    def log_lik_and_score(self, parameters: Array, batch: Batch) -> Array:
        """The log-likelihood and then the score in one vector, for a search that needs no information."""
        log_probability, lower, upper = self._limits(parameters, batch)
        return np.append(inner(batch.weights, log_probability), self._score(batch, lower, upper))

    def _score(self, batch: Batch, lower: _Limit, upper: _Limit) -> Array:
        at_lower = batch.weights * lower.score
        at_upper = batch.weights * upper.score
        by_slopes = -np.einsum("ji,i->j", batch.columns[1:], at_lower + at_upper)
        return np.concatenate([by_slopes, self._by_cutpoint(batch.outcome, at_lower, at_upper)])

    def _by_cutpoint(self, category: Array, at_lower: Array, at_upper: Array) -> Array:
        """For each cutpoint, the sum over the rows whose category it bounds from below or from above."""
        below = np.bincount(category, at_lower, self.categories)
        above = np.bincount(category, at_upper, self.categories)
        return np.asarray(below[1:] + above[:-1])

    def case_scores(self, parameters: Array, batch: Batch) -> Array:
        _, lower, upper = self._limits(parameters, batch)
        by_slopes = -batch.columns[1:] * (lower.score + upper.score)
        return np.vstack([by_slopes, self._at_cutpoints(batch.outcome, lower.score, upper.score)])

    def gains(self, direction: Array, batch: Batch) -> Array:
        category = batch.outcome
        location = self.location(direction, batch.columns, None)
        cutpoints = _between_infinities(direction[len(batch.columns) - 1 :])
        gains = np.concatenate([location - cutpoints[category], cutpoints[category + 1] - location])
        return gains[np.isfinite(gains)]

    def _limits(self, parameters: Array, batch: Batch) -> tuple[Array, _Limit, _Limit]:
        """The log probability of each row's category, and its derivatives by the category's lower and upper limit."""
        location = self.location(parameters, batch.columns, batch.offset)
        cutpoints = _between_infinities(parameters[len(batch.columns) - 1 :])
        lower = cutpoints[batch.outcome] - location
        upper = cutpoints[batch.outcome + 1] - location
        log_probability = self.latent.log_probability(lower, upper)

        def derivatives_by(limit: Array, sign: int) -> _Limit:
            score = sign * np.exp(self.latent.log_density(limit) - log_probability)
            curvature = score * (score - self.latent.log_density_slope(limit))
            # There is no density at an infinite limit, whatever the arithmetic of infinities says.
            matters = np.abs(score) > 0
            return _Limit(np.where(matters, score, 0), np.where(matters, curvature, 0))

        return log_probability, derivatives_by(lower, -1), derivatives_by(upper, 1)

    def _at_cutpoints(self, category: Array, at_lower: Array, at_upper: Array) -> Array:
        """A row for each cutpoint, which holds these numbers where it is a limit of the row's category, and else 0."""
        table = np.zeros((self.categories + 1, len(category)))
        rows = np.arange(len(category))
        table[category, rows] = at_lower
        table[category + 1, rows] = at_upper
        return table[1:-1]


class _Limit(NamedTuple):
    """The derivative of each row's log probability by one limit of its category, and minus the second derivative."""

    score: Array
    curvature: Array


def _between_infinities(cutpoints: Array) -> Array:
    end = np.full((1, *cutpoints.shape[1:]), np.inf)
    return np.concatenate([-end, cutpoints, end])


@dataclass(frozen=True)
class Multinomial(CategoryModel):
    """log P(Y = j) / P(Y = first) = x'coefficients j. The parameters are each later category's coefficients in turn."""

    def parameter_count(self, rank: int) -> int:
        return rank * (self.categories - 1)

    def parameter_map(self, column_map: Array) -> Array:
        return np.kron(np.eye(self.categories - 1), column_map)

    def estimability(self, of_columns: Estimability) -> Estimability:
        aliased = self.by_parameter(of_columns.aliased)
        sizes = self.by_parameter(of_columns.sizes)
        return Estimability(aliased, self.parameter_map(of_columns.aliasing), sizes, of_columns.tol)

    def by_parameter(self, by_column: Array) -> Array:
        return np.tile(by_column, self.categories - 1)

    def loadings(self, columns: int) -> Array:
        return np.eye(self.parameter_count(columns)).reshape(self.categories - 1, columns, -1)

    def start(self, totals: Array, offset_coefficients: Array, intercept: bool) -> Array:
        coefficients = np.zeros((self.categories - 1, offset_coefficients.shape[1]))
        coefficients -= _against_first(offset_coefficients)
        if intercept:
            coefficients[:, 0] += np.log(totals[1:] / totals[0])
        return coefficients.ravel()

    def predictors(self, parameters: Array, columns: Array, offset: Array | None) -> Array:
        log_odds = times(columns.T, parameters.reshape(self.categories - 1, -1).T).T
        return log_odds if offset is None else log_odds + _against_first(offset)

    def probabilities(self, predictors: Array) -> Array:
        return _softmax(predictors).probabilities

    def probability_slopes(self, predictors: Array) -> Array:
        probabilities = self.probabilities(predictors)
        return probabilities[:, None] * (np.eye(self.categories)[:, 1:, None] - probabilities[1:])

    def derivatives(self, parameters: Array, batch: Batch) -> LikelihoodSums:
        columns = batch.columns
        weights = batch.weights
        shares = shares_of(batch.outcome, self.categories)
        probabilities, log_probabilities = _softmax(self.predictors(parameters, columns, batch.offset))
        score = times(weights * (shares[1:] - probabilities[1:]), columns.T)
        # The block of categories j and l is X'W(p_j [j = l] - p_j p_l)X.
        weighted = columns * np.sqrt(weights)
        spread = (probabilities[:, None] * weighted).reshape(-1, len(weights))
        information = -cross_products(spread.T)
        # The probabilities add up to one, so each diagonal block is minus the sum of the others beside it. That loses
        # no digits where a probability is near one.
        blocks = information.reshape(self.categories, len(columns), self.categories, len(columns))
        own = np.arange(self.categories)
        blocks[own, :, own] = 0
        blocks[own, :, own] = -blocks.sum(axis=2)
        log_lik = inner(weights, np.einsum("ji,ji->i", shares, log_probabilities))
        return LikelihoodSums(float(log_lik), score.ravel(), blocks[1:, :, 1:].reshape(score.size, score.size))

    def case_scores(self, parameters: Array, batch: Batch) -> Array:
        fitted = self.probabilities(self.predictors(parameters, batch.columns, batch.offset))
        residuals = (shares_of(batch.outcome, self.categories) - fitted)[1:]
        return (residuals[:, None] * batch.columns).reshape(-1, len(batch.weights))

    def gains(self, direction: Array, batch: Batch) -> Array:
        moves = _with_first(self.predictors(direction, batch.columns, None))
        seen = shares_of(batch.outcome, self.categories) > 0
        return np.where(seen, moves, np.inf).min(axis=0) - moves


class _Softmax(NamedTuple):
    probabilities: Array
    log_probabilities: Array


def _softmax(log_odds: Array) -> _Softmax:
    logs = _with_first(log_odds)
    logs -= logs.max(axis=0)
    odds = np.exp(logs)
    total = odds.sum(axis=0)
    return _Softmax(odds / total, logs - np.log(total))


def _with_first(log_odds: Array) -> Array:
    """The first category's log odds against itself are zero."""
    return np.vstack([np.zeros(log_odds.shape[1]), log_odds])


def _against_first(offset: Array) -> Array:
    """Offsets of all the categories as offsets of the log odds. A single row is one of those already."""
    return offset if len(offset) == 1 else offset[1:] - offset[0]
