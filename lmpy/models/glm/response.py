"""Convert a glm's response from what the user wrote to one number and one weight for each row."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.collation import collated
from lmpy.data.scope import reserved_name
from lmpy.data.values import numeric
from lmpy.design.frame import Frame, Frames, total_offset
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing
from lmpy.fitting.problem import Problem, frames_for, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Name, Node, String
from lmpy.models.glm.families import ExponentialFamily

# The name under which a frame keeps a text or factor response while 0 and 1 stand in for it.
_LABELS = Name(reserved_name("labels"))

#: R's words for a response out of range.
_IMPOSSIBLE = {
    "binomial": "y values must be 0 <= y <= 1",
    "quasibinomial": "y values must be 0 <= y <= 1",
    "poisson": "negative values not allowed for the 'Poisson' family",
    "quasipoisson": "negative values not allowed for the 'quasiPoisson' family",
    "Gamma": "non-positive values not allowed for the 'Gamma' family",
    "inverse.gaussian": "positive values only are allowed for the 'inverse.gaussian' family",
}
_NEGATIVE_COUNT = "negative values not allowed for the negative binomial family"


class Response(NamedTuple):
    """Names for the rows of `Rows.responses` in a glm. The offset and the trials are stored only if they are needed."""

    #: For a binomial response, the share of successes.
    y: Array
    offset: Array | float = 0.0
    #: The row totals of a `cbind(successes, failures)` response. The rows' weights are already multiplied by them.
    trials: Array | None = None

    @property
    def has_offset(self) -> bool:
        return not isinstance(self.offset, float)


def prepare_response(
    family: ExponentialFamily, request: Request, terms: Terms | None = None
) -> tuple[Problem, tuple[str, ...]]:
    """The problem with `Response` on its rows, and the labels of failure and success if the response has any."""
    used = terms or request.terms()
    frames = frames_for(request, used)
    response = used.variables[0]
    value = frames.template.values[response]
    labels: tuple[str, ...] = ()
    if value.is_coded:
        labels = _two_labels(family, frames, response)
        as_numbers = partial(_with_numbers, response, labels)
        frames = Frames(frames.pieces.map(as_numbers), as_numbers(frames.template), frames.learned)
    elif value.width > 1 + family.is_binomial:
        raise LmpyError(
            f"for the '{family.name}' family, y must be a vector of 0 and 1's or a 2 column matrix where col 1 is "
            f"no. successes and col 2 is no. failures; '{column_label(response)}' has {value.width} columns"
            if family.is_binomial
            else f"the {family.name} family takes one response, and '{column_label(response)}' has {value.width}"
        )
    return prepare(request, terms, frames).with_rows(partial(_with_response, family)), labels


def _two_labels(family: ExponentialFamily, frames: Frames, response: Node) -> tuple[str, ...]:
    name = column_label(response)
    value = frames.template.values[response]
    if not family.is_binomial:
        raise LmpyError(
            f"the response '{name}' is {'a factor' if value.kind == 'factor' else 'text'}; the {family.name} family "
            'needs numbers, and family="binomial" takes two labels'
        )
    found = frames.pieces.reduce(partial(_labels_in_use, response), operator.or_)
    labels = tuple(each for each in value.levels if each in found) if value.kind == "factor" else tuple(collated(found))
    if len(labels) > 2:
        raise LmpyError(
            f"a binomial response has two labels, and '{name}' has {len(labels):,}: {listing(labels)}. Say which is "
            f"success, as in I({deparse(response)} != {deparse(String(labels[0]))}), which is what R would fit"
        )
    if len(labels) == 1:
        raise LmpyError(
            f"a binomial response needs two labels, and in the rows used '{name}' is always {labels[0]!r}. "
            f"To fit it all the same, write I({deparse(response)} == {deparse(String(labels[0]))})"
        )
    return labels


def _labels_in_use(response: Node, frame: Frame) -> set[str]:
    value = frame[response]
    return {value.levels[code] for code in np.flatnonzero(np.bincount(value.data.ravel())).tolist()}


def _with_numbers(response: Node, labels: tuple[str, ...], frame: Frame) -> Frame:
    value = frame.values[response]
    return replace(frame, values=frame.values | {response: numeric(value.recoded(labels)), _LABELS: value})


@ieee
def _with_response(family: ExponentialFamily, rows: Rows) -> Rows:
    frame = rows.frame
    terms = rows.design.terms
    weights = rows.weights
    response = terms.variables[0]
    given = frame[response].numbers
    offset = total_offset(terms, frame)
    trials = None
    if given.ndim == 2 and given.shape[1] == 2:
        if (negative := (given < 0).any(axis=1)).any():
            row = frame.row_label(int(negative.argmax()))
            raise LmpyError(f"{_IMPOSSIBLE[family.name]}: '{column_label(response)}' has a negative count in row {row}")
        successes, failures = given.T
        trials = successes + failures
        y = successes / np.where(trials > 0, trials, 1)
        weights = trials if weights is None else weights * trials
    else:
        y = given.ravel()
        if weights is not None and family.is_binomial:
            y = np.where(weights > 0, y, 0)  # A share of no trials may be anything.
        _require_possible(family, y, frame, response)
    if trials is not None:
        stacked = np.array([y, np.zeros(len(y)) if offset is None else offset, trials])
    else:
        stacked = y[None] if offset is None else np.array([y, offset])
    if _LABELS in frame.values:
        values = dict(frame.values)
        values[response] = values.pop(_LABELS)
        frame = replace(frame, values=values)
    return replace(rows, frame=frame, responses=stacked, weights=weights)


def _require_possible(family: ExponentialFamily, y: Array, frame: Frame, response: Node) -> None:
    low, high = family.distribution.bounds
    impossible = (y < low) | (y > high) if family.distribution.discrete else y <= low
    if impossible.any():
        row = int(impossible.argmax())
        advice = ". For counts, write cbind(successes, failures)" if family.is_binomial and y[row] > 1 else ""
        where = f"'{column_label(response)}' is {y[row]:g} in row {frame.row_label(row)}"
        raise LmpyError(f"{_IMPOSSIBLE.get(family.name, _NEGATIVE_COUNT)}: {where}{advice}")
