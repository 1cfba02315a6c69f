"""The parts that every result is laid out from. Text, HTML, Markdown, LaTeX and Word all render these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


class CallerName(str):
    """The name of one of the caller's variables in a line. A comparison with R's output lets it differ."""


class Line:
    """A line of prose. Its numbers are pieces of their own, so they keep their full precision."""

    def __init__(self, *pieces: str) -> None:
        self.pieces = pieces

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Heading(Line):
    """A line that names what follows."""


class Wrapped(Line):
    """A line that is broken to fit the console."""


class Title(Heading):
    """The name of a test: indented, and broken to fit the console."""


class Caption(Heading):
    """The title of a table that a document can refer to by its `label`. It comes first, and covers all that follows."""

    def __init__(self, text: str, label: str | None) -> None:
        super().__init__(text)
        self.label = label


class GroupHeading(Heading):
    """The levels that all rows of the next table share. A document stacks such tables, with the levels as columns."""

    def __init__(self, levels: Mapping[str, str]) -> None:
        super().__init__(", ".join(f"{name} = {level}" for name, level in levels.items()) + ":")
        self.levels = levels


BLANK = Line()


@dataclass(frozen=True)
class Code:
    """R code, such as a call or a formula, in the lines that R breaks it into."""

    lines: Sequence[str]
    prefix: str = ""
    suffix: str = ""


@dataclass(frozen=True)
class Legend:
    """What the significance stars mean."""

    #: The mark of a p-value between 0.05 and 0.1.
    marginal: str = "."


@dataclass(frozen=True)
class Column:
    """A column of a table: its heading, and its cells as they print."""

    label: str
    cells: Sequence[str]
    #: Whether the cells are flush left, as text is. Numbers are flush right.
    left: bool = False
    #: Whether the cells are significance stars, which belong to the column before.
    marks: bool = False
    #: Whether the cells' control characters are spelled out already, as in quoted strings.
    verbatim: bool = False


@dataclass(frozen=True)
class Table:
    """Columns of cells beside the labels of their rows."""

    rows: Sequence[str]
    columns: Sequence[Column]
    #: The spaces between two columns in the console.
    gap: int = 1
    #: The names of the row and the column variable, for a cross table.
    axes: tuple[str, str] | None = None
    #: Whether columns that do not fit the console continue below.
    wraps: bool = True
    #: The rows that a document draws a rule above.
    rules: Sequence[int] = ()

    @property
    def for_paper(self) -> bool:
        """Whether documents set the table as a paper would, and not as R prints it. Such a table has rules."""
        return bool(self.rules)


@dataclass(frozen=True)
class Vector:
    """Values under their names or, without names, behind R's `[1]`."""

    names: Sequence[str] | None
    cells: Sequence[str]
    gap: int = 1


Part = Line | Code | Legend | Table | Vector
