"""`summary(aov(...))`: a table for each stratum of the error, whose terms may be split into groups of contrasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT, Design
from lmpy.errors import LmpyError
from lmpy.formula.deparse import label
from lmpy.formula.tree import Node
from lmpy.inference.adjust import METHODS, AdjustMethod, adjusted
from lmpy.inference.coefficients import positions_of
from lmpy.inference.term_tests import TIDY_NAMES, VarianceSource, f_tests
from lmpy.labelled import labelled_frame
from lmpy.linalg.solve import Solution
from lmpy.models.lm.anova import sequential_effects
from lmpy.printing.names import make_unique
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.result import Result
from lmpy.printing.tables import Numbers, anova_table, table_digits
from lmpy.validation import one_of, real_array

#: The columns of a linear model's `glance` that broom gives for an analysis of variance.
GLANCE_COLUMNS = ["logLik", "AIC", "BIC", "deviance", "nobs", "r.squared"]


@dataclass(frozen=True, eq=False)
class StratumTable:
    """The rows of one stratum's table."""

    terms: Sequence[VarianceSource]
    residual: VarianceSource
    #: R pads the labels to the longest, which may be a hidden intercept's.
    width: int

    @property
    def labels(self) -> list[str]:
        return [source.label for source in ([*self.terms, self.residual] if self.residual.df else self.terms)]

    @property
    def columns(self) -> Mapping[str, Numbers]:
        columns = f_tests(self.terms, self.residual)
        for row, source in enumerate(self.terms):
            if not source.df:  # A group of `split` may have no column that is estimated.
                columns["Sum Sq"][row] = 0.0
                columns["Mean Sq"][row] = None
        return columns if self.residual.df else {name: columns[name][:-1] for name in ("Df", "Sum Sq", "Mean Sq")}

    def layout(self, digits: int) -> list[Part]:
        return anova_table([label.ljust(self.width) for label in self.labels], self.columns, digits)


@dataclass(frozen=True, repr=False, eq=False)
class AovSummary(Result):
    """The analysis of variance table of each stratum.

    >>> summary = aov("weight ~ group", dataset("PlantGrowth")).summary()
    >>> summary.to_frame().loc["group", "F value"].round(3).item()
    4.846
    """

    _tables: Mapping[str, StratumTable]
    _note: Sequence[str]

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision; with `Error()` strata, the stratum is the index's first level.

        >>> aov("weight ~ group", dataset("PlantGrowth")).summary().to_frame()["Df"].tolist()
        [2.0, 27.0]
        """
        strata, terms, columns = self._stacked()
        frame = labelled_frame(np.array(list(columns.values())).T, terms, list(columns))
        if "" not in self._tables:
            frame.index = pd.MultiIndex.from_arrays([strata, terms])
        return frame

    def tidy(self) -> pd.DataFrame:
        """broom's row for each term, behind its `stratum` if there are `Error()` strata.

        >>> list(aov("weight ~ group", dataset("PlantGrowth")).summary().tidy())
        ['term', 'df', 'sumsq', 'meansq', 'statistic', 'p.value']
        """
        strata, terms, columns = self._stacked()
        labels = {"term": terms} if "" in self._tables else {"stratum": strata, "term": terms}
        return pd.DataFrame(labels | {TIDY_NAMES[name]: values for name, values in columns.items()})

    def _stacked(self) -> tuple[list[str], list[str], dict[str, Array]]:
        strata = [name for name, table in self._tables.items() for _ in table.labels]
        terms = [label.strip() for table in self._tables.values() for label in table.labels]
        tables = [table.columns for table in self._tables.values()]
        columns = {
            name: np.array([value for table in tables for value in table.get(name, [None] * len(table["Df"]))], float)
            for name in max(tables, key=len, default=TIDY_NAMES)
        }
        return strata, terms, columns

    def _layout(self) -> list[Part]:
        parts: list[Part] = []
        for name, table in self._tables.items():
            parts += [BLANK, Heading(f"Error: {name}")] if name else []
            parts += table.layout(table_digits(3))
        return [*parts, Line(*self._note)] if self._note else parts


def with_adjusted(table: pd.DataFrame, method: AdjustMethod | None) -> pd.DataFrame:
    """Add to a tidy table the column adj.p.value, if it has p-values and a `method` is given."""
    if method is not None and "p.value" in table:
        table["adj.p.value"] = adjusted(table["p.value"].to_numpy(), one_of("p_adjust", method, METHODS))
    return table


Split = Mapping[str, Mapping[str, int | Sequence[int]]]


def split_effects(solution: Solution, design: Design, columns: Array, split: Split | None) -> list[tuple[str, Array]]:
    """List each term's effects, followed by those of its named groups. `solution` is of these design `columns`."""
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
    """Find the named groups of a term's columns. An interaction without its own gets those of its factors, crossed."""
    columns = design.columns_of(term)
    own = design.terms.labels[term]
    if own in split:
        return [(name, columns[_from_one(numbers, len(columns), own)]) for name, numbers in split[own].items()]
    groups = [("", np.ones(len(columns), bool))]
    stride = 1
    for variable in design.terms.terms[term]:
        suffixes = _suffixes(design, term, variable)
        name_in_split = label(variable)
        if name_in_split in split:
            # The numbers count the main effect's columns. The interaction may code the factor with more or fewer, as
            # `a / x` does, so as in R its columns are matched to those by name.
            in_main_effect = _suffixes(design, design.terms.labels.index(name_in_split), variable)
            in_columns = suffixes[np.arange(len(columns)) // stride % len(suffixes)]
            masks = {
                name: np.isin(in_columns, in_main_effect[_from_one(numbers, len(in_main_effect), name_in_split)])
                for name, numbers in split[name_in_split].items()
            }
            groups = [
                (f"{former}.{name}".removeprefix("."), former_mask & mask)
                for name, mask in masks.items()
                for former, former_mask in groups
            ]
        stride *= len(suffixes)
    return [(name, columns[mask]) for name, mask in groups if name]


def _suffixes(design: Design, term: int, variable: Node) -> Array:
    """Label each of the variable's columns in this term, by what it adds to the name or by its position."""
    factor = design.factors.get(variable)
    if factor is None:
        return np.arange(len(design.numbers[variable]))
    if not dict(design.crossings[term])[variable]:
        return np.array(factor.levels)
    # The columns that complete a user's contrast matrix have no names.
    return np.array(make_unique(factor.suffixes))


def _from_one(numbers: int | Sequence[int], count: int, term: str) -> Array:
    """Turn the user's numbers of contrasts, which count from 1, into positions."""
    given = real_array(numbers)
    if given is None or given.ndim > 1 or not np.isin(given, np.arange(1, count + 1)).all():
        raise LmpyError(f"'split' counts the contrasts of {term} from 1 to {count}")
    return np.atleast_1d(given).astype(int) - 1
