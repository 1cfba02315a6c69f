"""`model_tables`: the unadjusted means or effects of each term's cells. `tukey_hsd` compares the same means."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.kinds import FittedModel
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term
from lmpy.inference.coefficients import positions_of
from lmpy.linalg.solve import solve_triangle
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.printing.numbers import format_numbers, format_zapped, with_na
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import split_columns
from lmpy.settings import current
from lmpy.validation import one_of, true_or_false


@dataclass(frozen=True, eq=False)
class TermCells:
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
    """Return the positions of the wanted terms that are made of factors alone, and are not wholly aliased."""
    terms = fit.terms.terms
    labels = fit.terms.labels
    chosen = range(len(terms)) if wanted is None else positions_of(wanted, labels, "term")
    numeric = [i for i in chosen if not set(terms[i]) <= set(fit.design.factors)]
    if len(numeric) == len(chosen):
        raise LmpyError("no factors in the fitted model's chosen terms; wrap a numeric code in factor()")
    estimable = set(fit.design.assign[fit.solution.kept] - 1)
    return [i for i in chosen if i not in numeric and i in estimable]


def weights_departure(fit: LeastSquaresFit) -> str | None:
    """Say how a weighted fit's results differ from R's, for a comparison with R's output to report."""
    if fit.request.selection.weights is None:
        return None
    return "on a weighted fit lmpy uses the weighted variance and replication, and R unweighted ones"


def covariate_terms(fit: LeastSquaresFit) -> list[str]:
    """Return the labels of the terms that have a numeric variable."""
    terms = zip(fit.terms.labels, fit.terms.terms, strict=True)
    return [label for label, term in terms if not set(term) <= fit.design.factors.keys()]


@ieee
def cell_averages(fit: LeastSquaresFit, number: int, means: bool, purpose: str) -> TermCells:
    """Average, in each cell of a term, what that term adds to the fitted values.

    These averages are the term's effects. Its `means` also count the intercept and the other terms that it contains.
    """
    cases = fit.cases(purpose)
    term = fit.terms.terms[number]
    within: list[Term] = [(), *fit.terms.terms]
    owners = [i for i, other in enumerate(within) if set(other) <= set(term)] if means else [number + 1]
    effects = fit.solution.effects[:, 0] * np.isin(fit.design.assign[fit.solution.kept], owners)
    part = cases.rows.times(fit.solution.padded(solve_triangle(fit.solution.triangle, effects), 0))
    levels = [fit.design.factors[variable].levels for variable in term]
    shape = tuple(map(len, levels))
    weights = cases.root_weights**2
    cells = np.ravel_multi_index([cases.rows.levels(variable) for variable in term], shape)
    counts = np.bincount(cells, weights, math.prod(shape)).reshape(shape)
    sums = np.bincount(cells, weights * part, math.prod(shape)).reshape(shape)
    return TermCells([column_label(variable) for variable in term], levels, sums / counts, counts)


def model_tables(
    fit: FittedModel,
    type: Literal["effects", "means"] = "effects",
    se: bool = False,
    cterms: str | Sequence[str] | None = None,
) -> ModelTables:
    """R's `model.tables`: a table for each factor term of `fit`, or for those in `cterms`.

    `type` chooses effects or means. `se` adds standard errors, which a balanced design has.

    >>> tables = model_tables(aov("weight ~ group", dataset("PlantGrowth")), "means")
    >>> tables.tables["group"].round(3).tolist()
    [5.032, 4.661, 5.526]
    """
    means = one_of("type", type, ("effects", "means")) == "means"
    se = true_or_false("se", se)
    strata = getattr(fit, "_strata", None)
    model = least_squares_fit(fit, "model_tables") if strata is None else cast(LeastSquaresFit, fit._fits[0])
    variances = dict.fromkeys(model.terms.labels, float(model.sigma) ** 2)
    if strata is not None:
        errors_of_terms = [(source.label, stratum.residual) for stratum in strata for source in stratum.sources]
        if len(dict(errors_of_terms)) < len(errors_of_terms):
            raise LmpyError("design is unbalanced so cannot proceed: a term is estimated in more than one stratum")
        variances = {label: residual.squares / (residual.df or np.nan) for label, residual in errors_of_terms}
    cells = {model.terms.labels[i]: cell_averages(model, i, means, "model_tables") for i in factor_terms(model, cterms)}
    if cterms is None and (covariates := covariate_terms(model)):
        warn(f"non-factors ignored: {listing(covariates)}. For means that are adjusted for them, use emmeans()")
    errors = None
    if se and not all(each.balanced for each in cells.values()):
        warn("Design is unbalanced, so there is no one standard error for a table")
    elif se and means and strata is not None:
        warn("SEs for type 'means' are not yet implemented with Error() strata")
    elif se:
        errors = pd.Series(
            {
                label: np.sqrt((2 if means else 1) * variances[label] / each.counts.flat[0])
                for label, each in cells.items()
            }
        )
    solution = model.solution
    grand_mean = float(solution.effects[0, 0] / solution.triangle[0, 0]) if means and model.terms.intercept else None
    return ModelTables(cells, means, grand_mean, errors, weights_departure(model))


@dataclass(frozen=True, repr=False, eq=False)
class ModelTables(Result):
    """Means or effects by term (`tables`), with their replication (`n`), `grand_mean` and standard errors (`se`).

    >>> model_tables(aov("weight ~ group", dataset("PlantGrowth"))).n["group"].tolist()
    [10.0, 10.0, 10.0]
    """

    _cells: dict[str, TermCells]
    _means: bool
    grand_mean: float | None
    se: pd.Series | None
    _departure: str | None

    @property
    def tables(self) -> dict[str, pd.Series]:
        """Each term's values, indexed by its levels."""
        return {label: cells.series(cells.values.copy()) for label, cells in self._cells.items()}

    @property
    def n(self) -> dict[str, pd.Series]:
        """The rows in each cell."""
        return {label: cells.series(cells.counts.copy()) for label, cells in self._cells.items()}

    def to_frame(self) -> pd.DataFrame:
        """A row for each term and cell.

        >>> list(model_tables(aov("weight ~ group", dataset("PlantGrowth")), "means").to_frame())
        ['mean', 'rep']
        """
        frames = {
            label: pd.DataFrame(
                {"mean" if self._means else "effect": cells.values.ravel(), "rep": cells.counts.ravel()},
                [":".join(each) for each in itertools.product(*cells.levels)],
            )
            for label, cells in self._cells.items()
        }
        return pd.concat(frames)

    def tidy(self) -> pd.DataFrame:
        """A row for each term and cell, under broom's names.

        >>> list(model_tables(aov("weight ~ group", dataset("PlantGrowth"))).tidy())
        ['term', 'level', 'estimate', 'n']
        """
        return self.to_frame().reset_index().set_axis(["term", "level", "estimate", "n"], axis=1)

    def _layout(self) -> list[Part]:
        digits = 4  # Whatever options(digits) says, as in R.
        parts: list[Part] = [Heading(f"Tables of {'means' if self._means else 'effects'}")]
        if self.grand_mean is not None:
            parts += [Line("Grand mean"), Vector([""], format_zapped([self.grand_mean], current().digits))]
        balanced = all(cells.balanced for cells in self._cells.values())
        for label, cells in self._cells.items():
            parts += [BLANK, Heading(f" {label} "), *(_balanced if balanced else _unbalanced)(cells, digits)]
        if self.se is not None:
            replications = [cells.counts.flat[0] for cells in self._cells.values()]
            pairs = zip(format_numbers(self.se, digits), format_numbers(replications), strict=True)
            parts += [
                BLANK,
                Heading("Standard errors " + ("for differences of means" if self._means else "of effects")),
                Table(["", "replic."], [Column(label, pair) for label, pair in zip(self._cells, pairs, strict=True)]),
            ]
        return parts


def _balanced(cells: TermCells, digits: int) -> list[Part]:
    """Lay out a term's table when all its cells have the same replication."""
    texts = format_zapped(cells.values.ravel("F").tolist(), digits)
    if cells.values.ndim == 1:
        return [Line(cells.factors[0]), Vector(cells.levels[0], texts)]
    return _slices(cells, cells.levels[0], texts)


def _unbalanced(cells: TermCells, digits: int) -> list[Part]:
    """Lay out a term's table with the replication under each value."""
    if cells.values.ndim == 1:
        pairs = zip(cells.levels[0], with_na(cells.values), cells.counts, strict=True)
        return [Table(["", "rep"], [Column(level, format_numbers(pair, digits)) for level, *pair in pairs])]
    both = np.stack([cells.values, cells.counts]).ravel("F")
    texts = ["" if text.strip() == "NA" else text for text in format_zapped(with_na(both), digits)]
    return _slices(cells, [label for level in cells.levels[0] for label in (level, "rep")], texts)


def _slices(cells: TermCells, rows: Sequence[str], texts: Sequence[str]) -> list[Part]:
    """Lay out a cross table of the first two factors for each combination of the others, as R prints an array."""
    combinations = [each[::-1] for each in itertools.product(*cells.levels[:1:-1])]
    parts: list[Part] = []
    for combination, own in zip(combinations, split_columns(texts, len(combinations)), strict=True):
        columns = zip(cells.levels[1], split_columns(own, len(cells.levels[1])), strict=True)
        table = Table(rows, [Column(*each, left=True) for each in columns], axes=(cells.factors[0], cells.factors[1]))
        title = ", ".join(f"{name} = {level}" for name, level in zip(cells.factors[2:], combination, strict=True))
        parts += [Line(f", , {title}"), BLANK, table, BLANK] if combination else [table]
    return parts
