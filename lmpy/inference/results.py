"""The two shapes that most of R's tests print in: a table with a heading, and a one-line test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.formula.deparse import deparse_lines
from lmpy.formula.terms import Formula
from lmpy.printing.names import make_names
from lmpy.printing.numbers import format_number, format_numbers, format_p_values
from lmpy.printing.parts import BLANK, Code, Line, Part, Title, Wrapped
from lmpy.printing.result import Result
from lmpy.printing.tables import Numbers, anova_table, table_digits
from lmpy.settings import current

_BROOM_NAMES = {
    "df": ("Df",),
    "df.residual": ("Res.Df", "Resid. Df"),
    "sumsq": ("Sum Sq", "Sum of Sq"),
    "meansq": ("Mean Sq",),
    "rss": ("RSS",),
    "deviance": ("Deviance",),
    "residual.deviance": ("Resid. Dev",),
    "statistic": ("F", "F value", "Chisq", "LR Chisq"),
    "p.value": ("Pr(>F)", "Pr(>Chi)", "Pr(>Chisq)"),
    "X.Df": ("#Df",),
}


def broom_name(label: str) -> str:
    """What broom calls a column of an analysis of variance. It leaves those that it does not know as R names."""
    return next((name for name, labels in _BROOM_NAMES.items() if label in labels), make_names([label])[0])


class Restriction(NamedTuple):
    """One equation of a linear hypothesis: its two sides, and by how much the fit misses it."""

    left_side: str
    right_side: float
    departure: float
    standard_error: float


def formula_part(formula: Formula, prefix: str = "") -> Code:
    return Code(deparse_lines(formula.node), prefix)


@dataclass(frozen=True, repr=False, eq=False)
class AnovaTable(Result):
    """A table of sums of squares or likelihoods, and their tests.

    >>> table = lm("mpg ~ wt + hp", dataset("mtcars")).anova()
    >>> table.to_frame()["Sum Sq"].round(2).tolist()
    [847.73, 83.27, 195.05]
    """

    _heading: Sequence[Part]
    _rows: Sequence[str]
    _columns: Mapping[str, Numbers]

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision, with NaN where the table is blank.

        >>> lm("mpg ~ wt", dataset("mtcars")).anova().to_frame()["Df"].tolist()
        [1.0, 30.0]
        """
        return pd.DataFrame(
            {label: np.array(values, float) for label, values in self._columns.items()}, list(self._rows)
        )

    def tidy(self) -> pd.DataFrame:
        """broom's table: a row for each term or model, under broom's column names.

        >>> list(lm("mpg ~ wt + hp", dataset("mtcars")).anova().tidy().columns)
        ['term', 'df', 'sumsq', 'meansq', 'statistic', 'p.value']
        """
        return pd.DataFrame({"term": self._models() or [row.strip() for row in self._rows], **self._tidy_columns()})

    def _models(self) -> list[str]:
        """The formula of each row, if the rows are models."""
        formulas = [" ".join(map(str.strip, part.lines)) for part in self._heading if isinstance(part, Code)]
        return formulas if list(self._rows) == [str(i + 1) for i in range(len(formulas))] else []

    def _tidy_columns(self) -> dict[str, Array]:
        return {broom_name(label): np.array(values, float) for label, values in self._columns.items()}

    def _layout(self) -> list[Part]:
        return [*self._heading, *anova_table(self._rows, self._columns, table_digits(2))]


@dataclass(frozen=True, repr=False, eq=False)
class TestTable(AnovaTable):
    """A table that holds one test, in its last row with a p-value.

    >>> test = levene_test("weight ~ group", dataset("PlantGrowth"))
    >>> round(test.statistic, 4), test.parameter, round(test.p_value, 4)
    (1.1192, (2, 27), 0.3412)
    """

    __test__ = False  # Keeps pytest from collecting it in users' test modules.

    statistic: float
    parameter: float | tuple[float, ...]
    p_value: float
    _restrictions: Sequence[Restriction] = field(default=(), kw_only=True)

    def tidy(self) -> pd.DataFrame:
        """broom's table: a row for each model or each restriction, or else one for the test.

        >>> list(levene_test("weight ~ group", dataset("PlantGrowth")).tidy().columns)
        ['statistic', 'p.value', 'df', 'df.residual']
        """
        test = {"statistic": self.statistic, "p.value": self.p_value}
        if self._restrictions:
            table = pd.DataFrame(self._restrictions).set_axis(["term", "null.value", "estimate", "std.error"], axis=1)
            return table.assign(**test | {name: values[-1] for name, values in self._tidy_columns().items()})
        if self._models():
            return super().tidy()
        return pd.DataFrame([test | dict(zip(("df", "df.residual"), np.atleast_1d(self.parameter), strict=False))])


@dataclass(frozen=True, repr=False, eq=False)
class HypothesisTest(Result):
    """A test with its `statistic`, its degrees of freedom (`parameter`) and its `p_value`.

    >>> test = bptest(lm("mpg ~ wt + hp", dataset("mtcars")))
    >>> round(test.statistic, 5), test.parameter, round(test.p_value, 4)
    (0.88072, 2, 0.6438)
    """

    method: str
    data_name: str
    statistic_name: str
    statistic: float
    _parameters: Mapping[str, float]
    p_value: float
    alternative: str | None = None
    #: How this result departs from R's on purpose, if it does.
    _departure: str | None = field(default=None, kw_only=True)

    @property
    def parameter(self) -> float | tuple[float, ...] | None:
        """The degrees of freedom: one number, a pair, or None."""
        values = tuple(self._parameters.values())
        return values[0] if len(values) == 1 else values or None

    def to_frame(self) -> pd.DataFrame:
        """The statistic, degrees of freedom and p-value, as one row.

        >>> list(bptest(lm("mpg ~ wt", dataset("mtcars"))).to_frame())
        ['BP', 'df', 'p-value']
        """
        return pd.DataFrame([{self.statistic_name: self.statistic, **self._parameters, "p-value": self.p_value}])

    def tidy(self) -> pd.DataFrame:
        """broom's row for the test.

        >>> list(bptest(lm("mpg ~ wt + hp", dataset("mtcars"))).tidy().columns)
        ['statistic', 'p.value', 'parameter', 'method']
        """
        row: dict[str, Any] = {"statistic": self.statistic, "p.value": self.p_value}
        if len(self._parameters) == 1:
            row["parameter"] = self.parameter
        else:
            names = make_names([name.replace("denom", "den") for name in self._parameters])
            row = dict(zip(names, self._parameters.values(), strict=True)) | row
        row["method"] = self.method
        return pd.DataFrame([row | ({"alternative": self.alternative} if self.alternative else {})])

    def _layout(self) -> list[Part]:
        digits = max(1, current().digits - 2)
        (p_value,) = format_p_values([self.p_value], max(1, current().digits - 3))
        pieces = [self.statistic_name, " = ", format_number(self.statistic, digits)]
        for name, value in zip(self._parameters, format_numbers(self._parameters.values(), digits), strict=True):
            pieces += [f", {name} = ", value]
        return [
            *(BLANK, Title(self.method), BLANK, Line("data:  ", self.data_name)),
            Wrapped(*pieces, ", p-value " if p_value.startswith("<") else ", p-value = ", p_value),
            *([Line(f"alternative hypothesis: {self.alternative}")] if self.alternative else []),
            BLANK,
        ]
