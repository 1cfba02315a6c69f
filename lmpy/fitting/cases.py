"""The rows of a fit with their residuals, and how values for those rows are given their labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import Chunks, InMemory
from lmpy.design.frame import Frame, total_offset
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.labelled import text_index


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows of a fit with their residuals: all of them in memory, or those of one partition."""

    rows: Rows
    residuals: Array
    #: Which column of the response this is.
    column: int

    @property
    def frame(self) -> Frame:
        return self.rows.frame

    @property
    def response(self) -> Array:
        variable = self.rows.design.terms.variables[0]
        return np.atleast_2d(self.frame[variable].numbers.T)[self.column]

    @property
    def offset(self) -> Array | None:
        return total_offset(self.rows.design.terms, self.frame)

    @property
    def fitted(self) -> Array:
        return self.response - self.residuals

    @property
    def linear_predictor(self) -> Array:
        return self.fitted

    @property
    def root_weights(self) -> Array:
        return np.ones(len(self.frame)) if self.rows.weights is None else np.sqrt(self.rows.weights)

    @property
    def weighted_residuals(self) -> Array:
        return self.residuals if self.rows.weights is None else self.residuals * self.root_weights

    @property
    def deviance_residuals(self) -> Array:
        return self.weighted_residuals

    @property
    def pearson_residuals(self) -> Array:
        return self.weighted_residuals

    @property
    def response_residuals(self) -> Array:
        return self.residuals

    @property
    def counted(self) -> Array:
        """Which rows have a positive weight."""
        return np.ones(len(self.frame), bool) if self.rows.weights is None else self.rows.weights > 0

    def of_counted(self, values: Array) -> Array:
        """The values of the rows that have a positive weight."""
        return values if self.rows.weights is None or self.counted.all() else values[self.counted]

    def labelled(self, values: Array, columns: Any = None, *, pad: float | None = np.nan, counted: bool = False) -> Any:
        """Label values for the rows in use. With `counted`, rows of weight zero are left out."""
        return labelled_rows(
            self.rows, values, columns, pad, self.counted if counted and self.rows.weights is not None else None
        )


def labelled_rows(
    rows: Rows, values: Array, columns: Any = None, pad: float | None = np.nan, keep: Array | None = None
) -> Any:
    """Label values for the rows in use, and leave out those that `keep` does not mark.

    Under `na_action="exclude"`, rows with NA are put back with the value `pad`, unless that is None.
    """
    frame = rows.frame
    index = rows.frame.index
    if pad is not None and frame.selection.na_action == "exclude" and frame.complete is not None:
        padded = np.full((len(frame.complete), *values.shape[1:]), pad, float)
        padded_keep = ~frame.complete
        padded[frame.complete] = values
        padded_keep[frame.complete] = True if keep is None else keep
        values = padded
        keep = padded_keep
        index = frame.chosen_index
    if keep is None or keep.all():
        return on_index(values.copy("K"), index.view(), columns)
    return on_index(values[keep], index[keep], columns)


def on_index(values: Array, index: pd.Index, columns: Any = None) -> Any:
    """Return a Series, or a frame if `columns` is given. It shares the memory of `values`."""
    if columns is None:
        return pd.Series(values, index, copy=False)
    return pd.DataFrame(values, index, text_index(columns) if isinstance(columns, list) else columns, copy=False)


def needs_rows(purpose: str) -> LmpyError:
    return LmpyError(f"{purpose} needs the rows of the fit, which are not saved with it; fit it again to its data")


class AbsentRows(Chunks[Any]):
    """Takes the place of the rows in a fit that has none, such as a loaded one. Every use is refused."""

    def map(self, function: Callable[[Any], Any]) -> NoReturn:
        raise needs_rows("this")

    def reduce(self, summarise: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> NoReturn:
        raise needs_rows("this")

    def collection(self) -> NoReturn:
        raise needs_rows("this")


Piece = TypeVar("Piece")
T = TypeVar("T")


class _Deferred(InMemory[Any]):
    """A piece in memory that is computed when it is first used."""

    def __init__(self, function: Callable[[Any], Any], source: Any) -> None:
        vars(self).update(function=function, source=source)

    @cached_property
    def piece(self) -> Any:
        return vars(self)["function"](vars(self)["source"])


def deferred(chunks: Chunks[Piece], function: Callable[[Piece], T]) -> Chunks[T]:
    """Do as `chunks.map`, but lazily even for rows in memory."""
    return _Deferred(function, chunks.piece) if isinstance(chunks, InMemory) else chunks.map(function)
