"""Every output of a report that R knitted from an .rds file, proven from each form of the report."""

import functools

import numpy as np
import pandas as pd
import pytest

import lmpy
from fixtures.record import HERE
from lmpy import LmpyError
from lmpy.cli import main
from lmpy.testing import assert_matches_r, parse_summary
from lmpy.testing.r_output.transcript import chosen_text, read_exchanges
from tests.cases import PUBLIC
from tests.testing.digits import assert_changed_digits_fail

REPORT = HERE / "report"
FORMS = ["report.md", "collapsed.md", "bare.md", "report.html", "report.Rout"]

SETUP = """
trial = read_data(REPORT / "trial.rds")
fit = lm("score ~ arm + age + log(dose) + smoker", trial)
new = pd.DataFrame({"arm": ["placebo", "high"], "age": [40, 62], "dose": [6, 9.5], "smoker": [False, True]})
wide = fit.update(". ~ . + site + stage + enrolled")
built = lm("score ~ arm + age", trial, subset="age > 40", contrasts={"arm": "contr.sum"})
groups = aov("score ~ arm * site", trial)
relapses = glm("relapse ~ arm + age", trial, family="binomial")
"""
#: R's command, with its occurrence where it is repeated, and the port.
PORTS = {
    "nrow(trial)": "len(trial)",
    "head(trial, 4)": "trial.head(4)",
    "fit": "fit",
    ("summary(fit)", 1): "fit.summary()",
    "anova(fit)": "fit.anova()",
    "Anova(fit, type = 2)": "anova(fit, type=2)",
    "confint(fit, level = 0.9)": "fit.confint(level=0.9)",
    "coef(fit)": "fit.coef()",
    "AIC(fit)": "fit.aic()",
    "BIC(fit)": "fit.bic()",
    "logLik(fit)": "fit.log_lik()",
    "summary(fit)$r.squared": "fit.summary().r_squared",
    "coef(fit)['age']": "fit.coef()['age']",
    "round(coef(summary(fit)), 3)": "fit.summary().coefficients",
    "vcov(fit)": "fit.vcov()",
    "tidy(fit, conf.int = TRUE)": "fit.tidy(conf_int=True)",
    "glance(fit)": "fit.glance()",
    "augment(fit)": "fit.augment()",
    "as.data.frame(glance(fit))": "fit.glance()",
    "as.data.frame(tidy(fit))": "fit.tidy()",
    "tidy(anova(fit))": "fit.anova().tidy()",
    'kable(tidy(fit), digits = 3, caption = "Coefficients")': "fit.tidy()",
    "kable(anova(fit))": "fit.anova()",
    'kable(coef(summary(fit)), format = "html")': "fit.summary().coefficients",
    'kable(confint(fit), format = "simple")': "fit.confint()",
    "predict(fit, new)": "fit.predict(new)",
    'predict(fit, new, interval = "prediction")': "fit.predict(new, interval='prediction')",
    "predict(fit, new, se.fit = TRUE)": "fit.predict(new, se_fit=True)",
    'predict(fit, new, se.fit = TRUE, interval = "confidence")': "fit.predict(new, se_fit=True, interval='confidence')",
    'predict(fit, new, type = "terms", se.fit = TRUE)': "fit.predict(new, type='terms', se_fit=True)",
    "shapiro.test(resid(fit))": "shapiro_test(fit)",
    "bptest(fit)": "bptest(fit)",
    "vif(fit)": "vif(fit)",
    "head(cooks.distance(fit))": "fit.cooks_distance().head(6)",
    'coeftest(fit, vcov = vcovHC(fit, type = "HC1"))': "coeftest(fit, vcov=vcov_hc(fit, type='HC1'))",
    'linearHypothesis(fit, "armlow = armhigh")': "linear_hypothesis(fit, 'armlow = armhigh')",
    'drop1(fit, test = "F")': "fit.drop1(test='F')",
    "anova(fit, wide)": "anova(fit, wide)",
    "coef(wide)": "wide.coef()",
    "summary(built)": "built.summary()",
    'do.call("lm", list(sleep ~ age, data = trial[1:12, c("sleep", "age")]))': "lm('sleep ~ age', trial[:12])",
    "summary(groups)": "groups.summary()",
    'TukeyHSD(groups, "arm")': "tukey_hsd(groups, 'arm')",
    "summary(manova(cbind(score, sleep) ~ arm + age, data = trial))": (
        "manova('cbind(score, sleep) ~ arm + age', trial).summary()"
    ),
    "summary(rlm(score ~ arm + age, data = trial))": "rlm('score ~ arm + age', trial).summary()",
    "emmeans(fit, ~ arm)": "emmeans(fit, '~ arm')",
    "pairs(emmeans(fit, ~ arm))": "emmeans(fit, '~ arm').pairs()",
    ("summary(fit)", 2): "relapses.summary()",
    "exp(confint(fit))": "np.exp(relapses.confint())",
    'anova(fit, test = "Chisq")': "relapses.anova(test='Chisq')",
    'predict(fit, new, type = "response", se.fit = TRUE)': "relapses.predict(new, type='response', se_fit=True)",
    "glm(visits ~ age, family = poisson(), data = trial) |> tidy(exponentiate = TRUE)": (
        "glm('visits ~ age', trial, family='poisson').tidy(exponentiate=True)"
    ),
}


@functools.cache
def ported():
    names = {"np": np, "pd": pd, "REPORT": REPORT} | PUBLIC
    exec(SETUP, names)
    return {key if isinstance(key, tuple) else (key, None): eval(code, names) for key, code in PORTS.items()}


@pytest.mark.parametrize("form", FORMS)
def test_every_output_is_proven(form):
    for (command, occurrence), result in ported().items():
        assert_matches_r(result, REPORT / form, command=command, occurrence=occurrence)


def test_no_output_is_left_out():
    log = (REPORT / "report.Rout").read_text("utf-8")
    printed = [each for each in read_exchanges(log) if any(each.output) and each.statements[0][0] != "library"]
    assert sum(len(each.statements) for each in printed) == len(PORTS)


@pytest.mark.parametrize("form", FORMS)
def test_no_result_passes_for_another_output(form):
    results = list(ported().values())
    for (command, occurrence), other in zip(ported(), results[-11:] + results[:-11], strict=True):
        with pytest.raises((AssertionError, LmpyError)):
            assert_matches_r(other, REPORT / form, command=command, occurrence=occurrence)


@pytest.mark.parametrize("key", [key for key in PORTS if key != "exp(confint(fit))"], ids=str)
def test_a_changed_digit_fails(key):
    key = key if isinstance(key, tuple) else (key, None)
    assert_changed_digits_fail(ported()[key], chosen_text(REPORT / "report.md", *key), most=12)


def test_profile_limits_agree_as_far_as_r_computes_them():
    result, text = ported()["exp(confint(fit))", None], chosen_text(REPORT / "report.md", "exp(confint(fit))", None)
    with pytest.raises(AssertionError, match="R interpolates profile limits"):
        assert_matches_r(result, text.replace("2.3071552", "2.3121552"))
    with pytest.raises(AssertionError, match="if these are a glm's limits"):
        assert_matches_r(pd.DataFrame(result.to_dict()), text)


@pytest.mark.parametrize("form", FORMS[:4])
def test_exact_bytes_from_a_report(form):
    check = functools.partial(assert_matches_r, ported()["anova(fit)", None], REPORT / form, command="anova(fit)")
    with lmpy.options(use_fancy_quotes=False):  # As knitr sets it.
        check(exact=True)
    with pytest.raises(AssertionError, match="bytes differ"):
        check(exact=True)


def test_a_table_with_two_levels_of_rows():
    tukey = ported()['TukeyHSD(groups, "arm")', None]
    rows = (f"|{name}|{diff}|" for name, diff in (("low-placebo", 0.87), ("high-placebo", 5.68), ("high-low", 4.82)))
    assert_matches_r(tukey.to_frame()[["diff"]], "\n".join(["| |diff|", "|:-|-:|", *rows]))
    with pytest.raises(AssertionError):
        assert_matches_r(tukey, REPORT / "report.md", command="augment(fit)")


def test_a_shortened_tibble_is_not_lmpy_s_bytes():
    with pytest.raises(AssertionError, match="bytes differ"):
        assert_matches_r(ported()["augment(fit)", None], REPORT / "report.md", command="augment(fit)", exact=True)


@pytest.mark.parametrize("form", FORMS)
def test_occurrence(form):
    first, second = (ported()["summary(fit)", place] for place in (1, 2))
    check = functools.partial(assert_matches_r, expected=REPORT / form, command="summary(fit)")
    check(second, occurrence=-1)
    check(first, occurrence=-2)
    for result, place in ((first, 2), (first, -1), (second, 1)):
        with pytest.raises(AssertionError):
            check(result, occurrence=place)
    for place, words in ((None, "2 times, with different output"), (3, "no occurrence 3"), (0, "counts from 1")):
        with pytest.raises(LmpyError, match=words):
            check(first, occurrence=place)
    assert parse_summary(REPORT / form, command="summary(fit)", occurrence=1).deleted == 3


def test_the_command_line_picks_an_output(capsys):
    def status(*arguments):
        model = ["score ~ arm + age + log(dose) + smoker", str(REPORT / "trial.rds")]
        return main([*model, "--check", str(REPORT / "report.html"), *arguments])

    assert status("--command", "summary(fit)", "--occurrence", "1") == 0
    assert status("--command", "anova(fit)", "--show", "anova") == 0
    assert status("--command", "summary(fit)", "--occurrence", "-1") == 1
    assert status() == 1
    assert status("--command", "summary(fits)") == 2
    assert "The nearest are: summary(fit)" in capsys.readouterr().err
