import pytest

import lmpy
from lmpy import LmpyError, lm
from lmpy.models import guesses


@pytest.mark.parametrize(
    ("guess", "call"),
    [("params", "coef()"), ("pvalues", "p.value"), ("rsquared", "r_squared"), ("conf_int", "confint"), ("AIC", "aic")],
)
def test_a_first_guess_names_the_right_call(mtcars, guess, call):
    fit = lm("mpg ~ wt", mtcars)
    with pytest.raises(LmpyError) as error:
        getattr(fit, guess)
    assert call in str(error.value).partition("; use fit.")[2] and not hasattr(fit, guess)


def test_the_advice_runs(mtcars):
    names = vars(lmpy) | {"fit": lm("mpg ~ wt + hp", mtcars), "newdata": mtcars}
    for call in guesses._CALLS:
        if call.startswith(("fit.", "anova", "coeftest")):
            assert eval(call, names) is not None


def test_advice_that_would_fail_is_not_given(mtcars):
    with pytest.raises(LmpyError, match="one response at a time"):
        _ = lm("cbind(mpg, hp) ~ wt", mtcars).rsquared


def test_guesses_at_the_package_and_at_lm(mtcars):
    for name, call in (("TukeyHSD", r"tukey_hsd\(fit\)"), ("summary", r"fit\.summary\(\)")):
        with pytest.raises(LmpyError, match=call):
            getattr(lmpy, name)
    with pytest.raises(LmpyError, match=r"use glm\("):
        lm("am ~ wt", mtcars, family="binomial")
