"""Predictions of a mixed model: the fixed part, and the effects of the random terms that are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lmpy.arrays import ieee
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.design.frame import Selection, build_frame
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError, listing
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.learned import Learned
from lmpy.fitting.cases import AbsentRows, Cases
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import parse_formula
from lmpy.formula.tree import Call, Name, Node
from lmpy.inference import predict as fixed
from lmpy.models.mixed.fit import MixedFit, TermEstimates
from lmpy.models.mixed.grouping import labels_of
from lmpy.models.mixed.terms import RandomTerm, split_terms
from lmpy.validation import true_or_false

_KEEP_LABELS = ("factor", "as.factor", "ordered", "as.character", "I")


def predict(fit: MixedFit, newdata: Any, re_form: str | None, allow_new_levels: bool, se_fit: bool) -> Any:
    terms = _chosen_terms(fit, re_form)
    allow_new_levels = true_or_false("allow_new_levels", allow_new_levels)
    if true_or_false("se_fit", se_fit) and terms:
        raise LmpyError("se_fit is for predictions of the fixed part; add re_form='NA'")
    if newdata is None:
        left_out = [term for term in fit.random if term not in terms]
        pieces = fit.rows("predict without `newdata`").map(partial(_without, left_out))
        return fixed.predict(replace(fit, pieces=pieces), se_fit=se_fit)
    if not terms:
        return fixed.predict(fit, newdata, se_fit=se_fit)
    # This goes to every partition of the new data, so it must not carry the fit's own rows.
    bare = replace(fit, request=fit.request.without_rows(), pieces=AbsentRows(), extras=None)
    names = names_used([*fit.spec.inputs, *(each for term in terms for each in _variables(term))])
    return fit.spec.scope(newdata).pieces(names).map(partial(_predict_new, bare, terms, allow_new_levels)).collection()


def _chosen_terms(fit: MixedFit, re_form: str | None) -> Sequence[TermEstimates]:
    if re_form is None:
        return fit.random
    if not isinstance(re_form, str):
        raise LmpyError(
            f"'re_form' is R code: 'NA' for no random effects, or a formula such as '~ (1 | g)'; not {re_form!r}"
        )
    if re_form.strip() in ("NA", "NULL"):
        return fit.random if re_form.strip() == "NULL" else ()
    own = {_meaning(term.coded.term): term for term in fit.random}
    wanted = split_terms(parse_formula(re_form, needs_response=False)).random
    if foreign := [term for term in wanted if _meaning(term) not in own]:
        known = listing(term.coded.term for term in fit.random)
        raise LmpyError(
            f"random effects specified in re_form that were not present in original model: {listing(foreign)}; "
            f"it has {known}"
        )
    return [own[meaning] for meaning in dict.fromkeys(map(_meaning, wanted))]


def _meaning(term: RandomTerm) -> tuple[object, ...]:
    """A key that is equal for two spellings of one random term, such as (x | a:b) and (1 + x | b:a)."""
    return term.terms.intercept, frozenset(map(frozenset, term.terms.terms)), frozenset(term.grouping)


def _variables(term: TermEstimates) -> list[Node]:
    return [*term.coded.design.terms.predictors, *term.coded.grouping.variables]


@ieee
def _without(terms: Sequence[TermEstimates], cases: Cases) -> Cases:
    """The cases with these terms' effects moved from the fitted values into the residuals."""
    added = sum(term.contribution(cases.frame, term.coded.levels(cases.frame)) for term in terms)
    return replace(cases, residuals=cases.residuals + added)


def _group_values(variable: Node, scope: Scope, learned: Learned) -> Value:
    """A grouping variable in new rows. Its labels are all that matters, so they may be new, or 308 for "308"."""
    inner = variable
    while isinstance(inner, Call) and inner.function in _KEEP_LABELS and len(inner.arguments) == 1:
        inner = inner.arguments[0].value
    if isinstance(inner, Name) and scope.column_name(inner.name) is not None:
        return Evaluator(scope).value(inner).flat
    return build_frame(Evaluator(scope, learned), [variable], Selection()).values[variable].flat


@ieee
def _predict_new(fit: MixedFit, terms: Sequence[TermEstimates], allow_new_levels: bool, scope: Scope) -> Any:
    predictions = fixed.predict(fit, scope.data)
    for term in terms:
        grouping = term.coded.grouping
        design = term.coded.design
        values = [_group_values(variable, scope, fit.spec.learned) for variable in grouping.variables]
        levels = grouping.levels(values)
        if not allow_new_levels and len(unknown := np.flatnonzero(levels < 0)):
            advice = "Pass allow_new_levels=True to give them no effect of their own"
            for variable, value in zip(grouping.variables, values, strict=True):
                if value.missing.any():
                    raise LmpyError(
                        "NAs are not allowed in prediction data for grouping variables, "
                        f"and '{column_label(variable)}' has some. {advice}"
                    )
            labels = listing(dict.fromkeys(labels_of([value.take(unknown) for value in values])))
            raise LmpyError(f"new levels detected in newdata: {labels} (of '{grouping.name}'). {advice}")
        frame = replace(fit.spec, design=design, offset=None).rows(scope).frame
        predictions += frame.on_all_rows(term.contribution(frame, levels if frame.used is None else levels[frame.used]))
    return predictions
