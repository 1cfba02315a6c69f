"""Tests of a model's terms: which other terms each is tested after, and the F tests of an analysis of variance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, Design
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import column_label
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.tables import PValues, Statistics
from lmpy.validation import one_of

SumsType = Literal[1, 2, 3, "I", "II", "III"]


Numeral = Literal["I", "II", "III"]


_NUMERALS: dict[int | str, Numeral] = {1: "I", 2: "II", 3: "III", "I": "I", "II": "II", "III": "III"}


def numeral_of(type: int | str) -> Numeral:
    return _NUMERALS[one_of("type", type, list(_NUMERALS))]


class Adjustment(NamedTuple):
    """The positions of a term's `own` coefficients, and of the `others` that it is tested after."""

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
    """Refuse aliased coefficients, and warn of contrasts under which type III tests depend on the baseline."""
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


#: broom's names for the columns of `f_tests`.
TIDY_NAMES = {"Df": "df", "Sum Sq": "sumsq", "Mean Sq": "meansq", "F value": "statistic", "Pr(>F)": "p.value"}


class VarianceSource(NamedTuple):
    """One row of an analysis of variance."""

    label: str
    df: int
    squares: float


def f_test(mean: Any, df: Any, error_mean: Any, error_df: int) -> tuple[Any, Any]:
    """F and its p-value, for one mean square or an array of them."""
    f = mean / error_mean
    return f, special.fdtrc(df, error_df, f)


@ieee
def f_tests(sources: Sequence[VarianceSource], residual: VarianceSource) -> dict[str, list[MaybeNumber]]:
    """The columns of a table of the sources and the residuals."""
    rows = [*sources, residual]
    mean_squares = [np.float64(row.squares) / row.df if row.df else np.nan for row in rows]
    tests = [
        f_test(mean_square, row.df, mean_squares[-1], residual.df) if row.df else (None, None)
        for row, mean_square in zip(sources, mean_squares, strict=False)
    ]
    return {
        "Df": [row.df for row in rows],
        "Sum Sq": [row.squares if row.df or row is residual else None for row in rows],
        "Mean Sq": [*mean_squares],
        "F value": Statistics([*(f for f, _ in tests), None]),
        "Pr(>F)": PValues([*(p for _, p in tests), None]),
    }
