"""diagnose's advice runs as it stands, and the tests behind it agree with other software."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lmpy import dataset, diagnose, lm, shapiro_test
from tests.cases import PUBLIC


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    x, z, error = rng.normal(size=(3, 200))
    columns = {"x": x, "my z": z + 5, "twin": x + error / 99, "e": rng.normal(size=200), "t": rng.standard_t(2, 200)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("formula", "check", "remedy"),
    [
        ("I(3 * x + `my z`^2 + e) ~ x + `my z`", "Linearity", 'model.update("~ . + I(`my z`^2)")'),
        ("I(x^3 + e) ~ poly(x, 2)", "Linearity", 'model.update("~ . + I(x^3)")'),
        ("I(x^3 + e) ~ x + I(x^2)", "Linearity", 'model.update("~ . + I(x^3)")'),
        ("exp(x / 9 + e) ~ x", "Normality", "boxcox(model)"),
        ("I(exp(e) - 3) ~ x", "Normality", "model.plot(which=2)"),
        ("I(x + t) ~ x", "Influential rows", "rlm(model)"),
        ("e ~ x + twin", "Collinearity", "lm_ridge(model, lambdas=[0, 0.01, 0.1, 1, 10])"),
        ("t ~ x + I(2 * x)", "Collinearity", "model.alias()"),
    ],
)
def test_the_remedy_suits_the_fault(data, formula, check, remedy):
    model = lm(formula, data)
    assert diagnose(model).to_frame().loc[check, ["flagged", "remedy"]].tolist() == [True, remedy]


@pytest.mark.parametrize("arguments", [{}, {"weights": "Day", "subset": "Month > 5"}, {"offset": "Day"}])
@pytest.mark.parametrize(
    "formula", ["Ozone ~ Wind + Temp + Solar.R", "log(Ozone) ~ Wind * factor(Month) + I(2 * Wind)"]
)
def test_every_remedy_runs(formula, arguments):
    fit = lm(formula, dataset("airquality"), **arguments)
    for remedy in diagnose(fit).to_frame()["remedy"]:
        assert eval(remedy, PUBLIC | {"fit": fit}) is not None


@pytest.mark.parametrize("size", [3, 4, 5, 6, 11, 12, 50, 5000])
def test_shapiro_wilk_agrees_with_scipy(size):
    x = np.random.default_rng(size).standard_t(9, size)
    ours, theirs = shapiro_test(x), stats.shapiro(x)
    np.testing.assert_allclose([ours.statistic, ours.p_value], theirs, rtol=1e-5)
