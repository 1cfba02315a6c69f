"""What `aov` returns for a formula with `Error()` strata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, cast

import numpy as np
import pandas as pd

from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Call
from lmpy.models.aov.balance import StrataFit
from lmpy.models.aov.printing import strata_layout
from lmpy.models.aov.sphericity import Sphericity, sphericity
from lmpy.models.aov.splits import Split
from lmpy.models.aov.strata import STRATA, Stratum, aov_summary, error_term, error_terms
from lmpy.models.aov.summary import AovSummary
from lmpy.models.base import Model
from lmpy.printing.parts import Part
from lmpy.printing.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class StrataModel(Model, Result):
    """An analysis of variance with `Error()` strata.

    >>> fit = aov("len ~ supp + Error(factor(dose))", dataset("ToothGrowth"))
    >>> list(fit.summary().to_frame().index)
    [('factor(dose)', 'Residuals'), ('Within', 'supp'), ('Within', 'Residuals')]
    """

    _kind = STRATA

    @property
    def _pooled(self) -> StrataFit:
        return cast(StrataFit, self._fits[0])

    @property
    def _strata(self) -> Sequence[Stratum]:
        return self._pooled.strata

    def _saved(self) -> NoReturn:
        raise LmpyError(STRATA.refusal("save"))

    @property
    def _written_out(self) -> Formula:
        return self._pooled.request.terms().formula

    def summary(self, split: Split | None = None) -> AovSummary:
        """The analysis of variance table of each stratum. `split` names groups of a term's contrasts, counted from 1.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).summary().to_frame()["Df"].tolist()
        [1.0, 2.0, 50.0]
        """
        return aov_summary(self._strata, (), False, split)

    def sphericity(self) -> Sphericity:
        """Mauchly's test of each within-subject term, and its p-value after Greenhouse-Geisser and Huynh-Feldt.

        Every subject must have been measured equally often under every condition.

        >>> scores = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", scores).sphericity().to_frame().loc["time", "GG eps"].round(3).item()
        0.565
        """
        terms = self._pooled.request.terms()
        return sphericity(self._pooled, error_terms(terms, cast(Call, error_term(terms))), self._strata)

    def to_frame(self) -> pd.DataFrame:
        """The summary's tables.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).to_frame().shape
        (3, 5)
        """
        return self.summary().to_frame()

    def tidy(self) -> pd.DataFrame:
        """broom's row for each stratum and term.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).tidy()["stratum"].tolist()
        ['wool', 'Within', 'Within']
        """
        return self.summary().tidy()

    def glance(self) -> pd.DataFrame:
        """A row for the error of each stratum. The strata have no likelihood in common.

        >>> list(aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).glance())
        ['stratum', 'sigma', 'deviance', 'df.residual', 'nobs']
        """
        rows = [
            (stratum.name, np.sqrt(stratum.variance), stratum.residual.squares, stratum.residual.df, self.nobs())
            for stratum in self._strata
            if stratum.name != INTERCEPT
        ]
        return pd.DataFrame(rows, columns=["stratum", "sigma", "deviance", "df.residual", "nobs"])

    def coef(self) -> pd.Series:
        """The coefficients, with their stratum as the index's first level.

        >>> aov("breaks ~ tension + Error(wool)", dataset("warpbreaks")).coef()["Within"].round(2).to_dict()
        {'tensionM': -10.0, 'tensionH': -14.72}
        """
        names = self._pooled.design.names
        labels = [(stratum.name, names[j]) for stratum in self._strata for j in stratum.kept]
        values = np.concatenate([stratum.solution.estimates for stratum in self._strata])
        return pd.Series(values, pd.MultiIndex.from_tuples(labels, names=[None, None]))

    def _layout(self) -> list[Part]:
        return strata_layout(self._pooled, self._strata)
