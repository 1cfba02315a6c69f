"""The coefficients' standard errors, covariances, tests and intervals, and lmtest's `coeftest`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.fitting.estimates import Estimates, FReference, critical_value, two_sided_p
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.noise import with_coefficient_noise
from lmpy.labelled import labelled_frame, labelled_series
from lmpy.linalg.solve import departure_squares
from lmpy.linalg.triangle import column_norms
from lmpy.printing.numbers import format_numbers
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import coefficient_table, table_digits
from lmpy.validation import degrees_of_freedom, probability, real_array, true_or_false

#: A covariance matrix in place of the model's own, or a function of the fit that gives one, such as `vcov_hc`.
Covariance: TypeAlias = pd.DataFrame | ArrayLike | Callable[[Any], Any] | None


def estimates_of(model: FittedModel, purpose: str, vcov: Covariance = None, df: float | None = None) -> Estimates:
    """A model's estimates for Wald tests, under the user's covariance matrix and degrees of freedom if given."""
    return adjusted_estimates(model, unwrap(model, purpose, Trait.ESTIMATES).wald_estimates, vcov, df)


def adjusted_estimates(model: FittedModel, estimates: Estimates, vcov: Covariance, df: float | None) -> Estimates:
    """These `estimates` of the model, under the user's covariance matrix and degrees of freedom if given."""
    if vcov is not None:
        matrix = _matched(estimates, covariance_matrix(model, vcov))
        if negative := [estimates.kept_names[j] for j in np.flatnonzero(matrix.diagonal() < 0)]:
            warn(f"NaNs produced: 'vcov' gives {listing(negative)} a negative variance, as clustering two ways can")
        estimates = replace(estimates, supplied=matrix)
    if df is not None:
        estimates = replace(estimates, df=degrees_of_freedom(df), approximate_df=None)
    return estimates


def covariance_matrix(model: FittedModel, vcov: Covariance) -> Any:
    return vcov(model) if callable(vcov) else vcov


def _matched(estimates: Estimates, vcov: Any) -> Array:
    """A user's covariance matrix, cut down and ordered to match the kept coefficients."""
    names = estimates.names
    kept = estimates.kept_names
    rank = estimates.rank
    if isinstance(vcov, pd.DataFrame) and not (list(vcov.index) in (kept, names) and _columns_match_rows(vcov)):
        if set(vcov.index) not in (set(kept), set(names)) or set(vcov.index) != set(vcov.columns):
            raise LmpyError(f"'vcov' is for {listing(vcov.index)}, but the coefficients are {listing(kept)}")
        vcov = vcov.loc[kept, kept]
    if (matrix := real_array(vcov)) is None:
        raise LmpyError("'vcov' must be a covariance matrix, such as vcov_hc(fit)")
    if matrix.shape == (len(names),) * 2:
        return matrix[np.ix_(estimates.kept, estimates.kept)]
    if matrix.shape != (rank, rank):
        raise LmpyError(f"'vcov' has shape {matrix.shape}, but the fit has {rank} coefficients")
    return matrix


def _columns_match_rows(vcov: pd.DataFrame) -> bool:
    """Whether the columns are labelled like the rows and in the same order, or are not labelled at all."""
    return isinstance(vcov.columns, pd.RangeIndex) or vcov.columns.equals(vcov.index)


def require_no_aliases(estimates: Estimates) -> None:
    if aliased := estimates.aliased_names:
        raise LmpyError(f"there are aliased coefficients in the model ({listing(aliased)}); drop their terms first")


def coef(fit: Fit, complete: bool = True) -> pd.Series:
    estimates = fit.estimates
    complete = true_or_false("complete", complete)
    values = estimates.padded(estimates.values) if complete else estimates.values.copy()
    labelled = labelled_series(values, estimates.names if complete else estimates.kept_names)
    return with_coefficient_noise(labelled, fit)


@ieee
def coefficient_tests(estimates: Estimates) -> dict[str, Array]:
    """The columns of R's coefficient table, for the coefficients that are not aliased."""
    errors = estimates.errors
    letter = estimates.statistic
    statistics = estimates.values / errors
    return {
        "Estimate": estimates.values,
        "Std. Error": errors.copy(),
        f"{letter} value": statistics,
        f"Pr(>|{letter}|)": two_sided_p(statistics, estimates.coefficient_df),
    }


def labelled_square(estimates: Estimates, matrix: Array, complete: bool = False) -> pd.DataFrame:
    """Label a matrix over the kept coefficients. With `complete`, the aliased ones are added as NaN."""
    if not true_or_false("complete", complete):
        return labelled_frame(np.array(matrix), estimates.kept_names, estimates.kept_names)
    padded = estimates.padded
    return labelled_frame(padded(padded(matrix).T).T, estimates.names, estimates.names)


def wald_statistic(covariance: Array, departure: Array) -> float:
    """Return d' V^-1 d for the `departure` d and its `covariance` V, or NaN if V is singular."""
    scale = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(scale, scale)
    if not np.isfinite(correlation).all() or np.linalg.matrix_rank(correlation, 1e-11) < len(departure):
        return np.nan
    return float((departure / scale) @ np.linalg.solve(correlation, departure / scale))


def positions_of(wanted: str | Sequence[str], names: Sequence[str], what: str) -> list[int]:
    """Where the named coefficients or terms stand."""
    wanted = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]  # type: ignore[list-item]
    for name in wanted:
        if not isinstance(name, str) or name not in names:
            hint = suggestion(name, names) if isinstance(name, str) else ". Give names, not numbers"
            raise LmpyError(f"the fit has no {what} {name!r}{hint or f'; it has {listing(names, 10)}'}")
    return [names.index(name) for name in wanted]


@ieee
def confint(estimates: Estimates, parm: str | Sequence[str] | None = None, level: float = 0.95) -> pd.DataFrame:
    limits = estimates.padded(np.column_stack(estimates.limits(level)))
    table = labelled_frame(limits, estimates.names, percent_labels(level))
    return table if parm is None else table.iloc[positions_of(parm, estimates.names, "coefficient")]


def percent_labels(level: float) -> list[str]:
    percents = format_numbers([50 * (1 - level), 100 - 50 * (1 - level)], 3, scipen=100)
    return [f"{each.strip()} %" for each in percents]


@ieee
def alias(fit: QRFit) -> pd.DataFrame:
    solution = fit.solution
    shares = np.abs(solution.aliasing) * solution.lengths[:, None]
    combinations = np.where(shares > 1e-10 * column_norms(solution.aliased_effects), solution.aliasing, 0)
    return pd.DataFrame(combinations.T, fit.estimates.aliased_names, fit.estimates.kept_names)


@ieee
def wald_chisq(estimates: Estimates, restrictions: Array, departure: Array) -> float:
    """Return Wald's statistic, where `departure` is `restrictions @ values` less its value under the hypothesis.

    It is NaN if the covariance of the restrictions is singular.
    """
    if estimates.supplied is None:
        return float(np.float64(departure_squares(estimates.root, restrictions, departure)) / estimates.scale**2)
    return wald_statistic(estimates.covariance_of(restrictions), departure)


def zero_restrictions(rank: int, columns: Array) -> Array:
    """Return the matrix of restrictions which say that these kept coefficients are zero."""
    restrictions = np.zeros((len(columns), rank))
    restrictions[np.arange(len(columns)), columns] = 1
    return restrictions


def wald_test(chisq: float, count: int, reference: FReference | None) -> tuple[float, float]:
    """Return the statistic and p-value of `count` restrictions: F if there is a `reference`, and else chi-squared."""
    if reference is None:
        return float(chisq), float(special.chdtrc(count, chisq))
    f = float(reference.scale * chisq / count)
    return f, float(special.fdtrc(count, reference.df, f) if reference.df < np.inf else special.chdtrc(count, chisq))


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
    numbers = np.column_stack([*tests.values(), own.errors])
    names = estimates.kept_names
    if matrix is None or len(matrix) > len(names):
        numbers = estimates.padded(numbers)
        names = estimates.names
    if (listed := record.coeftest_names) is not None:
        numbers = numbers[positions_of(listed, names, "coefficient")]
        names = listed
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
    #: The fit's own standard errors. A robust one that is tiny beside these is only rounding noise.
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
