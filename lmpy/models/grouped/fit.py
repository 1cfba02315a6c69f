"""Least squares in every group.

Groups that share one design of full rank are solved together, as a stack of QR triangles. Each other group is fitted by
itself, as `lm` would fit it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import Design
from lmpy.design.frame import Frames, model_frames
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, listing, warn
from lmpy.expressions.functions.table import FUNCTIONS
from lmpy.expressions.learned import Levels
from lmpy.fitting.problem import Problem, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Call, Chain, Name, Node, walk
from lmpy.linalg.many_fits import Triangles, merged, solve_each
from lmpy.models.grouped.baselines import Baselines, shifted_columns
from lmpy.models.grouped.grouping import Grouping, as_factor
from lmpy.models.lm.fit import LeastSquaresFit, fit_single

# A stack of triangles takes the square of this for each group, and wider groups are no quicker together.
_MOST_COLUMNS_TOGETHER = 40


class GroupEstimates(NamedTuple):
    """The estimates of some groups that have the same design. Each array has a row for each group."""

    groups: Array
    design: Design
    coefficients: Array
    errors: Array
    #: A row of n, the rank, the sum of log weights, and the residual and explained norms.
    statistics: Array

    @staticmethod
    def of(group: int, fit: LeastSquaresFit) -> GroupEstimates:
        statistics = [fit.n, fit.rank, fit.counts.log_weight_sum, fit.residual_norm, fit.explained_norm]
        errors = fit.solution.padded(fit.estimates.errors)
        return GroupEstimates(
            np.array([group]), fit.design, fit.coefficients[None], errors[None], np.array([statistics])
        )


@dataclass(frozen=True, eq=False)
class GroupTable:
    """A row for each group, and a column for each coefficient that any of them has. NaN where there is none."""

    names: list[str]
    coefficients: Array
    errors: Array
    #: Which coefficients each group's design has. A group that could not be fitted has all.
    present: Array
    statistics: Array

    @staticmethod
    def of(groups: Array, parts: list[GroupEstimates]) -> GroupTable:
        widest_first = sorted((part.design.names for part in parts), key=len, reverse=True)
        columns = {name: j for j, name in enumerate(dict.fromkeys(name for names in widest_first for name in names))}
        coefficients, errors = np.full((2, len(groups), len(columns)), np.nan)
        present = np.ones(errors.shape, bool)
        statistics = np.full((len(groups), 5), np.nan)
        for part in parts:
            if len(set(part.design.names)) < len(part.design.names):
                raise LmpyError(
                    f"two coefficients have one name, among {listing(part.design.names, 10)}; rename a column"
                )
            rows = np.searchsorted(groups, part.groups)
            cells = rows[:, None], np.array([columns[name] for name in part.design.names], np.intp)
            present[rows] = False
            statistics[rows] = part.statistics
            coefficients[cells] = part.coefficients
            errors[cells] = part.errors
            present[cells] = True
        return GroupTable(list(columns), coefficients, errors, present, statistics)


def fit_groups(request: Request, group: Node) -> tuple[Grouping, GroupTable]:
    """Fit every group, and warn of those that cannot be fitted."""
    terms = request.terms()
    factor = as_factor(group)
    problem = _shared_problem(request, terms, factor)
    selection = replace(request.selection, weights=None, offset=None)
    grouping = Grouping.of(
        request, group, problem.frames if problem else model_frames(request.scope, [factor], selection)
    )
    groups = np.flatnonzero(grouping.sizes)
    together = [] if problem is None else [_solved_together(problem, factor, len(grouping.levels))]
    rest = np.setdiff1d(groups, together[0].groups) if together else groups
    singly, failures = _fitted_singly(grouping.requests(rest))
    if len(failures) == len(groups):
        raise next(iter(failures.values()))
    if failures:
        names = listing((repr(grouping.levels[number]) for number in sorted(failures)), 20)
        first = min(failures)
        cause = f"In {grouping.levels[first]!r}: {failures[first]}"
        warn(f"these groups could not be fitted, and show as NA: {names}. {cause}")
    parts = [part for part in together if len(part.groups)] + singly
    return grouping, GroupTable.of(groups, _with_one_meaning(parts, request, grouping))


def _with_one_meaning(parts: list[GroupEstimates], request: Request, grouping: Grouping) -> list[GroupEstimates]:
    """Set to NaN each coefficient that a group measures from another baseline than the other groups do."""
    baselines = Baselines.of(request, [part.design for part in parts])
    kept = []
    causes: dict[int, dict[Node, str]] = {}
    for part in parts:
        if lacking := baselines.lacking(part.design):
            shifted = shifted_columns(part.design, lacking)
            coefficients, errors = np.where(shifted, np.nan, [part.coefficients, part.errors])
            part = part._replace(coefficients=coefficients, errors=errors)
            causes |= dict.fromkeys(part.groups.tolist(), lacking)
        kept.append(part)
    if causes:
        first = min(causes)
        factor, level = next(iter(causes[first].items()))
        warn(
            "these groups lack a level that the contrasts are measured from, so the coefficients that depend on it "
            f"show as NA: {listing((repr(grouping.levels[number]) for number in sorted(causes)), 20)}. "
            f"{grouping.levels[first]!r} has no {level!r} in {column_label(factor)}; "
            f"fits[{grouping.levels[first]!r}] has its own contrasts"
        )
    return kept


def _fitted_singly(requests: Iterable[tuple[int, Request]]) -> tuple[list[GroupEstimates], dict[int, LmpyError]]:
    parts = []
    failures = {}
    for number, request in requests:
        try:
            parts.append(GroupEstimates.of(number, fit_single(request)))
        except LmpyError as error:
            failures[number] = error.with_traceback(None)
    return parts, failures


def _shared_problem(request: Request, terms: Terms, factor: Node) -> Problem | None:
    """Prepare all the rows as one problem, or return None if a group's design could differ from the whole's.

    That is so when a variable is computed from several rows, as the knots of a spline are.
    """
    selection = request.selection
    nodes = [*terms.variables, *filter(None, [selection.weights, selection.offset])]
    if not all(_is_computed_row_by_row(each, request) for node in nodes for each in walk(node)):
        return None
    try:
        frames = model_frames(request.scope, [*terms.variables, factor], selection)
        problem = prepare(request, terms, frames) if _learned_only_levels(frames, factor) else None
    except LmpyError:
        return None  # Fitting the groups singly shows which of them are at fault.
    if problem is None or not 0 < len(problem.design.names) <= _MOST_COLUMNS_TOGETHER:
        return None
    # Under full sets of contrasts, a group that lacks a level has an aliased column, and so is fitted singly.
    factors = problem.design.factors.values()
    is_full = all(each.contrast.matrix is None and each.contrast.how_many is None for each in factors)
    return problem if is_full and frames.template.values[terms.variables[0]].width == 1 else None


def _is_computed_row_by_row(node: Node, request: Request) -> bool:
    scope = request.scope
    match node:
        case Call(name):
            known = None if name in scope.env else FUNCTIONS.get(name)
            return known is not None and bool(known.rows) and not known.summary
        case Chain(operators):
            return ":" not in operators
        case Name(name) if name in scope.env and not scope.column_name(name):
            return np.shape(scope.env[name])[:1] in ((), (1,), (scope.size,))
    return True


def _learned_only_levels(frames: Frames, factor: Node) -> bool:
    """Whether evaluating the variables took nothing from whole columns but the levels of factors."""
    learned = frames.learned
    values = frames.template.values
    return not (
        learned.entangled
        or any(column.is_time for name, column in learned.columns.items() if Name(name) not in walk(factor))
        or any(
            not (isinstance(state, Levels) and node in values and values[node].kind == "factor")
            for node, state in learned.states.items()
        )
    )


class _Sums(NamedTuple):
    triangles: Triangles
    #: For each group, the number of rows of positive weight, and the sum of their log weights.
    sizes: Array
    log_weight_sums: Array

    def plus(self, other: _Sums) -> _Sums:
        triangles = merged(self.triangles, other.triangles)
        return _Sums(triangles, self.sizes + other.sizes, self.log_weight_sums + other.log_weight_sums)


@ieee
def _reduced(factor: Node, count: int, shifts: Array | None, rows: Rows) -> _Sums:
    codes = rows.frame[factor].data
    weights = rows.weights
    width = len(rows.design.names) + 1
    none = Triangles(np.empty(0, np.intp), np.empty((width, width, 0)))
    triangles = merged(none, *(Triangles.of(block, groups, shifts) for groups, block in rows.blocks_of_groups(codes)))
    if weights is None:
        return _Sums(triangles, np.bincount(codes, minlength=count), np.zeros(count))
    codes = codes[weights > 0]
    logs = np.log(weights[weights > 0])
    return _Sums(triangles, np.bincount(codes, minlength=count), np.bincount(codes, logs, count))


@ieee
def _solved_together(problem: Problem, factor: Node, count: int) -> GroupEstimates:
    """Solve all the groups at once, and return those whose solution is accurate and has full rank."""
    design = problem.design
    shifts = problem.shifts(1, of_responses=True)
    sums = problem.rows.reduce(partial(_reduced, factor, count, shifts), _Sums.plus)
    groups, stack = sums.triangles
    solutions = solve_each(stack, shifts, problem.request.tol)
    n = sums.sizes[groups]
    log_weight_sums = sums.log_weight_sums[groups]
    rank = len(design.names)
    errors = solutions.unit_errors * (solutions.residual_norms / np.sqrt(n - rank))[:, None]
    explained = np.linalg.norm(solutions.effects[:, int(design.terms.intercept) :], axis=1)
    statistics = np.column_stack([n, np.full(len(n), rank), log_weight_sums, solutions.residual_norms, explained])
    sound = solutions.sound & (n > rank) & np.isfinite(statistics).all(axis=1) & np.isfinite(errors).all(axis=1)
    return GroupEstimates(groups[sound], design, solutions.estimates[sound], errors[sound], statistics[sound])
