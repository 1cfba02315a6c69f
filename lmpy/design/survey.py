"""A first pass over the rows in use, which finds their counts, their factors' levels and their ranges.

The surveys of separate partitions merge into that of all the data.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.arrays import Array, as_rows, ieee
from lmpy.data.values import Value
from lmpy.design.frame import Frame, response_matrix
from lmpy.errors import LmpyError
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node

_FIRST_ROWS = 12


@dataclass(frozen=True)
class Counts:
    """The numbers of rows of a fit, and what its likelihood and summary need to know of its weights."""

    #: The rows in use, with those of weight zero.
    rows: int
    #: Rows of positive weight: R's n.
    observations: int
    #: The rows that were dropped for NA.
    missing: int
    log_weight_sum: float
    weights_vary: bool


@dataclass(frozen=True)
class Survey:
    rows: int
    observations: int
    missing: int
    log_weight_sum: float
    weight_range: tuple[float, float]
    #: For each numeric variable, and for the responses under None: a row of its columns' minima and a row of their
    #: negated maxima, so that one `fmin` merges both. A variable that is plainly too spread out to shift is left out.
    lowest: dict[Node | None, Array]
    #: How often each label of each text or factor variable occurs, in order of first appearance.
    labels: dict[Node, dict[str, int]]

    @property
    def counts(self) -> Counts:
        least, greatest = self.weight_range
        weights_vary = least != greatest
        return Counts(self.rows, self.observations, self.missing, self.log_weight_sum, weights_vary)

    def exact_shifts(self, variable: Node | None) -> Array:
        """Return the midpoint of each column's range if subtracting it causes no rounding, and otherwise zero."""
        low, negated_high = self.lowest[variable]
        return np.where(_are_close(low, -negated_high), low - (low + negated_high) / 2, 0)


def _are_close(low: Any, high: Any) -> Any:
    """Whether a range lies within a factor of two, so that differences within it are exact (Sterbenz's lemma)."""
    return (low <= high) & (((low > 0) & (high <= 2 * low)) | ((high < 0) & (2 * high <= low)))


def _lowest(columns: Array) -> Array:
    if columns.shape[1] == 0:
        return np.full((2, len(columns)), np.inf)
    return np.array([np.fmin.reduce(columns, axis=1), -np.fmax.reduce(columns, axis=1).astype(float)])


def _may_be_close(columns: Array) -> bool:
    """The first few rows usually show that a column is too spread out to shift, which saves reading the rest."""
    if len(columns) == 0:
        return False
    if len(columns) == 1:
        known = [number for number in columns[0, :_FIRST_ROWS].tolist() if number == number]
        return not known or _are_close(min(known), max(known))
    low, negated_high = _lowest(columns[:, :_FIRST_ROWS])
    return bool((_are_close(low, -negated_high) | ~np.isfinite(low)).any())


def merge_surveys(first: Survey, second: Survey) -> Survey:
    labels = {
        node: {key: counts.get(key, 0) + second.labels[node].get(key, 0) for key in counts | second.labels[node]}
        for node, counts in first.labels.items()
    }
    least_weights, greatest_weights = zip(first.weight_range, second.weight_range, strict=True)
    return Survey(
        first.rows + second.rows,
        first.observations + second.observations,
        first.missing + second.missing,
        first.log_weight_sum + second.log_weight_sum,
        (min(least_weights), max(greatest_weights)),
        {key: np.fmin(own, second.lowest[key]) for key, own in first.lowest.items() if key in second.lowest},
        labels,
    )


@ieee
def survey(terms: Terms, frame: Frame) -> Survey:
    """Survey one frame, and refuse values that cannot be fitted."""
    _require_finite(frame, terms.predictors, "x")
    _require_finite(frame, filter(None, [terms.formula.response, *terms.offsets, frame.selection.offset]), "y")
    weights = frame.weights
    responses = response_matrix(terms, frame)
    rows = len(frame)
    observations = rows
    log_weight_sum = 0.0
    least = greatest = 1.0
    if weights is not None:
        least = float(weights.min(initial=np.inf))
        greatest = float(weights.max(initial=0))
        if not (least >= 0 and greatest < np.inf):
            bad = int(np.argmin((weights >= 0) & (weights < np.inf)))
            where = f"row {frame.row_label(bad)} has weight {weights[bad]:g}"
            raise LmpyError(f"missing or negative weights not allowed, nor infinite ones: {where}")
        if least == 0:
            responses = responses[:, weights > 0]
            weights = weights[weights > 0]
        observations = len(weights)
        log_weight_sum = float(np.log(weights).sum())
    lowest: dict[Node | None, Array] = {None: _lowest(responses)} if _may_be_close(responses) else {}
    labels = {}
    for variable in terms.predictors:
        value = frame.values[variable]
        if value.is_coded:
            labels[variable] = _label_counts(frame[variable])
        elif not value.is_categorical and _may_be_close(columns := as_rows(value.data)):
            lowest[variable] = _lowest(columns)
    return Survey(rows, observations, frame.missing_count, log_weight_sum, (least, greatest), lowest, labels)


def _label_counts(value: Value) -> dict[str, int]:
    counts = np.bincount(value.data, minlength=len(value.levels)).tolist()
    return {level: count for level, count in zip(value.levels, counts, strict=True) if count}


def _require_finite(frame: Frame, variables: Iterable[Node], side: str) -> None:
    for variable in variables:
        data = frame.values[variable].data
        if data.dtype.kind != "f" or math.isfinite(np.add.reduce(data, None)):
            continue
        infinite = np.argwhere(np.isinf(frame[variable].data))
        if len(infinite):
            where = f"'{column_label(variable)}' is infinite in row {frame.row_label(int(infinite[0][0]))}"
            raise LmpyError(f"NA/NaN/Inf in '{side}': {where}")
