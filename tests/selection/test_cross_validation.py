"""Held-out rows teach a model nothing, however its data was given."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lmpy import (
    LmpyError,
    aov,
    cross_validate,
    dataset,
    fwls,
    glm,
    glm_nb,
    lm,
    lm_list,
    lm_ridge,
    lmer,
    multinom,
    options,
    pcr,
    polr,
    regsubsets,
    rlm,
)

FOLDS = np.arange(32) % 4
MAKERS = {
    "lm": lambda data: lm("mpg ~ wt + hp", data),
    "fwls": lambda data: fwls("mpg ~ wt + hp", data),
    "fwls after step": lambda data: fwls("mpg ~ wt + hp", data, variance="~ qsec").step(trace=False),
    "glm": lambda data: glm("mpg ~ ns(wt, 2)", data, family="Gamma"),
    "rlm": lambda data: rlm("mpg ~ wt + hp", data, maxit=99),
    "pcr": lambda data: pcr("mpg ~ wt + hp + disp", data, ncomp=1, scale=True),
    "ridge": lambda data: lm_ridge("mpg ~ wt + hp + disp", data, lambdas=[1, 9]),
    "subsets": lambda data: regsubsets("mpg ~ wt + hp + disp", data),
    "step": lambda data: lm("mpg ~ wt + drat + disp + qsec + carb", data).step(trace=False),
    "chosen subset": lambda data: regsubsets("mpg ~ wt + hp + disp + factor(gear)", data).fit(2),
    "rank": lambda data: lm("mpg ~ wt + hp", data, weights="rank(disp)"),
    "function": lambda data: lm("mpg ~ wt", data, weights="f(disp)", env={"f": lambda x: np.exp(x / x.max())}),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_held_out_row_does_not_move_its_own_fold(mtcars, name):
    changed = mtcars.copy()
    changed.loc["Mazda RX4", ["mpg", "wt", "disp"]] = [23, 2.9, 900]
    before, after = (cross_validate(MAKERS[name](data), FOLDS).predictions.to_numpy() for data in (mtcars, changed))
    np.testing.assert_allclose(after[FOLDS == 0][1:], before[FOLDS == 0][1:], rtol=1e-9)
    assert not np.allclose(after[FOLDS == 1], before[FOLDS == 1])


def test_arrays_are_cut_with_the_rows(mtcars):
    mpg, wt, hp = mtcars["mpg"].to_numpy(), mtcars["wt"], mtcars["hp"].tolist()
    expected = cross_validate(
        lm("mpg ~ ns(wt, 2) + hp", mtcars, weights="qsec", offset="drat", subset="carb < 6"), FOLDS
    )
    arrays = {"weights": mtcars["qsec"], "offset": mtcars["drat"].to_numpy(), "subset": mtcars["carb"] < 6}
    env = {"mpg": mpg, "wt": wt, "hp": hp}
    for fit in (
        lm("mpg ~ ns(wt, 2) + hp", mtcars, **arrays),
        lm("mpg ~ ns(wt, 2) + hp", **arrays),
        lm("mpg ~ ns(wt, 2) + hp", mtcars[["cyl"]], env=env, **arrays),
        lm("mtcars$mpg ~ ns(mtcars$wt, 2) + hp", **arrays),
    ):
        np.testing.assert_allclose(cross_validate(fit, FOLDS).predictions, expected.predictions)


@pytest.mark.parametrize("folds", [5, "loo", "~ Month"])
def test_the_quick_ways_agree_with_refitting(folds):
    air, arguments = dataset("airquality"), {"weights": "Day %% 7", "subset": "c(1:120, 1:3)", "na_action": "exclude"}
    quick, slow = (cross_validate(lm(f"Ozone ~ Wind + {x}", air, **arguments), folds) for x in ("Temp", "scale(Temp)"))
    pd.testing.assert_series_equal(quick.predictions, slow.predictions)
    assert quick.mse == pytest.approx(slow.mse)
    assert quick.folds.groupby(level=0).nunique().max() == 1


def many_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2400, 3)), columns=["y", "x", "o"])
    return frame.assign(g=pd.Categorical(np.arange(2400) // 20), w=rng.integers(0, 9, 2400)), np.arange(2400) % 3


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [("y ~ x + g", {}), ("y ~ x * g + offset(o)", {"weights": "w", "contrasts": {"g": "contr.sum"}})],
)
def test_a_large_factor_needs_no_triangle_for_each_fold(monkeypatch, formula, arguments):
    frame, folds = many_levels()
    monkeypatch.delattr("lmpy.selection.validation.held_out._by_triangles")
    found = cross_validate(lm(formula, frame, **arguments), folds).predictions
    for fold in range(3):
        expected = lm(formula, frame[folds != fold], **arguments).predict(frame[folds == fold])
        np.testing.assert_allclose(found[folds == fold], expected, atol=1e-9)


def test_a_column_that_only_one_fold_has_is_refused_beside_a_large_factor():
    frame, folds = many_levels()
    with pytest.raises(LmpyError, match="with fold 1 held out, the other rows do not determine"):
        cross_validate(lm("y ~ g + x", frame.assign(x=frame["x"] * (folds == 1))), folds)


def test_a_pickle_has_no_rows(mtcars):
    errors = cross_validate(lm("mpg ~ wt", mtcars), "loo")
    saved = pickle.dumps(errors)
    assert b"Mazda" not in saved and errors.predictions.iloc[0].tobytes() not in saved
    assert pickle.loads(saved).mse == errors.mse
    with pytest.raises(LmpyError, match="needs the rows"):
        _ = pickle.loads(saved).predictions


def test_random_folds_are_even_and_seeded(mtcars):
    fit = lm("mpg ~ wt", mtcars)
    first = cross_validate(fit)
    assert set(first.folds.value_counts()) == {3, 4}
    assert first.mse == cross_validate(fit).mse == cross_validate(fit, first.folds[::-1]).mse
    assert first.mse != cross_validate(fit, seed=1).mse


def test_a_learned_response_is_on_each_folds_own_scale(mtcars):
    plain, centred = (cross_validate(lm(f"{y} ~ wt", mtcars), FOLDS) for y in ("mpg", "I(mpg - mean(mpg))"))
    assert centred.mse == pytest.approx(plain.mse)


@pytest.mark.parametrize(
    ("formula", "folds", "words"),
    [
        ("mpg ~ factor(gear)", "~ gear", "has new level 3 in fold 3"),
        ("mpg ~ ns(wt, 2) + factor(gear)", "~ gear", "has new level 3 in fold 3"),
        ("mpg ~ factor(cyl) * factor(gear)", "loo", r"row 'Toyota Corona' \(factor\(cyl\) = 4"),
        ("mpg ~ wt + as.numeric(carb == 8)", 4, "held out, the other rows do not determine .* 'Maserati Bora'"),
        ("mpg ~ wt", 1, "'folds' must be"),
        ("mpg ~ wt", 33, "'folds' must be"),
        ("mpg ~ wt", [1, 2], "lengths differ"),
        ("mpg ~ wt", [1] * 32, "at least 2 folds"),
        ("mpg ~ wt", [1, None] * 16, "is NA in row"),
        ("mpg ~ wt", "~ cyl + am", "one label for each row"),
        ("cbind(mpg, hp) ~ wt", 4, "several responses"),
    ],
)
def test_refusals(mtcars, formula, folds, words):
    with pytest.raises(LmpyError, match=words):
        cross_validate(aov(formula, mtcars), folds)


def test_too_many_refits_are_refused():
    x = np.linspace(0, 1, 40_000)
    with pytest.raises(LmpyError, match="use fewer `folds`"):
        cross_validate(lm("y ~ scale(x)", {"x": x, "y": np.sin(x)}), "loo")


def test_copies_of_a_row_cannot_be_given_different_folds(mtcars):
    with pytest.raises(LmpyError, match="copies in different folds"):
        cross_validate(lm("mpg ~ wt", mtcars, subset="c(1:10, 1:10)"), np.arange(20) % 3)


def noise(rows=60, columns=12):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(y=rng.normal(size=rows), g=np.resize(list("abc"), rows), k=rng.poisson(3, rows))


ALL_X = " + ".join(f"x{j}" for j in range(12))
SEARCHES = {
    "backward": lambda d: lm(f"y ~ {ALL_X} + g", d).step(trace=False),
    "forward": lambda d: lm("y ~ 1", d).step(f"~ {ALL_X} + ns(k, 2)", direction="forward", k=1, steps=3, trace=False),
    "twice": lambda d: lm("y ~ x0 + x1", d).step(trace=False).step(f"~ {ALL_X}", k=1, trace=False),
    "glm": lambda d: glm(f"k ~ {ALL_X}", d, family="poisson").step(trace=False),
    "fwls": lambda d: fwls("y ~ x0 + x1 + x2 + x3", d, variance="~ k").step(trace=False),
    "as aov": lambda d: aov(lm(f"y ~ {ALL_X}", d).step(trace=False)),
    "subset": lambda d: regsubsets(f"y ~ {ALL_X} + g", d, force_in="x0").fit(4),
    "subset, then step": lambda d: regsubsets(f"y ~ {ALL_X}", d).fit(6).step(trace=False),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_each_fold_repeats_the_search(name, capsys):
    frame, folds = noise(), np.arange(60) % 4
    errors = cross_validate(SEARCHES[name](frame), folds)
    chosen = [SEARCHES[name](frame[folds != fold]) for fold in range(4)]
    assert len({fit.formula for fit in chosen}) > 1
    for fold, fit in enumerate(chosen):
        expected = fit.predict(frame[folds == fold], type="response")
        np.testing.assert_allclose(errors.predictions[folds == fold], expected, atol=1e-9)
    assert capsys.readouterr().out == "" and "Each fold chose its own terms" in str(errors)


def test_a_chosen_subset_has_the_error_of_its_place_in_the_search():
    frame = noise().assign(x3=lambda d: d.x3.mask(d.index % 7 == 0))
    best = regsubsets(f"y ~ {ALL_X} + g", frame, nvmax=3)
    assert [cross_validate(best.fit(id), 5).mse for id in (1, 2, 3)] == pytest.approx(
        cross_validate(best, 5).mse.tolist()
    )


def test_a_search_may_add_arrays_that_the_chosen_fit_lacks():
    frame = noise()
    env = {name: column.to_numpy() for name, column in frame.items()}
    of_frame, of_arrays = lm("y ~ 1", frame), lm("y ~ 1", frame[["y"]], env=env)
    errors = [cross_validate(fit.step(f"~ {ALL_X}", trace=False), 4).mse for fit in (of_frame, of_arrays)]
    assert errors[0] == pytest.approx(errors[1])


def test_a_pickled_choice_is_refused_and_an_update_takes_the_formula_as_given():
    fit = SEARCHES["backward"](frame := noise())
    with pytest.raises(LmpyError, match="before it is pickled"):
        cross_validate(pickle.loads(pickle.dumps(fit)))
    assert cross_validate(fit.update()).mse == cross_validate(lm(fit.formula, frame)).mse


@pytest.mark.parametrize(
    "answer",
    [
        lambda fit, best, groups: cross_validate(fit, 4).predictions,
        lambda fit, best, groups: cross_validate(best, 4).predictions,
        lambda fit, best, groups: cross_validate(best.fit(2), 4).predictions,
        lambda fit, best, groups: best.fit(3).coef(),
        lambda fit, best, groups: lm_ridge(fit, lambdas=2).coef(),
        lambda fit, best, groups: groups[True].coef(),
        lambda fit, best, groups: groups.update(". ~ . + x2").coef(),
    ],
)
def test_later_options_and_closures_change_nothing(answer):
    frame, power = noise().assign(g=np.resize(list("aBc"), 60)), [2]
    formula, env = "y ~ f(x0) + g + x1", {"f": lambda x: x ** power[0]}
    with options(contrasts=("contr.sum", "contr.poly"), collation="C"):
        models = lm(formula, frame, env=env), regsubsets(formula, frame, env=env)
        models += (lm_list(f"{formula} | x5 > 0", frame, env=env),)
        expected = answer(*models)
    power[0] = 3
    assert answer(*models).equals(expected)


def test_each_fold_estimates_its_own_theta():
    warpbreaks, folds = dataset("warpbreaks"), np.arange(54) % 4
    found = cross_validate(glm_nb("breaks ~ wool + tension", warpbreaks), folds).predictions
    for fold in range(4):
        trained = glm_nb("breaks ~ wool + tension", warpbreaks[folds != fold])
        np.testing.assert_allclose(found[folds == fold], trained.predict(warpbreaks[folds == fold], type="response"))


@pytest.mark.parametrize(
    ("function", "formula"),
    [(polr, "factor(gear) ~ wt"), (multinom, "factor(gear) ~ wt"), (lmer, "mpg ~ wt + (1 | cyl)")],
)
def test_kinds_whose_error_would_be_wrong_are_refused(mtcars, function, formula):
    with pytest.raises(LmpyError, match="cross_validate is not defined for"):
        cross_validate(function(formula, mtcars))
