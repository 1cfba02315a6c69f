"""Any R code, cut into statements and tokens. The formula parser is of no use here, as it refuses most of R."""

from __future__ import annotations

import re
from collections.abc import Sequence

Tokens = tuple[str, ...]

_TOKEN = re.compile(r"#.*|[0-9.]++[eE][-+][0-9]++|[\w.]++|%[^%\s]{0,20}%|<<-|<-|->>?|\|>|:::?|[<>=!]=|&&|\|\||\S")
_STRING_REST = {quote: re.compile(rf"(?:[^{quote}\\]|\\.)*+{quote}") for quote in "\"'`"}
_OPERATORS = frozenset([*"+-*/^~,|&=<>!$@:?", "<-", "<<-", "->", "|>", "::", "<=", ">=", "==", "!=", "&&", "||"])
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class Scanner:
    """Takes code a line at a time. Spacing, comments, backticks and the kind of quotes are not kept."""

    def __init__(self) -> None:
        self.statements: list[Tokens] = []
        self._tokens: list[str] = []
        self._depth = 0
        self._quote = ""
        self._string: list[str] = []

    @property
    def is_open(self) -> bool:
        """Whether R would ask for another line."""
        return bool(self._tokens or self._quote)

    def feed(self, line: str) -> None:
        position = self._read_string(line, 0) if self._quote else 0
        while found := _TOKEN.search(line, position):
            token = found[0]
            position = found.end()
            if token in _STRING_REST:
                self._quote = token
                position = self._read_string(line, position)
            elif token == ";" and self._depth <= 0:
                self.close()
            elif not token.startswith("#"):
                self._depth += _DEPTH.get(token, 0)
                self._tokens.append(token)
        last = self._tokens[-1] if self._tokens else ""
        if not (self._quote or self._depth > 0 or last in _OPERATORS or last.startswith("%")):
            self.close()

    def close(self) -> None:
        """End the statement, finished or not."""
        if self._tokens:
            self.statements.append(tuple(self._tokens))
        self._tokens = []
        self._depth = 0
        self._quote = ""
        self._string = []

    def _read_string(self, line: str, position: int) -> int:
        rest = _STRING_REST[self._quote].match(line, position)
        self._string.append(rest[0][:-1] if rest else line[position:])
        if rest is None:
            return len(line)
        content = "\n".join(self._string)
        is_name = self._quote == "`" and re.fullmatch(r"[\w.]+", content)
        self._tokens.append(content if is_name else f"`{content}`" if self._quote == "`" else f'"{content}"')
        self._quote = ""
        self._string = []
        return rest.end()


def statements(code: str) -> list[Tokens]:
    scanner = Scanner()
    for line in code.splitlines():
        scanner.feed(line)
    scanner.close()
    return scanner.statements


def split_at(separator: str, tokens: Sequence[str]) -> list[Tokens]:
    """The pieces between the separators that stand outside all brackets."""
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += _DEPTH.get(token, 0)
        if token == separator and depth == 0:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return [tuple(piece) for piece in pieces]


def split_call(tokens: Tokens) -> tuple[Tokens, Tokens] | None:
    """What stands before the last pair of parentheses and what within them, if the code ends with such a pair."""
    if tokens[-1:] != (")",):
        return None
    depth = 0
    for i in reversed(range(len(tokens))):
        depth += _DEPTH.get(tokens[i], 0)
        if depth == 0:
            return tokens[:i], tokens[i + 1 : -1]
    return None


def without_owners(tokens: Tokens, operator: str) -> Tokens:
    """The code without each name that stands before the operator, as in `stats::lm` or `df$x`."""
    following = (*tokens[1:], "")
    return tuple(token for token, after in zip(tokens, following, strict=False) if operator not in (token, after))


def written(tokens: Tokens) -> str:
    """The tokens as code again, for a message."""
    text = " ".join(tokens[:100])
    return re.sub(r" (?=[()\[\],$]|::)|(?<=[(\[$]) |(?<=::) ", "", text)[:200]
