"""What the user asked for: the formula, the data and the arguments, and the `Call:` line that shows them."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from lmpy.data.binding import with_data
from lmpy.data.callsite import caller_values
from lmpy.data.contrasts import Contrast
from lmpy.data.scope import NO_DATA, Scope, is_reserved
from lmpy.design.frame import Selection
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError
from lmpy.expressions.learned import Learned
from lmpy.formula.deparse import deparse_lines
from lmpy.formula.terms import Formula, Terms, expand
from lmpy.formula.tree import Argument, Call, Name, Node
from lmpy.settings import Options, in_force

TOLERANCE = 1e-7


class Signature(NamedTuple):
    """How R shows the call of a function that fits models."""

    #: R shows a function's own arguments in this order, and any that it passes on in the order they were given.
    order: tuple[str, ...] = ("data", "subset", "weights", "na.action", "singular.ok", "contrasts", "offset", "tol")
    #: Whether the formula is shown as `formula = ...`.
    names_formula: bool = True
    #: The `tol` that is the default, and so is not shown. None if the default depends on other arguments.
    tol: float | None = TOLERANCE
    #: Whether a matrix on the left side holds counts of outcomes, and not several responses.
    takes_counts: bool = False


#: Signatures by the function's name in R. A kind of model adds its own if it differs from that of `lm`.
SIGNATURES: dict[str, Signature] = {}


@dataclass(frozen=True, eq=False)
class Request:
    """Everything that the user gave to one call of a function that fits models."""

    function: str
    formula: Formula
    #: Where the formula's names are looked up: the data, and `env`.
    scope: Scope
    selection: Selection = field(default_factory=Selection)
    contrasts: Mapping[str, Contrast] = field(default_factory=dict)
    singular_ok: bool = True
    tol: float = TOLERANCE
    #: Whether `data` was given. Without it, names are the caller's arrays and `.` means nothing.
    has_data: bool = False
    #: How the call shows each argument that was given, under its R name.
    shown: Mapping[str, Node] = field(default_factory=dict)
    #: The variable that held the fit, in aov(fit).
    fit_name: str | None = None
    #: The caller's own frame, so that `update` can tell when it has been edited since.
    source: CallerData | None = None
    #: The levels of each factor that the formula holds only as dummies, such as `as.numeric(g == "b")`.
    dummy_levels: Mapping[Node, tuple[str, ...]] = field(default_factory=dict)

    @property
    def options(self) -> Options:
        """The options in force when the model was first fitted. Every refit is made under them."""
        return self.scope.options

    @cached_property
    def signature(self) -> Signature:
        return SIGNATURES.get(self.function, Signature())

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps the signature, since the process that opens it may not have imported that kind of model."""
        return vars(self) | {"signature": self.signature}

    @property
    def dot_columns(self) -> Iterable[str] | None:
        """The columns that `.` can stand for. Without `data` there are none."""
        return (name for name in self.scope.labels if not is_reserved(name)) if self.has_data else None

    def terms(self) -> Terms:
        with in_force(self.options):
            return expand(self.formula, self.dot_columns)

    def names_used(self, terms: Terms) -> list[str]:
        """The columns, values and functions that these terms and the request's own arguments name."""
        nodes = [*terms.variables, self.selection.subset, self.selection.weights, self.selection.offset]
        return names_used(filter(None, nodes))

    def cut_to(self, terms: Terms, learned: Learned) -> Request:
        """The request with only the columns that these terms and its own arguments name."""
        names = [*self.names_used(terms), *learned.columns, *learned.members]
        return replace(self, scope=self.scope.cut_to(names, learned.frames), source=None)

    def showing(self, arguments: Mapping[str, Node | None]) -> Request:
        """Return the request with these arguments shown in its call. One that is None is removed from the call."""
        return replace(self, shown={name: node for name, node in {**self.shown, **arguments}.items() if node})

    def without_rows(self) -> Request:
        scope = Scope(NO_DATA, data_name=self.scope.data_name, cut_down=True, options=self.options)
        return replace(self, scope=scope, source=None)

    def call_lines(self, cutoff: int = 60) -> list[str]:
        if self.fit_name:
            return deparse_lines(Call(self.function, (Argument("formula", Name(self.fit_name)),)), cutoff)
        order = self.signature.order
        arguments = [
            Argument(name, self.shown[name]) for name in dict.fromkeys([*order, *self.shown]) if name in self.shown
        ]
        formula = Argument("formula" if self.signature.names_formula else None, self.formula.node)
        return deparse_lines(Call(self.function, (formula, *arguments)), cutoff)


@dataclass(frozen=True, eq=False)
class CallerData:
    """A link to the caller's own data frame, which may be edited after the fit has taken its snapshot."""

    #: The caller's variable that held the data, if one did.
    variable: str | None
    #: The frame itself, for as long as the caller keeps it.
    frame: weakref.ref[pd.DataFrame] | None

    @staticmethod
    def of(data: Any, variable: str | None) -> CallerData:
        return CallerData(variable, weakref.ref(data) if isinstance(data, pd.DataFrame) else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle drops the link, since another process has no such frame."""
        return CallerData, (None, None)

    def edited_columns(self, snapshot: Scope, names: Iterable[str]) -> list[str]:
        """Those of the named columns in which the caller's data now differs from the snapshot."""
        data = self._data_now()
        if data is None or snapshot.partitions is not None:
            return []
        try:
            now = with_data(snapshot, data, "data")
        except LmpyError:
            return []
        return [name for name in names if now.column_name(name) and not _is_unchanged(snapshot, now, name)]

    def _data_now(self) -> Any:
        """Find the caller's data.

        As in R, the variable's name is tried first, so that `d = d[d.x > 0]` counts as an edit.
        """
        with contextlib.suppress(LmpyError):
            if self.variable and (found := caller_values([self.variable], _is_in_memory)):
                return found[self.variable]
        return self.frame and self.frame()


def _is_in_memory(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping) or (hasattr(data, "columns") and hasattr(data, "to_pandas"))


def _is_unchanged(before: Scope, now: Scope, name: str) -> bool:
    if not before.column_name(name):
        return False
    old, new = (pd.DataFrame(scope.column(scope.column_name(name) or name)) for scope in (before, now))
    return bool(old.reset_index(drop=True).equals(new.reset_index(drop=True)))
