"""What a reference grid needs to know of a fit's rows, in a size that does not grow with them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.collation import collated
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.design.frame import Frame, Selection, build_frame
from lmpy.design.spec import Spec, names_used
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.cases import Cases
from lmpy.fitting.request import Request
from lmpy.formula.tree import Call, Name, Node

#: emmeans' name for the `offset` argument, which it treats as one more covariate.
OFFSET_ARGUMENT = ".static.offset."
MOST_CELLS = 10_000
_MOST_BINNED_VALUES = 30
_FIRST_ROWS = 256

#: A "factor" is categorical, or made so as by `factor(x)`; an "indicator" is a number with two values. Both keep
#: their levels. A "covariate" keeps its mean, and so does a "binned" number, with too many values under `cut(x)`.
Role = Literal["factor", "indicator", "covariate", "binned"]


@dataclass(frozen=True, eq=False)
class Predictor:
    role: Role
    #: Its levels in order, or its mean.
    values: Value
    #: The range of a numeric column, which sets the step of its trends.
    span: float = 0.0


@dataclass(frozen=True, eq=False)
class CellCounts:
    """The occupied cells of some columns: a row of level numbers for each, and the sum of its prior weights."""

    names: tuple[str, ...]
    cells: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Predictors:
    #: The data's own columns behind the terms and offsets.
    columns: dict[str, Predictor]
    #: One table of all columns with levels; or, past `MOST_CELLS`, one for each term and each column.
    counts: tuple[CellCounts, ...]


class RawRows(NamedTuple):
    columns: dict[str, Value]
    weights: Array | None


def columns_behind(spec: Spec, nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(name for name in names_used(nodes) if name in spec.learned.columns)


@ieee
def describe_predictors(
    request: Request, spec: Spec, pieces: Chunks[Cases], most_binned: int = _MOST_BINNED_VALUES
) -> Predictors:
    """Two passes over the rows. A model that has no reference grid raises an `LmpyError`."""
    rows = raw_rows(request, spec, pieces)
    most_values: dict[str, int] = {}
    for variable, factor in spec.design.factors.items():
        if factor.levels != ("FALSE", "TRUE") or not _is_condition(variable):
            most_values |= dict.fromkeys(columns_behind(spec, [variable]), max(most_binned, len(factor.levels)))
    looks = rows.reduce(partial(_look, most_values), partial(_merged_looks, most_values))
    columns = {name: _predictor(look, name in most_values) for name, look in looks.items()}
    levels = {name: each.values for name, each in columns.items() if each.role in ("factor", "indicator")}
    groups = [tuple(levels)]
    if math.prod(map(len, levels.values())) > MOST_CELLS:
        terms = [*spec.design.terms.terms, *((offset,) for offset in spec.design.terms.offsets)]
        of_terms = [tuple(name for name in columns_behind(spec, term) if name in levels) for term in terms]
        groups = list(dict.fromkeys([*filter(None, of_terms), *((name,) for name in levels)]))
    return Predictors(columns, rows.reduce(partial(_count, levels, groups), _merged_counts))


def _is_condition(variable: Node) -> bool:
    return not (isinstance(variable, Call) and variable.function in ("factor", "as.factor", "ordered"))


def raw_rows(request: Request, spec: Spec, pieces: Chunks[Cases]) -> Chunks[RawRows]:
    """The data's own columns behind the terms and offsets, on the rows in use."""
    terms, scope, selection = spec.design.terms, request.scope, request.selection
    if isinstance(pieces, InMemory):
        return InMemory(_raw(spec, Evaluator(scope), pieces.piece.frame))
    nodes = [*terms.variables, selection.subset, selection.weights, selection.offset]
    return scope.pieces(names_used(filter(None, nodes))).map(partial(_raw_partition, spec, selection))


def _raw_partition(spec: Spec, selection: Selection, scope: Scope) -> RawRows:
    evaluator = Evaluator(scope, spec.learned)
    return _raw(spec, evaluator, build_frame(evaluator, spec.design.terms.variables, selection))


def _raw(spec: Spec, evaluator: Evaluator, frame: Frame) -> RawRows:
    terms = spec.design.terms
    predictors = {*terms.predictors, *terms.offsets}
    names = columns_behind(spec, [variable for variable in terms.variables if variable in predictors])
    columns = columns_in_use(evaluator, frame, names)
    if spec.offset is not None:
        columns[OFFSET_ARGUMENT] = frame[spec.offset].flat
    weights, response = frame.weights, frame[terms.variables[0]]
    if response.width == 2:  # Successes and failures: a row counts as its trials.
        weights = response.numbers.sum(axis=1) * (1 if weights is None else weights)
    return RawRows(columns, weights)


def columns_in_use(evaluator: Evaluator, frame: Frame, names: Sequence[str]) -> dict[str, Value]:
    """Columns of the data as they were given, on the frame's rows in use."""
    columns = {}
    for name in names:
        value = frame.values[Name(name)] if Name(name) in frame.values else evaluator.value(Name(name))
        if len(value) != len(frame.all_labels):
            raise LmpyError(f"the model does not have one row for each value of '{name}'; make its terms columns")
        value = value.flat if value.width == 1 else value
        columns[name] = value if frame.used is None else value.take(frame.used)
    return columns


class _Look(NamedTuple):
    like: Value
    #: The labels or numbers that occur; None if there are too many to keep.
    distinct: frozenset[str | float] | None
    sums: Array
    rows: int
    low: float
    high: float


def _look(most_values: Mapping[str, int], rows: RawRows) -> dict[str, _Look]:
    looks = {}
    for name, value in rows.columns.items():
        missing = value.missing_rows
        data = value.data[~missing] if missing.any() else value.data
        distinct, sums = None, np.zeros(1)
        low, high = (float(data.min()), float(data.max())) if data.size else (np.inf, -np.inf)
        if value.is_coded:
            distinct = frozenset(value.levels[code] for code in np.flatnonzero(np.bincount(data)).tolist())
        else:
            sums, most = data.sum(axis=0, keepdims=True, dtype=np.longdouble), most_values.get(name, 2)
            if data.ndim == 1 and len(pd.unique(data[:_FIRST_ROWS])) <= most and len(seen := pd.unique(data)) <= most:
                distinct = frozenset(seen.tolist())
        looks[name] = _Look(replace(value, data=value.data[:0].copy()), distinct, sums, len(data), low, high)
    return looks


def _merged_looks(
    most_values: Mapping[str, int], first: dict[str, _Look], second: dict[str, _Look]
) -> dict[str, _Look]:
    def merged(name: str, a: _Look, b: _Look) -> _Look:
        distinct = None if a.distinct is None or b.distinct is None else a.distinct | b.distinct
        if distinct is not None and not a.like.is_coded and len(distinct) > most_values.get(name, 2):
            distinct = None
        like = a.like if a.rows else b.like
        return _Look(like, distinct, a.sums + b.sums, a.rows + b.rows, min(a.low, b.low), max(a.high, b.high))

    return {name: merged(name, look, second[name]) for name, look in first.items()}


def _predictor(look: _Look, in_factor: bool) -> Predictor:
    like, span = look.like, look.high - look.low
    if look.distinct is None:
        mean = (look.sums / look.rows).astype(float)
        kind = "numeric" if like.kind == "integer" else like.kind
        return Predictor("binned" if in_factor else "covariate", replace(like, kind=kind, data=mean), span)
    if not like.is_coded:
        role: Role = "factor" if in_factor or like.kind == "logical" else "indicator"
        return Predictor(role, replace(like, data=np.array(sorted(look.distinct))), span)
    labels = {str(label) for label in look.distinct}
    levels = [level for level in like.levels if level in labels] if like.kind == "factor" else collated(labels)
    return Predictor("factor", replace(like, data=np.arange(len(levels)), levels=tuple(levels), contrast=None))


def level_numbers(value: Value, levels: Value) -> Array:
    """Where each of the values stands among the levels; -1 if nowhere."""
    if levels.is_coded:
        return value.recoded([levels.levels[code] for code in levels.data.tolist()])
    order = np.argsort(levels.data)
    places = order[np.minimum(np.searchsorted(levels.data[order], value.data), len(levels) - 1)]
    return np.where(levels.data[places] == value.data, places, -1)


def _count(levels: Mapping[str, Value], groups: Sequence[tuple[str, ...]], rows: RawRows) -> tuple[CellCounts, ...]:
    numbers = {name: level_numbers(rows.columns[name], own) for name, own in levels.items()}
    return tuple(tallied(group, [numbers[name] for name in group], rows.weights) for group in groups if group)


def tallied(names: tuple[str, ...], numbers: Sequence[Array], weights: Array | None) -> CellCounts:
    """Add up the weights of the rows that agree in all these level numbers. Rows with a -1 count nowhere."""
    keys, rows = cell_keys(numbers)
    cells = np.column_stack([own[rows] for own in numbers])
    whole = (cells >= 0).all(axis=1)
    return CellCounts(names, cells[whole], np.bincount(keys, weights).astype(float)[whole])


def cell_keys(numbers: Sequence[Array]) -> tuple[Array, Array]:
    """Number the combinations that occur, the first column changing fastest. Gives each row's, and a row of each."""
    keys, count = np.zeros(len(numbers[0]), np.int64), 1
    for own in numbers:
        if count > len(keys):
            distinct, keys = np.unique(keys, return_inverse=True)
            count = len(distinct)
        keys, count = keys + count * (own.astype(np.int64) + 1), count * (int(own.max(initial=0)) + 2)
    if count > MOST_CELLS + len(keys):
        _, rows, keys = np.unique(keys, return_index=True, return_inverse=True)
        return keys, rows
    rows = np.full(count, -1)
    rows[keys] = np.arange(len(keys))
    return (np.cumsum(rows >= 0) - 1)[keys], rows[rows >= 0]


def _merged_counts(first: tuple[CellCounts, ...], second: tuple[CellCounts, ...]) -> tuple[CellCounts, ...]:
    return tuple(
        tallied(a.names, list(np.vstack([a.cells, b.cells]).T), np.concatenate([a.weights, b.weights]))
        for a, b in zip(first, second, strict=True)
    )
