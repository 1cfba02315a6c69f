"""Parts as Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from lmpy.printing.documents import document_parts
from lmpy.printing.parts import Caption, Code, Column, Heading, Line, Part, Table

_MARKDOWN = str.maketrans(
    {character: "\\" + character for character in "\\`*_[]|~$^@#"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "‘": "`",
        "’": "'",
        "²": r"\textsuperscript{2}",
        # After the `\\` that ends a row, these would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
    }
)
_MINUS = re.compile(r"(?<![\w)])-(?=\d)")


def render_markdown(parts: Iterable[Part]) -> str:
    return "\n\n".join(map(_markdown, document_parts(parts))) + "\n"


def render_latex(parts: Iterable[Part]) -> str:
    shown = list(document_parts(parts))
    if shown and isinstance(shown[0], Caption):
        return _float(shown[0], shown[1:])
    return "\n\n".join(map(_latex, shown)) + "\n"


def _float(caption: Caption, parts: Iterable[Line | Code | Table]) -> str:
    """The table under its caption, with the lines after it as small notes."""
    label = rf"\label{{{caption.label}}}" if caption.label else ""
    head = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_latex_text(caption.text)}}}{label}", r"\smallskip"]
    table, *notes = map(_latex, parts)
    return "\n".join([*head, table, "", r"\footnotesize", "\n\n".join(notes), r"\end{table}", ""])


def _markdown_text(text: str) -> str:
    return text.translate(_MARKDOWN)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def _markdown(part: Line | Code | Table) -> str:
    match part:
        case Caption():
            # Pandoc's form, which R Markdown and Quarto number.
            return f"Table: {_markdown_text(part.text)}" + (f" {{#{part.label}}}" if part.label else "")
        case Heading():
            return f"**{_markdown_text(part.text)}**"
        case Line():
            # A line that starts like a list item must not become one.
            return re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", _markdown_text(part.text))
        case Code():
            code = part.lines[0]
            fence = "`" * (1 + max(map(len, re.findall("`+", code)), default=0))
            span = f"{fence} {code} {fence}" if "`" in code else f"`{code}`"
            return f"{_markdown_text(part.prefix)} {span}".strip()
        case Table():
            return _tabulated(part, _markdown_text, "pipe")


def _latex(part: Line | Code | Table) -> str:
    match part:
        case Heading():
            return rf"\noindent\textbf{{{_latex_text(part.text)}}}"
        case Line():
            return rf"\noindent {_latex_text(part.text)}"
        case Code():
            return rf"\noindent {_latex_text(part.prefix)} \texttt{{{_latex_text(part.lines[0])}}}"
        case Table() if part.rules:
            return _for_a_paper(part)
        case Table():
            # tabulate's own escaping sets `<` as mathematics and misses `|`, so its raw format is given the rules.
            top, middle, bottom = _tabulated(part, _latex_text, "latex_raw").split("\\hline\n", 3)[:3]
            return f"\\noindent{top}\\toprule\n{middle}\\midrule\n{bottom}\\bottomrule\n\\end{{tabular}}"


def _for_a_paper(table: Table) -> str:
    """Centred columns between rules, with true minus signs, and stars that do not push their numbers aside."""
    columns: list[Column] = []
    for column in table.columns:
        cells = [_MINUS.sub("$-$", _latex_text(cell)) if columns else _latex_text(cell) for cell in column.cells]
        if column.marks:
            marks = [rf"\rlap{{$^{{{cell}}}$}}" if cell else "" for cell in column.cells]
            columns[-1] = replace(columns[-1], cells=list(map(str.__add__, columns[-1].cells, marks)))
        else:
            columns.append(replace(column, label=_latex_text(column.label), cells=cells))
    head, *rows = (
        line for line in _tabulated(Table([], columns), str, "latex_raw").splitlines() if line.endswith("\\\\")
    )
    body = [f"\\midrule\n{row}" if i in table.rules else row for i, row in enumerate(rows)]
    alignment = "l" + r"c@{\hspace{2.2em}}" * (len(columns) - 1)
    return "\n".join(
        [
            rf"\noindent\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            head,
            *body,
            r"\bottomrule",
            r"\end{tabular}\smallskip",
        ]
    )


def _tabulated(table: Table, escape: Callable[[str], str], style: str) -> str:
    from tabulate import tabulate

    def cells(column: Column) -> list[str]:
        return [escape(cell) for cell in column.cells]

    text: str = tabulate(
        list(zip(*map(cells, table.columns), strict=True)),
        headers=[escape(column.label) for column in table.columns],
        tablefmt=style,
        colalign=["left" if column.left else "right" for column in table.columns] if table.columns[0].cells else None,
        disable_numparse=True,
    )
    return text
