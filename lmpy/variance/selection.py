"""`drop1`, `add1` and `step`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from lmpy.errors import LmpyError, ieee, listing, one_of, whole_number
from lmpy.fit import Fit, fit_model
from lmpy.formula.terms import DOT, Formula, Term, Terms, expand, parse_formula, term_label
from lmpy.formula.tree import Chain
from lmpy.formula.update import term_node, updated
from lmpy.inference.likelihood import selection_criterion
from lmpy.inference.results import AnovaTable, formula_part
from lmpy.linalg.solve import Solution
from lmpy.printing.numbers import MaybeNumber, format_number, format_rounded
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.text import render_text
from lmpy.variance.candidates import Candidate, Trial, Workbench
from lmpy.variance.sums import warn_if_perfect

_SYMBOLS = {1: "+", -1: "-"}
_TESTS = ("none", "Chisq", "F")


@ieee
def drop1(fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    model = Trial(fit.terms, fit.factor, fit.design.assign, fit.solution)
    terms = _droppable(fit.terms.terms) if scope is None else _scope_terms(fit.terms, scope)
    own = {frozenset(term): term for term in fit.terms.terms}
    if foreign := [term_label(term) for term in terms if frozenset(term) not in own]:
        raise LmpyError(f"scope is not a subset of term labels: the model has no {listing(foreign)}")
    candidates = Workbench(fit).drops(model, [own[frozenset(term)] for term in terms])
    return _single_term_table("Single term deletions", fit, candidates, scale, test, k)


@ieee
def add1(fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    terms = _scope_terms(fit.terms, scope)
    if isinstance(scope, str) and "~" in scope:
        _require_within(fit.terms.terms, terms, "upper scope lacks {}, which the model has; start it with '~ . +'")
        terms = _addable(fit.terms.terms, terms)
    present = set(map(frozenset, fit.terms.terms))
    if not (terms := [term for term in terms if frozenset(term) not in present]):
        raise LmpyError("no terms in scope for adding to object")
    candidates = Workbench(fit).additions(Trial(fit.terms, fit.factor, fit.design.assign, fit.solution), terms)
    return _single_term_table("Single term additions", fit, candidates, scale, test, k)


@ieee
def step(
    fit: Fit, scope: Any, scale: float, direction: str | None, trace: bool, steps: int, k: float
) -> tuple[Fit, list[Part]]:
    """The chosen fit, and the trace of the search."""
    way = one_of("direction", direction or ("backward" if scope is None else "both"), ("both", "backward", "forward"))
    lower, upper = _bounds(fit.terms, scope)
    if not fit.residual_norm and not scale:
        raise LmpyError("AIC is -infinity for this model, so 'step' cannot proceed")
    warn_if_perfect(fit, "attempting model selection on an essentially perfect fit is nonsense")
    bench, rows = Workbench(fit), fit.survey.rows
    model = Trial(fit.terms, fit.factor, fit.design.assign, fit.solution)

    history: list[Part] = []

    def show(*parts: Part) -> None:
        history.extend(parts)
        if trace:
            print(render_text(parts), flush=True)

    def announce(*opening: str) -> float:
        value = selection_criterion(rows, model.solution.rss, rows - fit.n + model.solution.rank, scale, k)
        show(Line(*opening, "  AIC=", *format_rounded([value], 2)), formula_part(model.terms.formula), BLANK)
        return value

    criterion = announce("Start:")
    for _ in range(whole_number("steps", steps, 0)):
        fixed = set(map(frozenset, lower))
        free = [term for term in model.terms.terms if frozenset(term) not in fixed]
        moves = bench.drops(model, _droppable(free) if way != "forward" else [])
        idle = [move for move in moves if move.df == 0]
        if not idle and way != "backward" and upper is not None and (addable := _addable(model.terms.terms, upper)):
            moves += bench.additions(model, addable)
        if not moves:
            break
        move = idle[-1] if idle else None
        if move is None:
            move, table = _best_move(rows, moves[0].base, [each for each in moves if each.df], scale, k)
            show(*table._layout())
        if move is None:
            break
        change = Formula(None, Chain((_SYMBOLS[move.sign],), (DOT, term_node(move.term))))
        terms = expand(updated(model.terms.formula, change))
        bench.require_same_rows(terms)
        model, former = bench.trial(terms), criterion
        criterion = announce("\nStep:")
        if criterion >= former + 1e-7:
            break
    request = replace(fit.request, formula=model.terms.formula)
    final = fit if model.terms is fit.terms else fit_model(request)[0]
    return replace(final, request=request, variance_model=fit.variance_model), history


def _columns(rows: int, base: Solution, moves: Sequence[Candidate], scale: float, k: float) -> dict[str, list[Any]]:
    """The model as it is, then after each move."""
    models: list[Solution | Candidate] = [base, *moves]
    return {
        "Df": [None, *(move.df for move in moves)],
        "Sum of Sq": [None, *(move.squares for move in moves)],
        "RSS": [model.rss for model in models],
        "Cp" if scale else "AIC": [selection_criterion(rows, model.rss, model.rank, scale, k) for model in models],
    }


def _best_move(
    rows: int, base: Solution, moves: list[Candidate], scale: float, k: float
) -> tuple[Candidate | None, AnovaTable]:
    columns = _columns(rows, base, moves, scale, k)
    labels = ["<none>", *(f"{_SYMBOLS[move.sign]} {term_label(move.term)}" for move in moves)]
    # Rounding keeps noise from choosing between terms that tie.
    order = np.argsort(np.round(columns["Cp" if scale else "AIC"], 9), kind="stable")
    ordered = {name: [values[i] for i in order] for name, values in columns.items()}
    return [None, *moves][order[0]], AnovaTable([], [labels[i] for i in order], ordered)


def _single_term_table(
    title: str, fit: Fit, candidates: list[Candidate], scale: float, test: str | None, k: float
) -> AnovaTable:
    test = one_of("test", test or "none", _TESTS)
    warn_if_perfect(fit, "attempting model selection on an essentially perfect fit is nonsense")
    rows = fit.survey.rows
    columns = _columns(rows, candidates[0].base if candidates else fit.solution, candidates, scale, k)
    statistics: list[MaybeNumber] = [None]
    p_values: list[MaybeNumber] = [None]
    for each in candidates:
        least_rss, df_residual = np.float64(min(each.rss, each.base.rss)), fit.df_residual - each.df * (each.sign > 0)
        f = np.float64(each.squares) / each.df / (least_rss / df_residual)
        chisq = each.squares / scale if scale else rows * np.log1p(each.squares / least_rss)
        statistics.append(f if each.df else None)
        p_value = special.fdtrc(each.df, df_residual, f) if test == "F" else special.chdtrc(each.df, chisq)
        p_values.append(p_value if each.df else None)
    columns |= (
        {"F value": statistics, "Pr(>F)": p_values}
        if test == "F"
        else {"Pr(>Chi)": p_values}
        if test == "Chisq"
        else {}
    )
    heading: list[Part] = [Heading(title), BLANK, Line("Model:"), formula_part(fit.terms.formula)]
    heading += [BLANK, Line("scale:  ", format_number(scale), " "), BLANK] if scale else []
    return AnovaTable(heading, ["<none>", *(term_label(each.term) for each in candidates)], columns)


def _scope_terms(model: Terms, scope: Any) -> list[Term]:
    """A scope is a formula, in which `.` is the model's own right side; or term labels."""
    if isinstance(scope, str) and "~" in scope:
        return list(expand(updated(model.formula, parse_formula(scope, needs_response=False))).terms)
    labels = [scope] if isinstance(scope, str) else scope
    if not isinstance(labels, Iterable) or not all(isinstance(each, str) for each in labels):
        raise LmpyError('a scope is a formula such as "~ . + x", or a list of terms')
    return [term for each in labels for term in expand(parse_formula(f"~ {each}", needs_response=False)).terms]


def _bounds(model: Terms, scope: Any) -> tuple[list[Term], list[Term] | None]:
    if scope is None:
        return [], list(model.terms)
    given = scope if isinstance(scope, Mapping) else {"upper": scope}
    if not set(given) <= {"lower", "upper"}:
        raise LmpyError("a scope is one formula, or a dict with 'lower' and 'upper' formulas")
    lower = _scope_terms(model, given.get("lower", []))
    upper = _scope_terms(model, given["upper"]) if "upper" in given else None
    _require_within(lower, model.terms, "lower scope has term {} not included in model")
    if upper is not None:
        _require_within(model.terms, upper, "upper scope lacks {}, which the model has; start it with '~ . +'")
    return lower, upper


def _require_within(terms: Iterable[Term], others: Iterable[Term], message: str) -> None:
    known = set(map(frozenset, others))
    if outside := [f"'{term_label(term)}'" for term in terms if frozenset(term) not in known]:
        raise LmpyError(message.format(listing(outside)))


def _droppable(terms: Sequence[Term]) -> list[Term]:
    """Marginality: a term stays while another contains it."""
    interactions = [set(term) for term in terms if len(term) > 1]
    return [term for term in terms if not any(other > set(term) for other in interactions)]


def _addable(model: Sequence[Term], upper: Sequence[Term]) -> list[Term]:
    """Marginality: a term waits until those within it are in the model."""
    present = set(map(frozenset, model))
    absent = {frozenset(term): term for term in upper if frozenset(term) not in present}
    return [term for members, term in absent.items() if len(term) == 1 or not any(other < members for other in absent)]
