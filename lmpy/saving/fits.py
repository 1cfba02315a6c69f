"""A fit, as a file holds it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.design.survey import Counts
from lmpy.errors import LmpyError
from lmpy.fitting.cases import NoRows
from lmpy.fitting.digest import Digest
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.links import LINKS
from lmpy.formula.deparse import deparse
from lmpy.linalg.solve import Solution
from lmpy.models.lm.estimated_weights import EstimatedWeightsFit
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.saving.plain import own_fields, own_fields_from
from lmpy.saving.rows import longest_constant, most_kept, spec_without_rows
from lmpy.saving.specs import SavedRequest, SavedSpec


@dataclass
class SavedModel:
    #: The name of the model's class.
    model: str
    fits: list[SavedFit]
    #: The fields that this class adds to `Model`.
    own: dict[str, Any]


@dataclass
class SavedFit:
    request: SavedRequest
    spec: SavedSpec
    response_name: str
    counts: Counts
    values: Array
    solution: Solution
    scale: float
    df: int | float
    link: str
    triangle: Array
    residual_norm: float
    explained_norm: float
    digest: Digest
    variance_model: SavedFit | None
    #: The fields that its class adds to `Fit`.
    own: dict[str, Any]

    @staticmethod
    def of(fit: Any, digest: Digest | None = None) -> SavedFit:
        return SavedFit(
            request=SavedRequest.of(fit.request),
            spec=SavedSpec.of(spec_without_rows(fit), longest_constant(fit)),
            response_name=fit.response_name,
            counts=fit.counts,
            values=fit.estimates.values,
            solution=fit.solution,
            scale=fit.estimates.scale,
            df=fit.estimates.df,
            link=fit.estimates.link.name,
            triangle=fit.triangle,
            residual_norm=fit.residual_norm,
            explained_norm=getattr(fit, "explained_norm", np.nan),
            digest=digest or _whole_digest(fit),
            variance_model=SavedFit.of(fit.variance_model, Digest()) if fit.variance_model else None,
            own={
                k: v
                for k, v in own_fields(fit, QRFit).items()
                if k not in ("explained_norm", "log_variance", "variance")
            },
        )

    def restored(self, env: Mapping[str, Any], kind: Any = LeastSquaresFit) -> Any:
        self._check_shapes()
        spec, own = self.spec.restored(env), own_fields_from(self.own, kind, QRFit)
        request, n = self.request.restored({**spec.constants, **env}), self.counts.observations
        link = LINKS[self.link]
        if kind is LeastSquaresFit:
            own["explained_norm"] = np.float64(self.explained_norm)
        if self.variance_model:
            model = self.variance_model.restored(env)
            variance = (
                None if model.terms.terms == spec.design.terms.terms else f"~ {deparse(model.terms.formula.right)}"
            )
            kind, own = EstimatedWeightsFit, own | {"log_variance": model, "variance": variance}
        return kind(
            request=request,
            spec=spec,
            estimates=Estimates(
                spec.design.names,
                self.values,
                self.solution.inverse,
                self.scale,
                self.df,
                Estimability.of(self.solution, n, request.tol),
                link,
            ),
            counts=self.counts,
            response_name=self.response_name,
            triangle=self.triangle,
            residual_norm=np.float64(self.residual_norm),
            solution=self.solution,
            pieces=NoRows(),
            digest=self.digest,
            **own,
        )

    def _check_shapes(self) -> None:
        solution, columns, rank = self.solution, len(self.spec.names), len(self.solution.kept)
        expected = [
            (self.values, (rank,)),
            (solution.triangle, (rank, rank)),
            (solution.aliased_effects, (rank, columns - rank)),
            (solution.effects, (rank, 1)),
            (solution.remainder, (len(solution.remainder), 1)),
            (self.triangle, (min(len(self.triangle), columns + 1), columns + 1)),
            (self.digest.column_means, (columns,)),
        ]
        kept = solution.kept.tolist()
        if not (
            all(array is None or (array.shape == shape and array.dtype == float) for array, shape in expected)
            and solution.kept.dtype.kind == "i"
            and kept == sorted(set(kept) & set(range(columns)))
            and max(1, rank) <= self.counts.observations <= self.counts.rows < 2**53
        ):
            raise ValueError("its estimates do not suit its columns")


def _whole_digest(fit: Fit) -> Digest:
    predictors = None
    with contextlib.suppress(LmpyError):  # Not every model has a reference grid.
        predictors = fit.predictors
    if predictors and any(len(each.values) > most_kept(fit) for each in predictors.columns.values()):
        predictors = None
    return Digest(fit.spread, fit.column_means, fit.fingerprints, predictors)
