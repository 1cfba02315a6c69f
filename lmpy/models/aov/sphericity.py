"""Mauchly's test, and the Greenhouse-Geisser and Huynh-Feldt corrections, for repeated measures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.inference.term_tests import VarianceSource
from lmpy.labelled import labelled_frame
from lmpy.printing.numbers import format_numbers
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import PValues, anova_table, table_digits

_COLUMNS = ("W", "p.value", "GG eps", "Pr(>F[GG])", "HF eps", "Pr(>F[HF])")
_TIDY_COLUMNS = ("statistic", "p.value", "gg.epsilon", "gg.p.value", "hf.epsilon", "hf.p.value")


class SphericityTest(NamedTuple):
    """How far the covariance of some contrasts within subjects is from spherical. One contrast always is spherical."""

    contrasts: int = 1
    #: Mauchly's statistic and its p-value. They are NaN with fewer error degrees of freedom than contrasts.
    w: float = 1
    p_value: float = np.nan
    greenhouse_geisser: float = 1
    huynh_feldt: float = 1


class TermTest(NamedTuple):
    """The F test of one term against the error of its stratum."""

    term: VarianceSource
    error: VarianceSource
    sphericity: SphericityTest

    @property
    @ieee
    def f(self) -> float:
        return float(np.float64(self.term.squares) / self.term.df * self.error.df / self.error.squares)

    def p_value(self, epsilon: float = 1) -> float:
        """The p-value when both degrees of freedom are multiplied by `epsilon`, which counts as 1 at most."""
        shrinkage = np.minimum(epsilon, 1)
        return float(special.fdtrc(shrinkage * self.term.df, shrinkage * self.error.df, self.f))


@ieee
def sphericity_test(residuals: Array, contrasts: int, df: int, measurements: int) -> SphericityTest:
    """Test residuals that have a row for each subject, and lie within the span of this many `contrasts`.

    Any root of their cross products will do. Each contrast has `df` degrees of freedom, and a subject has this many
    `measurements` in all.
    """
    if contrasts == 1:
        return SphericityTest()
    singular_values = np.linalg.svd(residuals, compute_uv=False)[:contrasts]
    eigenvalues = (singular_values / singular_values[0]) ** 2
    w, p_value = _mauchly(eigenvalues, df, measurements) if df >= contrasts else (np.nan, np.nan)
    effective_contrasts = eigenvalues.sum() ** 2 / np.square(eigenvalues).sum()
    # This is the Huynh-Feldt estimate with Lecoutre's correction for several groups.
    huynh_feldt = ((df + 1) * effective_contrasts - 2) / (contrasts * (df - effective_contrasts)) if df > 1 else np.nan
    return SphericityTest(contrasts, w, p_value, effective_contrasts / contrasts, huynh_feldt)


def _mauchly(eigenvalues: Array, df: int, measurements: int) -> tuple[float, float]:
    """Return Mauchly's W, and its p-value by Box's asymptotic expansion in chi-squared distributions.

    In the second-order term, R's p-values follow from the number of all a subject's `measurements`, where the textbook
    formula has the number of contrasts. This follows R.
    """
    q = len(eigenvalues)
    log_w = np.log(eigenvalues / eigenvalues.mean()).sum()
    scale = df - (2 * q**2 + q + 2) / (6 * q)
    weight = (q**2 - 4) * (q - 1) * (2 * q**2 * (q + 3) + 3 * measurements + 2) / (288 * (q * scale) ** 2)
    first, second = special.chdtrc((q - 1) * (q + 2) / 2 + np.array([0, 4]), max(-scale * log_w, 0))
    return np.exp(log_w), min(1, first + weight * (second - first))


@dataclass(frozen=True, repr=False, eq=False)
class Sphericity(Result):
    """Mauchly's test and the corrected p-values of each within-subject term.

    A term with one contrast is spherical by itself, so only `to_frame` and `tidy` list it, as car leaves it out.

    >>> scores = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
    >>> list(aov("y ~ time + Error(id/time)", scores).sphericity().to_frame())
    ['W', 'p.value', 'GG eps', 'Pr(>F[GG])', 'HF eps', 'Pr(>F[HF])']
    """

    _tests: Sequence[TermTest]

    def to_frame(self) -> pd.DataFrame:
        """A row for each term. The Huynh-Feldt estimate may exceed 1, and then counts as 1 in its p-value.

        >>> rows = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", rows).sphericity().to_frame()["HF eps"].round(3).tolist()
        [0.672]
        """
        return labelled_frame(_numbers(self._tests), [test.term.label for test in self._tests], _COLUMNS)

    def tidy(self) -> pd.DataFrame:
        """The same rows, with a `term` column and names in broom's style.

        >>> rows = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", rows).sphericity().tidy()["gg.p.value"].round(3).tolist()
        [0.055]
        """
        return self.to_frame().set_axis(_TIDY_COLUMNS, axis=1).reset_index(names="term")

    def _layout(self) -> list[Part]:
        tests = [test for test in self._tests if test.sphericity.contrasts > 1]
        if not tests:
            return [Line("Sphericity holds: no within-subject term has more than one contrast")]
        rows = [test.term.label for test in tests]
        w, p, gg, gg_p, hf, hf_p = _numbers(tests).T.tolist()
        digits = table_digits(2)
        corrected = [Column("HF eps", format_numbers(hf)), Column("Pr(>F[HF])", format_numbers(hf_p))]
        return [
            *(BLANK, Heading("Mauchly Tests for Sphericity"), BLANK),
            *anova_table(rows, {"Test statistic": w, "p-value": p}, digits),
            *(BLANK, BLANK, Heading("Greenhouse-Geisser and Huynh-Feldt Corrections")),
            *(Heading(" for Departure from Sphericity"), BLANK),
            *anova_table(rows, {"GG eps": gg, "Pr(>F[GG])": PValues(gg_p)}, digits),
            *(BLANK, Table(rows, corrected)),
        ]


def _numbers(tests: Sequence[TermTest]) -> Array:
    rows = []
    for test in tests:
        _, w, p_value, gg, hf = test.sphericity
        rows.append([w, p_value, gg, test.p_value(gg), hf, test.p_value(hf)])
    return np.array(rows, float).reshape(-1, len(_COLUMNS))
