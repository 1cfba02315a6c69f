"""What must hold where features meet, and where R has no right answer to record."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from lmpy import (
    LmpyError,
    aov_car,
    avg_slopes,
    dataset,
    emtrends,
    glm_nb,
    lmer,
    lrtest,
    multinom,
    polr,
    vcov_cl,
    vcov_hc,
)
from lmpy.testing import assert_matches_r, run_in_r
from tests.cases import load

CROSSED = load("crossed")
CUTOFF = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize(("constructor", "formula"), [(polr, "r ~ x + g + b"), (multinom, "m ~ x + g + b")])
def test_case_weights_with_zeros_equal_repeated_rows(constructor, formula):
    def answers(fit):
        slopes = avg_slopes(fit, by="b").to_frame()[["estimate", "std.error"]]
        return fit.confint(), fit.bic(), vcov_hc(fit), vcov_cl(fit, "~ id"), fit.drop1().to_frame(), slopes

    weighted = constructor(formula, CROSSED, weights="w0")
    repeated = constructor(formula, CROSSED.loc[CROSSED.index.repeat(CROSSED["w0"])])
    for found, expected in zip(answers(weighted), answers(repeated), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def test_the_trend_of_all_probabilities_together_is_zero_and_has_no_test():
    trends = emtrends(multinom("m ~ x + g", CROSSED), "~ g", var="x").test().to_frame()
    assert (trends["x.trend"] == 0).all()
    assert trends["p.value"].isna().all()


def least_deviance(data, correlation):
    """The ML deviance of y ~ x + (x | id) + (1 | site) at one correlation, from the whole covariance matrix."""
    x, y = data["x"].to_numpy(), data["y"].to_numpy()
    design = np.column_stack([np.ones(len(x)), x])
    same_id, same_site = (np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("id", "site"))

    def deviance(deviations):
        intercept, slope, site, residual = deviations
        covariance = correlation * intercept * slope
        effects = design @ np.array([[intercept**2, covariance], [covariance, slope**2]]) @ design.T
        root = np.linalg.cholesky(same_id * effects + same_site * site**2 + np.eye(len(x)) * residual**2)
        _, (squares,), *_ = np.linalg.lstsq(np.linalg.solve(root, design), np.linalg.solve(root, y), rcond=None)
        return 2 * np.log(root.diagonal()).sum() + squares + len(x) * np.log(2 * np.pi)

    bounds = [(0, 30)] * 3 + [(0.05, 9)]
    return min(optimize.minimize(deviance, start, bounds=bounds).fun for start in ([2, 1, 1, 1], [0.4, 1, 0.3, 1]))


@pytest.mark.filterwarnings("ignore:boundary")
@pytest.mark.parametrize("seed", [14, 23, 172, 212])
def test_the_limits_of_a_correlation_are_where_the_deviance_reaches_the_cutoff(seed):
    """With these few groups, the profile bends downwards."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(4, 14)
    rows = groups * rng.integers(3, 6)
    ids = np.append(np.arange(groups), rng.integers(0, groups, rows - groups))
    sites = rng.integers(0, 4, rows)
    x = rng.normal(rng.choice([0, 2]), 1, rows)
    y = x + rng.normal(0, rng.uniform(0, 3), groups)[ids] + rng.normal(0, rng.uniform(0, 2), groups)[ids] * x
    y += rng.normal(0, rng.uniform(0, 2), 4)[sites] + rng.normal(size=rows)
    data = pd.DataFrame({"y": y, "x": x, "id": ids, "site": sites})

    fit = lmer("y ~ x + (x | id) + (1 | site)", data, reml=False)
    limits = fit.confint("cor_x.(Intercept)|id", signames=False).iloc[0]
    rises = [least_deviance(data, limit) - fit.deviance() for limit in limits if abs(limit) < 1]
    assert rises
    np.testing.assert_allclose(rises, CUTOFF, atol=0.01)


def test_the_interval_of_a_correlation_holds_zero_if_its_test_accepts_zero():
    """Just beyond this interval, the variance of the intercepts collapses."""
    fit = lmer("y ~ x + g + (x | id) + (1 | site)", CROSSED, weights="w0", reml=False)
    uncorrelated = fit.update(". ~ x + g + (x || id) + (1 | site)")
    assert uncorrelated.deviance() - fit.deviance() < CUTOFF
    lower, upper = fit.confint("cor_x.(Intercept)|id", signames=False).iloc[0]
    assert lower < 0 < upper


@pytest.mark.parametrize("seed", range(8))
def test_smaller_models_reach_their_maximum_under_a_small_theta(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 100))
    y = rng.poisson(rng.gamma(0.1, 1e5 * np.exp(x)))
    fit = glm_nb("y ~ x + z", pd.DataFrame({"y": y, "x": x, "z": z}))

    def minus_log_likelihood(coefficients):
        mu = np.exp(coefficients[0] + coefficients[1] * z)
        return -stats.nbinom.logpmf(y, fit.theta, fit.theta / (fit.theta + mu)).sum()

    without_x = optimize.minimize(minus_log_likelihood, [np.log(y.mean()), 0], method="Nelder-Mead").fun
    found = fit.drop1(test="Chisq").to_frame().loc["x", "LRT"]
    assert found == pytest.approx(2 * (without_x + fit.log_lik()), abs=1e-3)


def test_run_in_r_refuses_an_offset_that_mass_lacks():
    with pytest.raises(LmpyError, match="write offset"):
        run_in_r(glm_nb("n ~ x", CROSSED, offset="log(t)"))


def test_run_in_r_prints_the_table_that_was_asked_of_aov_car(rscript):
    table = {"es": ["pes", "ges"], "mse": False, "correction": "none", "p_adjust_method": "holm"}
    formula = "score ~ gender + Error(id/(phase * hour))"
    fit = aov_car(formula, dataset("OBrienKaiserLong"), observed="gender", anova_table=table)
    assert_matches_r(fit, run_in_r(fit, "print"))


def test_a_mixed_model_is_compared_with_a_fit_and_not_a_formula():
    fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"), reml=False)
    with pytest.raises(LmpyError, match=r"as a fit: fit.update\('. ~ . - Days'\)"):
        lrtest(fit, ". ~ . - Days")


def test_a_long_name_loses_all_its_spaces_as_in_r():
    fit = lmer("Reaction ~ I(Days - 10) + I(Days^2) + (1 | Subject)", dataset("sleepstudy"))
    assert "\nI(Days-10) " in str(fit.summary())
