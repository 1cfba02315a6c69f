"""What `emmeans` and `emtrends` return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from lmpy.errors import LmpyError, warn
from lmpy.means.emmeans.comparing import (
    By,
    compared_columns,
    contrasted,
    effect_sizes,
    interaction_contrasted,
    names_in_argument,
    regrouped,
)
from lmpy.means.emmeans.contrasts import Method, Reference
from lmpy.means.emmeans.display import table_parts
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
        if self._report.adjust != "mvt":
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
        type: ScaleType | None = None,
    ) -> EstimatedMeans:
        """Test the contrasts that `method` names ("eff" if none), or a dict of your own weights, within each family.

        `ref` is the control of "trt.vs.ctrl": a level, its position from 1, or a list to average. A number that
        cannot be a position is a level. `adjust` replaces the method's usual adjustment, `reverse` turns differences
        around, and `by` sets other families (None for one). `simple` does that by naming the columns to
        compare. `interaction`, in place of `method`, crosses the contrasts of the columns: give one method, or one for
        each. `type` is as for `summary`.

        >>> means = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group")
        >>> means.contrast("trt.vs.ctrl", ref="ctrl")["p.value"].round(4).tolist()
        [0.3227, 0.1535]
        """
        if simple is not None:
            if by is not ...:
                raise LmpyError("give 'by' or 'simple', not both: 'simple' names the columns that are not in 'by'")
            columns = self._report.grid.levels
            compared = [known_column(name, columns, "these results") for name in names_in_argument(simple)]
            by = [name for name in columns if name not in compared]
        report = regrouped(replace(self._report.shown_as(type), adjust="none"), by)
        reverse = true_or_false("reverse", reverse)
        if interaction is None:
            contrasts = contrasted(report, "eff" if method is None else method, ref, reverse, adjust)
        elif method is None:
            contrasts = interaction_contrasted(report, interaction, ref, reverse, adjust)
        else:
            raise LmpyError("give 'method' or 'interaction', not both, as in contrast(interaction=\"pairwise\")")
        return EstimatedMeans(contrasts, "*".join(compared_columns(report)))

    def pairs(
        self,
        adjust: Adjustment | None = None,
        reverse: bool = False,
        *,
        by: By = ...,
        simple: str | Sequence[str] | None = None,
        type: ScaleType | None = None,
    ) -> EstimatedMeans:
        """All differences within each family, by Tukey's method unless `adjust` names another.

        `reverse` takes earlier means from later ones, and `by` sets other families (None for one). `simple` and `type`
        are as for `contrast`.

        >>> emmeans(lm("mpg ~ factor(cyl) + wt", dataset("mtcars")), "~ cyl").pairs()["p.value"].round(4).tolist()
        [0.0127, 0.0028, 0.3871]
        """
        return self.contrast("pairwise", adjust=adjust, reverse=reverse, by=by, simple=simple, type=type)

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
        infer: bool | tuple[bool, bool] = True,
        *,
        level: float | None = None,
        adjust: Adjustment | None = None,
        null: float | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans:
        """The same estimates with intervals and tests, or with those that the pair `infer` asks for.

        `level`, `adjust`, `df` and the families that `by` names (None for one) replace the present ones. `null` is the
        value to test against, on the model's own scale. `type` shows the "link" or the "response" scale.

        >>> list(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").summary().to_frame())[4:]
        ['lower.CL', 'upper.CL', 't.ratio', 'p.value']
        """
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
        return EstimatedMeans(report, self._term, True)

    def confint(
        self,
        level: float = 0.95,
        *,
        adjust: Adjustment | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans:
        """The estimates with intervals at `level`, which as in R does not follow the means' own.

        `adjust`, `by`, `type` and `df` are as for `summary`.

        >>> pairs = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").pairs()
        >>> pairs.confint()["upper.CL"].round(3).tolist()
        [1.062, 0.197, -0.174]
        """
        return self.summary((True, False), level=level, adjust=adjust, by=by, type=type, df=df)

    def test(
        self,
        null: float | None = None,
        *,
        adjust: Adjustment | None = None,
        by: By = ...,
        type: ScaleType | None = None,
        df: float | None = None,
    ) -> EstimatedMeans:
        """The estimates with tests. `null`, `adjust`, `by`, `type` and `df` are as for `summary`.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group").test(5)["p.value"].round(3).tolist()
        [0.872, 0.097, 0.013]
        """
        return self.summary((False, True), null=null, adjust=adjust, by=by, type=type, df=df)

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
class MeansAndContrasts(EstimatedMeans):
    """What a formula such as "pairwise ~ a" gives: R's list of `emmeans` and `contrasts`.

    Printing, `summary`, `confint` and `test` cover both. Other methods, such as `cld` and `plot`, take the means.

    >>> both = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group")
    >>> both.contrasts["p.value"].round(3).tolist()
    [0.391, 0.198, 0.012]
    """

    #: The contrasts among the means.
    contrasts: EstimatedMeans
    #: R's name for the first part: "emmeans" or "emtrends".
    _first_name: str

    @property
    def emmeans(self) -> EstimatedMeans:
        """The means, or the trends, alone.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").emmeans["df"].tolist()
        [27.0, 27.0, 27.0]
        """
        return EstimatedMeans(self._report, None, self._summarised)

    emtrends = emmeans

    @property
    def _departure(self) -> str | None:
        return self.contrasts._departure

    def summary(self, infer: bool | tuple[bool, bool] = True, **choices: Any) -> MeansAndContrasts:
        """Both parts with the intervals and tests that `infer` asks for, and the `choices` of a single summary.

        >>> both = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").summary(level=0.9)
        >>> both.contrasts["upper.CL"].round(2).tolist()
        [0.97, 0.1, -0.27]
        """
        means = self.emmeans.summary(infer, **choices)
        contrasts = self.contrasts.summary(infer, **choices)
        return replace(self, _report=means._report, _summarised=True, contrasts=contrasts)

    def to_frame(self) -> pd.DataFrame:
        """The means above the contrasts. Each part keeps its own columns and its own adjustment.

        >>> emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").to_frame().shape
        (6, 10)
        """
        return pd.concat([self.emmeans.to_frame(), self.contrasts.to_frame()], ignore_index=True)

    def tidy(self, conf_int: bool = False, conf_level: float | None = None) -> pd.DataFrame:
        """broom's table of the means above that of the contrasts, with intervals at `conf_level` if `conf_int` is true.

        >>> len(emmeans(lm("weight ~ group", dataset("PlantGrowth")), "pairwise ~ group").tidy())
        6
        """
        parts = [part.tidy(conf_int, conf_level) for part in (self.emmeans, self.contrasts)]
        return pd.concat(parts, ignore_index=True)

    def __getitem__(self, part: str) -> Any:
        parts = {self._first_name: self.emmeans, "contrasts": self.contrasts}
        return parts[known_column(part, parts, "these results, which are two tables")]

    def _layout(self) -> list[Part]:
        means = [Heading(f"${self._first_name}"), *self.emmeans._layout(), BLANK]
        return [*means, Heading("$contrasts"), *self.contrasts._layout(), BLANK]
