"""What to say when a user asks a model for something that it does not have."""

from __future__ import annotations

from collections.abc import Iterator

from lmpy.errors import NoSuchName, suggestion
from lmpy.fitting.kinds import Kind


def no_attribute(model: object, kind: Kind, base: type, name: str) -> NoSuchName:
    """`base` is the class that all models descend from."""
    if not name.startswith("_") and any(hasattr(other, name) for other in _descendants(base)):
        return NoSuchName(kind.refusal(name))
    public = (each for each in dir(model) if not each.startswith("_"))
    hint = "" if name.startswith("_") else suggestion(name, public)
    return NoSuchName(f"{type(model).__name__!r} object has no attribute {name!r}{hint}")


def _descendants(parent: type[object]) -> Iterator[type]:
    for child in type.__subclasses__(parent):
        yield child
        yield from _descendants(child)
