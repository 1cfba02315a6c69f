"""Several fits in one table, as papers set them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from scipy import special

from lmpy.arrays import ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficients import Covariance, coefficient_tests, estimates_of, wald_statistic
from lmpy.printing.names import make_unique
from lmpy.printing.parts import Caption
from lmpy.reports.paper import Coefficient, ModelColumn, RegressionTable
from lmpy.validation import one_of, probability, true_or_false, whole_number

Statistic = Literal[
    "nobs", "r.squared", "adj.r.squared", "F", "sigma", "logLik", "AIC", "BIC", "deviance", "df.residual"
]
#: Coefficients, by their own names, their terms' names, or patterns.
Names = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


@ieee
def regression_table(
    fits: FittedModel | Sequence[FittedModel] | Mapping[str, FittedModel],
    *,
    vcov: Covariance | Sequence[Covariance] = None,
    digits: int = 3,
    keep: Names | None = None,
    omit: Names = (),
    rename: Mapping[str, str] | None = None,
    indicate: Mapping[str, Names] | None = None,
    stars: Sequence[float] | None = (0.05, 0.01, 0.001),
    conf_int: bool = False,
    conf_level: float = 0.95,
    exponentiate: bool = False,
    statistics: Sequence[Statistic] | None = None,
    caption: str | None = None,
    label: str | None = None,
) -> RegressionTable:
    """Several fits side by side, with `digits` decimals. `fits` is a list, or a dict from column titles to fits.

    `vcov` is a function of a fit such as `vcov_hc`, or a list with a matrix, a function or None for each fit; the
    errors, intervals, stars and F test then use it.

    `keep` lists the coefficients to show, in order, and `omit` those to leave out. `indicate` puts one row of yes or
    no in place of some: `{"State effects": "state"}`. All three take the names of coefficients or of whole terms, or
    patterns from `re.compile`. `rename` maps the names of coefficients and responses to others.

    `stars` gives the p-values that earn one star, two and so on; None gives no stars. `conf_int` shows intervals at
    `conf_level` in place of standard errors. `exponentiate` shows odds or rate ratios, with their intervals.
    `statistics` chooses the last rows from "nobs", "r.squared", "adj.r.squared", "F", "sigma", "logLik", "AIC",
    "BIC", "deviance" and "df.residual". With a `caption`, the LaTeX is a float, which `label` names for references.

    >>> mtcars = dataset("mtcars")
    >>> fits = [lm("mpg ~ wt", mtcars), lm("mpg ~ wt + factor(cyl)", mtcars)]
    >>> table = regression_table(fits, keep="wt", indicate={"Cylinder effects": "factor(cyl)"}, vcov=vcov_hc)
    >>> table.to_frame()["(2)", "estimate"].round(3).tolist()
    [-3.206]
    """
    if not isinstance(fits, Mapping):
        fits = {f"({i + 1})": fit for i, fit in enumerate(fits if isinstance(fits, Sequence) else [fits])}
    covariances: Sequence[Any] = vcov if isinstance(vcov, list | tuple) else [vcov] * len(fits)
    if not fits or len(covariances) != len(fits):
        raise LmpyError("regression_table takes one fit or more, and as many entries in `vcov`")
    records = [unwrap(model, "regression_table", Trait.ESTIMATES) for model in fits.values()]
    known = _Coefficients(records)
    indicated = {str(row): known.named("indicate", names) for row, names in _mapping("indicate", indicate).items()}
    hidden = set(known.named("omit", omit)).union(*indicated.values())
    shown = [name for name in (known.terms if keep is None else known.named("keep", keep)) if name not in hidden]
    spelled = _spellings(_mapping("rename", rename), [*known.terms, *(fit.response_name for fit in records)])
    conf_int, exponentiate = true_or_false("conf_int", conf_int), true_or_false("exponentiate", exponentiate)
    level = probability("conf_level", conf_level) if conf_int or exponentiate else None
    values = [fit.table_statistics() for fit in records]
    chosen = _chosen_statistics(statistics, values)
    columns = {}
    titles = make_unique([str(title) for title in fits])
    for title, model, fit, given, own in zip(titles, fits.values(), records, covariances, values, strict=True):
        # The tests are those of the fit's summary or, under another covariance, of coeftest.
        estimates = fit.estimates if given is None else estimates_of(model, "regression_table", given)
        coefficients = _coefficients(model, estimates, level, exponentiate)
        columns[title] = ModelColumn(
            response=spelled[fit.response_name],
            coefficients=_renamed({name: coefficients[name] for name in shown if name in coefficients}, spelled),
            indicators={row: not set(names).isdisjoint(_names(fit)) for row, names in indicated.items()},
            statistics={name: _statistic(name, own, fit, estimates) for name in chosen},
            robust=given is not None,
        )
    return RegressionTable(
        _models=columns,
        _terms=list(dict.fromkeys(spelled[name] for name in shown if name in known.estimated)),
        _digits=whole_number("digits", digits, 0, 15),
        _stars=_star_levels(stars),
        _level=level,
        _exponentiated=exponentiate,
        _caption=_caption(caption, label),
    )


class _Coefficients:
    """The coefficients of all the fits, in the order in which they first occur."""

    def __init__(self, fits: Sequence[Fit]) -> None:
        self.terms: dict[str, str] = {}
        self.estimated: set[str] = set()
        for fit in fits:
            labels, names = [INTERCEPT, *fit.terms.labels], _names(fit)
            self.terms |= {name: labels[term] for name, term in zip(names, fit.assign, strict=True)}
            self.estimated.update(names[j] for j in fit.estimates.kept)

    def named(self, argument: str, wanted: Names) -> list[str]:
        found = []
        for each in wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]:
            if isinstance(each, re.Pattern) and isinstance(each.pattern, str):
                own = list(filter(each.search, self.terms))
            else:
                own = [name for name, term in self.terms.items() if isinstance(each, str) and each in (name, term)]
            if not own:
                terms = list(dict.fromkeys(self.terms.values()))
                hint = suggestion(str(each), [*terms, *self.terms]) or f"; the terms are {listing(terms, 10)}"
                raise LmpyError(f"`{argument}` has {each!r}, which is no coefficient or term of any fit{hint}")
            found += own
        return list(dict.fromkeys(found))


def _names(fit: Fit) -> list[str]:
    return make_unique(fit.estimates.names)


def _mapping(argument: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise LmpyError(f"`{argument}` takes a dict, not a {type(given).__name__}")
    return given or {}


def _spellings(rename: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    for name in rename:
        if name not in names:
            hint = suggestion(str(name), names)
            raise LmpyError(f"`rename` has {name!r}, which is no coefficient or response of any fit{hint}")
    return {name: str(rename.get(name, name)) for name in names}


def _renamed(coefficients: Mapping[str, Coefficient], spelled: Mapping[str, str]) -> dict[str, Coefficient]:
    """Coefficients of different fits may share a row; those of one fit may not."""
    renamed: dict[str, Coefficient] = {}
    for name, coefficient in coefficients.items():
        if renamed.setdefault(spelled[name], coefficient) is not coefficient:
            raise LmpyError(f"`rename` gives two coefficients of one fit the name {spelled[name]!r}")
    return renamed


def _coefficients(model: Any, estimates: Estimates, level: float | None, exponentiate: bool) -> dict[str, Coefficient]:
    values, errors, statistics, p_values = coefficient_tests(estimates).values()
    kept = estimates.kept
    low, high = np.full((2, len(kept)), np.nan)
    if level is not None:
        low, high = model.confint(level=level, vcov=estimates.supplied).to_numpy()[kept].T
    if exponentiate:
        values, low, high = np.exp([values, low, high])
    rows = np.column_stack([values, errors, statistics, p_values, low, high]).tolist()
    names = make_unique(estimates.names)
    return {names[j]: Coefficient(*row) for j, row in zip(kept, rows, strict=True)}


def _chosen_statistics(wanted: Sequence[Statistic] | None, values: Sequence[Mapping[str, float]]) -> list[str]:
    if wanted is not None:
        names = wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]
        return [one_of("statistics", name, get_args(Statistic)) for name in names]
    usual = {"nobs"}
    for own in values:
        if "r.squared" in own:
            usual |= {"r.squared", "adj.r.squared", "F"}
        else:
            usual |= {"logLik", "AIC"} if "AIC" in own else {"sigma"}
    return [name for name in get_args(Statistic) if name in usual]


def _statistic(name: str, values: Mapping[str, float], fit: Fit, estimates: Estimates) -> tuple[float, float]:
    """Its value and p-value; NaN where this kind of fit has none."""
    if name != "F":
        return values.get(name, np.nan), np.nan
    f, first = values.get("statistic", np.nan), int(fit.terms.intercept)
    if estimates.supplied is not None and not np.isnan(f):
        f = wald_statistic(estimates.covariance[first:, first:], estimates.values[first:]) / (fit.rank - first)
    return f, float(special.fdtrc(fit.rank - first, fit.df_residual, f))


def _star_levels(stars: Sequence[float] | None) -> list[float]:
    if stars is None or stars is False:  # type: ignore[comparison-overlap]
        return []
    if not np.iterable(stars) or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in stars):
        raise LmpyError(f"`stars` takes p-values such as (0.1, 0.05, 0.01), or None, not {stars!r}")
    return sorted({float(level) for level in stars}, reverse=True)


def _caption(caption: str | None, label: str | None) -> Caption | None:
    if label is not None and not (
        caption and isinstance(label, str) and re.fullmatch(r"[A-Za-z][\w:.-]*", label, re.A)
    ):
        raise LmpyError("`label` needs a `caption`, and takes letters, digits and : . - _ only, as in 'tab:wages'")
    return Caption(str(caption), label) if caption else None
