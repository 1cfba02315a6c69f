"""The checks of a glm, each with the remedy that suits this fit."""

from __future__ import annotations

import json
from typing import cast

import numpy as np
from scipy import special

from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.diagnose import Check, CheckResult, Subject
from lmpy.diagnostics.outliers import influential_rows
from lmpy.errors import LmpyError, listing
from lmpy.fitting.separation import terms_of
from lmpy.linalg.products import inner
from lmpy.linalg.solve import solve
from lmpy.linalg.triangle import merge
from lmpy.models.glm.cases import GlmCases
from lmpy.models.glm.fit import GlmFit


def _fit_and_cases(subject: Subject) -> tuple[GlmFit, GlmCases]:
    return cast(GlmFit, subject.fit), cast(GlmCases, subject.fit.cases("diagnose"))


def _overdispersion(subject: Subject) -> CheckResult:
    fit, cases = _fit_and_cases(subject)
    if fit.family.estimates_dispersion:
        raise LmpyError(f"the {fit.family.name} family estimates its dispersion")
    y = cases.response[cases.counted]
    if fit.family.is_binomial and not inner(y, 1 - y):
        raise LmpyError("responses of 0 and 1 cannot show it")
    if fit.df_residual == 0:
        raise LmpyError("there are no residual degrees of freedom")
    squares = float(np.square(cases.pearson_residuals).sum())
    ratio = squares / fit.df_residual
    p_value = float(special.chdtrc(fit.df_residual, squares))
    detail = f"The counts vary {ratio:.3g} times as much as the model allows, so its standard errors are too small."
    link = fit.family.link.name
    remedy = f"{subject.name}.update(family={json.dumps(f'quasi{fit.family.name}({link})')})"
    if fit.family.is_poisson and link in ("log", "sqrt", "identity"):
        detail += f" glm_nb models the extra variation; {remedy} only widens the errors."
        remedy = f"glm_nb({subject.name})"
    return CheckResult("Pearson / df", ratio, p_value, remedy, detail=detail)


def _link(subject: Subject) -> CheckResult:
    """Pregibon's (1980) idea, as a score test: would the square of the linear predictor add to the model?"""
    fit, cases = _fit_and_cases(subject)
    if fit.separated or not fit.converged:
        raise LmpyError("the estimates have not settled")
    eta = cases.linear_predictor
    roots = cases.root_weights
    kept = fit.solution.kept
    # The constant is in the model, so centring changes nothing but the rounding.
    centre = eta.mean() if fit.terms.intercept and cases.offset is None else 0
    added = np.column_stack([np.square(eta - centre), cases.residuals])
    triangle = np.empty((0, fit.rank + 2))
    for rows, matrix in cases.rows.dense():
        triangle = merge(triangle, np.hstack([matrix[:, kept], added[rows]]) * roots[rows, None])
    solution = solve(triangle, fit.rank + 1, 1e-9, fit.n)
    if solution.rank <= fit.rank or fit.df_residual < 2 or np.ptp(eta) <= 1e-9 * np.abs(eta).max():
        raise LmpyError("the model fits each of its groups freely, so every link gives the same means")
    statistic = float(solution.effects[-1, 0] ** 2 / np.float64(fit.dispersion))
    p_value = (
        special.fdtrc(1, fit.df_residual, statistic) if fit.estimates.df < np.inf else special.chdtrc(1, statistic)
    )
    detail = "The linear predictor curves: try another link, a transformed predictor or an interaction."
    return CheckResult("Pregibon", statistic, float(p_value), f"{subject.name}.plot(which=1)", detail=detail)


def _separation(subject: Subject) -> CheckResult:
    fit, _ = _fit_and_cases(subject)
    if not fit.family.distribution.discrete:
        raise LmpyError("it is a fault of models of counts and shares")
    detail = (
        f"Some rows are predicted perfectly by {listing(terms_of(fit, fit.separated))}, so the estimates of "
        f"{listing(fit.separated)} are infinite. Likelihood ratio tests are still sound."
    )
    remedy = f'{subject.name}.drop1(test="LRT")'
    return CheckResult("infinite estimates", len(fit.separated), np.nan, remedy, bool(fit.separated), detail)


GLM_CHECKS = [
    Check("Overdispersion", _overdispersion, "overdispersed"),
    Check("Link", _link, "curved"),
    Check("Separation", _separation, "separated"),
    Check("Collinearity", collinearity, "collinear"),
    Check("Influential rows", influential_rows, "found"),
]
