"""The analysis of deviance: of a glm's terms in turn, of nested fits, and car's types II and III."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.data.chunks import InMemory, total
from lmpy.design.rows import Rows
from lmpy.errors import LmpyError, LmpyWarning, ignoring, listing, warn
from lmpy.fitting.cases import Cases
from lmpy.fitting.problem import Working
from lmpy.inference.comparison import models_heading, require_comparable
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral
from lmpy.models.glm.fit import GlmFit, Refits, SubmodelDeviance
from lmpy.models.glm.profile import SAVED_LEVEL, profile_limits
from lmpy.models.glm.submodels import Submodels
from lmpy.printing.numbers import MaybeNumber
from lmpy.printing.parts import BLANK, Heading, Line, Part
from lmpy.printing.tables import Differences, Numbers, PValues, Statistics
from lmpy.validation import one_of

_TITLE = "Analysis of Deviance Table"
# The most work that saving a fit spends on the sequential table, as rows times columns times terms. It takes a few
# seconds.
_MOST_SEQUENTIAL = 5e8
# The same for profile limits, as rows times columns times coefficients.
_MOST_PROFILED = 5e7


def with_refits(fit: GlmFit) -> GlmFit:
    """Add the results of `anova` and `confint` that need the rows, so that the fit can be saved without them.

    Either is left out if it would take long.
    """
    if not fit.has_rows:
        return fit
    entries = fit.counts.rows * fit.rank
    submodels = None
    limits = None
    # The refits' warnings were already given by the fit, or show as NaN in the limits.
    with ignoring(LmpyWarning), contextlib.suppress(LmpyError):
        if entries * fit.rank <= _MOST_PROFILED and (isinstance(fit.pieces, InMemory) or fit.rank <= 10):
            limits = profile_limits(fit, fit.solution.kept.tolist(), SAVED_LEVEL)
        if entries * len(fit.terms.terms) <= _MOST_SEQUENTIAL:
            submodels = _sequential_deviances(fit, Submodels(fit.irls("anova")))
    return replace(fit, refits=Refits(submodels, limits))


def _sequential_deviances(fit: GlmFit, models: Submodels) -> tuple[SubmodelDeviance, ...]:
    results = [models.fitted(models.assign <= term) for term in range(1, len(fit.terms.terms))]
    submodels = [
        *(SubmodelDeviance(result.solution.rank, result.deviance) for result in results),
        SubmodelDeviance(fit.rank, fit.deviance),
    ]
    return tuple(submodels[: len(fit.terms.terms)])


def _chosen_test(largest: GlmFit, test: str | bool | None) -> str | None:
    """Resolve the `test` argument. None means R's default, which depends on the dispersion, and False means no test."""
    known = largest.estimates.df == np.inf
    if test is False:
        return None
    if test is None:
        has_f_test = largest.df_residual and largest.control.family.theta is None
        return "Chisq" if known else "F" if has_f_test else None
    test = one_of("test", test, ("Chisq", "LRT", "F", "Rao", "Cp"))
    if test == "F" and known:
        what = "a fixed dispersion" if largest.family.estimates_dispersion else f"a '{largest.family.name}' family"
        warn(f"using F test with {what} is inappropriate")
    return test


@ieee
def sequential_table(fit: GlmFit, test: str | bool | None) -> AnovaTable:
    test = _chosen_test(fit, test)
    found = fit.refits.sequential
    scores = []
    if found is None or test == "Rao":
        models = Submodels(fit.irls("anova"))
        found = _sequential_deviances(fit, models)
        if test == "Rao":
            scores = [models.score_statistic(models.assign <= i, models.assign <= i + 1) for i in range(len(found))]
    submodels = [SubmodelDeviance(int(fit.terms.intercept), fit.null_deviance), *found]
    residual_df = [fit.n - each.rank for each in submodels]
    deviances = [each.deviance for each in submodels]
    df = _decreases(residual_df)
    changes = [max(each, 0.0) for each in _decreases(deviances)]
    columns: dict[str, Numbers] = {
        "Df": [None, *df],
        "Deviance": Differences([None, *changes], deviances),
        "Resid. Df": residual_df,
        "Resid. Dev": deviances,
    }
    heading: list[Part] = [
        *(Heading(_TITLE), BLANK, Line(f"Model: {fit.family.name}, link: {fit.family.link.name}"), BLANK),
        *(
            Line(f"Response: {fit.response_name}"),
            BLANK,
            Line("Terms added sequentially (first to last)"),
            BLANK,
            BLANK,
        ),
    ]
    tests = _tests(fit, test, residual_df, deviances, scores if test == "Rao" else changes)
    return AnovaTable(heading, ["NULL", *fit.terms.labels], columns | tests)


@ieee
def nested_table(fits: Sequence[GlmFit], test: str | bool | None) -> AnovaTable:
    require_comparable(fits, same_weights=True)
    if len({fit.control.family.theta for fit in fits}) > 1:
        names = listing(dict.fromkeys(fit.family.name for fit in fits))
        raise LmpyError(f"deviances under different families do not compare ({names}); use lrtest or compare_fits")
    largest = min(fits, key=lambda fit: fit.df_residual)
    test = _chosen_test(largest, test)
    residual_df = [fit.df_residual for fit in fits]
    deviances = [fit.deviance for fit in fits]
    changes = _decreases(deviances)
    columns: dict[str, Numbers] = {
        "Resid. Df": residual_df,
        "Resid. Dev": deviances,
        "Df": [None, *_decreases(residual_df)],
        "Deviance": Differences([None, *changes], deviances),
    }
    statistics = list(itertools.starmap(_score_between, itertools.pairwise(fits))) if test == "Rao" else changes
    heading, rows = models_heading(_TITLE, [fit.terms.formula for fit in fits])
    return AnovaTable(heading, rows, columns | _tests(largest, test, residual_df, deviances, statistics))


def _decreases(values: Sequence[float]) -> list[float]:
    return [before - after for before, after in itertools.pairwise(values)]


def _tests(
    largest: GlmFit,
    test: str | None,
    residual_df: Sequence[int],
    deviances: Sequence[float],
    statistics: Sequence[float],
) -> dict[str, Numbers]:
    """Return the columns of a test. The `statistics` are unscaled, and have the sign of their degrees of freedom."""
    scale = np.float64(largest.dispersion)
    rows = largest.counts.rows
    if test is None:
        return {}
    if test == "Cp":
        return {
            "Cp": Statistics(each + 2 * scale * (rows - df) for each, df in zip(deviances, residual_df, strict=True))
        }
    f_values = Statistics([None])
    p_values = PValues([None])
    for df, statistic in zip(_decreases(residual_df), statistics, strict=True):
        f = statistic / df / scale if df and not statistic / df < 0 else None
        f_values.append(f)
        if f is None:
            p_values.append(None)
        elif test == "F" and largest.estimates.df < np.inf:
            p_values.append(special.fdtrc(abs(df), largest.estimates.df, f))
        else:
            p_values.append(special.chdtrc(abs(df), abs(df) * f))
    if test == "F":
        return {"F": f_values, "Pr(>F)": p_values}
    return ({"Rao": Differences([None, *statistics], deviances)} if test == "Rao" else {}) | {"Pr(>Chi)": p_values}


def _score_between(first: GlmFit, second: GlmFit) -> float:
    """Return Rao's unscaled score statistic between two nested fits. It is negative if the first is the larger."""
    smaller, larger = (first, second) if first.df_residual > second.df_residual else (second, first)
    cases = smaller.cases("the score test between fits")
    if not cases.frame.index.equals(larger.cases("the score test between fits").frame.index):
        raise LmpyError("the score test between fits needs their rows in the same order")
    models = Submodels(larger.irls("anova"))
    problem = models.irls.problem.with_rows(partial(_with_response, cases.residuals, cases.root_weights**2))
    step = problem.step(lambda block: Working(block.responses[0], np.asarray(block.weights), np.zeros(0)))
    score = models.explained(step.triangle, np.ones(len(models.assign), bool))
    return -score if first.df_residual < second.df_residual else score


def _with_response(response: Array, weights: Array, rows: Rows) -> Rows:
    return replace(rows, responses=response[None], weights=weights)


@ieee
def adjusted_table(fit: GlmFit, numeral: Numeral, test: str) -> AnovaTable:
    """Each term after all the others (type III), or after those that do not contain it (type II)."""
    models = Submodels(fit.irls(f"anova of type {numeral}"))
    members = [frozenset(term) for term in fit.terms.terms]
    df: list[int] = []
    changes: list[MaybeNumber] = []
    for number, term in enumerate(members, start=1):
        containing = [j for j, other in enumerate(members, start=1) if numeral == "II" and term < other]
        kept = ~np.isin(models.assign, containing)
        larger = SubmodelDeviance(fit.rank, fit.deviance)
        smaller = models.fitted(kept & (models.assign != number))
        if containing:
            larger = SubmodelDeviance(models.fitted(kept).solution.rank, models.fitted(kept).deviance)
        df.append(larger.rank - smaller.solution.rank)
        changes.append(max(smaller.deviance - larger.deviance, 0) if df[-1] else None)
    heading: list[Part] = [Heading(f"{_TITLE} (Type {numeral} tests)"), BLANK, Line(f"Response: {fit.response_name}")]
    if test == "F":
        return _f_by_term(fit, numeral, heading, df, changes)
    scale = np.float64(fit.dispersion)
    chisq = [None if each is None else each / scale for each in changes]
    columns: dict[str, Numbers] = {
        "LR Chisq": Differences(chisq, [fit.null_deviance / scale]),
        "Df": df,
        "Pr(>Chisq)": PValues(None if x is None else special.chdtrc(d, x) for d, x in zip(df, chisq, strict=True)),
    }
    return AnovaTable(heading, fit.terms.labels, columns)


def _pearson_squares(cases: Cases) -> np.float64:
    return np.float64(np.square(cases.pearson_residuals).sum())


def _f_by_term(
    fit: GlmFit, numeral: Numeral, heading: list[Part], df: list[int], changes: list[MaybeNumber]
) -> AnovaTable:
    if fit.df_residual == 0:
        raise LmpyError("residual df = 0: there is no dispersion to test against")
    squares = total(fit.pieces, _pearson_squares)
    scale = squares / fit.df_residual
    f = [None if each is None else each / d / scale for d, each in zip(df, changes, strict=True)]
    p = [None if each is None else special.fdtrc(d, fit.df_residual, each) for d, each in zip(df, f, strict=True)]
    columns: dict[str, Numbers] = {
        "Sum Sq": [*changes, squares],
        "Df": [*df, fit.df_residual],
        # car's own spelling.
        "F value" if numeral == "II" else "F values": Statistics([*f, None]),
        "Pr(>F)": PValues([*p, None]),
    }
    note = [Line("Error estimate based on Pearson residuals "), BLANK]
    return AnovaTable([*heading, *note], [*fit.terms.labels, "Residuals"], columns)
