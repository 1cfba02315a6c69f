"""From the Python arguments of `lm` and its relatives to a `Request`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lmpy.data import distributed
from lmpy.data.binding import with_array, with_caller_arrays, with_data
from lmpy.data.callsite import name_of
from lmpy.data.contrasts import Contrast, contrast_from
from lmpy.data.scope import NO_DATA, Scope, reserved_name, snapshot
from lmpy.design.frame import NA_ACTIONS
from lmpy.errors import LmpyError, suggestion
from lmpy.fitting.request import Request
from lmpy.formula.parser import parse
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Constant, Name, Node, Number, String, call
from lmpy.validation import non_negative, one_of

ROW_ARGUMENTS = ("subset", "weights", "offset")
DEFAULTS: dict[str, Any] = {
    "data": None, "subset": None, "weights": None, "na_action": "omit", "singular_ok": True,
    "contrasts": None, "offset": None, "tol": 1e-7, "env": None, "data_name": None,
}  # fmt: skip


def new_request(function: str, formula: Formula, **arguments: Any) -> Request:
    return changed_request(Request(function, formula, Scope(NO_DATA)), formula, arguments)


def changed_request(old: Request, formula: Formula, arguments: Mapping[str, Any]) -> Request:
    """`old` with this formula, and with the arguments given in place of its own. None restores a default."""
    for name in arguments:
        if name not in DEFAULTS:
            raise LmpyError(f"unused argument '{name}'{suggestion(name, DEFAULTS)}")
    given = {name: DEFAULTS[name] if value is None else value for name, value in arguments.items()}
    shown: dict[str, Node | None] = dict(old.shown)
    scope = _changed_scope(old, given)
    if given.get("data") is not None or ("data" in shown and given.get("data_name") is not None):
        shown["data"] = _data_node(scope.data_name)

    nodes = {name: getattr(old.selection, name) for name in ROW_ARGUMENTS}
    arrays = {name: given[name] for name in ROW_ARGUMENTS if not isinstance(given.get(name), str | None)}
    for name in nodes.keys() & given.keys() - arrays.keys():
        nodes[name] = shown[name] = None if given[name] is None else parse(given[name])
    if "data" not in shown:
        scope = with_caller_arrays(scope, [formula.node, *filter(None, nodes.values())])
    for name, array in arrays.items():
        scope, nodes[name] = with_array(scope, name, array)
        shown[name] = Name(name_of(array, name))

    na_action = given.get("na_action", old.selection.na_action)
    na_action = one_of("na_action", str(na_action).removeprefix("na."), NA_ACTIONS)
    singular_ok = one_of("singular_ok", given.get("singular_ok", old.singular_ok), (True, False))
    tol = non_negative("tol", given.get("tol", old.tol))
    shown["na.action"] = None if na_action == "omit" else Name(f"na.{na_action}")
    shown["singular.ok"] = None if singular_ok else Constant("FALSE")
    shown["tol"] = None if tol == DEFAULTS["tol"] else Number(tol)
    contrasts = old.contrasts
    if "contrasts" in given:
        contrasts, shown["contrasts"] = _contrasts(given["contrasts"])
    order = [*old.shown, *(name.replace("_", ".") for name in given)]
    in_order = {name: node for name in order if (node := shown.get(name)) is not None}
    selection = replace(old.selection, na_action=na_action, **nodes)
    return Request(old.function, formula, scope, selection, contrasts, singular_ok, tol, in_order)


def _changed_scope(old: Request, given: Mapping[str, Any]) -> Scope:
    scope, data = old.scope, given.get("data")
    if given.get("env") is not None:
        scope = scope.with_values(snapshot(given["env"]))
    if data is not None:
        if scope.partitions is not None or distributed.is_dask(data):
            for name in ROW_ARGUMENTS:
                if name not in given and getattr(old.selection, name) == Name(reserved_name(name)):
                    raise LmpyError(f"`{name}` was given for the old data's rows; give it again for the new data")
        scope = with_data(scope, data, "data")
    if data is not None or given.get("data_name") is not None:
        scope = replace(scope, data_name=given.get("data_name") or name_of(data, "data"))
    return scope


def ready_for(request: Request, nodes: list[Node]) -> Request:
    """The request, able to evaluate more code: without `data`, that may name more of the caller's arrays."""
    return request if "data" in request.shown else replace(request, scope=with_caller_arrays(request.scope, nodes))


def _data_node(name: object) -> Node:
    """`data_name` may be R code, such as `subset(df, x > 0)`; it is only ever shown."""
    if not isinstance(name, str):
        raise LmpyError(f"'data_name' must be a string, not {name!r}")
    try:
        return parse(name)
    except LmpyError:
        return Name(name)


def _contrasts(given: Any) -> tuple[dict[str, Contrast], Node | None]:
    """The contrasts, and how the call shows them."""
    if not isinstance(given, Mapping | None):
        raise LmpyError("'contrasts' must be a dict, such as {'tension': 'contr.sum'}")
    if not given:
        return {}, None
    contrasts = {str(name): contrast_from(name, each) for name, each in given.items()}
    if variable := name_of(given, ""):
        return contrasts, Name(variable)
    entries = {str(k): String(v) if isinstance(v, str) else Name(name_of(v, "contrasts")) for k, v in given.items()}
    return contrasts, call("list", **entries)
