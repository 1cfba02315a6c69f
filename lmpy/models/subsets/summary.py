"""The summary of a search for subsets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT
from lmpy.labelled import text_index
from lmpy.printing.parts import Column, Part, Table
from lmpy.printing.result import Result
from lmpy.validation import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

Scale = Literal["bic", "Cp", "adjr2", "r2"]
#: The statistic behind each of the plot's scales, and the sign that makes a smaller value the better one.
_SCALES = {"bic": ("bic", 1), "Cp": ("cp", 1), "adjr2": ("adjr2", -1), "r2": ("rsq", -1)}


@dataclass(frozen=True, repr=False, eq=False)
class SubsetsSummary(Result):
    """Which columns each model has, and how well it fits. The statistics are labelled by the `id` that `fit` takes.

    >>> summary = regsubsets("mpg ~ .", dataset("mtcars")).summary()
    >>> int(summary.bic.idxmin()), int(summary.adjr2.idxmax())
    (3, 5)
    """

    _heading: list[Part]
    _names: list[str]
    _which: Array
    _sizes: list[int]
    _statistics: dict[str, Array]

    @property
    def which(self) -> pd.DataFrame:
        """Whether each model has each column. As in R, a row's label is the model's size."""
        return pd.DataFrame(self._which, self._sizes, text_index(self._names), copy=True)

    @property
    def rsq(self) -> pd.Series:
        """R²."""
        return self._statistic("rsq")

    @property
    def rss(self) -> pd.Series:
        """The residual sum of squares."""
        return self._statistic("rss")

    @property
    def adjr2(self) -> pd.Series:
        """Adjusted R²."""
        return self._statistic("adjr2")

    @property
    def cp(self) -> pd.Series:
        """Mallows' Cp, under the variance of the model with all columns."""
        return self._statistic("cp")

    @property
    def bic(self) -> pd.Series:
        """Schwarz's criterion, up to a constant."""
        return self._statistic("bic")

    @property
    def _ids(self) -> pd.Index:
        return pd.RangeIndex(1, len(self._sizes) + 1, name="id")

    def _statistic(self, name: str) -> pd.Series:
        return pd.Series(self._statistics[name], self._ids, copy=True)

    def to_frame(self) -> pd.DataFrame:
        """A row for each model: size, rsq, rss, adjr2, cp and bic.

        >>> regsubsets("mpg ~ .", dataset("mtcars"), nvmax=2).summary().to_frame()["cp"].round(2).tolist()
        [11.63, 1.22]
        """
        return pd.DataFrame({"size": self._sizes, **self._statistics}, self._ids)

    def tidy(self) -> pd.DataFrame:
        """broom's row for each model: its columns, then its statistics.

        >>> list(regsubsets("mpg ~ wt + hp", dataset("mtcars")).summary().tidy())
        ['(Intercept)', 'wt', 'hp', 'r.squared', 'adj.r.squared', 'BIC', 'mallows_cp']
        """
        names = {"r.squared": "rsq", "adj.r.squared": "adjr2", "BIC": "bic", "mallows_cp": "cp"}
        statistics = pd.DataFrame({name: self._statistics[own] for name, own in names.items()})
        return pd.concat([self.which.reset_index(drop=True), statistics], axis=1)

    def plot(self, scale: Scale = "bic", *, ax: Target = None) -> Figure:
        """Each model's columns, with the best model on this `scale` at the top.

        `ax` is your own axes or empty figure to draw on.

        >>> figure = regsubsets("mpg ~ .", dataset("mtcars")).summary().plot("Cp")
        """
        from lmpy.plots.choices import subsets_plot

        label = one_of("scale", scale, list(_SCALES))
        name, sign = _SCALES[label]
        order = np.argsort(sign * self._statistics[name], kind="stable")[::-1]
        return subsets_plot(self.which.iloc[order], self._statistics[name][order], label, ax)

    def _layout(self) -> list[Part]:
        seen: Counter[int] = Counter()
        rows = []
        for size in self._sizes:
            seen[size] += 1
            rows.append(f"{size}  ( {seen[size]} )")
        columns = [
            Column(name, ['"*"' if each else '" "' for each in chosen], left=True)
            for name, chosen in zip(self._names, self._which.T.tolist(), strict=True)
            if name != INTERCEPT
        ]
        return [*self._heading, Table(rows, columns)]
