"""From the Python arguments of `lm` and its relatives to a `Request`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict

import pandas as pd

from lmpy.data.binding import snapshot, with_array, with_caller_arrays, with_data
from lmpy.data.callsite import name_of
from lmpy.data.contrasts import Contrast, contrast_from
from lmpy.data.scope import NO_DATA, Scope, is_reserved, reserved_name
from lmpy.design.frame import NA_ACTIONS, Selection
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, listing, suggestion, warn
from lmpy.fitting.request import TOLERANCE, CallerData, Request
from lmpy.formula.parser import parse
from lmpy.formula.terms import Formula
from lmpy.formula.tree import Constant, Name, Node, Number, String, call, names_in
from lmpy.settings import Options, current
from lmpy.validation import non_negative, one_of, true_or_false

ROW_ARGUMENTS = ("subset", "weights", "offset")
DEFAULTS: dict[str, Any] = {
    "data": None, "subset": None, "weights": None, "na_action": "omit", "singular_ok": True,
    "contrasts": None, "offset": None, "tol": TOLERANCE, "env": None, "data_name": None,
}  # fmt: skip
#: This and `CHOSEN_ROWS` name arrays that lmpy computes for one set of data, and that mean nothing for another.
ESTIMATED_WEIGHTS = "estimated weights"
CHOSEN_ROWS = "chosen rows"
_NO_SCOPE = Scope(NO_DATA)

NaAction = Literal["omit", "exclude", "fail", "na.omit", "na.exclude", "na.fail"]


class UnweightedArguments(TypedDict, total=False):
    subset: Any
    na_action: NaAction | None
    singular_ok: bool | None
    contrasts: Mapping[str, Any] | None
    offset: Any
    tol: float | None
    env: Mapping[str, Any] | None
    data_name: str | None


class FitArguments(UnweightedArguments, total=False):
    """The arguments of `lm` after `data`, for the functions that pass them on."""

    weights: Any


class UpdateArguments(FitArguments, total=False):
    data: Any


def new_request(function: str, formula: Formula, **arguments: Any) -> Request:
    return changed_request(Request(function, formula, replace(_NO_SCOPE, options=current())), formula, arguments)


def changed_request(old: Request, formula: Formula, arguments: Mapping[str, Any]) -> Request:
    """Return `old` with this formula, and with the given arguments in place of its own. None restores a default."""
    given = _checked(arguments)
    source = old.source
    if given.get("data") is not None:
        source = CallerData.of(given["data"], name_of(given["data"], "") or None)
        given["data_name"] = given.get("data_name") or source.variable or "data"
    has_data = old.has_data or given.get("data") is not None
    scope, selection = _scope_and_selection(old, formula, given, has_data)
    contrasts = _contrasts(given["contrasts"]) if "contrasts" in given else old.contrasts
    shown = _shown_arguments(old, given, scope.data_name if has_data else None)
    return Request(
        function=old.function,
        formula=formula,
        scope=scope,
        selection=selection,
        contrasts=contrasts,
        singular_ok=given.get("singular_ok", old.singular_ok),
        tol=TOLERANCE if (tol := given.get("tol", old.tol)) is None else tol,
        has_data=has_data,
        shown=shown,
        source=source,
        dummy_levels=old.dummy_levels,
    )


def _checked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    for name in arguments:
        if name not in DEFAULTS:
            raise LmpyError(f"unused argument '{name}'{suggestion(name, DEFAULTS)}")
    given = {name: DEFAULTS[name] if value is None and name != "tol" else value for name, value in arguments.items()}
    if "na_action" in given:
        given["na_action"] = one_of("na_action", str(given["na_action"]).removeprefix("na."), NA_ACTIONS)
    if "singular_ok" in given:
        given["singular_ok"] = true_or_false("singular_ok", given["singular_ok"])
    if given.get("tol") is not None:
        given["tol"] = non_negative("tol", given["tol"])
    if not isinstance(given.get("data_name"), str | None):
        raise LmpyError(f"'data_name' must be a string, not {given['data_name']!r}")
    return given


def _scope_and_selection(
    old: Request, formula: Formula, given: Mapping[str, Any], has_data: bool
) -> tuple[Scope, Selection]:
    """Return the scope with the data and arrays in it, and the code for `subset`, `weights` and `offset`."""
    scope = _changed_scope(old, given)
    nodes = {}
    arrays = {}
    for name in ROW_ARGUMENTS:
        if name not in given:
            nodes[name] = getattr(old.selection, name)
        elif isinstance(given[name], str):
            nodes[name] = parse(given[name])
        elif given[name] is not None:
            arrays[name] = given[name]
    if not has_data:
        scope = with_caller_arrays(scope, [formula.node, *filter(None, nodes.values())])
    for name, array in arrays.items():
        scope, nodes[name] = with_array(scope, name, array)
    return scope, Selection(na_action=given.get("na_action", old.selection.na_action), **nodes)


def _shown_arguments(old: Request, given: Mapping[str, Any], data_name: str | None) -> dict[str, Node]:
    """Return how the call shows each argument that is not at its default. Old ones keep their places."""
    shown: dict[str, Node | None] = dict(old.shown)
    for name, value in given.items():
        if name not in ("data", "data_name", "env"):
            shown[name.replace("_", ".")] = (
                None if name == "tol" and value == old.signature.tol else _shown_argument(name, value)
            )
    if data_name is not None:
        shown["data"] = _data_node(data_name)
    return {name: node for name, node in shown.items() if node is not None}


def _shown_argument(name: str, value: Any) -> Node | None:
    if value is None or (name in ("na_action", "singular_ok") and value == DEFAULTS[name]):
        return None
    match name:
        case "na_action":
            return Name(f"na.{value}")
        case "singular_ok":
            return Constant("FALSE")
        case "tol":
            return Number(value)
        case "contrasts":
            return _contrasts_node(value) if value else None
    return parse(value) if isinstance(value, str) else Name(name_of(value, name))


def _changed_scope(old: Request, given: Mapping[str, Any]) -> Scope:
    scope = old.scope
    data = given.get("data")
    if given.get("env") is not None:
        scope = scope.with_values(snapshot(given["env"]))
    if data is not None:
        scope = with_data(scope, data, "data", given["data_name"])
    elif given.get("data_name") is not None:
        scope = replace(scope, data_name=given["data_name"] or "data")
    if data is None and "subset" not in given:
        return scope
    return _with_arrays_that_apply(old, given, scope)


def _with_arrays_that_apply(old: Request, given: Mapping[str, Any], scope: Scope) -> Scope:
    """After a change of data or subset, drop the old arrays that were replaced, and refuse any that no longer fits."""
    nodes = {argument: getattr(old.selection, argument) for argument in ROW_ARGUMENTS if argument not in given}
    if isinstance(given.get("subset"), str):
        # New code may narrow the old mask, which it names as `(subset)`.
        nodes["subset"] = parse(given["subset"])
    kept = {name: argument for argument, node in nodes.items() if node for name in names_in(node) if is_reserved(name)}
    if reserved_name(ESTIMATED_WEIGHTS) in kept:
        raise LmpyError("the weights of this fit were estimated for its own rows; call fwls again for other rows")
    for name, argument in kept.items() if given.get("data") is not None else ():
        array = scope.env.get(name)  # A Dask frame holds its own, and a saved fit none.
        matches = array is not None and (isinstance(array, pd.Series) or len(array) == scope.size)
        if not matches or scope.partitions is not None or name == reserved_name(CHOSEN_ROWS):
            raise LmpyError(f"`{argument}` was given for the old data's rows; give it again for the new data")
    return replace(scope, env={name: each for name, each in scope.env.items() if name in kept or not is_reserved(name)})


def with_names_from(request: Request, nodes: list[Node]) -> Request:
    """Let the request evaluate further code. Without `data`, that code may name more of the caller's arrays."""
    return request if request.has_data else replace(request, scope=with_caller_arrays(request.scope, nodes))


def _data_node(name: str) -> Node:
    """`data_name` may be R code, such as `subset(df, x > 0)`; it is only ever shown."""
    try:
        return parse(name)
    except LmpyError:
        return Name(name)


def _contrasts(given: Any) -> dict[str, Contrast]:
    if not isinstance(given, Mapping | None):
        raise LmpyError("'contrasts' must be a dict, such as {'tension': 'contr.sum'}")
    return {str(name): contrast_from(name, each) for name, each in (given or {}).items()}


def _contrasts_node(given: Mapping[str, Any]) -> Node:
    if variable := name_of(given, ""):
        return Name(variable)

    def entry(contrast: Any) -> Node:
        if isinstance(contrast, str):
            return String(contrast)
        # contr_sum is R's contr.sum.
        return Name(contrast.__name__.replace("_", ".") if callable(contrast) else name_of(contrast, "contrasts"))

    return call("list", **{str(name): entry(contrast) for name, contrast in given.items()})


def updated_request(old: Request, formula: Formula, arguments: Mapping[str, Any]) -> Request:
    """Change a request for `update`.

    R would use the present data and options, and lmpy uses those of the fit, so this warns where they differ.
    """
    request = changed_request(old, formula, arguments)
    if old.source is not None and arguments.get("data") is None:
        names = _names_in_call(request) + (list(old.scope.labels) if "." in names_in(formula.right) else [])
        if edited := old.source.edited_columns(old.scope, dict.fromkeys(names)):
            frame = old.source.variable or "..."
            warn(
                f"the data has been edited since the fit, in {listing(map(repr, edited))}. update() fits the values "
                f"as they were; to fit the new ones, pass data={frame}"
            )
    if current().contrasts not in (old.options.contrasts, Options().contrasts):
        warn(
            f"update() keeps the contrasts that the model was fitted under, {old.options.contrasts}; for those now in "
            "force, fit the model afresh"
        )
    return request


def _names_in_call(request: Request) -> list[str]:
    selection = request.selection
    return names_used(filter(None, [request.formula.node, selection.subset, selection.weights, selection.offset]))
