"""A profile limit is where the least deviance has risen by the chi-squared quantile. scipy finds that deviance."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from lmpy import LmpyWarning, glm

#: Each row's deviance at a linear predictor, up to a constant.
DEVIANCES = {
    "binomial": lambda y, eta: 2 * (np.logaddexp(0, eta) - y * eta),
    "binomial(probit)": lambda y, eta: -2 * special.log_ndtr((2 * y - 1) * eta),
    "quasipoisson": lambda y, eta: 2 * (np.exp(eta) - y * eta),
    "Gamma(log)": lambda y, eta: 2 * (y * np.exp(-eta) + eta),
}


def rise_at(fit, family, name, value, offset=0):
    matrix, y, weights = fit.model_matrix().loc[:, fit.coef().notna()], fit.y.to_numpy(), fit.prior_weights.to_numpy()
    basis, held = np.linalg.qr(matrix.drop(columns=name))[0], np.asarray(value * matrix[name] + offset)
    start = basis.T @ (fit.linear_predictors - held)
    least = optimize.minimize(lambda at: weights @ DEVIANCES[family](y, held + basis @ at), start, jac="3-point").fun
    return (least - weights @ DEVIANCES[family](y, fit.linear_predictors)) / fit.summary().dispersion


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize(
    ("formula", "family", "arguments"),
    [
        ("am ~ wt + hp", "binomial", {}),
        ("vs ~ mpg + I(2 * mpg)", "binomial(probit)", {"weights": "carb - 1"}),
        ("carb ~ factor(cyl) + offset(log(wt))", "quasipoisson", {}),
        ("mpg ~ wt * am", "Gamma(log)", {"weights": "gear"}),
    ],
)
def test_limits_are_exact_roots(mtcars, formula, family, arguments, level):
    fit, offset = glm(formula, mtcars, family=family, **arguments), np.log(mtcars["wt"]) * ("offset" in formula)
    limits = fit.confint(level=level)
    assert limits.isna().any(axis=1).equals(fit.coef().isna())
    for name, (lower, upper) in limits.dropna().iterrows():
        assert lower < fit.coef()[name] < upper
        rises = [rise_at(fit, family, name, each, offset) for each in (lower, upper)]
        assert rises == pytest.approx([stats.chi2.ppf(level, 1)] * 2, rel=1e-6)


def test_a_level_with_no_events_has_one_finite_limit():
    data = {"g": [*"aaaaaabbbbb"], "y": [1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0]}
    with pytest.warns(LmpyWarning, match="separation"):
        fit = glm("y ~ g", data, family="binomial")
    lower, upper = fit.confint("gb").iloc[0]
    assert lower == -np.inf
    assert rise_at(fit, "binomial", "gb", upper) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-6)


def test_gaussian_limits_are_wald_s(mtcars):
    fit = glm("mpg ~ wt + hp", mtcars)
    np.testing.assert_allclose(fit.confint(), fit.confint(method="wald"), rtol=1e-9)


def test_complete_separation_has_limits_on_its_near_side():
    rng, finite = np.random.default_rng(0), 0
    for x, z in rng.normal(size=(12, 2, 10)):
        with pytest.warns(LmpyWarning):
            fit = glm("I(x + z > 0) ~ x + z", {"x": x, "z": z}, family="binomial")
        limits = fit.confint()
        assert limits.notna().all(axis=None)
        for (name, _), limit in limits[np.isfinite(limits)].stack().dropna().items():
            assert rise_at(fit, "binomial", name, limit) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
            finite += 1
    assert finite > 12
