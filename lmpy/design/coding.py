"""The columns of the design matrix: which ones the terms make, what R calls them, and whether they are too many."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.contrasts import Contrast
from lmpy.data.labels import check_text
from lmpy.data.scope import Scope
from lmpy.data.values import Value, numeric
from lmpy.design.arrangement import Arrangement, Subterm, arranged, cheapest_cell_factors
from lmpy.design.frame import Frame, Frames, Selection, frame_of, frames_like, load_variables
from lmpy.design.survey import Survey
from lmpy.design.variables import Codings, Factor, TermVariable, factor_of, number_suffixes
from lmpy.errors import LmpyError, listing, warn
from lmpy.expressions.deferred import Basis
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.deparse import column_label, label
from lmpy.formula.terms import Term, Terms
from lmpy.formula.tree import Node
from lmpy.settings import current

INTERCEPT = "(Intercept)"


#: A term's factors, each with whether it gets contrasts rather than an indicator for every level.
Crossing = tuple[tuple[Node, bool], ...]


@dataclass(frozen=True, eq=False)
class Design:
    """A description of the design matrix's columns. It holds no rows."""

    terms: Terms
    factors: dict[Node, Factor]
    #: For each numeric variable, the suffix of each of its columns' names, such as "1" and "2" for `poly(x, 2)`.
    numbers: dict[Node, tuple[str, ...]]
    names: list[str]
    #: The term of each column, from 1; 0 for the intercept.
    assign: Array
    crossings: list[Crossing]
    #: The variables of each term that makes columns. The intercept comes first, with none.
    parts: list[Subterm]
    _arrangements: dict[tuple[Node, ...], Arrangement] = field(default_factory=dict)

    def columns_of(self, term: int) -> Array:
        """The columns of `terms.terms[term]`."""
        return np.flatnonzero(self.assign == term + 1)

    @cached_property
    def has_factor(self) -> Array:
        """Whether each column's term has a factor."""
        return np.array([False, *map(bool, self.crossings)])[self.assign]

    @cached_property
    def lone_numbers(self) -> dict[Node, slice]:
        """The columns of each numeric variable that is a term by itself, and interacts with no factor."""
        codings = Codings(self.factors, self.numbers)
        places = {}
        start = 0
        factor_terms = [term for term in self.parts if any(part.variable in self.factors for part in term)]
        with_factors = {part.variable for term in factor_terms for part in term}
        for term in self.parts:
            width = codings.width(term)
            if len(term) == 1 and term[0].variable not in with_factors:
                places[term[0].variable] = slice(start, start + width)
            start += width
        return places

    def arrangement(self, rows: int) -> Arrangement:
        """Return the fastest way to store this many rows in blocks."""
        codings = Codings(self.factors, self.numbers)
        cell_factors = cheapest_cell_factors(codings, self.parts, len(self.names), rows) if self.factors else ()
        if cell_factors not in self._arrangements:
            self._arrangements[cell_factors] = arranged(codings, self.parts, cell_factors)
        return self._arrangements[cell_factors]


def make_design(terms: Terms, template: Frame, survey: Survey, contrasts: Mapping[str, Contrast]) -> Design:
    """Code the factors by the levels that the survey found, and lay out the columns."""
    values = template.values
    level_counts = {}
    widths = {}
    for variable in terms.predictors:
        if values[variable].is_categorical:
            check_text(variable, values[variable], counts := survey.labels.get(variable, {}))
            level_counts[variable] = len(counts) or 2
        else:
            widths[variable] = values[variable].width
    sizes = dict.fromkeys(terms.variables, 1) | widths | level_counts
    at_most = 1 + sum([math.prod(map(sizes.__getitem__, term)) for term in terms.terms])
    if at_most > current().max_columns:
        all_widths = {variable: value.width for variable, value in values.items()}
        check_width(terms, code_terms(terms, level_counts), all_widths, level_counts)
    factors = {each: factor_of(each, values[each], survey.labels.get(each, {}), contrasts) for each in level_counts}
    numbers = {each: number_suffixes(values[each]) for each in widths}
    if (terms.formula.response,) in terms.terms:
        warn(f"the response appeared on the right-hand side and was dropped: '{label(terms.variables[0])}'")
    return laid_out(terms, factors, numbers)


def laid_out(terms: Terms, factors: dict[Node, Factor], numbers: dict[Node, tuple[str, ...]]) -> Design:
    """Return the design that these terms make of variables with these levels and widths."""
    crossings = code_terms(terms, factors)
    codings = Codings(factors, numbers)
    parts: dict[int, Subterm] = {0: ()} if terms.intercept else {}
    for number, (term, crossing) in enumerate(zip(terms.terms, crossings, strict=True), start=1):
        if term != (terms.formula.response,):
            parts[number] = tuple(TermVariable(variable, (variable, True) in crossing) for variable in term)
    names = [_column_names(codings, term) for term in parts.values()]
    assign = np.repeat(np.array(list(parts), int), list(map(len, names)))
    return Design(terms, factors, numbers, list(itertools.chain(*names)), assign, crossings, list(parts.values()))


def _column_names(codings: Codings, term: Subterm) -> list[str]:
    """Name a term's columns as R does, with the first variable changing fastest."""
    if not term:
        return [INTERCEPT]
    backwards = [[label(part.variable) + suffix for suffix in codings.suffixes(part)] for part in reversed(term)]
    return [":".join(reversed(names)) for names in itertools.product(*backwards)]


def code_terms(terms: Terms, categorical: Mapping[Node, object]) -> list[Crossing]:
    """Decide which factors of each term get contrasts, and which get an indicator for every level.

    By R's rule, a factor gets contrasts if the rest of its term is empty or lies within an earlier term. Without an
    intercept, the first factor gets indicators.
    """
    crossings: list[Crossing] = []
    earlier: dict[frozenset[Node], None] = {frozenset(): None}
    needs_indicators = not terms.intercept
    for term in terms.terms:
        crossing = []
        for variable in term:
            if variable in categorical and term != (terms.formula.response,):
                rest = frozenset(term) - {variable}
                covered = rest in earlier or any(rest <= other for other in earlier)
                crossing.append((variable, covered and not needs_indicators))
                needs_indicators = False
        crossings.append(tuple(crossing))
        earlier[frozenset(term)] = None
    return crossings


def check_width(
    terms: Terms, crossings: list[Crossing], column_counts: Mapping[Node, int], level_counts: dict[Node, int]
) -> None:
    """Refuse a design with more columns than the limit."""

    def width(term: Term, crossing: Crossing) -> int:
        numeric = math.prod(column_counts[each] for each in term if each not in level_counts)
        return numeric * math.prod(level_counts[each] - contrasted for each, contrasted in crossing)

    widths = [width(term, crossing) for term, crossing in zip(terms.terms, crossings, strict=True)]
    most = current().max_columns
    if sum(widths) + terms.intercept > most:
        widest = terms.terms[widths.index(max(widths))]
        causes = [
            f"'{column_label(each)}' has {level_counts[each]:,} levels"
            if each in level_counts
            else f"'{column_label(each)}' has {column_counts[each]:,} columns"
            for each in widest
            if each in level_counts or column_counts[each] > 1
        ]
        remedy = "Leave out an ID column" if level_counts.keys() & set(widest) else "Make the model smaller"
        raise LmpyError(
            f"the model would have {sum(widths) + terms.intercept:,} columns, and the limit is {most:,}: "
            f"{listing(causes) or f'it has {len(widths):,} terms'}. "
            f"{remedy}, or raise the limit with options(max_columns=...)"
        )


# A basis, such as that of `poly` or `bs`, is large from this many columns.
_LARGE_WIDTH = 100
# Or from this many entries.
_LARGE_SIZE = 10_000_000


@ieee
def sized_frames(scope: Scope, terms: Terms, selection: Selection) -> Frames:
    """Build the model frames. A design that is too wide is refused before any large basis is computed."""
    evaluator = Evaluator(scope)
    drafts = {node: evaluator.draft(node) for node in load_variables(evaluator, terms.variables, selection)}
    if any(map(_is_large, drafts.values())):
        _check_drafts(evaluator, terms, selection, drafts)
    values = {node: evaluator.value(node) if isinstance(each, Basis) else each for node, each in drafts.items()}
    return frames_like(frame_of(evaluator, values, selection), evaluator, terms.variables)


def _is_large(draft: Value | Basis) -> bool:
    return isinstance(draft, Basis) and (draft.width >= _LARGE_WIDTH or len(draft) * draft.width >= _LARGE_SIZE)


def _check_drafts(evaluator: Evaluator, terms: Terms, selection: Selection, drafts: dict[Node, Value | Basis]) -> None:
    """Check the design's width while its bases are not yet computed. A Dask frame's factors count as two levels."""
    frame = frame_of(evaluator, {node: _stand_in(draft) for node, draft in drafts.items()}, selection)
    level_counts = {
        variable: max(2, len(np.unique(frame[variable].data)))
        for variable in terms.predictors
        if frame.values[variable].is_categorical
    }
    widths = {variable: draft.width for variable, draft in drafts.items()}
    check_width(terms, code_terms(terms, level_counts), widths, level_counts)


def _stand_in(draft: Value | Basis) -> Value:
    """Replace a basis that is not yet computed by one column with the same NAs."""
    if isinstance(draft, Value):
        return draft
    return numeric(np.where(draft.source.missing_rows, np.nan, 0)).with_per_row(draft.source.per_row)
