"""An analysis of variance without strata, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lmpy.models.aov.model import AovModel, build_aov
from lmpy.models.lm.saved import SavedLm
from lmpy.saving.registry import saves


@saves(AovModel, "aov")
class SavedAov(SavedLm):
    def restored(self, env: Mapping[str, Any]) -> AovModel:
        return AovModel([self.fit.restored(env)], build_aov)
