"""`effect_sizes`: the share of the variance that each term accounts for, with its confidence interval."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.design.coding import INTERCEPT
from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral, SumsType, VarianceSource, numeral_of
from lmpy.labelled import labelled_frame
from lmpy.models.aov.model import StrataModel
from lmpy.models.aov.strata import Stratum
from lmpy.models.aov.summary import AovSummary
from lmpy.models.lm.anova import adjusted_sources, residual_source
from lmpy.models.lm.fit import LeastSquaresFit, least_squares_fit
from lmpy.models.multivariate.each_response import AovSummaries
from lmpy.models.multivariate.model import MultivariateModel
from lmpy.models.repeated.model import RepeatedMeasuresModel
from lmpy.printing.parts import Heading
from lmpy.validation import one_of, probability

Alternative = Literal["greater", "two.sided", "less"]

#: The columns in which tables that have no sums of squares of their errors give their two degrees of freedom.
_DF_COLUMNS = (("NumDF", "DenDF"), ("num Df", "den Df"))
_BISECTIONS = 50


class _TermSizes(NamedTuple):
    label: str
    df: float
    error_df: float
    sizes: dict[str, float]


class _ErrorTerms(NamedTuple):
    """The terms that are tested against one error."""

    terms: Sequence[VarianceSource]
    residual: VarianceSource


@ieee
def effect_sizes(
    fit: FittedModel | AnovaTable | AovSummary | AovSummaries,
    type: SumsType | None = None,
    *,
    ci: float | None = None,
    alternative: Alternative = "greater",
) -> pd.DataFrame:
    """Eta squared and omega squared, whole and partial, for each term, as the effectsize package has them.

    `fit` is a fit or an analysis of variance table. For a fit, `type` chooses the sums of squares, as in `anova`;
    they are sequential by default, except in `aov_car`. A table with only F and its degrees of freedom, such as a
    mixed model's, gives the partial sizes alone. A negative omega squared counts as zero.

    `ci` is a confidence level, and adds two columns for each size, such as eta2_low and eta2_high. As in R, the
    intervals reach up to 1 unless `alternative` is "two.sided" or "less".

    With several responses, the response is the index's first level; so is the stratum, if a term is estimated in
    more than one.

    >>> fit = aov("breaks ~ wool * tension", dataset("warpbreaks"))
    >>> effect_sizes(fit)["partial_eta2"].round(3).to_dict()
    {'wool': 0.073, 'tension': 0.261, 'wool:tension': 0.149}
    >>> effect_sizes(anova(fit, type=2), ci=0.95).loc["tension", "partial_eta2_low"].round(3).item()
    0.087
    """
    alternative = one_of("alternative", alternative, ("greater", "two.sided", "less"))
    level = None if ci is None else probability("ci", ci)
    if isinstance(fit, AnovaTable | AovSummary | AovSummaries):
        if type is not None:
            raise LmpyError("a table has its sums of squares already: give `type` to anova(), or pass the fit")
        groups = _of_table(fit)
    else:
        groups = _of_model(fit, None if type is None else numeral_of(type))
    effects = [effect for _, own in groups for effect in own]
    names = list(effects[0].sizes) if effects else ["eta2", "partial_eta2", "omega2", "partial_omega2"]
    numbers = np.array([list(effect.sizes.values()) for effect in effects], float).reshape(-1, len(names))
    if level is not None:
        df = np.array([effect.df for effect in effects])[:, None]
        error_df = np.array([effect.error_df for effect in effects])[:, None]
        limits = _limits(numbers, df, error_df, level, alternative)
        numbers = np.stack([numbers, *limits], axis=2).reshape(-1, 3 * len(names))
        names = [name + suffix for name in names for suffix in ("", "_low", "_high")]
    labels = [effect.label for effect in effects]
    frame = labelled_frame(numbers, labels, names)
    if len(set(labels)) < len(labels):
        frame.index = pd.MultiIndex.from_arrays([[key for key, own in groups for _ in own], labels])
    return frame


#: The effects of each response or stratum, under its name.
_Groups = list[tuple[str, list[_TermSizes]]]


def _of_model(model: FittedModel, numeral: Numeral | None) -> _Groups:
    if isinstance(model, MultivariateModel):
        return [(label, _of_fit(fit, numeral)) for label, fit in zip(model._labels, model._fits, strict=True)]
    if isinstance(model, StrataModel):
        if numeral not in (None, "I"):
            raise LmpyError("a fit with Error() strata has only sequential sums of squares: use type=1, or aov_car")
        return _of_table(model.summary())
    if isinstance(model, RepeatedMeasuresModel):
        strata: dict[str, _ErrorTerms] = {}
        for effect in model._analysis_of_type(numeral).effects:
            terms = strata[effect.stratum].terms if effect.stratum in strata else []
            strata[effect.stratum] = _ErrorTerms([*terms, effect.test.term], effect.test.error)
        return _of_strata(strata) if len(strata) > 1 else [("", _of_one_error(strata[""]))]
    return [("", _of_fit(least_squares_fit(model, "effect_sizes"), numeral))]


def _of_fit(fit: LeastSquaresFit, numeral: Numeral | None) -> list[_TermSizes]:
    terms = Stratum.of(fit).sources if numeral in (None, "I") else adjusted_sources(fit, numeral)
    return _of_one_error(_ErrorTerms(terms, residual_source(fit)), fit.n)


def _of_table(table: AnovaTable | AovSummary | AovSummaries) -> _Groups:
    if isinstance(table, AovSummaries):
        return [(label, _of_table(table[j])[0][1]) for j, label in enumerate(table._labels)]
    if isinstance(table, AovSummary):
        # The rows of summary(split=) are indented. They are parts of their terms, and would count twice.
        strata = {
            name: _ErrorTerms([term for term in own.terms if not term.label.startswith(" ")], own.residual)
            for name, own in table._tables.items()
        }
        return [("", _of_one_error(strata[""]))] if "" in strata else _of_strata(strata)
    if any(isinstance(part, Heading) and "Deviance" in part.text for part in table._heading):
        raise LmpyError("effect_sizes is not defined for an analysis of deviance, which has no sums of squares")
    frame = table.to_frame()
    has_residuals = list(frame.index[-1:]) == ["Residuals"] and "Df" in frame
    if has_residuals and "Sum Sq" in frame:
        *terms, residual = map(VarianceSource, frame.index, frame["Df"], frame["Sum Sq"])
        return [("", _of_one_error(_ErrorTerms(terms, residual)))]
    f = frame.get("F value", frame.get("F"))
    if f is not None and has_residuals:
        return [("", _of_f_tests(f.iloc[:-1], frame["Df"].iloc[:-1], [frame["Df"].iloc[-1]] * (len(frame) - 1)))]
    for above, below in _DF_COLUMNS:
        if f is not None and above in frame:
            return [("", _of_f_tests(f, frame[above], frame[below]))]
    raise LmpyError(
        "No residuals data found - cannot compute effect size: effect_sizes takes the analysis of variance of one "
        "fit, with an F test for each term"
    )


def _tested(terms: Sequence[VarianceSource]) -> list[VarianceSource]:
    return [term for term in terms if term.df and term.label != INTERCEPT]


def _of_one_error(stratum: _ErrorTerms, n: float | None = None) -> list[_TermSizes]:
    """A table does not give the number of rows, `n`, so it is taken from the degrees of freedom."""
    terms = _tested(stratum.terms)
    residual = stratum.residual
    if residual.df == 0:
        raise LmpyError("residual df = 0: there is no error variance to measure effects against")
    n = n or 1 + residual.df + sum(term.df for term in terms)
    total = residual.squares + sum(term.squares for term in terms)
    variance = residual.squares / residual.df
    return [_term_sizes(term, residual, total, variance, (n - term.df) * variance) for term in terms]


def _of_strata(strata: dict[str, _ErrorTerms]) -> _Groups:
    """The first stratum's residual is the variation among subjects, which omega squared counts in every stratum."""
    total = sum(source.squares for own in strata.values() for source in (*_tested(own.terms), own.residual))
    subjects = next(iter(strata.values())).residual
    variance = subjects.squares / (subjects.df or np.nan)
    groups = []
    for number, (name, (terms, residual)) in enumerate(strata.items()):
        rest = residual.squares + variance + (subjects.squares if number else 0)
        groups.append((name, [_term_sizes(term, residual, total, variance, rest) for term in _tested(terms)]))
    return groups


def _term_sizes(
    term: VarianceSource, residual: VarianceSource, total: float, variance: float, rest: float
) -> _TermSizes:
    """Omega squared adds `variance` to the `total`, and its partial form adds `rest` to the term's own sum."""
    squares = np.float64(term.squares)
    error = np.float64(residual.squares if residual.df else np.nan)
    beyond_chance = np.maximum(squares - term.df * error / residual.df, 0)
    sizes = {
        "eta2": squares / total,
        "partial_eta2": squares / (squares + error),
        "omega2": beyond_chance / (total + variance),
        "partial_omega2": beyond_chance / (squares + rest),
    }
    return _TermSizes(term.label, term.df, residual.df, sizes)


def _of_f_tests(statistics: pd.Series, all_df: Any, all_error_df: Any) -> list[_TermSizes]:
    effects = []
    for (label, f), df, error_df in zip(statistics.items(), all_df, all_error_df, strict=True):
        if df > 0 and label != INTERCEPT:
            sizes = {
                "partial_eta2": f * df / (f * df + error_df),
                "partial_omega2": np.maximum(f - 1, 0) * df / (f * df + error_df + 1),
            }
            effects.append(_TermSizes(label, df, error_df, sizes))
    return effects


def _limits(sizes: Array, df: Array, error_df: Array, level: float, alternative: Alternative) -> list[Array]:
    """Steiger's (2004) limits, from the F that each size would have if it were a partial eta squared."""
    f = sizes / (1 - sizes) * error_df / df
    tail = (1 - level) / 2 if alternative == "two.sided" else 1 - level
    lower = np.zeros(f.shape) if alternative == "less" else _size_at_quantile(f, df, error_df, 1 - tail)
    upper = np.ones(f.shape) if alternative == "greater" else _size_at_quantile(f, df, error_df, tail)
    return [np.where(np.isnan(sizes), np.nan, limit) for limit in (lower, upper)]


def _size_at_quantile(f: Array, df: Array, error_df: Array, chance: float) -> Array:
    """The true size under which F falls below `f` with this `chance`; zero if it is less likely even then.

    scipy's own inverse stops at a noncentrality of 10,000, which large studies pass.
    """
    size = np.zeros(f.shape)
    for halving in range(1, _BISECTIONS):
        trial = size + 0.5**halving
        noncentrality = error_df * trial / (1 - trial)
        # Far out, the numerator of F is as good as constant, and the noncentral distribution cannot be computed.
        is_huge = noncentrality > 1e9
        below = special.ncfdtr(df, error_df, np.where(is_huge, 1, noncentrality), f)
        below = np.where(is_huge, special.chdtrc(error_df, error_df * (noncentrality + df) / (df * f)), below)
        size = np.where(below > chance, trial, size)
    return size
