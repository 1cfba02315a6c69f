"""The Python that is being written. Each line is run as it is added, so only what lmpy accepts gets in."""

from __future__ import annotations

import contextlib
import io
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import lmpy
from lmpy.errors import LmpyError, ignoring
from lmpy.port.recording import Node, Recording

#: ruff's default, so that the files pass under any setting.
LINE_LENGTH = 88
_LONGEST_STRING = 70
#: What the program needs beside lmpy's names; and three letters that ruff takes for digits.
_RESERVED = frozenset({
    "np", "pd", "Path", "HERE", "print", "list", "range", "runpy", "pytest", "assert_matches_r", "l", "O", "I",
})  # fmt: skip


class NotPorted(Exception):
    """A piece of R has no sure translation. The message is the reason."""


class UnknownFunction(NotPorted):
    """The function is not one of lmpy's, but the model calls among its arguments may still be."""


@dataclass(eq=False)
class Definition:
    """A variable that holds what R had: a frame, a vector or a constant. It is written only if ported code uses it."""

    name: str
    node: Node
    #: The Python for a small value. Others are read from a file.
    literal: str | None
    #: The numbers of the statements that made it in R.
    makers: frozenset[int]
    is_used: bool = False
    #: Whether all the columns count, as in `y ~ .`. Otherwise only those that `strings` name do.
    is_whole: bool = False
    strings: set[str] = field(default_factory=set)


@dataclass
class Sources:
    """What a piece of Python rests on, however indirectly."""

    definitions: set[Definition] = field(default_factory=set)
    #: Those among them whose columns all count.
    whole: set[Definition] = field(default_factory=set)
    #: The text in its strings, such as formulas, which says what columns it uses.
    strings: set[str] = field(default_factory=set)
    #: The largest allowance for an early stop of R's, among the fits that went into it.
    rtol: float = 0

    def add(self, other: Sources) -> None:
        self.definitions |= other.definitions
        self.whole |= other.whole
        self.strings |= other.strings
        self.rtol = max(self.rtol, other.rtol)


@dataclass(frozen=True)
class FittedOn:
    """The data of a fit, as R's file numbers or literals. `update` compares it with what R saw at the refit."""

    data: object
    columns: frozenset[str | None]
    variables: dict[str, object]
    #: The row labels, to which other variables are matched.
    rows: pd.Index | None
    #: R's options for contrasts and missing values.
    options: object


@dataclass(frozen=True)
class Code:
    """A Python expression."""

    text: str
    #: Whether it needs no parentheses before a dot or beside an operator.
    is_atom: bool = True
    #: For a fit, its data.
    fitted_on: FittedOn | None = None
    is_plot: bool = False
    #: For emmeans' reference grid, which lmpy makes only within `emmeans`: the code is the fit's, and these are the
    #: keywords that wait for that call.
    grid: dict[str, str] | None = None

    @property
    def operand(self) -> str:
        return self.text if self.is_atom else f"({self.text})"


@dataclass(frozen=True)
class Variable:
    """A variable of R's that the Python computes too."""

    code: Code
    sources: Sources


@dataclass
class Block:
    """The Python for one statement of R's."""

    #: Data that has no statement of its own, such as R's built-in frames.
    before: list[Definition] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    #: Data that this statement was the last to change.
    after: list[Definition] = field(default_factory=list)
    #: Whether R's statement is to be shown as a comment, and any words to put under it.
    shows_source: bool = False
    note: str = ""


class Program:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.blocks = [Block() for _ in recording.statements]
        #: The number of the statement that is being translated.
        self.position = 0
        #: What the expression that is being translated rests on so far.
        self.sources = Sources()
        #: R's variables that came from a model: those that are ported, and the lines that made the others.
        self.variables: dict[str, Variable] = {}
        self.unported: dict[str, int] = {}
        #: For each of R's variables, the numbers of the statements that made it.
        self.makers: dict[str, frozenset[int]] = {}
        #: The definition that each Python name holds now, and the last statement that used the name.
        self.defined: dict[str, Definition] = {}
        self.last_use: dict[str, int] = {}
        #: The value behind each name that was made up for data.
        self.labels: dict[str, object] = {}
        #: lmpy's options at this point of the script.
        self.options: dict[str, Any] = {}
        self.namespace: dict[str, Any] = {name: getattr(lmpy, name) for name in dir(lmpy)} | {"np": np, "pd": pd}
        self._python_names: dict[str, str] = {}
        self._taken = {*_RESERVED, *keyword.kwlist, *dir(lmpy)}
        # The script's own names come first, so that none is lost to a name made up here.
        changed = dict.fromkeys(name for each in recording.statements for name in each.changed)
        for name in sorted(changed, key=lambda name: not name.isidentifier()):
            self.name_for(name)

    @property
    def block(self) -> Block:
        return self.blocks[self.position]

    def name_for(self, r_name: str) -> str:
        """The Python name of a variable of R's."""
        if r_name not in self._python_names:
            self._python_names[r_name] = self.new_name(r_name)
        return self._python_names[r_name]

    def new_name(self, wish: str) -> str:
        """A Python name that is not in use, as near to the `wish` as may be."""
        letters = unicodedata.normalize("NFKC", wish)
        stem = "".join(each if f"_{each}".isidentifier() else "_" for each in letters).strip("_")[:60]
        stem = stem if stem.isidentifier() else f"x_{stem}"
        name = f"{stem}_" if stem in _RESERVED or keyword.iskeyword(stem) or stem in dir(lmpy) else stem
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def literal(self, value: Any) -> str:
        """The Python for a value made of numbers, text, lists and dicts. Its text is noted among the sources."""
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.literal(key)}: {self.literal(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            is_whole = len(value) > 4 and all(type(each) is int for each in value)
            if is_whole and value == list(range(value[0], value[0] + len(value))):
                return f"list(range({value[0]}, {value[-1] + 1}))"
            return f"[{', '.join(map(self.literal, value))}]"
        if isinstance(value, str):
            self.sources.strings.add(value)
            return quoted(value)
        if isinstance(value, float) and not math.isfinite(value):
            return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
        return repr(value)

    def evaluate(self, code: str) -> Any:
        """The value of a Python expression that the translator wrote."""
        with self._running():
            return eval(code, self.namespace)

    def add_line(self, line: str) -> None:
        """Run a line, and keep it with all the data that it needs."""
        with self._running():
            exec(line, self.namespace)
        self.block.lines.append(line)
        for definition in self.sources.definitions:
            definition.is_used = True
            definition.is_whole |= definition in self.sources.whole
            definition.strings |= self.sources.strings

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with lmpy.options(**self.options), ignoring(), contextlib.redirect_stdout(io.StringIO()):
                yield
        except LmpyError as error:
            raise NotPorted(f"lmpy refuses it: {str(error).splitlines()[0]}") from None
        except Exception as error:  # Such as a keyword that this kind of fit does not take.
            raise NotPorted(f"lmpy cannot run it: {type(error).__name__}: {error}") from None


def quoted(text: str) -> str:
    """A string literal. A long one is cut at spaces into pieces, which Python joins again."""
    pieces = re.findall(rf"(?s).{{1,{_LONGEST_STRING}}}(?: |\Z)|.{{1,{_LONGEST_STRING}}}", text) or [""]
    return " ".join(map(repr, pieces))


def comment(text: str, margin: str = "# ", indent: str = "") -> list[str]:
    """Text as lines of comment. Nothing in it can end the comment."""
    lines = ["".join(each if each.isprintable() else " " for each in line.expandtabs(2)) for line in text.splitlines()]
    wrapper = textwrap.TextWrapper(LINE_LENGTH, margin, margin + indent, break_on_hyphens=False)
    return [piece for line in lines for piece in wrapper.wrap(line) or [margin.rstrip()]]
