"""What a fit promises: its call, its immutability, and the changes that make no difference to it."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmpy import LmpyError, aov, dataset, fwls, lm, options, pcr, set_options

FORMULA = "mpg ~ poly(wt, 2) + hp * factor(cyl)"


def call_line(fit):
    return str(fit).split("\n")[2]


def test_the_call_shows_the_callers_names(mtcars):
    first = second = mtcars
    w = first["wt"]
    assert call_line(lm("mpg ~ wt", second, weights=w)) == "lm(formula = mpg ~ wt, data = second, weights = w)"
    assert (
        call_line(lm("mpg ~ wt", weights=first.wt, data=second))
        == "lm(formula = mpg ~ wt, data = second, weights = weights)"
    )
    assert call_line(lm("mpg ~ wt", first.head(9))) == "lm(formula = mpg ~ wt, data = data)"
    assert call_line(lm("mpg ~ wt", first, data_name="cars[1:9,]")) == "lm(formula = mpg ~ wt, data = cars[1:9, ])"
    assert [call_line(lm("mpg ~ 1", part)) for part in [first]] == ["lm(formula = mpg ~ 1, data = part)"]


def test_the_callers_arrays_count_only_without_data(mtcars):
    z = mtcars["hp"].to_numpy()
    mpg = mtcars["mpg"]
    assert lm("mpg ~ z").resid().index.equals(mpg.index)
    assert lm("mpg ~ z").predict({"z": z[:1]}).item() == pytest.approx(lm("mpg ~ hp", mtcars).fitted().iloc[0])
    with pytest.raises(LmpyError, match="object 'z' not found"):
        lm("mpg ~ z", mtcars)


@pytest.mark.filterwarnings("ignore:the data has been edited")
def test_later_changes_to_the_data_do_not_reach_the_fit(mtcars):
    weights, arrays = np.ones(32), {name: column.to_numpy(copy=True) for name, column in mtcars.items()}
    fits = [lm(FORMULA, mtcars, weights=weights), lm(FORMULA, arrays)]

    def state():
        return [(str(fit.update(". ~ . + qsec").summary()), fit.fitted().tolist(), fit.model.to_dict()) for fit in fits]

    pd.testing.assert_frame_equal(mtcars, dataset("mtcars"))
    before = state()
    mtcars.iloc[:, [0, 6]] = 0.0
    weights[0], arrays["mpg"][:] = 9, 0
    for fit in fits:
        for result in (fit.coef(), fit.coef(complete=False), fit.resid(), fit.model, fit.model_matrix(), fit.vcov()):
            result.iloc[0] = result.iloc[1]
    assert state() == before
    with pytest.raises(AttributeError):
        fits[0].coefficients = None


@pytest.mark.parametrize("make", [lm, aov, fwls, lambda *given: pcr(*given, ncomp=2)])
def test_pickle(mtcars, make):
    fit = make(FORMULA, mtcars)
    text = str(fit.summary())
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == text == str(pickle.loads(pickle.dumps(fit.summary())))
    pd.testing.assert_series_equal(copy.predict(mtcars[:3]), fit.predict(mtcars[:3]))


@given(st.permutations(range(32)))
def test_row_order_changes_nothing(order):
    mtcars = dataset("mtcars")
    fit, shuffled = (lm(FORMULA, each, weights="carb - 1") for each in (mtcars, mtcars.iloc[order]))
    pd.testing.assert_frame_equal(shuffled.summary().coefficients, fit.summary().coefficients, rtol=1e-10)
    pd.testing.assert_series_equal(shuffled.resid()[mtcars.index], fit.resid(), rtol=1e-10)


@given(st.sampled_from(["mpg", "hp", "wt"]), st.sampled_from([-300, -160, -20, 7, 160, 300]))
def test_units_change_no_test(column, power):
    mtcars = dataset("mtcars")
    plain = lm(FORMULA, mtcars)
    scaled = lm(FORMULA, mtcars.assign(**{column: mtcars[column] * 10.0**power}))
    np.testing.assert_allclose(
        scaled.summary().coefficients["t value"], plain.summary().coefficients["t value"], rtol=1e-9
    )
    np.testing.assert_allclose(scaled.summary().fstatistic, plain.summary().fstatistic, rtol=1e-9)
    np.testing.assert_allclose(scaled.cooks_distance(), plain.cooks_distance(), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:essentially perfect fit")
@pytest.mark.parametrize("value", [0, 0.1, -3e200])
def test_a_constant_response_has_no_r_squared(mtcars, value):
    summary = lm("y ~ wt", mtcars.assign(y=value), weights="hp").summary()
    assert np.isnan(summary.r_squared)
    assert (summary.sigma, summary.coefficients["Estimate"]["wt"]) == (0, 0)


def test_threads_keep_their_own_options(mtcars):
    together = threading.Barrier(4)

    def printed(digits, meet=lambda: None):
        with options(digits=digits, contrasts=("contr.sum" if digits % 2 else "contr.SAS", "contr.poly")):
            meet()
            return {str(lm(FORMULA, mtcars).summary()) for _ in range(10)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(printed, range(6, 10), [together.wait] * 4)) == list(map(printed, range(6, 10)))


def test_set_options_lasts_and_reaches_other_threads(mtcars):
    former = set_options(show_signif_stars=False)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert "***" not in pool.submit(str, lm(FORMULA, mtcars).summary()).result()
    finally:
        set_options(**former)
    with pytest.raises(LmpyError, match="Did you mean 'digits'"):
        set_options(digit=3)


def test_sums_of_squares_and_other_attributes(mtcars):
    fit = lm("mpg ~ wt + hp", mtcars)
    summary, matrix = fit.summary(), fit.model_matrix()
    assert summary.tss == pytest.approx(31 * mtcars["mpg"].var())
    assert (summary.ess + summary.rss, summary.ess / summary.tss) == pytest.approx((summary.tss, summary.r_squared))
    np.testing.assert_allclose(summary.cov_unscaled, np.linalg.inv(matrix.T @ matrix))
    np.testing.assert_allclose(fit.fitted_values + fit.residuals, mtcars["mpg"])
    assert (summary.df, summary.aliased.any(), fit.weights) == ((3, 29, 3), False, None)
