"""A fit and its estimates, as a file holds them. Each kind of model builds its own record from these."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from lmpy.arrays import Array
from lmpy.design.survey import Counts
from lmpy.errors import LmpyError
from lmpy.fitting.cases import AbsentRows
from lmpy.fitting.digest import Digest, ShownResiduals
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.links import LINKS, Link
from lmpy.fitting.predictors import CellCounts, Predictor, Predictors
from lmpy.linalg.solve import Solution
from lmpy.saving.learned import SavedValue
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.rows import longest_constant, most_kept, spec_without_rows
from lmpy.saving.specs import SavedRequest, SavedSpec


class _RowCounts(Record):
    rows: int
    observations: int
    missing: int
    log_weight_sum: float
    weights_vary: bool

    @staticmethod
    def of(counts: Counts) -> _RowCounts:
        return _RowCounts(counts.rows, counts.observations, counts.missing, counts.log_weight_sum, counts.weights_vary)

    def restored(self) -> Counts:
        if not (1 <= self.observations <= self.rows < 2**53 and 0 <= self.missing < 2**53):
            raise ValueError("its counts of rows are impossible")
        return Counts(self.rows, self.observations, self.missing, self.log_weight_sum, self.weights_vary)


class _Spread(Record):
    values: Array
    rows: list[str] | None

    def restored(self) -> ShownResiduals:
        require_shapes("residuals", (self.values, (5 if self.rows is None else len(self.rows),)))
        return ShownResiduals(self.values, self.rows)


class _Predictor(Record):
    role: Literal["factor", "indicator", "covariate", "binned"]
    values: SavedValue
    span: float


class _CellCounts(Record):
    names: tuple[str, ...]
    cells: Array
    weights: Array


class _Predictors(Record):
    columns: dict[str, _Predictor]
    counts: list[_CellCounts]

    @staticmethod
    def of(predictors: Predictors) -> _Predictors:
        columns = {
            name: _Predictor(each.role, SavedValue.of(each.values), each.span)
            for name, each in predictors.columns.items()
        }
        return _Predictors(columns, [_CellCounts(each.names, each.cells, each.weights) for each in predictors.counts])

    def restored(self) -> Predictors:
        columns = {name: Predictor(each.role, each.values.restored(), each.span) for name, each in self.columns.items()}
        return Predictors(columns, tuple(CellCounts(each.names, each.cells, each.weights) for each in self.counts))


class _Digest(Record):
    spread: _Spread | None
    column_means: Array | None
    fingerprints: Array | None
    predictors: _Predictors | None

    @staticmethod
    def of(digest: Digest) -> _Digest:
        return _Digest(
            spread=None if digest.spread is None else _Spread(digest.spread.values, digest.spread.rows),
            column_means=digest.column_means,
            fingerprints=digest.fingerprints,
            predictors=None if digest.predictors is None else _Predictors.of(digest.predictors),
        )

    def restored(self) -> Digest:
        return Digest(
            spread=None if self.spread is None else self.spread.restored(),
            column_means=self.column_means,
            fingerprints=self.fingerprints,
            predictors=None if self.predictors is None else self.predictors.restored(),
        )


def digest_of(fit: Fit, residuals: bool = True) -> Digest:
    """What summaries, comparisons and adjusted means need to know of the rows. Not every kind has `residuals`."""
    predictors = None
    with contextlib.suppress(LmpyError):  # Not every model has a reference grid.
        predictors = fit.predictors
    if predictors and any(len(each.values) > most_kept(fit) for each in predictors.columns.values()):
        predictors = None
    return Digest(fit.spread if residuals else None, fit.column_means, fit.fingerprints, predictors)


class SavedFit(Record):
    """The fields of `Fit`, apart from its estimates."""

    request: SavedRequest
    spec: SavedSpec
    response_name: str
    counts: _RowCounts
    digest: _Digest

    @staticmethod
    def of(fit: Fit, digest: Digest | None = None) -> SavedFit:
        """Make the record of a fit. A kind may pass its own `digest` in place of `digest_of(fit)`."""
        request = fit.request
        if request.dummy_levels:
            short = {factor: own for factor, own in fit.spec.dummy_levels.items() if len(own) <= most_kept(fit)}
            request = replace(request, dummy_levels=short)
        return SavedFit(
            request=SavedRequest.of(request),
            spec=SavedSpec.of(spec_without_rows(fit), longest_constant(fit)),
            response_name=fit.response_name,
            counts=_RowCounts.of(fit.counts),
            digest=_Digest.of(digest or digest_of(fit)),
        )

    def arguments(self, env: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for a subclass of `Fit`, apart from `estimates` and its own."""
        require_shapes("column means", (self.digest.column_means, (len(self.spec.names),)))
        spec = self.spec.restored(env, self.request.options_at_fit())
        request = self.request.restored({**spec.constants, **env})
        return {
            "request": request,
            "spec": spec.with_dummy_levels(request.dummy_levels),
            "counts": self.counts.restored(),
            "response_name": self.response_name,
            "pieces": AbsentRows(),
            "digest": self.digest.restored(),
        }


class SavedEstimates(Record):
    """Estimates of any kind. If they have `approximate_df`, the kind's own record must hold it."""

    names: list[str]
    values: Array
    root: Array
    scale: float
    df: int | float
    link: str
    aliased: Array
    aliasing: Array
    aliased_sizes: Array
    tol: float

    @staticmethod
    def of(estimates: Estimates) -> SavedEstimates:
        return SavedEstimates(
            names=estimates.names,
            values=estimates.values,
            root=estimates.root,
            scale=estimates.scale,
            df=estimates.df,
            link=estimates.link.name,
            aliased=estimates.estimability.aliased,
            aliasing=estimates.estimability.aliasing,
            aliased_sizes=estimates.estimability.sizes,
            tol=estimates.estimability.tol,
        )

    def restored(self) -> Estimates:
        if self.aliased.dtype != bool or self.aliased.shape != (len(self.names),):
            raise ValueError("it does not say which of its coefficients are aliased")
        aliased = int(self.aliased.sum())
        rank = len(self.names) - aliased
        require_shapes(
            "estimates",
            (self.values, (rank,)),
            (self.root, (rank, self.root.shape[-1])),
            (self.aliasing, (rank, aliased)),
            (self.aliased_sizes, (aliased,)),
        )
        estimability = Estimability(self.aliased, self.aliasing, self.aliased_sizes, self.tol)
        return Estimates(self.names, self.values, self.root, self.scale, self.df, estimability, _link(self.link))


def _link(name: str) -> Link:
    if name not in LINKS:
        raise ValueError(f"this lmpy knows no link {name!r}")
    return LINKS[name]


class _Solution(Record):
    kept: Array
    triangle: Array
    aliased_effects: Array
    effects: Array
    remainder: Array

    def restored(self, columns: int) -> Solution:
        kept = self.kept.tolist()
        if self.kept.dtype.kind != "i" or kept != sorted(set(kept) & set(range(columns))):
            raise ValueError("its kept columns are not among its columns")
        rank = len(kept)
        require_shapes(
            "effects",
            (self.triangle, (rank, rank)),
            (self.aliased_effects, (rank, columns - rank)),
            (self.effects, (rank, 1)),
            (self.remainder, (len(self.remainder), 1)),
        )
        return Solution(self.kept, self.triangle, self.aliased_effects, self.effects, self.remainder)


class SavedQRFit(Record):
    """The fields of `QRFit`. The covariance and the aliasing follow from the solution."""

    fit: SavedFit
    values: Array
    scale: float
    df: int | float
    link: str
    solution: _Solution
    triangle: Array
    residual_norm: float

    @staticmethod
    def of(fit: QRFit, digest: Digest | None = None) -> SavedQRFit:
        solution = fit.solution
        return SavedQRFit(
            fit=SavedFit.of(fit, digest),
            values=fit.estimates.values,
            scale=fit.estimates.scale,
            df=fit.estimates.df,
            link=fit.estimates.link.name,
            solution=_Solution(
                solution.kept, solution.triangle, solution.aliased_effects, solution.effects, solution.remainder
            ),
            triangle=fit.triangle,
            residual_norm=fit.residual_norm,
        )

    def arguments(self, env: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for a subclass of `QRFit`, apart from its own."""
        names = self.fit.spec.names
        observations = self.fit.counts.observations
        solution = self.solution.restored(len(names))
        width = len(names) + 1
        require_shapes(
            "estimates", (self.values, (solution.rank,)), (self.triangle, (min(len(self.triangle), width), width))
        )
        if solution.rank > observations:
            raise ValueError("it has more estimates than rows")
        shared = self.fit.arguments(env)
        estimability = Estimability.of(solution, observations, self.fit.request.tol)
        estimates = Estimates(names, self.values, solution.inverse, self.scale, self.df, estimability, _link(self.link))
        return shared | {
            "estimates": estimates,
            "solution": solution,
            "triangle": self.triangle,
            "residual_norm": np.float64(self.residual_norm),
        }
