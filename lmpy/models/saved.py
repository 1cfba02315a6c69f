"""A whole model, as a file holds it. Importing this finds each kind's `saved.py`, which registers its records."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmpy.errors import LmpyError
from lmpy.saving.records import Record, from_plain
from lmpy.saving.registry import ENTRIES
from lmpy.saving.specs import SavedFormula
from lmpy.selection.stepwise.search import Search, VisitedModel

for _folder in pkgutil.iter_modules([str(Path(__file__).parent)], "lmpy.models."):
    if _folder.ispkg and importlib.util.find_spec(f"{_folder.name}.saved"):
        importlib.import_module(f"{_folder.name}.saved")


class _SavedStep(Record):
    """A model that `step` came to."""

    move: str
    formula: SavedFormula
    df_residual: int
    deviance: float
    criterion: float

    @staticmethod
    def of(stage: VisitedModel) -> _SavedStep:
        formula = SavedFormula.of(stage.formula)
        return _SavedStep(stage.move, formula, stage.df_residual, stage.deviance, stage.criterion)

    def restored(self) -> VisitedModel:
        return VisitedModel(self.move, self.formula.restored(), self.df_residual, self.deviance, self.criterion)


class SavedModel(Record):
    kind: str
    #: The record that is registered under `kind`.
    model: Any
    #: None unless the model came from `step`.
    steps: list[_SavedStep] | None

    @staticmethod
    def of(model: Any) -> SavedModel:
        entry = next((each for each in ENTRIES if each.model is type(model)), None)
        if entry is None:
            raise LmpyError(model._kind.refusal("save"))
        steps = None
        if model._search is not None:
            steps = [_SavedStep.of(each) for each in model._search.entries if isinstance(each, VisitedModel)]
        return SavedModel(entry.kind, entry.record.of(model), steps)

    def restored(self, env: Mapping[str, Any]) -> Any:
        entry = next((each for each in ENTRIES if each.kind == self.kind), None)
        if entry is None:
            raise ValueError(f"this lmpy has no model of the kind {self.kind!r}; use a newer lmpy")
        model = from_plain(self.model, entry.record).restored(env)
        return model if self.steps is None else replace(model, _search=Search([step.restored() for step in self.steps]))
