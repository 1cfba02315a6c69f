"""Wald tests under any covariance matrix: of nested models as in lmtest, and of each term as in car."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import laid_out
from lmpy.errors import LmpyError, listing
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.submodels import on_same_rows
from lmpy.formula.terms import Formula, Terms, expand
from lmpy.formula.tree import Chain, Number
from lmpy.inference.coefficients import (
    Covariance,
    estimates_of,
    require_no_aliases,
    wald_chisq,
    wald_test,
)
from lmpy.inference.comparison import NextModel, changed_formula, models_heading, require_comparable
from lmpy.inference.results import AnovaTable, TestTable
from lmpy.inference.term_tests import Numeral, adjustments, numeral_for
from lmpy.printing.parts import BLANK, Heading, Line
from lmpy.printing.tables import Numbers, PValues, Statistics
from lmpy.validation import one_of


class _Model(NamedTuple):
    formula: Formula
    names: list[str]
    #: None where the model is only there to be tested against, and so need not be fitted.
    fitted: FittedModel | None


@ieee
def waldtest(*fits: NextModel, vcov: Covariance = None, test: Literal["F", "Chisq"] = "F") -> TestTable:
    """lmtest's Wald test of each of the nested `fits` against the one before; of one, against its intercept.

    After the first, a model may be given as a formula such as ". ~ . - x", or as terms to drop: names, or numbers
    from 1. `vcov` is a function such as `vcov_hc`, or for two models the larger's matrix. `test` is "F" or "Chisq".

    >>> fit = lm("mpg ~ wt + hp + qsec", dataset("mtcars"))
    >>> round(waldtest(fit, ["hp", "qsec"], vcov=vcov_hc).statistic, 4)
    8.4905
    """
    if not fits:
        raise LmpyError("waldtest takes one fit or more")
    if len(fits) > 2 and not (vcov is None or callable(vcov)):
        raise LmpyError("to compare more than 2 models `vcov' needs to be a function, such as vcov_hc")
    kind, models = one_of("test", test, ("F", "Chisq")), [_of_fit(fits[0])]
    for number, given in enumerate(fits[1:] or [None], start=2):
        models.append(_next(models[-1], given, is_last=number >= len(fits)))
    fitted = [model.fitted for model in models if model.fitted is not None]
    if fitted[1:]:
        require_comparable([_record(each) for each in fitted], same_weights=False)
    rows = _record(fitted[0]).n
    df = [len(after.names) - len(before.names) for before, after in itertools.pairwise(models)]
    tests = [_compared(before, after, vcov, kind) for before, after in itertools.pairwise(models)]
    columns: dict[str, Numbers] = {
        "Res.Df": [rows - len(model.names) for model in models],
        "Df": [None, *df],
        kind: Statistics([None, *(statistic for statistic, _ in tests)]),
        f"Pr(>{kind})": PValues([None, *(p_value for _, p_value in tests)]),
    }
    heading, labels = models_heading("Wald test", [model.formula for model in models])
    left = rows - max(len(model.names) for model in models[-2:])
    parameter = (abs(df[-1]), left) if kind == "F" else abs(df[-1])
    return TestTable(heading, labels, columns, tests[-1][0], parameter, tests[-1][1])


def _record(model: Any) -> Fit:
    return unwrap(model, "waldtest", Trait.ESTIMATES)


def _of_fit(model: Any) -> _Model:
    fit = _record(model)
    require_no_aliases(fit.estimates)
    return _Model(fit.terms.formula, fit.estimates.names, model)


def _next(before: _Model, given: Any, is_last: bool) -> _Model:
    model: Any = before.fitted
    fit = _record(model)
    if kind_of(given):
        if _setting(fit) != _setting(_record(given)):
            raise LmpyError("nesting of models cannot be determined: they differ in their kind, family or offsets")
        return _of_fit(given)
    formula = _intercept_only(fit.terms) if given is None else changed_formula(fit.terms, given)
    terms = expand(formula)
    if not set(terms.offsets) <= set(fit.terms.offsets):
        raise LmpyError("nesting of models cannot be determined: one has a new offset; use linear_hypothesis")
    is_within = set(terms.variables) <= set(fit.terms.variables) and terms.variables[0] == fit.terms.variables[0]
    if is_last and is_within and fit.estimates.names == fit.design.names:
        names = laid_out(terms, fit.design.factors, fit.design.numbers).names
        if len(names) < len(before.names):
            return _Model(formula, names, None)
    fit.rows("waldtest of a changed model")
    return _of_fit(replace(model, _fits=[fit.refit(on_same_rows(fit, formula))]))


def _setting(fit: Fit) -> object:
    """What nested models have in common, beside their rows."""
    return fit.assumptions, {*fit.terms.offsets, fit.request.selection.offset}


def _intercept_only(terms: Terms) -> Formula:
    return Formula(terms.formula.response, Number(1) if terms.intercept else Chain(("-",), (Number(1), Number(1))))


def _compared(first: _Model, second: _Model, vcov: Covariance, test: str) -> tuple[float, float]:
    small, large = sorted((first, second), key=lambda model: len(model.names))
    # An interaction's name follows the order in which its variables first appear.
    shared, keys = ([tuple(sorted(name.split(":"))) for name in model.names] for model in (small, large))
    tested = np.array([j for j, key in enumerate(keys) if key not in shared], int)
    if not 0 < len(tested) == len(keys) - len(shared):
        raise LmpyError(
            f"nesting of models cannot be determined: the coefficients of {small.formula} must be some, and not all, "
            f"of those of {large.formula}; for other restrictions, use linear_hypothesis"
        )
    model: Any = large.fitted
    estimates = estimates_of(model, "waldtest", vcov)
    return _judged(_chisq(estimates, tested), _record(model), estimates, tested, test)


def _selector(estimates: Estimates, columns: Array) -> Array:
    """The restrictions that these coefficients are zero."""
    selector = np.zeros((len(columns), estimates.rank))
    selector[np.arange(len(columns)), columns] = 1
    return selector


def _chisq(estimates: Estimates, columns: Array) -> float:
    """Wald's statistic for these coefficients all being zero."""
    if len(columns) == 0:
        return 0
    chisq = wald_chisq(estimates, _selector(estimates, columns), estimates.values[columns])
    if estimates.supplied is not None and not chisq >= 0:
        names = listing(estimates.names[j] for j in columns)
        raise LmpyError(f"'vcov' is singular, or no covariance, for {names}: as with fewer clusters than coefficients")
    return chisq


def _judged(chisq: float, fit: Fit, estimates: Estimates, columns: Array, test: str) -> tuple[float, float]:
    """The statistic and its p-value."""
    if fit.df_residual == 0 and (test == "F" or not np.isfinite(chisq)):
        raise LmpyError("residual df = 0: there is no error variance to test against")
    reference = estimates.f_reference(_selector(estimates, columns), fit.df_residual) if test == "F" else None
    return wald_test(chisq, len(columns), reference)


@ieee
def wald_by_term(fit: Fit, estimates: Estimates, wanted: Numeral, test: str) -> AnovaTable:
    """Each term after the others: all of them (type III), or those that do not contain it (type II)."""
    require_no_aliases(estimates)
    numeral = numeral_for(fit.design, wanted)
    rows, counts, tests = [], [], []
    for label, own, others in adjustments(fit, numeral):
        if len(own):
            # What the term adds to the statistic of the terms that contain it.
            above = np.delete(np.arange(len(estimates.values)), np.append(own, others))
            chisq = max(0, _chisq(estimates, np.append(above, own)) - _chisq(estimates, above))
            rows.append(label)
            counts.append(len(own))
            tests.append(_judged(chisq, fit, estimates, own, test))
    blank = [None] if test == "F" else []
    columns: dict[str, Numbers] = {
        "Df": [*counts, fit.df_residual] if blank else counts,
        test: Statistics([*(statistic for statistic, _ in tests), *blank]),
        f"Pr(>{test})": PValues([*(p_value for _, p_value in tests), *blank]),
    }
    title = Heading(f"Analysis of Deviance Table (Type {numeral} tests)")
    return AnovaTable(
        [title, BLANK, Line(f"Response: {fit.response_name}")], [*rows, "Residuals"] if blank else rows, columns
    )
