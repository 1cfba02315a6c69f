"""`drop1` and `add1`, and which terms may come and go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lmpy.arrays import ieee
from lmpy.errors import LmpyError, listing
from lmpy.fitting.arguments import with_names_from
from lmpy.fitting.fit import Fit
from lmpy.formula.terms import Term, Terms, expand, parse_formula, term_label
from lmpy.formula.update import updated
from lmpy.inference.results import AnovaTable, formula_part
from lmpy.printing.numbers import format_number
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.selection.stepwise.scorer import Move, Scorer


@ieee
def drop1(scorer_of: type[Scorer], fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    terms = droppable(fit.terms.terms) if scope is None else scope_terms(fit.terms, scope)
    own = {frozenset(term): term for term in fit.terms.terms}
    if foreign := [term_label(term) for term in terms if frozenset(term) not in own]:
        raise LmpyError(f"scope is not a subset of term labels: the model has no {listing(foreign)}")
    scorer = scorer_of(fit, scale, k)
    return _table("Single term deletions", scorer, scorer.drops([own[frozenset(term)] for term in terms]), test)


@ieee
def add1(scorer_of: type[Scorer], fit: Fit, scope: Any, scale: float, test: str | None, k: float) -> AnovaTable:
    terms = scope_terms(fit.terms, scope)
    fit = with_candidates(fit, terms)
    if hasattr(scope, "formula") or (isinstance(scope, str) and "~" in scope):
        require_within(fit.terms.terms, terms, "upper scope lacks {}, which the model has; start it with '~ . +'")
        terms = addable(fit.terms.terms, terms)
    present = set(map(frozenset, fit.terms.terms))
    if not (terms := [term for term in terms if frozenset(term) not in present]):
        raise LmpyError("no terms in scope for adding to object")
    scorer = scorer_of(fit, scale, k)
    return _table("Single term additions", scorer, scorer.additions(terms), test)


def _table(title: str, scorer: Scorer, moves: list[Move], test: str | None) -> AnovaTable:
    scorer.check(stepping=False)
    columns = scorer.columns(moves) | scorer.tests(moves, "none" if test is None else test)
    heading: list[Part] = [Heading(title), BLANK, Line("Model:"), formula_part(scorer.terms.formula)]
    heading += [BLANK, Line("scale:  ", format_number(scorer.scale), " "), BLANK] if scorer.scale else []
    return AnovaTable(heading, ["<none>", *(term_label(move.term) for move in moves)], columns)


def scope_terms(model: Terms, scope: Any) -> list[Term]:
    """Return the terms of a scope: a formula in which `.` is the model's own right side, a fit, or term labels."""
    scope = getattr(scope, "formula", scope)
    if isinstance(scope, str) and "~" in scope:
        return list(expand(updated(model.formula, parse_formula(scope, needs_response=False))).terms)
    labels = [scope] if isinstance(scope, str) else scope
    if not isinstance(labels, Iterable) or not all(isinstance(each, str) for each in labels):
        raise LmpyError('a scope is a formula such as "~ . + x", or a list of terms')
    return [term for each in labels for term in expand(parse_formula(f"~ {each}", needs_response=False)).terms]


def with_candidates(fit: Fit, terms: Iterable[Term]) -> Fit:
    """Return the fit with a request that can evaluate these further terms."""
    return replace(fit, request=with_names_from(fit.request, [variable for term in terms for variable in term]))


def require_within(terms: Iterable[Term], others: Iterable[Term], message: str) -> None:
    known = set(map(frozenset, others))
    if outside := [f"'{term_label(term)}'" for term in terms if frozenset(term) not in known]:
        raise LmpyError(message.format(listing(outside)))


def droppable(terms: Sequence[Term]) -> list[Term]:
    """Return the terms that marginality lets go: those that no other term contains."""
    interactions = [set(term) for term in terms if len(term) > 1]
    return [term for term in terms if not any(other > set(term) for other in interactions)]


def addable(model: Sequence[Term], upper: Sequence[Term]) -> list[Term]:
    """Return the terms of `upper` that marginality lets in: those whose lower-order terms are all present."""
    present = set(map(frozenset, model))
    absent = {frozenset(term): term for term in upper if frozenset(term) not in present}
    return [term for members, term in absent.items() if len(term) == 1 or not any(other < members for other in absent)]
