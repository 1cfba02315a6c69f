"""Whatever an argument of these functions holds, the answer is a result or a refusal."""

import contextlib
import inspect

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, dataset, lm

MTCARS = dataset("mtcars")
FIT = lm("mpg ~ wt + hp", MTCARS)
ODD = [None, True, -1, 2.5, np.nan, 1e308, "", "x", [], [1, "a"], [[1, 2], [3]], np.ones(32), pd.NA, object()]
CALLS = {
    **{name: {"fit": FIT} for name in ("boxcox", "bptest", "bgtest", "dwtest", "resettest", "coeftest", "diagnose")},
    **{name: {"fit": FIT} for name in ("cross_validate", "vcov_hc", "newey_west")},
    **{name: {"formula": "mpg ~ wt + hp", "data": MTCARS} for name in ("regsubsets", "lm_ridge")},
    "pcr": {"formula": "mpg ~ wt + hp", "data": MTCARS, "ncomp": 1},
    "prcomp": {"x": MTCARS},
    "vcov_cl": {"fit": FIT, "cluster": "~ carb"},
    "delta_method": {"fit": FIT, "expression": "wt / hp"},
    "linear_hypothesis": {"fit": FIT, "hypothesis": "wt = hp"},
}


@pytest.mark.filterwarnings("error", "ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("name", CALLS)
def test_no_argument_gives_a_raw_exception(name):
    function = getattr(lmpy, name)
    for argument in inspect.signature(function).parameters.keys() - {"arguments"}:
        for value in ODD:
            with contextlib.suppress(LmpyError):
                assert str(function(**CALLS[name] | {argument: value}))


def test_an_exact_fit_has_no_linear_hypothesis():
    with pytest.raises(LmpyError, match="residual sum of squares is 0"):
        lmpy.linear_hypothesis(lm("I(0 * mpg + 1) ~ wt + hp", MTCARS), "wt = hp")


def test_newey_west_chooses_its_lag_in_any_units():
    scaled = lm("I(mpg * 1e153) ~ I(wt * 1e153) + I(hp * 1e153) - 1", MTCARS / 10)
    np.testing.assert_allclose(lmpy.newey_west(scaled), lmpy.newey_west(lm("mpg ~ wt + hp - 1", MTCARS)))


def test_what_would_not_fit_in_memory_is_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["x", "y"])
    ridge = lmpy.lm_ridge("y ~ x", frame, lambdas=range(50_000))
    for use in (lmpy.cross_validate, lmpy.RidgePath.predict):
        with pytest.raises(LmpyError, match="limit of 100,000,000 predictions"):
            use(ridge)
    with pytest.raises(LmpyError, match="from 1 to 1000"):
        lmpy.bgtest(lm("y ~ x", frame), 1001)


def test_coefficients_that_overflow():
    formula = "I(mpg * 1e200) ~ I(wt * 1e-200) + hp"
    assert np.isinf(lmpy.lm_ridge(formula, MTCARS, lambdas=[0, 1]).gcv).all()
    with pytest.raises(LmpyError, match="one overflows"):
        lmpy.newey_west(lm(formula, MTCARS))


def test_centres_with_a_repeated_label_are_refused(mtcars):
    with pytest.raises(LmpyError, match="a finite number for each"):
        lmpy.prcomp(mtcars[["wt", "hp"]], center=pd.Series([1, 2, 3], ["wt", "wt", "hp"]))
