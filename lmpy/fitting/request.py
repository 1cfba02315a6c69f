"""What the user asked for: the formula, the data and the arguments, and the `Call:` line that shows them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lmpy.data.contrasts import Contrast
from lmpy.data.scope import NO_DATA, Scope, is_reserved
from lmpy.design.frame import Selection
from lmpy.design.spec import names_used
from lmpy.expressions.learned import Learned
from lmpy.formula.deparse import deparse_lines
from lmpy.formula.terms import Formula, Terms, expand
from lmpy.formula.tree import Argument, Call, Name, Node

_ARGUMENT_ORDER = ("data", "subset", "weights", "na.action", "singular.ok", "contrasts", "offset", "tol")
# R shows a function's own arguments in their order, and those that it only hands on in the order they were given.
_OTHER_ORDERS = {
    "aov": ("data", "contrasts"),
    "manova": ("data", "contrasts"),
    "glm": ("family", "data", "weights", "subset", "na.action", "start", "offset", "singular.ok", "contrasts"),
    "rlm": ("data", "weights", "psi", "maxit", "offset", "subset", "na.action", "contrasts"),
}


@dataclass(frozen=True, eq=False)
class Request:
    function: str
    formula: Formula
    scope: Scope
    selection: Selection = field(default_factory=Selection)
    contrasts: Mapping[str, Contrast] = field(default_factory=dict)
    singular_ok: bool = True
    tol: float = 1e-7
    #: Whether `data` was given. Without it, names are the caller's arrays and `.` means nothing.
    has_data: bool = False
    #: How the call shows each argument that was given, under its R name.
    shown: Mapping[str, Node] = field(default_factory=dict)
    #: The variable that held the fit, in aov(fit).
    fit_name: str | None = None

    def terms(self) -> Terms:
        columns = (name for name in self.scope.labels if not is_reserved(name))
        return expand(self.formula, columns if self.has_data else None)

    def cut_to(self, terms: Terms, learned: Learned) -> Request:
        """The request with only the columns that these terms and its own arguments name."""
        nodes = [*terms.variables, self.selection.subset, self.selection.weights, self.selection.offset]
        names = [*names_used(filter(None, nodes)), *learned.columns, *learned.members]
        return replace(self, scope=self.scope.cut_to(names, learned.frames))

    def showing(self, arguments: Mapping[str, Node | None]) -> Request:
        """The request with these arguments in its call, or without those that are None."""
        return replace(self, shown={name: node for name, node in {**self.shown, **arguments}.items() if node})

    def without_rows(self) -> Request:
        return replace(self, scope=Scope(NO_DATA, data_name=self.scope.data_name, cut_down=True))

    def call_lines(self, cutoff: int = 60) -> list[str]:
        if self.fit_name:
            return deparse_lines(Call(self.function, (Argument("formula", Name(self.fit_name)),)), cutoff)
        order = _OTHER_ORDERS.get(self.function, _ARGUMENT_ORDER)
        arguments = [
            Argument(name, self.shown[name]) for name in dict.fromkeys([*order, *self.shown]) if name in self.shown
        ]
        # R shows the call of manova as it was typed.
        formula = Argument(None if self.function == "manova" else "formula", self.formula.node)
        return deparse_lines(Call(self.function, (formula, *arguments)), cutoff)
