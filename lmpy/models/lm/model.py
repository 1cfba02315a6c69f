"""What `lm` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, cast, get_args

import pandas as pd

from lmpy.diagnostics.influence import measure
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel, Kind, Trait
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.inference.per_row import resid
from lmpy.inference.predict import Interval, predict
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import call_and_coefficients
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.inference.wald import wald_by_term
from lmpy.models.base import HasDesign, Model
from lmpy.models.lm.anova import linear_anova
from lmpy.models.lm.checks.checks import LINEAR_CHECKS
from lmpy.models.lm.estimated_weights import EstimatedWeightsFit, fit_weighted
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.models.lm.goodness import selection_criterion
from lmpy.models.lm.scorer import SquaresScorer
from lmpy.models.lm.summary import Summary, summarise
from lmpy.models.methods import HasEstimates, HasFittedValues, HasInfluence, HasSelection
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.reports import broom
from lmpy.validation import one_of, true_or_false

LINEAR = Kind("a linear model", ~Trait(0), "see the manual's reference for what it has")


class LinearModel(Model, HasDesign, HasEstimates, HasFittedValues, HasInfluence, HasSelection, Result):
    """A fitted linear model. It never changes, and later changes to the data do not reach it.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> fit.rank, fit.df_residual
    (3, 29)
    """

    _kind = LINEAR
    _scorer = SquaresScorer
    _checks = LINEAR_CHECKS

    @property
    def _fit(self) -> LeastSquaresFit:
        return cast(LeastSquaresFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return call_and_coefficients([self._fit])

    def summary(
        self, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
    ) -> Summary:
        """The coefficient table and the fit's statistics.

        It prints with `digits`, with or without `signif_stars`, and with the coefficients' `correlation` if asked.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).summary().coefficients["t value"].round(3).tolist()
        [23.285, -6.129, -3.519]
        """
        return summarise(self._fit, correlation, digits, signif_stars)

    def resid(self, type: Literal["working", "response", "deviance", "pearson", "partial"] = "working") -> Any:
        """The residuals of this `type`: plain, weighted ("pearson" or "deviance"), or "partial" for each term.

        Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> len(lm("Ozone ~ Wind", dataset("airquality"), na_action="exclude").resid())
        153
        """
        return resid(self._fit, type)

    def predict(
        self,
        newdata: Any = None,
        *,
        se_fit: bool = False,
        interval: Interval | None = "none",
        level: float = 0.95,
        type: Literal["response", "terms"] = "response",
        terms: str | Sequence[str] | None = None,
        weights: Any = None,
        rankdeficient: Literal["NA", "simple"] = "NA",
    ) -> Any:
        """One prediction for each row of `newdata`, or of the fit's own data.

        `interval` ("confidence" or "prediction") and `se_fit` give a frame of fit, lwr, upr and se.fit. `weights`
        are the new rows' inverse variances. `type="terms"` gives the centred part of each term, or of those in
        `terms`. `level` is the intervals' confidence. A row that a rank-deficient fit cannot estimate is NaN, unless
        `rankdeficient="simple"`.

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
            type=one_of("type", type, ("response", "terms")),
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

    def rstandard(self, type: Literal["sd.1", "predictive"] = "sd.1") -> pd.Series:
        """Standardized residuals; with `type="predictive"`, leave-one-out errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).rstandard().round(4).iloc[0].item()
        -1.0146
        """
        if one_of("type", type, ("sd.1", "predictive")) == "predictive":
            return measure(self._fit, "rstandard", lambda influence: influence.predictive)
        return measure(self._fit, "rstandard", lambda influence: influence.standardized)

    def _updated(self, formula: str | None, arguments: Mapping[str, Any]) -> Model:
        """Estimated weights belong to one response, model and set of rows, so they are estimated again."""
        fit = self._fit
        if not isinstance(fit, EstimatedWeightsFit) or "weights" in arguments:
            return super()._updated(formula, arguments)
        unweighted = super()._updated(formula, {**arguments, "weights": None})
        return replace(unweighted, _fits=[fit_weighted(least_squares_fit(unweighted, "fwls"), fit.variance)])

    def deviance(self) -> float:
        """The weighted residual sum of squares.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).deviance(), 2)
        278.32
        """
        return float(self._fit.rss)

    def log_lik(self, reml: bool = False) -> float:
        """The log-likelihood, or with `reml` the restricted one.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).log_lik(), 3)
        -80.015
        """
        return self._fit.restricted_log_likelihood() if true_or_false("reml", reml) else self._fit.log_likelihood()

    def extract_aic(self, scale: float = 0, k: float = 2) -> tuple[int, float]:
        """The number of parameters, and the AIC that `step` prints; Mallows' Cp if the variance `scale` is given.

        `k` is the penalty for a parameter.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).extract_aic()[1], 3)
        73.217
        """
        fit = self._fit
        size = fit.counts.rows - fit.df_residual  # R counts rows of weight zero here, as rows and as parameters.
        return size, selection_criterion(fit.counts.rows, fit.rss, size, scale, k)

    def tidy(
        self, conf_int: bool = False, conf_level: float = 0.95, p_adjust: AdjustMethod | None = None
    ) -> pd.DataFrame:
        """broom's row for each coefficient. `p_adjust` names a method, and adds the column adj.p.value.

        `conf_int` adds intervals at `conf_level`.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return broom.tidy(self._fit, conf_int, conf_level, p_adjust)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model.

        >>> lm("mpg ~ wt", dataset("mtcars")).glance()["r.squared"].round(4).item()
        0.7528
        """
        return self._fit.glance()

    def augment(
        self,
        data: Any = None,
        newdata: Any = None,
        *,
        se_fit: bool = False,
        interval: Interval = "none",
        conf_level: float = 0.95,
    ) -> pd.DataFrame:
        """broom's fitted values, residuals and influence, beside the model frame, the fit's `data`, or `newdata`.

        `se_fit` and `interval`, at `conf_level`, add the columns that they add in `predict`.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).augment())
        ['mpg', 'wt', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        interval = one_of("interval", interval, get_args(Interval))
        rows = broom.rows_to_augment(self._fit, newdata)
        predicted = predict(self._fit, rows, se_fit=se_fit, interval=interval, level=conf_level)
        if rows is not None:
            return broom.augmented_new_rows(self._fit, predicted, rows)
        influence = self._fit.influence("augment")
        measures = broom.influence_columns(influence, influence.cases.residuals, influence.standardized)
        return broom.augmented(self._fit, predicted, data, measures)

    def anova(
        self,
        *others: FittedModel,
        type: SumsType = 1,
        test: Literal["F", "Chisq", "LRT", "Cp"] | None = "F",
        vcov: Covariance = None,
    ) -> AnovaTable:
        """The analysis of variance table, or the comparison with `others`. See `anova` for `type`, `test` and `vcov`.

        >>> list(lm("mpg ~ wt + hp", dataset("mtcars")).anova().to_frame().index)
        ['wt', 'hp', 'Residuals']
        """
        numeral = numeral_of(type)
        if vcov is None:
            return linear_anova([self, *others], numeral, test)
        if others or numeral == "I":
            raise LmpyError(
                "anova takes `vcov` for one fit with type=2 or type=3; to compare fits under it, use waldtest"
            )
        return wald_by_term(self._fit, estimates_of(self, "anova", vcov), numeral, one_of("test", test, ("F", "Chisq")))
