"""The one record that intervals, tests, predictions and adjusted means are made from, for every kind of model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.fitting.links import IDENTITY, Link
from lmpy.linalg.solve import Solution
from lmpy.linalg.triangle import column_norms
from lmpy.validation import probability


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays here cover the kept columns, those that are not aliased, unless they say otherwise."""

    #: The names of all the design's columns.
    names: list[str]
    values: Array
    #: Tells which columns are aliased, and how. `scale * solution.inverse` is a root of the covariance.
    solution: Solution
    #: The square root of the dispersion.
    scale: float
    #: The degrees of freedom of tests; infinite for z tests.
    df: float
    observations: int
    #: The tolerance under which columns were aliased.
    tol: float
    link: Link = IDENTITY
    #: A covariance matrix that takes the place of the model's own.
    supplied: Array | None = None

    @cached_property
    def kept_names(self) -> list[str]:
        return self.names if len(self.values) == len(self.names) else [self.names[j] for j in self.solution.kept]

    @property
    def aliased_names(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(self.solution.aliased)]

    @property
    def statistic(self) -> str:
        """The letter that R gives a coefficient's test statistic."""
        return "z" if self.df == np.inf else "t"

    @property
    @ieee
    def errors(self) -> Array:
        """The standard errors. They are not squared on the way, so extreme scales survive."""
        return self.scale * self.solution.unit_errors if self.supplied is None else np.sqrt(self.supplied.diagonal())

    @property
    @ieee
    def covariance(self) -> Array:
        if self.supplied is not None:
            return self.supplied
        root: Array = self.scale * self.solution.inverse
        return root @ root.T

    @ieee
    def errors_of(self, combinations: Array, among: Array | slice = slice(None)) -> Array:
        """The standard error of each row of `combinations` times the values, or times some of them."""
        if self.supplied is None:
            return self.scale * column_norms((combinations @ self.solution.inverse[among]).T)
        return np.sqrt(np.einsum("ij,ij->i", combinations @ self.supplied[among][:, among], combinations))

    @ieee
    def covariance_of(self, combinations: Array) -> Array:
        if self.supplied is not None:
            return combinations @ self.supplied @ combinations.T
        root = self.scale * (combinations @ self.solution.inverse)
        return root @ root.T

    def inestimable(self, combinations: Array) -> Array:
        """Which rows, over all columns, break the dependence between the aliased and the kept columns."""
        breaches, allowances = self.breaches(combinations)
        return np.asarray((np.abs(breaches) > allowances).any(axis=1))

    def breaches(self, combinations: Array) -> tuple[Array, Array]:
        """How far each row is from each aliased column's dependence, and how much of that rounding can explain."""
        solution = self.solution
        kept, aliased = combinations[:, solution.kept], combinations[:, solution.aliased]
        typical = column_norms(solution.aliased_effects) / np.sqrt(self.observations)
        size = np.abs(aliased) + np.abs(kept) @ np.abs(solution.aliasing) + typical
        return aliased - kept @ solution.aliasing, max(1e-6, 10 * self.tol) * size

    def reach(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches out."""
        tail = (1 - probability("level", level)) / 2
        return float(-special.ndtri(tail) if self.df == np.inf else -special.stdtrit(self.df, tail))

    def p_values(self, statistics: Array) -> Array:
        """Two-sided."""
        below = -np.abs(statistics)
        return 2 * (special.ndtr(below) if self.df == np.inf else special.stdtr(self.df, below))
