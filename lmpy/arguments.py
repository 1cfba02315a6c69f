"""From the Python arguments of `lm` and its relatives to a `Request`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy import distributed
from lmpy.callsite import caller_variables, name_of
from lmpy.design.columns import to_value
from lmpy.design.contrasts import contrast_from
from lmpy.design.frame import NA_ACTIONS
from lmpy.design.scope import NO_DATA, Scope, aligned, as_frame, is_reserved, reserved_name, snapshot
from lmpy.errors import LmpyError, non_negative, one_of, suggestion
from lmpy.formula.parser import parse
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Constant, Name, Node, Number, String, call, names_in
from lmpy.request import Request

ROW_ARGUMENTS = ("subset", "weights", "offset")
DEFAULTS: dict[str, Any] = {
    "data": None, "subset": None, "weights": None, "na_action": "omit", "singular_ok": True,
    "contrasts": None, "offset": None, "tol": 1e-7, "env": None, "data_name": None,
}  # fmt: skip


def new_request(function: str, formula: Formula, **arguments: Any) -> Request:
    return changed_request(Request(function, formula, Scope(NO_DATA)), formula, arguments)


def changed_request(old: Request, formula: Formula, arguments: Mapping[str, Any]) -> Request:
    """`old` with this formula, and with the arguments given in place of its own."""
    for name in arguments:
        if name not in DEFAULTS:
            raise LmpyError(f"unused argument '{name}'{suggestion(name, DEFAULTS)}")
    shown, scope = dict(old.shown), old.scope

    def show(name: str, node: Node | None) -> None:
        shown.pop(name, None)
        shown.update({name: node} if node else {})

    if arguments.get("env") is not None:
        scope = scope.with_values(snapshot(arguments["env"]))
    data = arguments.get("data")
    if data is not None:
        scope = with_data(scope, data, "data")
    if data is not None or arguments.get("data_name") is not None:
        name = arguments.get("data_name") or name_of(data, "data")
        scope = replace(scope, data_name=name)
        show("data", _data_node(name) if data is not None or "data" in shown else None)
    nodes = {name: getattr(old.selection, name) for name in ROW_ARGUMENTS}
    nodes |= {name: parse(arguments[name]) for name in ROW_ARGUMENTS if isinstance(arguments.get(name), str)}
    if "data" not in shown:
        scope = _with_caller_arrays(scope, [formula.node, *filter(None, nodes.values())])
    for name in ROW_ARGUMENTS:
        given = arguments.get(name)
        if given is None or isinstance(given, str):
            nodes[name] = None if given is None and name in arguments else nodes[name]
            show(name, nodes[name] if name in arguments else shown.get(name))
        else:
            scope, nodes[name] = with_array(scope, name, given)
            show(name, Name(name_of(given, name)))

    na_action = arguments.get("na_action", old.selection.na_action)
    na_action = one_of(
        "na_action", na_action.removeprefix("na.") if isinstance(na_action, str) else na_action, NA_ACTIONS
    )
    singular_ok = one_of("singular_ok", arguments.get("singular_ok", old.singular_ok), (True, False))
    tol = non_negative("tol", arguments.get("tol", old.tol))
    show("na.action", None if na_action == "omit" else Name(f"na.{na_action}"))
    show("singular.ok", None if singular_ok else Constant("FALSE"))
    show("tol", None if tol == DEFAULTS["tol"] else Number(tol))
    contrasts = old.contrasts
    if "contrasts" in arguments:
        given = {} if arguments["contrasts"] is None else arguments["contrasts"]
        if not isinstance(given, Mapping):
            raise LmpyError("'contrasts' must be a dict, such as {'tension': 'contr.sum'}")
        contrasts = {str(name): contrast_from(name, each) for name, each in given.items()}
        show("contrasts", _contrasts_node(given) if given else None)
    order = [*old.shown, *(name.replace("_", ".") for name in arguments)]
    shown = {name: shown[name] for name in [*order, *shown] if name in shown}
    selection = replace(old.selection, na_action=na_action, **nodes)
    return Request(old.function, formula, scope, selection, contrasts, singular_ok, tol, shown)


def with_data(scope: Scope, data: Any, argument: str) -> Scope:
    """The scope with other data, in memory or partitioned."""
    if distributed.is_dask(data):
        return distributed.partitioned(scope, data)
    return replace(scope, data=as_frame(data, argument), partitions=None)


def with_array(scope: Scope, argument: str, given: Any) -> tuple[Scope, Node]:
    """The scope with an array argument in it, and the name that it has there."""
    name = reserved_name(argument)
    if scope.partitions is not None or distributed.is_dask(given):
        return distributed.with_column(scope, name, given), Name(name)
    if isinstance(given, pd.Series):
        aligned(given, scope.data.index, argument)
    value = to_value(given, argument)
    if argument == "subset" and value.kind != "logical":
        raise LmpyError(
            "'subset' must be a mask of True and False, or R code in a string. A list of row numbers could count from "
            '0 or from 1: write subset="c(1, 2, 3)" to count from 1 as R does'
        )
    if len(value) != len(scope.data):
        raise LmpyError(f"variable lengths differ (found for '{name}'): {len(value)}, not {len(scope.data)}")
    return scope.with_values(snapshot({name: given})), Name(name)


def _data_node(name: object) -> Node:
    """`data_name` may be R code, such as `subset(df, x > 0)`; it is only ever shown."""
    if not isinstance(name, str):
        raise LmpyError(f"'data_name' must be a string, not {name!r}")
    try:
        return parse(name)
    except LmpyError:
        return Name(name)


def _contrasts_node(given: Mapping[str, Any]) -> Node:
    if variable := name_of(given, ""):
        return Name(variable)
    entries = {str(k): String(v) if isinstance(v, str) else Name(name_of(v, "contrasts")) for k, v in given.items()}
    return call("list", **entries)


def _with_caller_arrays(scope: Scope, nodes: list[Node]) -> Scope:
    """Without `data`, the caller's arrays, Series and frames count, and the first of them gives the rows."""
    names = [name for node in nodes for name in names_in(node) if not is_reserved(name)]
    variables = caller_variables()
    kinds = (np.ndarray, pd.Series, pd.DataFrame, pd.Categorical, pd.Index, list, tuple, range)
    found = {
        name: variables[name] for name in names if name not in scope.env and isinstance(variables.get(name), kinds)
    }
    scope = scope.with_values(snapshot(found))
    arrays = [scope.env[name] for name in names if isinstance(scope.env.get(name), kinds) and np.ndim(scope.env[name])]
    if len(scope.data) or not arrays:
        return scope
    labelled = (each for each in arrays if isinstance(each, pd.Series | pd.DataFrame) and len(each) == len(arrays[0]))
    return replace(
        scope, data=pd.DataFrame(index=next((each.index for each in labelled), pd.RangeIndex(len(arrays[0]))))
    )
