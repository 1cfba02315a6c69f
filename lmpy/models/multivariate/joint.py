"""What a matrix response adds to the fits of its columns. It works on all the columns at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.response import response_matrix, total_offset
from lmpy.errors import LmpyError
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import is_call_to
from lmpy.formula.tree import children
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.inference.coefficients import coefficient_tests
from lmpy.inference.predict import predict
from lmpy.labelled import text_index
from lmpy.linalg.products import times
from lmpy.models.lm.goodness import Goodness
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.validation import one_of, true_or_false


def response_labels(responses: Responses) -> list[str]:
    """Each column's name; without names, its expression in `cbind`, or Y1, Y2 and so on."""
    names, response = responses.names, responses.design.terms.variables[0]
    named = any(names) and responses.design.names
    if not named and is_call_to("cbind", response) and len(children(response)) == len(names):
        return [deparse(node) for node in children(response)]
    return names if all(names) else [name or f"Y{j + 1}" for j, name in enumerate(names)]


def stacked_names(responses: Responses) -> list[str]:
    return [f"{response}:{name}" for response in responses.names for name in responses.design.names]


def stacked_index(labels: Sequence[str], rows: Sequence[str]) -> pd.MultiIndex:
    """Each of the `rows` under each response."""
    (outer, responses), (inner, terms) = text_index(labels).factorize(), text_index(rows).factorize()
    codes = [outer.repeat(len(rows)), np.tile(inner, len(labels))]
    return pd.MultiIndex([responses, terms], codes, verify_integrity=False)


def long_table(labels: Sequence[str], terms: Sequence[str], columns: Mapping[str, Array]) -> pd.DataFrame:
    """broom's shape for arrays that have a row for each response and a column for each term."""
    keys = {
        "response": text_index(labels).array.repeat(len(terms)),
        "term": text_index(terms).array.take(np.tile(np.arange(len(terms)), len(labels))),
    }
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()}, copy=False)


@ieee
def joint_covariance(fits: ResponseFits) -> pd.DataFrame:
    responses, root = fits.responses, fits.residual_root("vcov")
    solution, names = responses.solution, stacked_names(responses)
    unscaled = solution.padded(solution.padded(solution.inverse @ solution.inverse.T).T)
    return pd.DataFrame(np.kron(root.T @ root / responses.df_residual, unscaled), names, names)


@ieee
def confidence_limits(responses: Responses, level: float) -> list[Array]:
    """The lower and the upper, with a row for each response."""
    return [responses.solution.padded(limit.T).T for limit in responses.estimates.limits(level)]


def tidy(responses: Responses, conf_int: bool, conf_level: float, p_adjust: AdjustMethod | None) -> pd.DataFrame:
    names, tests = ("estimate", "std.error", "statistic", "p.value"), coefficient_tests(responses.estimates).values()
    columns = {name: responses.solution.padded(values.T).T for name, values in zip(names, tests, strict=True)}
    if p_adjust is not None:
        columns["adj.p.value"] = adjusted(columns["p.value"].ravel(), one_of("p_adjust", p_adjust, METHODS))
    if true_or_false("conf_int", conf_int):
        columns["conf.low"], columns["conf.high"] = confidence_limits(responses, conf_level)
    return long_table(response_labels(responses), responses.design.names, columns)


def glance(responses: Responses) -> pd.DataFrame:
    counts, norms = responses.counts, (responses.residual_norms, responses.explained_norms)
    intercept = responses.design.terms.intercept
    table = Goodness(counts.observations, responses.solution.rank, intercept, counts.log_weight_sum, *norms).glance()
    table.insert(0, "response", text_index(response_labels(responses)))
    return table


@ieee
def residuals(fits: ResponseFits, purpose: str) -> Array:
    """A column for each response."""
    responses, cases = fits.responses, fits[0].cases(purpose)
    left, coefficients = response_matrix(fits[0].terms, cases.frame).T.copy(), _coefficients(responses)
    for positions, matrix in cases.rows.dense():
        left[positions] -= times(matrix, coefficients)
    left[np.ix_(cases.counted, responses.residual_norms == 0)] = 0
    for column in fits.refined:
        left[:, column] = fits[column].cases(purpose).residuals
    return left


def fitted(fits: ResponseFits, purpose: str) -> Array:
    observed = fits[0].cases(purpose).frame[fits[0].terms.variables[0]].numbers
    return observed - residuals(fits, purpose)


@ieee
def predictions(fits: ResponseFits, newdata: Any, rankdeficient: str) -> pd.DataFrame:
    """The first response's own prediction checks the rows, and says which of them can be estimated."""
    first, responses = predict(fits[0], newdata, rankdeficient=rankdeficient), fits.responses
    if not isinstance(first, pd.Series):
        raise LmpyError("for several responses this needs the data in memory; fit one response at a time")
    rows = fits[0].spec.rows(fits[0].spec.scope(newdata))
    means, offset = rows.matrix() @ _coefficients(responses), total_offset(rows.design.terms, rows.frame)
    means = rows.frame.on_all_rows(means if offset is None else means + offset[:, None])
    means[first.isna().to_numpy()] = np.nan
    return pd.DataFrame(means, first.index, text_index(response_labels(responses)), copy=False)


def _coefficients(responses: Responses) -> Array:
    return responses.solution.padded(responses.values, 0)
