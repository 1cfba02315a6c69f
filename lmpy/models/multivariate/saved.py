"""The fits of a matrix response, as a file holds them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lmpy.arrays import Array
from lmpy.fitting.cases import needs_rows
from lmpy.fitting.digest import ShownResiduals
from lmpy.fitting.request import Request
from lmpy.linalg.triangle import triangulated
from lmpy.models.aov.model import build_aov
from lmpy.models.lm.constructor import build_lm
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.models.lm.saved import SavedLeastSquares
from lmpy.models.multivariate.manova_model import ManovaModel, MultivariateAovModel, build_manova
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.registry import saves

# The residuals' cross products grow with the square of the responses.
_MOST_KEPT_JOINT = 1000


@saves(MultivariateModel, "multivariate lm")
class SavedResponses(Record):
    """Arrays have the responses along their last axis."""

    #: The whole fit of the first response. The others share all of it but the numbers below.
    fit: SavedLeastSquares
    names: list[str]
    values: Array
    effects: Array
    remainder: Array
    #: Whether `remainder` is a root of the residuals' cross products, and not only of their sums of squares.
    is_joint: bool
    residual_norms: Array
    explained_norms: Array
    spreads: Array
    #: For comparing nested fits, which takes a residual degree of freedom for each response.
    fingerprints: Array | None

    @classmethod
    def of(cls, model: MultivariateModel) -> Self:
        fits = model._fits
        responses = fits.responses
        is_joint = len(fits) <= _MOST_KEPT_JOINT
        comparable = is_joint and len(fits) <= responses.df_residual
        return cls(
            fit=SavedLeastSquares.of(fits[0]),
            names=responses.names,
            values=responses.values,
            effects=responses.solution.effects,
            remainder=fits.residual_root("save") if is_joint else responses.residual_norms[None],
            is_joint=is_joint,
            residual_norms=responses.residual_norms,
            explained_norms=responses.explained_norms,
            spreads=np.column_stack([fit.spread.values for fit in fits]),
            fingerprints=np.column_stack([fit.fingerprints for fit in fits]) if comparable else None,
        )

    def restored(self, env: Mapping[str, Any]) -> MultivariateModel:
        return MultivariateModel(self.restored_fits(env), build_lm)

    def restored_fits(self, env: Mapping[str, Any]) -> ResponseFits:
        first = self.fit.restored(env)
        count = len(self.names)
        require_shapes(
            "responses",
            (self.values, (first.rank, count)),
            (self.effects, (first.rank, count)),
            (self.remainder, (len(self.remainder), count)),
            (self.residual_norms, (count,)),
            (self.explained_norms, (count,)),
            (self.spreads, (len(first.spread.values), count)),
        )
        if count < 2 or (self.fingerprints is not None and self.fingerprints.shape != (3, count)):
            raise ValueError("its responses do not suit their names")
        responses = Responses(
            names=self.names,
            design=first.design,
            counts=first.counts,
            tol=first.request.tol,
            solution=replace(first.solution, effects=self.effects, remainder=self.remainder),
            values=self.values,
            residual_norms=self.residual_norms,
            explained_norms=self.explained_norms,
        )
        return ResponseFits(responses, _Loaded(first, self, responses))


@saves(MultivariateAovModel, "multivariate aov")
class SavedResponsesAov(SavedResponses):
    def restored(self, env: Mapping[str, Any]) -> MultivariateAovModel:
        return MultivariateAovModel(self.restored_fits(env), build_aov)


@saves(ManovaModel, "manova")
class SavedManova(SavedResponses):
    def restored(self, env: Mapping[str, Any]) -> ManovaModel:
        return ManovaModel(self.restored_fits(env), build_manova)


@dataclass(frozen=True, eq=False)
class _Loaded:
    """Makes any response's fit from the first response's and the saved arrays, as a loaded model has no rows."""

    first: LeastSquaresFit
    own: SavedResponses
    responses: Responses

    def fit(self, column: int) -> LeastSquaresFit:
        first = self.first
        own = self.own
        solution = self.responses.column(column)
        triangle = np.zeros((first.rank + 1, len(first.design.names) + 1))
        triangle[:-1] = np.hstack([solution.design_effects, solution.effects])
        triangle[-1, -1] = own.residual_norms[column]
        scale = float(self.responses.sigmas[column])
        digest = replace(
            first.digest,
            spread=ShownResiduals(own.spreads[:, column], first.spread.rows),
            fingerprints=None if own.fingerprints is None else own.fingerprints[:, column],
        )
        return replace(
            first,
            estimates=replace(first.estimates, values=own.values[:, column], scale=scale),
            solution=solution,
            response_name=own.names[column],
            triangle=triangulated(triangle),
            residual_norm=own.residual_norms[column],
            explained_norm=own.explained_norms[column],
            digest=digest,
        )

    def residual_root(self, purpose: str) -> Array:
        if not self.own.is_joint:
            raise needs_rows(f"{purpose} of more than {_MOST_KEPT_JOINT:,} responses")
        return self.own.remainder

    def with_request(self, request: Request) -> _Loaded:
        return replace(self, first=replace(self.first, request=request))
