"""Joint tests that several contrasts are all zero, and their table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import FReference
from lmpy.inference.coefficients import wald_statistic, wald_test
from lmpy.inference.grid import Grid
from lmpy.linalg.triangle import column_norms
from lmpy.means.combinations import Combinations, DfRule
from lmpy.means.emmeans.display import family_tables, label_column, number_cells, p_value_cells, statistic_cells
from lmpy.means.emmeans.reference_grid import known_column
from lmpy.means.emmeans.report import Report
from lmpy.printing.numbers import count, round_half_even, with_leeway
from lmpy.printing.parts import Column, Line, Part
from lmpy.printing.result import Result
from lmpy.settings import current

_RANK_TOLERANCE = 1e-9
_NOTES = {"d": "df1 reduced due to linear dependence", "e": "df1 reduced due to non-estimability"}


class _Test(NamedTuple):
    term: str
    df1: int
    df2: float
    chisq: float
    #: The letters of `_NOTES` that apply.
    notes: str
    #: How far R's F ratio may be from this one. R works out that of "(confounded)" from other, rounded ratios.
    margin: float = 0


@dataclass(frozen=True, repr=False, eq=False)
class JointTests(Result):
    """What `joint_tests` and `test(joint=True)` return. `tests["p.value"]` is a column of `to_frame()`.

    >>> joint_tests(lm("breaks ~ wool * tension", dataset("warpbreaks")))["F.ratio"].round(3).tolist()
    [3.765, 8.498, 4.189]
    """

    _tests: Sequence[_Test]
    #: The `by` columns, with a row for each test.
    _families: Grid
    #: Whether the tests are of a model's terms. Otherwise each family has one test, and they share a table.
    _of_terms: bool = True

    def to_frame(self) -> pd.DataFrame:
        """emmeans' columns at full precision. Tests on infinite degrees of freedom also have `Chisq`.

        >>> list(joint_tests(lm("weight ~ group", dataset("PlantGrowth"))).to_frame())
        ['model term', 'df1', 'df2', 'F.ratio', 'p.value']
        """
        terms = {"model term": [test.term for test in self._tests]} if self._of_terms else {}
        parts = [terms, self._families.newdata(), self._numbers()]
        return pd.concat([pd.DataFrame(part) for part in parts if part], axis=1)

    def tidy(self) -> pd.DataFrame:
        """The same table under broom's names.

        >>> list(joint_tests(lm("weight ~ group", dataset("PlantGrowth"))).tidy())
        ['term', 'num.df', 'den.df', 'statistic', 'p.value']
        """
        names = {"model term": "term", "df1": "num.df", "df2": "den.df", "F.ratio": "statistic"}
        return self.to_frame().rename(columns=names)

    def __getitem__(self, column: str) -> pd.Series:
        frame = self.to_frame()
        return frame[known_column(column, list(frame.columns), "these results")]

    def _numbers(self) -> dict[str, Array]:
        tests = self._tests
        ratios, p_values = np.array([wald_test(each.chisq, each.df1, FReference(each.df2)) for each in tests]).T
        df2 = np.array([test.df2 for test in tests], float)
        numbers = {"df1": np.array([test.df1 for test in tests]), "df2": df2, "F.ratio": ratios}
        if np.isinf(df2).all():
            numbers["Chisq"] = np.array([test.chisq for test in tests])
        return numbers | {"p.value": np.where(np.isnan(df2), np.nan, p_values)}

    def _layout(self) -> list[Part]:
        numbers = self._numbers()
        ratios = numbers["F.ratio"]
        missing = np.isnan(ratios)
        digits = current().digits
        margins = np.array([test.margin for test in self._tests])
        columns = [
            Column("df1", [count(test.df1) for test in self._tests]),
            Column("df2", number_cells(numbers["df2"], numbers["df2"].round(2), digits)),
            Column("F.ratio", with_leeway(statistic_cells(ratios, missing), margin=margins)),
        ]
        if "Chisq" in numbers:
            if self._of_terms:
                # R multiplies the F ratio after rounding it, and so does the print. The frame does not.
                cells = statistic_cells(round_half_even(ratios, 3) * numbers["df1"], missing)
            else:
                cells = number_cells(numbers["Chisq"], round_half_even(numbers["Chisq"], 3), digits)
            columns.append(Column("Chisq", with_leeway(cells, margin=margins * numbers["df1"])))
        columns.append(Column("p.value", with_leeway(p_value_cells(numbers["p.value"]), margin=margins)))
        used = [letter for letter in _NOTES if any(letter in test.notes for test in self._tests)]
        if used:
            marks = [" ".join(letter if letter in test.notes else " " for letter in _NOTES) for test in self._tests]
            columns.append(Column("note", marks))
        families = self._families
        if self._of_terms:
            terms = Column("model term", [test.term for test in self._tests], left=True)
            tables = family_tables(families, list(families.levels), [terms, *columns], digits)
        else:
            labels = [label_column(name, families.column(name), digits) for name in families.levels]
            tables = family_tables(families, [], [*labels, *columns], digits)
        return [*tables, *(Line(f"{letter}: {_NOTES[letter]} ") for letter in used)]


@ieee
def joint_test_of_rows(report: Report) -> JointTests:
    """In each family, test that all the estimates equal the null value."""
    numbers = report.numbers.whole()
    numbers = replace(numbers, values=numbers.values - report.null)
    groups = report.grid.groups(report.by)
    found = [(rows[0], test) for rows in groups for test in family_tests({"": numbers.take(rows)})]
    if not found:
        raise LmpyError("there is nothing to test: none of these can be estimated, with an error")
    firsts, tests = zip(*found, strict=True)
    if report.null and any("d" in test.notes for test in tests):
        raise LmpyError("Rows are linearly dependent - cannot do the test when 'null' != 0; test independent contrasts")
    return JointTests(tests, report.grid.take(np.array(firsts)).only(report.by), False)


class _Hypothesis(NamedTuple):
    """Contrasts that are tested together against zero, each scaled to have a root of length one."""

    values: Array
    root: Array
    violations: Array

    @staticmethod
    def of(contrasts: Combinations) -> _Hypothesis:
        """Leave out the contrasts that the model makes zero, and those of means that do not exist."""
        lengths = column_norms(contrasts.root.T)
        violations = contrasts.clear_violations
        kept = (contrasts.undefined == 0) & ((lengths > 0) | violations.any(axis=1))
        scales = np.where(lengths > 0, lengths, 1)[kept, None]
        return _Hypothesis(
            contrasts.values[kept] / scales[:, 0], contrasts.root[kept] / scales, violations[kept] / scales
        )

    @staticmethod
    def stacked(hypotheses: Sequence[_Hypothesis]) -> _Hypothesis:
        return _Hypothesis(*map(np.concatenate, zip(*hypotheses, strict=True)))

    def estimable_part(self) -> _Hypothesis:
        """Return a basis of the estimable combinations of these contrasts: those whose violations cancel."""
        if not self.violations.any():
            return self
        sizes = np.abs(self.violations).max(axis=0)
        basis = linalg.null_space((self.violations[:, sizes > 0] / sizes[sizes > 0]).T, 1e-7).T
        return _Hypothesis(basis @ self.values, basis @ self.root, np.zeros((len(basis), len(sizes))))

    def wald(self, signs: Array) -> tuple[int, float]:
        """The rank of the contrasts, and Wald's chi-squared statistic."""
        if not (self.root.size and np.isfinite(self.root).all()):
            return 0, 0.0
        basis, triangle, order = linalg.qr(self.root.T, mode="economic", pivoting=True)
        rank = int((np.abs(triangle.diagonal()) > _RANK_TOLERANCE).sum())
        if rank == 0:
            return 0, 0.0
        independent = linalg.solve_triangular(triangle[:rank, :rank], self.values[order[:rank]], trans="T")
        if (signs == 1).all():
            return rank, float(independent @ independent)
        return rank, wald_statistic((basis[:, :rank].T * signs) @ basis[:, :rank], independent)


def family_tests(contrasts: Mapping[str, Combinations]) -> Iterator[_Test]:
    """A test of each term, and one of the estimable contrasts that belong to no single term."""
    hypotheses = {term: _Hypothesis.of(own) for term, own in contrasts.items()}
    estimable = {term: hypothesis.estimable_part() for term, hypothesis in hypotheses.items()}
    for term, own in contrasts.items():
        rank, chisq = estimable[term].wald(own.signs)
        if rank:
            is_incomplete = not own.estimable.all()
            is_dependent = rank < len(own.values) - len(hypotheses[term].values) + len(estimable[term].values)
            yield _Test(
                term, rank, _denominator_df(own, estimable[term]), chisq, "d" * is_dependent + "e" * is_incomplete
            )
    if any(hypothesis.violations.any() for hypothesis in hypotheses.values()):
        like = next(iter(contrasts.values()))
        everything = _Hypothesis.stacked(list(hypotheses.values())).estimable_part()
        rank, chisq = everything.wald(like.signs)
        tested_rank, tested_chisq = _Hypothesis.stacked(list(estimable.values())).wald(like.signs)
        if rank > tested_rank:
            df1 = rank - tested_rank
            margin = 5e-4 * (rank + tested_rank) / df1
            yield _Test("(confounded)", df1, _denominator_df(like, everything), chisq - tested_chisq, "", margin)


def _denominator_df(contrasts: Combinations, hypothesis: _Hypothesis) -> float:
    """Return the denominator's degrees of freedom, by the rule that emmeans' results follow.

    The contrasts are written as weights of the coefficients, and made orthogonal by Gram-Schmidt. The answer is the
    least of their own degrees of freedom.
    """
    rule = contrasts.df_rule
    if not isinstance(rule, DfRule):
        return float(np.nanmin(rule))
    scales = column_norms(rule.root.T)
    rows = hypothesis.root[:, : rule.root.shape[1]]
    weights = linalg.lstsq((rule.root / scales[:, None]).T, rows.T)[0].T / scales
    orthogonal = np.empty((0, weights.shape[1]))
    for row in weights:
        rest = row - (orthogonal @ row) @ orthogonal
        if (length := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(row):
            orthogonal = np.vstack([orthogonal, rest / length])
    return float(rule.approximation.of_contrasts(orthogonal @ rule.root).min())
