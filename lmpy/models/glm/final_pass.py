"""What the last pass over a glm's rows adds up. It makes no triangle."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.rows import Rows
from lmpy.linalg.block import Block
from lmpy.linalg.products import inner
from lmpy.models.glm.families import Law
from lmpy.models.glm.response import Outcomes
from lmpy.models.glm.working import deviance_of, predictor_at

# R warns of a fitted value that is within this of its bound.
_AT_BOUND = 10 * np.finfo(float).eps
# R's allowances for counts that are not whole: a binomial's absolute one, and a Poisson's relative one.
_BINOMIAL_SLACK, _POISSON_SLACK = 1e-3, 1e-7
# A fit that has settled moves no row's linear predictor by this much in its last step.
_FAR = 0.01


class Closing(NamedTuple):
    #: NaN if a mean is out of range.
    deviance: float
    #: Of the model with the linear predictor `null` plus the offset.
    null_deviance: float
    #: Of the working residuals under the last step's weights, which is what R estimates the dispersion from.
    working_squares: float
    row_terms: float
    #: Whether any row: has its mean on a bound; has a count that is not whole; moved far in the last step.
    at_bound: float
    fractional: float
    moving: float


@ieee
def closing_sums(law: Law, coefficients: Array, previous: Array | None, null: float, rows: Rows) -> Array:
    sums = np.zeros(len(Closing._fields))
    for block in rows.blocks():
        sums += _closing(law, predictor_at(law, coefficients, block), predictor_at(law, previous, block), null, block)
    return sums


def _closing(law: Law, eta: Array, before: Array, null: float, block: Block) -> Closing:
    outcomes, weights, link = Outcomes(*block.targets), block.weights, law.link
    y, mu, (low, high) = outcomes.y, link.inverse(eta), law.distribution.bounds
    deviance, squares, row_terms, fractional = deviance_of(law, y, mu, weights), np.nan, np.nan, False
    if law.estimates_dispersion:
        each = law.information(before) * np.square((y - mu) / link.mu_eta(eta))
        squares = each.sum() if weights is None else inner(each, weights)
    if law.is_binomial and weights is None and not inner(y, 1 - y):
        row_terms = -deviance / 2  # The saturated model of single trials has a likelihood of one.
    elif not law.quasi:
        weights = np.ones(len(y)) if weights is None else weights
        trials = weights if outcomes.trials is None else outcomes.trials
        row_terms = law.distribution.row_terms(y, mu, weights, trials).sum()
        fractional = law.distribution.discrete and _has_fractions(law, outcomes, weights)
    return Closing(
        deviance=deviance if law.allows(eta, mu) else np.nan,
        null_deviance=deviance_of(law, y, link.inverse(np.atleast_1d(null + outcomes.offset)), block.weights),
        working_squares=squares,
        row_terms=np.nan if law.quasi else row_terms,
        at_bound=mu.min() < low + _AT_BOUND or mu.max() > high - _AT_BOUND,
        fractional=fractional,
        moving=np.abs(eta - before).max() > _FAR,
    )


def _has_fractions(law: Law, outcomes: Outcomes, weights: Array) -> bool:
    y, trials = outcomes.y, outcomes.trials
    if not law.is_binomial:
        return bool((np.abs(y - np.rint(y)) > _POISSON_SLACK * np.maximum(1, y)).any())
    counts = weights * y if trials is None else np.array([trials * y, trials * (1 - y)])
    return bool(np.abs(counts - np.rint(counts)).max() > _BINOMIAL_SLACK)
