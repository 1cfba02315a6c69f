"""Sums of squares by term, all from the triangle: sequential (type I), and car's types II and III."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, warn
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.coefficients import zero_restrictions
from lmpy.inference.comparison import models_heading, require_comparable
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral, VarianceSource, adjustments, f_tests, numeral_for
from lmpy.linalg.solve import Solution, departure_squares, norm, regress
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import Differences, PValues, Statistics
from lmpy.validation import one_of


def sequential_effects(solution: Solution, assign: Array, labels: Sequence[str]) -> list[tuple[str, Array]]:
    """Return each term's label and its effects after the terms before it, with a row for each degree of freedom.

    The intercept is included, and a wholly aliased term is left out.
    """
    names = [INTERCEPT, *labels]
    effects = []
    first = 0
    for term, count in Counter(assign[solution.kept].tolist()).items():
        effects.append((names[term], solution.effects[first : first + count]))
        first += count
    return effects


def sequential(solution: Solution, assign: Array, labels: Sequence[str]) -> list[VarianceSource]:
    return sources_of(sequential_effects(solution, assign, labels))


def sources_of(terms: Iterable[tuple[str, Array]]) -> list[VarianceSource]:
    """Turn each term's effects on one response into its sum of squares."""
    return [VarianceSource(label, len(effects), float(norm(effects[:, 0]) ** 2)) for label, effects in terms]


def residual_source(fit: LeastSquaresFit) -> VarianceSource:
    return VarianceSource("Residuals", fit.df_residual, float(fit.rss))


def warn_if_perfect(fit: LeastSquaresFit, message: str) -> None:
    if fit.residual_norm < 1e-5 * fit.solution.fitted_norm:
        warn(message)


def _heading(title: str, fit: LeastSquaresFit) -> list[Part]:
    return [Heading(title), BLANK, Line(f"Response: {fit.response_name}")]


@ieee
def sequential_table(fit: LeastSquaresFit) -> AnovaTable:
    warn_if_perfect(fit, "ANOVA F-tests on an essentially perfect fit are unreliable")
    sources = sequential(fit.solution, fit.design.assign, fit.terms.labels)[fit.terms.intercept :]
    rows = [*(source.label for source in sources), "Residuals"]
    return AnovaTable(_heading("Analysis of Variance Table", fit), rows, f_tests(sources, residual_source(fit)))


def without_columns(solution: Solution, triangle: Array, columns: Array, tol: float) -> tuple[int, float]:
    """Return the degrees of freedom and the sum of squares that are lost by dropping these columns."""
    if solution.aliased.any():
        smaller = regress(triangle, np.delete(np.arange(len(solution.aliased)), columns), tol)
        lost = solution.rank - smaller.rank
        return lost, max(0, smaller.rss - solution.rss) if lost else 0
    restrictions = zero_restrictions(solution.rank, columns)
    return len(columns), departure_squares(solution.inverse, restrictions, solution.estimates[columns])


@ieee
def adjusted_sources(fit: LeastSquaresFit, numeral: Numeral) -> list[VarianceSource]:
    sources = []
    tol = fit.request.tol
    for label, own, others in adjustments(fit, numeral):
        solution = fit.solution
        triangle = fit.triangle
        if len(own) + len(others) < len(fit.design.names):
            columns = np.sort(np.concatenate([own, others]))
            solution = regress(triangle, columns, tol, fit.n)
            triangle = triangle[:, np.append(columns, -1)]
            own = np.searchsorted(columns, own)
        sources.append(VarianceSource(label, *without_columns(solution, triangle, own, tol)))
    return sources


def adjusted_table(fit: LeastSquaresFit, wanted: Numeral) -> AnovaTable:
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


def linear_anova(models: Sequence[FittedModel], numeral: Numeral, test: str | None) -> AnovaTable:
    """The table of one least-squares fit's terms, or of nested fits."""
    fits = [least_squares_fit(model, "anova against a linear model") for model in models]
    test = one_of("test", test, ("F", "Chisq", "LRT", "Cp", None))
    if len(fits) == 1:
        return sequential_table(fits[0]) if numeral == "I" else adjusted_table(fits[0], numeral)
    if numeral != "I":
        raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
    require_comparable(fits, same_weights=True)
    return _nested(fits, test)


@ieee
def _nested(fits: Sequence[LeastSquaresFit], test: str | None) -> AnovaTable:
    df = [before.df_residual - after.df_residual for before, after in itertools.pairwise(fits)]
    squares = [before.rss - after.rss for before, after in itertools.pairwise(fits)]
    largest = min(fits, key=lambda fit: fit.df_residual)
    scale = largest.sigma**2
    columns: dict[str, Sequence[MaybeNumber]] = {
        "Res.Df": [fit.df_residual for fit in fits],
        "RSS": [fit.rss for fit in fits],
        "Df": [None, *df],
        "Sum of Sq": Differences([None, *squares], [fit.rss for fit in fits]),
    }
    # R leaves the test blank if the df do not change, or if the larger model fits worse.
    f_values = [s / d / scale if d and not s / d < 0 else None for d, s in zip(df, squares, strict=True)]
    tests = list(zip(map(abs, df), f_values, strict=True))
    if test == "F":
        columns["F"] = Statistics([None, *f_values])
        p_values = [None if f is None else special.fdtrc(d, largest.df_residual, f) for d, f in tests]
        columns["Pr(>F)"] = PValues([None, *p_values])
    elif test == "Cp":
        columns["Cp"] = Statistics([fit.rss + 2 * scale * (largest.counts.rows - fit.df_residual) for fit in fits])
    elif test is not None:
        columns["Pr(>Chi)"] = PValues([None, *(None if f is None else special.chdtrc(d, d * f) for d, f in tests)])
    return AnovaTable(*models_heading("Analysis of Variance Table", [fit.terms.formula for fit in fits]), columns)
