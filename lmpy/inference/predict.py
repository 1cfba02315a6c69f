"""Predictions, with their standard errors and intervals; and predictions along a path of coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_array
from lmpy.data.scope import Scope
from lmpy.design.frame import total_offset
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec, names_used
from lmpy.errors import LmpyError, warn
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.cases import Cases, on_index
from lmpy.fitting.estimates import Estimates, critical_value
from lmpy.fitting.fit import Fit
from lmpy.fitting.links import IDENTITY, Link
from lmpy.formula.parser import parse
from lmpy.formula.tree import Name, Node, Number
from lmpy.inference.coefficients import positions_of
from lmpy.linalg.products import times
from lmpy.validation import non_negative, one_of, true_or_false

Interval = Literal["none", "confidence", "prediction"]


@dataclass(frozen=True, eq=False)
class _PredictionPlan:
    """All that a prediction needs. It holds none of the fit's rows, so it can be sent to every partition."""

    spec: Spec
    estimates: Estimates
    #: The link whose inverse is applied at the end.
    link: Link
    checks_estimability: bool
    se_fit: bool
    interval: str
    critical_value: float
    weights: Node | None
    #: The model of log variance, which gives the new rows' weights.
    variance: tuple[Spec, Estimates] | None
    #: For predictions by term: the terms wanted, and the column means that they are centred on.
    terms: list[int] | None
    centres: Array


def predict(
    fit: Fit,
    newdata: Any = None,
    *,
    se_fit: bool = False,
    interval: str | None = "none",
    level: float = 0.95,
    type: str = "response",
    terms: str | Sequence[str] | None = None,
    weights: Any = None,
    rankdeficient: str = "NA",
) -> Any:
    interval = one_of("interval", "none" if interval is None else interval, ("none", "confidence", "prediction"))
    kind = one_of("type", type, ("link", "response", "terms"))
    estimates = fit.estimates
    checks = one_of("rankdeficient", rankdeficient, ("NA", "simple")) == "NA"
    if newdata is None:
        fit.rows("predict without `newdata`")
    scope = fit.request.scope if newdata is None else fit.spec.scope(newdata)
    weights_node = None
    if weights is not None:
        scope, weights_node = _with_weights(scope, weights)
    variance = None
    if fit.variance_model and weights is None and newdata is not None and interval == "prediction":
        variance = fit.variance_model.spec, fit.variance_model.estimates
    if interval == "prediction":
        _warn_of_assumptions(fit, newdata is None, weights is not None or variance is not None)
    wanted = None
    centres = np.zeros(len(estimates.names))
    if kind == "terms":
        labels = fit.terms.labels
        wanted = list(range(len(labels))) if terms is None else positions_of(terms, labels, "term")
        centres = fit.column_means if fit.terms.intercept else centres
    plan = _PredictionPlan(
        spec=fit.spec,
        estimates=estimates,
        link=estimates.link if kind == "response" else IDENTITY,
        checks_estimability=checks and fit.rank < len(estimates.names),
        se_fit=true_or_false("se_fit", se_fit),
        interval=interval,
        critical_value=critical_value(level, estimates.df) if interval != "none" else np.nan,
        weights=weights_node,
        variance=variance,
        terms=wanted,
        centres=centres,
    )
    if newdata is None:
        if weights_node is None:
            return fit.pieces.map(partial(_predict_fitted_rows, plan, None)).collection()
        return _predict_fitted_rows(plan, scope, fit.cases("predict with `weights` and no `newdata`"))
    if scope.partitions is None:
        return _predict_new_rows(plan, scope)
    # A trial on the empty template refuses at once whatever cannot be computed a partition at a time.
    _row_weights(plan, scope, fit.spec.rows(scope))
    names = [*scope.labels] if weights is not None or variance else names_used(fit.spec.inputs)
    return scope.pieces(names).map(partial(_predict_new_rows, plan)).collection()


def linear_predictor(estimates: Estimates, rows: Rows) -> Array:
    offset = total_offset(rows.design.terms, rows.frame)
    values = rows.times(estimates.padded(estimates.values, 0))
    return values if offset is None else values + offset


def inestimable_rows(estimates: Estimates, rows: Rows) -> Array:
    inestimable = np.zeros(len(rows.frame), bool)
    for positions, matrix in rows.dense() if estimates.aliased.any() else ():
        inestimable[positions] = estimates.estimability.inestimable(matrix)
    return inestimable


def blank_inestimable(predictions: Array, inestimable: Array, rows: Rows) -> None:
    """Put NaN in place of the predictions that the fit cannot determine, with a warning if there are any."""
    if inestimable.any():
        first = rows.frame.row_label(int(inestimable.argmax()))
        warn(
            "prediction from rank-deficient fit; NAs produced for non-estimable cases: "
            f"{inestimable.sum():,} rows, the first of them {first}"
        )
        predictions[inestimable] = np.nan


def _with_weights(scope: Scope, weights: Any) -> tuple[Scope, Node]:
    if isinstance(weights, str):
        if scope.partitions is not None and not isinstance(parse(weights.removeprefix("~")), Name | Number):
            raise LmpyError("with a Dask frame, the `weights` of predict must be a column or a number")
        return scope, parse(weights.removeprefix("~"))
    if isinstance(weights, int | float | np.number):
        return scope, Number(non_negative("weights", weights))
    return with_array(scope, "weights", weights)


def _warn_of_assumptions(fit: Fit, own_rows: bool, has_variances: bool) -> None:
    if own_rows:
        warn("predictions on current data refer to _future_ responses")
    if fit.request.selection.weights is not None and not has_variances:
        warn(
            "assuming prediction variance inversely proportional to weights used for fitting"
            if own_rows
            else "Assuming constant prediction variance even though model fit is weighted; pass the new rows' `weights`"
        )


def _row_weights(plan: _PredictionPlan, scope: Scope, rows: Rows) -> Array | None:
    if plan.variance is not None:
        spec, estimates = plan.variance
        own = spec.rows(scope)
        weights = np.exp(-own.frame.on_all_rows(linear_predictor(estimates, own)))
    elif plan.weights is not None:
        weights = Evaluator(scope).value(plan.weights).flat.numbers
    else:
        return None
    if len(weights) not in (1, len(rows.frame.all_labels)) or (weights < 0).any():
        raise LmpyError("'weights' must be one number, or one for each row, and none negative")
    return weights if len(weights) == 1 or rows.frame.used is None else weights[rows.frame.used]


@ieee
def _predict_new_rows(plan: _PredictionPlan, scope: Scope) -> Any:
    rows = plan.spec.rows(scope)
    if plan.terms is not None:  # An NA spoils only the terms that it is in.
        rows = replace(rows, frame=replace(rows.frame, used=None), responses=np.empty((0, scope.size)))
    values, columns = _table(plan, rows, linear_predictor(plan.estimates, rows), _row_weights(plan, scope, rows), None)
    values = rows.frame.on_all_rows(values)
    index = scope.index
    return _with_attributes(plan, on_index(values, index, columns))


@ieee
def _predict_fitted_rows(plan: _PredictionPlan, scope: Scope | None, cases: Cases) -> Any:
    weights = cases.frame.weights if scope is None else _row_weights(plan, scope, cases.rows)
    return _with_attributes(
        plan, cases.labelled(*_table(plan, cases.rows, cases.linear_predictor, weights, cases.counted))
    )


def _with_attributes(plan: _PredictionPlan, result: Any) -> Any:
    if plan.se_fit:
        result.attrs |= {"df": plan.estimates.df, "residual.scale": plan.estimates.scale}
    if plan.terms is not None:
        result.attrs["constant"] = float(plan.centres[plan.estimates.kept] @ plan.estimates.values)
    return result


def _table(
    plan: _PredictionPlan, rows: Rows, means: Array, weights: Array | None, fitted_to: Array | None
) -> tuple[Array, Any]:
    """Return the predictions for the complete rows, and their column labels, or None for a single column.

    `fitted_to` marks the rows that the model was fitted to, which are always estimable.
    """
    estimates = plan.estimates
    needs_errors = plan.se_fit or plan.interval != "none"
    if plan.terms is not None:
        means, errors = _by_term(plan, plan.terms, rows, needs_errors)
    else:
        means = means[:, None]
        errors = np.empty((len(means), 1))
        for positions, matrix in rows.dense() if needs_errors else ():
            errors[positions, 0] = estimates.errors_of(matrix[:, estimates.kept])
    parts = {"fit": means}
    if plan.interval != "none":
        residual_sd = (
            estimates.scale / np.sqrt(1 if weights is None else weights[:, None])
            if plan.interval == "prediction"
            else 0
        )
        margin = plan.critical_value * np.hypot(errors, residual_sd)
        parts |= {"lwr": means - margin, "upr": means + margin}
    if plan.se_fit:
        parts["se.fit"] = errors
    values = np.concatenate(
        [*(parts if plan.link is IDENTITY else _on_response_scale(plan.link, parts)).values()], axis=1
    )
    if plan.checks_estimability and (fitted_to is None or not fitted_to.all()):
        inestimable = inestimable_rows(estimates, rows) & (True if fitted_to is None else ~fitted_to)
        blank_inestimable(values, inestimable, rows)
    names = list(parts)
    if plan.terms is None:
        return (values, names) if needs_errors else (values[:, 0], None)
    labels = [plan.spec.design.terms.labels[term] for term in plan.terms]
    return values, pd.MultiIndex.from_product([names, labels]) if needs_errors else labels


def _on_response_scale(link: Link, parts: dict[str, Array]) -> dict[str, Array]:
    undone = {"fit": link.inverse(parts["fit"])}
    if "lwr" in parts:
        undone["lwr"], undone["upr"] = link.limits(parts["fit"], parts["lwr"], parts["upr"])
    if "se.fit" in parts:
        undone["se.fit"] = parts["se.fit"] * np.abs(link.mu_eta(parts["fit"]))
    return undone


def _by_term(plan: _PredictionPlan, terms: list[int], rows: Rows, needs_errors: bool) -> tuple[Array, Array]:
    """Return each term's centred contribution to the linear predictor, and its standard error."""
    estimates = plan.estimates
    design = plan.spec.design
    kept = plan.estimates.kept
    means, errors = np.zeros((2, len(rows.frame), len(terms)))
    groups = [np.flatnonzero(design.assign[kept] == term + 1) for term in terms]
    for positions, matrix in rows.dense():
        for j, among in enumerate(groups):
            centred = matrix[:, kept[among]] - plan.centres[kept[among]]
            means[positions, j] = centred @ estimates.values[among]
            if needs_errors:
                errors[positions, j] = estimates.errors_of(centred, among)
    for j, term in enumerate(terms):
        for variable in set(design.terms.terms[term]) & set(design.factors):
            missing = rows.frame[variable].missing
            means[missing, j] = errors[missing, j] = np.nan
    return means, errors


_MOST_PREDICTIONS = 10**8


def require_room(rows: int, steps: int) -> None:
    if steps > 1 and rows * steps > _MOST_PREDICTIONS:
        raise LmpyError(
            f"{rows:,} rows at each of {steps:,} steps are past the limit of {_MOST_PREDICTIONS:,} predictions; "
            "use a shorter path, or fewer rows"
        )


@ieee
def path_predictions(rows: Rows, coefficients: Array) -> Array:
    """Return a column of predictions for each row of `coefficients`, such as those under each ridge penalty."""
    require_room(len(rows.frame), len(coefficients))
    if len(coefficients) == 1:
        values = rows.times(coefficients[0])[:, None]
    else:
        values = np.empty((len(rows.frame), len(coefficients)))
        for positions, matrix in rows.dense():
            values[positions] = times(matrix, coefficients.T)
    offset = total_offset(rows.design.terms, rows.frame)
    return values if offset is None else values + offset[:, None]


def predict_path(fit: Fit, coefficients: Array, columns: pd.Index | None, newdata: Any) -> Any:
    """Label the predictions of a path: as a frame with these `columns`, or a Series. It is lazy for a Dask frame."""
    if newdata is None:
        return (
            fit.rows("predict without `newdata`").map(partial(_path_of_fitted_rows, coefficients, columns)).collection()
        )
    pieces = fit.spec.scope(newdata).pieces(names_used(fit.spec.inputs))
    return pieces.map(partial(_path_of_new_rows, fit.spec, coefficients, columns)).collection()


def _path_of_fitted_rows(coefficients: Array, columns: pd.Index | None, cases: Cases) -> Any:
    values = path_predictions(cases.rows, coefficients)
    return cases.labelled(values[:, 0] if columns is None else values, columns)


def _path_of_new_rows(spec: Spec, coefficients: Array, columns: pd.Index | None, scope: Scope) -> Any:
    rows = spec.rows(scope)
    values = rows.frame.on_all_rows(path_predictions(rows, coefficients))
    return pd.Series(values[:, 0], scope.index) if columns is None else pd.DataFrame(values, scope.index, columns)
