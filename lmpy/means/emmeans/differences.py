"""Differences between combinations, worked out a batch at a time.

All pairs of k means, each with its own root of the covariance, would take memory like k cubed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lmpy.arrays import Array
from lmpy.means.emmeans.combinations import Combinations

_NUMBERS_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False)
class Differences:
    """Stands in for `means.subtracted(first, second)`."""

    means: Combinations
    first: Array
    second: Array
    values: Array
    estimates: Array
    errors: Array
    df: Array
    estimable: Array

    @staticmethod
    def of(numbers: Numbers, first: Array, second: Array) -> Differences:
        means = numbers.whole() if isinstance(numbers, Differences) else numbers
        step = max(1, _NUMBERS_AT_ONCE // max(1, means.width))
        batches = (means.subtracted(first[i : i + step], second[i : i + step]) for i in range(0, len(first), step))
        columns = [(each.values, each.estimates, each.errors, each.df, each.estimable) for each in batches]
        return Differences(means, first, second, *map(np.concatenate, zip(*columns, strict=True)))

    @property
    def width(self) -> int:
        return self.means.width

    def whole(self) -> Combinations:
        return self.means.subtracted(self.first, self.second)

    def take(self, rows: Array) -> Differences:
        return Differences.of(self.means, self.first[rows], self.second[rows])

    def combined(self, groups: Sequence[Array], weights: Sequence[Array]) -> Combinations:
        return self.whole().combined(groups, weights)

    def transformed(self, values: Array, slopes: Array) -> Combinations:
        return self.whole().transformed(values, slopes)

    def correlation(self, rows: Array) -> Array:
        return self.means.subtracted(self.first[rows], self.second[rows]).correlation(np.arange(len(rows)))

    def rank(self, rows: Array) -> int:
        """A difference between two means that earlier ones already link adds nothing."""
        used, ends = np.unique(np.append(self.first[rows], self.second[rows]), return_inverse=True)
        linked, needed = np.arange(len(used)), []
        for row, first, second in zip(rows.tolist(), *ends.reshape(2, -1).tolist(), strict=True):
            if (one := linked[first]) != (other := linked[second]):
                linked[linked == other] = one
                needed.append(row)
        return self.means.subtracted(self.first[needed], self.second[needed]).rank(np.arange(len(needed)))


Numbers: TypeAlias = Combinations | Differences
