"""What is done with a glm or an rlm after the fit, and where its answer is not R's."""

import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special

from lmpy import LmpyError, LmpyWarning, anova, dataset, diagnose, glm, load, rlm, vcov_hc
from lmpy.cli import main
from lmpy.testing import assert_matches_r, run_in_r
from tests.cases import RECORDED

WARPBREAKS = dataset("warpbreaks")
NOISY_MEDIAN = """
Call: rlm(formula = y ~ 1, data = d)
Residuals:
      Min        1Q    Median        3Q       Max
-3.00e-01 -1.50e-01  1.11e-16  1.50e-01  3.00e-01

Coefficients:
            Value  Std. Error t value
(Intercept) 0.4000 0.0816     4.8990

Residual standard error: 0.2965 on 6 degrees of freedom
"""


def in_parts(frame, reads):
    def part(start):
        reads.append(start)
        return frame[start : start + 18]

    return dd.from_delayed([dask.delayed(part)(start) for start in (0, 18, 36, 54)], meta=frame[:0])


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("breaks ~ wool * tension", {"family": "quasipoisson", "offset": "log(breaks)/3"}),
        ("wool ~ breaks", {"family": "binomial(cauchit)", "epsilon": 1e-13}),
        ("cbind(breaks, 70 - breaks) ~ tension", {"family": "binomial", "subset": "breaks > 15"}),
        ("breaks ~ wool + tension", {"family": "Gamma", "weights": "as.numeric(breaks > 12)"}),
    ],
)
def test_dask_gives_the_same_summary_in_about_one_pass_an_iteration(formula, arguments):
    reads = []
    ours, theirs = (
        glm(formula, data, data_name="d", **arguments) for data in (in_parts(WARPBREAKS, reads), WARPBREAKS)
    )
    assert str(ours.summary()) == str(theirs.summary())
    assert ours.iter < reads.count(0) <= ours.iter + 5
    assert str(ours.anova()) == str(theirs.anova())
    np.testing.assert_allclose(ours.resid().compute(), theirs.resid(), atol=1e-10)


def test_dask_finds_separation_and_fits_an_rlm():
    parts = in_parts(WARPBREAKS, [])
    with pytest.warns(LmpyWarning, match="separation by 'tension'.* of tensionM, tensionH are"):
        glm("I(breaks > 45) ~ tension", parts, family="binomial")
    ours, theirs = (rlm("breaks ~ wool + tension", data, data_name="d") for data in (parts, WARPBREAKS))
    assert str(ours.summary()) == str(theirs.summary())


def flagged(fit):
    checks = diagnose(fit, alpha=0.01).to_frame()
    return list(checks.index[checks["flagged"]])


def test_diagnose_finds_each_fault_and_none_in_a_sound_model():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 400))
    data = pd.DataFrame({"x": x, "z": z, "twin": x + z / 50, "y": rng.poisson(np.exp(1 + x / 2))})
    data["spread"] = rng.poisson(np.exp(1 + x / 2) * rng.uniform(0.2, 1.8, 400))
    data["bent"], data["flag"] = rng.binomial(1, special.expit(x + x * x - 1)), rng.binomial(1, special.expit(x))
    assert flagged(glm("y ~ x + z", data, family="poisson")) == []
    assert flagged(glm("y ~ x + twin", data, family="poisson")) == ["Collinearity"]
    assert "Link" in flagged(glm("bent ~ x", data, family="binomial"))
    assert "Influential rows" in flagged(glm("I(y + 20 * (x == min(x))) ~ x", data, family="poisson"))
    with pytest.warns(LmpyWarning, match="separation"):
        assert flagged(glm("I(flag * (z < 1)) ~ x + I(z < 1)", data, family="binomial")) == ["Separation"]
    fit = glm("spread ~ x", data, family="poisson")
    finding = diagnose(fit).to_frame().loc["Overdispersion"]
    mended = fit.update(family="quasipoisson")
    assert finding["flagged"]
    assert 'fit.update(family="quasipoisson(log)")' in finding["detail"]
    assert finding["statistic"] == pytest.approx(mended.summary().dispersion, rel=1e-4)


def test_the_link_check_is_the_score_test_of_the_squared_predictor():
    fit = glm("breaks ~ wool + tension", WARPBREAKS, family="poisson", epsilon=1e-13)
    larger = fit.update(". ~ . + square", data=WARPBREAKS.assign(square=fit.linear_predictors**2))
    score = anova(fit, larger, test="Rao").to_frame()["Rao"].iloc[1]
    assert diagnose(fit).to_frame().loc["Link", "statistic"] == pytest.approx(score)


@pytest.mark.usefixtures("rscript")
def test_run_in_r_passes_the_family_and_the_controls(mtcars):
    fit = glm("mpg ~ wt", mtcars, family="Gamma(log)", start=[3, 0], epsilon=1e-3, maxit=9, offset="hp/1000")
    labelled = glm("wool ~ breaks + tension", WARPBREAKS, family='binomial(link = "probit")')
    robust = rlm("mpg ~ wt", mtcars, psi="hampel", weights="gear", maxit=30)
    assert_matches_r(fit.summary(), run_in_r(fit), exact=True)
    assert_matches_r(labelled.anova(), run_in_r(labelled, "anova"), exact=True)
    assert_matches_r(robust.summary(), run_in_r(robust), exact=True)


def test_the_command_takes_a_family(capsys):
    (case,) = (each for each in RECORDED if each["id"] == "glm-command")
    assert main(["am ~ wt", "mtcars", "--family", 'binomial(link = "probit")']) == 0
    assert capsys.readouterr().out == case["prints"]
    assert main(["carb ~ wt", "mtcars", "--family", "binomial"]) == 2
    assert "y values must be 0 <= y <= 1" in capsys.readouterr().err


def test_a_saved_glm_keeps_what_takes_refitting(mtcars, tmp_path):
    fit = glm("factor(am) ~ wt + hp + I(2 * hp)", mtcars, family="binomial", weights="carb")
    fit.save(tmp_path / "fit.json")
    loaded = load(tmp_path / "fit.json")
    assert (str(loaded.summary()), str(loaded.anova())) == (str(fit.summary()), str(fit.anova()))
    assert loaded.confint().equals(fit.confint())
    assert loaded.predict(mtcars, type="response").equals(fit.predict(mtcars, type="response"))
    for use in (lambda: loaded.confint(level=0.9), loaded.drop1, loaded.resid, lambda: loaded.anova(test="Rao")):
        with pytest.raises(LmpyError, match="rows"):
            use()


@pytest.mark.parametrize(
    ("formula", "family", "wt", "open_end"),
    [
        ("carb ~ wt", "poisson(sqrt)", -0.5, 0),
        ("mpg ~ wt", "Gamma", -0.3, np.inf),
        ("mpg ~ wt", "inverse.gaussian", 1.1, np.inf),
    ],
)
def test_an_interval_stops_where_the_link_does(mtcars, formula, family, wt, open_end):
    fit, new = glm(formula, mtcars, family=family), {"wt": [wt]}
    on_link = fit.predict(new, interval="confidence", level=1 - 1e-12).iloc[0]
    assert on_link["lwr"] < 0 < on_link["fit"]
    mean, lower, upper = fit.predict(new, type="response", interval="confidence", level=1 - 1e-12).iloc[0]
    assert lower < mean < upper
    assert open_end in (lower, upper)


def test_a_predictor_that_stands_for_no_mean_has_no_interval(mtcars):
    fit = glm("carb ~ wt", mtcars, family="poisson(sqrt)")
    assert fit.predict({"wt": [-9]}, type="response", interval="confidence")[["lwr", "upr"]].isna().all(axis=None)


def test_the_score_test_is_the_same_in_every_table(mtcars):
    """R's add1 loses it with an offset, and its drop1 without an intercept."""
    smaller = glm("carb ~ 0 + wt + offset(log(gear))", mtcars, family="poisson")
    larger = smaller.update(". ~ . + hp")
    mu, matrix = smaller.fitted().to_numpy(), larger.model_matrix().to_numpy()
    score = matrix.T @ (mtcars["carb"] - mu)
    expected = score @ np.linalg.solve(matrix.T * mu @ matrix, score)
    for table in (smaller.add1("~ . + hp", test="Rao"), larger.drop1(test="Rao")):
        assert table.to_frame().loc["hp", "Rao score"] == pytest.approx(expected, rel=1e-4)


def test_the_units_of_an_rlm_s_weights_change_nothing(mtcars):
    """In R they scale the robust covariances."""
    plain, weighted = rlm("mpg ~ wt", mtcars), rlm("mpg ~ wt", mtcars, weights=np.full(32, 4))
    np.testing.assert_allclose(vcov_hc(weighted), vcov_hc(plain))


def test_an_rlm_leaves_out_rows_of_weight_zero(mtcars):
    """R counts them as exact fits, which shrinks the scale."""
    weighted, chosen = (rlm("mpg ~ wt", mtcars, weights="carb - 1", subset=each) for each in (None, "carb > 1"))
    np.testing.assert_allclose(weighted.summary().coefficients, chosen.summary().coefficients)


def test_an_rlm_s_median_residual_may_be_r_s_rounding_noise():
    fit = rlm("y ~ 1", {"y": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}, data_name="d")
    assert_matches_r(fit.summary(), NOISY_MEDIAN)
    with pytest.raises(AssertionError, match="Median"):
        assert_matches_r(fit.summary(), re.sub(r"e-1\d", "e-09", NOISY_MEDIAN))
