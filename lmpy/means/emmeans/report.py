"""From combinations of coefficients to the columns and notes that emmeans reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.inference.grid import Grid
from lmpy.means.emmeans.differences import Numbers
from lmpy.means.emmeans.multiplicity import Adjustment, Simultaneous, adjustment_note, require_tractable
from lmpy.means.emmeans.scales import Scale
from lmpy.means.largest_t import error_in_r
from lmpy.printing.numbers import as_character


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    grid: Grid
    by: tuple[str, ...]
    numbers: Numbers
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
    adjust: Adjustment = "none"
    #: Whether each family is all the differences between some means.
    pairwise: bool = False
    #: For contrasts, the number of means in a family.
    means_compared: int | None = None
    #: The grid's columns that name contrasts.
    contrast_columns: tuple[str, ...] = ()
    #: R gives an rlm's df as NA, and tests it as if they were infinite.
    has_df: bool = True

    def __post_init__(self) -> None:
        if self.adjust == "mvt":
            require_tractable(self.adjust, max(map(len, self.grid.groups(self.by))))

    @cached_property
    def families(self) -> list[Simultaneous]:
        return [Simultaneous(self.numbers, rows, self.adjust, self.tests) for rows in self.grid.groups(self.by)]

    @property
    def undone(self) -> Scale | None:
        return self.scale if self.response else None

    def shown_grid(self, over: str = " / ") -> Grid:
        """Differences that are undone are called ratios."""
        levels = dict(self.grid.levels)
        for name in self.contrast_columns if self.undone else ():
            titles = tuple(title.replace(" - ", over) for title in levels[name].levels)
            levels[name] = replace(levels[name], levels=titles)
        return replace(self.grid, levels=levels)

    @cached_property
    @ieee
    def columns(self) -> dict[str, Array]:
        estimates, errors, df = self.numbers.estimates, self.numbers.errors, self.numbers.df
        scale, asymptotic = self.undone, not np.isfinite(df).any()
        values, slopes = scale.undo(estimates) if scale else (estimates, np.ones(1))
        columns = {scale.heading if scale else self.heading: values, "SE": errors * np.abs(slopes)}
        columns["df"] = df if self.has_df else np.full(len(df), np.nan)
        if self.intervals:
            reach = errors * self._gathered([each.reaches(self.level, df[each.rows]) for each in self.families])
            limits = np.array([estimates - reach, estimates + reach])
            names = ("asymp.LCL", "asymp.UCL") if asymptotic else ("lower.CL", "upper.CL")
            columns.update(zip(names, np.sort(scale.undo(limits)[0], axis=0) if scale else limits, strict=True))
        if self.tests:
            null = np.full(len(df), float(self.null))
            if (shown := scale.undo(null)[0] if scale else null).any():
                columns["null"] = shown
            columns["z.ratio" if asymptotic else "t.ratio"] = ratios = (estimates - null) / errors
            columns["p.value"] = self._gathered(
                [each.p_values(ratios[each.rows], df[each.rows]) for each in self.families]
            )
        return columns

    def _gathered(self, pieces: Sequence[Array]) -> Array:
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
        """How far R's values may be from these: it simulates "mvt", and its studentized range is rough at few df."""
        df, names = self.numbers.df, list(self.columns)
        if self.adjust not in ("tukey", "mvt"):
            return {}
        error = np.full(len(df), 3e-3) if self.adjust == "mvt" else np.array([error_in_r(own, len(df)) for own in df])
        margins = {"p.value": error}
        if self.intervals:
            margins |= {name: 2 * error * np.abs(self.columns[name] - self.columns[names[0]]) for name in names[3:5]}
        return margins

    def adjustment_note(self, intervals: bool) -> str | None:
        is_unsaid = self.adjust == "scheffe" and (self.means_compared or self.grid.size) < 3
        return None if is_unsaid else adjustment_note(self.families, intervals)

    def all_notes(self) -> list[str]:
        scale, notes = self.scale, list(self.notes)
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
        note, scale = self.adjustment_note(False), self.undone
        notes = [f"P value adjustment: {note}"] if note else []
        return notes + (
            [f"Tests are performed on the {scale.undone_name} scale"] if scale and scale.steps is not None else []
        )
