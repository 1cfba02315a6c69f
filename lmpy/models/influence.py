"""A fit's methods for influence and plots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lmpy.diagnostics import influence
from lmpy.diagnostics.influence import InfluenceMeasures, measure
from lmpy.fitting.fit import Fit
from lmpy.models.base import SingleStratum

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SingleResponse(SingleStratum):
    @property
    def _fit(self) -> Fit:
        return self._fits[0]

    def _single_fit(self, purpose: str) -> Fit:
        return self._fit

    def rstandard(self, type: str = "sd.1") -> pd.Series:
        """Standardized residuals; with `type="predictive"`, leave-one-out errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).rstandard().round(4).iloc[0].item()
        -1.0146
        """
        return influence.rstandard(self._fit, type)

    def rstudent(self) -> pd.Series:
        """Residuals over their standard error in the fit without them.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).rstudent().idxmax()
        'Toyota Corolla'
        """
        return measure(self._fit, "rstudent", "studentized")

    def cooks_distance(self) -> pd.Series:
        """How far each row moves the coefficients.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).cooks_distance().idxmax()
        'Chrysler Imperial'
        """
        return measure(self._fit, "cooks_distance", "cooks_distance")

    def dffits(self) -> pd.Series:
        """How far each row moves its own fitted value, in standard errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dffits().idxmax()
        'Chrysler Imperial'
        """
        return measure(self._fit, "dffits", "dffits")

    def dfbeta(self) -> pd.DataFrame:
        """How far each row moves each coefficient.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dfbeta().shape
        (32, 3)
        """
        return measure(self._fit, "dfbeta", "dfbeta")

    def dfbetas(self) -> pd.DataFrame:
        """`dfbeta` in standard errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).dfbetas()["hp"].idxmax()
        'Maserati Bora'
        """
        return measure(self._fit, "dfbetas", "dfbetas")

    def covratio(self) -> pd.Series:
        """How leaving each row out changes the determinant of the coefficients' covariance.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).covratio().idxmax()
        'Maserati Bora'
        """
        return measure(self._fit, "covratio", "covratio")

    def influence_measures(self) -> InfluenceMeasures:
        """R's table of all the measures, with unusual rows starred.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().to_frame())
        ['dfb.1_', 'dfb.wt', 'dffit', 'cov.r', 'cook.d', 'hat']
        """
        return influence.influence_measures(self._fit)

    def plot(self, which: int | Sequence[int] = (1, 2, 3, 5), id_n: int = 3) -> Figure:
        """R's diagnostic panels, with the `id_n` most extreme rows labelled.

        1 residuals against fitted values, 2 normal Q-Q, 3 scale-location, 4 Cook's distance,
        5 residuals against leverage, 6 Cook's distance against leverage.

        >>> len(lm("mpg ~ wt", dataset("mtcars")).plot().axes)
        4
        """
        from lmpy.plots.residuals import diagnostic_plots

        return diagnostic_plots(self._fit, which, id_n)

    def plot_fit(self, x: str | None = None, by: str | None = None, level: float = 0.95) -> Figure:
        """The data and the fitted curve, with its bands, against the column `x`; a curve for each level of `by`.

        Other columns are held at their median, or their commonest level.

        >>> figure = lm("mpg ~ wt * factor(cyl)", dataset("mtcars")).plot_fit("wt", by="cyl")
        """
        from lmpy.plots.curves import plot_fit

        return plot_fit(self._fit, x, by, level)

    def plot_coefficients(self, level: float = 0.95, vcov: object = None, intercept: bool = False) -> Figure:
        """The estimates with their confidence intervals.

        >>> figure = lm("mpg ~ wt + qsec", dataset("mtcars")).plot_coefficients()
        """
        from lmpy.plots.intervals import plot_coefficients

        return plot_coefficients(self._fit, level, vcov(self) if callable(vcov) else vcov, intercept)
