"""Predictions, with their standard errors and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_array
from lmpy.data.chunks import total
from lmpy.data.scope import Scope
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.design.survey import total_offset
from lmpy.errors import LmpyError, warn
from lmpy.expressions.evaluate import Evaluator, column_names
from lmpy.fitting.fit import Cases, Fit
from lmpy.formula.parser import parse
from lmpy.formula.tree import Name, Node, Number
from lmpy.inference.coefficients import positions_of, t_quantile
from lmpy.linalg.solve import Solution, column_norms
from lmpy.validation import one_of


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a prediction needs of a fit: none of its rows, so it is small enough to send to every partition."""

    spec: Spec
    solution: Solution
    estimates: Array
    sigma: float
    #: How far an aliased column may depart from the others in a row that is still estimable; None not to check.
    slack: float | None
    n: int

    @staticmethod
    def of(fit: Fit, checks_estimability: bool = True) -> Predictor:
        slack = max(1e-6, 10 * fit.request.tol) if checks_estimability and fit.solution.aliased.any() else None
        return Predictor(fit.spec, fit.solution, fit.estimates, float(fit.sigma), slack, fit.n)

    def rows(self, scope: Scope) -> Rows:
        return self.spec.rows(scope)

    def means(self, rows: Rows) -> Array:
        offset = total_offset(self.spec.design.terms, rows.frame)
        values = rows.times(self.solution.padded(self.estimates, 0))
        return values if offset is None else values + offset

    def errors(self, matrix: Array, among: Array | slice = slice(None)) -> Array:
        """The standard error of each row of `matrix` times the estimates, or some of them."""
        return self.sigma * column_norms((matrix @ self.solution.inverse[among]).T)

    def inestimable(self, rows: Rows) -> Array:
        """Rows that break the dependence between the aliased and the kept columns."""
        broken = np.zeros(len(rows.frame), bool)
        if self.slack is not None:
            solution = self.solution
            typical = column_norms(solution.aliased_effects) / np.sqrt(self.n)
            for positions, matrix in rows.dense():
                kept, aliased = matrix[:, solution.kept], matrix[:, solution.aliased]
                size = np.abs(aliased) + np.abs(kept) @ np.abs(solution.aliasing) + typical
                broken[positions] = (np.abs(aliased - kept @ solution.aliasing) > self.slack * size).any(axis=1)
        return broken


@dataclass(frozen=True, eq=False)
class _Job:
    predictor: Predictor
    se_fit: bool
    df: int
    interval: str
    reach: float
    weights: Node | None
    variance: Predictor | None
    #: For predictions by term: the terms wanted, and the column means that they are centred on.
    terms: list[int] | None
    centres: Array


def predict(
    fit: Fit,
    newdata: Any = None,
    *,
    se_fit: bool = False,
    interval: str = "none",
    level: float = 0.95,
    type: str = "response",
    terms: str | Sequence[str] | None = None,
    weights: Any = None,
    rankdeficient: str = "NA",
) -> Any:
    interval = one_of("interval", interval or "none", ("none", "confidence", "prediction"))
    by_term = one_of("type", type, ("response", "terms")) == "terms"
    predictor = Predictor.of(fit, one_of("rankdeficient", rankdeficient, ("NA", "simple")) == "NA")
    scope = fit.request.scope if newdata is None else fit.spec.scope(newdata)
    weights_node = None
    if weights is not None:
        scope, weights_node = _with_weights(scope, weights)
    variance = None
    if fit.variance_model and weights is None and newdata is not None and interval == "prediction":
        variance = Predictor.of(fit.variance_model)
    if interval == "prediction":
        _warn_of_assumptions(fit, newdata is None, weights is not None or variance is not None)
    labels = fit.terms.labels
    wanted = (list(range(len(labels))) if terms is None else positions_of(terms, labels, "term")) if by_term else None
    centres = column_means(fit) if by_term and fit.terms.intercept else np.zeros(len(fit.design.names))
    reach = t_quantile(fit, level)
    job = _Job(predictor, bool(se_fit), fit.df_residual, interval, reach, weights_node, variance, wanted, centres)
    if newdata is not None:
        if scope.partitions is not None:
            # On no rows, this refuses what cannot be computed a partition at a time.
            _row_weights(job, scope, predictor.rows(scope))
        names = [*scope.labels] if weights is not None or variance else _needed_columns(fit)
        return scope.pieces(names).map(partial(_predict_new, job)).collection()
    if weights_node is None:
        return fit.pieces.map(partial(_predict_own, job, None)).collection()
    return _predict_own(job, scope, fit.cases("predict with `weights` and no `newdata`"))


def column_means(fit: Fit) -> Array:
    sums: Array = total(fit.pieces, lambda cases: sum((matrix.sum(axis=0) for _, matrix in cases.rows.dense()), 0))
    return sums / fit.survey.rows


def _needed_columns(fit: Fit) -> list[str]:
    nodes = [*fit.terms.variables, *filter(None, [fit.request.selection.offset])]
    return [name for node in nodes for name in column_names(node)]


def _with_weights(scope: Scope, weights: Any) -> tuple[Scope, Node]:
    if isinstance(weights, str):
        if scope.partitions is not None and not isinstance(parse(weights.removeprefix("~")), Name | Number):
            raise LmpyError("with a Dask frame, the `weights` of predict must be a column or a number")
        return scope, parse(weights.removeprefix("~"))
    if isinstance(weights, int | float | np.number):
        return scope, Number(float(weights))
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


def _row_weights(job: _Job, scope: Scope, rows: Rows) -> Array | None:
    if job.variance is not None:
        own = job.variance.rows(scope)
        weights = np.exp(-own.frame.on_all_rows(job.variance.means(own)))
    elif job.weights is not None:
        weights = Evaluator(scope).value(job.weights).flat.numbers
    else:
        return None
    if len(weights) not in (1, len(rows.frame.all_labels)) or (weights < 0).any():
        raise LmpyError("'weights' must be one number, or one for each row, and none negative")
    return weights if len(weights) == 1 or rows.frame.used is None else weights[rows.frame.used]


@ieee
def _predict_new(job: _Job, scope: Scope) -> Any:
    rows = job.predictor.rows(scope)
    if job.terms is not None:  # An NA spoils only the terms that it is in.
        rows = replace(rows, frame=replace(rows.frame, used=None), responses=np.empty((0, len(scope.data))))
    values, columns = _table(job, rows, job.predictor.means(rows), _row_weights(job, scope, rows), None)
    values, index = rows.frame.on_all_rows(values), scope.data.index
    return _with_attributes(job, pd.Series(values, index) if columns is None else pd.DataFrame(values, index, columns))


@ieee
def _predict_own(job: _Job, scope: Scope | None, cases: Cases) -> Any:
    weights = cases.frame.weights if scope is None else _row_weights(job, scope, cases.rows)
    return _with_attributes(job, cases.labelled(*_table(job, cases.rows, cases.fitted, weights, cases.counted)))


def _with_attributes(job: _Job, result: Any) -> Any:
    if job.se_fit:
        result.attrs |= {"df": job.df, "residual.scale": job.predictor.sigma}
    if job.terms is not None:
        result.attrs["constant"] = float(job.centres[job.predictor.solution.kept] @ job.predictor.estimates)
    return result


def _table(job: _Job, rows: Rows, means: Array, weights: Array | None, fitted_to: Array | None) -> tuple[Array, Any]:
    """The numbers for the complete rows, and their column labels; none for a single column."""
    predictor = job.predictor
    needs_errors = job.se_fit or job.interval != "none"
    if job.terms is not None:
        means, errors = _by_term(job, job.terms, rows, needs_errors)
    else:
        means, errors = means[:, None], np.empty((len(means), 1))
        for positions, matrix in rows.dense() if needs_errors else ():
            errors[positions, 0] = predictor.errors(matrix[:, predictor.solution.kept])
    parts = {"fit": means}
    if job.interval != "none":
        noise = (
            predictor.sigma / np.sqrt(1 if weights is None else weights[:, None]) if job.interval == "prediction" else 0
        )
        reach = job.reach * np.hypot(errors, noise)
        parts |= {"lwr": means - reach, "upr": means + reach}
    values = np.hstack([*parts.values(), *[errors] * job.se_fit])
    if fitted_to is None or not fitted_to.all():
        broken = predictor.inestimable(rows) & (True if fitted_to is None else ~fitted_to)
        if broken.any():
            first = rows.frame.row_label(int(broken.argmax()))
            warn(
                "prediction from rank-deficient fit; NAs produced for non-estimable cases: "
                f"{broken.sum():,} rows, the first of them {first}"
            )
            values[broken] = np.nan
    names = [*parts, *["se.fit"] * job.se_fit]
    if job.terms is None:
        return (values, names) if needs_errors else (values[:, 0], None)
    labels = [predictor.spec.design.terms.labels[term] for term in job.terms]
    return values, pd.MultiIndex.from_product([names, labels]) if needs_errors else labels


def _by_term(job: _Job, terms: list[int], rows: Rows, needs_errors: bool) -> tuple[Array, Array]:
    predictor, kept = job.predictor, job.predictor.solution.kept
    means, errors = np.zeros((2, len(rows.frame), len(terms)))
    groups = [np.flatnonzero(predictor.spec.design.assign[kept] == term + 1) for term in terms]
    for positions, matrix in rows.dense():
        for j, among in enumerate(groups):
            centred = matrix[:, kept[among]] - job.centres[kept[among]]
            means[positions, j] = centred @ predictor.estimates[among]
            if needs_errors:
                errors[positions, j] = predictor.errors(centred, among)
    for j, term in enumerate(terms):
        for variable in set(predictor.spec.design.terms.terms[term]) & set(predictor.spec.design.factors):
            missing = rows.frame[variable].missing
            means[missing, j] = errors[missing, j] = np.nan
    return means, errors
