"""Parts as HTML. Styles are inline and inherit their colours, so nothing leaks and any theme is legible."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from lmpy.printing.documents import NUMBER, document_parts, stars_in_cells
from lmpy.printing.parts import Caption, Code, Column, Heading, Line, Part, Table

_RULE = "1px solid rgba(128,128,128,.6)"
_TABLE = (
    "border-collapse:collapse;table-layout:auto;width:auto;margin:.3em 0 .6em;font-size:inherit;color:inherit;"
    f"font-variant-numeric:tabular-nums;border-top:{_RULE};border-bottom:{_RULE}"
)
_CELL = "padding:.15em .6em;white-space:nowrap;border:0"


def render_html(parts: Iterable[Part]) -> str:
    body = "\n".join(map(_element, document_parts(parts)))
    # The classes keep MathJax from reading `$` in a name as mathematics.
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore" style="overflow-x:auto;line-height:1.4">\n{body}\n</div>'


def _escape(text: str) -> str:
    # JupyterLab looks for `$...$` within one text node, whatever the classes around it.
    return html.escape(text).replace("$", "<span>$</span>")


def _element(part: Line | Code | Table) -> str:
    match part:
        case Caption(label=str(label)):
            return f'<div id="{html.escape(label)}">{_element(Heading(part.text))}</div>'
        case Heading():
            return f'<div style="font-weight:bold;margin-top:.5em">{_escape(part.text)}</div>'
        case Line():
            return f"<div>{_escape(part.text)}</div>"
        case Code():
            code = f'<code style="background:none;color:inherit;white-space:pre-wrap">{_escape(part.lines[0])}</code>'
            return f"<div>{_escape(part.prefix)} {code}</div>" if part.prefix else f"<div>{code}</div>"
        case Table():
            return _table(stars_in_cells(part) if part.for_paper else part)


def _table(table: Table) -> str:
    head = "".join(
        f'<th scope="col" style="{_style(column)};border-bottom:{_RULE}">{_escape(column.label)}</th>'
        for column in table.columns
    )
    columns = [_cells(column, labels=i == 0 and bool(table.rows)) for i, column in enumerate(table.columns)]
    styles = dict.fromkeys(table.rules, f";border-top:{_RULE}")
    rows = "\n".join(
        f'<tr style="background:none{styles.get(i, "")}">{"".join(row)}</tr>'
        for i, row in enumerate(zip(*columns, strict=True))
    )
    return f'<table style="{_TABLE}">\n<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}\n</tbody>\n</table>'


def _style(column: Column) -> str:
    return f"{_CELL};text-align:{'left' if column.left else 'right'}" + (";padding-left:0" if column.marks else "")


def _cells(column: Column, labels: bool) -> list[str]:
    style = _style(column)
    if labels:
        return [f'<th scope="row" style="{style};font-weight:normal">{_escape(cell)}</th>' for cell in column.cells]
    contents = map(_escape, column.cells) if column.left else _on_decimal_point(column.cells)
    return [f'<td style="{style}">{content}</td>' for content in contents]


def _on_decimal_point(cells: Sequence[str]) -> list[str]:
    """Give what follows each number's whole part the same width, so right-aligned cells line up on the point."""
    numbers = [NUMBER.fullmatch(cell) for cell in cells]
    widths = {len(number[2]) for number in numbers if number}
    if len(widths) < 2 and not any("e" in cell for cell in cells):
        return [_escape(cell) for cell in cells]
    tail = f'<span style="display:inline-block;text-align:left;width:{max(widths, default=0)}ch">'
    return [
        f"{_escape(number[1])}{tail}{number[2]}</span>" if number else _escape(cell)
        for cell, number in zip(cells, numbers, strict=True)
    ]
