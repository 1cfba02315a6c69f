"""The R code in a script, or in the chunks of an R Markdown or Quarto document."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from lmpy.errors import LmpyError
from lmpy.testing.r_output.pasted import read_text

_DOCUMENTS = (".rmd", ".qmd")
_FENCE = re.compile(r"([\s>]*)(`{3,})\s*(.*?)\s*")
_R_CHUNK = re.compile(r"\{[rR](?:[ ,].*)?\}")
_INLINE_CODE = re.compile(r"(?<!`)`(?:r|\{r\}) ([^`]+)`")
#: Strings and quoted names are matched only so that a # within them is passed over.
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`|%[^%\n]*+%|#[^\n]*+""", re.DOTALL)


@dataclass(frozen=True)
class Script:
    path: Path
    #: R code, with a line for each line of the file. A document's prose is there as comments.
    lines: list[str]
    #: The numbers of the lines at which an error does not stop the script, as under knitr's `error = TRUE`.
    may_fail: frozenset[int] = frozenset()

    def comments(self) -> dict[int, str]:
        """The comment on each line that has one, by the line's number."""
        text = "\n".join(self.lines)
        found = {}
        line = 1
        position = 0
        for piece in _STRING_OR_COMMENT.finditer(text):
            line += text.count("\n", position, piece.start())
            position = piece.start()
            if piece[0].startswith("#"):
                found[line] = piece[0]
        return found

    def working_folder(self) -> Path:
        """The script's own folder, unless more of the files that it names are found from the current one."""
        home = self.path.resolve().parent
        pieces = _STRING_OR_COMMENT.findall("\n".join(self.lines))
        names = {each[1:-1] for each in pieces if each[0] in "\"'" and re.fullmatch(r"[^\0\n]{3,200}", each)}
        # Unlike `Path.is_file`, `isfile` raises no error for a string that is too long to be a file's name.
        from_here, from_home = (sum(os.path.isfile(folder / name) for name in names) for folder in (Path.cwd(), home))
        return Path.cwd() if from_here > from_home else home


def read_script(path: Path) -> Script:
    """Read an .R, .Rmd or .qmd file."""
    if path.suffix.lower() not in (".r", *_DOCUMENTS):
        raise LmpyError(f"{path} is not an R script: its name must end in .R, .Rmd or .qmd")
    text = read_text(path)
    if "\0" in text:
        raise LmpyError(f"{path} is not UTF-8 text; save it again as UTF-8")
    lines = text.split("\n")
    return _document(path, lines) if path.suffix.lower() in _DOCUMENTS else Script(path, lines)


def _document(path: Path, lines: list[str]) -> Script:
    code = [_prose(line) for line in lines]
    may_fail: set[int] = set()
    start = 0
    if lines[0].strip() == "---":
        start = next((i + 1 for i, line in enumerate(lines) if i and line.strip() in ("---", "...")), 0)
        code[:start] = [""] * start
    while start < len(lines):
        opening = _FENCE.fullmatch(lines[start])
        if not opening or "`" in opening[3]:
            start += 1
            continue
        margin, fence, header = opening.groups()
        end = next((i for i in range(start + 1, len(lines)) if _closes(lines[i], fence)), len(lines))
        body = [
            line.removeprefix(margin) if line.rstrip() != margin.rstrip() else "" for line in lines[start + 1 : end]
        ]
        settings = " ".join([header, *(line for line in body if line.startswith("#|"))])
        if not _R_CHUNK.fullmatch(header) or _is_set(settings, "eval", "FALSE|F|false"):
            body = [f"# {line}" for line in body]
        elif _is_set(settings, "error", "TRUE|T|true"):
            may_fail.update(range(start + 2, end + 1))
        code[start : end + 1] = ["", *("" if line.startswith("#|") else line for line in body), ""]
        start = end + 1
    return Script(path, code, frozenset(may_fail))


def _prose(line: str) -> str:
    """A line of text as a comment, after the code that it holds inline."""
    comment = line if line.startswith("#") or not line.strip() else f"# {line}"
    return "".join(f"{each}; " for each in _INLINE_CODE.findall(line)) + comment


def _closes(line: str, fence: str) -> bool:
    found = _FENCE.fullmatch(line)
    return found is not None and found[2].startswith(fence) and not found[3]


def _is_set(settings: str, option: str, values: str) -> bool:
    return re.search(rf"(?<![\w.-]){option}\s*[=:]\s*(?:{values})\b", settings) is not None
