"""Parts as R's console shows them."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from lmpy.printing.numbers import as_character
from lmpy.printing.parts import Code, Column, Legend, Line, Part, Table, Title, Vector, Wrapped
from lmpy.settings import Options, current

_ESCAPES = {"\\": "\\\\", "\a": "\\a", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\v": "\\v"}
_LEGEND_TITLE = "Signif. codes:  "


def render_text(parts: Iterable[Part]) -> str:
    """R's bytes, less the last newline, which `print` adds."""
    width = current().width
    return "\n".join(line for part in parts for line in _lines(part, width))


def display_width(text: str) -> int:
    """The columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    from wcwidth import wcwidth

    return sum(max(0, wcwidth(character)) for character in text)


def escaped(text: str) -> str:
    """`text` with backslashes and control characters spelled out, as R prints a string."""
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(map(_escaped_character, text))


def legend_codes() -> str:
    return _legend_codes(current())


@functools.lru_cache(maxsize=8)
def _legend_codes(settings: Options) -> str:
    codes = "{} ‘***’ {} ‘**’ {} ‘*’ {} ‘.’ {} ‘ ’ {}".format(*map(as_character, (0, 0.001, 0.01, 0.05, 0.1, 1)))
    return codes if settings.use_fancy_quotes else codes.replace("‘", "'").replace("’", "'")


def _escaped_character(character: str) -> str:
    code = ord(character)
    if code < 0x20 or code == 0x7F:
        return _ESCAPES.get(character, f"\\{code:03o}")
    if 0x80 <= code < 0xA0 or code in (0x2028, 0x2029) or 0xD800 <= code < 0xE000:
        return f"\\u{code:04x}"
    return _ESCAPES.get(character, character)


def _lines(part: Part, width: int) -> Iterable[str]:
    match part:
        case Wrapped() | Title():
            words = " ".join(part.text.split())
            lines = textwrap.wrap(words, math.ceil(0.9 * width) - 1, break_long_words=False, break_on_hyphens=False)
            return ["\t" * isinstance(part, Title) + line for line in lines]
        case Line():
            return [part.text]
        case Code():
            return [part.prefix + "\n".join(part.lines) + part.suffix]
        case Legend():
            return ["---", *_legend_lines(width)]
        case Table():
            return _table_lines(part, width)
        case Vector():
            return _named_lines(part, part.names, width) if part.names else _indexed_lines(part.cells, width)


def _pad(text: str, width: int, left: bool = False) -> str:
    fill = " " * (width - display_width(text))
    return text + fill if left else fill + text


def _aligned(column: Column) -> list[str]:
    texts = [column.label, *column.cells]
    if (joined := "".join(texts)).isascii() and escaped(joined) is joined:
        width = max(map(len, texts))
        return [text.ljust(width) if column.left else text.rjust(width) for text in texts]
    texts = texts if column.verbatim else list(map(escaped, texts))
    width = max(map(display_width, texts))
    return [_pad(text, width, column.left) for text in texts]


def _table_lines(table: Table, width: int) -> Iterator[str]:
    """Columns that do not fit the console continue below, with the row labels again."""
    corner = table.axes[0] if table.axes else ""
    indent = " " * max(2, display_width(corner) - max(map(display_width, table.rows))) if corner else ""
    labels = _aligned(Column(corner, [indent + row for row in table.rows], left=True))
    label_width = display_width(labels[0])
    bands: list[list[list[str]]] = [[]]
    used = label_width
    for column in map(_aligned, table.columns):
        needed = table.gap + display_width(column[0])
        if table.wraps and bands[-1] and used + needed >= width:
            bands.append([])
            used = label_width
        bands[-1].append(column)
        used += needed
    for band in bands:
        if table.axes:
            yield " " * label_width + table.axes[1]
        yield from map((" " * table.gap).join, zip(labels, *band, strict=True))


def _named_lines(vector: Vector, names: Sequence[str], width: int) -> Iterator[str]:
    names = [escaped(name) for name in names]
    cell_width = max(map(display_width, [*names, *vector.cells]))
    per_line = max(1, width // (cell_width + vector.gap))
    for start in range(0, len(names), per_line):
        for texts in (names, vector.cells):
            yield "".join(_pad(text, cell_width) + " " * vector.gap for text in texts[start : start + per_line])


def _indexed_lines(cells: Sequence[str], width: int) -> Iterator[str]:
    label_width, cell_width = len(f"[{len(cells)}]"), max(map(display_width, cells))
    cells = [_pad(cell, cell_width) for cell in cells]
    per_line = max(1, (width - label_width) // (cell_width + 1))
    for start in range(0, len(cells), per_line):
        yield " ".join([f"[{start + 1}]".rjust(label_width), *cells[start : start + per_line]])


def _legend_lines(width: int) -> list[str]:
    codes = legend_codes()
    if len(_LEGEND_TITLE + codes) <= width:
        return [_LEGEND_TITLE + codes]
    if len(codes) <= width:
        return [_LEGEND_TITLE, codes]
    # R wraps the codes, then runs together the pieces that fit on a slightly longer line.
    pieces = ["  " + piece for piece in textwrap.wrap(codes, width - 5, break_long_words=False)]
    room = width + 4 + max(len(piece.encode()) - len(piece) for piece in pieces)
    lines = [_LEGEND_TITLE]
    for piece in pieces:
        if len((lines[-1] + piece).encode()) > room:
            lines.append("")
        lines[-1] += piece
    return lines
