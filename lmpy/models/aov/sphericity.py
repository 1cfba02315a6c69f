"""Mauchly's test, and the Greenhouse-Geisser and Huynh-Feldt corrections, for repeated measures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term, Terms, term_label
from lmpy.formula.tree import Node
from lmpy.labelled import labelled_frame
from lmpy.models.aov.projection import Layer, cells_of
from lmpy.models.aov.strata import Stratum, projected
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.printing.numbers import format_numbers
from lmpy.printing.parts import BLANK, Column, Heading, Line, Part, Table
from lmpy.printing.result import Result
from lmpy.printing.tables import PValues, anova_table, table_digits

_COLUMNS = ("W", "p.value", "GG eps", "Pr(>F[GG])", "HF eps", "Pr(>F[HF])")
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True, repr=False, eq=False)
class Sphericity(Result):
    """Mauchly's test and the corrected p-values of each within-subject term.

    A term with one contrast is spherical by itself, so only `to_frame` and `tidy` list it, as car leaves it out.

    >>> scores = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
    >>> list(aov("y ~ time + Error(id/time)", scores).sphericity().to_frame())
    ['W', 'p.value', 'GG eps', 'Pr(>F[GG])', 'HF eps', 'Pr(>F[HF])']
    """

    _terms: Sequence[str]
    _numbers: Array
    #: Which terms have more than one contrast within a subject.
    _tested: Array

    def to_frame(self) -> pd.DataFrame:
        """A row for each term. The Huynh-Feldt estimate may exceed 1, and then counts as 1 in its p-value.

        >>> rows = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", rows).sphericity().to_frame()["HF eps"].round(3).tolist()
        [0.672]
        """
        return labelled_frame(self._numbers.copy(), self._terms, _COLUMNS)

    def tidy(self) -> pd.DataFrame:
        """The same rows, with a `term` column and names in broom's style.

        >>> rows = {"id": list("abcd") * 3, "time": list("xxxxyyyyzzzz"), "y": [3, 5, 4, 6, 5, 6, 7, 7, 6, 12, 7, 9]}
        >>> aov("y ~ time + Error(id/time)", rows).sphericity().tidy()["gg.p.value"].round(3).tolist()
        [0.055]
        """
        names = ("statistic", "p.value", "gg.epsilon", "gg.p.value", "hf.epsilon", "hf.p.value")
        return pd.DataFrame({"term": self._terms, **dict(zip(names, self._numbers.T, strict=True))})

    def _layout(self) -> list[Part]:
        rows = [term for term, tested in zip(self._terms, self._tested, strict=True) if tested]
        if not rows:
            return [Line("Sphericity holds: no within-subject term has more than one contrast")]
        w, p, gg, gg_p, hf, hf_p = self._numbers[self._tested].T.tolist()
        digits = table_digits(2)
        corrected = [Column("HF eps", format_numbers(hf)), Column("Pr(>F[HF])", format_numbers(hf_p))]
        return [
            *(BLANK, Heading("Mauchly Tests for Sphericity"), BLANK),
            *anova_table(rows, {"Test statistic": w, "p-value": p}, digits),
            *(BLANK, BLANK, Heading("Greenhouse-Geisser and Huynh-Feldt Corrections")),
            *(Heading(" for Departure from Sphericity"), BLANK),
            *anova_table(rows, {"GG eps": gg, "Pr(>F[GG])": PValues(gg_p)}, digits),
            *(BLANK, Table(rows, corrected)),
        ]


class _Grid(NamedTuple):
    """Where each row stands in the table of subjects by conditions."""

    subjects: Array
    conditions: Array

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.subjects.max()) + 1, int(self.conditions.max()) + 1

    def table(self, values: Array) -> Array:
        places = np.ravel_multi_index(self, self.shape)
        return np.bincount(places, values, self.shape[0] * self.shape[1]).reshape(self.shape)


@ieee
def sphericity(fit: LeastSquaresFit, units: Terms, strata: Sequence[Stratum]) -> Sphericity:
    frame, terms = fit.cases("sphericity").frame, dict(zip(fit.terms.labels, fit.terms.terms, strict=True))
    labels, numbers, tested = [], [], []
    for stratum, layer in zip(strata, projected(fit, units, "sphericity"), strict=True):
        sources = [source for source in stratum.sources if source.label != INTERCEPT]
        found = _grid_of(frame, units, layer, [terms[source.label] for source in sources]) if sources else None
        if found is None:
            continue
        grid, measurements = found
        contrasts = _contrast_count(grid, layer, stratum)
        residuals = layer.rows[:, -1] - layer.rows[:, stratum.kept] @ stratum.solution.estimates
        roots = np.linalg.svd(grid.table(residuals), compute_uv=False)[:contrasts] ** 2
        error_df = stratum.residual.df // contrasts
        mauchly, epsilons = _mauchly(roots, contrasts, error_df, measurements), _epsilons(roots, contrasts, error_df)
        if error_df < contrasts:
            warn(f"Mauchly's test is not available in stratum '{stratum.name}': too few subjects for its contrasts")
        for source in sources:
            f, shrunk = np.float64(source.squares) / source.df / stratum.variance, np.minimum(epsilons, 1)
            gg_p, hf_p = special.fdtrc(shrunk * source.df, shrunk * stratum.residual.df, f)
            labels.append(source.label)
            numbers.append([*mauchly, epsilons[0], gg_p, epsilons[1], hf_p])
            tested.append(contrasts > 1)
    if not labels:
        raise LmpyError("sphericity needs a factor that varies within subjects, as in y ~ time + Error(subject/time)")
    return Sphericity(labels, np.array(numbers), np.array(tested))


def _mauchly(roots: Array, contrasts: int, df: int, measurements: int) -> tuple[float, float]:
    """W, and its p-value by Box's expansion (Anderson, An Introduction to Multivariate Statistical Analysis, 10.7).

    R's p-values have the count of all a subject's `measurements` in one small place where Anderson has `contrasts`.
    """
    if contrasts == 1 or df < contrasts:
        return 1 if contrasts == 1 else np.nan, np.nan
    q, log_w = contrasts, np.log(roots / roots.mean()).sum()
    scale = df - (2 * q**2 + q + 2) / (6 * q)
    weight = (q**2 - 4) * (q - 1) * (2 * q**2 * (q + 3) + 3 * measurements + 2) / (288 * (q * scale) ** 2)
    first, second = special.chdtrc((q - 1) * (q + 2) / 2 + np.array([0, 4]), max(-scale * log_w, 0))
    return np.exp(log_w), min(1, first + weight * (second - first))


def _epsilons(roots: Array, contrasts: int, df: int) -> tuple[float, float]:
    """Greenhouse and Geisser's, and Huynh and Feldt's with Lecoutre's correction for groups."""
    if contrasts == 1:
        return 1, 1
    effective = roots.sum() ** 2 / np.square(roots).sum()
    return effective / contrasts, ((df + 1) * effective - 2) / (contrasts * (df - effective)) if df > 1 else np.nan


def _grid_of(frame: Frame, units: Terms, layer: Layer, terms: Sequence[Term]) -> tuple[_Grid, int] | None:
    """The layout behind a stratum that tests these terms, and a subject's cells in all. None if between subjects."""
    variables = list(dict.fromkeys(variable for term in terms for variable in term))
    own = units.predictors if layer.term is None else layer.term
    subject = [each for each in own if each not in variables or all(each in term for term in units.terms)]
    if not subject:
        raise LmpyError(f"sphericity needs the conditions nested in the subjects, as in Error(subject/{layer.name})")
    _require_factors(frame, subject, "the subjects")
    subjects = cells_of(frame, subject)
    within = [each for each in variables if _varies_within(subjects, frame[each].data)]
    if not within or (layer.term is not None and set(within).isdisjoint(layer.term)):
        return None
    _require_factors(frame, within, "the conditions within a subject")
    grid = _Grid(subjects, cells_of(frame, within))
    _require_complete(frame, grid, subject, within)
    if len({frozenset(term).intersection(within) for term in terms}) > 1:
        nested = f"{term_label(tuple(subject))}/({' * '.join(map(column_label, within))})"
        raise LmpyError(f"sphericity needs a stratum for each within-subject term: write Error({nested})")
    factors = [each for each in units.predictors if frame.values[each].is_categorical]
    return grid, (int(cells_of(frame, [*factors, *within]).max()) + 1) // grid.shape[0]


def _varies_within(groups: Array, values: Array) -> bool:
    one_each = np.empty((groups.max() + 1, *values.shape[1:]), values.dtype)
    one_each[groups] = values
    # Bases such as poly() may give equal values rows that differ in their last digits.
    return bool(np.abs(one_each[groups] - values.astype(float)).max() > _NEGLIGIBLE * values.std())


def _require_factors(frame: Frame, variables: Sequence[Node], role: str) -> None:
    if numeric := [f"'{column_label(each)}'" for each in variables if not frame.values[each].is_categorical]:
        raise LmpyError(f"sphericity needs factors for {role}, and {listing(numeric)} is numeric; use factor()")


def _require_complete(frame: Frame, grid: _Grid, subject: Sequence[Node], within: Sequence[Node]) -> None:
    subjects, conditions = grid.shape
    cells = pd.factorize(grid.subjects * conditions + grid.conditions)[0]
    sizes = np.bincount(cells)
    if len(sizes) < subjects * conditions or sizes.min() < sizes.max():
        usual = np.bincount(sizes).argmax()
        odd = (sizes[cells] != usual) | (np.bincount(grid.subjects)[grid.subjects] != usual * conditions)
        example = ":".join(str(frame[each].take(np.flatnonzero(odd)[:1]).strings()[0]) for each in subject)
        raise LmpyError(
            f"sphericity needs every {term_label(tuple(subject))} measured equally often at every "
            f"{term_label(tuple(within))}, and {example!r} is not; leave out the incomplete subjects"
        )


def _contrast_count(grid: _Grid, layer: Layer, stratum: Stratum) -> int:
    """A subject's contrasts in the stratum. They must all have one and the same model between subjects."""
    contrasts, odd_df = divmod(layer.df, grid.shape[0])
    groups, odd_rank = divmod(stratum.solution.rank, max(contrasts, 1))
    if not (odd_df or odd_rank):
        # One more arbitrary combination than there are groups would show any further direction between subjects.
        columns = layer.rows[:, stratum.kept] / stratum.solution.lengths
        mixed = columns @ np.random.default_rng(0).normal(size=(stratum.solution.rank, groups + 1))
        sizes = np.linalg.svd(np.hstack([grid.table(each) for each in mixed.T]), compute_uv=False)
        if np.count_nonzero(sizes > _NEGLIGIBLE * sizes[0]) == groups:
            return contrasts
    raise LmpyError(
        f"sphericity needs the model to cross every within-subject contrast with the same terms, and stratum "
        f"'{stratum.name}' does not; write a model such as y ~ group * time + Error(subject/time)"
    )
