"""Wald tests under any covariance matrix: lmtest's `waldtest`, and car's `Anova` and `linearHypothesis`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, laid_out
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit, QRFit
from lmpy.fitting.kinds import FittedModel, Trait, kind_of, unwrap
from lmpy.fitting.submodels import on_same_rows
from lmpy.formula.terms import Formula, Terms, expand
from lmpy.formula.tree import Chain, Number, Place, fault_at
from lmpy.inference.coefficients import (
    Covariance,
    estimates_of,
    positions_of,
    require_no_aliases,
    wald_chisq,
    wald_test,
    zero_restrictions,
)
from lmpy.inference.comparison import NextModel, changed_formula, models_heading, require_comparable
from lmpy.inference.results import AnovaTable, Restriction, TestTable, formula_part
from lmpy.inference.term_tests import Numeral, adjustments, numeral_for
from lmpy.linalg.solve import departure_squares
from lmpy.linalg.triangle import column_norms
from lmpy.printing.numbers import as_character
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import Differences, Numbers, PValues, Statistics
from lmpy.validation import one_of, real_array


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
    kind = one_of("test", test, ("F", "Chisq"))
    models = [_from_fit(fits[0])]
    for number, given in enumerate(fits[1:] or [None], start=2):
        models.append(_next_model(models[-1], given, is_last=number >= len(fits)))
    fitted = [model.fitted for model in models if model.fitted is not None]
    if fitted[1:]:
        require_comparable([_fit_of(each) for each in fitted], same_weights=False)
    rows = _fit_of(fitted[0]).n
    df = [len(after.names) - len(before.names) for before, after in itertools.pairwise(models)]
    tests = [_test_nested(before, after, vcov, kind) for before, after in itertools.pairwise(models)]
    columns: dict[str, Numbers] = {
        "Res.Df": [rows - len(model.names) for model in models],
        "Df": [None, *df],
        kind: Statistics([None, *(statistic for statistic, _ in tests)]),
        f"Pr(>{kind})": PValues([None, *(p_value for _, p_value in tests)]),
    }
    heading, labels = models_heading("Wald test", [model.formula for model in models])
    df_residual = rows - max(len(model.names) for model in models[-2:])
    parameter = (abs(df[-1]), df_residual) if kind == "F" else abs(df[-1])
    statistic, p_value = tests[-1]
    return TestTable(heading, labels, columns, statistic, parameter, p_value)


def _fit_of(model: Any) -> Fit:
    return unwrap(model, "waldtest", Trait.ESTIMATES)


def _from_fit(model: Any) -> _Model:
    fit = _fit_of(model)
    require_no_aliases(fit.estimates)
    return _Model(fit.terms.formula, fit.estimates.names, model)


def _next_model(before: _Model, given: Any, is_last: bool) -> _Model:
    """Return the model that `given` stands for. A last model that only drops coefficients is not fitted."""
    model: Any = before.fitted
    fit = _fit_of(model)
    if kind_of(given):
        if _assumptions(fit) != _assumptions(_fit_of(given)):
            raise LmpyError("nesting of models cannot be determined: they differ in their kind, family or offsets")
        return _from_fit(given)
    formula = _intercept_only(fit.terms) if given is None else changed_formula(fit, given)
    terms = expand(formula)
    if not set(terms.offsets) <= set(fit.terms.offsets):
        raise LmpyError("nesting of models cannot be determined: one has a new offset; use linear_hypothesis")
    is_within = set(terms.variables) <= set(fit.terms.variables) and terms.variables[0] == fit.terms.variables[0]
    if is_last and is_within and fit.estimates.names == fit.design.names:
        names = laid_out(terms, fit.design.factors, fit.design.numbers).names
        if len(names) < len(before.names):
            return _Model(formula, names, None)
    fit.rows("waldtest of a changed model")
    return _from_fit(replace(model, _fits=[fit.refit(on_same_rows(fit, formula))]))


def _assumptions(fit: Fit) -> object:
    """Return what nested models must have in common, beside their rows."""
    return fit.assumptions, {*fit.terms.offsets, fit.request.selection.offset}


def _intercept_only(terms: Terms) -> Formula:
    return Formula(terms.formula.response, Number(1) if terms.intercept else Chain(("-",), (Number(1), Number(1))))


def _test_nested(first: _Model, second: _Model, vcov: Covariance, test: str) -> tuple[float, float]:
    small, large = sorted((first, second), key=lambda model: len(model.names))
    # The same interaction may be named a:b in one model and b:a in another.
    shared, keys = ([tuple(sorted(name.split(":"))) for name in model.names] for model in (small, large))
    tested = np.array([j for j, key in enumerate(keys) if key not in shared], int)
    if not 0 < len(tested) == len(keys) - len(shared):
        raise LmpyError(
            f"nesting of models cannot be determined: the coefficients of {small.formula} must be some, and not all, "
            f"of those of {large.formula}; for other restrictions, use linear_hypothesis"
        )
    model: Any = large.fitted
    estimates = estimates_of(model, "waldtest", vcov)
    return _test_result(_chisq(estimates, tested), _fit_of(model), estimates, tested, test)


def _chisq(estimates: Estimates, columns: Array) -> float:
    """Wald's statistic for these coefficients all being zero."""
    if len(columns) == 0:
        return 0
    chisq = wald_chisq(estimates, zero_restrictions(estimates.rank, columns), estimates.values[columns])
    if estimates.supplied is not None and not chisq >= 0:
        names = listing(estimates.names[j] for j in columns)
        raise LmpyError(f"'vcov' is singular, or no covariance, for {names}: as with fewer clusters than coefficients")
    return chisq


def _test_result(chisq: float, fit: Fit, estimates: Estimates, columns: Array, test: str) -> tuple[float, float]:
    """The statistic and its p-value."""
    if fit.df_residual == 0 and (test == "F" or not np.isfinite(chisq)):
        raise LmpyError("residual df = 0: there is no error variance to test against")
    reference = (
        estimates.f_reference(zero_restrictions(estimates.rank, columns), fit.df_residual) if test == "F" else None
    )
    return wald_test(chisq, len(columns), reference)


@ieee
def wald_by_term(fit: Fit, estimates: Estimates, wanted: Numeral, test: str) -> AnovaTable:
    """Each term after the others: all of them (type III), or those that do not contain it (type II)."""
    require_no_aliases(estimates)
    numeral = numeral_for(fit.design, wanted)
    rows = []
    counts = []
    tests = []
    for label, own, others in adjustments(fit, numeral):
        if len(own):
            # What the term adds to the statistic of the terms that contain it.
            containing = np.delete(np.arange(len(estimates.values)), np.append(own, others))
            chisq = max(0, _chisq(estimates, np.append(containing, own)) - _chisq(estimates, containing))
            rows.append(label)
            counts.append(len(own))
            tests.append(_test_result(chisq, fit, estimates, own, test))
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


_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"


@ieee
def linear_hypothesis(
    fit: FittedModel,
    hypothesis: Any,
    rhs: Any = None,
    *,
    vcov: Covariance = None,
    test: Literal["F", "Chisq"] | None = None,
) -> TestTable:
    """Test linear restrictions on the coefficients of `fit` together.

    `hypothesis` is equations in the coefficients' names, or a matrix with a row for each restriction and `rhs`
    (zero by default). `vcov` replaces the usual covariance matrix. `test` is "F" or "Chisq"; by default
    "Chisq" for a glm, and "F" for the others.

    >>> fit = lm("mpg ~ wt + hp", dataset("mtcars"))
    >>> round(linear_hypothesis(fit, ["wt = 0", "hp = 0"]).statistic, 3)
    69.211
    """
    model = unwrap(fit, "linear_hypothesis", Trait.ESTIMATES)
    kind = one_of("test", model.wald_test if test is None else test, ("F", "Chisq"))
    estimates = estimates_of(fit, "linear_hypothesis", vcov)
    is_approximate = estimates.approximate_df is not None
    if is_approximate and kind == "F" and vcov is None:  # As car does, by Kenward and Roger's method.
        estimates = model.estimates_for_means()
    require_no_aliases(estimates)
    if model.df_residual == 0 and (kind == "F" or np.isnan(estimates.scale)):
        raise LmpyError("residual df = 0: there is no error variance to test against")
    if vcov is None and estimates.scale == 0:
        raise LmpyError("residual sum of squares is 0: the fit is exact, so there is no error variance to test against")
    names = estimates.names
    matrix, target = _restrictions(hypothesis, rhs, names)
    count = len(matrix)
    covariance_root = matrix @ estimates.root
    if (
        not matrix.any(axis=1).all()
        or np.linalg.matrix_rank(covariance_root / column_norms(covariance_root.T)[:, None]) < count
    ):
        raise LmpyError("the restrictions are not independent: one is empty, or follows from or contradicts the others")
    departure = matrix @ estimates.values - target
    reference = estimates.f_reference(matrix, model.df_residual)
    columns: dict[str, list[Any]] = {}
    if kind == "F" or not is_approximate:
        columns["Res.Df"] = [reference.df + count, reference.df]
    if vcov is None and Trait.LEAST_SQUARES in fit._kind.traits:
        squares = departure_squares(estimates.root, matrix, departure)
        chisq = float(squares / estimates.scale**2)
        full_rss = float(cast(QRFit, model).rss)
        rss = [full_rss + squares, full_rss]
        columns |= {"RSS": rss, "Df": [None, count], "Sum of Sq": Differences([None, squares], rss)}
    else:
        chisq = wald_chisq(estimates, matrix, departure)
        if np.isnan(chisq):
            raise LmpyError("'vcov' is singular for these restrictions, as with fewer clusters than restrictions")
        columns["Df"] = [None, count]
    statistic, p_value = wald_test(chisq, count, reference if kind == "F" else None)
    columns |= {kind: Statistics([None, statistic]), f"Pr(>{kind})": PValues([None, p_value])}
    equations = [_equation(row, value, names) for row, value in zip(matrix, target, strict=True)]
    sides = [" ".join(each.rpartition(" = ")[0].split()) for each in equations]
    each_one = zip(sides, target.tolist(), departure.tolist(), estimates.errors_of(matrix).tolist(), strict=True)
    heading: list[Part] = [
        *(BLANK, Heading("Linear hypothesis test:")),
        *map(Line, equations),
        *(BLANK, Line("Model 1: restricted model"), formula_part(model.terms.formula, "Model 2: "), BLANK),
        *([] if vcov is None else [Line("Note: Coefficient covariance matrix supplied."), BLANK]),
    ]
    df = (count, reference.df) if kind == "F" else count
    restrictions = [Restriction(*each) for each in each_one]
    return TestTable(heading, ["1", "2"], columns, statistic, df, p_value, _restrictions=restrictions)


def _restrictions(hypothesis: Any, rhs: Any, names: list[str]) -> tuple[Array, Array]:
    given = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        if not given.columns.is_unique:
            raise LmpyError("'hypothesis' has two columns for one coefficient")
        positions_of(list(given.columns), names, "coefficient")
        given = given.reindex(columns=names, fill_value=0)
    if np.asarray(given, object).ndim == 1 and all(isinstance(each, str) for each in given):
        if rhs is not None and any("=" in each and each not in names for each in given):
            raise LmpyError("give the right-hand sides in the equations or in `rhs`, not both")
        rows = np.array([_parsed(each, names) for each in given]).reshape(-1, len(names) + 1)
        given = rows[:, :-1]
        rhs = -rows[:, -1] + 0.0 if rhs is None else rhs
    matrix = real_array(given)
    target = real_array(0 if rhs is None else rhs)
    if matrix is None or target is None or target.size not in (1, len(matrix := np.atleast_2d(matrix))):
        raise LmpyError("'hypothesis' must be equations or a matrix, and 'rhs' one number for each row")
    target = np.broadcast_to(target.ravel(), len(matrix))
    if matrix.shape[1:] != (len(names),) or not len(matrix) or not np.isfinite(np.append(matrix, target)).all():
        raise LmpyError(f"'hypothesis' needs at least one row, with a finite number for each of {listing(names, 10)}")
    return matrix, target


def _parsed(equation: str, names: list[str]) -> Array:
    """Parse an equation into the multiplier of each coefficient and then the constant, with all moved to the left."""
    spelled = {re.sub(r"\s", "", name): j for j, name in enumerate(names)} | {name: j for j, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    summand = re.compile(rf"\s*([-+]?)\s*(?:(?:({_NUMBER})\s*\*?\s*)??({known})|({_NUMBER}))\s*(?=[-+=]|$)")
    row = np.zeros(len(names) + 1)
    position = 0
    side = 1
    while True:
        found = summand.match(equation, position)
        if found is None:
            word = re.split("[-+=]", equation[position:].lstrip(" +-"))[0].split("*")[-1].strip()
            message = f'The hypothesis "{equation}" is not well formed: contains bad coefficient/variable names'
            raise fault_at(Place(equation, position, len(equation)), message + suggestion(word, names))
        sign, multiplier, name, constant = found.groups()
        row[spelled[name] if name else -1] += side * float(sign + (multiplier or constant or "1"))
        position = found.end()
        if position == len(equation):
            return row
        if equation[position] == "=" and side == 1:
            position = position + 1
            side = -1


def _equation(row: Array, value: float, names: Sequence[str]) -> str:
    """Write a restriction exactly as car prints it, with its odd spacing."""
    summands = [
        ("- " if multiplier < 0 else " + ")
        + ("" if abs(multiplier) == 1 else f"{as_character(abs(multiplier))} ")
        + name
        for multiplier, name in zip(row.tolist(), names, strict=True)
        if multiplier
    ]
    text = " ".join(summands).removeprefix(" + ")
    text = re.sub(r"(?<=[0-9])e([-+])(?=[0-9][0-9])", lambda sign: "e - " if sign[1] == "-" else "e  + ", text)
    text += " = " + as_character(value).replace("-", " - ").replace("+", " + ").strip()
    return text.replace(INTERCEPT, f"({INTERCEPT}") if names[0] == INTERCEPT and abs(row[0]) not in (0, 1) else text
