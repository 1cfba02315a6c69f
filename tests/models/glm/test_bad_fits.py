"""A bad fit never passes as good. The numbers and the words that are R's were seen in R 4.5.3."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from lmpy import LmpyError, LmpyWarning, dataset, glm, rlm


def with_warnings(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = glm(*arguments, **options)
    assert {each.category for each in caught} <= {LmpyWarning}
    return fit, "\n".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("response", "family", "words"),
    [
        ("carb", "binomial", r"y values must be 0 <= y <= 1: 'carb' is 4 in row 'Mazda RX4'.*cbind"),
        ("I(am - 1)", "quasibinomial", "y values must be 0 <= y <= 1.* -1 in row 'Hornet 4 Drive'"),
        ("cbind(carb, 4 - carb)", "binomial", "negative count in row 'Ferrari Dino'"),
        ("cbind(am, vs, carb)", "binomial", "2 column matrix.*has 3 columns"),
        ("cbind(am, vs)", "poisson", "takes one response"),
        ("I(carb - 2)", "poisson", "negative values not allowed for the 'Poisson' family.*Datsun 710"),
        ("I(carb - 2)", "quasipoisson", "negative values not allowed for the 'quasiPoisson' family"),
        ("am", "Gamma", "non-positive values not allowed for the 'Gamma' family"),
        ("am", "inverse.gaussian", "positive values only are allowed for the 'inverse.gaussian' family"),
        ("am", "gaussian(log)", "cannot find valid starting values: please specify some"),
        ("factor(am)", "poisson", "is a factor; the poisson family needs numbers"),
        ("I(1 / am)", "poisson", "NA/NaN/Inf in 'y'"),
        ("cbind(0 * am, 0 * vs)", "binomial", "no row has any successes or failures"),
    ],
)
def test_an_impossible_response_is_refused(mtcars, response, family, words):
    with pytest.raises(LmpyError, match=words):
        glm(f"{response} ~ wt", mtcars, family=family)


def test_more_than_two_labels_are_refused_with_what_r_would_fit():
    iris = dataset("iris")
    with pytest.raises(LmpyError, match=r'has 3: setosa, versicolor, virginica.*I\(Species != "setosa"\)'):
        glm("Species ~ Sepal.Width", iris, family="binomial")
    advised = glm('I(Species != "setosa") ~ Sepal.Width', iris, family="binomial")
    assert advised.y.tolist() == [0] * 50 + [1] * 100
    # Only the labels of the rows used count, and the later one is success.
    two = glm("Species ~ Sepal.Width", iris, family="binomial", subset='Species != "setosa"')
    assert two.y.tolist() == [0] * 50 + [1] * 50
    with pytest.raises(LmpyError, match="is always 'setosa'"):
        glm("Species ~ Sepal.Width", iris, family="binomial", subset="1:50")


def test_too_few_iterations_are_told_and_give_no_profile(mtcars):
    fit, said = with_warnings("am ~ wt", mtcars, family="binomial", maxit=2)
    assert said.startswith("glm.fit: algorithm did not converge")
    assert (fit.converged, fit.iter) == (False, 2)
    with pytest.warns(LmpyWarning, match="has not converged"):
        assert fit.confint().isna().all(axis=None)
    with pytest.warns(LmpyWarning, match="'rlm' failed to converge in 1 steps"):
        assert not rlm("mpg ~ wt", mtcars, maxit=1).converged


def test_complete_separation_has_r_s_warning_too():
    _, said = with_warnings("y ~ x", {"x": range(10), "y": [0] * 5 + [1] * 5}, family="binomial")
    assert "glm.fit: fitted probabilities numerically 0 or 1 occurred" in said
    assert "separation by 'x'" in said


def test_a_fitted_one_is_not_separation():
    data = {"x": [1, 2, 3, 4, 5, 6, 500], "y": [0, 0, 1, 0, 1, 1, 1]}
    assert with_warnings("y ~ x", data, family="binomial")[1] == (
        "glm.fit: fitted probabilities numerically 0 or 1 occurred"
    )


@pytest.mark.parametrize("rows", [60, 60_000])
@pytest.mark.parametrize("family", ["binomial", "binomial(probit)", "binomial(cloglog)", "quasibinomial", "poisson"])
def test_a_level_with_no_events_is_named_and_one_event_is_enough(family, rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": np.resize(["a", "b"], rows), "y": rng.integers(0, 2, rows)})
    data.loc[:4, ["g", "y"]] = "rare", 0
    _, said = with_warnings("y ~ x + g", data, family=family)
    assert said.startswith("separation by 'g':")
    assert "the estimates of grare are infinite" in said
    data.loc[0, "y"] = 1
    assert with_warnings("y ~ x + g", data, family=family)[1] == ""


def is_separated(matrix, y, counts):
    """Albert and Anderson's definition, as a linear program."""
    basis = np.linalg.qr(matrix)[0]
    free, fixed = (basis[y == 0], basis[y > 0]) if counts else (basis * (1 - 2 * y)[:, None], basis[:0])
    return optimize.linprog(free.sum(0), free, np.zeros(len(free)), fixed, np.zeros(len(fixed)), (-1, 1)).fun < -1e-5


def test_separation_is_told_exactly_when_it_exists():
    rng, found = np.random.default_rng(0), []
    for _ in range(120):
        rows, family = rng.choice([12, 30, 100]), rng.choice(["binomial", "binomial(probit)", "poisson"])
        data = {"x": 100 * rng.normal(size=rows), "k": rng.integers(0, 4, rows), "g": np.resize(["a", "b", "c"], rows)}
        eta = rng.choice([0.3, 1, 4]) * (data["x"] / 100 + data["k"] - 2) - 2 * (data["g"] == "c")
        y = rng.poisson(np.exp(np.minimum(eta, 2))) if family == "poisson" else rng.binomial(1, special.expit(eta))
        formula = f"y ~ {rng.choice(['k', 'x + k', 'g + x', 'g * x', 'factor(k) + g'])}"
        fit, said = with_warnings(formula, data | {"y": y}, family=str(family))
        matrix = fit.model_matrix().loc[:, fit.coef().notna()].to_numpy()
        found.append(("separation" in said, is_separated(matrix, y, family == "poisson")))
    assert set(found) == {(True, True), (False, False)}


def test_a_step_out_of_range_is_halved(mtcars):
    fit, said = with_warnings("mpg ~ wt", mtcars, family="Gamma", start=[0.2, 0])
    assert said == "step size truncated due to divergence"
    assert (fit.iter, fit.boundary) == (7, False)
    np.testing.assert_allclose(fit.coef(), [0.008049142446, 0.014046428586], rtol=1e-9)


def test_a_fit_that_ends_on_the_edge_of_the_range_says_so(mtcars):
    fit, said = with_warnings("am ~ wt", mtcars, family="binomial(log)", start=[-0.1, -0.3])
    assert "step size truncated: out of bounds" in said
    assert "glm.fit: algorithm stopped at boundary value" in said
    assert fit.boundary
    assert 0.999 < fit.fitted().max() < 1


@pytest.mark.parametrize("family", ["binomial", "binomial(cloglog)"])
def test_large_weights_do_not_send_a_fit_or_its_refits_astray(mtcars, family):
    """R's iterations begin so near 0 and 1 that they overshoot, and "converge" at estimates of 1e15."""
    plain = glm("vs ~ wt + mpg", mtcars, family=family)
    heavy, said = with_warnings("vs ~ wt + mpg", mtcars, family=family, weights="rep(1000, 32)")
    assert said.startswith("the iterations ran off")
    np.testing.assert_allclose(heavy.coef(), plain.coef(), rtol=1e-3)
    np.testing.assert_allclose(heavy.drop1().to_frame()["Deviance"], 1000 * plain.drop1().to_frame()["Deviance"], 1e-6)


def test_the_start_that_an_error_suggests_works(mtcars):
    with pytest.raises(LmpyError, match=r"no valid set of coefficients.* start=\[-0.901\] \+ \[0\] \* 1"):
        glm("am ~ wt", mtcars, family="binomial(log)")
    assert with_warnings("am ~ wt", mtcars, family="binomial(log)", start=[-0.901, 0])[0].deviance() < 30


def test_a_model_of_no_coefficients_needs_no_start(mtcars):
    assert glm("am ~ 0", mtcars, family="gaussian(log)").deviance() == (mtcars["am"] == 0).sum()
    with pytest.raises(LmpyError, match="invalid fitted means in empty model"):
        glm("am ~ 0 + offset(wt)", mtcars, family="binomial(log)")


@pytest.mark.parametrize(("response", "family"), [("I(mpg > 0)", "binomial"), ("I(0 * mpg)", "poisson")])
def test_a_response_that_never_leaves_its_bound_has_no_null_deviance(mtcars, response, family):
    fit, said = with_warnings(f"{response} ~ wt", mtcars, family=family)
    assert fit.null_deviance == 0
    assert "separation" in said


def test_a_small_epsilon_still_finds_aliased_columns(mtcars):
    fit = glm("mpg ~ wt + I(3 * wt) + hp + I(hp + wt)", mtcars, epsilon=1e-14)
    assert fit.coef().isna().tolist() == [False, False, True, False, True]


def test_counts_that_are_not_whole_are_told(mtcars):
    assert "non-integer #successes in a binomial glm!" in with_warnings("I(mpg/40) ~ wt", mtcars, family="binomial")[1]
    fit, said = with_warnings("mpg ~ wt", mtcars, family="poisson")
    assert "non-integer x" in said
    assert fit.aic() == np.inf


def test_any_family_gives_a_fit_or_an_lmpy_error(mtcars):
    rng, fitted = np.random.default_rng(0), 0
    families = ["gaussian", "binomial", "quasipoisson", "Gamma", "inverse.gaussian", "quasi"]
    links = ["log", "logit", "cauchit", "sqrt", "inverse", "1/mu^2", "identity", "NULL", "power(2)", "a = 1", "y ~ x"]
    for _ in range(600):
        shape = rng.choice(["{0}", "{0}({1})", '{0}("{1}")', "{0}(link = {1})", "{0}({1}, {1})", "{1}"])
        text = shape.format(rng.choice(families), rng.choice(links))
        if rng.random() < 0.3:
            at = rng.integers(len(text))
            text = text[:at] + "()[],=`'\"\\#\n\0é"[rng.integers(14)] + text[at + rng.integers(3) :]
        formula = f"{rng.choice(['am', 'mpg', 'I(wt - 3)'])} ~ {rng.choice(['wt', '0', 'offset(wt)'])}"
        with contextlib.suppress(LmpyError):
            fitted += "Null deviance" in str(with_warnings(formula, mtcars, family=text)[0].summary())
    assert fitted > 30


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("gamma", "Did you mean 'Gamma'"),
        ("binomial(logti)", "link not recognised. Did you mean 'logit'"),
        ("negative.binomial()", "'theta' must be specified.*glm_nb"),
        ("negative.binomial(-1)", "'theta' must be a positive number"),
        ("poisson(theta = 2)", "not recognized"),
        ('quasi(link = "log", variance = "mu")', "not supported"),
        (np.log, "R code in a string"),
    ],
)
def test_a_family_that_is_not_there(mtcars, family, words):
    with pytest.raises(LmpyError, match=words):
        glm("carb ~ wt", mtcars, family=family)


@pytest.mark.parametrize(
    ("formula", "arguments", "words"),
    [
        ("mpg ~ wt + I(2 * wt)", {}, r"singular fits are not implemented in 'rlm'.*I\(2 \* wt\)"),
        ("cbind(mpg, hp) ~ wt", {}, "one response"),
        ("mpg ~ wt", {"subset": "2:3"}, "more rows than coefficients"),
        ("mpg ~ wt", {"psi": np.ones(2)}, "'psi' should be one of"),
    ],
)
def test_what_rlm_cannot_fit(mtcars, formula, arguments, words):
    with pytest.raises(LmpyError, match=words):
        rlm(formula, mtcars, **arguments)
