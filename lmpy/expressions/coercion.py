"""R's rules for bringing values to one length and one type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.values import Value, ValueKind, coded, factor_codes
from lmpy.errors import LmpyError, warn


def recycled(*values: Value) -> Sequence[Value]:
    """R's recycling: values that numpy can combine element by element. A matrix among them sets the shape."""
    if len({value.data.shape for value in values}) == 1:
        return values
    shapes = {value.data.shape for value in values if value.data.ndim == 2}
    if len(shapes) > 1:
        raise LmpyError("non-conformable arrays")
    sizes = [value.data.size for value in values]
    shape = shapes.pop() if shapes else (max(sizes) if min(sizes) else 0,)
    size = shape[0] if len(shape) == 1 else shape[0] * shape[1]
    if len(shape) == 2 and size and (max(sizes) > size or not min(sizes)):
        raise LmpyError("non-conformable arrays")
    if size and any(size % each for each in sizes):
        warn("longer object length is not a multiple of shorter object length")

    def stretched(data: Array) -> Array:
        if data.size == 1 and data.dtype != object:
            return np.broadcast_to(data.reshape(()), shape)
        return np.resize(data, size).reshape(shape, order="F")

    values = tuple(value if value.data.shape == shape else value.with_data(stretched(value.data)) for value in values)
    columns = next((value.columns for value in values if value.columns), None)
    return [replace(value, columns=columns) for value in values] if columns else values


def bare(value: Value) -> Value:
    """The value without its class, as by R's `unclass`: a factor becomes its codes, and a time its number."""
    if value.kind == "factor":
        return factor_codes(value)
    return Value("numeric", value.data) if value.is_time or value.unit else value


def number_kind(*values: Value) -> ValueKind:
    """The type that a sum or product of these values has in R."""
    return "integer" if all(value.kind in ("integer", "logical") for value in values) else "numeric"


def like(x: Value, numbers: Array) -> Value:
    """Numbers on the scale of `x`: dates if it holds dates, and so on."""
    return x.with_data(numbers) if x.is_time or x.unit else x.with_numbers(numbers)


def unified(values: Sequence[Value]) -> list[Value]:
    """The values without their classes, as the one kind that can hold them all."""
    values = [bare(value) for value in values]
    kinds = {value.kind for value in values}
    if "character" in kinds:
        return with_shared_levels([value.as_text() for value in values])
    kind = "logical" if kinds == {"logical"} else number_kind(*values)
    if any(value.has_long_integers for value in values):
        return [Value(kind, value.data.astype(object), columns=value.columns) for value in values]
    return [value.with_numbers(value.data, kind) for value in values]


def with_shared_levels(values: Sequence[Value]) -> list[Value]:
    """Factors or texts, recoded so that all have the same levels."""
    levels = tuple(dict.fromkeys(level for each in values for level in each.levels))
    ordered = all(each.ordered and each.levels == levels for each in values)
    unseen = values[0].unseen if values[0].levels == levels else ()
    return [Value(each.kind, each.recoded(levels), levels, ordered, unseen=unseen) for each in values]


def comparable(first: Value, second: Value) -> tuple[Array, Array]:
    """The numbers of two values, such that long integers in the data stay distinct."""
    if any(each.kind == "integer" and each.has_long_integers for each in (first, second)):
        return first.data.astype(object), second.data.astype(object)
    return first.numbers, second.numbers


def sort_keys(x: Value) -> Array:
    """Numbers that sort as the elements do, with NaN for NA."""
    if x.kind == "character":
        x = x.with_data(x.recoded(collated(x.levels)))
    elif x.has_long_integers:
        x = x.as_text()
    return (factor_codes(x) if x.is_coded else x.flat).numbers


def combinations(codes: Sequence[Array]) -> tuple[Array, Array]:
    """Which distinct combination of codes each row has, and the first row of each."""
    cells = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        cells = pd.factorize(cells * (int(each.max(initial=0)) + 2) + each + 1)[0]
    # Cells are numbered as they first appear.
    return cells, np.flatnonzero(np.diff(np.maximum.accumulate(cells), prepend=-1))


def by_combination(values: Sequence[Value], join: Callable[..., str | None]) -> Value:
    """Text from the labels of some values, worked out once for each combination that occurs."""
    texts = recycled(*(value.as_text() for value in values))
    cells, firsts = combinations([each.data for each in texts])
    return coded("character", cells, map(join, *(each.take(firsts).strings() for each in texts)))


def pasted(values: Sequence[Value], separator: str) -> Value:
    """The values' labels joined element by element, as by R's `paste`."""
    return by_combination(values, lambda *cells: separator.join("NA" if cell is None else cell for cell in cells))
