"""Text that differs though the model is R's, numbers that must not be excused, and lmpy's listed departures."""

import numpy as np
import pandas as pd
import pytest

from fixtures.record import HERE
from lmpy import bptest, coeftest, dataset, glm, lm, options, vcov_cl, vcov_hc
from lmpy.testing import assert_matches_r
from lmpy.testing.r_output.transcript import chosen_text
from tests.testing.digits import assert_changed_digits_fail

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

MTCARS = dataset("mtcars")


def from_r(command, occurrence=None):
    return chosen_text(HERE / "report/edges.Rout", command, occurrence)


@pytest.mark.parametrize(
    ("command", "port"),
    [
        (
            'summary(lm(as.formula(paste("mpg ~", paste(terms, collapse = " + "))), data = mtcars))',
            lambda: lm("mpg ~ wt + hp", MTCARS).summary(),
        ),
        ('lm(reformulate(terms, "mpg"), mtcars)', lambda: lm("mpg ~ wt + hp", MTCARS)),
        ("lapply(list(mpg ~ wt + hp), lm, data = mtcars)[[1]]", lambda: lm("mpg ~ wt + hp", MTCARS)),
        (
            'do.call("lm", list(mpg ~ wt + hp, data = mtcars[1:6, c("mpg", "wt", "hp")], weights = c(1,2,1,2,3,1)))',
            lambda: lm("mpg ~ wt + hp", MTCARS[:6], weights=[1, 2, 1, 2, 3, 1]),
        ),
        (
            "lm(breaks ~ tension, warpbreaks, contrasts = list(tension = contr.sum))",
            lambda: lm("breaks ~ tension", dataset("warpbreaks"), contrasts={"tension": "contr.sum"}),
        ),
        ("lm(mpg ~ wt, mtcars, subset = mtcars$cyl > 4)", lambda: lm("mpg ~ wt", MTCARS, subset="cyl > 4")),
    ],
)
def test_a_call_that_is_written_another_way(command, port):
    result, text = port(), from_r(command)
    assert_matches_r(result, text)
    call, heading, numbers = text.partition("Coefficients:")
    with pytest.raises(AssertionError):
        assert_matches_r(result, call + heading + numbers.replace("8", "6", 1))


def test_a_call_that_starts_with_the_function_itself():
    fit = lm("mpg ~ wt + hp", MTCARS)
    made_up = '(function (formula, ...) \n{\n    if (nchar("})") > 1) \n        cat("a (", 2)\n\n    toast\n})'
    text = from_r('lm(reformulate(terms, "mpg"), mtcars)').replace("lm(", made_up + "(")
    assert_matches_r(fit, text.replace('reformulate(terms, "mpg")', "mpg ~ wt + hp"))
    with pytest.raises(AssertionError, match="another formula"):
        assert_matches_r(fit, text.replace('reformulate(terms, "mpg")', "mpg ~ hp + wt"))


def test_another_argument_in_the_call_fails():
    text = from_r("lm(mpg ~ wt, mtcars, subset = mtcars$cyl > 4)")
    with pytest.raises(AssertionError, match="other arguments in the call"):
        assert_matches_r(lm("mpg ~ wt", MTCARS, subset="cyl > 5"), text)


@pytest.mark.parametrize("language", [1, 2, 3], ids=["German", "French", "Chinese"])
@pytest.mark.parametrize(("name", "rows"), [("many", 153), ("one", 9)])
def test_deleted_observations_in_other_languages(language, name, rows):
    summary, text = lm("Ozone ~ Wind", dataset("airquality")[:rows]).summary(), from_r(f"summary({name})", language)
    assert "deleted" not in text
    assert_matches_r(summary, text)
    (line,) = (each for each in text.split("\n") if each.startswith("  ("))
    with pytest.raises(AssertionError):
        assert_matches_r(summary, text.replace(line, line.replace("37", "38").replace("1", "2")))


@pytest.mark.parametrize("generic", ["summary", "anova", "tidy"])
def test_a_perfect_fit(generic):
    result, text = getattr(lm("I(0.1 + 0.3 * wt) ~ wt + hp", MTCARS), generic)(), from_r(f"{generic}(perfect)")
    assert_matches_r(result, text)
    with pytest.raises(AssertionError):
        assert_matches_r(result, text.replace("2.6711", "2.6713").replace("1.000e-", "1.002e-"))


def test_a_perfect_fit_s_f_must_still_be_vast():
    with pytest.raises(AssertionError, match="F-statistic"):
        assert_matches_r(
            lm("I(0.1 + 0.3 * wt) ~ wt + hp", MTCARS).summary(), from_r("summary(perfect)").replace("e+31", "e+03")
        )


def test_a_standard_error_that_is_noise():
    fit = lm("y ~ 0 + g", {"y": [0.1, 0.1, 0.1, 1.3, 2.9, 7.1], "g": list("aaabbb")})
    tests, text = coeftest(fit, vcov=vcov_hc(fit, type="HC1")), from_r('coeftest(flat, vcovHC(flat, "HC1"))')
    assert_matches_r(tests, text)
    for old, new in (("7.2528e-16", "7.2528e-04"), ("1.7295", "1.7297"), ("1.0000e-01", "1.0002e-01")):
        with pytest.raises(AssertionError, match=new):
            assert_matches_r(tests, text.replace(old, new))


def test_a_robust_variance_that_cancels():
    fit = lm("y ~ g", {"y": [1.3, 2.9, 7.1, 0.1, 0.1, 0.1, 0.7, 0.7], "g": pd.Categorical([3, 3, 3, 1, 1, 1, 2, 2])})
    tests, text = coeftest(fit, vcov_hc(fit, "HC1")), from_r('coeftest(cancelled, vcovHC(cancelled, "HC1"))')
    assert_matches_r(tests, text)
    with pytest.raises(AssertionError, match="g3, Std"):
        assert_matches_r(tests, text.replace("1.786", "1.789"))


def test_noise_beside_numbers_that_r_rounded_twice():
    text = from_r("print(summary(twice), digits = 3)")
    fit = lm("y ~ g", {"y": [407.47, 1000.7, 2000.7, 0.7, 0.3], "g": list("abbbc")})
    assert "e-1" in text
    assert_matches_r(fit.summary(), text)


def test_residuals_that_are_noise():
    fit = lm("y ~ g", {"y": [0.7, 1.3, 2.9, 7.1, 0.3], "g": list("abbbc")})
    text = from_r('resid(lm(y ~ g, data.frame(y = c(0.7, 1.3, 2.9, 7.1, 0.3), g = c("a", "b", "b", "b", "c"))))')
    assert_matches_r(fit.resid(), text)
    with pytest.raises(AssertionError, match="e-0"):
        assert_matches_r(fit.resid(), text.replace("e-1", "e-0"))


def test_errors_that_are_all_nan_are_not_padded():
    text = from_r("print(summary(lm(y ~ x, data.frame(y = c(123456.7891, -2), x = 1:2))), digits = 12)")
    with options(digits=15):
        ours = str(lm("y ~ x", {"y": [123456.7891, -2], "x": [1, 2]}).summary())
    assert ours.split("Coefficients:")[1].split("\n\n")[0] in text


def test_a_coefficient_that_is_noise():
    data = {"y": [0.3, 1.1, 0.7, 1.1, 0.3], "x": [-0.2, -0.1, 0, 0.1, 0.2], "z": [1, 4, 9, 4, 1]}
    fit = lm("y ~ x + z", data)
    for result, text in ((fit.summary(), from_r("summary(even)")), (fit.coef(), from_r("coef(even)"))):
        assert_matches_r(result, text)
        with pytest.raises(AssertionError, match="e-07"):
            assert_matches_r(result, text.replace("e-17", "e-07"))


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("coef(tiny)", lambda fit: fit.coef()),
        ("coef(summary(tiny))", lambda fit: fit.summary().coefficients),
        ("as.data.frame(tidy(tiny))", lambda fit: fit.tidy()),
    ],
)
def test_a_significant_coefficient_of_1e_15_has_a_sign(command, part):
    result, text = part(lm("mpg ~ I(wt * 5e15)", MTCARS)), from_r(command)
    assert_changed_digits_fail(result, text)
    with pytest.raises(AssertionError, match=r"R has 1\.068894e-15"):
        assert_matches_r(result, text.replace("-1.068894e-15", "1.068894e-15"))


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("coef(summary(strong))[, 4]", lambda fit: fit.summary().coefficients["Pr(>|t|)"]),
        ("coef(summary(strong))", lambda fit: fit.summary().coefficients),
        ("tidy(strong)", lambda fit: fit.tidy()),
    ],
)
def test_tiny_p_values_differ(command, part):
    result, text = part(lm("Petal.Width ~ Petal.Length + Sepal.Width", dataset("iris"))), from_r(command)
    assert_changed_digits_fail(result, text)
    with pytest.raises(AssertionError, match="e-46"):
        assert_matches_r(result, text.replace("e-82", "e-46"))


@pytest.mark.parametrize(
    ("result", "text", "command"),
    [
        ([0.4, 0.8, 0.1], "[1] 0 1 0", None),
        ([21.4, 22.3], "[1] 21 22", None),
        (21.4, "[1] 21", None),
        (pd.DataFrame({"t": [9.25, 8.5], "p": [0.3, 0.01]}), "     t p\n1 9.25 0\n2 8.50 0", None),
        (0.002, "> round(p, 3)\n[1] 0", "round(p, 3)"),
        (0.002, "> p |> round(digits = 3)\n[1] 0", "p |> round(digits = 3)"),
    ],
)
def test_a_whole_number_is_not_any_fraction(result, text, command):
    with pytest.raises(AssertionError):
        assert_matches_r(result, text, command=command)
    whole = result.assign(p=1e-4) if isinstance(result, pd.DataFrame) else np.round(result)
    assert_matches_r(whole, text, command=command)


@pytest.mark.parametrize(
    ("right", "wrong", "command", "text"),
    [
        (0.704, 0.74, "round(r, 2)", "[1] 0.7"),
        ([0.5004, 0.2], [0.54, 0.16], "round(x, 3)", "[1] 0.5 0.2"),
        ([0.0012, 0.00004], [0.0012, 0.0006], "round(x, 3)", "[1] 1e-03 0e+00"),
        ([0.0, 1.00001], [0.4, 0.8], "print(x, digits = 4)", "[1] 0 1"),
        ([0.0, 1.00001], [0.4, 1.4], "signif(x, 4)", "[1] 0 1"),
        ([0.0004, 1.0], [0.4, 1.4], 'kable(x, format = "pipe", digits = 3)', "| x|\n|--:|\n|  0|\n|  1|"),
        ([1e-20], [-5.0], "noquote(format.pval(p))", "[1] <2e-16"),
    ],
)
def test_rounding_excuses_only_the_digits_that_it_removes(right, wrong, command, text):
    assert_matches_r(right, f"> {command}\n{text}", command=command)
    with pytest.raises(AssertionError):
        assert_matches_r(wrong, f"> {command}\n{text}", command=command)


def test_a_command_may_round():
    assert_matches_r(0.74, "> round(round(r, 1), 3)\n[1] 0.7", command="round(round(r, 1), 3)")
    assert_matches_r([0.4, 0.8, 21.4], "> round(p)\n[1] 0 1 21", command="round(p)")
    assert_matches_r([0.04, 0.02], "> round(p, 1)\n[1] 0 0", command="round(p, 1)")
    assert_matches_r([21.4, 5.04], "> signif(p, 2)\n[1] 21  5", command="signif(p, 2)")


def test_r_s_profile_limits_are_roughest_near_separation():
    limits = glm("am ~ wt + hp", MTCARS, family="binomial").confint()
    assert_matches_r(limits, from_r("confint(glm(am ~ wt + hp, binomial, mtcars))"))


def departures():
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta([0, 1, 3, 4, 7, 9], "D")
    timed, fit = lm("y ~ t", pd.DataFrame({"y": [1.2, 2.9, 3.1, 4.8, 5.2, 7.7], "t": days})), lm("mpg ~ wt", MTCARS)
    clustered = vcov_cl(fit, pd.Categorical(MTCARS["carb"], range(1, 9)))
    return [
        (bptest(lm("mpg ~ wt", MTCARS, weights="hp")), "bptest(lm(mpg ~ wt, mtcars, weights = hp))", "weight"),
        (timed.summary(), "summary(lm(y ~ t, days))", "in days here and in seconds in R"),
        (timed.coef(), "coef(lm(y ~ t, days))", "in days here and in seconds in R"),
        (coeftest(fit, vcov=clustered), "coeftest(clustered, vcovCL(clustered, factor(mtcars$carb, 1:8)))", "no rows"),
        (clustered, "vcovCL(clustered, factor(mtcars$carb, 1:8))", "clusters with no rows"),
    ]


@pytest.mark.parametrize("place", range(5))
def test_a_listed_departure_is_named(place):
    result, command, words = departures()[place]
    with pytest.raises(AssertionError, match=f"listed departures.*{words}"):
        assert_matches_r(result, from_r(command))


def test_other_data_is_not_called_a_departure():
    fit = lm("mpg ~ wt", MTCARS.assign(mpg=MTCARS["mpg"] + np.arange(32) % 3))
    with pytest.raises(AssertionError, match=r"differs from R's\.\n"):
        assert_matches_r(vcov_cl(fit, "~ carb"), from_r("vcovCL(clustered, factor(mtcars$carb, 1:8))"))


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ((-11.280194, -3.2096842), '[1] -11.280194  -3.209684\nattr(,"conf.level")\n[1] 0.95'),
        (
            pd.DataFrame({"(Intercept)": 1.0, "woolB": [0.0, 1.0]}, [0, 53]),
            '   (Intercept) woolB\n1            1     0\n54           1     1\nattr(,"assign")\n[1] 0 1\n'
            'attr(,"contrasts")\nattr(,"contrasts")$wool\n[1] "contr.treatment"',
        ),
        (pd.DataFrame({"x": [1234567.891, 2345.6]}), "|           x|\n|-----------:|\n| 1,234,567.9|\n|     2,345.6|"),
        ("R2: 0.56870971234", "R2: 0.5687097"),
    ],
)
def test_what_r_adds_to_numbers(result, text):
    assert_matches_r(result, text)
    with pytest.raises(AssertionError):
        assert_matches_r(result, text.replace("4", "6", 1).replace("87", "89"))
