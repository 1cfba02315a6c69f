"""Several fits in one table, as papers set them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import ieee
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import unwrap
from lmpy.inference.coefficients import coefficient_tests, estimates_of, wald_statistic
from lmpy.inference.summary import summarise
from lmpy.printing.names import make_unique
from lmpy.printing.numbers import count
from lmpy.printing.parts import BLANK, Column, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import stars
from lmpy.validation import whole_number


@ieee
def regression_table(fits: Any, *, vcov: Any = None, digits: int = 3) -> RegressionTable:
    """Estimates, standard errors, stars, n, R² and F of several fits, side by side.

    `fits` is a list, or a dict from column titles to fits. `vcov` is a function of a fit such as `vcov_hc`,
    or a list with a matrix, a function or None for each fit; the errors, stars and F test then use it.

    >>> mtcars = dataset("mtcars")
    >>> table = regression_table([lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars)], vcov=vcov_hc)
    >>> table.to_frame()["(2)", "estimate"].round(3).tolist()
    [37.227, -3.878, -0.032]
    """
    if not isinstance(fits, Mapping):
        fits = {f"({i + 1})": fit for i, fit in enumerate(fits if isinstance(fits, Sequence) else [fits])}
    covariances = vcov if isinstance(vcov, list | tuple) else [vcov] * len(fits)
    if not fits or len(covariances) != len(fits):
        raise LmpyError("regression_table takes one fit or more, and as many entries in `vcov`")
    columns = {
        str(title): _column(unwrap(fit, "regression_table"), estimates_of(fit, "regression_table", given))
        for (title, fit), given in zip(fits.items(), covariances, strict=True)
    }
    return RegressionTable(columns, whole_number("digits", digits, 0, 15))


@dataclass(frozen=True, eq=False)
class _Model:
    response: str
    coefficients: pd.DataFrame
    n: int
    #: Each statistic with its p-value.
    statistics: dict[str, tuple[float, float]]
    robust: bool


def _column(fit: Fit, own: Estimates) -> _Model:
    estimates, errors, _, p_values = coefficient_tests(own).values()
    table = pd.DataFrame(
        {"estimate": estimates, "std.error": errors, "p.value": p_values}, make_unique(fit.estimates.kept_names)
    )
    summary, first = summarise(fit), int(fit.terms.intercept)
    f = np.nan if summary.fstatistic is None else summary.fstatistic["value"]
    if own.supplied is not None and fit.rank > first:
        f = wald_statistic(own.covariance[first:, first:], estimates[first:]) / (fit.rank - first)
    statistics = {
        "R²": (summary.r_squared, np.nan),
        "Adjusted R²": (summary.adj_r_squared, np.nan),
        "F": (f, special.fdtrc(fit.rank - first, fit.df_residual, f)),
    }
    return _Model(fit.response_name, table, fit.n, statistics, own.supplied is not None)


@dataclass(frozen=True, repr=False, eq=False)
class RegressionTable(Result):
    """Fits side by side; export it with `to_latex`, `to_markdown` or `to_html`.

    >>> "Adjusted R²" in regression_table([lm("mpg ~ wt", dataset("mtcars"))]).to_markdown()
    True
    """

    _models: dict[str, _Model]
    _digits: int

    def to_frame(self) -> pd.DataFrame:
        """The estimate, std.error and p.value of each coefficient, under each fit's title."""
        return pd.concat({title: model.coefficients for title, model in self._models.items()}, axis=1, sort=False)

    def _layout(self) -> list[Part]:
        names = list(dict.fromkeys(name for model in self._models.values() for name in model.coefficients.index))
        rows = ["Response", *(label for name in names for label in (name, "")), "n", "R²", "Adjusted R²", "F"]
        columns = []
        for title, model in self._models.items():
            cells, marks = zip(*self._cells(model, names), strict=True)
            columns += [Column(title, cells), Column("", marks, left=True, marks=True)]
        robust = [title for title, model in self._models.items() if model.robust]
        which = "" if len(robust) == len(self._models) else f" in {', '.join(robust)}"
        note = "Standard errors in parentheses" + (
            f"; they and F use the supplied covariances{which}." if robust else "."
        )
        return [Table(rows, columns, wraps=False), BLANK, Line(note), Line("*** p < 0.001, ** p < 0.01, * p < 0.05")]

    def _cells(self, model: _Model, names: list[str]) -> list[tuple[str, str]]:
        cells = [(model.response, "")]
        for estimate, error, p_value in model.coefficients.reindex(names).to_numpy():
            bracketed = "" if np.isnan(error) else f"({self._number(error)})"
            cells += [self._starred(estimate, p_value), (bracketed, "")]
        return [*cells, (count(model.n), ""), *(self._starred(*each) for each in model.statistics.values())]

    def _starred(self, value: float, p_value: float) -> tuple[str, str]:
        return "" if np.isnan(value) else self._number(value), stars(p_value).strip(".")

    def _number(self, value: float) -> str:
        """Fixed decimals, unless they would hide the number or swell it."""
        readable = value == 0 or 0.5 * 10.0**-self._digits < abs(value) < 1e12
        return f"{value:.{self._digits}f}" if readable else f"{value:.2e}"
