"""Write a formula whose design matrix has only some of another design's columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from lmpy.arrays import Array
from lmpy.design.coding import Design, laid_out
from lmpy.formula.terms import Formula, Term, expand
from lmpy.formula.tree import Chain, Empty, Node, Number, Parens, String, Unary, call, joined
from lmpy.formula.update import with_terms


def column_formula(design: Design, columns: Sequence[int]) -> Formula:
    """Return a formula for these columns of the design.

    A term that is wanted whole is kept, if its coding stays the same. Any other column becomes a variable of its own,
    written as R code.
    """
    terms = design.terms
    touched = [terms.terms[number - 1] for number in dict.fromkeys(design.assign[list(columns)].tolist()) if number]
    whole = with_terms(terms, touched)
    if _name_parts(laid_out(expand(whole), design.factors, design.numbers).names) == _name_parts(
        [design.names[j] for j in columns]
    ):
        return whole
    written: list[Term] = []
    for number, term in enumerate(terms.terms):
        own = design.columns_of(number)
        wanted = np.isin(own, columns)
        # A factor's coding depends on the other terms, unless it stands alone beside an intercept.
        keeps_coding = not design.crossings[number] or (len(term) == 1 and terms.intercept)
        if len(own) and wanted.all() and keeps_coding:
            written.append(term)
        elif wanted.any():
            written += itertools.compress(_columns_as_terms(design, number), wanted)
    return with_terms(terms, written)


def _name_parts(names: Sequence[str]) -> list[list[str]]:
    """Return the names in a form that ignores order, so that `a:b` and `b:a` compare equal."""
    return sorted(sorted(name.split(":")) for name in names)


def _columns_as_terms(design: Design, number: int) -> Iterator[Term]:
    """Return a term of numeric variables for each column of the design's term with this `number`."""
    contrasted = dict(design.crossings[number])
    choices = []
    for variable in design.terms.terms[number]:
        if variable in contrasted:
            factor = design.factors[variable]
            codes = factor.matrix if contrasted[variable] else np.eye(len(factor.levels))
            choices.append([_coded(variable, factor.levels, column) for column in codes.T])
        else:
            width = len(design.numbers[variable])
            choices.append(
                [variable] if width == 1 else [call("[", variable, Empty(), Number(j + 1)) for j in range(width)]
            )
    # The first variable changes fastest.
    return (tuple(reversed(each)) for each in itertools.product(*reversed(choices)))


def _coded(variable: Node, levels: Sequence[str], codes: Array) -> Node:
    """Write one contrast column as R code that gives each level of the factor its code."""
    operand = variable if not isinstance(variable, Chain | Unary) else Parens(variable)
    tests = [joined("==", [operand, String(levels[j])]) for j in np.flatnonzero(codes).tolist()]
    weights = codes[codes != 0].tolist()
    if weights == [1]:
        return call("as.numeric", tests[0])
    summands = [joined("*", [Number(abs(weight)), Parens(test)]) for weight, test in zip(weights, tests, strict=True)]
    if weights[0] < 0:
        summands[0] = joined("*", [Unary("-", Number(-weights[0])), Parens(tests[0])])
    signs = tuple("-" if weight < 0 else "+" for weight in weights[1:])
    return call("I", Chain(signs, tuple(summands)) if signs else summands[0])
