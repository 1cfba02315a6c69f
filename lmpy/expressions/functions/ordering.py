"""Functions that depend on the order of a whole column. A model with one can be fitted, but cannot predict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Sum
from lmpy.data.values import FALSE, NA, TRUE, Value, numeric, text
from lmpy.errors import LmpyError
from lmpy.expressions.coercion import number_kind, sort_keys
from lmpy.expressions.functions.invocation import Invocation
from lmpy.expressions.functions.table import function, variants
from lmpy.validation import one_of


@function("rank")
def rank(call: Invocation, x: Value, na_last: Value = TRUE, ties_method: Value = text(["average"])) -> Value:
    method = one_of("ties.method", ties_method.string("ties.method"), ("average", "first", "last", "min", "max"))
    keys = sort_keys(x)
    if method == "last":
        ranks = pd.Series(keys[::-1]).rank(method="first").to_numpy(copy=True)[::-1]
    else:
        ranks = pd.Series(keys).rank(method=method).to_numpy(copy=True)
    missing = np.isnan(ranks)
    if na_last.missing.all():
        ranks = ranks[~missing]
    elif na_last.is_coded:
        one_of("na.last", na_last.string("na.last"), ["keep"])
    elif na_last.flag("na.last"):
        ranks[missing] = np.arange(len(ranks) - missing.sum(), len(ranks)) + 1
    else:
        ranks += missing.sum()
        ranks[missing] = np.arange(missing.sum()) + 1
    return numeric(ranks, "numeric" if method == "average" else "integer")


def _positions(keys: list[Array], na_last: Value, decreasing: Value) -> Array:
    if len({len(key) for key in keys}) != 1:
        raise LmpyError("argument lengths differ")
    if decreasing.data.size not in (1, len(keys)) or decreasing.missing.any():
        raise LmpyError("'decreasing' must be TRUE or FALSE")
    drops_na = bool(na_last.missing.all())
    na_first = not drops_na and not na_last.flag("na.last")
    columns = []
    for key, falls in zip(keys, np.resize(decreasing.numbers, len(keys)), strict=True):
        columns += [np.isnan(key) != na_first, -key if falls else key]
    order = np.lexsort(columns[::-1])
    return order[~np.isnan(np.array(keys)[:, order]).any(axis=0)] if drops_na else order


def _check_method(method: Value | None, x: Value) -> None:
    if method is not None:
        chosen = one_of("method", method.string("method"), ("auto", "shell", "quick", "radix"))
        if chosen == "radix" and x.kind == "character":
            raise LmpyError('method = "radix" sorts text by code point; use options(collation="C") for that')


@function("order")
def order(
    call: Invocation, *values: Value, na_last: Value = TRUE, decreasing: Value = FALSE, method: Value | None = None
) -> Value:
    for x in values:
        _check_method(method, x)
    return numeric(_positions([sort_keys(x) for x in values], na_last, decreasing) + 1, "integer")


@function("sort")
def sort(
    call: Invocation, x: Value, decreasing: Value = FALSE, na_last: Value = NA, *, method: Value | None = None
) -> Value:
    _check_method(method, x)
    return x.flat.take(_positions([sort_keys(x)], na_last, decreasing))


@function("rev")
def rev(call: Invocation, x: Value) -> Value:
    return x.flat.take(slice(None, None, -1))


@function("unique")
def unique(
    call: Invocation, x: Value, incomparables: Value = FALSE, fromLast: Value = FALSE, nmax: Value | None = None
) -> Value:
    """`nmax` is ignored, as it only sizes R's hash table."""
    if x.width > 1:
        raise LmpyError("unique of a matrix is not supported")
    repeated = pd.Index(x.flat.data).duplicated("last" if fromLast.flag("fromLast") else "first")
    if incomparables.kind != "logical" or incomparables.numbers.any():
        exempt = set(incomparables.strings())
        repeated &= np.array([label not in exempt for label in x.strings()], bool)
    return x.flat.take(np.flatnonzero(~repeated))


@function("cumsum")
def cumsum(call: Invocation, x: Value) -> Value:
    return numeric(Sum.running(x.flat.numbers).value, number_kind(x))


@function("which")
def which(call: Invocation, x: Value, arr_ind: Value = FALSE, useNames: Value = TRUE) -> Value:
    """`useNames` is ignored: it concerns the result's names, which no model uses."""
    if x.kind != "logical":
        raise LmpyError("argument to 'which' is not logical")
    if x.data.ndim == 2 and arr_ind.flag("arr.ind"):
        return Value("integer", np.argwhere(x.data.T == 1)[:, ::-1] + 1.0, columns=("row", "col"))
    return numeric(np.flatnonzero(x.flat.numbers == 1) + 1, "integer")


@variants({"which.min": np.argmin, "which.max": np.argmax})
def which_extreme(find: Callable[[Array], Any], call: Invocation, x: Value) -> Value:
    known = np.flatnonzero(~x.flat.missing)
    return numeric(known[find(x.flat.numbers[known])] + 1 if len(known) else [], "integer")
