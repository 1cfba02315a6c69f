"""The frozen record of one fit: a spec and its estimates, with the rows beside them while they are at hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.design.coding import Design
from lmpy.design.spec import Spec
from lmpy.design.survey import Counts
from lmpy.errors import LmpyError
from lmpy.expressions.learned import Learned
from lmpy.fitting import digest
from lmpy.fitting.cases import Cases, NoRows, needs_rows
from lmpy.fitting.digest import Digest, Spread
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.predictors import Predictors, describe_predictors
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.linalg.solve import Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    request: Request
    spec: Spec
    estimates: Estimates
    counts: Counts
    response_name: str
    #: The triangle of the weighted [design | response], aliased columns included.
    triangle: Array
    #: Square roots of the residual and explained sums of squares, which can themselves overflow.
    residual_norm: np.float64
    explained_norm: np.float64
    pieces: Chunks[Cases]
    #: Fits another request in the way that this one was fitted.
    refit: Callable[[Request], Fit]
    #: The regression of log variance that the weights came from, if they were estimated.
    variance_model: Fit | None = None
    digest: Digest = field(default_factory=Digest)

    @property
    def design(self) -> Design:
        return self.spec.design

    @property
    def terms(self) -> Terms:
        return self.spec.design.terms

    @property
    def solution(self) -> Solution:
        return self.estimates.solution

    @property
    def n(self) -> int:
        return self.counts.observations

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
        return np.float64(self.estimates.scale)

    @property
    def coefficients(self) -> Array:
        """Of all columns; NaN for an aliased one."""
        return self.solution.padded(self.estimates.values)

    @cached_property
    def spread(self) -> Spread:
        return self.digest.spread or digest.residual_spread(self.pieces, self.df_residual)

    @cached_property
    def column_means(self) -> Array:
        known = self.digest.column_means
        return digest.column_sums(self.pieces) / self.counts.rows if known is None else known

    @cached_property
    def fingerprints(self) -> Array:
        known = self.digest.fingerprints
        return digest.fingerprints(self.pieces) if known is None else known

    @cached_property
    def predictors(self) -> Predictors:
        return self.digest.predictors or describe_predictors(self.request, self.spec, self.rows("a reference grid"))

    @property
    def has_rows(self) -> bool:
        return not isinstance(self.pieces, NoRows)

    def rows(self, purpose: str) -> Chunks[Cases]:
        """The rows, for something that can take them a piece at a time."""
        if not self.has_rows:
            raise needs_rows(purpose)
        return self.pieces

    def cases(self, purpose: str) -> Cases:
        """The rows, for something that needs them all at hand."""
        pieces = self.rows(purpose)
        if not isinstance(pieces, InMemory):
            raise LmpyError(f"{purpose} needs the data in memory; fit on data.compute(), or on a sample of it")
        cases: Cases = pieces.piece
        return cases

    def for_display(self, kept: Digest) -> Self:
        """Enough to print from: no rows, and nothing that only new data needs."""
        spec = replace(self.spec, learned=Learned(), constants={})
        request = self.request.without_rows()
        return replace(self, request=request, spec=spec, pieces=NoRows(), variance_model=None, digest=kept)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only the columns that the model uses."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"request": self.request.cut_to(self.terms, self.spec.learned)}
