"""broom's tables of a glm and of an rlm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import pandas as pd

from lmpy.fitting.fit import Fit
from lmpy.inference.adjust import AdjustMethod
from lmpy.reports import broom
from lmpy.validation import one_of, true_or_false


class HasGlmReports:
    _fits: Sequence[Fit]
    confint: Callable[..., pd.DataFrame]
    predict: Callable[..., Any]

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        p_adjust: AdjustMethod | None = None,
        *,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """broom's row for each coefficient. `conf_int` adds the intervals of `confint` at `conf_level`.

        `exponentiate` gives the estimates and limits as odds or rate ratios; the standard errors stay on the link
        scale. `p_adjust` names a method, and adds the column adj.p.value.

        >>> fit = glm("am ~ wt", dataset("mtcars"), family="binomial")
        >>> fit.tidy(exponentiate=True)["estimate"].round(4).iloc[1].item()
        0.0179
        """
        limits = self.confint(level=conf_level) if true_or_false("conf_int", conf_int) else None
        return broom.coefficient_rows(self._fits[0], limits, p_adjust, exponentiate)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").glance()["AIC"].round(3).item()
        23.176
        """
        return broom.glance(self._fits[0])

    def augment(
        self,
        data: Any = None,
        newdata: Any = None,
        *,
        type_predict: Literal["link", "response"] = "link",
        type_residuals: Literal["deviance", "pearson"] = "deviance",
        se_fit: bool = False,
    ) -> pd.DataFrame:
        """broom's fitted values, residuals and influence, beside the model frame, the fit's `data`, or `newdata`.

        `type_predict` is the scale of the fitted values and, with `se_fit`, of their standard errors.
        `type_residuals` is the kind of residuals.

        >>> list(glm("am ~ wt", dataset("mtcars"), family="binomial").augment())
        ['am', 'wt', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        scale = one_of("type_predict", type_predict, ("link", "response"))
        pearson = one_of("type_residuals", type_residuals, ("deviance", "pearson")) == "pearson"
        frame = broom.rows_to_augment(self._fits[0], newdata)
        return broom.augmented(self._fits[0], self.predict(frame, type=scale, se_fit=se_fit), data, frame, pearson)


class HasRlmReports:
    _fits: Sequence[Fit]
    predict: Callable[..., Any]

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each coefficient, with no p-value. `conf_int` adds normal intervals at `conf_level`.

        >>> list(rlm("dist ~ speed", dataset("cars")).tidy())
        ['term', 'estimate', 'std.error', 'statistic']
        """
        return broom.tidy(self._fits[0], conf_int, conf_level, None)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model. As in R, its likelihood is the normal one, at the robust estimates.

        >>> list(rlm("dist ~ speed", dataset("cars")).glance())
        ['sigma', 'converged', 'logLik', 'AIC', 'BIC', 'deviance', 'nobs']
        """
        return broom.glance(self._fits[0])

    def augment(self, data: Any = None, newdata: Any = None, *, se_fit: bool = False) -> pd.DataFrame:
        """broom's fitted values, residuals and leverages, beside the model frame, the fit's `data`, or `newdata`.

        `se_fit` adds the standard errors. As in R, .cooksd and .std.resid are NaN.

        >>> rlm("dist ~ speed", dataset("cars")).augment()[".resid"].round(2).max().item()
        45.97
        """
        frame = broom.rows_to_augment(self._fits[0], newdata)
        return broom.augmented(self._fits[0], self.predict(frame, se_fit=se_fit), data, frame)
