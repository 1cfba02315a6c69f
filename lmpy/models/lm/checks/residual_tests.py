"""Tests of a fit's residuals. On a weighted fit they look at the weighted residuals, without rows of weight zero."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_data
from lmpy.data.callsite import name_of
from lmpy.data.columns import to_value
from lmpy.errors import LmpyError
from lmpy.fitting.equations import basis_of
from lmpy.fitting.kinds import FittedModel, kind_of
from lmpy.fitting.side_models import side_matrix
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import parse_formula
from lmpy.inference.results import HypothesisTest
from lmpy.linalg.products import inner
from lmpy.linalg.solve import norm, regress
from lmpy.linalg.triangle import column_norms
from lmpy.models.lm.checks.durbin_watson import durbin_watson_tails
from lmpy.models.lm.checks.weighted_rows import Whitened
from lmpy.printing.numbers import count, format_number, format_p_values
from lmpy.printing.parts import CallerName, Heading, Line, Part
from lmpy.settings import current
from lmpy.validation import one_of, true_or_false, whole_number

SHAPIRO_MOST_ROWS = 5000
_EXACT_BELOW = 100
_MOST_LAGS, _MOST_LAGGED_VALUES = 1000, 10**8


def _name(fit: FittedModel) -> str:
    return CallerName(name_of(fit, "fit"))


def _f_test(
    white: Whitened, method: str, name: str, statistic: str, share: float, added: int, left: int
) -> HypothesisTest:
    f = float(share / added / (np.float64(max(0, 1 - share)) / left))
    return HypothesisTest(
        method,
        name,
        statistic,
        f,
        {"df1": added, "df2": left},
        float(special.fdtrc(added, left, f)),
        _departure=white.departure,
    )


@ieee
def bptest(
    fit: FittedModel, varformula: str | None = None, *, studentize: bool = True, data: Any = None
) -> HypothesisTest:
    """lmtest's Breusch-Pagan test that the variance in `fit` does not depend on the regressors, or on `varformula`.

    A `varformula` with their squares and products gives White's test. It is evaluated in the fit's data, or `data`.
    `studentize=False` gives the first form of the test, which assumes normal errors.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> round(bptest(fit).p_value, 4)
    0.6438
    >>> bptest(fit, "~ wt * hp + I(wt^2) + I(hp^2)").parameter
    5
    """
    white = Whitened.of(fit, "bptest")
    studentize = true_or_false("studentize", studentize)
    columns = None if varformula is None else _variance_columns(white, varformula, data)
    statistic, df = _breusch_pagan(white, columns, studentize)
    method = "studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    p_value = float(special.chdtrc(df, statistic))
    departure = white.departure
    if not (departure or white.fit.terms.intercept or varformula):
        departure = "without an intercept in the model, lmpy adds one to the variance regression"
    return HypothesisTest(method, _name(fit), "BP", statistic, {"df": df}, p_value, _departure=departure)


def _variance_columns(white: Whitened, formula: str, data: Any = None) -> Array:
    request = white.fit.request
    scope = request.scope if data is None else with_data(request.scope, data, "data")
    return white.counted(side_matrix(white.fit, replace(request, scope=scope), formula))


def _breusch_pagan(white: Whitened, columns: Array | None, studentize: bool) -> tuple[float, int]:
    """The statistic and its df, from regressing the squared residuals on `columns`, or on the model's own."""
    excess = white.fit.n * white.residuals**2 - 1
    # The test needs a constant among its regressors, even where the model has none.
    constant = np.ones(len(excess))
    if columns is None:
        variables = excess[None] if white.fit.terms.intercept else np.array([constant, excess])
        solution = white.regression(variables, weighted=False)
    else:
        solution = regress(np.column_stack([constant, columns, excess]), np.arange(columns.shape[1] + 1), 1e-7)
    if solution.rank < 2:
        raise LmpyError("the auxiliary variance regression requires at least an intercept and a regressor")
    explained = norm(solution.effects[:, 0]) ** 2
    return float(explained * len(excess) / inner(excess, excess) if studentize else explained / 2), solution.rank - 1


@dataclass(frozen=True, repr=False, eq=False)
class ScoreTest(HypothesisTest):
    """The result of `ncv_test`, which prints as car's does. `data_name` is the variance formula.

    >>> ncv_test(lm("mpg ~ wt + hp", dataset("mtcars"))).data_name
    '~ fitted.values'
    """

    def _layout(self) -> list[Part]:
        (p_value,) = format_p_values([self.p_value], max(1, current().digits - 2))
        statistic = format_number(self.statistic)
        return [
            Heading(f"{self.method} "),
            Line(f"Variance formula: {self.data_name} "),
            Line("Chisquare = ", statistic, ", Df = ", count(self._parameters["Df"]), ", p = ", p_value),
        ]


@ieee
def ncv_test(fit: FittedModel, var_formula: str | None = None) -> ScoreTest:
    """car's score test that the error variance of `fit` does not change with the fitted values, or with `var_formula`.

    It is the Breusch-Pagan test in the form that assumes normal errors.

    >>> fit = lm("breaks ~ wool * tension", dataset("warpbreaks"))
    >>> round(ncv_test(fit).statistic, 3), ncv_test(fit, "~ tension").parameter
    (16.579, 2)
    """
    white = Whitened.of(fit, "ncv_test")
    if var_formula is None:
        shown = "fitted.values"
        columns = np.column_stack(powers_of(white.counted(white.cases.fitted)[:, None], [1], centres=True))
    else:
        shown = deparse(parse_formula(var_formula, needs_response=False).right)
        columns = _variance_columns(white, var_formula)
    statistic, df = _breusch_pagan(white, columns, studentize=False)
    p_value = float(special.chdtrc(df, statistic))
    return ScoreTest("Non-constant Variance Score Test", f"~ {shown}", "Chisquare", statistic, {"Df": df}, p_value)


@ieee
def bgtest(fit: FittedModel, order: int = 1, *, type: Literal["Chisq", "F"] = "Chisq") -> HypothesisTest:
    """lmtest's Breusch-Godfrey test of `fit` for serial correlation, in row order, up to `order` lags.

    `type` is "Chisq" or "F".

    >>> round(bgtest(lm("mpg ~ wt + hp", dataset("mtcars")), order=2).p_value, 4)
    0.1709
    """
    white, name = Whitened.of(fit, "bgtest"), _name(fit)
    most = min(white.fit.df_residual, _MOST_LAGS, max(12, _MOST_LAGGED_VALUES // white.fit.n))
    lags, residuals = whole_number("order", order, 1, most), white.residuals
    padded = np.concatenate([np.zeros(lags), residuals])
    share, df, left = white.gain_from([white.unweighted(padded[lags - k : -k]) for k in range(1, lags + 1)])
    method = f"Breusch-Godfrey test for serial correlation of order up to {lags}"
    if one_of("type", type, ("Chisq", "F")) == "F":
        return _f_test(white, method, name, "LM test", share, df, left)
    statistic = white.fit.n * share
    return HypothesisTest(
        method, name, "LM test", statistic, {"df": df}, float(special.chdtrc(df, statistic)), _departure=white.departure
    )


@ieee
def resettest(
    fit: FittedModel, power: int | Sequence[int] = (2, 3), *, type: Literal["fitted", "regressor"] = "fitted"
) -> HypothesisTest:
    """lmtest's RESET: would each `power` of the "fitted" values improve the `fit`?

    `type="regressor"` takes the powers of each numeric regressor instead.

    >>> round(resettest(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 6)
    0.003041
    """
    white = Whitened.of(fit, "resettest")
    given: Any = power if pd.api.types.is_list_like(power) else [power]
    if not (powers := sorted({whole_number("power", each, 2, 20) for each in given})):
        raise LmpyError("'power' must hold at least one power")
    design, cases = white.fit.design, white.cases
    if of_fitted := one_of("type", type, ("fitted", "regressor")) == "fitted":
        offset = cases.offset
        bases = white.counted(cases.fitted if offset is None else cases.fitted - offset)[:, None]
    else:
        bases = white.counted(
            cases.rows.matrix()[:, ~design.has_factor & (design.assign > 0) & ~white.fit.solution.aliased]
        )
    # lmtest centres the fitted values. For consecutive powers it only keeps them from looking aliased.
    centres = design.terms.intercept and (of_fitted or powers == list(range(2, len(powers) + 2)))
    gain = white.gain_from(powers_of(bases, powers, centres))
    return _f_test(white, "RESET test", _name(fit), "RESET", *gain)


def powers_of(columns: Array, powers: Sequence[int], centres: bool) -> list[Array]:
    if centres:
        centred = columns - columns.sum(axis=0) / len(columns)
        columns = np.where(column_norms(centred) > 1e-12 * column_norms(columns), centred, 1)
    scaled = (columns / np.abs(columns).max(axis=0, initial=np.finfo(float).tiny)).T
    # Products, because numpy's general power is many times slower.
    raised = list(itertools.accumulate([scaled] * max(powers), np.multiply))
    return [column for each in powers for column in raised[each - 1]]


@ieee
def dwtest(
    fit: FittedModel, *, alternative: Literal["greater", "two.sided", "less"] = "greater", exact: bool | None = None
) -> HypothesisTest:
    """lmtest's Durbin-Watson test of `fit`, in row order. The p-value is `exact` below 100 rows, else from moments.

    `alternative` is "greater" (positive autocorrelation), "less" or "two.sided".

    >>> round(dwtest(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 5)
    0.02061
    """
    alternative = one_of("alternative", alternative, ("greater", "two.sided", "less"))
    white, exact = Whitened.of(fit, "dwtest"), one_of("exact", exact, (True, False, None))
    if white.fit.df_residual < 2:
        raise LmpyError("the Durbin-Watson test needs at least 2 residual degrees of freedom")
    statistic = float(norm(white.residuals[1:] - white.residuals[:-1]) ** 2)
    basis = basis_of(white.fit.solution, white.cases, np.ones(1))
    below, above = durbin_watson_tails(statistic, basis, white.fit.n < _EXACT_BELOW if exact is None else exact)
    p_value = {"greater": below, "less": above, "two.sided": 2 * min(below, above)}[alternative]
    relation = {"greater": "greater than", "less": "less than", "two.sided": "not"}[alternative]
    claim = f"true autocorrelation is {relation} 0"
    return HypothesisTest(
        "Durbin-Watson test", _name(fit), "DW", statistic, {}, p_value, claim, _departure=white.departure
    )


def shapiro_test(x: Any) -> HypothesisTest:
    """R's `shapiro.test` of normality, on `x`: a fit's residuals, or 3 to 5,000 numbers.

    >>> round(shapiro_test(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 5)
    0.03427
    """
    if kind_of(x):
        white = Whitened.of(x, "shapiro_test")
        values, weighted = white.residuals, white.cases.frame.weights is not None
        name = CallerName(f"{'weighted.' if weighted else ''}residuals({_name(x)})")
    else:
        values, name = to_value(x, "x").flat.numbers, CallerName(name_of(x, "x"))
        values = values[~np.isnan(values)]
    if not 3 <= len(values) <= SHAPIRO_MOST_ROWS:
        raise LmpyError(
            f"sample size must be between 3 and 5000, not {len(values):,}; diagnose(fit) handles larger fits"
        )
    values = np.sort(values)
    if not 0 < (spread := float(values[-1]) - float(values[0])) < np.inf:
        raise LmpyError("all 'x' values are identical, or one is infinite")
    from scipy import stats

    statistic, p_value = map(float, stats.shapiro((values - values[len(values) // 2]) / spread))
    return HypothesisTest("Shapiro-Wilk normality test", name, "W", statistic, {}, p_value)
