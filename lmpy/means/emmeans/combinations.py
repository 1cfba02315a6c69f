"""Linear combinations of a fit's coefficients, kept in a form that can be combined again without the fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import ApproximateDf, Estimates
from lmpy.linalg.triangle import column_norms

_NOISE = 1e-13


class Noise(NamedTuple):
    """One independent source of error. Its covariance is `variance * root @ root.T`."""

    root: Array
    variance: float
    df: float


@dataclass(frozen=True, eq=False)
class Combinations:
    #: Zero where a row is `undefined`.
    values: Array
    #: The size of what was added up for each value, which bounds its rounding error.
    magnitudes: Array
    noises: Sequence[Noise]
    #: The degrees of freedom of all rows, or the rule that gives each row's own.
    df_rule: float | ApproximateDf
    #: How far each row breaks each dependence among the design's columns, and how far rounding could explain that.
    breaches: Array
    allowances: Array
    #: Positive where a row draws on an average of no cells.
    undefined: Array

    @staticmethod
    def of(estimates: Estimates, rows: Array, offsets: Array) -> Combinations:
        undefined = np.isnan(rows).any(axis=1) | np.isnan(offsets)
        rows = np.where(undefined[:, None], 0, rows)
        kept = rows[:, estimates.kept]
        values = kept @ estimates.values + np.nan_to_num(offsets)
        noises = _of_estimates(estimates, kept)
        df = estimates.approximate_df or estimates.df
        magnitudes = np.abs(kept) @ np.abs(estimates.values) + np.abs(np.nan_to_num(offsets))
        return Combinations(
            values, magnitudes, noises, df, *estimates.estimability.violations(rows), undefined.astype(float)
        )

    @property
    def width(self) -> int:
        return sum(noise.root.shape[1] for noise in self.noises) + self.breaches.shape[1]

    def take(self, rows: Array) -> Combinations:
        return self._mapped(lambda each: each[rows], lambda each: each[rows])

    def combined(self, groups: Sequence[Array], weights: Sequence[Array]) -> Combinations:
        """For each group of rows in turn, the combinations that the rows of its weights give."""

        def sizes(array: Array) -> Array:
            return np.concatenate([np.abs(own) @ array[rows] for rows, own in zip(groups, weights, strict=True)])

        def sums(array: Array) -> Array:
            return np.concatenate([own @ array[rows] for rows, own in zip(groups, weights, strict=True)])

        return self._contrasted(sums, sizes)

    def subtracted(self, first: Array, second: Array) -> Combinations:
        return self._contrasted(lambda each: each[first] - each[second], lambda each: each[first] + each[second])

    def _contrasted(self, sums: Callable[[Array], Array], sizes: Callable[[Array], Array]) -> Combinations:
        """`sizes` is `sums` with all its weights made positive."""
        result = self._mapped(sums, sizes)
        # A contrast that the model makes zero must not become a ratio of two rounding errors.
        is_exact = result._root_sizes <= _NOISE * sizes(self._root_sizes)
        for array in (result._root_sizes, *(noise.root for noise in result.noises)):
            array[is_exact] = 0
        bounds = np.where(is_exact, result.magnitudes, sizes(np.abs(self.values)))
        result.values[np.abs(result.values) <= _NOISE * bounds] = 0
        return result

    @cached_property
    def _root_sizes(self) -> Array:
        return np.asarray(np.max([np.abs(noise.root).max(axis=1, initial=0) for noise in self.noises], axis=0))

    def transformed(self, values: Array, slopes: Array) -> Combinations:
        """A smooth function of each row, by the delta method. What was not estimable then stays so in any contrast."""
        defined = self.estimable & np.isfinite(values) & np.isfinite(slopes)
        factors = np.where(defined, slopes, 0)[:, None]
        return replace(
            self,
            values=np.where(defined, values, 0),
            magnitudes=np.where(defined, np.abs(values) + np.abs(slopes) * self.magnitudes, 0),
            noises=[noise._replace(root=factors * noise.root) for noise in self.noises],
            breaches=self.breaches[:, :0],
            allowances=self.allowances[:, :0],
            undefined=(~defined).astype(float),
        )

    def _mapped(self, linear: Callable[[Array], Array], bound: Callable[[Array], Array]) -> Combinations:
        return replace(
            self,
            values=linear(self.values),
            magnitudes=bound(self.magnitudes),
            noises=[noise._replace(root=linear(noise.root)) for noise in self.noises],
            breaches=linear(self.breaches),
            allowances=bound(self.allowances),
            undefined=bound(self.undefined),
        )

    @cached_property
    def estimable(self) -> Array:
        return np.asarray((self.undefined == 0) & (np.abs(self.breaches) <= self.allowances).all(axis=1))

    @property
    def estimates(self) -> Array:
        return np.where(self.estimable, self.values, np.nan)

    @cached_property
    def _shares(self) -> Array:
        """Each noise's part in each row's variance. A stratum that a row misses needs no variance of its own."""
        squares = np.array([np.einsum("ij,ij->i", noise.root, noise.root) for noise in self.noises])
        variances = np.array([[noise.variance] for noise in self.noises])
        return np.where((squares > 1e-18 * squares.sum(axis=0)) | (len(squares) == 1), squares * variances, 0)

    @cached_property
    @ieee
    def errors(self) -> Array:
        variances = self._shares.sum(axis=0)
        return np.where(self.estimable & ~((variances > 0) & np.isnan(self.df)), np.sqrt(variances), np.nan)

    @cached_property
    @ieee
    def df(self) -> Array:
        rule = self.df_rule
        df = rule if isinstance(rule, int | float | np.number) else rule.of_contrasts(self.noises[0].root)
        return np.where(self.estimable, df, np.nan)

    @ieee
    def correlation(self, rows: Array) -> Array:
        covariance = sum(np.nan_to_num(each.variance) * each.root[rows] @ each.root[rows].T for each in self.noises)
        return np.asarray(covariance / np.outer(self.errors[rows], self.errors[rows]))

    def rank(self, rows: Array) -> int:
        breaches = np.where(np.abs(self.breaches[rows]) > self.allowances[rows], self.breaches[rows], 0)
        blocks = [np.hstack([noise.root[rows] for noise in self.noises]), breaches]
        matrix = np.hstack([block / (np.abs(block).max(initial=0) or 1) for block in blocks])
        lengths = column_norms(matrix.T)
        return int(np.linalg.matrix_rank(matrix / np.where(lengths > 0, lengths, 1)[:, None], 1e-9))


def _of_estimates(estimates: Estimates, rows: Array) -> list[Noise]:
    if estimates.supplied is None:
        return [Noise(estimates.scale * (rows @ estimates.root), 1, estimates.df)]
    if not np.isfinite(estimates.supplied).all():
        raise LmpyError("'vcov' holds NA or infinite values")
    scales = np.sqrt(np.abs(estimates.supplied.diagonal()))
    scales[scales == 0] = 1
    sizes, directions = np.linalg.eigh((estimates.supplied + estimates.supplied.T) / 2 / np.outer(scales, scales))
    root = (rows * scales) @ (directions * np.sqrt(np.abs(sizes)))
    # A covariance from two-way clusters may have negative eigenvalues.
    return [Noise(root[:, sizes > 0], 1, estimates.df), Noise(root[:, sizes < 0], -1, estimates.df)]
