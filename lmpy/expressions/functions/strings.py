"""Functions of text. Each works on every distinct label once, however many rows have it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lmpy.data.values import FALSE, NA, Value, coded, logical, numeric, text
from lmpy.errors import LmpyError, warn
from lmpy.expressions.coercion import bare, by_combination, pasted
from lmpy.expressions.functions.conversions import as_integer, by_level
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.expressions.patterns import regular_expression
from lmpy.printing.text import display_width
from lmpy.validation import one_of

_LONGEST_STRING = 100_000
_MOST_CHARACTERS = 10**8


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
    side = one_of("which", which.string("which"), ("both", "left", "right"))
    x = x.as_text()
    blank = regular_expression(whitespace.string("whitespace"), list(set().union(*x.levels)), perl=True)

    def trimmed(label: str) -> str:
        start = 0
        end = len(label)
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


_SIZES: dict[str, Callable[[str], int]] = {
    "bytes": lambda label: len(label.encode(errors="replace")),
    "chars": len,
    "width": display_width,
}


@function("nchar", rows="x")
def nchar(
    call: Invocation, x: Value, type_: Value = text(["chars"]), allowNA: Value = FALSE, keepNA: Value = NA
) -> Value:
    """`allowNA` is ignored: it concerns invalid text, which Python's strings never are."""
    measure = one_of("type", type_.string("type"), list(_SIZES))
    sizes = by_level((x if x.is_coded else bare(x)).as_text(), _SIZES[measure]).numbers
    keeps_na = measure != "width" if keepNA.missing.all() else keepNA.flag("keepNA")
    return numeric(sizes if keeps_na else np.nan_to_num(sizes, nan=len("NA")), "integer")


@function("paste", rows="...", by_label=True, keeps_nulls=True)
def paste(
    call: Invocation, *values: Value, sep: Value = text([" "]), collapse: Value | None = None, recycle0: Value = FALSE
) -> Value:
    if not values:
        raise LmpyError("no arguments")
    call.check_shape(max(each.data.size for each in values), len(values))
    if not recycle0.flag("recycle0"):
        values = tuple(each if each.per_row or each.data.size else text([""]) for each in values)
    separator = sep.string("sep")
    if not any(each.per_row for each in values):
        width = sum(max(map(len, each.levels), default=1) + len(separator) for each in values)
        _check_characters(width * max(each.data.size for each in values), _MOST_CHARACTERS)
    joined = pasted(values, separator)
    if collapse is None:
        return joined
    if any(each.per_row for each in values):
        raise LmpyError("'collapse' would make one string of a whole column")
    between = collapse.string("collapse")
    parts = list(map(str, joined.strings()))
    _check_characters(sum(map(len, parts)) + len(between) * len(parts), _LONGEST_STRING)
    return text([between.join(parts)])


def _check_characters(count: int, most: int) -> None:
    if count > most:
        raise LmpyError(f"this makes {count:,} characters of text, and the limit is {most:,}")


@function("paste0", rows="...", by_label=True, keeps_nulls=True)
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
    x = x.as_text()
    wanted = pattern.string("pattern")
    if useBytes.flag("useBytes"):
        wanted, *labels = (each.encode(errors="replace").decode("latin-1") for each in (wanted, *x.levels))
        x = replace(x, levels=tuple(labels))
    if fixed.flag("fixed"):
        if ignore_case.flag("ignore.case"):
            warn("argument 'ignore.case = TRUE' will be ignored")
        compiled = re.compile(re.escape(wanted))
    else:
        compiled = regular_expression(wanted, x.levels, perl.flag("perl"), ignore_case.flag("ignore.case"))
    return logical(by_level(x, lambda label: bool(compiled.search(label))).numbers == 1)
