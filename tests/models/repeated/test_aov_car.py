import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, anova, aov, aov_car, dataset, emmeans, load, options

FORMULA = "score ~ treatment * gender + Error(id/(phase * hour))"


@pytest.fixture
def scores():
    return dataset("OBrienKaiserLong")


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-9)


def test_options_and_stored_contrasts_change_nothing(scores):
    with options(contrasts=("contr.SAS", "contr.treatment")):
        found = aov_car(FORMULA, scores.assign(treatment=scores["treatment"].cat.as_ordered()))
    assert_same(found, aov_car(FORMULA, scores))


def test_a_balanced_design_has_the_f_tests_of_error_strata(scores):
    strata = aov(
        "score ~ gender * phase * hour + Error(id/(phase * hour))", scores.astype({"id": str, "hour": "category"})
    )
    expected = strata.to_frame().droplevel(0).drop("Residuals")["F value"]
    found = aov_car("score ~ gender + Error(id/(phase * hour))", scores).to_frame()["F"]
    np.testing.assert_allclose(found, expected[found.index], atol=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e100, 0), (1, 1e6)])
def test_the_response_s_units_change_no_test(scores, scale, shift):
    moved = aov_car(FORMULA, scores.assign(score=scale * scores["score"].astype(float) + shift))
    expected = aov_car(FORMULA, scores).to_frame().drop(columns="MSE")
    pd.testing.assert_frame_equal(moved.to_frame().drop(columns="MSE"), expected, rtol=1e-7)


def test_incomplete_subjects_are_named_and_left_out(scores):
    formula = "score ~ gender + Error(id/(phase * hour))"
    damaged = scores.astype({"score": float}).iloc[1:].copy()
    damaged.loc[damaged.index[damaged["id"] == 7][3], "score"] = np.nan
    damaged.loc[damaged["id"] == 12, "gender"] = np.nan
    with pytest.warns(LmpyWarning, match=r"Missing values for 3 ID\(s\).*: 1, 7, 12\. .*lmer"):
        fit = aov_car(formula, damaged)
    assert fit.nobs() == 13
    assert_same(fit, aov_car(formula, scores, subset="!(id %in% c(1, 7, 12))"))
    with pytest.raises(LmpyError, match="missing values in object"):
        aov_car(formula, damaged, na_action="fail")


def test_a_row_without_a_subject_is_not_lost_in_silence(scores):
    stray = pd.concat([scores, scores.head(2).assign(id=np.nan)], ignore_index=True)
    with pytest.warns(LmpyWarning, match=r"2 row\(s\) were removed"):
        assert_same(aov_car(FORMULA, stray), aov_car(FORMULA, scores))


def test_several_rows_in_a_cell_are_combined(scores):
    formula = "score ~ gender + Error(id/phase)"
    cells = scores.groupby(["id", "gender", "phase"], observed=True, as_index=False)["score"]
    with pytest.warns(LmpyWarning, match="More than one observation per design cell"):
        assert_same(aov_car(formula, scores), aov_car(formula, cells.mean()))
    assert_same(aov_car(formula, scores, fun_aggregate="median"), aov_car(formula, cells.median()))
    assert_same(aov_car(formula, scores, fun_aggregate=lambda x: x.max()), aov_car(formula, cells.max()))


def test_numbers_between_subjects_are_factors_unless_computed_with(scores):
    scores["dose"] = scores["id"] % 3
    formula = "score ~ dose + Error(id/(phase * hour))"
    with pytest.warns(LmpyWarning, match="Converting to factor: dose"):
        assert aov_car(formula, scores).to_frame().loc["dose", "num Df"] == 2
    with pytest.warns(LmpyWarning, match="NOT centered on 0"):
        aov_car(formula, scores, factorize=False)
    centred = aov_car(formula, scores.assign(dose=scores["dose"] - scores["dose"].mean()), factorize=False)
    scaled = aov_car(formula.replace("dose", "scale(dose)"), scores)
    np.testing.assert_allclose(scaled.to_frame(), centred.to_frame())


def test_too_few_subjects_for_a_correction(scores):
    with pytest.warns(LmpyWarning, match="errors of hour, phase:hour are singular"):
        fit = aov_car("score ~ Error(id/(phase * hour))", scores, subset="id < 5")
    assert fit.to_frame()["num Df"].round(2).tolist() == [1.58, 4, 8]


def test_cells_that_are_all_the_same_do_not_differ(scores):
    with pytest.warns(LmpyWarning, match="essentially perfect fit"):
        table = aov_car(FORMULA, scores.assign(score=scores["id"].astype(float) / 3)).to_frame()
    assert table["Pr(>F)"].isna().tolist() == [False] * 3 + [True] * 12


def test_update_keeps_the_fit_s_own_arguments(scores):
    fit = aov_car("score ~ gender + Error(id/phase)", scores, fun_aggregate="median", anova_table={"es": "pes"})
    changed = pickle.loads(pickle.dumps(fit)).update(type=2, subset="id != 3")
    arguments = {"fun_aggregate": "median", "anova_table": {"es": "pes"}, "type": 2}
    assert str(changed) == str(aov_car("score ~ gender + Error(id/phase)", scores.query("id != 3"), **arguments))
    assert_same(
        fit.update(". ~ . * treatment - treatment:Error(id/phase)").update(type=2).anova(),
        anova(aov_car("score ~ gender * treatment + Error(id/phase)", scores, fun_aggregate="median"), type=2),
    )


@pytest.mark.parametrize("error", ["id/(phase * hour)", "id"])
def test_a_loaded_fit_has_the_same_tables(scores, error, tmp_path):
    formula = f"log(score) ~ treatment + scale(as.numeric(gender)) + Error({error})"
    fit = aov_car(formula, scores, type=2, fun_aggregate=np.max, observed="gender", anova_table={"correction": "HF"})
    fit.save(tmp_path / "fit.json")
    loaded = load(tmp_path / "fit.json")
    assert str(loaded) == str(fit) and loaded.formula == fit.formula
    assert_same(loaded.anova(type=3), fit.anova(type=3))
    assert_same(loaded.update(data=scores, fun_aggregate=np.max), fit)
    with pytest.raises(LmpyError, match="not saved with the fit"):
        loaded.update(data=scores)


def test_other_frames_and_arrays(scores):
    expected = aov_car(FORMULA, scores, subset="id != 3")
    assert_same(aov_car(FORMULA, dd.from_pandas(scores, 3), subset="id != 3"), expected)
    assert_same(aov_car(FORMULA, scores.sample(frac=1, random_state=0), subset=scores["id"] != 3), expected)
    in_env = {"gender": scores["gender"].to_numpy(str)}
    assert_same(aov_car(FORMULA, scores.drop(columns="gender"), env=in_env, subset="id != 3"), expected)


@pytest.mark.parametrize(
    ("formula", "arguments", "words"),
    [
        ("score ~ gender", {}, "needs an Error"),
        ("score ~ Error(id/scores$phase)", {}, "takes the names of the columns"),
        ("score ~ Error(id)", {}, "nothing to test"),
        ("score ~ phase + Error(id/hour)", {}, "more than one between subjects condition: 1, 2, .*'phase' varies"),
        ("score ~ Error(id/gender)", {}, "no 'id' was measured at every level of gender"),
        ("score ~ Error(id/(phase * hour))", {"subset": "phase != 'pre' | hour != 1"}, "has phase = pre, hour = 1"),
        ("score ~ Error(id/phase)", {"subset": "phase == 'pre'"}, "'phase' is always 'pre'"),
        (FORMULA, {"subset": "gender == 'F' | treatment != 'A'"}, "Rank deficient"),
        ("score ~ id + Error(id/phase)", {}, "residual df = 0.*factorize=False"),
        ("gender ~ Error(id/phase)", {}, "is a factor"),
        ("cbind(score, hour) ~ Error(id/phase)", {}, "one column"),
        ("log(score - 1) ~ Error(id/phase)", {}, "infinite"),
        (FORMULA, {"subset": "id > 99"}, r"0 \(non-NA\) cases"),
        (FORMULA, {"weights": "hour"}, "takes no `weights`"),
        (FORMULA, {"type": 1}, "'type' should be one of"),
        (FORMULA, {"observed": "age"}, "Observed variable not in data: age"),
        (FORMULA, {"anova_table": {"MSE": False}}, "Did you mean 'mse'"),
    ],
)
def test_refusals_name_their_cause(scores, formula, arguments, words):
    with pytest.raises(LmpyError, match=words):
        aov_car(formula, scores, fun_aggregate="mean", **arguments)


def test_memory_is_linear_in_the_subjects():
    y = np.random.default_rng(0).normal(size=(30_000, 3, 2))
    frame = pd.DataFrame(dict(zip(["id", "a", "b"], np.indices(y.shape).reshape(3, -1), strict=True)))
    frame = frame.assign(y=y.ravel(), g=frame["id"] % 3 == 0)
    tracemalloc.start()
    table = aov_car("y ~ g + Error(id/(a * b))", frame).to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * y.nbytes
    assert table.loc["b", "den Df"] == len(y) - 2


def test_means_of_a_loaded_fit_and_the_limit_on_their_covariance(scores, tmp_path):
    fit = aov_car("score ~ treatment + Error(id/(phase * hour))", scores)
    fit.save(tmp_path / "fit.json")
    assert_same(emmeans(load(tmp_path / "fit.json"), "~ phase | treatment"), emmeans(fit, "~ phase | treatment"))
    with options(max_columns=40), pytest.raises(LmpyError, match="joint covariance of 45 coefficients"):
        emmeans(fit, "~ phase")


def test_a_plot_of_means_has_the_data_s_labels(scores, tmp_path):
    fit = aov_car("score ~ gender + Error(id/hour)", scores, fun_aggregate="mean")
    fit.save(tmp_path / "fit.json")
    (axes,) = emmeans(load(tmp_path / "fit.json"), "~ hour").plot().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == list("12345")


def test_residuals_and_fitted_values_are_those_of_afex():
    data = pd.DataFrame(
        {
            "id": np.repeat(list("ebcad"), 4),
            "g": np.repeat(list("pqpqq"), 4),
            "a": list("yyxx") * 5,
            "b": [2, 1] * 10,
            "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4],
        }
    )
    fit = aov_car("y ~ g + Error(id/(a * b))", data)
    thirds = [-4, 8, 2, 11, 5, -13, 8, -1, 10.5, 1.5, 3, 3, -1, 5, -10, -10, -10.5, -1.5, -3, -3]
    np.testing.assert_allclose(3 * fit.resid(), thirds)
    observed = data.set_index(["id", "a", "b"])["y"].sort_index()
    assert list(fit.fitted().index) == list(observed.index)
    np.testing.assert_allclose(fit.fitted() + fit.resid(), observed)

    between = aov_car("y ~ g + Error(id)", data, fun_aggregate="mean")
    np.testing.assert_allclose(12 * between.resid(), [17, -1, 18, -16, -18])
    with pytest.warns(LmpyWarning, match="Missing values"):
        incomplete = aov_car("y ~ g + Error(id/(a * b))", data[1:])
    np.testing.assert_allclose(3 * incomplete.resid(), [*thirds[:8], 0, 0, 0, 0, *thirds[12:16]], atol=1e-12)
