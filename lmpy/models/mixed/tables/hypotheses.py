"""The contrasts that test each fixed term, of types I to III as SAS defines them and lmerTest follows.

Satterthwaite's df for several contrasts depend on their basis as well as their span, so the basis is lmerTest's too.
Each function gives a matrix for each term, with a column for each coefficient that is not aliased.
"""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value
from lmpy.design.coding import Design, laid_out
from lmpy.design.frame import Frame, Selection
from lmpy.design.rows import Rows
from lmpy.design.variables import Factor, coded_factor
from lmpy.formula.tree import Call, Node
from lmpy.linalg.solve import Solution, solve, solve_triangle
from lmpy.linalg.triangle import column_norms, triangulated

_TOLERANCE = 1e-7
_MAKE_MATRICES = frozenset({"scale", "poly", "polym", "ns", "bs", "cbind"})


def sequential(design: Design, triangle: Array, kept: Array) -> list[Array]:
    """Type I: each term after the earlier ones. `triangle` is that of the unweighted design."""
    terms = design.assign[kept] - 1
    return [_after(triangle, kept[terms < term], kept[terms == term], kept) for term in _numbers(design)]


def hierarchical(design: Design, triangle: Array, kept: Array) -> list[Array]:
    """Type II: each term after all that do not contain it. Here lmerTest counts a matrix as a factor."""
    factors = {*design.factors, *(variable for variable in design.numbers if _is_matrix(design, variable))}
    terms = design.assign[kept] - 1
    found = []
    for term in _numbers(design):
        if containing := _containing(design, term, factors):
            found.append(_after(triangle, kept[~np.isin(terms, [term, *containing])], kept[terms == term], kept))
        else:
            found.append(np.eye(len(kept))[terms == term])
    return found


def yates(design: Design, triangle: Array, kept: Array) -> list[Array]:
    """Type III: each term's effects, averaged evenly over the factors that it interacts with, whatever their coding."""
    treated = _recoded(design, indicators=False)
    indicators = _recoded(design, indicators=True)
    solution = _regressed(design, triangle, kept, treated, indicators)
    # Each column of indicators, and then of the fit, as a combination of the columns with treatment contrasts.
    on_indicators, on_own = np.hsplit(solve_triangle(solution.triangle, solution.effects), [len(indicators.names)])
    terms = treated.assign[solution.kept] - 1
    found = []
    for term in _numbers(design):
        own = terms == term
        above = np.isin(terms, _containing(design, term, set(design.factors)))
        contrasts = on_own[own]
        if above.any():  # Make them orthogonal to the containing terms' contrasts, as functions of all the indicators.
            contrasts = (
                contrasts
                - np.linalg.lstsq(on_indicators[above].T, on_indicators[own].T, rcond=None)[0].T @ on_own[above]
            )
        found.append(contrasts)
    return found


def dropped(design: Design, triangle: Array, kept: Array, term: int) -> Array:
    """The contrasts that are zero in the model without the term."""
    own = design.columns_of(term)
    if len(kept) == len(design.names):
        return np.eye(len(kept))[own]
    contrasts = _after(triangle, np.flatnonzero(design.assign != term + 1), own, kept)
    return np.linalg.svd(contrasts, full_matrices=False)[2] if len(contrasts) else contrasts


def _numbers(design: Design) -> range:
    return range(len(design.terms.terms))


def _is_matrix(design: Design, variable: Node) -> bool:
    """Whether R holds this numeric variable as a matrix, as it does the one column of `scale(x)`."""
    if len(design.numbers[variable]) > 1:
        return True
    while isinstance(variable, Call) and variable.function == "I":
        variable = variable.arguments[0].value
    return isinstance(variable, Call) and variable.function.rpartition("::")[2] in _MAKE_MATRICES


def _containing(design: Design, term: int, factors: set[Node]) -> list[int]:
    """The terms that have this one's variables, and more factors, but no more numbers."""
    own = set(design.terms.terms[term])
    larger = ((number, set(other)) for number, other in enumerate(design.terms.terms))
    return [number for number, other in larger if own < other and other - own <= factors]


def _after(triangle: Array, earlier: Array, own: Array, kept: Array) -> Array:
    """The rows of the `own` columns in Doolittle's factorisation of X'X, when they come after the `earlier` ones."""
    order = np.concatenate([earlier, own])
    solution = solve(triangulated(triangle[:, np.concatenate([order, kept])]), len(order), _TOLERANCE)
    rows = solution.kept >= len(earlier)
    return solution.effects[rows] / solution.triangle.diagonal()[rows, None]


def _recoded(design: Design, indicators: bool) -> Design:
    """The design with treatment contrasts, or with an indicator for every level."""

    def recoded(factor: Factor) -> Factor:
        if len(factor.suffixes) < len(factor.levels) - 1:  # A reduced set of contrasts is part of the model.
            return factor
        if indicators:
            return Factor(factor.levels, factor.contrast, np.eye(len(factor.levels)), list(factor.levels))
        return coded_factor(factor.levels, Contrast("contr.treatment"))

    return laid_out(design.terms, {name: recoded(factor) for name, factor in design.factors.items()}, design.numbers)


def _regressed(design: Design, triangle: Array, kept: Array, treated: Design, indicators: Design) -> Solution:
    """Regress the indicators, and the design's kept columns, on the columns with treatment contrasts."""
    frame = _probing_frame(design)
    own, *others = (Rows.without_response(each, frame).matrix() for each in (design, treated, indicators))
    combinations = np.linalg.lstsq(own, np.hstack(others), rcond=None)[0]
    combinations[np.abs(combinations) < 1e-11] = 0
    width = len(treated.names)
    # The column of an empty cell comes out as rounding errors, so it is judged by the lengths that went into it.
    lengths = (column_norms(triangle) @ np.abs(combinations))[:width]
    return solve(
        triangulated(np.hstack([triangle @ combinations, triangle[:, kept]])), width, _TOLERANCE, None, lengths
    )


def _probing_frame(design: Design) -> Frame:
    """Made-up rows on which two codings of the design agree only if they agree on any rows.

    Each term's variables take all their values together, while the others stay at their first. The values of a number
    are zero and one, and those of a matrix are zero and a one in each column.
    """
    counts = {name: len(factor.levels) for name, factor in design.factors.items()}
    counts |= {name: len(suffixes) + 1 for name, suffixes in design.numbers.items()}
    ranges = ([range(count if name in term else 1) for name, count in counts.items()] for term in design.terms.terms)
    rows = np.array(list(dict.fromkeys(row for each in ranges for row in itertools.product(*each))))
    values: dict[Node, Value] = {}
    for (name, count), codes in zip(counts.items(), rows.T, strict=True):
        if name in design.factors:
            values[name] = Value("factor", codes, design.factors[name].levels)
        else:
            values[name] = Value("numeric", np.eye(count)[codes, 1:])
    return Frame(values, Selection(), pd.RangeIndex(len(rows)), None, None, None, 0)
