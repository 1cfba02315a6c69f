"""What MASS prints for a negative binomial fit: its summary, and the likelihood ratio tests of several."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from lmpy.formula.deparse import deparse
from lmpy.inference.comparison import require_comparable
from lmpy.inference.margins import widened
from lmpy.inference.results import AnovaTable
from lmpy.models.glm.summary import GlmSummary
from lmpy.models.negative_binomial import leeway
from lmpy.models.negative_binomial.fit import NegativeBinomialFit
from lmpy.printing.numbers import MaybeNumber, Printed, format_numbers, format_rounded, with_leeway
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.tables import Numbers


@dataclass(frozen=True, repr=False, eq=False)
class NegativeBinomialSummary(GlmSummary):
    """The summary of a glm, with theta and twice the log-likelihood below it.

    >>> summary = glm_nb("breaks ~ wool + tension", dataset("warpbreaks")).summary()
    >>> round(summary.theta, 2), round(summary.se_theta, 2)
    (9.94, 2.56)
    """

    _fit: NegativeBinomialFit

    @property
    def theta(self) -> float:
        """The shape: a count with mean mu has the variance mu + mu² / theta."""
        return self._fit.theta

    @property
    def se_theta(self) -> float:
        """The standard error of `theta`."""
        return self._fit.se_theta

    def _layout(self) -> list[Part]:
        # MASS shows theta to the third significant digit of its standard error.
        decimals = max(2 - math.floor(math.log10(self.se_theta)), 0) if 0 < self.se_theta < np.inf else 0
        theta, error = with_leeway(
            [_rounded(each, decimals, decimals) for each in (self.theta, self.se_theta)],
            margin=[leeway.of_theta(self._fit), leeway.THETA_ERROR_SHARE * self.se_theta],
        )
        return [
            *leeway.with_coefficient_margins(super()._layout(), self._fit),
            BLANK,
            Line("              Theta:  ", theta, " "),
            Line("          Std. Err.:  ", error, " "),
            BLANK,
            Line(" 2 x log-likelihood:  ", _rounded(2 * self._fit.log_lik, 3, decimals), " "),
        ]


def _rounded(value: float, decimals: int, least_decimals: int) -> Printed:
    """R's `format(round(value, decimals), nsmall = least_decimals)`."""
    (text,) = format_rounded([value], decimals)
    if not np.isfinite(value) or "e" in text or len(text.partition(".")[2]) >= least_decimals:
        return text
    return Printed(f"{round(value, decimals):.{least_decimals}f}", value)


@dataclass(frozen=True, repr=False, eq=False)
class _RatioTests(AnovaTable):
    """MASS prints these as a data frame, whose text columns name the models and the comparisons."""

    _terms: Sequence[str]
    _theta_margins: Sequence[float]

    def _models(self) -> list[str]:
        return list(self._terms)

    def _layout(self) -> list[Part]:
        def column(label: str, values: Sequence[MaybeNumber]) -> Column:
            return Column(
                label,
                ["" if value is None else cell for value, cell in zip(values, format_numbers(values), strict=True)],
            )

        theta, df_residual, twice_log_lik, df, statistic, p_value = self._columns.values()
        comparisons = ["", *(f"{before} vs {after}" for before, after in itertools.pairwise(self._rows))]
        columns = [
            Column("Model", list(self._terms)),
            column("theta", theta),
            column("Resid. df", df_residual),
            column("   2 x log-lik.", twice_log_lik),
            Column("Test", comparisons),
            column("   df", df),
            column("LR stat.", statistic),
            # MASS subtracts the lower tail from one, which rounds a tiny p-value to zero.
            column("Pr(Chi)", [each and 1 - (1 - each) for each in p_value]),
        ]
        return widened([*self._heading, Table(list(self._rows), columns)], {"theta": self._theta_margins})


def likelihood_ratio_tests(fits: Sequence[NegativeBinomialFit]) -> AnovaTable:
    """Each fit against the next smaller one, with its own theta."""
    require_comparable(fits, same_weights=True)
    fits = sorted(fits, key=lambda fit: -fit.df_residual)
    df = [smaller.df_residual - larger.df_residual for smaller, larger in itertools.pairwise(fits)]
    statistics = [2 * (larger.log_lik - smaller.log_lik) for smaller, larger in itertools.pairwise(fits)]
    p_values = [float(special.chdtrc(d, max(x, 0))) if d else None for d, x in zip(df, statistics, strict=True)]
    columns: dict[str, Numbers] = {
        "theta": [fit.theta for fit in fits],
        "Resid. df": [fit.df_residual for fit in fits],
        "2 x log-lik.": [2 * fit.log_lik for fit in fits],
        "df": [None, *df],
        "LR stat.": [None, *statistics],
        "Pr(Chi)": [None, *p_values],
    }
    heading = [
        Heading("Likelihood ratio tests of Negative Binomial Models"),
        BLANK,
        Line(f"Response: {fits[0].response_name}"),
    ]
    rows = [str(number + 1) for number in range(len(fits))]
    terms = [deparse(fit.terms.formula.right) for fit in fits]
    return _RatioTests(heading, rows, columns, terms, [leeway.of_theta(fit) for fit in fits])
