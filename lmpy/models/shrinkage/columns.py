"""The numeric columns that components are made of: from a frame, an array or a formula."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.columns import to_value
from lmpy.data.containers import as_table
from lmpy.data.dask.partitions import is_dask
from lmpy.data.scope import Scope
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec
from lmpy.errors import LmpyError, listing
from lmpy.fitting.arguments import new_request
from lmpy.fitting.problem import frames_for, prepare
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import parse_formula


class Columns(NamedTuple):
    matrix: Array
    index: pd.Index
    labels: Sequence[Any]


def require_in_memory(data: Any) -> None:
    if is_dask(data):
        raise LmpyError("principal components need the data in memory; pass data.compute()")


def formula_columns(text: str, data: Any, subset: Any, env: Mapping[str, Any] | None) -> tuple[Columns, Spec]:
    formula = parse_formula(text, needs_response=False)
    if formula.response is not None:
        raise LmpyError("response not allowed in formula: write it as ~ a + b")
    request = new_request("prcomp", formula, data=data, subset=subset, env=env)
    terms = replace(request.terms(), intercept=False)
    frames = frames_for(request, terms)
    values = frames.template.values
    if others := {column_label(each): None for each in terms.predictors if values[each].is_categorical}:
        raise LmpyError(f"PCA applies only to numerical variables, not to {listing(others)}")
    problem = prepare(request, terms, frames)
    design = problem.design
    columns = Columns(Rows.of(design, frames.template).matrix(), frames.template.index, design.names)
    return columns, problem.spec


def numeric_columns(x: Any, argument: str, wanted: Sequence[Any] | None = None) -> Columns:
    """A copy of the columns, or of the wanted ones, as floats. Text is refused by name."""
    if isinstance(x, pd.Series | list | tuple) or (isinstance(x, np.ndarray) and not x.dtype.names):
        cells = x if isinstance(x, np.ndarray) else np.asarray(x, object)
        if cells.ndim not in (1, 2) or (isinstance(x, list | tuple) and cells.ndim == 1 and any(map(np.ndim, x))):
            raise LmpyError(f"'{argument}' must have rows and columns, with as many columns in each row")
        by_position, x = wanted is not None and not isinstance(x, pd.Series), pd.DataFrame(x, copy=False)
        if by_position and wanted is not None:
            if x.shape[1] != len(wanted):
                raise LmpyError(f"'{argument}' does not have the correct number of columns, which is {len(wanted)}")
            x = x.set_axis(wanted, axis=1)
    if wanted is None and _is_all_numbers(x):
        return Columns(np.array(x.to_numpy(), float, order="F"), x.index.view(), x.columns.tolist())
    scope = Scope(as_table(x, argument))
    labels = list(scope.table.all_labels()) if wanted is None else wanted
    names = [str(label) for label in labels]
    if absent := [f"'{name}'" for name in names if name not in scope.labels]:
        raise LmpyError(f"'{argument}' does not have named columns matching the original columns: {listing(absent)}")
    scope.load(names)
    values = [to_value(scope.column(name), name) for name in names]
    if texts := [f"'{name}'" for name, value in zip(names, values, strict=True) if value.is_coded or value.is_time]:
        raise LmpyError(f"'{argument}' must be numeric, and {listing(texts)} is not; leave it out")
    lines = np.array([value.numbers for value in values], float).reshape(len(values), scope.size)
    return Columns(lines.T, scope.index, labels)


def _is_all_numbers(x: Any) -> bool:
    """Such a frame comes out in one piece, far quicker than a column at a time."""
    if not (isinstance(x, pd.DataFrame) and x.columns.nlevels == 1 and x.columns.is_unique):
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in x.dtypes.tolist())
