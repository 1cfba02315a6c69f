import pytest

import lmpy
from lmpy import LmpyError, lm
from tests.cases import PUBLIC


@pytest.mark.parametrize(
    ("guess", "call"),
    [("params", "coef()"), ("pvalues", "p.value"), ("rsquared", "r_squared"), ("conf_int", "confint"), ("AIC", "aic")],
)
def test_a_first_guess_names_the_right_call(mtcars, guess, call):
    fit = lm("mpg ~ wt", mtcars)
    with pytest.raises(LmpyError) as error:
        getattr(fit, guess)
    assert call in str(error.value).partition("; use fit.")[2] and not hasattr(fit, guess)


GUESSES = [
    "params", "bse", "tvalues", "pvalues", "rsquared", "rsquared_adj", "fvalue", "f_pvalue", "ssr", "conf_int",
    "cov_params", "AIC", "logLik", "extractAIC", "df_resid", "fittedvalues", "get_prediction", "get_influence",
    "dropterm", "termplot", "avPlots", "Anova", "anova_lm", "cov_type", "stargazer", "studres", "hccm", "NeweyWest",
    "ncvTest", "outlierTest",
]  # fmt: skip


@pytest.mark.parametrize("guess", GUESSES)
def test_the_advice_runs(mtcars, guess):
    fit = lm("mpg ~ wt + hp", mtcars)
    with pytest.raises(LmpyError) as error:
        getattr(fit, guess)
    assert eval(str(error.value).partition("; use ")[2], PUBLIC | {"fit": fit, "newdata": mtcars}) is not None


@pytest.mark.parametrize(
    ("name", "pointer"),
    [("chisq_test", "chi2_contingency"), ("gls", "statsmodels' GLS"), ("boot", "scipy.stats.bootstrap")],
)
def test_what_lmpy_lacks_is_not_mistaken_for_a_name_like_it(name, pointer):
    with pytest.raises(LmpyError, match=f"lmpy does not have it, so see .*{pointer}") as error:
        getattr(lmpy, name)
    assert "Did you mean" not in str(error.value)


def test_advice_that_would_fail_is_not_given(mtcars):
    with pytest.raises(LmpyError, match="one response at a time"):
        _ = lm("cbind(mpg, hp) ~ wt", mtcars).rsquared


def test_guesses_at_the_package_and_at_lm(mtcars):
    for name, call in (("TukeyHSD", r"tukey_hsd\(fit\)"), ("summary", r"fit\.summary\(\)")):
        with pytest.raises(LmpyError, match=call):
            getattr(lmpy, name)
    with pytest.raises(LmpyError, match=r"use glm\("):
        lm("am ~ wt", mtcars, family="binomial")
