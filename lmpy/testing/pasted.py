"""R's output as people have it: with prompts, knitr's prefixes, warnings and other line ends."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lmpy.errors import LmpyError

_PREFIX = re.compile(r"\s*(?:##|#>)(?: |$)?")
_PROMPT = re.compile(r"R?>(?:\s|$)")
_WARNING = re.compile(r"Warning(?: messages?:| in |:)|Note: model has aliased")
_SCALING = re.compile(r'attr\(,"scaled:\w+"\)\s*\n.*')
_CHATTER = re.compile(r"```|Loading required package|<sup>Created on|Created on .* with reprex")


def read_text(expected: str | os.PathLike[str]) -> str:
    if isinstance(expected, str):
        return expected
    if not isinstance(expected, os.PathLike):
        raise LmpyError(f"R's output must be text, or a Path to it, not a {type(expected).__name__}")
    try:
        return Path(expected).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise LmpyError(f"{expected} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise LmpyError(f"cannot read {expected}: {error.strerror}") from None


def output_lines(text: str) -> list[str]:
    """The lines that R printed as a result, stripped, without the blank ones."""
    lines = _SCALING.sub("", text).lstrip("\ufeff").replace("\xa0", " ").splitlines()
    if any(map(_PREFIX.match, lines)) and not any(_PROMPT.match(line.lstrip()) for line in lines):
        lines = [line[found.end() :] for line in lines if (found := _PREFIX.match(line))]
    kept, aside = [], ""
    for line in map(str.strip, lines):
        if _PROMPT.match(line) and not (aside == "" and re.match(r">\s*\d", line)):
            aside = "command"
        elif _WARNING.match(line):
            aside = "warning"
        elif not _continues(aside, line):
            aside = ""
            if line and not _CHATTER.match(line):
                kept.append(line)
    return kept


def _continues(aside: str, line: str) -> bool:
    if aside == "command":
        return line.startswith("+")
    # A warning runs to the next blank line, or to the heading of a table that follows it directly.
    return (
        aside == "warning" and bool(line) and not re.match(r"An(alysis of Variance|ova) Table|Call:|Single term", line)
    )
