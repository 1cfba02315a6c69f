"""Summaries of a fit's rows whose size does not grow with them, so that they can be saved with the fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, gather, total
from lmpy.data.quantiles import quantiles
from lmpy.data.row_labels import numbering, row_names
from lmpy.fitting.cases import Cases
from lmpy.fitting.predictors import Predictors

# Up to this many residual degrees of freedom, R's summary lists every residual.
_MOST_DF_LISTED = 5


@dataclass(frozen=True, eq=False)
class ShownResiduals:
    """The weighted residuals as a summary shows them: five quantiles, or all of them under their rows' names."""

    values: Array
    rows: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Digest:
    """The summaries that were computed before a fit lost its rows. One that was not computed is None."""

    spread: ShownResiduals | None = None
    column_means: Array | None = None
    fingerprints: Array | None = None
    predictors: Predictors | None = None


def residual_spread(pieces: Chunks[Cases], df_residual: int) -> ShownResiduals:
    residuals = pieces.map(_weighted_residuals)
    if df_residual > _MOST_DF_LISTED:
        return ShownResiduals(quantiles(residuals, [0, 0.25, 0.5, 0.75, 1]))
    if df_residual == 0:
        return ShownResiduals(np.empty(0), [])
    index = pieces.reduce(lambda cases: cases.frame.index, lambda first, second: first.append(second))
    return ShownResiduals(gather(residuals), row_names(index, has_default_index(pieces)))


def _weighted_residuals(cases: Cases) -> Array:
    return cases.weighted_residuals


def has_default_index(pieces: Chunks[Cases]) -> bool:
    """Whether the data's rows are labelled 0, 1, 2 and so on."""
    numbers = pieces.reduce(lambda cases: numbering(cases.frame.all_labels), _joined_ranges)
    return numbers is not None and numbers.start == 0


def _joined_ranges(first: range | None, second: range | None) -> range | None:
    """Join the row numbers of consecutive partitions, or return None if they do not run on."""
    if first is None or second is None:
        return None
    if not (first and second):
        return first or second
    return range(first.start, second.stop) if first.stop == second.start else None


def column_sums(pieces: Chunks[Cases]) -> Array:
    return total(pieces, lambda cases: sum((matrix.sum(axis=0) for _, matrix in cases.rows.dense()), 0))


def fingerprints(pieces: Chunks[Cases]) -> Array:
    """Hash the row labels, the response and the weights, to tell whether two fits can be compared.

    The three hashes do not depend on the order of the rows.
    """
    return total(pieces, _fingerprints)


def _fingerprints(cases: Cases) -> Array:
    counted = cases.counted
    weights = cases.frame.weights
    given = np.ones(counted.sum()) if weights is None else weights[counted]
    columns = (np.zeros(counted.sum()), cases.response[counted] + 0.0, given)
    # One call hashes all three, because for a small fit pandas' overhead is most of the cost.
    labels = cases.frame.index.take(np.tile(np.flatnonzero(counted), 3))
    hashes = pd.util.hash_pandas_object(pd.Series(np.concatenate(columns), labels, copy=False))
    return np.asarray(hashes.to_numpy().reshape(3, -1).sum(axis=1))
