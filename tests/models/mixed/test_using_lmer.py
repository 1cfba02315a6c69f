"""`lmer` as people use it: terms, kinds of data, hard cases, refusals, saved fits and pictures."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pytest
from scipy import stats

from lmpy import (
    LmpyError,
    LmpyWarning,
    anova,
    compare_fits,
    dataset,
    diagnose,
    emmeans,
    lm,
    lmer,
    load,
    lrtest,
    options,
    progress,
    ranova,
    regression_table,
    vcov_hc,
)
from lmpy.testing import assert_matches_r, run_in_r

SLEEP = dataset("sleepstudy")
SLOPES = "Reaction ~ Days + (Days | Subject)"
singular_is_fine = pytest.mark.filterwarnings("ignore:boundary")


@pytest.fixture(scope="module")
def fit():
    return lmer(SLOPES, SLEEP)


@pytest.fixture(scope="module")
def pupils():
    rng, size = np.random.default_rng(3), 400
    room = rng.integers(40, size=size)
    frame = pd.DataFrame(
        {
            "school": [f"s{each}" for each in room // 4],
            "room": room % 4,
            "item": rng.integers(9, size=size) * 10.0,
            "x": rng.normal(size=size),
            "f": rng.choice(list("abc"), size),
            "w": rng.uniform(0.5, 2, size),
        }
    )
    effects = rng.normal(size=(4, 40))
    frame["y"] = effects[0, room] + effects[1, room // 4] + effects[2, frame["item"].astype(int) // 10]
    frame["y"] += (1 + effects[3, room // 4]) * frame["x"] + rng.normal(size=size)
    frame.loc[[5, 77], "x"] = np.nan
    frame.loc[9, "school"] = None
    return frame


FULL = "y ~ poly(w, 2) + x * f + (x | school) + (1 | school:room) + (1 | item)"


def assert_same_fit(first, second, within=1e-6):
    assert first.deviance() == pytest.approx(second.deviance(), rel=1e-9)
    np.testing.assert_allclose(first.summary().coefficients, second.summary().coefficients, rtol=within, atol=1e-9)


@singular_is_fine
@pytest.mark.parametrize(
    ("random", "expected"),
    [
        # The names and their order are lme4's.
        ("(1 | school/room/f)", ["f:room:school", "room:school", "school"]),
        ("(1 | room) + (1 | item) + (0 + x | item)", ["item", "item.1", "room"]),
        ("(1 | school * room)", ["school:room", "school", "room"]),
        ("(x || school/room)", ["room.school", "room.school.1", "school", "school.1"]),
        ("us(x | school)", ["school"]),
        ("(1 | factor(item))", ["factor(item)"]),
        ("(1 | school) + ((1 | school))", ["school"]),
    ],
)
def test_terms_are_expanded_as_in_lme4(pupils, random, expected):
    assert list(lmer(f"y ~ x + {random}", pupils).var_corr().to_frame()["grp"].unique()) == [*expected, "Residual"]


def test_the_intercept_can_be_taken_away_after_a_random_term(pupils):
    assert list(lmer("y ~ (1 | school) - 1 + x", pupils).fixef().index) == ["x"]


def test_a_dot_stands_for_the_other_columns():
    assert_same_fit(
        lmer("Reaction ~ . - Subject + (1 | Subject)", SLEEP), lmer("Reaction ~ Days + (1 | Subject)", SLEEP)
    )


def test_levels_are_in_the_order_of_their_values(pupils):
    effects = lmer(
        "y ~ (1 | item) + (1 | room:f)", pupils.assign(item=pupils["item"] * 2.5, y=pupils["y"] + pupils["room"])
    ).ranef()
    assert list(effects["item"].index) == ["0", "25", "50", "75", "100", "125", "150", "175", "200"]
    assert list(effects["room:f"].index[:4]) == ["0:a", "0:b", "0:c", "1:a"]


@pytest.mark.parametrize(
    "relabel",
    [
        lambda codes: codes + 2**60,
        lambda codes: np.where(np.arange(len(codes)) % 2, codes * 0.1 + 0.2, (codes + 2) / 10),
        lambda codes: pd.to_datetime("2020-01-01") + pd.to_timedelta(codes, "D"),
        lambda codes: pd.Categorical(codes, range(30, -1, -1)),
        lambda codes: pd.array(codes, "Int64"),
    ],
    ids=["long integers", "fractions", "dates", "unused levels", "nullable"],
)
def test_any_kind_of_column_can_group(fit, relabel, tmp_path):
    frame = SLEEP.assign(Subject=relabel(np.repeat(np.arange(18), 10)))
    other = lmer(SLOPES, frame)
    assert_same_fit(other, fit)
    other.save(tmp_path / "fit.json")
    for model in (other, load(tmp_path / "fit.json")):
        np.testing.assert_allclose(model.predict(frame), fit.fitted())


@pytest.mark.parametrize("convert", [lambda rows: dd.from_pandas(rows, 4), polars.from_pandas], ids=["dask", "polars"])
def test_other_frames_give_the_same_fit(pupils, convert):
    arguments = {"weights": "w", "subset": "item != 20 & x > -2", "offset": "w / 3", "data_name": "d"}
    rows = pupils.sort_values("school").reset_index(drop=True)
    plain, other = lmer(FULL, rows, **arguments), lmer(FULL, convert(rows), **arguments)
    for result in (lambda each: each.summary(), lambda each: each.anova(type=1), lambda each: each.ranef()):
        assert str(result(other)) == str(result(plain))
    new = rows.head(50)
    predicted = other.predict(convert(new), allow_new_levels=True)
    np.testing.assert_allclose(np.asarray(predicted), plain.predict(new, allow_new_levels=True), rtol=1e-6)


def test_rows_of_weight_zero_do_not_count(pupils):
    kept = np.arange(len(pupils)) % 7 != 0
    formula = "y ~ x * f + (x | school) + (1 | item)"
    weighted, cut = lmer(formula, pupils, weights=pupils["w"] * kept), lmer(formula, pupils[kept], weights="w")
    assert_same_fit(weighted, cut)
    assert str(weighted.anova(type=1)) == str(cut.anova(type=1))


def test_excluded_rows_come_back_as_nan(pupils):
    model = lmer(FULL, pupils, na_action="exclude")
    for values in (model.resid(), model.fitted(), model.predict(re_form="NA"), model.augment(pupils)[".fixed"]):
        assert list(np.flatnonzero(values.isna())) == [5, 9, 77]
    np.testing.assert_allclose(model.predict(re_form="~ 0"), model.augment(pupils)[".fixed"])


@pytest.mark.parametrize(("unit", "origin", "scale"), [(1e-9, 0, 1e12), (1e9, 2020, 1e-12), (86400, 2e4, 1)])
def test_units_and_origins_do_not_matter(fit, unit, origin, scale):
    other = lmer(SLOPES, SLEEP.assign(Days=(SLEEP["Days"] + origin) * unit, Reaction=(SLEEP["Reaction"] + 1e6) * scale))
    columns = ["df", "t value"]
    np.testing.assert_allclose(other.summary().coefficients[columns][1:], fit.summary().coefficients[columns][1:], 1e-6)
    np.testing.assert_allclose(other.resid() / scale, fit.resid(), atol=1e-5)
    np.testing.assert_allclose(other.confint(".sig02") * unit / scale, fit.confint(".sig02"), 1e-5)


@pytest.mark.parametrize("ratio", [1e-1, 1e2, 1e3])
def test_one_way_variances_are_those_of_the_mean_squares(ratio):
    rng = np.random.default_rng(5)
    y = ratio * rng.normal(size=(40, 1)) + rng.normal(size=(40, 200))
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var(ddof=1)
    model = lmer("y ~ (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.repeat(np.arange(40), 200)}))
    np.testing.assert_allclose(model.var_corr().to_frame()["vcov"], [between - within / 200, within], rtol=1e-6)
    assert model.summary().coefficients["df"].item() == pytest.approx(39, rel=1e-4)


@pytest.mark.parametrize("ratio", [1e5, 1e6, 1e7, 1e9])
@pytest.mark.filterwarnings("ignore:Model failed")
def test_past_the_limit_of_precision_a_fit_is_right_or_says_that_it_is_not(ratio):
    rng = np.random.default_rng(5)
    y = ratio * rng.normal(size=(40, 1)) + rng.normal(size=(40, 10))
    model = lmer("y ~ (1 | g)", pd.DataFrame({"y": y.ravel(), "g": np.repeat(np.arange(40), 10)}))
    assert not model.converged or model.sigma() ** 2 == pytest.approx(y.var(axis=1, ddof=1).mean(), rel=1e-4)


def test_a_fit_on_the_boundary_has_exact_zeros_and_is_the_linear_model():
    frame = SLEEP.assign(
        Reaction=SLEEP["Reaction"] - SLEEP.groupby("Subject", observed=True)["Reaction"].transform("mean")
    )
    with pytest.warns(LmpyWarning, match=r"boundary \(singular\) fit: in \(1 \| Subject\)"):
        model = lmer("Reaction ~ Days + (1 | Subject)", frame)
    assert model.is_singular and model.var_corr()["Subject"].to_numpy().item() == 0
    assert not model.ranef()["Subject"].to_numpy().any()
    plain = lm("Reaction ~ Days", frame).summary().coefficients
    np.testing.assert_allclose(model.summary().coefficients.drop(columns="df"), plain, rtol=1e-9, atol=1e-12)
    assert ranova(model).to_frame()["LRT"].iloc[1] == 0
    assert diagnose(model).to_frame().loc["Boundary", "flagged"]


@singular_is_fine
def test_perfectly_correlated_effects_have_a_correlation_of_exactly_one():
    rng, days = np.random.default_rng(0), np.tile(np.arange(10), 18)
    noise = lm("e ~ Subject * Days", SLEEP.assign(e=rng.normal(size=180))).resid()
    model = lmer(SLOPES, SLEEP.assign(Reaction=np.repeat(rng.normal(size=18), 10) * (3 - days) + noise))
    assert model.is_singular and model.var_corr().to_frame()["sdcor"][2] == -1


@singular_is_fine
def test_a_fit_with_no_residual_variance_says_that_it_has_not_converged(tmp_path):
    frame = SLEEP.assign(Reaction=np.repeat(np.arange(18.0) ** 2, 10) + SLEEP["Days"])
    with pytest.warns(LmpyWarning, match="failed to converge"):
        model = lmer("Reaction ~ Days + (1 | Subject)", frame)
    assert not model.converged
    with pytest.warns(LmpyWarning, match="failed to converge"):
        assert "failed to converge" in str(model.summary())


@singular_is_fine
def test_variances_that_trade_against_each_other_leave_the_tests_alone(pupils):
    with pytest.warns(LmpyWarning, match=r"\(1 \| school\).*not identified"):
        twice = lmer("y ~ x + (1 | school) + (1 | same)", pupils.assign(same=pupils["school"]))
    once = lmer("y ~ x + (1 | school)", pupils)
    assert_same_fit(twice, once)
    assert str(twice.anova(ddf="Kenward-Roger")) == str(once.anova(ddf="Kenward-Roger"))


@singular_is_fine
def test_an_aliased_random_effect_has_no_variance(fit):
    assert_same_fit(lmer("Reaction ~ Days + (Days + I(2 * Days) | Subject)", SLEEP), fit)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x", "No random effects terms"),
        ("y ~ x + (1 | I(w > 0))", "must have > 1 sampled level.*'I.w > 0.'"),
        ("y ~ x + (1 | w)", r"must be < number of observations \(problems: w\)"),
        ("y ~ (x * f | school:room:f)", r"<= number of random effects \(=\d+\) for term \(x \* f \| school:room:f\)"),
        ("y ~ school + (1 | school)", r"\(1 \| school\) are unidentifiable"),
        ("y ~ x * (1 | school)", "cannot be part of an interaction"),
        ("y ~ (0 | school)", "needs an effect"),
        ("y ~ (1 | 1)", "needs a grouping factor"),
        ("y ~ (1 | school | room)", "has one bar"),
        ("y ~ ((1 | room) | school)", "has one bar"),
        ("y ~ (offset(x) | school)", "offset has no random effect"),
        ("y ~ cs(x | school)", r"no cs\(\) covariance"),
        ("y ~ (0 + I(0 * w) | school)", "nothing to vary"),
        ("y ~ (1 | poly(w, 2))", "is a matrix"),
        ("y ~ (1 | shcool)", "Did you mean 'school'"),
        ("I(y * 1e-170) ~ (1 | school)", "out of the range of floats"),
        ("cbind(y, w) ~ (1 | school)", "one response"),
        ("f ~ (1 | school)", "needs numbers"),
        ("I(2 * w) ~ w + (1 | school)", "fit the response exactly"),
    ],
)
def test_bad_models_are_refused_by_name(pupils, formula, words):
    with pytest.raises(LmpyError, match=words):
        lmer(formula, pupils)


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(30_000, size=(100_000, 3)), columns=["y", "a", "b"])
    with pytest.raises(LmpyError, match=r"crossed .* the limit is 10,000: '[ab]' has 28,"):
        lmer("y ~ (1 | a) + (1 | b)", frame)


def test_too_many_covariances_are_refused():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=1000), "f": np.arange(1000) % 50, "g": np.arange(1000) // 250})
    with pytest.raises(LmpyError, match=r"1,275 variances and covariances.*\(factor\(f\) \| g\) has 50 effects"):
        lmer("y ~ (factor(f) | g)", frame)


def test_lm_points_to_lmer():
    with pytest.raises(LmpyError, match=r"lmer\(\)"):
        lm(SLOPES, SLEEP)


def test_restricted_likelihoods_compare_only_under_the_same_fixed_effects(fit, pupils):
    fewer = fit.update(". ~ . - Days")
    by_sums = lmer("y ~ f + (1 | school)", pupils, contrasts={"f": "contr.sum"})
    for first, second in [(fit, fewer), (by_sums, by_sums.update(contrasts=None)), (fit, fit.update(reml=False))]:
        for compare in (lrtest, compare_fits, lambda *fits: anova(*fits, refit=False)):
            with pytest.raises(LmpyError, match=r"REML likelihoods? cannot be compared"):
                compare(first, second)
    intercepts = lmer("Reaction ~ Days + (1 | Subject)", SLEEP)
    assert lrtest(fit, intercepts).statistic == pytest.approx(ranova(fit).to_frame()["LRT"].iloc[1])
    with pytest.raises(LmpyError, match="same size of dataset"):
        anova(fit, fit.update(subset="Days > 0"))


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (vcov_hc, "not defined for a mixed model"),
        (lrtest, "smaller one that you fit"),
        (lambda fit: anova(lm("Reaction ~ Days", SLEEP), fit), "mixed model"),
        (lambda fit: ranova(lm("Reaction ~ Days", SLEEP)), "takes a mixed model"),
        (lambda fit: fit.update(reml=False).summary(ddf="Kenward-Roger"), "only available for REML"),
        (lambda fit: fit.summary(ddf="containment"), "ddf"),
        (lambda fit: fit.anova(fit, type=2), "F tests of one fit"),
        (lambda fit: fit.predict(SLEEP, se_fit=True), "re_form='NA'"),
        (lambda fit: fit.predict(SLEEP, interval="confidence"), "emmeans"),
        (lambda fit: fit.predict(SLEEP, re_form="~ (1 | Subject)"), "not present in original model"),
        (lambda fit: fit.predict(SLEEP, re_form=np.nan), "is R code"),
        (lambda fit: fit.predict({"Days": [1], "Subject": [None]}), "NAs are not allowed"),
        (lambda fit: fit.predict({"Days": [1]}), "Subject"),
        (lambda fit: fit.ranef()["subject"], "no grouping factor 'subject'; it has Subject"),
        (lambda fit: fit.confint("Dys"), "Did you mean 'Days'"),
        (lambda fit: lmer(SLOPES, SLEEP, family="binomial"), "no glmer"),
        (lambda fit: lmer(SLOPES, SLEEP, REML=False), "reml"),
    ],
)
def test_what_a_mixed_model_cannot_answer_is_refused(fit, use, words):
    with pytest.raises(LmpyError, match=words):
        use(fit)


def test_levels_of_new_rows_are_matched_by_label(fit):
    for subject in (308, 308.0, "308"):
        assert fit.predict({"Days": [0], "Subject": [subject]}).item() == pytest.approx(fit.fitted()[0])
    wrapped = lmer("Reaction ~ Days + (Days | factor(Subject))", SLEEP)
    predicted = wrapped.predict({"Days": [0, 0], "Subject": [308, 1]}, allow_new_levels=True)
    np.testing.assert_allclose(predicted, [fit.fitted()[0], fit.fixef().iloc[0]])
    assert fit.predict({"Days": [np.nan, 0], "Subject": [309, 308]}).isna().tolist() == [True, False]


def test_a_profile_limit_is_where_the_deviance_has_risen_by_the_cutoff():
    model = lmer("Reaction ~ Days + (Days | Subject)", SLEEP, reml=False)
    for limit in model.confint("Days", level=0.9).to_numpy()[0]:
        held = lmer("Reaction ~ 1 + (Days | Subject)", SLEEP, offset=limit * SLEEP["Days"], reml=False)
        assert held.deviance() - model.deviance() == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-5)


def test_a_slow_profile_shows_progress(fit, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    fit.confint(".sigma")
    assert "confint: about" in capsys.readouterr().err


def test_means_use_kenward_and_rogers_df_up_to_3000_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.arange(3001) % 30, "f": rng.choice(["a", "b"], 3001)})
    frame["y"] = rng.normal(size=30)[frame["g"]] + rng.normal(size=3001)
    large, small = (lmer("y ~ f + (1 | g)", rows) for rows in (frame, frame[1:]))
    assert "method: satterthwaite" in str(emmeans(large, "~ f"))
    assert "method: kenward-roger" in str(emmeans(small, "~ f"))
    assert "method: kenward-roger" in str(emmeans(large, "~ f", ddf="Kenward-Roger"))
    assert "asymp.LCL" in str(emmeans(small, "~ f", ddf="asymptotic"))


@pytest.mark.parametrize("reml", [True, False])
def test_a_saved_fit_answers_as_it_did(pupils, reml, tmp_path):
    with options(contrasts=("contr.sum", "contr.poly")):
        model = lmer(FULL + " + I(2 * x)", pupils, weights="w", reml=reml)
    model.save(tmp_path / "fit.json")
    loaded, smaller = load(tmp_path / "fit.json"), model.update(". ~ . - x:f")
    new = pupils.dropna().head(9)
    uses = [
        str,
        lambda each: each.summary(),
        lambda each: each.anova(type=2),
        lambda each: each.drop1(),
        lambda each: each.coef(),
        lambda each: each.ranef().to_frame(),
        lambda each: each.tidy(conf_int=True),
        lambda each: each.predict(new),
        lambda each: emmeans(each, "~ f | x"),
        lambda each: anova(smaller, each).to_frame().to_numpy(),
        lambda each: each.update(data=pupils).fixef(),
    ]
    for use in uses:
        assert str(use(loaded)) == str(use(model)) == str(use(pickle.loads(pickle.dumps(model))))
    for use in (ranova, lambda each: each.confint(), lambda each: each.resid()):
        with pytest.raises(LmpyError, match="needs the rows"):
            use(loaded)


def test_a_saved_fit_predicts_for_levels_of_one_or_two_rows(tmp_path):
    rng, pairs = np.random.default_rng(0), np.arange(300) * 2 // 3
    frame = pd.DataFrame(
        {"pair": [f"p{each}" for each in pairs], "y": rng.normal(size=200)[pairs] + rng.normal(size=300)}
    )
    model = lmer("y ~ (1 | pair)", frame)
    model.save(tmp_path / "fit.json")
    np.testing.assert_allclose(load(tmp_path / "fit.json").predict(frame), model.fitted())


def test_a_table_shows_the_variance_components(fit):
    text = str(regression_table([lm("Reaction ~ Days", SLEEP), fit]))
    for label, number in [("SD Days | Subject", "5.922"), ("SD Residual", "25.592"), ("Groups: Subject", "18")]:
        assert any(line.startswith(label) and line.split()[-1] == number for line in text.splitlines()), text


def test_diagnose_finds_what_is_there(fit):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": np.repeat(np.arange(100), 6), "x": rng.uniform(size=600), "e": rng.normal(size=600)})

    def flagged(effects, spread):
        y = effects[frame["g"]] + 9 * frame["x"] + spread * frame["e"]
        checks = diagnose(lmer("y ~ x + (1 | g)", frame.assign(y=y)), alpha=0.001).to_frame()
        return set(checks.index[checks["flagged"]])

    assert flagged(rng.normal(size=100), 1) == set()
    assert flagged(rng.exponential(size=100) ** 2, 1) == {"Normal effects"}
    assert "Equal variance" in flagged(rng.normal(size=100), 0.1 + 2 * frame["x"])


def test_diagnose_names_an_influential_row_and_how_to_leave_it_out():
    fit = lmer(SLOPES, SLEEP.assign(Reaction=SLEEP["Reaction"] + 300 * (SLEEP.index == 9)))
    found = diagnose(fit).to_frame().loc["Influential rows"]
    assert found["flagged"] and found["remedy"] == 'fit.update(subset="-10")'


def test_the_caterpillar_plot_draws_each_level_with_its_interval(fit):
    intercepts, slopes = fit.plot_ranef().axes
    effects = fit.ranef()["Subject"].sort_values("(Intercept)", ascending=False)
    assert [label.get_text() for label in slopes.get_yticklabels()] == list(effects.index)
    (points,) = (line for line in slopes.lines if line.get_gid() == "estimates")
    np.testing.assert_allclose(points.get_xdata(), effects["Days"])
    (left, _), (right, _) = intercepts.collections[0].get_segments()[0]
    # lme4's conditional standard deviation.
    assert (right - left) / 2 == pytest.approx(1.959964 * 12.0708, rel=1e-4)


def test_the_caterpillar_plot_names_no_level_of_thousands():
    rng = np.random.default_rng(0)
    model = lmer(
        "y ~ (1 | g)", {"g": np.arange(15_000) // 3, "y": rng.normal(size=15_000) + rng.normal(size=5000).repeat(3)}
    )
    (axes,) = model.plot_ranef().axes
    assert axes.get_ylabel() == "Rank among the 5,000 levels of g"
    assert len(axes.get_yticks()) < 15 and len(axes.collections[0].get_segments()) == 2000


# summary(lmer(Reaction ~ Days + (Days | Subject), sleepstudy)), where lme4's default optimiser stops.
DEFAULT_SUMMARY = Path(__file__).with_name("default_summary.txt").read_text("utf-8")


def test_lme4s_early_stop_is_accepted(fit):
    assert f"{fit.summary()}\n" != DEFAULT_SUMMARY
    assert_matches_r(fit.summary(), DEFAULT_SUMMARY)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(Reaction=rows["Reaction"] * 1.001),
        lambda rows: rows.assign(Reaction=rows["Reaction"] + 0.1),
        lambda rows: rows.assign(Reaction=rows["Reaction"] + 10 * (rows.index == 7)),
        lambda rows: rows.assign(Days=rows["Days"] + 0.05),
        lambda rows: rows.assign(Subject=np.roll(rows["Subject"], 1)),
    ],
    ids=["units", "origin", "one value", "predictor", "groups"],
)
def test_the_same_formula_on_slightly_other_data_is_refused(change):
    with pytest.raises(AssertionError, match="R has"):
        assert_matches_r(lmer(SLOPES, change(SLEEP)).summary(), DEFAULT_SUMMARY)


@pytest.mark.parametrize("result", [lambda each: each.var_corr(), lambda each: each.anova(), lambda each: each.vcov()])
def test_the_numbers_of_another_model_are_refused(fit, result):
    theirs = f"{result(fit)}\n"
    for other in (fit.update(reml=False), fit.update(weights="1 + Days / 10"), fit.update(subset="-57")):
        with pytest.raises(AssertionError, match="R has"):
            assert_matches_r(result(other), theirs)


@pytest.mark.usefixtures("rscript")
def test_run_in_r_fits_the_same_model(pupils):
    model = lmer(FULL, pupils, weights="w", reml=False)
    assert_matches_r(model.summary(), run_in_r(model))
