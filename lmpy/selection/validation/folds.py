"""Which rows are held out together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.side_models import row_labels
from lmpy.formula.deparse import column_label
from lmpy.formula.tree import Node
from lmpy.printing.frames import label_text
from lmpy.validation import whole_number


@dataclass(frozen=True, eq=False)
class Folds:
    """The fold in which each row is held out."""

    frame: Frame
    #: The fold of each of the data's rows, from 0. A row that is never held out has -1.
    everywhere: Array
    labels: pd.Index

    @staticmethod
    def of(fit: Fit, folds: Any, seed: int) -> Folds:
        """Make the folds that `cross_validate` was asked for."""
        frame = fit.cases("cross_validate").frame
        is_labels = not (folds is None or isinstance(folds, Real) or (isinstance(folds, str) and folds == "loo"))
        made = _labelled_folds(fit, frame, folds) if is_labels else _numbered_folds(frame, folds, seed)
        if len(made) < 2:
            raise LmpyError("cross-validation needs at least 2 folds")
        return made

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def codes(self) -> Array:
        """The fold of each row that the fit uses."""
        return self.everywhere if self.frame.used is None else self.everywhere[self.frame.used]

    @cached_property
    def members(self) -> list[Array]:
        """Each fold's positions among those rows."""
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(self))), kind="stable")
        return np.split(order, np.bincount(self.codes).cumsum()[:-1])

    def in_data(self, positions: Array) -> Array:
        """Turn positions among the rows that the fit uses into positions in the data."""
        return positions if self.frame.used is None else self.frame.used[positions]

    def split(self, rows: Rows) -> list[Rows]:
        """Return each fold's rows, without their labels.

        Each variable is sorted by fold once, which is quicker than picking out every fold's rows.
        """
        frame = self.frame
        order = np.concatenate(self.members)
        places = self.in_data(order)
        terms = rows.design.terms
        nodes = filter(None, [*terms.predictors, *terms.offsets, frame.selection.offset])
        values = {node: frame.values[node].take(places) for node in nodes}
        responses = rows.responses.take(order, axis=1)
        weights = None if rows.weights is None else rows.weights[order]
        parts = []
        for start, stop in itertools.pairwise(itertools.accumulate(map(len, self.members), initial=0)):
            own = {node: value.take(slice(start, stop)) for node, value in values.items()}
            part = replace(frame, values=own, all_labels=pd.RangeIndex(stop - start), used=None)
            parts.append(
                Rows(part, rows.design, responses[:, start:stop], None if weights is None else weights[start:stop])
            )
        return parts

    def name(self, fold: int) -> str:
        if len(self) == len(self.frame):
            return f"row {self.frame.row_label(int(self.members[fold][0]))}"
        return f"fold {label_text(self.labels[fold])}"

    @contextmanager
    def held_out(self, fold: int) -> Iterator[None]:
        """Name the fold in any error that is raised within."""
        try:
            yield
        except LmpyError as error:
            raise LmpyError(f"with {self.name(fold)} held out, {error}") from None

    def require_shared_levels(self, rows: Rows, variable: Node) -> None:
        """Refuse a level of the factor that occurs in one fold alone, as the other folds cannot predict it."""
        codes = rows.levels(variable)
        levels = rows.design.factors[variable].levels
        example = np.full(len(levels), -1)
        example[codes] = self.codes
        strays = np.bincount(codes[self.codes != example[codes]], minlength=len(levels))
        for level in np.flatnonzero((strays == 0) & (example >= 0)).tolist():
            raise LmpyError(
                f"factor {column_label(variable)} has new level {levels[level]} in {self.name(example[level])}: "
                "no other row has it, so it cannot be predicted. Merge or drop that level, or choose other folds"
            )


def _rows_used(frame: Frame) -> Array:
    return np.arange(len(frame.all_labels)) if frame.used is None else frame.used


def _numbered_folds(frame: Frame, folds: Any, seed: int) -> Folds:
    """Deal the rows at random into this number of `folds`, or for "loo" give each row its own."""
    used = _rows_used(frame)
    # A row that `subset` takes twice is in one fold, or its copy would give it away.
    distinct = used if frame.chosen is None else pd.unique(used)
    codes = np.arange(len(distinct), dtype=np.intp)
    count = len(distinct)
    if not isinstance(folds, str):
        count = whole_number("folds", folds, 2, len(distinct))
        codes %= count
        np.random.default_rng(whole_number("seed", seed, 0)).shuffle(codes)
    everywhere = np.full(len(frame.all_labels), -1)
    everywhere[distinct] = codes
    return Folds(frame, everywhere, pd.RangeIndex(1, count + 1))


def _labelled_folds(fit: Fit, frame: Frame, folds: Any) -> Folds:
    """Make a fold of each distinct label that the user gave the rows."""
    variables = row_labels(fit, folds, "folds", "cross_validate")
    if len(variables) != 1 or variables[0].used.width != 1:
        raise LmpyError("'folds' must be a number, \"loo\", or one label for each row")
    (given,) = variables
    codes, uniques = pd.factorize(given.used.flat.data, sort=True)
    used = _rows_used(frame)
    everywhere = np.full(len(frame.all_labels), -1)
    everywhere[used] = codes
    if frame.chosen is not None and (split := everywhere[used] != codes).any():
        raise LmpyError(
            f"`subset` takes row {frame.row_label(int(split.argmax()))} more than once, and 'folds' puts its "
            "copies in different folds, where one would give the other away"
        )
    if given.everywhere is not None and frame.used is not None:
        everywhere = pd.Index(uniques).get_indexer(given.everywhere.flat.data)
    row_of_fold = np.empty(len(uniques), np.intp)
    row_of_fold[codes] = np.arange(len(codes))
    return Folds(frame, everywhere, pd.Index(given.used.flat.take(row_of_fold).to_python()))
