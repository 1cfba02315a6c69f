"""Prepare a request's rows for fitting, and reduce them to a triangle under any working response and weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks
from lmpy.data.contrasts import Contrast
from lmpy.design.coding import Design, make_design, sized_frames
from lmpy.design.frame import Frame, Frames, check_types
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.design.survey import Survey, merge_surveys, survey
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.frozen_functions import with_frozen_functions
from lmpy.fitting.links import IDENTITY, Link
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, Terms
from lmpy.linalg.block import RowBlock
from lmpy.linalg.solve import Solution, solve
from lmpy.linalg.triangle import MOST_JOINT_RESPONSES, merge, reduce_blocks
from lmpy.settings import in_force


class Working(NamedTuple):
    """One block's working response and weights, in a step of an iterative fit."""

    response: Array
    weights: Array
    #: Whatever is to be added up over all rows in the same pass, such as the deviance.
    sums: Array


#: Computes a block's working response and weights from its `responses`, `weights` and `times(coefficients)`.
Reweigh = Callable[[RowBlock], Working]


class ReweightedStep(NamedTuple):
    #: The triangle of [design | working response] under the working weights. It may hold NaN if they do.
    triangle: Array
    sums: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """A request whose variables are evaluated and whose design is laid out, ready to be solved."""

    request: Request
    frames: Frames
    survey: Survey
    design: Design
    rows: Chunks[Rows]

    @property
    def spec(self) -> Spec:
        return Spec.of(self.design, self.frames, self.request.scope).with_dummy_levels(self.request.dummy_levels)

    def with_rows(self, change: Callable[[Rows], Rows]) -> Problem:
        """Return the same design with other responses or weights on its rows."""
        return replace(self, rows=self.rows.map(change))

    @ieee
    def triangle(self, joint: bool = False) -> Array:
        """Return the triangle of [design | responses] under the rows' own weights.

        With very many responses, their residuals' cross products are skipped unless `joint` is true. The triangle then
        ends in one row that holds the residuals' lengths.
        """
        columns = len(self.design.names)
        response = self.design.terms.formula.response
        responses = 0 if response is None else self.frames.template.values[response].width
        pivots = None if joint or responses <= MOST_JOINT_RESPONSES else columns
        shifts = self.shifts(responses, of_responses=True)
        summarise = partial(_triangle_of, columns + responses, shifts, pivots)
        triangle = _unshifted(self.rows.reduce(summarise, partial(merge, pivots=pivots)), shifts)
        if not np.isfinite(triangle).all():
            raise LmpyError("NA/NaN/Inf in 'x': a product of variables or weights overflows; rescale them")
        return triangle

    @ieee
    def step(self, reweigh: Reweigh) -> ReweightedStep:
        """Make one pass over the rows, and reduce them under the working response and weights that `reweigh` gives."""
        shifts = self.shifts(1, of_responses=False)
        step = self.repeated_rows.reduce(partial(_step_of, len(self.design.names) + 1, shifts, reweigh), _merged_steps)
        return ReweightedStep(_unshifted(step.triangle, shifts), step.sums)

    @cached_property
    def repeated_rows(self) -> Chunks[Rows]:
        """The rows for an iterative fit. They cache their blocks while the problem lives, if those are small enough."""
        return self.rows.map(Rows.for_many_passes)

    def solve(self, triangle: Array) -> Solution:
        names = self.design.names
        solution = solve(triangle, len(names), self.request.tol, self.survey.observations)
        if not self.request.singular_ok and solution.rank < len(names):
            aliased = listing(f"'{names[j]}'" for j in np.flatnonzero(solution.aliased))
            raise LmpyError(f"singular fit encountered: earlier columns determine {aliased}")
        return solution

    def estimates(self, solution: Solution, values: Array, scale: float, df: float, link: Link = IDENTITY) -> Estimates:
        """The estimates of a fit whose covariance is that of this least-squares `solution`."""
        estimability = Estimability.of(solution, self.survey.observations, self.request.tol)
        return Estimates(self.design.names, values, solution.inverse, scale, df, estimability, link)

    def shifts(self, responses: int, of_responses: bool) -> Array | None:
        """Return the constant to subtract from each column before the QR decomposition, or None if all are zero.

        Years, timestamps and the like then lose no digits to their common part. `_unshifted` undoes the shift exactly.
        """
        design = self.design
        survey = self.survey
        if not (design.terms.intercept and survey.lowest):
            return None
        shifts = np.zeros(len(design.names) + responses)
        for variable in survey.lowest:
            if variable is None and of_responses:
                shifts[len(design.names) :] = survey.exact_shifts(None)
            elif variable in design.lone_numbers:
                shifts[design.lone_numbers[variable]] = survey.exact_shifts(variable)
        return shifts if shifts.any() else None


def _unshifted(triangle: Array, shifts: Array | None) -> Array:
    """Undo the shifts. They change only the first row of the triangle, which is the intercept's."""
    if shifts is not None:
        triangle[0] += triangle[0, 0] * shifts
    return triangle


@ieee
def prepare(request: Request, terms: Terms | None = None, frames: Frames | None = None) -> Problem:
    """Evaluate and survey the rows, and lay out the design of the request's terms, or of other `terms` if given.

    A fit must keep the returned problem's request, in which the Python functions of `env` can no longer change.
    """
    has_own_terms = terms is None
    terms = terms or request.terms()
    with in_force(request.options):
        frames = frames or frames_for(request, terms)
        check_types(terms, frames.template)
        surveyed = frames.pieces.reduce(partial(survey, terms), merge_surveys)
        _check_rows(request, surveyed, frames.template)
        design = make_design(terms, frames.template, surveyed, request.contrasts)
    if has_own_terms:
        check_contrasts(request.contrasts, frames.template)
    if request.scope.env:
        request = replace(request, scope=with_frozen_functions(request.scope, request.names_used(terms)))
    return Problem(request, frames, surveyed, design, frames.pieces.map(partial(Rows.of, design)))


def prepare_design(request: Request) -> Problem:
    """Prepare the design alone. The response may be of any type, since it only says which rows are complete."""
    terms = request.terms()
    frames = frames_for(request, terms)
    check_contrasts(request.contrasts, frames.template)
    kept = tuple(term for term in terms.terms if term != (terms.formula.response,))
    return prepare(request, replace(terms, formula=Formula(None, terms.formula.right), terms=kept), frames)


def frames_for(request: Request, terms: Terms) -> Frames:
    with in_force(request.options):
        return sized_frames(request.scope, terms, request.selection)


@ieee
def _triangle_of(width: int, shifts: Array | None, pivots: int | None, rows: Rows) -> Array:
    return reduce_blocks(rows.blocks(), width, shifts, pivots)


@ieee
def _step_of(width: int, shifts: Array | None, reweigh: Reweigh, rows: Rows) -> ReweightedStep:
    sums = []

    def reweighted() -> Iterator[RowBlock]:
        for block in rows.blocks():
            working = reweigh(block)
            sums.append(working.sums)
            yield block.reweighted(working.response, working.weights)

    return ReweightedStep(reduce_blocks(reweighted(), width, shifts), np.sum(sums, axis=0))


def _merged_steps(first: ReweightedStep, second: ReweightedStep) -> ReweightedStep:
    return ReweightedStep(merge(first.triangle, second.triangle), first.sums + second.sums)


def _check_rows(request: Request, found: Survey, template: Frame) -> None:
    if found.rows == 0:
        blank = [
            f"'{column_label(node)}'" for node, value in template.values.items() if len(value) and value.missing.all()
        ]
        if blank:
            cause = f"{listing(blank)} is NA in every row"
        elif found.missing:
            cause = "every row has an NA in one of the model's variables"
        else:
            cause = "the data has no rows" if request.selection.subset is None else "no row is left after `subset`"
        raise LmpyError(f"0 (non-NA) cases: {cause}")
    if found.observations == 0:
        raise LmpyError("0 (non-NA) cases: all weights are zero")


def check_contrasts(contrasts: Mapping[str, Contrast], template: Frame) -> None:
    variables = {column_label(node): value for node, value in template.values.items()} if contrasts else {}
    for name in contrasts:
        if name not in variables:
            warn(f"variable '{name}' is absent, its contrast will be ignored{suggestion(name, variables)}")
        elif not variables[name].is_categorical:
            raise LmpyError(f"contrasts apply only to factors, and '{name}' is numeric")
