"""What the results of choosing and mending a model have in common, and their edges."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from lmpy import (
    LmpyError,
    LmpyWarning,
    anova,
    boxcox,
    compare_fits,
    cross_validate,
    dataset,
    delta_method,
    glm,
    lm,
    lm_ridge,
    pcr,
    regsubsets,
    rlm,
    vcov_cl,
    vcov_hc,
    waldtest,
)  # fmt: skip
from lmpy.testing import assert_matches_r

FORMULA = "mpg ~ wt + `$h_p^$`"
RESULTS = {
    "subsets": lambda data: regsubsets(FORMULA, data).summary(),
    "boxcox": lambda data: boxcox(lm(FORMULA, data)),
    "ridge": lambda data: lm_ridge(FORMULA, data, lambdas=[0, 1, 10]),
    "pcr": lambda data: pcr(FORMULA, data, ncomp=1),
    "explained": lambda data: pcr(FORMULA, data, ncomp=1).explained_variance(),
    "held out": lambda data: cross_validate(lm(FORMULA, data)),
    "path": lambda data: cross_validate(lm_ridge(FORMULA, data, lambdas=[0, 1, 10])),
    "delta": lambda data: delta_method(lm(FORMULA, data), "wt / `$h_p^$`"),
    "comparison": lambda data: compare_fits([lm(FORMULA, data), lm("mpg ~ wt", data)]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_exports_draws_and_pickles(mtcars, name):
    result = RESULTS[name](mtcars.rename(columns={"hp": "$h_p^$"}).assign(unused="a secret"))
    saved = pickle.dumps(result)
    assert b"secret" not in saved
    assert str(pickle.loads(saved)) == str(result)
    assert len(result.to_frame()) and len(result.tidy())
    assert "<table" in result.to_html() and "|" in result.to_markdown() and "tabular" in result.to_latex()
    assert_matches_r(result, str(result))
    figure, axes = pyplot.subplots()
    assert result.plot(ax=axes) is figure and axes.has_data()
    figure.canvas.draw()


@pytest.mark.parametrize("spread", [1e-4, 1, 8])
def test_boxcox_agrees_with_a_fit_for_each_power(spread):
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=200), rng.integers(0, 3, 200)
    y = np.exp(spread * (x + rng.normal(size=200)) / 2)
    data, powers = pd.DataFrame({"x": x, "y": np.where(w, y, -1), "w": w}), [-3, -0.3, 1e-9, 0.7, 2]
    logs = np.log(y) - np.log(y[w > 0]).mean()
    fits = [lm("z ~ x", data.assign(z=np.expm1(power * logs) / power), weights="w") for power in powers]
    for rows in (data, dd.from_pandas(data, 3)):
        found = boxcox(lm("y ~ x", rows, weights="w"), powers)
        np.testing.assert_allclose(found.log_lik, [-fit.nobs() / 2 * np.log(fit.deviance()) for fit in fits], rtol=1e-8)


def test_boxcox_says_when_its_interval_is_open():
    fit = lm("y ~ 1", {"y": [1.0, 2, 2.1]})
    with pytest.warns(LmpyWarning, match="give wider `lambdas`"):
        assert boxcox(fit).confint(0.9999).isna().any()


def test_ridge_on_dask_and_from_a_fit():
    air = dataset("airquality")
    here, there = (lm_ridge("Ozone ~ .", data, lambdas=[0, 5]) for data in (air, dd.from_pandas(air, 3)))
    pd.testing.assert_frame_equal(there.predict().compute(), here.predict())
    pd.testing.assert_frame_equal(here.predict(dd.from_pandas(air, 2)).compute(), here.predict(air))
    fit = lm("Ozone ~ .", air, subset="Day > 9")
    pd.testing.assert_series_equal(lm_ridge(fit).coef(), fit.coef())


@pytest.mark.parametrize("scale", [False, True])
def test_pcr_on_dask(scale):
    air = dataset("airquality")
    lazy, formula = dd.from_pandas(air, 3), "Ozone ~ Solar.R + Wind + I(2 * Wind) + factor(Month)"
    here, there = (pcr(formula, data, ncomp=3, scale=scale, na_action="exclude") for data in (air, lazy))
    np.testing.assert_allclose(there.coef(), here.coef())
    np.testing.assert_allclose(there.pca.sdev, here.pca.sdev, atol=1e-9)
    np.testing.assert_allclose(there.resid().compute(), here.resid())
    np.testing.assert_allclose(there.predict(lazy, se_fit=True).compute(), here.predict(air, se_fit=True))
    assert there.summary().sigma == pytest.approx(here.summary().sigma)
    with pytest.raises(LmpyError, match=r"constant.*Day"):
        pcr("Ozone ~ Wind + I(0 * Day + 0.1)", lazy, ncomp=1, scale=True)


def test_ridge_refuses_intervals(mtcars):
    with pytest.raises(LmpyError, match="`interval` is not defined for a ridge path"):
        lm_ridge("mpg ~ wt + hp", mtcars).predict(mtcars, interval="confidence")


def test_pcr_keeps_excluded_rows_and_updates():
    air = dataset("airquality")
    fit = pcr("Ozone ~ Wind + Temp", air, ncomp=2, na_action="exclude").update(". ~ . - Temp + Day")
    pd.testing.assert_series_equal(fit.resid(), lm("Ozone ~ Wind + Day", air, na_action="exclude").resid())


def test_clustered_hc3_is_the_jackknife(mtcars):
    fit = lm("mpg ~ wt + hp", mtcars)
    moves = np.array([fit.update(subset=f"carb != {each}").coef() - fit.coef() for each in set(mtcars["carb"])])
    np.testing.assert_allclose(vcov_cl(fit, "~ carb", type="HC3"), moves.T @ moves)


def test_clustered_hc2_with_a_dummy_for_each_cluster_is_that_of_the_demeaned_data(mtcars):
    within = mtcars[["mpg", "wt"]] - mtcars.groupby("carb")[["mpg", "wt"]].transform("mean")
    expected = vcov_cl(lm("mpg ~ wt - 1", within), mtcars["carb"], type="HC2").iloc[0, 0]
    assert vcov_cl(lm("mpg ~ wt + factor(carb)", mtcars), "~ carb", type="HC2").loc["wt", "wt"] == pytest.approx(
        expected
    )


def test_a_weighted_rlm_has_the_covariances_of_its_whitened_rows(mtcars):
    root = np.sqrt(mtcars["qsec"])
    white = rlm("mpg ~ one + wt - 1", mtcars[["mpg", "wt"]].assign(one=1).mul(root, axis=0))
    np.testing.assert_allclose(vcov_hc(rlm("mpg ~ wt", mtcars, weights="qsec")), vcov_hc(white), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit, data: boxcox(fit.update(offset="qsec")), "offset"),
        (lambda fit, data: boxcox(fit, [1e4]), "overflow"),
        (lambda fit, data: boxcox(fit, "a"), "finite number"),
        (lambda fit, data: boxcox(lm("I(am + 1) ~ am", data)), "fitted exactly"),
        (lambda fit, data: boxcox(glm("am ~ wt", data, family="binomial")), "not defined for a glm"),
        (lambda fit, data: lm_ridge("mpg ~ wt + I(0 * hp + 3)", data), "constant/zero column"),
        (lambda fit, data: lm_ridge(fit, lambdas=-1), "zero or more"),
        (lambda fit, data: lm_ridge(fit).predict(se_fit=True), "`se_fit` is not defined for a ridge path"),
        (lambda fit, data: pickle.loads(pickle.dumps(cross_validate(fit))).plot(), "needs the rows"),
        (lambda fit, data: lm_ridge(fit).confint(), "not defined for a ridge path"),
        (lambda fit, data: waldtest(fit, "wt", "hp", vcov=vcov_hc(fit)), "needs to be a function"),
        (lambda fit, data: waldtest(fit, fit.update(". ~ wt", subset="cyl > 4")), "same size"),
        (lambda fit, data: waldtest(fit, rlm("mpg ~ wt", data)), "their kind"),
        (lambda fit, data: waldtest(fit, vcov=vcov_cl(fit, "~ am")), "singular"),
        (lambda fit, data: waldtest(fit, 3), "from 1 to 2"),
        (lambda fit, data: anova(fit, vcov=vcov_hc), "type=2"),
        (lambda fit, data: delta_method(fit, "wtt / hp"), "Did you mean 'wt'"),
        (lambda fit, data: delta_method(fit, "max(wt, hp)"), "one number"),
        (lambda fit, data: delta_method(fit, "__import__('os')"), "."),
        (lambda fit, data: delta_method(fit.update("~ . + I(wt^2)"), "wt / I(wt^2)"), "backticks"),
        (lambda fit, data: compare_fits([fit, fit.update(subset="cyl > 4")]), "same size"),
        (lambda fit, data: compare_fits([fit, fit.update("log(.) ~ .")]), "response differs"),
        (lambda fit, data: compare_fits([fit, rlm(fit)]), "not defined for an rlm"),
        (lambda fit, data: vcov_cl(fit.update("~ . + factor(cyl)"), "~ cyl", type="HC3"), "dummy of its own"),
        (lambda fit, data: vcov_cl(rlm(fit), "~ cyl", type="HC2"), "not an rlm"),
    ],
)
def test_refusals(mtcars, call, words):
    with pytest.raises(LmpyError, match=words):
        call(lm("mpg ~ wt + hp", mtcars), mtcars)
