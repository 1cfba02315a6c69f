"""`print(fit)` and `summary(fit)` of an rlm, as MASS prints them."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from lmpy.fitting.fit import NOISE
from lmpy.inference.coefficients import coefficient_tests
from lmpy.inference.summary import FitSummary, coefficient_cells, deleted_lines
from lmpy.linalg.solve import norm
from lmpy.models.rlm.fit import RlmFit
from lmpy.printing.numbers import count, format_numbers, format_rounded, format_significant, with_leeway
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.tables import split_columns, table_digits

_COLUMNS = ("Value", "Std. Error", "t value")


def rlm_parts(fit: RlmFit) -> list[Part]:
    iterations = count(fit.iterations)
    return [
        *(Heading("Call:"), Code(fit.request.call_lines())),
        Line("Converged in ", iterations, " iterations")
        if fit.converged
        else Line("Ran ", iterations, " iterations without convergence"),
        *(BLANK, Heading("Coefficients:"), Vector(fit.design.names, coefficient_cells([fit], None)), BLANK),
        Line("Degrees of freedom: ", count(fit.n), " total; ", count(fit.df_residual), " residual"),
        *deleted_lines(fit),
        Line("Scale estimate: ", format_significant(fit.scale, 3), " "),
    ]


@dataclass(frozen=True, repr=False, eq=False)
class RlmSummary(FitSummary):
    """The coefficient table and the scale of an rlm.

    >>> list(rlm("mpg ~ wt", dataset("mtcars")).summary().coefficients)
    ['Value', 'Std. Error', 't value']
    """

    _fit: RlmFit

    @property
    def coefficients(self) -> pd.DataFrame:
        """Value, Std. Error and t value of each coefficient. `coeftest` adds p-values."""
        return super().coefficients.iloc[:, :3].set_axis(_COLUMNS, axis=1)

    @property
    def sigma(self) -> float:
        """The robust scale of the residuals."""
        return self._fit.scale

    @property
    def stddev(self) -> float:
        """The scale that the standard errors are made from."""
        return self._fit.estimates.scale

    def _layout(self) -> list[Part]:
        fit = self._fit
        digits = self._shown.digits or table_digits(3)
        *tests, _ = coefficient_tests(fit.estimates).values()
        cells = format_rounded([value for column in tests for value in column.tolist()], digits)
        columns = zip(_COLUMNS, split_columns(cells, 3), strict=True)
        # MASS does not round away the noise of a row that is fitted exactly.
        spread = with_leeway(format_numbers(fit.spread.values, digits), NOISE * norm(fit.triangle[:, -1]))
        quantiles = Vector(["Min", "1Q", "Median", "3Q", "Max"], spread)
        return [
            *(BLANK, Code(fit.request.call_lines(), "Call: ")),
            Heading("Residuals:"),
            quantiles if fit.spread.rows is None else self._residual_part(digits),
            *(BLANK, Heading("Coefficients:")),
            Table(fit.design.names, [Column(label, own, left=True) for label, own in columns]),
            BLANK,
            *self._scale_lines(digits),
            *self._correlation_parts(digits),
        ]
