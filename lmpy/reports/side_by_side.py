"""`regression_table`: the numbers and notes for several fits in one table."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Protocol, get_args, runtime_checkable

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.estimates import Estimates, FReference
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Call
from lmpy.inference.coefficient_choice import CoefficientNames, Names, shown_limits, unique_names
from lmpy.inference.coefficients import (
    Covariance,
    adjusted_estimates,
    coefficient_tests,
    covariance_matrix,
    wald_statistic,
    wald_test,
)
from lmpy.printing.frames import label_text
from lmpy.printing.names import make_unique
from lmpy.reports.paper import Coefficient, ModelColumn, RegressionTable, Row, StatisticCell, caption_of
from lmpy.validation import one_of, probability, true_or_false, whole_number

Statistic = Literal[
    "nobs", "clusters", "r.squared", "adj.r.squared", "pseudo.r.squared", "F", "sigma", "components", "logLik", "AIC",
    "BIC", "deviance", "df.residual",
]  # fmt: skip
DegreesOfFreedom = float | Literal["clusters"] | None

_LABELS = {
    "nobs": "n",
    "clusters": "Clusters",
    "r.squared": "R²",
    "adj.r.squared": "Adjusted R²",
    "pseudo.r.squared": "Pseudo-R²",
    "sigma": "Residual std. error",
    "logLik": "Log-likelihood",
    "deviance": "Deviance",
    "df.residual": "Residual df",
}


@ieee
def regression_table(
    fits: FittedModel | Sequence[FittedModel] | Mapping[str, FittedModel],
    *,
    vcov: Covariance | Sequence[Covariance] = None,
    df: DegreesOfFreedom | Sequence[DegreesOfFreedom] = None,
    digits: int = 3,
    keep: Names | None = None,
    omit: Names = (),
    rename: Mapping[str, str] | None = None,
    indicate: Mapping[str, Names] | None = None,
    reference_levels: bool = False,
    stars: Sequence[float] | None = (0.05, 0.01, 0.001),
    conf_int: bool = False,
    conf_level: float = 0.95,
    exponentiate: bool = False,
    statistics: Sequence[Statistic] | None = None,
    rows: Mapping[str, Any] | None = None,
    notes: str | Sequence[str] = (),
    caption: str | None = None,
    label: str | None = None,
) -> RegressionTable:
    """Set several fits side by side, with `digits` decimals. `fits` is a list, or a dict from column titles to fits.

    A multinomial fit has a column for each category but its reference.

    `vcov` is a function of a fit such as `vcov_hc`, or a list with a matrix, a function or None for each fit. The
    errors, intervals, stars and F test then use it. `df` gives them other degrees of freedom: a number, "clusters"
    for one less than the clusters of `vcov_cl`, or a list with one of these or None for each fit.

    `keep` lists the coefficients to show, in order, and `omit` those to leave out. `indicate` puts one row of yes or
    no in place of some: `{"State effects": "state"}`. All three take the names of coefficients or of whole terms, or
    patterns from `re.compile`. `reference_levels` adds a row for each factor's baseline. `rename` maps the names of
    coefficients, reference levels, categories and responses to others, within interactions too.

    `stars` gives the p-values that earn one star, two and so on; None gives no stars. `conf_int` shows intervals at
    `conf_level` in place of standard errors. `exponentiate` shows odds or rate ratios, with their intervals.

    `statistics` chooses the last rows from "nobs", "clusters", "r.squared", "adj.r.squared", "pseudo.r.squared", "F",
    "sigma", "components" (a mixed model's variance components, or a negative binomial's θ), "logLik", "AIC", "BIC",
    "deviance" and "df.residual". `rows` adds your own: a dict from each label to a list with a number or text for
    each fit. `notes` go below the table. With a `caption`, the LaTeX is a float, which `label` names for references.

    >>> mtcars = dataset("mtcars")
    >>> fits = [lm("mpg ~ wt", mtcars), lm("mpg ~ wt + factor(cyl)", mtcars)]
    >>> table = regression_table(fits, keep="wt", indicate={"Cylinder effects": "factor(cyl)"}, vcov=vcov_hc)
    >>> table.to_frame()["(2)", "estimate"].round(3).tolist()
    [-3.206]
    """
    exponentiate = true_or_false("exponentiate", exponentiate)
    has_intervals = true_or_false("conf_int", conf_int) or exponentiate
    level = probability("conf_level", conf_level) if has_intervals else None
    tested = _tested_fits(fits, vcov, df)

    known = CoefficientNames([each.fit for each in tested], true_or_false("reference_levels", reference_levels))
    columns = [column for pair in zip(tested, known.references, strict=True) for column in _columns_of(*pair)]
    # From here on, a coefficient goes by the name of its row, which a multinomial fit's categories share.
    known.terms = {
        row: term for name, term in known.terms.items() for column in columns if (row := column.rows.get(name))
    }
    indicated = {str(row): known.named("indicate", names) for row, names in _mapping("indicate", indicate).items()}
    hidden = set().union(*indicated.values())
    shown = [name for name in known.chosen(keep, omit) if name not in hidden]
    spelled = _spellings(_mapping("rename", rename), known.terms, [each.fit for each in tested])

    models = {}
    for title, column in zip(make_unique([column.title(spelled) for column in columns]), columns, strict=True):
        coefficients = column.coefficients(shown, level, exponentiate)
        # A reference level means something only beside another level of its factor.
        shown_terms = {known.terms[name] for name in coefficients}
        baselines = frozenset(spelled[name] for name in column.references if known.terms[name] in shown_terms)
        models[title] = ModelColumn(
            spelled[column.tested.fit.response_name], _renamed(coefficients, spelled), baselines
        )
    filled = set().union(*({*model.coefficients, *model.references} for model in models.values()))
    chosen = _chosen_statistics(statistics, tested)
    own_rows = _own_rows(_mapping("rows", rows), [each.title for each in tested])
    statistic_rows = [row for name in chosen for row in _statistic_rows(name, tested)]
    table = RegressionTable(
        _models=models,
        _terms=list(dict.fromkeys(spelled[name] for name in shown if spelled[name] in filled)),
        _added_rows=[*_indicator_rows(indicated, columns), *(_spread(row, columns, repeat=True) for row in own_rows)],
        _statistics=[_spread(row, columns, repeat=False) for row in statistic_rows],
        _digits=whole_number("digits", digits, 0, 15),
        _stars=_star_levels(stars),
        _level=level,
        _exponentiated=exponentiate,
        _caption=caption_of(caption, label),
        _method_notes=[
            *_method_notes(tested, chosen, level, exponentiate),
            *_category_notes(tested, spelled, shown, exponentiate),
        ],
        _own_notes=_own_notes(notes),
    )
    for each in tested:
        each.fit.warn_of_trouble()
    return table


@runtime_checkable
class _ByCategory(Protocol):
    """A fit with coefficients for each of its categories but the first, which is the reference."""

    categories: tuple[str, ...]

    def coefficients_by_category(self) -> dict[str, range]: ...


@runtime_checkable
class _WithCutpoints(Protocol):
    """A fit with cutpoints among its coefficients. Zero means nothing for them, so they are not tested."""

    cutpoint_names: list[str]


@dataclass(frozen=True)
class _TestedFit:
    """One of the table's fits, with the covariance and degrees of freedom that its tests use."""

    title: str
    model: FittedModel
    fit: Fit
    estimates: Estimates
    #: The number of clusters behind the covariance, if it came from `vcov_cl`.
    clusters: int | None
    #: The degrees of freedom as the caller gave them.
    given_df: DegreesOfFreedom

    @property
    def is_robust(self) -> bool:
        return self.estimates.supplied is not None

    def coefficients(self, shown: Sequence[str], level: float | None, exponentiate: bool) -> dict[str, Coefficient]:
        """Give those of the `shown` coefficients that this fit has estimated."""
        estimates = self.estimates
        places = {name: j for j, name in enumerate(unique_names(self.fit)) if not estimates.aliased[j]}
        names = [name for name in shown if name in places]
        positions = [places[name] for name in names]
        tests = (estimates.padded(column)[positions] for column in coefficient_tests(estimates).values())
        values, errors, statistics, p_values = tests
        limits = np.full((len(names), 2), np.nan)
        if level is not None:
            limits = shown_limits(self.model, estimates, positions, level, not self.is_robust and self.given_df is None)
        if exponentiate:
            values = np.exp(values)
            limits = np.exp(limits)
        if isinstance(self.fit, _WithCutpoints):
            p_values = np.where(np.isin(names, self.fit.cutpoint_names), np.nan, p_values)
        rows = np.column_stack([values, errors, statistics, p_values, limits]).tolist()
        return {name: Coefficient(*row) for name, row in zip(names, rows, strict=True)}

    @cached_property
    def overall(self) -> dict[str, float]:
        """What the fit's kind reports of the whole model, under broom's names."""
        return self.fit.table_statistics()

    def statistic(self, name: str) -> StatisticCell:
        """Give one of the last rows' cells. It is blank if this kind of fit has no such statistic."""
        overall = self.overall
        if name == "F":
            return self._f_test()
        if name == "pseudo.r.squared":
            return StatisticCell(
                float(1 - np.float64(overall.get("deviance")) / np.float64(overall.get("null.deviance")))
            )
        value = self.clusters if name == "clusters" else overall.get(name)
        if value is None:
            return StatisticCell()
        if name in ("nobs", "clusters", "df.residual") and float(value).is_integer():
            return StatisticCell(int(value))
        return StatisticCell(float(value), has_units=name in ("sigma", "deviance"))

    def _f_test(self) -> StatisticCell:
        f = self.overall.get("statistic", np.nan)
        if np.isnan(f):
            return StatisticCell()
        estimates = self.estimates
        first = int(self.fit.terms.intercept)
        slopes = estimates.rank - first
        chisq = f * slopes
        if self.is_robust:
            chisq = wald_statistic(estimates.covariance[first:, first:], estimates.values[first:])
        return StatisticCell(*wald_test(chisq, slopes, FReference(estimates.df)))

    @property
    def reference_distribution(self) -> str:
        """The distribution that the p-values come from, in words."""
        if self.estimates.approximate_df is not None:
            return f"t with {self.estimates.approximate_df.method.title()}'s df"
        if self.estimates.df == np.inf:
            return "the normal distribution"
        source = " (clusters - 1)" if self.given_df == "clusters" else " (residual)" if self.given_df is None else ""
        return f"t with {self.estimates.df:.10g} df{source}"


class _Column(NamedTuple):
    """A column of the table: a whole fit, or one category of a multinomial fit."""

    tested: _TestedFit
    category: str | None
    #: For the fit's name of each coefficient and reference level in this column, the name of its row.
    rows: dict[str, str]
    #: The rows that stand for reference levels.
    references: frozenset[str]

    def title(self, spelled: Mapping[str, str]) -> str:
        return self.tested.title if self.category is None else f"{self.tested.title}: {spelled[self.category]}"

    def coefficients(self, shown: Sequence[str], level: float | None, exponentiate: bool) -> dict[str, Coefficient]:
        """Give this column's coefficient in each of the `shown` rows that has one."""
        names = {row: name for name, row in self.rows.items()}
        found = self.tested.coefficients([names[row] for row in shown if row in names], level, exponentiate)
        return {self.rows[name]: coefficient for name, coefficient in found.items()}


def _columns_of(tested: _TestedFit, references: frozenset[str]) -> Iterator[_Column]:
    fit = tested.fit
    names = unique_names(fit)
    if not isinstance(fit, _ByCategory):
        yield _Column(tested, None, {name: name for name in [*names, *references]}, references)
        return
    for category, positions in fit.coefficients_by_category().items():
        prefix = fit.estimates.names[positions[0]].removesuffix(fit.design.names[0])
        baselines = {name: name.removeprefix(prefix) for name in references if name.startswith(prefix)}
        rows = {names[j]: names[j].removeprefix(prefix) for j in positions}
        yield _Column(tested, category, rows | baselines, frozenset(baselines.values()))


def _spread(row: Row, columns: Sequence[_Column], repeat: bool) -> Row:
    """Put each fit's entry in its first column, and `repeat` it in the fit's others or leave them blank."""
    entries = []
    by_fit = itertools.groupby(columns, lambda column: column.tested.title)
    for entry, (_, own) in zip(row.entries, by_fit, strict=True):
        entries += [entry] + [entry if repeat else StatisticCell()] * (len(list(own)) - 1)
    return Row(row.label, entries)


def _tested_fits(fits: Any, vcov: Any, df: Any) -> list[_TestedFit]:
    if not isinstance(fits, Mapping):
        fits = {f"({i + 1})": fit for i, fit in enumerate(fits if isinstance(fits, Sequence) else [fits])}
    covariances = vcov if isinstance(vcov, list | tuple) else [vcov] * len(fits)
    has_df_list = isinstance(df, list | tuple) or (isinstance(df, np.ndarray | pd.Series) and df.ndim == 1)
    all_df = list(df) if has_df_list else [df] * len(fits)
    if not fits or not len(fits) == len(covariances) == len(all_df):
        raise LmpyError("regression_table takes one fit or more, and as many entries in a list for `vcov` or `df`")
    tested = []
    titles = make_unique([str(title) for title in fits])
    for title, model, covariance, given_df in zip(titles, fits.values(), covariances, all_df, strict=True):
        fit = unwrap(model, "regression_table", Trait.ESTIMATES)
        matrix = covariance_matrix(model, covariance)
        clusters = matrix.attrs.get("clusters") if isinstance(matrix, pd.DataFrame) else None
        used_df = given_df
        if isinstance(given_df, str):
            given_df = one_of("df", given_df, ("clusters",))
            if clusters is not None:
                used_df = clusters - 1
            elif matrix is None and vcov is not None and not has_df_list:
                # A column with the fit's own errors, beside clustered ones, keeps its own df too.
                used_df = given_df = None
            else:
                raise LmpyError(
                    f'df="clusters" needs a covariance from vcov_cl, and {title} has none. Pass one, as in '
                    'vcov=lambda fit: vcov_cl(fit, "~ firm"), or give `df` as a number'
                )
        # The tests are those of the fit's summary or, under another covariance, those of coeftest.
        estimates = adjusted_estimates(model, fit.estimates if matrix is None else fit.wald_estimates, matrix, used_df)
        tested.append(_TestedFit(title, model, fit, estimates, clusters, given_df))
    return tested


def _mapping(argument: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise LmpyError(f"`{argument}` takes a dict, not a {type(given).__name__}")
    return given or {}


def _spellings(rename: Mapping[str, str], terms: Mapping[str, str], fits: Sequence[Fit]) -> dict[str, str]:
    """Map each coefficient in `terms`, each response and each category to the name that the table shows."""
    interactions = {
        label for fit in fits for label, term in zip(fit.terms.labels, fit.terms.terms, strict=True) if len(term) > 1
    }
    pieces = {name: [name] for fit in fits if isinstance(fit, _ByCategory) for name in fit.categories}
    pieces |= {fit.response_name: [_response_heading(fit)] for fit in fits}
    pieces |= {name: name.split(":") if term in interactions else [name] for name, term in terms.items()}
    renamable = {*pieces, *(piece for own in pieces.values() for piece in own)}
    for name in rename:
        if name not in renamable:
            hint = suggestion(str(name), sorted(renamable))
            raise LmpyError(f"`rename` has {name!r}, which is no coefficient or response of any fit{hint}")
    return {
        name: str(rename[name]) if name in rename else ":".join(str(rename.get(piece, piece)) for piece in own)
        for name, own in pieces.items()
    }


def _response_heading(fit: Fit) -> str:
    """Name the response without a call that only puts its levels in order, such as `factor(y, levels = ...)`."""
    response = fit.terms.variables[0]
    if isinstance(response, Call) and response.function in ("factor", "ordered", "relevel"):
        first, *others = response.arguments
        if others and first.name in (None, "x"):
            return column_label(first.value)
    return fit.response_name


def _renamed(coefficients: Mapping[str, Coefficient], spelled: Mapping[str, str]) -> dict[str, Coefficient]:
    """Rename one fit's coefficients. Those of different fits may share a row, but those of one fit may not."""
    renamed: dict[str, Coefficient] = {}
    for name, coefficient in coefficients.items():
        if renamed.setdefault(spelled[name], coefficient) is not coefficient:
            raise LmpyError(f"`rename` gives two coefficients of one fit the name {spelled[name]!r}")
    return renamed


def _indicator_rows(indicated: Mapping[str, Sequence[str]], columns: Sequence[_Column]) -> Iterator[Row]:
    for label, names in indicated.items():
        yield Row(
            label, [_own_entry(not set(names).isdisjoint({*each.rows.values()} - each.references)) for each in columns]
        )


def _own_rows(rows: Mapping[str, Any], titles: Sequence[str]) -> Iterator[Row]:
    """Make the caller's rows. Each has a list with a value for each fit, a dict by title, or one value for all."""
    for label, values in rows.items():
        if isinstance(values, Mapping):
            by_title = {str(title): value for title, value in values.items()}
            if unknown := [title for title in by_title if title not in titles]:
                raise LmpyError(f"`rows` has {unknown[0]!r} in {label!r}, but the titles are {listing(titles, 10)}")
            values = [by_title.get(title) for title in titles]
        values = list(values) if pd.api.types.is_list_like(values) else [values] * len(titles)
        if len(values) != len(titles):
            raise LmpyError(f"`rows` has {len(values)} values for {label!r}, and the table has {len(titles)} fits")
        yield Row(str(label), list(map(_own_entry, values)))


def _own_entry(value: Any) -> StatisticCell:
    if value is None or value is pd.NA:
        return StatisticCell()
    if isinstance(value, bool | np.bool_):
        return StatisticCell("yes" if value else "no")
    if isinstance(value, Integral):
        return StatisticCell(int(value))
    return StatisticCell(float(value), has_units=True) if isinstance(value, Real) else StatisticCell(label_text(value))


def _chosen_statistics(wanted: Sequence[Statistic] | None, tested: Sequence[_TestedFit]) -> list[str]:
    if wanted is not None:
        names = wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]
        return [one_of("statistics", name, get_args(Statistic)) for name in names]
    usual = {"nobs", "components"}
    for each in tested:
        if each.clusters is not None:
            usual.add("clusters")
        if "r.squared" in each.overall:
            usual |= {"r.squared", "adj.r.squared", "F"}
        elif "AIC" in each.overall:
            usual |= {"logLik", "AIC"}
        elif "sigma" in each.overall:
            usual.add("sigma")
    return [name for name in get_args(Statistic) if name in usual]


def _statistic_rows(name: str, tested: Sequence[_TestedFit]) -> list[Row]:
    if name != "components":
        return [Row(_LABELS.get(name, name), [each.statistic(name) for each in tested])]
    components = [each.fit.table_rows() for each in tested]
    return [Row(label, [_own_entry(own.get(label)) for own in components]) for label in _merged(components)]


def _merged(components: Sequence[Mapping[str, float]]) -> list[str]:
    """Merge the fits' labels, so that a new one stands before those that follow it in its own fit."""
    labels: list[str] = []
    for own in components:
        shared = [labels.index(label) for label in own if label in labels]
        place = max(shared) + 1 if shared else len(labels)
        for label in reversed(list(own)):
            if label in labels:
                place = labels.index(label)
            else:
                labels.insert(place, label)
    return labels


def _method_notes(
    tested: Sequence[_TestedFit], statistics: Sequence[str], level: float | None, exponentiate: bool
) -> Iterator[str]:
    """Say what the numbers are, where that is more than a reader would assume."""

    def in_columns(titles: Sequence[str]) -> str:
        return "" if len(titles) == len(tested) else f" in {', '.join(titles)}"

    note = f"{100 * level:g}% confidence intervals in brackets" if level else "Standard errors in parentheses"
    if robust := [each for each in tested if each.is_robust]:
        has_f = "F" in statistics and any(pd.notna(each.statistic("F").value) for each in robust)
        covariances = "clustered" if all(each.clusters for each in robust) else "the supplied"
        titles = in_columns([each.title for each in robust])
        note += f"; {'they and F' if has_f else 'they'} use {covariances} covariances{titles}"
    yield f"Exponentiated coefficients. {note}." if exponentiate else f"{note}."

    if any(each.given_df is not None or each.clusters or each.estimates.approximate_df for each in tested):
        titles_by_distribution: dict[str, list[str]] = {}
        for each in tested:
            titles_by_distribution.setdefault(each.reference_distribution, []).append(each.title)
        uses = [distribution + in_columns(titles) for distribution, titles in titles_by_distribution.items()]
        yield f"{'Tests and intervals' if level else 'Tests'} use {'; '.join(uses)}."
    if "pseudo.r.squared" in statistics:
        yield "Pseudo-R² is 1 - deviance / null deviance."


def _category_notes(
    tested: Sequence[_TestedFit], spelled: Mapping[str, str], shown: Sequence[str], exponentiate: bool
) -> Iterator[str]:
    """Say what a multinomial fit's categories are compared with, and how an ordered fit's cutpoints are shown."""
    cutpoints = set()
    for each in tested:
        if isinstance(each.fit, _ByCategory):
            where = f" in {each.title}" if len(tested) > 1 else ""
            yield f"The reference category{where} is {spelled[each.fit.categories[0]]}."
        if isinstance(each.fit, _WithCutpoints):
            cutpoints.update(each.fit.cutpoint_names)
    if not cutpoints.isdisjoint(shown):
        yield "Cutpoints are exponentiated too, and are not tested." if exponentiate else "Cutpoints are not tested."


def _own_notes(notes: str | Sequence[str] | None) -> list[str]:
    listed = [] if notes is None else list(notes) if pd.api.types.is_list_like(notes) else [notes]
    if not all(isinstance(note, str) for note in listed):
        raise LmpyError(f"`notes` takes text, or a list of texts, not {notes!r}")
    return [line for note in listed for line in str(note).splitlines()]


def _star_levels(stars: Sequence[float] | None) -> list[float]:
    if stars is None or stars is False:  # type: ignore[comparison-overlap]
        return []
    if not np.iterable(stars) or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in stars):
        raise LmpyError(f"`stars` takes p-values such as (0.1, 0.05, 0.01), or None, not {stars!r}")
    return sorted({float(level) for level in stars}, reverse=True)
