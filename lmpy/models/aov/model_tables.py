"""`model_tables`: the means or effects of each term's cells."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.kinds import FittedModel
from lmpy.models.aov.term_cells import Cells, cell_averages, covariate_terms, factor_terms, weights_departure
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.printing.numbers import format_numbers, format_zapped, with_na
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import split_columns
from lmpy.settings import current
from lmpy.validation import one_of, true_or_false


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
    means, se = one_of("type", type, ("effects", "means")) == "means", true_or_false("se", se)
    strata = getattr(fit, "_strata", None)
    model = least_squares_fit(fit, "model_tables") if strata is None else cast(LeastSquaresFit, fit._fits[0])
    variances = dict.fromkeys(model.terms.labels, float(model.sigma) ** 2)
    if strata is not None:
        homes = [(source.label, stratum.residual) for stratum in strata for source in stratum.sources]
        if len(dict(homes)) < len(homes):
            raise LmpyError("design is unbalanced so cannot proceed: a term is estimated in more than one stratum")
        variances = {label: residual.squares / (residual.df or np.nan) for label, residual in homes}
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

    _cells: dict[str, Cells]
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


def _balanced(cells: Cells, digits: int) -> list[Part]:
    texts = format_zapped(cells.values.ravel("F").tolist(), digits)
    if cells.values.ndim == 1:
        return [Line(cells.factors[0]), Vector(cells.levels[0], texts)]
    return _slices(cells, cells.levels[0], texts)


def _unbalanced(cells: Cells, digits: int) -> list[Part]:
    if cells.values.ndim == 1:
        pairs = zip(cells.levels[0], with_na(cells.values), cells.counts, strict=True)
        return [Table(["", "rep"], [Column(level, format_numbers(pair, digits)) for level, *pair in pairs])]
    both = np.stack([cells.values, cells.counts]).ravel("F")
    texts = ["" if text.strip() == "NA" else text for text in format_zapped(with_na(both), digits)]
    return _slices(cells, [label for level in cells.levels[0] for label in (level, "rep")], texts)


def _slices(cells: Cells, rows: Sequence[str], texts: Sequence[str]) -> list[Part]:
    """A cross table of the first two factors, for each combination of the others."""
    combinations = [each[::-1] for each in itertools.product(*cells.levels[:1:-1])]
    parts: list[Part] = []
    for combination, own in zip(combinations, split_columns(texts, len(combinations)), strict=True):
        columns = zip(cells.levels[1], split_columns(own, len(cells.levels[1])), strict=True)
        table = Table(rows, [Column(*each, left=True) for each in columns], axes=(cells.factors[0], cells.factors[1]))
        title = ", ".join(f"{name} = {level}" for name, level in zip(cells.factors[2:], combination, strict=True))
        parts += [Line(f", , {title}"), BLANK, table, BLANK] if combination else [table]
    return parts
