"""The result of `regression_table`, and how its numbers and notes are set."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from lmpy.errors import LmpyError
from lmpy.printing.numbers import Printed, count
from lmpy.printing.parts import BLANK, Caption, Column, Line, Part, Table, Wrapped
from lmpy.printing.result import Result

_TIDY_COLUMNS = ["estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]
#: A table that would need more digits than this on either side of the point is set in scientific notation.
_MOST_FIXED_DIGITS = 12
_REFERENCE = "ref."


class Coefficient(NamedTuple):
    estimate: float
    error: float
    statistic: float
    p_value: float
    low: float
    high: float


class StatisticCell(NamedTuple):
    """A cell below the coefficients. An int is a count, and NaN leaves the cell blank."""

    value: float | str = math.nan
    p_value: float = math.nan
    #: Whether the number is in the data's units, so that it may be tiny and still matter.
    has_units: bool = False


class ModelColumn(NamedTuple):
    response: str
    coefficients: dict[str, Coefficient]
    #: The rows that stand for the reference levels of the fit's factors.
    references: frozenset[str]


class Row(NamedTuple):
    """A row below the coefficients, with an entry for each fit."""

    label: str
    entries: list[StatisticCell]


@dataclass(frozen=True, repr=False, eq=False)
class RegressionTable(Result):
    """Fits side by side. Export it with `to_docx`, `to_latex`, `to_markdown` or `to_html`.

    >>> "Adjusted R²" in regression_table([lm("mpg ~ wt", dataset("mtcars"))]).to_markdown()
    True
    """

    _models: Mapping[str, ModelColumn]
    #: The labels of the coefficients' rows, with those of any reference levels.
    _terms: list[str]
    #: The rows between the coefficients and the rule, and those below it.
    _added_rows: list[Row]
    _statistics: list[Row]
    _digits: int
    _stars: list[float]
    #: The confidence of the intervals, if they are shown.
    _level: float | None
    _exponentiated: bool
    _caption: Caption | None
    #: The notes on the method, which come before the key to the stars, and the caller's own, which come after.
    _method_notes: list[str]
    _own_notes: list[str]

    def tidy(self) -> pd.DataFrame:
        """Give broom's row for each coefficient that is shown, with its fit's title in the column `model`.

        >>> list(regression_table([lm("mpg ~ wt", dataset("mtcars"))]).tidy())
        ['model', 'term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        rows = [
            (title, name, *row) for title, model in self._models.items() for name, row in model.coefficients.items()
        ]
        table = pd.DataFrame(rows, columns=["model", "term", *_TIDY_COLUMNS])
        return table if self._level else table.drop(columns=["conf.low", "conf.high"])

    def to_frame(self) -> pd.DataFrame:
        """Give the estimate, std.error, p.value and any interval of each coefficient shown, under each fit's title.

        >>> regression_table([lm("mpg ~ wt", dataset("mtcars"))]).to_frame().shape
        (2, 3)
        """
        table = self.tidy().drop(columns="statistic").set_index("term").rename_axis(None)
        own = {title: table[table["model"] == title].drop(columns="model") for title in self._models}
        terms = [name for name in self._terms if self._estimates_in_row(name)]
        return pd.concat({title: each.reindex(terms) for title, each in own.items()}, axis=1)

    def _layout(self) -> list[Part]:
        labels = ["Response"]
        rows = [[(model.response, "") for model in self._models.values()]]
        for name in self._terms:
            for label, cells in self._coefficient_rows(name):
                labels.append(label)
                rows.append(cells)
        rules = (1, len(rows) + len(self._added_rows))
        for row in [*self._added_rows, *self._statistics]:
            labels.append(row.label)
            rows.append(self._entry_cells(row))
        columns = []
        for title, own in zip(self._models, zip(*rows, strict=True), strict=True):
            numbers, marks = zip(*own, strict=True)
            columns.append(Column(title, numbers))
            if self._stars:
                columns.append(Column("", marks, left=True, marks=True))
        table = Table(labels, columns, wraps=False, rules=rules)
        return [*([self._caption, BLANK] if self._caption else []), table, BLANK, *self._notes()]

    def _notes(self) -> Iterator[Line]:
        first, *others = self._method_notes
        yield Line(first)
        yield from map(Wrapped, others)
        if self._stars:
            keys = [f"{'*' * number} p < {level:g}" for number, level in enumerate(self._stars, start=1)]
            yield Line(", ".join(reversed(keys)))
        yield from map(Line, self._own_notes)

    def _estimates_in_row(self, name: str) -> list[Coefficient]:
        return [model.coefficients[name] for model in self._models.values() if name in model.coefficients]

    def _coefficient_rows(self, name: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Yield the rows of the estimates and of their uncertainties: a label, and each fit's cell with its stars."""
        decimals = self._decimals_in_row(name)
        estimates = []
        uncertainties = []
        for model in self._models.values():
            if coefficient := model.coefficients.get(name):
                estimates.append(self._starred(coefficient.estimate, coefficient.p_value, decimals))
                uncertainties.append((self._uncertainty(coefficient, decimals), ""))
            else:
                estimates.append((_REFERENCE if name in model.references else "", ""))
                uncertainties.append(("", ""))
        yield name, estimates
        if self._estimates_in_row(name):
            yield "", uncertainties

    def _entry_cells(self, row: Row) -> list[tuple[str, str]]:
        decimals = self._decimals(_sizes_of_entries(row))
        cells: list[tuple[str, str]] = []
        for entry in row.entries:
            if isinstance(entry.value, str):
                cells.append((entry.value, ""))
            elif isinstance(entry.value, int):
                cells.append((count(entry.value), ""))
            else:
                cells.append(self._starred(entry.value, entry.p_value, decimals))
        return cells

    def _uncertainty(self, coefficient: Coefficient, decimals: int) -> str:
        if math.isnan(coefficient.error):
            return ""
        if self._level:
            return f"[{self._number(coefficient.low, decimals)}, {self._number(coefficient.high, decimals)}]"
        return f"({self._number(coefficient.error, decimals)})"

    def _starred(self, value: float, p_value: float, decimals: int) -> tuple[str, str]:
        marks = "*" * sum(p_value < level for level in self._stars)
        return "" if math.isnan(value) else Printed(self._number(value, decimals), value), marks

    def _number(self, value: float, decimals: int) -> str:
        if not math.isfinite(value):
            return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
        return f"{value:z.{max(2, self._digits)}e}" if self._is_scientific else f"{value:z.{decimals}f}"

    def _decimals_in_row(self, name: str) -> int:
        """Give a coefficient's row `digits` decimals, or more if those would hide its uncertainty.

        The standard error sets the precision, and an estimate far below it may well round to zero. A row of ratios
        gets the fewest decimals at which no limit is zero, and the two limits of each interval differ.
        """
        coefficients = self._estimates_in_row(name)
        if not self._exponentiated:
            return self._decimals(each.error if each.error > 0 else abs(each.estimate) for each in coefficients)
        decimals = self._decimals(each.low for each in coefficients)
        intervals = [(each.low, each.high) for each in coefficients if each.low < each.high]
        while any(round(low, decimals) == round(high, decimals) for low, high in intervals):
            decimals += 1
        return decimals

    def _decimals(self, sizes: Iterable[float]) -> int:
        """Give a row `digits` decimals or, if its smallest size would then round to zero, two digits of that."""
        smallest = min((size for size in sizes if 0 < size < math.inf), default=1)
        return self._digits if smallest > 0.5 * 10.0**-self._digits else 1 - math.floor(math.log10(smallest))

    @cached_property
    def _is_scientific(self) -> bool:
        """Whether some number is too small or too large for fixed notation. Then no number of the table has it."""
        rows = [*self._added_rows, *self._statistics]
        decimals = [*map(self._decimals_in_row, self._terms), *(self._decimals(_sizes_of_entries(row)) for row in rows)]
        if max(decimals, default=0) > max(_MOST_FIXED_DIGITS, self._digits):
            return True
        numbers = [entry.value for row in rows for entry in row.entries if isinstance(entry.value, float)]
        for model in self._models.values():
            for each in model.coefficients.values():
                numbers += [each.estimate, each.low, each.high] if self._level else [each.estimate, each.error]
        return any(10.0**_MOST_FIXED_DIGITS <= abs(number) < math.inf for number in numbers)


def _sizes_of_entries(row: Row) -> list[float]:
    return [abs(entry.value) for entry in row.entries if entry.has_units and isinstance(entry.value, float)]


def caption_of(caption: str | None, label: str | None) -> Caption | None:
    """Check a user's `caption` and `label`, and make the part that shows them."""
    is_safe = isinstance(label, str) and re.fullmatch(r"[A-Za-z][\w:.-]*", label, re.ASCII)
    if label is not None and not (caption and is_safe):
        raise LmpyError("`label` needs a `caption`, and takes letters, digits and : . - _ only, as in 'tab:wages'")
    return Caption(str(caption), label) if caption else None
