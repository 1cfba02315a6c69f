"""Put what the user passed into a scope: the data, arrays given as arguments, and the caller's own arrays."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.callsite import caller_values
from lmpy.data.columns import to_value
from lmpy.data.containers import COPIES_ON_WRITE, aligned, as_array, as_frame, as_table
from lmpy.data.dask import partitions as distributed
from lmpy.data.scope import Scope, is_reserved, reserved_name
from lmpy.data.tables import PandasTable
from lmpy.errors import LmpyError
from lmpy.formula.tree import Name, Node, names_in


def with_data(scope: Scope, data: Any, argument: str, name: str | None = None) -> Scope:
    """The scope with other data, in memory or partitioned. The data keeps its old name unless given one."""
    name = name or scope.data_name
    if distributed.is_dask(data):
        return replace(distributed.partitioned(scope, data), data_name=name, options=scope.options)
    matrices = {}
    if isinstance(data, Mapping):
        matrices = snapshot({str(key): each for key, each in data.items() if getattr(each, "ndim", 1) == 2})
        if matrices:
            data = {key: _placeholder(each) if str(key) in matrices else each for key, each in data.items()}
    return Scope(as_table(data, argument), scope.env, name, matrices, options=scope.options)


def _placeholder(matrix: Any) -> Any:
    """Holds a matrix's place among a frame's columns, with its rows."""
    return pd.Series(0, matrix.index) if isinstance(matrix, pd.DataFrame) else np.zeros(len(matrix))


def with_array(scope: Scope, argument: str, given: Any) -> tuple[Scope, Node]:
    """The scope with an array argument in it, and the name that it has there."""
    name = reserved_name(argument)
    if scope.partitions is not None or distributed.is_dask(given):
        return distributed.with_column(scope, name, given), Name(name)
    value = to_value(aligned(given, scope.index, argument) if isinstance(given, pd.Series) else given, argument)
    if argument == "subset" and value.kind != "logical":
        raise LmpyError(
            "'subset' must be a mask of True and False, or R code in a string. A list of row numbers could count from "
            '0 or from 1: write subset="c(1, 2, 3)" to count from 1 as R does'
        )
    if len(value) != scope.size:
        raise LmpyError(f"variable lengths differ (found for '{name}'): {len(value)}, not {scope.size}")
    return scope.with_values(snapshot({name: given})), Name(name)


def with_caller_arrays(scope: Scope, nodes: list[Node]) -> Scope:
    """Without `data`, the caller's arrays, Series and frames count, and the first of them gives the rows."""
    names = [name for node in nodes for name in names_in(node) if not is_reserved(name)]
    scope = scope.with_values(snapshot(caller_values([name for name in names if name not in scope.env], _is_array)))
    arrays = [scope.env[name] for name in names if _is_array(scope.env.get(name)) and np.ndim(scope.env[name])]
    if scope.size or not arrays:
        return scope
    labelled = (each for each in arrays if isinstance(each, pd.Series | pd.DataFrame) and len(each) == len(arrays[0]))
    index = next((each.index for each in labelled), pd.RangeIndex(len(arrays[0])))
    return replace(scope, table=PandasTable(pd.DataFrame(index=index)))


def _is_array(value: Any) -> bool:
    kinds = (np.ndarray, pd.Series, pd.DataFrame, pd.api.extensions.ExtensionArray, pd.Index, list, tuple, range)
    return isinstance(value, kinds) or hasattr(type(value), "to_pandas")


def snapshot(env: Any) -> dict[str, Any]:
    """Copies of the entries of `env` that a formula could use."""
    if not isinstance(env, Mapping):
        raise LmpyError(f"'env' must be a dict of values and functions, not a {type(env).__name__}")
    kept = {}
    for name, value in env.items():
        if isinstance(value, pd.Series | pd.DataFrame):
            kept[name] = value.copy(deep=not COPIES_ON_WRITE)
        elif callable(value) or pd.api.types.is_scalar(value):
            kept[name] = value
        elif hasattr(value, "to_pandas") and hasattr(value, "columns"):
            kept[name] = as_frame(value, name)
        elif hasattr(value, "to_pandas"):
            kept[name] = as_array(value)
        elif isinstance(value, list | tuple | range) or hasattr(value, "__array__"):
            kept[name] = copy.deepcopy(value)
    return kept
