"""The methods for what each row does to a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pandas as pd

from lmpy.diagnostics import influence
from lmpy.diagnostics.influence import InfluenceMeasures, measure
from lmpy.fitting.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


class HasInfluence:
    _fits: Sequence[Fit]

    def rstandard(self, type: Literal["sd.1", "predictive"] = "sd.1") -> pd.Series:
        """Standardized residuals; with `type="predictive"`, leave-one-out errors.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).rstandard().round(4).iloc[0].item()
        -1.0146
        """
        return influence.rstandard(self._fits[0], type)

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
