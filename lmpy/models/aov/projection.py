"""Project a fit's columns on the strata of an `Error()` term.

Each stratum is the space that one error term adds to the terms before it. Its basis is sparse, so the memory does not
grow with rows times subjects. The design is read in blocks, and is held whole only if it is ill-conditioned.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.labels import check_text, is_number
from lmpy.design.coding import INTERCEPT, code_terms
from lmpy.design.frame import Frame
from lmpy.design.survey import survey
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.predictors import cell_keys
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term, Terms, term_label
from lmpy.formula.tree import Node
from lmpy.linalg.products import cross_products, times
from lmpy.linalg.solve import norm, solve_triangle
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.settings import current

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A difference of cross products squares the condition number, so up to this it loses at most six digits of sixteen.
_WELL_CONDITIONED = 1000


@dataclass(frozen=True)
class _Basis:
    """Orthonormal columns, in parts. A part is sparse if each of its columns lies within one of several units."""

    parts: tuple[csr_array | Array, ...] = ()

    @property
    def rank(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def coordinates(self, values: Array) -> Array:
        return np.concatenate([values[:0], *(part.T @ values for part in self.parts)])

    def project(self, values: Array) -> Array:
        projection = np.zeros(values.shape)
        for part in self.parts:
            projection += part @ (part.T @ values)
        return projection

    def converted(self, other: _Basis, coordinates: Array) -> Array:
        """Project vectors that have these `coordinates` in the `other` basis, and return their coordinates in this.

        The vectors themselves, which have an entry for each row, are never formed.
        """
        totals = [np.zeros((part.shape[1], coordinates.shape[1])) for part in self.parts]
        start = 0
        for their_part in other.parts:
            end = start + their_part.shape[1]
            for total, part in zip(totals, self.parts, strict=True):
                total += (their_part.T @ part).T @ coordinates[start:end]
            start = end
        return np.vstack(totals)


class ErrorSpace(NamedTuple):
    """The directions that one error term adds to those of the terms before it."""

    name: str
    #: None for what is left within all the terms.
    term: Term | None
    df: int
    #: Whether the term's occupied cells all hold as many rows.
    balanced: bool
    #: An orthonormal basis of the earlier terms' columns.
    earlier: _Basis
    #: The same with this term's columns. None in the last stratum, where they span everything.
    basis: _Basis | None

    def project(self, values: Array) -> Array:
        """The part of each column of `values` that lies in this stratum."""
        left = values - self.earlier.project(values)
        return left if self.basis is None else self.basis.project(left)


class _Span(NamedTuple):
    """The columns of an error term: within each of its cells, the `slopes`, which are ones if it has only factors."""

    term: Term
    factors: frozenset[Node]
    cells: Array
    cell_count: int
    slopes: Array

    def contains(self, other: _Span) -> bool:
        return other.factors <= self.factors and set(self.term) - self.factors == set(other.term) - other.factors


def cells_of(frame: Frame, factors: Iterable[Node]) -> Array:
    """Number the occupied combinations of the factors' levels, from 0."""
    codes = [frame[factor].data for factor in factors]
    return cell_keys(codes)[0] if codes else np.zeros(len(frame), np.int64)


def column_count(terms: Terms, frame: Frame) -> int:
    """Count the columns of R's design matrix for the error terms, and refuse a factor of one level."""
    labels = survey(terms, frame).labels
    levels = {}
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


def error_spaces(terms: Terms, frame: Frame, tol: float) -> list[ErrorSpace]:
    """Return the strata of the error terms in their order, and last the stratum within them all."""
    spaces: list[ErrorSpace] = []
    spans: list[_Span] = []
    earlier = _Basis()
    for term in [(), *terms.terms] if terms.intercept else terms.terms:
        span = _span_of(term, frame)
        spans = [*(each for each in spans if not span.contains(each)), span]
        basis = _orthonormal_basis(spans, tol)
        df = basis.rank - earlier.rank
        if df > 0:
            name = term_label(term) or INTERCEPT
            balanced = not np.ptp(np.bincount(span.cells))
            if basis.rank == len(frame):
                return [*spaces, ErrorSpace(name, term, df, balanced, earlier, None)]
            spaces.append(ErrorSpace(name, term, df, balanced, earlier, basis))
            earlier = basis
    return [*spaces, ErrorSpace("Within", None, len(frame) - earlier.rank, True, earlier, None)]


def stratum_triangles(fit: LeastSquaresFit, spaces: Sequence[ErrorSpace]) -> Iterator[Array]:
    """Yield for each stratum the QR triangle of the projection of [design | response] on it."""
    cases = fit.cases("aov")
    bases = [space.basis for space in spaces if space.basis is not None]
    earlier = np.zeros((0, len(fit.design.names) + 1))
    for space, coordinates in zip(spaces, _coordinates(cases, bases), strict=False):
        assert space.basis is not None
        yield triangulated(coordinates - space.basis.converted(space.earlier, earlier))
        earlier = coordinates
    yield _last_triangle(fit, spaces[-1], earlier[:, fit.solution.kept])


def _coordinates(cases: Cases, bases: Sequence[_Basis]) -> list[Array]:
    """The coordinates of [design | response] in each basis, from one pass over the design's rows."""
    width = len(cases.rows.design.names) + 1
    parts = [part for basis in bases for part in basis.parts]
    totals = np.zeros((sum(basis.rank for basis in bases), width))
    for positions, matrix in cases.rows.dense():
        rows = np.empty((len(matrix), width))
        rows[:, :-1] = matrix
        rows[:, -1] = cases.rows.responses[0, positions]
        start = 0
        for part in parts:
            total = totals[start : start + part.shape[1]]
            start += part.shape[1]
            if isinstance(part, np.ndarray):
                total += times(part[positions].T, rows)
            elif len(rows) == part.shape[0] and isinstance(positions, slice):
                total += part.T @ rows
            else:
                # Only the units that these rows belong to, or the time would grow with rows times units.
                own = part[positions]
                units = np.unique(own.indices)
                total[units] += own[:, units].T @ rows
    return np.split(totals, np.cumsum([basis.rank for basis in bases]))[:-1]


def _last_triangle(fit: LeastSquaresFit, space: ErrorSpace, earlier: Array) -> Array:
    """Return the last stratum's triangle, from the cross products that the earlier strata leave over.

    This spares a projection of all the columns, as the last stratum has most of the rows. Take orthonormal axes for the
    kept columns and the residuals. A direction among them that has a share s of its sum of squares in the earlier
    strata has 1 - s in the last. That difference loses digits where s is near 1, as it is for terms between subjects,
    so those few directions are projected row by row. In an ill-conditioned design, all the columns are.
    """
    cases = fit.cases("aov")
    solution = fit.solution
    if solution.condition > _WELL_CONDITIONED:
        return triangulated(space.project(np.column_stack([cases.rows.matrix(), cases.rows.responses[0]])))
    residual_norm = norm(cases.residuals)
    residual_axis = cases.residuals / (residual_norm or 1)
    design_axes = solve_triangle(solution.triangle, earlier.T, transposed=True).T
    shares, directions = np.linalg.eigh(
        cross_products(np.column_stack([design_axes, space.earlier.coordinates(residual_axis)]))
    )

    in_axes = np.zeros((solution.rank + 1, len(fit.design.names) + 1))
    in_axes[:-1] = np.hstack([solution.design_effects, solution.effects])
    in_axes[-1, -1] = residual_norm
    if fit.terms.intercept:
        in_axes[0] = 0  # The means lie wholly in the first stratum, and could only add rounding errors here.
    in_directions = times(directions.T, in_axes)

    is_safe = shares < 0.5
    rows = [np.sqrt(1 - shares[is_safe, None]) * in_directions[is_safe]]
    if not is_safe.all():
        unsafe = directions[:, ~is_safe]
        coefficients = solution.padded(solve_triangle(solution.triangle, unsafe[:-1]), 0)
        columns = np.outer(residual_axis, unsafe[-1])
        for block in cases.rows.blocks_to_multiply():
            columns[block.positions] += np.array([block.times(each) for each in coefficients.T]).T
        rows.append(times(triangulated(space.project(columns)), in_directions[~is_safe]))
    return triangulated(np.vstack(rows))


def _span_of(term: Term, frame: Frame) -> _Span:
    factors = [variable for variable in term if frame.values[variable].is_categorical]
    slopes = np.ones((len(frame), 1))
    for variable in term:
        if variable not in factors:
            slopes = (slopes[:, :, None] * frame[variable].numbers.reshape(len(frame), 1, -1)).reshape(len(frame), -1)
    cells = cells_of(frame, factors)
    return _Span(term, frozenset(factors), cells, int(cells.max()) + 1, slopes)


def _orthonormal_basis(spans: Sequence[_Span], tol: float) -> _Basis:
    """Find an orthonormal basis of all the spans' columns, by block Gram-Schmidt.

    The span with most cells comes first. For each later one, the rows are split into the smallest groups that keep
    whole every cell so far. Such groups are orthogonal, so each is handled by itself, with only its own few columns.
    """
    first, *others = sorted(spans, key=lambda span: -span.cell_count)
    groups = pd.factorize(first.cells)[0]  # In the order of the rows, so that the units' labels change no digit.
    basis = _Basis((_directions_within(groups, first.slopes, first.slopes, tol),))
    for span in others:
        groups, columns = _shared_columns(groups, span)
        basis = _Basis((*basis.parts, _directions_within(groups, columns, columns - basis.project(columns), tol)))
    return basis


def _directions_within(groups: Array, columns: Array, left: Array, tol: float) -> csr_array | Array:
    """Return an orthonormal basis, group by group, of what is `left` of the `columns` after projection.

    A direction is dropped as aliased if less than `tol` of the columns' length is left in it.
    """
    from scipy import sparse

    entries = []
    entry_rows = []
    heights = []
    for rows in _by_size(groups):
        lengths = column_norms(columns[rows].transpose(1, 0, 2).reshape(rows.shape[1], -1))
        scaled = left[rows] / np.where(lengths > 0, lengths, 1).reshape(len(rows), 1, -1)
        directions, sizes = _singular_directions(scaled)
        if rows.shape[1] == len(groups):
            whole: Array = directions[0][:, sizes[0] > tol]
            return whole
        group, direction = np.nonzero(sizes > tol)
        entries.append(directions[group, :, direction].ravel())
        entry_rows.append(rows[group].ravel())
        heights.append(np.full(len(group), rows.shape[1]))
    starts = np.cumsum(np.concatenate([[0], *heights]))
    shape = (len(groups), len(starts) - 1)
    return sparse.csc_array((np.concatenate(entries), np.concatenate(entry_rows), starts), shape).tocsr()


def _singular_directions(stack: Array) -> tuple[Array, Array]:
    """The left singular vectors and the singular values of each matrix."""
    if stack.shape[2] == 1:
        sizes = np.sqrt(np.einsum("gij,gij->gj", stack, stack))
        return stack / np.where(sizes > 0, sizes, 1)[:, None], sizes
    directions, sizes, _ = np.linalg.svd(stack, full_matrices=False)
    return directions, sizes


def _shared_columns(groups: Array, span: _Span) -> tuple[Array, Array]:
    """Merge the groups that share a cell of the span, and return them with the span's columns.

    The cells are numbered afresh within each merged group, so all the groups use the same few columns.
    """
    from scipy.sparse import coo_array, csgraph

    size = span.cell_count + int(groups.max()) + 1
    links = coo_array((np.ones(len(groups)), (span.cells, span.cell_count + groups)), (size, size))
    owners = csgraph.connected_components(links, directed=False)[1][: span.cell_count]
    order = np.argsort(owners, kind="stable")
    places = np.empty(span.cell_count, np.intp)
    places[order] = np.arange(span.cell_count) - np.searchsorted(owners[order], owners[order])
    width = int(places.max()) + 1
    most = current().max_columns
    if width * span.slopes.shape[1] > most:
        raise LmpyError(
            f"'{term_label(span.term)}' in Error() crosses another large factor, which takes more than the limit of "
            f"{most:,} columns. Nest it, or raise the limit with options(max_columns=...)"
        )
    columns = np.zeros((len(groups), width, span.slopes.shape[1]))
    columns[np.arange(len(groups)), places[span.cells]] = span.slopes
    return owners[span.cells], columns.reshape(len(groups), -1)


def _by_size(groups: Array) -> Iterator[Array]:
    """Yield, for each size of group, a matrix that has a row of positions for each group of that size."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    for size in set(sizes.tolist()):
        yield order[starts[sizes == size, None] + np.arange(size)]
