"""Tests that compare the means or the variances of groups, given as `response ~ group`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.anova_tables.sums import Source, f_tests
from lmpy.arrays import Array, ieee
from lmpy.design.frame import build_frame
from lmpy.design.survey import check_types, survey
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.factors import sorted_factor
from lmpy.fitting.arguments import new_request
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Terms, parse_formula
from lmpy.inference.adjust import METHODS, p_adjust
from lmpy.inference.results import HypothesisTest, TestTable
from lmpy.printing.numbers import format_p_values
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import split_columns
from lmpy.settings import current
from lmpy.validation import one_of


@dataclass(frozen=True)
class Groups:
    terms: Terms
    labels: list[str]
    samples: list[Array]
    dropped_rows: bool

    @property
    def sizes(self) -> Array:
        return np.array([len(sample) for sample in self.samples])

    @property
    def means(self) -> Array:
        return np.array([sample.mean() for sample in self.samples])

    @property
    def squares(self) -> Array:
        return np.array([np.square(sample - sample.mean()).sum() for sample in self.samples])

    def variances(self) -> Array:
        if self.sizes.min() < 2:
            lone = self.labels[self.sizes.argmin()]
            raise LmpyError(
                f"not enough observations: there must be at least 2 observations in each group, and {lone!r} has 1"
            )
        variances: Array = self.squares / (self.sizes - 1)
        return variances

    def name(self, joint: str) -> str:
        return f"{column_label(self.terms.variables[0])} {joint} {deparse(self.terms.formula.right)}"

    def f_test(self) -> dict[str, list[Any]]:
        between = (self.sizes * (self.means - np.average(self.means, weights=self.sizes)) ** 2).sum()
        count = len(self.samples)
        return f_tests([Source("", count - 1, between)], Source("", int(self.sizes.sum()) - count, self.squares.sum()))


def _groups(purpose: str, formula: str, data: Any, subset: Any) -> Groups:
    """Several variables on the right are crossed, and numbers count as labels."""
    request = new_request(purpose, parse_formula(formula), data=data, subset=subset)
    if request.scope.partitions is not None:
        raise LmpyError(f"{purpose} needs the data in memory; pass data.compute()")
    terms = request.terms()
    frame = build_frame(Evaluator(request.scope), terms.variables, request.selection)
    check_types(terms, frame)
    survey(terms, frame)
    response, *groupings = (frame[variable] for variable in terms.variables)
    if not groupings or any(each.width > 1 for each in (response, *groupings)):
        raise LmpyError("'formula' should be of the form response ~ group")
    factors = [each if each.kind == "factor" else sorted_factor(each.flat) for each in groupings]
    by_cell = pd.Series(response.flat.numbers).groupby([each.data for each in reversed(factors)])
    samples = {key[::-1]: sample.to_numpy() for key, sample in by_cell}
    if len(samples) < 2:
        raise LmpyError("not enough groups: all observations are in the same group")
    labels = [".".join(each.levels[code] for each, code in zip(factors, key, strict=True)) for key in samples]
    return Groups(terms, labels, list(samples.values()), frame.missing_count > 0)


@ieee
def oneway_test(formula: str, data: Any = None, *, subset: Any = None, var_equal: bool = False) -> HypothesisTest:
    """R's `oneway.test`: Welch's test that the groups' means are equal, or the classic F test with `var_equal`.

    >>> round(oneway_test("weight ~ group", dataset("PlantGrowth")).p_value, 5)
    0.01739
    """
    groups = _groups("oneway_test", formula, data, subset)
    count, weights = len(groups.samples), groups.sizes / groups.variances()
    if var_equal:
        table = groups.f_test()
        f, df = table["F value"][0], table["Df"][1]
    else:
        imbalance = ((1 - weights / weights.sum()) ** 2 / (groups.sizes - 1)).sum() / (count**2 - 1)
        between = (weights * (groups.means - (weights * groups.means).sum() / weights.sum()) ** 2).sum() / (count - 1)
        f, df = between / (1 + 2 * (count - 2) * imbalance), float(1 / (3 * imbalance))
    method = "One-way analysis of means" + ("" if var_equal else " (not assuming equal variances)")
    p_value = float(special.fdtrc(count - 1, df, f))
    return HypothesisTest(method, groups.name("and"), "F", float(f), {"num df": count - 1, "denom df": df}, p_value)


@ieee
def bartlett_test(formula: str, data: Any = None, *, subset: Any = None) -> HypothesisTest:
    """R's `bartlett.test` that the groups' variances are equal. It relies on normal errors.

    >>> round(bartlett_test("weight ~ group", dataset("PlantGrowth")).p_value, 4)
    0.2371
    """
    from scipy.stats import bartlett

    groups = _groups("bartlett_test", formula, data, subset)
    statistic = float(bartlett(*groups.samples).statistic) if groups.variances().any() else np.nan
    df = len(groups.samples) - 1
    method, p_value = "Bartlett test of homogeneity of variances", float(special.chdtrc(df, statistic))
    return HypothesisTest(method, groups.name("by"), "Bartlett's K-squared", statistic, {"df": df}, p_value)


@ieee
def levene_test(formula: str, data: Any = None, *, subset: Any = None, center: str = "median") -> TestTable:
    """car's `leveneTest` that the groups' variances are equal, about the "median" or the "mean".

    >>> round(levene_test("weight ~ group", dataset("PlantGrowth")).p_value, 4)
    0.3412
    """
    center = one_of("center", center, ("median", "mean"))
    groups = _groups("levene_test", formula, data, subset)
    distances = [np.abs(sample - getattr(np, center)(sample)) for sample in groups.samples]
    table = Groups(groups.terms, groups.labels, distances, groups.dropped_rows).f_test()
    heading = [Heading(f"Levene's Test for Homogeneity of Variance (center = {center})")]
    columns = {label: table[label] for label in ("Df", "F value", "Pr(>F)")}
    return TestTable(
        heading, ["group", " "], columns, float(table["F value"][0]), tuple(table["Df"]), float(table["Pr(>F)"][0])
    )


@ieee
def pairwise_t_test(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    p_adjust_method: str = "holm",
    pool_sd: bool | None = None,
    paired: bool = False,
    alternative: str = "two.sided",
) -> PairwiseTests:
    """R's `pairwise.t.test` between all groups. The SD is pooled unless the tests are `paired` (by row order).

    >>> tests = pairwise_t_test("weight ~ group", dataset("PlantGrowth"))
    >>> tests.p_value.loc["trt2"].round(3).tolist()
    [0.175, 0.013]
    """
    method = one_of("p_adjust_method", p_adjust_method, METHODS)
    alternative = one_of("alternative", alternative, ("two.sided", "less", "greater"))
    if paired and pool_sd:
        raise LmpyError("pooling of SD is incompatible with paired tests")
    groups = _groups("pairwise_t_test", formula, data, subset)
    count, sizes, means = len(groups.samples), groups.sizes, groups.means
    if count > current().max_columns:
        raise LmpyError(
            f"there are {count:,} groups, and the limit is {current().max_columns:,}: see options(max_columns=...)"
        )
    first, second = np.triu_indices(count, 1)
    if paired:
        if sizes.min() < sizes.max() or groups.dropped_rows:
            raise LmpyError("paired tests need groups of one size without NA; drop the incomplete pairs first")
        variance = np.array(
            [np.var(groups.samples[j] - groups.samples[i], ddof=1) for i, j in zip(first, second, strict=True)]
        )
        kind, df, variance = "paired t tests", sizes[first] - 1, variance / sizes[first]
    elif pool_sd is False:
        shares = groups.variances() / sizes
        kind, variance = "t tests with non-pooled SD", shares[first] + shares[second]
        df = variance**2 / (shares[first] ** 2 / (sizes[first] - 1) + shares[second] ** 2 / (sizes[second] - 1))
    else:
        kind, df = "t tests with pooled SD", np.full(len(first), sizes.sum() - count)
        variance = groups.squares.sum() / df * (1 / sizes[first] + 1 / sizes[second])
    t = (means[second] - means[first]) / np.sqrt(variance)
    p = (
        2 * special.stdtr(df, -np.abs(t))
        if alternative == "two.sided"
        else special.stdtr(df, t if alternative == "less" else -t)
    )

    def triangle(values: Any) -> pd.DataFrame:
        matrix = np.full((count - 1, count - 1), np.nan)
        matrix[second - 1, first] = values
        return pd.DataFrame(matrix, groups.labels[1:], groups.labels[:-1])

    return PairwiseTests(kind, groups.name("and"), method, triangle(t), triangle(df), triangle(p_adjust(p, method)))


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseTests(Result):
    """The `statistic`, `parameter` and adjusted `p_value` of each pair of groups, as lower triangles.

    >>> pairwise_t_test("weight ~ group", dataset("PlantGrowth")).to_frame().shape
    (2, 2)
    """

    method: str
    data_name: str
    p_adjust_method: str
    statistic: pd.DataFrame
    parameter: pd.DataFrame
    p_value: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The adjusted p-values."""
        return self.p_value.copy()

    def _layout(self) -> list[Part]:
        texts = format_p_values(self.p_value.to_numpy().ravel("F").tolist(), max(1, current().digits - 5))
        cells = split_columns(["-" if text == "NA" else text for text in texts], len(self.p_value))
        columns = [Column(label, own, left=True) for label, own in zip(self.p_value.columns, cells, strict=True)]
        return [
            *(BLANK, Heading(f"\tPairwise comparisons using {self.method} "), BLANK),
            *(Line("data:  ", self.data_name, " "), BLANK, Table(list(self.p_value.index), columns), BLANK),
            Line(f"P value adjustment method: {self.p_adjust_method} "),
        ]
