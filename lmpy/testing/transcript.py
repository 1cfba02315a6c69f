"""What one command printed, out of a console log, an .Rout file or a knitted report."""

from __future__ import annotations

import difflib
import itertools
import os
from numbers import Integral

from lmpy.errors import LmpyError
from lmpy.testing.exchanges import Exchange, read_exchanges
from lmpy.testing.pasted import PROMPT, output_lines, read_text
from lmpy.testing.rcode import Tokens, split_at, split_call, statements, without_owners, written

#: Functions that scripts call for their effect, and that print nothing.
_SILENT = frozenset({
    "library", "require", "options", "set.seed", "par", "plot", "abline", "lines", "points", "hist", "attach", "data",
    "load", "rm", "invisible", "suppressMessages", "suppressPackageStartupMessages", "stopifnot", "setwd",
})  # fmt: skip
_MOST_COMPARED = 2000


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
    wanted, name = _canonical(asked[0]), written(asked[0])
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
    """`print(x)` and `(y <- x)` print what `x` does, and `stats::AIC` is `AIC`."""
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
    """Vectors and tibbles show where they start, so the output of several commands can be shared out."""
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
