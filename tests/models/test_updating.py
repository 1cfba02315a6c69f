"""What was worked out for one set of rows must not be applied to another."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, bptest, dataset, fwls, glm, lm, lm_list, load, regsubsets, rlm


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
    for change in (fit.update, rlm(fit).update, lambda **arguments: rlm(fit, **arguments)):
        for arguments in ({"data": mtcars[::-1]}, {"subset": "cyl > 4"}):
            with pytest.raises(LmpyError, match="estimated for its own rows"):
                change(**arguments)
    np.testing.assert_allclose(fit.update("cbind(mpg, hp) ~ .").coef()["mpg"], fit.coef())


def test_a_pickled_fit_does_not_take_its_own_columns_for_all(mtcars):
    with pytest.raises(LmpyError, match="a pickled fit keeps only its own"):
        bptest(pickle.loads(pickle.dumps(lm("mpg ~ wt", mtcars))), "~ .")


def test_a_glm_takes_the_tolerance_that_is_the_default_of_lm(mtcars):
    fit = glm("mpg ~ wt + I(wt + qsec / 1e9)", mtcars, tol=1e-7)
    assert (fit.rank, fit.update(". ~ . + hp").rank, fit.update(tol=None).rank) == (2, 3, 3)
