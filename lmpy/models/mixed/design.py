"""From a request to the criterion: lay out the random effects, check that they are identified, and sum the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import total
from lmpy.design.coding import Design, laid_out
from lmpy.design.frame import Frame
from lmpy.design.rows import Rows
from lmpy.design.survey import Counts
from lmpy.errors import LmpyError, listing
from lmpy.fitting.problem import Problem, prepare
from lmpy.formula.deparse import deparse
from lmpy.linalg.products import times
from lmpy.linalg.solve import Solution, norm, solve
from lmpy.models.mixed.engine.elimination import Effects
from lmpy.models.mixed.engine.likelihood import FactorRows, MixedCriterion, MixedLikelihood
from lmpy.models.mixed.engine.links import combined
from lmpy.models.mixed.engine.sums import CrossProducts, criterion_of
from lmpy.models.mixed.grouping import GroupingFactor, find_grouping
from lmpy.models.mixed.terms import RandomTerm
from lmpy.settings import current

# Residuals below this share of the response are rounding errors.
_EXACT_FIT = 1e-14
# The time of a step grows with the cube of this.
_MOST_PARAMETERS = 1000


@dataclass(frozen=True, eq=False)
class CodedTerm:
    """A random term with its columns and its levels."""

    term: RandomTerm
    design: Design
    grouping: GroupingFactor
    #: Turns the term's columns into uncorrelated ones of unit size, so that their units and origins do not matter.
    standardiser: Array

    @property
    def names(self) -> list[str]:
        return self.design.names

    @property
    def parameter_count(self) -> int:
        """How many variances and covariances the term has."""
        return len(self.names) * (len(self.names) + 1) // 2

    def columns(self, frame: Frame) -> Array:
        """The term's own design matrix."""
        return Rows.without_response(self.design, frame).matrix()

    def levels(self, frame: Frame) -> Array:
        return self.grouping.levels([frame[variable].flat for variable in self.grouping.variables])


def by_grouping(terms: Sequence[CodedTerm]) -> list[list[CodedTerm]]:
    """The terms of each grouping factor, with the factors in the order of their first terms."""
    factors: dict[GroupingFactor, list[CodedTerm]] = {}
    for term in terms:
        factors.setdefault(term.grouping, []).append(term)
    return list(factors.values())


class Standardised(NamedTuple):
    """The fixed columns made orthonormal, and the response as its least-squares residual of unit length.

    The likelihood is the same, and its cross products then lose no digits to units, origins or collinearity.
    """

    least_squares: Solution
    residual_length: float

    @property
    def fixed_columns(self) -> Array:
        """The combinations of the design's columns, each as a row."""
        return self.least_squares.padded(self.least_squares.inverse, 0).T


@dataclass(frozen=True, eq=False)
class MixedProblem:
    """All that the likelihood needs of the rows."""

    counts: Counts
    standardised: Standardised
    #: In lme4's order.
    terms: Sequence[CodedTerm]
    #: Over the grouping factors, in the order of their first terms.
    sums: CrossProducts

    @cached_property
    def nested(self) -> list[int]:
        return self.sums.nested_factors()

    @property
    def crossed(self) -> list[int]:
        return [factor for factor in range(len(self.sums.own)) if factor not in self.nested]

    @cached_property
    def factors(self) -> list[list[CodedTerm]]:
        """The terms of each grouping factor, in the order in which the factors are eliminated."""
        factors = by_grouping(self.terms)
        return [factors[each] for each in [*self.nested, *self.crossed]]

    @property
    def eliminated_terms(self) -> list[CodedTerm]:
        """The terms in the order of the criterion's parameters."""
        return [term for factor in self.factors for term in factor]

    def criterion(self, reml: bool) -> MixedCriterion:
        shapes = _shapes(by_grouping(self.terms))
        return criterion_of(self.sums, shapes, self.nested, self.counts.observations, reml)

    def in_own_units(self, likelihood: MixedLikelihood) -> float:
        """The criterion of the data as they are, from that of the standardised and weighted data."""
        least_squares, length = self.standardised
        value = likelihood.value + 2 * likelihood.criterion.df * np.log(length) - self.counts.log_weight_sum
        if likelihood.criterion.reml:
            value += 2 * np.log(np.abs(least_squares.triangle.diagonal())).sum()
        return float(value)


@ieee
def mixed_problem(fixed: Problem, triangle: Array, random: Sequence[RandomTerm]) -> MixedProblem:
    """Code the random terms, and sum the cross products in one pass over the rows.

    `fixed` must have the random terms' variables in its frames. `triangle` is the triangular factor of its design and
    response.
    """
    terms = _coded_terms(fixed, random)
    standardised = _standardised(fixed, triangle)
    sums = fixed.rows.reduce(partial(_sums, by_grouping(terms), standardised), CrossProducts.plus)
    problem = MixedProblem(fixed.survey.counts, standardised, terms, sums)
    _check_crossed({by_grouping(terms)[factor][0].grouping.name: sums.width(factor) for factor in problem.crossed})
    return problem


def _shapes(factors: Sequence[Sequence[CodedTerm]]) -> list[Effects]:
    return [Effects(len(own[0].grouping), tuple(term.standardiser.shape[1] for term in own)) for own in factors]


def _coded_terms(fixed: Problem, random: Sequence[RandomTerm]) -> list[CodedTerm]:
    observations = fixed.survey.observations
    distinct = dict.fromkeys(term.grouping for term in random)
    groupings = {variables: find_grouping(variables, fixed.frames.pieces) for variables in distinct}
    if single := [grouping.name for grouping in groupings.values() if len(grouping) < 2]:
        raise LmpyError(f"grouping factors must have > 1 sampled level, and in the rows used '{single[0]}' has one")
    if too_fine := [grouping.name for grouping in groupings.values() if len(grouping) >= observations]:
        raise LmpyError(
            f"number of levels of each grouping factor must be < number of observations (problems: {listing(too_fine)})"
            ". With one row in each level, its variance cannot be told from the residual variance; leave the term out"
        )
    terms = [_coded_term(fixed, term, groupings[term.grouping]) for term in random]
    _check_parameters(terms)
    counts = [len(term.grouping) for term in terms]
    if counts == sorted(counts, reverse=True):
        return terms
    # lme4 puts the terms with most levels first. When it has to sort, ties come out in reverse.
    return sorted(terms, key=lambda term: len(term.grouping))[::-1]


def _coded_term(fixed: Problem, term: RandomTerm, grouping: GroupingFactor) -> CodedTerm:
    observations = fixed.survey.observations
    if not term.terms.terms:
        return CodedTerm(term, laid_out(term.terms, {}, {}), grouping, np.array([[_unit_intercept(fixed)]]))
    # As in lme4, the `contrasts` argument codes the fixed effects alone.
    own = prepare(replace(fixed.request, contrasts={}), term.terms, fixed.frames)
    width = len(own.design.names)
    if width * len(grouping) >= observations:
        raise LmpyError(
            f"number of observations (={observations}) <= number of random effects (={width * len(grouping)}) for term "
            f"{term}; the random-effects parameters and the residual variance (or scale parameter) are probably "
            "unidentifiable. Give the term fewer effects"
        )
    solution = solve(own.triangle(), width, fixed.request.tol, observations)
    if solution.rank == 0:
        raise LmpyError(f"the random term {term} has nothing to vary: '{deparse(term.effects)}' is 0 in every row")
    return CodedTerm(term, own.design, grouping, solution.padded(solution.inverse, 0) * np.sqrt(observations))


def _unit_intercept(fixed: Problem) -> float:
    """The constant column whose weighted mean square is one."""
    return float(np.sqrt(fixed.survey.observations / total(fixed.frames.pieces, _weight_sum)))


def _weight_sum(frame: Frame) -> float:
    return float(len(frame) if frame.weights is None else frame.weights.sum())


def _standardised(fixed: Problem, triangle: Array) -> Standardised:
    width = len(fixed.design.names)
    if triangle.shape[1] != width + 1:
        raise LmpyError(f"lmer takes one response, and {fixed.request.formula} has {triangle.shape[1] - width}")
    least_squares = fixed.solve(triangle)
    length = float(norm(least_squares.remainder[:, 0]))
    if length <= _EXACT_FIT * norm(triangle[:, -1]):
        raise LmpyError("the fixed effects fit the response exactly, so no variance is left to divide among the groups")
    return Standardised(least_squares, length)


def _check_parameters(terms: Sequence[CodedTerm]) -> None:
    if (count := sum(term.parameter_count for term in terms)) > _MOST_PARAMETERS:
        largest = max(terms, key=lambda term: term.parameter_count)
        raise LmpyError(
            f"the model has {count:,} variances and covariances, and the limit is {_MOST_PARAMETERS:,}: {largest.term} "
            f"has {len(largest.names):,} effects. For a factor f with many levels, (1 | g/f) is the usual model"
        )


def _check_crossed(widths: dict[str, int]) -> None:
    if sum(widths.values()) > (most := current().max_columns):
        causes = listing(f"'{name}' has {width:,}" for name, width in widths.items())
        raise LmpyError(
            f"the model has {sum(widths.values()):,} random effects that are crossed with its largest grouping factor, "
            f"and the limit is {most:,}: {causes}. If that factor is nested in these, write (1 | outer/inner); "
            "or raise the limit with options(max_columns=...)"
        )


def factor_rows(factors: Sequence[Sequence[CodedTerm]], rows: Rows) -> list[FactorRows]:
    """Each factor's levels, and its standardised and weighted columns."""
    found = []
    for terms in factors:
        columns = np.vstack([combined(term.standardiser.T, term.columns(rows.frame).T) for term in terms])
        if rows.weights is not None:
            columns *= np.sqrt(rows.weights)
        found.append(FactorRows(terms[0].levels(rows.frame), columns))
    return found


def fixed_runs(standardised: Standardised, rows: Rows) -> Iterator[tuple[Array | slice, Array]]:
    """The standardised and weighted fixed columns and response, as rows of an array, for a few rows at a time."""
    least_squares, length = standardised
    combinations = np.vstack([standardised.fixed_columns, -least_squares.padded(least_squares.estimates, 0)])
    for positions, matrix in rows.dense():
        run = times(matrix, combinations.T).T
        run[-1] = (run[-1] + rows.responses[0, positions]) / length
        yield positions, run if rows.weights is None else run * np.sqrt(rows.weights[positions])


@ieee
def _sums(factors: Sequence[Sequence[CodedTerm]], fixed: Standardised, rows: Rows) -> CrossProducts:
    width = fixed.least_squares.rank + 1
    return CrossProducts.of(_shapes(factors), factor_rows(factors, rows), width, fixed_runs(fixed, rows))
