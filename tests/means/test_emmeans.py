import itertools
import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmpy
from lmpy import LmpyError, LmpyWarning, aov, dataset, emmeans, emtrends, glm, lm, t_test, tukey_hsd
from lmpy.means.emmeans.letters import letter_groups, spelled
from tests.cases import load

FORMULA = "log(mpg) ~ factor(cyl) + am + ns(wt, 2) + offset(log(qsec))"


@pytest.mark.parametrize("weights", ["equal", "proportional", "cells"])
def test_dask_and_loaded_fits_give_the_same_means(mtcars, tmp_path, weights):
    arguments = {"weights": "carb", "subset": "hp < 300"}
    fit = lm(FORMULA, mtcars, **arguments)
    fit.save(tmp_path / "fit")
    expected = emmeans(fit, "cyl", weights=weights, type="response").to_frame()
    for other in (lm(FORMULA, dd.from_pandas(mtcars, 3), **arguments), lmpy.load(tmp_path / "fit")):
        pd.testing.assert_frame_equal(emmeans(other, "cyl", weights=weights, type="response").to_frame(), expected)
        np.testing.assert_allclose(emtrends(other, "cyl", "wt")["wt.trend"], emtrends(fit, "cyl", "wt")["wt.trend"])


def test_a_grid_too_large_to_hold_is_averaged_or_refused():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"f{i}": rng.choice(list("abcd"), 500) for i in range(30)}).assign(y=rng.normal(size=500))
    fit = lm("y ~ .", data)
    coefficients = fit.coef().to_numpy()
    assert emmeans(fit, "f0")["emmean"][0] == pytest.approx(coefficients[0] + coefficients[4:].sum() / 4)
    proportional = emmeans(fit, "f0", weights="proportional")["emmean"][0]
    assert proportional == pytest.approx(fit.predict(data.assign(f0="a")).mean())
    with pytest.raises(LmpyError, match="too many to hold"):
        emmeans(fit, list(data)[:-1])
    with pytest.raises(LmpyError, match="joint counts"):
        emmeans(fit, "f0", weights="cells")


def test_letters_are_shared_exactly_by_means_that_do_not_differ():
    rng = np.random.default_rng(1)
    for size in [*rng.integers(2, 12, 100), 70]:
        alike = np.triu(rng.random((size, size)) < rng.random(), 1)
        alike |= alike.T | np.eye(size, dtype=bool)
        letters = [set(each) - {" "} for each in spelled(letter_groups(alike))]
        assert [[bool(a & b) for b in letters] for a in letters] == alike.tolist()


def test_letters_follow_the_pairwise_tests_of_each_family(mtcars):
    means = emmeans(lm("mpg ~ factor(cyl) * factor(gear)", mtcars), "~ cyl | gear")
    letters = means.cld(0.15).to_frame().set_index(["gear", "cyl"])[".group"]
    pairs = [(gear, *pair) for gear in (3, 4, 5) for pair in itertools.combinations((4, 6, 8), 2)]
    for (gear, a, b), p in zip(pairs, means.pairs()["p.value"], strict=True):
        assert bool(set(letters[gear, a]) & set(letters[gear, b])) == (p >= 0.15)
    assert letters[4, 8] == ""


def test_a_contrast_that_the_model_makes_zero_has_no_test(mtcars):
    table = emtrends(lm("mpg ~ factor(cyl) + log(wt)", mtcars), "cyl", "wt").contrast("eff").to_frame()
    assert (table["estimate"] == 0).all() and table["p.value"].isna().all()


def test_rounding_makes_no_interaction_in_an_additive_model():
    fit = lm("I(breaks / 7 + 2^20 - 4) ~ wool + tension", dataset("warpbreaks").iloc[3:])
    table = emmeans(fit, "~ tension | wool").pairs().pairs(by="contrast").to_frame()
    assert (table["estimate"] == 0).all() and table["p.value"].isna().all()


@pytest.mark.parametrize("response", ["log(mpg + k)", "log(k + mpg)"])
def test_a_shift_is_undone_however_it_is_written(mtcars, response):
    means = emmeans(lm(f"{response} ~ factor(am)", mtcars, env={"k": 2}), "am", type="response")
    np.testing.assert_allclose(means["response"], np.exp(np.log(mtcars.mpg + 2).groupby(mtcars.am).mean()) - 2)


def test_a_response_that_is_only_partly_undone_says_so(mtcars):
    with pytest.warns(LmpyWarning, match="the response scale is that of mpg - 1"):
        emmeans(lm("log(mpg - 1) ~ factor(am)", mtcars), "am").confint(type="response")
    assert "no transformation done" in str(emmeans(lm("log(log(mpg)) ~ factor(am)", mtcars), "am", type="response"))


def test_a_mean_without_a_logarithm_is_not_estimable(mtcars):
    with pytest.warns(LmpyWarning, match="flagged as non-estimable"):
        logs = emmeans(lm("y ~ factor(cyl)", mtcars.assign(y=mtcars.mpg - 17)), "cyl").regrid("log")
    assert logs.pairs()["estimate"].isna().tolist() == [False, True, True]


def test_regridded_ratios_are_tested_against_one(mtcars):
    table = emmeans(lm("log(mpg) ~ factor(am)", mtcars), "am").pairs().regrid().to_frame()
    np.testing.assert_allclose(table["t.ratio"], (table["ratio"] - 1) / table["SE"])


def test_the_adjustment_of_letters_widens_their_intervals(mtcars):
    means = emmeans(lm("mpg ~ factor(cyl)", mtcars), "cyl")
    expected = means.confint(1 - 0.05 / 3)["upper.CL"]
    np.testing.assert_allclose(means.cld(adjust="bonferroni", sort=False)["upper.CL"], expected)


def test_a_logarithms_base_is_undone(mtcars):
    means = emmeans(lm("log(mpg, 3) ~ factor(am)", mtcars), "am", type="response")
    np.testing.assert_allclose(means["response"], np.exp(np.log(mtcars.mpg).groupby(mtcars.am).mean()))


def test_warnings(mtcars):
    with pytest.warns(LmpyWarning, match="involvement in interactions: wool:tension"):
        emmeans(lm("breaks ~ wool * tension", dataset("warpbreaks")), "tension")
    with pytest.warns(LmpyWarning, match="non-factors ignored: wt.*unadjusted.*emmeans"):
        tukey_hsd(aov("mpg ~ factor(cyl) + wt", mtcars), "factor(cyl)")


def test_unbalanced_strata_are_refused():
    with pytest.raises(LmpyError, match="unbalanced: the units of stratum 'block'"):
        emmeans(aov("yield ~ N * P + Error(block)", load("npk").iloc[1:]), "N")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: emmeans(fit, "~ cyll"), "Did you mean 'cyl'"),
        (lambda fit: emmeans(fit, "mpg ~ cyl"), "can only name contrasts"),
        (lambda fit: emmeans(fit, "cyl", ref=2), "asks for none"),
        (lambda fit: emmeans(fit, "cyl", df=0), "positive number"),
        (lambda fit: emmeans(fit, "cyl", mode="prob"), "`mode` is not defined"),
        (lambda fit: emmeans(fit, "cyl", ddf="Satterthwaite"), "`ddf` is not defined"),
        (lambda fit: emmeans(fit, "cyl").eff_size(-1), "positive number"),
        (lambda fit: emmeans(fit.update("log(.) ~ ."), "cyl").regrid().eff_size(), "needs `sigma`"),
        (lambda fit: emtrends(fit, "cyl", "wt").eff_size(), "needs `sigma`"),
        (lambda fit: emmeans(fit, "pairwise ~ cyl")["SE"], "several tables"),
        (lambda fit: lmpy.joint_tests(emmeans(fit, "cyl"), weights="cells"), "made already"),
        (lambda fit: lmpy.joint_tests(fit.update(". ~ 1")), "nothing to test"),
        (lambda fit: emmeans(fit, "cyl", at={"weight": 3}), "No variable named weight"),
        (lambda fit: emmeans(fit, "cyl", at={"cyl": 5}), "new level"),
        (lambda fit: emmeans(fit, "cyl", at={"wt": 0}), "infinite in the reference grid"),
        (lambda fit: emmeans(fit, "cyl", at={"wt": []}), "one or more"),
        (lambda fit: emmeans(fit, "cyl").contrast("trt.vs.ctrl", ref=0), "position from 1"),
        (lambda fit: emmeans(fit, "cyl").contrast({"a": [1, -1]}), "needs 3"),
        (lambda fit: emmeans(fit, "~ 1").pairs(), "nothing to compare"),
        (lambda fit: emmeans(fit, "cyl").pairs(reverse="no"), "True or False"),
        (lambda fit: emmeans(fit, "cyl", level=10**400), "between 0 and 1"),
        (lambda fit: emmeans(fit, "cyl", at={"wt": 10**400}), "'wt'"),
        (lambda fit: emmeans(fit, "cyl", at={"wt": np.arange(1e6 + 1)}), "the limit is 1,000,000"),
        (lambda fit: emmeans(fit, "wt", at={"wt": np.arange(1, 27)}).pairs("mvt"), "at most 300"),
        (lambda fit: emmeans(fit, "wt", at={"wt": np.arange(1, 303)}).contrast("consec"), "at most 300"),
        (lambda fit: emmeans(fit, "wt", at={"wt": np.arange(1, 501)}).cld(), "too many to hold"),
        (lambda fit: emmeans(fit, "cyl").contrast("eff", interaction="eff"), "not both"),
        (lambda fit: emmeans(fit, "cyl").contrast(interaction=["eff", "eff"]), "one for each column"),
        (lambda fit: emmeans(fit.update("abs(.) ~ ."), "cyl").regrid(), "Unknown transformation"),
        (lambda _: t_test("Pair(mpg, hp) ~ am", dataset("mtcars")), "two columns and no groups"),
        (lambda _: lmpy.pairwise_t_test("y ~ g", {"y": [1, 2], "g": ["a", "b"]}, paired=True), "2 pairs"),
        (lambda fit: emtrends(fit, "wt", "cyl"), "no slope"),
        (lambda fit: emmeans(fit, "cyl").test(side="greater"), "'side' should be one of"),
        (lambda fit: emmeans(fit, "cyl").test(delta=-1), "cannot be negative"),
        (lambda fit: emmeans(fit, "cyl").test(delta=1, joint=True), "no `side` and no `delta`"),
        (lambda fit: emmeans(fit, "cyl").confint(side="<").plot(), "no end to draw"),
        (lambda fit: emmeans(fit, "pairwise ~ cyl").test(joint=True), "takes one table"),
        (lambda fit: emmeans(fit, "cyl").pairs().test(1, joint=True), "linearly dependent"),
        (lambda fit: emmeans(fit, "cyl", cov_reduce=np.ones(2)), "'cov_reduce' should be one of"),
        (lambda fit: emmeans(fit, ["~ cyl", ["wt"]]), "No variable named"),
        (lambda fit: emmeans(fit, "cyl").coef(), "No contrast coefficients"),
        (lambda fit: emmeans(fit, "cyl").pairs(include=1, exclude=2), "Cannot specify both"),
        (lambda fit: emmeans(fit, "cyl").pairs(exclude=[1, 2, 3]), "leaves no mean"),
        (lambda fit: emmeans(fit, "cyl").pairs(exclude=0), "'exclude' must be one of"),
        (lambda fit: emmeans(fit, "cyl").contrast("trt.vs.ctrl", exclude=1), "cannot overlap"),
        (lambda fit: emmeans(fit, "cyl").contrast("poly", exclude=1), "take every mean"),
        (lambda fit: emmeans(fit, "cyl").pairs(combine=True), "joins the tables"),
        (lambda fit: emmeans(fit, "cyl", cov_keep="weight"), "No variable named weight"),
        (lambda fit: emmeans(fit, "cyl", cov_reduce="mode"), "'cov_reduce' should be one of"),
        (lambda fit: emmeans(fit, "cyl", cov_reduce="max", counterfactuals="cyl"), "own covariates"),
        (lambda fit: lmpy.avg_slopes(fit.update("cbind(mpg, hp) ~ .")), "several responses"),
        (lambda _: t_test("mpg ~ cyl", dataset("mtcars")), "exactly 2 levels"),
        (lambda _: t_test("I(0 * mpg) ~ am", dataset("mtcars")), "essentially constant"),
    ],
)
def test_refusals(mtcars, ask, words):
    with pytest.raises(LmpyError, match=words):
        ask(lm("mpg ~ factor(cyl) + log(wt)", mtcars))


def test_a_joint_test_keeps_its_null_where_a_mean_is_not_estimable(mtcars):
    """No car has eight cylinders and four gears. R then tests against 0, whatever the null."""
    formula = "~ factor(cyl) * factor(gear)"
    against_null = emmeans(lm(f"mpg {formula}", mtcars), "~ gear | cyl").test(20, joint=True)
    shifted = emmeans(lm(f"mpg - 20 {formula}", mtcars), "~ gear | cyl").test(joint=True)
    assert against_null["F.ratio"].tolist() == pytest.approx(shifted["F.ratio"].tolist())


def test_a_result_pickles_without_the_rows(mtcars):
    fit = glm("am ~ factor(cyl) + hp", pd.concat([mtcars] * 100), family="binomial")
    means = emmeans(fit, "cyl", type="response").cld()
    kept = pickle.dumps(means)
    assert len(kept) < 6000 and str(pickle.loads(kept)) == str(means)


def test_weights_in_a_series_go_by_their_labels(mtcars):
    means = emmeans(lm("mpg ~ factor(cyl)", mtcars), "cyl")
    groups = mtcars.mpg.groupby(mtcars.cyl).mean()
    contrast = means.contrast({"8 - 4": pd.Series({8: 1, 4: -1, 6: 0})})
    assert contrast["estimate"][0] == pytest.approx(groups[8] - groups[4])
    with pytest.raises(LmpyError, match="labels must be the means'"):
        means.contrast({"8 - 4": pd.Series({8: 1, 4: -1, 5: 0})})


def test_the_null_moves_with_the_estimates(mtcars):
    means = emmeans(lm("log(mpg) ~ factor(cyl)", mtcars), "cyl")
    assert means.test(3).regrid()["null"][0] == pytest.approx(np.exp(3))
    assert means.test(3).regrid("log")["t.ratio"].tolist() == pytest.approx(means.test(3)["t.ratio"].tolist())
    assert (means.pairs().regrid().regrid()["null"] == 1).all()


def test_the_inverse_of_a_negative_response_is_undone(mtcars):
    means = emmeans(lm("inverse(y) ~ factor(am)", mtcars.assign(y=-mtcars.mpg)), "am", type="response")
    np.testing.assert_allclose(means["response"], -1 / (1 / mtcars.mpg).groupby(mtcars.am).mean())


@pytest.mark.parametrize(("response", "left"), [("scale(log(mpg))", r"log\(mpg\)"), ("asin(sqrt(mpg/100))", "mpg/100")])
def test_scale_and_arcsine_say_what_they_leave(mtcars, response, left):
    with pytest.warns(LmpyWarning, match=f"response scale is that of {left}"):
        emmeans(lm(f"{response} ~ factor(am)", mtcars), "am", type="response")


def test_all_pairs_of_many_means_take_little_memory():
    count = 300
    data = pd.DataFrame({"g": np.repeat(np.arange(count), 2), "y": np.random.default_rng(0).normal(size=2 * count)})
    means = emmeans(fit := lm("y ~ factor(g)", data), "g")
    tracemalloc.start()
    pairs = means.pairs("scheffe")
    table = pairs.to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * count * len(table) / 3  # A third of what a root for each pair would take.
    np.testing.assert_allclose(table["SE"], fit.sigma())
    np.testing.assert_allclose(table["p.value"], stats.f.sf(table["t.ratio"] ** 2 / (count - 1), count - 1, count))


def test_tukeys_table_names_a_term_that_it_lacks():
    with pytest.raises(LmpyError, match="no term 'grup'"):
        tukey_hsd(aov("weight ~ group", dataset("PlantGrowth")))["grup"]


@pytest.mark.parametrize("partitions", [None, 3])
def test_nesting_is_found_among_more_cells_than_a_fit_counts(partitions):
    pupil = np.tile(np.arange(420), 2)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pupil": pupil, "room": pupil // 14, "school": pupil // 70, "y": rng.normal(size=len(pupil))})
    given = dd.from_pandas(data, partitions) if partitions else data
    fit = lm("y ~ factor(school) + factor(room) + factor(pupil)", given)
    for name in ("school", "room"):
        np.testing.assert_allclose(emmeans(fit, name)["emmean"], data.groupby(name).y.mean(), atol=1e-12)


def test_a_separated_fit_warns_again():
    data = pd.DataFrame({"g": list("aaabbbccc"), "y": [0, 1, 0, 1, 1, 1, 0, 1, 1]})
    with pytest.warns(LmpyWarning, match="separat"):
        fit = glm("y ~ g", data, family="binomial")
    with pytest.warns(LmpyWarning, match="separat"):
        means = emmeans(fit, "g")
    for ask in (pickle.loads(pickle.dumps(means)).cld, lambda: lmpy.avg_slopes(fit), lambda: lmpy.joint_tests(fit)):
        with pytest.warns(LmpyWarning, match="separat"):
            ask()


def test_a_formula_with_contrasts_gives_both_tables():
    fit = lm("weight ~ group", dataset("PlantGrowth"))
    both = emmeans(fit, "trt.vs.ctrl ~ group", ref="trt1", adjust="Holm")
    means = emmeans(fit, "group")
    assert str(both["emmeans"]) == str(means)
    assert str(both["contrasts"]) == str(means.contrast("trt.vs.ctrl", ref=2, adjust="holm"))
    assert str(both.cld()) == str(means.cld())


def test_joint_tests_are_type_three_under_any_contrasts(mtcars):
    formula = "mpg ~ factor(cyl) * factor(am)"
    with lmpy.options(contrasts=("contr.sum", "contr.poly")):
        expected = lmpy.anova(lm(formula, mtcars), type=3).to_frame()["F value"].iloc[1:4]
    np.testing.assert_allclose(lmpy.joint_tests(lm(formula, mtcars))["F.ratio"], expected)


def test_a_joint_test_needs_a_covariance_of_full_rank(mtcars):
    fit = lm("mpg ~ factor(carb) + wt", mtcars)
    tests = lmpy.joint_tests(fit, vcov=lmpy.vcov_cl(fit, mtcars.cyl))
    assert tests["p.value"].isna().tolist() == [True, False]


def test_probabilities_averaged_over_the_categories_have_no_slope(mtcars):
    fit = lmpy.multinom("gears ~ am + mpg", mtcars.assign(gears=pd.Categorical(mtcars.carb.clip(1, 3))))
    trends = emtrends(fit, "am", "mpg")
    assert trends.to_frame()[["mpg.trend", "SE"]].to_numpy().tolist() == [[0, 0], [0, 0]]


def test_effect_sizes_do_not_depend_on_the_origin():
    plants = dataset("PlantGrowth")
    sizes = [
        emmeans(lm("weight ~ group", plants.assign(weight=plants.weight - origin)), "group").eff_size()
        for origin in (0, 5)
    ]
    pd.testing.assert_frame_equal(*(each.to_frame() for each in sizes))


def test_two_nests_are_averaged_over_a_cell_that_the_data_lack():
    data = pd.DataFrame(itertools.product("abcd", "uvwx", range(2)), columns=["s", "u", "r"])
    data = data.assign(a=data.s < "c", b=data.u < "w", y=np.sin(data.index))
    fit = lm("y ~ a + s + b + u", data.iloc[2:])
    np.testing.assert_allclose(emmeans(fit, "a")["emmean"], fit.predict(data).groupby(data.a).mean())


def test_an_offset_is_no_part_of_a_terms_test_but_is_part_of_the_means(mtcars):
    fit = glm("carb ~ wt + offset(log(wt))", mtcars, family="poisson")
    assert lmpy.joint_tests(fit)["Chisq"][0] == pytest.approx(fit.coef()["wt"] ** 2 / fit.vcov().loc["wt", "wt"])
    means = emmeans(fit, "wt", at={"wt": [2, 4]})
    assert lmpy.joint_tests(means)["p.value"][0] == pytest.approx(means.pairs()["p.value"][0])
