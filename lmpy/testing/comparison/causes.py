"""The likely reason why a result differs from R's: a departure that lmpy means to have, or a slip in the port."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.variables import Factor
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import QRFit
from lmpy.formula.deparse import label
from lmpy.inference.coefficients import CoefficientTests
from lmpy.inference.results import HypothesisTest
from lmpy.models.glm.fit import GlmFit
from lmpy.printing.numbers import Printed
from lmpy.printing.result import Result
from lmpy.testing.comparison.matching import Comparison, Difference
from lmpy.testing.r_output.pasted import number_value
from lmpy.testing.r_output.summary import ParsedSummary, coefficient_names, parse_summary

_NUMBERED = re.compile(r"[0-9]+|\.[LQC]|\^[0-9]+")
LISTED = "one of lmpy's listed departures from R (see Differences from R in the manual): "
_SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_ILL_CONDITIONED = 1e6


def likely_cause(result: Any, text: str, comparison: Comparison) -> str | None:
    """The first cause that would explain the differences, or None if no cause is known."""
    fit = getattr(result, "_fit", None) if isinstance(result, Result) else None
    fit = fit if isinstance(fit, QRFit) else None
    from_text = _from_text(fit, text) if fit else ()
    return next(itertools.chain(departures(result, fit, comparison), from_text, _from_cells(comparison)), None)


def _from_text(fit: QRFit, text: str) -> Iterator[str]:
    with contextlib.suppress(LmpyError):
        yield from _from_glm(fit, text) if isinstance(fit, GlmFit) else _from_summary(fit, parse_summary(text))


def _from_glm(fit: GlmFit, text: str) -> Iterator[str]:
    family = re.search(r"Dispersion parameter for (\S{1,30}) family", text)
    if family and family[1] != fit.family.name:
        yield f"another family: {fit.family.name} here and {family[1]} in R"
    null = re.search(r"Null deviance: +\S{1,30} +on +([0-9]{1,18}) ", text)
    if null and int(null[1]) + fit.terms.intercept != fit.n:
        rows = int(null[1]) + fit.terms.intercept
        yield f"another number of rows: {fit.n:,} here and {rows:,} in R. Check filters and missing values"
    yield from _from_names(fit, coefficient_names(text))


def _from_summary(fit: QRFit, theirs: ParsedSummary) -> Iterator[str]:
    rows = theirs.df_residual + len(theirs.coefficients)
    if rows != fit.n:
        deleted = f"R deleted {theirs.deleted} rows with NA, lmpy {fit.counts.missing}"
        yield f"another number of rows: {fit.n:,} here and {rows:,} in R ({deleted}). Check filters and missing values"
    names = list(theirs.aliased.index)
    yield from _from_names(fit, names)
    has_weights = theirs.weighted or re.search(r", weights = ", theirs.call) is not None
    if has_weights != (fit.request.selection.weights is not None):
        yield "R's fit has weights, and this one has none" if has_weights else "this fit has weights, and R's has none"
    if names == fit.design.names and len(theirs.coefficients) == fit.rank and fit.design.factors:
        same_fit = np.isclose(theirs.sigma, fit.sigma, rtol=1e-3)
        if same_fit and not np.allclose(
            theirs.coefficients["Estimate"], fit.estimates.values, rtol=0.05, atol=1e-3 * fit.sigma
        ):
            yield "other contrasts, or another order of levels: the fit is the same, but its coefficients are not"
    if has_weights and not np.isclose(theirs.sigma, fit.sigma, rtol=1e-3) and names == fit.design.names:
        yield "other weights, or other values in the data"


def _from_names(fit: QRFit, names: list[str]) -> Iterator[str]:
    for term in fit.terms.terms:
        name = label(term[0])
        others = set(fit.design.names) - {name + each for each in _own_suffixes(fit.design.factors.get(term[0]))}
        suffixes = [
            each.removeprefix(name)
            for each in names
            if each.startswith(name) and each not in others and ":" not in each
        ]
        if len(term) == 1 and term[0] in fit.design.factors:
            yield from _factor_causes(
                name, fit.design.factors[term[0]], suffixes, set(names) >= set(fit.design.names), names
            )
        elif len(term) == 1 and name not in names and (suffixes or any(f"factor({name})" in each for each in names)):
            yield f"'{name}' is a factor in R, but is taken as a number here. Write factor({name})"


def _own_suffixes(factor: Factor | None) -> Sequence[str]:
    return () if factor is None else [*factor.levels, *factor.suffixes]


def _factor_causes(name: str, factor: Factor, suffixes: list[str], same_names: bool, names: list[str]) -> Iterator[str]:
    if same_names and len(suffixes) <= len(factor.levels):
        return
    if suffixes == [""] or (not suffixes and re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", name) in names):
        yield f"'{name}' is a factor here, but R takes it as a number"
    elif suffixes and suffixes != factor.suffixes:
        absent = [level for level in factor.levels if level not in suffixes]
        by_level = set(suffixes) <= set(factor.levels) and len(absent) == 1
        if by_level and factor.contrast.name == "contr.treatment" and absent[0] != factor.levels[0]:
            yield (
                f"baseline level `{factor.levels[0]}` here and `{absent[0]}` in R, for '{name}'. "
                "Give the column R's order of levels with pd.Categorical, or use relevel()"
            )
        elif by_level and factor.contrast.name == "contr.treatment":
            yield f"the levels of '{name}' are in another order in R: {listing([*absent, *suffixes], 10)}"
        elif by_level or all(map(_NUMBERED.fullmatch, suffixes)):
            theirs = listing(name + each for each in suffixes)
            yield f"other contrasts for '{name}': {factor.contrast.name} here, while R has {theirs}"
        else:
            yield f"other levels of '{name}': {listing(factor.levels)} here, while R has {listing(suffixes)}"


def _from_cells(comparison: Comparison) -> Iterator[str]:
    df = [each for each in comparison.differences if each.column in ("Df", "Res.Df") and isinstance(each.ours, Printed)]
    changes = {each.row: (number_value(each.theirs), each.number) for each in df}
    if comparison.mismatch is None and sum(theirs - ours for theirs, ours in changes.values()) != 0:
        yield "another number of rows: the degrees of freedom add up differently. Check filters and missing values"
    for row, (theirs, ours) in changes.items():
        if 1 in (theirs, ours) and row != "Residuals":
            where = "in R, but is taken as a number here" if ours == 1 else "here, but R takes it as a number"
            yield f"'{row}' is a factor {where}"
    if comparison.mismatch and "cut off" in comparison.mismatch and len(comparison.differences) <= 1:
        yield "R's text is cut off"
    if {(each.column, each.theirs.isdigit()) for each in comparison.differences} == {(".group", True)}:
        yield "R numbers the groups; give cld Letters = letters there"
    if any(each.row == "formula" for each in comparison.differences):
        yield "another formula, or other arguments in the call"
    if comparison.mismatch and "goes on with" in comparison.mismatch:
        yield "R's text holds more than this result. If it is a log or a report, say which output with `command`"
    if comparison.mismatch is None and all(map(_is_tiny, comparison.differences)):
        yield "other values, or rounding noise. If the numbers below are truly zero, pass a bound such as noise=1e-12"


def _is_tiny(cell: Difference) -> bool:
    is_p_value = cell.column.startswith(("Pr(", "p.", "p ")) or "p-value" in cell.row
    is_number = isinstance(cell.ours, Printed)
    return is_number and not is_p_value and max(abs(number_value(cell.theirs)), abs(cell.number)) < 1e-12


def departures(result: Any, fit: QRFit | None, comparison: Comparison) -> Iterator[str]:
    """The listed departures that the result is known to have, or that would explain the differing cells."""
    cells = comparison.differences
    if "dunnettx" in (comparison.mismatch or ""):
        yield LISTED + 'R approximates Dunnett\'s test; give adjust = "mvt" there, and compare to three decimals'
    if (
        comparison.mismatch
        or not cells
        or not all(isinstance(cell.ours, Printed) or cell.column == "stars" for cell in cells)
    ):
        return
    cells = [cell for cell in cells if cell.column != "stars"]
    theirs, ours = np.array([(number_value(cell.theirs), cell.number) for cell in cells]).reshape(-1, 2).T
    with np.errstate(all="ignore"):
        ratios = theirs / ours
    if known := getattr(result, "_departure", None) if not isinstance(result, pd.Series | pd.DataFrame) else None:
        yield LISTED + known
    if (
        isinstance(result, HypothesisTest)
        and result.statistic_name == "DW"
        and len(cells) == 1
        and "p-value" in cells[0].row
    ):
        yield LISTED + "from about 50 rows, dwtest's exact p-value has not converged in R; try iterations = 100 there"
    if cells and np.isnan(ours).all():
        yield f"values that are missing here; or {LISTED}NaN for what the data cannot estimate, where R has a number"
    only_limits = {cell.column.startswith("conf.") or cell.column.endswith(" %") for cell in cells} == {True}
    if isinstance(result, pd.DataFrame) and only_limits:
        rough = LISTED + "R interpolates profile limits, and lmpy solves for them"
        if "profile" in result.attrs and np.allclose(ratios, 1, rtol=0.05):
            yield f"{rough}; print fewer digits in R"
        elif np.allclose(ratios, 1, rtol=1e-3):
            yield f"if these are a glm's limits, {rough}. Build on confint()'s own frame, as with assign()"
    yield from _time_units(cells, ratios)
    yield from _robust_scaling(result, cells, ratios)
    if fit and cells and fit.solution.condition > _ILL_CONDITIONED:
        reach = 1e-15 * fit.solution.condition**2
        if (np.abs(ratios - 1) < min(reach, 0.01)).all():
            yield LISTED + "the model is ill-conditioned, and R's later digits are wrong; print fewer in R"


def _time_units(cells: list[Difference], ratios: Any) -> Iterator[str]:
    """Recognise another unit of time: the slopes differ by the ratio of two units, and nothing else differs."""
    pairs = [(here, there) for there in _SECONDS_IN for here in ("days", *_SECONDS_IN) if here != there]
    # Sixty is also minutes to an hour, so the likelier pair comes first.
    pairs.sort(key=lambda pair: "days" not in pair)
    for here, there in pairs if cells else ():
        if np.allclose(ratios, _SECONDS_IN[there] / _SECONDS_IN[here], rtol=0.01, atol=0):
            name = cells[0].row if cells[0].row[:1].isalpha() else "a term"
            yield (
                f"{LISTED}the unit of time, as if {name} were in {here} here and in {there} in R. Timestamps that "
                "are all at midnight are dates here, and count in days; write the unit into the formula on both sides"
            )


def _robust_scaling(result: Any, cells: list[Difference], ratios: Any) -> Iterator[str]:
    """Recognise R's counting of empty clusters, which makes all its robust variances smaller in one ratio."""
    if isinstance(result, CoefficientTests) and all(cell.column != "Estimate" for cell in cells):
        scaled = ratios[[cell.column == "Std. Error" for cell in cells]]
        of = result.to_frame()["Std. Error"].count()
        # The model's own errors are not robust ones.
        if np.array_equal(result.to_frame()["Std. Error"], result._model_errors, equal_nan=True):
            return
    elif isinstance(result, pd.DataFrame) and "clusters" in result.attrs:
        scaled = ratios
        of = result.count().sum()
    else:
        return
    if len(scaled) == of > 0 and np.allclose(scaled, scaled[0], rtol=2e-3) and 0.5 < scaled[0] < 0.9999:
        yield (
            f"{LISTED}R's robust covariance counts clusters with no rows (unused levels) and rows of weight zero, and "
            "lmpy's does not. All of R's errors are smaller in one ratio, as that makes them. Use droplevels() on the "
            "clusters in R; if there are no such clusters or rows, check `type` and `cadjust`"
        )
