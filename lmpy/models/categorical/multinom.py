"""`multinom`, the model that it returns, and that model's summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Never, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import NaAction
from lmpy.fitting.kinds import FittedModel, Kind, Trait, kind_of
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.fitting.submodels import request_for
from lmpy.inference import coefficients
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.coefficients import Covariance
from lmpy.inference.summary import Shown
from lmpy.labelled import labelled_frame, labelled_series
from lmpy.models.categorical.leeway import (
    Margins,
    margins,
    marked,
    marked_tidy,
    rough_cells,
    rough_table,
    with_limit_margins,
)
from lmpy.models.categorical.model import (
    TRAITS,
    CategoricalModel,
    CategoricalSummary,
    call_parts,
    deviance_parts,
    refuse_unused,
)
from lmpy.models.categorical.predictions import CategoryPredictor, predict
from lmpy.models.categorical.unordered import UnorderedFit, fit_unordered
from lmpy.printing.parts import BLANK, Heading, Part, Vector
from lmpy.reports import broom
from lmpy.settings import current
from lmpy.validation import true_or_false

SIGNATURES["multinom"] = Signature(("data", "weights", "subset", "na.action", "contrasts"), takes_counts=True)


def multinom(
    formula: str | FittedModel,
    data: Any = None,
    *,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float | None = None,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> UnorderedModel:
    """Fit the multinomial logit model of this `formula`: the log odds of each category against the first.

    This is nnet's `multinom`. The response is a factor, text or numbers that name categories, or counts as in
    `cbind(a, b, c)`. `weights` say how many cases each row stands for. An offset has a column for each category, as in
    `offset(cbind(0, u, v))`, and with two categories `offset` may be a vector. `data`, `subset`, `na_action`,
    `singular_ok`, `contrasts`, `tol`, `env` and `data_name` are as for `lm`. A `polr` fit in the formula's place
    brings its own data and arguments.

    >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").coef()["InflHigh"].round(3).to_dict()
    {'Medium': 0.603, 'High': 1.541}
    """
    refuse_unused(unused)
    if kind_of(formula) and not isinstance(formula, CategoricalModel):
        raise LmpyError("multinom takes a formula, or a fit from polr")
    request = request_for(
        "multinom",
        formula,
        Trait.LIKELIHOOD,
        data=data,
        subset=subset,
        weights=weights,
        na_action=na_action,
        singular_ok=singular_ok,
        contrasts=contrasts,
        offset=offset,
        tol=tol,
        env=env,
        data_name=data_name,
    )
    return build_multinom(request.showing({"method": None}))


def build_multinom(request: Request) -> UnorderedModel:
    return UnorderedModel([fit_unordered(request)], build_multinom)


def _by_category(fit: UnorderedFit, values: Array, allowed: Array) -> Any:
    """Values for the kept coefficients, with a row for each category but the first. For two labels, a Series."""
    return marked(_shaped(fit, values), _shaped(fit, allowed).to_numpy())


def _shaped(fit: UnorderedFit, values: Array) -> Any:
    values = fit.estimates.padded(values)
    if fit.is_binary:
        return labelled_series(values, fit.design.names)
    return labelled_frame(values.reshape(len(fit.categories) - 1, -1), fit.categories[1:], fit.design.names)


def _table(fit: UnorderedFit, values: Array, allowed: Array, digits: int | None = None) -> Part:
    numbers = _shaped(fit, values)
    own_margins = _shaped(fit, allowed).to_numpy()
    if fit.is_binary:
        return Vector(fit.design.names, rough_cells(numbers.to_numpy(), own_margins, digits))
    return rough_table(numbers, own_margins, digits)


def _tidy(fit: UnorderedFit, limits: pd.DataFrame | None, p_adjust: AdjustMethod | None, ratios: bool) -> pd.DataFrame:
    table = broom.coefficient_rows(fit, limits, p_adjust, ratios)
    table["term"] = fit.design.names * (len(fit.categories) - 1)
    table.insert(0, "y.level", np.repeat(fit.categories[1:], len(fit.design.names)).tolist())
    return marked_tidy(table, Margins._make(map(fit.estimates.padded, margins(fit))), ratios)


class UnorderedModel(CategoricalModel):
    """A fitted multinomial logit model. In tests and covariances, a coefficient has a name such as "High:InflMedium".

    >>> fit = multinom("Sat ~ Infl", dataset("housing"), weights="Freq")
    >>> fit.lev, fit.edf
    (['Low', 'Medium', 'High'], 6)
    """

    _kind = Kind("a multinom fit", TRAITS, "see anova(type=2), predict(), plot_effects() and avg_slopes() for it")
    _anova_title = "Likelihood ratio tests of Multinomial Models"

    @property
    def _fit(self) -> UnorderedFit:
        return cast(UnorderedFit, self._fits[0])

    @property
    def _predictor(self) -> CategoryPredictor:
        return CategoryPredictor.of(self._fit, second_only=self._fit.is_binary)

    @property
    def _anova_df(self) -> float:
        fit = self._fit
        return fit.counts.rows * (len(fit.categories) - 1) - fit.rank

    def _layout(self) -> list[Part]:
        fit = self._fit
        table = _table(fit, fit.estimates.values, margins(fit).estimates)
        return [*call_parts(fit), BLANK, Heading("Coefficients:"), table, *deviance_parts(fit)]

    @property
    def coefficients(self) -> Any:
        """The coefficients, as `coef` gives them."""
        return self.coef()

    @property
    def residuals(self) -> Any:
        """The residuals of the rows used, as `resid` gives them."""
        return predict(self._fit, self._predictor, "residuals", padded=False)

    def coef(self, complete: bool = True) -> Any:
        """The coefficients, with a row for each category but the first; a Series if the response has two labels.

        An aliased column is NaN, or is left out if `complete` is false.

        >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").coef().shape
        (2, 3)
        """
        table = _by_category(self._fit, self._fit.estimates.values, margins(self._fit).estimates)
        return table if true_or_false("complete", complete) else table.T[~self._fit.column_estimability.aliased].T

    def to_frame(self) -> pd.DataFrame:
        """The coefficients, as one column.

        >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").to_frame().index[-1]
        'High:InflHigh'
        """
        return coefficients.coef(self._fit).to_frame("Estimate")

    def nobs(self) -> int:
        """The number of rows used, as R counts it here. BIC counts the cases that they stand for.

        >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").nobs()
        72
        """
        return self._fit.counts.rows

    def resid(self) -> Any:
        """For each row and category, the share of the row's cases in it less its fitted probability.

        >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").resid().iloc[0].round(2).tolist()
        [0.55, -0.27, -0.28]
        """
        return predict(self._fit, self._predictor, "residuals")

    def summary(
        self, correlation: bool = False, digits: int | None = None, *, wald_ratios: bool = False
    ) -> UnorderedSummary:
        """The coefficients and their standard errors. It prints with `digits`, `correlation` and `wald_ratios`.

        R's summary has no p-values. `tidy` gives Wald's, and `anova(type=2)` those of likelihood ratios.

        >>> multinom("Sat ~ Infl", dataset("housing"), weights="Freq").summary().standard_errors.shape
        (2, 3)
        """
        return UnorderedSummary(self._fit, Shown.of(correlation, digits), true_or_false("wald_ratios", wald_ratios))

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        vcov: Covariance = None,
        *,
        df: float | None = None,
    ) -> pd.DataFrame:
        """Wald intervals at this `level`, for all coefficients or those in `parm`: full names, or columns of `coef`.

        `vcov` is a robust covariance matrix or a function that gives one, and `df` other degrees of freedom.

        >>> list(multinom("Sat ~ Infl", dataset("housing"), weights="Freq").confint("InflHigh").index)
        ['Medium:InflHigh', 'High:InflHigh']
        """
        fit = self._fit
        if parm is not None:
            wanted: list[Any] = list(parm) if pd.api.types.is_list_like(parm) else [parm]
            columns = [name for name in wanted if isinstance(name, str) and name in fit.design.names]
            others = [name for name in wanted if not isinstance(name, str) or name not in columns]
            parm = [*fit.parameter_names(columns, fit.categories, fit.has_counts), *others]
        return with_limit_margins(fit, super().confint(parm, level, vcov, df=df))

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        p_adjust: AdjustMethod | None = None,
        *,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """broom's row for each category and coefficient. `conf_int` adds Wald intervals at `conf_level`.

        `exponentiate` gives the estimates and limits as odds ratios against the first category; the standard errors
        stay on the log scale. `p_adjust` names a method, and adds the column adj.p.value.

        >>> list(multinom("Sat ~ Infl", dataset("housing"), weights="Freq").tidy())
        ['y.level', 'term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        limits = self.confint(level=conf_level) if true_or_false("conf_int", conf_int) else None
        return _tidy(self._fit, limits, p_adjust, exponentiate)


@dataclass(frozen=True, repr=False, eq=False)
class UnorderedSummary(CategoricalSummary):
    """The coefficients of a `multinom` fit and their standard errors, each in the shape of `coef`.

    >>> summary = multinom("Sat ~ Infl", dataset("housing"), weights="Freq").summary()
    >>> summary.wald_ratios["InflHigh"].round(2).tolist()
    [3.29, 9.51]
    """

    _fit: UnorderedFit
    _shows_ratios: bool

    @property
    def coefficients(self) -> Any:
        """The estimates."""
        return _by_category(self._fit, self._fit.estimates.values, margins(self._fit).estimates)

    @property
    def standard_errors(self) -> Any:
        """Their standard errors."""
        return _by_category(self._fit, self._fit.estimates.errors, margins(self._fit).errors)

    @property
    def wald_ratios(self) -> Any:
        """Each estimate over its standard error."""
        estimates = self._fit.estimates
        return _by_category(self._fit, estimates.values / estimates.errors, margins(self._fit).ratios)

    def to_frame(self) -> pd.DataFrame:
        """A row for each coefficient that is not aliased, with its Wald test.

        >>> list(multinom("Sat ~ Infl", dataset("housing"), weights="Freq").summary().to_frame())
        ['Estimate', 'Std. Error', 'z value', 'Pr(>|z|)']
        """
        estimates = self._fit.estimates
        return pd.DataFrame(coefficients.coefficient_tests(estimates), estimates.kept_names)

    def tidy(self) -> pd.DataFrame:
        """broom's row for each category and coefficient.

        >>> multinom("Sat ~ Cont", dataset("housing"), weights="Freq").summary().tidy()["y.level"].tolist()
        ['Medium', 'Medium', 'High', 'High']
        """
        return _tidy(self._fit, None, None, False)

    @ieee
    def _layout(self) -> list[Part]:
        fit = self._fit
        estimates = self._fit.estimates
        digits = self._shown.digits or current().digits
        count = 3 if self._shows_ratios else 2
        numbers = [estimates.values, estimates.errors, estimates.values / estimates.errors][:count]
        allowed = margins(fit)[:count]
        body: list[Part] = []
        if fit.is_binary:
            labels = ["Values", "Std. Err.", "Value/SE"][:count]
            frame = labelled_frame(estimates.padded(np.column_stack(numbers)), estimates.names, labels)
            table = rough_table(frame, estimates.padded(np.column_stack(allowed)), digits)
            body += [BLANK, Heading("Coefficients:"), table]
        else:
            titles = ["Coefficients:", "Std. Errors:", "Value/SE (Wald statistics):"]
            for title, values, own_margins in zip(titles, numbers, allowed, strict=False):
                body += [BLANK, Heading(title), _table(fit, values, own_margins, digits)]
        return [*call_parts(fit), *body, *deviance_parts(fit), *self._correlation_parts(digits)]
