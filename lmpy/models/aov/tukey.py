"""Tukey's honest significant differences."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.kinds import FittedModel
from lmpy.formula.deparse import quoted_name
from lmpy.inference.coefficients import positions_of
from lmpy.labelled import labelled_frame
from lmpy.means.largest_t import error_in_r, studentized_range, tukey_critical_value
from lmpy.models.aov.model_tables import TermCells, cell_averages, covariate_terms, factor_terms, weights_departure
from lmpy.models.lm.fit import least_squares_fit
from lmpy.printing.numbers import format_number, format_numbers, format_rounded, with_leeway, with_na
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.settings import current
from lmpy.validation import probability, true_or_false

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

_COLUMNS = ("diff", "lwr", "upr", "p adj")
_MOST_MEANS = 2000


@ieee
def tukey_hsd(
    fit: FittedModel, which: str | Sequence[str] | None = None, *, ordered: bool = False, conf_level: float = 0.95
) -> TukeyDifferences:
    """R's `TukeyHSD`: every difference between the means of each factor term of `fit`, or of those in `which`.

    With `ordered`, levels are sorted by mean so that all differences are positive. `conf_level` holds for all the
    intervals of a term at once. The means are not adjusted for covariates; those of `emmeans` are.

    >>> differences = tukey_hsd(aov("weight ~ group", dataset("PlantGrowth")))
    >>> differences["group"]["p adj"].round(4).tolist()
    [0.3909, 0.198, 0.012]
    """
    model = least_squares_fit(fit, "tukey_hsd")
    level = probability("conf_level", conf_level)
    ordered = true_or_false("ordered", ordered)
    if model.df_residual < 2:
        raise LmpyError("Tukey's intervals need at least 2 residual degrees of freedom")
    terms = factor_terms(model, which)
    if covariates := covariate_terms(model):
        warn(
            f"non-factors ignored: {listing(covariates)}. These differences are unadjusted for them; "
            'for adjusted ones, use emmeans(fit, "~ group").pairs()'
        )
    tables = {
        model.terms.labels[term]: _differences(
            cell_averages(model, term, True, "tukey_hsd"), model.sigma, model.df_residual, level, ordered
        )
        for term in terms
    }
    return TukeyDifferences(
        tables, level, ordered, model.request.call_lines(500), model.df_residual, weights_departure(model)
    )


def _differences(cells: TermCells, sigma: float, df: int, level: float, ordered: bool) -> _TermTable:
    names = [":".join(each[::-1]) for each in itertools.product(*cells.levels[::-1])]
    means = cells.values.ravel("F")
    counts = cells.counts.ravel("F")
    if len(means) > _MOST_MEANS:
        raise LmpyError(f"'{':'.join(cells.factors)}' has {len(means):,} means, and the limit is {_MOST_MEANS:,}")
    order = np.argsort(means, kind="stable") if ordered else np.arange(len(means))
    first, second = (order[each] for each in np.triu_indices(len(means), 1))
    difference = means[second] - means[first]
    error = sigma * np.sqrt(1 / counts[first] + 1 / counts[second])
    margin = tukey_critical_value(len(means), level, df) * error
    p = studentized_range(len(means)).tail(np.abs(difference) / error, df)
    labels = [f"{names[j]}-{names[i]}" for i, j in zip(first.tolist(), second.tolist(), strict=True)]
    return _TermTable(labels, np.column_stack([difference, difference - margin, difference + margin, p]))


class _TermTable(NamedTuple):
    labels: list[str]
    numbers: Array

    def frame(self) -> pd.DataFrame:
        return labelled_frame(self.numbers.copy(), self.labels, _COLUMNS)


@dataclass(frozen=True, repr=False, eq=False)
class TukeyDifferences(Result):
    """For each term, `result[term]` has the columns diff, lwr, upr and p adj.

    >>> tukey_hsd(aov("weight ~ group", dataset("PlantGrowth")))["group"]["diff"].round(3).tolist()
    [-0.371, 0.494, 0.865]
    """

    _tables: dict[str, _TermTable]
    conf_level: float
    _ordered: bool
    _call: list[str]
    _df: int
    _departure: str | None

    def __getitem__(self, term: str) -> pd.DataFrame:
        (place,) = positions_of([term], list(self._tables), "term")
        return list(self._tables.values())[place].frame()

    def to_frame(self) -> pd.DataFrame:
        """All the differences, with the term as the index's first level.

        >>> list(tukey_hsd(aov("weight ~ group", dataset("PlantGrowth"))).to_frame())
        ['diff', 'lwr', 'upr', 'p adj']
        """
        return pd.concat(self._frames())

    def _frames(self) -> dict[str, pd.DataFrame]:
        return {term: table.frame() for term, table in self._tables.items()}

    def tidy(self) -> pd.DataFrame:
        """broom's table, with a row for each difference.

        >>> tukey_hsd(aov("weight ~ group", dataset("PlantGrowth"))).tidy()["contrast"].tolist()
        ['trt1-ctrl', 'trt2-ctrl', 'trt2-trt1']
        """
        labels = {
            "term": [term for term, table in self._tables.items() for _ in table.labels],
            "contrast": [label for table in self._tables.values() for label in table.labels],
        }
        numbers = np.vstack([np.empty((0, 4)), *(table.numbers for table in self._tables.values())]).T
        columns = dict(zip(("estimate", "conf.low", "conf.high", "adj.p.value"), numbers, strict=True))
        return pd.DataFrame({**labels, "null.value": 0.0, **columns})

    def plot(self, *, ax: Target = None) -> Figure:
        """The intervals, a panel for each term. `ax` is your own axes or empty figure to draw on.

        >>> figure = tukey_hsd(aov("weight ~ group", dataset("PlantGrowth"))).plot()
        """
        from lmpy.plots.intervals import plot_differences

        return plot_differences(self._frames(), self.conf_level, ax)

    def _layout(self) -> list[Part]:
        parts: list[Part] = [
            Heading("  Tukey multiple comparisons of means"),
            Line("    ", format_number(100 * self.conf_level), "% family-wise confidence level"),
            *([Line("    factor levels have been ordered")] if self._ordered else []),
            *(BLANK, Code(self._call, "Fit: "), BLANK),
        ]
        for term, table in self._tables.items():
            difference, lower, upper, p = (with_na(column) for column in table.numbers.T.tolist())
            # R integrates the studentized range less accurately, so its last digits may differ by this much.
            error = error_in_r(self._df, len(table.labels))
            margins = error * (np.array(upper, float) - np.array(difference, float))
            cells = [
                format_numbers(difference),
                *(with_leeway(format_numbers(limits), 0, margins) for limits in (lower, upper)),
                with_leeway(format_rounded(p, current().digits), 0, error),
            ]
            parts += [Heading(f"${quoted_name(term)}"), Table(table.labels, list(map(Column, _COLUMNS, cells))), BLANK]
        return parts
