"""A generalised linear fit, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from lmpy.arrays import Array
from lmpy.models.glm.anova import with_refits
from lmpy.models.glm.control import Control
from lmpy.models.glm.families import Family
from lmpy.models.glm.fit import GlmFit, Refits, SubmodelDeviance
from lmpy.models.glm.model import GeneralisedModel, build_glm
from lmpy.saving.fits import SavedQRFit
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.registry import saves


class SavedGlmFit(Record):
    qr: SavedQRFit
    family: str
    link: str
    #: The negative binomial's shape. None for the other families.
    theta: float | None
    start: tuple[float, ...] | None
    epsilon: float
    maxit: int
    deviance: float
    null_deviance: float
    log_lik: float
    iterations: int
    converged: bool
    boundary: bool
    separated: tuple[str, ...]
    labels: tuple[str, ...]
    #: The rank and deviance of the model up to each term. None if they would have taken long to work out.
    sequential: list[tuple[int, float]] | None
    #: The 95% profile limits of each coefficient that is not aliased, or None likewise.
    profile: Array | None

    @staticmethod
    def of(fit: GlmFit) -> SavedGlmFit:
        refits = with_refits(fit).refits
        stages = refits.sequential
        return SavedGlmFit(
            qr=SavedQRFit.of(fit),
            family=fit.control.family.family,
            link=fit.control.family.link,
            theta=fit.control.family.theta,
            start=fit.control.start,
            epsilon=fit.control.epsilon,
            maxit=fit.control.maxit,
            deviance=fit.deviance,
            null_deviance=fit.null_deviance,
            log_lik=fit.log_lik,
            iterations=fit.iterations,
            converged=fit.converged,
            boundary=fit.boundary,
            separated=fit.separated,
            labels=fit.labels,
            sequential=None if stages is None else [(stage.rank, stage.deviance) for stage in stages],
            profile=refits.profile,
        )

    def arguments(self, env: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for `GlmFit`, or for a subclass apart from its own."""
        require_shapes("profile limits", (self.profile, (len(self.qr.values), 2)))
        if self.link != self.qr.link:
            raise ValueError("its family and its estimates have different links")
        if self.sequential is not None and len(self.sequential) != len(self.qr.fit.spec.terms):
            raise ValueError("its deviances do not suit its terms")
        stages = (
            None
            if self.sequential is None
            else tuple(SubmodelDeviance(rank, deviance) for rank, deviance in self.sequential)
        )
        return self.qr.arguments(env) | {
            "control": Control(Family(self.family, self.link, self.theta), self.start, self.epsilon, self.maxit),
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "log_lik": self.log_lik,
            "iterations": self.iterations,
            "converged": self.converged,
            "boundary": self.boundary,
            "separated": self.separated,
            "labels": self.labels,
            "refits": Refits(stages, self.profile),
        }


@saves(GeneralisedModel, "glm")
class SavedGlm(Record):
    fit: SavedGlmFit

    @classmethod
    def of(cls, model: GeneralisedModel) -> Self:
        return cls(SavedGlmFit.of(model._fit))

    def restored(self, env: Mapping[str, Any]) -> GeneralisedModel:
        fit = GlmFit(**self.fit.arguments(env))
        return GeneralisedModel([fit], partial(build_glm, fit.control))
