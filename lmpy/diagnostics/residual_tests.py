"""Tests of a fit's residuals. On a weighted fit they look at the weighted residuals, without rows of weight zero."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_data
from lmpy.data.callsite import name_of
from lmpy.data.columns import to_value
from lmpy.diagnostics.durbin_watson import durbin_watson_tails
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, kind_of, unwrap
from lmpy.fitting.side_models import side_matrix
from lmpy.inference.leverage import orthonormal_rows
from lmpy.inference.results import HypothesisTest
from lmpy.linalg.solve import Solution, column_norms, norm, regress
from lmpy.printing.parts import CallerName
from lmpy.validation import one_of, whole_number

SHAPIRO_MOST_ROWS = 5000
_EXACT_BELOW = 100


@dataclass(frozen=True)
class Whitened:
    """The rows of positive weight, scaled so that their errors should have one variance."""

    fit: Fit
    cases: Cases

    @staticmethod
    def of(model: FittedModel, purpose: str) -> Whitened:
        fit = unwrap(model, purpose)
        cases = fit.cases(purpose)
        if not fit.residual_norm > 1e-15 * norm(fit.solution.effects[:, 0]):
            raise LmpyError(f"{purpose} has no residuals to test: the fit is exact")
        return Whitened(fit, cases)

    @property
    def residuals(self) -> Array:
        """With a sum of squares of one, which no test here depends on."""
        scaled: Array = self.cases.weighted_residuals[self.cases.counted] / self.fit.residual_norm
        return scaled

    @property
    def regressors(self) -> Array:
        """The design's kept columns, not weighted."""
        return self.cases.rows.matrix()[:, self.fit.solution.kept][self.cases.counted]

    def weighted(self, columns: Array) -> Array:
        weighted: Array = columns * self.cases.root_weights[self.cases.counted, None]
        return weighted

    def gain_from(self, extra: Array) -> tuple[float, int, int]:
        """The share of the residuals that more columns explain, with its two degrees of freedom."""
        solution = _regression(np.column_stack([self.weighted(self.regressors), extra]), self.residuals)
        added, left = solution.rank - self.fit.rank, self.fit.n - solution.rank
        if added < 1 or left < 1:
            raise LmpyError(
                "the test's added regressors are determined by the model's own, or leave no degrees of freedom"
            )
        return float(norm(solution.effects[:, 0]) ** 2), added, left


def _name(fit: FittedModel) -> str:
    return CallerName(name_of(fit, "fit"))


def _regression(columns: Array, response: Array) -> Solution:
    return regress(np.column_stack([columns, response]), np.arange(columns.shape[1]), 1e-7)


def _f_test(method: str, name: str, statistic: str, share: float, added: int, left: int) -> HypothesisTest:
    f = float(share / added / (np.float64(max(0, 1 - share)) / left))
    return HypothesisTest(method, name, statistic, f, {"df1": added, "df2": left}, float(special.fdtrc(added, left, f)))


@ieee
def bptest(
    fit: FittedModel, varformula: str | None = None, *, studentize: bool = True, data: Any = None
) -> HypothesisTest:
    """lmtest's Breusch-Pagan test that the variance does not depend on the regressors, or on `varformula`.

    A `varformula` with their squares and products gives White's test. It is evaluated in the fit's data, or `data`.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> round(bptest(fit).p_value, 4)
    0.6438
    >>> bptest(fit, "~ wt * hp + I(wt^2) + I(hp^2)").parameter
    5
    """
    white = Whitened.of(fit, "bptest")
    if varformula is None:
        columns = white.regressors
    else:
        request = white.fit.request
        scope = request.scope if data is None else with_data(request.scope, data, "data")
        columns = side_matrix(white.fit, replace(request, scope=scope), varformula)[white.cases.counted]
    # The test needs a constant among its regressors, even where the model has none.
    excess = white.fit.n * white.residuals**2 - 1
    solution = _regression(np.column_stack([np.ones(len(columns)), columns]), excess)
    if (df := solution.rank - 1) < 1:
        raise LmpyError("the auxiliary variance regression requires at least an intercept and a regressor")
    explained = norm(solution.effects[:, 0]) ** 2
    statistic = float(explained / np.mean(excess**2) if studentize else explained / 2)
    method = "studentized " * bool(studentize) + "Breusch-Pagan test"
    return HypothesisTest(method, _name(fit), "BP", statistic, {"df": df}, float(special.chdtrc(df, statistic)))


@ieee
def bgtest(fit: FittedModel, order: int = 1, *, type: str = "Chisq") -> HypothesisTest:
    """lmtest's Breusch-Godfrey test for serial correlation, in row order, up to `order` lags. `type` may be "F".

    >>> round(bgtest(lm("mpg ~ wt + hp", dataset("mtcars")), order=2).p_value, 4)
    0.1709
    """
    white, name = Whitened.of(fit, "bgtest"), _name(fit)
    lags, residuals = whole_number("order", order, 1, white.fit.df_residual), white.residuals
    share, df, left = white.gain_from(
        np.column_stack([np.append(np.zeros(k), residuals[:-k]) for k in range(1, lags + 1)])
    )
    method = f"Breusch-Godfrey test for serial correlation of order up to {lags}"
    if one_of("type", type, ("Chisq", "F")) == "F":
        return _f_test(method, name, "LM test", share, df, left)
    statistic = white.fit.n * share
    return HypothesisTest(method, name, "LM test", statistic, {"df": df}, float(special.chdtrc(df, statistic)))


@ieee
def resettest(fit: FittedModel, power: int | Sequence[int] = (2, 3), *, type: str = "fitted") -> HypothesisTest:
    """lmtest's RESET: do powers of the "fitted" values, or of each numeric "regressor", improve the fit?

    >>> round(resettest(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 6)
    0.003041
    """
    white = Whitened.of(fit, "resettest")
    powers = sorted({whole_number("power", each, 2, 20) for each in np.atleast_1d(power).tolist()})
    design = white.fit.design
    if of_fitted := one_of("type", type, ("fitted", "regressor")) == "fitted":
        offset = white.cases.offset
        bases = (white.cases.fitted - (0 if offset is None else offset))[white.cases.counted, None]
    else:
        bases = white.regressors[:, (~design.has_factor & (design.assign > 0))[white.fit.solution.kept]]
    if design.terms.intercept and (of_fitted or powers == list(range(2, len(powers) + 2))):
        # lmtest centres the fitted values. For consecutive powers it only keeps them from looking aliased.
        centred = bases - bases.mean(axis=0)
        bases = np.where(column_norms(centred) > 1e-12 * column_norms(bases), centred, 1)
    bases = bases / np.abs(bases).max(axis=0, initial=np.finfo(float).tiny)
    gain = white.gain_from(white.weighted(np.hstack([bases**each for each in powers])))
    return _f_test("RESET test", _name(fit), "RESET", *gain)


@ieee
def dwtest(fit: FittedModel, *, alternative: str = "greater", exact: bool | None = None) -> HypothesisTest:
    """lmtest's Durbin-Watson test, in row order. The p-value is exact below 100 rows, and else from its moments.

    `alternative` is "greater" (positive autocorrelation), "less" or "two.sided".

    >>> round(dwtest(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 5)
    0.02061
    """
    alternative = one_of("alternative", alternative, ("greater", "two.sided", "less"))
    white = Whitened.of(fit, "dwtest")
    if white.fit.df_residual < 2:
        raise LmpyError("the Durbin-Watson test needs at least 2 residual degrees of freedom")
    statistic, cases = float(np.square(np.diff(white.residuals)).sum()), white.cases
    basis = orthonormal_rows(white.fit.solution, cases.rows.matrix(), cases.root_weights)[cases.counted]
    below, above = durbin_watson_tails(statistic, basis, white.fit.n < _EXACT_BELOW if exact is None else exact)
    p_value = {"greater": below, "less": above, "two.sided": 2 * min(below, above)}[alternative]
    relation = {"greater": "greater than", "less": "less than", "two.sided": "not"}[alternative]
    claim = f"true autocorrelation is {relation} 0"
    return HypothesisTest("Durbin-Watson test", _name(fit), "DW", statistic, {}, p_value, claim)


def shapiro_test(x: Any) -> HypothesisTest:
    """R's `shapiro.test` of normality, on a fit's residuals or on 3 to 5,000 numbers.

    >>> round(shapiro_test(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 5)
    0.03427
    """
    from scipy.stats import shapiro

    if kind_of(x):
        white = Whitened.of(x, "shapiro_test")
        values, weighted = white.residuals, white.cases.frame.weights is not None
        name = CallerName(f"{'weighted.' * weighted}residuals({_name(x)})")
    else:
        values, name = to_value(x, "x").flat.numbers, CallerName(name_of(x, "x"))
        values = values[~np.isnan(values)]
    if not 3 <= len(values) <= SHAPIRO_MOST_ROWS:
        raise LmpyError(
            f"sample size must be between 3 and 5000, not {len(values):,}; diagnose(fit) handles larger fits"
        )
    if not 0 < np.ptp(values) < np.inf:
        raise LmpyError("all 'x' values are identical, or one is infinite")
    statistic, p_value = shapiro((values - np.median(values)) / np.ptp(values))
    return HypothesisTest("Shapiro-Wilk normality test", name, "W", float(statistic), {}, float(p_value))
