"""Contrasts among the rows of a report: within its families, across its columns, and in standard deviations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value, factor_of_levels
from lmpy.errors import LmpyError, listing
from lmpy.inference.grid import Grid
from lmpy.means.combinations import MOST_NUMBERS, PairedDifferences
from lmpy.means.emmeans.contrasts import (
    EVERY_MEAN,
    Chosen,
    Contrasts,
    ContrastWeights,
    Method,
    Pairs,
    Reference,
    contrast_count,
    contrasts_of_some,
    family_name,
    mean_labels,
)
from lmpy.means.emmeans.multiplicity import Adjustment, adjustment, require_tractable
from lmpy.means.emmeans.reference_grid import known_column
from lmpy.means.emmeans.report import BIAS_NOTE, Report, ResidualSd
from lmpy.printing.numbers import format_significant

#: The columns that split results into families. None is R's NULL, for one family; `...` keeps those in force.
By: TypeAlias = str | Sequence[str] | EllipsisType | None

_SCALE_NOTE_OPENING = "Note: contrasts are still on the"


def names_in_argument(names: str | Sequence[str] | None) -> list[Any]:
    """An argument that is one name, several or None, as a list."""
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def regrouped(report: Report, by: By) -> Report:
    """Split the report's rows into families by other columns. These are no longer whole sets of pairs."""
    if by is ...:
        return report
    names = names_in_argument(by)
    chosen = tuple(dict.fromkeys(known_column(name, report.grid.levels, "these results") for name in names))
    if set(chosen) == set(report.by):
        return replace(report, by=chosen)
    adjust = adjustment(report.adjust, False)
    return replace(report, by=chosen, pairwise=False, adjust=adjust)


def compared_columns(report: Report) -> list[str]:
    return [name for name in report.grid.levels if name not in report.by]


@ieee
def contrasted(
    report: Report,
    method: Method,
    ref: Reference,
    reverse: bool,
    adjust: Adjustment | None,
    column: str | None = None,
    chosen: Chosen = EVERY_MEAN,
) -> Report:
    """Make the contrasts within each family.

    `column` is the heading of their names, for an interaction contrast. The default heading is "contrast".
    """
    names = compared_columns(report)
    groups = report.grid.groups(report.by)
    labels = mean_labels(report.shown_grid(), names, column is None)
    prefix = names[0] if names else ""
    pairwise = family_name(method) in ("pairwise", "revpairwise")
    counts = [contrast_count(method, len(chosen.places([labels[row] for row in rows], prefix))) for rows in groups]
    count = sum(counts)
    adjust = None if adjust is None else adjustment(adjust, pairwise)
    if pairwise and adjust:
        require_tractable(adjust, max(counts))
    if count * max(report.numbers.width, *map(len, groups)) > MOST_NUMBERS:
        raise LmpyError(
            f"{count:,} contrasts are too many to hold; compare within families, or choose levels with `at`"
        )
    made = [contrasts_of_some(method, [labels[row] for row in rows], ref, reverse, prefix, chosen) for rows in groups]
    groups = [rows[places] for rows, (places, _) in zip(groups, made, strict=True)]
    families = [family for _, family in made]
    weights = ContrastWeights(report.grid, groups, families)
    if not any(family.names for family in families):
        raise LmpyError("there is nothing to compare: each family has only one mean")
    matrices = [family.weights for family in families if not isinstance(family.weights, Pairs)]
    sum_to_zero = all((np.abs(own.sum(axis=1)) <= 1e-6 * np.abs(own).sum(axis=1)).all() for own in matrices)
    report = _on_contrast_scale(report, sum_to_zero)
    titles = [name for family in families for name in family.names]
    usual = next(family.adjust for family in families if family.names)
    firsts = np.repeat([rows[0] for rows in groups], [len(family.names) for family in families])
    grid = _contrast_grid(report, firsts, column or "contrast", titles)
    return replace(
        report,
        grid=grid,
        contrast_columns=(next(iter(grid.levels)), *(name for name in report.contrast_columns if name in report.by)),
        numbers=_differences(report, groups, families) or report.numbers.whole().combined(groups, matrices),
        heading="estimate",
        intervals=False,
        tests=True,
        null=0,
        side="!=",
        delta=0,
        weights=weights,
        adjust=adjust or usual,
        pairwise=pairwise,
        means_compared=max(map(len, groups)),
    )


def _differences(report: Report, groups: Sequence[Array], families: Sequence[Contrasts]) -> PairedDifferences | None:
    """Return the contrasts as differences of pairs, or None if they are of another kind."""
    weights = zip(groups, (family.weights for family in families), strict=True)
    pairs = [rows[np.array(own)] for rows, own in weights if isinstance(own, Pairs)]
    return PairedDifferences.of(report.numbers, *np.hstack(pairs)) if pairs else None


def interaction_contrasted(
    report: Report, methods: Method | Sequence[Method], ref: Reference, reverse: bool, adjust: Adjustment | None
) -> Report:
    """Take contrasts of one column's levels, then contrasts of those across the next, and so on."""
    names = compared_columns(report)
    by = report.by
    given: list[Any] = list(methods) if isinstance(methods, list | tuple) else [methods] * len(names)
    if len(given) != len(names) or not names:
        raise LmpyError(
            f"'interaction' needs one family of contrasts, or one for each column compared: {listing(names) or 'none'}"
        )
    means = math.prod(len(report.grid.levels[name]) for name in names)
    if report.grid.size < means * len(report.grid.groups(by)):
        raise LmpyError("'interaction' needs crossed factors, and some of these are nested")
    families = [family_name(method) or "custom" for method in given]
    columns: list[str] = []
    weights = None
    has_control = [family.startswith("trt.vs.ctrl") for family in families]
    for name, method, family, takes_ref in reversed(list(zip(names, given, families, has_control, strict=True))):
        others = tuple(other for other in report.grid.levels if other != name)
        own_ref = ref if takes_ref or not any(has_control) else None
        report = contrasted(replace(report, by=others), method, own_ref, reverse, "none", f"{name}_{family}")
        columns.insert(0, report.contrast_columns[0])
        weights = report.weights and report.weights._replace(earlier=weights)
    pairwise = families in (["pairwise"], ["revpairwise"])
    order = np.argsort(report.grid.cells([*columns, *by]), kind="stable")
    return replace(
        report,
        grid=report.grid.take(order).only([*columns, *by]),
        numbers=report.numbers.take(order),
        by=by,
        weights=weights and weights._replace(order=order),
        adjust=adjustment("none" if adjust is None else adjust, pairwise),
        pairwise=pairwise,
        means_compared=means,
    )


def combined_in_one_family(means: Report, parts: Sequence[Report], adjust: Adjustment | None) -> Report:
    """Stack tables of contrasts among the same `means`. A dot stands for the column that a row's contrast is of."""
    grids = [part.shown_grid() for part in parts]
    contrast = parts[0].contrast_columns[0]
    names = [*dict.fromkeys(name for part in parts for name in part.by), contrast]
    levels, numbers = {}, {}
    for name in names:
        labels = [
            label for grid in grids for label in (grid.labels(name) if name in grid.levels else ["."] * grid.size)
        ]
        levels[name], numbers[name] = _factor_of(labels)
    notes = [note for note in parts[0].notes if not note.startswith(_SCALE_NOTE_OPENING)]
    weights = np.vstack([part.weights.matrix() for part in parts if part.weights])
    return replace(
        parts[0],
        grid=Grid(levels, numbers, len(weights)),
        by=(),
        notes=tuple(note.replace("over the levels", "over some or all of the levels") for note in notes),
        numbers=means.numbers.whole().combined([np.arange(means.grid.size)], [weights]),
        adjust=adjustment(adjust or "bonferroni", False),
        pairwise=False,
        means_compared=None,
        weights=None,
    )


def renamed_contrasts(report: Report, heading: str) -> Report:
    """The same contrasts, with another heading over their names."""
    old = report.contrast_columns[0]
    grid = report.grid
    levels = {heading if name == old else name: own for name, own in grid.levels.items()}
    numbers = {heading if name == old else name: own for name, own in grid.numbers.items()}
    return replace(report, grid=Grid(levels, numbers, grid.size), contrast_columns=(heading,))


def effect_sizes(report: Report, sd: ResidualSd, method: Method, ref: Reference, reverse: bool) -> Report:
    """Cohen's d: contrasts over a standard deviation, with an error that allows for the uncertainty of both."""
    standardised = replace(report, numbers=report.numbers.whole().divided_by(sd.sigma, sd.df), scale=None)
    contrasts = contrasted(standardised, method, ref, reverse, "none")
    return replace(
        contrasts,
        source=replace(report.source, residual_sd=None),
        heading="estimate" if report.undone else "effect.size",  # As in R.
        intervals=True,
        tests=False,
        notes=(*contrasts.notes, f"sigma used for effect sizes: {format_significant(sd.sigma, 4)}"),
        df_method=report.inherited_df_method,
    )


def _on_contrast_scale(report: Report, sum_to_zero: bool) -> Report:
    """Differences of logarithms can be undone as ratios. Other contrasts stay on the model's scale, with a note."""
    scale = report.scale
    notes = tuple(note for note in report.notes if note != BIAS_NOTE and not note.startswith(_SCALE_NOTE_OPENING))
    if scale is None:
        return replace(report, notes=notes)
    if scale.of_contrasts and sum_to_zero:
        ratios = scale.of_contrasts
        return replace(report, notes=notes, scale=replace(ratios, of_contrasts=ratios))
    note = (
        f"{_SCALE_NOTE_OPENING} {scale.contrast_name} scale. Consider using\n"
        "      regrid() if you want contrasts of back-transformed estimates."
    )
    return replace(report, notes=(*notes, note), scale=None)


def _contrast_grid(report: Report, rows: Array, name: str, titles: list[str]) -> Grid:
    """Label the contrasts with a column of their `titles`, and with the `by` columns of these `rows`."""
    kept = report.grid.take(rows).only(report.by)
    while name in report.by:
        name += "1"
    levels, numbers = _factor_of(titles)
    return Grid({name: levels, **kept.levels}, {name: numbers, **kept.numbers}, len(rows))


def _factor_of(labels: Sequence[str]) -> tuple[Value, Array]:
    """The distinct labels as levels, in the order that they come, and the number of each label's level."""
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return factor_of_levels(list(places)), np.array([places[label] for label in labels])
