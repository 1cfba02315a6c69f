"""`summary_aov`: the analysis of variance of each response by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.inference.variance_table import TIDY_NAMES, Source, f_test
from lmpy.linalg.triangle import column_norms
from lmpy.models.aov.splits import Split, split_effects
from lmpy.models.aov.summary import AovSummary, Sources
from lmpy.models.lm.responses import Responses
from lmpy.models.multivariate.joint import long_table, response_labels, stacked_index
from lmpy.models.multivariate.summary import position_of
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import table_digits
from lmpy.validation import true_or_false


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

    def _sources(self, column: int) -> Sources:
        *terms, residual = map(Source, self._rows, self._df, self._squares[column].tolist())
        return Sources(terms, residual, self._width)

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
        squares = np.where(df > 0, self._squares, np.nan)
        means, terms = squares / df, [row.strip() for row in self._rows]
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
