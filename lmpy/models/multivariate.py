"""What `lm` returns for a matrix response."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.inference import cases, coefficients, responses
from lmpy.inference.display import call_and_coefficients
from lmpy.inference.predict import predict
from lmpy.inference.responses import Summaries
from lmpy.inference.summary import summarise
from lmpy.models.base import SingleStratum
from lmpy.models.linear import LinearModel
from lmpy.printing.parts import Part


class RefusesTheRest:
    """Gives a reason, rather than an AttributeError, for a method that only an ordinary fit has."""

    _single_fit: Callable[[str], Fit]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(LinearModel, name, None)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda *arguments, **named: self._single_fit(name)


class MultivariateModel(SingleStratum, RefusesTheRest):
    """A fit of several responses. Its methods are `LinearModel`'s, with a column or entry for each response.

    >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).sigma().round(3).to_dict()
    {'mpg': 3.046, 'qsec': 1.789}
    """

    def _single_fit(self, purpose: str) -> NoReturn:
        raise LmpyError(f"{purpose} is not available for a fit of several responses; fit one response at a time")

    def _layout(self) -> list[Part]:
        return call_and_coefficients(self._fits)

    def _side_by_side(self, column: Callable[[Fit], Any]) -> pd.DataFrame:
        columns = [column(fit) for fit in self._fits]
        if not isinstance(columns[0], pd.Series):
            raise LmpyError("for several responses this needs the data in memory; fit one response at a time")
        return pd.concat(columns, axis=1, keys=responses.response_labels(self._fits))

    def summary(
        self, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
    ) -> Summaries:
        """The summary of each response."""
        summaries = [
            summarise(fit, correlation, digits, signif_stars) for fit in responses.as_single_responses(self._fits)
        ]
        return Summaries(responses.response_labels(self._fits), summaries)

    def coef(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients."""
        return self._side_by_side(lambda fit: coefficients.coef(fit, complete))

    to_frame = coef
    coefficients = property(coef)

    @property
    def residuals(self) -> pd.DataFrame:
        """The residuals of the rows used."""
        return self._side_by_side(lambda fit: cases.per_row(fit, "residuals", padded=False))

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The fitted values of the rows used."""
        return self._side_by_side(lambda fit: cases.per_row(fit, "fitted", padded=False))

    def resid(self, type: str = "working") -> pd.DataFrame:
        """The residuals, plain or weighted."""
        if type == "partial":
            self._single_fit("resid(type='partial')")
        return self._side_by_side(lambda fit: cases.resid(fit, type))

    def fitted(self) -> pd.DataFrame:
        """The fitted values."""
        return self._side_by_side(lambda fit: cases.per_row(fit, "fitted"))

    def predict(self, newdata: Any = None, *, rankdeficient: str = "NA", **others: Any) -> pd.DataFrame:
        """The predicted means. As in R, there are no intervals."""
        for name, value in others.items():
            if (name, value) not in (("interval", "none"), ("se_fit", False), ("type", "response")):
                self._single_fit(f"predict with `{name}`")
        return self._side_by_side(lambda fit: predict(fit, newdata, rankdeficient=rankdeficient))

    def sigma(self) -> pd.Series:
        """The residual standard errors."""
        return pd.Series([fit.sigma for fit in self._fits], responses.response_labels(self._fits))

    def deviance(self) -> pd.Series:
        """The residual sums of squares."""
        return pd.Series([fit.rss for fit in self._fits], responses.response_labels(self._fits))

    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The covariances of all the coefficients, named response:coefficient."""
        kept = ~np.tile(self._fits[0].solution.aliased, len(self._fits)) | complete
        return responses.joint_covariance(self._fits).iloc[kept, kept]

    def confint(self, parm: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals for all the coefficients, or those named as response:coefficient."""
        names = responses.stacked_names(self._fits)
        table = pd.concat([coefficients.confint(fit, level=level) for fit in self._fits]).set_axis(names)
        return table if parm is None else table.iloc[coefficients.positions_of(parm, names, "coefficient")]
