"""What the user asked for, and how rows become the design: a request and a spec, as a file holds them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from lmpy.data.columns import to_value
from lmpy.data.contrasts import Contrast
from lmpy.data.scope import NO_DATA, Scope
from lmpy.design.coding import Design, check_width, code_terms, laid_out
from lmpy.design.frame import NA_ACTIONS, Selection
from lmpy.design.spec import Spec
from lmpy.design.variables import coded_factor
from lmpy.errors import listing
from lmpy.expressions.learned import Learned
from lmpy.fitting.request import Request
from lmpy.formula.terms import Formula, Terms
from lmpy.formula.tree import Node
from lmpy.saving.learned import SavedContrast, SavedState, SavedValue
from lmpy.saving.records import Code, NeedsEnv, Record, optional_code, optional_node
from lmpy.settings import Options, current, options


class SavedFormula(Record):
    response: Code | None
    right: Code

    @staticmethod
    def of(formula: Formula) -> SavedFormula:
        return SavedFormula(optional_code(formula.response), Code(formula.right))

    def restored(self) -> Formula:
        return Formula(optional_node(self.response), self.right.node)


class _Variable(Record):
    code: Code
    #: A factor has levels and a contrast, a numeric predictor the suffixes of its columns, and the rest neither.
    levels: tuple[str, ...] | None
    contrast: SavedContrast | None
    suffixes: tuple[str, ...] | None

    def restored_contrast(self) -> Contrast:
        if self.contrast is None:
            raise ValueError("one of its factors has no contrast")
        return self.contrast.restored()


class SavedSpec(Record):
    formula: SavedFormula
    intercept: bool
    variables: list[_Variable]
    #: Each term's variables, by their place among `variables`.
    terms: list[list[int]]
    names: list[str]
    offset: Code | None
    data_name: str | None
    columns: dict[str, SavedValue]
    frames: list[str]
    members: list[str]
    states: list[SavedState]
    entangled: list[Code]
    constants: dict[str, SavedValue]
    #: The entries of `env` that a file cannot hold, such as Python functions.
    needs: list[str]

    @staticmethod
    def of(spec: Spec, longest_constant: float) -> SavedSpec:
        design = spec.design
        terms = spec.design.terms
        learned = spec.learned
        places = {variable: i for i, variable in enumerate(terms.variables)}
        values = {
            name: to_value(each, name)
            for name, each in spec.constants.items()
            if not (callable(each) or isinstance(each, pd.DataFrame))
        }
        constants = {name: SavedValue.of(value) for name, value in values.items() if len(value) <= longest_constant}

        def saved(variable: Node) -> _Variable:
            if (factor := design.factors.get(variable)) is not None:
                return _Variable(Code(variable), factor.levels, SavedContrast.of(factor.contrast), None)
            return _Variable(Code(variable), None, None, design.numbers.get(variable))

        return SavedSpec(
            formula=SavedFormula.of(terms.formula),
            intercept=terms.intercept,
            variables=list(map(saved, terms.variables)),
            terms=[[places[variable] for variable in term] for term in terms.terms],
            names=design.names,
            offset=optional_code(spec.offset),
            data_name=spec.data_name,
            columns={name: SavedValue.of(column) for name, column in learned.columns.items()},
            frames=sorted(learned.frames),
            members=sorted(learned.members),
            states=[SavedState.of(node, each) for node, each in learned.states.items()],
            entangled=sorted(map(Code, learned.entangled), key=lambda code: code.text),
            constants=constants,
            needs=[name for name in spec.constants if name not in constants],
        )

    def restored(self, env: Mapping[str, Any], options_at_fit: Options) -> Spec:
        if absent := [name for name in self.needs if name not in env]:
            entries = listing(f'"{name}": {name if name.isidentifier() else "..."}' for name in absent)
            raise NeedsEnv(
                f"a file holds no Python function, frame or long vector; give them again: load(path, env={{{entries}}})"
            )
        learned = Learned(
            columns={name: column.restored() for name, column in self.columns.items()},
            frames=set(self.frames),
            members=set(self.members),
            states={each.call.node: each.restored() for each in self.states},
            entangled={each.node for each in self.entangled},
        )
        constants: dict[str, Any] = {name: value.restored() for name, value in self.constants.items()}
        constants |= {name: env[name] for name in self.needs}
        return Spec(self._design(), learned, optional_node(self.offset), constants, self.data_name, options_at_fit)

    def _design(self) -> Design:
        nodes = tuple(each.code.node for each in self.variables)
        terms = Terms(
            self.formula.restored(), nodes, tuple(tuple(nodes[i] for i in term) for term in self.terms), self.intercept
        )
        variables = dict(zip(nodes, self.variables, strict=True))
        levels = {node: own for node in terms.predictors if (own := variables[node].levels)}
        numbers = {node: variables[node].suffixes or () for node in terms.predictors if node not in levels}
        widths = {node: len(numbers.get(node, "_")) for node in nodes}
        check_width(terms, code_terms(terms, levels), widths, {node: len(own) for node, own in levels.items()})
        factors = {node: coded_factor(own, variables[node].restored_contrast()) for node, own in levels.items()}
        design = laid_out(terms, factors, numbers)
        if len(design.names) != len(self.names) or not all(self.terms):
            raise ValueError("its terms do not make its columns")
        return replace(design, names=self.names)


class _Options(Record):
    """The options that can change a fit's numbers or labels. The rest only change how results print."""

    contrasts: tuple[str, str]
    collation: Literal["icu", "C"]
    #: Numbers that become labels, as in `factor(x)`, are written under these.
    digits: int
    scipen: int


class SavedRequest(Record):
    function: str
    formula: SavedFormula
    subset: Code | None
    weights: Code | None
    offset: Code | None
    na_action: str
    contrasts: dict[str, SavedContrast]
    singular_ok: bool
    tol: float
    has_data: bool
    data_name: str | None
    #: Pairs, because their order shows in the call.
    shown: list[tuple[str, Code]]
    fit_name: str | None
    #: None if the file is too old to have them.
    options: _Options | None
    dummy_levels: list[tuple[Code, tuple[str, ...]]]

    @staticmethod
    def of(request: Request) -> SavedRequest:
        selection = request.selection
        given = request.options
        return SavedRequest(
            function=request.function,
            formula=SavedFormula.of(request.formula),
            subset=optional_code(selection.subset),
            weights=optional_code(selection.weights),
            offset=optional_code(selection.offset),
            na_action=selection.na_action,
            contrasts={name: SavedContrast.of(each) for name, each in request.contrasts.items()},
            singular_ok=request.singular_ok,
            tol=request.tol,
            has_data=request.has_data,
            data_name=request.scope.data_name,
            shown=[(name, Code(node)) for name, node in request.shown.items()],
            fit_name=request.fit_name,
            options=_Options(given.contrasts, "C" if given.collation == "C" else "icu", given.digits, given.scipen),
            dummy_levels=[(Code(factor), levels) for factor, levels in request.dummy_levels.items()],
        )

    def options_at_fit(self) -> Options:
        if (own := self.options) is None:
            return current()
        with options(contrasts=own.contrasts, collation=own.collation, digits=own.digits, scipen=own.scipen):
            return current()

    def restored(self, env: Mapping[str, Any]) -> Request:
        if self.na_action not in NA_ACTIONS:
            raise ValueError(f"this lmpy knows no na_action {self.na_action!r}")
        return Request(
            function=self.function,
            formula=self.formula.restored(),
            scope=Scope(NO_DATA, env, self.data_name, cut_down=True, options=self.options_at_fit()),
            selection=Selection(
                optional_node(self.subset), optional_node(self.weights), optional_node(self.offset), self.na_action
            ),
            contrasts={name: each.restored() for name, each in self.contrasts.items()},
            singular_ok=self.singular_ok,
            tol=self.tol,
            has_data=self.has_data,
            shown={name: code.node for name, code in self.shown},
            fit_name=self.fit_name,
            dummy_levels={factor.node: levels for factor, levels in self.dummy_levels},
        )
