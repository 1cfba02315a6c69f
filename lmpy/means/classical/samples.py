"""Read groups of numbers for the classical tests: from `response ~ group`, or from separate samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.frame import build_frame, check_types
from lmpy.design.survey import survey
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.factors import sorted_factor
from lmpy.fitting.arguments import new_request
from lmpy.fitting.predictors import cell_keys
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Formula, Terms, parse_formula
from lmpy.inference.term_tests import VarianceSource, f_tests


@dataclass(frozen=True, eq=False)
class Groups:
    """The complete values of a response, and the group that each belongs to."""

    terms: Terms
    labels: list[str]
    values: Array
    #: Each value's group.
    members: Array
    dropped_rows: bool

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.members)

    @cached_property
    def means(self) -> Array:
        """Each group's mean. A second pass, over the deviations, corrects the rounding of the first."""
        rough = np.bincount(self.members, self.values) / self.sizes
        return np.asarray(rough + np.bincount(self.members, self.values - rough[self.members]) / self.sizes)

    @cached_property
    def squares(self) -> Array:
        """Each group's sum of squares about its mean."""
        return np.bincount(self.members, np.square(self.values - self.means[self.members]))

    def samples(self) -> list[Array]:
        """Each group's values, in the order of the rows."""
        order = np.argsort(self.members.astype(np.min_scalar_type(len(self.labels))), kind="stable")
        ordered = self.values[order]
        ends = np.cumsum(self.sizes).tolist()
        return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def variances(self) -> Array:
        if self.sizes.min() < 2:
            lone = self.labels[self.sizes.argmin()]
            raise LmpyError(
                f"not enough observations: there must be at least 2 observations in each group, and {lone!r} has 1"
            )
        variances: Array = self.squares / (self.sizes - 1)
        return variances

    def name(self, joint: str) -> str:
        """R's name for the data, such as "weight by group", where `joint` is the word between."""
        return f"{column_label(self.terms.variables[0])} {joint} {deparse(self.terms.formula.right)}"

    def f_test(self) -> dict[str, list[Any]]:
        """Return the columns of the one-way analysis of variance table."""
        between = self.sizes @ (self.means - self.sizes @ self.means / len(self.values)) ** 2
        count = len(self.labels)
        return f_tests(
            [VarianceSource("", count - 1, between)], VarianceSource("", len(self.values) - count, self.squares.sum())
        )


def read_groups(purpose: str, formula: Formula, data: Any, subset: Any, least: int = 2) -> Groups:
    """Read `response ~ group`, and refuse fewer than `least` groups.

    Several variables on the right are crossed, and numbers there are taken as labels.
    """
    request = new_request(purpose, formula, data=data, subset=subset)
    if request.scope.partitions is not None:
        raise LmpyError(f"{purpose} needs the data in memory; pass data.compute()")
    terms = request.terms()
    frame = build_frame(Evaluator(request.scope), terms.variables, request.selection)
    check_types(terms, frame)
    response, *groupings = (frame[variable] for variable in terms.variables)
    if (least > 1 and not groupings) or any(each.width > 1 for each in (response, *groupings)):
        raise LmpyError("'formula' should be of the form response ~ group")
    values = response.flat.numbers
    if not np.isfinite(values.sum()):
        survey(terms, frame)  # It names the infinite row.
    factors = [each if each.kind == "factor" else sorted_factor(each.flat) for each in groupings]
    members, rows = cell_keys([each.data for each in factors] or [np.zeros(len(values), np.intp)])
    if len(rows) < least:
        cause = "all observations are in the same group" if len(rows) else "no row is complete"
        raise LmpyError(f"not enough groups: {cause}")
    labels = [".".join(each.levels[each.data[row]] for each in factors) for row in rows.tolist()]
    return Groups(terms, labels, values, members, frame.missing_count > 0)


def read_samples(purpose: str, samples: Mapping[str, Any]) -> Groups:
    """Make a group of each sample, without its missing values."""
    read = [
        read_groups(purpose, parse_formula(f"{name} ~ 1"), {name: _by_position(name, sample)}, None, least=1)
        for name, sample in samples.items()
    ]
    values = [each.values for each in read]
    members = np.repeat(np.arange(len(read)), list(map(len, values)))
    dropped_rows = any(each.dropped_rows for each in read)
    return Groups(read[0].terms, list(samples), np.concatenate(values), members, dropped_rows)


def read_pairs(purpose: str, x: Any, y: Any) -> Groups:
    """Make one group, of the differences within the complete pairs."""
    labelled = isinstance(x, pd.Series) and isinstance(y, pd.Series) and len(x) == len(y)
    if labelled and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise LmpyError(
            "the samples have the same labels in different orders. To pair them by label, sort both with "
            ".sort_index(); to pair them by position, pass .to_numpy()"
        )
    columns = {"x": _by_position("x", x), "y": _by_position("y", y)}
    if len(columns["x"]) != len(columns["y"]):
        raise LmpyError(f"paired samples must be equally long, and these have {len(x)} and {len(y)} values")
    return read_groups(purpose, parse_formula("x - y ~ 1"), columns, None, least=1)


def _by_position(name: str, sample: Any) -> Any:
    """Check that the sample is a flat sequence in memory, and drop a Series' labels."""
    if isinstance(sample, pd.Series):
        return sample.reset_index(drop=True)
    is_ordered = isinstance(sample, list | tuple | range) or len(getattr(sample, "shape", ())) == 1
    if not is_ordered or hasattr(sample, "__dask_graph__"):
        raise LmpyError(
            f"the sample {name} must be a list, a flat array or a Series in memory, not a {type(sample).__name__}; "
            'with a data frame, give a formula such as "y ~ group"'
        )
    return sample
