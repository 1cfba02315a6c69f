"""A glm's arithmetic on one block of rows: its deviance, and its working response and weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.fitting.problem import Working
from lmpy.linalg.block import Block
from lmpy.linalg.products import inner
from lmpy.models.glm.families import Law
from lmpy.models.glm.response import Outcomes

# No link has cut off a mean or a slope at this distance from a bound.
_WELL_INSIDE = 1e-6


class Opening(NamedTuple):
    """The sums of the first pass."""

    deviance: float
    observations: float
    weight: float
    weighted_response: float
    #: The weighted sum of exp(offset) under a log link.
    exposure: float


def first_predictor(law: Law, outcomes: Outcomes, weights: Array | None) -> Array:
    counts = outcomes.trials if outcomes.trials is not None else 1.0 if weights is None else weights
    return law.link.of_mean(law.distribution.first_means(outcomes.y, counts))


def predictor_at(law: Law, coefficients: Array | None, block: Block) -> Array:
    """The linear predictor. No coefficients stand for the family's own start."""
    if coefficients is None:
        return first_predictor(law, Outcomes(*block.targets), block.weights)
    eta = block.times(coefficients)
    return eta + block.targets[1] if block.responses > 1 else eta


def deviance_of(law: Law, y: Array, mu: Array, weights: Array | None) -> float:
    deviances = law.distribution.deviances(y, mu)
    return float(np.add.reduce(deviances) if weights is None else inner(deviances, weights))


@ieee
def total_deviance(law: Law, coefficients: Array, rows: Rows) -> float:
    """NaN if a mean is out of range."""
    deviance = 0.0
    for block in rows.blocks():
        eta = predictor_at(law, coefficients, block)
        mu = law.link.inverse(eta)
        deviance += deviance_of(law, block.targets[0], mu, block.weights) if law.allows(eta, mu) else np.nan
    return deviance


def working_at(law: Law, coefficients: Array | None, block: Block) -> Working:
    """Its sums are the deviance, NaN out of range, and whether that is because it cannot be computed at all."""
    eta, targets, weights = predictor_at(law, coefficients, block), block.targets, block.weights
    y, mu = targets[0], law.link.inverse(eta)
    deviance, variance = deviance_of(law, y, mu, weights), law.distribution.variance(mu)
    if law.slope_is_variance and np.minimum.reduce(variance) > _WELL_INSIDE:
        slope, information, allowed = variance, variance, True
    else:
        slope, allowed = law.link.mu_eta(eta), law.allows(eta, mu)
        information = slope * slope / variance
    response = y - mu
    response /= slope
    response += eta - targets[1] if len(targets) > 1 else eta
    sums = np.array([deviance if allowed else np.nan, not -np.inf < deviance < np.inf])
    return Working(response, information if weights is None else information * weights, sums)


def opening_at(law: Law, start: Array | None, block: Block) -> Working:
    """As `working_at`, with the sums of an `Opening`."""
    working, outcomes = working_at(law, start, block), Outcomes(*block.targets)
    weights = np.ones(block.size) if block.weights is None else block.weights
    opening = Opening(
        deviance=working.sums[0] if np.isfinite(np.add.reduce(working.response)) else np.nan,
        observations=block.size if block.weights is None else int(np.count_nonzero(weights)),
        weight=np.add.reduce(weights),
        weighted_response=inner(weights, outcomes.y),
        exposure=np.add.reduce(weights * np.exp(outcomes.offset)) if law.link.name == "log" else np.nan,
    )
    return Working(working.response, working.weights, np.array(opening))


def residuals_at(law: Law, coefficients: Array, previous: Array | None, block: Block) -> Working:
    """The working residuals of a fit, under the weights of its last step."""
    eta = predictor_at(law, coefficients, block)
    residuals = (block.targets[0] - law.link.inverse(eta)) / law.link.mu_eta(eta)
    return working_at(law, previous, block)._replace(response=residuals)
