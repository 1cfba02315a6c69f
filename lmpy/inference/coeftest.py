"""The coefficient table under any covariance matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.fit import unwrap
from lmpy.inference.coefficients import t_tests
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits


def coeftest(fit: Any, vcov: Any = None, *, df: float | None = None) -> CoefficientTests:
    """lmtest's `coeftest`. `vcov` is a matrix, or a function of the fit such as `vcov_hc`; `df=inf` gives z tests.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> coeftest(fit, vcov_hc(fit, "HC1")).statistic.round(4).tolist()
    [18.2779, -5.9549, -4.5511]
    """
    model = unwrap(fit, "coeftest")
    if df is not None and not (isinstance(df, int | float | np.number) and df > 0):
        raise LmpyError(f"'df' must be a positive number or infinity, not {df!r}")
    matrix = vcov(fit) if callable(vcov) else vcov
    tests = t_tests(model, matrix, df)
    table = pd.DataFrame(tests, model.kept_names)
    if matrix is None or len(matrix) > model.rank:
        table = pd.DataFrame(
            {label: model.solution.padded(values) for label, values in tests.items()}, model.design.names
        )
    if df == np.inf or (df is None and model.df_residual == 0):
        table = table.rename(columns={"t value": "z value", "Pr(>|t|)": "Pr(>|z|)"})
    return CoefficientTests(table, model.df_residual if df is None else df)


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTests(Result):
    """A test of each coefficient, on `parameter` degrees of freedom.

    >>> list(coeftest(lm("mpg ~ wt", dataset("mtcars"))).to_frame())
    ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
    """

    _table: pd.DataFrame
    parameter: float

    @property
    def statistic(self) -> pd.Series:
        """Each coefficient's t or z value."""
        return self.to_frame().iloc[:, 2]

    @property
    def p_value(self) -> pd.Series:
        """Each coefficient's two-sided p-value."""
        return self.to_frame().iloc[:, 3]

    def to_frame(self) -> pd.DataFrame:
        """The table at full precision."""
        return self._table.copy()

    def _layout(self) -> list[Part]:
        aliased = self._table["Estimate"].isna().to_numpy()
        columns = {
            label: [None if gone else value for gone, value in zip(aliased, values, strict=True)]
            for label, values in self._table.items()
        }
        title = Heading(f"{self._table.columns[2][0]} test of coefficients:")
        return [BLANK, title, BLANK, *coefficient_table(list(self._table.index), columns, table_digits(2)), BLANK]
