"""What is shown of each response by itself: its summary, its analysis of variance, and broom's tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, is_call_to
from lmpy.formula.tree import Name, children
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.inference.coefficients import coefficient_tests, positions_of
from lmpy.inference.term_tests import TIDY_NAMES, VarianceSource, f_test
from lmpy.labelled import text_index
from lmpy.linalg.triangle import column_norms
from lmpy.models.aov.summary import AovSummary, Split, StratumTable, split_effects
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.models.lm.summary import Summary, summarise
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.validation import one_of, true_or_false


def response_labels(responses: Responses) -> list[str]:
    """Each column's name; without names, its expression in `cbind`, or Y1, Y2 and so on."""
    names = responses.names
    response = responses.design.terms.variables[0]
    named = any(names) and responses.design.names
    if not named and is_call_to("cbind", response) and len(children(response)) == len(names):
        return [deparse(node) for node in children(response)]
    return names if all(names) else [name or f"Y{j + 1}" for j, name in enumerate(names)]


def stacked_index(labels: Sequence[str], rows: Sequence[str]) -> pd.MultiIndex:
    """An index that has each of the `rows` under each response."""
    outer, responses = text_index(labels).factorize()
    inner, terms = text_index(rows).factorize()
    codes = [outer.repeat(len(rows)), np.tile(inner, len(labels))]
    return pd.MultiIndex([responses, terms], codes, verify_integrity=False)


def long_table(labels: Sequence[str], terms: Sequence[str], columns: Mapping[str, Array]) -> pd.DataFrame:
    """broom's shape for arrays that have a row for each response and a column for each term."""
    keys = {
        "response": text_index(labels).array.repeat(len(terms)),
        "term": text_index(terms).array.take(np.tile(np.arange(len(terms)), len(labels))),
    }
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()}, copy=False)


def coefficient_rows(
    responses: Responses, conf_int: bool, conf_level: float, p_adjust: AdjustMethod | None
) -> pd.DataFrame:
    """broom's row for each response and coefficient."""
    estimates = responses.estimates
    names = ("estimate", "std.error", "statistic", "p.value")
    columns = dict(zip(names, coefficient_tests(estimates).values(), strict=True))
    if p_adjust is not None:
        p_values = adjusted(columns["p.value"].ravel(), one_of("p_adjust", p_adjust, METHODS))
        columns["adj.p.value"] = p_values.reshape(estimates.values.shape)
    if true_or_false("conf_int", conf_int):
        columns["conf.low"], columns["conf.high"] = estimates.limits(conf_level)
    padded = {name: estimates.padded(values.T).T for name, values in columns.items()}
    return long_table(response_labels(responses), estimates.names, padded)


def position_of(response: str | int, labels: Sequence[str]) -> int:
    if isinstance(response, int | np.integer):
        return range(len(labels))[response]  # Its IndexError ends a loop over the responses.
    return positions_of([response], labels, "response")[0]


@dataclass(frozen=True, repr=False, eq=False)
class Summaries(Result):
    """The summary of each column of a matrix response, by name or position.

    >>> summaries = lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    _responses: Responses
    _summary_of: Callable[[int], Summary]

    def __getitem__(self, response: str | int) -> Summary:
        return self._summary_of(position_of(response, response_labels(self._responses)))

    def __len__(self) -> int:
        return len(self._responses.names)

    def to_frame(self) -> pd.DataFrame:
        """The tables stacked, with the response as the index's first level.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary().to_frame().shape
        (4, 4)
        """
        estimates = self._responses.estimates
        columns = {name: values.ravel() for name, values in coefficient_tests(estimates).items()}
        return pd.DataFrame(columns, stacked_index(response_labels(self._responses), self._kept_names))

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each response and coefficient. `conf_int` adds intervals at `conf_level`.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary().tidy()["response"].tolist()
        ['mpg', 'mpg', 'qsec', 'qsec']
        """
        return coefficient_rows(self._responses, conf_int, conf_level, None)

    @property
    def _kept_names(self) -> list[str]:
        return [self._responses.design.names[j] for j in self._responses.solution.kept]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_summary_of": [self._summary_of(j) for j in range(len(self))].__getitem__}

    def _layout(self) -> list[Part]:
        return [
            part
            for j, label in enumerate(response_labels(self._responses))
            for part in (Heading(f"Response {label} :"), *self._summary_of(j)._layout(), BLANK)
        ]


def summarise_each(fits: ResponseFits, correlation: bool, digits: int | None, signif_stars: bool | None) -> Summaries:
    responses = fits.responses
    # The other summaries are made on demand. That of the response which is fitted most closely is made now, so that
    # a warning of a perfect fit, or an error in the arguments, comes from this call.
    sizes = column_norms(responses.solution.effects)
    closest = np.argmin(np.divide(responses.residual_norms, sizes, out=np.ones(len(sizes)), where=sizes > 0))
    template = summarise(fits[int(closest)], correlation, digits, signif_stars)
    return Summaries(responses, partial(_summary_of, template, fits, response_labels(responses)))


def _summary_of(template: Summary, fits: ResponseFits, labels: Sequence[str], column: int) -> Summary:
    """The summary of one column, with the call that R shows for it."""
    fit = fits[column]
    request = replace(fit.request, formula=Formula(Name(labels[column]), fit.request.formula.right))
    return replace(template, _fit=replace(fit, request=request))


@dataclass(frozen=True, repr=False, eq=False)
class AovSummaries(Result):
    """The analysis of variance table of each response, by name or position.

    >>> tables = lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary_aov()
    >>> tables["mpg"].to_frame().loc["wt", "F value"].round(2).item()
    91.38
    """

    _labels: Sequence[str]
    #: The responses' own names, which may be blank.
    _names: Sequence[str]
    #: The labels and df of the terms, and last of the residuals.
    _rows: Sequence[str]
    _df: Sequence[int]
    #: A row for each response.
    _squares: Array
    _width: int
    _note: Sequence[str]

    def __getitem__(self, response: str | int) -> AovSummary:
        return AovSummary({"": self._sources(position_of(response, self._labels))}, self._note)

    def _sources(self, column: int) -> StratumTable:
        *terms, residual = map(VarianceSource, self._rows, self._df, self._squares[column].tolist())
        return StratumTable(terms, residual, self._width)

    def __len__(self) -> int:
        return len(self._labels)

    def to_frame(self) -> pd.DataFrame:
        """The tables stacked, with the response as the index's first level.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary_aov().to_frame().loc["qsec", "Df"].tolist()
        [1.0, 30.0]
        """
        terms, columns = self._stacked()
        return pd.DataFrame({name: each.ravel() for name, each in columns.items()}, stacked_index(self._labels, terms))

    def tidy(self) -> pd.DataFrame:
        """broom's row for each response and term.

        >>> list(lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary_aov().tidy())
        ['response', 'term', 'df', 'sumsq', 'meansq', 'statistic', 'p.value']
        """
        terms, columns = self._stacked()
        return long_table(self._labels, terms, {TIDY_NAMES[name]: values for name, values in columns.items()})

    @ieee
    def _stacked(self) -> tuple[list[str], dict[str, Array]]:
        df = np.tile(np.array(self._df, float), (len(self), 1))
        squares = self._squares.copy()
        means = squares / df
        terms = [row.strip() for row in self._rows]
        columns = {"Df": df, "Sum Sq": squares, "Mean Sq": means}
        if not self._df[-1]:
            return terms[:-1], {name: values[:, :-1] for name, values in columns.items()}
        f, p = np.full((2, *means.shape), np.nan)
        f[:, :-1], p[:, :-1] = f_test(means[:, :-1], df[:, :-1], means[:, -1:], self._df[-1])
        return terms, columns | {"F value": f, "Pr(>F)": p}

    def _layout(self) -> list[Part]:
        parts: list[Part] = []
        for j, name in enumerate(self._names):
            parts += [Heading(f" Response {name or j + 1} :"), *self._sources(j).layout(table_digits(2)), BLANK]
        return [*parts, Line(*self._note)] if self._note else parts


@ieee
def summarise_variance(responses: Responses, note: Sequence[str], intercept: bool, split: Split | None) -> AovSummaries:
    terms = split_effects(responses.solution, responses.design, np.arange(len(responses.design.names)), split)
    width = max((len(label) for label, _ in terms), default=0)
    intercept = true_or_false("intercept", intercept)
    terms = [(label, effects) for label, effects in terms if intercept or label != INTERCEPT]
    rows = [*(label for label, _ in terms), "Residuals"]
    df = [*(len(effects) for _, effects in terms), responses.df_residual]
    squares = np.column_stack([*(column_norms(effects) ** 2 for _, effects in terms), responses.rss])
    return AovSummaries(response_labels(responses), responses.names, rows, df, squares, width, note)
