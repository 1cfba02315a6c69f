"""Average effects against their definitions: predictions for changed copies of the data, and exact derivatives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, LmpyWarning, avg_slopes, emmeans, glm, lm


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    rows = 70_000  # More than two batches, and enough for the design to be held by cells.
    data = pd.DataFrame({"g": rng.choice(list("abcdefghijkl"), rows), "site": rng.choice(["x", "y", "z"], rows)})
    data["dose"] = np.exp(rng.normal(0, 4, rows))
    data["age"] = rng.normal(50, 10, rows)
    data["treated"] = rng.integers(0, 2, rows)
    data["w"] = rng.integers(0, 3, rows)
    data["y"] = rng.poisson(np.exp(0.1 * np.log(data.dose) + 0.3 * data.treated))
    data.loc[::97, "age"] = np.nan
    return data


FORMULA = "y ~ g * age + log(dose) + treated + I(treated * age)"


def test_slopes_are_the_means_of_exact_derivatives(study):
    fit = glm(FORMULA, study, family="poisson", weights="w")
    rows = study.dropna()
    slopes = avg_slopes(fit, ["dose", "treated"]).to_frame().set_index("term")
    rates = fit.predict(rows, type="response").to_numpy()
    shares = rows.w.to_numpy() / rows.w.sum()
    coefficient = fit.coef()["log(dose)"]
    assert slopes.estimate["dose"] == pytest.approx(shares @ (coefficient * rates / rows.dose), rel=1e-6)
    gradient = (shares * rates / rows.dose.to_numpy()) @ (coefficient * fit.model_matrix())
    gradient["log(dose)"] += shares @ (rates / rows.dose)
    assert slopes["std.error"]["dose"] == pytest.approx(np.sqrt(gradient @ fit.vcov() @ gradient), rel=1e-6)
    treated, untreated = (fit.predict(rows.assign(treated=value), type="response") for value in (1, 0))
    assert slopes.estimate["treated"] == pytest.approx(shares @ (treated - untreated))


def test_dask_gives_the_same_averages(study):
    data = study.iloc[:3000].sort_values("site")
    fits = [glm(FORMULA, own, family="poisson", subset="age > 30") for own in (data, dd.from_pandas(data, 4))]
    for ask in (lambda fit: avg_slopes(fit, by="site"), lambda fit: emmeans(fit, "~ g | treated", counterfactuals="g")):
        pd.testing.assert_frame_equal(*(ask(fit).to_frame() for fit in fits), rtol=1e-6)


def test_other_columns_split_the_rows_or_are_set_by_at(mtcars):
    fit = glm("carb ~ am * wt + vs + hp", mtcars, family="poisson")
    means = emmeans(fit, "~ am | vs", counterfactuals="am", at={"hp": 120})
    predictions = [
        fit.predict(mtcars.assign(am=am, hp=120), type="response").groupby(mtcars.vs).mean() for am in (0, 1)
    ]
    np.testing.assert_allclose(means["rate"], np.transpose(predictions).ravel())


def test_estimated_weights_do_not_change_which_cars_are_averaged(mtcars):
    fit = lmpy.fwls("mpg ~ wt * hp", mtcars)
    expected = fit.coef()["wt"] + fit.coef()["wt:hp"] * mtcars.hp.mean()
    assert avg_slopes(fit, "wt")["estimate"][0] == pytest.approx(expected)


def test_a_corner_has_the_mean_of_its_two_slopes():
    x = np.arange(-3.0, 4)
    fit = lm("y ~ pmax(x, 0) + I(x^2 + 5)", {"x": x, "y": np.sin(x)})
    assert avg_slopes(fit)["estimate"][0] == pytest.approx(fit.coef().iloc[1] * 3.5 / 7)


def test_the_slope_in_a_date_is_per_day(mtcars):
    data = mtcars.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(mtcars.hp, "D"))
    in_dates = avg_slopes(lm("mpg ~ poly(as.numeric(day), 2)", data))
    assert in_dates["estimate"][0] == pytest.approx(avg_slopes(lm("mpg ~ poly(hp, 2)", data))["estimate"][0])


def test_an_effect_that_the_data_do_not_determine_is_nan(mtcars):
    slopes = avg_slopes(lm("mpg ~ wt * factor(carb)", mtcars), "wt", by="carb")
    assert slopes["estimate"].isna().tolist() == [False] * 4 + [True] * 2


def test_a_nested_factor_has_no_counterfactuals(mtcars):
    fit = lm("mpg ~ factor(cyl) + unit", mtcars.assign(unit=mtcars.cyl.astype(str) + "/" + mtcars.am.astype(str)))
    assert emmeans(fit, "cyl", counterfactuals="cyl")["emmean"].isna().all()


def test_steps_are_left_out_with_a_warning(mtcars):
    fit = lm("mpg ~ hp + I(hp > 110)", mtcars)
    with pytest.warns(LmpyWarning, match=r"steps of I\(hp > 110\)"):
        assert avg_slopes(fit)["estimate"][0] == pytest.approx(fit.coef()["hp"])


def test_a_loaded_fit_has_no_rows_to_average(mtcars, tmp_path):
    lm("mpg ~ am", mtcars).save(tmp_path / "fit")
    fit = lmpy.load(tmp_path / "fit")
    for ask in (lambda: avg_slopes(fit), lambda: emmeans(fit, "am", counterfactuals="am"), fit.plot_effects):
        with pytest.raises(LmpyError, match="needs the rows"):
            ask()


@pytest.mark.parametrize(
    ("right", "ask", "words"),
    [
        ("wt", lambda fit: avg_slopes(fit, "wtt"), "Did you mean 'wt'"),
        ("wt", lambda fit: avg_slopes(fit, by="cyll"), "Did you mean 'cyl'"),
        ("wt", lambda fit: avg_slopes(fit, by="holes"), "'holes' is NA"),
        ("wt", lambda fit: avg_slopes(fit, by=["wt", "hp", "cyl"]), "more than 1,000 groups"),
        ("1", avg_slopes, "needs a predictor"),
        ("sqrt(carb - 1)", avg_slopes, "no finite slope at carb = 1"),
        ("floor(hp / 10)", avg_slopes, "no finite slope at hp = 110"),
        ("log(wt)", lambda fit: emmeans(fit, "wt", counterfactuals="wt", at={"wt": 0}), "infinite for some rows"),
        ("am", lambda fit: emmeans(fit, "am", counterfactuals="vs"), "No variable named vs"),
        ("am", lambda fit: emmeans(fit, "am", counterfactuals="am", weights="cells"), "no `weights`"),
    ],
)
def test_refusals(mtcars, right, ask, words):
    with pytest.raises(LmpyError, match=words):
        ask(lm(f"mpg ~ {right}", mtcars.assign(holes=mtcars.am.where(mtcars.vs == 1))))
