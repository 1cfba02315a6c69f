"""Functions that make factors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.labels import is_number
from lmpy.data.values import FALSE, NA, NA_LEVEL, Value, coded, text
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.expressions.coercion import combinations, recycled
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function
from lmpy.expressions.learned import Levels
from lmpy.formula.deparse import deparse


def _distinct(piece: Value) -> Value:
    return piece.flat.with_data(pd.unique(piece.flat.data))


def _joined(first: Value, second: Value) -> Value:
    if not first.is_coded:
        is_long = first.has_long_integers or second.has_long_integers
        return _distinct(first.with_data(np.concatenate([first.data, second.data], dtype=object if is_long else float)))
    levels = tuple(dict.fromkeys([*first.levels, *second.levels]))
    return _distinct(
        replace(first, data=np.concatenate([first.recoded(levels), second.recoded(levels)]), levels=levels)
    )


def _found_levels(call: Invocation, x: Value, with_na: bool = False) -> tuple[str, ...]:
    """The values that occur, in the order that R's `factor` gives them."""
    found = call.whole(x).reduce(_distinct, _joined)
    if len(found) > call.context.scope.size and not x.per_row:
        call.check_shape(1, len(found))
    if found.is_coded:
        labels = [found.levels[code] for code in sorted(found.data.tolist()) if code >= 0]
        levels = tuple(labels if found.kind == "factor" else collated(labels))
    else:
        levels = found.as_text().levels
    return (*levels, NA_LEVEL) if with_na and NA_LEVEL not in levels and found.missing.any() else levels


def levels_of(call: Invocation, x: Value) -> tuple[str, ...]:
    """A factor's own levels, or those that R's `factor` would give any other vector."""
    return x.levels if x.kind == "factor" else _found_levels(call, x)


def sorted_factor(x: Value) -> Value:
    """A factor of the labels that `x` has in memory."""
    levels = tuple(collated(x.levels)) if x.is_coded else x.as_text().levels
    return Value("factor", x.recoded(levels), levels)


def _codes(x: Value, levels: tuple[str, ...]) -> Array:
    codes = x.recoded(levels)
    return np.where(x.flat.missing, levels.index(NA_LEVEL), codes) if NA_LEVEL in levels else codes


def in_levels(call: Invocation, x: Value, levels: tuple[str, ...]) -> Value:
    """`x` as a factor with the levels found at the fit. A new level is refused."""
    codes = _codes(x, levels)
    if codes.min(initial=0) < 0 and (unseen := (codes < 0) & ~x.flat.missing).any():
        labels = _distinct(x.flat.take(np.flatnonzero(unseen))).plain().strings()
        raise LmpyError(f"factor {deparse(call.node)} has new level{'s' if len(labels) > 1 else ''} {listing(labels)}")
    return Value("factor", codes, levels, x.ordered)


def remembered(call: Invocation, learn: Callable[[], tuple[str, ...]]) -> tuple[str, ...]:
    """The levels that `learn` finds at the fit. New data gets the same ones."""
    return call.remember(Levels, lambda: Levels((learn(),))).levels[0]


def as_factors(call: Invocation, values: Sequence[Value]) -> list[Value]:
    """The values as factors, with the levels that they had at the fit."""
    levels = call.remember(Levels, lambda: Levels(tuple(levels_of(call, x) for x in values))).levels
    return [in_levels(call, x, own) for x, own in zip(values, levels, strict=True)]


def _level_labels(x: Value) -> list[str]:
    return [NA_LEVEL if label is None else label for label in x.strings()]


def _comparable_labels(given: Value, x: Value) -> list[str]:
    """The labels that `x` would have for the given values: 1e5 is written one way as an integer, another as a float."""
    if given is NA:
        return [NA_LEVEL]
    is_number = not (x.is_coded or x.is_time or given.is_coded)
    return _level_labels(replace(given, kind=x.kind) if is_number else given)


@function("factor", rows="x", by_label=True)
def factor(
    call: Invocation,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value = NA,
    ordered: Value | None = None,
    nmax: Value | None = None,
) -> Value:
    """`nmax` is ignored, as it only sizes R's hash table."""
    if x.kind == "logical" and levels is not None and levels.kind in ("integer", "numeric"):
        x = replace(x, kind=levels.kind)
    excluded = [] if "exclude" in call.nulls else _comparable_labels(exclude, x)
    if levels is None:
        found = remembered(call, lambda: _found_levels(call, x, NA_LEVEL not in excluded))
        names: Sequence[str] = found
        # What is excluded is NA in new rows, whether or not the fit had it.
        keys = (*found, *(label for label in excluded if label not in (*found, NA_LEVEL)))
        codes = in_levels(call, x, keys).data
    else:
        keys = tuple(_comparable_labels(levels, x))
        names = _level_labels(levels)
        if labels is None and len(set(keys)) < len(keys):
            raise LmpyError(f"factor level is duplicated among {listing(levels.strings())}")
        codes = _codes(x, keys)
    kept = [i for i, key in enumerate(keys) if key not in excluded]
    new = dict(zip(kept, [names[i] for i in kept] if labels is None else _labels(labels, len(kept)), strict=True))
    is_ordered = x.ordered if ordered is None else ordered.flag("ordered")
    return coded("factor", codes, [new.get(i) for i in range(len(keys))], is_ordered)


@function("ordered", rows="x", by_label=True)
def ordered_factor(
    call: Invocation,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value = NA,
    nmax: Value | None = None,
) -> Value:
    return replace(factor(call, x, levels, labels, exclude), ordered=True)


@function("droplevels", rows="x", by_label=True)
def droplevels(call: Invocation, x: Value, exclude: Value | None = None) -> Value:
    if exclude is None:
        exclude = text([]) if NA_LEVEL in x.levels else NA
    return factor(call, x, exclude=exclude)


def _labels(labels: Value, count: int) -> list[str]:
    if labels.data.size == count:
        return _level_labels(labels)
    if labels.data.size != 1:
        raise LmpyError(f"invalid 'labels'; length {labels.data.size} should be 1 or {count}")
    return [f"{labels.string('labels')}{i + 1}" for i in range(count)]


@function("as.factor", rows="x", by_label=True)
def as_factor(call: Invocation, x: Value) -> Value:
    return replace(as_factors(call, [x])[0], contrast=x.contrast)


@function("as.ordered", rows="x", by_label=True)
def as_ordered(call: Invocation, x: Value) -> Value:
    return as_factor(call, x) if x.ordered else ordered_factor(call, x)


@function("addNA", rows="x", by_label=True)
def add_na(call: Invocation, x: Value, ifany: Value = FALSE) -> Value:
    def learn() -> tuple[str, ...]:
        is_needed = not ifany.flag("ifany") or NA_LEVEL in _found_levels(call, x, with_na=True)
        return tuple(dict.fromkeys([*levels_of(call, x), *([NA_LEVEL] if is_needed else [])]))

    return in_levels(call, x, remembered(call, learn))


@function("relevel", rows="x")
def relevel(call: Invocation, x: Value, ref: Value) -> Value:
    if x.ordered or not x.is_coded:
        raise LmpyError("'relevel' only for (unordered) factors; wrap a numeric column in factor()")
    (x,) = as_factors(call, [x])
    if ref.is_coded:
        first = ref.string("ref")
        if first not in x.levels:
            raise LmpyError(f"'{first}' must be an existing level{suggestion(first, x.levels)}")
    elif 1 <= ref.number("ref") < len(x.levels) + 1:
        first = x.levels[ref.whole("ref") - 1]
    elif named := [level for level in x.levels if is_number(level) and float(level) == ref.number("ref")]:
        first = named[0]  # It cannot be a position, so it is the level itself.
    else:
        raise LmpyError(f"ref = {ref.string('ref')} must be in 1L:{len(x.levels)}, or be one of {listing(x.levels)}")
    levels = tuple(dict.fromkeys([first, *x.levels]))
    return Value("factor", x.recoded(levels), levels)


def crossed(call: Invocation, factors: Sequence[Value], separator: str, last_fastest: bool = False) -> Value:
    """A factor with a level for each combination."""
    call.check_length(math.prod(len(each.levels) for each in factors))
    slowest_first = recycled(*(factors if last_fastest else factors[::-1]))
    codes = np.zeros(len(slowest_first[0]), np.int64)
    for each in slowest_first:
        codes = np.where((codes < 0) | each.missing, -1, codes * len(each.levels) + each.data)
    labels = itertools.product(*(each.plain().levels for each in slowest_first))
    return _with_joined_labels(codes, [label if last_fastest else label[::-1] for label in labels], separator)


def _with_joined_labels(codes: Array, labels: Sequence[Sequence[str]], separator: str) -> Value:
    names = tuple(map(separator.join, labels))
    if len(set(names)) < len(names):
        raise LmpyError(
            f"different combinations would share a label when joined by {separator!r}; choose another `sep`"
        )
    return Value("factor", codes, names)


def _occurring(factors: Sequence[Value], separator: str, last_fastest: bool) -> Value:
    """A factor with a level for each combination that occurs."""
    factors = recycled(*factors)
    cells, firsts = combinations([each.data for each in factors])
    table = np.array([each.data[firsts] for each in factors])
    order = np.lexsort(table[::-1] if last_fastest else table)
    order = order[(table[:, order] >= 0).all(axis=0)]
    codes = np.full(len(firsts), -1)
    codes[order] = np.arange(len(order))
    labels = zip(*(map(str, each.plain().take(firsts[order]).strings()) for each in factors), strict=True)
    return _with_joined_labels(codes[cells], list(labels), separator)


@function("interaction", rows="...", by_label=True)
def interaction(
    call: Invocation, *values: Value, drop: Value = FALSE, sep: Value = text(["."]), lex_order: Value = FALSE
) -> Value:
    if not values:
        raise LmpyError("No factors specified")
    factors = as_factors(call, values)
    separator = sep.string("sep")
    last_fastest = lex_order.flag("lex.order")
    if not drop.flag("drop"):
        return crossed(call, factors, separator, last_fastest)
    found = _occurring(factors, separator, last_fastest)

    def learn() -> Levels:
        call.require_one_piece(*values)
        return Levels((found.levels,))

    return in_levels(call, found, call.remember_apart(Levels, learn).levels[0])


@function("gl")
def gl(
    call: Invocation,
    n: Value,
    k: Value,
    length: Value | None = None,
    labels: Value | None = None,
    ordered: Value = FALSE,
) -> Value:
    count = n.whole("n", 1)
    run = k.whole("k", 1)
    size = count * run if length is None else length.whole("length")
    call.check_length(float(max(count, run)))
    call.check_length(size)
    names = [str(i + 1) for i in range(count)] if labels is None else _labels(labels, count)
    return coded("factor", np.arange(size) // run % count, names, ordered.flag("ordered"))
