"""The fits of `lm_list`, as a file holds them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.models.grouped.fit import GroupTable
from lmpy.models.grouped.model import GroupModels, build_groups
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.models.lm.saved import SavedLeastSquares
from lmpy.saving.records import Record, refusing, require_shapes
from lmpy.saving.registry import saves
from lmpy.saving.specs import SavedFormula, SavedRequest


@saves(GroupModels, "lm_list")
class SavedGroups(Record):
    request: SavedRequest
    #: The formula of each group.
    model: SavedFormula
    intercept: bool
    #: The groups, as the data has them and as text.
    key_name: str
    keys: list[Any]
    labels: list[str]
    #: The coefficients' names. The arrays below have a row for each group.
    names: list[str]
    coefficients: Array
    errors: Array
    present: Array
    #: The number of rows, the rank, the sum of log weights, and the residual and explained norms.
    statistics: Array
    #: One for each group that could be fitted.
    fits: list[SavedLeastSquares]

    @classmethod
    def of(cls, model: GroupModels) -> Self:
        table = model._table
        return cls(
            request=SavedRequest.of(model._request),
            model=SavedFormula.of(model._model),
            intercept=model._intercept,
            key_name=str(model._keys.name),
            keys=model._keys.tolist(),
            labels=model._labels,
            names=table.names,
            coefficients=table.coefficients,
            errors=table.errors,
            present=table.present,
            statistics=table.statistics,
            fits=[SavedLeastSquares.of(each._fit) for _, each in model.items()],
        )

    def restored(self, env: Mapping[str, Any]) -> GroupModels:
        shape = len(self.keys), len(self.names)
        require_shapes("groups", (self.coefficients, shape), (self.errors, shape), (self.statistics, (shape[0], 5)))
        if self.present.shape != shape or self.present.dtype != bool:
            raise ValueError("it does not say which coefficients each group has")
        fitted = np.flatnonzero(np.isfinite(self.statistics[:, 0])).tolist()
        fits = dict(zip(fitted, self.fits, strict=True))
        return GroupModels(
            (),
            build_groups,
            _request=self.request.restored(self.fits[0].restored(env).request.scope.env),
            _model=self.model.restored(),
            _intercept=self.intercept,
            _keys=pd.Index(self.keys, name=self.key_name),
            _labels=self.labels,
            _table=GroupTable(self.names, self.coefficients, self.errors, self.present, self.statistics),
            _fit_at=partial(_loaded_fit, fits, env),
        )


def _loaded_fit(fits: Mapping[int, SavedLeastSquares], env: Mapping[str, Any], position: int) -> LeastSquaresFit:
    """A group's whole fit is restored only when it is asked for, as there may be thousands."""
    if position not in fits:
        raise LmpyError("this group could not be fitted")
    with refusing("this group's saved fit"):
        return fits[position].restored(env)
