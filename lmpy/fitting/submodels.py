"""Requests that are derived from a fit: for another formula on exactly its rows, or for another kind of model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from lmpy.arrays import Array
from lmpy.data.scope import is_reserved, reserved_name
from lmpy.design.spec import names_used
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.arguments import CHOSEN_ROWS, DEFAULTS, changed_request, new_request
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, expand, parse_formula
from lmpy.formula.tree import Name, Node, Number, Parens, call, joined


def on_same_rows(fit: Fit, formula: Formula) -> Request:
    """Return the fit's request with another formula, on the same rows.

    A row that was left out for an NA in a variable that is now dropped stays out, by a `subset` of `complete.cases`.
    """
    request = replace(fit.request, fit_name=None)
    variables = expand(formula).variables
    labels = set(map(column_label, variables))
    contrasts = {name: each for name, each in request.contrasts.items() if name in labels}
    shown = {name: node for name, node in request.shown.items() if name != "contrasts" or contrasts}
    request = replace(request, formula=formula, contrasts=contrasts, shown=shown)
    dropped = [each for each in fit.terms.variables if each not in variables]
    if not (fit.counts.missing and dropped):
        return request
    complete = call("complete.cases", *dropped)
    old = request.selection.subset
    if old is None:
        subset: Node = complete
    elif Evaluator(request.scope).value(old).kind == "logical":
        subset = joined("&", [Parens(old), complete])
    else:
        request = with_rows(request, np.asarray(fit.cases("a smaller model").frame.used))
        subset = request.selection.subset or complete
    # A subset that was given as an array has no R code for the call to show.
    is_code = not any(map(is_reserved, names_used([subset])))
    shown = {**shown, "subset": subset if is_code else Name("complete_rows")}
    return replace(request, selection=replace(request.selection, subset=subset), shown=shown)


def with_rows(request: Request, positions: Array) -> Request:
    """Return the request with the rows at these positions as its subset."""
    scope = request.scope
    subset = cast(Node, Name(reserved_name(CHOSEN_ROWS)))
    # A mask is compact, but cannot reorder or repeat rows.
    if (positions[1:] > positions[:-1]).all():
        scope = scope.with_values({reserved_name(CHOSEN_ROWS): np.bincount(positions, minlength=scope.size) > 0})
    else:
        subset = call("c", *(Number(row + 1) for row in positions.tolist()))
    return replace(request, scope=scope, selection=replace(request.selection, subset=subset))


def request_for(
    function: str, formula: str | FittedModel, needs: Trait = Trait.LEAST_SQUARES, **arguments: Any
) -> Request:
    """Make the request of a function that takes either a formula or a fitted model.

    A model must have the traits in `needs`. It brings its own data and arguments, except where others are given.
    """
    if not kind_of(formula):
        return new_request(function, parse_formula(formula), **arguments)
    fit = unwrap(cast(FittedModel, formula), f"{function.replace('.', '_')} of a fit", needs)
    changed = {name: value for name, value in arguments.items() if not _is_default(name, value)}
    if "data" not in changed:
        fit.rows(f"{function.replace('.', '_')} of a fit")
    return changed_request(replace(fit.request, function=function, fit_name=None), fit.terms.formula, changed)


def _is_default(name: str, value: Any) -> bool:
    return value is None or (np.isscalar(value) and value == DEFAULTS[name])
