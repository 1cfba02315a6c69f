"""Results whose numbers are computed only when they are asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.expressions.coercion import number_kind


@dataclass(frozen=True, eq=False)
class FrameValue:
    """A data frame as a value in R code, such as the `mtcars` of `mtcars$wt`. Its columns are read on demand."""

    names: tuple[str, ...]
    column: Callable[[str], Value]
    index: pd.Index
    #: Whether its rows are those of the data.
    per_row: bool
    #: Whether it is all of a frame, which in new data may have other columns than at the fit.
    is_whole: bool = False

    def __len__(self) -> int:
        return len(self.index)

    def matrix(self) -> Value:
        """R's `as.matrix`."""
        columns = [self.column(name) for name in self.names]
        if not columns:
            raise LmpyError("the data frame has no columns")
        for name, column in zip(self.names, columns, strict=True):
            if column.is_coded or column.is_time or column.width > 1:
                raise LmpyError(f"a data frame's columns must be numbers to make a matrix, and '{name}' is not")
        kind = "logical" if all(each.kind == "logical" for each in columns) else number_kind(*columns)
        data = np.column_stack([each.numbers for each in columns])
        return Value(kind, data, columns=self.names, per_row=self.per_row)


@dataclass(frozen=True, eq=False)
class Basis:
    """Columns that are yet to be computed, so that too wide a model can be refused first."""

    #: The variable that they expand.
    source: Value
    width: int
    compute: Callable[[], Value]

    def __len__(self) -> int:
        return len(self.source)
