"""The table of functions, and R's way of matching arguments to their parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.errors import LmpyError, suggestion
from lmpy.expressions.learned import State
from lmpy.formula.tree import Call, Node
from lmpy.settings import current

S = TypeVar("S", bound=State)
Body = TypeVar("Body", bound=Callable[..., Any])

DOTS = "..."
_LONGEST_VECTOR = 1_000_000


class Context(Protocol):
    """What functions need of the evaluator."""

    scope: Scope

    def value(self, node: Node) -> Value: ...
    def remember(self, node: Node, kind: type[S], learn: Callable[[], S]) -> S: ...
    def whole(self, node: Node, value: Value) -> Chunks[Value]: ...
    def expect_basis(self, node: Node, x: Value, columns: int) -> None: ...
    def frame_column(self, frame: pd.DataFrame, name: str) -> Value: ...


@dataclass
class Invocation:
    """One call of a function."""

    context: Context
    node: Call
    #: The names and expressions of the arguments that went to `*dots`.
    dot_names: list[str | None] = field(default_factory=list)
    dot_nodes: list[Node] = field(default_factory=list)
    _nodes: dict[int, Node] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The function as it was called, without any package."""
        return self.node.function.split("::")[-1]

    def remember(self, kind: type[S], learn: Callable[[], S]) -> S:
        """What `learn` finds at the fit; predictions reuse it."""
        return self.context.remember(self.node, kind, learn)

    def whole(self, argument: Value) -> Chunks[Value]:
        """All rows of an argument, in whichever partitions they lie."""
        return self.context.whole(self._nodes[id(argument)], argument)

    def known_numbers(self, argument: Value) -> Chunks[Array]:
        """All rows of a numeric argument, without its NAs."""
        return self.whole(argument).map(lambda piece: piece.flat.numbers[~piece.flat.missing])

    def check_length(self, length: float) -> None:
        rows = len(self.context.scope.data)
        longest = max(_LONGEST_VECTOR, 10 * rows)
        if not length <= longest:
            raise LmpyError(f"this makes a vector of {length:.3g} values, far longer than the data (limit {longest:,})")

    def check_shape(self, rows: int, columns: float) -> None:
        most = current().max_columns
        if not columns <= most:
            raise LmpyError(
                f"this makes {columns:.6g} columns, and the limit is {most:,}: see options(max_columns=...)"
            )
        if rows > len(self.context.scope.data):
            self.check_length(rows * columns)

    def expect_basis(self, x: Value, columns: int) -> None:
        """Say how many columns `x` is about to become, so that too wide a model is refused first."""
        self.check_shape(len(x), columns)
        self.context.expect_basis(self.node, x, columns)


@dataclass(frozen=True)
class Function:
    name: str
    body: Callable[..., Any]
    #: The parameters that it can take a partition at a time: it works row by row, or learns through `whole`.
    rows: tuple[str, ...] = ()
    #: Whether it sums up whole columns. Predictions reuse such a result.
    summary: bool = False
    #: Whether it needs only its arguments' labels, so that new data may give them as another type.
    by_label: bool = False
    #: Whether it takes data frames, NULL and empty arguments as they come.
    raw: bool = False
    #: A parameter that receives its expression, unevaluated.
    quoted: str | None = None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The body's parameters after the invocation, under their R names."""
        _, *parameters = inspect.signature(self.body).parameters.values()
        return {
            DOTS if each.kind is each.VAR_POSITIONAL else each.name.rstrip("_").replace("_", "."): each
            for each in parameters
        }

    def quotes(self, node: Call, position: int) -> bool:
        return self.quoted is not None and self._match(node)[position] == self.quoted

    def apply(self, invocation: Invocation, values: Sequence[Any]) -> Any:
        named, dots, given = {}, [], []
        for target, (name, node), value in zip(
            self._match(invocation.node), invocation.node.arguments, values, strict=True
        ):
            if isinstance(value, pd.DataFrame) and not self.raw:
                raise LmpyError(f"{self.name} takes vectors, not a data frame")
            if value is None and not self.raw:
                continue
            given.append((target, value))
            invocation._nodes[id(value)] = node
            if target == DOTS:
                dots.append(value)
                invocation.dot_names.append(name)
                invocation.dot_nodes.append(node)
            else:
                named[self.parameters[target].name] = value
        if invocation.context.scope.partitions is not None:
            self._check_partitioned(given)
        leading = []
        for name, parameter in self.parameters.items():
            if name != DOTS and parameter.name not in named and parameter.default is parameter.empty:
                raise LmpyError(f'argument "{name}" is missing, with no default')
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                leading.append(named.pop(parameter.name, parameter.default))
        result = self.body(invocation, *leading, *dots, **named)
        if not isinstance(result, Value):
            return result
        per_row = result.per_row or any(_has_rows(value) for _, value in given if isinstance(value, Value))
        return replace(result, per_row=per_row and not self.summary)

    def _match(self, node: Call) -> list[str]:
        """The parameter that each argument goes to: by exact name, then by a name's beginning, then by position."""
        ahead = [name for name, each in self.parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
        targets: list[str | None] = [name if name in self.parameters else None for name, _ in node.arguments]
        for i, (name, _) in enumerate(node.arguments):
            if name and targets[i] is None:
                begun = [each for each in ahead if each.startswith(name) and each not in targets]
                if len(begun) != 1 and DOTS not in self.parameters:
                    raise LmpyError(f"unused argument '{name}' in {self.name}{suggestion(name, self.parameters)}")
                targets[i] = begun[0] if len(begun) == 1 else DOTS
        free = iter([name for name in ahead if name not in targets])
        matched = [target or next(free, DOTS) for target in targets]
        if DOTS in matched and DOTS not in self.parameters:
            raise LmpyError(f"unused argument: {self.name} takes {len(self.parameters)} at most")
        if repeated := [name for name in self.parameters if name != DOTS and matched.count(name) > 1]:
            raise LmpyError(f'formal argument "{repeated[0]}" matched by multiple actual arguments')
        return matched

    def _check_partitioned(self, given: list[tuple[str, Any]]) -> None:
        """Refuse what would come out differently a partition at a time."""
        columns = [target for target, value in given if _has_rows(value)]
        recycles = any(
            target in self.rows and not _has_rows(value) and len(value) != 1
            for target, value in given
            if isinstance(value, Value)
        )
        if not set(columns) <= set(self.rows) or (columns and recycles and not self.summary):
            raise LmpyError(
                f"'{self.name}' cannot be computed across the partitions of a Dask frame as it is used here; "
                "add it as a column first, or fit the data in memory"
            )


def _has_rows(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or (isinstance(value, Value) and value.per_row)


FUNCTIONS: dict[str, Function] = {}


def function(*names: str, rows: str = "", **traits: Any) -> Callable[[Body], Body]:
    """Enter a function in the table. Its first parameter is the `Invocation`; `na_rm` is R's `na.rm`."""

    def enter(body: Body) -> Body:
        FUNCTIONS.update({name: Function(name, body, tuple(rows.split()), **traits) for name in names})
        return body

    return enter
