"""The table of functions, and R's way of matching arguments to their parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lmpy.data.values import Value, text
from lmpy.errors import LmpyError, suggestion
from lmpy.expressions.deferred import Basis, FrameValue
from lmpy.expressions.functions.invocation import Invocation
from lmpy.formula.tree import Empty

Body = TypeVar("Body", bound=Callable[..., Any])

DOTS = "..."


@dataclass(frozen=True, eq=False)
class Function:
    """A function, and how it treats the rows of the data.

    If a column goes to a parameter that is not among `rows`, `shifts` or the settings, a row's result may depend on the
    other rows. The call is then "entangled", and cannot be computed for new data.
    """

    name: str
    body: Callable[..., Any]
    #: The parameters whose rows it takes one by one, once it has learned what it needs from the whole columns.
    rows: tuple[str, ...] = ()
    #: Whether its other parameters are settings, such as `levels`, which stay as they were at the fit.
    has_settings: bool = True
    #: Whether it sums up whole columns. Predictions reuse such a result.
    summary: bool = False
    #: Whether that summary is a count of rows. Within the limits of a shift, it counts the new rows.
    counts: bool = False
    #: The parameters whose rows it moves along, in new data as at the fit.
    shifts: tuple[str, ...] = ()
    #: Whether it needs only its arguments' labels, so that new data may give them as another type.
    by_label: bool = False
    #: Whether it takes data frames, NULL and empty arguments as they come, and calls `entangle` itself.
    raw: bool = False
    #: Whether NULL among its dots is an empty vector, rather than no argument.
    keeps_nulls: bool = False
    #: A parameter that receives its expression, unevaluated.
    quoted: str | None = None

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The body's parameters after the invocation, under their R names."""
        _, *parameters = inspect.signature(self.body).parameters.values()
        return {
            DOTS if each.kind is each.VAR_POSITIONAL else _dotted(each.name.rstrip("_")): each for each in parameters
        }

    @functools.cached_property
    def _leading(self) -> list[tuple[str, Any]]:
        """The parameters before any dots, with their defaults."""
        ahead = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [(name, each.default) for name, each in self.parameters.items() if each.kind is ahead]

    @functools.cached_property
    def targets(self) -> Callable[[tuple[str | None, ...]], tuple[str, ...]]:
        """From the arguments' names, the parameter that each goes to. A shared cache would keep users' functions."""
        return functools.lru_cache(maxsize=32)(functools.partial(_matched, self))

    def is_setting(self, target: str) -> bool:
        return self.has_settings and bool(self.rows) and target not in self.rows

    def apply(self, call: Invocation, targets: Sequence[str], values: Sequence[Any]) -> Any:
        """Call the function on evaluated arguments. `targets` names the parameter that each goes to."""
        named = {}
        dots = []
        given = []
        for target, (name, node), value in zip(targets, call.node.arguments, values, strict=True):
            if isinstance(node, Empty) and type(value) is not Value and not self.raw:
                continue  # An argument that is left out, as in `C(x, , 1)`, takes its default.
            if value is None and not self.raw:
                if not (self.keeps_nulls and target == DOTS):
                    call.nulls.append(target)
                    continue
                value = text([])
            call.sources[id(value)] = node
            if type(value) is FrameValue and not self.raw:
                call.require_one_piece(value)
                value = call.columns_as_fitted(value).matrix()
                call.sources[id(value)] = node
            if type(value) is Value or type(value) is FrameValue:
                given.append((target, value))
            if target == DOTS:
                dots.append(value)
                call.dot_names.append(name)
                call.dot_nodes.append(node)
            else:
                named[target] = value
        columns = [value for _, value in given if value.per_row]
        if columns and not self.raw:
            self._check_rows(call, given, columns)
        leading = []
        for name, default in self._leading:
            if default is inspect.Parameter.empty and name not in named:
                raise LmpyError(f'argument "{name}" is missing, with no default')
            leading.append(named.pop(name, default))
        result = self.body(call, *leading, *dots, **{self.parameters[name].name: each for name, each in named.items()})
        if not columns or type(result) not in (Value, Basis):
            return result
        if not (self.raw or self.shifts or self.summary) and len(result) != len(columns[0]):
            call.entangle(*columns)
        return result.with_per_row(True) if type(result) is Value else result

    def _check_rows(self, call: Invocation, given: list[tuple[str, Any]], columns: list[Any]) -> None:
        if self.shifts:
            call.require_one_piece(*columns)
        for target, value in given:
            if target not in self.rows:
                entangles = value.per_row and target not in self.shifts
            else:
                entangles = not self.summary and (
                    len(value) != len(columns[0]) if value.per_row else value.data.size > 1
                )
            if entangles:
                call.entangle(*columns)


def _dotted(name: str) -> str:
    return name.replace("_", ".")


def _matched(function: Function, written: tuple[str | None, ...]) -> tuple[str, ...]:
    """Match arguments to parameters as R does: by exact name, then by a name's beginning, then by position."""
    parameters = function.parameters
    ahead = [name for name, _ in function._leading]
    names = [name and _dotted(name) for name in written]
    targets: list[str | None] = [name if name in parameters else None for name in names]
    for i, name in enumerate(names):
        if name and targets[i] is None:
            begun = [each for each in ahead if each.startswith(name) and each not in targets]
            if len(begun) > 1:
                raise LmpyError(f"argument '{written[i]}' matches multiple formal arguments: {', '.join(begun)}")
            if not begun and DOTS not in parameters:
                raise LmpyError(f"unused argument '{written[i]}' in {function.name}{suggestion(name, parameters)}")
            targets[i] = begun[0] if begun else DOTS
    free = iter([name for name in ahead if name not in targets])
    matched = tuple(target or next(free, DOTS) for target in targets)
    if DOTS in matched and DOTS not in parameters:
        raise LmpyError(f"unused argument: {function.name} takes {len(ahead)} at most by position")
    if repeated := [name for name in parameters if name != DOTS and matched.count(name) > 1]:
        raise LmpyError(f'formal argument "{repeated[0]}" matched by multiple actual arguments')
    return matched


FUNCTIONS: dict[str, Function] = {}


def function(*names: str, rows: str = "", shifts: str = "", **traits: Any) -> Callable[[Body], Body]:
    """Enter a function in the table. Its first parameter is the `Invocation`; `na_rm` is R's `na.rm`."""

    def enter(body: Body) -> Body:
        for name in names:
            FUNCTIONS[name] = Function(name, body, tuple(rows.split()), shifts=tuple(shifts.split()), **traits)
        return body

    return enter


def variants(differences: Mapping[str, Any], **traits: Any) -> Callable[[Body], Body]:
    """Enter one body under several names. Its first parameter is the entry of `differences` for the name called."""

    def enter(body: Body) -> Body:
        for name, difference in differences.items():
            function(name, **traits)(functools.partial(body, difference))
        return body

    return enter
