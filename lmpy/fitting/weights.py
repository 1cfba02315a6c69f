"""Weights estimated from the residuals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lmpy.arrays import ieee
from lmpy.data.scope import reserved_name
from lmpy.design.frame import Selection
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.least_squares import fit_model, fit_reduced, reduce_rows
from lmpy.fitting.request import Request
from lmpy.fitting.side_models import side_frame, side_terms
from lmpy.formula.terms import Formula, expand
from lmpy.formula.tree import Name
from lmpy.formula.update import with_terms
from lmpy.linalg.solve import norm

_LOG_VARIANCE = Name(reserved_name("log variance"))
_WEIGHTS = Name(reserved_name("weights"))


@ieee
def estimate_variance(fit: Fit, variance: str | None) -> Fit:
    """The regression of the log squared residuals on the fit's own terms, or on the `variance` formula."""
    cases, request = fit.cases("fwls"), fit.request
    sizes = np.abs(cases.residuals)
    # A residual of zero says nothing of the variance, and its logarithm would claim that there is none.
    informative = sizes > max(1e-8 * fit.sigma, 1e-15 * norm(fit.solution.effects[:, 0]) / np.sqrt(fit.n))
    if not informative.any():
        raise LmpyError("fwls cannot estimate variances from an exact fit: all its residuals are zero")
    typical = 2 * np.log(sizes[informative]).mean()
    logs = cases.frame.on_all_rows(np.where(informative, 2 * np.log(sizes), typical))
    request, given = (request, fit.terms) if variance is None else side_terms(request, variance)
    plain = replace(given, formula=Formula(_LOG_VARIANCE, given.formula.right), variables=(), intercept=True)
    terms = expand(with_terms(plain, given.terms))
    scope = request.scope.with_values({_LOG_VARIANCE.name: logs})
    frames = side_frame(fit, scope, terms.variables, "fwls")
    frame = replace(frames.template, selection=Selection())
    frames = replace(frames, pieces=frames.pieces.map(lambda _: frame), template=frame)
    request = Request("lm", terms.formula, scope, contrasts=request.contrasts)
    return fit_reduced(request, reduce_rows(request, terms, frames))[0]


@ieee
def fit_weighted(unweighted: Fit, variance: str | None) -> Fit:
    model, request = estimate_variance(unweighted, variance), unweighted.request
    cases = model.cases("fwls")
    weighted = replace(
        request,
        scope=request.scope.with_values({_WEIGHTS.name: cases.frame.on_all_rows(np.exp(-cases.fitted))}),
        selection=replace(request.selection, weights=_WEIGHTS),
        shown={**request.shown, "weights": Name("estimated")},
    )
    return replace(fit_model(weighted)[0], variance_model=model)
