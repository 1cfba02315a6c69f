"""Find what one command printed, in a console log, an .Rout file or a knitted report."""

from __future__ import annotations

import difflib
import itertools
import os
import re
import textwrap
from dataclasses import dataclass, field
from numbers import Integral

from lmpy.errors import LmpyError
from lmpy.testing.r_output.code import Scanner, Tokens, split_at, split_call, statements, without_owners, written
from lmpy.testing.r_output.knitted import Content, passages
from lmpy.testing.r_output.pasted import PROMPT, is_warning, output_lines, plain_text, read_text

_PREFIX = re.compile(r"#[#>]*+")
#: Functions that scripts call for their effect, and that print nothing.
_SILENT = frozenset({
    "library", "require", "options", "set.seed", "par", "plot", "abline", "lines", "points", "hist", "attach", "data",
    "load", "rm", "invisible", "suppressMessages", "suppressPackageStartupMessages", "stopifnot", "setwd",
})  # fmt: skip
_MOST_COMPARED = 2000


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
    found = passages(_dedented(plain_text(text)))
    marks_code = any(passage.content is Content.CODE for passage in found)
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
    """The text without a margin that all its lines share.

    `textwrap.dedent` also empties lines of spaces, which R prints over a number with a blank name. So it is used only
    where there is a margin.
    """
    return text if re.search(r"^\S", text, re.MULTILINE) else textwrap.dedent(text)


def _shared_prefix(lines: list[str]) -> str:
    """The prefix that knitr puts before output, such as "##", if every line has it."""
    prefixes = {found[0] if (found := _PREFIX.match(line)) else "" for line in lines if line.strip()}
    return prefixes.pop() if len(prefixes) == 1 else ""


def _without_prefix(lines: list[str]) -> list[str]:
    prefix = _shared_prefix(lines)
    return [line.removeprefix(prefix).removeprefix(" ") for line in lines] if prefix else lines


def _console(lines: list[str]) -> list[Exchange]:
    exchanges = [Exchange()]
    scanner = Scanner()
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
    """Read code that may have its output between its lines. The output's prefix may also be that of a comment."""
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


def chosen_text(expected: str | os.PathLike[str], command: str | None, occurrence: int | None) -> str:
    """R's whole text, or what it shows for the command."""
    text = read_text(expected)
    if isinstance(expected, str) and "\n" not in text.strip() and os.path.isfile(text.strip()):
        raise LmpyError(f"{text!r} is taken as R's text itself; to read that file, pass Path({text.strip()!r})")
    if occurrence is not None:
        if isinstance(occurrence, bool) or not isinstance(occurrence, Integral) or occurrence == 0:
            raise LmpyError(f"'occurrence' counts from 1, or back from -1, so it cannot be {occurrence!r}")
        if command is None:
            raise LmpyError("'occurrence' picks among the runs of a command; give `command` too")
    if command is not None and not isinstance(command, str):
        raise LmpyError(f"'command' must be R code as text, such as \"summary(fit)\", not a {type(command).__name__}")
    return text if command is None else _output_of(text, command, occurrence)


def _output_of(text: str, command: str, occurrence: int | None) -> str:
    """What R printed for the command, without prompts or knitr's prefixes."""
    asked = statements(command[prompt.end() :] if (prompt := PROMPT.match(command)) else command)
    if len(asked) != 1:
        raise LmpyError(f"'command' must be one R command, such as \"summary(fit)\", not {command[:200]!r}")
    wanted = _canonical(asked[0])
    name = written(asked[0])
    exchanges = read_exchanges(text)
    found = [output for exchange in exchanges for output in _outputs(exchange, wanted)]
    if not found:
        raise LmpyError(_not_found(name, exchanges))
    if occurrence is None and len(set(found)) > 1:
        raise LmpyError(
            f"R ran {name} {len(found)} times, with different output; "
            f"choose with occurrence=1 to {len(found)}, or -1 for the last"
        )
    place = occurrence or 1
    if abs(place) > len(found):
        raise LmpyError(f"there is no occurrence {occurrence} of {name}: R's text has {len(found)}")
    output = found[place - 1 if place > 0 else place]
    if output is None:
        raise LmpyError(
            f"R printed the output of {name} together with that of other commands, and they cannot be told apart; "
            "give it a line of its own, and knit without results='hold'"
        )
    return output


def _canonical(statement: Tokens) -> Tokens:
    """The statement in its simplest spelling: `x` for `print(x)` and `(y <- x)`, and `AIC` for `stats::AIC`."""
    tokens = without_owners(statement, "::")
    head, inside = split_call(tokens) or (None, ())
    if head in (("print",), ()) and len(split_at(",", inside)) == 1:
        return split_at("<-", inside)[-1]
    return tokens


def _prints(statement: Tokens) -> bool:
    assigns = any(len(split_at(operator, statement)) > 1 for operator in ("<-", "=", "->", "<<-"))
    return not assigns and not (statement[0] in _SILENT and statement[1:2] == ("(",))


def _outputs(exchange: Exchange, wanted: Tokens) -> list[str | None]:
    """An entry for each time that the exchange has the command; None where its output is mixed with others'."""
    places = [i for i, each in enumerate(exchange.statements) if _canonical(each) == wanted]
    if not places:
        return []
    printing = [i for i, each in enumerate(exchange.statements) if _prints(each)]
    text = "".join(line + "\n" for line in exchange.output)
    printing = printing or [len(exchange.statements) - 1]
    pieces = [text] if len(printing) == 1 else _pieces(output_lines(text), len(printing))
    if pieces is None:
        # knitr ends a block of code at the first line that prints.
        alone = printing[-1] >= exchange.last_line and printing[-2] < exchange.last_line
        return [text if alone and i == printing[-1] else None for i in places]
    shares = dict(zip(printing, pieces, strict=True))
    return [shares.get(i, "") for i in places]


def _pieces(lines: list[str], count: int) -> list[str] | None:
    """Split the output of `count` commands, if each is a vector or a tibble. Those show where they start."""
    starts = [i for i, line in enumerate(lines) if line.startswith(("[1] ", "# A tibble:"))]
    if not lines:
        return [""] * count
    if len(starts) != count or starts[0] != 0:
        return None
    return ["\n".join(lines[start:end]) + "\n" for start, end in itertools.pairwise([*starts, len(lines)])]


def _not_found(name: str, exchanges: list[Exchange]) -> str:
    printing = (each for exchange in exchanges if exchange.output for each in exchange.statements if _prints(each))
    known = list(dict.fromkeys(map(written, itertools.islice(printing, _MOST_COMPARED))))
    if not known:
        return (
            f"R's text shows no command with output, so {name} cannot be found. Leave out `command` if the text is "
            "that output alone; otherwise run R with echo, as R CMD BATCH and knitr's echo = TRUE do"
        )
    nearest = difflib.get_close_matches(name, known, n=3, cutoff=0)
    return f"R's text has no command {name}. The nearest are: {'; '.join(nearest)}"
