"""Count a design's columns before its bases are computed, as they may be too large to hold."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import ieee
from lmpy.data.scope import Scope
from lmpy.data.values import Value, numeric
from lmpy.design.coding import check_width, code_terms
from lmpy.design.frame import Frames, Selection, announced, frame_of, frames_like
from lmpy.expressions.deferred import Basis
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Node

# A basis is large from this many columns or cells.
_LARGE_WIDTH, _LARGE_SIZE = 100, 10_000_000


@ieee
def sized_frames(scope: Scope, terms: Terms, selection: Selection) -> Frames:
    """The model frames. Too wide a design is refused before a large basis is computed."""
    evaluator = Evaluator(scope)
    drafts = {node: evaluator.draft(node) for node in announced(evaluator, terms.variables, selection)}
    if any(map(_is_large, drafts.values())):
        _check_width(evaluator, terms, selection, drafts)
    values = {node: evaluator.value(node) if isinstance(each, Basis) else each for node, each in drafts.items()}
    return frames_like(frame_of(evaluator, values, selection), evaluator, terms.variables)


def _is_large(draft: Value | Basis) -> bool:
    return isinstance(draft, Basis) and (draft.width >= _LARGE_WIDTH or len(draft) * draft.width >= _LARGE_SIZE)


def _check_width(evaluator: Evaluator, terms: Terms, selection: Selection, drafts: dict[Node, Value | Basis]) -> None:
    """Of a Dask frame's factors, this counts only two levels."""
    frame = frame_of(evaluator, {node: _stand_in(draft) for node, draft in drafts.items()}, selection)
    level_counts = {
        variable: max(2, len(np.unique(frame[variable].data)))
        for variable in terms.predictors
        if frame.values[variable].is_categorical
    }
    widths = {variable: draft.width for variable, draft in drafts.items()}
    check_width(terms, code_terms(terms, level_counts), widths, level_counts)


def _stand_in(draft: Value | Basis) -> Value:
    """For a basis, one column with the same NAs."""
    if isinstance(draft, Value):
        return draft
    return numeric(np.where(draft.source.missing_rows, np.nan, 0)).with_per_row(draft.source.per_row)
