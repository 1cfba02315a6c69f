"""From combinations of coefficients to the columns and notes that emmeans reports."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.links import LINKS
from lmpy.inference.grid import Grid
from lmpy.inference.margins import p_value_margin, statistic_margin
from lmpy.means.combinations import AnyCombinations
from lmpy.means.emmeans.contrasts import ContrastWeights
from lmpy.means.emmeans.multiplicity import (
    TWO_SIDED_ONLY,
    Adjustment,
    Side,
    Simultaneous,
    adjustment_note,
    require_tractable,
    side_named,
)
from lmpy.means.emmeans.scales import Scale, ScaleType, link_scale
from lmpy.means.largest_t import error_in_r
from lmpy.printing.numbers import as_character, format_significant
from lmpy.validation import degrees_of_freedom, finite_number, one_of

Transform = Literal["response", "log", "logit", "probit", "cloglog", "sqrt"]

BIAS_NOTE = "Warning: EMMs are biased unless design is perfectly balanced"
_INHERITED = "inherited from {} when re-gridding"
_THRESHOLD_TESTS = {"<": "nonsuperiority", ">": "noninferiority", "!=": "equivalence"}


class ResidualSd(NamedTuple):
    sigma: float
    df: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """What a table of means remembers of the fit that it came from."""

    #: For the raw points of a plot. A pickle goes without it.
    fit: Fit | None
    #: What the estimates are of, for a plot's axis: on the model's own scale, and on the response's.
    quantity: str
    response_quantity: str
    #: Whether the estimates are on the scale of the formula's left side, and not on a link's.
    as_fitted: bool
    #: The numeric columns that were set with `at`, which a plot draws as curves.
    covariates: Collection[str]
    #: As in `MeanStructure`.
    labels: Mapping[str, Mapping[str, str]]
    #: The default of `eff_size`, where a least-squares fit has one on the estimates' scale.
    residual_sd: ResidualSd | None
    #: The fit's warnings, as of separation.
    trouble: tuple[str, ...]
    #: As in `Fit`.
    r_shortfall: float

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fit": None}


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """Means or contrasts, one for each row of a grid, with all the choices of how to show them."""

    source: Source
    grid: Grid
    #: The columns that split the rows into families.
    by: tuple[str, ...]
    numbers: AnyCombinations
    #: The heading of the estimates on the model's own scale.
    heading: str
    scale: Scale | None
    #: Whether the user asked for the response scale.
    response: bool
    notes: tuple[str, ...]
    level: float
    intervals: bool = True
    tests: bool = False
    null: float = 0
    side: Side = "!="
    #: The threshold of tests of equivalence, noninferiority or nonsuperiority. Ordinary tests have 0.
    delta: float = 0
    adjust: Adjustment = "none"
    #: Whether each family is all the differences between some means.
    pairwise: bool = False
    #: For contrasts, the number of means in a family.
    means_compared: int | None = None
    #: The grid's columns that name contrasts.
    contrast_columns: tuple[str, ...] = ()
    #: For contrasts, how they weigh what they compare.
    weights: ContrastWeights | None = None
    #: R gives an rlm's df as NA, and tests it as if they were infinite.
    has_df: bool = True
    #: How the degrees of freedom were found, where R has a note on that.
    df_method: str = ""

    def __post_init__(self) -> None:
        if self.adjust == "mvt":
            require_tractable(self.adjust, max(map(len, self.grid.groups(self.by))))

    @cached_property
    def families(self) -> list[Simultaneous]:
        return self._families(one_sided=self.side != "!=")

    @cached_property
    def test_families(self) -> list[Simultaneous]:
        """The families as the tests take them. A test of equivalence is one-sided, though its interval is not."""
        return self._families(one_sided=True) if self.delta else self.families

    def _families(self, one_sided: bool) -> list[Simultaneous]:
        adjust = "sidak" if one_sided and self.adjust in TWO_SIDED_ONLY else self.adjust
        return [Simultaneous(self.numbers, rows, adjust, self.tests, one_sided) for rows in self.grid.groups(self.by)]

    @property
    def adjustments(self) -> set[Adjustment]:
        """The adjustments that the table's intervals and tests are made with."""
        shown = self.families[:1] * self.intervals + self.test_families[:1] * self.tests
        return {family.adjust for family in shown}

    def with_alternative(self, side: str | int | None, delta: float | None) -> Report:
        """With the side and the threshold that the user gives."""
        if side is None and delta is None:
            return self
        if delta is not None and finite_number("delta", delta) < 0:
            raise LmpyError(f"'delta' is a distance from the null value, so it cannot be negative, as {delta!r} is")
        report = replace(
            self,
            side=self.side if side is None else side_named(side),
            delta=self.delta if delta is None else float(delta),
        )
        if report.adjustments - {self.adjust} and max(len(family.rows) for family in report.families) > 1:
            warn(
                f'adjust = "{self.adjust}" was changed to "sidak" because "{self.adjust}" is not appropriate for '
                "one-sided inferences"
            )
        return report

    @property
    def undone(self) -> Scale | None:
        """The scale that is undone for display, if any."""
        return self.scale if self.response else None

    def shown_as(self, type: ScaleType | None) -> Report:
        if type is None:
            return self
        report = replace(self, response=one_of("type", type, get_args(ScaleType)) == "response")
        if report.undone and report.undone.remainder:
            warn(
                "There are unevaluated constants in the response formula: "
                f"the response scale is that of {report.undone.remainder}"
            )
        return report

    def with_df(self, df: float | None) -> Report:
        """With the user's degrees of freedom in every test."""
        if df is None:
            return self
        numbers = self.numbers.with_df(degrees_of_freedom(df))
        return replace(self, numbers=numbers, has_df=True, df_method="user-specified")

    @property
    def inherited_df_method(self) -> str:
        """The note on the degrees of freedom, once contrasts take the least of their means' own."""
        is_own = self.df_method in ("kenward-roger", "satterthwaite", "asymptotic")
        return _INHERITED.format(self.df_method) if is_own else self.df_method

    @ieee
    def regridded(self, transform: Transform) -> Report:
        """With the estimates moved to the response's scale, and then to that of a link."""
        transform = one_of("transform", transform, get_args(Transform))
        undone = self.shown_as("response")
        numbers = self.numbers.whole()
        values = numbers.values
        slopes = np.ones(len(values))
        null = np.array([self.null], float)
        if self.scale:
            self.scale.require_inverse()
            values, slopes = self.scale.undo(values)
            null, _ = self.scale.undo(null)
        scale = None
        quantity = self.source.response_quantity
        if transform != "response":
            link = LINKS[transform]
            scale = link_scale(link)
            quantity = f"{transform} of {quantity}"
            values = link.of_mean(values)
            slopes = slopes / link.mu_eta(values)
            null = link.of_mean(null)
            if not np.isfinite(values[numbers.estimable]).all():
                warn(f"Invalid response predictions are flagged as non-estimable: they have no {transform}")
        # A null that means something moves with the estimates. R would go on to test a ratio against 0.
        keeps_null = (self.null or (self.contrast_columns and not scale)) and np.isfinite(null[0])
        residual_sd = None if scale or self.scale else self.source.residual_sd
        return replace(
            self,
            source=replace(self.source, quantity=quantity, as_fitted=False, residual_sd=residual_sd),
            grid=undone.shown_grid("/"),
            numbers=(numbers.with_inherited_df() if self.df_method else numbers).transformed(values, slopes),
            heading=self.scale.heading if self.scale else self.heading,
            scale=scale,
            null=float(null[0]) if keeps_null else 0,
            side="!=",
            delta=0,
            weights=None,
            df_method=self.inherited_df_method,
        )

    def shown_grid(self, over: str = " / ") -> Grid:
        """Return the grid with its printed labels, in which back-transformed differences are written as ratios."""
        levels = dict(self.grid.levels)
        for name in self.contrast_columns if self.undone else ():
            titles = tuple(title.replace(" - ", over) for title in levels[name].levels)
            levels[name] = replace(levels[name], levels=titles)
        return replace(self.grid, levels=levels)

    @cached_property
    @ieee
    def columns(self) -> dict[str, Array]:
        """The table's numbers under emmeans' headings: the estimates, their errors and their df come first."""
        estimates = self.numbers.estimates
        errors = self.numbers.errors
        df = self.numbers.df
        scale = self.undone
        asymptotic = not np.isfinite(df).any()
        values, slopes = scale.undo(estimates) if scale else (estimates, np.ones(1))
        columns = {scale.heading if scale else self.heading: values, "SE": errors * np.abs(slopes)}
        columns["df"] = df if self.has_df else np.full(len(df), np.nan)
        if self.intervals:
            critical = self._gathered([each.critical_values(self.level, df[each.rows]) for each in self.families])
            limits = np.array([estimates - critical * errors, estimates + critical * errors])
            if self.side == "<":
                limits[0] -= np.inf
            elif self.side == ">":
                limits[1] += np.inf
            names = ("asymp.LCL", "asymp.UCL") if asymptotic else ("lower.CL", "upper.CL")
            columns.update(zip(names, np.sort(scale.undo(limits)[0], axis=0) if scale else limits, strict=True))
        if self.tests:
            null = np.full(len(df), float(self.null))
            if (shown := scale.undo(null)[0] if scale else null).any():
                columns["null"] = shown
            ratios = self._beyond_threshold(estimates - null) / errors
            columns["z.ratio" if asymptotic else "t.ratio"] = ratios
            evidence = -ratios if self._tail == "left" else ratios
            columns["p.value"] = self._gathered(
                [each.p_values(evidence[each.rows], df[each.rows]) for each in self.test_families]
            )
        return columns

    def _beyond_threshold(self, differences: Array) -> Array:
        """The numerators of the test statistics, from the estimates' differences from the null value."""
        if self.side == ">":
            return differences + self.delta
        is_equivalence = self.side == "!=" and self.delta > 0
        return np.asarray((np.abs(differences) if is_equivalence else differences) - self.delta)

    @property
    def _tail(self) -> str | None:
        """The tail that one-sided p-values are taken from."""
        if self.side == ">":
            return "right"
        return "left" if self.side == "<" or self.delta else None

    def _gathered(self, pieces: Sequence[Array]) -> Array:
        """Put each family's values in its rows of one array."""
        whole = np.empty(self.grid.size)
        for family, piece in zip(self.families, pieces, strict=True):
            whole[family.rows] = piece
        return whole

    @property
    def limits(self) -> tuple[Array, Array]:
        lower, upper = list(self.columns.values())[3:5]
        return lower, upper

    @ieee
    def margins(self) -> dict[str, Array]:
        """How far R's values may be from these, for each column that R computes roughly."""
        margins = self._margins_of_fit()
        return margins | {name: own + margins.get(name, 0) for name, own in self._margins_of_adjustment().items()}

    def _margins_of_fit(self) -> dict[str, Array]:
        """These follow from the early stop of R's optimiser."""
        if not (share := self.source.r_shortfall):
            return {}
        (heading, estimates), (_, errors), *others = self.columns.items()
        margins = {heading: share * errors, "SE": share * errors}
        for name, values in others:
            if name == "p.value":
                margins[name] = np.array([p_value_margin(share, each) for each in values])
            elif name.endswith("CL"):
                margins[name] = 3 * share * np.abs(values - estimates)
            elif name != "null":
                margins[name] = statistic_margin(share, values)
        return {name: np.where(np.isfinite(each), each, 0) for name, each in margins.items()}

    def _margins_of_adjustment(self) -> dict[str, Array]:
        """R simulates "mvt", and its studentized range is rough at few df."""
        df = self.numbers.df
        names = list(self.columns)
        if self.intervals and self.undone and self.side != "!=":
            # R's inverse links stop just short of 0, at 2.22e-16.
            return {name: np.full(len(df), 1e-15) for name in names[3:5]}
        if self.adjustments.isdisjoint(("tukey", "mvt")):
            return {}
        error = np.full(len(df), 3e-3) if self.adjust == "mvt" else np.array([error_in_r(own, len(df)) for own in df])
        margins = {"p.value": error}
        if self.intervals:
            margins |= {name: 2 * error * np.abs(self.columns[name] - self.columns[names[0]]) for name in names[3:5]}
        return margins

    def adjustment_note(self, intervals: bool) -> str | None:
        families = self.families if intervals else self.test_families
        is_unsaid = families[0].adjust == "scheffe" and (self.means_compared or self.grid.size) < 3
        return None if is_unsaid else adjustment_note(families, intervals)

    def all_notes(self) -> list[str]:
        scale = self.scale
        notes = list(self.notes)
        if self.df_method:
            notes.append(f"Degrees-of-freedom method: {self.df_method}")
        if scale and not self.response:
            notes.append(f"Results are given on the {scale.name} (not the response) scale.")
        if scale and self.response and scale.steps is None:
            notes.append(f'Unknown transformation "{scale.name}": no transformation done')
        undone = scale.undone_name if scale and self.response and scale.steps is not None else None
        if self.intervals:
            notes.append(f"Confidence level used: {as_character(self.level)}")
            if note := self.adjustment_note(True):
                notes.append(f"Conf-level adjustment: {note}")
            if undone:
                notes.append(f"Intervals are back-transformed from the {undone} scale")
        return notes + (self.test_notes() if self.tests else [])

    def test_notes(self) -> list[str]:
        note = self.adjustment_note(False)
        scale = self.undone
        notes = [f"P value adjustment: {note}"] if note else []
        if self.delta:
            threshold = format_significant(self.delta, 5)
            notes.append(f"Statistics are tests of {_THRESHOLD_TESTS[self.side]} with a threshold of {threshold}")
        if self._tail:
            notes.append(f"P values are {self._tail}-tailed")
        return notes + (
            [f"Tests are performed on the {scale.undone_name} scale"] if scale and scale.steps is not None else []
        )
