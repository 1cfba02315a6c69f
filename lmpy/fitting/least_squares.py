"""From a request to a `Fit`: survey the rows, reduce them to an R factor, solve, and refine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, total
from lmpy.data.contrasts import Contrast
from lmpy.design.coding import Design, make_design
from lmpy.design.frame import Frame, Frames, model_frames
from lmpy.design.rows import Rows
from lmpy.design.sizing import check_width_ahead
from lmpy.design.spec import Spec
from lmpy.design.survey import Survey, check_types, merge_surveys, survey
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.fitting.fit import Cases, Fit
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node
from lmpy.linalg import pairs, refine
from lmpy.linalg.factor import merge, reduce_blocks
from lmpy.linalg.pairs import Pair
from lmpy.linalg.solve import Solution, norm, solve


@dataclass(frozen=True, eq=False)
class Reduced:
    """All that a model needs of its rows: their survey, and the R factor of [design | responses]."""

    frames: Frames
    survey: Survey
    design: Design
    rows: Chunks[Rows]
    factor: Array


def fit_model(request: Request) -> list[Fit]:
    """A fit for each column of the response."""
    terms = request.terms()
    reduced = reduce_rows(request, terms)
    _check_contrasts(request.contrasts, reduced)
    return fit_reduced(request, reduced)


def frames_for(request: Request, terms: Terms) -> Frames:
    check_width = partial(check_width_ahead, request.scope, terms, request.selection)
    return model_frames(request.scope, terms.variables, request.selection, check_width)


def survey_and_design(request: Request, terms: Terms, frames: Frames) -> tuple[Survey, Design]:
    check_types(terms, frames.template)
    found = frames.pieces.reduce(partial(survey, terms), merge_surveys)
    _check_rows(request, found, frames.template)
    return found, make_design(terms, frames.template, found, request.contrasts)


@ieee
def reduce_rows(request: Request, terms: Terms, frames: Frames | None = None) -> Reduced:
    frames = frames or frames_for(request, terms)
    found, design = survey_and_design(request, terms, frames)
    rows = frames.pieces.map(partial(Rows.of, design))
    shift = _shifts(design, found)
    lines = np.concatenate([design.source, np.arange(len(design.products), len(shift))])
    factor = rows.reduce(partial(_factor_of, len(lines), shift), merge)
    factor[0] += factor[0, 0] * shift[lines]
    if not np.isfinite(factor).all():
        raise LmpyError("NA/NaN/Inf in 'x': a product of variables or weights overflows; rescale them")
    return Reduced(frames, found, design, rows, factor)


@ieee
def fit_reduced(request: Request, reduced: Reduced) -> list[Fit]:
    design, columns = reduced.design, len(reduced.design.names)
    joint = solve(reduced.factor, columns, request.tol, reduced.survey.observations)
    if not request.singular_ok and joint.rank < columns:
        aliased = listing(f"'{design.names[j]}'" for j in np.flatnonzero(joint.aliased))
        raise LmpyError(f"singular fit encountered: earlier columns determine {aliased}")
    names = _response_names(design.terms.variables[0], reduced.frames.template)
    return [_fit_response(request, reduced, joint, line, name) for line, name in enumerate(names)]


def _fit_response(request: Request, reduced: Reduced, joint: Solution, line: int, name: str) -> Fit:
    design, found, columns = reduced.design, reduced.survey, len(reduced.design.names)
    solution, factor, rows = joint, reduced.factor, reduced.rows
    if joint.effects.shape[1] > 1:
        solution = replace(joint, effects=joint.effects[:, [line]], remainder=joint.remainder[:, [line]])
        factor = merge(np.empty((0, columns + 1)), factor[:, [*range(columns), columns + line]])
        rows = rows.map(partial(Rows.for_response, line=line))
    residual_norm = norm(solution.remainder[:, 0])
    explained_norm = norm(solution.effects[int(design.terms.intercept) :, 0])

    def gradient_at(coefficients: Pair) -> Pair:
        return rows.reduce(partial(_gradient, coefficients), pairs.add)

    steps = refine.steps_needed(solution, found.rows * (len(design.products) + 1))
    refined = refine.refine(solution, steps, gradient_at) if steps else None
    estimates = solution.estimates if refined is None else refined[0][solution.kept]
    floor = np.inf if residual_norm == 0 else refine.noise_floor(solution) if refined else 0
    pieces = rows.map(partial(_cases, solution.padded(estimates, 0), refined, floor, line))
    if refined is not None:
        centre = solution.effects[0, 0] / solution.triangle[0, 0] if design.terms.intercept else 0
        rss, squares, deviation, weight = total(pieces, partial(_sums, centre))
        residual_norm = np.sqrt(rss)
        if explained_norm:
            explained_norm = np.sqrt(max(0, squares - design.terms.intercept * deviation**2 / weight))
    spec = Spec.of(design, reduced.frames, request.scope)
    return Fit(request, spec, found, name, factor, solution, estimates, residual_norm, explained_norm, pieces)


def _shifts(design: Design, found: Survey) -> Array:
    """What to take off each product and response before the QR, and give back to the intercept's row after it.

    Years, timestamps and the like then lose no digits to their common part.
    """
    shifts = [
        found.exact_shift(*product[0]) if len(product) == 1 and line >= design.varying else 0
        for line, product in enumerate(design.products)
    ]
    shifts += [found.exact_shift("responses", j) for j in range(found.lowest["responses"].shape[1])]
    return np.array(shifts, float) * design.terms.intercept


@ieee
def _factor_of(width: int, shift: Array, rows: Rows) -> Array:
    return reduce_blocks(rows.blocks(), width, shift)


@ieee
def _gradient(coefficients: Pair, rows: Rows) -> Pair:
    return refine.exact_gradient(rows.blocks(), coefficients)


@ieee
def _cases(coefficients: Array, refined: Pair | None, floor: float, line: int, rows: Rows) -> Cases:
    residuals = np.empty(len(rows.frame))
    for block in rows.blocks():
        own = (
            block.data[-1] - block.times(coefficients) if refined is None else refine.exact_residuals(block, refined)[0]
        )
        if floor:
            weights = 1 if block.weights is None else block.weights
            own[(np.abs(own) * np.sqrt(weights) <= floor) & (weights > 0)] = 0
        residuals[block.positions] = own
    return Cases(rows, residuals, line)


def _sums(centre: float, cases: Cases) -> Array:
    """Weighted sums of squared residuals, of fitted values about `centre` squared and plain, and of the weights."""
    weights = np.ones(len(cases.frame)) if cases.frame.weights is None else cases.frame.weights
    deviations = (cases.rows.responses[0] - centre) - cases.residuals
    weighted = weights * deviations
    return np.array(
        [(weights * cases.residuals**2).sum(), (weighted * deviations).sum(), weighted.sum(), weights.sum()]
    )


def _response_names(response: Node, template: Frame) -> list[str]:
    value = template.values[response]
    if value.width == 1:
        return [deparse(response)]
    return list(value.columns or [""] * value.width)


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


def _check_contrasts(contrasts: Mapping[str, Contrast], reduced: Reduced) -> None:
    variables = (
        {column_label(node): value for node, value in reduced.frames.template.values.items()} if contrasts else {}
    )
    for name in contrasts:
        if name not in variables:
            warn(f"variable '{name}' is absent, its contrast will be ignored{suggestion(name, variables)}")
        elif not variables[name].is_categorical:
            raise LmpyError(f"contrasts apply only to factors, and '{name}' is numeric")
