"""A grouping factor: the combinations of some variables' values that occur, in R's order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks
from lmpy.data.values import Value
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError
from lmpy.expressions.coercion import combinations, comparable, sort_keys, with_shared_levels
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term

# A table of levels by number may have this many entries for each row.
_SPARSEST_TABLE = 4


@dataclass(frozen=True, eq=False)
class GroupingFactor:
    variables: Term
    #: Each variable's value in each level. Numbers stay numbers, as few of 50,000 labels are ever shown.
    values: tuple[Value, ...]

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def name(self) -> str:
        return ":".join(map(column_label, self.variables))

    @cached_property
    def labels(self) -> list[str]:
        return labels_of(self.values)

    def levels(self, values: Sequence[Value]) -> Array:
        """The level of each row, given its values of the variables; -1 where it has a new level or an NA."""
        known_keys = keys = np.zeros(1, np.intp)
        for known, value in zip(self.values, values, strict=True):
            known_codes, codes = _shared_codes(known, _as_grouped(value))
            count = int(known_codes.max()) + 1
            if len(self.values) > 1:
                known_codes, distinct = pd.factorize(known_keys * count + known_codes)
                codes = pd.Index(distinct).get_indexer(np.where(codes < 0, -1, keys * count + codes))
            known_keys, keys = known_codes, codes
        return keys


def labels_of(values: Sequence[Value]) -> list[str]:
    """The label of each row's combination."""
    texts = [["NA" if text is None else text for text in value.strings()] for value in values]
    return list(map(":".join, zip(*texts, strict=True)))


def find_grouping(variables: Term, frames: Chunks[Frame]) -> GroupingFactor:
    values = frames.reduce(partial(_distinct_in, variables), _merged)
    order = np.lexsort([sort_keys(value) for value in reversed(values)])
    return GroupingFactor(variables, tuple(value.take(order) for value in values))


def _as_grouped(value: Value) -> Value:
    """Fractions are told apart by their labels, as in R, where 0.1 + 0.2 and 0.3 are one level."""
    if value.kind != "numeric" or value.data.dtype.kind != "f" or not (value.data - np.floor(value.data) > 0).any():
        return value
    text = value.as_text()
    return value.with_data(np.array([*map(float, text.levels), np.nan])[text.data])


def _distinct_in(variables: Term, frame: Frame) -> list[Value]:
    for variable in variables:
        if frame.values[variable].width != 1:
            raise LmpyError(f"a grouping factor is one column, and '{column_label(variable)}' is a matrix")
    return _distinct([_as_grouped(frame[variable].flat) for variable in variables])


def _distinct(values: Sequence[Value]) -> list[Value]:
    if len(values) == 1:
        return [values[0].with_data(pd.unique(values[0].data))]
    _, firsts = combinations([value.data if value.is_coded else pd.factorize(value.data)[0] for value in values])
    return [value.take(firsts) for value in values]


def _merged(first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
    joined = []
    for one, other in zip(first, second, strict=True):
        if one.is_coded:
            one, other = with_shared_levels([one, other])
        joined.append(one.with_data(np.concatenate([one.data, other.data] if one.is_coded else comparable(one, other))))
    return _distinct(joined)


def _positions(numbers: Array, distinct: Array) -> Array:
    """Where each number stands among the distinct ones, or -1. Most are IDs, for which a table beats a hash."""
    low = distinct.min()
    span = distinct.max() - low
    if distinct.dtype == object or not span < _SPARSEST_TABLE * len(numbers) or (distinct % 1).any():
        return pd.Index(distinct).get_indexer(numbers)
    table = np.full(int(span) + 1, -1)
    table[(distinct - low).astype(np.intp)] = np.arange(len(distinct))
    offsets = numbers - low
    places = np.fmin(np.fmax(offsets, 0), span).astype(np.intp)
    return np.where(places == offsets, table[places], -1)


def _shared_codes(known: Value, value: Value) -> tuple[Array, Array]:
    """Codes for the known values, numbered as they first appear, and for the others, with -1 for an unknown one."""
    if (known.kind == value.kind != "factor" and not known.is_coded) or (known.is_number and value.is_number):
        known_numbers, numbers = comparable(known, value)
        codes, distinct = pd.factorize(known_numbers)
        return codes, _positions(numbers, distinct)
    text = known.as_text()
    codes, distinct = pd.factorize(text.data)
    positions = np.full(len(text.levels) + 1, -1)
    positions[distinct] = np.arange(len(distinct))
    return codes, positions[value.recoded(text.levels)]
