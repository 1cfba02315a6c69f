"""The coefficients' standard errors, covariances, tests and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.fit import Fit
from lmpy.linalg.solve import column_norms
from lmpy.printing.numbers import format_numbers
from lmpy.validation import probability


def coef(fit: Fit, complete: bool = True) -> pd.Series:
    if complete:
        return pd.Series(fit.coefficients, fit.design.names)
    return pd.Series(fit.estimates, fit.kept_names, copy=True)


@ieee
def standard_errors(fit: Fit, vcov: Any = None) -> Array:
    """Of the coefficients that are not aliased. They are not squared on the way, so extreme scales survive."""
    errors: Array = fit.sigma * fit.solution.unit_errors if vcov is None else np.sqrt(given_vcov(fit, vcov).diagonal())
    return errors


@ieee
def t_tests(fit: Fit, vcov: Any = None, df: float | None = None) -> dict[str, Array]:
    errors = standard_errors(fit, vcov)
    t = fit.estimates / errors
    p = 2 * special.stdtr(fit.df_residual if df is None else df, -np.abs(t))
    return {"Estimate": fit.estimates, "Std. Error": errors, "t value": t, "Pr(>|t|)": p}


def t_quantile(fit: Fit, level: float) -> float:
    """How many standard errors a two-sided interval reaches out."""
    return float(-special.stdtrit(fit.df_residual, (1 - probability("level", level)) / 2))


@ieee
def covariance(fit: Fit) -> Array:
    root: Array = fit.sigma * fit.solution.inverse
    return root @ root.T


def labelled_square(fit: Fit, matrix: Array, complete: bool = False) -> pd.DataFrame:
    """A matrix over the kept coefficients; with `complete`, NaN stands for the aliased ones."""
    if not complete:
        return pd.DataFrame(matrix, fit.kept_names, fit.kept_names)
    return pd.DataFrame(fit.solution.padded(fit.solution.padded(matrix).T).T, fit.design.names, fit.design.names)


def given_vcov(fit: Fit, vcov: Any) -> Array:
    """A user's covariance matrix, cut down and ordered to match the kept coefficients."""
    if isinstance(vcov, pd.DataFrame) and list(vcov.index) not in (fit.kept_names, fit.design.names):
        if set(vcov.index) not in (set(fit.kept_names), set(fit.design.names)) or set(vcov.index) != set(vcov.columns):
            raise LmpyError(f"'vcov' is for {listing(vcov.index)}, but the coefficients are {listing(fit.kept_names)}")
        vcov = vcov.loc[fit.kept_names, fit.kept_names]
    try:
        matrix = np.asarray(vcov, float)
    except (TypeError, ValueError):
        raise LmpyError("'vcov' must be a covariance matrix, such as vcov_hc(fit)") from None
    if matrix.shape == (len(fit.design.names),) * 2:
        return matrix[np.ix_(fit.solution.kept, fit.solution.kept)]
    if matrix.shape != (fit.rank, fit.rank):
        raise LmpyError(f"'vcov' has shape {matrix.shape}, but the fit has {fit.rank} coefficients")
    return matrix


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
        if name not in names:
            hint = suggestion(name, names) if isinstance(name, str) else ". Give names, not numbers"
            raise LmpyError(f"the fit has no {what} {name!r}{hint or f'; it has {listing(names, 10)}'}")
    return [names.index(name) for name in wanted]


@ieee
def confint(fit: Fit, parm: str | Sequence[str] | None = None, level: float = 0.95, vcov: Any = None) -> pd.DataFrame:
    reach = t_quantile(fit, level) * standard_errors(fit, vcov)
    limits = fit.solution.padded(np.column_stack([fit.estimates - reach, fit.estimates + reach]))
    percents = format_numbers([50 * (1 - level), 100 - 50 * (1 - level)], 3, scipen=100)
    table = pd.DataFrame(limits, fit.design.names, [f"{each.strip()} %" for each in percents])
    return table if parm is None else table.iloc[positions_of(parm, fit.design.names, "coefficient")]


@ieee
def alias(fit: Fit) -> pd.DataFrame:
    solution = fit.solution
    shares = np.abs(solution.aliasing) * solution.lengths[:, None]
    combinations = np.where(shares > 1e-10 * column_norms(solution.aliased_effects), solution.aliasing, 0)
    return pd.DataFrame(combinations.T, fit.aliased_names, fit.kept_names)
