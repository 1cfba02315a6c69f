"""Typed records as plain JSON values, and back. Reading checks each value against its type, and runs no code."""

from __future__ import annotations

import dataclasses
import functools
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import numpy as np

from lmpy.arrays import Array
from lmpy.formula.deparse import source_code
from lmpy.formula.parser import parse
from lmpy.formula.tree import Node

T = TypeVar("T")

_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}
_LONGEST_AXIS = 10**8


class Code:
    """R code, which is stored as text."""

    def __init__(self, node: Node) -> None:
        self.node = node


@dataclasses.dataclass
class _Numbers:
    type: Literal["float64", "int64", "uint64", "bool"]
    shape: list[int]
    values: list[Any]


def to_plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become "nan", "inf" and "-inf"."""
    if value is None or type(value) in (str, int, bool):
        return value
    match value:
        case list() | tuple():
            return [to_plain(each) for each in value]
        case np.ndarray():
            numbers = value.ravel().tolist()
            finite = value.dtype.kind != "f" or np.isfinite(value).all()
            return {
                "type": _TYPES[value.dtype.kind],
                "shape": list(value.shape),
                "values": numbers if finite else to_plain(numbers),
            }
        case np.generic():
            return to_plain(value.item())
        case float():
            return value if math.isfinite(value) else str(value)
        case str() | int():
            return value
        case Code():
            return source_code(value.node)
        case Mapping():
            return {key: to_plain(each) for key, each in value.items()}
    return {name: to_plain(each) for name, each in own_fields(value).items()}


def from_plain(plain: Any, kind: type[T]) -> T:
    import msgspec

    return msgspec.convert(plain, kind, strict=False, dec_hook=_decoded)


def _decoded(kind: Any, plain: Any) -> Any:
    if kind is Code:
        return Code(parse(from_plain(plain, str)))
    if (typing.get_origin(kind) or kind) is not np.ndarray:
        raise TypeError(f"a saved fit holds no {kind}")
    numbers = from_plain(plain, _Numbers)
    if not all(0 <= length <= _LONGEST_AXIS for length in numbers.shape) or len(numbers.shape) > 2:
        raise ValueError(f"an array has the shape {numbers.shape}")
    array: Array = np.array(numbers.values, numbers.type).reshape(numbers.shape)
    return array


def own_fields(record: Any, base: type | None = None) -> dict[str, Any]:
    """A record's fields, without those that it inherits from `base`."""
    kind: type = type(record)
    return {name: getattr(record, name) for name in _own_names(kind, base)}


def own_fields_from(plain: Mapping[str, Any], kind: type, base: type) -> dict[str, Any]:
    """Reads what `own_fields` gave. A field that is absent keeps its default."""
    hints = typing.get_type_hints(kind) if plain else {}
    return {name: from_plain(plain[name], hints[name]) for name in _own_names(kind, base) if name in plain}


@functools.cache
def _own_names(kind: type, base: type | None) -> tuple[str, ...]:
    inherited = {field.name for field in dataclasses.fields(base)} if base else set()
    return tuple(field.name for field in dataclasses.fields(kind) if field.name not in inherited)
