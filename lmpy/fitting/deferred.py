"""Work on rows in memory that waits until someone asks for it, as work on partitions does."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from lmpy.data.chunks import Chunks, InMemory

Piece = TypeVar("Piece")
T = TypeVar("T")


class _Deferred(InMemory[Any]):
    def __init__(self, function: Callable[[Any], Any], source: Any) -> None:
        vars(self).update(function=function, source=source)

    @cached_property
    def piece(self) -> Any:
        return vars(self)["function"](vars(self)["source"])


def deferred(chunks: Chunks[Piece], function: Callable[[Piece], T]) -> Chunks[T]:
    return _Deferred(function, chunks.piece) if isinstance(chunks, InMemory) else chunks.map(function)
