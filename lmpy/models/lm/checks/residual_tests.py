"""Tests of a fit's residuals. On a weighted fit they look at the weighted residuals, without rows of weight zero."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.binding import with_data
from lmpy.data.callsite import name_of
from lmpy.data.columns import to_value
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.equations import basis_of
from lmpy.fitting.kinds import FittedModel, kind_of
from lmpy.fitting.side_models import side_matrix
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import parse_formula
from lmpy.inference.results import HypothesisTest
from lmpy.inference.term_tests import f_test
from lmpy.linalg.products import inner
from lmpy.linalg.solve import Solution, norm, regress, solve
from lmpy.linalg.triangle import column_norms, reduce_blocks, triangulated
from lmpy.models.lm.checks.durbin_watson import durbin_watson_tails
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.printing.numbers import count, format_number, format_p_values
from lmpy.printing.parts import CallerName, Heading, Line, Part
from lmpy.settings import current
from lmpy.validation import one_of, true_or_false, whole_number

SHAPIRO_MOST_ROWS = 5000
_EXACT_BELOW = 100
_MOST_LAGS = 1000
_MOST_LAGGED_VALUES = 10**8


class Gain(NamedTuple):
    """What some added columns explain."""

    #: Their share of the residual sum of squares.
    share: float
    df: int
    df_residual: int


@dataclass(frozen=True)
class WeightedRows:
    """The rows of positive weight, scaled so that their errors should have one variance."""

    fit: LeastSquaresFit
    cases: Cases

    @staticmethod
    def of(model: FittedModel, purpose: str) -> WeightedRows:
        fit = least_squares_fit(model, purpose)
        cases = fit.cases(purpose)
        if not fit.residual_norm > 1e-15 * norm(fit.solution.effects[:, 0]):
            raise LmpyError(f"{purpose} has no residuals to test: the fit is exact")
        return WeightedRows(fit, cases)

    @cached_property
    def residuals(self) -> Array:
        """The weighted residuals, scaled to a sum of squares of one. No test here depends on their scale."""
        scaled: Array = self.counted(self.cases.weighted_residuals) / self.fit.residual_norm
        return scaled

    @property
    def departure(self) -> str | None:
        """Why lmtest's tests differ from these on this fit, if they do."""
        fit = self.fit
        selection = self.fit.request.selection
        if selection.weights is not None:
            return "on a weighted fit lmpy tests the weighted residuals, which lmtest does not"
        if fit.terms.offsets or selection.offset is not None or fit.rank < len(fit.design.names):
            return (
                "lmpy tests the fit's own residuals on its rank, where lmtest ignores offsets or counts aliased columns"
            )
        return None

    def counted(self, values: Array) -> Array:
        """Leave out the rows of weight zero."""
        return values if self.fit.n == len(values) else values[self.cases.counted]

    def on_all_rows(self, variables: Array) -> Array:
        """Put zeros back in for the rows of weight zero. Each variable is a row of the array."""
        if variables.shape[1] == len(self.cases.frame):
            return variables
        full = np.zeros((len(variables), len(self.cases.frame)))
        full[:, self.cases.counted] = variables
        return full

    def unweighted(self, variables: Array) -> Array:
        """Divide by the roots of the weights, so that a weighted regression sees the variables as they are."""
        weights = self.cases.rows.weights
        return variables if weights is None else variables / np.sqrt(weights[self.cases.counted])

    def triangle(self, variables: Array, weighted: bool = True) -> Array:
        """The QR triangle of the design's kept columns, followed by the variables."""
        rows = self.cases.rows
        width = len(self.fit.design.names)
        weights = rows.weights if weighted or rows.weights is None else self.cases.counted.astype(float)
        blocks = Rows(rows.frame, rows.design, self.on_all_rows(variables), weights).blocks()
        triangle = reduce_blocks(blocks, width + len(variables))
        if self.fit.rank < width:
            triangle = triangulated(np.delete(triangle, np.flatnonzero(self.fit.solution.aliased), axis=1))
        return triangle

    def regression(self, variables: Array, weighted: bool = True) -> Solution:
        """Regress the last variable on the design and the other variables."""
        triangle = self.triangle(variables, weighted)
        return solve(triangle, triangle.shape[1] - 1, 1e-7, self.fit.n)

    def gain_from(self, extra: Sequence[Array]) -> Gain:
        """Regress the residuals on the design and these `extra` columns."""
        solution = self.regression(np.array([*extra, self.unweighted(self.residuals)]))
        added = solution.rank - self.fit.rank
        left = self.fit.n - solution.rank
        if added < 1 or left < 1:
            raise LmpyError(
                "the test's added regressors are determined by the model's own, or leave no degrees of freedom"
            )
        return Gain(float(norm(solution.effects[:, 0]) ** 2), added, left)


def _name(fit: FittedModel) -> str:
    return CallerName(name_of(fit, "fit"))


def _f_test(tested: WeightedRows, method: str, name: str, statistic: str, gain: Gain) -> HypothesisTest:
    unexplained = np.float64(max(0, 1 - gain.share))
    f, p_value = f_test(gain.share / gain.df, gain.df, unexplained / gain.df_residual, gain.df_residual)
    df = {"df1": gain.df, "df2": gain.df_residual}
    return HypothesisTest(method, name, statistic, float(f), df, float(p_value), _departure=tested.departure)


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
    tested = WeightedRows.of(fit, "bptest")
    studentize = true_or_false("studentize", studentize)
    columns = None if varformula is None else _variance_columns(tested, varformula, data)
    statistic, df = _breusch_pagan(tested, columns, studentize)
    method = "studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    p_value = float(special.chdtrc(df, statistic))
    departure = tested.departure
    if not (departure or tested.fit.terms.intercept or varformula):
        departure = "without an intercept in the model, lmpy adds one to the variance regression"
    return HypothesisTest(method, _name(fit), "BP", statistic, {"df": df}, p_value, _departure=departure)


def _variance_columns(tested: WeightedRows, formula: str, data: Any = None) -> Array:
    request = tested.fit.request
    scope = request.scope if data is None else with_data(request.scope, data, "data")
    return tested.counted(side_matrix(tested.fit, replace(request, scope=scope), formula))


def _breusch_pagan(tested: WeightedRows, columns: Array | None, studentize: bool) -> tuple[float, int]:
    """The statistic and its df, from regressing the squared residuals on `columns`, or on the model's own."""
    excess = tested.fit.n * tested.residuals**2 - 1
    # The test needs a constant among its regressors, even where the model has none.
    constant = np.ones(len(excess))
    if columns is None:
        variables = excess[None] if tested.fit.terms.intercept else np.array([constant, excess])
        solution = tested.regression(variables, weighted=False)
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
    tested = WeightedRows.of(fit, "ncv_test")
    if var_formula is None:
        shown = "fitted.values"
        columns = np.column_stack(powers_of(tested.counted(tested.cases.fitted)[:, None], [1], centres=True))
    else:
        shown = deparse(parse_formula(var_formula, needs_response=False).right)
        columns = _variance_columns(tested, var_formula)
    statistic, df = _breusch_pagan(tested, columns, studentize=False)
    p_value = float(special.chdtrc(df, statistic))
    return ScoreTest("Non-constant Variance Score Test", f"~ {shown}", "Chisquare", statistic, {"Df": df}, p_value)


@ieee
def bgtest(fit: FittedModel, order: int = 1, *, type: Literal["Chisq", "F"] = "Chisq") -> HypothesisTest:
    """lmtest's Breusch-Godfrey test of `fit` for serial correlation, in row order, up to `order` lags.

    `type` is "Chisq" or "F".

    >>> round(bgtest(lm("mpg ~ wt + hp", dataset("mtcars")), order=2).p_value, 4)
    0.1709
    """
    tested = WeightedRows.of(fit, "bgtest")
    name = _name(fit)
    most = min(tested.fit.df_residual, _MOST_LAGS, max(12, _MOST_LAGGED_VALUES // tested.fit.n))
    lags = whole_number("order", order, 1, most)
    residuals = tested.residuals
    padded = np.concatenate([np.zeros(lags), residuals])
    gain = tested.gain_from([tested.unweighted(padded[lags - k : -k]) for k in range(1, lags + 1)])
    method = f"Breusch-Godfrey test for serial correlation of order up to {lags}"
    if one_of("type", type, ("Chisq", "F")) == "F":
        return _f_test(tested, method, name, "LM test", gain)
    statistic = tested.fit.n * gain.share
    p_value = float(special.chdtrc(gain.df, statistic))
    return HypothesisTest(method, name, "LM test", statistic, {"df": gain.df}, p_value, _departure=tested.departure)


@ieee
def resettest(
    fit: FittedModel,
    power: int | Sequence[int] = (2, 3),
    *,
    type: Literal["fitted", "regressor", "princomp"] = "fitted",
) -> HypothesisTest:
    """lmtest's RESET: would each `power` of the "fitted" values improve the `fit`?

    `type="regressor"` takes the powers of each numeric regressor instead, and "princomp" those of their first
    principal component.

    >>> round(resettest(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 6)
    0.003041
    """
    tested = WeightedRows.of(fit, "resettest")
    given: Any = power if pd.api.types.is_list_like(power) else [power]
    if not (powers := sorted({whole_number("power", each, 2, 20) for each in given})):
        raise LmpyError("'power' must hold at least one power")
    design = tested.fit.design
    cases = tested.cases
    type = one_of("type", type, ("fitted", "regressor", "princomp"))
    if of_fitted := type == "fitted":
        offset = cases.offset
        bases = tested.counted(cases.fitted if offset is None else cases.fitted - offset)[:, None]
    else:
        bases = tested.counted(
            cases.rows.matrix()[:, ~design.has_factor & (design.assign > 0) & ~tested.fit.solution.aliased]
        )
    if type == "princomp" and bases.size:
        _, directions = np.linalg.eigh(np.atleast_2d(np.cov(bases, rowvar=False)))
        bases = bases @ directions[:, -1:]
    # lmtest centres the fitted values. For consecutive powers it only keeps them from looking aliased.
    centres = design.terms.intercept and (of_fitted or powers == list(range(2, len(powers) + 2)))
    gain = tested.gain_from(powers_of(bases, powers, centres))
    return _f_test(tested, "RESET test", _name(fit), "RESET", gain)


def powers_of(columns: Array, powers: Sequence[int], centres: bool) -> list[Array]:
    """Raise each column to each power, after scaling it, and centring it if asked."""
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
    tested = WeightedRows.of(fit, "dwtest")
    exact = one_of("exact", exact, (True, False, None))
    if tested.fit.df_residual < 2:
        raise LmpyError("the Durbin-Watson test needs at least 2 residual degrees of freedom")
    statistic = float(norm(tested.residuals[1:] - tested.residuals[:-1]) ** 2)
    basis = basis_of(tested.fit.solution, tested.cases, np.ones(1))
    below, above = durbin_watson_tails(statistic, basis, tested.fit.n < _EXACT_BELOW if exact is None else exact)
    p_value = {"greater": below, "less": above, "two.sided": 2 * min(below, above)}[alternative]
    relation = {"greater": "greater than", "less": "less than", "two.sided": "not"}[alternative]
    claim = f"true autocorrelation is {relation} 0"
    return HypothesisTest(
        "Durbin-Watson test", _name(fit), "DW", statistic, {}, p_value, claim, _departure=tested.departure
    )


def shapiro_test(x: Any) -> HypothesisTest:
    """R's `shapiro.test` of normality, on `x`: a fit's residuals, or 3 to 5,000 numbers.

    >>> round(shapiro_test(lm("mpg ~ wt + hp", dataset("mtcars"))).p_value, 5)
    0.03427
    """
    if kind_of(x):
        tested = WeightedRows.of(x, "shapiro_test")
        values = tested.residuals
        weighted = tested.cases.frame.weights is not None
        name = CallerName(f"{'weighted.' if weighted else ''}residuals({_name(x)})")
    else:
        values = to_value(x, "x").flat.numbers
        name = CallerName(name_of(x, "x"))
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
