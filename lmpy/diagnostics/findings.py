"""What a check of a model is, and what it finds. Its remedy is Python that runs as it stands."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel


class Subject(NamedTuple):
    model: FittedModel
    #: The caller's variable that holds the model, for remedies to name.
    name: str
    alpha: float

    @property
    def fit(self) -> Fit:
        return self.model._fits[0]


class Finding(NamedTuple):
    test: str
    statistic: float
    p_value: float
    remedy: str
    #: Whether it is flagged whatever its p-value.
    alarming: bool = False
    #: A sentence to show if it is flagged. Any further lines are code.
    detail: str = ""


class Check(NamedTuple):
    name: str
    #: Raises an `LmpyError` that says why, if the check does not apply.
    run: Callable[[Subject], Finding]
    #: What a flag is read as.
    fault: str
