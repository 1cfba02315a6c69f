"""What `lm` returns for a matrix response."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import RESPONSES
from lmpy.inference import cases, coefficients, responses
from lmpy.inference.display import call_and_coefficients
from lmpy.inference.predict import predict
from lmpy.inference.responses import Summaries
from lmpy.inference.summary import summarise
from lmpy.models.base import HasDesign, Model
from lmpy.printing.parts import Part
from lmpy.printing.result import Result


class MultivariateModel(Model, HasDesign, Result):
    """A fit of several responses. Its methods are `LinearModel`'s, with a column or entry for each response.

    >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).sigma().round(3).to_dict()
    {'mpg': 3.046, 'qsec': 1.789}
    """

    _kind = RESPONSES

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
        return self._side_by_side(lambda fit: coefficients.coef(fit.estimates, complete))

    to_frame = coef
    coefficients = property(coef)

    @property
    def residuals(self) -> pd.DataFrame:
        """The residuals of the rows used."""
        return self._side_by_side(lambda fit: cases.residuals(fit, padded=False))

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The fitted values of the rows used."""
        return self._side_by_side(lambda fit: cases.fitted(fit, padded=False))

    def resid(self, type: str = "working") -> pd.DataFrame:
        """The residuals, plain or weighted."""
        if type == "partial":
            raise LmpyError(RESPONSES.refusal("resid(type='partial')"))
        return self._side_by_side(lambda fit: cases.resid(fit, type))

    def fitted(self) -> pd.DataFrame:
        """The fitted values."""
        return self._side_by_side(lambda fit: cases.fitted(fit))

    def predict(self, newdata: Any = None, *, rankdeficient: str = "NA", **others: Any) -> pd.DataFrame:
        """The predicted means. As in R, there are no intervals."""
        for name, value in others.items():
            if (name, value) not in (("interval", "none"), ("se_fit", False), ("type", "response")):
                raise LmpyError(RESPONSES.refusal(f"predict with `{name}`"))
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
        table = pd.concat([coefficients.confint(fit.estimates, level=level) for fit in self._fits]).set_axis(names)
        return table if parm is None else table.iloc[coefficients.positions_of(parm, names, "coefficient")]
