"""Sums of squares by term, all from the triangle: sequential (type I), and car's types II and III."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, Design
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import column_label
from lmpy.inference.results import AnovaTable
from lmpy.linalg.solve import Solution, departure_squares, norm, regress
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import PValues, Statistics
from lmpy.validation import one_of

SumsType = Literal[1, 2, 3, "I", "II", "III"]
Numeral = Literal["I", "II", "III"]

_NUMERALS: dict[int | str, Numeral] = {1: "I", 2: "II", 3: "III", "I": "I", "II": "II", "III": "III"}
#: broom's names for the columns of `f_tests`.
TIDY_NAMES = {"Df": "df", "Sum Sq": "sumsq", "Mean Sq": "meansq", "F value": "statistic", "Pr(>F)": "p.value"}


class Source(NamedTuple):
    """One row of an analysis of variance."""

    label: str
    df: int
    squares: float


def numeral_of(type: int | str) -> Numeral:
    return _NUMERALS[one_of("type", type, list(_NUMERALS))]


def sequential_effects(solution: Solution, assign: Array, labels: Sequence[str]) -> list[tuple[str, Array]]:
    """What each term adds to those before it, a row for each df; the intercept too. A wholly aliased term has none."""
    names, effects, first = [INTERCEPT, *labels], [], 0
    for term, count in Counter(assign[solution.kept].tolist()).items():
        effects.append((names[term], solution.effects[first : first + count]))
        first += count
    return effects


def sequential(solution: Solution, assign: Array, labels: Sequence[str]) -> list[Source]:
    return sources_of(sequential_effects(solution, assign, labels))


def sources_of(terms: Iterable[tuple[str, Array]]) -> list[Source]:
    """From the effects of one response."""
    return [Source(label, len(effects), float(norm(effects[:, 0]) ** 2)) for label, effects in terms]


def residual_source(fit: Fit) -> Source:
    return Source("Residuals", fit.df_residual, float(fit.rss))


def f_test(mean: Any, df: Any, error_mean: Any, error_df: int) -> tuple[Any, Any]:
    """F and its p-value, for one mean square or an array of them."""
    f = mean / error_mean
    return f, special.fdtrc(df, error_df, f)


@ieee
def f_tests(sources: Sequence[Source], residual: Source) -> dict[str, list[MaybeNumber]]:
    """The columns of a table of the sources and the residuals."""
    rows = [*sources, residual]
    means = [np.float64(row.squares) / row.df if row.df else np.nan for row in rows]
    tests = [
        f_test(mean, row.df, means[-1], residual.df) if row.df else (None, None)
        for row, mean in zip(sources, means, strict=False)
    ]
    return {
        "Df": [row.df for row in rows],
        "Sum Sq": [row.squares if row.df or row is residual else None for row in rows],
        "Mean Sq": [*means],
        "F value": Statistics([*(f for f, _ in tests), None]),
        "Pr(>F)": PValues([*(p for _, p in tests), None]),
    }


def warn_if_perfect(fit: Fit, message: str) -> None:
    if fit.residual_norm < 1e-5 * norm(fit.solution.effects[:, 0]):
        warn(message)


def _heading(title: str, fit: Fit) -> list[Part]:
    return [Heading(title), BLANK, Line(f"Response: {fit.response_name}")]


@ieee
def sequential_table(fit: Fit) -> AnovaTable:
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
    return len(columns), squares_of(solution, columns, solution.estimates[columns])


def squares_of(solution: Solution, columns: Array, values: Array) -> float:
    """What the residual sum of squares gains when these kept columns' coefficients go from `values` to zero."""
    selector = np.zeros((len(columns), solution.rank))
    selector[np.arange(len(columns)), columns] = 1
    return departure_squares(solution, selector, values)


class Adjustment(NamedTuple):
    """A term's own design columns, and the others that it is tested after."""

    label: str
    own: Array
    others: Array


def adjustments(design: Design, solution: Solution, numeral: Numeral) -> list[Adjustment]:
    """Type II tests each term after all that do not contain it, and type III after all the others."""
    terms, assign = design.terms, design.assign
    if numeral == "III":
        check_type_3(design, solution)
        return [
            Adjustment(label, own, np.flatnonzero(assign != term))
            for term, label in enumerate([INTERCEPT, *terms.labels])
            if len(own := np.flatnonzero(assign == term))
        ]
    members = [frozenset(term) for term in terms.terms]
    return [
        Adjustment(
            label,
            design.columns_of(i),
            np.flatnonzero(np.array([True, *(not members[i] <= other for other in members)])[assign]),
        )
        for i, label in enumerate(terms.labels)
    ]


def numeral_for(design: Design, wanted: Numeral) -> Numeral:
    if wanted == "II" and not design.terms.terms and design.terms.intercept:
        warn("the model contains only an intercept: Type III test substituted")
        return "III"
    return wanted


def check_type_3(design: Design, solution: Solution) -> None:
    if solution.aliased.any():
        aliased = listing(design.names[j] for j in np.flatnonzero(solution.aliased))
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


@ieee
def adjusted_sources(fit: Fit, numeral: Numeral) -> list[Source]:
    sources, tol = [], fit.request.tol
    for label, own, others in adjustments(fit.design, fit.solution, numeral):
        solution, triangle = fit.solution, fit.triangle
        if len(own) + len(others) < len(fit.design.names):
            columns = np.sort(np.concatenate([own, others]))
            solution, triangle = regress(triangle, columns, tol, fit.n), triangle[:, np.append(columns, -1)]
            own = np.searchsorted(columns, own)
        sources.append(Source(label, *without_columns(solution, triangle, own, tol)))
    return sources


def adjusted_table(fit: Fit, wanted: Numeral) -> AnovaTable:
    """car's table of type II or III."""
    numeral = numeral_for(fit.design, wanted)
    sources = adjusted_sources(fit, numeral)
    if fit.df_residual == 0:
        raise LmpyError("residual df = 0: there is no error variance to test against")
    if fit.residual_norm == 0:
        raise LmpyError("residual sum of squares is 0 (within rounding error)")
    columns = f_tests(sources, residual_source(fit))
    shown = {label: columns[label] for label in ("Sum Sq", "Df", "F value", "Pr(>F)")}
    return AnovaTable(
        _heading(f"Anova Table (Type {numeral} tests)", fit), [*(s.label for s in sources), "Residuals"], shown
    )
