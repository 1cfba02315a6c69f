"""The F test of each term between subjects on each set of contrasts within them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.fitting.fit import NOISE
from lmpy.formula.terms import Formula, Term, expand, term_label
from lmpy.formula.tree import Name, Node, joined, names_in
from lmpy.inference.term_tests import Numeral, VarianceSource
from lmpy.linalg.solve import norm
from lmpy.models.aov.sphericity import SphericityTest, TermTest, sphericity_test
from lmpy.models.multivariate.joint import JointFit
from lmpy.models.multivariate.manova import adjusted_effects

# Errors count as singular where a direction has less than this share of the length of the cells' errors.
_SINGULAR = 1e-10


class Effect(NamedTuple):
    """One row of the analysis: a term between subjects, crossed with a term within them."""

    test: TermTest
    #: The label of the term within subjects, whose error the test uses; empty for the subjects' means.
    stratum: str
    #: The data's columns that the row's terms name.
    columns: frozenset[str]


class Analysis(NamedTuple):
    response: str
    numeral: Numeral
    effects: Sequence[Effect]

    @property
    def has_between(self) -> bool:
        return any(not effect.stratum and effect.test.term.label != INTERCEPT for effect in self.effects)

    @property
    def has_within(self) -> bool:
        return any(effect.stratum for effect in self.effects)

    @property
    def correctable(self) -> list[TermTest]:
        """The tests that have a sphericity correction: those of several contrasts whose errors have full rank."""
        tests = [effect.test for effect in self.effects]
        return [test for test in tests if test.sphericity.contrasts > 1 and not np.isnan(test.sphericity.w)]

    @property
    def singular(self) -> list[str]:
        """The terms within subjects whose errors do not have full rank."""
        return list(dict.fromkeys(effect.stratum for effect in self.effects if np.isnan(effect.test.sphericity.w)))


@ieee
def analyse(fit: JointFit, numeral: Numeral) -> Analysis:
    """Test every term between subjects on every term within them.

    The test of a term within subjects by itself is that of the intercept, on the term's contrasts.
    """
    between = adjusted_effects(fit, fit.solution, numeral)
    if numeral == "II" and fit.levels:
        between.insert(0, (INTERCEPT, fit.solution.effects[:1]))
    terms = dict(zip([INTERCEPT, *fit.terms.labels], [(), *fit.terms.terms], strict=True))
    sizes: dict[Node, int] = {Name(name): len(fit.levels[name]) for name in reversed(list(fit.levels))}
    within_terms = expand(Formula(None, joined("*", list(sizes)))).terms if sizes else ()
    noise = NOISE * norm(fit.solution.effects.ravel())
    rows = []
    for within in [(), *within_terms]:
        contrasts = math.prod(size - 1 for factor, size in sizes.items() if factor in within)
        errors = _on_contrasts(fit.error_root, sizes, within)
        error = VarianceSource("Residuals", contrasts * fit.df_residual, _sum_of_squares(errors, noise))
        sphericity = _sphericity(fit, errors, contrasts, noise)
        for label, effects in between:
            squares = _sum_of_squares(_on_contrasts(effects, sizes, within), noise)
            variables = (*terms[label], *within)
            term = VarianceSource(term_label(variables) or INTERCEPT, contrasts * len(effects), squares)
            columns = frozenset(name for variable in variables for name in names_in(variable))
            rows.append(Effect(TermTest(term, error, sphericity), term_label(within), columns))
    return Analysis(fit.response_name, numeral, rows)


def _on_contrasts(matrix: Array, sizes: Mapping[Node, int], term: Term) -> Array:
    """Project rows that have a column for each cell on the contrasts of a term within subjects.

    Centring over the term's factors, and averaging over the others, gives the same sums of squares and eigenvalues as
    a matrix of orthonormal contrasts, which would have the square of the cells as its size.
    """
    table = matrix.reshape(len(matrix), *sizes.values())
    for axis, (factor, size) in enumerate(sizes.items(), start=1):
        means = table.mean(axis=axis, keepdims=True)
        table = table - means if factor in term else means * np.sqrt(size)
    return table.reshape(len(matrix), -1)


def _sum_of_squares(values: Array, noise: float) -> float:
    """Rounding errors count as zero, so that cells that are all the same do not seem to differ."""
    length = norm(values.ravel())
    return float(length**2) if length > noise else 0.0


def _sphericity(fit: JointFit, errors: Array, contrasts: int, noise: float) -> SphericityTest:
    """As in car, errors that do not have full rank get neither a test nor a correction."""
    if contrasts == 1:
        return SphericityTest()
    noise = max(noise, _SINGULAR * norm(fit.error_root.ravel()))
    if fit.df_residual < contrasts or np.linalg.matrix_rank(errors, noise) < contrasts:
        return SphericityTest(contrasts, w=np.nan)
    return sphericity_test(errors, contrasts, fit.df_residual, fit.error_root.shape[1])
