"""Parts as LaTeX, which needs only the booktabs package."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lmpy.printing.documents import MINUS, column_width, document_parts, split_to_fit, stars_in_cells, tabulated
from lmpy.printing.parts import Caption, Code, Column, Heading, Line, Part, Table

_ESCAPES = str.maketrans(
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
_GREEK_WORD_OR_NOT_ASCII = re.compile(r"[\u0386-\u03ce]{4,}|[^\x00-\x7f]")
#: The width of the article class's text, in ems, less a little because LaTeX's font is wider than most.
_PAGE_WIDTH = 33
#: A tabular cannot break across pages, so a longer table continues in another one.
_MOST_ROWS = 40


def render_latex(parts: Iterable[Part]) -> str:
    shown = list(document_parts(parts))
    if shown and isinstance(shown[0], Caption):
        return _float(shown[0], shown[1:])
    blocks = list(map(_block, shown))
    # A page must not end between a table and the line that leads into it.
    for i, (part, following) in enumerate(itertools.pairwise(shown)):
        if isinstance(following, Table) and not isinstance(part, Table | Heading):
            blocks[i] += r"\nopagebreak"
    return "\n\n".join(blocks) + "\n"


def _float(caption: Caption, parts: Iterable[Line | Code | Table]) -> str:
    """Set the table under its caption, with the lines after it as small notes."""
    label = rf"\label{{{caption.label}}}" if caption.label else ""
    head = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_escape(caption.text)}}}{label}"]
    table, *notes = map(_block, parts)
    return "\n".join([*head, table, "", r"\footnotesize", "\n\n".join(notes), r"\end{table}", ""])


def _escape(text: str) -> str:
    # An empty group keeps two hyphens from becoming a dash.
    text = re.sub("-(?=-)", "-{}", text.translate(_ESCAPES))
    return _GREEK_WORD_OR_NOT_ASCII.sub(lambda found: _symbol(found[0]), text)


def _symbol(text: str) -> str:
    """Give the command for a symbol such as ≥, µ or α, which pdflatex cannot read.

    Accented letters, which it can read, stay as they are. So do words of other scripts, for XeLaTeX or LuaLaTeX.
    """
    from pylatexenc.latexencode import unicode_to_latex

    if len(text) > 1 or (unicodedata.name(text, "").startswith(("LATIN", "CYRILLIC")) and text.isalpha()):
        return text
    return unicode_to_latex(text, replacement_latex_protection="braces-all", unknown_char_warning=False)


def _block(part: Line | Code | Table) -> str:
    match part:
        case Heading():
            return rf"\par\addvspace{{\medskipamount}}\noindent\textbf{{{_escape(part.text)}}}\nopagebreak"
        case Line():
            return rf"\noindent {_escape(part.text)}"
        case Code():
            # Typewriter text cannot be justified, so a long call would run into the margin.
            return rf"{{\raggedright {_escape(part.prefix)} \texttt{{{_escape(part.lines[0])}}}\par}}"
        case Table():
            return "\n\n".join(tabular for piece in split_to_fit(part, _PAGE_WIDTH) for tabular in _tabulars(piece))


def _tabulars(table: Table) -> list[str]:
    """Set a table as one `tabular`, or as several if it is too long for a page."""
    is_wide = sum(map(column_width, table.columns)) > _PAGE_WIDTH
    size = r"\footnotesize\setlength{\tabcolsep}{0.45em}" if is_wide else ""
    if table.for_paper:
        columns = [_paper_column(column) for column in stars_in_cells(table).columns]
        alignment = "l" + rf"c@{{\hspace{{{1.9 if is_wide else 2.4}em}}}}" * (len(columns) - 1)
    else:
        columns = [_column(column) for column in table.columns]
        alignment = "".join(r"@{\,}l" if each.marks else "l" if each.left else "r" for each in columns)
    # tabulate's own escaping sets `<` as mathematics and misses `|`, so it only lines up the cells.
    lines = tabulated(replace(table, columns=columns), "latex_raw").splitlines()
    head, *rows = (line for line in lines if line.endswith("\\\\"))
    rows = [f"\\midrule\n{row}" if i in table.rules else row for i, row in enumerate(rows)]
    if table.for_paper:
        return [_tabular(size, alignment, [head, *rows])]
    starts = range(0, max(1, len(rows)), _MOST_ROWS)
    return [_tabular(size, alignment, [head, r"\midrule", *rows[start : start + _MOST_ROWS]]) for start in starts]


def _tabular(size: str, alignment: str, lines: Sequence[str]) -> str:
    """Put the lines between rules, with space above and below. `size` holds the commands that set the type."""
    begin = rf"\smallskip\noindent{{{size}\begin{{tabular}}{{{alignment}}}"
    return "\n".join([begin, r"\toprule", *lines, r"\bottomrule", r"\end{tabular}}\par\addvspace{\medskipamount}"])


def _column(column: Column) -> Column:
    cells = [_escape(cell) if column.left else MINUS.sub("$-$", _escape(cell)) for cell in column.cells]
    return replace(column, label=_escape(column.label), cells=cells)


def _paper_column(column: Column) -> Column:
    """Let minus signs and stars hang outside their numbers, so that centred numbers stay in line."""
    column = _column(column)
    if column.left:
        return column
    cells = [re.sub(r"^\$-\$", r"\\llap{$-$}", cell) for cell in column.cells]
    cells = [re.sub(r"(\{\*\})+$", lambda stars: rf"\rlap{{$^{{{'*' * stars[0].count('*')}}}$}}", c) for c in cells]
    return replace(column, cells=cells)
