"""`effect_sizes`: the share of the variance that each term accounts for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel, kind_of
from lmpy.inference.term_tests import Numeral, SumsType, numeral_of
from lmpy.inference.variance_table import Source
from lmpy.labelled import labelled_frame
from lmpy.models.aov.strata import STRATA, Stratum
from lmpy.models.lm.anova import adjusted_sources, residual_source
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.models.lm.responses import RESPONSES, as_responses
from lmpy.models.multivariate.joint import response_labels

_COLUMNS = ("eta2", "partial_eta2", "omega2", "partial_omega2")

_Row = tuple[str, list[float]]


@ieee
def effect_sizes(fit: FittedModel, type: SumsType = 1) -> pd.DataFrame:
    """Eta squared and omega squared, whole and partial, for each term of `fit`, as the effectsize package has them.

    `type` chooses the sums of squares, as in `anova`. A negative omega squared counts as zero. With several responses,
    the response is the index's first level; so is the stratum, if a term is estimated in more than one.

    >>> effect_sizes(aov("breaks ~ wool * tension", dataset("warpbreaks")))["partial_eta2"].round(3).to_dict()
    {'wool': 0.073, 'tension': 0.261, 'wool:tension': 0.149}
    """
    numeral, kind = numeral_of(type), kind_of(fit)
    if kind == RESPONSES:
        groups = [_of_fit(each, numeral) for each in as_responses(fit._fits)]
        return _frame(groups, response_labels(as_responses(fit._fits).responses))
    if kind != STRATA:
        return _frame([_of_fit(least_squares_fit(fit, "effect_sizes"), numeral)], None)
    if numeral != "I":
        raise LmpyError("a fit with Error() strata has only sequential sums of squares: use type=1")
    layered: Any = fit
    strata = [stratum for stratum in layered._strata if stratum.name != INTERCEPT]
    groups = _of_strata(strata)
    labels = [label for rows in groups for label, _ in rows]
    return _frame(groups, [stratum.name for stratum in strata] if len(set(labels)) < len(labels) else None)


def _of_fit(fit: LeastSquaresFit, numeral: Numeral) -> list[_Row]:
    if fit.df_residual == 0:
        raise LmpyError("residual df = 0: there is no error variance to measure effects against")
    terms, residual = (
        _terms(Stratum.of(fit).sources if numeral == "I" else adjusted_sources(fit, numeral)),
        residual_source(fit),
    )
    total, variance = residual.squares + sum(term.squares for term in terms), residual.squares / residual.df
    return [_row(term, residual, total, variance, (fit.n - term.df) * variance) for term in terms]


def _of_strata(strata: Sequence[Stratum]) -> list[list[_Row]]:
    """The first stratum's residual is the variation among subjects, which omega squared counts in every stratum."""
    total = sum(source.squares for stratum in strata for source in (*_terms(stratum.sources), stratum.residual))
    subjects, groups = strata[0], []
    for stratum in strata:
        residual = stratum.residual
        rest = residual.squares + subjects.variance + (0 if stratum is subjects else subjects.residual.squares)
        groups.append([_row(term, residual, total, subjects.variance, rest) for term in _terms(stratum.sources)])
    return groups


def _terms(sources: Sequence[Source]) -> list[Source]:
    return [source for source in sources if source.df and source.label != INTERCEPT]


def _row(term: Source, residual: Source, total: float, variance: float, rest: float) -> _Row:
    """Omega squared adds `variance` to the `total`, and its partial form adds `rest` to the term's own sum."""
    squares, error = np.float64(term.squares), residual.squares if residual.df else np.nan
    beyond_chance = np.maximum(squares - term.df * np.float64(error) / residual.df, 0)
    etas = [squares / total, squares / (squares + error)]
    return term.label, [*etas, beyond_chance / (total + variance), beyond_chance / (squares + rest)]


def _frame(groups: Sequence[Sequence[_Row]], keys: Sequence[str] | None) -> pd.DataFrame:
    labels = [label for rows in groups for label, _ in rows]
    numbers = np.array([sizes for rows in groups for _, sizes in rows], float).reshape(-1, len(_COLUMNS))
    frame = labelled_frame(numbers, labels, _COLUMNS)
    if keys is not None:
        frame.index = pd.MultiIndex.from_arrays([np.repeat(keys, [len(rows) for rows in groups]), labels])
    return frame
