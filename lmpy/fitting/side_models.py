"""Other variables on the rows that a fit used: variance formulas and the labels of clusters and folds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.binding import with_array
from lmpy.data.chunks import InMemory
from lmpy.data.columns import to_value
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.design.frame import Frame, Frames
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.arguments import with_names_from
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, Terms, expand, parse_formula
from lmpy.formula.tree import Node, names_in


def side_terms(request: Request, text: str) -> tuple[Request, Terms]:
    """Return a request that can evaluate a one-sided formula, and that formula's terms."""
    right = parse_formula(text, needs_response=False).right
    if request.scope.cut_down and "." in names_in(right):
        raise LmpyError("`.` stands for all the data's columns, and a pickled fit keeps only its own; name them")
    request = with_names_from(request, [right])
    written_out = replace(request, formula=Formula(request.formula.response, right)).terms().formula.right
    return request, expand(Formula(None, written_out))


def side_frame(fit: Fit, scope: Scope, variables: Iterable[Node], purpose: str) -> Frames:
    """The fit's frame with more variables, none of which may be NA in its rows."""
    frame = fit.cases(purpose).frame
    evaluator = Evaluator(scope)
    if scope.table is not fit.request.scope.table and not scope.index.equals(fit.request.scope.index):
        raise LmpyError("'data' must have the rows that the fit was given")
    values = {variable: evaluator.value(variable) for variable in variables if variable not in frame.values}
    widened: Frame = replace(frame, values=frame.values | values)
    for variable, value in values.items():
        if len(value) != len(frame.all_labels):
            raise LmpyError(f"variable lengths differ (found for '{column_label(variable)}')")
        missing = widened[variable].missing_rows
        if missing.any():
            row = frame.row_label(int(missing.argmax()))
            raise LmpyError(
                f"'{column_label(variable)}' is NA in row {row}, which the fit uses; fill it in or drop the row"
            )
    return Frames(InMemory(widened), widened, fit.spec.learned.joined(evaluator.learned))


def side_matrix(fit: Fit, request: Request, text: str) -> Array:
    """Return the design matrix of a one-sided formula, on the rows that the fit used."""
    request, terms = side_terms(request, text)
    frames = side_frame(fit, request.scope, terms.variables, "a variance formula")
    return Rows.of(prepare(request, terms, frames).design, frames.template).matrix()


class RowLabels(NamedTuple):
    #: The labels of the rows that the fit uses.
    used: Value
    #: The labels of all rows of its data, if they were given.
    everywhere: Value | None


def row_labels(fit: Fit, given: Any, argument: str, purpose: str) -> list[RowLabels]:
    """Read an argument that labels rows, such as `cluster`, and return the labels of each variable in it.

    It may be a formula, or one or more columns. A column may cover all the data's rows, or only those that the fit
    uses.
    """
    scope = fit.request.scope
    own = fit.cases(purpose).frame
    if isinstance(given, str):
        request, terms = side_terms(fit.request, given if "~" in given else f"~ {given}")
        scope = request.scope
        variables = terms.variables
    elif isinstance(given, pd.DataFrame) or getattr(given, "ndim", 1) == 2:
        columns = [column for _, column in given.items()] if isinstance(given, pd.DataFrame) else np.asarray(given).T
        return [labels for column in columns for labels in row_labels(fit, column, argument, purpose)]
    elif len(own) != scope.size and _is_for_used_rows(own, given):
        if (labels := to_value(given, argument)).missing.any():
            raise LmpyError(f"cannot handle NAs in '{argument}'")
        return [RowLabels(labels, None)]
    else:
        scope, node = with_array(scope, argument, given)
        variables = (node,)
    frame = side_frame(fit, scope, variables, purpose).template
    return [RowLabels(frame[variable], frame.values[variable]) for variable in variables]


def _is_for_used_rows(frame: Frame, labels: Any) -> bool:
    if isinstance(labels, pd.Series):
        return labels.index.equals(frame.index)
    return hasattr(labels, "__len__") and len(labels) == len(frame)
