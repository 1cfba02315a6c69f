"""What each row does to the fit, from the triangle alone: no refits, and no n-by-n matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.row_labels import row_names
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases, on_index
from lmpy.fitting.digest import has_default_index
from lmpy.fitting.fit import Fit
from lmpy.inference.leverage import leverages, orthonormal_rows
from lmpy.inference.scores import robust_turn
from lmpy.linalg.products import times
from lmpy.models.glm.fit import GlmFit
from lmpy.models.rlm.fit import RlmCases
from lmpy.printing.names import abbreviate, make_names, make_unique
from lmpy.printing.parts import BLANK, Code, Column, Heading, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import matrix_table, table_digits
from lmpy.validation import one_of


@dataclass(frozen=True, eq=False)
class Influence:
    """Arrays over the rows in use. A row of leverage one is fitted exactly, so most measures are NaN for it."""

    fit: Fit
    cases: Cases

    @staticmethod
    def of(fit: Fit, purpose: str) -> Influence:
        return Influence(fit, fit.cases(purpose))

    @cached_property
    def hat(self) -> Array:
        solution, hat, roots = self.fit.solution, np.empty(len(self.cases.frame)), self.cases.root_weights
        turn = robust_turn(self.fit)
        if isinstance(self.cases, RlmCases):
            roots = roots * np.sqrt(self.cases.robustness_weights)
        for positions, matrix in self.cases.rows.dense():
            basis = orthonormal_rows(solution, matrix, roots[positions])
            hat[positions] = leverages(solution, basis if turn is None else times(basis, turn))
        return hat

    @cached_property
    def _residuals(self) -> Array:
        return self.cases.deviance_residuals

    @cached_property
    def _left(self) -> Array:
        return np.where(self.hat < 1, 1 - self.hat, np.nan)

    @cached_property
    @ieee
    def standardized(self) -> Array:
        values: Array = self._residuals / (self.fit.sigma * np.sqrt(self._left))
        return values

    @cached_property
    @ieee
    def standardized_pearson(self) -> Array:
        if not isinstance(self.fit, GlmFit):
            return self.standardized
        values: Array = self.cases.pearson_residuals / (self.fit.sigma * np.sqrt(self._left))
        return values

    @cached_property
    @ieee
    def sigma(self) -> Array:
        """The root of the mean deviance without each row: for least squares, the residual standard error."""
        df, length = self.fit.df_residual, self.fit.residual_norm
        remaining = 1 - np.where(self.hat < 1, (self._residuals / length) ** 2 / self._left, 0)
        # Less than none is rounding in least squares. In a glm it is the one-step estimate failing, which gives NaN.
        remaining = remaining if isinstance(self.fit, GlmFit) else np.maximum(remaining, 0)
        values: Array = length * np.sqrt(remaining / (df - 1 if df > 1 else np.nan))
        return values

    @property
    @ieee
    def studentized(self) -> Array:
        """For a glm, Williams' (1987) approximation to the root of the deviance that the row accounts for."""
        if not isinstance(self.fit, GlmFit):
            return self._residuals / (self.sigma * np.sqrt(self._left))
        squares = self._residuals**2 + self.hat * self.cases.pearson_residuals**2 / self._left
        return np.copysign(np.sqrt(squares), self._residuals) / (self.sigma if self.fit.law.estimates_dispersion else 1)

    @cached_property
    def predictive(self) -> Array:
        """Each row's error when it is left out of the fit."""
        values: Array = self._residuals / self._left
        return values

    @property
    @ieee
    def cooks_distance(self) -> Array:
        values: Array = self.standardized_pearson**2 * self.hat / (self._left * self.fit.rank)
        return values

    @property
    @ieee
    def dffits(self) -> Array:
        values: Array = self.predictive * np.sqrt(self.hat) / self.sigma
        return values

    @property
    @ieee
    def covratio(self) -> Array:
        overall = self.fit.residual_norm / np.sqrt(self.fit.df_residual)
        values: Array = (self.sigma / overall) ** (2 * self.fit.rank) / self._left
        return values

    @property
    def dfbeta(self) -> Array:
        solution, changes = self.fit.solution, np.empty((len(self.hat), self.fit.rank), order="F")
        pulls = np.where(self.hat < 1, self.predictive, 0) * self.cases.root_weights
        for positions, matrix in self.cases.rows.dense():
            changes[positions] = times(orthonormal_rows(solution, matrix, pulls[positions]), solution.inverse.T)
        return changes

    @property
    @ieee
    def dfbetas(self) -> Array:
        values = self.dfbeta
        values /= self.fit.solution.unit_errors
        values /= self.sigma[:, None]
        return values


def measure(fit: Fit, purpose: str, values_of: Callable[[Influence], Array], pad: float = np.nan) -> Any:
    """One measure under the rows' labels, with `pad` for excluded rows. As in R, rows of weight zero are left out."""
    influence = Influence.of(fit, purpose)
    values = values_of(influence)
    columns = fit.estimates.kept_names if values.ndim == 2 else None
    return influence.cases.labelled(values, columns, pad=pad, counted=True)


def rstandard(fit: Fit, type: str = "sd.1") -> Any:
    kind = one_of("type", type, ("deviance", "pearson") if isinstance(fit, GlmFit) else ("sd.1", "predictive"))
    if kind == "predictive":
        return measure(fit, "rstandard", lambda influence: influence.predictive)
    if kind == "pearson":
        return measure(fit, "rstandard", lambda influence: influence.standardized_pearson)
    return measure(fit, "rstandard", lambda influence: influence.standardized)


def influence_measures(fit: Fit) -> InfluenceMeasures:
    influence, k, n = Influence.of(fit, "influence_measures"), fit.rank, fit.n
    if n <= k or k == 0:
        raise LmpyError("too few cases i with h_ii > 0, n < k: influence needs more rows than coefficients")
    names = ["1_" if name == INTERCEPT else name for name in fit.estimates.kept_names]
    labels = [*(f"dfb.{name}" for name in abbreviate(names)), "dffit", "cov.r", "cook.d", "hat"]
    measures = [influence.dfbetas, influence.dffits, influence.covratio, influence.cooks_distance, influence.hat]
    cases, values = influence.cases, np.vstack([measures[0].T, *measures[1:]]).T
    index = cases.frame.index.view()
    if cases.rows.weights is not None or cases.frame.selection.na_action == "exclude":
        table = cases.labelled(values, labels, counted=True)
        values, index = table.to_numpy(copy=True), table.index
        values[np.isnan(values[:, -1])] = [*[0] * k, np.nan, 1, np.nan, 0]
    dfbetas, (dffit, ratio, cook, hat) = values[:, :k], values[:, k:].T
    unusual = [
        np.abs(dfbetas) > 1,
        np.abs(dffit) > 3 * np.sqrt(k / (n - k)),
        np.abs(1 - ratio) > 3 * k / (n - k),
        cook > special.fdtri(k, n - k, 0.5),
        hat > 3 * k / n,
    ]
    flags = on_index(np.vstack([unusual[0].T, *unusual[1:]]).T, index, labels)
    return InfluenceMeasures(
        on_index(values, index, labels), flags, fit.request.call_lines(), has_default_index(fit.pieces)
    )


@dataclass(frozen=True, repr=False, eq=False)
class InfluenceMeasures(Result):
    """All the influence measures (`infmat`), and which pass R's cut-offs (`is_inf`).

    >>> measures = lm("mpg ~ wt", dataset("mtcars")).influence_measures()
    >>> bool(measures.is_inf.loc["Chrysler Imperial"].any())
    True
    """

    infmat: pd.DataFrame
    is_inf: pd.DataFrame
    _call: list[str]
    _default_index: bool

    def to_frame(self) -> pd.DataFrame:
        """The measures, one column each.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().to_frame())
        ['dfb.1_', 'dfb.wt', 'dffit', 'cov.r', 'cook.d', 'hat']
        """
        return self.infmat.copy()

    def tidy(self) -> pd.DataFrame:
        """The measures of each row, with its label in .rownames and whether it is starred in is.inf.

        >>> list(lm("mpg ~ wt", dataset("mtcars")).influence_measures().tidy())[::7]
        ['.rownames', 'is.inf']
        """
        table = self.infmat.reset_index(drop=True).assign(**{"is.inf": self.is_inf.any(axis=1).to_numpy()})
        table.insert(0, ".rownames", self.infmat.index.to_flat_index())
        return table

    def _layout(self) -> list[Part]:
        shown = self.infmat.set_axis(make_names(self.infmat.columns), axis=1)
        undefined = self.infmat["hat"].to_numpy() > 0
        columns = matrix_table(shown, table_digits(4), nan_rows=undefined).columns
        marks = Column("inf", ["*" if each else " " for each in self.is_inf.any(axis=1)])
        call = Code([" ".join(self._call)], "\t ", " :")
        return [
            Heading("Influence measures of"),
            call,
            BLANK,
            Table(make_unique(row_names(shown.index, self._default_index)), [*columns, marks]),
        ]
