"""A knitted report, in Markdown or HTML, as its passages of code, output, tables and prose."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from enum import Enum, auto
from html.parser import HTMLParser
from typing import NamedTuple

from lmpy.errors import LmpyError

_HTML_PAGE = re.compile(r"\s*<(?:!doctype|html|\?xml)", re.IGNORECASE)
#: A fence, or indented output after an empty line.
_MARKDOWN = re.compile(r"^[ >]{0,8}(?:```|~~~ ?[{\w])|\n\n {4}#[#>]", re.MULTILINE)
_HTML_BLOCK = re.compile(r"<pre[ >]", re.IGNORECASE)
_TABLE_RULE = re.compile(r"\|[-:| ]++|-++(?: ++-++)++")
#: Figures, captions and Quarto's fences stand between a command and its output.
_DECORATION = re.compile(r"!\[|<|:::|Table:")
_R_CLASSES = frozenset({"r", "R", "language-r", "language-R"})
_OUTPUT_CLASSES = frozenset({"output", "warning", "message", "error"})
_UNSEEN_TAGS = frozenset({"script", "style", "caption", "figcaption", "button", "summary", "svg"})


class Content(Enum):
    #: Marked as R code. With knitr's `collapse` its output is within it.
    CODE = auto()
    OUTPUT = auto()
    #: Preformatted text with no mark of what it is.
    UNMARKED = auto()
    TABLE = auto()
    PROSE = auto()


_LANGUAGES = {"r": Content.CODE} | dict.fromkeys(["", "text", "txt", "plain", "output", "console"], Content.UNMARKED)


class Passage(NamedTuple):
    content: Content
    lines: list[str]


def passages(text: str) -> list[Passage]:
    """Cut a report into its passages. A console log is a single one."""
    if _HTML_PAGE.match(text):
        return html_passages(text)
    if _MARKDOWN.search(text):
        return list(_markdown_passages(text))
    return html_passages(text) if _HTML_BLOCK.search(text) else [Passage(Content.CODE, text.split("\n"))]


def _markdown_passages(text: str) -> Iterator[Passage]:
    from markdown_it import MarkdownIt

    reader = MarkdownIt("zero", {"html": True}).enable(["blockquote", "code", "fence", "heading", "html_block", "list"])
    for token in reader.disable("inline").parse(text):
        lines = token.content.removesuffix("\n").split("\n")
        if token.type in ("fence", "code_block"):
            language = "".join(re.findall(r"\w+", token.info)[:1]).lower()
            yield Passage(_LANGUAGES.get(language, Content.PROSE), lines)
        elif token.type == "html_block":
            yield from html_passages(token.content)
        elif token.type == "inline" and any(map(_TABLE_RULE.fullmatch, lines[:3])):
            yield Passage(Content.TABLE, [line for line in lines if not line.startswith(":::")])
        elif token.type == "inline" and not _DECORATION.match(token.content):
            yield Passage(Content.PROSE, [])


def html_passages(text: str) -> list[Passage]:
    reader = _HtmlReader()
    try:
        # The reader is never closed: older Pythons would take quadratic time over an unfinished tag at the end.
        reader.feed(text)
    except (AssertionError, ValueError):
        raise LmpyError(f"R's text is not valid HTML, at line {reader.getpos()[0]}") from None
    return reader.passages


class _HtmlReader(HTMLParser):
    """Collects the passages of an HTML page. Its tables are rewritten as Markdown tables."""

    def __init__(self) -> None:
        super().__init__()
        self.passages: list[Passage] = []
        self._unseen = ""
        self._content = Content.UNMARKED
        self._text: list[str] | None = None
        self._rows: list[list[str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        classes = (dict(attrs).get("class") or "").split()
        if tag in _UNSEEN_TAGS or "caption" in classes:
            self._unseen = self._unseen or tag
        elif tag == "div":
            self._content = Content.UNMARKED if _OUTPUT_CLASSES.isdisjoint(classes) else Content.OUTPUT
        elif tag in ("pre", "td", "th"):
            self._text = []
        elif tag == "tr":
            self._rows.append([])
        if tag in ("pre", "code") and self._content is Content.UNMARKED and not _R_CLASSES.isdisjoint(classes):
            self._content = Content.CODE

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen:
            self._unseen = ""
        elif tag == "pre" and self._text is not None:
            self.passages.append(Passage(self._content, "".join(self._text).removesuffix("\n").split("\n")))
            self._text = None
            self._content = Content.UNMARKED
        elif tag in ("td", "th") and self._text is not None and self._rows:
            self._rows[-1].append(html.escape(" ".join("".join(self._text).split())).replace("|", "&#124;"))
            self._text = None
        elif tag == "table" and self._rows:
            header, *body = ("|" + "|".join(row) + "|" for row in self._rows)
            self.passages.append(Passage(Content.TABLE, [header, "|-|", *body]))
            self._rows = []

    def handle_data(self, data: str) -> None:
        if self._text is not None and not self._unseen:
            self._text.append(data)
        elif data.strip() and not self._unseen:
            self.passages.append(Passage(Content.PROSE, []))
