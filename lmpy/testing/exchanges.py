"""A log or report as pairs of what was typed and what R printed."""

from __future__ import annotations

import itertools
import re
import textwrap
from dataclasses import dataclass, field

from lmpy.testing.knitted import Content, blocks
from lmpy.testing.pasted import PROMPT, is_warning, plain_text
from lmpy.testing.rcode import Scanner, Tokens

_PREFIX = re.compile(r"#[#>]*+")


@dataclass
class Exchange:
    """Statements that R ran in one go, and what it printed then."""

    statements: list[Tokens] = field(default_factory=list)
    #: The first of the statements that ended on the last line of code.
    last_line: int = 0
    output: list[str] = field(default_factory=list)

    def add_output(self, lines: list[str]) -> None:
        # The empty line ends a warning that had a block of its own.
        self.output += ["", *lines] if self.output else lines


def read_exchanges(text: str) -> list[Exchange]:
    found = blocks(_dedented(plain_text(text)))
    marks_code = any(block.content is Content.CODE for block in found)
    exchanges = [Exchange()]
    for content, lines in found:
        is_unmarked = content is Content.UNMARKED
        if content is Content.PROSE:
            # Output after prose is from a chunk that hides its code.
            exchanges.append(Exchange())
        elif content in (Content.TABLE, Content.OUTPUT) or (is_unmarked and _shared_prefix(lines)):
            exchanges[-1].add_output(_without_prefix(lines))
        elif any(PROMPT.match(line) for line in (lines[:1] if is_unmarked and marks_code else lines)):
            exchanges += _console(lines)
        elif is_unmarked and marks_code:
            exchanges[-1].add_output(lines)
        else:
            exchanges += _script(lines)
    return exchanges


def _dedented(text: str) -> str:
    """`textwrap.dedent` alone would empty the lines of spaces that R prints, as over a number with a blank name."""
    return text if re.search(r"^\S", text, re.MULTILINE) else textwrap.dedent(text)


def _shared_prefix(lines: list[str]) -> str:
    """knitr's `comment`, if every line has it."""
    prefixes = {found[0] if (found := _PREFIX.match(line)) else "" for line in lines if line.strip()}
    return prefixes.pop() if len(prefixes) == 1 else ""


def _without_prefix(lines: list[str]) -> list[str]:
    prefix = _shared_prefix(lines)
    return [line.removeprefix(prefix).removeprefix(" ") for line in lines] if prefix else lines


def _console(lines: list[str]) -> list[Exchange]:
    exchanges, scanner = [Exchange()], Scanner()
    for line in lines:
        if exchanges[-1].statements[-1:] and exchanges[-1].statements[-1][0] == "cat" and not PROMPT.match(line):
            # Without a newline of its own, `cat` leaves the next prompt in mid-line.
            before, prompt, after = line.partition("> ")
            if prompt and after[:1].isalpha():
                exchanges[-1].output.append(before)
                line = prompt + after
        if scanner.is_open and line.startswith("+"):
            scanner.feed(line[2:] if line.startswith("+ ") else line[1:])
        elif found := PROMPT.match(line):
            scanner.close()
            scanner = Scanner()
            exchanges.append(Exchange(scanner.statements))
            scanner.feed(line[found.end() :])
        else:
            scanner.close()
            exchanges[-1].output.append(line)
    for exchange in exchanges:
        exchange.output = _without_prefix(exchange.output)
    return exchanges


def _script(lines: list[str]) -> list[Exchange]:
    """Code, perhaps with its output between the lines, behind a prefix that a comment could have too."""
    prefix = "#>" if any(line.startswith("#>") for line in lines) else "##"

    def kind(line: str) -> bool | None:
        """Whether the line has the prefix; None if it is empty."""
        return line.startswith((prefix + " ", prefix + "\t")) or line == prefix if line.strip() else None

    scanner = Scanner()
    exchanges = [Exchange(scanner.statements)]
    runs = [(key, list(run)) for key, run in itertools.groupby(lines, kind)]
    for (prefixed, run), (next_prefixed, _) in itertools.pairwise([*runs, (None, [])]):
        current = exchanges[-1]
        if prefixed and not scanner.is_open:
            heads_code = next_prefixed is False and prefix == "##"
            if not (heads_code and current.output and not is_warning(current.output[0])):
                current.add_output(_without_prefix(run))
            continue
        if current.output and prefixed is False:
            scanner = Scanner()
            exchanges.append(Exchange(scanner.statements))
        for line in run:
            known = len(scanner.statements)
            scanner.feed(line)
            if len(scanner.statements) > known:
                exchanges[-1].last_line = known
    scanner.close()
    return exchanges
