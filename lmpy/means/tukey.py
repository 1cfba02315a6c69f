"""Tukey's honest significant differences."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel, unwrap
from lmpy.formula.deparse import quoted_name
from lmpy.means.tables import Cells, cell_averages, factor_terms
from lmpy.printing.numbers import format_number, format_numbers, format_rounded, with_leeway, with_na
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.settings import current
from lmpy.validation import probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERPOLATION_NODES = 120


@ieee
def tukey_hsd(
    fit: FittedModel, which: str | Sequence[str] | None = None, *, ordered: bool = False, conf_level: float = 0.95
) -> TukeyDifferences:
    """R's `TukeyHSD`: every difference between the means of each factor term, or of those in `which`.

    With `ordered`, levels are sorted by mean so that all differences are positive.

    >>> differences = tukey_hsd(aov("weight ~ group", dataset("PlantGrowth")))
    >>> differences["group"]["p adj"].round(4).tolist()
    [0.3909, 0.198, 0.012]
    """
    model, level = unwrap(fit, "tukey_hsd"), probability("conf_level", conf_level)
    if model.df_residual < 2:
        raise LmpyError("Tukey's intervals need at least 2 residual degrees of freedom")
    tables = {
        model.terms.labels[term]: _differences(
            cell_averages(model, term, True, "tukey_hsd"), model.sigma, model.df_residual, level, ordered
        )
        for term in factor_terms(model, which)
    }
    return TukeyDifferences(tables, level, ordered, model.request.call_lines(500), model.df_residual)


def _error_in_r(df: int, pairs: int) -> float:
    """How far R's studentized range was measured to be from scipy's exact one: in p, and relatively in quantiles."""
    return 1e-3 if df < 5 else 1e-4 if df < 10 or df > 25_000 else 5e-7 if pairs > 20 else 5e-8


def _differences(cells: Cells, sigma: float, df: int, level: float, ordered: bool) -> pd.DataFrame:
    from scipy.stats import studentized_range

    names = np.array([":".join(each[::-1]) for each in itertools.product(*cells.levels[::-1])], object)
    means, counts = cells.values.ravel("F"), cells.counts.ravel("F")
    order = np.argsort(means, kind="stable") if ordered else np.arange(len(means))
    first, second = (order[each] for each in np.triu_indices(len(means), 1))
    difference, error = means[second] - means[first], sigma * np.sqrt((1 / counts[first] + 1 / counts[second]) / 2)
    reach = studentized_range.ppf(level, len(means), df) * error
    p = _upper_tail(np.abs(difference) / error, len(means), df)
    table = {"diff": difference, "lwr": difference - reach, "upr": difference + reach, "p adj": p}
    return pd.DataFrame(table, names[second] + "-" + names[first])


def _upper_tail(ranges: Array, groups: int, df: int) -> Array:
    """scipy integrates afresh for each value, so many values are read off a polynomial through a few."""
    from scipy.stats import studentized_range

    finite, p = np.isfinite(ranges), np.where(ranges == np.inf, 0, np.nan)
    if finite.sum() <= _INTERPOLATION_NODES:
        p[finite] = studentized_range.sf(ranges[finite], groups, df)
        return p
    tail = np.polynomial.Chebyshev.interpolate(
        lambda share: studentized_range.sf(5 * share / (1 - share), groups, df), _INTERPOLATION_NODES, domain=(0, 1)
    )
    p[finite] = tail(ranges[finite] / (5 + ranges[finite])).clip(0, 1)
    return p


@dataclass(frozen=True, repr=False, eq=False)
class TukeyDifferences(Result):
    """For each term, `result[term]` has the columns diff, lwr, upr and p adj.

    >>> tukey_hsd(aov("weight ~ group", dataset("PlantGrowth")))["group"]["diff"].round(3).tolist()
    [-0.371, 0.494, 0.865]
    """

    _tables: dict[str, pd.DataFrame]
    conf_level: float
    _ordered: bool
    _call: list[str]
    _df: int

    def __getitem__(self, term: str) -> pd.DataFrame:
        return self._tables[term].copy()

    def to_frame(self) -> pd.DataFrame:
        """All the differences, with the term as the index's first level."""
        return pd.concat(self._tables)

    def plot(self) -> Figure:
        """The intervals, a panel for each term.

        >>> figure = tukey_hsd(aov("weight ~ group", dataset("PlantGrowth"))).plot()
        """
        from lmpy.plots.intervals import plot_differences

        return plot_differences(self._tables, self.conf_level)

    def _layout(self) -> list[Part]:
        parts: list[Part] = [
            Heading("  Tukey multiple comparisons of means"),
            Line("    ", format_number(100 * self.conf_level), "% family-wise confidence level"),
            *[Line("    factor levels have been ordered")] * self._ordered,
            *(BLANK, Code(self._call, "Fit: "), BLANK),
        ]
        for term, frame in self._tables.items():
            cells = [format_numbers(with_na(frame[label])) for label in ("diff", "lwr", "upr")]
            cells.append(format_rounded(with_na(frame["p adj"]), current().digits))
            error = _error_in_r(self._df, len(frame))
            margins = [error * (frame["upr"] - frame["diff"]).to_numpy()] * 2 + [error]
            columns = map(
                Column,
                frame.columns,
                [cells[0], *(with_leeway(*each) for each in zip(cells[1:], [0] * 3, margins, strict=True))],
            )
            parts += [Heading(f"${quoted_name(term)}"), Table(list(frame.index), list(columns)), BLANK]
        return parts
