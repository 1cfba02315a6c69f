"""Multivariate tests of a fit's terms, or of nested fits against each other.

The four statistics and their F approximations are those of Rencher, Methods of Multivariate Analysis.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import NOISE, Fit
from lmpy.inference.comparison import models_heading, require_comparable
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral, adjustments, numeral_for
from lmpy.labelled import labelled_frame
from lmpy.linalg.solve import Solution, solve, solve_triangle
from lmpy.linalg.triangle import column_norms, triangulated
from lmpy.models.lm.anova import sequential_effects
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.models.multivariate.each_response import response_labels
from lmpy.printing.numbers import MaybeNumber, format_numbers
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.tables import Numbers, PValues
from lmpy.validation import true_or_false

ManovaTest = Literal["Pillai", "Wilks", "Hotelling-Lawley", "Roy"]


class Criterion(NamedTuple):
    """A multivariate test statistic, and the F that approximates it."""

    value: float
    f: float
    num_df: float
    den_df: float

    @property
    def p_value(self) -> float | None:
        """There is no p-value where the larger of two models fits worse."""
        return None if self.f < 0 else float(special.fdtrc(self.num_df, self.den_df, self.f))


def _pillai(eigenvalues: Array, df: int, error_df: int) -> Criterion:
    rank = min(len(eigenvalues), df)
    trace = (eigenvalues / (1 + eigenvalues)).sum()
    num_df = len(eigenvalues) * df
    den_df = rank * (error_df - len(eigenvalues) + rank)
    # This is rank - trace, summed so that it keeps its digits where the trace is near its greatest value.
    shortfall = (1 / (1 + eigenvalues[:rank])).sum() - (eigenvalues[rank:] / (1 + eigenvalues[rank:])).sum()
    return Criterion(trace, trace / shortfall * den_df / num_df, num_df, den_df)


def _wilks(eigenvalues: Array, df: int, error_df: int) -> Criterion:
    """Wilks's lambda, with Rao's F approximation."""
    responses = len(eigenvalues)
    num_df = len(eigenvalues) * df
    log_ratio = np.log1p(eigenvalues).sum()
    spread = responses**2 + df**2 - 5
    power = np.sqrt((num_df**2 - 4) / spread) if spread > 0 else 1
    den_df = power * (error_df - (responses - df + 1) / 2) - num_df / 2 + 1
    return Criterion(np.exp(-log_ratio), np.expm1(log_ratio / power) * den_df / num_df, num_df, den_df)


def _hotelling_lawley(eigenvalues: Array, df: int, error_df: int) -> Criterion:
    rank = min(len(eigenvalues), df)
    num_df = len(eigenvalues) * df
    den_df = rank * (error_df - len(eigenvalues) - 1) + 2
    return Criterion(eigenvalues.sum(), eigenvalues.sum() / rank * den_df / num_df, num_df, den_df)


def _roy(eigenvalues: Array, df: int, error_df: int) -> Criterion:
    """Roy's largest root, whose F is only an upper bound."""
    num_df = max(len(eigenvalues), df)
    den_df = error_df - num_df + df
    return Criterion(eigenvalues[0], eigenvalues[0] * den_df / num_df, num_df, den_df)


#: Each takes the eigenvalues of E⁻¹H, one for each response and the largest first, and the df of H and of E.
CRITERIA: dict[ManovaTest, Callable[[Array, int, int], Criterion]] = {
    "Pillai": _pillai,
    "Wilks": _wilks,
    "Hotelling-Lawley": _hotelling_lawley,
    "Roy": _roy,
}


RANK_TOLERANCE = 1e-7
_TIDY_NAMES = {
    **{"Pillai": "pillai", "Wilks": "wilks", "Hotelling-Lawley": "hl", "Roy": "roy"},
    **{"Df": "df", "approx F": "statistic", "num Df": "num.df", "den Df": "den.df", "Pr(>F)": "p.value"},
}


@dataclass(frozen=True, repr=False, eq=False)
class ManovaSummary(AnovaTable):
    """The multivariate test of each term after those before it.

    >>> summary = manova("cbind(mpg, hp) ~ wt", dataset("mtcars")).summary()
    >>> summary.to_frame().loc["wt", "Pillai"].round(4).item()
    0.7534
    """

    _eigenvalues: Array

    @property
    def eigenvalues(self) -> pd.DataFrame:
        """Each term's eigenvalues of E⁻¹H, its sums of squares and products over the residuals', the largest first."""
        count, width = self._eigenvalues.shape
        return labelled_frame(self._eigenvalues.copy(), self._rows[:count], [str(j + 1) for j in range(width)])

    def _tidy_columns(self) -> dict[str, Array]:
        return {_TIDY_NAMES[label]: np.array(values, float) for label, values in self._columns.items()}

    def _layout(self) -> list[Part]:
        if len(self._columns) > 1:
            return super()._layout()
        table = Table(self._rows, [Column("Df", format_numbers(self._columns["Df"]))])
        return [Line("No error degrees of freedom"), BLANK, table]


@ieee
def manova_summary(fits: ResponseFits, test: ManovaTest, intercept: bool, tol: float) -> ManovaSummary:
    responses = fits.responses
    intercept = true_or_false("intercept", intercept)
    terms = [(label, effects) for label, effects in _sequential(responses) if intercept or label != INTERCEPT]
    if responses.df_residual == 0:
        columns = {"Df": [len(effects) for _, effects in terms]}
        return ManovaSummary([], [label for label, _ in terms], columns, np.empty((0, len(fits))))
    rows, tests, eigenvalues = _term_tests(fits, terms, test, test, tol)
    return ManovaSummary([], *_with_residuals(rows, tests, responses), eigenvalues)


@ieee
def anova_of_terms(fits: ResponseFits, numeral: Numeral, test: ManovaTest) -> AnovaTable:
    responses = fits.responses
    if numeral == "I":
        rows, columns, _ = _term_tests(fits, _sequential(responses), test, test, RANK_TOLERANCE)
        return AnovaTable([Heading("Analysis of Variance Table"), BLANK], *_with_residuals(rows, columns, responses))
    numeral = numeral_for(responses.design, numeral)
    terms = adjusted_effects(fits[0], responses.solution, numeral)
    rows, columns, _ = _term_tests(fits, terms, test, "test stat", RANK_TOLERANCE)
    return AnovaTable([BLANK, Heading(f"Type {numeral} MANOVA Tests: {test} test statistic")], rows, columns)


@ieee
def anova_of_nested(models: Sequence[ResponseFits], test: ManovaTest) -> AnovaTable:
    if len({len(fits) for fits in models}) > 1:
        raise LmpyError("the response differs between the models: they have different numbers of columns")
    df = [fits.responses.df_residual for fits in models]
    error = _error_triangle(models[df.index(min(df))], RANK_TOLERANCE)
    error_df = min(df)
    for same_response in zip(*models, strict=True):
        require_comparable(same_response, same_weights=True)
    triangles = [triangulated(fits.residual_root("anova")) for fits in models]
    whitened = [solve_triangle(error, triangle.T, transposed=True) for triangle in triangles]
    changes = [after - before for before, after in itertools.pairwise(df)]
    criteria: list[Criterion | None] = [None]
    for change, (before, after) in zip(changes, itertools.pairwise(each @ each.T for each in whitened), strict=True):
        eigenvalues = np.linalg.eigvalsh(after - before if change > 0 else before - after)[::-1]
        criteria.append(CRITERIA[test](eigenvalues, abs(change), error_df) if change else None)
    generalised_variances = [
        np.exp(2 * np.log(np.abs(each.diagonal())).mean()) / own for each, own in zip(triangles, df, strict=True)
    ]
    columns: dict[str, Numbers] = {"Res.Df": df, "Df": [None, *changes], "Gen.var.": generalised_variances}
    heading, rows = models_heading(
        "Analysis of Variance Table", [fits.responses.design.terms.formula for fits in models]
    )
    return AnovaTable(heading, rows, columns | _test_columns(test, criteria))


def _sequential(responses: Responses) -> list[tuple[str, Array]]:
    return sequential_effects(responses.solution, responses.design.assign, responses.design.terms.labels)


def adjusted_effects(fit: Fit, solution: Solution, numeral: Numeral) -> list[tuple[str, Array]]:
    """Each term's effects on all the responses of `solution`, when it enters after those that it is adjusted for."""
    design = solution.design_effects
    terms = []
    for label, own, others in adjustments(fit, numeral):
        triangle = triangulated(np.hstack([design[:, others], design[:, own], solution.effects]))
        reordered = solve(triangle, len(others) + len(own), fit.request.tol)
        terms.append((label, reordered.effects[reordered.kept >= len(others)]))
    return terms


def _term_tests(
    fits: ResponseFits, terms: Sequence[tuple[str, Array]], test: ManovaTest, name: str, tol: float
) -> tuple[list[str], dict[str, Numbers], Array]:
    """Test each term from its effects. It returns the table's rows and columns, and the terms' eigenvalues."""
    error = _error_triangle(fits, tol)
    error_df = fits.responses.df_residual
    eigenvalues = np.zeros((len(terms), len(fits)))
    criteria = []
    for own, (_, effects) in zip(eigenvalues, terms, strict=True):
        own[: len(effects)] = np.linalg.svd(solve_triangle(error, effects.T, transposed=True), compute_uv=False) ** 2
        criteria.append(CRITERIA[test](own, len(effects), error_df) if len(effects) else None)
    df: dict[str, Numbers] = {"Df": [len(effects) for _, effects in terms]}
    return [label for label, _ in terms], df | _test_columns(name, criteria), eigenvalues


def _test_columns(name: str, criteria: Sequence[Criterion | None]) -> dict[str, Numbers]:
    labels = (name, "approx F", "num Df", "den Df")
    columns: dict[str, Numbers] = {label: [each and each[j] for each in criteria] for j, label in enumerate(labels)}
    return columns | {"Pr(>F)": PValues(None if each is None else each.p_value for each in criteria)}


def _with_residuals(
    rows: list[str], columns: dict[str, Numbers], responses: Responses
) -> tuple[list[str], dict[str, Numbers]]:
    last: dict[str, MaybeNumber] = {"Df": responses.df_residual}
    longer = {label: [*values, last.get(label)] for label, values in columns.items()}
    return [*rows, "Residuals"], {**longer, "Pr(>F)": PValues(longer["Pr(>F)"])}


def _error_triangle(fits: ResponseFits, tol: float) -> Array:
    """Return the QR triangle of the residuals, and refuse if it lacks full rank.

    As in R, `tol` applies to the residuals' correlations.
    """
    responses = fits.responses
    count = len(fits)
    if responses.df_residual < count:
        raise LmpyError(
            f"residuals have rank {responses.df_residual} < {count}: a multivariate test needs a residual degree of "
            "freedom for each response. Use fewer responses, or summary_aov() to test each by itself"
        )
    triangle = triangulated(fits.residual_root("a multivariate test"))
    varies = responses.residual_norms > NOISE * column_norms(responses.solution.effects)
    unit = triangle / np.where(varies, column_norms(triangle), np.inf)
    found = solve(triangulated(unit.T @ unit), count, tol)
    if found.rank < count:
        labels = response_labels(responses)
        raise LmpyError(
            f"residuals have rank {found.rank} < {count}: the model and the other responses determine "
            f"{listing(repr(labels[j]) for j in np.flatnonzero(found.aliased))}. Leave that out of the response"
        )
    return triangle
