"""The design: which columns the terms make, what R calls them, and how each is computed."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from lmpy.arrays import Array
from lmpy.data.collation import collated
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value
from lmpy.design.frame import Frame
from lmpy.design.survey import Survey, check_text
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.deparse import column_label, label
from lmpy.formula.terms import Term, Terms, term_label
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

    names, assign = [INTERCEPT] * terms.intercept, [0] * terms.intercept
    products: list[Product] = [()] * terms.intercept
    code_column, first_code, code_count = [0] * terms.intercept, {(): 0}, 1
    for number, (term, crossing) in enumerate(zip(terms.terms, crossings, strict=True), start=1):
        if term == (terms.formula.response,):
            warn(f"the response appeared on the right-hand side and was dropped: '{term_label(term)}'")
            continue
        contrasted = dict(crossing)
        suffixes = [_suffixes(values[each], factors.get(each), contrasted.get(each)) for each in term]
        if crossing not in first_code:
            first_code[crossing] = code_count  # type: ignore[index]
            code_count += math.prod(len(own) for each, own in zip(term, suffixes, strict=True) if each in factors)
        labels = [label(each) for each in term]
        # The first variable changes fastest, in R and in patsy.
        for backwards in itertools.product(*(range(len(own)) for own in reversed(suffixes))):
            picks = list(zip(term, labels, suffixes, reversed(backwards), strict=True))
            names.append(":".join(name + own[j] for _, name, own, j in picks))
            products.append(tuple((each, j) for each, _, _, j in picks if each not in factors))
            code = 0
            for each, _, own, j in reversed(picks):
                code = code * len(own) + j if each in factors else code
            code_column.append(first_code[crossing] + code)  # type: ignore[index]
            assign.append(number)

    varying = dict.fromkeys(product for product, code in zip(products, code_column, strict=True) if code)
    lines = {product: line for line, product in enumerate(varying | dict.fromkeys(products))}
    source = np.array([lines[product] for product in products], np.intp)
    return Design(
        terms,
        factors,
        names,
        np.array(assign, int),
        crossings,
        list(lines),
        len(varying),
        source,
        np.array(code_column, np.intp),
    )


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


def _suffixes(value: Value, factor: Factor | None, contrasted: bool | None) -> list[str]:
    if factor is not None:
        return factor.suffixes if contrasted else list(factor.levels)
    return [""] if value.width == 1 else list(value.columns or map(str, range(1, value.width + 1)))
