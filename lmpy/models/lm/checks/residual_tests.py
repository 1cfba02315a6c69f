"""Tests of a fit's residuals. On a weighted fit they look at the weighted residuals, without rows of weight zero."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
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
from lmpy.inference.results import HypothesisTest
from lmpy.linalg.products import inner
from lmpy.linalg.solve import norm, regress
from lmpy.linalg.triangle import column_norms
from lmpy.models.lm.checks.durbin_watson import durbin_watson_tails
from lmpy.models.lm.checks.shapiro_wilk import shapiro_wilk
from lmpy.models.lm.checks.weighted_rows import Whitened
from lmpy.printing.parts import CallerName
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
    white, studentize = Whitened.of(fit, "bptest"), true_or_false("studentize", studentize)
    excess = white.fit.n * white.residuals**2 - 1
    # The test needs a constant among its regressors, even where the model has none.
    if varformula is None:
        variables = excess[None] if white.fit.terms.intercept else np.array([np.ones(len(excess)), excess])
        solution = white.regression(variables, weighted=False)
    else:
        request = white.fit.request
        scope = request.scope if data is None else with_data(request.scope, data, "data")
        columns = white.counted(side_matrix(white.fit, replace(request, scope=scope), varformula))
        solution = regress(
            np.column_stack([np.ones(len(excess)), columns, excess]), np.arange(columns.shape[1] + 1), 1e-7
        )
    if (df := solution.rank - 1) < 1:
        raise LmpyError("the auxiliary variance regression requires at least an intercept and a regressor")
    explained = norm(solution.effects[:, 0]) ** 2
    statistic = float(explained * len(excess) / inner(excess, excess) if studentize else explained / 2)
    method = "studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    departure, p_value = white.departure, float(special.chdtrc(df, statistic))
    if not (departure or white.fit.terms.intercept or varformula):
        departure = "without an intercept in the model, lmpy adds one to the variance regression"
    return HypothesisTest(method, _name(fit), "BP", statistic, {"df": df}, p_value, _departure=departure)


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
    statistic, p_value = shapiro_wilk((values - values[len(values) // 2]) / spread)
    return HypothesisTest("Shapiro-Wilk normality test", name, "W", statistic, {}, p_value)
