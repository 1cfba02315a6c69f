"""Records: the types that say what a file holds, and their way to and from plain JSON values.

A record's fields are the file's keys, so they change only with a new format. The classes that compute are never
written to a file themselves, and are free to change.
"""

from __future__ import annotations

import contextlib
import math
import typing
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.formula.deparse import source_code
from lmpy.formula.parser import parse
from lmpy.formula.tree import Node

T = TypeVar("T")

_ARRAY_TYPES = {"f": "float64", "i": "int64", "u": "uint64", "b": "bool"}
_LONGEST_AXIS = 10**8
_MOST_AXES = 3
_PLAIN_TYPES = frozenset({str, int, bool, type(None)})


class NeedsEnv(LmpyError):
    """The file is sound, but the user has to supply something."""


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """Reading a record refuses a key that is unknown, missing or of another type. So give no field a default.

    A field is a str, int, float, bool, Literal, `Array`, `Code` or record; or a list, tuple or dict of these; or None.
    """


class Code:
    """R code, which a file holds as text. It is parsed only when its `node` is asked for."""

    def __init__(self, code: Node | str) -> None:
        self.text = code if isinstance(code, str) else source_code(code)

    @property
    def node(self) -> Node:
        return parse(self.text)


def optional_code(node: Node | None) -> Code | None:
    return None if node is None else Code(node)


def optional_node(code: Code | None) -> Node | None:
    return None if code is None else code.node


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """Turn any failure to restore a record into a refusal.

    The file's checksum matched, so another program wrote it, and it can be wrong in any way.
    """
    try:
        yield
    except NeedsEnv:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LmpyError(f"{what} cannot be loaded: {cause}") from None


def require_shapes(what: str, *expected: tuple[Array | None, tuple[int, ...]]) -> None:
    """Refuse a file unless each of these arrays, if it is there, holds floats in the shape beside it."""
    for array, shape in expected:
        if array is not None and (array.shape != shape or array.dtype != float):
            raise ValueError(f"its {what} have {array.dtype} in the shape {array.shape}, not float64 in {shape}")


def to_plain(value: Any) -> Any:
    """A record as JSON values. JSON has no NaN or infinity, so those become "nan", "inf" and "-inf"."""
    if type(value) in _PLAIN_TYPES:
        return value
    match value:
        case list() | tuple():
            return [each if type(each) in _PLAIN_TYPES else to_plain(each) for each in value]
        case Record():
            return {name: to_plain(getattr(value, name)) for name in value.__struct_fields__}
        case np.ndarray():
            numbers = value.ravel().tolist()
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                numbers = to_plain(numbers)
            return {"type": _ARRAY_TYPES[value.dtype.kind], "shape": list(value.shape), "values": numbers}
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case Code():
            return value.text
        case dict():
            return {key: to_plain(each) for key, each in value.items()}
        case np.generic():
            return to_plain(value.item())
        case str() | int():
            return value
    raise TypeError(f"a file cannot hold a {type(value).__name__}; write a record for it")


def from_plain(plain: Any, record_type: type[T]) -> T:
    """JSON values as a record, with each checked against its type. This runs no code."""
    # Only the lax rules read "nan" and "inf" as floats.
    return msgspec.convert(plain, record_type, strict=False, dec_hook=_decoded)


class _SavedArray(Record):
    type: Literal["float64", "int64", "uint64", "bool"]
    shape: list[int]
    #: Row by row.
    values: list[Any]


def _decoded(wanted: Any, plain: Any) -> Any:
    if wanted is Code:
        return Code(msgspec.convert(plain, str))
    if (typing.get_origin(wanted) or wanted) is not np.ndarray:
        raise TypeError(f"a file cannot hold a {wanted}")
    saved = msgspec.convert(plain, _SavedArray)
    if len(saved.shape) > _MOST_AXES or not all(0 <= length <= _LONGEST_AXIS for length in saved.shape):
        raise ValueError(f"an array has the shape {saved.shape}")
    return np.array(saved.values, saved.type).reshape(saved.shape)
