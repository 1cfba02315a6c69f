"""From a row for each measurement to a row for each subject, with a column for each cell within subjects."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.values import Value
from lmpy.design.frame import Frame, build_frame, check_types
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, listing, warn
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.predictors import cell_keys, columns_in_use
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label, label
from lmpy.formula.terms import Formula, Term, Terms, expand, term_label
from lmpy.formula.tree import Call, Name, Node, fault_at, names_in, walk
from lmpy.formula.update import with_terms
from lmpy.models.aov.strata import error_term

#: How several rows in one cell become one number. None is the mean, with a warning.
Aggregate: TypeAlias = Literal["mean", "median"] | Callable[[Array], float] | None

_MOST_SUBJECTS_NAMED = 20


class Roles(NamedTuple):
    """The part that each variable of the formula plays."""

    subject: Node
    within: tuple[Node, ...]
    #: The response, and the terms between subjects.
    between: Terms

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys([*self.between.variables, self.subject, *self.within]))


@dataclass(frozen=True, eq=False)
class SubjectTable:
    #: The levels of each factor within subjects.
    within: dict[str, tuple[str, ...]]
    #: Subjects by cells. The last factor changes fastest.
    responses: Array
    #: The data's columns behind the terms between subjects, with a value for each subject.
    between: dict[str, Value]
    #: The subject and the factors within, with a value for each of the `responses`, row after row.
    labels: dict[str, Value]


def roles_of(terms: Terms) -> Roles:
    """As in afex, the first variable in `Error()` is the subject, and all the others are crossed within subjects."""
    error = error_term(terms)
    units = expand(Formula(None, error.arguments[0].value)).variables if error else ()
    if error is None or not units:
        raise LmpyError(
            "aov_car needs an Error() term that names the subjects, and then any factors within them, "
            "as in y ~ group + Error(subject/time)"
        )
    if terms.offsets:
        raise fault_at(terms.offsets[0].place, "aov_car takes no offset; subtract it from the response")
    for unit in units:
        is_indexed = any(isinstance(node, Call) and node.function in ("$", "[", "[[") for node in walk(unit))
        if unit == terms.formula.response or is_indexed or not names_in(unit):
            raise fault_at(unit.place, "Error() takes the names of the columns for subjects and factors within them")
    subject, *within = units
    within_names = {_column_of(each) for each in within}
    between: list[Term] = []
    crossed: list[Term] = []
    for term in terms.terms:
        rest = tuple(variable for variable in term if within_names.isdisjoint(names_in(variable)))
        if term != (error,):
            (between if rest == term else crossed).append(rest)
    if unmatched := [term_label(rest) for rest in dict.fromkeys(crossed) if rest and rest not in between]:
        warn(f"{listing(unmatched)} is left out: aov_car ignores terms with a factor within subjects. Add it by itself")
    if not (between or within):
        raise LmpyError("aov_car has nothing to test: give a term between subjects, or a factor within them")
    return Roles(subject, tuple(within), expand(with_terms(replace(terms, intercept=True), between)))


def _column_of(factor: Node) -> str:
    """A factor within subjects goes by its column's name, even if it is written factor(time)."""
    return names_in(factor)[0]


def subject_table(request: Request, roles: Roles, aggregate: Aggregate) -> SubjectTable:
    """Average the rows of each cell, and keep the subjects who have every cell."""
    scope = request.scope.collected(names_used(filter(None, [*roles.variables, request.selection.subset])))
    evaluator = Evaluator(scope)
    frame = build_frame(evaluator, roles.variables, request.selection)
    response = _response(roles, frame)
    # Rows with NA stay for now, so that their subjects can be named.
    frame = replace(frame, used=frame.chosen)
    subject_codes, subjects = _levels_in_use(frame[roles.subject])
    placed = _placed_rows(frame, roles)
    if not placed.any():
        raise LmpyError("0 (non-NA) cases: no row has a subject and a value of every factor and covariate")
    unplaced_subjects = subject_codes[~placed]
    subject_codes = subject_codes[placed]
    frame = _on_rows(frame, np.flatnonzero(placed))

    names = [name for name in names_used(roles.between.predictors) if name in evaluator.learned.columns]
    between = columns_in_use(evaluator, frame, names)
    subject_rows = np.zeros(len(subjects), np.intp)
    subject_rows[subject_codes] = np.arange(len(frame))
    for name, column in between.items():
        _require_constant(name, column, subject_codes, subject_rows, subjects)

    within_codes, within = _within_factors(frame, roles)
    # With the subject changing slowest, a complete subject's cells are a row of the table.
    cells, cell_rows = cell_keys([*within_codes[::-1], subject_codes])
    values = _cell_values(frame[response].flat.numbers, cells, aggregate)
    cell_count = math.prod(map(len, within.values()))
    owners = subject_codes[cell_rows]
    measured = ~np.isnan(values)
    complete = np.bincount(owners[measured], minlength=len(subjects)) == cell_count
    if not complete.any():
        raise _no_complete_subject(roles, within, [codes[cell_rows[measured]] for codes in within_codes])
    if not complete.all():
        dropped = [subjects[i] for i in np.flatnonzero(~complete)]
        warn(
            f"Missing values for {len(dropped):,} ID(s), which were removed before analysis: "
            f"{listing(dropped, _MOST_SUBJECTS_NAMED)}. A mixed model, from lmer(), keeps what they do have"
        )
    if lost := np.count_nonzero((unplaced_subjects < 0) | complete[unplaced_subjects]):
        warn(f"{lost:,} row(s) were removed before analysis, because the subject, a factor or a covariate is NA")
    factors = {column_label(roles.subject): roles.subject} | {_column_of(each): each for each in roles.within}
    return SubjectTable(
        within,
        values[complete[owners]].reshape(-1, cell_count),
        {name: column.take(subject_rows[complete]) for name, column in between.items()},
        {name: frame[factor].take(cell_rows[complete[owners]]) for name, factor in factors.items()},
    )


def _response(roles: Roles, frame: Frame) -> Node:
    check_types(roles.between, frame)
    response = roles.between.variables[0]
    for variable in (response, roles.subject, *roles.within):
        if frame.values[variable].width != 1:
            raise fault_at(variable.place, "aov_car takes one column here; give the data a row for each measurement")
    if np.isinf(frame[response].numbers).any():
        raise LmpyError(f"NA/NaN/Inf in 'y': '{column_label(response)}' has an infinite value")
    return response


def _placed_rows(frame: Frame, roles: Roles) -> Array:
    """Mark the rows that have a subject, and a value of every factor and covariate."""
    variables = [roles.subject, *roles.within, *roles.between.predictors]
    return ~np.logical_or.reduce([frame[variable].missing_rows for variable in variables])


def _on_rows(frame: Frame, rows: Array) -> Frame:
    if len(rows) == len(frame):
        return frame
    return replace(frame, used=rows if frame.used is None else frame.used[rows])


def _levels_in_use(value: Value) -> tuple[Array, tuple[str, ...]]:
    """Codes and levels. A factor keeps its order, numbers ascend, and text comes as it appears, as in afex."""
    text = value.flat.as_text()
    used = pd.unique(text.data[text.data >= 0])
    if value.kind != "character":
        used = np.sort(used)
    new_codes = np.full(len(text.levels) + 1, -1)
    new_codes[used] = np.arange(len(used))
    return new_codes[text.data], tuple(text.levels[code] for code in used.tolist())


def _within_factors(frame: Frame, roles: Roles) -> tuple[list[Array], dict[str, tuple[str, ...]]]:
    all_codes = []
    within = {}
    for factor in roles.within:
        codes, levels = _levels_in_use(frame[factor])
        name = _column_of(factor)
        if name in within:
            raise fault_at(factor.place, f"Error() names '{name}' twice")
        if len(levels) < 2:
            raise LmpyError(f"a factor within subjects needs 2 or more levels, and '{name}' is always {levels[0]!r}")
        all_codes.append(codes)
        within[name] = levels
    return all_codes, within


def _require_constant(name: str, column: Value, codes: Array, subject_rows: Array, subjects: Sequence[str]) -> None:
    own = column.take(subject_rows[codes])
    differs = ((column.data != own.data) & ~(column.missing & own.missing)).reshape(len(codes), -1).any(axis=1)
    if differs.any():
        raise LmpyError(
            "Following ids are in more than one between subjects condition: "
            f"{listing(subjects[i] for i in np.unique(codes[differs]))}. '{name}' varies within them. If it is a "
            f"condition, move it into Error(subject/{label(Name(name))}); if it is a covariate, use lmer(). If each "
            "group numbers its subjects afresh, give them labels of their own"
        )


def _cell_values(response: Array, cells: Array, aggregate: Aggregate) -> Array:
    """One number for each cell. As in afex, it is NaN if any of the cell's rows is."""
    sizes = np.bincount(cells)
    means: Array = np.bincount(cells, response) / sizes
    if aggregate is None and sizes.max() > 1:
        warn(
            "More than one observation per design cell, aggregating data using `fun_aggregate = mean`. If a factor "
            "within subjects is missing from Error(), add it; otherwise pass fun_aggregate='mean' to say so"
        )
    if aggregate is None or aggregate == "mean":
        return means
    try:
        values = pd.Series(response).groupby(cells).agg(aggregate).to_numpy(float)
    except (TypeError, ValueError) as error:
        raise LmpyError(f"'fun_aggregate' must turn a cell's values into one number: {error}") from error
    return np.where(np.isnan(means), np.nan, values)


def _no_complete_subject(roles: Roles, within: Mapping[str, Sequence[str]], codes: Sequence[Array]) -> LmpyError:
    """Explain why no subject has every cell. `codes` has each factor's level in each measured cell."""
    if not within:
        return LmpyError(f"0 (non-NA) cases: '{column_label(roles.between.variables[0])}' is NA for every subject")
    measured = set(zip(*(each.tolist() for each in codes), strict=True))
    all_cells = itertools.product(*(range(len(levels)) for levels in within.values()))
    if empty := next((cell for cell in all_cells if cell not in measured), None):
        cell = ", ".join(f"{name} = {levels[code]}" for (name, levels), code in zip(within.items(), empty, strict=True))
        return LmpyError(
            f"Empty cells in within-subjects design: no subject has {cell}. Leave out a level, or use lmer()"
        )
    return LmpyError(
        f"No observations left after removing missing values: no '{column_label(roles.subject)}' was measured at "
        f"every level of {':'.join(within)}. A factor between subjects belongs outside Error(); for incomplete "
        "subjects, use lmer()"
    )
