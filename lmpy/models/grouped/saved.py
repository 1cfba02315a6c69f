"""What a file holds of `lm_list`, beside each group's fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lmpy.models.grouped.fit import GroupTable
from lmpy.saving.specs import SavedFormula, SavedRequest


@dataclass
class SavedGroups:
    request: SavedRequest
    model: SavedFormula
    intercept: bool
    key_name: str
    keys: list[Any]
    labels: list[str]
    table: GroupTable
