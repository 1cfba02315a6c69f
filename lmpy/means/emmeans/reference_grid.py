"""The reference grid: the values that a model's columns are held at or crossed over, and how much each cell counts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.chunks import InMemory
from lmpy.data.columns import conformed, to_value
from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.fit import Fit
from lmpy.fitting.predictors import (
    MOST_CELLS,
    OFFSET_ARGUMENT,
    CellCounts,
    Predictor,
    Predictors,
    columns_behind,
    describe_predictors,
    is_conversion_to_factor,
    is_nested,
    level_numbers,
    raw_rows,
    tallied,
)
from lmpy.inference.grid import Grid
from lmpy.means.combinations import MOST_NUMBERS
from lmpy.means.model import MeanModel
from lmpy.validation import one_of

Weights = Literal["equal", "proportional", "outer", "cells"]
#: What covariates are held at: a summary by name, a function of their values, or False for all those values.
Reduction: TypeAlias = str | bool | Callable[[Array], Any]
#: The covariates that keep all their values: their names, and the most values that any other may have.
Kept: TypeAlias = str | int | Sequence[str | int] | None

_REDUCTIONS: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "range": lambda values: [values.min(), values.max()],
}

MOST_ROWS = 1_000_000


def known_column(name: object, columns: Collection[str], owner: str = "the reference grid") -> str:
    if not isinstance(name, str) or name not in columns:
        hint = suggestion(str(name), columns) or f"; it has {listing(columns, 10) or 'none'}"
        raise LmpyError(f"No variable named {name} in {owner}{hint}")
    return name


def require_room(rows: int, width: int, names: Collection[str]) -> None:
    if rows > MOST_ROWS or rows * width > MOST_NUMBERS:
        raise LmpyError(
            f"the reference grid of {listing(names)} would have {rows:,} rows, which is too many to hold "
            f"(the limits are {MOST_ROWS:,} rows and {MOST_NUMBERS:,} numbers); show fewer, or choose levels with `at`"
        )


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """The grid's columns, with the cells that the data had. Its rows are made only for a few columns at a time."""

    predictors: Predictors
    #: The values of the predictors and of the outcome's columns, under the user's `at`.
    columns: Mapping[str, Predictor]
    #: The columns behind each term.
    terms: Sequence[Collection[str]]
    #: All the levels of the columns that tell a row's several means apart: categories, or repeated measures.
    outcomes: Mapping[str, Value]

    @staticmethod
    def of(
        model: MeanModel,
        at: Mapping[str, Any] | None,
        needs_means: bool = True,
        cov_reduce: Reduction = "mean",
        cov_keep: Kept = None,
    ) -> ReferenceGrid:
        """Make the model's reference grid, with the values that `at` gives.

        `needs_means` is false for counterfactuals, where the other columns keep the data's own values.
        """
        if not isinstance(at, Mapping | None):
            raise LmpyError(f"'at' must be a dict of values by column, such as {{'wt': [2, 3]}}, not {at!r}")
        at = at or {}
        if not (isinstance(cov_reduce, bool) or callable(cov_reduce)):
            cov_reduce = one_of("cov_reduce", cov_reduce, tuple(_REDUCTIONS))
        fit = model.fit
        predictors = fit.predictors
        if cov_reduce is False or cov_keep is not None:
            predictors = _with_kept_covariates(
                fit, _covariates(predictors, at) if cov_reduce is False else cov_keep, at
            )
        elif needs_means and _binned(predictors, at) and fit.has_rows:
            predictors = describe_predictors(fit.request, fit.spec, fit.pieces, MOST_CELLS)
        if needs_means and (binned := _binned(predictors, at)):
            raise LmpyError(
                f"'{binned[0]}' has too many values to average over, and the model cuts it into a factor. "
                "Make that factor a column of the data, or give values with `at`"
            )
        if not isinstance(cov_reduce, bool) and cov_reduce != "mean":
            at = {**at, **_reduced_covariates(fit, predictors, cov_reduce, at)}
        levels = dict(model.structure.levels)
        if fit.response_name in levels and (response := converted_response(fit)):
            levels[response] = levels.pop(fit.response_name)
        # A predictor may itself be called "cut", as polr's thresholds are.
        outcomes = {f"{name}.1" if name in predictors.columns else name: own for name, own in levels.items()}
        columns = predictors.columns | {name: Predictor("factor", own) for name, own in outcomes.items()}
        chosen = {name: _at(name, columns[known_column(name, columns)], at[name]) for name in at}
        terms = [columns_behind(fit.spec, term) for term in fit.terms.terms]
        return ReferenceGrid(predictors, columns | chosen, terms, outcomes)

    @cached_property
    def levels(self) -> dict[str, Value]:
        return {name: each.values for name, each in self.columns.items()}

    @cached_property
    def counted(self) -> list[str]:
        """The columns whose levels are those of cells in the data."""
        roles = {name: each.role for name, each in self.columns.items() if name not in self.outcomes}
        return [name for name, role in roles.items() if role in ("factor", "indicator")]

    @cached_property
    def varying(self) -> list[str]:
        return [name for name, levels in self.levels.items() if len(levels) > 1]

    @property
    def single_columns(self) -> list[str]:
        """All but matrices, which cannot be shown."""
        return [name for name, levels in self.levels.items() if levels.width == 1]

    def crossing(self, names: Sequence[str], width: int = 1) -> Grid:
        """The cells of these columns that exist. Each will take `width` numbers."""
        require_room(math.prod(len(self.levels[name]) for name in names), 1, names)
        grid = self._existing(Grid.crossing(self.levels, names))
        require_room(grid.size, width, names)
        return grid

    def outcome_cells(self) -> tuple[Grid, Array]:
        """The crossing of the outcome's columns under `at`, and which of a row's means each of its cells is."""
        grid = Grid.crossing(self.levels, list(self.outcomes))
        numbers = {name: level_numbers(grid.column(name), own) for name, own in self.outcomes.items()}
        return grid, Grid(self.outcomes, numbers, grid.size).cells(self.outcomes)

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """For each nested factor, those that it is nested in: by the formula, or by the way that its levels occur."""
        within = self._nested_in_data() | self.nested_in_formula(self.counted)
        order = {name: i for i, name in enumerate(self.counted)}
        pairs = {(a, b) for a, b in within if (b, a) not in within or order[a] < order[b]}
        found = {a: [b for b in self.counted if (a, b) in pairs] for a in self.counted} if pairs else {}
        return {name: parents for name, parents in found.items() if parents}

    def _nested_in_data(self) -> set[tuple[str, str]]:
        pairs = set()
        for table in self.predictors.counts:
            numbers = {name: own for name, own in zip(table.names, table.cells.T, strict=True) if name in self.counted}
            for inner, outer in itertools.permutations(numbers, 2):
                if is_nested(numbers[inner], numbers[outer]) and numbers[outer].any():
                    pairs.add((inner, outer))
        return pairs

    def nested_in_formula(self, names: Collection[str]) -> set[tuple[str, str]]:
        """The pairs of these columns of which the first is in no term without the second, as b and a in `a / b`."""
        beside: dict[str, set[str]] = {}
        for term in self.terms:
            for name in set(term).intersection(names):
                beside[name] = beside.get(name, set(names)).intersection(term)
        return {(inner, outer) for inner, outers in beside.items() for outer in outers if inner not in beside[outer]}

    def with_parents(self, names: Collection[str]) -> list[str]:
        found = dict.fromkeys(names)
        while missing := [parent for name in found for parent in self.parents.get(name, ()) if parent not in found]:
            found |= dict.fromkeys(missing)
        return list(found)

    def with_nests(self, names: Sequence[str], by: Sequence[str]) -> tuple[list[str], list[str]]:
        """Add the parents of nested factors to the shown and the `by` columns, as they mean nothing alone."""
        by = [*(name for name in self.with_parents(by) if name not in by), *by]
        nested = self.with_parents([name for name in names if name in self.parents])
        return [name for name in dict.fromkeys([*nested, *names]) if name not in by], by

    def inner_first(self, names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: name not in self.parents)

    def _existing(self, grid: Grid) -> Grid:
        """Drop the rows that put a nested level under a parent that it does not have."""
        for name in self.parents.keys() & grid.numbers.keys():
            grid = grid.take(np.flatnonzero(self.frequencies(grid, [name, *self.parents[name]], within_grid=False) > 0))
        return grid

    def conditions(self, weights: Weights, shown: Collection[str]) -> list[str]:
        """The shown columns that the weights of the others depend on."""
        nests = {*self.parents, *itertools.chain(*self.parents.values())}
        return [
            name
            for name in self.counted
            if name in shown and weights != "equal" and (weights == "cells" or name in nests)
        ]

    def shares(self, grid: Grid, weights: Weights, shown: Collection[str]) -> Array:
        """Each row's share in the average over the columns that are not shown."""
        averaged = [name for name in grid.numbers if name not in shown]
        shares = np.ones(grid.size)
        by_count = [name for name in averaged if name in self.counted and weights != "equal"]
        if by_count and weights == "outer":
            if self.parents:
                raise LmpyError("weights='outer' needs crossed factors, and some are nested; use 'proportional'")
            for name in by_count:
                shares *= self.frequencies(grid, [name]) / self.frequencies(grid, [])
        elif by_count:
            given = self.conditions(weights, shown)
            shares *= self.frequencies(grid, [*by_count, *given]) / self.frequencies(grid, given)
        for name in set(averaged).difference(by_count):
            if name in self.parents:
                family = grid.cells(self.parents[name])
                members = np.unique(grid.cells([name, *self.parents[name]])) // len(self.levels[name])
                shares /= np.bincount(members)[family]
            else:
                shares /= len(self.levels[name])
        return np.nan_to_num(shares)

    def frequencies(self, grid: Grid, names: Sequence[str], within_grid: bool = True) -> Array:
        """The weight of the data in each row's cell of the named columns, among the levels that the grid has."""
        if not self.counted:
            return np.ones(grid.size)
        cut = [name for name in self.counted if len(self.levels[name]) < len(self.predictors.columns[name].values)]
        needed = list(dict.fromkeys([*names, *(cut if within_grid else ())])) or self.counted[:1]
        table = self._table(needed)
        numbers = [
            level_numbers(self.predictors.columns[name].values, self.levels[name])[
                table.cells[:, table.names.index(name)]
            ]
            for name in needed
        ]
        kept = tallied(tuple(needed), numbers, table.weights)
        cells = Grid(self.levels, dict(zip(needed, kept.cells.T, strict=True)), len(kept.cells)).cells(names)
        wanted = grid.cells(names)
        return np.bincount(cells, kept.weights, wanted.max(initial=0) + 1)[wanted]

    def _table(self, names: Sequence[str]) -> CellCounts:
        for table in self.predictors.counts:
            if set(names) <= set(table.names):
                return table
        raise LmpyError(
            f"this average needs the joint counts of {listing(names)}, and a fit keeps those only while its factors "
            f"cross into at most {MOST_CELLS:,} cells; use weights='equal'"
        )


def converted_response(fit: Fit) -> str | None:
    """The column that a response such as `factor(score)` is made from. Its name then stands for the categories."""
    response = fit.terms.variables[0]
    columns = columns_behind(fit.spec, [response])
    return columns[0] if is_conversion_to_factor(response) and len(columns) == 1 else None


def _binned(predictors: Predictors, at: Collection[str]) -> list[str]:
    return [name for name, each in predictors.columns.items() if each.role == "binned" and name not in at]


def _covariates(predictors: Predictors, at: Collection[str]) -> list[str]:
    """The numeric columns that the model takes as numbers, and that `at` does not set."""
    return [
        name
        for name, each in predictors.columns.items()
        if each.role in ("covariate", "indicator") and each.values.width == 1 and name not in (*at, OFFSET_ARGUMENT)
    ]


def _with_kept_covariates(fit: Fit, kept: Kept, at: Collection[str]) -> Predictors:
    """Describe the predictors again, with levels for the `kept` covariates. As in R, no other keeps its two values."""
    columns = fit.predictors.columns
    given = list(kept) if isinstance(kept, list | tuple) else [kept]
    counts = [each for each in given if each not in tuple(columns) and str(each).isdecimal()]
    names = [known_column(each, columns) for each in given if each not in counts]
    most = min(MOST_CELLS, max((int(str(each)) for each in counts), default=0))
    most_kept = {name: MOST_CELLS if name in names else most for name in _covariates(fit.predictors, ())}
    pieces = fit.rows("`cov_keep`")
    predictors = describe_predictors(fit.row_request, fit.spec, pieces, MOST_CELLS, most_kept)
    for name in set(names).intersection(most_kept).difference(at):
        if predictors.columns[name].role == "covariate":
            raise LmpyError(f"'{name}' has more than {MOST_CELLS:,} values to keep; choose some with `at`")
    return predictors


def _reduced_covariates(
    fit: Fit, predictors: Predictors, reduction: str | Callable[[Array], Any], at: Collection[str]
) -> dict[str, Array]:
    """The values that `cov_reduce` gives each covariate."""
    reduce = reduction if callable(reduction) else _REDUCTIONS[reduction]
    names = [name for name in _covariates(predictors, at) if predictors.columns[name].role == "covariate"]
    if OFFSET_ARGUMENT in predictors.columns and OFFSET_ARGUMENT not in at:
        names.append(OFFSET_ARGUMENT)
    rows = raw_rows(fit.row_request, fit.spec, fit.rows("`cov_reduce`"))
    if not isinstance(rows, InMemory):
        raise LmpyError("`cov_reduce` needs the data in memory; work out the values, and give them with `at`")
    columns = {name: rows.piece.columns[name] for name in names}
    return {name: pd.unique(np.ravel(reduce(own.numbers[~own.missing]))) for name, own in columns.items()}


def _at(name: str, predictor: Predictor, given: Any) -> Predictor:
    """The predictor with the values that the user gives it."""
    own = predictor.values
    value = to_value(given, name)
    if own.width > 1:
        raise LmpyError(f"'at' cannot set '{name}', which is a matrix")
    value = value.flat
    if len(value) > MOST_ROWS:
        raise LmpyError(f"'at' gives '{name}' {len(value):,} values, and the limit is {MOST_ROWS:,}")
    is_usable = value.data.dtype != object and (np.isfinite(value.data) & ~value.missing).all()
    if not is_usable or not 0 < len(np.unique(value.data)) == len(value):
        raise LmpyError(f"'at' needs one or more distinct values for '{name}', none of them NA or infinite")
    if predictor.role == "factor" and (own.is_coded or value.is_coded):
        return replace(predictor, values=_some_levels(name, own, value))
    value = conformed(value, own, name)
    is_level = predictor.role == "factor" and (level_numbers(value, own) >= 0).all()
    kind = "numeric" if value.kind == "integer" and (value.data % 1).any() else value.kind
    return replace(predictor, role="factor" if is_level else "covariate", values=replace(value, kind=kind))


def _some_levels(name: str, levels: Value, wanted: Value) -> Value:
    labels = [str(label) for label in levels.strings()]
    numbers = wanted.recoded(labels)
    if (numbers < 0).any():
        unknown = listing(wanted.take(np.flatnonzero(numbers < 0)).strings())
        raise LmpyError(f"'at' gives '{name}' the new level {unknown}; the fit knows {listing(labels)}")
    if levels.is_coded:
        return replace(levels, data=np.arange(len(numbers)), levels=tuple(labels[number] for number in numbers))
    return levels.take(numbers)
