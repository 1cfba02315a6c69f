"""The columns that each variable of a model stands for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value
from lmpy.errors import LmpyError, warn
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.settings import current


@dataclass(frozen=True, eq=False)
class Factor:
    levels: tuple[str, ...]
    contrast: Contrast
    #: The contrast matrix, with a row for each level.
    matrix: Array
    #: What each column of the matrix adds to the factor's name.
    suffixes: list[str]


class TermVariable(NamedTuple):
    """A variable within a term."""

    variable: Node
    #: For a factor: whether it gets contrasts rather than an indicator for every level.
    contrasted: bool = False


class Codings(NamedTuple):
    """How each variable of a model becomes columns."""

    factors: dict[Node, Factor]
    #: What each column of each numeric variable adds to the variable's name.
    numbers: dict[Node, tuple[str, ...]]

    def suffixes(self, part: TermVariable) -> Sequence[str]:
        factor = self.factors.get(part.variable)
        if factor is None:
            return self.numbers[part.variable]
        return factor.suffixes if part.contrasted else factor.levels

    def width(self, parts: Iterable[TermVariable]) -> int:
        """Return the number of columns in the interaction of these variables."""
        return math.prod(len(self.suffixes(part)) for part in parts)

    def matrix(self, part: TermVariable) -> Array:
        """A factor's codes, a row for each level."""
        factor = self.factors[part.variable]
        return factor.matrix if part.contrasted else np.eye(len(factor.levels), dtype=bool)


def number_suffixes(value: Value) -> tuple[str, ...]:
    return ("",) if value.width == 1 else tuple(value.columns or map(str, range(1, value.width + 1)))


def factor_of(variable: Node, value: Value, labels: Mapping[str, int], contrasts: Mapping[str, Contrast]) -> Factor:
    """Find a factor's levels and contrasts. `labels` are the labels that occur in the rows used."""
    name = column_label(variable)
    if value.kind == "logical":
        levels: tuple[str, ...] = ("FALSE", "TRUE")
    elif value.kind == "factor":
        levels = tuple(level for level in value.levels if level in labels)
    else:
        levels = tuple(collated(labels))
    if len(levels) < 2:
        raise LmpyError(
            "contrasts can be applied only to factors with 2 or more levels: "
            f"in the rows used, '{name}' is always {levels[0]!r}"
        )
    own = value.contrast
    if own is not None and len(levels) < len(value.levels):
        warn(f"contrasts dropped from factor {name} due to missing levels")
        own = None
    try:
        return coded_factor(levels, contrasts.get(name) or own or Contrast(current().contrasts[value.ordered]))
    except LmpyError as error:
        raise LmpyError(f"{error} (factor '{name}')") from None


def coded_factor(levels: tuple[str, ...], contrast: Contrast) -> Factor:
    return Factor(levels, contrast, *contrast.coding(levels))
