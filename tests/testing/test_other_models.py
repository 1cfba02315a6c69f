"""`run_in_r` and `assert_matches_r` for the models that R fits with an optimiser, or through another package."""

import numpy as np
import pytest

from lmpy import aov_car, dataset, glm_nb, lm, lmer, multinom, polr
from lmpy.printing.result import NumberTable
from lmpy.testing import assert_matches_r, run_in_r

MODELS = {
    "lmer": ("sleepstudy", lambda d: lmer("Reaction ~ Days + (Days | Subject)", d, subset="Days > 0")),
    "glm_nb": ("warpbreaks", lambda d: glm_nb("breaks ~ wool + tension", d, contrasts={"tension": "contr.sum"})),
    "polr": ("housing", lambda d: polr("Sat ~ Infl + Type", d, weights="Freq", contrasts={"Type": "contr.sum"})),
    "multinom": ("housing", lambda d: multinom("Sat ~ Infl + Cont", d, weights="Freq")),
    "aov_car": ("OBrienKaiserLong", lambda d: aov_car("score ~ gender + Error(id/(phase * hour))", d)),
}


def with_one_value_changed(data):
    name = data.select_dtypes("number").columns.intersection(["Reaction", "breaks", "Freq", "score"])[0]
    return data.assign(**{name: data[name] + 5 * (np.arange(len(data)) == 5)})


@pytest.mark.parametrize("name", MODELS)
def test_r_fits_the_same_model_and_no_other(rscript, name):
    data, fit = dataset(MODELS[name][0]), MODELS[name][1]
    from_r = run_in_r(fit(data))
    assert_matches_r(fit(data).summary(), from_r)
    with pytest.raises(AssertionError, match="differs from R's"):
        assert_matches_r(fit(with_one_value_changed(data)).summary(), from_r)


def test_a_relative_bound_allows_that_much_and_no_more():
    assert_matches_r(25.5918, "[1] 25.59182", rtol=1e-5)
    with pytest.raises(AssertionError):
        assert_matches_r(25.5918, "[1] 25.59182")
    with pytest.raises(AssertionError):
        assert_matches_r(25.591, "[1] 25.59182", rtol=1e-5)


def test_a_chunk_within_a_block_quote_is_found():
    report = "> A note:\n>\n> ``` r\n> AIC(fit)\n> ```\n>\n> ```\n> ## [1] 166.0294\n> ```\n"
    assert_matches_r(lm("mpg ~ wt", dataset("mtcars")).aic(), report, command="AIC(fit)")
    with pytest.raises(AssertionError):
        assert_matches_r(lm("mpg ~ hp", dataset("mtcars")).aic(), report, command="AIC(fit)")


@pytest.mark.parametrize("text", ["[1] 166.1", "[1] 1 2 3", "Analysis of Variance Table"])
def test_no_cause_is_made_up(text):
    with pytest.raises(AssertionError) as failure:
        assert_matches_r(166.0294, text)
    assert "Likely cause" not in str(failure.value)


def test_a_plain_covariance_is_not_blamed_on_empty_clusters():
    fit = lm("dist ~ speed", dataset("cars"))
    smaller = str(NumberTable(0.9 * fit.vcov()))
    with pytest.raises(AssertionError) as failure:
        assert_matches_r(fit.vcov(), smaller)
    assert "departure" not in str(failure.value)
