"""The syntax tree of R code. Nodes compare by structure, whatever text they came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

from patsy import Origin

from lmpy.errors import FormulaError

_CONTEXT = 60

#: R's binary operators; a higher number binds tighter. All `%op%` operators are listed as `%%`.
BINARY_PRECEDENCE = {
    "~": 3, "|": 4, "||": 4, "&": 5, "&&": 5, "==": 7, "!=": 7, "<": 7, ">": 7, "<=": 7, ">=": 7,
    "+": 8, "-": 8, "*": 9, "/": 9, "%%": 10, ":": 11, "^": 13,
}  # fmt: skip
UNARY_PRECEDENCE = {"~": 3, "!": 6, "+": 12, "-": 12}


class Place(NamedTuple):
    """Where a node stands in its code, so that an error can point to it."""

    code: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Node:
    """A piece of R code."""

    place: Place | None = field(default=None, compare=False, repr=False, kw_only=True)
    _structure: ClassVar[tuple[Any, ...]]
    _hash: ClassVar[int]

    def __post_init__(self) -> None:
        # Nodes are the keys of most tables, so each is hashed once.
        names: tuple[str, ...] = self.__match_args__
        structure = (type(self), *(getattr(self, name) for name in names))
        self.__dict__.update(_structure=structure, _hash=hash(structure))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Node) and self._hash == other._hash and self._structure == other._structure
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Built anew when unpickled, as another process hashes text differently."""
        return partial(type(self), place=self.place), self._structure[1:]


@dataclass(frozen=True, eq=False)
class Name(Node):
    """The name of a column or of another variable."""

    name: str


@dataclass(frozen=True, eq=False)
class Number(Node):
    """A number as it is written in code. `integer` says whether it ends in L."""

    #: An int where it is written out in more digits than a float holds.
    value: float
    integer: bool = False


@dataclass(frozen=True, eq=False)
class String(Node):
    """Text in quotes."""

    value: str


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """One of R's reserved values: TRUE, NA, NULL, Inf and the like."""

    word: str


@dataclass(frozen=True, eq=False)
class Empty(Node):
    """The argument left out in `x[, 1]`."""


@dataclass(frozen=True, eq=False)
class Parens(Node):
    """An expression in parentheses, which R keeps when it prints the code."""

    inner: Node


@dataclass(frozen=True, eq=False)
class Unary(Node):
    """An operator before its operand, as in `-x`."""

    operator: str
    operand: Node

    @cached_property
    def step(self) -> Call:
        """The operator as a call."""
        return call(self.operator, self.operand)


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined by operators of one precedence. It is flat, so a long sum needs no deep recursion."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @cached_property
    def steps(self) -> tuple[Call, ...]:
        """The operators as calls, in the order in which they apply. Each has the one before as an argument."""
        steps: list[Call] = []
        if self.operators[0] == "^":
            for operand in reversed(self.operands[:-1]):
                steps.append(call("^", operand, steps[-1] if steps else self.operands[-1]))
        else:
            for symbol, operand in zip(self.operators, self.operands[1:], strict=True):
                steps.append(call(symbol, steps[-1] if steps else self.operands[0], operand))
        return tuple(steps)


class Argument(NamedTuple):
    """An argument of a call, with its name if it has one."""

    name: str | None
    value: Node


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function call, or indexing: then `function` is `[`, `[[` or `$`, and the object is the first argument."""

    function: str
    arguments: tuple[Argument, ...]

    @cached_property
    def argument_names(self) -> tuple[str | None, ...]:
        return tuple(argument.name for argument in self.arguments)


def call(function: str, /, *positional: Node, **named: Node) -> Call:
    """Build a call from its arguments."""
    unnamed = (Argument(None, value) for value in positional)
    return Call(function, (*unnamed, *(Argument(name, value) for name, value in named.items())))


def joined(operator: str, operands: list[Node]) -> Node:
    """The operands with one operator between each two. A single operand stays as it is."""
    return operands[0] if len(operands) == 1 else Chain((operator,) * (len(operands) - 1), tuple(operands))


def binary_precedence(operator: str) -> int:
    """How tightly an operator binds. A higher number binds tighter."""
    return BINARY_PRECEDENCE["%%" if operator.startswith("%") else operator]


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly below this one."""
    match node:
        case Chain():
            return node.operands
        case Call():
            return tuple(argument.value for argument in node.arguments)
        case Parens():
            return (node.inner,)
        case Unary():
            return (node.operand,)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, from left to right."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        if type(node) is not Name:
            waiting += reversed(children(node))


def names_in(node: Node) -> list[str]:
    """The names of the variables in an expression, from left to right."""
    return [each.name for each in walk(node) if isinstance(each, Name)]


def column_names(node: Node) -> list[str]:
    """Every name in the expression that could mean a column."""
    if type(node) is Name:
        return [node.name]
    named = (each for each in walk(node) if isinstance(each, Name | String))
    return [each.name if isinstance(each, Name) else each.value for each in named]


def fault_at(place: Place | None, message: str) -> FormulaError:
    """An error with a caret under the place, and enough of a long formula to find it by."""
    if place is None:
        return FormulaError(message)
    first = max(0, place.start - _CONTEXT)
    end = min(place.end, place.start + 2 * _CONTEXT)
    code = "".join(character if character.isprintable() else " " for character in place.code[first : end + _CONTEXT])
    origin = Origin(code, place.start - first, max(end, place.start + 1) - first)
    return FormulaError(f"{message}\n{origin.caretize(indent=4)}")
