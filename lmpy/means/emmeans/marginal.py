"""`emmeans` and `emtrends`: a model's means and slopes, averaged over a reference grid."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from lmpy.arrays import ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.fitting.predictors import columns_behind
from lmpy.formula.parser import parse
from lmpy.formula.tree import Name
from lmpy.inference.coefficients import Covariance, adjusted_estimates
from lmpy.inference.grid import Grid
from lmpy.means.emmeans.averaging import Trend, averaged_design, crossed
from lmpy.means.emmeans.cells import Layout, Weights
from lmpy.means.emmeans.combinations import Combinations
from lmpy.means.emmeans.comparing import BIAS_NOTE
from lmpy.means.emmeans.estimated import EstimatedMeans
from lmpy.means.emmeans.reference import known_column, reference_values, shown_columns
from lmpy.means.emmeans.report import Report
from lmpy.means.emmeans.rescaling import shown_as
from lmpy.means.emmeans.scales import ScaleType, scale_of
from lmpy.validation import finite_number, one_of, probability

# emmeans' step, as a share of the covariate's range.
_TREND_STEP = 0.001


def emmeans(
    fit: FittedModel,
    specs: str | Sequence[str],
    *,
    at: Mapping[str, Any] | None = None,
    weights: Weights = "equal",
    type: ScaleType = "link",
    level: float = 0.95,
    vcov: Covariance = None,
    offset: float | None = None,
) -> EstimatedMeans:
    """R's `emmeans`: the means that `fit` predicts for the columns in `specs`, averaged over its other factors.

    `specs` is a formula such as "~ a * b | c", where the columns after `|` split the means into families.
    Covariates are held at their means, unless `at` gives values by column. `weights` averages other factors'
    levels equally, in proportion to their overall counts, or by the counts of the cells. `type="response"` undoes a
    link or a transformed response. `level` is for the intervals, `vcov` is a covariance matrix or a function such as
    `vcov_hc`, and `offset` replaces the model's, so that 0 gives rates.

    >>> print(emmeans(lm("mpg ~ factor(cyl) + wt", dataset("mtcars")), "~ cyl"))  # doctest: +NORMALIZE_WHITESPACE
     cyl emmean    SE df lower.CL upper.CL
       4   23.7 1.040 28     21.5     25.8
       6   19.4 0.969 28     17.4     21.4
       8   17.6 0.903 28     15.8     19.5
    <BLANKLINE>
    Confidence level used: 0.95
    """
    report = _report(fit, "emmeans", specs, at, weights, level, vcov, offset=offset)
    scale = scale_of(fit._fits[0], report.numbers.estimates)
    return EstimatedMeans(shown_as(replace(report, scale=scale), type))


def emtrends(
    fit: FittedModel,
    specs: str | Sequence[str],
    var: str,
    *,
    at: Mapping[str, Any] | None = None,
    weights: Weights = "equal",
    level: float = 0.95,
    vcov: Covariance = None,
) -> EstimatedMeans:
    """R's `emtrends`: the slope of the linear predictor in `var`, a covariate or an expression in one such as "log(x)".

    `fit`, `specs`, `at`, `weights`, `level` and `vcov` are as for `emmeans`.

    >>> slopes = emtrends(lm("mpg ~ factor(am) * wt", dataset("mtcars")), "~ am", var="wt")
    >>> slopes["wt.trend"].round(3).tolist()
    [-3.786, -9.084]
    """
    if not isinstance(var, str):
        raise LmpyError(f"'var' must name a covariate, not {var!r}")
    return EstimatedMeans(
        replace(_report(fit, "emtrends", specs, at, weights, level, vcov, var), heading=f"{var}.trend")
    )


@ieee
def _report(
    model: FittedModel,
    purpose: str,
    specs: str | Sequence[str],
    at: Mapping[str, Any] | None,
    weights: Weights,
    level: float,
    vcov: Covariance,
    var: str | None = None,
    offset: float | None = None,
) -> Report:
    weights, level = one_of("weights", weights, get_args(Weights)), probability("level", level)
    fit, estimates = _basis(model, purpose, vcov)
    layout = Layout(*reference_values(fit, at), [columns_behind(fit.spec, term) for term in fit.terms.terms])
    names, by = shown_columns(specs, [name for name, levels in layout.levels.items() if levels.width == 1])
    names, by = layout.with_nests(names, by)
    trend = None if var is None else _trend(fit, layout, var)
    table = crossed(layout, [*names, *layout.inner_first(by)], len(fit.design.names))
    if not table.size:
        raise LmpyError("none of the combinations that `at` gives exists among the nested factors")
    rows, offsets = averaged_design(fit.spec, layout, table, weights, trend)
    if offset is not None:
        offsets = np.full(table.size, finite_number("offset", offset))
    averaged = [name for name, levels in layout.levels.items() if len(levels) > 1 and name not in table.numbers]
    if weights == "cells" and averaged:
        rows[layout.frequencies(table, layout.conditions(weights, table.numbers)) == 0] = np.nan
    _warn_of_interactions(fit, layout, table.numbers.keys(), averaged, trend)
    notes = [BIAS_NOTE] if estimates.approximate_df and not estimates.approximate_df.method else []
    if averaged:
        notes.insert(0, f"Results are averaged over the levels of: {', '.join(layout.inner_first(averaged))}")
    overall = Grid.crossing({"1": Value("factor", np.zeros(1, int), ("overall",))}, ["1"])
    return Report(
        grid=table.only([*names, *by]) if names or by else overall,
        by=tuple(by),
        numbers=Combinations.of(estimates, rows, offsets),
        heading="emmean",
        scale=None,
        response=False,
        notes=tuple(notes),
        level=level,
        has_df=fit.shows_df,
    )


def _basis(model: FittedModel, purpose: str, vcov: Covariance) -> tuple[Fit, Estimates]:
    fit = unwrap(model, purpose, Trait.MEANS)
    if vcov is not None and Trait.ESTIMATES not in model._kind.traits:
        raise LmpyError("'vcov' cannot be used with Error() strata, which have their own variances")
    return fit, adjusted_estimates(model, fit.estimates_for_means(), vcov, None)


def _trend(fit: Fit, layout: Layout, var: str) -> Trend:
    variable = Name(var) if var in layout.columns else parse(var)
    columns = (
        [known_column(variable.name, layout.columns)]
        if isinstance(variable, Name)
        else columns_behind(fit.spec, [variable])
    )
    if len(columns) != 1:
        raise LmpyError(f"'var' must be a function of exactly one covariate, and '{var}' is not")
    predictor = layout.predictors.columns[known_column(columns[0], layout.columns)]
    if predictor.role in ("factor", "binned") or predictor.values.width > 1:
        raise LmpyError(f"'{columns[0]}' is a factor or a matrix in this model, so it has no slope; use emmeans()")
    return Trend(variable, columns[0], _TREND_STEP * (predictor.span or 1))


def _warn_of_interactions(
    fit: Fit, layout: Layout, shown: Collection[str], averaged: Collection[str], trend: Trend | None
) -> None:
    """Of terms that join a shown column to one that is averaged over, or all the shown ones to a covariate."""
    involved = []
    for label, term, columns in zip(fit.terms.labels, fit.terms.terms, layout.terms, strict=True):
        own = set(columns)
        hidden = own.difference(shown, [trend.column] if trend else [])
        mixes = hidden.intersection(averaged) or (hidden and own.issuperset(shown))
        if len(term) > 1 and mixes and own.intersection(shown) and (trend is None or trend.column in own):
            involved.append(label)
    if involved:
        warn(
            f"Results may be misleading due to involvement in interactions: {listing(involved)}. "
            "Name their other columns after '|' to see the results at each of their levels"
        )
