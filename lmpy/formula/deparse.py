"""A syntax tree as R writes it back, with R's spacing and line breaks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from lmpy.formula.tokens import CONSTANTS, KEYWORDS, NAME
from lmpy.formula.tree import Argument, Call, Chain, Constant, Name, Node, Number, Parens, String, Unary
from lmpy.printing.numbers import as_character
from lmpy.printing.text import escaped
from lmpy.settings import current

_TIGHT = frozenset({"/", "^", ":", "%%", "%/%"})
_NEVER = 10**12


def deparse_lines(node: Node, cutoff: int = 60) -> list[str]:
    """R's `deparse`: a line ends at the first chance after `cutoff` bytes."""
    return _Writer(cutoff, marks_integers=True).finished(node)


def deparse(node: Node) -> str:
    """The code on one line."""
    return _on_one_line(node, True, current().scipen)


def source_code(node: Node) -> str:
    """The code on one line, with every bit of its numbers."""
    writer = _Writer(_NEVER, marks_integers=True, number=lambda value: repr(value).replace("inf", "Inf"))
    return writer.finished(node)[0]


def label(node: Node) -> str:
    """The name of a variable in terms and coefficients."""
    return _on_one_line(node, False, current().scipen)


@functools.lru_cache(maxsize=1024)
def _on_one_line(node: Node, marks_integers: bool, scipen: int) -> str:
    return _Writer(_NEVER, marks_integers).finished(node)[0]


def column_label(node: Node) -> str:
    """The name of a variable in the model frame, where a bare name has no backticks."""
    return node.name if isinstance(node, Name) else deparse(node)


def quoted_name(name: str) -> str:
    """The name, in backticks unless R can read it bare."""
    if NAME.fullmatch(name) and name not in CONSTANTS and name not in KEYWORDS:
        return name
    return "`" + escaped(name).replace("`", "\\`") + "`"


class _Writer:
    """Writes a tree as lines of code, and breaks them where R does."""

    def __init__(self, cutoff: int, marks_integers: bool, number: Callable[[float], str] = as_character) -> None:
        self.cutoff = cutoff
        self.marks_integers = marks_integers
        self.number = number
        self.lines: list[list[str]] = [[]]
        self.length = self.indent = 0

    def finished(self, node: Node) -> list[str]:
        self.node(node)
        return ["".join(line) for line in self.lines]

    def write(self, text: str) -> None:
        line = self.lines[-1]
        if not line and self.indent:
            line.append(" " * (4 * min(self.indent, 4) + 2 * max(self.indent - 4, 0)))
            self.length += len(line[0])
        line.append(text)
        self.length += len(text) if text.isascii() else len(text.encode(errors="replace"))

    def broke_line(self) -> bool:
        if self.length <= self.cutoff:
            return False
        self.lines.append([])
        self.length = 0
        return True

    def node(self, node: Node) -> None:
        match node:
            case Name():
                self.write(quoted_name(node.name))
            case Number():
                whole = node.integer and abs(node.value) < 2**31
                self.write(f"{node.value:.0f}" + "L" * self.marks_integers if whole else self.number(node.value))
            case String():
                self.write('"' + escaped(node.value).replace('"', '\\"') + '"')
            case Constant():
                self.write(node.word)
            case Parens():
                self.write("(")
                self.node(node.inner)
                self.write(")")
            case Unary():
                self.write(node.operator)
                self.node(node.operand)
            case Chain():
                self.chain(node)
            case Call():
                self.call(node)

    def chain(self, chain: Chain) -> None:
        self.node(chain.operands[0])
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            self.write(operator if operator in _TIGHT else f" {operator} ")
            broke = operator not in _TIGHT and self.broke_line()
            self.indent += broke
            self.node(operand)
            self.indent -= broke

    def call(self, call: Call) -> None:
        if call.function not in ("$", "[", "[["):
            self.write("::".join(map(quoted_name, call.function.split("::"))) + "(")
            self.arguments(call.arguments)
            self.write(")")
            return
        self.node(call.arguments[0].value)
        self.write(call.function)
        self.arguments(call.arguments[1:])
        self.write("]" * call.function.count("["))

    def arguments(self, arguments: Sequence[Argument]) -> None:
        broke = False
        for i, (name, value) in enumerate(arguments):
            if i:
                self.write(", ")
                if self.broke_line() and not broke:
                    broke = True
                    self.indent += 1
            if name:
                self.write(f"{quoted_name(name)} = ")
            self.node(value)
        self.indent -= broke
