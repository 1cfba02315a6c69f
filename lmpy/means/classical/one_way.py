"""Tests that compare the means or the variances of groups, given as `response ~ group`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import special

from lmpy.arrays import ieee
from lmpy.formula.terms import parse_formula
from lmpy.inference.results import HypothesisTest, TestTable
from lmpy.means.classical.samples import read_groups
from lmpy.printing.parts import Heading
from lmpy.validation import one_of, true_or_false


@ieee
def oneway_test(formula: str, data: Any = None, *, subset: Any = None, var_equal: bool = False) -> HypothesisTest:
    """R's `oneway.test`: Welch's test that the groups' means are equal, or the classic F test with `var_equal`.

    `formula` is "response ~ group" on `data`, and `subset` chooses rows.

    >>> round(oneway_test("weight ~ group", dataset("PlantGrowth")).p_value, 5)
    0.01739
    """
    groups = read_groups("oneway_test", parse_formula(formula), data, subset)
    count = len(groups.labels)
    weights = groups.sizes / groups.variances()
    if true_or_false("var_equal", var_equal):
        table = groups.f_test()
        f = table["F value"][0]
        _, df = table["Df"]
    else:
        # Welch (1951) weights each group by the precision of its mean.
        imbalance = ((1 - weights / weights.sum()) ** 2 / (groups.sizes - 1)).sum() / (count**2 - 1)
        grand_mean = (weights * groups.means).sum() / weights.sum()
        between = (weights * (groups.means - grand_mean) ** 2).sum() / (count - 1)
        f = between / (1 + 2 * (count - 2) * imbalance)
        df = float(1 / (3 * imbalance))
    method = "One-way analysis of means" + ("" if var_equal else " (not assuming equal variances)")
    p_value = float(special.fdtrc(count - 1, df, f))
    return HypothesisTest(method, groups.name("and"), "F", float(f), {"num df": count - 1, "denom df": df}, p_value)


@ieee
def bartlett_test(formula: str, data: Any = None, *, subset: Any = None) -> HypothesisTest:
    """R's `bartlett.test` that the groups' variances are equal. It relies on normal errors.

    `formula` is "response ~ group" on `data`, and `subset` chooses rows.

    >>> round(bartlett_test("weight ~ group", dataset("PlantGrowth")).p_value, 4)
    0.2371
    """
    groups = read_groups("bartlett_test", parse_formula(formula), data, subset)
    variances = groups.variances()
    within = groups.sizes - 1
    df = len(groups.labels) - 1
    correction = 1 + ((1 / within).sum() - 1 / within.sum()) / (3 * df)
    statistic = float(within @ np.log(groups.squares.sum() / within.sum() / variances) / correction)
    method = "Bartlett test of homogeneity of variances"
    p_value = float(special.chdtrc(df, statistic))
    return HypothesisTest(method, groups.name("by"), "Bartlett's K-squared", statistic, {"df": df}, p_value)


@ieee
def levene_test(
    formula: str, data: Any = None, *, subset: Any = None, center: Literal["median", "mean"] = "median"
) -> TestTable:
    """car's `leveneTest` that the groups' variances are equal, about the `center` of each.

    `formula` is "response ~ group" on `data`, and `subset` chooses rows.

    >>> round(levene_test("weight ~ group", dataset("PlantGrowth")).p_value, 4)
    0.3412
    """
    center = one_of("center", center, ("median", "mean"))
    groups = read_groups("levene_test", parse_formula(formula), data, subset)
    centres = groups.means if center == "mean" else np.array([np.median(sample) for sample in groups.samples()])
    table = replace(groups, values=np.abs(groups.values - centres[groups.members])).f_test()
    heading = [Heading(f"Levene's Test for Homogeneity of Variance (center = {center})")]
    columns = {label: table[label] for label in ("Df", "F value", "Pr(>F)")}
    return TestTable(
        heading, ["group", " "], columns, float(table["F value"][0]), tuple(table["Df"]), float(table["Pr(>F)"][0])
    )
