"""The coefficients' standard errors, covariances, tests and intervals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.fitting.estimates import Estimates, FReference, two_sided_p
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.noise import with_coefficient_noise
from lmpy.labelled import labelled_frame, labelled_series
from lmpy.linalg.solve import departure_squares
from lmpy.linalg.triangle import column_norms
from lmpy.printing.numbers import format_numbers
from lmpy.validation import real_array, true_or_false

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
        if isinstance(df, bool) or not (isinstance(df, int | float | np.number) and df > 0):
            raise LmpyError(f"'df' must be a positive number or infinity, not {df!r}")
        estimates = replace(estimates, df=df if df < 10**30 else np.inf, approximate_df=None)
    return estimates


def covariance_matrix(model: FittedModel, vcov: Covariance) -> Any:
    return vcov(model) if callable(vcov) else vcov


def _matched(estimates: Estimates, vcov: Any) -> Array:
    """A user's covariance matrix, cut down and ordered to match the kept coefficients."""
    names, kept, rank = estimates.names, estimates.kept_names, estimates.rank
    if isinstance(vcov, pd.DataFrame) and not (list(vcov.index) in (kept, names) and _is_square(vcov)):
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


def _is_square(vcov: pd.DataFrame) -> bool:
    """Whether the columns stand for the rows, in their order."""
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
    errors, letter = estimates.errors, estimates.statistic
    statistics = estimates.values / errors
    return {
        "Estimate": estimates.values,
        "Std. Error": errors.copy(),
        f"{letter} value": statistics,
        f"Pr(>|{letter}|)": two_sided_p(statistics, estimates.coefficient_df),
    }


def labelled_square(estimates: Estimates, matrix: Array, complete: bool = False) -> pd.DataFrame:
    """A matrix over the kept coefficients; with `complete`, NaN stands for the aliased ones."""
    if not true_or_false("complete", complete):
        return labelled_frame(np.array(matrix), estimates.kept_names, estimates.kept_names)
    padded = estimates.padded
    return labelled_frame(padded(padded(matrix).T).T, estimates.names, estimates.names)


def wald_statistic(covariance: Array, departure: Array) -> float:
    """The squared length of `departure` in the metric of its covariance; NaN if that is singular."""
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
    """Wald's statistic for `restrictions @ values` missing their targets by `departure`; NaN if it is singular."""
    if estimates.supplied is None:
        return float(np.float64(departure_squares(estimates.root, restrictions, departure)) / estimates.scale**2)
    return wald_statistic(estimates.covariance_of(restrictions), departure)


def wald_test(chisq: float, count: int, reference: FReference | None) -> tuple[float, float]:
    """The statistic and p-value of `count` restrictions: F on this `reference`, or without one chi-squared."""
    if reference is None:
        return float(chisq), float(special.chdtrc(count, chisq))
    f = float(reference.scale * chisq / count)
    return f, float(special.fdtrc(count, reference.df, f) if reference.df < np.inf else special.chdtrc(count, chisq))
