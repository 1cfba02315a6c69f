"""What `aov` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.anova_tables.aov_print import aov_layout, strata_layout
from lmpy.anova_tables.aov_summary import AovSummary
from lmpy.anova_tables.splits import Split
from lmpy.anova_tables.strata import Stratum, aov_summary, error_term, fit_strata
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import FitArguments, new_request
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import STRATA
from lmpy.fitting.least_squares import fit_model
from lmpy.fitting.request import Request
from lmpy.formula.terms import Formula, parse_formula
from lmpy.inference import coefficients
from lmpy.inference.coefficients import Covariance
from lmpy.inference.summary import Summary, deleted_rows, summarise
from lmpy.models.base import Model
from lmpy.models.linear import LinearModel
from lmpy.printing.parts import Part
from lmpy.printing.result import Result


class AovModel(LinearModel):
    """A linear model that prints and summarises as an analysis of variance.

    >>> aov("weight ~ group", dataset("PlantGrowth")).df_residual
    27
    """

    def _layout(self) -> list[Part]:
        return aov_layout(self._fits)

    def to_frame(self) -> pd.DataFrame:
        """The analysis of variance table."""
        return self.summary().to_frame()

    def summary(self, intercept: bool = False, split: Split | None = None) -> AovSummary:  # type: ignore[override]
        """The analysis of variance table. `split` names groups of a term's contrasts, counted from 1; a
        factor's groups split its interactions too.

        >>> fit = aov("breaks ~ tension", dataset("warpbreaks"), contrasts={"tension": "contr.poly"})
        >>> list(fit.summary(split={"tension": {"linear": 1}}).to_frame().index)
        ['tension', 'tension: linear', 'Residuals']
        """
        return aov_summary([Stratum.of(self._fit)], deleted_rows(self._fit), intercept, split)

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
        return coefficients.coef(self._fit.estimates, complete)

    def vcov(self, complete: bool = False) -> pd.DataFrame:
        """The covariance matrix of `coef()`.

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
        """Confidence intervals for `coef()`.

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
    _strata: Sequence[Stratum] = ()

    @property
    def _pooled(self) -> Fit:
        return self._fits[0]

    @property
    def _written_out(self) -> Formula:
        return self._pooled.request.terms().formula

    def summary(self, split: Split | None = None) -> AovSummary:
        """The analysis of variance table of each stratum."""
        return aov_summary(self._strata, (), False, split)

    def to_frame(self) -> pd.DataFrame:
        """The summary's tables."""
        return self.summary().to_frame()

    def coef(self) -> pd.Series:
        """The coefficients, with their stratum as the index's first level."""
        names = self._pooled.design.names
        labels = [(stratum.name, names[j]) for stratum in self._strata for j in stratum.kept]
        values = np.concatenate([stratum.solution.estimates for stratum in self._strata])
        return pd.Series(values, pd.MultiIndex.from_tuples(labels, names=[None, None]))

    def _layout(self) -> list[Part]:
        return strata_layout(self._pooled, self._strata)


def aov(formula: str, data: Any = None, **arguments: Unpack[FitArguments]) -> AovModel:
    """Fit the analysis of variance of `formula` on `data`, with any `arguments` of `lm`.

    An `Error()` term gives a `StrataModel`.

    >>> aov("breaks ~ wool * tension", dataset("warpbreaks")).summary().to_frame()["Df"].tolist()
    [1.0, 2.0, 2.0, 48.0]
    """
    return cast(AovModel, build_aov(new_request("aov", parse_formula(formula), data=data, **arguments)))


def build_aov(request: Request) -> Model:
    terms = request.terms()
    if (error := error_term(terms)) is not None:
        fit, strata = fit_strata(request, terms, error)
        return StrataModel([fit], build_aov, _strata=strata)
    fits = fit_model(request)
    if len(fits) > 1:
        raise LmpyError("aov takes one response at a time; lm fits several")
    return AovModel(fits, build_aov)
