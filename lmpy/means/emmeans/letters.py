"""A compact letter display: two means share a letter exactly when they do not differ."""

from __future__ import annotations

import itertools
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lmpy.arrays import Array
from lmpy.means.emmeans.comparing import contrasted
from lmpy.means.emmeans.multiplicity import Adjustment, adjustment
from lmpy.means.emmeans.report import Report
from lmpy.printing.numbers import as_character


def lettered(
    report: Report, alpha: float, adjust: Adjustment | None, sort: bool, reverse: bool
) -> tuple[Report, list[str], list[str]]:
    """The report in the order of its letters, each row's letters, and the notes on how they were found."""
    groups = report.grid.groups(report.by)
    estimates = next(iter(report.columns.values()))
    if sort:
        groups = [rows[np.argsort(estimates[rows], kind="stable")[:: -1 if reverse else 1]] for rows in groups]
    order = np.concatenate(groups)
    report = replace(report, grid=report.grid.take(order), numbers=report.numbers.take(order))
    if adjust is not None:
        report = replace(report, adjust=adjustment(adjust, False), pairwise=False)
    pairs = contrasted(report, "pairwise", None, False, adjust)
    differ = pairs.columns["p.value"] < alpha
    letters = []
    start = 0
    for rows in report.grid.groups(report.by):
        first, second = np.triu_indices(len(rows), 1)
        alike = np.outer(*[report.numbers.estimable[rows]] * 2)
        apart = differ[start : start + len(first)]
        start += len(first)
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


def letter_groups(alike: Array) -> Array:
    """Return a column for each letter, which marks the means that have it.

    Every pair that is `alike` shares a letter, and no other pair does. That is a cover of the graph's edges by cliques,
    which are grown greedily.
    """
    uncovered = alike.copy()
    groups = []
    for first in range(len(alike)):
        while uncovered[first].any():
            group = np.zeros(len(alike), bool)
            free = alike[first].copy()
            group[first] = True
            # Means that still lack a letter with the first come before those that merely fit in.
            for other in np.argsort(~uncovered[first], kind="stable").tolist():
                if free[other]:
                    group[other] = True
                    free &= alike[other]
            uncovered[np.ix_(group, group)] = False
            groups.append(group)
    return _without_spare(np.array(sorted(groups, key=lambda group: (~group).tolist()), bool).reshape(-1, len(alike))).T


def _without_spare(groups: Array) -> Array:
    """Drop each letter whose pairs all share another."""
    shared = groups.T.astype(float) @ groups
    needed = np.ones(len(groups), bool)
    for number, group in enumerate(groups):
        if (shared[np.ix_(group, group)] > 1).all():
            shared[np.ix_(group, group)] -= 1
            needed[number] = False
    return np.asarray(groups[needed])


def spelled(groups: Array) -> list[str]:
    """Each mean's letters, with a space for each that it lacks."""
    letters = list(itertools.islice(_alphabet(), groups.shape[1]))
    return [
        "".join(letter if has else " " for letter, has in zip(letters, row, strict=True)) for row in groups.tolist()
    ]


def _alphabet() -> Iterator[str]:
    yield from string.ascii_letters
    yield from (each for each in map(chr, itertools.count(0xC0)) if unicodedata.category(each) in ("Ll", "Lu"))
