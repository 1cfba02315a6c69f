"""Prediction, influence and comparison, where lmpy goes beyond R's recorded answers or departs from them."""

import numpy as np
import pandas as pd
import pytest

from lmpy import (
    LmpyError,
    LmpyWarning,
    anova,
    aov,
    bptest,
    coeftest,
    dataset,
    glm,
    linear_hypothesis,
    lm,
    lrtest,
    newey_west,
    p_adjust,
    tukey_hsd,
    vcov_cl,
    vcov_hc,
    vif,
    waldtest,
)
from lmpy.fitting import problem
from tests.cases import load


@pytest.mark.parametrize(
    "terms",
    [
        "I(wt - mean(wt))",
        "cut(hp, 3)",
        "as.numeric(factor(cyl))",
        "factor(am, labels = c('a', 'm'))",
        "log(scale(hp) + 9)",
        "mtcars$wt",
    ],
)
def test_one_new_row_is_predicted_with_what_the_fit_learned(mtcars, terms):
    fit = lm(f"mpg ~ {terms}", mtcars)
    pd.testing.assert_series_equal(fit.predict(mtcars[4:5]), fit.fitted()[4:5])


def test_levels_match_by_label():
    iris = dataset("iris")
    fit = lm("Sepal.Length ~ Species", iris)
    means = iris.groupby("Species", observed=True)["Sepal.Length"].mean()
    for species in (
        ["virginica", None, "setosa"],
        pd.Categorical(["virginica", None, "setosa"], ["x", "virginica", "setosa"]),
    ):
        np.testing.assert_allclose(fit.predict({"Species": species}), [means["virginica"], np.nan, means["setosa"]])


@pytest.mark.parametrize(
    ("newdata", "words"),
    [
        ({"wt": [1.0]}, "object 'cyl' not found in newdata"),
        ({"wt": ["1"], "cyl": [4]}, 'variable \'wt\' was fitted with type "numeric" but type "character"'),
        ({"wt": [1.0], "cyl": [5]}, r"factor factor\(cyl\) has new level 5"),
    ],
)
def test_bad_new_data_is_refused_by_name(mtcars, newdata, words):
    with pytest.raises(LmpyError, match=words):
        lm("mpg ~ wt + factor(cyl)", mtcars).predict(newdata)


def test_rows_never_come_from_the_fits_own_arrays(mtcars):
    for fit in (
        lm("mpg ~ z", mtcars, env={"z": mtcars["hp"]}),
        lm("mpg ~ I(1:32)", mtcars),
        lm("mpg ~ wt", mtcars, offset=mtcars["am"]),
    ):
        with pytest.raises(LmpyError):
            fit.predict(mtcars)


def test_a_row_that_cannot_be_estimated_is_nan(mtcars):
    fit = lm("mpg ~ factor(cyl) * factor(gear)", mtcars)
    new = pd.DataFrame({"cyl": [8, 8], "gear": [3, 4]})
    with pytest.warns(LmpyWarning, match="non-estimable"):
        np.testing.assert_allclose(fit.predict(new), [mtcars.query("cyl == 8 and gear == 3")["mpg"].mean(), np.nan])
    coefficients = fit.coef()
    simple = coefficients[["(Intercept)", "factor(cyl)8", "factor(gear)4"]].sum()
    assert fit.predict(new, rankdeficient="simple")[1] == pytest.approx(simple)


def test_influence_equals_leaving_each_row_out():
    data = dataset("airquality").head(20).assign(w=np.arange(20) % 4)
    arguments = {"weights": "w", "offset": "Temp / 9", "na_action": "exclude"}
    fit = lm("Ozone ~ Wind + I(2 * Wind) + Day", data, **arguments)
    changes, distances = fit.dfbeta(), fit.cooks_distance()
    assert list(distances.index) == list(data.index[(data["w"] > 0) | data["Ozone"].isna()])
    assert distances.isna().equals(data["Ozone"].isna()[distances.index])
    for row in distances.dropna().index:
        change = fit.coef(complete=False) - fit.update(data=data.drop(row)).coef(complete=False)
        np.testing.assert_allclose(changes.loc[row], change, rtol=1e-8)
        assert distances[row] == pytest.approx(change @ np.linalg.solve(fit.vcov(complete=False), change) / fit.rank)


def test_update_changes_and_removes_arguments(mtcars):
    fit = lm("mpg ~ wt", mtcars, weights="hp", subset="cyl > 4")
    assert str(fit.update(weights=None, tol=1e-9)) == str(lm("mpg ~ wt", mtcars, subset="cyl > 4", tol=1e-9))
    with pytest.raises(LmpyError, match="Did you mean 'weights'"):
        fit.update(weight="hp")


@pytest.mark.parametrize(
    "use", [lambda fit: fit.cooks_distance(), lambda fit: fit.plot(), vif, lambda fit: fit.predict(se_fit=True)]
)
def test_several_responses_get_a_clear_refusal(mtcars, use):
    with pytest.raises(LmpyError, match="several responses"):
        use(lm("cbind(mpg, hp) ~ wt + qsec", mtcars))


@pytest.mark.parametrize("compare", [anova, lrtest])
def test_fits_on_other_rows_or_responses_are_not_compared(mtcars, compare):
    fit = lm("mpg ~ wt", mtcars, subset="-1")
    for other, words in (
        (lm("mpg ~ wt + hp", mtcars), "same size of dataset"),
        (lm("mpg ~ wt + hp", mtcars, subset="-2"), "same rows"),  # The first two rows have the same mpg.
        (fit.update("log(.) ~ . + hp"), "response differs"),
    ):
        with pytest.raises(LmpyError, match=words):
            compare(fit, other)


def test_type_3_warns_only_where_the_baseline_matters(mtcars):
    with pytest.warns(LmpyWarning, match=r"baseline of factor\(cyl\)"):
        anova(lm("mpg ~ wt * factor(cyl)", mtcars), type=3)
    anova(lm("mpg ~ wt + factor(cyl)", mtcars), type=3)
    anova(lm("mpg ~ wt * ordered(cyl)", mtcars), type=3)


def test_selection_refuses_to_change_the_rows():
    airquality = dataset("airquality")
    for select in (
        lambda: lm("Temp ~ Wind", airquality).step("~ . + Ozone", trace=False),
        lambda: lm("Temp ~ Wind", airquality).add1("~ . + Ozone"),
        lambda: lm("Temp ~ Wind + Solar.R", airquality).step(k=20, trace=False),
    ):
        with pytest.raises(LmpyError, match=r"number of rows in use has changed.*dropna"):
            select()


def test_step_reads_the_rows_only_for_its_final_fit(mtcars, monkeypatch):
    fit, passes, original = lm("mpg ~ .", mtcars), [], problem.reduce_blocks
    monkeypatch.setattr(problem, "reduce_blocks", lambda *given: passes.append(1) or original(*given))
    assert (fit.step(trace=False).formula, len(passes)) == ("mpg ~ wt + qsec + am", 1)


def test_weighted_tukey_of_two_groups_is_the_t_test(mtcars):
    fit = aov("mpg ~ factor(am)", mtcars, weights="wt")
    expected = [fit.coef().iloc[1], *fit.confint().iloc[1], coeftest(fit).to_frame().iloc[1, 3]]
    np.testing.assert_allclose(tukey_hsd(fit)["factor(am)"].iloc[0], expected, rtol=1e-6)


def test_strata_refuse_what_needs_one_error_term():
    with pytest.raises(LmpyError, match=r"Error\(\) strata"):
        aov("yield ~ N + Error(block)", load("npk")).confint()


@pytest.mark.parametrize(
    ("hypothesis", "words"),
    [("wtt = 0", "Did you mean 'wt'"), (["wt", "2 * wt = 1"], "not independent"), ([1, 0], "a finite number for each")],
)
def test_bad_hypotheses(mtcars, hypothesis, words):
    with pytest.raises(LmpyError, match=words):
        linear_hypothesis(lm("mpg ~ wt + hp", mtcars), hypothesis)


def test_matrices_in_new_data_are_matched_by_name(mtcars):
    expected, both = lm("mpg ~ wt + hp", mtcars).fitted(), mtcars[["wt", "hp"]]
    for fit, new in (
        (lm("y ~ X", {"y": mtcars["mpg"], "X": both}), {"X": mtcars[["hp", "wt"]]}),
        (lm("mpg ~ X", mtcars, env={"X": both.to_numpy()}), {"X": both.to_numpy()}),
        (lm("mpg ~ as.matrix(X)", mtcars, env={"X": both}), mtcars),
    ):
        np.testing.assert_allclose(fit.predict(new), expected)


def test_a_column_chosen_by_position_is_found_in_new_data_by_its_name(mtcars):
    fit, new = lm("mpg ~ mtcars[, 6]", mtcars), mtcars[["am", "vs", "wt", "hp", "qsec", "cyl"]]
    np.testing.assert_allclose(fit.predict(new), 37.285126 - 5.344472 * mtcars["wt"], rtol=1e-6)  # R's mpg ~ wt.
    with pytest.raises(LmpyError, match="'wt' not found in newdata"):
        fit.predict(mtcars.rename(columns={"wt": "weight"}))


def test_without_data_later_formulas_see_the_callers_arrays(mtcars):
    y, x, z = (mtcars[name].to_numpy() for name in ("mpg", "wt", "hp"))  # noqa: RUF059
    fit, plain = lm("y ~ x"), lm("mpg ~ wt", mtcars)
    assert fit.step("~ . + z", trace=False).formula == "y ~ x + z"
    assert bptest(fit, "~ z").statistic == bptest(plain, "~ hp").statistic
    np.testing.assert_array_equal(vcov_cl(fit, "~ y + z"), vcov_cl(plain, mtcars[["mpg", "hp"]]))


@pytest.mark.parametrize("spread", [0, 1e-9])
def test_a_small_robust_error_is_not_lost_beside_a_large_one(spread):
    rows = {"y": [-spread, 0, spread, 2, 3, 5, 0.3, 0.4, 0.9], "g": list("aaabbbccc")}
    fit = lm("y ~ g", rows)
    for matrix in (
        vcov_hc(fit, "HC0"),
        vcov_cl(fit, range(9), type="HC0", cadjust=False),
        newey_west(fit, 0, prewhite=False),
    ):
        assert matrix.iloc[0, 0] ** 0.5 == pytest.approx(2**0.5 * spread / 3, abs=1e-14)


def test_the_columns_of_a_covariance_matrix_go_by_their_names(mtcars):
    fit = lm("mpg ~ wt + hp", mtcars)
    np.testing.assert_allclose(fit.confint(vcov=fit.vcov().iloc[:, ::-1]), fit.confint())


def test_models_that_cannot_be_nested_are_not_tested(mtcars):
    fit = lm("carb ~ wt + hp", mtcars)
    with pytest.raises(LmpyError, match=r"families differ between the models \(poisson, gaussian\)"):
        lrtest(glm("carb ~ wt", mtcars, family="poisson"), fit)
    with pytest.raises(LmpyError, match="one response at a time"):
        lrtest(fit, "cbind(carb, mpg) ~ . + qsec")
    with pytest.raises(LmpyError, match="a new offset"):
        waldtest(fit, ". ~ wt + offset(hp)")


def test_hommel_takes_any_number_of_comparisons():
    assert p_adjust([1e-15, 0.5], "hommel", n=10**12).tolist() == pytest.approx([1e-3, 1])
