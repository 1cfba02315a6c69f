"""`summary(fit)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.errors import warn
from lmpy.fitting.digest import Digest
from lmpy.fitting.fit import Fit
from lmpy.inference.coefficients import coefficient_tests, labelled_square
from lmpy.linalg.solve import column_norms, norm
from lmpy.printing.names import make_unique
from lmpy.printing.numbers import (
    Printed,
    count,
    format_c,
    format_number,
    format_numbers,
    format_p_values,
    format_significant,
    format_zapped,
    round_half_even,
)
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits
from lmpy.validation import whole_number


def summarise(
    fit: Fit, correlation: bool = False, digits: int | None = None, signif_stars: bool | None = None
) -> Summary:
    if fit.rank and fit.sigma < 1e-15 * norm(fit.solution.effects[:, 0]) / np.sqrt(fit.n):
        warn("essentially perfect fit: summary may be unreliable")
    return Summary(fit, correlation, digits and whole_number("digits", digits, 1, 22), signif_stars)


def deleted_rows(fit: Fit) -> list[str]:
    """R's words for the rows that NA cost."""
    missing = fit.counts.missing
    return [count(missing), f" observation{'s' * (missing != 1)} deleted due to missingness"] if missing else []


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """The coefficient table and the statistics of a fit.

    >>> summary = lm("mpg ~ wt + hp", dataset("mtcars")).summary()
    >>> round(summary.r_squared, 4), round(summary.sigma, 3)
    (0.8268, 2.593)
    """

    _fit: Fit
    _shows_correlation: bool = False
    _digits: int | None = None
    _signif_stars: bool | None = None

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimate, Std. Error, t value and Pr(>|t|) of each coefficient that is not aliased."""
        return pd.DataFrame(coefficient_tests(self._fit.estimates), self._fit.estimates.kept_names)

    def to_frame(self) -> pd.DataFrame:
        """The coefficient table."""
        return self.coefficients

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
    @ieee
    def r_squared(self) -> float:
        """The share of `tss` that is explained."""
        explained = self._fit.explained_norm
        return float((explained / np.hypot(explained, self._fit.residual_norm)) ** 2) if self._model_df else 0.0

    @property
    def adj_r_squared(self) -> float:
        """R² less what as many useless predictors would explain."""
        fit = self._fit
        ratio = (fit.n - fit.terms.intercept) / (fit.df_residual or np.nan)
        return 1 - (1 - self.r_squared) * ratio if self._model_df else 0.0

    @property
    def fstatistic(self) -> pd.Series | None:
        """The F statistic against the model with no terms, and its degrees of freedom; None without terms."""
        values = [self._f, self._model_df, self._fit.df_residual]
        return pd.Series(values, ["value", "numdf", "dendf"]) if self._model_df else None

    @property
    def f_p_value(self) -> float:
        """The p-value of `fstatistic`."""
        return float(special.fdtrc(self._model_df, self._fit.df_residual, self._f)) if self._model_df else np.nan

    @property
    @ieee
    def cov_unscaled(self) -> pd.DataFrame:
        """The inverse of X'WX."""
        inverse = self._fit.solution.inverse
        return labelled_square(self._fit.estimates, inverse @ inverse.T)

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the coefficients."""
        inverse = self._fit.solution.inverse
        unit = inverse / column_norms(inverse.T)[:, None] * (1 if self.sigma > 0 else np.nan)
        return labelled_square(self._fit.estimates, unit @ unit.T)

    @property
    def aliased(self) -> pd.Series:
        """Whether each coefficient is aliased."""
        return pd.Series(self._fit.solution.aliased, self._fit.design.names, copy=True)

    @property
    def df(self) -> tuple[int, int, int]:
        """The rank, the residual degrees of freedom, and the number of coefficients."""
        return self._fit.rank, self._fit.df_residual, len(self._fit.design.names)

    @property
    def residuals(self) -> Any:
        """The residuals, each times the square root of its weight."""
        return (
            self._fit.rows("residuals")
            .map(lambda cases: cases.labelled(cases.weighted_residuals, pad=None))
            .collection()
        )

    @property
    def _model_df(self) -> int:
        return self._fit.rank - self._fit.terms.intercept

    @property
    @ieee
    def _f(self) -> float:
        return float((self._fit.explained_norm / self._fit.sigma) ** 2 / self._model_df)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_fit": self._fit.for_display(Digest(self._fit.spread))}

    def _layout(self) -> list[Part]:
        fit, digits = self._fit, self._digits or table_digits(3)
        deleted = deleted_rows(fit)
        sigma = format_significant(self.sigma, digits)
        return [
            *(BLANK, Heading("Call:"), Code(fit.request.call_lines()), BLANK),
            Heading("Weighted Residuals:" if fit.counts.weights_vary else "Residuals:"),
            self._residual_part(digits),
            BLANK,
            *self._coefficient_parts(digits),
            BLANK,
            Line("Residual standard error: ", sigma, " on ", count(fit.df_residual), " degrees of freedom"),
            *([Line("  (", *deleted, ")")] if deleted else []),
            *(self._test_lines(digits) if self._model_df else []),
            *(self._correlation_parts() if self._shows_correlation and fit.rank > 1 else []),
            BLANK,
        ]

    def _residual_part(self, digits: int) -> Part:
        fit, spread = self._fit, self._fit.spread
        if spread.rows is None:
            quantiles = format_zapped(spread.values.tolist(), digits + 1, digits)
            return Vector(["Min", "1Q", "Median", "3Q", "Max"], quantiles)
        if fit.df_residual == 0:
            return Line("ALL ", count(fit.rank), " residuals are 0: no residual degrees of freedom!")
        return Vector(make_unique(spread.rows), format_numbers(spread.values, digits))

    def _coefficient_parts(self, digits: int) -> list[Part]:
        fit = self._fit
        if not fit.design.names:
            return [Line("No Coefficients")]
        aliased = fit.solution.aliased.tolist()
        note = [" (", count(sum(aliased)), " not defined because of singularities)"] if any(aliased) else []
        columns = {
            label: [
                None if gone else value
                for gone, value in zip(aliased, fit.solution.padded(values).tolist(), strict=True)
            ]
            for label, values in coefficient_tests(fit.estimates).items()
        }
        return [
            Heading("Coefficients:", *note),
            *coefficient_table(fit.design.names, columns, digits, self._signif_stars),
        ]

    def _test_lines(self, digits: int) -> list[Part]:
        r_squared, adjusted, f = (format_c(each, digits) for each in (self.r_squared, self.adj_r_squared, self._f))
        above, below = format_number(self._model_df), format_number(self._fit.df_residual)
        (p_value,) = format_p_values([self.f_p_value], digits)
        return [
            Line("Multiple R-squared:  ", r_squared, ",\tAdjusted R-squared:  ", adjusted, " "),
            Line("F-statistic: ", f, " on ", above, " and ", below, " DF,  p-value: ", p_value),
        ]

    def _correlation_parts(self) -> list[Part]:
        exact, names = self.correlation.to_numpy(), self._fit.estimates.kept_names
        rounded = round_half_even(exact, 2) + 0.0
        width = 3 if np.isnan(rounded).all() else 4 + bool((rounded < 0).any())

        def cell(i: int, j: int) -> str:
            return Printed(f"{rounded[i, j]:{width}.2f}".replace("nan", "NaN"), exact[i, j]) if i > j else ""

        columns = [
            Column(name, [cell(i, j) for i in range(1, len(names))], left=True) for j, name in enumerate(names[:-1])
        ]
        return [BLANK, Heading("Correlation of Coefficients:"), Table(names[1:], columns)]
