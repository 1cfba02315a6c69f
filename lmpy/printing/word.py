"""Parts as a Word document, whose tables have three rules and numbers lined up on the decimal point."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.sax.saxutils import escape

from lmpy.errors import LmpyError
from lmpy.printing.documents import (
    COLUMN_GAP,
    LEAST_SCALE,
    MINUS,
    NUMBER,
    document_parts,
    split_to_fit,
    stars_in_cells,
    text_width,
)
from lmpy.printing.parts import Caption, Code, Column, Heading, Line, Part, Table

if TYPE_CHECKING:
    from docx.document import Document

_FONT = "Times New Roman"
_CODE_FONT = "Courier New"
#: Sizes of type, in points.
_TEXT_SIZE = 10
_SMALL_SIZE = 9
#: Word measures lengths in twentieths of a point, and rules in eighths.
_TWIPS_PER_POINT = 20
_HEAVY_RULE = 8
_LIGHT_RULE = 4
#: A table with more rows than this may break across pages.
_MOST_KEPT_ROWS = 40


def write_word(parts: Iterable[Part], target: str | os.PathLike[str] | Document) -> None:
    """Write a new file at the path `target`, or add to the end of a python-docx document."""
    try:
        from docx.document import Document
    except ImportError:
        raise LmpyError("to_docx needs lmpy's `word` extra. Install it with: pip install python-docx") from None

    if isinstance(target, Document):
        _add_parts(target, parts)
        return
    if not isinstance(target, str | os.PathLike):
        raise LmpyError(f"'path' must be the name of a file or a python-docx Document, not a {type(target).__name__}")
    path = Path(target).expanduser()
    if path.suffix.lower() != ".docx":
        raise LmpyError(f"Word opens the file only if its name ends in .docx, and '{path.name}' does not")
    document = _blank_document()
    _add_parts(document, parts)
    # The file is opened last, so that a failure on the way leaves an older one whole.
    content = io.BytesIO()
    document.save(content)
    try:
        path.write_bytes(content.getvalue())
    except OSError as error:
        raise LmpyError(f"cannot write {path}: {error.strerror}") from None


def _blank_document() -> Document:
    import docx
    from docx.shared import Inches

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)
    return document


def _add_parts(document: Document, parts: Iterable[Part]) -> None:
    from docx.oxml import parse_xml

    page_width = _page_width(document)
    shown = list(document_parts(parts))
    are_notes = False
    for position, part in enumerate(shown):
        if isinstance(part, Table):
            for piece in split_to_fit(stars_in_cells(part), page_width / _TEXT_SIZE):
                # Word joins tables that have no paragraph between them.
                _add_spacer(document)
                document.element.body.p_lst[-1].addprevious(parse_xml(_table_xml(piece, page_width)))
            are_notes = part.for_paper
        else:
            leads_in = isinstance(part, Heading) or any(isinstance(each, Table) for each in shown[position:][:2])
            _add_paragraph(document, part, _SMALL_SIZE if are_notes else _TEXT_SIZE, leads_in)


def _page_width(document: Document) -> float:
    """Give the width between the margins in points. A document that does not say has that of letter paper."""
    page = document.sections[-1]
    if page.page_width is None or page.left_margin is None or page.right_margin is None:
        return 6.5 * 72
    return page.page_width.pt - page.left_margin.pt - page.right_margin.pt


def _add_spacer(document: Document) -> None:
    from docx.shared import Pt

    layout = document.add_paragraph().paragraph_format
    layout.space_before = layout.space_after = Pt(0)
    layout.line_spacing = Pt(5)


def _add_paragraph(document: Document, part: Line | Code, size: float, keep_with_next: bool) -> None:
    from docx.shared import Pt

    paragraph = document.add_paragraph()
    layout = paragraph.paragraph_format
    layout.space_before = Pt(8 if isinstance(part, Heading) else 0)
    layout.space_after = Pt(6 if isinstance(part, Caption) else 3)
    layout.line_spacing = 1
    layout.keep_with_next = keep_with_next
    if isinstance(part, Code):
        runs = [(part.prefix and f"{part.prefix} ", _FONT, size), (part.lines[0], _CODE_FONT, _SMALL_SIZE)]
    else:
        runs = [(part.text, _FONT, size)]
    for text, name, points in runs:
        font = paragraph.add_run(text).font
        font.name = name
        font.size = Pt(points)
        font.bold = isinstance(part, Heading)


class _Cell(NamedTuple):
    text: str
    #: Word's name for the alignment.
    justify: str
    #: How far the text stands from the cell's right edge, in ems.
    indent: float = 0


class _SetColumn(NamedTuple):
    """A column as it is set: its heading and cells, and their width in ems."""

    cells: list[_Cell]
    width: float


def _set_column(column: Column) -> _SetColumn:
    """Centre the numbers under their heading, as a block that is lined up on the decimal point.

    Indents do that, not decimal tabs, since Word looks for the decimal mark of the reader's own language.
    """
    width = max(map(text_width, {column.label, *column.cells}))
    numbers = {cell: found for cell in column.cells if (found := NUMBER.fullmatch(cell))}
    if column.left:
        return _SetColumn([_Cell(text, "left") for text in (column.label, *column.cells)], width)
    whole = max((text_width(number[1]) for number in numbers.values()), default=0)
    fraction = max((text_width(number[2]) for number in numbers.values()), default=0)
    width = max(width, whole + fraction)
    point = (width - whole + fraction) / 2
    cells = [_Cell(column.label, "center")]
    for cell in column.cells:
        text = MINUS.sub("−", cell)
        number = numbers.get(cell)
        cells.append(_Cell(text, "right", point - text_width(number[2])) if number else _Cell(text, "center"))
    return _SetColumn(cells, width)


def _table_xml(table: Table, page_width: float) -> str:
    """Write the table in Word's XML. python-docx has no call for a rule, and is slow cell by cell."""
    from docx.oxml.ns import nsdecls

    columns = [_set_column(column) for column in table.columns]
    ems = [column.width + COLUMN_GAP for column in columns]
    # Word's type comes in half points.
    size = max(int(2 * min(_TEXT_SIZE, page_width / sum(ems))) / 2, LEAST_SCALE * _TEXT_SIZE)
    widths = [size * each for each in ems]
    # If that is still too wide, the widest column of text wraps, down to a quarter of the page.
    texts = [j for j, column in enumerate(columns) if column.cells[0].justify == "left"]
    if texts and sum(widths) > page_width:
        widest = max(texts, key=widths.__getitem__)
        widths[widest] = max(widths[widest] - (sum(widths) - page_width), min(widths[widest], page_width / 4))
    margin = _twips(0.35 * COLUMN_GAP * size)
    settings = (
        f'<w:tblW w:w="{_twips(sum(widths))}" w:type="dxa"/><w:tblLayout w:type="fixed"/>'
        f'<w:tblCellMar><w:left w:w="{margin}" w:type="dxa"/><w:right w:w="{margin}" w:type="dxa"/></w:tblCellMar>'
    )
    grid = "".join(f'<w:gridCol w:w="{_twips(width)}"/>' for width in widths)
    rows = []
    last = len(columns[0].cells) - 1
    light_rules = set(table.rules) if table.for_paper else {0}
    for i, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        rules = _rule_xml("top", _HEAVY_RULE) if i == 0 else ""
        if i == last or i in light_rules:
            rules += _rule_xml("bottom", _HEAVY_RULE if i == last else _LIGHT_RULE)
        keep = last <= _MOST_KEPT_ROWS and i < last
        content = "".join(_cell_xml(cell, width, size, rules, keep) for cell, width in zip(cells, widths, strict=True))
        repeated = "<w:tblHeader/>" if i == 0 else ""
        rows.append(f"<w:tr><w:trPr><w:cantSplit/>{repeated}</w:trPr>{content}</w:tr>")
    return f"<w:tbl {nsdecls('w')}><w:tblPr>{settings}</w:tblPr><w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"


def _rule_xml(side: str, weight: int) -> str:
    return f'<w:{side} w:val="single" w:sz="{weight}" w:space="0" w:color="auto"/>'


def _cell_xml(cell: _Cell, width: float, size: float, rules: str, keep_with_next: bool) -> str:
    font = f'<w:rPr><w:rFonts w:ascii="{_FONT}" w:hAnsi="{_FONT}"/><w:sz w:val="{round(2 * size)}"/></w:rPr>'
    layout = (
        f'{"<w:keepNext/>" if keep_with_next else ""}<w:spacing w:before="25" w:after="25" w:line="240" '
        f'w:lineRule="auto"/><w:ind w:right="{_twips(cell.indent * size)}" w:firstLine="0"/>'
        f'<w:jc w:val="{cell.justify}"/>{font}'
    )
    return (
        f'<w:tc><w:tcPr><w:tcW w:w="{_twips(width)}" w:type="dxa"/><w:tcBorders>{rules}</w:tcBorders></w:tcPr>'
        f"<w:p><w:pPr>{layout}</w:pPr><w:r>{font}<w:t>{escape(cell.text)}</w:t></w:r></w:p></w:tc>"
    )


def _twips(points: float) -> int:
    return round(_TWIPS_PER_POINT * points)
