"""The coefficient table under any covariance matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficients import Covariance, coefficient_tests, covariance_matrix, estimates_of
from lmpy.labelled import labelled_frame
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits


def coeftest(fit: FittedModel, vcov: Covariance = None, *, df: float | None = None) -> CoefficientTests:
    """lmtest's `coeftest`. `vcov` is a matrix, or a function of the `fit` such as `vcov_hc`; `df=inf` gives z tests.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> coeftest(fit, vcov_hc(fit, "HC1")).statistic.round(4).tolist()
    [18.2779, -5.9549, -4.5511]
    """
    unwrap(fit, "coeftest", Trait.ESTIMATES)
    matrix = covariance_matrix(fit, vcov)
    estimates = estimates_of(fit, "coeftest", matrix, df)
    if estimates.df == 0:
        estimates = replace(estimates, df=np.inf)
    tests = coefficient_tests(estimates)
    numbers, names = np.column_stack(list(tests.values())), estimates.kept_names
    if matrix is None or len(matrix) > len(names):
        numbers, names = estimates.solution.padded(numbers), estimates.names
    return CoefficientTests(labelled_frame(numbers, names, list(tests)), estimates.df)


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
