"""The coefficient table under any covariance matrix."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import critical_value
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficients import (
    Covariance,
    coefficient_tests,
    covariance_matrix,
    estimates_of,
    percent_labels,
    positions_of,
)
from lmpy.labelled import labelled_frame
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits
from lmpy.validation import probability, true_or_false


def coeftest(
    fit: FittedModel, vcov: Covariance = None, *, df: float | None = None, **arguments: Any
) -> CoefficientTests:
    """lmtest's `coeftest`. `vcov` is a matrix, or a function of the `fit` such as `vcov_hc`; `df=inf` gives z tests.

    Other `arguments` go to that function, as in `coeftest(fit, vcov_cl, cluster="~ firm")`.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> coeftest(fit, vcov_hc(fit, "HC1")).statistic.round(4).tolist()
    [18.2779, -5.9549, -4.5511]
    """
    record = unwrap(fit, "coeftest", Trait.ESTIMATES)
    own = record.estimates
    matrix = covariance_matrix(fit, _with_arguments(vcov, arguments) if arguments else vcov)
    estimates = estimates_of(fit, "coeftest", matrix, df)
    if estimates.df == 0:
        estimates = replace(estimates, df=np.inf)
    tests = coefficient_tests(estimates)
    numbers, names = np.column_stack([*tests.values(), own.errors]), estimates.kept_names
    if matrix is None or len(matrix) > len(names):
        numbers, names = estimates.padded(numbers), estimates.names
    if (listed := record.coeftest_names) is not None:
        numbers, names = numbers[positions_of(listed, names, "coefficient")], listed
    return CoefficientTests(numbers[:, :-1], names, list(tests), estimates.df, numbers[:, -1])


def _with_arguments(vcov: Covariance, arguments: Mapping[str, Any]) -> Covariance:
    if not callable(vcov):
        raise LmpyError(f"unused argument '{next(iter(arguments))}': it is for a `vcov` function, such as vcov_cl")
    try:
        inspect.signature(vcov).bind(None, **arguments)
    except TypeError as error:
        raise LmpyError(f"the arguments do not suit the `vcov` function: {error}") from None
    return partial(vcov, **arguments)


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
    #: The fit's own standard errors, beside which a robust one may be known for rounding noise.
    _model_errors: Array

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

    def confint(self, parm: str | Sequence[str] | None = None, level: float = 0.95) -> pd.DataFrame:
        """Intervals at this `level`, under the same covariance and df, for all coefficients or those named in `parm`.

        >>> coeftest(lm("mpg ~ wt + hp", dataset("mtcars")), vcov_hc).confint("wt", 0.9).round(4).to_numpy().tolist()
        [[-5.1836, -2.572]]
        """
        limits = self._limits(probability("level", level))
        table = labelled_frame(limits, self._names, percent_labels(level))
        return table if parm is None else table.iloc[sorted(positions_of(parm, self._names, "coefficient"))]

    def _limits(self, level: float) -> Array:
        estimates, errors = self._numbers.T[:2]
        margin = critical_value(level, self.parameter) * errors
        return np.column_stack([estimates - margin, estimates + margin])

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each coefficient. `conf_int` adds intervals at `conf_level`, under the same covariance.

        >>> list(coeftest(lm("mpg ~ wt", dataset("mtcars"))).tidy())
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        estimates, errors, statistics, p_values = self._numbers.T
        columns = {"estimate": estimates, "std.error": errors, "statistic": statistics, "p.value": p_values}
        if true_or_false("conf_int", conf_int):
            columns["conf.low"], columns["conf.high"] = self._limits(probability("conf_level", conf_level)).T
        return pd.DataFrame({"term": self._names, **columns})

    def _layout(self) -> list[Part]:
        aliased = np.isnan(self._numbers[:, 0]).tolist()
        columns = {
            label: [None if gone else value for gone, value in zip(aliased, values, strict=True)]
            for label, values in zip(self._labels, self._numbers.T.tolist(), strict=True)
        }
        title = Heading(f"{self._labels[2][0]} test of coefficients:")
        return [BLANK, title, BLANK, *coefficient_table(self._names, columns, table_digits(2)), BLANK]
