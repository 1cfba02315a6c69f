"""The methods that every model with one set of estimates has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import Kind
from lmpy.inference import coefficients
from lmpy.inference import per_row as cases
from lmpy.inference.coefficients import Covariance, estimates_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


class HasEstimates:
    _kind: ClassVar[Kind]
    _fits: Sequence[Fit]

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
        return coefficients.coef(self._fit.estimates)

    @property
    def residuals(self) -> Any:
        """The residuals of the rows used."""
        return cases.residuals(self._fit, padded=False)

    @property
    def fitted_values(self) -> Any:
        """The fitted values of the rows used."""
        return cases.fitted(self._fit, padded=False)

    def coef(self, complete: bool = True) -> pd.Series:
        """The coefficients; without the aliased ones if `complete` is false.

        >>> lm("mpg ~ wt", dataset("mtcars")).coef().round(3).to_dict()
        {'(Intercept)': 37.285, 'wt': -5.344}
        """
        return coefficients.coef(self._fit.estimates, complete)

    def fitted(self) -> Any:
        """The fitted values. Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> lm("mpg ~ wt", dataset("mtcars")).fitted().round(2)["Mazda RX4"].item()
        23.28
        """
        return cases.fitted(self._fit)

    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The coefficients' covariance matrix; without the aliased ones if `complete` is false.

        >>> lm("mpg ~ wt", dataset("mtcars")).vcov().round(4).loc["wt", "wt"].item()
        0.3126
        """
        return coefficients.labelled_square(self._fit.estimates, self._fit.estimates.covariance, complete)

    def alias(self) -> pd.DataFrame:
        """Each aliased column as a combination of the others.

        >>> lm("mpg ~ wt + I(2 * wt)", dataset("mtcars")).alias().round(9).to_dict("list")
        {'(Intercept)': [0.0], 'wt': [2.0]}
        """
        return coefficients.alias(self._fit.estimates)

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

    def plot_coefficients(
        self, level: float = 0.95, vcov: Covariance = None, intercept: bool = False, *, ax: Target = None
    ) -> Figure:
        """The estimates with their intervals at this `level`, perhaps under a robust `vcov` and with the `intercept`.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = lm("mpg ~ wt + qsec", dataset("mtcars")).plot_coefficients()
        """
        from lmpy.plots.intervals import plot_coefficients

        return plot_coefficients(self._fit, self.confint(level=level, vcov=vcov), level, intercept, ax)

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
