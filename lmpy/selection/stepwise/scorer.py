"""What `drop1`, `add1` and `step` ask of a kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lmpy.data.chunks import total
from lmpy.design.frame import model_frames
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import label
from lmpy.formula.terms import Term, Terms
from lmpy.formula.tree import Node
from lmpy.printing.tables import Numbers


class Score(NamedTuple):
    rank: int
    #: For least squares, the residual sum of squares.
    deviance: float
    criterion: float


class Move(NamedTuple):
    """A term to add (sign 1) or drop (sign -1), and the deviance that it accounts for."""

    sign: int
    term: Term
    df: int
    change: float
    before: Score
    after: Score


class Scorer(ABC):
    """Stands at one model, at first the fit's own, and scores the models that are one term away."""

    def __init__(self, fit: Fit, scale: float, k: float) -> None:
        self.fit = fit
        self.scale = scale
        self.k = k
        self.terms = fit.terms
        self._row_counts: dict[frozenset[Node], int] = {}

    @abstractmethod
    def check(self, stepping: bool) -> None:
        """Refuse, or warn of, a fit whose terms cannot be chosen in this way."""

    @abstractmethod
    def score(self) -> Score:
        """Of the present model, with the criterion that `extract_aic` gives."""

    @abstractmethod
    def drops(self, terms: Sequence[Term]) -> list[Move]: ...

    @abstractmethod
    def additions(self, terms: Sequence[Term]) -> list[Move]: ...

    @abstractmethod
    def columns(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        """R's table: the model as it is, then after each move. The criterion is its last column."""

    @abstractmethod
    def tests(self, moves: Sequence[Move], test: str) -> dict[str, Numbers]:
        """The columns that a `test` adds to that table."""

    def move_to(self, terms: Terms) -> None:
        self.require_same_rows(terms)
        self.terms = terms

    def arrived(self) -> Fit:
        """The present model as a fit."""
        fit = self.fit
        return fit if self.terms is fit.terms else fit.refit(replace(fit.request, formula=self.terms.formula))

    def require_same_rows(self, terms: Terms) -> None:
        """Refuse a model whose variables leave other rows complete."""
        fit = self.fit
        variables = frozenset(terms.variables)
        if variables == set(fit.terms.variables) or (variables < set(fit.terms.variables) and not fit.counts.missing):
            return
        if variables not in self._row_counts:
            fit.rows("adding or dropping this term")
            frames = model_frames(fit.request.scope, terms.variables, fit.request.selection)
            self._row_counts[variables] = total(frames.pieces, len)
        if self._row_counts[variables] != fit.counts.rows:
            changed = listing(sorted(map(label, variables ^ set(fit.terms.variables))))
            raise LmpyError(
                f"number of rows in use has changed: remove missing values? The fit has {fit.counts.rows:,} rows, but "
                f"adding or dropping {changed} leaves {self._row_counts[variables]:,}. Drop the rows with NA in any "
                "candidate variable first, with data.dropna(subset=[...])"
            )
