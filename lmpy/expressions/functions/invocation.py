"""What a function can ask of the evaluator while it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.expressions.deferred import FrameValue
from lmpy.expressions.learned import ColumnNames, State
from lmpy.formula.tree import Call, Node, call
from lmpy.settings import current

S = TypeVar("S", bound=State)

_LONGEST_VECTOR = 1_000_000


class Context(Protocol):
    """What functions need of the evaluator."""

    scope: Scope
    repeats: bool

    def value(self, node: Node) -> Value: ...
    def remember(self, node: Node, kind: type[S], learn: Callable[[], S]) -> S: ...
    def on_partitions(self, nodes: Sequence[Node]) -> Chunks[list[Value]]: ...
    def applied(self, function: Node, arguments: Sequence[tuple[str | None, Value]]) -> Value: ...


class Invocation:
    """One call of a function."""

    def __init__(self, context: Context, node: Call, name: str) -> None:
        self.context = context
        self.node = node
        self.name = name
        #: The names and expressions of the arguments that went to `*dots`.
        self.dot_names: list[str | None] = []
        self.dot_nodes: list[Node] = []
        #: The parameters that were given NULL.
        self.nulls: list[str] = []
        #: The expression of each argument, by the identity of its value.
        self.sources: dict[int, Node] = {}
        self.entangled = False

    def remember(self, kind: type[S], learn: Callable[[], S]) -> S:
        """What `learn` finds at the fit; predictions reuse it."""
        return self.context.remember(self.node, kind, learn)

    def remember_apart(self, kind: type[S], learn: Callable[[], S]) -> S:
        """Like `remember`, for a call that must remember a second thing."""
        return self.context.remember(call(kind.__name__, self.node), kind, learn)

    def together(self, *arguments: Value) -> Chunks[list[Value]]:
        """All rows of some arguments, in whichever partitions they lie."""
        if self.context.scope.partitions is None or not any(each.per_row for each in arguments):
            return InMemory(list(arguments))
        return self.context.on_partitions([self.sources[id(each)] for each in arguments])

    def whole(self, argument: Value) -> Chunks[Value]:
        """All rows of one argument, in whichever partitions they lie."""
        return self.together(argument).map(_first)

    def known_numbers(self, argument: Value) -> Chunks[Array]:
        """All rows of a numeric argument, without its NAs."""
        return self.together(argument).map(_known_numbers)

    def columns_as_fitted(self, frame: FrameValue) -> FrameValue:
        """A frame with the columns that it had at the fit; new data may have others too, or another order."""
        if not frame.is_whole:
            return frame
        key = call(ColumnNames.__name__, self.sources[id(frame)])
        names = self.context.remember(key, ColumnNames, lambda: ColumnNames(frame.names)).names
        return replace(frame, names=names, is_whole=False)

    def require_one_piece(self, *arguments: Value | FrameValue) -> None:
        """Refuse to go on if the arguments' rows lie in partitions."""
        if self.context.scope.partitions is not None and any(each.per_row for each in arguments):
            raise LmpyError(
                f"'{self.name}' cannot be computed across the partitions of a Dask frame as it is used here; "
                "add it as a column first, or fit the data in memory"
            )

    def entangle(self, *arguments: Value | FrameValue) -> None:
        """Note that a row's result depends on the arguments' other rows, so that new data is refused."""
        self.require_one_piece(*arguments)
        self.entangled = self.entangled or any(each.per_row for each in arguments)

    def check_length(self, length: float) -> None:
        """Refuse to make a vector that is far longer than the data."""
        longest = max(_LONGEST_VECTOR, 10 * self.context.scope.size)
        if not length <= longest:
            raise LmpyError(f"this makes a vector of {length:.3g} values, far longer than the data (limit {longest:,})")

    def check_shape(self, rows: int, columns: float) -> None:
        """Refuse to make a matrix that has too many columns, or is far larger than the data."""
        most = current().max_columns
        if not columns <= most:
            raise LmpyError(
                f"this makes {columns:.6g} columns, and the limit is {most:,}: see options(max_columns=...)"
            )
        if rows > self.context.scope.size:
            self.check_length(rows * columns)


def _first(values: list[Value]) -> Value:
    return values[0]


def _known_numbers(values: list[Value]) -> Array:
    numbers = values[0].flat.numbers
    known = numbers == numbers
    return numbers if known.all() else numbers[known]
