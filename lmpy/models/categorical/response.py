"""A response in categories: from what the user wrote to a category, or counts of them, in each row."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmpy.arrays import Array, as_rows, ieee
from lmpy.data.chunks import Chunks
from lmpy.data.collation import collated
from lmpy.data.labels import check_text
from lmpy.data.values import Value
from lmpy.design.coding import Design
from lmpy.design.frame import Frame, Frames
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.problem import Problem, check_contrasts, frames_for, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Formula, Terms
from lmpy.formula.tree import Node
from lmpy.settings import Options, current, in_force


@dataclass(frozen=True, eq=False)
class CategoryCases(Cases):
    """One piece of the data: its rows of the design, and what was seen in each. It has no single residual a row."""

    #: Each row's category, numbered from 0. For a matrix of counts, a row of counts for each category instead.
    outcome: Array

    @property
    def response(self) -> Array:
        """One number for each row, which only serves to tell whether two fits have the same response."""
        if self.outcome.ndim == 1:
            return self.outcome.astype(float)
        return np.asarray((self.outcome * np.cos(np.arange(len(self.outcome)))[:, None]).sum(axis=0))

    @property
    def weights(self) -> Array:
        """How many cases each row stands for: its weight, times its total if it holds counts."""
        return np.ones(len(self.frame)) if self.rows.weights is None else self.rows.weights


def shares_of(outcome: Array, categories: int) -> Array:
    """The share of each row's cases that fell in each category, with the categories down and the rows across."""
    if outcome.ndim == 1:
        return (outcome == np.arange(categories)[:, None]).astype(float)
    totals = outcome.sum(axis=0)
    return outcome / np.where(totals > 0, totals, 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """All the data of a model of categories."""

    problem: Problem
    pieces: Chunks[CategoryCases]
    #: The weighted number of cases in each category that has any, in the categories' order.
    totals: dict[str, float]
    #: The levels or columns of the response that have no cases, and are left out.
    empty: list[str]
    has_counts: bool
    #: How many columns the widest offset has; 0 without any.
    offset_columns: int
    #: The triangle of the design, weighted by the cases in each row.
    triangle: Array


@ieee
def prepare_sample(request: Request, terms: Terms | None, ordered: bool) -> Sample:
    """Evaluate the rows under the request's own terms, unless others are given."""
    with in_force(request.options):
        used = terms or request.terms()
        # The cutpoints of an ordered response are its intercepts, whatever the formula says.
        used = replace(used, intercept=True) if ordered and not used.intercept else used
        frames = frames_for(request, used)
        response = used.variables[0]
        value = frames.template.values[response]
        _check_response(response, value, ordered)
        problem = _design_problem(request, used, frames, ordered)
        if terms is None:
            check_contrasts(request.contrasts, frames.template)
        found = frames.pieces.reduce(partial(_category_totals, response, request.options), _added)
        labels = _in_order(response, value, found)
    totals = {label: found[label] for label in labels if found.get(label)}
    if len(totals) < 2:
        held = f"is always {next(iter(totals))!r}" if totals else "has no cases"
        raise LmpyError(
            f"need two or more classes to fit a {request.function} model: in the rows used, "
            f"'{column_label(response)}' {held}"
        )
    offsets = _offset_nodes(used, frames.template)
    for offset in [] if ordered else offsets:
        _check_offset_width(offset, frames.template.values[offset], len(totals))
    design = replace(problem.design, terms=used)
    pieces = problem.rows.map(partial(_cases, design, tuple(totals), request.options))
    triangle = replace(problem, rows=pieces.map(_rows_of)).triangle()
    empty = [label for label in labels if label not in totals]
    offset_columns = max((frames.template.values[offset].width for offset in offsets), default=0)
    return Sample(replace(problem, design=design), pieces, totals, empty, value.width > 1, offset_columns, triangle)


def offsets_of(rows: Rows) -> Array | None:
    """The sum of the model's offsets: one row of numbers, or a row for each category. None if it has none."""
    parts = [as_rows(rows.frame[node].numbers) for node in _offset_nodes(rows.design.terms, rows.frame)]
    if len({len(part) for part in parts}) > 1:
        # With two categories, a vector is an offset of the second.
        parts = [part if len(part) > 1 else np.vstack([np.zeros_like(part), part]) for part in parts]
    return sum(parts[1:], parts[0]) if parts else None


def _offset_nodes(terms: Terms, frame: Frame) -> list[Node]:
    return list(filter(None, [*terms.offsets, frame.selection.offset]))


def _design_problem(request: Request, terms: Terms, frames: Frames, ordered: bool) -> Problem:
    """Prepare the design alone, as neither the response nor a matrix of offsets suits least squares."""
    response = terms.variables[0]
    if (response,) in terms.terms:
        raise LmpyError(f"the response appeared on the right-hand side: take '{column_label(response)}' out of it")
    matrices = [] if ordered else [node for node in terms.offsets if frames.template.values[node].width > 1]
    variables = tuple(node for node in terms.variables if node not in matrices)
    return prepare(request, replace(terms, formula=Formula(None, terms.formula.right), variables=variables), frames)


def _rows_of(cases: CategoryCases) -> Rows:
    return cases.rows


def _check_response(response: Node, value: Value, ordered: bool) -> None:
    name = column_label(response)
    if value.width == 0:
        raise LmpyError(f"the response '{name}' has no columns")
    if value.width > 1 and (ordered or value.is_coded):
        advice = "give a row for each category, with its count as `weights`" if ordered else "counts are numbers"
        raise LmpyError(f"response must be a factor, and '{name}' has {value.width} columns: {advice}")
    if not ordered or value.kind == "factor":
        return
    code = deparse(response)
    if value.kind == "character":
        raise LmpyError(
            f"response must be a factor: '{name}' is text, and the alphabet is not the order of its categories. "
            f'List them from the lowest, as in factor({code}, levels = c("low", "medium", "high"))'
        )
    raise LmpyError(f"response must be a factor: write factor({code}) to take the values of '{name}' as categories")


def _check_offset_width(offset: Node, value: Value, categories: int) -> None:
    if value.width != categories and not (value.width == 1 and categories == 2):
        raise LmpyError(
            f"ncol(offset) is wrong: the response has {categories} categories with cases, so "
            f"'{column_label(offset)}' needs a column for each, as in offset(cbind(0, a, b))"
        )


def _column_labels(value: Value) -> list[str]:
    """A column without a name of its own is known by its number."""
    names = value.columns or ("",) * value.width
    return [name if name and names.count(name) == 1 else str(j) for j, name in enumerate(names, start=1)]


def _category_totals(response: Node, options: Options, frame: Frame) -> dict[str, float]:
    value = frame[response]
    if value.width > 1:
        counts = value.numbers
        if (impossible := ~((counts >= 0) & (counts < np.inf)).all(axis=1)).any():
            row = frame.row_label(int(impossible.argmax()))
            raise LmpyError(f"'{column_label(response)}' has a negative or infinite count in row {row}")
        weighted = counts if frame.weights is None else counts * frame.weights[:, None]
        return dict(zip(_column_labels(value), weighted.sum(axis=0).tolist(), strict=True))
    value = _labelled(value, options)
    sums = np.bincount(value.data, frame.weights, len(value.levels)).astype(float)
    occurs = np.bincount(value.data, minlength=len(value.levels)) > 0
    return {value.levels[code]: float(sums[code]) for code in np.flatnonzero(occurs).tolist()}


def _added(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    totals = Counter(first)
    totals.update(second)
    return dict(totals)


def _in_order(response: Node, value: Value, found: dict[str, float]) -> list[str]:
    """The categories as R's `factor` would order them."""
    if len(found) > current().max_columns:
        raise LmpyError(
            f"the response '{column_label(response)}' has {len(found):,} categories, and the limit is "
            f"{current().max_columns:,}. A measurement is for lm(); or group it with cut()"
        )
    if value.width > 1:
        return _column_labels(value)
    if value.kind == "factor":
        return list(value.levels)
    if value.is_number:
        return sorted(found, key=float)
    check_text(response, value, {label: int(np.ceil(total)) for label, total in found.items()})
    return collated(found)


@ieee
def _cases(design: Design, categories: tuple[str, ...], options: Options, rows: Rows) -> CategoryCases:
    value = rows.frame[design.terms.variables[0]]
    rows = replace(rows, design=design)
    if value.width > 1:
        outcome = value.numbers.T[np.isin(_column_labels(value), categories)]
        totals = outcome.sum(axis=0)
        rows = replace(rows, weights=totals if rows.weights is None else rows.weights * totals)
    else:
        # A category that was left out occurs only in rows of no weight, where it does not matter.
        outcome = np.maximum(_labelled(value, options).recoded(categories), 0).astype(np.intp)
    offsets = offsets_of(rows)
    if offsets is not None and (infinite := np.isinf(offsets).any(axis=0)).any():
        raise LmpyError(
            f"NA/NaN/Inf in the offset: it is infinite in row {rows.frame.row_label(int(infinite.argmax()))}"
        )
    return CategoryCases(rows, np.empty(0), 0, outcome)


def _labelled(value: Value, options: Options) -> Value:
    """The response as labels. Numbers are spelled as at the time of the fit, wherever a partition is computed."""
    with in_force(options):
        return value.flat if value.is_coded else value.as_text()
