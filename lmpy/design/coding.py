"""The design: which columns the terms make, what R calls them, and how each is computed."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.contrasts import Contrast
from lmpy.data.labels import check_text
from lmpy.data.values import Value
from lmpy.design.frame import Frame
from lmpy.design.survey import Survey
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.deparse import column_label, label
from lmpy.formula.terms import Term, Terms
from lmpy.formula.tree import Node
from lmpy.settings import current

INTERCEPT = "(Intercept)"

#: Columns of numeric variables to multiply; empty for the constant 1.
Product = tuple[tuple[Node, int], ...]
#: A term's factors, each with whether it gets contrasts rather than an indicator for every level.
Crossing = tuple[tuple[Node, bool], ...]


class Factor(NamedTuple):
    levels: tuple[str, ...]
    contrast: Contrast
    matrix: Array
    suffixes: list[str]


@dataclass(frozen=True, eq=False)
class Design:
    """Each column is a product of numeric variables times a code that depends on the factors' levels alone."""

    terms: Terms
    factors: dict[Node, Factor]
    #: What each column of each numeric variable adds to the variable's name.
    numbers: dict[Node, tuple[str, ...]]
    names: list[str]
    #: The term of each column, from 1; 0 for the intercept.
    assign: Array
    crossings: list[Crossing]
    #: The distinct products, the `varying` ones that meet a factor first; and the product of each column.
    products: list[Product]
    varying: int
    source: Array
    #: For each column, which of the distinct crossings' columns holds its code.
    code_column: Array

    def columns_of(self, term: int) -> Array:
        """The columns of `terms.terms[term]`."""
        return np.flatnonzero(self.assign == term + 1)

    @cached_property
    def distinct_crossings(self) -> list[Crossing]:
        return list(dict.fromkeys([(), *self.crossings]))

    def cell_codes(self, levels: Mapping[Node, Array]) -> Array:
        """Every column's code in each of some cells, given each factor's level there."""
        data = {
            f"f{i}": pd.Categorical.from_codes(levels[variable], pd.RangeIndex(len(factor.levels)), validate=False)
            for i, (variable, factor) in enumerate(self.factors.items())
        }
        (matrix,) = patsy.build_design_matrices([self._design_info()], data, patsy.NAAction("raise", NA_types=[]))
        codes: Array = np.asarray(matrix)[:, self.code_column]
        return codes

    def _design_info(self) -> Any:
        """patsy's description of the crossings. It cannot be pickled, so it is made on use."""
        lookups = {variable: patsy.LookupFactor(f"f{i}") for i, variable in enumerate(self.factors)}
        infos = {
            lookup: patsy.FactorInfo(lookup, "categorical", {}, categories=range(len(self.factors[variable].levels)))
            for variable, lookup in lookups.items()
        }
        subterms = []
        for crossing in self.distinct_crossings:
            matrices = {}
            for variable, contrasted in crossing:
                factor = self.factors[variable]
                matrix = factor.matrix if contrasted else np.eye(len(factor.levels), dtype=bool)
                matrices[lookups[variable]] = patsy.ContrastMatrix(matrix, [""] * matrix.shape[1])
            width = math.prod(each.matrix.shape[1] for each in matrices.values())
            subterms.append(patsy.SubtermInfo(list(matrices), matrices, width))
        names = [f"c{j}" for j in range(sum(subterm.num_columns for subterm in subterms))]
        return patsy.DesignInfo(names, infos, OrderedDict([(patsy.Term(list(infos)), subterms)]))


def make_design(terms: Terms, template: Frame, survey: Survey, contrasts: Mapping[str, Contrast]) -> Design:
    values = template.values
    categorical = {variable: None for variable in terms.predictors if values[variable].is_categorical}
    for variable in categorical:
        check_text(variable, values[variable], survey.labels.get(variable, {}))
    level_counts = {
        variable: len(survey.labels[variable]) if values[variable].is_coded else 2 for variable in categorical
    }
    crossings = code_terms(terms, categorical)
    check_width(terms, crossings, {variable: value.width for variable, value in values.items()}, level_counts)
    factors = {variable: _factor(variable, values[variable], survey, contrasts) for variable in categorical}

    numbers = {variable: _suffixes(values[variable]) for variable in terms.predictors if variable not in factors}
    if (terms.formula.response,) in terms.terms:
        warn(f"the response appeared on the right-hand side and was dropped: '{label(terms.variables[0])}'")
    return laid_out(terms, factors, numbers)


class _Column(NamedTuple):
    name: str
    term: int
    product: Product
    #: Which of the distinct crossings' columns holds its code.
    code: int


def laid_out(terms: Terms, factors: dict[Node, Factor], numbers: dict[Node, tuple[str, ...]]) -> Design:
    """The design that these terms make of variables with these levels and widths."""
    crossings = code_terms(terms, factors)
    columns = [_Column(INTERCEPT, 0, (), 0)] if terms.intercept else []
    first_codes: dict[Crossing, int] = {(): 0}
    code_count = 1
    for number, (term, crossing) in enumerate(zip(terms.terms, crossings, strict=True), start=1):
        if term == (terms.formula.response,):
            continue
        coded = {each: factors[each].suffixes if contrasted else factors[each].levels for each, contrasted in crossing}
        if crossing not in first_codes:
            first_codes[crossing] = code_count
            code_count += math.prod(map(len, coded.values()))
        columns += _columns_of_term(number, term, coded, numbers, first_codes[crossing])
    varying = dict.fromkeys(column.product for column in columns if column.code)
    products = list(varying | dict.fromkeys(column.product for column in columns))
    place = {product: i for i, product in enumerate(products)}
    return Design(
        terms=terms,
        factors=factors,
        numbers=numbers,
        names=[column.name for column in columns],
        assign=np.array([column.term for column in columns], int),
        crossings=crossings,
        products=products,
        varying=len(varying),
        source=np.array([place[column.product] for column in columns], np.intp),
        code_column=np.array([column.code for column in columns], np.intp),
    )


def _columns_of_term(
    number: int, term: Term, coded: Mapping[Node, Sequence[str]], numbers: Mapping[Node, Sequence[str]], first_code: int
) -> list[_Column]:
    """Cross the variables one by one. The first changes fastest, in R and in patsy."""
    columns, stride = [_Column("", number, (), first_code)], 1
    for position, variable in enumerate(term):
        name = (":" if position else "") + label(variable)
        if variable in coded:
            columns = [
                _Column(each.name + name + suffix, number, each.product, each.code + j * stride)
                for j, suffix in enumerate(coded[variable])
                for each in columns
            ]
            stride *= len(coded[variable])
        else:
            columns = [
                _Column(each.name + name + suffix, number, (*each.product, (variable, j)), each.code)
                for j, suffix in enumerate(numbers[variable])
                for each in columns
            ]
    return columns


def code_terms(terms: Terms, categorical: Mapping[Node, object]) -> list[Crossing]:
    """R's rule: a factor gets contrasts if the rest of its term is empty or lies within an earlier term."""
    crossings: list[Crossing] = []
    earlier: dict[frozenset[Node], None] = {frozenset(): None}
    needs_indicators = not terms.intercept
    for term in terms.terms:
        crossing = []
        for variable in term:
            if variable in categorical and term != (terms.formula.response,):
                rest = frozenset(term) - {variable}
                covered = rest in earlier or any(rest <= other for other in earlier)
                crossing.append((variable, covered and not needs_indicators))
                needs_indicators = False
        crossings.append(tuple(crossing))
        earlier[frozenset(term)] = None
    return crossings


def check_width(
    terms: Terms, crossings: list[Crossing], column_counts: Mapping[Node, int], level_counts: dict[Node, int]
) -> None:
    """Refuse a design with more columns than the limit."""

    def width(term: Term, crossing: Crossing) -> int:
        numeric = math.prod(column_counts[each] for each in term if each not in level_counts)
        return numeric * math.prod(level_counts[each] - contrasted for each, contrasted in crossing)

    widths = [width(term, crossing) for term, crossing in zip(terms.terms, crossings, strict=True)]
    most = current().max_columns
    if sum(widths) + terms.intercept > most:
        widest = terms.terms[widths.index(max(widths))]
        causes = [
            f"'{column_label(each)}' has {level_counts[each]:,} levels"
            if each in level_counts
            else f"'{column_label(each)}' has {column_counts[each]:,} columns"
            for each in widest
            if each in level_counts or column_counts[each] > 1
        ]
        remedy = "Leave out an ID column" if level_counts.keys() & set(widest) else "Make the model smaller"
        raise LmpyError(
            f"the model would have {sum(widths) + terms.intercept:,} columns, and the limit is {most:,}: "
            f"{listing(causes) or f'it has {len(widths):,} terms'}. "
            f"{remedy}, or raise the limit with options(max_columns=...)"
        )


def _factor(variable: Node, value: Value, survey: Survey, contrasts: Mapping[str, Contrast]) -> Factor:
    name = column_label(variable)
    if value.kind == "logical":
        levels: tuple[str, ...] = ("FALSE", "TRUE")
    elif value.kind == "factor":
        levels = tuple(level for level in value.levels if level in survey.labels[variable])
    else:
        levels = tuple(collated(survey.labels[variable]))
    if len(levels) < 2:
        raise LmpyError(
            "contrasts can be applied only to factors with 2 or more levels: "
            f"in the rows used, '{name}' is always {levels[0]!r}"
        )
    own = value.contrast
    if own is not None and len(levels) < len(value.levels):
        warn(f"contrasts dropped from factor {name} due to missing levels")
        own = None
    contrast = contrasts.get(name) or own or Contrast(current().contrasts[value.ordered])
    try:
        return Factor(levels, contrast, *contrast.coding(levels))
    except LmpyError as error:
        raise LmpyError(f"{error} (factor '{name}')") from None


def _suffixes(value: Value) -> tuple[str, ...]:
    return ("",) if value.width == 1 else tuple(value.columns or map(str, range(1, value.width + 1)))
