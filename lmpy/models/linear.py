"""What `lm` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from lmpy.anova_tables.compare import anova
from lmpy.inference import cases, coefficients, likelihood
from lmpy.inference.display import call_and_coefficients
from lmpy.inference.predict import predict
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Summary, summarise
from lmpy.models.influence import SingleResponse
from lmpy.printing.parts import Part
from lmpy.reports import broom
from lmpy.selection import single_terms, stepwise


class LinearModel(SingleResponse):
    """A fitted linear model. It never changes, and later changes to the data do not reach it.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> fit.rank, fit.df_residual
    (3, 29)
    """

    def _layout(self) -> list[Part]:
        return call_and_coefficients(self._fits)

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, as one column.

        >>> lm("mpg ~ wt", dataset("mtcars")).to_frame().shape
        (2, 1)
        """
        return self.coef().to_frame("Estimate")

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients; NaN for an aliased one."""
        return coefficients.coef(self._fit)

    @property
    def residuals(self) -> Any:
        """The residuals of the rows used."""
        return cases.per_row(self._fit, "residuals", padded=False)

    @property
    def fitted_values(self) -> Any:
        """The fitted values of the rows used."""
        return cases.per_row(self._fit, "fitted", padded=False)

    def summary(
        self, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
    ) -> Summary:
        """The coefficient table and the fit's statistics. The arguments say how it prints.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).summary().coefficients["t value"].round(3).tolist()
        [23.285, -6.129, -3.519]
        """
        return summarise(self._fit, correlation, digits, signif_stars)

    def coef(self, complete: bool = True) -> pd.Series:
        """The coefficients; with `complete=False`, without the aliased ones.

        >>> lm("mpg ~ wt", dataset("mtcars")).coef().round(3).to_dict()
        {'(Intercept)': 37.285, 'wt': -5.344}
        """
        return coefficients.coef(self._fit, complete)

    def resid(self, type: str = "working") -> Any:
        """The residuals: plain, weighted ("pearson" or "deviance"), or "partial" for each term.

        Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> len(lm("Ozone ~ Wind", dataset("airquality"), na_action="exclude").resid())
        153
        """
        return cases.resid(self._fit, type)

    def fitted(self) -> Any:
        """The fitted values. Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> lm("mpg ~ wt", dataset("mtcars")).fitted().round(2)["Mazda RX4"].item()
        23.28
        """
        return cases.per_row(self._fit, "fitted")

    def confint(self, parm: str | Sequence[str] | None = None, level: float = 0.95, vcov: Any = None) -> pd.DataFrame:
        """Confidence intervals for all coefficients or the named ones, perhaps from a robust `vcov`.

        >>> lm("mpg ~ wt", dataset("mtcars")).confint("wt").round(3).to_dict("list")
        {'2.5 %': [-6.486], '97.5 %': [-4.203]}
        """
        return coefficients.confint(self._fit, parm, level, vcov(self) if callable(vcov) else vcov)

    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients' covariance matrix; with `complete=False`, without the aliased ones.

        >>> lm("mpg ~ wt", dataset("mtcars")).vcov().round(4).loc["wt", "wt"].item()
        0.3126
        """
        return coefficients.labelled_square(self._fit, coefficients.covariance(self._fit), complete)

    def predict(
        self,
        newdata: Any = None,
        *,
        se_fit: bool = False,
        interval: str = "none",
        level: float = 0.95,
        type: str = "response",
        terms: str | Sequence[str] | None = None,
        weights: Any = None,
        rankdeficient: str = "NA",
    ) -> Any:
        """One prediction for each row of `newdata`, or of the fit's own data.

        `interval` ("confidence" or "prediction") and `se_fit` give a frame of fit, lwr, upr and se.fit. `weights`
        are the new rows' inverse variances. `type="terms"` gives each term's centred part. A row that a
        rank-deficient fit cannot estimate is NaN, unless `rankdeficient="simple"`.

        >>> fit = lm("mpg ~ wt", dataset("mtcars"))
        >>> fit.predict({"wt": [2.62]}, interval="prediction").round(1).to_dict("list")
        {'fit': [23.3], 'lwr': [16.9], 'upr': [29.6]}
        """
        return predict(
            self._fit,
            newdata,
            se_fit=se_fit,
            interval=interval,
            level=level,
            type=type,
            terms=terms,
            weights=weights,
            rankdeficient=rankdeficient,
        )

    def sigma(self) -> float:
        """The residual standard error.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).sigma(), 3)
        3.046
        """
        return float(self._fit.sigma)

    def deviance(self) -> float:
        """The weighted residual sum of squares.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).deviance(), 2)
        278.32
        """
        return float(self._fit.rss)

    def log_lik(self, reml: bool = False) -> float:
        """The log-likelihood, or the restricted one.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).log_lik(), 3)
        -80.015
        """
        return likelihood.log_lik(self._fit, reml)

    def aic(self, k: float = 2) -> float:
        """Akaike's criterion, with a penalty of `k` for each parameter.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).aic(), 2)
        166.03
        """
        return likelihood.aic(self._fit, k)

    def bic(self) -> float:
        """Schwarz's criterion.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).bic(), 2)
        170.43
        """
        return likelihood.bic(self._fit)

    def extract_aic(self, scale: float = 0, k: float = 2) -> tuple[int, float]:
        """The number of parameters, and the AIC that `step` prints; Mallows' Cp if the variance `scale` is given.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).extract_aic()[1], 3)
        73.217
        """
        return likelihood.extract_aic(self._fit, scale, k)

    def alias(self) -> pd.DataFrame:
        """Each aliased column as a combination of the others.

        >>> lm("mpg ~ wt + I(2 * wt)", dataset("mtcars")).alias().round(9).to_dict("list")
        {'(Intercept)': [0.0], 'wt': [2.0]}
        """
        return coefficients.alias(self._fit)

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95, p_adjust: str | None = None) -> pd.DataFrame:
        """broom's row for each coefficient. `p_adjust` names a method, and adds the column adj.p.value.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return broom.tidy(self._fit, conf_int, conf_level, p_adjust)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model.

        >>> lm("mpg ~ wt", dataset("mtcars")).glance()["r.squared"].round(4).item()
        0.7528
        """
        return broom.glance(self._fit)

    def augment(
        self,
        data: Any = None,
        newdata: Any = None,
        *,
        se_fit: bool = False,
        interval: str = "none",
        conf_level: float = 0.95,
    ) -> pd.DataFrame:
        """broom's fitted values, residuals and influence, beside the model frame, the fit's `data`, or `newdata`.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).augment())
        ['mpg', 'wt', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        return broom.augment(self._fit, data, newdata, se_fit, interval, conf_level)

    def anova(self, *others: Any, type: int | str = 1, test: str | None = "F") -> AnovaTable:
        """The analysis of variance table; the same as `anova(fit, *others)`.

        >>> list(lm("mpg ~ wt + hp", dataset("mtcars")).anova().to_frame().index)
        ['wt', 'hp', 'Residuals']
        """
        return anova(self, *others, type=type, test=test)

    def drop1(self, scope: Any = None, *, scale: float = 0, test: str = "none", k: float = 2) -> AnovaTable:
        """The fit without each term that no other contains, or each in `scope`. `test` is "F" or "Chisq".

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).drop1().to_frame()["AIC"].round(2).tolist()
        [63.84, 88.43, 73.22]
        """
        return single_terms.drop1(self._fit, scope, scale, test, k)

    def add1(self, scope: Any, *, scale: float = 0, test: str = "none", k: float = 2) -> AnovaTable:
        """The fit with each further term of `scope`: a formula such as "~ . + x", a larger fit, or a list.

        >>> lm("mpg ~ wt", dataset("mtcars")).add1("~ . + hp").to_frame()["AIC"].round(2).tolist()
        [73.22, 63.84]
        """
        return single_terms.add1(self._fit, scope, scale, test, k)

    def step(
        self,
        scope: Any = None,
        *,
        scale: float = 0,
        direction: str | None = None,
        trace: bool = True,
        steps: int = 1000,
        k: float = 2,
    ) -> Self:
        """Add and drop terms while the AIC falls, and return the last fit. `k=log(n)` gives BIC.

        `scope` is the largest formula, or a dict of "lower" and "upper". `direction` is "both", "backward" or
        "forward"; by default backward without a scope, and both with one.

        >>> lm("mpg ~ .", dataset("mtcars")).step(trace=False).formula
        'mpg ~ wt + qsec + am'
        """
        fit, search = stepwise.step(self._fit, scope, scale, direction, trace, steps, k)
        return type(self)([fit], search)

    @property
    def steps(self) -> pd.DataFrame | None:
        """For a fit from `step`, the moves that led to it: R's `step(fit)$anova`."""
        return None if self._search is None else self._search.to_frame()
