"""Feasible weighted least squares (`fwls`), whose weights are estimated from the residuals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_array
from lmpy.data.chunks import InMemory
from lmpy.data.scope import reserved_name
from lmpy.data.values import numeric
from lmpy.design.frame import Frame, Frames, Selection
from lmpy.errors import LmpyError
from lmpy.expressions.learned import Learned
from lmpy.fitting.arguments import ESTIMATED_WEIGHTS
from lmpy.fitting.digest import Digest
from lmpy.fitting.problem import prepare
from lmpy.fitting.request import Request
from lmpy.fitting.side_models import side_frame, side_terms
from lmpy.formula.terms import Formula, Terms, expand
from lmpy.formula.tree import Name, Node
from lmpy.formula.update import with_terms
from lmpy.models.lm.fit import LeastSquaresFit, fit_single
from lmpy.models.lm.responses import fit_problem

_LOG_VARIANCE = Name(reserved_name("log variance"))


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimatedWeightsFit(LeastSquaresFit):
    """Least squares under weights that came from a regression of the log squared residuals."""

    log_variance: LeastSquaresFit
    #: The `variance` formula of `fwls`. None stands for the model's own terms.
    variance: str | None

    @property
    def variance_model(self) -> LeastSquaresFit:
        return self.log_variance

    @property
    def has_prediction_intervals(self) -> bool:
        return set(self.log_variance.spec.input_columns) <= set(self.spec.input_columns)

    def refit(self, request: Request, terms: Terms | None = None) -> EstimatedWeightsFit:
        """The weights stay as they are, so that models with other terms can be compared with this one."""
        return EstimatedWeightsFit.extending(
            super().refit(request, terms), log_variance=self.log_variance, variance=self.variance
        )

    def refit_to_other_rows(self, request: Request) -> LeastSquaresFit:
        return fit_weighted(fit_single(without_weights(request)), self.variance)

    def for_display(self, kept: Digest) -> Self:
        return replace(super().for_display(kept), log_variance=self.log_variance.for_display(Digest()))


def without_weights(request: Request) -> Request:
    return replace(request, selection=replace(request.selection, weights=None)).showing({"weights": None})


@ieee
def fit_weighted(unweighted: LeastSquaresFit, variance: str | None) -> LeastSquaresFit:
    """Refit on the same prepared rows, with weights from a model of the residuals' variance."""
    model = _variance_model(unweighted, variance)
    request = unweighted.request
    cases = model.cases("fwls")
    weights = cases.frame.on_all_rows(np.exp(-cases.fitted))
    # The weights go into the request as an array, so that `step` and others treat them as if a user had given them.
    scope, node = with_array(request.scope, ESTIMATED_WEIGHTS, weights)
    selection = replace(request.selection, weights=node)
    request = replace(request, scope=scope, selection=selection, shown={**request.shown, "weights": Name("estimated")})
    frames = _with_variable(unweighted.cases("fwls").frame, unweighted.spec.learned, node, weights, selection)
    return EstimatedWeightsFit.extending(
        fit_problem(prepare(request, unweighted.terms, frames))[0], log_variance=model, variance=variance
    )


def _variance_model(fit: LeastSquaresFit, variance: str | None) -> LeastSquaresFit:
    """The regression of the log squared residuals on the fit's own terms, or on the `variance` formula."""
    cases = fit.cases("fwls")
    request = fit.request
    sizes = np.abs(cases.residuals)
    # A residual of zero says nothing of the variance, and its logarithm would claim that there is none.
    informative = sizes > max(1e-8 * fit.sigma, 1e-15 * fit.solution.fitted_norm / np.sqrt(fit.n))
    if not informative.any():
        raise LmpyError("fwls cannot estimate variances from an exact fit: all its residuals are zero")
    typical = 2 * np.log(sizes[informative]).mean()
    logs = cases.frame.on_all_rows(np.where(informative, 2 * np.log(sizes), typical))
    request, given = (request, fit.terms) if variance is None else side_terms(request, variance)
    plain = replace(given, formula=Formula(_LOG_VARIANCE, given.formula.right), variables=(), intercept=True)
    terms = expand(with_terms(plain, given.terms))
    widened = side_frame(fit, request.scope, terms.variables[1:], "fwls")
    frames = _with_variable(widened.template, widened.learned, _LOG_VARIANCE, logs, Selection())
    request = Request("lm", terms.formula, request.scope, contrasts=request.contrasts)
    return fit_problem(prepare(request, terms, frames))[0]


def _with_variable(frame: Frame, learned: Learned, node: Node, numbers: Array, selection: Selection) -> Frames:
    frame = replace(frame, values=frame.values | {node: numeric(numbers)}, selection=selection)
    return Frames(InMemory(frame), frame, learned)
