"""The likely reason why a result differs from R's."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmpy.design.variables import Factor
from lmpy.errors import LmpyError, listing
from lmpy.fitting.fit import QRFit
from lmpy.formula.deparse import label
from lmpy.models.glm.fit import GlmFit
from lmpy.printing.numbers import Printed
from lmpy.printing.result import Result
from lmpy.testing.departures import departures
from lmpy.testing.matching import Comparison, Difference
from lmpy.testing.reading import number_value
from lmpy.testing.summary_text import ParsedSummary, coefficient_names, parse_summary

_NUMBERED = re.compile(r"[0-9]+|\.[LQC]|\^[0-9]+")


def likely_cause(result: Any, text: str, comparison: Comparison) -> str | None:
    """The first cause that the differences bear the mark of; None if they point to none."""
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
    if comparison.parting is None and sum(theirs - ours for theirs, ours in changes.values()) != 0:
        yield "another number of rows: the degrees of freedom add up differently. Check filters and missing values"
    for row, (theirs, ours) in changes.items():
        if 1 in (theirs, ours) and row != "Residuals":
            where = "in R, but is taken as a number here" if ours == 1 else "here, but R takes it as a number"
            yield f"'{row}' is a factor {where}"
    if comparison.parting and "cut off" in comparison.parting and len(comparison.differences) <= 1:
        yield "R's text is cut off"
    if {(each.column, each.theirs.isdigit()) for each in comparison.differences} == {(".group", True)}:
        yield "R numbers the groups; give cld Letters = letters there"
    if any(each.row == "formula" for each in comparison.differences):
        yield "another formula, or other arguments in the call"
    if comparison.parting and "goes on with" in comparison.parting:
        yield "R's text holds more than this result. If it is a log or a report, say which output with `command`"
    if comparison.parting is None and all(map(_is_tiny, comparison.differences)):
        yield "other values, or rounding noise. If the numbers below are truly zero, pass a bound such as noise=1e-12"


def _is_tiny(cell: Difference) -> bool:
    is_p_value = cell.column.startswith(("Pr(", "p.", "p ")) or "p-value" in cell.row
    is_number = isinstance(cell.ours, Printed)
    return is_number and not is_p_value and max(abs(number_value(cell.theirs)), abs(cell.number)) < 1e-12
