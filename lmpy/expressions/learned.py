"""What an evaluation learns from whole columns, so that it can be repeated on other rows.

Saved fits hold all of this, so nothing here grows with the rows, beyond one entry for each level or group.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from lmpy.arrays import Array
from lmpy.data.values import Unit, Value
from lmpy.formula.tree import Node


@dataclass(frozen=True, eq=False)
class Knots:
    """The knots of a regression spline."""

    inner: Array
    boundary: Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """One centre and one spread for each column."""

    centres: Array
    spreads: Array


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The three-term recurrence of orthogonal polynomials, with a row for each variable."""

    centres: Array
    shifts: Array
    norms: Array


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of each factor that a call made."""

    levels: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, eq=False)
class Breaks:
    """The edges of the intervals that `cut` made."""

    edges: Array


@dataclass(frozen=True, eq=False)
class SummaryValue:
    """A summary of whole columns, such as a mean. None is R's NULL."""

    value: Value | None


@dataclass(frozen=True, eq=False)
class GroupValues:
    """One value for each group, and each grouping variable's label for each group."""

    labels: tuple[tuple[str, ...], ...]
    values: Value


@dataclass(frozen=True, eq=False)
class TimeUnit:
    """The unit that R chose for a difference of times."""

    unit: Unit


@dataclass(frozen=True, eq=False)
class TimeFormat:
    """The format that R chose to read or write times in."""

    format: str


@dataclass(frozen=True, eq=False)
class ColumnNames:
    """The columns taken from a data frame."""

    names: tuple[str, ...]


State: TypeAlias = (
    Knots | Scaling | Recurrence | Levels | Breaks | SummaryValue | GroupValues | TimeUnit | TimeFormat | ColumnNames
)


@dataclass(frozen=True, eq=False)
class Learned:
    """All that the evaluator of a fit has found. It holds no rows, and is only read after the fit."""

    #: The type of each column that was read, as a value without rows.
    columns: dict[str, Value] = field(default_factory=dict)
    #: The names that stood for a whole data frame, and the columns that `$` took from frames in `env`.
    frames: set[str] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    #: What each call found: knots, centres, levels and the like.
    states: dict[Node, State] = field(default_factory=dict)
    #: The expressions whose value in one row depends on the other rows, so that new rows have none.
    entangled: set[Node] = field(default_factory=set)

    def has_rows(self, name: str) -> bool:
        """Whether the name stood for one value a row, which new data must supply."""
        return name in self.columns or name in self.frames

    def joined(self, other: Learned) -> Learned:
        return Learned(
            self.columns | other.columns,
            self.frames | other.frames,
            self.members | other.members,
            self.states | other.states,
            self.entangled | other.entangled,
        )
