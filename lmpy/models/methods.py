"""R's generics that several kinds of model share, as mixins for the classes that users hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import pandas as pd

from lmpy.diagnostics import influence
from lmpy.diagnostics.influence import InfluenceMeasures, measure
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.kinds import Kind, Trait
from lmpy.inference import coefficients, per_row
from lmpy.inference.coefficient_choice import Names
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.inference.results import AnovaTable
from lmpy.means.emmeans.reference_grid import Weights
from lmpy.selection.stepwise import single_terms
from lmpy.selection.stepwise.scorer import Scorer
from lmpy.selection.stepwise.search import Search, step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


class HasEstimates:
    """What every model with one set of coefficients has."""

    _kind: ClassVar[Kind]
    _fits: Sequence[Fit]

    if TYPE_CHECKING:  # `Model` provides it.

        def _fit_for(self, needs: Trait) -> Fit: ...

    @property
    def _fit(self) -> Fit:
        return self._fits[0]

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

    def coef(self, complete: bool = True) -> pd.Series:
        """The coefficients; without the aliased ones if `complete` is false.

        >>> lm("mpg ~ wt", dataset("mtcars")).coef().round(3).to_dict()
        {'(Intercept)': 37.285, 'wt': -5.344}
        """
        return coefficients.coef(self._fit, complete)

    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients' covariance matrix; without the aliased ones if `complete` is false.

        >>> lm("mpg ~ wt", dataset("mtcars")).vcov().round(4).loc["wt", "wt"].item()
        0.3126
        """
        return coefficients.labelled_square(self._fit.estimates, self._fit.estimates.covariance, complete)

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        vcov: Covariance = None,
        *,
        df: float | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals at this `level`, for all coefficients or those named in `parm`.

        `vcov` is a robust covariance matrix or a function that gives one, and `df` other degrees of freedom.

        >>> lm("mpg ~ wt", dataset("mtcars")).confint("wt").round(3).to_dict("list")
        {'2.5 %': [-6.486], '97.5 %': [-4.203]}
        """
        return coefficients.confint(estimates_of(self, "confint", vcov, df), parm, level)

    def plot_coefficients(
        self,
        level: float = 0.95,
        vcov: Covariance = None,
        intercept: bool = False,
        *,
        keep: Names | None = None,
        omit: Names = (),
        exponentiate: bool = False,
        df: float | None = None,
        ax: Target = None,
    ) -> Figure:
        """Draw the estimates with their intervals at this `level`, under a robust `vcov` and other `df` if given.

        `keep` lists the coefficients to draw, in order, and `omit` those to leave out. Both take the names of
        coefficients or of whole terms, or patterns from `re.compile`. Without `keep`, the intercept is drawn only if
        `intercept` is true. `exponentiate` draws odds or rate ratios, on a logarithmic axis.
        `ax` is your own axes or empty figure to draw on.

        >>> figure = lm("mpg ~ wt + factor(cyl)", dataset("mtcars")).plot_coefficients(keep="factor(cyl)")
        """
        from lmpy.plots.intervals import plot_coefficients

        return plot_coefficients(self, level, vcov, df, intercept, keep, omit, exponentiate, ax)

    def plot_effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        weights: Weights = "equal",
        vcov: Covariance = None,
        offset: float | None = None,
        ax: Target = None,
    ) -> Figure:
        """A panel for each predictor, or for those in `variables`: the prediction on the response's scale.

        A predictor has a line for each level of those that it interacts with. The others are averaged as in `emmeans`,
        with its `weights`, `vcov` and `offset`: 0 gives rates. Bands are at this `level`. `ax` is your own axes or
        empty figure to draw on.

        >>> figure = lm("mpg ~ factor(am) * wt + hp", dataset("mtcars")).plot_effects()
        """
        from lmpy.means.emmeans.effects import plot_effects

        return plot_effects(self, variables, level, weights, vcov, ax, offset)


class HasFittedValues:
    """What lm, glm and rlm have, since each row has one fitted value and the fit a QR decomposition."""

    _fits: Sequence[Fit]

    @property
    def _fit(self) -> QRFit:
        return cast(QRFit, self._fits[0])

    @property
    def residuals(self) -> Any:
        """The residuals of the rows used."""
        return per_row.residuals(self._fit, padded=False)

    @property
    def fitted_values(self) -> Any:
        """The fitted values of the rows used."""
        return per_row.fitted(self._fit, padded=False)

    def fitted(self) -> Any:
        """The fitted values. Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> lm("mpg ~ wt", dataset("mtcars")).fitted().round(2)["Mazda RX4"].item()
        23.28
        """
        return per_row.fitted(self._fit)

    def alias(self) -> pd.DataFrame:
        """Each aliased column as a combination of the others.

        >>> lm("mpg ~ wt + I(2 * wt)", dataset("mtcars")).alias().round(9).to_dict("list")
        {'(Intercept)': [0.0], 'wt': [2.0]}
        """
        return coefficients.alias(self._fit)

    def plot_fit(
        self, x: str | None = None, by: str | None = None, level: float = 0.95, *, ax: Target = None
    ) -> Figure:
        """The data and the fitted curve, with its bands, against the column `x`; a curve for each level of `by`.

        Other columns are held at their median, or their commonest level. `level` is the bands' confidence.
        `ax` is your own axes or empty figure to draw on.

        >>> figure = lm("mpg ~ wt * factor(cyl)", dataset("mtcars")).plot_fit("wt", by="cyl")
        """
        from lmpy.plots.curves import plot_fit

        return plot_fit(self._fit, x, by, level, ax)

    def plot_terms(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        partial_resid: bool = True,
        se: bool = True,
        ax: Target = None,
    ) -> Figure:
        """R's `termplot`: what each term of one variable, or each of `terms`, adds to the linear predictor.

        `partial_resid` adds the partial residuals, and `se` a band of two standard errors. `ax` is your own axes, one
        for each panel, or an empty figure to draw on.

        >>> len(lm("mpg ~ log(wt) + factor(cyl)", dataset("mtcars")).plot_terms().axes)
        2
        """
        from lmpy.plots.terms import plot_terms

        return plot_terms(self._fit, terms, partial_resid, se, ax)

    def plot_added(self, terms: str | Sequence[str] | None = None, *, id_n: int = 2, ax: Target = None) -> Figure:
        """car's `avPlots`: the response against each column, or each of `terms`' columns, both freed of the others.

        The line's slope is the coefficient. The `id_n` rows farthest from the line and the `id_n` farthest out along
        it are labelled. `ax` is your own axes, one for each panel, or an empty figure to draw on.

        >>> len(lm("mpg ~ wt + factor(cyl)", dataset("mtcars")).plot_added().axes)
        3
        """
        from lmpy.plots.terms import plot_added

        return plot_added(self._fit, terms, id_n, ax)


class HasInfluence:
    """What each row does to the fit."""

    _fits: Sequence[Fit]

    def rstudent(self) -> pd.Series:
        """Residuals over their standard error in the fit without them.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).rstudent().idxmax()
        'Toyota Corolla'
        """
        return measure(self._fits[0], "rstudent", lambda each: each.studentized)

    def cooks_distance(self) -> pd.Series:
        """How far each row moves the coefficients.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).cooks_distance().idxmax()
        'Chrysler Imperial'
        """
        return measure(self._fits[0], "cooks_distance", lambda each: each.cooks_distance)

    def dffits(self) -> pd.Series:
        """How far each row moves its own fitted value, in standard errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dffits().idxmax()
        'Chrysler Imperial'
        """
        return measure(self._fits[0], "dffits", lambda each: each.dffits)

    def dfbeta(self) -> pd.DataFrame:
        """How far each row moves each coefficient.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dfbeta().shape
        (32, 3)
        """
        return measure(self._fits[0], "dfbeta", lambda each: each.dfbeta, pad=0)

    def dfbetas(self) -> pd.DataFrame:
        """`dfbeta` in standard errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dfbetas()["hp"].idxmax()
        'Maserati Bora'
        """
        return measure(self._fits[0], "dfbetas", lambda each: each.dfbetas, pad=0)

    def covratio(self) -> pd.Series:
        """How leaving each row out changes the determinant of the coefficients' covariance.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).covratio().idxmax()
        'Maserati Bora'
        """
        return measure(self._fits[0], "covratio", lambda each: each.covratio)

    def influence_measures(self) -> InfluenceMeasures:
        """R's table of all the measures, with unusual rows starred.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().to_frame())
        ['dfb.1_', 'dfb.wt', 'dffit', 'cov.r', 'cook.d', 'hat']
        """
        return influence.influence_measures(self._fits[0])

    def plot(self, which: int | Sequence[int] = (1, 2, 3, 5), id_n: int = 3, *, ax: Target = None) -> Figure:
        """R's diagnostic panels numbered in `which`, with the `id_n` most extreme rows labelled.

        1 residuals against fitted values, 2 normal Q-Q, 3 scale-location, 4 Cook's distance,
        5 residuals against leverage, 6 Cook's distance against leverage.
        `ax` is your own axes or empty figure to draw on.

        >>> len(lm("mpg ~ wt", dataset("mtcars")).plot().axes)
        4
        """
        from lmpy.plots.residuals import diagnostic_plots

        return diagnostic_plots(self._fits[0], which, id_n, ax)


Test = Literal["none", "F", "Chisq", "LRT", "Rao"]


class HasSelection:
    """Information criteria, and adding and dropping terms."""

    _scorer: ClassVar[type[Scorer]]
    _fits: Sequence[Fit]
    _search: Search | None

    def aic(self, k: float = 2) -> float:
        """Akaike's criterion, with a penalty of `k` for each parameter.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).aic(), 2)
        166.03
        """
        return self._fits[0].aic(k)

    def bic(self) -> float:
        """Schwarz's criterion.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").bic(), 3)
        26.108
        """
        return self._fits[0].bic()

    def drop1(self, scope: Any = None, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The fit without each term that no other contains, or each in `scope`.

        `test` is "F" or "Chisq"; a glm also has "LRT", which is "Chisq", and the score test "Rao". `k` is the AIC's
        penalty for a parameter, and `scale` a known variance or dispersion.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).drop1().to_frame()["AIC"].round(2).tolist()
        [63.84, 88.43, 73.22]
        """
        return single_terms.drop1(self._scorer, self._fits[0], scope, scale, test, k)

    def add1(self, scope: Any, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The fit with each further term of `scope`: a formula such as "~ . + x", a larger fit, or a list.

        `scale`, `test` and `k` are as for `drop1`.

        >>> lm("mpg ~ wt", dataset("mtcars")).add1("~ . + hp").to_frame()["AIC"].round(2).tolist()
        [73.22, 63.84]
        """
        return single_terms.add1(self._scorer, self._fits[0], scope, scale, test, k)

    def step(
        self,
        scope: Any = None,
        *,
        scale: float = 0,
        direction: Literal["both", "backward", "forward"] | None = None,
        trace: bool = True,
        steps: int = 1000,
        k: float = 2,
    ) -> Self:
        """Add and drop terms while the AIC falls, and return the last fit. `k=log(n)` gives BIC.

        `scope` is the largest formula, or a dict of "lower" and "upper". `direction` is "both", "backward" or
        "forward"; by default backward without a scope, and both with one. It takes at most `steps` moves, prints
        each unless `trace` is False, and uses `scale` as `drop1` does.

        >>> lm("mpg ~ .", dataset("mtcars")).step(trace=False).formula
        'mpg ~ wt + qsec + am'
        """
        fit, search = step(self._scorer, self._fits[0], scope, scale, direction, trace, steps, k)
        return replace(self, _fits=[fit], _search=search)  # type: ignore[type-var]

    @property
    def steps(self) -> pd.DataFrame | None:
        """For a fit from `step`, the moves that led to it: R's `step(fit)$anova`."""
        return None if self._search is None else self._search.to_frame()
