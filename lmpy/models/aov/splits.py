"""`summary(split=)`: a term's sum of squares, shared out among groups of its contrasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT, Design
from lmpy.errors import LmpyError
from lmpy.formula.deparse import label
from lmpy.inference.coefficients import positions_of
from lmpy.linalg.solve import Solution
from lmpy.models.lm.anova import sequential_effects
from lmpy.validation import real_array

Split = Mapping[str, Mapping[str, int | Sequence[int]]]


def split_effects(solution: Solution, design: Design, columns: Array, split: Split | None) -> list[tuple[str, Array]]:
    """The effects of each term in a solution on these `columns`, each followed by those of its named groups."""
    labels = design.terms.labels
    terms = sequential_effects(solution, design.assign[columns], labels)
    if split is None:
        return terms
    if not (isinstance(split, Mapping) and all(isinstance(groups, Mapping) for groups in split.values())):
        raise LmpyError("'split' must be a dict of dicts, such as {'dose': {'linear': 1, 'rest': [2, 3]}}")
    positions_of(list(split), labels, "term")
    rows = []
    for term, effects in terms:
        rows.append((term, effects))
        for name, own in [] if term == INTERCEPT else _contrast_groups(design, labels.index(term), split):
            rows.append((f"  {term}: {name}", solution.effects[np.isin(columns[solution.kept], own)]))
    return rows


def _contrast_groups(design: Design, term: int, split: Split) -> list[tuple[str, Array]]:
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
    given = real_array(numbers)
    if given is None or given.ndim > 1 or not np.isin(given, np.arange(1, count + 1)).all():
        raise LmpyError(f"'split' counts the contrasts of {term} from 1 to {count}")
    return np.atleast_1d(given).astype(int) - 1
