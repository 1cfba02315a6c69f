"""Tests and intervals that hold for a whole family of estimates at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast, get_args

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, warn
from lmpy.fitting.estimates import critical_value, two_sided_p
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.means.combinations import AnyCombinations
from lmpy.means.largest_t import (
    LargestT,
    bonferroni_critical_value,
    largest_of,
    studentized_range,
    tukey_critical_value,
)
from lmpy.printing.numbers import as_character
from lmpy.validation import one_of

Adjustment = Literal["tukey", "sidak", "scheffe", "mvt", "dunnett", "dunnettx", AdjustMethod]

#: The alternative hypothesis: that an estimate is below its null value, above it, or either.
Side = Literal["<", ">", "!="]

_MOST_CORRELATED = 300
#: The adjustments that have no one-sided form here. Sidak's takes their place.
TWO_SIDED_ONLY = ("tukey", "scheffe", "mvt")
_SIDE_NAMES: dict[Side, tuple[str, ...]] = {
    "<": ("<", "-", "-1", "left", "nonsuperiority"),
    ">": (">", "+", "1", "right", "noninferiority"),
    "!=": ("!=", "=", "0", "2", "two-sided", "both", "equivalence"),
}


def side_named(side: str | int) -> Side:
    """The side that one of emmeans' many names for it means."""
    found = next((own for own, names in _SIDE_NAMES.items() if str(side) in names), side)
    return cast(Side, one_of("side", found, get_args(Side)))


def adjustment(adjust: Adjustment, pairwise: bool) -> Adjustment:
    """The adjustment that the user names, in any case of letters as in R, if it suits the family."""
    choices = get_args(Adjustment)
    typed = adjust.lower() if isinstance(adjust, str) and adjust not in choices else adjust
    chosen: Adjustment = one_of("adjust", {"bh": "BH", "by": "BY"}.get(str(typed), typed), choices)
    if chosen == "tukey" and not pairwise:
        warn(
            'adjust = "tukey" was changed to "sidak" because "tukey" is only appropriate for one set of pairwise '
            "comparisons"
        )
        return "sidak"
    return "mvt" if chosen in ("dunnett", "dunnettx") else chosen


def require_tractable(adjust: Adjustment, family_size: int) -> None:
    if adjust == "mvt" and family_size > _MOST_CORRELATED:
        raise LmpyError(
            f"the exact adjustment takes at most {_MOST_CORRELATED} estimates in a family, and there are "
            f"{family_size:,}; pass adjust='sidak' or 'holm'"
        )


@dataclass(frozen=True, eq=False)
class Simultaneous:
    """One family's estimable rows, under one adjustment."""

    numbers: AnyCombinations
    rows: Array
    adjust: Adjustment
    #: A row that the model makes zero has an interval, but no test.
    tested: bool
    one_sided: bool = False

    @cached_property
    def known(self) -> Array:
        """The rows that count in the size of the family."""
        errors = self.numbers.errors[self.rows]
        if self.adjust == "mvt":
            return np.asarray(self.rows[errors > 0])
        is_zero = (errors == 0) & (self.numbers.values[self.rows] == 0)
        return np.asarray(self.rows[(errors >= 0) & ~(is_zero & self.tested)])

    @property
    def means(self) -> float:
        """The number of means that have as many pairwise differences as the family has rows. It need not be whole."""
        return float((1 + np.sqrt(1 + 8 * max(1, len(self.known)))) / 2)

    @cached_property
    def rank(self) -> int:
        return max(1, self.numbers.rank(self.rows))

    @cached_property
    def _largest(self) -> LargestT:
        if self.adjust == "tukey":
            return studentized_range(self.means)
        return largest_of(self.numbers.correlation(self.known))

    @ieee
    def p_values(self, statistics: Array, df: Array) -> Array:
        """The adjusted p-values of the `rows`. One-sided tests take the right tail."""
        sizes = np.abs(statistics)
        count = max(1, len(self.known))
        if self.adjust == "scheffe":
            return np.where(
                df == np.inf, special.chdtrc(self.rank, sizes**2), special.fdtrc(self.rank, df, sizes**2 / self.rank)
            )
        p = two_sided_p(sizes, df)
        if self.one_sided:
            p = np.where(statistics > 0, p / 2, 1 - p / 2)
        if self.adjust == "sidak":
            return np.asarray(-np.expm1(count * np.log1p(-p)))
        if self.adjust in METHODS:
            return adjusted(p, self.adjust)
        for own in set(df[df > 0].tolist()) if count > 1 else ():
            p[df == own] = self._largest.tail(sizes[df == own], own)
        return p

    def critical_values(self, level: float, df: Array) -> Array:
        """How many standard errors the intervals of the `rows` extend on each side."""
        values = np.full(len(df), np.nan)
        for own in set(df[df > 0].tolist()):
            values[df == own] = self._critical_value(level, own)
        return values

    def _critical_value(self, level: float, df: float) -> float:
        count = max(1, len(self.known))
        if self.adjust == "scheffe":
            square = (
                special.chdtri(self.rank, 1 - level)
                if df == np.inf
                else self.rank * special.fdtri(self.rank, df, level)
            )
            return float(np.sqrt(square))
        if self.one_sided:
            alpha = 1 - level
            if self.adjust != "none":
                alpha = 1 - level ** (1 / count) if self.adjust == "sidak" else alpha / count
            return float(-special.stdtrit(df, alpha))
        if self.adjust == "none" or count == 1:
            return float(critical_value(level, df))
        if self.adjust == "tukey":
            return tukey_critical_value(self.means, level, df)
        if self.adjust == "mvt":
            return self._largest.quantile(level, df)
        if self.adjust == "sidak":
            return bonferroni_critical_value(level ** (1 / count), 1, df)
        return bonferroni_critical_value(level, count, df)


def adjustment_note(families: Sequence[Simultaneous], intervals: bool) -> str | None:
    """emmeans' words for what was done. Stepwise methods have no intervals, so those are Bonferroni's."""
    first = families[0]
    adjust = first.adjust
    if adjust == "none" or max(len(family.rows) for family in families) == 1:
        return None
    incomplete = any(len(family.known) < len(family.rows) for family in families)
    varying = len(families) > 1 and (incomplete or len({len(family.rows) for family in families}) > 1)
    if adjust == "tukey":
        size = as_character(first.means)
        return "tukey method for " + ("varying family sizes" if varying else f"comparing a family of {size} estimates")
    if adjust == "scheffe":
        rank = "varying rank" if varying else "rank (varies)" if incomplete else f"rank {first.rank}"
        return f"scheffe method with {rank}"
    name = "bonferroni" if intervals and adjust not in ("sidak", "mvt") else adjust
    size = "varying numbers of" if varying else str(max(1, len(first.known)))
    return f"{name} method for {size} {'estimates' if intervals else 'tests'}"
