"""t tests: of one mean, of two, and of every pair of groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.callsite import name_of
from lmpy.errors import LmpyError, listing
from lmpy.fitting.estimates import two_sided_p
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.tree import Argument, Call, Chain, Number, Parens, fault_at
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.inference.results import HypothesisTest
from lmpy.labelled import labelled_frame
from lmpy.means.classical.samples import Groups, read_groups, read_pairs, read_samples
from lmpy.printing.numbers import format_number, format_numbers, format_p_values
from lmpy.printing.parts import BLANK, CallerName, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import split_columns
from lmpy.settings import current
from lmpy.validation import finite_number, one_of, probability, true_or_false

Alternative = Literal["two.sided", "less", "greater"]

_RELATIONS = {"two.sided": "not equal to", "less": "less than", "greater": "greater than"}
_PAIRED = "mean difference"


def _p_values(t: Array, df: Array, alternative: Alternative) -> Array:
    if alternative == "two.sided":
        return two_sided_p(t, df)
    return np.asarray(special.stdtr(df, t if alternative == "less" else -t))


def _variance_of_differences(groups: Groups, first: Array, second: Array, pooled: bool) -> tuple[Array, Array]:
    """The variance of each difference of two means, and its degrees of freedom: pooled over all groups, or Welch's."""
    sizes = groups.sizes
    if pooled:
        df = np.full(len(first), len(groups.values) - len(sizes))
        return groups.squares.sum() / df * (1 / sizes[first] + 1 / sizes[second]), df
    shares = groups.variances() / sizes
    variance = shares[first] + shares[second]
    # The Welch-Satterthwaite degrees of freedom.
    own, other = ((shares[each] / variance) ** 2 / (sizes[each] - 1) for each in (first, second))
    return variance, 1 / (own + other)


def _paired_differences(formula: Formula) -> Formula | None:
    """Turn `Pair(x, y) ~ 1` into `x - y ~ 1`. Return None for any other formula."""
    match formula.response, formula.right:
        case Call("Pair", (Argument(None, first), Argument(None, second))), Number(1):
            return Formula(Chain(("-",), (Parens(first), Parens(second))), formula.right)
        case Call("Pair") as pair, _:
            raise fault_at(pair.place, "a paired test takes two columns and no groups, as in Pair(after, before) ~ 1")
    return None


class _TestedMeans(NamedTuple):
    """The one or two groups of a t test, with the words that R prints for the data, the hypothesis and the means."""

    groups: Groups
    data_name: str
    subject: str
    estimate_names: list[str]


def _about_one(groups: Groups, data_name: str, paired: bool) -> _TestedMeans:
    subject, estimate = (_PAIRED, _PAIRED) if paired else ("mean", "mean of x")
    return _TestedMeans(groups, data_name, subject, [estimate])


def _from_formula(formula: Formula, data: Any, subset: Any) -> _TestedMeans:
    differences = _paired_differences(formula)
    groups = read_groups("t_test", differences or formula, data, subset, least=1)
    labels = groups.labels
    if len(groups.terms.variables) == 1:
        return _about_one(groups, column_label(formula.response or formula.right), differences is not None)
    if len(labels) != 2 or len(groups.terms.variables) > 2:
        raise LmpyError(
            f"grouping factor must have exactly 2 levels, and be one variable; here are {listing(labels)}. "
            "Choose two with `subset`, or see pairwise_t_test()"
        )
    subject = f"difference in means between group {labels[0]} and group {labels[1]}"
    return _TestedMeans(groups, groups.name("by"), subject, [f"mean in group {label}" for label in labels])


def _from_samples(x: Any, y: Any, paired: bool) -> _TestedMeans:
    samples = {"x": x} if y is None else {"x": x, "y": y}
    name = CallerName(" and ".join(name_of(sample, default) for default, sample in samples.items()))
    if y is not None and not paired:
        return _TestedMeans(read_samples("t_test", samples), name, "difference in means", ["mean of x", "mean of y"])
    if paired and y is None:
        raise LmpyError("a paired test needs a second sample, as in t_test(after, before, paired=True)")
    return _about_one(read_pairs("t_test", x, y) if paired else read_samples("t_test", samples), name, paired)


@ieee
def t_test(
    formula: Any,
    data: Any = None,
    *,
    subset: Any = None,
    paired: bool = False,
    var_equal: bool = False,
    alternative: Alternative = "two.sided",
    mu: float = 0,
    conf_level: float = 0.95,
) -> TTest:
    """R's `t.test`. `formula` is "y ~ group" for two groups of `data`, "y ~ 1" for one sample, or "Pair(x, y) ~ 1".

    `subset` chooses rows. In place of the formula and data, give one sample or two, which may be `paired` by position.
    Two groups get Welch's test unless `var_equal`. `mu` is the mean or difference under the null hypothesis,
    `alternative` the side that is tested, and `conf_level` the level of the interval.

    >>> test = t_test("mpg ~ am", dataset("mtcars"))
    >>> round(test.statistic, 4), round(test.parameter, 3), [round(limit, 2) for limit in test.conf_int]
    (-3.7671, 18.332, [-11.28, -3.21])
    >>> round(t_test(range(1, 11), range(7, 21)).statistic, 4)
    -5.4349
    """
    alternative = one_of("alternative", alternative, get_args(Alternative))
    mu = finite_number("mu", mu)
    level = probability("conf_level", conf_level)
    var_equal = true_or_false("var_equal", var_equal)
    paired = true_or_false("paired", paired)
    if pd.api.types.is_list_like(formula):
        if subset is not None:
            raise LmpyError("`subset` goes with a formula; filter the samples themselves")
        groups, name, subject, estimate_names = _from_samples(formula, data, paired)
    elif paired:
        raise LmpyError('`paired` goes with two samples; as a formula, write "Pair(after, before) ~ 1"')
    else:
        groups, name, subject, estimate_names = _from_formula(parse_formula(formula), data, subset)
    means = groups.means.tolist()
    if len(groups.values) <= len(means):
        raise LmpyError("not enough observations to estimate a variance")
    if len(means) == 2:
        variance, df = _variance_of_differences(groups, np.array([0]), np.array([1]), var_equal)
        method = "Two Sample t-test" if var_equal else "Welch Two Sample t-test"
        centre = means[0] - means[1]
    else:
        variance = groups.variances() / groups.sizes
        df = groups.sizes - 1
        method = "Paired t-test" if subject == _PAIRED else "One Sample t-test"
        centre = means[0]
    error = np.sqrt(variance)
    if error[0] <= 10 * np.finfo(float).eps * max(map(abs, means)):
        raise LmpyError("data are essentially constant, so there is no variance to test against")
    t = (centre - mu) / error
    margin = float(-special.stdtrit(df, (1 - level) / (2 if alternative == "two.sided" else 1))[0] * error[0])
    return TTest(
        method,
        name,
        "t",
        float(t[0]),
        {"df": float(df[0])},
        float(_p_values(t, df, alternative)[0]),
        alternative,
        conf_int=(
            -np.inf if alternative == "less" else centre - margin,
            np.inf if alternative == "greater" else centre + margin,
        ),
        conf_level=level,
        null_value=mu,
        stderr=float(error[0]),
        _estimate=dict(zip(estimate_names, means, strict=True)),
        _subject=subject,
    )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TTest(HypothesisTest):
    """A t test, with its `estimate`, `stderr` and `null_value`, and the interval `conf_int` at `conf_level`.

    >>> t_test("mpg ~ am", dataset("mtcars")).estimate.round(2).tolist()
    [17.15, 24.39]
    """

    conf_int: tuple[float, float]
    conf_level: float
    null_value: float
    stderr: float
    _estimate: Mapping[str, float]
    _subject: str

    @property
    def estimate(self) -> pd.Series:
        """The mean of each group."""
        return pd.Series(self._estimate)

    def tidy(self) -> pd.DataFrame:
        """broom's row for the test.

        >>> list(t_test("mpg ~ 1", dataset("mtcars")).tidy())[:6]
        ['estimate', 'statistic', 'p.value', 'parameter', 'conf.low', 'conf.high']
        """
        first, *others = self._estimate.values()
        row: dict[str, Any] = {"estimate": first - sum(others)}
        if others:
            row |= {"estimate1": first, "estimate2": others[0]}
        row |= {"statistic": self.statistic, "p.value": self.p_value, "parameter": self.parameter}
        row |= {"conf.low": self.conf_int[0], "conf.high": self.conf_int[1]}
        return pd.DataFrame([row | {"method": self.method, "alternative": self.alternative}])

    def _layout(self) -> list[Part]:
        lower, upper = format_numbers(self.conf_int)
        claim = f"alternative hypothesis: true {self._subject} is {_RELATIONS[str(self.alternative)]} "
        return [
            *HypothesisTest._layout(replace(self, alternative=None))[:-1],
            Line(claim, format_number(self.null_value)),
            Line(format_number(100 * self.conf_level), " percent confidence interval:"),
            Line(" ", lower, " ", upper),
            Line("sample estimates:"),
            Vector(list(self._estimate), format_numbers(self._estimate.values())),
            BLANK,
        ]


@ieee
def pairwise_t_test(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    p_adjust_method: AdjustMethod = "holm",
    pool_sd: bool | None = None,
    paired: bool = False,
    alternative: Alternative = "two.sided",
) -> PairwiseTests:
    """R's `pairwise.t.test` between all groups. `formula` is "response ~ group" on `data`, and `subset` chooses rows.

    The SD is pooled unless `pool_sd` is false or the tests are `paired`, by row order. `alternative` is the side that
    is tested, and `p_adjust_method` is as for `p_adjust`.

    >>> tests = pairwise_t_test("weight ~ group", dataset("PlantGrowth"))
    >>> tests.p_value.loc["trt2"].round(3).tolist()
    [0.175, 0.013]
    """
    method = one_of("p_adjust_method", p_adjust_method, METHODS)
    alternative = one_of("alternative", alternative, get_args(Alternative))
    paired = true_or_false("paired", paired)
    pool_sd = not paired if pool_sd is None else true_or_false("pool_sd", pool_sd)
    if paired and pool_sd:
        raise LmpyError("pooling of SD is incompatible with paired tests")
    groups = read_groups("pairwise_t_test", parse_formula(formula), data, subset)
    count = len(groups.labels)
    sizes = groups.sizes
    means = groups.means
    if count > current().max_columns:
        raise LmpyError(
            f"there are {count:,} groups, and the limit is {current().max_columns:,}: see options(max_columns=...)"
        )
    first, second = np.triu_indices(count, 1)
    if paired:
        if sizes.min() < sizes.max() or groups.dropped_rows:
            raise LmpyError("paired tests need groups of one size without NA; drop the incomplete pairs first")
        if sizes[0] < 2:
            raise LmpyError("not enough observations: paired tests need at least 2 pairs")
        samples = np.array(groups.samples())
        variance = np.concatenate([np.var(samples[i + 1 :] - samples[i], axis=1, ddof=1) for i in range(count - 1)])
        variance /= sizes[first]
        df = sizes[first] - 1
        kind = "paired t tests"
    else:
        kind = "t tests with pooled SD" if pool_sd else "t tests with non-pooled SD"
        variance, df = _variance_of_differences(groups, first, second, pool_sd)
    t = (means[second] - means[first]) / np.sqrt(variance)
    p = adjusted(_p_values(t, df, alternative), method)
    return PairwiseTests(kind, groups.name("and"), method, groups.labels, t, df, p)


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseTests(Result):
    """The `statistic`, `parameter` and adjusted `p_value` of each pair of groups, in the lower half of a table.

    >>> pairwise_t_test("weight ~ group", dataset("PlantGrowth")).to_frame().shape
    (2, 2)
    """

    method: str
    data_name: str
    p_adjust_method: str
    _labels: list[str]
    _t: Array
    _df: Array
    _p: Array

    @property
    def statistic(self) -> pd.DataFrame:
        """The t statistics."""
        return self._lower_half(self._t)

    @property
    def parameter(self) -> pd.DataFrame:
        """Their degrees of freedom."""
        return self._lower_half(self._df)

    @property
    def p_value(self) -> pd.DataFrame:
        """Their adjusted p-values."""
        return self._lower_half(self._p)

    def _square(self, values: Array) -> Array:
        """Put a value for each pair in the lower triangle of a matrix, with NaN above it."""
        places = np.arange(len(self._labels) - 1)
        matrix = np.full((len(places), len(places)), np.nan)
        matrix[places[:, None] <= places] = values
        return matrix.T

    def _lower_half(self, values: Array) -> pd.DataFrame:
        return labelled_frame(self._square(values), self._labels[1:], self._labels[:-1])

    def to_frame(self) -> pd.DataFrame:
        """The adjusted p-values.

        >>> list(pairwise_t_test("weight ~ group", dataset("PlantGrowth")).to_frame())
        ['ctrl', 'trt1']
        """
        return self.p_value

    def tidy(self) -> pd.DataFrame:
        """broom's table, with a row for each pair.

        >>> list(pairwise_t_test("weight ~ group", dataset("PlantGrowth")).tidy())
        ['group1', 'group2', 'p.value']
        """
        square = self._square(self._p)
        labels = np.array(self._labels, object)
        rows, columns = np.nonzero(~np.isnan(square))
        return pd.DataFrame({"group1": labels[rows + 1], "group2": labels[columns], "p.value": square[rows, columns]})

    def _layout(self) -> list[Part]:
        texts = format_p_values(self._square(self._p).ravel("F").tolist(), max(1, current().digits - 5))
        cells = split_columns(["-" if text == "NA" else text for text in texts], len(self._labels) - 1)
        columns = [Column(label, own, left=True) for label, own in zip(self._labels[:-1], cells, strict=True)]
        return [
            *(BLANK, Heading(f"\tPairwise comparisons using {self.method} "), BLANK),
            *(Line("data:  ", self.data_name, " "), BLANK, Table(self._labels[1:], columns), BLANK),
            Line(f"P value adjustment method: {self.p_adjust_method} "),
        ]
