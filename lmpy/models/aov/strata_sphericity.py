"""`sphericity()` of an `Error()` fit: find the table of subjects by conditions behind each stratum, and test it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.design.frame import Frame
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Term, Terms, term_label
from lmpy.formula.tree import Node
from lmpy.models.aov.projection import ErrorSpace, cells_of, error_spaces
from lmpy.models.aov.sphericity import Sphericity, TermTest, sphericity_test
from lmpy.models.aov.strata import StrataFit, Stratum

_NEGLIGIBLE = 1e-8


class _Measurements(NamedTuple):
    """Where each row stands in the table of subjects by conditions."""

    subjects: Array
    conditions: Array
    #: How many cells a subject has in all the strata.
    measurements: int

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.subjects.max()) + 1, int(self.conditions.max()) + 1

    def table(self, values: Array) -> Array:
        places = np.ravel_multi_index((self.subjects, self.conditions), self.shape)
        return np.bincount(places, values, np.prod(self.shape)).reshape(self.shape)


@ieee
def sphericity(fit: StrataFit, units: Terms) -> Sphericity:
    cases = fit.cases("sphericity")
    terms = dict(zip(fit.terms.labels, fit.terms.terms, strict=True))
    tests = []
    for stratum, space in zip(fit.strata, error_spaces(units, cases.frame, fit.request.tol), strict=True):
        sources = [source for source in stratum.sources if source.label != INTERCEPT]
        layout = _layout_of(cases.frame, units, space, [terms[each.label] for each in sources]) if sources else None
        if layout is None:
            continue
        contrasts = _contrast_count(fit, layout, space, stratum)
        residuals = space.project(cases.rows.responses[0] - _design_times(fit, stratum, stratum.solution.estimates))
        df = stratum.residual.df // contrasts
        if df < contrasts:
            warn(f"Mauchly's test is not available in stratum '{stratum.name}': too few subjects for its contrasts")
        tested = sphericity_test(layout.table(residuals), contrasts, df, layout.measurements)
        tests += [TermTest(source, stratum.residual, tested) for source in sources]
    if not tests:
        raise LmpyError("sphericity needs a factor that varies within subjects, as in y ~ time + Error(subject/time)")
    return Sphericity(tests)


def _design_times(fit: StrataFit, stratum: Stratum, coefficients: Array) -> Array:
    """Multiply the design columns that the stratum estimates by these coefficients, on all rows."""
    padded = np.zeros(len(fit.design.names))
    padded[stratum.kept] = coefficients
    return fit.cases("sphericity").rows.times(padded)


def _layout_of(frame: Frame, units: Terms, space: ErrorSpace, terms: Sequence[Term]) -> _Measurements | None:
    """The subjects and conditions of a stratum that tests these terms. None for a stratum between subjects."""
    variables = list(dict.fromkeys(variable for term in terms for variable in term))
    own = units.predictors if space.term is None else space.term
    subject = [each for each in own if each not in variables or all(each in term for term in units.terms)]
    if not subject:
        raise LmpyError(f"sphericity needs the conditions nested in the subjects, as in Error(subject/{space.name})")
    _require_factors(frame, subject, "the subjects")
    subjects = cells_of(frame, subject)
    within = [each for each in variables if _varies_within(subjects, frame[each].data)]
    if not within or (space.term is not None and set(within).isdisjoint(space.term)):
        return None
    _require_factors(frame, within, "the conditions within a subject")
    factors = [each for each in units.predictors if frame.values[each].is_categorical]
    measurements = (int(cells_of(frame, [*factors, *within]).max()) + 1) // (int(subjects.max()) + 1)
    layout = _Measurements(subjects, cells_of(frame, within), measurements)
    _require_complete(frame, layout, subject, within)
    if len({frozenset(term).intersection(within) for term in terms}) > 1:
        nested = f"{term_label(tuple(subject))}/({' * '.join(map(column_label, within))})"
        raise LmpyError(f"sphericity needs a stratum for each within-subject term: write Error({nested})")
    return layout


def _varies_within(groups: Array, values: Array) -> bool:
    one_each = np.empty((groups.max() + 1, *values.shape[1:]), values.dtype)
    one_each[groups] = values
    # Bases such as poly() may give equal values rows that differ in their last digits.
    return bool(np.abs(one_each[groups] - values.astype(float)).max() > _NEGLIGIBLE * values.std())


def _require_factors(frame: Frame, variables: Sequence[Node], role: str) -> None:
    if numeric := [f"'{column_label(each)}'" for each in variables if not frame.values[each].is_categorical]:
        raise LmpyError(f"sphericity needs factors for {role}, and {listing(numeric)} is numeric; use factor()")


def _require_complete(frame: Frame, layout: _Measurements, subject: Sequence[Node], within: Sequence[Node]) -> None:
    subjects, conditions = layout.shape
    cells = pd.factorize(layout.subjects * conditions + layout.conditions)[0]
    sizes = np.bincount(cells)
    if len(sizes) < subjects * conditions or sizes.min() < sizes.max():
        usual = np.bincount(sizes).argmax()
        odd = (sizes[cells] != usual) | (np.bincount(layout.subjects)[layout.subjects] != usual * conditions)
        example = ":".join(str(frame[each].take(np.flatnonzero(odd)[:1]).strings()[0]) for each in subject)
        raise LmpyError(
            f"sphericity needs every {term_label(tuple(subject))} measured equally often at every "
            f"{term_label(tuple(within))}, and {example!r} is not; leave out the incomplete subjects, as aov_car "
            "does, or use lmer"
        )


def _contrast_count(fit: StrataFit, layout: _Measurements, space: ErrorSpace, stratum: Stratum) -> int:
    """Count a subject's contrasts in the stratum, and refuse unless all have one model between subjects."""
    contrasts, odd_df = divmod(space.df, layout.shape[0])
    groups, odd_rank = divmod(stratum.solution.rank, max(contrasts, 1))
    if not (odd_df or odd_rank):
        # If every contrast has the same model, the subjects' fitted values have rank `groups` whatever the
        # coefficients are. One more random set of coefficients than that would reveal a higher rank.
        mixtures = np.random.default_rng(0).normal(size=(groups + 1, stratum.solution.rank)) / stratum.solution.lengths
        tables = [layout.table(space.project(_design_times(fit, stratum, each))) for each in mixtures]
        sizes = np.linalg.svd(np.hstack(tables), compute_uv=False)
        if np.count_nonzero(sizes > _NEGLIGIBLE * sizes[0]) == groups:
            return contrasts
    raise LmpyError(
        f"sphericity needs the model to cross every within-subject contrast with the same terms, and stratum "
        f"'{stratum.name}' does not; write a model such as y ~ group * time + Error(subject/time)"
    )
