"""Regression on principal components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.components.pca import PrincipalComponents, principal_components
from lmpy.data.scope import Scope
from lmpy.design.coding import INTERCEPT
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.design.survey import response_matrix
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import new_request
from lmpy.fitting.fit import Fit
from lmpy.fitting.least_squares import fit_model
from lmpy.fitting.problem import frames_for, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.tree import Constant, Name, Number, joined
from lmpy.inference.cases import fitted, residuals
from lmpy.inference.predict import Interval, predict
from lmpy.inference.summary import Summary, summarise
from lmpy.printing.numbers import count, format_number, format_numbers
from lmpy.printing.parts import BLANK, Code, Heading, Line, Part, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.validation import whole_number


def pcr(
    formula: str,
    data: Any = None,
    *,
    ncomp: int | None = None,
    variance: float | None = None,
    eigenvalue: float | None = None,
    scale: bool = False,
    subset: Any = None,
    env: Any = None,
) -> ComponentRegression:
    """Regress on the predictors' leading principal components. The predictors may be exactly collinear.

    Give one of: their number `ncomp`, the share of `variance` they must hold, or the `eigenvalue` each must exceed.

    >>> fit = pcr("Employed ~ .", dataset("longley"), variance=0.99, scale=True)
    >>> fit.ncomp, len(fit.coef())
    (3, 7)
    """
    if sum(each is not None for each in (ncomp, variance, eigenvalue)) != 1:
        raise LmpyError("give one of `ncomp`, `variance` and `eigenvalue`")
    request = new_request("pcr", parse_formula(formula), data=data, subset=subset, env=env)
    if request.scope.partitions is not None:
        raise LmpyError("pcr needs the data in memory; pass data.compute()")
    terms = request.terms()
    frames = frames_for(request, terms)
    design, frame = prepare(request, terms, frames).design, frames.template
    responses = response_matrix(terms, frame)
    if terms.offsets or not terms.intercept or len(design.names) < 2 or len(responses) > 1:
        raise LmpyError("pcr takes one response, an intercept and at least one predictor, and no offset")
    predictors = pd.DataFrame(Rows.of(design, frame).matrix()[:, 1:], frame.index, design.names[1:])
    pca = principal_components(predictors, True, scale, None, None)
    available = int((pca.sdev > max(predictors.shape) * np.finfo(float).eps * pca.sdev.iloc[0]).sum())
    if ncomp is None:
        ncomp = min(available, pca.n_components(variance=variance, eigenvalue=eigenvalue))
        if ncomp == 0:
            raise LmpyError(f"no component has that much variance: the largest has {pca.sdev.iloc[0] ** 2:.4g}")
    if (ncomp := whole_number("ncomp", ncomp, 1)) > available:
        raise LmpyError(f"'ncomp' is {ncomp}, but the predictors vary in only {available} directions")
    scores, response = pca.x.iloc[:, :ncomp], column_label(terms.variables[0])
    response = "response" if response in scores else response
    inner = Formula(Name(response), joined("+", [Name(name) for name in scores]))
    scope = Scope(scores.assign(**{response: responses[0]}))
    (fit,) = fit_model(Request("lm", inner, scope, has_data=True, shown={"data": Name("components")}))
    shown = {**request.shown, "ncomp": Number(ncomp)} | ({"scale": Constant("TRUE")} if scale else {})
    spec = Spec.of(design, frames, request.scope)
    return ComponentRegression(replace(pca, _spec=spec), ncomp, fit, replace(request, shown=shown).call_lines())


@dataclass(frozen=True, repr=False, eq=False)
class ComponentRegression(Result):
    """A regression on the first `ncomp` of the principal components `pca`.

    >>> pcr("mpg ~ wt + hp + disp", dataset("mtcars"), ncomp=2).pca.rotation.shape
    (3, 3)
    """

    pca: PrincipalComponents
    ncomp: int
    _fit: Fit
    _call: list[str]

    def coef(self) -> pd.Series:
        """The intercept and slopes, in the original variables' units.

        >>> pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=2).coef().round(3).tolist()
        [37.227, -3.878, -0.032]
        """
        intercept, *on_components = self._fit.coefficients
        slopes = self.pca.rotation.to_numpy()[:, : self.ncomp] @ np.array(on_components)
        slopes = slopes if self.pca.scale is None else slopes / self.pca.scale.to_numpy()
        return pd.Series(
            [intercept - slopes @ np.asarray(self.pca.center), *slopes], [INTERCEPT, *self.pca.rotation.index]
        )

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, as one column."""
        return self.coef().to_frame("Estimate")

    def predict(
        self, newdata: Any = None, *, interval: Interval = "none", level: float = 0.95, se_fit: bool = False
    ) -> Any:
        """Predictions from the original variables. Intervals take the components as given.

        >>> mtcars = dataset("mtcars")
        >>> pcr("mpg ~ wt + hp", mtcars, ncomp=2).predict(mtcars.head(1)).round(3).tolist()
        [23.572]
        """
        scores = None if newdata is None else self.pca.predict(newdata)
        return predict(self._fit, scores, interval=interval, level=level, se_fit=se_fit)

    def fitted(self) -> pd.Series:
        """The fitted values."""
        return fitted(self._fit)

    def resid(self) -> pd.Series:
        """The residuals."""
        return residuals(self._fit)

    def summary(self) -> Summary:
        """The summary of the regression on the components.

        >>> round(pcr("mpg ~ wt + hp", dataset("mtcars"), ncomp=2).summary().r_squared, 4)
        0.8268
        """
        return summarise(self._fit)

    def _layout(self) -> list[Part]:
        coefficients, share = self.coef(), self.pca.summary().importance.iloc[2, self.ncomp - 1]
        return [
            *(BLANK, Heading("Call:"), Code(self._call), BLANK, Heading("Coefficients:")),
            *(Vector(list(coefficients.index), format_numbers(coefficients, table_digits(3)), gap=2), BLANK),
            Line(
                count(self.ncomp),
                " of ",
                count(len(self.pca.sdev)),
                " components hold ",
                format_number(100 * share, 4),
                "% of the predictors' variance",
            ),
            BLANK,
        ]
