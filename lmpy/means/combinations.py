"""Linear combinations of a fit's coefficients, kept in a form that can be combined again without the fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import ApproximateDf, Estimates
from lmpy.linalg.triangle import column_norms

#: The most numbers that one table of means or contrasts may take.
MOST_NUMBERS = 50_000_000
#: A sum that is below this share of its terms' sizes is only their rounding error.
ROUNDING = 1e-13
_NUMBERS_AT_ONCE = 1 << 17


class DfRule(NamedTuple):
    """A model's way to approximate the degrees of freedom of any contrast."""

    approximation: ApproximateDf
    #: The root of the model's own covariance. The first columns of `Combinations.root` come from it.
    root: Array


@dataclass(frozen=True, eq=False)
class Combinations:
    """Estimates with their joint covariance, which is `(root * signs) @ root.T`."""

    #: Zero where a row is `undefined`.
    values: Array
    #: The size of what was added up for each value, which bounds its rounding error.
    magnitudes: Array
    root: Array
    #: One for each column of the root. It is 1 unless the user gave the covariance; see `_root_of`.
    signs: Array
    #: The degrees of freedom: one number, a rule, or one number a row. In the last case a contrast takes the least.
    df_rule: float | DfRule | Array
    #: A row is estimable if it is orthogonal to the design's null space. These are its products with a basis of that
    #: space, and how large rounding alone could make them.
    violations: Array
    tolerances: Array
    #: Positive where a row draws on a mean that does not exist, such as an average of no cells.
    undefined: Array

    @staticmethod
    def linear(estimates: Estimates, weights: Array, offsets: Array) -> Combinations:
        """Each row of weights times all the coefficients, plus its offset."""
        kept = weights[:, estimates.kept]
        magnitudes = np.abs(kept) @ np.abs(estimates.values) + np.abs(offsets)
        return Combinations._of(estimates, kept @ estimates.values + offsets, magnitudes, weights)

    @staticmethod
    def by_delta_method(estimates: Estimates, values: Array, gradients: Array) -> Combinations:
        """Smooth functions of the coefficients, from their values and their derivatives by all the coefficients."""
        return Combinations._of(estimates, values, np.abs(values), gradients)

    @staticmethod
    def _of(estimates: Estimates, values: Array, magnitudes: Array, weights: Array) -> Combinations:
        undefined = ~np.isfinite(weights).all(axis=1) | np.isnan(values)
        weights = np.where(undefined[:, None], 0, weights)
        root, signs = _root_of(estimates, weights[:, estimates.kept])
        violations, tolerances = estimates.estimability.violations(weights)
        approximation = estimates.approximate_df
        return Combinations(
            values=np.where(undefined, 0, values),
            magnitudes=np.where(undefined, 0, magnitudes),
            root=root,
            signs=signs,
            df_rule=estimates.df if approximation is None else DfRule(approximation, estimates.root),
            violations=violations,
            tolerances=tolerances,
            undefined=undefined.astype(float),
        )

    @property
    def width(self) -> int:
        """How many numbers a row takes."""
        return int(self.root.shape[1] + self.violations.shape[1])

    def whole(self) -> Combinations:
        """Return the combinations themselves. `PairedDifferences.whole` has to work them out first."""
        return self

    def take(self, rows: Array) -> Combinations:
        def taken(array: Array) -> Array:
            return np.asarray(array[rows])

        return self._mapped(taken, taken, taken)

    def combined(self, groups: Sequence[Array], weights: Sequence[Array]) -> Combinations:
        """For each group of rows in turn, the combinations that the rows of its weights give."""
        families = list(zip(groups, weights, strict=True))

        def least(array: Array) -> Array:
            return np.concatenate([np.where(own != 0, array[rows], np.inf).min(axis=1) for rows, own in families])

        return self._contrasted(
            lambda array: np.concatenate([own @ array[rows] for rows, own in families]),
            lambda array: np.concatenate([np.abs(own) @ array[rows] for rows, own in families]),
            least,
        )

    def averaged(self, groups: Sequence[Array]) -> Combinations:
        """The plain mean of each group of rows."""
        return self.combined(groups, [np.full((1, len(rows)), 1 / len(rows)) for rows in groups])

    def subtracted(self, first: Array, second: Array) -> Combinations:
        return self._contrasted(
            lambda array: array[first] - array[second],
            lambda array: array[first] + array[second],
            lambda array: np.minimum(array[first], array[second]),
        )

    def _contrasted(self, sums: _RowMap, sizes: _RowMap, least: _RowMap) -> Combinations:
        """Combine the rows as `_mapped` does, and set to zero what is only rounding error."""
        result = self._mapped(sums, sizes, least)
        # A contrast that the model makes zero must not become a ratio of two rounding errors.
        is_exact = result._root_sizes <= ROUNDING * sizes(self._root_sizes)
        result._root_sizes[is_exact] = 0
        result.root[is_exact] = 0
        bounds = np.where(is_exact, result.magnitudes, sizes(np.abs(self.values)))
        result.values[np.abs(result.values) <= ROUNDING * bounds] = 0
        return result

    def _mapped(self, sums: _RowMap, sizes: _RowMap, least: _RowMap) -> Combinations:
        """Apply one linear map of the rows to every field.

        `sums` is the map, `sizes` is the map with all its weights made positive, and `least` takes the least of the
        rows that it adds.
        """
        return replace(
            self,
            values=sums(self.values),
            magnitudes=sizes(self.magnitudes),
            root=sums(self.root),
            df_rule=least(self.df_rule) if isinstance(self.df_rule, np.ndarray) else self.df_rule,
            violations=sums(self.violations),
            tolerances=sizes(self.tolerances),
            undefined=sizes(self.undefined),
        )

    @cached_property
    def _root_sizes(self) -> Array:
        return np.asarray(np.abs(self.root).max(axis=1, initial=0))

    def transformed(self, values: Array, slopes: Array) -> Combinations:
        """A smooth function of each row, by the delta method. What was not estimable then stays so in any contrast."""
        defined = self.estimable & np.isfinite(values) & np.isfinite(slopes)
        return replace(
            self,
            values=np.where(defined, values, 0),
            magnitudes=np.where(defined, np.abs(values) + np.abs(slopes) * self.magnitudes, 0),
            root=np.where(defined, slopes, 0)[:, None] * self.root,
            violations=self.violations[:, :0],
            tolerances=self.tolerances[:, :0],
            undefined=(~defined).astype(float),
        )

    def divided_by(self, sigma: float, df: float) -> Combinations:
        """Divide by a standard deviation that was estimated independently, on `df` degrees of freedom."""
        # To first order, such an estimate has a variance of sigma^2 / (2 df).
        root = np.column_stack([self.root, self.values / np.sqrt(2 * df)])
        return replace(
            self.with_inherited_df(),
            values=self.values / sigma,
            magnitudes=self.magnitudes / sigma,
            root=root / sigma,
            signs=np.append(self.signs, 1),
        )

    def with_inherited_df(self) -> Combinations:
        """Fix each row's degrees of freedom, so that a contrast gets the least of those that it draws on."""
        return replace(self, df_rule=self.df) if isinstance(self.df_rule, DfRule) else self

    def with_df(self, df: float) -> Combinations:
        return replace(self, df_rule=df)

    @cached_property
    def estimable(self) -> Array:
        return np.asarray((self.undefined == 0) & (np.abs(self.violations) <= self.tolerances).all(axis=1))

    @property
    def clear_violations(self) -> Array:
        """The violations, with zero for those that rounding explains."""
        return np.where(np.abs(self.violations) > self.tolerances, self.violations, 0)

    @property
    def estimates(self) -> Array:
        return np.where(self.estimable, self.values, np.nan)

    @cached_property
    @ieee
    def errors(self) -> Array:
        variances = np.square(self.root) @ self.signs
        # A rule gives no degrees of freedom where a part of the variance could not be estimated.
        is_known = self.estimable & ~((variances > 0) & np.isnan(self.df))
        return np.where(is_known, np.sqrt(variances), np.nan)

    @cached_property
    @ieee
    def df(self) -> Array:
        rule = self.df_rule
        df = rule.approximation.of_contrasts(self.root[:, : rule.root.shape[1]]) if isinstance(rule, DfRule) else rule
        return np.where(self.estimable, df, np.nan)

    @ieee
    def correlation(self, rows: Array) -> Array:
        root = self.root[rows] / self.errors[rows, None]
        return np.asarray((root * self.signs) @ root.T)

    def rank(self, rows: Array) -> int:
        """Count the linearly independent combinations among these rows."""
        blocks = [self.root[rows], self.clear_violations[rows]]
        matrix = np.hstack([block / (np.abs(block).max(initial=0) or 1) for block in blocks])
        lengths = column_norms(matrix.T)
        return int(np.linalg.matrix_rank(matrix / np.where(lengths > 0, lengths, 1)[:, None], 1e-9))


_RowMap: TypeAlias = Callable[[Array], Array]


def _root_of(estimates: Estimates, weights: Array) -> tuple[Array, Array]:
    """A root of the combinations' covariance, and the sign that each of its columns counts with.

    Beside a covariance of the user's, the model's own root stays with the sign 0, for ranks and degrees of freedom.
    """
    own = estimates.scale * (weights @ estimates.root)
    supplied = estimates.supplied
    if supplied is None:
        return own, np.ones(own.shape[1])
    if not np.isfinite(supplied).all():
        raise LmpyError("'vcov' holds NA or infinite values")
    scales = np.sqrt(np.abs(supplied.diagonal()))
    scales[scales == 0] = 1
    # A covariance from two-way clusters may have negative eigenvalues.
    eigenvalues, eigenvectors = np.linalg.eigh((supplied + supplied.T) / 2 / np.outer(scales, scales))
    root = (weights * scales) @ (eigenvectors * np.sqrt(np.abs(eigenvalues)))
    return np.hstack([np.nan_to_num(own), root]), np.append(np.zeros(own.shape[1]), np.sign(eigenvalues))


@dataclass(frozen=True, eq=False)
class PairedDifferences:
    """Stands in for `means.subtracted(first, second)`, and works that out a batch at a time.

    All pairs of k means, each with its own root of the covariance, would take memory like k cubed.
    """

    means: Combinations
    first: Array
    second: Array
    values: Array
    estimates: Array
    errors: Array
    df: Array
    estimable: Array

    @staticmethod
    def of(numbers: AnyCombinations, first: Array, second: Array) -> PairedDifferences:
        means = numbers.whole()
        step = max(1, _NUMBERS_AT_ONCE // max(1, means.width))
        batches = (means.subtracted(first[i : i + step], second[i : i + step]) for i in range(0, len(first), step))
        columns = [(each.values, each.estimates, each.errors, each.df, each.estimable) for each in batches]
        return PairedDifferences(means, first, second, *map(np.concatenate, zip(*columns, strict=True)))

    @property
    def width(self) -> int:
        return self.means.width

    def whole(self) -> Combinations:
        return self.means.subtracted(self.first, self.second)

    def take(self, rows: Array) -> PairedDifferences:
        return PairedDifferences.of(self.means, self.first[rows], self.second[rows])

    def with_df(self, df: float) -> PairedDifferences:
        return PairedDifferences.of(self.means.with_df(df), self.first, self.second)

    def correlation(self, rows: Array) -> Array:
        return self.means.subtracted(self.first[rows], self.second[rows]).correlation(np.arange(len(rows)))

    def rank(self, rows: Array) -> int:
        """Count the independent differences among these rows.

        Only a spanning forest of the pairs is needed, as a difference of two means that earlier ones link adds nothing.
        """
        used, ends = np.unique(np.append(self.first[rows], self.second[rows]), return_inverse=True)
        linked = np.arange(len(used))
        needed = []
        for row, first, second in zip(rows.tolist(), *ends.reshape(2, -1).tolist(), strict=True):
            if (one := linked[first]) != (other := linked[second]):
                linked[linked == other] = one
                needed.append(row)
        return self.means.subtracted(self.first[needed], self.second[needed]).rank(np.arange(len(needed)))


AnyCombinations: TypeAlias = Combinations | PairedDifferences
