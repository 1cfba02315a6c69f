"""What the prints and summaries of lm, glm and rlm share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.fitting.digest import Digest
from lmpy.fitting.fit import Fit, QRFit
from lmpy.inference.coefficients import coefficient_tests, labelled_square
from lmpy.labelled import labelled_frame
from lmpy.linalg.solve import norm
from lmpy.printing.names import make_unique
from lmpy.printing.numbers import (
    Printed,
    count,
    format_numbers,
    format_significant,
    format_zapped,
    round_half_even,
    with_leeway,
    with_na,
)
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, split_columns, table_digits
from lmpy.validation import true_or_false, whole_number


class Shown(NamedTuple):
    """How a summary is to print."""

    correlation: bool = False
    digits: int | None = None
    signif_stars: bool | None = None

    @staticmethod
    def of(correlation: bool, digits: int | None, signif_stars: bool | None = None) -> Shown:
        return Shown(
            true_or_false("correlation", correlation),
            None if digits is None else whole_number("digits", digits, 1, 22),
            None if signif_stars is None else true_or_false("signif_stars", signif_stars),
        )


def deleted_rows(fit: Fit) -> list[str]:
    """Return R's words for the number of rows that were dropped for NA."""
    missing = fit.counts.missing
    noun = "observation" if missing == 1 else "observations"
    return [count(missing), f" {noun} deleted due to missingness"] if missing else []


def deleted_lines(fit: Fit) -> list[Part]:
    return [Line("  (", *deleted_rows(fit), ")")] if fit.counts.missing else []


@dataclass(frozen=True, repr=False, eq=False)
class FitSummary(Result):
    _fit: QRFit
    _shown: Shown = field(default=Shown())

    @property
    def coefficients(self) -> pd.DataFrame:
        """The estimate, standard error, statistic and p-value of each coefficient that is not aliased."""
        tests = coefficient_tests(self._fit.estimates)
        return labelled_frame(np.column_stack(list(tests.values())), self._fit.estimates.kept_names, list(tests))

    def to_frame(self) -> pd.DataFrame:
        """The coefficient table.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).summary().to_frame().index)
        ['(Intercept)', 'wt']
        """
        return self.coefficients

    def tidy(self) -> pd.DataFrame:
        """broom's row for each coefficient that is not aliased.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).summary().tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        table = self.coefficients
        names = ["estimate", "std.error", "statistic", "p.value"][: table.shape[1]]
        return table.set_axis(names, axis=1).reset_index(names="term")

    @property
    @ieee
    def cov_unscaled(self) -> pd.DataFrame:
        """The inverse of X'WX."""
        inverse = self._fit.solution.inverse
        return labelled_square(self._fit.estimates, inverse @ inverse.T)

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the coefficients."""
        return labelled_square(self._fit.estimates, self._fit.estimates.correlation)

    @property
    def aliased(self) -> pd.Series:
        """Whether each coefficient is aliased."""
        return pd.Series(self._fit.solution.aliased, self._fit.design.names, copy=True)

    @property
    def df(self) -> tuple[int, int, int]:
        """The rank, the residual degrees of freedom, and the number of coefficients."""
        return self._fit.rank, self._fit.df_residual, len(self._fit.design.names)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_fit": self._fit.for_display(Digest(self._fit.spread))}

    def _residual_part(self, digits: int) -> Part:
        fit = self._fit
        spread = self._fit.spread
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
                None if is_aliased else value
                for is_aliased, value in zip(aliased, fit.solution.padded(values).tolist(), strict=True)
            ]
            for label, values in coefficient_tests(fit.estimates).items()
        }
        return [
            Heading("Coefficients:", *note),
            *coefficient_table(fit.design.names, columns, digits, self._shown.signif_stars),
        ]

    def _scale_lines(self, digits: int) -> list[Part]:
        sigma = format_significant(float(self._fit.sigma), digits)
        df = count(self._fit.df_residual)
        return [Line("Residual standard error: ", sigma, " on ", df, " degrees of freedom"), *deleted_lines(self._fit)]

    def _correlation_parts(self, decimals: int) -> list[Part]:
        if not self._shown.correlation or self._fit.rank < 2:
            return []
        exact = self.correlation.to_numpy()
        names = self._fit.estimates.kept_names
        rounded = round_half_even(exact, decimals) + 0.0
        width = 3 if np.isnan(rounded).all() else decimals + 2 + bool((rounded < 0).any())

        def cell(i: int, j: int) -> str:
            return Printed(f"{rounded[i, j]:{width}.{decimals}f}".replace("nan", "NaN"), exact[i, j]) if i > j else ""

        columns = [
            Column(name, [cell(i, j) for i in range(1, len(names))], left=True) for j, name in enumerate(names[:-1])
        ]
        return [BLANK, Heading("Correlation of Coefficients:"), Table(names[1:], columns)]


@ieee
def coefficient_cells(fits: Sequence[QRFit], digits: int | None) -> list[Printed]:
    cells = format_numbers(with_na(value for fit in fits for value in fit.coefficients.tolist()), digits)
    # Each coefficient has its own units, so its noise level is the response's, converted to those units.
    noise = [1e-12 * norm(fit.triangle[:, -1]) * fit.solution.padded(fit.solution.unit_errors) for fit in fits]
    return with_leeway(cells, np.concatenate(noise))


def call_and_coefficients(fits: Sequence[QRFit]) -> list[Part]:
    """Lay out `print(fit)` for one fit, or for the fits of a matrix response."""
    names = fits[0].design.names
    cells = coefficient_cells(fits, table_digits(3))
    body: list[Part] = [Heading("Coefficients:"), Vector(names, cells, gap=2)] if names else [Line("No coefficients")]
    if names and len(fits) > 1:
        labels = [fit.response_name for fit in fits]
        labels = labels if any(labels) else [f"[,{j + 1}]" for j in range(len(fits))]
        columns = zip(labels, split_columns(cells, len(fits)), strict=True)
        body[1] = Table(names, [Column(label, own, left=True) for label, own in columns], gap=2)
    return [BLANK, Heading("Call:"), Code(fits[0].request.call_lines()), BLANK, *body, BLANK]
