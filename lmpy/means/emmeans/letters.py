"""A compact letter display: two means share a letter exactly when they do not differ."""

from __future__ import annotations

import itertools
import string
import unicodedata
from collections.abc import Iterator

import numpy as np

from lmpy.arrays import Array


def letter_groups(alike: Array) -> Array:
    """A column for each letter, marking its means. Every pair that is `alike` shares one, and no other pair does."""
    uncovered, groups = alike.copy(), []
    for first in range(len(alike)):
        while uncovered[first].any():
            group, free = np.zeros(len(alike), bool), alike[first].copy()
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
    shared, needed = groups.T.astype(float) @ groups, np.ones(len(groups), bool)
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
