"""diagnose, the remedies, and principal components."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from lmpy import LmpyError, dataset, diagnose, fwls, lm, pcr, prcomp, vcov_cl, vif

TESTS = ["Normality", "Equal variance", "Autocorrelation", "Linearity", "Influential rows"]


def simulated_flags(rng, fault=None, n=200):
    x, z, error = rng.normal(size=(3, n))
    if fault == "Normality":
        error = rng.exponential(size=n)
    elif fault == "Equal variance":
        error *= np.exp(x / 2)
    elif fault == "Autocorrelation":
        error = signal.lfilter([1], [1, -0.5], error)
    elif fault == "Linearity":
        error += x**2 / 2
    elif fault == "Collinearity":
        z = x + z / 10
    elif fault == "Influential rows":
        x[0], error[0] = 5, -12
    return diagnose(lm("y ~ x + z", {"y": 2 * x + z / 2 + error, "x": x, "z": z})).to_frame()["flagged"]


@pytest.mark.parametrize("fault", [*TESTS, "Collinearity"])
def test_diagnose_finds_each_planted_fault(fault):
    rng = np.random.default_rng(1)
    assert sum(simulated_flags(rng, fault)[fault] for _ in range(20)) >= 19


def test_diagnose_flags_clean_data_at_the_stated_level():
    rng, runs = np.random.default_rng(2), 400
    flags = sum(simulated_flags(rng).astype(int) for _ in range(runs))
    least, most = stats.binom.interval(0.999, runs, 0.05)
    assert flags[TESTS].between(least, most).all(), flags
    assert flags["Collinearity"] == 0


def test_diagnose_replaces_or_marks_what_does_not_apply(mtcars):
    rng = np.random.default_rng(3)
    large = diagnose(lm("y ~ x", {"y": rng.normal(size=6000), "x": rng.normal(size=6000)})).to_frame()
    assert (large.loc["Normality", "test"], large.loc["Collinearity", "reading"]) == ("Jarque-Bera", "not checked")
    for formula in (
        "mpg ~ 1",
        "mpg ~ 0",
        "mpg ~ factor(am)",
        "mpg ~ wt + I(2 * wt)",
        "I(2 * wt) ~ wt",
        "mpg ~ rownames(mtcars)",
    ):
        assert "does not prove" in str(diagnose(lm(formula, mtcars)))


def test_cluster_labels_follow_the_dropped_rows():
    airquality = dataset("airquality")
    fit, months = lm("Ozone ~ Wind", airquality, subset="Day > 3"), airquality["Month"]
    expected = vcov_cl(lm("Ozone ~ Wind", airquality.query("Day > 3").dropna(subset="Ozone")), "~ Month")
    for cluster in (
        "~ Month",
        "Month",
        months[::-1],
        months.astype(str).to_numpy(),
        months[fit.resid().index].to_numpy(),
    ):
        pd.testing.assert_frame_equal(vcov_cl(fit, cluster), expected)
    with pytest.raises(LmpyError, match=r"'Solar\.R' is NA in row loc\[5\]"):
        vcov_cl(fit, "~ Solar.R")


def test_a_zero_residual_gives_no_extreme_weight():
    weights = fwls("mpg ~ wt + factor(carb)", dataset("mtcars")).weights  # Two levels have one row each.
    assert weights.max() / weights.min() < 100


def test_fwls_keeps_subset_and_missing_rows():
    fit = fwls("Ozone ~ Wind", dataset("airquality"), subset="Month > 5", na_action="exclude")
    complete = fwls("Ozone ~ Wind", dataset("airquality").query("Month > 5").dropna(subset="Ozone"))
    pd.testing.assert_series_equal(fit.coef(), complete.coef())
    assert len(fit.resid()) == 122


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"k": 0.1}, "constant/zero column.*'k'"),
        ({"k": "a"}, "must be numeric, and 'k'"),
        ({"k": np.nan}, "missing values.*'k'"),
    ],
)
def test_prcomp_refuses_by_name(mtcars, change, words):
    with pytest.raises(LmpyError, match=words):
        prcomp(mtcars.assign(**change), scale=True)


def test_pcr_on_exactly_collinear_predictors(mtcars):
    formula, plain = "mpg ~ wt + hp + I(wt + hp)", lm("mpg ~ wt + hp", mtcars)
    fit = pcr(formula, mtcars, variance=1, scale=True)
    assert fit.ncomp == 2
    pd.testing.assert_frame_equal(
        fit.predict(mtcars, interval="prediction"), plain.predict(mtcars, interval="prediction")
    )
    np.testing.assert_allclose(lm(formula, mtcars).model_matrix() @ fit.coef(), plain.fitted())
    with pytest.raises(LmpyError, match="only 2 directions"):
        pcr(formula, mtcars, ncomp=3)


def test_the_df_of_a_generalised_vif_are_whole_numbers(mtcars):
    assert str(vif(lm("mpg ~ wt + factor(cyl)", mtcars))["Df"].tolist()) == "[1, 2]"
