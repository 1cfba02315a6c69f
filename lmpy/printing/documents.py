"""What HTML, Markdown, LaTeX and Word share: parts without the console's padding, and tables that fit a page."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lmpy.printing.parts import BLANK, Caption, Code, Column, GroupHeading, Heading, Legend, Line, Part, Table, Vector
from lmpy.printing.text import display_width, legend_codes

#: A number, cut where its whole part ends, so that a column can be lined up on the decimal point.
NUMBER = re.compile(r"(<? ?\(?-?(?:\d+|(?=\.\d)))((?:\.\d*)?(?:e[-+]\d+)?\)?(?: ?[*+]*| \.))")
#: A hyphen that is the sign of a number, and not part of a name or an exponent.
MINUS = re.compile(r"(?<![\w)])-(?=\d)")
#: The space between two columns on a page, in ems.
COLUMN_GAP = 1.2
#: A table that is too wide for the page is set in smaller type, down to this share of the usual size.
LEAST_SCALE = 0.8

_LONGEST_ROW = 8
_NUMBER_WORDS = frozenset({"NA", "NaN", "Inf", "-Inf", "nonEst"})
#: The widths, in ems, of the characters of a serif font that are not about half an em wide.
_EMS = dict.fromkeys(" .,", 0.25) | dict.fromkeys("()[]|:;fijlrtI", 0.33) | dict.fromkeys("mwMW%", 0.85)


def document_parts(parts: Iterable[Part]) -> Iterator[Line | Code | Table]:
    """Yield prose without blank lines, code on one line, and tables whose cells have no padding."""
    for part in _stacked_groups(_whole_headings(parts)):
        match part:
            case Caption():
                yield Caption(_one_line(part.text), part.label)
            case Line() if part.text.strip():
                yield (Heading if isinstance(part, Heading) else Line)(_one_line(part.text))
            case Code():
                yield Code([_printable(" ".join(line.strip() for line in part.lines))], part.prefix.strip())
            case Legend():
                yield Line(f"Signif. codes: {legend_codes(part)}")
            case Table():
                yield _unpadded(part)
            case Vector():
                yield _unpadded(_as_table(part))


def stars_in_cells(table: Table) -> Table:
    """Move each column of significance stars into the cells of the numbers that it marks."""
    columns: list[Column] = []
    for column in table.columns:
        if column.marks:
            marks = [" ." if mark == "." else mark for mark in column.cells]
            cells = [number + mark for number, mark in zip(columns[-1].cells, marks, strict=True)]
            columns[-1] = replace(columns[-1], cells=cells)
        else:
            columns.append(column)
    return replace(table, columns=columns)


def text_width(text: str) -> float:
    """Estimate the width of `text` in a serif font, in ems."""
    return sum(_EMS.get(each) or (0.7 if each.isupper() else 0.5 * display_width(each)) for each in text)


def column_width(column: Column) -> float:
    """Estimate the width of a column on a page, with the gap before it, in ems."""
    return max(map(text_width, {column.label, *column.cells})) + (0 if column.marks else COLUMN_GAP)


def split_to_fit(table: Table, page_width: float) -> list[Table]:
    """Split a table that is wider than `page_width` ems even in small type.

    Each piece repeats the columns of text that name the rows. A table for a paper stays whole, because its author
    will rather turn the page or drop a column.
    """
    widths = [column_width(column) for column in table.columns]
    if table.for_paper or sum(widths) * LEAST_SCALE <= page_width:
        return [table]
    repeated = 1
    while repeated < len(widths) and table.columns[repeated].left and sum(widths[: repeated + 1]) < page_width / 2:
        repeated += 1
    pieces: list[list[Column]] = [[]]
    used = sum(widths[:repeated])
    for column, width in zip(table.columns[repeated:], widths[repeated:], strict=True):
        if pieces[-1] and not column.marks and (used + width) * LEAST_SCALE > page_width:
            pieces.append([])
            used = sum(widths[:repeated])
        pieces[-1].append(column)
        used += width
    return [replace(table, columns=[*table.columns[:repeated], *columns]) for columns in pieces]


def tabulated(table: Table, style: str) -> str:
    """Lay out a table, whose cells are escaped already, in one of tabulate's styles."""
    from tabulate import tabulate

    alignments = ["left" if column.left else "right" for column in table.columns]
    return tabulate(
        list(zip(*(column.cells for column in table.columns), strict=True)),
        headers=[column.label for column in table.columns],
        tablefmt=style,
        colalign=alignments if table.columns[0].cells else None,
        disable_numparse=True,
    )


def _whole_headings(parts: Iterable[Part]) -> list[Part]:
    """Join a heading that the console continues on an indented line, in the middle of its sentence."""
    joined: list[Part] = []
    for part in parts:
        before = joined[-1] if joined else None
        if type(before) is Heading and type(part) is Heading and re.match(" [a-z]", part.text):
            joined[-1] = Heading(before.text, part.text)
        else:
            joined.append(part)
    return joined


def _stacked_groups(parts: list[Part]) -> Iterator[Part]:
    """Make one table of each run of tables that stand under the headings of their groups."""
    run: list[Table] = []
    for before, part in itertools.pairwise([BLANK, *parts]):
        if isinstance(before, GroupHeading) and isinstance(part, Table):
            levels = [Column(name, [level] * len(part.rows), left=True) for name, level in before.levels.items()]
            run.append(replace(part, columns=[*levels, *part.columns]))
        elif part is not BLANK and not isinstance(part, GroupHeading):
            yield from _stacked(run)
            yield part
            run = []
    yield from _stacked(run)


def _stacked(tables: list[Table]) -> list[Table]:
    """Put tables with the same columns one below another. The list has that one table, or none."""
    columns = [
        replace(pieces[0], cells=[cell for piece in pieces for cell in piece.cells])
        for pieces in zip(*(table.columns for table in tables), strict=True)
    ]
    return [Table([row for table in tables for row in table.rows], columns)] if tables else []


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def _one_line(text: str) -> str:
    """Join the lines of a text. R may break one straight after a bracket, where no space belongs."""
    return " ".join(_printable(text.replace("[\n", "[")).split())


def _as_table(vector: Vector) -> Table:
    names = vector.names or [str(i + 1) for i in range(len(vector.cells))]
    if len(names) > _LONGEST_ROW:
        return Table(names, [Column("", vector.cells)])
    return Table([""], [Column(name, [cell]) for name, cell in zip(names, vector.cells, strict=True)])


def _unpadded(table: Table) -> Table:
    """Strip the cells, and make the row labels, if there are any, the first column."""
    corner = " / ".join(filter(None, table.axes or ()))
    columns = [_stripped(column) for column in table.columns]
    if not table.for_paper:
        columns = list(map(_aligned_by_content, columns))
    labels = _stripped(Column(corner, table.rows, left=True))
    # R numbers the rows of a data frame. Beside a column that names them, the numbers say nothing.
    are_numbered = labels.cells == [str(i + 1) for i in range(len(table.rows))]
    are_named = bool(columns) and _holds_words(columns[0]) and not columns[0].marks
    has_labels = bool(corner) or (any(labels.cells) and not (are_numbered and are_named))
    rules = [row for row in table.rules if row < len(table.rows)]
    return Table(table.rows, [labels, *columns], rules=rules) if has_labels else Table([], columns, rules=rules)


def _stripped(column: Column) -> Column:
    return Column(_one_line(column.label), [_one_line(cell) for cell in column.cells], column.left, column.marks)


def _holds_words(column: Column) -> bool:
    """Whether every cell has a letter, and is neither a number nor one of R's words for a number."""
    is_number = (cell in _NUMBER_WORDS or NUMBER.fullmatch(cell) for cell in column.cells)
    return all(any(map(str.isalpha, cell)) for cell in column.cells) and not any(is_number)


def _aligned_by_content(column: Column) -> Column:
    """Set words flush left and decimal numbers flush right, which R's console does not always do."""
    if column.left:
        are_decimals = [bool("." in cell and NUMBER.fullmatch(cell)) for cell in column.cells if cell]
        return replace(column, left=not (are_decimals and all(are_decimals)))
    return replace(column, left=_holds_words(column))
