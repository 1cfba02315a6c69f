"""How `regression_table` is set."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lmpy.printing.numbers import Printed, count
from lmpy.printing.parts import BLANK, Caption, Column, Line, Part, Table
from lmpy.printing.result import Result

_COLUMNS = ["estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]
_STATISTIC_LABELS = {
    "nobs": "n",
    "r.squared": "R²",
    "adj.r.squared": "Adjusted R²",
    "sigma": "Residual std. error",
    "logLik": "Log-likelihood",
    "deviance": "Deviance",
    "df.residual": "Residual df",
}


class Coefficient(NamedTuple):
    estimate: float
    error: float
    statistic: float
    p_value: float
    low: float
    high: float


class ModelColumn(NamedTuple):
    response: str
    coefficients: dict[str, Coefficient]
    indicators: dict[str, bool]
    #: Each statistic with its p-value.
    statistics: dict[str, tuple[float, float]]
    robust: bool


@dataclass(frozen=True, repr=False, eq=False)
class RegressionTable(Result):
    """Fits side by side; export it with `to_latex`, `to_markdown` or `to_html`.

    >>> "Adjusted R²" in regression_table([lm("mpg ~ wt", dataset("mtcars"))]).to_markdown()
    True
    """

    _models: dict[str, ModelColumn]
    _terms: list[str]
    _digits: int
    _stars: list[float]
    #: The confidence of the intervals, if they are shown.
    _level: float | None
    _exponentiated: bool
    _caption: Caption | None

    def tidy(self) -> pd.DataFrame:
        """broom's row for each coefficient that is shown, with its fit's title in the column `model`.

        >>> list(regression_table([lm("mpg ~ wt", dataset("mtcars"))]).tidy())
        ['model', 'term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        rows = [
            (title, name, *row) for title, model in self._models.items() for name, row in model.coefficients.items()
        ]
        table = pd.DataFrame(rows, columns=["model", "term", *_COLUMNS])
        return table if self._level else table.iloc[:, :-2]

    def to_frame(self) -> pd.DataFrame:
        """The estimate, std.error, p.value and any interval of each coefficient shown, under each fit's title.

        >>> regression_table([lm("mpg ~ wt", dataset("mtcars"))]).to_frame().shape
        (2, 3)
        """
        table = self.tidy().drop(columns="statistic").set_index("term").rename_axis(None)
        own = {title: table[table["model"] == title].drop(columns="model") for title in self._models}
        return pd.concat({title: each.reindex(self._terms) for title, each in own.items()}, axis=1)

    def _layout(self) -> list[Part]:
        first = next(iter(self._models.values()))
        rows = ["Response", *(label for name in self._terms for label in (name, "")), *first.indicators]
        rules = (1, len(rows))
        rows += [_STATISTIC_LABELS.get(name, name) for name in first.statistics]
        columns = []
        for title, model in self._models.items():
            cells, marks = zip(*self._cells(model), strict=True)
            columns += [Column(title, cells), *([Column("", marks, left=True, marks=True)] if self._stars else [])]
        table = Table(rows, columns, wraps=False, rules=rules)
        return [*([self._caption, BLANK] if self._caption else []), table, BLANK, *self._notes()]

    def _notes(self) -> Iterator[Line]:
        robust = [title for title, model in self._models.items() if model.robust]
        note = (
            f"{100 * self._level:g}% confidence intervals in brackets"
            if self._level
            else "Standard errors in parentheses"
        )
        if robust:
            has_f = any(not math.isnan(self._models[title].statistics.get("F", (math.nan,))[0]) for title in robust)
            which = "" if len(robust) == len(self._models) else f" in {', '.join(robust)}"
            note += f"; {'they and F' if has_f else 'they'} use the supplied covariances{which}"
        yield Line(f"Exponentiated coefficients. {note}." if self._exponentiated else f"{note}.")
        if self._stars:
            yield Line(
                ", ".join(f"{'*' * (i + 1)} p < {level:g}" for i, level in reversed(list(enumerate(self._stars))))
            )

    def _cells(self, model: ModelColumn) -> Iterator[tuple[str, str]]:
        """Each cell of a fit's column, with its stars."""
        yield model.response, ""
        for name in self._terms:
            coefficient = model.coefficients.get(name, Coefficient(*[math.nan] * 6))
            yield self._starred(coefficient.estimate, coefficient.p_value)
            yield self._uncertainty(coefficient), ""
        for present in model.indicators.values():
            yield "yes" if present else "no", ""
        for name, (value, p_value) in model.statistics.items():
            yield (count(value), "") if name in ("nobs", "df.residual") else self._starred(value, p_value)

    def _uncertainty(self, coefficient: Coefficient) -> str:
        if math.isnan(coefficient.error):
            return ""
        if self._level:
            return f"[{self._number(coefficient.low)}, {self._number(coefficient.high)}]"
        return f"({self._number(coefficient.error)})"

    def _starred(self, value: float, p_value: float) -> tuple[str, str]:
        marks = "*" * sum(p_value < level for level in self._stars)
        return "" if math.isnan(value) else Printed(self._number(value), value), marks

    def _number(self, value: float) -> str:
        """Fixed decimals, unless they would hide the number or swell it."""
        if not math.isfinite(value):
            return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
        readable = value == 0 or 0.5 * 10.0**-self._digits < abs(value) < 1e12
        return f"{value:.{self._digits}f}" if readable else f"{value:.2e}"
