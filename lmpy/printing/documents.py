"""What HTML, Markdown and LaTeX share: parts with the console's line breaks and padding taken out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lmpy.printing.parts import Caption, Code, Column, Heading, Legend, Line, Part, Table, Vector
from lmpy.printing.text import legend_codes

_LONGEST_ROW = 8


def document_parts(parts: Iterable[Part]) -> Iterator[Line | Code | Table]:
    """Yield prose without blank lines, code on one line, and tables of bare cells."""
    for part in parts:
        match part:
            case Caption():
                yield Caption(_one_line(part.text), part.label)
            case Line() if part.text.strip():
                yield (Heading if isinstance(part, Heading) else Line)(_one_line(part.text))
            case Code():
                yield Code([" ".join(line.strip() for line in part.lines)], part.prefix.strip())
            case Legend():
                yield Line(f"Signif. codes: {legend_codes()}")
            case Table():
                yield _bare(part)
            case Vector():
                yield _bare(_as_table(part))


def _one_line(text: str) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def _as_table(vector: Vector) -> Table:
    names = vector.names or [str(i + 1) for i in range(len(vector.cells))]
    if len(names) > _LONGEST_ROW:
        return Table(names, [Column("", vector.cells)])
    return Table([""], [Column(name, [cell]) for name, cell in zip(names, vector.cells, strict=True)])


def _bare(table: Table) -> Table:
    """The table with its row labels, if it has any, as a first column."""
    corner = " / ".join(filter(None, table.axes or ()))
    labels = [Column(corner, table.rows, left=True)] if corner or any(map(str.strip, table.rows)) else []
    columns = [
        Column(_one_line(column.label), [_one_line(cell) for cell in column.cells], column.left, column.marks)
        for column in [*labels, *table.columns]
    ]
    return Table(table.rows if labels else [], columns, rules=[row for row in table.rules if row < len(table.rows)])
