"""`joint_tests`: a table like a type III anova, from joint tests of contrasts among a model's means."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import linalg

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import FReference
from lmpy.fitting.kinds import FittedModel
from lmpy.fitting.predictors import OFFSET_ARGUMENT
from lmpy.inference.coefficients import Covariance, wald_statistic, wald_test
from lmpy.inference.grid import Grid, shifted
from lmpy.linalg.triangle import column_norms
from lmpy.means.combinations import Combinations, DfRule
from lmpy.means.emmeans.averaging import Averaging
from lmpy.means.emmeans.comparing import names_in_argument
from lmpy.means.emmeans.display import family_tables, number_cells, p_value_cells, statistic_cells
from lmpy.means.emmeans.estimated import EstimatedMeans
from lmpy.means.emmeans.reference_grid import ReferenceGrid, Weights, known_column
from lmpy.means.model import MeanModel
from lmpy.printing.numbers import count, round_half_even, with_leeway
from lmpy.printing.parts import Column, Line, Part
from lmpy.printing.result import Result
from lmpy.settings import current
from lmpy.validation import degrees_of_freedom, one_of

_MOST_TERMS = 1023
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
    """What `joint_tests` returns. `tests["p.value"]` is a column of `to_frame()`.

    >>> joint_tests(lm("breaks ~ wool * tension", dataset("warpbreaks")))["F.ratio"].round(3).tolist()
    [3.765, 8.498, 4.189]
    """

    _tests: Sequence[_Test]
    #: The `by` columns, with a row for each test.
    _families: Grid

    def to_frame(self) -> pd.DataFrame:
        """emmeans' columns at full precision. Tests on infinite degrees of freedom also have `Chisq`.

        >>> list(joint_tests(lm("weight ~ group", dataset("PlantGrowth"))).to_frame())
        ['model term', 'df1', 'df2', 'F.ratio', 'p.value']
        """
        terms = {"model term": [test.term for test in self._tests]}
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
            Column("model term", [test.term for test in self._tests], left=True),
            Column("df1", [count(test.df1) for test in self._tests]),
            Column("df2", number_cells(numbers["df2"], numbers["df2"].round(2), digits)),
            Column("F.ratio", with_leeway(statistic_cells(ratios, missing), margin=margins)),
        ]
        if "Chisq" in numbers:
            # R multiplies the F ratio after rounding it, and so does the print. The frame does not.
            cells = statistic_cells(round_half_even(ratios, 3) * numbers["df1"], missing)
            columns.append(Column("Chisq", with_leeway(cells, margin=margins * numbers["df1"])))
        columns.append(Column("p.value", with_leeway(p_value_cells(numbers["p.value"]), margin=margins)))
        used = [letter for letter in _NOTES if any(letter in test.notes for test in self._tests)]
        if used:
            marks = [" ".join(letter if letter in test.notes else " " for letter in _NOTES) for test in self._tests]
            columns.append(Column("note", marks))
        tables = family_tables(self._families, list(self._families.levels), columns, digits)
        return [*tables, *(Line(f"{letter}: {_NOTES[letter]} ") for letter in used)]


def joint_tests(
    fit: FittedModel | EstimatedMeans,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    weights: Weights = "equal",
    mode: str | None = None,
    df: float | None = None,
    ddf: str | None = None,
    vcov: Covariance = None,
) -> JointTests:
    """emmeans' `joint_tests`: for each term of `fit`, the joint test of its contrasts among the adjusted means.

    These are type III tests whatever contrasts the fit has. A covariate counts at one unit either side of its mean, so
    the factors that it interacts with are tested at that mean. `by` gives a table for each level of some columns, and
    `at`, `weights`, `mode`, `df`, `ddf` and `vcov` are as for `emmeans`. `fit` may also be a result of `emmeans`.

    >>> print(joint_tests(lm("mpg ~ factor(am) * wt", dataset("mtcars"))))  # doctest: +NORMALIZE_WHITESPACE
     model term df1 df2 F.ratio p.value
     am           1  28   2.334  0.1378
     wt           1  28  79.362 <0.0001
     am:wt        1  28  13.450  0.0010
    <BLANKLINE>
    """
    weights = one_of("weights", weights, get_args(Weights))
    df = None if df is None else degrees_of_freedom(df)
    if isinstance(fit, EstimatedMeans):
        if weights != "equal" or any(each is not None for each in (at, mode, ddf, vcov)):
            raise LmpyError("these means are made already: give `at`, `weights`, `mode`, `ddf` and `vcov` to emmeans")
        return _tests_of_means(fit._report.grid, fit._report.numbers.whole(), names_in_argument(by), df)
    model = MeanModel.of(fit, "joint_tests", vcov, mode, ddf)
    reference = _with_spread_covariates(ReferenceGrid.of(model, at), at or {})
    families = [known_column(name, reference.single_columns) for name in names_in_argument(by)]
    _, families = reference.with_nests([], list(dict.fromkeys(families)))
    covariates = set(reference.varying).difference(reference.counted)
    nests = {(inner, outer) for inner, outers in reference.parents.items() for outer in outers}
    nests |= {pair for pair in reference.nested_in_formula(reference.varying) if covariates.intersection(pair)}
    # Linear means differ only along the model's own terms. Probabilities can interact in any way.
    terms = reference.terms if model.structure.transform is None else [list(reference.predictors.columns)]
    compared = [name for name in reference.varying if name not in families and name != OFFSET_ARGUMENT]
    tested = _terms_to_test(compared, [[*term, *reference.outcomes] for term in terms or [()]], nests)
    # An offset is no part of the effect of a column that is in both, as t is in t + offset(log(t)).
    offset = 0.0 if model.structure.transform is None else None
    return _tests(Averaging(model, reference, weights, offset=offset).means, tested, families, nests, df)


def _with_spread_covariates(reference: ReferenceGrid, at: Collection[str]) -> ReferenceGrid:
    """A covariate needs two values to have a test. R's are its mean less and plus one."""
    columns = dict(reference.columns)
    for name in set(reference.single_columns).difference(at, [OFFSET_ARGUMENT]):
        if columns[name].role == "covariate" and any(name in term for term in reference.terms):
            ends = shifted(columns[name].values.take(np.zeros(2, int)), np.array([-1, 1]))
            columns[name] = replace(columns[name], values=ends)
    return replace(reference, columns=columns)


def _tests_of_means(grid: Grid, numbers: Combinations, by: Sequence[str], df: float | None) -> JointTests:
    families = list(dict.fromkeys(known_column(name, grid.levels, "these results") for name in by))
    if grid.size < np.prod([len(levels) for levels in grid.levels.values()]):
        raise LmpyError("joint_tests of means needs crossed factors, and some of these are nested; give it the fit")
    compared = [name for name, levels in grid.levels.items() if len(levels) > 1 and name not in families]
    return _tests(partial(_margin, grid, numbers), _terms_to_test(compared, [compared], set()), families, set(), df)


def _margin(grid: Grid, numbers: Combinations, names: Sequence[str]) -> tuple[Grid, Combinations]:
    cells = grid.groups(names)
    return grid.take(np.array([rows[0] for rows in cells])), numbers.averaged(cells)


def _terms_to_test(
    compared: Sequence[str], terms: Sequence[Collection[str]], nests: Collection[tuple[str, str]]
) -> list[list[str]]:
    """Each set of compared columns that lies within a term, with those it is nested in. Main effects come first."""
    found = set()
    for term in terms:
        own = [name for name in compared if name in term]
        if 2 ** len(own) - 1 > _MOST_TERMS:
            raise LmpyError(
                f"joint_tests would cross {len(own)} columns into more than {_MOST_TERMS:,} tests, which is the limit; "
                "give it the result of emmeans for a few of them"
            )
        for size in range(1, len(own) + 1):
            for names in itertools.combinations(own, size):
                whole = {*names, *(outer for inner, outer in nests if inner in names)}
                found.add(tuple(place for place, name in enumerate(compared) if name in whole))
    return [[compared[place] for place in places] for places in sorted(found, key=lambda each: (len(each), each))]


@ieee
def _tests(
    means_of: Callable[[Sequence[str]], tuple[Grid, Combinations]],
    terms: Sequence[Sequence[str]],
    by: Sequence[str],
    nests: Collection[tuple[str, str]],
    df: float | None,
) -> JointTests:
    families, _ = means_of(by)
    places = {cell: place for place, cell in enumerate(families.cells(by).tolist())}
    contrasts: list[dict[str, Combinations]] = [{} for _ in places]
    for names in terms:
        grid, numbers = means_of([*names, *by])
        numbers = numbers if df is None else numbers.with_df(df)
        outers = {outer for inner, outer in nests if inner in names}
        for name in (name for name in names if name not in outers):
            grid, numbers = _consecutive(grid, numbers, name, [*names, *by])
        for rows in grid.groups(by) if grid.size else ():
            contrasts[places[int(grid.cells(by)[rows[0]])]][":".join(names)] = numbers.take(rows)
    found = [(place, test) for place, own in enumerate(contrasts) for test in _family_tests(own)]
    if not found:
        raise LmpyError("there is nothing to test: no column has contrasts that can be estimated, with an error")
    family_of, tests = zip(*found, strict=True)
    return JointTests(tests, families.take(np.array(family_of)).only(by))


def _consecutive(grid: Grid, numbers: Combinations, name: str, columns: Sequence[str]) -> tuple[Grid, Combinations]:
    """Each level of one column less the one before it, at each cell of the other columns."""
    cells = grid.groups(other for other in columns if other != name)
    later = np.concatenate([rows[1:] for rows in cells])
    earlier = np.concatenate([rows[:-1] for rows in cells])
    order = np.argsort(later)
    return grid.take(later[order]), numbers.subtracted(later[order], earlier[order])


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


def _family_tests(contrasts: Mapping[str, Combinations]) -> Iterator[_Test]:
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
