"""Splits R code into tokens: names, numbers, strings and symbols."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lmpy.formula.tree import Constant, Name, Node, Number, Place, String, fault_at

CONSTANTS = frozenset({"TRUE", "FALSE", "NULL", "NA", "NaN", "Inf", "NA_integer_", "NA_real_", "NA_character_"})
KEYWORDS = frozenset({"if", "else", "repeat", "while", "function", "for", "next", "break", "in"})

# Python's \w lacks the combining marks that accents and many scripts are written with.
_MARKS = "\u0300-\u036f\u0483-\u0489\u0591-\u05c7\u064b-\u065f\u0900-\u0dff\u0e31-\u0ecd\u3099\u309a"
NAME = re.compile(rf"(?:[^\W\d_]|\.(?![0-9]))[\w.{_MARKS}]*")
_TOKEN = re.compile(
    rf"""
      (?P<space>\s+|\#[^\n]*)
    | (?P<number>0[xX][0-9a-fA-F]{{1,200}}L?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<name>{NAME.pattern})
    | (?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)+`)
    | (?P<symbol>%[^%\n]*%|\*\*|::|<-|[<>=!]=|&&|\|\||\[\[|[-+*/^:~<>=!&|$,()\[\]])
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{1,2}|[uU]\{[0-9a-fA-F]{1,8}\}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|[0-7]{1,3}|.)", re.DOTALL
)
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"` \n", "\a\b\f\n\r\t\v\\'\"` \n", strict=True))
_HINTS = {
    **dict.fromkeys("\"'`", "this quote is never closed"),
    **dict.fromkeys("“”‘’", "type a straight quote"),
    **dict.fromkeys("−–—", "type a plain minus sign"),
    **dict.fromkeys("∼˜～", "type a plain tilde"),
    "_": "put a name that starts with '_' in backticks",
    "{": "braces are not supported",
}

#: The digits of the greatest 64-bit integer.
_LONGEST_INTEGER = 20


class Token(NamedTuple):
    """A symbol, or an atom with its node."""

    symbol: str
    place: Place
    atom: Node | None = None


def tokenize(code: str) -> Iterator[Token]:
    """The tokens of R code, without its spaces and comments."""
    position = 0
    while position < len(code):
        found = _TOKEN.match(code, position)
        if found is None:
            hint = _HINTS.get(code[position], "put a name with such characters in backticks")
            raise fault_at(Place(code, position, position + 1), f"unexpected input {code[position]!r}: {hint}")
        text = found[0]
        place = Place(code, *found.span())
        position = found.end()
        if text == "<-":
            raise fault_at(place, "assignment is not supported; to compare with a negative number write '< -'")
        if found.lastgroup == "symbol":
            yield Token("^" if text == "**" else text, place)
        elif found.lastgroup != "space":
            yield Token("atom", place, _atom(str(found.lastgroup), text, place))


def _atom(kind: str, text: str, place: Place) -> Node:
    if kind == "number":
        digits = text.removesuffix("L")
        value = float.fromhex(digits) if digits[:2].lower() == "0x" else float(digits)
        if digits.isdecimal() and len(digits) <= _LONGEST_INTEGER and int(digits) != value:
            value = int(digits)
        return Number(value, text.endswith("L") and value % 1 == 0, place=place)
    if kind == "quoted":
        content = _ESCAPE.sub(lambda escape: _unescaped(escape[1], place), text[1:-1])
        return Name(content, place=place) if text[0] == "`" else String(content, place=place)
    if text in KEYWORDS:
        raise fault_at(place, f"'{text}' is a reserved word in R, and not supported here; for a column write `{text}`")
    return Constant(text, place=place) if text in CONSTANTS else Name(text, place=place)


def _unescaped(escape: str, place: Place) -> str:
    if escape in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[escape]
    try:
        return chr(int(escape[1:].strip("{}"), 16) if escape[0] in "xuU" else int(escape, 8))
    except (ValueError, OverflowError):
        raise fault_at(place, f"'\\{escape}' is an unrecognized escape in character string") from None
