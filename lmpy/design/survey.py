"""One look at the rows in use: counts, levels and ranges. Surveys of separate rows merge."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.labels import is_number
from lmpy.data.values import Value
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node

_FIRST_ROWS = 256


@dataclass(frozen=True)
class Counts:
    """What a fit keeps of its survey."""

    rows: int
    #: Rows of positive weight: R's n.
    observations: int
    missing: int
    log_weight_sum: float
    weights_vary: bool


@dataclass(frozen=True)
class Survey:
    rows: int
    observations: int
    missing: int
    log_weight_sum: float
    #: The least value, and the greatest negated, of the weights, each response and each numeric predictor column.
    lowest: dict[Node | str, Array]
    #: How often each label of each text or factor variable occurs, in order of first appearance.
    labels: dict[Node, dict[str, int]]

    @property
    def counts(self) -> Counts:
        weights_vary = bool(self.lowest["weights"].sum() != 0)
        return Counts(self.rows, self.observations, self.missing, self.log_weight_sum, weights_vary)

    def exact_shift(self, variable: Node | str, column: int) -> float:
        """A constant that can be taken off a column without rounding, if its values are close; else zero."""
        low, negated_high = self.lowest[variable][:, column].tolist()
        return low - (low + negated_high) / 2 if _are_close(low, -negated_high) else 0


def _are_close(low: float, high: float) -> bool:
    return 0 < low <= high <= 2 * low or 2 * high <= low <= high < 0


def _lowest(lines: Array) -> Array:
    if lines.shape[1] == 0:
        return np.full((2, len(lines)), np.inf)
    return np.array([np.fmin.reduce(lines, axis=1), -np.fmax.reduce(lines, axis=1).astype(float)])


def _lowest_if_close(lines: Array) -> Array:
    """The first few rows usually show that a column is too spread out to shift, which saves reading the rest."""
    first = _lowest(lines[:, :_FIRST_ROWS])
    if lines.shape[1] > _FIRST_ROWS and any(_are_close(low, -high) or np.isnan(low) for low, high in first.T.tolist()):
        return _lowest(lines)
    return first


def merge_surveys(first: Survey, second: Survey) -> Survey:
    labels = {
        node: {key: counts.get(key, 0) + second.labels[node].get(key, 0) for key in counts | second.labels[node]}
        for node, counts in first.labels.items()
    }
    return Survey(
        first.rows + second.rows,
        first.observations + second.observations,
        first.missing + second.missing,
        first.log_weight_sum + second.log_weight_sum,
        {key: np.fmin(own, second.lowest[key]) for key, own in first.lowest.items()},
        labels,
    )


@ieee
def survey(terms: Terms, frame: Frame) -> Survey:
    """Look the frame over, and refuse values that cannot be fitted."""
    _require_finite(frame, terms.predictors, "x")
    _require_finite(frame, filter(None, [terms.formula.response, *terms.offsets, frame.selection.offset]), "y")
    weights, responses = frame.weights, response_matrix(terms, frame)
    counted: Array | slice = slice(None)
    log_weight_sum = 0.0
    if weights is not None:
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
            where = f"row {frame.row_label(int(bad[0]))} has weight {weights[bad[0]]:g}"
            raise LmpyError(f"missing or negative weights not allowed, nor infinite ones: {where}")
        counted = weights > 0
        log_weight_sum = float(np.log(weights[counted]).sum())
    lowest: dict[Node | str, Array] = {
        "weights": np.array([[1], [-1]]) if weights is None else _lowest(weights[None]),
        "responses": _lowest_if_close(responses[:, counted]),
    }
    for (variable,) in (term for term in terms.terms if len(term) == 1 and not frame.values[term[0]].is_categorical):
        lowest[variable] = _lowest_if_close(np.atleast_2d(frame.values[variable].data.T))
    labels = {node: _label_counts(frame[node]) for node in terms.predictors if frame.values[node].is_coded}
    observations = len(frame) if weights is None else int(np.count_nonzero(weights))
    return Survey(len(frame), observations, frame.missing_count, log_weight_sum, lowest, labels)


def total_offset(terms: Terms, frame: Frame) -> Array | None:
    offsets = [frame[node].flat.numbers for node in filter(None, [*terms.offsets, frame.selection.offset])]
    return sum(offsets[1:], offsets[0]) if offsets else None


def response_matrix(terms: Terms, frame: Frame) -> Array:
    """One line for each response, less the offset."""
    if terms.formula.response is None or terms.formula.response not in frame.values:
        return np.empty((0, len(frame)))
    lines, offset = np.atleast_2d(frame[terms.formula.response].numbers.T), total_offset(terms, frame)
    return lines if offset is None else lines - offset


def check_types(terms: Terms, frame: Frame) -> None:
    """Refuse a response, weights or offset of a type that cannot serve."""
    response = terms.formula.response
    if response is not None and (value := frame.values[response]).is_coded:
        odd = next((level for level in value.levels if not is_number(level)), None)
        found = f", with values such as {odd!r}" if odd is not None else ""
        kind = "a factor" if value.kind == "factor" else "text"
        raise LmpyError(f"the response '{column_label(response)}' is {kind}{found}; a linear model needs numbers")
    if response is not None and frame.values[response].width == 0:
        raise LmpyError(f"the response '{column_label(response)}' has no columns")
    offsets = [("offset", node) for node in (*terms.offsets, frame.selection.offset)]
    for argument, node in [("weights", frame.selection.weights), *offsets]:
        if node is not None and (frame.values[node].is_coded or frame.values[node].width != 1):
            raise LmpyError(f"'{argument}' must be a numeric vector, and '{column_label(node)}' is not")


def _label_counts(value: Value) -> dict[str, int]:
    counts = np.bincount(value.data, minlength=len(value.levels)).tolist()
    return {level: count for level, count in zip(value.levels, counts, strict=True) if count}


def _require_finite(frame: Frame, variables: Iterable[Node], side: str) -> None:
    for variable in variables:
        data = frame.values[variable].data
        if data.dtype.kind != "f" or np.isfinite(data.sum()):
            continue
        infinite = np.argwhere(np.isinf(frame[variable].data))
        if len(infinite):
            where = f"'{column_label(variable)}' is infinite in row {frame.row_label(int(infinite[0][0]))}"
            raise LmpyError(f"NA/NaN/Inf in '{side}': {where}")
