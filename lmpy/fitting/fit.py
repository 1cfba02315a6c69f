"""The frozen `Fit` record, and its per-row side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.scope import numbering
from lmpy.design.coding import Design
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.design.survey import Survey, total_offset
from lmpy.errors import LmpyError
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.linalg.solve import Solution


@dataclass(frozen=True, eq=False)
class Cases:
    """The per-row side of a fit: all of it in memory, or one partition's."""

    rows: Rows
    residuals: Array
    #: Which column of the response this is.
    line: int

    @property
    def frame(self) -> Frame:
        return self.rows.frame

    @property
    def response(self) -> Array:
        variable = self.rows.design.terms.variables[0]
        return np.atleast_2d(self.frame[variable].numbers.T)[self.line]

    @property
    def offset(self) -> Array | None:
        return total_offset(self.rows.design.terms, self.frame)

    @property
    def fitted(self) -> Array:
        return self.response - self.residuals

    @property
    def root_weights(self) -> Array:
        return np.ones(len(self.frame)) if self.frame.weights is None else np.sqrt(self.frame.weights)

    @property
    def weighted_residuals(self) -> Array:
        return self.residuals if self.frame.weights is None else self.residuals * self.root_weights

    @property
    def counted(self) -> Array:
        """Which rows have a positive weight."""
        return np.ones(len(self.frame), bool) if self.frame.weights is None else self.frame.weights > 0

    def labelled(self, values: Array, columns: Any = None, *, pad: float | None = np.nan, counted: bool = False) -> Any:
        """Values for the rows in use, under their labels.

        Under `na_action="exclude"`, rows with NA come back as `pad` unless it is None.
        With `counted`, rows of weight zero go.
        """
        frame, index = self.frame, self.frame.index
        keep = self.counted if counted else np.ones(len(frame), bool)
        if pad is not None and frame.selection.na_action == "exclude" and frame.complete is not None:
            padded = np.full((len(frame.complete), *values.shape[1:]), pad, float)
            padded_keep = ~frame.complete
            padded[frame.complete], padded_keep[frame.complete] = values, keep
            values, keep, index = padded, padded_keep, frame.chosen_index
        values, index = values[keep], index.view() if keep.all() else index[keep]
        return pd.Series(values, index) if columns is None else pd.DataFrame(values, index, columns)


@dataclass(frozen=True, eq=False)
class Fit:
    request: Request
    spec: Spec
    survey: Survey
    response_name: str
    #: The R factor of [design | response], aliased columns included.
    factor: Array
    solution: Solution
    #: The coefficients of the columns that are not aliased.
    estimates: Array
    #: Square roots of the residual and explained sums of squares, which can themselves overflow.
    residual_norm: np.float64
    explained_norm: np.float64
    pieces: Chunks[Cases]
    #: The regression of log variance that the weights came from, if they were estimated.
    variance_model: Fit | None = None

    @property
    def design(self) -> Design:
        return self.spec.design

    @property
    def terms(self) -> Terms:
        return self.design.terms

    @property
    def n(self) -> int:
        return self.survey.observations

    @property
    def rank(self) -> int:
        return self.solution.rank

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    @ieee
    def rss(self) -> np.float64:
        return self.residual_norm**2

    @property
    def sigma(self) -> np.float64:
        return self.residual_norm / np.sqrt(np.float64(self.df_residual) or np.nan)

    @property
    def coefficients(self) -> Array:
        return self.solution.padded(self.estimates)

    @cached_property
    def kept_names(self) -> list[str]:
        return [self.design.names[j] for j in self.solution.kept]

    @property
    def aliased_names(self) -> list[str]:
        return [self.design.names[j] for j in np.flatnonzero(self.solution.aliased)]

    def has_default_index(self) -> bool:
        """Whether the data's rows are labelled 0, 1, 2 and so on."""
        run = self.pieces.reduce(lambda cases: numbering(cases.frame.all_labels), _joined_runs)
        return run is not None and run.start == 0

    def cases(self, purpose: str) -> Cases:
        """The rows, for something that needs them all at hand."""
        if not isinstance(self.pieces, InMemory):
            raise LmpyError(f"{purpose} needs the data in memory; fit on data.compute(), or on a sample of it")
        cases: Cases = self.pieces.piece
        return cases


def _joined_runs(first: range | None, second: range | None) -> range | None:
    if first is None or second is None:
        return None
    if not (first and second):
        return first or second
    return range(first.start, second.stop) if first.stop == second.start else None


def unwrap(model: object, purpose: str) -> Fit:
    """The record behind what `lm` or `aov` returned."""
    single = getattr(model, "_single_fit", None)
    if single is None:
        raise LmpyError(f"{purpose} takes a fit from lm() or aov(), not a {type(model).__name__}")
    fit: Fit = single(purpose)
    return fit
