"""A spec and a request, as a file holds them."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lmpy.data.columns import to_value
from lmpy.data.contrasts import Contrast
from lmpy.data.scope import NO_DATA, Scope
from lmpy.data.values import Value
from lmpy.design.coding import check_width, code_terms, laid_out
from lmpy.design.frame import Selection
from lmpy.design.spec import Spec
from lmpy.design.variables import coded_factor
from lmpy.errors import LmpyError, listing
from lmpy.expressions.learned import Learned, State
from lmpy.fitting.request import Request
from lmpy.formula.terms import Formula, Terms
from lmpy.formula.tree import Node
from lmpy.saving.plain import Code, from_plain, to_plain

_STATES = {kind.__name__: kind for kind in typing.get_args(State)}


class NeedsEnv(LmpyError):
    """The file is sound, but the user has to supply something."""


def _code(node: Node | None) -> Code | None:
    return None if node is None else Code(node)


def _node(code: Code | None) -> Node | None:
    return None if code is None else code.node


@dataclass
class SavedFormula:
    response: Code | None
    right: Code

    @staticmethod
    def of(formula: Formula) -> SavedFormula:
        return SavedFormula(_code(formula.response), Code(formula.right))

    def restored(self) -> Formula:
        return Formula(_node(self.response), self.right.node)


@dataclass
class SavedVariable:
    code: Code
    #: A factor has levels and a contrast, a numeric predictor the suffixes of its columns, and the rest neither.
    levels: tuple[str, ...] | None
    contrast: Contrast | None
    suffixes: tuple[str, ...] | None


@dataclass
class SavedState:
    call: Code
    kind: str
    state: Any


@dataclass
class SavedSpec:
    formula: SavedFormula
    intercept: bool
    variables: list[SavedVariable]
    #: Each term's variables, by their place among `variables`.
    terms: list[list[int]]
    names: list[str]
    offset: Code | None
    data_name: str | None
    columns: dict[str, Value]
    frames: list[str]
    members: list[str]
    states: list[SavedState]
    entangled: list[Code]
    constants: dict[str, Value]
    #: The entries of `env` that a file cannot hold, such as Python functions.
    needs: list[str]

    @staticmethod
    def of(spec: Spec, longest_constant: float) -> SavedSpec:
        design, terms, learned = spec.design, spec.design.terms, spec.learned
        places = {variable: i for i, variable in enumerate(terms.variables)}
        values = {
            name: to_value(each, name)
            for name, each in spec.constants.items()
            if not (callable(each) or isinstance(each, pd.DataFrame))
        }
        constants = {name: value for name, value in values.items() if len(value) <= longest_constant}

        def saved(variable: Node) -> SavedVariable:
            if (factor := design.factors.get(variable)) is not None:
                return SavedVariable(Code(variable), factor.levels, factor.contrast, None)
            return SavedVariable(Code(variable), None, None, design.numbers.get(variable))

        return SavedSpec(
            formula=SavedFormula.of(terms.formula),
            intercept=terms.intercept,
            variables=list(map(saved, terms.variables)),
            terms=[[places[variable] for variable in term] for term in terms.terms],
            names=design.names,
            offset=_code(spec.offset),
            data_name=spec.data_name,
            columns=learned.columns,
            frames=sorted(learned.frames),
            members=sorted(learned.members),
            states=[SavedState(Code(node), type(each).__name__, each) for node, each in learned.states.items()],
            entangled=sorted(map(Code, learned.entangled), key=to_plain),
            constants=constants,
            needs=[name for name in spec.constants if name not in constants],
        )

    def restored(self, env: Mapping[str, Any]) -> Spec:
        if absent := [name for name in self.needs if name not in env]:
            entries = listing(f'"{name}": {name if name.isidentifier() else "..."}' for name in absent)
            raise NeedsEnv(
                f"a file holds no Python function, frame or long vector; give them again: load(path, env={{{entries}}})"
            )
        nodes = tuple(each.code.node for each in self.variables)
        terms = Terms(
            self.formula.restored(), nodes, tuple(tuple(nodes[i] for i in term) for term in self.terms), self.intercept
        )
        variables = dict(zip(nodes, self.variables, strict=True))
        levels = {node: own for node in terms.predictors if (own := variables[node].levels)}
        numbers = {node: variables[node].suffixes or () for node in terms.predictors if node not in levels}
        widths = {node: len(numbers.get(node, "_")) for node in nodes}
        check_width(terms, code_terms(terms, levels), widths, {node: len(own) for node, own in levels.items()})
        factors = {node: coded_factor(own, variables[node].contrast or Contrast("")) for node, own in levels.items()}
        design = laid_out(terms, factors, numbers)
        if len(design.names) != len(self.names) or not all(self.terms):
            raise ValueError("its terms do not make its columns")
        states = {each.call.node: from_plain(each.state, _STATES[each.kind]) for each in self.states}
        learned = Learned(
            self.columns, set(self.frames), set(self.members), states, {each.node for each in self.entangled}
        )
        constants = self.constants | {name: env[name] for name in self.needs}
        return Spec(replace(design, names=self.names), learned, _node(self.offset), constants, self.data_name)


@dataclass
class SavedRequest:
    function: str
    formula: SavedFormula
    subset: Code | None
    weights: Code | None
    offset: Code | None
    na_action: str
    contrasts: dict[str, Contrast]
    singular_ok: bool
    tol: float
    has_data: bool
    data_name: str | None
    #: Pairs, because their order shows in the call.
    shown: list[tuple[str, Code]]
    fit_name: str | None

    @staticmethod
    def of(request: Request) -> SavedRequest:
        selection = request.selection
        return SavedRequest(
            function=request.function,
            formula=SavedFormula.of(request.formula),
            subset=_code(selection.subset),
            weights=_code(selection.weights),
            offset=_code(selection.offset),
            na_action=selection.na_action,
            contrasts=dict(request.contrasts),
            singular_ok=request.singular_ok,
            tol=request.tol,
            has_data=request.has_data,
            data_name=request.scope.data_name,
            shown=[(name, Code(node)) for name, node in request.shown.items()],
            fit_name=request.fit_name,
        )

    def restored(self, env: Mapping[str, Any]) -> Request:
        return Request(
            function=self.function,
            formula=self.formula.restored(),
            scope=Scope(NO_DATA, env, self.data_name, cut_down=True),
            selection=Selection(_node(self.subset), _node(self.weights), _node(self.offset), self.na_action),
            contrasts=self.contrasts,
            singular_ok=self.singular_ok,
            tol=self.tol,
            has_data=self.has_data,
            shown={name: code.node for name, code in self.shown},
            fit_name=self.fit_name,
        )
