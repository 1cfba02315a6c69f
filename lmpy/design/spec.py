"""The specification of a model: everything needed to turn new rows into its design matrix. It holds no rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from lmpy.data.binding import with_data
from lmpy.data.scope import NO_DATA, Scope, is_reserved
from lmpy.design.coding import Design
from lmpy.design.frame import Frames, Selection, build_frame
from lmpy.design.rows import Rows, level_codes
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.learned import Learned
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Call, Name, Node, column_names, walk
from lmpy.settings import Options, current


def names_used(nodes: Iterable[Node]) -> list[str]:
    """Every name in the expressions that could mean a column, or a value or function in `env`."""
    nodes = list(nodes)
    functions = [each.function for node in nodes for each in walk(node) if isinstance(each, Call)]
    return list(dict.fromkeys([*(name for node in nodes for name in column_names(node)), *functions]))


@dataclass(frozen=True, eq=False)
class Spec:
    design: Design
    learned: Learned
    #: The `offset` argument; offsets in the formula are among the design's terms.
    offset: Node | None
    #: The constants and Python functions of `env` that the model names.
    constants: Mapping[str, Any]
    data_name: str | None
    #: The options that the fit's variables were computed under.
    options: Options = field(default_factory=current)
    #: The levels of each factor that the formula uses only in dummies such as `as.numeric(g == "b")`. Without them, an
    #: unknown label would silently count as zero.
    dummy_levels: Mapping[Node, tuple[str, ...]] = field(default_factory=dict)

    @staticmethod
    def of(design: Design, frames: Frames, scope: Scope) -> Spec:
        learned = frames.learned
        offset = frames.template.selection.offset
        named = names_used(filter(None, [*design.terms.variables, offset])) if scope.env else []
        constants = {
            name: scope.env[name]
            for name in named
            if name in scope.env
            and not (is_reserved(name) or (learned.has_rows(name) and not callable(scope.env[name])))
        }
        return Spec(design, learned, offset, constants, scope.data_name, scope.options)

    def with_dummy_levels(self, levels: Mapping[Node, tuple[str, ...]]) -> Spec:
        """Record these levels for those of the factors that the model uses, so that other labels are refused."""
        if not levels:
            return self
        parts = {part for variable in self.inputs for part in walk(variable)}
        return replace(self, dummy_levels={factor: own for factor, own in levels.items() if factor in parts})

    @property
    def inputs(self) -> list[Node]:
        """The variables that new rows must supply."""
        terms = self.design.terms
        return list(dict.fromkeys(filter(None, [*terms.predictors, *terms.offsets, self.offset])))

    @property
    def input_columns(self) -> list[str]:
        """The columns of the data that `inputs` are computed from."""
        return [name for name in names_used(self.inputs) if name in self.learned.columns]

    def scope(self, newdata: Any) -> Scope:
        """Bind new data together with the constants and functions that the fit had."""
        if isinstance(self.offset, Name) and is_reserved(self.offset.name):
            raise LmpyError(
                "the fit's offset was an array, so new rows have none; give it as R code, such as offset='log(n)'"
            )
        return with_data(Scope(NO_DATA, self.constants, self.data_name, options=self.options), newdata, "newdata")

    def rows(self, scope: Scope) -> Rows:
        """Return the design on new data, without its incomplete rows."""
        terms = self.design.terms
        variables = dict.fromkeys([*terms.predictors, *terms.offsets, *self.dummy_levels])
        frame = build_frame(Evaluator(scope, self.learned), variables, Selection(offset=self.offset))
        for variable, suffixes in self.design.numbers.items():
            if frame.values[variable].is_coded or frame.values[variable].width != len(suffixes):
                raise LmpyError(
                    f"variable '{column_label(variable)}' has another type or width in newdata than in the fit"
                )
        for factor, levels in self.dummy_levels.items():
            level_codes(factor, frame[factor], levels)
        return Rows.without_response(self.design, frame)

    def matrix(self, scope: Scope) -> pd.DataFrame:
        """The design matrix of new data in memory, with NaN for its incomplete rows."""
        rows = self.rows(scope)
        return pd.DataFrame(rows.frame.on_all_rows(rows.matrix()), scope.index, self.design.names, copy=False)
