"""What an evaluation learns from whole columns, so that it can be repeated on other rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lmpy.data.values import Value
from lmpy.formula.tree import Node


@dataclass(frozen=True, eq=False)
class Learned:
    """Filled in by one evaluator, and only read after that. It holds no rows."""

    #: The type of each column that was read, as a value without rows.
    columns: dict[str, Value] = field(default_factory=dict)
    #: The names that stood for a whole data frame, and the columns that `$` took from frames in `env`.
    frames: set[str] = field(default_factory=set)
    members: set[str] = field(default_factory=set)
    #: What each call found: knots, centres, levels and the like.
    states: dict[Node, Any] = field(default_factory=dict)

    def has_rows(self, name: str) -> bool:
        """Whether the name stood for one value a row, which new data must supply."""
        return name in self.columns or name in self.frames

    def joined(self, other: Learned) -> Learned:
        return Learned(
            self.columns | other.columns,
            self.frames | other.frames,
            self.members | other.members,
            self.states | other.states,
        )
