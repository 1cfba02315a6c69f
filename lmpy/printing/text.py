"""Parts as R's console shows them."""

from __future__ import annotations

import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from lmpy.printing.numbers import as_character
from lmpy.printing.parts import Code, Column, Legend, Line, Part, Table, Title, Vector, Wrapped
from lmpy.settings import current

_ESCAPES = {"\\": "\\\\", "\a": "\\a", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\v": "\\v"}
_LEGEND_TITLE = "Signif. codes:  "


def render_text(parts: Iterable[Part]) -> str:
    """Give the text that R prints, without the last newline, which `print` adds."""
    width = current().width
    return "\n".join(line for part in parts for line in _lines(part, width))


def display_width(text: str) -> int:
    """Count the columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    from wcwidth import wcwidth

    return sum(max(0, wcwidth(character)) for character in text)


def escaped(text: str) -> str:
    """Spell out backslashes and control characters, as R does when it prints a string."""
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(map(_escaped_character, text))


def legend_codes(legend: Legend) -> str:
    """Give the significance stars between the p-values that bound them, as R's legend has them."""
    bounds = map(as_character, (0, 0.001, 0.01, 0.05, 0.1, 1))
    codes = "{} ‘***’ {} ‘**’ {} ‘*’ {} ‘{marginal}’ {} ‘ ’ {}".format(*bounds, marginal=legend.marginal)
    return codes if current().use_fancy_quotes else codes.replace("‘", "'").replace("’", "'")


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
            return ["---", *_legend_lines(legend_codes(part), width)]
        case Table():
            return _table_lines(part, width)
        case Vector():
            return _named_lines(part, part.names, width) if part.names else _indexed_lines(part.cells, width)


def padded(texts: Sequence[str], left: bool = False) -> list[str]:
    """Pad the texts to one width, flush right or flush `left`."""
    justify = str.ljust if left else str.rjust
    if "".join(texts).isascii():
        return list(map(justify, texts, itertools.repeat(max(map(len, texts), default=0))))
    widths = list(map(display_width, texts))
    widest = max(widths)
    return [justify(text, len(text) + widest - width) for text, width in zip(texts, widths, strict=True)]


def _aligned(column: Column) -> list[str]:
    texts = [column.label, *column.cells]
    joined = "".join(texts)
    if not column.verbatim and escaped(joined) != joined:
        texts = list(map(escaped, texts))
    return padded(texts, column.left)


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
    texts = padded([*map(escaped, names), *vector.cells])
    gap = " " * vector.gap
    per_line = max(1, width // (display_width(texts[0]) + vector.gap))
    rows = texts[: len(names)], texts[len(names) :]
    for start in range(0, len(names), per_line):
        for row in rows:
            yield gap.join(row[start : start + per_line]) + gap


def _indexed_lines(cells: Sequence[str], width: int) -> Iterator[str]:
    label_width = len(f"[{len(cells)}]")
    cells = padded(cells)
    cell_width = display_width(cells[0])
    per_line = max(1, (width - label_width) // (cell_width + 1))
    for start in range(0, len(cells), per_line):
        yield " ".join([f"[{start + 1}]".rjust(label_width), *cells[start : start + per_line]])


def _legend_lines(codes: str, width: int) -> list[str]:
    """Put the legend on one line if it fits. Otherwise the codes go below their title, and are broken if need be."""
    for lines in ([_LEGEND_TITLE + codes], [_LEGEND_TITLE, codes]):
        if len(lines[-1]) <= width:
            return lines
    # This rule gives what R prints at every width from 10 to 45. The codes are cut into runs of words that leave five
    # columns free. Short runs share a line if it is then at most four columns too long. In that count a curly quote
    # is three columns wide, except for as many quotes as the run with the most has.
    runs = re.findall(rf"(\S.{{0,{width - 6}}}|\S+)(?: |$)", codes)
    free_quotes = max(map(_curly_quotes, runs))
    lines = [_LEGEND_TITLE, f"  {runs[0]}"]
    for run in runs[1:]:
        shared = f"{lines[-1]}  {run}"
        fits = len(shared) + 2 * (_curly_quotes(shared) - free_quotes) - width <= 4
        lines[-1:] = [shared] if fits else [lines[-1], f"  {run}"]
    return lines


def _curly_quotes(text: str) -> int:
    return text.count("‘") + text.count("’")
