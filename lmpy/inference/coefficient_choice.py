"""Choosing the coefficients for a table or a plot, and the intervals that go with them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.fitting.estimates import Estimates
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import label
from lmpy.printing.names import make_unique

#: Coefficients, by their own names, their terms' names, or patterns.
Names: TypeAlias = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


def unique_names(fit: Fit) -> list[str]:
    """Name each coefficient of a fit. Two can share a name, as level 1 of `a` and the column `a1` do."""
    return make_unique(fit.estimates.names)


class CoefficientNames:
    """The coefficients of some fits, in the order in which they first occur, and the reference levels if wanted."""

    def __init__(self, fits: Sequence[Fit], references: bool = False) -> None:
        #: The term of each name.
        self.terms: dict[str, str] = {}
        #: For each fit, the names that stand for its reference levels.
        self.references: list[frozenset[str]] = []
        for fit in fits:
            labels = [INTERCEPT, *fit.terms.labels]
            rows = [(name, labels[term]) for name, term in zip(unique_names(fit), fit.assign, strict=True)]
            added = _reference_levels(fit) if references else []
            for position, name, term in reversed(added):
                rows.insert(position, (name, term))
            self.references.append(frozenset(name for _, name, _ in added))
            self.terms |= dict(rows)
        # An ordinal model's thresholds come after the slopes of every fit.
        for name in [name for name, term in self.terms.items() if term == INTERCEPT and INTERCEPT not in name]:
            self.terms[name] = self.terms.pop(name)

    def named(self, argument: str, wanted: Names) -> list[str]:
        """Find the names that a user's `argument` stands for, in its order."""
        found = []
        for each in wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]:
            if isinstance(each, re.Pattern) and isinstance(each.pattern, str):
                own = list(filter(each.search, self.terms))
            else:
                own = [name for name, term in self.terms.items() if isinstance(each, str) and each in (name, term)]
            if not own:
                terms = list(dict.fromkeys(self.terms.values()))
                hint = suggestion(str(each), [*terms, *self.terms]) or f"; the terms are {listing(terms, 10)}"
                raise LmpyError(f"`{argument}` has {each!r}, which is no coefficient or term of any fit{hint}")
            found += own
        return list(dict.fromkeys(found))

    def chosen(self, keep: Names | None, omit: Names) -> list[str]:
        """List the names in `keep`, or else all, without those in `omit`."""
        omitted = set(self.named("omit", () if omit is None else omit))
        return [name for name in (self.terms if keep is None else self.named("keep", keep)) if name not in omitted]


def _reference_levels(fit: Fit) -> list[tuple[int, str, str]]:
    """Find each factor's reference level, and return its position among the coefficients, its name and its term.

    Only a factor that is a term by itself, and is coded by dummies, has one.
    """
    found = []
    assign = fit.assign
    # A multinomial model has a run of coefficients for each term in each category.
    for start in np.flatnonzero((assign > 0) & (np.diff(assign, prepend=-1) != 0)).tolist():
        term = assign[start] - 1
        variable, *others = fit.terms.terms[term]
        if others or (variable, True) not in fit.design.crossings[term]:
            continue
        factor = fit.design.factors[variable]
        base = int(np.abs(factor.matrix).sum(axis=1).argmin())
        if np.array_equal(factor.matrix, np.delete(np.eye(len(factor.levels)), base, axis=1)):
            first = fit.design.names[fit.design.columns_of(term)[0]]
            category = fit.estimates.names[start].removesuffix(first)
            found.append((start + base, f"{category}{label(variable)}{factor.levels[base]}", fit.terms.labels[term]))
    return found


def shown_limits(model: Any, estimates: Estimates, positions: Sequence[int], level: float, own: bool) -> Array:
    """Give the confidence limits of the coefficients at these `positions`, with a row for each.

    They are Wald's. But if the `estimates` are the model's `own`, they are those of its `confint`, such as a glm's
    profile intervals. Only the chosen coefficients are profiled, since that is slow.
    """
    limits = estimates.padded(np.column_stack(estimates.limits(level)))
    # Tests on approximate degrees of freedom keep the intervals that agree with them.
    if not own or estimates.approximate_df is not None:
        return limits[positions]
    columns = set(model._fits[0].design.names)
    profiled = [j for j in positions if estimates.names[j] in columns]
    if profiled and len(columns) < len(model._fits[0].design.names):
        # Two coefficients share a name, so they cannot be chosen by name and all are profiled.
        table = model.confint(level=level).to_numpy()
        limits[: len(table)] = table
    elif profiled:
        names = [estimates.names[j] for j in profiled]
        limits[profiled] = model.confint(names, level=level).loc[names].to_numpy()
    return limits[positions]
