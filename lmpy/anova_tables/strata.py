"""What `aov` prints: one table for each stratum of the error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmpy.anova_tables.sums import Source, f_tests, residual_source, sequential
from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT, Design
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.least_squares import fit_problem
from lmpy.fitting.problem import frames_for, prepare
from lmpy.fitting.request import Request
from lmpy.formula.deparse import label
from lmpy.formula.terms import Formula, Terms, expand, is_call_to
from lmpy.formula.tree import Call, Chain, Node, Number, Parens, fault_at
from lmpy.formula.update import with_terms
from lmpy.inference.coefficients import positions_of
from lmpy.inference.results import AnovaTable
from lmpy.linalg.solve import Solution, column_norms, regress, solve
from lmpy.linalg.triangle import triangulated
from lmpy.printing.numbers import count, format_number, format_numbers, format_zapped
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import anova_table, table_digits
from lmpy.settings import current

Split = Mapping[str, Mapping[str, int | Sequence[int]]]


@dataclass(frozen=True, eq=False)
class Stratum:
    """The fit within one stratum; without `Error()` there is only one."""

    name: str
    solution: Solution
    #: The design columns that reach into this stratum.
    columns: Array
    design: Design
    residual: Source

    @staticmethod
    def of(fit: Fit) -> Stratum:
        return Stratum("", fit.solution, np.arange(len(fit.design.names)), fit.design, residual_source(fit))

    @property
    def sources(self) -> list[Source]:
        return sequential(self.solution, self.design.assign[self.columns], self.design.terms.labels)

    @property
    def coefficients(self) -> pd.Series:
        return pd.Series(self.solution.estimates, [self.design.names[j] for j in self.columns[self.solution.kept]])

    def split_sources(self, split: Split) -> list[Source]:
        """The sources, each followed by the named groups of its contrasts."""
        kept, sources = self.columns[self.solution.kept], []
        for source in self.sources:
            sources.append(source)
            if split and source.label != INTERCEPT:
                term = self.design.terms.labels.index(source.label)
                for name, columns in _contrast_groups(self.design, term, split):
                    effects = self.solution.effects[np.isin(kept, columns), 0]
                    sources.append(Source(f"  {source.label}: {name}", len(effects), float(np.square(effects).sum())))
        return sources

    @ieee
    def description(self, deleted: Sequence[str] = ()) -> list[Part]:
        """The body of `print(aov(...))`. R notes `deleted` rows only where there are terms."""
        terms = [source for source in self.sources if source.label != INTERCEPT]
        sources = terms + [self.residual] * (self.residual.df > 0)
        digits = current().digits
        squares = [source.squares for source in sources]
        cells = zip(
            format_zapped(squares, digits) if terms else format_numbers(squares),
            format_numbers(s.df for s in sources),
            strict=True,
        )
        table = Table(
            ["Sum of Squares", "Deg. of Freedom"], [Column(s.label, own) for s, own in zip(sources, cells, strict=True)]
        )
        parts: list[Part] = [BLANK, Heading("Terms:"), table, BLANK]
        if self.residual.df:
            parts.append(
                Line("Residual standard error: ", format_number(np.sqrt(self.residual.squares / self.residual.df)))
            )
        if terms:
            if lost := int(self.solution.aliased.sum()):
                parts.append(Line(count(lost), " out of ", count(len(self.columns)), " effects not estimable"))
            sizes = np.abs(self.solution.triangle)
            balanced = np.triu(sizes, 1).sum() <= np.sqrt(np.finfo(float).eps) * sizes.trace()
            parts.append(Line("Estimated effects " + ("are balanced" if balanced else "may be unbalanced")))
            parts += [Line(*deleted)] * bool(deleted)
        return parts


@dataclass(frozen=True, repr=False, eq=False)
class AovSummary(Result):
    """The analysis of variance table of each stratum.

    >>> summary = aov("weight ~ group", dataset("PlantGrowth")).summary()
    >>> summary.to_frame().loc["group", "F value"].round(3).item()
    4.846
    """

    _tables: Mapping[str, AnovaTable]
    _note: Sequence[str]

    def to_frame(self) -> pd.DataFrame:
        """The numbers at full precision; with `Error()` strata, the stratum is the index's first level."""
        frames = {name: table.to_frame().rename(index=str.strip) for name, table in self._tables.items()}
        return frames[""] if "" in frames else pd.concat(frames)

    def _layout(self) -> list[Part]:
        parts: list[Part] = []
        for name, table in self._tables.items():
            parts += [BLANK, Heading(f"Error: {name}")] if name else []
            parts += anova_table(table._rows, table._columns, table_digits(3))
        return parts + [Line(*self._note)] * bool(self._note)


def aov_summary(strata: Sequence[Stratum], note: Sequence[str], intercept: bool, split: Split | None) -> AovSummary:
    positions_of(list(split or ()), strata[0].design.terms.labels, "term")
    tables = {}
    for stratum in strata:
        sources = stratum.split_sources(split or {})
        width = max((len(source.label) for source in sources), default=0)
        sources = [source for source in sources if intercept or source.label != INTERCEPT]
        columns = f_tests(sources, stratum.residual)
        if stratum.residual.df:
            sources.append(stratum.residual)
        else:
            columns = {name: columns[name][:-1] for name in ("Df", "Sum Sq", "Mean Sq")}
        if stratum.name != INTERCEPT:
            tables[stratum.name] = AnovaTable([], [source.label.ljust(width) for source in sources], columns)
    return AovSummary(tables, note)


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
    if not np.isin(numbers, np.arange(1, count + 1)).all():
        raise LmpyError(f"'split' counts the contrasts of {term} from 1 to {count}")
    return np.atleast_1d(numbers).astype(int) - 1


def error_term(terms: Terms) -> Call | None:
    found = [variable for variable in terms.variables if isinstance(variable, Call) and is_call_to("Error", variable)]
    if len(found) > 1:
        raise fault_at(found[1].place, f"there are {len(found)} Error terms: only 1 is allowed")
    if found and (len(found[0].arguments) != 1 or [term for term in terms.terms if found[0] in term] != [(found[0],)]):
        raise fault_at(
            found[0].place, "Error() takes one formula of strata, and is added to the model as a term of its own"
        )
    return found[0] if found else None


@ieee
def fit_strata(request: Request, terms: Terms, error: Call) -> tuple[Fit, list[Stratum]]:
    """The fit without its strata, and its projection on each of them."""
    if request.selection.weights is not None:
        raise LmpyError("weights are not supported in a multistratum aov() fit")
    if request.scope.partitions is not None:
        raise LmpyError("aov with Error() strata needs the data in memory; fit on data.compute()")
    inner: Node = error.arguments[0].value
    model = expand(with_terms(terms, [term for term in terms.terms if term != (error,)]))
    layers = expand(
        Formula(terms.formula.response, inner if terms.intercept else Chain(("-",), (Parens(inner), Number(1))))
    )
    frames = frames_for(request, replace(model, variables=tuple(dict.fromkeys(model.variables + layers.variables))))
    fit, *others = fit_problem(prepare(request, model, frames))
    if others:
        raise LmpyError("aov with Error() strata takes one response at a time")
    design, cases = prepare(request, layers, frames).design, fit.cases("aov")
    joint = np.column_stack([Rows.of(design, cases.frame).matrix(), cases.rows.matrix(), cases.rows.responses[0]])
    split = solve(triangulated(joint), len(design.names), request.tol, fit.n)
    owners, names = design.assign[split.kept], [INTERCEPT, *layers.labels]
    projections = [
        (names[term], split.effects[owners == term], int((owners == term).sum())) for term in np.unique(owners)
    ]
    projections += [("Within", split.remainder, fit.n - split.rank)] * (fit.n > split.rank)
    lengths, strata = column_norms(fit.triangle[:, :-1]), []
    for name, rows, size in projections:
        columns = np.flatnonzero(column_norms(rows[:, :-1]) > request.tol * lengths)
        solution = regress(rows, columns, request.tol, size)
        strata.append(
            Stratum(name, solution, columns, fit.design, Source("Residuals", size - solution.rank, solution.rss))
        )
    return fit, strata
