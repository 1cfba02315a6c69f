"""Work on text. Each distinct label is worked on once."""

from __future__ import annotations

import re
import string
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lmpy.data.values import FALSE, NA, Value, coded, logical, numeric, text
from lmpy.errors import LmpyError, warn
from lmpy.expressions.coercion import bare, by_combination, pasted
from lmpy.expressions.functions.conversions import as_integer, by_level
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.validation import one_of

#: POSIX's classes, by their members or by a test of each character.
_CLASS_MEMBERS = {"digit": "0-9", "xdigit": "0-9A-Fa-f", "space": r"\s", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f"}
_CLASS_TESTS: dict[str, Callable[[str], bool]] = {
    "alpha": str.isalpha,
    "alnum": str.isalnum,
    "upper": str.isupper,
    "lower": str.islower,
    "punct": lambda letter: letter in string.punctuation or unicodedata.category(letter)[0] in "PS",
    "print": str.isprintable,
    "graph": lambda letter: letter.isprintable() and not letter.isspace(),
}
_EXTENDED = {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)", "$": r"\Z"}
_PATTERN_PART = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*+\]|.", re.DOTALL)
_PERL_PATTERN_PART = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_BRACKET_PART = re.compile(r"\[:(\w+):\]|\\.|.", re.DOTALL)
_PERL_SPACES = {r"\h": r" \t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000", r"\v": r"\n-\r\x85\u2028\u2029"}


@variants({"tolower": str.lower, "toupper": str.upper}, rows="x")
def change_case(change: Callable[[str], str], call: Invocation, x: Value) -> Value:
    def changed(label: str) -> str:
        if label.isascii():
            return change(label)
        # R maps one character to one, so ß stays.
        return "".join(new if len(new := change(letter).replace("i\u0307", "i")) == 1 else letter for letter in label)

    x = x.as_text()
    return coded("character", x.data, map(changed, x.levels))


@function("trimws", rows="x")
def trimws(call: Invocation, x: Value, which: Value = text(["both"]), whitespace: Value = text(["[ \t\r\n]"])) -> Value:
    side, x = one_of("which", which.string("which"), ("both", "left", "right")), x.as_text()
    blank = _compiled(whitespace.string("whitespace"), x, perl=True)

    def trimmed(label: str) -> str:
        start, end = 0, len(label)
        while side != "right" and start < end and blank.fullmatch(label[start]):
            start += 1
        while side != "left" and start < end and blank.fullmatch(label[end - 1]):
            end -= 1
        return label[start:end]

    return coded("character", x.data, map(trimmed, x.levels))


def _part(label: str | None, start: str | None, stop: str | None) -> str | None:
    if label is None or start is None or stop is None:
        return None
    return label[max(1, int(start)) - 1 : max(0, int(stop))]


@function("substring", rows="text first last")
def substring(call: Invocation, text: Value, first: Value, last: Value = numeric(1_000_000)) -> Value:
    return by_combination([text, as_integer(call, first), as_integer(call, last)], _part)


@function("substr", rows="x start stop")
def substr(call: Invocation, x: Value, start: Value, stop: Value) -> Value:
    if x.data.size and not (start.data.size and stop.data.size):
        raise LmpyError("invalid substring arguments")
    ends = (each.flat.with_data(np.resize(each.flat.data, x.data.size)) for each in (start, stop))
    return substring(call, x, *ends)


def _width(label: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in label if not unicodedata.combining(each)
    )


_SIZES: dict[str, Callable[[str], int]] = {
    "bytes": lambda label: len(label.encode(errors="replace")),
    "chars": len,
    "width": _width,
}


@function("nchar", rows="x")
def nchar(
    call: Invocation, x: Value, type_: Value = text(["chars"]), allowNA: Value = FALSE, keepNA: Value = NA
) -> Value:
    """`allowNA` is about invalid text, which Python's strings never are."""
    measure = one_of("type", type_.string("type"), list(_SIZES))
    sizes = by_level((x if x.is_coded else bare(x)).as_text(), _SIZES[measure]).numbers
    keeps_na = measure != "width" if keepNA.missing.all() else keepNA.flag("keepNA")
    return numeric(sizes if keeps_na else np.nan_to_num(sizes, nan=len("NA")), "integer")


@function("paste", rows="...", by_label=True)
def paste(
    call: Invocation, *values: Value, sep: Value = text([" "]), collapse: Value | None = None, recycle0: Value = FALSE
) -> Value:
    if not values:
        raise LmpyError("no arguments")
    call.check_shape(max(each.data.size for each in values), len(values))
    if not recycle0.flag("recycle0"):
        values = tuple(each if each.per_row or each.data.size else text([""]) for each in values)
    joined = pasted(values, sep.string("sep"))
    if collapse is None:
        return joined
    if any(each.per_row for each in values):
        raise LmpyError("'collapse' would make one string of a whole column")
    return text([collapse.string("collapse").join(map(str, joined.strings()))])


@function("paste0", rows="...", by_label=True)
def paste0(call: Invocation, *values: Value, collapse: Value | None = None, recycle0: Value = FALSE) -> Value:
    return paste(call, *values, sep=text([""]), collapse=collapse, recycle0=recycle0)


@function("grepl", rows="x", by_label=True)
def grepl(
    call: Invocation,
    pattern: Value,
    x: Value,
    ignore_case: Value = FALSE,
    perl: Value = FALSE,
    fixed: Value = FALSE,
    useBytes: Value = FALSE,
) -> Value:
    x, wanted = x.as_text(), pattern.string("pattern")
    if useBytes.flag("useBytes"):
        wanted, *labels = (each.encode(errors="replace").decode("latin-1") for each in (wanted, *x.levels))
        x = replace(x, levels=tuple(labels))
    if fixed.flag("fixed"):
        if ignore_case.flag("ignore.case"):
            warn("argument 'ignore.case = TRUE' will be ignored")
        compiled = re.compile(re.escape(wanted))
    else:
        compiled = _compiled(wanted, x, perl.flag("perl"), ignore_case.flag("ignore.case"))
    return logical(by_level(x, lambda label: bool(compiled.search(label))).numbers == 1)


def _compiled(pattern: str, x: Value, perl: bool, ignore_case: bool = False) -> re.Pattern[str]:
    """One of R's regular expressions as Python's, for use on the labels of `x`."""

    def member(found: re.Match[str]) -> str:
        if (name := found[1]) in _CLASS_MEMBERS:
            return _CLASS_MEMBERS[name]
        if name in _CLASS_TESTS:
            letters = set(string.printable).union(*x.levels)
            return re.escape("".join(filter(_CLASS_TESTS[name], letters)))
        if name:
            raise LmpyError(f"invalid regular expression {pattern!r}: there is no class [:{name}:]")
        if len(found[0]) == 2 and perl:
            return _PERL_SPACES.get(found[0], found[0])
        return re.escape(found[0]).replace(r"\-", "-")

    def part(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] == "[" and len(piece) > 1:
            opening = "[^" if piece[1] == "^" else "["
            return opening + _BRACKET_PART.sub(member, piece[len(opening) : -1]) + "]"
        if perl:
            return f"[{_PERL_SPACES[piece]}]" if piece in _PERL_SPACES else piece
        return _EXTENDED.get(piece, piece)

    translated = (_PERL_PATTERN_PART if perl else _PATTERN_PART).sub(part, pattern)
    flags = (re.NOFLAG if perl else re.DOTALL) | (re.IGNORECASE if ignore_case else re.NOFLAG)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return re.compile(translated, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise LmpyError(f"invalid regular expression {pattern!r}: {error}") from None
