import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from lmpy import LmpyError, LmpyWarning, anova, dataset, diagnose, glm, glm_nb, lm, regression_table
from lmpy.testing import assert_matches_r, run_in_r

WARPBREAKS = dataset("warpbreaks")


def counts(theta, mean, size, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    return pd.DataFrame({"x": x, "y": rng.poisson(mean * np.exp(x / 2) * rng.gamma(theta, 1 / theta, size))})


@pytest.mark.parametrize(
    ("theta", "mean", "size"), [(0.02, 3, 400), (0.3, 1e4, 15), (1, 0.1, 500), (50, 30, 300), (3000, 1e4, 200)]
)
def test_no_other_parameters_have_a_greater_likelihood(theta, mean, size):
    data = counts(theta, mean, size)
    fit = glm_nb("y ~ x", data)

    def misfit(parameters):
        mu, shape = np.exp(parameters[0] + parameters[1] * data["x"]), np.exp(parameters[2])
        return -stats.nbinom.logpmf(data["y"], shape, shape / (shape + mu)).sum()

    found = [*fit.coef(), np.log(fit.theta)]
    assert -misfit(found) == pytest.approx(fit.log_lik(), abs=1e-7)
    assert optimize.minimize(misfit, found, method="Nelder-Mead").fun > -fit.log_lik() - 1e-7


def test_counts_without_overdispersion_give_the_poisson_fit():
    data = counts(1, 1, 60).assign(y=np.random.default_rng(1).binomial(10, 0.5, 60))
    with pytest.warns(LmpyWarning, match='iteration limit reached.*family="poisson"'):
        fit = glm_nb("y ~ x", data)
    poisson = glm("y ~ x", data, family="poisson", epsilon=1e-14)
    assert fit.theta == np.inf
    np.testing.assert_allclose(fit.summary().coefficients, poisson.summary().coefficients, rtol=1e-6)
    assert fit.log_lik() == pytest.approx(poisson.log_lik())
    assert "Theta:  Inf" in str(fit.summary())


def test_diagnose_points_from_the_poisson_to_glm_nb():
    fit = glm("breaks ~ wool + tension", WARPBREAKS, family="poisson(sqrt)", subset="breaks > 10")
    remedy = diagnose(fit).to_frame().loc["Overdispersion", "remedy"]
    mended = eval(remedy, {"fit": fit, "glm_nb": glm_nb})
    assert str(mended) == str(glm_nb("breaks ~ wool + tension", WARPBREAKS, link="sqrt", subset="breaks > 10"))


def test_update_changes_the_link_and_restores_it():
    fit = glm_nb("breaks ~ wool + tension", WARPBREAKS)
    assert fit.update(link="sqrt").theta == glm_nb("breaks ~ wool + tension", WARPBREAKS, link="sqrt").theta
    assert str(fit.update(link="sqrt").update(link=None)) == str(fit)


def test_a_level_with_no_counts_is_named():
    data = WARPBREAKS.assign(breaks=WARPBREAKS["breaks"].where(WARPBREAKS["tension"] != "H", 0))
    with pytest.warns(LmpyWarning, match="separation by 'tension'"):
        fit = glm_nb("breaks ~ tension", data)
    assert fit.theta == pytest.approx(glm_nb("breaks ~ tension", data, subset="tension != 'H'").theta, rel=1e-5)


def test_a_table_shows_theta():
    assert "9.944" in str(regression_table(glm_nb("breaks ~ wool + tension", WARPBREAKS)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: glm_nb("I(-breaks) ~ wool", WARPBREAKS), "negative values not allowed"),
        (lambda fit: glm_nb("wool ~ breaks", WARPBREAKS), "is a factor"),
        (lambda fit: glm_nb("breaks ~ wool", WARPBREAKS, link="logit"), "'link' should be one of"),
        (lambda fit: glm_nb("breaks ~ wool", WARPBREAKS, family="poisson"), "unused argument 'family'"),
        (lambda fit: glm_nb(lm("breaks ~ wool", WARPBREAKS)), "a glm of counts"),
        (lambda fit: fit.update(family="poisson"), "no `family`"),
        (lambda fit: anova(fit, glm("breaks ~ 1", WARPBREAKS, family="poisson")), "not all objects are of class"),
        (lambda fit: anova(glm("breaks ~ 1", WARPBREAKS, family="poisson"), fit), "use lrtest"),
        (lambda fit: anova(fit, fit.update(subset="breaks > 12")), "same size of dataset"),
    ],
)
def test_refusals_name_their_cause(call, words):
    with pytest.raises(LmpyError, match=words):
        call(glm_nb("breaks ~ wool", WARPBREAKS))


@pytest.mark.usefixtures("rscript")
def test_r_fits_the_same_model():
    known = glm("breaks ~ wool", WARPBREAKS, family="negative.binomial(2.5, sqrt)")
    assert_matches_r(known.summary(), run_in_r(known), exact=True)
    fit = glm_nb("breaks ~ wool + tension", WARPBREAKS, link="sqrt")
    assert_matches_r(fit.summary(), run_in_r(fit))
    with pytest.raises(AssertionError):
        assert_matches_r(fit.update(subset="-1").summary(), run_in_r(fit))


STOPPED_EARLY = """
Call:
glm.nb(formula = y ~ x + g, data = d, init.theta = 0.4319193224,
    link = log)

Coefficients:
             Estimate Std. Error z value Pr(>|z|)
(Intercept)  1.672196   0.306379   5.458 4.82e-08 ***
x            0.564985   0.211938   2.666  0.00768 **
gb           0.004952   0.429599   0.012  0.99080
gc          -0.089505   0.449157  -0.199  0.84205
---
Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1

(Dispersion parameter for Negative Binomial(0.4319) family taken to be 1)

    Null deviance: 89.370  on 78  degrees of freedom
Residual deviance: 84.145  on 75  degrees of freedom
AIC: 425.57

Number of Fisher Scoring iterations: 1


              Theta:  0.4319
          Std. Err.:  0.0841

 2 x log-likelihood:  -415.5670
"""


def test_the_early_stop_of_r_is_allowed_for_but_another_model_is_not():
    """R's slope is 0.564985, where the maximum is at 0.5649844."""
    rng = np.random.default_rng(11)
    size = int(rng.integers(30, 400))
    d = pd.DataFrame({"x": rng.normal(size=size).round(3), "g": rng.choice(list("abc"), size)})
    theta = 10 ** rng.uniform(-0.5, 1)
    d["y"] = rng.poisson(np.exp(1.5 + 0.5 * d.x + 0.3 * (d.g == "b")) * rng.gamma(theta, 1 / theta, size))
    assert_matches_r(glm_nb("y ~ x + g", d).summary(), STOPPED_EARLY)
    d.loc[0, "y"] += 1
    with pytest.raises(AssertionError, match="Estimate"):
        assert_matches_r(glm_nb("y ~ x + g", d).summary(), STOPPED_EARLY)
