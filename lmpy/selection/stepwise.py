"""`step`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.anova_tables.sums import warn_if_perfect
from lmpy.arrays import ieee
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.least_squares import fit_model
from lmpy.formula.terms import DOT, Formula, Term, Terms, expand, term_label
from lmpy.formula.tree import Chain
from lmpy.formula.update import term_node, updated
from lmpy.inference.likelihood import selection_criterion
from lmpy.inference.results import AnovaTable, formula_part
from lmpy.linalg.solve import Solution
from lmpy.printing.numbers import format_rounded
from lmpy.printing.parts import BLANK, Line, Part
from lmpy.printing.result import Result
from lmpy.selection.candidates import Candidate, Trial, Workbench
from lmpy.selection.single_terms import (
    PERFECT_FIT,
    able_to_add,
    addable,
    droppable,
    move_columns,
    require_within,
    scope_terms,
)
from lmpy.validation import one_of, whole_number

_SYMBOLS = {1: "+", -1: "-"}


@dataclass(frozen=True, repr=False, eq=False)
class Stage(Result):
    """A model that the search came to, and by which move."""

    move: str
    formula: Formula
    df_residual: int
    rss: float
    criterion: float

    def _layout(self) -> list[Part]:
        opening = Line("Step:" if self.move else "Start:", "  AIC=", *format_rounded([self.criterion], 2))
        return [*[BLANK] * bool(self.move), opening, formula_part(self.formula), BLANK]


@dataclass(frozen=True, repr=False, eq=False)
class Search(Result):
    """The stages of a search and the tables between them, as its trace shows them."""

    entries: list[Result]

    def to_frame(self) -> pd.DataFrame:
        stages = [each for each in self.entries if isinstance(each, Stage)]
        rows = [(each.move, each.df_residual, each.rss, each.criterion) for each in stages]
        table = pd.DataFrame(rows, columns=["Step", "Resid. Df", "Resid. Dev", "AIC"])
        table.insert(1, "Df", table["Resid. Df"].diff())
        table.insert(2, "Deviance", table["Resid. Dev"].diff().abs())
        return table

    def _layout(self) -> list[Part]:
        return [part for entry in self.entries for part in entry._layout()]


@ieee
def step(
    fit: Fit, scope: Any, scale: float, direction: str | None, trace: bool, steps: int, k: float
) -> tuple[Fit, Search]:
    way = one_of("direction", direction or ("backward" if scope is None else "both"), ("both", "backward", "forward"))
    lower, upper = _bounds(fit.terms, scope)
    if not fit.residual_norm and not scale:
        raise LmpyError("AIC is -infinity for this model, so 'step' cannot proceed")
    warn_if_perfect(fit, PERFECT_FIT)
    fit, rows, fixed = able_to_add(fit, upper), fit.survey.rows, set(map(frozenset, lower))
    bench, model, search = Workbench(fit), Trial.of(fit), Search([])

    def show(entry: Result) -> None:
        search.entries.append(entry)
        if trace:
            print(entry, flush=True)

    def arrive(move: str) -> float:
        rank, rss = model.solution.rank, model.solution.rss
        value = selection_criterion(rows, rss, rows - fit.n + rank, scale, k)
        show(Stage(move, model.terms.formula, fit.n - rank, rss, value))
        return value

    criterion = arrive("")
    for _ in range(whole_number("steps", steps, 0)):
        free = [term for term in model.terms.terms if frozenset(term) not in fixed]
        moves = bench.drops(model, droppable(free) if way != "forward" else [])
        # A term that adds no column goes first, without a table.
        move = next((each for each in reversed(moves) if each.df == 0), None)
        if move is None and way != "backward" and (absent := addable(model.terms.terms, upper)):
            moves += bench.additions(model, absent)
        if move is None and moves:
            move, table = _best_move(rows, moves[0].base, [each for each in moves if each.df], scale, k)
            show(table)
        if move is None:
            break
        terms = expand(
            updated(model.terms.formula, Formula(None, Chain((_SYMBOLS[move.sign],), (DOT, term_node(move.term)))))
        )
        bench.require_same_rows(terms)
        model, former = bench.trial(terms), criterion
        criterion = arrive(_label(move))
        if criterion >= former + 1e-7:
            break
    request = replace(fit.request, formula=model.terms.formula)
    final = fit if model.terms is fit.terms else fit_model(request)[0]
    return replace(final, request=request, variance_model=fit.variance_model), search


def _label(move: Candidate) -> str:
    return f"{_SYMBOLS[move.sign]} {term_label(move.term)}"


def _best_move(
    rows: int, base: Solution, moves: list[Candidate], scale: float, k: float
) -> tuple[Candidate | None, AnovaTable]:
    columns = move_columns(rows, base, moves, scale, k)
    labels = ["<none>", *map(_label, moves)]
    # Rounding keeps noise from choosing between terms that tie.
    order = np.argsort(np.round(columns["Cp" if scale else "AIC"], 9), kind="stable")
    ordered = {name: [values[i] for i in order] for name, values in columns.items()}
    return [None, *moves][order[0]], AnovaTable([], [labels[i] for i in order], ordered)


def _bounds(model: Terms, scope: Any) -> tuple[list[Term], list[Term]]:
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
