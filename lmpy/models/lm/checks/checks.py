"""The checks of a least-squares fit, each with the remedy that suits this fit."""

from __future__ import annotations

import json

from scipy import special

from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.findings import Check, Finding, Subject
from lmpy.diagnostics.outliers import influential_rows
from lmpy.formula.deparse import deparse
from lmpy.linalg.products import inner
from lmpy.models.lm.checks.curvature import curved_term
from lmpy.models.lm.checks.residual_tests import SHAPIRO_MOST_ROWS, bgtest, bptest, resettest, shapiro_test
from lmpy.models.lm.checks.weighted_rows import Whitened


def _boxcox(subject: Subject) -> str | None:
    cases = subject.fit.cases("diagnose")
    response = cases.response[cases.counted]
    # No power changes a response of two values by more than its origin and scale.
    applies = (
        cases.offset is None and (low := response.min()) > 0 and ((response > low) & (response < response.max())).any()
    )
    return f"boxcox({subject.name})" if applies else None


def _rlm(subject: Subject) -> str | None:
    return f"rlm({subject.name})" if 0 < subject.fit.rank == len(subject.fit.design.names) else None


def _normality(subject: Subject) -> Finding:
    residuals = Whitened.of(subject.model, "diagnose").residuals
    centred = (residuals - residuals.mean()) / residuals.std()
    squares = centred * centred
    skew, excess = float(inner(squares, centred)) / len(centred), float(inner(squares, squares)) / len(centred) - 3
    # Skew brings heavy tails of its own, which a power of the response takes away with it.
    has_outliers = excess > 3 * skew**2 + 0.5
    remedy = (_rlm(subject) if has_outliers else _boxcox(subject)) or f"{subject.name}.plot(which=2)"
    if len(residuals) <= SHAPIRO_MOST_ROWS:
        test = shapiro_test(subject.model)
        return Finding("Shapiro-Wilk", test.statistic, test.p_value, remedy)
    statistic = len(residuals) * (skew**2 / 6 + excess**2 / 24)
    return Finding("Jarque-Bera", statistic, float(special.chdtrc(2, statistic)), remedy)


def _equal_variance(subject: Subject) -> Finding:
    test, power = bptest(subject.model), _boxcox(subject)
    detail = f"A power of the response may even out the variance: see {power}." if power else ""
    return Finding("Breusch-Pagan", test.statistic, test.p_value, f"coeftest({subject.name}, vcov_hc)", detail=detail)


def _autocorrelation(subject: Subject) -> Finding:
    test = bgtest(subject.model)
    return Finding("Breusch-Godfrey", test.statistic, test.p_value, f"coeftest({subject.name}, newey_west)")


def _linearity(subject: Subject) -> Finding:
    test, remedy, detail = resettest(subject.model), f"{subject.name}.plot(which=1)", ""
    if test.p_value < subject.alpha:
        if curved := curved_term(Whitened.of(subject.model, "diagnose"), subject.alpha):
            predictor, term = map(deparse, curved)
            remedy = f"{subject.name}.update({json.dumps(f'~ . + {term}', ensure_ascii=False)})"
            detail = f"The predictor that curves most is {predictor}."
        else:
            remedy, detail = _boxcox(subject) or remedy, "No one predictor curves; an interaction may be missing."
    return Finding("RESET", test.statistic, test.p_value, remedy, detail=detail)


def _collinearity(subject: Subject) -> Finding:
    can_shrink = subject.fit.request.selection.weights is None
    return collinearity(subject, f"lm_ridge({subject.name}, lambdas=[0, 0.01, 0.1, 1, 10])" if can_shrink else None)


def _influence(subject: Subject) -> Finding:
    Whitened.of(subject.model, "diagnose")  # It refuses an exact fit.
    found = influential_rows(subject)
    # rlm resists outlying responses, but not rows of high leverage.
    return found._replace(remedy=_rlm(subject) or found.remedy) if found.p_value < subject.alpha else found


LINEAR_CHECKS = [
    Check("Normality", _normality, "not normal"),
    Check("Equal variance", _equal_variance, "unequal"),
    Check("Autocorrelation", _autocorrelation, "correlated"),
    Check("Linearity", _linearity, "curved"),
    Check("Collinearity", _collinearity, "collinear"),
    Check("Influential rows", _influence, "found"),
]
