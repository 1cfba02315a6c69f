"""`summary(fit)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.inference.per_row import per_row
from lmpy.inference.summary import FitSummary, Shown
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.printing.numbers import (
    format_c,
    format_number,
    format_p_values,
)
from lmpy.printing.parts import BLANK, Code, Heading, Line, Part
from lmpy.printing.tables import table_digits


def summarise(
    fit: LeastSquaresFit, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
) -> Summary:
    fit.warn_if_exact()
    return Summary(fit, Shown.of(correlation, digits, signif_stars))


@dataclass(frozen=True, repr=False, eq=False)
class Summary(FitSummary):
    """The coefficient table and the statistics of a fit.

    >>> summary = lm("mpg ~ wt + hp", dataset("mtcars")).summary()
    >>> round(summary.r_squared, 4), round(summary.sigma, 3)
    (0.8268, 2.593)
    """

    _fit: LeastSquaresFit

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return float(self._fit.sigma)

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self._fit.rss)

    @property
    @ieee
    def ess(self) -> float:
        """The explained sum of squares: about the mean, or about zero without an intercept."""
        return float(self._fit.explained_norm**2)

    @property
    def tss(self) -> float:
        """The total sum of squares, `ess + rss`."""
        return self.ess + self.rss

    @property
    def r_squared(self) -> float:
        """The share of `tss` that is explained."""
        return float(self._fit.goodness.r_squared)

    @property
    def adj_r_squared(self) -> float:
        """R² less what as many useless predictors would explain."""
        return float(self._fit.goodness.adj_r_squared)

    @property
    def fstatistic(self) -> pd.Series | None:
        """The F statistic against the model with no terms, and its degrees of freedom; None without terms."""
        values = [float(self._fit.goodness.f), self._fit.goodness.model_df, self._fit.df_residual]
        return pd.Series(values, ["value", "numdf", "dendf"]) if self._fit.goodness.model_df else None

    @property
    def f_p_value(self) -> float:
        """The p-value of `fstatistic`."""
        return float(self._fit.goodness.f_p_value) if self._fit.goodness.model_df else np.nan

    @property
    def residuals(self) -> Any:
        """The residuals, each times the square root of its weight."""
        return per_row(self._fit, "residuals", lambda cases: cases.weighted_residuals, padded=False)

    def _layout(self) -> list[Part]:
        fit = self._fit
        digits = self._shown.digits or table_digits(3)
        return [
            *(BLANK, Heading("Call:"), Code(fit.request.call_lines()), BLANK),
            Heading("Weighted Residuals:" if fit.counts.weights_vary else "Residuals:"),
            self._residual_part(digits),
            BLANK,
            *self._coefficient_parts(digits),
            BLANK,
            *self._scale_lines(digits),
            *(self._test_lines(digits) if self._fit.goodness.model_df else []),
            *self._correlation_parts(2),
            BLANK,
        ]

    def _test_lines(self, digits: int) -> list[Part]:
        goodness = self._fit.goodness
        r_squared, adjusted, f = (
            format_c(float(each), digits) for each in (goodness.r_squared, goodness.adj_r_squared, goodness.f)
        )
        numerator_df = format_number(goodness.model_df)
        denominator_df = format_number(goodness.df_residual)
        (p_value,) = format_p_values([float(goodness.f_p_value)], digits)
        return [
            Line("Multiple R-squared:  ", r_squared, ",\tAdjusted R-squared:  ", adjusted, " "),
            Line("F-statistic: ", f, " on ", numerator_df, " and ", denominator_df, " DF,  p-value: ", p_value),
        ]
