"""Many sets of coefficients for one design, such as those under each penalty of a ridge regression."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.scope import Scope
from lmpy.design.response import total_offset
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec, names_used
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.linalg.products import times

_MOST_PREDICTIONS = 10**8


def require_room(rows: int, steps: int) -> None:
    if steps > 1 and rows * steps > _MOST_PREDICTIONS:
        raise LmpyError(
            f"{rows:,} rows at each of {steps:,} steps are past the limit of {_MOST_PREDICTIONS:,} predictions; "
            "use a shorter path, or fewer rows"
        )


@ieee
def path_predictions(rows: Rows, coefficients: Array) -> Array:
    """A column of predictions for each row of `coefficients`."""
    require_room(len(rows.frame), len(coefficients))
    if len(coefficients) == 1:
        values = rows.times(coefficients[0])[:, None]
    else:
        values = np.empty((len(rows.frame), len(coefficients)))
        for positions, matrix in rows.dense():
            values[positions] = times(matrix, coefficients.T)
    offset = total_offset(rows.design.terms, rows.frame)
    return values if offset is None else values + offset[:, None]


def predict_path(fit: Fit, coefficients: Array, columns: pd.Index | None, newdata: Any) -> Any:
    """A frame with these columns, or a Series without any; lazy if the data is partitioned."""
    if newdata is None:
        return fit.rows("predict without `newdata`").map(partial(_of_own, coefficients, columns)).collection()
    pieces = fit.spec.scope(newdata).pieces(names_used(fit.spec.inputs))
    return pieces.map(partial(_of_new, fit.spec, coefficients, columns)).collection()


def _of_own(coefficients: Array, columns: pd.Index | None, cases: Cases) -> Any:
    values = path_predictions(cases.rows, coefficients)
    return cases.labelled(values[:, 0] if columns is None else values, columns)


def _of_new(spec: Spec, coefficients: Array, columns: pd.Index | None, scope: Scope) -> Any:
    rows = spec.rows(scope)
    values = rows.frame.on_all_rows(path_predictions(rows, coefficients))
    return pd.Series(values[:, 0], scope.index) if columns is None else pd.DataFrame(values, scope.index, columns)
