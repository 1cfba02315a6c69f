"""`delta_method`: a function of the coefficients, with its standard error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.coefficients import Covariance, estimates_of, percent_labels
from lmpy.inference.delta import propagate
from lmpy.labelled import labelled_frame
from lmpy.printing.numbers import format_rounded
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.printing.tables import estimate_cells, statistic_digits, table_digits, with_p_values
from lmpy.validation import finite_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target


@ieee
def delta_method(
    fit: FittedModel,
    expression: str,
    vcov: Covariance = None,
    *,
    level: float = 0.95,
    rhs: float | None = None,
    parameter_names: Sequence[str] | None = None,
    env: Mapping[str, Any] | None = None,
) -> DeltaEstimate:
    """car's `deltaMethod`: R code in the coefficients of `fit`, with a standard error and an interval at `level`.

    In the `expression`, write Intercept for the intercept, and other odd names in backticks; or rename them all with
    `parameter_names`. `rhs` adds a z test against that value. `vcov` is a robust covariance matrix, or a function
    that gives one. `env` holds constants and Python functions.

    >>> fit = lm("mpg ~ wt + I(wt^2)", dataset("mtcars"))
    >>> round(delta_method(fit, "-wt / (2 * `I(wt^2)`)").estimate, 3)
    5.713
    """
    estimates = replace(estimates_of(fit, "delta_method", vcov), df=np.inf)
    label, estimate, error = propagate(estimates, expression, parameter_names, env)
    reach = estimates.reach(level) * error
    columns = dict(
        zip(
            ["Estimate", "SE", *percent_labels(level)],
            [estimate, error, estimate - reach, estimate + reach],
            strict=True,
        )
    )
    if rhs is not None:
        target = finite_number("rhs", rhs)
        z = np.divide(estimate - target, error)
        columns |= {"Hypothesis": target, "z value": z, "Pr(>|z|)": float(estimates.p_values(z))}
    return DeltaEstimate(label, {name: float(value) for name, value in columns.items()})


@dataclass(frozen=True, repr=False, eq=False)
class DeltaEstimate(Result):
    """The `estimate` of a function of the coefficients, its standard error `se`, and a normal interval.

    >>> print(delta_method(lm("mpg ~ wt + hp + qsec", dataset("mtcars")), "wt/hp"))
          Estimate      SE   2.5 % 97.5 %
    wt/hp   244.57  239.61 -225.06  714.2
    """

    _label: str
    _numbers: dict[str, float]

    @property
    def estimate(self) -> float:
        """The function at the estimated coefficients."""
        return self._numbers["Estimate"]

    @property
    def se(self) -> float:
        """Its standard error."""
        return self._numbers["SE"]

    def to_frame(self) -> pd.DataFrame:
        """The one row, at full precision.

        >>> list(delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").to_frame())
        ['Estimate', 'SE', '2.5 %', '97.5 %']
        """
        return labelled_frame(np.array([list(self._numbers.values())]), [self._label], list(self._numbers))

    def tidy(self) -> pd.DataFrame:
        """The same under broom's names.

        >>> list(delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").tidy())
        ['term', 'estimate', 'std.error', 'conf.low', 'conf.high']
        """
        names = ["estimate", "std.error", "conf.low", "conf.high", "null.value", "statistic", "p.value"]
        return pd.DataFrame({"term": [self._label], **dict(zip(names, self._numbers.values(), strict=False))})

    def plot(self, *, ax: Target = None) -> Figure:
        """The estimate and its interval. `ax` is your own axes or empty figure to draw on.

        >>> figure = delta_method(lm("mpg ~ wt + hp", dataset("mtcars")), "wt/hp").plot()
        """
        from lmpy.plots.choices import estimates_plot

        numbers = self.to_frame()
        title = "Delta method, {} to {}".format(*numbers.columns[2:4])
        return estimates_plot([self._label], numbers.to_numpy()[:, 0], numbers.to_numpy()[:, 2:4], title, ax)

    def _layout(self) -> list[Part]:
        digits, columns = table_digits(2), {name: [value] for name, value in self._numbers.items()}
        # Without a test, car rounds the upper limit as if it were the statistic.
        *together, statistic = list(columns.values())[:6]
        cells = [*estimate_cells(digits, *together), format_rounded(statistic, statistic_digits(digits), digits)]
        return with_p_values([self._label], columns, cells, digits, None, missing="NA")
