"""The three types of tests of a model's terms: which other terms each is tested after."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT, Design
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import column_label
from lmpy.validation import one_of

SumsType = Literal[1, 2, 3, "I", "II", "III"]


Numeral = Literal["I", "II", "III"]


_NUMERALS: dict[int | str, Numeral] = {1: "I", 2: "II", 3: "III", "I": "I", "II": "II", "III": "III"}


def numeral_of(type: int | str) -> Numeral:
    return _NUMERALS[one_of("type", type, list(_NUMERALS))]


class Adjustment(NamedTuple):
    """A term's own coefficients, and the others that it is tested after."""

    label: str
    own: Array
    others: Array


def adjustments(fit: Fit, numeral: Numeral) -> list[Adjustment]:
    """Type II tests each term after all that do not contain it, and type III after all the others."""
    terms = fit.terms
    assign = fit.assign
    if numeral == "III":
        check_type_3(fit)
        return [
            Adjustment(label, own, np.flatnonzero(assign != term))
            for term, label in enumerate([INTERCEPT, *terms.labels])
            if len(own := np.flatnonzero(assign == term))
        ]
    members = [frozenset(term) for term in terms.terms]
    return [
        Adjustment(
            label,
            np.flatnonzero(assign == i + 1),
            np.flatnonzero(np.array([True, *(not members[i] <= other for other in members)])[assign]),
        )
        for i, label in enumerate(terms.labels)
    ]


def numeral_for(design: Design, wanted: Numeral) -> Numeral:
    if wanted == "II" and not design.terms.terms and design.terms.intercept:
        warn("the model contains only an intercept: Type III test substituted")
        return "III"
    return wanted


def check_type_3(fit: Fit) -> None:
    design = fit.design
    if aliased := listing(fit.estimates.aliased_names):
        raise LmpyError(f"there are aliased coefficients in the model ({aliased}), so type 3 is undefined; use type=2")
    from_baseline = {
        column_label(variable): None
        for term, crossing in zip(design.terms.terms, design.crossings, strict=True)
        for variable, contrasted in crossing
        if len(term) > 1 and contrasted and not np.allclose(design.factors[variable].matrix.sum(axis=0), 0)
    }
    if from_baseline:
        warn(
            f"type 3 main effects depend on the baseline of {listing(from_baseline)}, whose contrasts do not sum to "
            "zero; fit with options(contrasts=('contr.sum', 'contr.poly')), or use type=2"
        )
