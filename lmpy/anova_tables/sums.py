"""Sums of squares by term, all from the triangle: sequential (type I), and car's types II and III."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import column_label
from lmpy.inference.results import AnovaTable
from lmpy.linalg.solve import Solution, departure_squares, norm, regress
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import PValues, Statistics

#: broom's names for the columns of `f_tests`.
TIDY_NAMES = {"Df": "df", "Sum Sq": "sumsq", "Mean Sq": "meansq", "F value": "statistic", "Pr(>F)": "p.value"}


class Source(NamedTuple):
    """One row of an analysis of variance."""

    label: str
    df: int
    squares: float


def sequential(solution: Solution, assign: Array, labels: Sequence[str]) -> list[Source]:
    """What each term adds to those before it; the intercept too. A wholly aliased term has no row."""
    owners, names = assign[solution.kept], [INTERCEPT, *labels]
    terms, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    return [
        Source(names[term], int(count), float(norm(solution.effects[first : first + count, 0]) ** 2))
        for term, first, count in zip(terms, firsts, counts, strict=True)
    ]


def residual_source(fit: Fit) -> Source:
    return Source("Residuals", fit.df_residual, float(fit.rss))


@ieee
def f_tests(sources: Sequence[Source], residual: Source) -> dict[str, list[MaybeNumber]]:
    """The columns of a table of the sources and the residuals."""
    rows = [*sources, residual]
    means = [np.float64(row.squares) / row.df if row.df else np.nan for row in rows]
    f = [mean / means[-1] if row.df else None for row, mean in zip(sources, means, strict=False)]
    p = [
        value if value is None else special.fdtrc(row.df, residual.df, value)
        for row, value in zip(sources, f, strict=True)
    ]
    return {
        "Df": [row.df for row in rows],
        "Sum Sq": [row.squares if row.df or row is residual else None for row in rows],
        "Mean Sq": [*means],
        "F value": Statistics([*f, None]),
        "Pr(>F)": PValues([*p, None]),
    }


def warn_if_perfect(fit: Fit, message: str) -> None:
    if fit.residual_norm < 1e-5 * norm(fit.solution.effects[:, 0]):
        warn(message)


def _heading(title: str, fit: Fit) -> list[Part]:
    return [Heading(title), BLANK, Line(f"Response: {fit.response_name}")]


@ieee
def type_1(fit: Fit) -> AnovaTable:
    warn_if_perfect(fit, "ANOVA F-tests on an essentially perfect fit are unreliable")
    sources = sequential(fit.solution, fit.design.assign, fit.terms.labels)[fit.terms.intercept :]
    rows = [*(source.label for source in sources), "Residuals"]
    return AnovaTable(_heading("Analysis of Variance Table", fit), rows, f_tests(sources, residual_source(fit)))


def without_columns(solution: Solution, triangle: Array, columns: Array, tol: float) -> tuple[int, float]:
    """The degrees of freedom and sum of squares lost with some of the columns that `solution` was made from."""
    if solution.aliased.any():
        smaller = regress(triangle, np.delete(np.arange(len(solution.aliased)), columns), tol)
        lost = solution.rank - smaller.rank
        return lost, max(0, smaller.rss - solution.rss) if lost else 0
    selector = np.zeros((len(columns), solution.rank))
    selector[np.arange(len(columns)), columns] = 1
    return len(columns), departure_squares(solution, selector, solution.estimates[columns])


@ieee
def type_2(fit: Fit) -> AnovaTable:
    """Each term after all the others that do not contain it."""
    terms, assign, tol = fit.terms, fit.design.assign, fit.request.tol
    if not terms.terms and terms.intercept:
        warn("the model contains only an intercept: Type III test substituted")
        return type_3(fit)
    members, sources = [frozenset(term) for term in terms.terms], []
    for i, label in enumerate(terms.labels):
        containing = [j + 1 for j, other in enumerate(members) if members[i] < other]
        others = np.flatnonzero(~np.isin(assign, containing))
        solution = regress(fit.triangle, others, tol, fit.n) if containing else fit.solution
        triangle = fit.triangle[:, np.append(others, -1)]
        sources.append(
            Source(label, *without_columns(solution, triangle, np.flatnonzero(assign[others] == i + 1), tol))
        )
    return _car_table("II", fit, sources)


@ieee
def type_3(fit: Fit) -> AnovaTable:
    """Each term after all the others."""
    design = fit.design
    if fit.solution.aliased.any():
        aliased = listing(fit.estimates.aliased_names)
        raise LmpyError(f"there are aliased coefficients in the model ({aliased}), so type 3 is undefined; use type=2")
    from_baseline = {
        column_label(variable): None
        for term, crossing in zip(fit.terms.terms, design.crossings, strict=True)
        for variable, contrasted in crossing
        if len(term) > 1 and contrasted and not np.allclose(design.factors[variable].matrix.sum(axis=0), 0)
    }
    if from_baseline:
        warn(
            f"type 3 main effects depend on the baseline of {listing(from_baseline)}, whose contrasts do not sum to "
            "zero; fit with options(contrasts=('contr.sum', 'contr.poly')), or use type=2"
        )
    sources = [
        Source(label, *without_columns(fit.solution, fit.triangle, columns, fit.request.tol))
        for term, label in enumerate([INTERCEPT, *fit.terms.labels])
        if len(columns := np.flatnonzero(design.assign == term))
    ]
    return _car_table("III", fit, sources)


def _car_table(numeral: str, fit: Fit, sources: list[Source]) -> AnovaTable:
    if fit.df_residual == 0:
        raise LmpyError("residual df = 0: there is no error variance to test against")
    if fit.residual_norm == 0:
        raise LmpyError("residual sum of squares is 0 (within rounding error)")
    columns = f_tests(sources, residual_source(fit))
    shown = {label: columns[label] for label in ("Sum Sq", "Df", "F value", "Pr(>F)")}
    return AnovaTable(
        _heading(f"Anova Table (Type {numeral} tests)", fit), [*(s.label for s in sources), "Residuals"], shown
    )
