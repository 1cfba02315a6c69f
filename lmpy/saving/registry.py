"""The record that each class of model is saved as. A kind of model enters its own with `@saves`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar


class ModelRecord(Protocol):
    """A `Record` of a whole model."""

    @classmethod
    def of(cls, model: Any) -> Any:
        """The record of this model."""

    def restored(self, env: Mapping[str, Any]) -> Any:
        """The model again. `env` is that of `load`. A ValueError refuses the file."""


class Registration(NamedTuple):
    #: The kind's name in a file, which never changes.
    kind: str
    model: type
    record: type[ModelRecord]


ENTRIES: list[Registration] = []

R = TypeVar("R", bound=type[ModelRecord])


def saves(model: type, kind: str) -> Callable[[R], R]:
    """Mark a record as that of this class of model, but not of its subclasses, which may hold more."""

    def enter(record: R) -> R:
        if any(entry.kind == kind or entry.model is model for entry in ENTRIES):
            raise ValueError(f"{kind!r} or {model.__name__} has a record already")
        ENTRIES.append(Registration(kind, model, record))
        return record

    return enter
