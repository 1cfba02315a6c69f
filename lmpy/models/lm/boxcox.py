"""`boxcox`: which power of the response suits a linear model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from lmpy.arrays import Array
from lmpy.errors import warn
from lmpy.fitting.kinds import FittedModel
from lmpy.formula.terms import Formula
from lmpy.inference.coefficients import percent_labels
from lmpy.inference.results import formula_part
from lmpy.labelled import labelled_frame, labelled_series
from lmpy.models.lm.boxcox_profile import PowerProfile, power_profile
from lmpy.models.lm.fit import least_squares_fit
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table, table_digits
from lmpy.validation import finite_numbers, probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


def boxcox(fit: FittedModel, lambdas: ArrayLike | None = None) -> BoxCox:
    """MASS's `boxcox`: the profile log-likelihood of each power in `lambdas` of the positive response of `fit`.

    By default they run from -2 to 2 in steps of 0.1. The power 0 stands for the logarithm.

    >>> round(boxcox(lm("dist ~ speed", dataset("cars"))).best, 4)
    0.4306
    """
    model = least_squares_fit(fit, "boxcox")
    powers = np.arange(-20, 21) / 10 if lambdas is None else finite_numbers("lambdas", lambdas)
    profile = power_profile(model, powers.min(), powers.max())
    best = profile.peak()
    if best in profile.ends:
        warn(f"the likelihood still rises at the power {best:.4g}, where the search ended; give wider `lambdas`")
    return BoxCox(powers, profile(powers), best, profile, model.terms.formula)


@dataclass(frozen=True, repr=False, eq=False)
class BoxCox(Result):
    """The `log_lik` of each of the `lambdas`, and the `best` power, which need not be one of them.

    >>> boxcox(lm("dist ~ speed", dataset("cars")), lambdas=[0, 0.5, 1]).log_lik.round(2).tolist()
    [-56.45, -47.91, -56.64]
    """

    lambdas: Array
    log_lik: Array
    best: float
    _profile: PowerProfile
    _formula: Formula

    def confint(self, level: float = 0.95) -> pd.Series:
        """The powers that a likelihood ratio test at this `level` does not reject.

        >>> boxcox(lm("dist ~ speed", dataset("cars"))).confint().round(2).to_dict()
        {'2.5 %': 0.22, '97.5 %': 0.67}
        """
        limits = self._limits(level)
        if np.isnan(limits).any():
            low, high = self._profile.ends
            warn(f"the interval reaches beyond the powers searched, {low:.4g} to {high:.4g}; give wider `lambdas`")
        return labelled_series(limits, percent_labels(level))

    def _cutoff(self, level: float) -> float:
        return float(self._profile(np.array([self.best]))[0] - special.chdtri(1, 1 - probability("level", level)) / 2)

    def _limits(self, level: float) -> Array:
        cutoff = self._cutoff(level)
        return np.array([self._profile.crossing(cutoff, self.best, end) for end in self._profile.ends])

    def to_frame(self) -> pd.DataFrame:
        """A row for each power: lambda and logLik.

        >>> boxcox(lm("dist ~ speed", dataset("cars"))).to_frame().shape
        (41, 2)
        """
        return pd.DataFrame({"lambda": self.lambdas, "logLik": self.log_lik})

    def tidy(self, conf_level: float = 0.95) -> pd.DataFrame:
        """One row: the best power, and its interval at `conf_level`.

        >>> list(boxcox(lm("dist ~ speed", dataset("cars"))).tidy())
        ['term', 'estimate', 'conf.low', 'conf.high']
        """
        low, high = self.confint(conf_level)
        return pd.DataFrame({"term": ["lambda"], "estimate": self.best, "conf.low": low, "conf.high": high})

    def plot(self, level: float = 0.95, *, ax: Target = None) -> Figure:
        """The profile over the range of `lambdas`, with the best power and its interval at this `level`.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = boxcox(lm("dist ~ speed", dataset("cars"))).plot()
        """
        from lmpy.plots.choices import likelihood_plot

        marks = np.append(self._limits(level), self.best)
        shown = np.append(self.lambdas, marks)
        powers = np.union1d(np.linspace(np.nanmin(shown), np.nanmax(shown), 200), [self.best])
        return likelihood_plot(powers, self._profile(powers), self._cutoff(level), marks, f"{100 * level:g}%", ax)

    def _layout(self) -> list[Part]:
        table = labelled_frame(
            np.array([[self.best, *self._limits(0.95)]]), ["lambda"], ["Estimate", *percent_labels(0.95)]
        )
        return [
            Heading("Box-Cox power of the response"),
            formula_part(self._formula),
            BLANK,
            matrix_table(table, table_digits(3)),
        ]
