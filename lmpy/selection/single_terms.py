"""`drop1` and `add1`, and which terms may come and go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from lmpy.anova_tables.sums import warn_if_perfect
from lmpy.arrays import ieee
from lmpy.errors import LmpyError, listing
from lmpy.fitting.arguments import ready_for
from lmpy.fitting.fit import Fit
from lmpy.formula.terms import Term, Terms, expand, parse_formula, term_label
from lmpy.formula.update import updated
from lmpy.inference.likelihood import selection_criterion
from lmpy.inference.results import AnovaTable, formula_part
from lmpy.linalg.solve import Solution
from lmpy.printing.numbers import MaybeNumber, format_number
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.selection.candidates import Candidate, Trial, Workbench
from lmpy.validation import one_of

PERFECT_FIT = "attempting model selection on an essentially perfect fit is nonsense"
_TESTS = ("none", "Chisq", "F")


@ieee
def drop1(fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    model = Trial.of(fit)
    terms = droppable(fit.terms.terms) if scope is None else scope_terms(fit.terms, scope)
    own = {frozenset(term): term for term in fit.terms.terms}
    if foreign := [term_label(term) for term in terms if frozenset(term) not in own]:
        raise LmpyError(f"scope is not a subset of term labels: the model has no {listing(foreign)}")
    candidates = Workbench(fit).drops(model, [own[frozenset(term)] for term in terms])
    return _single_term_table("Single term deletions", fit, candidates, scale, test, k)


@ieee
def add1(fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    terms = scope_terms(fit.terms, scope)
    fit = able_to_add(fit, terms)
    if hasattr(scope, "formula") or (isinstance(scope, str) and "~" in scope):
        require_within(fit.terms.terms, terms, "upper scope lacks {}, which the model has; start it with '~ . +'")
        terms = addable(fit.terms.terms, terms)
    present = set(map(frozenset, fit.terms.terms))
    if not (terms := [term for term in terms if frozenset(term) not in present]):
        raise LmpyError("no terms in scope for adding to object")
    candidates = Workbench(fit).additions(Trial.of(fit), terms)
    return _single_term_table("Single term additions", fit, candidates, scale, test, k)


def move_columns(rows: int, base: Solution, moves: Sequence[Candidate], scale: float, k: float) -> dict[str, list[Any]]:
    """The model as it is, then after each move."""
    models: list[Solution | Candidate] = [base, *moves]
    return {
        "Df": [None, *(move.df for move in moves)],
        "Sum of Sq": [None, *(move.squares for move in moves)],
        "RSS": [model.rss for model in models],
        "Cp" if scale else "AIC": [selection_criterion(rows, model.rss, model.rank, scale, k) for model in models],
    }


def _single_term_table(
    title: str, fit: Fit, candidates: list[Candidate], scale: float, test: str | None, k: float
) -> AnovaTable:
    test = one_of("test", test or "none", _TESTS)
    warn_if_perfect(fit, PERFECT_FIT)
    rows = fit.survey.rows
    columns = move_columns(rows, candidates[0].base if candidates else fit.solution, candidates, scale, k)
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


def scope_terms(model: Terms, scope: Any) -> list[Term]:
    """A scope is a formula, in which `.` is the model's own right side; or a fit; or term labels."""
    scope = getattr(scope, "formula", scope)
    if isinstance(scope, str) and "~" in scope:
        return list(expand(updated(model.formula, parse_formula(scope, needs_response=False))).terms)
    labels = [scope] if isinstance(scope, str) else scope
    if not isinstance(labels, Iterable) or not all(isinstance(each, str) for each in labels):
        raise LmpyError('a scope is a formula such as "~ . + x", or a list of terms')
    return [term for each in labels for term in expand(parse_formula(f"~ {each}", needs_response=False)).terms]


def able_to_add(fit: Fit, terms: Iterable[Term]) -> Fit:
    return replace(fit, request=ready_for(fit.request, [variable for term in terms for variable in term]))


def require_within(terms: Iterable[Term], others: Iterable[Term], message: str) -> None:
    known = set(map(frozenset, others))
    if outside := [f"'{term_label(term)}'" for term in terms if frozenset(term) not in known]:
        raise LmpyError(message.format(listing(outside)))


def droppable(terms: Sequence[Term]) -> list[Term]:
    """Marginality: a term stays while another contains it."""
    interactions = [set(term) for term in terms if len(term) > 1]
    return [term for term in terms if not any(other > set(term) for other in interactions)]


def addable(model: Sequence[Term], upper: Sequence[Term]) -> list[Term]:
    """Marginality: a term waits until those within it are in the model."""
    present = set(map(frozenset, model))
    absent = {frozenset(term): term for term in upper if frozenset(term) not in present}
    return [term for members, term in absent.items() if len(term) == 1 or not any(other < members for other in absent)]
