"""What `aov` and `manova` return for a matrix response."""

from __future__ import annotations

from typing import Any, Unpack

import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.arguments import FitArguments, new_request
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.formula.terms import parse_formula
from lmpy.inference.adjust import AdjustMethod
from lmpy.models.aov.printing import aov_layout
from lmpy.models.aov.strata import error_term
from lmpy.models.aov.summary import GLANCE_COLUMNS, Split, with_adjusted
from lmpy.models.lm.responses import fit_model
from lmpy.models.multivariate.each_response import AovSummaries, Summaries
from lmpy.models.multivariate.manova import CRITERIA, RANK_TOLERANCE, ManovaSummary, ManovaTest, manova_summary
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.printing.parts import Part
from lmpy.validation import non_negative, one_of

# R shows the call of manova as it was typed.
SIGNATURES["manova"] = Signature(("data", "contrasts"), names_formula=False)


class MultivariateAovModel(MultivariateModel):
    """A fit of several responses that prints and summarises as an analysis of variance of each.

    >>> aov("cbind(mpg, qsec) ~ factor(cyl)", dataset("mtcars")).df_residual
    29
    """

    def _layout(self) -> list[Part]:
        return aov_layout(self._fits)

    def summary(self, intercept: bool = False, split: Split | None = None) -> AovSummaries:  # type: ignore[override]
        """The analysis of variance of each response, with `intercept` and `split` as for one.

        >>> len(aov("cbind(mpg, qsec) ~ factor(cyl)", dataset("mtcars")).summary())
        2
        """
        return self.summary_aov(intercept, split)

    def summary_lm(self) -> Summaries:
        """The coefficient table of each response.

        >>> round(aov("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary_lm()["mpg"].r_squared, 4)
        0.7528
        """
        return super().summary()

    def to_frame(self) -> pd.DataFrame:  # type: ignore[override]
        """The summary's tables.

        >>> aov("cbind(mpg, qsec) ~ wt", dataset("mtcars")).to_frame().shape
        (4, 5)
        """
        return self.summary().to_frame()

    def tidy(self, intercept: bool = False, p_adjust: AdjustMethod | None = None) -> pd.DataFrame:  # type: ignore[override]
        """broom's row for each response and term, and for the `intercept` if asked.

        `p_adjust` names a method, and adds the column adj.p.value, adjusted over the whole table.

        >>> aov("cbind(mpg, qsec) ~ wt", dataset("mtcars")).tidy()["term"].tolist()
        ['wt', 'Residuals', 'wt', 'Residuals']
        """
        return with_adjusted(self.summary(intercept).tidy(), p_adjust)

    def glance(self) -> pd.DataFrame:
        """broom's row for the analysis of variance of each response.

        >>> list(aov("cbind(mpg, qsec) ~ wt", dataset("mtcars")).glance())
        ['response', 'logLik', 'AIC', 'BIC', 'deviance', 'nobs', 'r.squared']
        """
        return super().glance()[["response", *GLANCE_COLUMNS]]


class ManovaModel(MultivariateModel):
    """A fit of several responses whose summary tests them together.

    >>> manova("cbind(mpg, qsec) ~ factor(cyl)", dataset("mtcars")).df_residual
    29
    """

    def _layout(self) -> list[Part]:
        return aov_layout(self._fits)

    def summary(  # type: ignore[override]
        self, test: ManovaTest = "Pillai", intercept: bool = False, tol: float = RANK_TOLERANCE
    ) -> ManovaSummary:
        """This multivariate `test` of each term after those before it, and of the `intercept` if asked.

        The residuals must have full rank, which `tol` decides from their correlations.

        >>> manova("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary("Wilks").to_frame()["Wilks"].round(4).tolist()
        [0.2041, nan]
        """
        return manova_summary(self._fits, one_of("test", test, list(CRITERIA)), intercept, non_negative("tol", tol))

    def to_frame(self) -> pd.DataFrame:  # type: ignore[override]
        """The summary's table.

        >>> list(manova("cbind(mpg, qsec) ~ wt", dataset("mtcars")).to_frame())
        ['Df', 'Pillai', 'approx F', 'num Df', 'den Df', 'Pr(>F)']
        """
        return self.summary().to_frame()

    def tidy(self, test: ManovaTest = "Pillai", intercept: bool = False) -> pd.DataFrame:  # type: ignore[override]
        """broom's row for each term under this `test`, and for the `intercept` if asked.

        >>> list(manova("cbind(mpg, qsec) ~ wt", dataset("mtcars")).tidy())
        ['term', 'df', 'pillai', 'statistic', 'num.df', 'den.df', 'p.value']
        """
        return self.summary(test, intercept).tidy()


def manova(formula: str, data: Any = None, **arguments: Unpack[FitArguments]) -> ManovaModel:
    """Fit the multivariate analysis of variance of `formula` on `data`, with any `arguments` of `lm`.

    >>> fit = manova("cbind(Sepal.Length, Petal.Length) ~ Species", dataset("iris"))
    >>> fit.summary().to_frame().loc["Species", "Pillai"].round(4).item()
    0.9885
    """
    return build_manova(new_request("manova", parse_formula(formula), data=data, **arguments))


def build_manova(request: Request) -> ManovaModel:
    if error_term(request.terms()) is not None:
        raise LmpyError("manova takes no Error() strata; use aov, aov_car or lmer with one response at a time")
    fits = fit_model(request)
    if len(fits) == 1:
        raise LmpyError("need multiple responses: write cbind(y1, y2) on the left of the formula, or use aov")
    return ManovaModel(fits, build_manova)
