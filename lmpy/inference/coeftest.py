"""The coefficient table under any covariance matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficients import Covariance, coefficient_tests, covariance_matrix, estimates_of
from lmpy.labelled import labelled_frame
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits
from lmpy.validation import probability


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
    return CoefficientTests(numbers, names, list(tests), estimates.df)


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTests(Result):
    """A test of each coefficient, on `parameter` degrees of freedom.

    >>> list(coeftest(lm("mpg ~ wt", dataset("mtcars"))).to_frame())
    ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
    """

    _numbers: Array
    _names: list[str]
    _labels: list[str]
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
        """The table at full precision.

        >>> list(coeftest(lm("mpg ~ wt", dataset("mtcars"))).to_frame())
        ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
        """
        return labelled_frame(self._numbers.copy(), self._names, self._labels)

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each coefficient. `conf_int` adds intervals at `conf_level`, under the same covariance.

        >>> list(coeftest(lm("mpg ~ wt", dataset("mtcars"))).tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        estimates, errors, statistics, p_values = self._numbers.T
        columns = {"estimate": estimates, "std.error": errors, "statistic": statistics, "p.value": p_values}
        if conf_int:
            reach = -special.stdtrit(self.parameter, (1 - probability("conf_level", conf_level)) / 2) * errors
            columns |= {"conf.low": estimates - reach, "conf.high": estimates + reach}
        return pd.DataFrame({"term": self._names, **columns})

    def _layout(self) -> list[Part]:
        aliased = np.isnan(self._numbers[:, 0]).tolist()
        columns = {
            label: [None if gone else value for gone, value in zip(aliased, values, strict=True)]
            for label, values in zip(self._labels, self._numbers.T.tolist(), strict=True)
        }
        title = Heading(f"{self._labels[2][0]} test of coefficients:")
        return [BLANK, title, BLANK, *coefficient_table(self._names, columns, table_digits(2)), BLANK]
