"""The one record that intervals, tests, predictions and adjusted means are made from, for every kind of model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.fitting.links import IDENTITY, Link
from lmpy.linalg.solve import Solution, padded
from lmpy.linalg.triangle import column_norms
from lmpy.validation import probability


def two_sided_p(statistics: Any, df: Any) -> Array:
    """The p-values of t statistics. Infinite degrees of freedom make them z statistics."""
    below = -np.abs(statistics)
    if np.all(df == np.inf):
        return 2 * special.ndtr(below)
    return 2 * np.where(df == np.inf, special.ndtr(below), special.stdtr(df, below))[()]


def critical_value(level: float, df: Any) -> Any:
    """How many standard errors a two-sided interval at this confidence level extends on each side."""
    tail = (1 - probability("level", level)) / 2
    return -np.where(df == np.inf, special.ndtri(tail), special.stdtrit(df, tail))[()]


@dataclass(frozen=True, eq=False)
class Estimability:
    """Which coefficients are aliased, and so which linear combinations of them the data determine."""

    #: Whether each coefficient is aliased.
    aliased: Array
    #: Each aliased column as a combination of the kept ones: a row for each kept column.
    aliasing: Array
    #: The root mean square of each aliased column.
    sizes: Array
    #: The tolerance under which columns were aliased.
    tol: float

    @staticmethod
    def of(solution: Solution, observations: int, tol: float) -> Estimability:
        sizes = column_norms(solution.aliased_effects) / np.sqrt(observations)
        return Estimability(solution.aliased, solution.aliasing, sizes, tol)

    @staticmethod
    def of_full_rank(count: int) -> Estimability:
        return Estimability(np.zeros(count, bool), np.empty((count, 0)), np.empty(0), 0)

    def violations(self, combinations: Array) -> tuple[Array, Array]:
        """Measure how far each combination breaks the linear dependence of each aliased column.

        The second array is how much of that could be rounding error. A combination is estimable if it breaks none by
        more.
        """
        kept = combinations[:, ~self.aliased]
        aliased = combinations[:, self.aliased]
        size = np.abs(aliased) + np.abs(kept) @ np.abs(self.aliasing) + self.sizes
        return aliased - kept @ self.aliasing, max(1e-6, 10 * self.tol) * size

    def inestimable(self, combinations: Array) -> Array:
        """Which rows of weights, over all the coefficients, the data do not determine."""
        violations, tolerances = self.violations(combinations)
        return np.asarray((np.abs(violations) > tolerances).any(axis=1))


class FReference(NamedTuple):
    """The F distribution that a Wald statistic is referred to, once divided by its rank and multiplied by `scale`."""

    df: float
    scale: float = 1.0


class ApproximateDf(Protocol):
    """Degrees of freedom that differ from one contrast to the next, as Satterthwaite's do.

    A contrast is given as its row of `contrast @ estimates.root`, so contrasts of contrasts need nothing more.
    """

    @property
    def method(self) -> str:
        """As emmeans names it in its note, such as "satterthwaite"; empty for no note."""

    def of_contrasts(self, rows: Array) -> Array:
        """The degrees of freedom of each row's t test. NaN says that the row has no standard error either."""

    def of_hypothesis(self, rows: Array) -> FReference:
        """For the F test that all these independent rows are zero."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """A fit's coefficients and their covariance.

    Arrays cover the kept coefficients, those that are not aliased, unless they say otherwise.
    """

    #: The names of all the coefficients.
    names: list[str]
    values: Array
    #: The covariance is `scale**2 * root @ root.T`. Storing its square root avoids overflow in extreme units.
    root: Array
    #: The square root of the dispersion.
    scale: float
    #: The degrees of freedom of every test, unless `approximate_df` is given. Infinite for z tests.
    df: float
    estimability: Estimability
    link: Link = IDENTITY
    #: A covariance matrix that takes the place of the model's own.
    supplied: Array | None = None
    approximate_df: ApproximateDf | None = None

    @property
    def aliased(self) -> Array:
        """Whether each of all the coefficients is aliased."""
        return self.estimability.aliased

    @cached_property
    def kept(self) -> Array:
        """The positions of the kept coefficients among all."""
        return np.flatnonzero(~self.aliased)

    @property
    def rank(self) -> int:
        return len(self.root)

    def padded(self, values: Array, fill: float = np.nan) -> Array:
        """Values for the kept coefficients, with `fill` for the aliased ones."""
        return padded(values, self.aliased, fill)

    @cached_property
    def kept_names(self) -> list[str]:
        return self.names if self.rank == len(self.names) else [self.names[j] for j in self.kept]

    @property
    def aliased_names(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(self.aliased)]

    @property
    def statistic(self) -> str:
        """The letter that R gives a coefficient's test statistic."""
        return "z" if self.df == np.inf and self.approximate_df is None else "t"

    @cached_property
    @ieee
    def errors(self) -> Array:
        """The standard errors."""
        return self.scale * column_norms(self.root.T) if self.supplied is None else np.sqrt(self.supplied.diagonal())

    @property
    @ieee
    def covariance(self) -> Array:
        if self.supplied is not None:
            return self.supplied
        root: Array = self.scale * self.root
        return root @ root.T

    @property
    @ieee
    def correlation(self) -> Array:
        """The correlations under the model's own covariance. They are NaN if there is no error variance."""
        unit = self.root / column_norms(self.root.T)[:, None] * (1 if self.scale > 0 else np.nan)
        return unit @ unit.T

    @ieee
    def errors_of(self, combinations: Array, among: Array | slice = slice(None)) -> Array:
        """The standard error of each row of `combinations` times the values, or times some of them."""
        if self.supplied is None:
            return self.scale * column_norms((combinations @ self.root[among]).T)
        return np.sqrt(np.einsum("ij,ij->i", combinations @ self.supplied[among][:, among], combinations))

    @ieee
    def covariance_of(self, combinations: Array) -> Array:
        if self.supplied is not None:
            return combinations @ self.supplied @ combinations.T
        root = self.scale * (combinations @ self.root)
        return root @ root.T

    @cached_property
    def coefficient_df(self) -> Any:
        """The degrees of freedom of each coefficient, or one number if they all share it."""
        return self.df if self.approximate_df is None else self.approximate_df.of_contrasts(self.root)

    def f_reference(self, combinations: Array, df_residual: float) -> FReference:
        """Return the F distribution for the joint test of these rows.

        It has `df_residual` unless the df are approximated.
        """
        if self.approximate_df is None:
            return FReference(df_residual)
        return self.approximate_df.of_hypothesis(combinations @ self.root)

    @ieee
    def limits(self, level: float) -> tuple[Array, Array]:
        """The lower and upper ends of Wald intervals."""
        margin = critical_value(level, self.coefficient_df) * self.errors
        return self.values - margin, self.values + margin
