"""Parts as Markdown, with pipe tables."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from lmpy.printing.documents import document_parts, stars_in_cells, tabulated
from lmpy.printing.parts import Caption, Code, Heading, Line, Part, Table

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "\\`*_[]|~$^@#"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
)


def render_markdown(parts: Iterable[Part]) -> str:
    return "\n\n".join(map(_block, document_parts(parts))) + "\n"


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _block(part: Line | Code | Table) -> str:
    match part:
        case Caption():
            # Pandoc's form, which R Markdown and Quarto number.
            return f"Table: {_escape(part.text)}" + (f" {{#{part.label}}}" if part.label else "")
        case Heading():
            return f"**{_escape(part.text)}**"
        case Line():
            # A line that starts like a list item must not become one.
            return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", _escape(part.text))
        case Code():
            code = part.lines[0]
            fence = "`" * (1 + max(map(len, re.findall("`+", code)), default=0))
            span = f"{fence} {code} {fence}" if "`" in code else f"`{code}`"
            return f"{_escape(part.prefix)} {span}".strip()
        case Table():
            table = stars_in_cells(part) if part.for_paper else part
            columns = [
                replace(column, label=_escape(column.label), cells=list(map(_escape, column.cells)))
                for column in table.columns
            ]
            return tabulated(replace(table, columns=columns), "pipe")
