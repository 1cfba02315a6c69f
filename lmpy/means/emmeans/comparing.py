"""Contrasts among the rows of a report, and the letters that sum up their pairwise tests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing
from lmpy.inference.grid import Grid
from lmpy.means.emmeans.averaging import MOST_NUMBERS
from lmpy.means.emmeans.contrasts import (
    Family,
    Method,
    Pairs,
    Reference,
    contrast_count,
    contrast_family,
    family_name,
    mean_labels,
)
from lmpy.means.emmeans.differences import Differences
from lmpy.means.emmeans.letters import letter_groups, spelled
from lmpy.means.emmeans.multiplicity import Adjustment, adjustment, require_tractable
from lmpy.means.emmeans.reference import known_column
from lmpy.means.emmeans.report import Report
from lmpy.printing.numbers import as_character

BIAS_NOTE = "Warning: EMMs are biased unless design is perfectly balanced"
_STILL = "Note: contrasts are still on the"


def regrouped(report: Report, by: str | Sequence[str] | None) -> Report:
    if by is None:
        return report
    names = by if isinstance(by, list | tuple) else [by]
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
) -> Report:
    """`column` heads the names of the contrasts, and already says what was compared."""
    names, groups = compared_columns(report), report.grid.groups(report.by)
    pairwise = family_name(method) in ("pairwise", "revpairwise")
    counts = [contrast_count(method, len(rows)) for rows in groups]
    count, adjust = sum(counts), None if adjust is None else adjustment(adjust, pairwise)
    if pairwise and adjust:
        require_tractable(adjust, max(counts))
    if count * max(report.numbers.width, *map(len, groups)) > MOST_NUMBERS:
        raise LmpyError(
            f"{count:,} contrasts are too many to hold; compare within families, or choose levels with `at`"
        )
    labels, prefix = mean_labels(report.shown_grid(), names, column is None), names[0] if names else ""
    families = [contrast_family(method, [labels[row] for row in rows], ref, reverse, prefix) for rows in groups]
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
        numbers=_differences(report, groups, families) or report.numbers.combined(groups, matrices),
        heading="estimate",
        intervals=False,
        tests=True,
        null=0,
        adjust=adjust or usual,
        pairwise=pairwise,
        means_compared=max(map(len, groups)),
    )


def _differences(report: Report, groups: Sequence[Array], families: Sequence[Family]) -> Differences | None:
    """None for contrasts that are not plain differences."""
    weights = zip(groups, (family.weights for family in families), strict=True)
    pairs = [rows[np.array(own)] for rows, own in weights if isinstance(own, Pairs)]
    return Differences.of(report.numbers, *np.hstack(pairs)) if pairs else None


def interaction_contrasted(
    report: Report, methods: Method | Sequence[Method], ref: Reference, reverse: bool, adjust: Adjustment | None
) -> Report:
    """Contrasts of one column's levels, of the next column's contrasts, and so on."""
    names, by = compared_columns(report), report.by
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
    has_control = [family.startswith("trt.vs.ctrl") for family in families]
    for name, method, family, takes_ref in reversed(list(zip(names, given, families, has_control, strict=True))):
        others = tuple(other for other in report.grid.levels if other != name)
        own_ref = ref if takes_ref or not any(has_control) else None
        report = contrasted(replace(report, by=others), method, own_ref, reverse, "none", f"{name}_{family}")
        columns.insert(0, report.contrast_columns[0])
    pairwise = families in (["pairwise"], ["revpairwise"])
    order = np.argsort(report.grid.cells([*columns, *by]), kind="stable")
    return replace(
        report,
        grid=report.grid.take(order).only([*columns, *by]),
        numbers=report.numbers.take(order),
        by=by,
        adjust=adjustment("none" if adjust is None else adjust, pairwise),
        pairwise=pairwise,
        means_compared=means,
    )


def _on_contrast_scale(report: Report, sum_to_zero: bool) -> Report:
    scale, notes = (
        report.scale,
        tuple(note for note in report.notes if note != BIAS_NOTE and not note.startswith(_STILL)),
    )
    if scale is None:
        return replace(report, notes=notes)
    if scale.of_contrasts and sum_to_zero:
        ratios = scale.of_contrasts
        return replace(report, notes=notes, scale=replace(ratios, of_contrasts=ratios))
    note = (
        f"{_STILL} {scale.contrast_name} scale. Consider using\n"
        "      regrid() if you want contrasts of back-transformed estimates."
    )
    return replace(report, notes=(*notes, note), scale=None)


def _contrast_grid(report: Report, rows: Array, name: str, titles: list[str]) -> Grid:
    kept = report.grid.take(rows).only(report.by)
    while name in report.by:
        name += "1"
    places = {title: place for place, title in enumerate(dict.fromkeys(titles))}
    levels = Value("factor", np.arange(len(places)), tuple(places))
    return Grid(
        {name: levels, **kept.levels}, {name: np.array([places[each] for each in titles]), **kept.numbers}, len(rows)
    )


def lettered(
    report: Report, alpha: float, adjust: Adjustment | None, sort: bool, reverse: bool
) -> tuple[Report, list[str], list[str]]:
    """The report in the order of its letters, each row's letters, and the notes on how they were found."""
    groups, estimates = report.grid.groups(report.by), next(iter(report.columns.values()))
    if sort:
        groups = [rows[np.argsort(estimates[rows], kind="stable")[:: -1 if reverse else 1]] for rows in groups]
    order = np.concatenate(groups)
    report = replace(report, grid=report.grid.take(order), numbers=report.numbers.take(order))
    if adjust is not None:
        report = replace(report, adjust=adjustment(adjust, False), pairwise=False)
    pairs = contrasted(report, "pairwise", None, False, adjust)
    differ, start, letters = pairs.columns["p.value"] < alpha, 0, []
    for rows in report.grid.groups(report.by):
        first, second = np.triu_indices(len(rows), 1)
        alike = np.outer(*[report.numbers.estimable[rows]] * 2)
        apart = differ[start : (start := start + len(first))]
        alike[first[apart], second[apart]] = alike[second[apart], first[apart]] = False
        marks = letter_groups(alike)
        letters += spelled(marks[:, ::-1] if reverse and not sort else marks)
    notes = [
        *pairs.test_notes(),
        f"significance level used: alpha = {as_character(alpha)}",
        "NOTE: If two or more means share the same grouping symbol,\n"
        "      then we cannot show them to be different.\n"
        "      But we also did not show them to be the same.",
    ]
    return report, letters, notes
