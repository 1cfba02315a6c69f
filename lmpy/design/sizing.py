"""Count a design's columns without computing its bases, which may be too large to hold."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from lmpy.data.scope import Scope
from lmpy.data.values import Value, numeric
from lmpy.design.coding import check_width, code_terms
from lmpy.design.frame import Frames, Selection, build_frame, model_frames
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node


class _Sized(Exception):
    """Leaves a function once it has said how wide its basis will be."""

    def __init__(self, stand_in: Value) -> None:
        self.stand_in = stand_in


class _Sizer(Evaluator):
    """Gives one column with the same NAs in place of each basis that is a variable by itself."""

    def __init__(self, scope: Scope, variables: list[Node]) -> None:
        super().__init__(scope)
        self.widths: dict[Node, int] = {}
        self._variables = set(variables)
        self._variable: Node | None = None

    def value(self, node: Node) -> Value:
        self._variable = node if node in self._variables else None
        try:
            return super().value(node)
        except _Sized as sized:
            return sized.stand_in

    def expect_basis(self, node: Node, x: Value, columns: int) -> None:
        if node is self._variable:
            self.widths[node] = columns
            raise _Sized(replace(numeric(np.where(x.missing_rows, np.nan, 0)), per_row=x.per_row))


def check_width_ahead(scope: Scope, terms: Terms, selection: Selection) -> None:
    """Refuse a design with more columns than the limit. Of a Dask frame's factors, it counts only two levels."""
    sizer = _Sizer(scope, terms.predictors)
    frame = build_frame(sizer, terms.variables, selection)
    level_counts = {
        variable: max(2, len(np.unique(frame[variable].data)))
        for variable in terms.predictors
        if frame.values[variable].is_categorical
    }
    widths = {variable: value.width for variable, value in frame.values.items()} | sizer.widths
    check_width(terms, code_terms(terms, level_counts), widths, level_counts)


def sized_frames(scope: Scope, terms: Terms, selection: Selection) -> Frames:
    """The model frames. Too wide a design is refused before a large basis is computed."""
    return model_frames(scope, terms.variables, selection, partial(check_width_ahead, scope, terms, selection))
