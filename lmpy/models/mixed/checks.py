"""What `diagnose` checks in a mixed model."""

from __future__ import annotations

import json

import numpy as np
from scipy import special

from lmpy.arrays import Array
from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.diagnose import Check, CheckResult, Subject
from lmpy.diagnostics.outliers import subset_without
from lmpy.errors import LmpyError, listing
from lmpy.formula.tree import Name
from lmpy.models.lm.checks.residual_tests import SHAPIRO_MOST_ROWS, shapiro_test
from lmpy.models.mixed.fit import MixedFit

_FEWEST_LEVELS = 8


def _mixed(subject: Subject) -> MixedFit:
    assert isinstance(subject.fit, MixedFit)
    return subject.fit


def _residuals(subject: Subject) -> tuple[Array, Array]:
    """The standardized residuals and the fitted values of the rows that count."""
    influence = subject.fit.influence("diagnose")
    known = influence.cases.counted & np.isfinite(influence.standardized)
    return influence.standardized[known], influence.cases.fitted[known]


def _normality_of(values: Array, remedy: str) -> CheckResult:
    if len(values) <= SHAPIRO_MOST_ROWS:
        test = shapiro_test(values)
        return CheckResult("Shapiro-Wilk", test.statistic, test.p_value, remedy)
    from scipy.stats import jarque_bera

    statistic, p_value = jarque_bera(values)
    return CheckResult("Jarque-Bera", float(statistic), float(p_value), remedy)


def _normal_residuals(subject: Subject) -> CheckResult:
    residuals, _ = _residuals(subject)
    return _normality_of(residuals, f"{subject.name}.plot(which=2)")


def _normal_effects(subject: Subject) -> CheckResult:
    """The normality test of the least normal random effect, with Bonferroni's correction for their number."""
    found = []
    for term in _mixed(subject).random:
        # A level with few rows is shrunk further, so each prediction is divided by its own standard deviation.
        variances = term.covariance.diagonal() - term.conditional_covariances.diagonal(0, 1, 2)
        for name, effects, own in zip(term.names, term.effects.T, variances.T, strict=True):
            varies = own > 1e-8 * own.max()
            if varies.sum() >= _FEWEST_LEVELS:
                finding = _normality_of(effects[varies] / np.sqrt(own[varies]), f"{subject.name}.plot_ranef()")
                found.append(finding._replace(detail=f"Least normal: {name} of {term.coded.grouping.name}."))
    if not found:
        raise LmpyError(f"no random effect varies over {_FEWEST_LEVELS} levels or more")
    worst = min(found, key=lambda finding: finding.p_value)
    return worst._replace(p_value=min(1, worst.p_value * len(found)))


def _equal_variance(subject: Subject) -> CheckResult:
    """Koenker's studentized Breusch-Pagan test, against the fitted values."""
    residuals, fitted = _residuals(subject)
    if np.ptp(fitted) <= 1e-12 * np.abs(fitted).max():
        raise LmpyError("the fitted values are all the same")
    statistic = len(fitted) * float(np.corrcoef(residuals**2, fitted)[0, 1]) ** 2
    is_transformed = not isinstance(subject.fit.terms.formula.response, Name)
    advice = "another transformation" if is_transformed else "the logarithm or the root"
    detail = f"The spread changes with the fitted values; {advice} of the response may even it out."
    remedy = f"{subject.name}.plot(which=3)"
    return CheckResult("Breusch-Pagan", statistic, float(special.chdtrc(1, statistic)), remedy, detail=detail)


def _singularity(subject: Subject) -> CheckResult:
    singular = [term.coded.term for term in _mixed(subject).random if term.is_singular]
    detail = f"A variance is zero, or effects are perfectly correlated, in {listing(singular)}."
    return CheckResult("singular terms", len(singular), np.nan, f"ranova({subject.name})", bool(singular), detail)


def _influence(subject: Subject) -> CheckResult:
    influence = subject.fit.influence("diagnose")
    if subject.fit.rank == 0:
        raise LmpyError("the model has no fixed effects")
    distances = np.nan_to_num(influence.cooks_distance)
    frame = influence.cases.frame
    row = int(distances.argmax())
    remedy = f"{subject.name}.update(subset={json.dumps(subset_without(subject.fit, frame, row), ensure_ascii=False)})"
    detail = f"Row {frame.row_label(row)} has the largest Cook's distance, which counts its pull on its own level too."
    return CheckResult("largest Cook's D", float(distances[row]), np.nan, remedy, bool(distances[row] > 1), detail)


def _collinearity(subject: Subject) -> CheckResult:
    found = collinearity(subject)
    return (
        found._replace(remedy=f"{subject.name}.fixef(add_dropped=True)")
        if subject.fit.estimates.aliased.any()
        else found
    )


MIXED_CHECKS = [
    Check("Normality", _normal_residuals, "not normal"),
    Check("Normal effects", _normal_effects, "not normal"),
    Check("Equal variance", _equal_variance, "unequal"),
    Check("Boundary", _singularity, "singular"),
    Check("Collinearity", _collinearity, "collinear"),
    Check("Influential rows", _influence, "found"),
]
