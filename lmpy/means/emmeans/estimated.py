"""What `emmeans` and `emtrends` return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import pandas as pd

from lmpy.errors import LmpyError, warn
from lmpy.formula.deparse import quoted_name
from lmpy.means.emmeans.comparing import (
    By,
    combined_in_one_family,
    compared_columns,
    contrasted,
    effect_sizes,
    interaction_contrasted,
    names_in_argument,
    regrouped,
)
from lmpy.means.emmeans.contrasts import Chosen, Method, Reference
from lmpy.means.emmeans.display import table_parts
from lmpy.means.emmeans.hypotheses import JointTests, joint_test_of_rows
from lmpy.means.emmeans.letters import lettered
from lmpy.means.emmeans.multiplicity import Adjustment, adjustment
from lmpy.means.emmeans.reference_grid import known_column
from lmpy.means.emmeans.report import Report, ResidualSd, Transform
from lmpy.means.emmeans.scales import ScaleType
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.result import Result
from lmpy.validation import degrees_of_freedom, finite_number, probability, true_or_false

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

_BROOM_NAMES = {
    "emmean": "estimate", "SE": "std.error", "t.ratio": "statistic", "z.ratio": "statistic", "lower.CL": "conf.low",
    "upper.CL": "conf.high", "asymp.LCL": "conf.low", "asymp.UCL": "conf.high",
}  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class EstimatedMeans(Result):
    """Adjusted means, trends or contrasts among them. `means["SE"]` is a column of `to_frame()`.

    >>> means = emmeans(lm("mpg ~ factor(cyl) + wt", dataset("mtcars")), "~ cyl")
    >>> means["emmean"].round(2).tolist()
    [23.68, 19.42, 17.61]
    """

    _report: Report
    #: For contrasts, the columns that were compared.
    _term: str | None = None
    #: Whether the user chose between intervals and tests.
    _summarised: bool = False
    _letters: Sequence[str] = ()
    _letter_notes: Sequence[str] = ()

    @property
    def _departure(self) -> str | None:
        if "mvt" not in self._report.adjustments:
            return None
        return 'lmpy gives exact Dunnett values, as adjust = "mvt" simulates; R\'s "dunnettx" approximates them'

    def contrast(
        self,
        method: Method | None = None,
        *,
        interaction: Method | Sequence[Method] | None = None,
        ref: Reference = None,
        adjust: Adjustment | None = None,
        reverse: bool = False,
        by: By = ...,
        simple: str | Sequence[str] | None = None,
        combine: bool = False,
        include: Reference = None,
        exclude: Reference = None,
        type: ScaleType | None = None,
        infer: bool | tuple[bool, bool] | None = None,
        level: float | None = None,
        null: float | None = None,
        side: str | int | None = None,
        delta: float | None = None,
    ) -> EstimatedMeans:
        """Test the contrasts that `method` names ("eff" if none), or a dict of your own weights, within each family.

        `ref` is the control of "trt.vs.ctrl": a level, its position from 1, or a list to average. A number that
        cannot be a position is a level. `adjust` replaces the method's usual adjustment, `reverse` turns differences
        around, and `by` sets other families (None for one). `simple` does that by naming the columns to
        compare. With `simple="each"` there is a table for each column in turn, which `combine` joins into one family,
        adjusted by Bonferroni's method. `include` or `exclude` picks some means of each family, named as in `ref`.
        `interaction`, in place of `method`, crosses the contrasts of the columns: give one method, or one for
        each. `type`, `infer`, `level`, `null`, `side` and `delta` are as for `summary`.

        >>> means = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group")
        >>> means.contrast("trt.vs.ctrl", ref="ctrl")["p.value"].round(4).tolist()
        [0.3227, 0.1535]
        """
        columns = self._report.grid.levels
        shown = {"infer": infer, "level": level, "null": null, "side": side, "delta": delta}
        if simple is not None and by is not ...:
            raise LmpyError("give 'by' or 'simple', not both: 'simple' names the columns that are not in 'by'")
        if isinstance(simple, str) and simple == "each" and simple not in columns:
            choices: dict[str, Any] = {"ref": ref, "reverse": reverse, "include": include, "exclude": exclude}
            choices |= {"interaction": interaction, "type": type, "adjust": "none" if combine else adjust}
            parts = {name: self.contrast(method, simple=name, **choices) for name in columns if len(columns[name]) > 1}
            return self._simple_contrasts(parts, true_or_false("combine", combine), adjust)._showing(shown)
        if true_or_false("combine", combine):
            raise LmpyError("'combine' joins the tables of simple=\"each\"; to join other families, pass by=None")
        if simple is not None:
            compared = [known_column(name, columns, "these results") for name in names_in_argument(simple)]
            by = [name for name in columns if name not in compared]
        report = regrouped(replace(self._report.shown_as(type), adjust="none"), by)
        reverse = true_or_false("reverse", reverse)
        if interaction is None:
            contrasts = contrasted(
                report, "eff" if method is None else method, ref, reverse, adjust, chosen=Chosen(include, exclude)
            )
        elif include is not None or exclude is not None:
            raise LmpyError("'interaction' takes every mean; choose levels with `at`, not `include` or `exclude`")
        elif method is None:
            contrasts = interaction_contrasted(report, interaction, ref, reverse, adjust)
        else:
            raise LmpyError("give 'method' or 'interaction', not both, as in contrast(interaction=\"pairwise\")")
        return EstimatedMeans(contrasts, "*".join(compared_columns(report)))._showing(shown)

    def _simple_contrasts(
        self, parts: Mapping[str, EstimatedMeans], combine: bool, adjust: Adjustment | None
    ) -> EstimatedMeans:
        reports = [part._report for part in parts.values()]
        if not reports:
            raise LmpyError("there is nothing to compare: there is only one mean")
        if not combine:
            named = {f"simple contrasts for {name}": part for name, part in parts.items()}
            return ListOfMeans(reports[0], next(iter(parts)), _parts=named)
        if any(report.contrast_columns != ("contrast",) for report in reports):
            raise LmpyError("'combine' joins plain contrasts of means, and these are interactions or of contrasts")
        return EstimatedMeans(combined_in_one_family(self._report, reports, adjust), "*".join(parts))

    def _showing(self, choices: Mapping[str, Any]) -> EstimatedMeans:
        """A new result, with what the user asked to see of it. As in R, `tidy` still chooses its own columns."""
        if all(each is None for each in choices.values()):
            return self
        return replace(self.summary(**choices), _summarised=False)

    def coef(self) -> pd.DataFrame:
        """The weights of these contrasts, with a row for each mean. The column `c.1` has those of the first.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").pairs().coef()["c.1"].tolist()
        [1.0, -1.0, 0.0]
        """
        weights = self._report.weights
        if weights is None or self._letters:
            raise LmpyError("No contrast coefficients are available: `coef` is for what `contrast` and `pairs` give")
        numbers = pd.DataFrame(weights.matrix().T + 0.0).rename(columns=lambda place: f"c.{place + 1}")
        return pd.concat([pd.DataFrame(weights.means.newdata()), numbers], axis=1)

    def pairs(
        self,
        adjust: Adjustment | None = None,
        reverse: bool = False,
        *,
        by: By = ...,
        simple: str | Sequence[str] | None = None,
        combine: bool = False,
        include: Reference = None,
        exclude: Reference = None,
        type: ScaleType | None = None,
        infer: bool | tuple[bool, bool] | None = None,
        level: float | None = None,
        null: float | None = None,
        side: str | int | None = None,
        delta: float | None = None,
    ) -> EstimatedMeans:
        """All differences within each family, by Tukey's method unless `adjust` names another.

        `reverse` takes earlier means from later ones, and `by` sets other families (None for one). `simple`,
        `combine`, `include`, `exclude`, `type`, `infer`, `level`, `null`, `side` and `delta` are as for `contrast`.

        >>> emmeans(lm("mpg ~ factor(cyl) + wt", dataset("mtcars")), "~ cyl").pairs()["p.value"].round(4).tolist()
        [0.0127, 0.0028, 0.3871]
        """
        return self.contrast(
            "pairwise",
            adjust=adjust,
            reverse=reverse,
            by=by,
            simple=simple,
            combine=combine,
            include=include,
            exclude=exclude,
            type=type,
            infer=infer,
            level=level,
            null=null,
            side=side,
            delta=delta,
        )

    def eff_size(
        self,
        sigma: float | None = None,
        edf: float | None = None,
        method: Method = "pairwise",
        *,
        ref: Reference = None,
        reverse: bool = False,
    ) -> EstimatedMeans:
        """Cohen's d: the contrasts that `method` names, over a standard deviation `sigma` on `edf` degrees of freedom.

        For a least-squares fit, those two default to its residuals'. `ref` and `reverse` are as for `contrast`. If
        these are contrasts already, use `method="identity"`.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").eff_size()["effect.size"].round(2).tolist()
        [0.6, -0.79, -1.39]
        """
        own = self._report.source.residual_sd
        if own is not None:
            sigma = own.sigma if sigma is None else sigma
            edf = own.df if edf is None else edf
        if sigma is None or edf is None:
            raise LmpyError(
                "eff_size needs `sigma`, the standard deviation to divide by, and its degrees of freedom `edf`; "
                "they have defaults only for the means of a least-squares fit, on its own scale"
            )
        if not finite_number("sigma", sigma) > 0:
            raise LmpyError(f"'sigma' must be a positive number, not {sigma!r}")
        sd = ResidualSd(float(sigma), degrees_of_freedom(edf, "edf"))
        sizes = effect_sizes(self._report, sd, method, ref, true_or_false("reverse", reverse))
        return EstimatedMeans(sizes, "*".join(compared_columns(self._report)))

    def regrid(self, transform: Transform = "response") -> EstimatedMeans:
        """Move the estimates to the response scale, or on to the link that `transform` names, by the delta method.

        Contrasts are then taken on that scale: differences of probabilities, or with "log" their ratios.

        >>> risks = emmeans(glm("vs ~ factor(am)", dataset("mtcars"), family="binomial"), "~ am").regrid()
        >>> risks.pairs()["estimate"].round(3).tolist()
        [-0.17]
        """
        return EstimatedMeans(self._report.regridded(transform), self._term, self._summarised)

    def summary(
        self,
        infer: bool | tuple[bool, bool] | None = True,
        *,
        level: float | None = None,
        adjust: Adjustment | None = None,
        null: float | None = None,
        side: str | int | None = None,
        delta: float | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans:
        """The same estimates with intervals and tests, or those that the pair `infer` asks for (None: as now).

        `level`, `adjust`, `df` and the families that `by` names (None for one) replace the present ones. `null` is the
        value to test against, on the model's own scale. `type` shows the "link" or the "response" scale.

        `side` is "<" or ">" for one-sided tests and intervals, on the model's own scale. With a threshold `delta`, the
        tests are of equivalence: a small p-value says that the truth is within `delta` of `null`. With both, they are
        of nonsuperiority or noninferiority.

        >>> list(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").summary().to_frame())[4:]
        ['lower.CL', 'upper.CL', 't.ratio', 'p.value']
        """
        infer = (self._report.intervals, self._report.tests) if infer is None else infer
        pair = infer if isinstance(infer, list | tuple) else (infer, infer)
        if len(pair) != 2:
            raise LmpyError(f"'infer' must be True, False, or a pair of them for intervals and tests, not {infer!r}")
        intervals, tests = (true_or_false("infer", each) for each in pair)
        report = self._report.shown_as(type).with_df(df)
        report = regrouped(report if adjust is None else replace(report, adjust="none"), by)
        report = replace(
            report,
            intervals=intervals,
            tests=tests,
            level=report.level if level is None else probability("level", level),
            adjust=report.adjust if adjust is None else adjustment(adjust, report.pairwise),
            null=report.null if null is None else finite_number("null", null),
        )
        return EstimatedMeans(report.with_alternative(side, delta), self._term, True)

    def confint(
        self,
        level: float = 0.95,
        *,
        adjust: Adjustment | None = None,
        side: str | int | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans:
        """The estimates with intervals at `level`, which as in R does not follow the means' own.

        `adjust`, `side`, `by`, `type` and `df` are as for `summary`.

        >>> pairs = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").pairs()
        >>> pairs.confint()["upper.CL"].round(3).tolist()
        [1.062, 0.197, -0.174]
        """
        return self.summary((True, False), level=level, adjust=adjust, side=side, by=by, type=type, df=df)

    @overload
    def test(self, null: float | None = None, *, joint: Literal[False] = False, **choices: Any) -> EstimatedMeans: ...
    @overload
    def test(self, null: float | None = None, *, joint: Literal[True], **choices: Any) -> JointTests: ...
    def test(  # type: ignore[misc]
        self,
        null: float | None = None,
        *,
        joint: bool = False,
        adjust: Adjustment | None = None,
        side: str | int | None = None,
        delta: float | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans | JointTests:
        """The estimates with tests. `null`, `adjust`, `side`, `delta`, `by`, `type` and `df` are as for `summary`.

        `joint` gives instead one F test in each family, that all its estimates equal `null`.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").test(5)["p.value"].round(3).tolist()
        [0.872, 0.097, 0.013]
        """
        tests = self.summary((False, True), null=null, adjust=adjust, side=side, delta=delta, by=by, type=type, df=df)
        if not true_or_false("joint", joint):
            return tests
        if isinstance(tests, ListOfMeans):
            raise LmpyError(f"a joint test takes one table; pick it first, as in results[{list(tests._parts)[-1]!r}]")
        if tests._report.side != "!=" or tests._report.delta:
            raise LmpyError("a joint test has no `side` and no `delta`")
        return joint_test_of_rows(tests._report)

    def cld(
        self, alpha: float = 0.05, *, adjust: Adjustment | None = None, sort: bool = True, reversed: bool = False
    ) -> EstimatedMeans:
        """Add the column `.group`: two means of a family share a letter exactly when they do not differ at `alpha`.

        The tests are those of `pairs`, with its `adjust`, which as in R also widens the intervals. Rows come in
        ascending order unless `sort` is false. `reversed` gives "a" to the highest mean, or unsorted to the last.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").cld()[".group"].tolist()
        ['a', 'ab', 'b']
        """
        for message in self._report.source.trouble:
            warn(message)
        report, letters, notes = lettered(
            self._report,
            probability("alpha", alpha),
            adjust,
            true_or_false("sort", sort),
            true_or_false("reversed", reversed),
        )
        return EstimatedMeans(report, self._term, True, letters, notes)

    def plot(self, *, points: bool = False, ax: Target = None) -> Figure:
        """The estimates with their intervals, and any letters. Means of two or more columns give an interaction plot.

        Five or more values of a covariate give a curve with a band, and ratios get a logarithmic axis. `points` adds
        the raw data behind means. `ax` is your own axes or empty figure to draw on.

        >>> means = emmeans(lm("breaks ~ wool * tension", dataset("warpbreaks")), "~ tension | wool")
        >>> figure = means.plot(points=True)
        """
        from lmpy.means.emmeans.plotting import plot_report

        letters = [each.replace(" ", "") for each in self._letters]
        return plot_report(self._report, letters, true_or_false("points", points), ax)

    def to_frame(self) -> pd.DataFrame:
        """emmeans' columns at full precision, with NaN for what cannot be estimated.

        >>> list(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").to_frame())
        ['group', 'emmean', 'SE', 'df', 'lower.CL', 'upper.CL']
        """
        report = self._report
        columns = [*report.shown_grid().newdata().items(), *report.columns.items()]
        if self._letters:
            columns.append((".group", [each.replace(" ", "") for each in self._letters]))
        # A factor may be called "df" or "response".
        frame = pd.DataFrame({place: values for place, (_, values) in enumerate(columns)})
        return frame.set_axis([name for name, _ in columns], axis=1)

    def __getitem__(self, column: str) -> pd.Series:
        frame = self.to_frame()
        return frame[known_column(column, list(frame.columns), "these results")]

    def tidy(self, conf_int: bool = False, conf_level: float | None = None) -> pd.DataFrame:
        """broom's table, with intervals at `conf_level` if `conf_int` is true.

        It has tests, unless `summary`, `confint` or `cld` chose the columns already.

        >>> list(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").pairs().tidy())
        ['term', 'contrast', 'null.value', 'estimate', 'std.error', 'df', 'statistic', 'adj.p.value']
        """
        report = self._report
        names = dict(_BROOM_NAMES)
        intervals, tests = (report.intervals, report.tests) if self._summarised else (False, True)
        shown = self.summary((intervals or true_or_false("conf_int", conf_int), tests), level=conf_level)
        frame = replace(shown, _letters=self._letters).to_frame()
        if report.adjustment_note(False):
            names["p.value"] = "adj.p.value"
        labels = len(report.grid.levels)
        frame.columns = pd.Index([*frame.columns[:labels], *(names.get(name, name) for name in frame.columns[labels:])])
        if self._term is not None and not next(iter(report.grid.levels)).startswith("contrast"):
            frame.insert(0, "term", self._term, allow_duplicates=True)
        elif self._term is not None:
            frame = frame.iloc[:, [*range(1, labels), 0, *range(labels, frame.shape[1])]]
            frame.insert(labels - 1, "term", self._term, allow_duplicates=True)
            frame.insert(labels + 1, "null.value", float(report.null), allow_duplicates=True)
        return frame

    def _layout(self) -> list[Part]:
        report = self._report
        grid = report.shown_grid()
        if self._term is not None and report.undone:  # R shows the families of ratios by their unrounded values.
            grid = replace(grid, levels={name: levels.as_text() for name, levels in grid.levels.items()})
        parts = table_parts(grid, report.by, report.columns, report.margins(), self._letters)
        return parts + [
            Line(line) for note in (*report.all_notes(), *self._letter_notes) for line in f"{note} ".split("\n")
        ]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ListOfMeans(EstimatedMeans):
    """Several tables of means or contrasts, as `simple="each"` gives. `results[name]` is the one printed under a name.

    Printing, `summary`, `confint` and `test` cover them all. Other methods, such as `cld` and `plot`, take the first.

    >>> means = emmeans(lm("breaks ~ wool * tension", dataset("warpbreaks")), "~ wool * tension")
    >>> means.pairs(simple="each")["simple contrasts for wool"]["estimate"].round(2).tolist()
    [16.33, -4.78, 5.78]
    """

    _parts: Mapping[str, EstimatedMeans]

    @property
    def _departure(self) -> str | None:
        return next(filter(None, (part._departure for part in self._parts.values())), None)

    def summary(self, infer: bool | tuple[bool, bool] | None = True, **choices: Any) -> Self:
        """Every table with the intervals and tests that `infer` asks for, and the `choices` of a single summary.

        >>> both = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").summary(level=0.9)
        >>> both.contrasts["upper.CL"].round(2).tolist()
        [0.97, 0.1, -0.27]
        """
        parts = {name: part.summary(infer, **choices) for name, part in self._parts.items()}
        return replace(self, _report=next(iter(parts.values()))._report, _summarised=True, _parts=parts)

    def to_frame(self) -> pd.DataFrame:
        """The tables one above another. Each keeps its own columns and its own adjustment.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").to_frame().shape
        (6, 10)
        """
        return pd.concat([part.to_frame() for part in self._parts.values()], ignore_index=True)

    def tidy(self, conf_int: bool = False, conf_level: float | None = None) -> pd.DataFrame:
        """broom's tables one above another, with intervals at `conf_level` if `conf_int` is true.

        >>> len(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").tidy())
        6
        """
        return pd.concat([part.tidy(conf_int, conf_level) for part in self._parts.values()], ignore_index=True)

    def __getitem__(self, part: str) -> Any:
        return self._parts[known_column(part, self._parts, "these results, which are several tables")]

    def _layout(self) -> list[Part]:
        parts: list[Part] = []
        for name, table in self._parts.items():
            parts += [Heading(f"${quoted_name(name)}"), *table._layout(), BLANK]
        return parts


class MeansAndContrasts(ListOfMeans):
    """What a formula such as "pairwise ~ a" gives: R's list of `emmeans` and `contrasts`.

    Printing, `summary`, `confint` and `test` cover both. Other methods, such as `cld` and `plot`, take the means.

    >>> both = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group")
    >>> both.contrasts["p.value"].round(3).tolist()
    [0.391, 0.198, 0.012]
    """

    @property
    def emmeans(self) -> EstimatedMeans:
        """The means, or the trends, alone.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").emmeans["df"].tolist()
        [27.0, 27.0, 27.0]
        """
        return next(iter(self._parts.values()))

    emtrends = emmeans

    @property
    def contrasts(self) -> EstimatedMeans:
        """The contrasts among the means.

        >>> len(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").contrasts.to_frame())
        3
        """
        return self._parts["contrasts"]

    def coef(self) -> pd.DataFrame:
        """The weights of the contrasts, with a row for each mean.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").coef()["c.3"].tolist()
        [0.0, 1.0, -1.0]
        """
        return self.contrasts.coef()
