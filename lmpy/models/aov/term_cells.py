"""The unadjusted means or effects of a term's cells, which `model_tables` and `tukey_hsd` share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term
from lmpy.inference.coefficients import positions_of
from lmpy.linalg.solve import solve_triangle
from lmpy.models.lm.fit import LeastSquaresFit


@dataclass(frozen=True, eq=False)
class Cells:
    """A value and a replication for each combination of a term's levels; one axis for each factor."""

    factors: list[str]
    levels: list[tuple[str, ...]]
    values: Array
    #: The rows in each cell, or the sum of their weights.
    counts: Array

    @property
    def balanced(self) -> bool:
        return bool((self.counts == self.counts.flat[0]).all())

    def series(self, values: Array) -> pd.Series:
        index = pd.MultiIndex.from_product(self.levels, names=self.factors)
        return pd.Series(values.ravel(), index if index.nlevels > 1 else index.get_level_values(0))


def factor_terms(fit: LeastSquaresFit, wanted: str | Sequence[str] | None) -> list[int]:
    """The wanted terms that are made of factors alone and not wholly aliased."""
    terms, labels = fit.terms.terms, fit.terms.labels
    chosen = range(len(terms)) if wanted is None else positions_of(wanted, labels, "term")
    numeric = [i for i in chosen if not set(terms[i]) <= set(fit.design.factors)]
    if len(numeric) == len(chosen):
        raise LmpyError("no factors in the fitted model's chosen terms; wrap a numeric code in factor()")
    estimable = set(fit.design.assign[fit.solution.kept] - 1)
    return [i for i in chosen if i not in numeric and i in estimable]


def weights_departure(fit: LeastSquaresFit) -> str | None:
    if fit.request.selection.weights is None:
        return None
    return "on a weighted fit lmpy uses the weighted variance and replication, and R unweighted ones"


def covariate_terms(fit: LeastSquaresFit) -> list[str]:
    terms = zip(fit.terms.labels, fit.terms.terms, strict=True)
    return [label for label, term in terms if not set(term) <= fit.design.factors.keys()]


@ieee
def cell_averages(fit: LeastSquaresFit, number: int, means: bool, purpose: str) -> Cells:
    """The term's sequential part of the fitted values, averaged by cell; for means, with the terms within it."""
    cases, term = fit.cases(purpose), fit.terms.terms[number]
    within: list[Term] = [(), *fit.terms.terms]
    owners = [i for i, other in enumerate(within) if set(other) <= set(term)] if means else [number + 1]
    effects = fit.solution.effects[:, 0] * np.isin(fit.design.assign[fit.solution.kept], owners)
    part = cases.rows.times(fit.solution.padded(solve_triangle(fit.solution.triangle, effects), 0))
    levels = [fit.design.factors[variable].levels for variable in term]
    shape, weights = tuple(map(len, levels)), cases.root_weights**2
    cells = np.ravel_multi_index([cases.rows.levels(variable) for variable in term], shape)
    counts, sums = (np.bincount(cells, each, int(np.prod(shape))).reshape(shape) for each in (weights, weights * part))
    return Cells([column_label(variable) for variable in term], levels, sums / counts, counts)
