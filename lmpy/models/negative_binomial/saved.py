"""A negative binomial fit, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from lmpy.models.glm.saved import SavedGlmFit
from lmpy.models.negative_binomial.fit import NegativeBinomialFit
from lmpy.models.negative_binomial.model import NegativeBinomialModel, build_glm_nb
from lmpy.saving.records import Record
from lmpy.saving.registry import saves


@saves(NegativeBinomialModel, "glm_nb")
class SavedGlmNb(Record):
    fit: SavedGlmFit
    se_theta: float

    @classmethod
    def of(cls, model: NegativeBinomialModel) -> Self:
        return cls(SavedGlmFit.of(model._fit), model.se_theta)

    def restored(self, env: Mapping[str, Any]) -> NegativeBinomialModel:
        if self.fit.theta is None:
            raise ValueError("its family has no theta")
        fit = NegativeBinomialFit(**self.fit.arguments(env), se_theta=self.se_theta)
        return NegativeBinomialModel([fit], partial(build_glm_nb, fit.control))
