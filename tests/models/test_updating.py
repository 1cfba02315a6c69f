"""What was worked out for one set of rows must not be applied to another."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, bptest, dataset, fwls, glm, lm, lm_list, load, options, regsubsets, rlm


@pytest.mark.parametrize("subset", ["hp > 100", "hp > median(hp)", "-(1:5)"])
def test_the_subset_of_lm_list_is_evaluated_again(mtcars, tmp_path, subset):
    fits, other = lm_list("mpg ~ wt | am", mtcars, subset=subset), mtcars[::-1]
    fits.save(tmp_path / "fits.json")
    expected = [lm("mpg ~ wt", other, subset=subset, weights=f"as.numeric(am == {am})").coef() for am in (0, 1)]
    pickled = pickle.loads(pickle.dumps(fits))
    for each in (fits, pickled, load(tmp_path / "fits.json")):
        np.testing.assert_allclose(each.update(data=other).coef(), expected)
    pd.testing.assert_frame_equal(pickled.update().coef(), fits.coef())


def test_rows_that_lmpy_chose_do_not_carry_over(mtcars):
    group = lm_list("mpg ~ wt | am", mtcars, subset="hp > 100")[0]
    air = dataset("airquality")
    smaller = regsubsets("Wind ~ Temp + Solar.R", air, subset="1:100").fit(1)
    assert smaller.formula == "Wind ~ Temp"
    for fit, other in ((group, mtcars.head(19)), (smaller, air[::-1])):
        with pytest.raises(LmpyError, match="`subset` was given for the old data's rows"):
            fit.update(data=other)
        assert fit.update(data=other, subset=None).nobs() == len(other)


@pytest.mark.parametrize("rows", [20, 64])
def test_a_mask_is_not_cut_or_recycled(mtcars, rows):
    fit, other = lm("mpg ~ wt", mtcars, subset=mtcars.cyl.to_numpy() > 4), pd.concat([mtcars, mtcars]).head(rows)
    with pytest.raises(LmpyError, match="`subset` was given for the old data's rows"):
        fit.update(data=other)
    assert fit.update(data=mtcars.assign(wt=mtcars.hp)).nobs() == 21


def test_estimated_weights_stay_with_their_rows(mtcars):
    fit = fwls("mpg ~ wt", mtcars)
    for change in (rlm(fit).update, lambda **arguments: rlm(fit, **arguments)):
        for arguments in ({"data": mtcars[::-1]}, {"subset": "cyl > 4"}):
            with pytest.raises(LmpyError, match="estimated for its own rows"):
                change(**arguments)


@pytest.mark.parametrize("variance", [None, "~ log(hp)"])
def test_update_estimates_the_weights_again(mtcars, variance):
    fit = fwls("mpg ~ wt", mtcars, variance)
    for updated, afresh in [
        (fit.update("log(.) ~ . + qsec"), fwls("log(mpg) ~ wt + qsec", mtcars, variance)),
        (fit.update(subset="cyl > 4"), fwls("mpg ~ wt", mtcars, variance, subset="cyl > 4")),
        (fit.update(data=mtcars[5:]), fwls("mpg ~ wt", mtcars[5:], variance)),
        (fit.update(weights=None), lm("mpg ~ wt", mtcars)),
    ]:
        np.testing.assert_allclose(updated.coef(), afresh.coef())
    with pytest.raises(LmpyError, match="one response at a time"):
        fit.update("cbind(mpg, hp) ~ .")


def test_comparisons_of_terms_keep_the_estimated_weights(mtcars):
    fit = fwls("mpg ~ wt + qsec + drat", mtcars)
    fixed = lm("mpg ~ wt + qsec + drat", mtcars, weights=fit.weights)
    for compare in (lambda each: each.drop1().to_frame(), lambda each: each.step(trace=False).coef()):
        np.testing.assert_allclose(compare(fit), compare(fixed))


@pytest.mark.parametrize("edit", ["d['wt'] *= 2", "d = d.assign(wt=d.wt * 2)", "d = d[d.cyl > 4]", "d.iloc[0, 5] = 1"])
def test_update_warns_of_an_edited_frame(mtcars, edit):
    names = {"d": mtcars.copy(), "lm": lm}
    with pytest.warns(LmpyWarning, match="edited since the fit, in .*'wt'.*data=d"):
        exec(f"fit = lm('mpg ~ wt', d)\n{edit}\nagain = fit.update('. ~ . + hp')", names)
    np.testing.assert_allclose(names["again"].coef(), lm("mpg ~ wt + hp", mtcars).coef())


def test_update_is_silent_about_other_columns_and_other_frames(mtcars):
    data = mtcars.copy()
    whole, part = lm("mpg ~ wt", data), lm("mpg ~ wt", data[data.cyl > 4])
    data["qsec"] = 0
    assert (whole.update(". ~ . + hp").nobs(), part.update(". ~ . + hp").nobs()) == (32, 21)


def test_update_keeps_the_contrasts_of_the_fit(mtcars):
    fit = lm("mpg ~ factor(cyl)", mtcars)
    with options(contrasts=("contr.sum", "contr.poly")), pytest.warns(LmpyWarning, match="keeps the contrasts"):
        assert list(fit.update().coef().index) == ["(Intercept)", "factor(cyl)6", "factor(cyl)8"]


def test_a_pickled_fit_does_not_take_its_own_columns_for_all(mtcars):
    with pytest.raises(LmpyError, match="a pickled fit keeps only its own"):
        bptest(pickle.loads(pickle.dumps(lm("mpg ~ wt", mtcars))), "~ .")


def test_a_glm_takes_the_tolerance_that_is_the_default_of_lm(mtcars):
    fit = glm("mpg ~ wt + I(wt + qsec / 1e9)", mtcars, tol=1e-7)
    assert (fit.rank, fit.update(". ~ . + hp").rank, fit.update(tol=None).rank) == (2, 3, 3)
