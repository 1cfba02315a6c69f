"""`summary(split=)`: a term's sum of squares, shared out among groups of its contrasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import Design
from lmpy.errors import LmpyError
from lmpy.formula.deparse import label

Split = Mapping[str, Mapping[str, int | Sequence[int]]]


def contrast_groups(design: Design, term: int, split: Split) -> list[tuple[str, Array]]:
    """The named groups of a term's columns: its own, or those that the groups of its factors cross into."""
    columns, own = design.columns_of(term), design.terms.labels[term]
    if own in split:
        return [(name, columns[_from_one(numbers, len(columns), own)]) for name, numbers in split[own].items()]
    groups, stride = [("", np.ones(len(columns), bool))], 1
    contrasted = dict(design.crossings[term])
    for variable in design.terms.terms[term]:
        factor = design.factors.get(variable)
        count = 1 if factor is None else len(factor.suffixes if contrasted[variable] else factor.levels)
        if label(variable) in split:
            contrast = np.arange(len(columns)) // stride % count
            groups = [
                (
                    f"{former}.{name}".removeprefix("."),
                    mask & np.isin(contrast, _from_one(numbers, count, label(variable))),
                )
                for name, numbers in split[label(variable)].items()
                for former, mask in groups
            ]
        stride *= count
    return [(name, columns[mask]) for name, mask in groups if name]


def _from_one(numbers: int | Sequence[int], count: int, term: str) -> Array:
    if not np.isin(numbers, np.arange(1, count + 1)).all():
        raise LmpyError(f"'split' counts the contrasts of {term} from 1 to {count}")
    return np.atleast_1d(numbers).astype(int) - 1
