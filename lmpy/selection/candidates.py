"""Models with one term more or less, compared through R factors rather than by refitting the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lmpy.anova_tables.sums import without_columns
from lmpy.arrays import Array
from lmpy.data.chunks import total
from lmpy.design.coding import Design, code_terms
from lmpy.design.frame import model_frames
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import Fit
from lmpy.fitting.least_squares import reduce_rows
from lmpy.formula.deparse import label
from lmpy.formula.terms import Term, Terms, expand
from lmpy.formula.tree import Node
from lmpy.formula.update import with_terms
from lmpy.linalg.factor import triangulated
from lmpy.linalg.solve import Solution, column_norms, regress, solve


class Candidate(NamedTuple):
    """A term to add (sign 1) or drop (sign -1): what it accounts for, and the model that it is measured from."""

    sign: int
    term: Term
    df: int
    squares: float
    base: Solution

    @property
    def rss(self) -> float:
        return max(0, self.base.rss - self.sign * self.squares)

    @property
    def rank(self) -> int:
        return self.base.rank + self.sign * self.df


@dataclass(frozen=True)
class Trial:
    """A model as columns of an R factor, the response last."""

    terms: Terms
    factor: Array
    assign: Array
    solution: Solution

    @staticmethod
    def of(fit: Fit) -> Trial:
        return Trial(fit.terms, fit.factor, fit.design.assign, fit.solution)


class Workbench:
    """Holds the R factor of some design, and goes back to the rows only for columns that it lacks."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self._row_counts: dict[frozenset[Node], int] = {}
        self._hold(fit.design, fit.factor)

    def trial(self, terms: Terms) -> Trial:
        factor, assign = self._columns(terms)
        return Trial(terms, factor, assign, regress(factor, np.arange(len(assign)), self.fit.request.tol, self.fit.n))

    def drops(self, model: Trial, terms: Iterable[Term]) -> list[Candidate]:
        numbers = {frozenset(term): i for i, term in enumerate(model.terms.terms, start=1)}
        columns = {term: np.flatnonzero(model.assign == numbers[frozenset(term)]) for term in terms}
        tol = self.fit.request.tol
        return [
            Candidate(-1, term, *without_columns(model.solution, model.factor, own, tol), model.solution)
            for term, own in columns.items()
        ]

    def additions(self, model: Trial, terms: Sequence[Term]) -> list[Candidate]:
        """As in R, the columns are coded as in the model that has all the candidates."""
        union = expand(with_terms(model.terms, [*model.terms.terms, *terms]))
        factor, assign = self._columns(union)
        numbers = {frozenset(term): i for i, term in enumerate(union.terms, start=1)}
        is_new = np.isin(assign, [numbers[frozenset(term)] for term in terms])
        order = np.concatenate([np.flatnonzero(~is_new), np.flatnonzero(is_new), [-1]])
        tol, lengths = self.fit.request.tol, column_norms(factor[:, :-1][:, is_new])
        base = solve(triangulated(factor[:, order]), int((~is_new).sum()), tol, self.fit.n)
        candidates = []
        for term in terms:
            own = np.flatnonzero(assign[is_new] == numbers[frozenset(term)])
            gain = regress(base.remainder, own, tol, self.fit.n - base.rank, lengths[own])
            candidates.append(Candidate(1, term, gain.rank, float(np.square(gain.effects).sum()), base))
        return candidates

    def require_same_rows(self, terms: Terms) -> None:
        """Refuse a model whose variables leave other rows complete."""
        fit, variables = self.fit, frozenset(terms.variables)
        if variables == set(fit.terms.variables) or (variables < set(fit.terms.variables) and not fit.survey.missing):
            return
        if variables not in self._row_counts:
            frames = model_frames(fit.request.scope, terms.variables, fit.request.selection)
            self._row_counts[variables] = total(frames.pieces, len)
        if self._row_counts[variables] != fit.survey.rows:
            changed = listing(sorted(map(label, variables ^ set(fit.terms.variables))))
            raise LmpyError(
                f"number of rows in use has changed: remove missing values? The fit has {fit.survey.rows:,} rows, but "
                f"adding or dropping {changed} leaves {self._row_counts[variables]:,}. Drop the rows with NA in any "
                "candidate variable first, with data.dropna(subset=[...])"
            )

    def _hold(self, design: Design, factor: Array) -> None:
        self._factor, self._factors = factor, design.factors
        self._held = {
            (frozenset(term), frozenset(crossing)): design.columns_of(i)
            for i, (term, crossing) in enumerate(zip(design.terms.terms, design.crossings, strict=True))
        }

    def _columns(self, terms: Terms) -> tuple[Array, Array]:
        def keys() -> list[tuple[frozenset[Node], frozenset[tuple[Node, bool]]]]:
            crossings = code_terms(terms, self._factors)
            return [(frozenset(term), frozenset(each)) for term, each in zip(terms.terms, crossings, strict=True)]

        if not all(key in self._held for key in keys()):
            # The fit's own variables stay in the frame, so that their NAs go on excluding rows.
            widened = replace(terms, variables=tuple(dict.fromkeys(terms.variables + self.fit.terms.variables)))
            self.require_same_rows(widened)
            reduced = reduce_rows(self.fit.request, widened)
            self._hold(reduced.design, reduced.factor)
        groups = [np.arange(int(terms.intercept)), *(self._held[key] for key in keys())]
        assign = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return self._factor[:, np.concatenate([*groups, [-1]])], assign
