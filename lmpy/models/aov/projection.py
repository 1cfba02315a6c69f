"""Project rows on the strata of an `Error()` term, without ever making a column for each subject."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.data.labels import check_text, is_number
from lmpy.design.coding import INTERCEPT, code_terms
from lmpy.design.frame import Frame
from lmpy.design.survey import survey
from lmpy.errors import LmpyError
from lmpy.fitting.predictors import cell_keys
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term, Terms, term_label
from lmpy.formula.tree import Node
from lmpy.linalg.triangle import column_norms
from lmpy.settings import current


class Layer(NamedTuple):
    """What one error term adds to those before it."""

    name: str
    #: None for what is left within all the terms.
    term: Term | None
    df: int
    #: The part of the matrix that lies in the layer, with all its rows.
    rows: Array
    #: Whether the term's occupied cells all hold as many rows.
    balanced: bool


class _Span(NamedTuple):
    """The columns of a term: the `slopes` within each of its cells."""

    term: Term
    factors: frozenset[Node]
    cells: Array
    cell_count: int
    slopes: Array

    def contains(self, other: _Span) -> bool:
        return other.factors <= self.factors and set(self.term) - self.factors == set(other.term) - other.factors


class _Basis(NamedTuple):
    """Orthonormal directions within some groups of one size: group by row, and group by row by direction."""

    rows: Array
    directions: Array


def cells_of(frame: Frame, factors: Iterable[Node]) -> Array:
    """Number the occupied combinations of the factors' levels, from 0."""
    codes = [frame[factor].data for factor in factors]
    return cell_keys(codes)[0] if codes else np.zeros(len(frame), np.int64)


def column_count(terms: Terms, frame: Frame) -> int:
    """How many columns R's design of the error terms has. It refuses variables that can make none."""
    labels, levels = survey(terms, frame).labels, {}
    for variable in terms.predictors:
        value = frame.values[variable]
        if value.is_coded and not all(map(is_number, labels[variable])):  # Subjects are often numbered in text.
            check_text(variable, value, labels[variable])
        if value.is_categorical:
            levels[variable] = len(labels[variable]) if value.is_coded else 2
            if levels[variable] < 2:
                raise LmpyError(
                    "contrasts can be applied only to factors with 2 or more levels: "
                    f"in the rows used, '{column_label(variable)}' is always {next(iter(labels[variable]))!r}"
                )
    return terms.intercept + sum(
        math.prod(frame.values[each].width for each in term if each not in levels)
        * math.prod(levels[each] - contrasted for each, contrasted in crossing)
        for term, crossing in zip(terms.terms, code_terms(terms, levels), strict=True)
    )


def layers_of(terms: Terms, frame: Frame, matrix: Array, tol: float) -> Iterator[Layer]:
    """Split `matrix` among the error terms, in their order, and what is left within them."""
    spans: list[_Span] = []
    rank = 0
    for term in [(), *terms.terms] if terms.intercept else terms.terms:
        span = _span_of(term, frame)
        spans = [*(each for each in spans if not span.contains(each)), span]
        bases, reached = _orthonormal(spans, tol)
        if reached > rank:
            left = _without(bases, matrix) if reached < len(matrix) else np.zeros_like(matrix)
            sizes = np.bincount(span.cells)
            yield Layer(term_label(term) or INTERCEPT, term, reached - rank, matrix - left, sizes.min() == sizes.max())
            matrix, rank = left, reached
    if rank < len(matrix):
        yield Layer("Within", None, len(matrix) - rank, matrix, True)


def _span_of(term: Term, frame: Frame) -> _Span:
    factors = [variable for variable in term if frame.values[variable].is_categorical]
    slopes = np.ones((len(frame), 1))
    for variable in term:
        if variable not in factors:
            slopes = (slopes[:, :, None] * frame[variable].numbers.reshape(len(frame), 1, -1)).reshape(len(frame), -1)
    cells = cells_of(frame, factors)
    return _Span(term, frozenset(factors), cells, int(cells.max()) + 1, slopes)


def _orthonormal(spans: Sequence[_Span], tol: float) -> tuple[list[_Basis], int]:
    """A basis of all the spans' columns, and their rank.

    The span with most cells comes first. Each later one is taken within the smallest groups of rows that no cell so
    far crosses. Those groups are orthogonal, so they can all share the same few columns.
    """
    bases: list[_Basis] = []
    rank, groups = 0, None
    for span in sorted(spans, key=lambda span: -span.cell_count):
        if groups is None:
            groups, columns = span.cells, span.slopes
        else:
            groups, columns = _shared_columns(groups, span)
        left = _without(bases, columns)
        for rows in _by_size(groups):
            lengths = column_norms(columns[rows].transpose(1, 0, 2).reshape(rows.shape[1], -1))
            scaled = left[rows] / np.where(lengths > 0, lengths, 1).reshape(len(rows), 1, -1)
            directions, sizes = _directions(scaled)
            bases.append(_Basis(rows, np.where(sizes[:, None] > tol, directions, 0)))
            rank += int(np.count_nonzero(sizes > tol))
    return bases, rank


def _directions(stack: Array) -> tuple[Array, Array]:
    """The left singular vectors and the singular values of each matrix."""
    if stack.shape[2] == 1:
        sizes = np.sqrt(np.einsum("gij,gij->gj", stack, stack))
        return stack / np.where(sizes > 0, sizes, 1)[:, None], sizes
    directions, sizes, _ = np.linalg.svd(stack, full_matrices=False)
    return directions, sizes


def _shared_columns(groups: Array, span: _Span) -> tuple[Array, Array]:
    """Join the groups that a cell links, and give the span's columns with its cells numbered within each group."""
    from scipy.sparse import coo_array, csgraph

    size = span.cell_count + int(groups.max()) + 1
    links = coo_array((np.ones(len(groups)), (span.cells, span.cell_count + groups)), (size, size))
    owners = csgraph.connected_components(links, directed=False)[1][: span.cell_count]
    order = np.argsort(owners, kind="stable")
    places = np.empty(span.cell_count, np.intp)
    places[order] = np.arange(span.cell_count) - np.searchsorted(owners[order], owners[order])
    width, most = int(places.max()) + 1, current().max_columns
    if width * span.slopes.shape[1] > most:
        raise LmpyError(
            f"'{term_label(span.term)}' in Error() crosses another large factor, which takes more than the limit of "
            f"{most:,} columns. Nest it, or raise the limit with options(max_columns=...)"
        )
    columns = np.zeros((len(groups), width, span.slopes.shape[1]))
    columns[np.arange(len(groups)), places[span.cells]] = span.slopes
    return owners[span.cells], columns.reshape(len(groups), -1)


def _by_size(groups: Array) -> Iterator[Array]:
    """The rows of all the groups of each size, as a matrix of groups by rows."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    for size in set(sizes.tolist()):
        yield order[starts[sizes == size, None] + np.arange(size)]


def _without(bases: Iterable[_Basis], matrix: Array) -> Array:
    left = np.array(matrix, order="C")
    for rows, directions in bases:
        own = left[rows]
        left[rows] = own - directions @ (directions.transpose(0, 2, 1) @ own)
    return left
