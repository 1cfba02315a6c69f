"""What stands against the design: the response, the offset and the weights."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import Array, as_rows
from lmpy.data.labels import is_number
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms


def total_offset(terms: Terms, frame: Frame) -> Array | None:
    offsets = [frame[node].flat.numbers for node in filter(None, [*terms.offsets, frame.selection.offset])]
    return sum(offsets[1:], offsets[0]) if offsets else None


def response_matrix(terms: Terms, frame: Frame) -> Array:
    """The responses, each less the offset, as the rows of an array."""
    if terms.formula.response is None or terms.formula.response not in frame.values:
        return np.empty((0, len(frame)))
    responses, offset = as_rows(frame[terms.formula.response].numbers), total_offset(terms, frame)
    return responses if offset is None else responses - offset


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
