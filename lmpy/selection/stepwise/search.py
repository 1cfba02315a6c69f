"""R's `step`: add or drop one term at a time, for as long as the AIC falls."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Choice, Fit
from lmpy.formula.terms import DOT, Formula, Term, Terms, expand, term_label
from lmpy.formula.tree import Chain
from lmpy.formula.update import term_node, updated
from lmpy.inference.results import AnovaTable, formula_part
from lmpy.printing.numbers import format_rounded
from lmpy.printing.parts import BLANK, Line, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import reordered
from lmpy.selection.stepwise.scorer import Move, Scorer
from lmpy.selection.stepwise.single_terms import (
    addable,
    droppable,
    require_within,
    scope_terms,
    with_candidates,
)
from lmpy.validation import one_of, true_or_false, whole_number

_SYMBOLS = {1: "+", -1: "-"}


@dataclass(frozen=True, repr=False, eq=False)
class VisitedModel(Result):
    """A model that the search reached, and the move that led to it. The first model's move is empty."""

    move: str
    formula: Formula
    df_residual: int
    deviance: float
    criterion: float

    def _layout(self) -> list[Part]:
        opening = Line("Step:" if self.move else "Start:", "  AIC=", *format_rounded([self.criterion], 2))
        return [*[BLANK] * bool(self.move), opening, formula_part(self.formula), BLANK]


@dataclass(frozen=True, repr=False, eq=False)
class Search(Result):
    """The models that a search visited and the tables between them, as its trace shows them."""

    entries: list[Result]

    def to_frame(self) -> pd.DataFrame:
        models = [each for each in self.entries if isinstance(each, VisitedModel)]
        rows = [(each.move, each.df_residual, each.deviance, each.criterion) for each in models]
        table = pd.DataFrame(rows, columns=["Step", "Resid. Df", "Resid. Dev", "AIC"])
        table.insert(1, "Df", table["Resid. Df"].diff())
        table.insert(2, "Deviance", table["Resid. Dev"].diff().abs())
        return table

    def _layout(self) -> list[Part]:
        return [part for entry in self.entries for part in entry._layout()]


@ieee
def step(
    scorer_of: type[Scorer],
    fit: Fit,
    scope: Any,
    scale: float,
    direction: str | None,
    trace: bool,
    steps: int,
    k: float,
) -> tuple[Fit, Search]:
    default = "backward" if scope is None else "both"
    trace = true_or_false("trace", trace)
    chosen_direction = one_of("direction", default if direction is None else direction, ("both", "backward", "forward"))
    fit.rows("step")
    lower, upper = _lower_and_upper(fit.terms, scope)
    fit = with_candidates(fit, upper)
    fixed = set(map(frozenset, lower))
    scorer = scorer_of(fit, scale, k)
    search = Search([])
    scorer.check(stepping=True)

    def show(entry: Result) -> None:
        search.entries.append(entry)
        if trace:
            print(entry, flush=True)

    def record_model(move: str) -> float:
        score = scorer.score()
        show(VisitedModel(move, scorer.terms.formula, fit.n - score.rank, score.deviance, score.criterion))
        return score.criterion

    criterion = record_model("")
    for _ in range(whole_number("steps", steps, 0)):
        free = [term for term in scorer.terms.terms if frozenset(term) not in fixed]
        moves = scorer.drops(droppable(free) if chosen_direction != "forward" else [])
        # As in R, a term that is wholly aliased is dropped first, without a table.
        move = next((each for each in reversed(moves) if each.df == 0), None)
        if move is None and chosen_direction != "backward" and (absent := addable(scorer.terms.terms, upper)):
            moves += scorer.additions(absent)
        if move is None and moves:
            move, table = _best_move(scorer, [each for each in moves if each.df])
            show(table)
        if move is None:
            break
        change = Formula(None, Chain((_SYMBOLS[move.sign],), (DOT, term_node(move.term))))
        scorer.move_to(expand(updated(scorer.terms.formula, change)))
        former = criterion
        criterion = record_model(_label(move))
        if criterion >= former + 1e-7:
            break
    final = scorer.current_fit()
    request = replace(final.request, formula=scorer.terms.formula)
    search_again = partial(_search_again, scorer_of, copy.deepcopy(scope), scale, chosen_direction, steps, k)
    choice = Choice.after(fit, search_again, (variable for term in upper for variable in term))
    return replace(final, request=request, choice=choice), search


def _search_again(
    scorer_of: type[Scorer], scope: Any, scale: float, direction: str, steps: int, k: float, fit: Fit
) -> Fit:
    """Repeat a search silently on another fit, as cross-validation does in each fold."""
    chosen, _ = step(scorer_of, fit, scope, scale, direction, False, steps, k)
    return chosen


def _label(move: Move) -> str:
    return f"{_SYMBOLS[move.sign]} {term_label(move.term)}"


def _best_move(scorer: Scorer, moves: list[Move]) -> tuple[Move | None, AnovaTable]:
    """Return the move with the least criterion, or None if staying is best; and the sorted table."""
    columns = scorer.columns(moves)
    labels = ["<none>", *map(_label, moves)]
    # Rounding keeps noise from choosing between terms that tie.
    order = np.argsort(np.array(list(columns.values())[-1], float).round(9), kind="stable")
    ordered = {name: reordered(values, order) for name, values in columns.items()}
    return [None, *moves][order[0]], AnovaTable([], [labels[i] for i in order], ordered)


def _lower_and_upper(model: Terms, scope: Any) -> tuple[list[Term], list[Term]]:
    if scope is None:
        return [], list(model.terms)
    given = scope if isinstance(scope, Mapping) else {"upper": scope}
    if not set(given) <= {"lower", "upper"}:
        raise LmpyError("a scope is one formula, or a dict with 'lower' and 'upper' formulas")
    lower = scope_terms(model, given.get("lower", []))
    upper = scope_terms(model, given["upper"]) if "upper" in given else []
    require_within(lower, model.terms, "lower scope has term {} not included in model")
    if "upper" in given:
        require_within(model.terms, upper, "upper scope lacks {}, which the model has; start it with '~ . +'")
    return lower, upper
