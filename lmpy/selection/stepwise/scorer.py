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
    """What is compared between models. The `criterion` is the AIC, or Mallows' Cp."""

    rank: int
    #: For least squares, the residual sum of squares.
    deviance: float
    criterion: float


class Move(NamedTuple):
    """Adding (sign 1) or dropping (sign -1) one term. `change` is the deviance that the term accounts for."""

    sign: int
    term: Term
    df: int
    change: float
    before: Score
    after: Score


def term_numbers(terms: Terms) -> dict[frozenset[Node], int]:
    """Number the terms from 1, as `assign` does. The keys are sets, since a:b and b:a are the same term."""
    return {frozenset(term): number for number, term in enumerate(terms.terms, start=1)}


class Scorer(ABC):
    """Holds a current model, at first the fit's own, and scores the models that differ from it by one term.

    `scale` is a known variance or dispersion, or zero if it is unknown. `k` is the AIC's penalty for a parameter.
    """

    def __init__(self, fit: Fit, scale: float, k: float) -> None:
        self.fit = fit
        self.scale = scale
        self.k = k
        self.terms = fit.terms
        self._row_counts: dict[frozenset[Node], int] = {}

    @abstractmethod
    def check(self, stepping: bool) -> None:
        """Refuse, or warn of, a fit that is unsuited to selection.

        `stepping` is true for `step`, which needs an AIC.
        """

    @abstractmethod
    def score(self) -> Score:
        """Score the current model, with the criterion that `extract_aic` gives."""

    @abstractmethod
    def drops(self, terms: Sequence[Term]) -> list[Move]: ...

    @abstractmethod
    def additions(self, terms: Sequence[Term]) -> list[Move]: ...

    @abstractmethod
    def columns(self, moves: Sequence[Move]) -> dict[str, Numbers]:
        """Return R's table, with a row for the current model and one for each move.

        The criterion is the last column.
        """

    @abstractmethod
    def tests(self, moves: Sequence[Move], test: str) -> dict[str, Numbers]:
        """The columns that a `test` adds to that table."""

    def move_to(self, terms: Terms) -> None:
        """Make the model of these terms the current one."""
        self.require_same_rows(terms)
        self.terms = terms

    def current_fit(self) -> Fit:
        """Return the current model as a fit."""
        fit = self.fit
        return fit if self.terms is fit.terms else fit.refit(replace(fit.request, formula=self.terms.formula))

    def with_own_variables(self, terms: Terms) -> Terms:
        """Add the fit's own variables to the frame of these terms, so that their NAs go on excluding rows."""
        widened = replace(terms, variables=tuple(dict.fromkeys(terms.variables + self.fit.terms.variables)))
        self.require_same_rows(widened)
        return widened

    def require_same_rows(self, terms: Terms) -> None:
        """Refuse a model that would use other rows than the fit, because of NAs in the variables that differ."""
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
