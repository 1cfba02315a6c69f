"""Smaller models on exactly the rows of a fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lmpy.data.scope import reserved_name
from lmpy.design.spec import names_used
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, expand
from lmpy.formula.tree import Name, Node, Parens, call, joined


def on_same_rows(fit: Fit, formula: Formula) -> Request:
    """The fit's request with another formula. Rows stay out that only the dropped variables' NAs kept out."""
    request, variables = fit.request, expand(formula).variables
    labels = set(map(column_label, variables))
    contrasts = {name: each for name, each in request.contrasts.items() if name in labels}
    shown = {name: node for name, node in request.shown.items() if name != "contrasts" or contrasts}
    request = replace(request, formula=formula, contrasts=contrasts, shown=shown)
    dropped = [each for each in fit.terms.variables if each not in variables]
    if not (fit.counts.missing and dropped):
        return request
    complete, old = call("complete.cases", *dropped), request.selection.subset
    if old is None:
        subset: Node = complete
    elif Evaluator(request.scope).value(old).kind == "logical":
        subset = joined("&", [Parens(old), complete])
    else:
        used = np.asarray(fit.cases("a smaller model").frame.used)
        request = replace(request, scope=request.scope.with_values({reserved_name("subset"): used + 1}))
        subset = Name(reserved_name("subset"))
    # An array has no name that R code could show.
    is_code = reserved_name("subset") not in names_used([subset])
    shown = {**shown, "subset": subset if is_code else Name("complete_rows")}
    return replace(request, selection=replace(request.selection, subset=subset), shown=shown)
