"""`aov`, and what it returns for one response, with or without `Error()` strata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast, overload

import numpy as np
import pandas as pd

from lmpy.data.callsite import name_of
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import FitArguments, new_request
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.tree import Call
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.coefficients import Covariance
from lmpy.inference.summary import deleted_rows
from lmpy.models.aov.printing import aov_layout, strata_layout
from lmpy.models.aov.sphericity import Sphericity
from lmpy.models.aov.strata import STRATA, StrataFit, Stratum, aov_summary, error_term, error_terms, fit_strata
from lmpy.models.aov.strata_sphericity import sphericity
from lmpy.models.aov.summary import GLANCE_COLUMNS, AovSummary, Split, with_adjusted
from lmpy.models.base import Model
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.model import LinearModel
from lmpy.models.lm.responses import RESPONSES, ResponseFits, fit_model
from lmpy.models.lm.summary import Summary, summarise
from lmpy.models.multivariate.manova_model import MultivariateAovModel
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.validation import probability, true_or_false

SIGNATURES["aov"] = Signature(("data", "contrasts"))


class AovModel(LinearModel):
    """A linear model that prints and summarises as an analysis of variance.

    >>> aov("weight ~ group", dataset("PlantGrowth")).df_residual
    27
    """

    def _layout(self) -> list[Part]:
        return aov_layout([self._fit])

    def to_frame(self) -> pd.DataFrame:
        """The analysis of variance table.

        >>> aov("weight ~ group", dataset("PlantGrowth")).to_frame().shape
        (2, 5)
        """
        return self.summary().to_frame()

    def summary(self, intercept: bool = False, split: Split | None = None) -> AovSummary:  # type: ignore[override]
        """The analysis of variance table, with a row for the `intercept` if asked.

        `split` names groups of a term's contrasts, counted from 1; a factor's groups split its interactions too.

        >>> fit = aov("breaks ~ tension", dataset("warpbreaks"), contrasts={"tension": "contr.poly"})
        >>> list(fit.summary(split={"tension": {"linear": 1}}).to_frame().index)
        ['tension', 'tension: linear', 'Residuals']
        """
        return aov_summary([Stratum.of(self._fit)], deleted_rows(self._fit), intercept, split)

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        p_adjust: AdjustMethod | None = None,
        *,
        intercept: bool = False,
    ) -> pd.DataFrame:
        """broom's row for each term, and for the `intercept` if asked. `p_adjust` adds the column adj.p.value.

        Terms have no intervals, so `conf_int` and `conf_level` are refused.

        >>> aov("weight ~ group", dataset("PlantGrowth")).tidy()["p.value"].round(4).tolist()
        [0.0159, nan]
        """
        if true_or_false("conf_int", conf_int) or probability("conf_level", conf_level) != 0.95:
            raise LmpyError("tidy of an aov fit has a row for each term, with no intervals; use confint(), or lm()")
        return with_adjusted(self.summary(intercept).tidy(), p_adjust)

    def glance(self) -> pd.DataFrame:
        """broom's one row for an analysis of variance.

        >>> list(aov("weight ~ group", dataset("PlantGrowth")).glance())
        ['logLik', 'AIC', 'BIC', 'deviance', 'nobs', 'r.squared']
        """
        return super().glance()[GLANCE_COLUMNS]

    def summary_lm(self) -> Summary:
        """R's `summary.lm`: the coefficient table.

        >>> round(aov("weight ~ group", dataset("PlantGrowth")).summary_lm().r_squared, 4)
        0.2641
        """
        return summarise(self._fit)

    def coef(self, complete: bool = False) -> pd.Series:
        """The coefficients; as in R, without the aliased ones unless `complete`.

        >>> aov("weight ~ group", dataset("PlantGrowth")).coef().round(3).tolist()
        [5.032, -0.371, 0.494]
        """
        return super().coef(complete)

    def vcov(self, complete: bool = False) -> pd.DataFrame:
        """The covariance matrix of `coef()`; with the aliased ones only if `complete`.

        >>> aov("mpg ~ wt + I(2 * wt)", dataset("mtcars")).vcov().shape
        (2, 2)
        """
        return super().vcov(complete)

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        vcov: Covariance = None,
        *,
        df: float | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals for `coef()`, with `parm`, `level`, `vcov` and `df` as for `lm`.

        >>> aov("mpg ~ wt + I(2 * wt)", dataset("mtcars")).confint().shape
        (2, 2)
        """
        table = super().confint(parm, level, vcov, df=df)
        return table[~self._fit.solution.aliased] if parm is None else table


@dataclass(frozen=True, repr=False, eq=False)
class StrataModel(Model, Result):
    """An analysis of variance with `Error()` strata.

    >>> fit = aov("len ~ supp + Error(factor(dose))", dataset("ToothGrowth"))
    >>> list(fit.summary().to_frame().index)
    [('factor(dose)', 'Residuals'), ('Within', 'supp'), ('Within', 'Residuals')]
    """

    _kind = STRATA

    @property
    def _pooled(self) -> StrataFit:
        return cast(StrataFit, self._fits[0])

    @property
    def _strata(self) -> Sequence[Stratum]:
        return self._pooled.strata

    @property
    def _written_out(self) -> Formula:
        return self._pooled.request.terms().formula

    def summary(self, split: Split | None = None) -> AovSummary:
        """The analysis of variance table of each stratum. `split` names groups of a term's contrasts, counted from 1.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).summary().to_frame()["Df"].tolist()
        [1.0, 2.0, 50.0]
        """
        return aov_summary(self._strata, (), False, split)

    def sphericity(self) -> Sphericity:
        """Mauchly's test of each within-subject term, and its p-value after Greenhouse-Geisser and Huynh-Feldt.

        Every subject must have been measured equally often under every condition.

        >>> scores = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", scores).sphericity().to_frame().loc["time", "GG eps"].round(3).item()
        0.565
        """
        terms = self._pooled.request.terms()
        return sphericity(self._pooled, error_terms(terms, cast(Call, error_term(terms))))

    def to_frame(self) -> pd.DataFrame:
        """The summary's tables.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).to_frame().shape
        (3, 5)
        """
        return self.summary().to_frame()

    def tidy(self) -> pd.DataFrame:
        """broom's row for each stratum and term.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).tidy()["stratum"].tolist()
        ['wool', 'Within', 'Within']
        """
        return self.summary().tidy()

    def glance(self) -> pd.DataFrame:
        """A row for the error of each stratum. The strata have no likelihood in common.

        >>> list(aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).glance())
        ['stratum', 'sigma', 'deviance', 'df.residual', 'nobs']
        """
        rows = [
            (stratum.name, np.sqrt(stratum.variance), stratum.residual.squares, stratum.residual.df, self.nobs())
            for stratum in self._strata
            if stratum.name != INTERCEPT
        ]
        return pd.DataFrame(rows, columns=["stratum", "sigma", "deviance", "df.residual", "nobs"])

    def coef(self) -> pd.Series:
        """The coefficients, with their stratum as the index's first level.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).coef()["Within"].round(2).to_dict()
        {'tensionM': -10.0, 'tensionH': -14.72}
        """
        names = self._pooled.design.names
        labels = [(stratum.name, names[j]) for stratum in self._strata for j in stratum.kept]
        values = np.concatenate([stratum.solution.estimates for stratum in self._strata])
        return pd.Series(values, pd.MultiIndex.from_tuples(labels, names=[None, None]))

    def _layout(self) -> list[Part]:
        return strata_layout(self._pooled, self._strata)


@overload
def aov(formula: str, data: Any = None, **arguments: Unpack[FitArguments]) -> AovModel: ...
@overload
def aov(formula: LinearModel) -> AovModel: ...
@overload
def aov(formula: MultivariateModel) -> MultivariateAovModel: ...
def aov(formula: str | FittedModel, data: Any = None, **arguments: Unpack[FitArguments]) -> Model:
    """Fit the analysis of variance of `formula` on `data`, with any `arguments` of `lm`; or view an `lm` fit as one.

    An `Error()` term gives a `StrataModel`, and a `cbind()` response a `MultivariateAovModel`.

    >>> aov("breaks ~ wool * tension", dataset("warpbreaks")).summary().to_frame()["Df"].tolist()
    [1.0, 2.0, 2.0, 48.0]
    >>> aov(lm("weight ~ group", dataset("PlantGrowth"))).tidy()["df"].tolist()
    [2.0, 27.0]
    """
    if isinstance(formula, str) or kind_of(formula) is None:
        return build_aov(new_request("aov", parse_formula(formula), data=data, **arguments))
    if data is not None or arguments:
        raise LmpyError("aov of a fit takes no other arguments; update the fit first")
    return _of_fit(formula)


def _of_fit(model: FittedModel) -> Model:
    fit = cast(LeastSquaresFit, unwrap(model, "aov", Trait(0) if kind_of(model) == RESPONSES else Trait.LEAST_SQUARES))
    request = replace(fit.request, function="aov", fit_name=name_of(model, "") or None)
    if isinstance(fits := model._fits, ResponseFits):
        return _of_fits(fits.with_request(request))
    return _of_fits([replace(fit, request=request)])


def _of_fits(fits: Sequence[LeastSquaresFit]) -> Model:
    return AovModel(fits, build_aov) if len(fits) == 1 else MultivariateAovModel(fits, build_aov)


def build_aov(request: Request) -> Model:
    terms = request.terms()
    if (error := error_term(terms)) is not None:
        return StrataModel([fit_strata(request, terms, error)], build_aov)
    return _of_fits(fit_model(request))
