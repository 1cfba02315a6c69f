"""What `lm` returns for a matrix response."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.values import factor_of_levels
from lmpy.design.frame import response_matrix, total_offset
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of
from lmpy.inference import coefficients
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.coefficients import Covariance
from lmpy.inference.predict import predict
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import call_and_coefficients, deleted_rows
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.labelled import labelled_frame, labelled_series, text_index
from lmpy.linalg.products import times
from lmpy.models.aov.summary import Split
from lmpy.models.base import HasDesign, Model
from lmpy.models.lm.goodness import Goodness
from lmpy.models.lm.responses import RESPONSES, ResponseFits, Responses, as_responses
from lmpy.models.multivariate.each_response import (
    AovSummaries,
    Summaries,
    coefficient_rows,
    response_labels,
    summarise_each,
    summarise_variance,
)
from lmpy.models.multivariate.joint import JointFit, require_room, stacked_names
from lmpy.models.multivariate.manova import CRITERIA, ManovaTest, anova_of_nested, anova_of_terms
from lmpy.printing.names import make_unique
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.validation import one_of, true_or_false

_PREDICT_DEFAULTS = (("interval", "none"), ("se_fit", False), ("type", "response"))


class MultivariateModel(Model, HasDesign, Result):
    """A fit of several responses. Its methods are `LinearModel`'s, with a column or entry for each response.

    >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).sigma().round(3).to_dict()
    {'mpg': 3.046, 'qsec': 1.789}
    """

    _kind = RESPONSES
    _fits: ResponseFits

    @property
    def _responses(self) -> Responses:
        return self._fits.responses

    def _fit_for(self, needs: Trait) -> Fit:
        """Adjusted means take all the responses at once, as levels of a factor that emmeans calls rep.meas."""
        if Trait.MEANS not in needs:
            return self._fits[0]
        require_room(len(self._fits), len(self._responses.design.names), "emmeans")
        levels = {"rep.meas": factor_of_levels(make_unique(self._labels))}
        return JointFit.of(self._fits[0], self._responses.solution, self._fits.residual_root("emmeans"), levels)

    @property
    def _labels(self) -> list[str]:
        return response_labels(self._responses)

    def _layout(self) -> list[Part]:
        return call_and_coefficients(self._fits)

    def _by_row(self, values: Array, pad: float | None = np.nan) -> pd.DataFrame:
        frame: pd.DataFrame = self._fits[0].cases("this").labelled(values, text_index(self._labels), pad=pad)
        return frame

    def summary(
        self, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
    ) -> Summaries:
        """The summary of each response; `correlation`, `digits` and `signif_stars` are as for one.

        >>> round(lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary()["qsec"].sigma, 3)
        1.789
        """
        return summarise_each(self._fits, correlation, digits, signif_stars)

    def summary_aov(self, intercept: bool = False, split: Split | None = None) -> AovSummaries:
        """R's `summary.aov`: each response's analysis of variance, with `intercept` and `split` as for `aov`.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary_aov().tidy()["statistic"].round(2).tolist()
        [91.38, nan, 0.94, nan]
        """
        return summarise_variance(self._responses, deleted_rows(self._fits[0]), intercept, split)

    def anova(
        self, *others: FittedModel, type: SumsType = 1, test: ManovaTest = "Pillai", vcov: Covariance = None
    ) -> AnovaTable:
        """The multivariate `test` of each term, under this `type` of sums; or the comparison with `others`.

        `vcov` is refused, as these tests have no robust form.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).anova(test="Wilks").to_frame()["Wilks"].round(4).tolist()
        [0.0092, 0.2041, nan]
        """
        numeral = numeral_of(type)
        test = one_of("test", test, list(CRITERIA))
        if vcov is not None:
            raise LmpyError(RESPONSES.refusal("anova with `vcov`"))
        if not others:
            return anova_of_terms(self._fits, numeral, test)
        if numeral != "I":
            raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
        if any(kind_of(other) != RESPONSES for other in others):
            raise LmpyError("a fit of several responses can be compared only with other fits of the same responses")
        return anova_of_nested([as_responses(model._fits) for model in (self, *others)], test)

    def coef(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients; with `complete=False`, without the aliased ones.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).coef().loc["wt"].round(3).tolist()
        [-5.344, -0.319]
        """
        responses = self._responses
        table = labelled_frame(responses.solution.padded(responses.values), responses.design.names, self._labels)
        return table if true_or_false("complete", complete) else table[~responses.solution.aliased]

    def to_frame(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients; with `complete=False`, without the aliased ones.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).to_frame().shape
        (2, 2)
        >>> lm("cbind(mpg, qsec) ~ wt + I(2 * wt)", dataset("mtcars")).to_frame(complete=False).shape
        (2, 2)
        """
        return self.coef(complete)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients; NaN for an aliased one."""
        return self.coef()

    @property
    def residuals(self) -> pd.DataFrame:
        """The residuals of the rows used."""
        return self._by_row(residuals_of(self._fits, "resid of several responses"), pad=None)

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The fitted values of the rows used."""
        return self._by_row(_fitted(self._fits, "fitted of several responses"), pad=None)

    def resid(self, type: Literal["working", "response", "deviance", "pearson"] = "working") -> pd.DataFrame:
        """The residuals of this `type`: plain, or weighted ("pearson" or "deviance").

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).resid().shape
        (32, 2)
        """
        kind = one_of("type", type, ("working", "response", "deviance", "pearson", "partial"))
        if kind == "partial":
            raise LmpyError(RESPONSES.refusal("resid(type='partial')"))
        residuals = residuals_of(self._fits, "resid of several responses")
        if kind in ("deviance", "pearson"):
            residuals *= self._fits[0].cases("resid").root_weights[:, None]
        return self._by_row(residuals)

    def fitted(self) -> pd.DataFrame:
        """The fitted values.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).fitted().loc["Mazda RX4"].round(2).tolist()
        [23.28, 18.04]
        """
        return self._by_row(_fitted(self._fits, "fitted of several responses"))

    def predict(
        self, newdata: Any = None, *, rankdeficient: Literal["NA", "simple"] = "NA", **others: Any
    ) -> pd.DataFrame:
        """The predicted means for `newdata`, with `rankdeficient` as for one response.

        As in R, there are no intervals, so `others` may only repeat the defaults of `LinearModel.predict`.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).predict({"wt": [2.62]}).round(2).to_dict("list")
        {'mpg': [23.28], 'qsec': [18.04]}
        """
        for name, value in others.items():
            if not np.isscalar(value) or (name, value) not in _PREDICT_DEFAULTS:
                raise LmpyError(RESPONSES.refusal(f"predict with `{name}`"))
        return self.fitted() if newdata is None else _predictions(self._fits, newdata, rankdeficient)

    def sigma(self) -> pd.Series:
        """The residual standard errors.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).sigma().round(3).tolist()
        [3.046, 1.789]
        """
        return labelled_series(self._responses.sigmas, self._labels)

    def deviance(self) -> pd.Series:
        """The residual sums of squares.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).deviance().round(2).tolist()
        [278.32, 95.97]
        """
        return labelled_series(self._responses.rss, self._labels)

    @ieee
    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The covariances of all the coefficients, named response:coefficient; the aliased ones only if `complete`.

        >>> list(lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).vcov())
        ['mpg:(Intercept)', 'mpg:wt', 'qsec:(Intercept)', 'qsec:wt']
        """
        responses = self._responses
        estimates = responses.estimates
        require_room(len(responses.names), len(estimates.names), "vcov")
        unscaled = coefficients.labelled_square(estimates, estimates.root @ estimates.root.T, complete)
        errors = self._fits.residual_root("vcov") / np.sqrt(responses.df_residual or np.nan)
        names = stacked_names(responses.names, list(unscaled))
        return labelled_frame(np.kron(errors.T @ errors, unscaled.to_numpy()), names, names)

    def confint(self, parm: str | Sequence[str] | None = None, level: float = 0.95) -> pd.DataFrame:
        """Intervals at this `level` for all the coefficients, or those named in `parm` as response:coefficient.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).confint("mpg:wt").round(3).to_dict("list")
        {'2.5 %': [-6.486], '97.5 %': [-4.203]}
        """
        names = stacked_names(self._responses.names, self._responses.design.names)
        estimates = self._responses.estimates
        limits = np.column_stack([estimates.padded(limit.T).T.ravel() for limit in estimates.limits(level)])
        table = labelled_frame(limits, names, coefficients.percent_labels(level))
        return table if parm is None else table.iloc[coefficients.positions_of(parm, names, "coefficient")]

    def tidy(
        self, conf_int: bool = False, conf_level: float = 0.95, p_adjust: AdjustMethod | None = None
    ) -> pd.DataFrame:
        """broom's row for each response and coefficient. `conf_int` adds intervals at `conf_level`.

        `p_adjust` names a method, and adds the column adj.p.value, adjusted over the whole table.

        >>> list(lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).tidy())
        ['response', 'term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return coefficient_rows(self._responses, conf_int, conf_level, p_adjust)

    def glance(self) -> pd.DataFrame:
        """broom's row for the model of each response.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).glance()["r.squared"].round(4).tolist()
        [0.7528, 0.0305]
        """
        responses = self._responses
        table = Goodness(
            responses.counts.observations,
            responses.solution.rank,
            responses.design.terms.intercept,
            responses.counts.log_weight_sum,
            responses.residual_norms,
            responses.explained_norms,
        ).glance()
        table.insert(0, "response", text_index(self._labels))
        return table


def _explained(responses: Responses, rows: Rows) -> Array:
    """The design times the coefficients, for all the responses in one product."""
    values = responses.solution.padded(responses.values, 0)
    product = np.empty((len(rows.frame), values.shape[1]))
    for positions, matrix in rows.dense():
        product[positions] = times(matrix, values)
    return product


@ieee
def residuals_of(fits: ResponseFits, purpose: str) -> Array:
    """Return a column of residuals for each response.

    A response whose solution needed iterative refinement takes the more accurate residuals of its own fit.
    """
    cases = fits[0].cases(purpose)
    residuals: Array = response_matrix(fits[0].terms, cases.frame).T - _explained(fits.responses, cases.rows)
    residuals[np.ix_(cases.counted, fits.responses.residual_norms == 0)] = 0
    for column in fits.refined:
        residuals[:, column] = fits[column].cases(purpose).residuals
    return residuals


def _fitted(fits: ResponseFits, purpose: str) -> Array:
    observed = fits[0].cases(purpose).frame[fits[0].terms.variables[0]].numbers
    return observed - residuals_of(fits, purpose)


@ieee
def _predictions(fits: ResponseFits, newdata: Any, rankdeficient: str) -> pd.DataFrame:
    """Predict all the responses. The first one's own prediction checks the rows, and marks the inestimable."""
    first = predict(fits[0], newdata, rankdeficient=rankdeficient)
    if not isinstance(first, pd.Series):
        raise LmpyError("for several responses this needs the data in memory; fit one response at a time")
    rows = fits[0].spec.rows(fits[0].spec.scope(newdata))
    means = _explained(fits.responses, rows)
    if (offset := total_offset(rows.design.terms, rows.frame)) is not None:
        means += offset[:, None]
    means = rows.frame.on_all_rows(means)
    means[first.isna().to_numpy()] = np.nan
    return pd.DataFrame(means, first.index, text_index(response_labels(fits.responses)), copy=False)
