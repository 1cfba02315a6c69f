"""A least-squares fit, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lmpy.fitting.digest import Digest
from lmpy.models.lm.constructor import build_lm
from lmpy.models.lm.estimated_weights import EstimatedWeightsFit
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.model import LinearModel
from lmpy.saving.fits import SavedQRFit
from lmpy.saving.records import Record
from lmpy.saving.registry import saves


class SavedLeastSquares(Record):
    qr: SavedQRFit
    explained_norm: float
    #: None unless the fit is from `fwls`.
    estimated_weights: _EstimatedWeights | None

    @staticmethod
    def of(fit: LeastSquaresFit, digest: Digest | None = None) -> SavedLeastSquares:
        weights = None
        if isinstance(fit, EstimatedWeightsFit):
            weights = _EstimatedWeights(SavedLeastSquares.of(fit.log_variance, Digest()), fit.variance)
        return SavedLeastSquares(SavedQRFit.of(fit, digest), fit.explained_norm, weights)

    def restored(self, env: Mapping[str, Any]) -> LeastSquaresFit:
        fit = LeastSquaresFit(**self.qr.arguments(env), explained_norm=np.float64(self.explained_norm))
        weights = self.estimated_weights
        if weights is None:
            return fit
        log_variance = weights.log_variance.restored(env)
        # `update` estimates the weights again, so it needs the constants that only the variance formula names.
        scope = fit.request.scope.with_values({**log_variance.spec.constants, **fit.request.scope.env})
        fit = replace(fit, request=replace(fit.request, scope=scope))
        return EstimatedWeightsFit.extending(fit, log_variance=log_variance, variance=weights.variance)


class _EstimatedWeights(Record):
    log_variance: SavedLeastSquares
    #: The `variance` formula of `fwls`. None stands for the model's own terms.
    variance: str | None


@saves(LinearModel, "lm")
class SavedLm(Record):
    fit: SavedLeastSquares

    @classmethod
    def of(cls, model: LinearModel) -> Self:
        return cls(SavedLeastSquares.of(model._fit))

    def restored(self, env: Mapping[str, Any]) -> LinearModel:
        return LinearModel([self.fit.restored(env)], build_lm)
