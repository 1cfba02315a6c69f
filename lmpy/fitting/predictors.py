"""What a reference grid needs to know of a fit's rows, in a size that does not grow with them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, InMemory, Sum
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

#: A "factor" is categorical, or made so as by `factor(x)`; an "indicator" is a number with two values, or one
#: that the user keeps. Both keep their levels. A "covariate" keeps its mean, and so does a "binned" number,
#: with too many values under `cut(x)`.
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
    #: One table of all columns with levels. Past `MOST_CELLS` there is one for each term and each column instead,
    #: together with the columns that those are nested in.
    counts: tuple[CellCounts, ...]


class RawRows(NamedTuple):
    """Columns of the data as they were given, on the rows that a fit uses."""

    columns: dict[str, Value]
    #: The prior weights. A row with a matrix of counts as its response weighs as much as its trials.
    weights: Array | None
    frame: Frame


def columns_behind(spec: Spec, nodes: Sequence[Node]) -> tuple[str, ...]:
    """The columns of the data that some of the model's expressions are computed from."""
    return tuple(name for name in names_used(nodes) if name in spec.learned.columns)


@ieee
def describe_predictors(
    request: Request,
    spec: Spec,
    pieces: Chunks[Cases],
    most_binned: int = _MOST_BINNED_VALUES,
    most_kept: Mapping[str, int] | None = None,
) -> Predictors:
    """A few passes over the rows. A model that has no reference grid raises an `LmpyError`.

    `most_kept` says how many values a covariate may have and still keep them as levels, where that is not two.
    """
    rows = raw_rows(request, spec, pieces)
    most_values: dict[str, int] = {}
    for variable, factor in spec.design.factors.items():
        if factor.levels != ("FALSE", "TRUE") or is_conversion_to_factor(variable):
            most_values |= dict.fromkeys(columns_behind(spec, [variable]), max(most_binned, len(factor.levels)))
    summaries = _summaries(rows, {**(most_kept or {}), **most_values})
    columns = {name: _predictor(summary, name in most_values) for name, summary in summaries.items()}
    levels = {name: each.values for name, each in columns.items() if each.role in ("factor", "indicator")}
    is_small = math.prod(map(len, levels.values())) <= MOST_CELLS
    tables = [tuple(levels)] if is_small else _partial_tables(spec, levels, rows)
    return Predictors(columns, rows.reduce(partial(_count, levels, tables), _merged_counts))


def is_conversion_to_factor(variable: Node) -> bool:
    return isinstance(variable, Call) and variable.function in ("factor", "as.factor", "ordered", "as.ordered", "C")


def distinct_values(rows: Chunks[RawRows], names: Sequence[str], most: int) -> dict[str, Value]:
    """The values that occur in each named column, in order. A column with more than `most` numbers is left out."""
    summaries = _summaries(rows.map(partial(_only, names)), dict.fromkeys(names, most))
    return {name: _predictor(own, True).values for name, own in summaries.items() if own.distinct is not None}


def _only(names: Sequence[str], rows: RawRows) -> RawRows:
    return rows._replace(columns={name: rows.columns[name] for name in names})


def raw_rows(
    request: Request, spec: Spec, pieces: Chunks[Cases], names: Sequence[str] | None = None
) -> Chunks[RawRows]:
    """The named columns of the data; by default, those behind the terms and offsets, and the `offset` argument."""
    has_trials = request.signature.takes_counts
    if isinstance(pieces, InMemory):
        return InMemory(_raw(spec, names, has_trials, Evaluator(request.scope), pieces.piece.frame))
    selection = request.selection
    nodes = [*spec.design.terms.variables, selection.subset, selection.weights, selection.offset]
    partitions = request.scope.pieces([*names_used(filter(None, nodes)), *(names or ())])
    return partitions.map(partial(_raw_partition, spec, names, has_trials, selection))


def _raw_partition(
    spec: Spec, names: Sequence[str] | None, has_trials: bool, selection: Selection, scope: Scope
) -> RawRows:
    evaluator = Evaluator(scope, spec.learned)
    return _raw(spec, names, has_trials, evaluator, build_frame(evaluator, spec.design.terms.variables, selection))


def _raw(spec: Spec, names: Sequence[str] | None, has_trials: bool, evaluator: Evaluator, frame: Frame) -> RawRows:
    terms = spec.design.terms
    predictors = {*terms.predictors, *terms.offsets}
    in_formula = columns_behind(spec, [variable for variable in terms.variables if variable in predictors])
    wanted = in_formula if names is None else names
    columns = columns_in_use(evaluator, frame, [name for name in wanted if name in spec.learned.columns])
    if others := [name for name in wanted if name not in columns]:  # The fit has learned nothing of these.
        columns |= columns_in_use(Evaluator(evaluator.scope), frame, others)
    if names is None and spec.offset is not None:
        columns[OFFSET_ARGUMENT] = frame[spec.offset].flat
    weights = frame.weights
    if has_trials and (response := frame[terms.variables[0]]).width > 1:
        weights = response.numbers.sum(axis=1) * (1 if weights is None else weights)
    return RawRows(columns, weights, frame)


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


class _Summary(NamedTuple):
    """Of one column, in one piece of the data or in several."""

    #: The column's type, with no rows.
    like: Value
    #: The labels or numbers that occur; None if there are too many to keep.
    distinct: frozenset[str | float] | None
    sums: Sum
    rows: int
    low: float
    high: float


def _summaries(rows: Chunks[RawRows], most_values: Mapping[str, int]) -> dict[str, _Summary]:
    """`most_values` says how many distinct numbers to keep of a column, where that is more than two."""
    return rows.reduce(partial(_summarised, most_values), partial(_merged_summaries, most_values))


def _summarised(most_values: Mapping[str, int], rows: RawRows) -> dict[str, _Summary]:
    return {name: _summary(value, most_values.get(name, 2)) for name, value in rows.columns.items()}


def _summary(value: Value, most: int) -> _Summary:
    missing = value.missing_rows
    data = value.data[~missing] if missing.any() else value.data
    like = replace(value, data=value.data[:0].copy())
    low, high = (float(data.min()), float(data.max())) if data.size else (np.inf, -np.inf)
    if value.is_coded:
        labels = frozenset(value.levels[code] for code in np.flatnonzero(np.bincount(data)).tolist())
        return _Summary(like, labels, Sum.of(np.zeros(0)), len(data), low, high)
    has_few = data.ndim == 1 and len(pd.unique(data[:_FIRST_ROWS])) <= most and len(seen := pd.unique(data)) <= most
    return _Summary(like, frozenset(seen.tolist()) if has_few else None, Sum.of(data), len(data), low, high)


def _merged_summaries(
    most_values: Mapping[str, int], first: dict[str, _Summary], second: dict[str, _Summary]
) -> dict[str, _Summary]:
    def merged(name: str, a: _Summary, b: _Summary) -> _Summary:
        distinct = None if a.distinct is None or b.distinct is None else a.distinct | b.distinct
        if distinct is not None and not a.like.is_coded and len(distinct) > most_values.get(name, 2):
            distinct = None
        like = a.like if a.rows else b.like
        return _Summary(like, distinct, a.sums + b.sums, a.rows + b.rows, min(a.low, b.low), max(a.high, b.high))

    return {name: merged(name, summary, second[name]) for name, summary in first.items()}


def _predictor(summary: _Summary, in_factor: bool) -> Predictor:
    like = summary.like
    span = summary.high - summary.low
    if summary.distinct is None:
        mean = summary.sums.divided_by(summary.rows)[None]
        kind = "numeric" if like.kind == "integer" else like.kind
        return Predictor("binned" if in_factor else "covariate", replace(like, kind=kind, data=mean), span)
    if not like.is_coded:
        role: Role = "factor" if in_factor or like.kind == "logical" else "indicator"
        return Predictor(role, replace(like, data=np.array(sorted(summary.distinct))), span)
    labels = {str(label) for label in summary.distinct}
    levels = [level for level in like.levels if level in labels] if like.kind == "factor" else collated(labels)
    return Predictor("factor", replace(like, data=np.arange(len(levels)), levels=tuple(levels), contrast=None))


def level_numbers(value: Value, levels: Value) -> Array:
    """Where each of the values stands among the levels; -1 if nowhere."""
    if levels.is_coded:
        return value.recoded([levels.levels[code] for code in levels.data.tolist()])
    order = np.argsort(levels.data)
    places = order[np.minimum(np.searchsorted(levels.data[order], value.data), len(levels) - 1)]
    return np.where(levels.data[places] == value.data, places, -1)


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether each of the first level numbers goes with only one of the second."""
    home = np.zeros(inner.max(initial=0) + 2, np.intp)
    home[inner] = outer
    return bool((home[inner] == outer).all())


def _partial_tables(spec: Spec, levels: Mapping[str, Value], rows: Chunks[RawRows]) -> list[tuple[str, ...]]:
    """Which columns to count jointly, when they cross into too many cells to count them all."""
    nests = rows.reduce(partial(_nests, levels), _merged_nests)
    terms = [*spec.design.terms.terms, *((offset,) for offset in spec.design.terms.offsets)]
    of_terms = [[name for name in columns_behind(spec, term) if name in levels] for term in terms]
    tables = []
    for names in [*filter(None, of_terms), *([name] for name in levels)]:
        outers = [outer for inner, outer in nests if inner in names]
        tables.append(tuple(dict.fromkeys([*names, *outers])))
    return list(dict.fromkeys(tables))


def _nests(levels: Mapping[str, Value], rows: RawRows) -> dict[tuple[str, str], CellCounts]:
    """The cells of each column and another that it is nested in. The first rows rule out most pairs."""
    numbers = {name: level_numbers(rows.columns[name], own) for name, own in levels.items()}
    return {
        (inner, outer): tallied((inner, outer), [numbers[inner], numbers[outer]], None)
        for inner, outer in itertools.permutations(levels, 2)
        if is_nested(numbers[inner][:_FIRST_ROWS], numbers[outer][:_FIRST_ROWS])
        and is_nested(numbers[inner], numbers[outer])
    }


def _merged_nests(
    first: dict[tuple[str, str], CellCounts], second: dict[tuple[str, str], CellCounts]
) -> dict[tuple[str, str], CellCounts]:
    tables = {pair: _merged_table(table, second[pair]) for pair, table in first.items() if pair in second}
    return {pair: table for pair, table in tables.items() if is_nested(*table.cells.T)}


def _count(levels: Mapping[str, Value], tables: Sequence[tuple[str, ...]], rows: RawRows) -> tuple[CellCounts, ...]:
    numbers = {name: level_numbers(rows.columns[name], own) for name, own in levels.items()}
    return tuple(tallied(names, [numbers[name] for name in names], rows.weights) for names in tables if names)


def tallied(names: tuple[str, ...], numbers: Sequence[Array], weights: Array | None) -> CellCounts:
    """Add up the weights of the rows that agree in all these level numbers. Rows with a -1 count nowhere."""
    keys, rows = cell_keys(numbers)
    cells = np.column_stack([own[rows] for own in numbers])
    whole = (cells >= 0).all(axis=1)
    return CellCounts(names, cells[whole], np.bincount(keys, weights).astype(float)[whole])


def cell_keys(numbers: Sequence[Array]) -> tuple[Array, Array]:
    """Number the combinations that occur, the first column changing fastest. Gives each row's, and a row of each."""
    keys = np.zeros(len(numbers[0]), np.int64)
    count = 1
    for own in numbers:
        if count > len(keys):
            distinct, keys = np.unique(keys, return_inverse=True)
            count = len(distinct)
        keys = keys + count * (own.astype(np.int64) + 1)
        count *= int(own.max(initial=0)) + 2
    if count > MOST_CELLS + len(keys):
        _, rows, keys = np.unique(keys, return_index=True, return_inverse=True)
        return keys, rows
    rows = np.full(count, -1)
    rows[keys] = np.arange(len(keys))
    return (np.cumsum(rows >= 0) - 1)[keys], rows[rows >= 0]


def _merged_counts(first: tuple[CellCounts, ...], second: tuple[CellCounts, ...]) -> tuple[CellCounts, ...]:
    return tuple(itertools.starmap(_merged_table, zip(first, second, strict=True)))


def _merged_table(first: CellCounts, second: CellCounts) -> CellCounts:
    cells = np.vstack([first.cells, second.cells])
    return tallied(first.names, list(cells.T), np.concatenate([first.weights, second.weights]))
