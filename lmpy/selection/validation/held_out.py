"""Predictions for each fold's rows from a fit to the others: by leverages, by merged triangles, or by refitting."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_data
from lmpy.data.scope import Scope
from lmpy.design.coding import Design
from lmpy.design.rows import Rows
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, LmpyWarning, ignoring
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.learned import ColumnNames, Learned, Levels
from lmpy.fitting.cases import Cases
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.submodels import with_rows
from lmpy.formula.deparse import deparse
from lmpy.formula.tree import Node, walk
from lmpy.inference.predict import inestimable_rows, path_predictions
from lmpy.linalg.solve import leverages, orthonormal_rows, solve
from lmpy.linalg.triangle import merge, reduce_blocks
from lmpy.progress import progress
from lmpy.selection.validation.fold_products import by_cross_products
from lmpy.selection.validation.folds import Folds

#: Gives a row of coefficients for each step of a path, from a design, its triangle and the number of its rows.
CoefficientPath: TypeAlias = Callable[[Design, Array, int], Array]

#: The most rows that all the refits may have between them, and the most numbers in all the folds' triangles.
_MOST_ROWS_REFITTED = 10**9
_MOST_TRIANGLE_ENTRIES = 10**8


@ieee
def held_out(fit: QRFit, folds: Folds, path: CoefficientPath | None, least_squares: bool) -> tuple[Array, Array]:
    """Return the response and its held-out predictions, with a column for each step of the path, or just one.

    Least squares needs no refit, unless the design itself was estimated from the rows.
    """
    cases = fit.cases("cross_validate")
    learned = fit.spec.learned
    # The calls that estimate something from the rows, such as knots. A factor's levels do not count, because they only
    # matter where a fold lacks one, and that is refused.
    estimated = {
        node
        for node, state in learned.states.items()
        if not (isinstance(state, ColumnNames) or (isinstance(state, Levels) and node in fit.design.factors))
    }
    rescales = not estimated.isdisjoint(walk(fit.terms.variables[0]))
    if fit.choice is not None:
        return _by_refits(fit, cases, folds, path, rescales)
    for variable in fit.design.factors:
        if estimated.isdisjoint(walk(variable)):
            folds.require_shared_levels(cases.rows, variable)
    functions = [each for each in fit.spec.constants.values() if callable(each) and not isinstance(each, np.ufunc)]
    if least_squares and not (estimated or learned.entangled or functions or fit.variance_model):
        if path is None and len(folds) == len(cases.frame):
            return cases.response, _by_leverages(fit, cases, folds)
        if path is None and (predictions := by_cross_products(fit, cases, folds)) is not None:
            return cases.response, predictions
        if len(folds) * fit.triangle.size <= _MOST_TRIANGLE_ENTRIES:
            return cases.response, _by_triangles(fit, cases, folds, path)
    return _by_refits(fit, cases, folds, path, rescales)


def _by_leverages(fit: QRFit, cases: Cases, folds: Folds) -> Array:
    """Leave one row out at a time: its prediction error is its residual over one minus its leverage."""
    hat = np.empty(len(cases.frame))
    roots = cases.root_weights
    for positions, matrix in cases.rows.dense():
        hat[positions] = leverages(fit.solution, orthonormal_rows(fit.solution, matrix, roots[positions]))
    if (hat == 1).any():
        row = int(hat.argmax())
        with folds.held_out(folds.codes[row]):
            raise _not_estimable(cases.rows, row)
    predictions = cases.response - cases.residuals / (1 - hat)
    if not cases.counted.all():
        predictions[inestimable_rows(fit.estimates, cases.rows)] = np.nan
    return predictions[:, None]


def _by_triangles(fit: QRFit, cases: Cases, folds: Folds, path: CoefficientPath | None) -> Array:
    """Fit each fold's training rows by merging the QR triangles of the other folds."""
    columns = len(fit.design.names)
    counted = cases.counted
    parts = folds.split(cases.rows)
    triangles = [reduce_blocks(rows.blocks(), columns + 1) for rows in parts]
    # A fold's training rows are those of the folds before it and after it, so each side is merged only once.
    before = np.empty((0, columns + 1))
    later_folds = list(itertools.accumulate(triangles[:0:-1], merge, initial=before))
    predictions = []
    with progress("cross_validate") as report:
        for fold, (rows, members) in enumerate(zip(parts, folds.members, strict=True)):
            training = merge(before, later_folds.pop())
            count = fit.n - int(counted[members].sum())
            with folds.held_out(fold):
                if count == 0:
                    raise LmpyError("all weights are zero")
                if path is None:
                    solution = solve(training, columns, fit.request.tol, count)
                    estimability = Estimability.of(solution, count, fit.request.tol)
                    estimates = replace(fit.estimates, values=solution.estimates, estimability=estimability)
                    predictions.append(_predictions(estimates, rows, cases, members))
                else:
                    predictions.append(path_predictions(rows, path(fit.design, training, count)))
            before = merge(before, triangles[fold])
            report((fold + 1) / len(folds))
    return _in_row_order(folds, predictions)


def _by_refits(
    fit: QRFit, cases: Cases, folds: Folds, path: CoefficientPath | None, rescales: bool
) -> tuple[Array, Array]:
    """Fit the model again without each fold, and repeat any search that chose its terms.

    `rescales` says that the response is estimated from the rows, as `scale(y)` is. Each fold's response is then put on
    the scale of its training rows.
    """
    if len(folds) * len(cases.frame) > _MOST_ROWS_REFITTED:
        raise LmpyError(
            f"this model must be fitted again for each fold, and {len(folds):,} folds of {len(cases.frame):,} rows are "
            f"past the limit of {_MOST_ROWS_REFITTED:,} rows in all; use fewer `folds`, such as 10"
        )
    observed = cases.response.copy()
    predictions = []
    start = fit.choice.start if fit.choice else fit
    if start is None:
        raise LmpyError(
            "a search chose this model, and a pickle lacks the columns to repeat it with; cross-validate the fit "
            "before it is pickled"
        )
    given = {**(fit.variance_model or fit).request.scope.env, **fit.request.scope.env}
    scope = replace(fit.request.scope, env=given)
    per_row = _names_with_rows(fit, start, scope)
    response = fit.terms.variables[0]
    with progress("cross_validate") as report:
        for fold, members in enumerate(folds.members):
            with folds.held_out(fold):
                trained = _trained(start, scope, per_row, folds, fold)
                for search in fit.choice.searches if fit.choice else ():
                    trained = cast(QRFit, search(trained))
                spec = trained.spec
                held = scope.take(folds.in_data(members), per_row)
                held = _as_new_data(held, spec.learned, [*spec.inputs, response] if rescales else spec.inputs)
                rows = spec.rows(held)
                if rows.frame.complete is not None:
                    row = cases.frame.row_label(int(members[rows.frame.complete.argmin()]))
                    raise LmpyError(
                        f"a variable is NA in row {row}, whose value lies outside the range or levels of the other rows"
                    )
                if path is None:
                    predictions.append(_predictions(trained.estimates, rows, cases, members))
                else:
                    predictions.append(path_predictions(rows, path(trained.design, trained.triangle, trained.n)))
                if rescales:
                    observed[members] = Evaluator(held, spec.learned).value(response).flat.numbers
            report((fold + 1) / len(folds))
    return observed, _in_row_order(folds, predictions)


def _names_with_rows(fit: Fit, start: Fit, scope: Scope) -> list[str]:
    """The columns, arrays and frames that any fold's model may read, which must all be cut to the fold's rows."""
    evaluator = Evaluator(scope)
    with ignoring(LmpyWarning):  # A fold that adds the variable gives them.
        for candidate in fit.choice.candidates if fit.choice else ():
            with contextlib.suppress(LmpyError):  # The search never came to this one.
                evaluator.value(candidate)
    learned = [evaluator.learned, *(each.spec.learned for each in (fit, start, fit.variance_model) if each)]
    return [name for each in learned for name in (*each.columns, *each.frames)]


def _trained(fit: Fit, scope: Scope, per_row: Collection[str], folds: Folds, fold: int) -> QRFit:
    """The model fitted to data that lacks the fold's rows."""
    stays = folds.everywhere != fold
    request = replace(fit.request, scope=scope.take(np.flatnonzero(stays), per_row))
    if request.selection.subset is not None:
        # Evaluated again, a subset such as 1:20 would mean other rows.
        used = folds.in_data(np.flatnonzero(folds.codes != fold))
        request = with_rows(request, np.sort(stays.cumsum()[used] - 1))
    return cast(QRFit, fit.refit_to_other_rows(request))


def _as_new_data(scope: Scope, learned: Learned, nodes: Iterable[Node]) -> Scope:
    """Move the arrays and frames that came from `env` into the data, where alone a prediction looks for rows."""
    names = [name for name in names_used(nodes) if learned.has_rows(name)]
    outside = [name for name in names if name in scope.env and scope.column_name(name) is None]
    if not outside:
        return scope
    frames = [scope.env[name] for name in outside if name in learned.frames]
    columns: dict[str, Any] = {str(label): column for frame in frames for label, column in frame.items()}
    for name in (name for name in names if name in learned.columns):
        if name in learned.members:
            raise LmpyError(f"'{name}' comes from two data frames; fit to one, passed as `data`")
        columns[name] = scope.env[name] if name in outside else scope.column(scope.column_name(name) or name)
    labelled = {
        name: each if np.ndim(each) == 2 else pd.Series(each).set_axis(scope.index) for name, each in columns.items()
    }
    return with_data(scope, labelled, "data")


def _predictions(estimates: Estimates, rows: Rows, cases: Cases, members: Array) -> Array:
    """Predict `rows`, which are these `members` of the fit's. Only a row of weight zero may be inestimable."""
    values = path_predictions(rows, estimates.padded(estimates.values, 0)[None])
    if (inestimable := inestimable_rows(estimates, rows)).any():
        if (refused := inestimable & cases.counted[members]).any():
            raise _not_estimable(cases.rows, int(members[refused.argmax()]))
        values[inestimable] = np.nan
    return estimates.link.inverse(values)


def _not_estimable(rows: Rows, row: int) -> LmpyError:
    values = (
        f"{deparse(variable)} = {factor.levels[rows.levels(variable)[row]]}"
        for variable, factor in rows.design.factors.items()
    )
    levels = f" ({', '.join(values)})" if rows.design.factors else ""
    return LmpyError(
        f"the other rows do not determine a prediction for row {rows.frame.row_label(row)}{levels}; "
        "use a smaller model, or other folds"
    )


def _in_row_order(folds: Folds, predictions: list[Array]) -> Array:
    """Put the folds' predictions in the order of the rows. A path is cut to the steps that every fold has."""
    steps = min(each.shape[1] for each in predictions)
    ordered = np.empty((len(folds.codes), steps))
    for members, values in zip(folds.members, predictions, strict=True):
        ordered[members] = values[:, :steps]
    return ordered
