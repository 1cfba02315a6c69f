"""Functions that make factors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.data.collation import collated
from lmpy.data.values import FALSE, Value, coded, recycled, text
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.expressions.functions.table import Invocation, function
from lmpy.expressions.learned import Levels
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Name, Node

_GROUP_SUMMARIES = ("mean", "median", "min", "max", "sum")


def _distinct(piece: Value) -> Value:
    piece = piece.flat
    return replace(piece, data=pd.unique(piece.data[~piece.missing]))


def _joined(first: Value, second: Value) -> Value:
    if not first.is_coded:
        return _distinct(replace(first, data=np.concatenate([first.data, second.data])))
    levels = tuple(dict.fromkeys([*first.levels, *second.levels]))
    return _distinct(
        replace(first, data=np.concatenate([first.recoded(levels), second.recoded(levels)]), levels=levels)
    )


def _found_levels(call: Invocation, x: Value) -> tuple[str, ...]:
    """The values that occur, in the order that R's `factor` gives them."""
    found = call.whole(x).reduce(_distinct, _joined)
    if not found.is_coded:
        return found.as_text().levels
    labels = [found.levels[code] for code in np.sort(found.data).tolist()]
    return tuple(labels if found.kind == "factor" else collated(labels))


def _in_levels(call: Invocation, x: Value, levels: tuple[str, ...]) -> Value:
    """`x` in the levels found at the fit, which new data must keep to."""
    codes = x.recoded(levels)
    unseen = (codes < 0) & ~x.flat.missing
    if unseen.any():
        labels = _distinct(x.flat.take(np.flatnonzero(unseen))).strings()
        raise LmpyError(f"factor {deparse(call.node)} has new level{'s' * (len(labels) > 1)} {listing(labels)}")
    return Value("factor", codes, levels, x.ordered)


def _remembered(call: Invocation, learn: Callable[[], tuple[str, ...]]) -> tuple[str, ...]:
    return call.remember(Levels, lambda: Levels((learn(),))).levels[0]


def as_factors(call: Invocation, values: Sequence[Value]) -> list[Value]:
    def learn() -> Levels:
        return Levels(tuple(x.levels if x.kind == "factor" else _found_levels(call, x) for x in values))

    levels = call.remember(Levels, learn).levels
    return [_in_levels(call, x, own) for x, own in zip(values, levels, strict=True)]


@function("factor", "ordered", "droplevels", rows="x", by_label=True)
def factor(
    call: Invocation,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Value:
    if levels is None:
        result = _in_levels(call, x, _remembered(call, lambda: _found_levels(call, x)))
    else:
        if not (x.is_coded or x.is_time or levels.is_coded):
            levels = replace(levels, kind=x.kind)
        given = _remembered(call, lambda: tuple(label for label in levels.strings() if label is not None))
        if len(set(given)) < len(given):
            raise LmpyError(f"factor level is duplicated among {listing(given)}")
        result = Value("factor", x.recoded(given), given)
    if exclude is not None:
        excluded = set(exclude.strings())
        result = coded("factor", result.data, [None if level in excluded else level for level in result.levels])
    elif any(name == "exclude" for name, _ in call.node.arguments):
        result = _with_na_level(result)
    if labels is not None:
        result = coded("factor", result.data, _labels(labels, len(result.levels)))
    is_ordered = x.ordered or call.name.endswith("ordered") if ordered is None else ordered.flag("ordered")
    return replace(result, ordered=is_ordered)


def _labels(labels: Value, count: int) -> list[str | None]:
    if labels.data.size == count:
        return labels.strings()
    if labels.data.size != 1:
        raise LmpyError(f"invalid 'labels'; length {labels.data.size} should be 1 or {count}")
    return [f"{labels.string('labels')}{i + 1}" for i in range(count)]


def _with_na_level(x: Value) -> Value:
    return coded("factor", np.where(x.missing, len(x.levels), x.data), [*x.levels, "NA"], x.ordered)


@function("as.factor", "as.ordered", rows="x", by_label=True)
def as_factor(call: Invocation, x: Value) -> Value:
    return replace(as_factors(call, [x])[0], ordered=x.ordered or call.name.endswith("ordered"))


@function("addNA", rows="x", by_label=True)
def add_na(call: Invocation, x: Value) -> Value:
    return _with_na_level(as_factors(call, [x])[0])


@function("relevel", rows="x")
def relevel(call: Invocation, x: Value, ref: Value) -> Value:
    if x.ordered or not x.is_coded:
        raise LmpyError("'relevel' only for (unordered) factors; wrap a numeric column in factor()")
    (x,) = as_factors(call, [x])
    if ref.is_coded:
        first = ref.string("ref")
        if first not in x.levels:
            raise LmpyError(f"'{first}' must be an existing level{suggestion(first, x.levels)}")
    elif ref.whole("ref", 1) <= len(x.levels):
        first = x.levels[ref.whole("ref") - 1]
    else:
        raise LmpyError(f"ref = {ref.whole('ref')} must be in 1L:{len(x.levels)}; put a level's label in quotes")
    levels = tuple(dict.fromkeys([first, *x.levels]))
    return Value("factor", x.recoded(levels), levels)


@function("reorder", quoted="FUN")
def reorder(call: Invocation, x: Value, X: Value, FUN: Node | None = None, decreasing: Value = FALSE) -> Value:
    if FUN not in (None, *map(Name, _GROUP_SUMMARIES)) or X.data.size != x.data.size:
        raise LmpyError(f"reorder takes a factor, a column of the same length, and one of {listing(_GROUP_SUMMARIES)}")

    def learn() -> tuple[str, ...]:
        groups = x if x.kind == "factor" else sorted_factor(x)
        summarise = getattr(np, FUN.name if isinstance(FUN, Name) else "mean")
        by_level = pd.Series(X.flat.numbers).groupby(groups.data).apply(lambda each: summarise(each.to_numpy()))
        scores = by_level.reindex(range(len(groups.levels))).to_numpy(float)
        return tuple(
            groups.levels[i] for i in np.argsort(-scores if decreasing.flag("decreasing") else scores, kind="stable")
        )

    return _in_levels(call, x, _remembered(call, learn))


def crossed(
    call: Invocation, values: Sequence[Value], separator: str, last_fastest: bool = False, drop: bool = False
) -> Value:
    """A factor with a level for each combination; with `drop`, for each that occurs."""
    factors = recycled(*(x if x.kind == "factor" else sorted_factor(x) for x in values))
    codes = np.zeros(len(factors[0]), np.int64)
    labels: list[tuple[str, ...]] = [()]
    for each in factors if last_fastest else reversed(factors):
        codes = np.where((codes < 0) | each.missing, -1, codes * len(each.levels) + each.data)
        if drop:
            used = np.unique(codes[codes >= 0])
            codes = np.where(codes < 0, -1, np.searchsorted(used, codes))
        else:
            call.check_length(len(labels) * len(each.levels))
            used = np.arange(len(labels) * len(each.levels))
        labels = [(*labels[i // len(each.levels)], each.levels[i % len(each.levels)]) for i in used.tolist()]
    names = [separator.join(label if last_fastest else label[::-1]) for label in labels]
    if len(set(names)) < len(names):
        raise LmpyError(
            f"different combinations would share a label when joined by {separator!r}; choose another `sep`"
        )
    return Value("factor", codes, tuple(names))


def sorted_factor(x: Value) -> Value:
    levels = tuple(collated(x.levels)) if x.is_coded else x.as_text().levels
    return Value("factor", x.recoded(levels), levels)


@function("interaction", rows="...", by_label=True)
def interaction(
    call: Invocation, *values: Value, drop: Value = FALSE, sep: Value = text(["."]), lex_order: Value = FALSE
) -> Value:
    if not values:
        raise LmpyError("No factors specified")
    # A model drops unused levels anyway, so `drop` would change only what as.numeric() of the result gives.
    if drop.flag("drop") and call.context.scope.partitions is not None:
        raise LmpyError("'interaction' with drop = TRUE cannot be computed across partitions; leave `drop` out")
    return crossed(call, as_factors(call, values), sep.string("sep"), lex_order.flag("lex.order"), drop.flag("drop"))


@function("gl")
def gl(
    call: Invocation,
    n: Value,
    k: Value,
    length: Value | None = None,
    labels: Value | None = None,
    ordered: Value = FALSE,
) -> Value:
    count, run = n.whole("n", 1), k.whole("k", 1)
    size = count * run if length is None else length.whole("length")
    call.check_length(float(max(count, run)))
    call.check_length(size)
    names = [str(i + 1) for i in range(count)] if labels is None else _labels(labels, count)
    return coded("factor", np.arange(size) // run % count, names, ordered.flag("ordered"))
