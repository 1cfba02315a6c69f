"""A robust fit, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from lmpy.models.rlm.fit import RlmFit
from lmpy.models.rlm.model import RobustModel, build_rlm
from lmpy.saving.fits import SavedQRFit
from lmpy.saving.records import Record
from lmpy.saving.registry import saves


@saves(RobustModel, "rlm")
class SavedRlm(Record):
    qr: SavedQRFit
    psi: str
    maxit: int
    #: The robust scale of the residuals.
    scale: float
    iterations: int
    converged: bool

    @classmethod
    def of(cls, model: RobustModel) -> Self:
        fit = model._fit
        return cls(SavedQRFit.of(fit), fit.psi, fit.maxit, fit.scale, fit.iterations, fit.converged)

    def restored(self, env: Mapping[str, Any]) -> RobustModel:
        fit = RlmFit(
            **self.qr.arguments(env),
            psi=self.psi,
            maxit=self.maxit,
            scale=self.scale,
            iterations=self.iterations,
            converged=self.converged,
        )
        return RobustModel([fit], partial(build_rlm, self.psi, self.maxit))
