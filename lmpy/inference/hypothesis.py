"""The general linear hypothesis, as car's `linearHypothesis` tests and prints it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.fit import QRFit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.formula.tree import Place, fault_at
from lmpy.inference.coefficients import (
    Covariance,
    estimates_of,
    positions_of,
    require_no_aliases,
    wald_chisq,
    wald_test,
)
from lmpy.inference.results import Restriction, TestTable, formula_part
from lmpy.linalg.solve import departure_squares
from lmpy.linalg.triangle import column_norms
from lmpy.printing.numbers import as_character
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import Differences, PValues, Statistics
from lmpy.validation import one_of, real_array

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
    require_no_aliases(estimates)
    if model.df_residual == 0 and (kind == "F" or np.isnan(estimates.scale)):
        raise LmpyError("residual df = 0: there is no error variance to test against")
    if vcov is None and estimates.scale == 0:
        raise LmpyError("residual sum of squares is 0: the fit is exact, so there is no error variance to test against")
    names = estimates.names
    matrix, target = _restrictions(hypothesis, rhs, names)
    count, spread = len(matrix), matrix @ estimates.root
    if not matrix.any(axis=1).all() or np.linalg.matrix_rank(spread / column_norms(spread.T)[:, None]) < count:
        raise LmpyError("the restrictions are not independent: one is empty, or follows from or contradicts the others")
    departure = matrix @ estimates.values - target
    reference = estimates.f_reference(matrix, model.df_residual)
    columns: dict[str, list[Any]] = {"Res.Df": [reference.df + count, reference.df]}
    if vcov is None and Trait.LEAST_SQUARES in fit._kind.traits:
        squares = departure_squares(estimates.root, matrix, departure)
        chisq = float(squares / estimates.scale**2)
        own = float(cast(QRFit, model).rss)
        rss = [own + squares, own]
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
        given, rhs = rows[:, :-1], -rows[:, -1] + 0.0 if rhs is None else rhs
    matrix, target = real_array(given), real_array(0 if rhs is None else rhs)
    if matrix is None or target is None or target.size not in (1, len(matrix := np.atleast_2d(matrix))):
        raise LmpyError("'hypothesis' must be equations or a matrix, and 'rhs' one number for each row")
    target = np.broadcast_to(target.ravel(), len(matrix))
    if matrix.shape[1:] != (len(names),) or not len(matrix) or not np.isfinite(np.append(matrix, target)).all():
        raise LmpyError(f"'hypothesis' needs at least one row, with a finite number for each of {listing(names, 10)}")
    return matrix, target


def _parsed(equation: str, names: list[str]) -> Array:
    """The multiplier of each coefficient, then the constant, with everything moved to the left."""
    spelled = {re.sub(r"\s", "", name): j for j, name in enumerate(names)} | {name: j for j, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    summand = re.compile(rf"\s*([-+]?)\s*(?:(?:({_NUMBER})\s*\*?\s*)??({known})|({_NUMBER}))\s*(?=[-+=]|$)")
    row, position, side = np.zeros(len(names) + 1), 0, 1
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
            position, side = position + 1, -1


def _equation(row: Array, value: float, names: Sequence[str]) -> str:
    """A restriction in car's spelling, odd spaces and all."""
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
