"""Tests of a mixed model: F tests of its fixed terms, and likelihood ratio tests between models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.problem import prepare
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, Term, term_label
from lmpy.formula.tree import Number
from lmpy.formula.update import with_terms
from lmpy.inference.coefficients import wald_chisq, wald_test
from lmpy.inference.comparison import require_comparable
from lmpy.inference.margins import widened
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import Numeral
from lmpy.inference.wald import wald_by_term
from lmpy.models.mixed import leeway
from lmpy.models.mixed.fit import NO_DF, MixedFit, fit_mixed, lowest_criterion
from lmpy.models.mixed.tables import hypotheses
from lmpy.models.mixed.terms import RandomTerm, split_terms, with_random, without_random
from lmpy.printing.names import make_unique
from lmpy.printing.parts import BLANK, CallerName, Code, Heading, Line, Part
from lmpy.printing.tables import Numbers, PValues, Statistics
from lmpy.selection.stepwise.single_terms import droppable, scope_terms

_HYPOTHESES = {"I": hypotheses.sequential, "II": hypotheses.hierarchical, "III": hypotheses.yates}
_LIKELIHOOD_MARGINS = dict.fromkeys(("AIC", "BIC", "logLik", "-2*log(L)", "Chisq", "LRT"), 2 * leeway.DEVIANCE)


@dataclass(frozen=True, repr=False, eq=False)
class MixedAnova(AnovaTable):
    """An `AnovaTable` whose numbers lme4 finds only roughly."""

    _margins: Mapping[str, Any] = field(default_factory=dict)

    def _layout(self) -> list[Part]:
        return widened(super()._layout(), self._margins)

    def _tidy_columns(self) -> dict[str, Array]:
        return {"minus2logL" if name == "X.2.log.L." else name: each for name, each in super()._tidy_columns().items()}


def _model_lines(title: str, formula: Formula) -> list[Part]:
    return [Heading(title), BLANK, Line("Model:"), Code([str(formula)])]


@ieee
def _f_tests(fit: MixedFit, heading: list[Part], contrasts: Mapping[str, Array], ddf: str) -> MixedAnova:
    estimates = fit.estimates_under(ddf)
    rows: list[Numbers] = []
    for own in contrasts.values():
        if not len(own):
            rows.append([None] * 6)
            continue
        reference = estimates.f_reference(own, np.inf)
        chisq = wald_chisq(estimates, own, own @ estimates.values)
        f, p_value = wald_test(chisq, len(own), reference)
        mean_square = chisq / len(own) * fit.sigma**2
        rows.append([mean_square * len(own), mean_square, len(own), reference.df, f, p_value])
    squares, mean_squares, counts, df, statistics, p_values = ([row[j] for row in rows] for j in range(6))
    columns: dict[str, Numbers] = {
        "Sum Sq": squares,
        "Mean Sq": mean_squares,
        "NumDF": counts,
        "DenDF": df,
        "F value": Statistics(statistics),
        "Pr(>F)": PValues(p_values),
    }
    of_f = np.array([leeway.of_statistic(each or 0) for each in statistics])
    of_mean_square = 2 * of_f * fit.sigma**2
    margins = {"Sum Sq": of_mean_square * [each or 0 for each in counts], "Mean Sq": of_mean_square, "F value": of_f}
    if ddf == NO_DF:
        columns = {"npar": counts} | {label: columns[label] for label in ("Sum Sq", "Mean Sq", "F value")}
    return MixedAnova(
        heading, list(contrasts), columns, margins | {"DenDF": leeway.of_statistic, "Pr(>F)": leeway.of_p_value}
    )


def term_tests(fit: MixedFit, numeral: Numeral, ddf: str) -> MixedAnova:
    """lmerTest's `anova` of one fit. Without degrees of freedom it is lme4's, which is sequential."""
    design = fit.design
    kept = fit.estimates.kept
    if ddf == NO_DF:
        # lme4 takes each term after the earlier ones in the fitted model's own metric.
        triangle = fit.estimates.padded(np.linalg.inv(fit.estimates.root).T, 0).T
        contrasts = zip(fit.terms.labels, hypotheses.sequential(design, triangle, kept), strict=True)
        testable = {label: own for label, own in contrasts if len(own)}
        return _f_tests(fit, [Heading("Analysis of Variance Table")], testable, ddf)
    found = _HYPOTHESES[numeral](design, fit.further_results().unweighted_triangle, kept) if fit.terms.terms else []
    if numeral == "III" and (empty := [name for name in fit.estimates.aliased_names if ":" in name]):
        warn(f"Missing cells, or aliased columns: {listing(empty)}. Interpret type III hypotheses with care")
    # A term that is wholly aliased goes last.
    ordered = dict(sorted(zip(fit.terms.labels, found, strict=True), key=lambda pair: not len(pair[1])))
    return _f_tests(fit, [Heading(f"Type {numeral} Analysis of Variance Table with {ddf}'s method")], ordered, ddf)


def wald_tests(fit: MixedFit, numeral: Numeral) -> MixedAnova:
    """car's `Anova` of one fit, which takes the variances as known."""
    table = wald_by_term(fit, fit.estimates, numeral, "Chisq")
    _, *response = table._heading
    title = Heading(f"Analysis of Deviance Table (Type {numeral} Wald chisquare tests)")
    columns = {name: table._columns[name] for name in ("Chisq", "Df", "Pr(>Chisq)")}
    margins = {"Chisq": leeway.of_statistic, "Pr(>Chisq)": leeway.of_p_value}
    return MixedAnova([title, *response], table._rows, columns, margins)


def _terms_to_drop(fit: MixedFit, scope: Any) -> list[int]:
    terms = fit.terms.terms
    fixed = replace(fit.terms, formula=without_random(fit.terms.formula))
    wanted = droppable(terms) if scope is None else scope_terms(fixed, scope)
    numbers = {frozenset(term): number for number, term in enumerate(terms)}
    if foreign := [term_label(term) for term in wanted if frozenset(term) not in numbers]:
        raise LmpyError(f"scope is not a subset of term labels: the model has no {listing(foreign)}")
    return [numbers[frozenset(term)] for term in wanted]


def drop1(fit: MixedFit, scope: Any, ddf: str) -> MixedAnova:
    """lmerTest's F test of each term that could be dropped."""
    triangle = fit.further_results().unweighted_triangle
    kept = fit.estimates.kept
    contrasts = {
        fit.terms.labels[term]: hypotheses.dropped(fit.design, triangle, kept, term)
        for term in _terms_to_drop(fit, scope)
    }
    return _f_tests(
        fit, _model_lines(f"Single term deletions using {ddf}'s method:", fit.terms.formula), contrasts, ddf
    )


def drop1_by_likelihood(fit: MixedFit, scope: Any, with_test: bool) -> MixedAnova:
    """lme4's table, from fits by maximum likelihood without each term."""
    fit.rows("drop1 by likelihood")
    terms = fit.terms
    random = split_terms(fit.terms.formula).random
    numbers = _terms_to_drop(fit, scope)
    sizes = [fit.parameter_count()]
    deviances = [fit.further_results().deviance]
    for number in numbers:
        formula = with_random(with_terms(terms, terms.terms[:number] + terms.terms[number + 1 :]), random)
        smaller = fit_mixed(False, replace(fit.request, formula=formula), terms.variables)
        smaller.warn_of_trouble()
        sizes.append(smaller.parameter_count())
        deviances.append(smaller.criterion)
    df, statistics, p_values = _likelihood_ratios(sizes, deviances, [(0, 1 + j) for j in range(len(numbers))])
    columns: dict[str, Numbers] = {"npar": df, "AIC": _penalised(deviances, sizes, 2)}
    if with_test:
        columns |= {"LRT": statistics, "Pr(Chi)": p_values}
    rows = ["<none>", *(terms.labels[number] for number in numbers)]
    heading = _model_lines("Single term deletions", terms.formula)
    return MixedAnova(heading, rows, columns, _LIKELIHOOD_MARGINS | {"Pr(Chi)": leeway.of_p_value})


def _penalised(deviances: Sequence[float], sizes: Sequence[int], penalty: float) -> list[float]:
    """Each model's information criterion: AIC if the `penalty` is 2, and BIC if it is log n."""
    return [deviance + penalty * size for deviance, size in zip(deviances, sizes, strict=True)]


def _likelihood_ratios(
    sizes: Sequence[int], deviances: Sequence[float], pairs: Sequence[tuple[int, int]]
) -> tuple[Numbers, Numbers, PValues]:
    """The df, statistic and p-value of each pair of a larger and a smaller model, after a blank row."""
    df = [sizes[larger] - sizes[smaller] for larger, smaller in pairs]
    gains = [deviances[smaller] - deviances[larger] for larger, smaller in pairs]
    # Where the larger model's extra variance is zero, the two differ only by rounding.
    statistics = [0.0 if abs(gain) < 1e-9 + 1e-13 * abs(deviances[0]) else gain for gain in gains]
    p_values = [float(special.chdtrc(d, max(x, 0))) if d > 0 else None for d, x in zip(df, statistics, strict=True)]
    return [None, *df], [None, *statistics], PValues([None, *p_values])


def compared(fits: Sequence[Fit], names: Sequence[str], refit: bool) -> MixedAnova:
    """lme4's `anova` of several fits: in order of size, each against the one before."""
    by_likelihood = [_by_likelihood(fit) if refit else fit for fit in fits]
    require_comparable(by_likelihood, same_weights=False)
    if not all(names) or len(set(names)) < len(names):
        names = [f"MODEL{number + 1}" for number in range(len(fits))]
    ordered = sorted(zip(names, by_likelihood, strict=True), key=lambda pair: pair[1].parameter_count())
    sizes = [fit.parameter_count() for _, fit in ordered]
    deviances = [-2 * fit.log_likelihood() for _, fit in ordered]
    df, gains, p_values = _likelihood_ratios(sizes, deviances, [(j, j - 1) for j in range(1, len(fits))])
    columns: dict[str, Numbers] = {
        "npar": sizes,
        "AIC": _penalised(deviances, sizes, 2),
        "BIC": _penalised(deviances, sizes, np.log(fits[0].n)),
        "logLik": [-deviance / 2 for deviance in deviances],
        "-2*log(L)": deviances,
        "Chisq": Statistics(gain and max(gain, 0) for gain in gains),
        "Df": df,
        "Pr(>Chisq)": p_values,
    }
    shown = ordered[0][1].request.shown
    heading: list[Part] = [Line("Data: ", CallerName(deparse(shown["data"]) if "data" in shown else "NULL"))]
    heading += [Code([deparse(shown["subset"])], "Subset: ")] if "subset" in shown else []
    heading += [Line("Models:"), *(Code([str(fit.request.formula)], f"{name}: ") for name, fit in ordered)]
    margins = _LIKELIHOOD_MARGINS | {"Pr(>Chisq)": leeway.of_p_value}
    return MixedAnova(heading, [name for name, _ in ordered], columns, margins)


def _by_likelihood(fit: Fit) -> Fit:
    """The fit with the deviance of its maximum likelihood refit. Its estimates are still those of REML."""
    if not (isinstance(fit, MixedFit) and fit.reml):
        return fit
    if np.isnan(deviance := fit.further_results().deviance):
        raise LmpyError(f"the fit of {fit.request.formula} by maximum likelihood does not converge")
    return replace(fit, reml=False, criterion=deviance)


@ieee
def random_term_tests(fit: MixedFit, reduce_terms: bool) -> MixedAnova:
    """lmerTest's `ranova`. The fixed effects stay, so a REML fit is compared by REML."""
    fit.rows("ranova")
    random = split_terms(fit.terms.formula).random
    fixed = prepare(fit.request, fit.terms)
    rows = ["<none>"]
    sizes = [fit.parameter_count()]
    criteria = [fit.criterion]
    for term in random:
        others = [other for other in random if other is not term]
        for label, left in _reductions(term, others) if reduce_terms else [(str(term), [])]:
            size, criterion = lowest_criterion(fixed, [*others, *left], fit.reml)
            rows.append(label)
            sizes.append(size)
            criteria.append(criterion)
    df, statistics, p_values = _likelihood_ratios(sizes, criteria, [(0, j) for j in range(1, len(rows))])
    columns: dict[str, Numbers] = {
        "npar": sizes,
        "logLik": [-criterion / 2 for criterion in criteria],
        "AIC": _penalised(criteria, sizes, 2),
        "LRT": statistics,
        "Df": df,
        "Pr(>Chisq)": p_values,
    }
    title = "ANOVA-like table for random-effects: Single term deletions"
    margins = _LIKELIHOOD_MARGINS | {"Pr(>Chisq)": leeway.of_p_value}
    heading = _model_lines(title, with_random(without_random(fit.terms.formula), random))
    return MixedAnova(heading, make_unique(rows), columns, margins)


def _reductions(term: RandomTerm, others: Sequence[RandomTerm]) -> list[tuple[str, list[RandomTerm]]]:
    """Each way to take one thing from a random term, with what is then left of it."""
    terms = term.terms
    if not terms.terms:
        return [(str(term), [])]

    def without(dropped: Term) -> list[RandomTerm]:
        kept = [each for each in terms.terms if each != dropped]
        # A lone slope gives way to an intercept, unless the factor has one already.
        left = RandomTerm(with_terms(terms, kept).right if kept else Number(1), term.grouping)
        return [] if left in others else [left]

    return [(f"{term_label(dropped)} in {term}", without(dropped)) for dropped in droppable(terms.terms)]
