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
    frame: Frame
    #: The fold of each of the data's rows, from 0. A row that is never held out has -1.
    everywhere: Array
    labels: pd.Index

    @staticmethod
    def of(fit: Fit, folds: Any, seed: int) -> Folds:
        frame = fit.cases("cross_validate").frame
        size = len(frame.all_labels)
        everywhere, used = np.full(size, -1), np.arange(size) if frame.used is None else frame.used
        if folds is None or isinstance(folds, Real) or (isinstance(folds, str) and folds == "loo"):
            # A row that `subset` takes twice is in one fold, or its copy would give it away.
            distinct = used if frame.chosen is None else pd.unique(used)
            if isinstance(folds, str):
                count, everywhere[distinct] = len(distinct), np.arange(len(distinct))
            else:
                count = whole_number("folds", folds, 2, len(distinct))
                random = np.random.default_rng(whole_number("seed", seed, 0))
                random.shuffle(codes := np.arange(len(distinct), dtype=np.intp) % count)
                everywhere[distinct] = codes
            labels: pd.Index = pd.RangeIndex(1, count + 1)
        else:
            ways = row_labels(fit, folds, "folds", "cross_validate")
            if len(ways) != 1 or (given := ways[0]).used.width != 1:
                raise LmpyError("'folds' must be a number, \"loo\", or one label for each row")
            codes, uniques = pd.factorize(given.used.flat.data, sort=True)
            everywhere[used] = codes
            if frame.chosen is not None and (split := everywhere[used] != codes).any():
                raise LmpyError(
                    f"`subset` takes row {frame.row_label(int(split.argmax()))} more than once, and 'folds' puts its "
                    "copies in different folds, where one would give the other away"
                )
            if given.everywhere is not None and frame.used is not None:
                everywhere = pd.Index(uniques).get_indexer(given.everywhere.flat.data)
            examples = np.empty(len(uniques), np.intp)
            examples[codes] = np.arange(len(codes))
            labels = pd.Index(given.used.flat.take(examples).to_python())
        if len(labels) < 2:
            raise LmpyError("cross-validation needs at least 2 folds")
        return Folds(frame, everywhere, labels)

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
        return positions if self.frame.used is None else self.frame.used[positions]

    def split(self, rows: Rows) -> list[Rows]:
        """Each fold's rows, without their labels. Sorting each variable once is kinder to the cache than picking."""
        frame, order = self.frame, np.concatenate(self.members)
        places, terms = self.in_data(order), rows.design.terms
        nodes = filter(None, [*terms.predictors, *terms.offsets, frame.selection.offset])
        values = {node: frame.values[node].take(places) for node in nodes}
        responses, weights = rows.responses.take(order, axis=1), None if rows.weights is None else rows.weights[order]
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
        """Says which fold a refusal came from."""
        try:
            yield
        except LmpyError as error:
            raise LmpyError(f"with {self.name(fold)} held out, {error}") from None

    def require_shared_levels(self, rows: Rows, variable: Node) -> None:
        codes, levels = rows.levels(variable), rows.design.factors[variable].levels
        example = np.full(len(levels), -1)
        example[codes] = self.codes
        strays = np.bincount(codes[self.codes != example[codes]], minlength=len(levels))
        for level in np.flatnonzero((strays == 0) & (example >= 0)).tolist():
            raise LmpyError(
                f"factor {column_label(variable)} has new level {levels[level]} in {self.name(example[level])}: "
                "no other row has it, so it cannot be predicted. Merge or drop that level, or choose other folds"
            )
