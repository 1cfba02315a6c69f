"""lmpy.testing accepts R's text however it was saved, and can fail."""

import contextlib
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, dataset, lm
from lmpy.printing.result import Result
from lmpy.testing import assert_matches_r, parse_summary, run_in_r
from tests.cases import RECORDED, evaluate, load, within_last_digit

BY_ID = {case["id"]: case for case in RECORDED}
PRINTED = [case for case in RECORDED if "prints" in case]
SUMMARY = BY_ID["summary-mtcars-01"]["prints"]
LONE_NUMBER = re.compile(r"(?<![\w.)])\d+(?:\.\d+)?(?=(?:e[-+]\d+)?(?![\w.]))")


def altered(frame):
    """The frame with its measurements, but not its codes, disturbed by a few percent."""
    frame, rng = pd.DataFrame(frame), np.random.default_rng(0)
    measured = [name for name in frame.select_dtypes("number") if frame[name].nunique() > 6 and name != "k"]
    return frame.assign(**{name: frame[name] * rng.uniform(1.02, 1.2, len(frame)) for name in measured})


@pytest.mark.parametrize("case", PRINTED, ids=lambda case: case["id"])
def test_each_recorded_text_is_accepted_for_its_own_data_only(case):
    result, printed, _ = evaluate(case)
    if not isinstance(result, Result) or (printed and not printed.startswith("Start:")):
        pytest.skip("the text is not that of one result")
    assert_matches_r(result, case["prints"])
    changed = case | {"py": case["py"].replace("pd.DataFrame(", "altered(")}
    try:
        other = evaluate(changed, altered=altered, **{name: altered(load(name)) for name in case["data"]})[0]
    except LmpyError:
        return  # Disturbed counts and codes are no longer fit for every model.
    if not within_last_digit(str(other), str(result)):
        with pytest.raises(AssertionError, match="differs from R's"):
            assert_matches_r(other, case["prints"])


@pytest.mark.parametrize(
    "name",
    [
        "summary-mtcars-01",
        "summary-mtcars-02",
        "summary-mtcars-55",
        "summary-airquality-01",
        "inputs-large-scale-01",
        "anova-mtcars-01",
        "anova-swiss-01",
        "checks-mtcars-01",
        "pca-usarrests-01",
        "inference-cars-01",
    ],
)
def test_any_number_changed_by_two_last_digits_is_caught(name):
    result, text = evaluate(BY_ID[name])[0], BY_ID[name]["prints"]
    numbers = list(LONE_NUMBER.finditer(text))
    assert len(numbers) >= 3
    for number in numbers:
        value = Decimal(number[0])
        for change in (2, -2):
            changed = value + Decimal(change).scaleb(value.as_tuple().exponent)
            with pytest.raises(AssertionError):
                assert_matches_r(result, f"{text[: number.start()]}{changed:f}{text[number.end() :]}")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "> fit <- lm(mpg ~ wt + hp,\n+   data = mtcars)\n> summary(fit)\n" + text + "> ",
        lambda text: "```r\nsummary(fit)\n```\n```\n" + re.sub("(?m)^", "## ", text) + "\n```",
        lambda text: "# Fit it\nsummary(fit)\n" + re.sub("(?m)^", "#> ", text),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub("(?m) +$", "", text.expandtabs()).strip(),
        lambda text: re.sub(" +", "\xa0", text),
        lambda text: text.replace("‘", "'").replace("’", "'"),
        lambda text: text.replace("data = mtcars", "data = subset(my.cars, ok), \n    na.action = na.omit"),
        lambda text: text + "Warning message:\nIn f(x) : something\n",
        lambda text: re.sub(r"(?m) \*+ *$|^---\nSignif.*\n", "", text),
    ],
)
def test_text_as_people_have_it(mtcars, saved, tmp_path):
    summary = lm("mpg ~ wt + hp", mtcars).summary()
    (tmp_path / "r.txt").write_text(saved(SUMMARY), "utf-8", newline="")
    assert_matches_r(summary, tmp_path / "r.txt")
    assert parse_summary(saved(SUMMARY)).coefficients.loc["hp"].tolist() == [-0.03177, 0.00903, -3.519, 0.00145]
    with pytest.raises(AssertionError, match="bytes differ"):
        assert_matches_r(summary, saved(SUMMARY), exact=True)


@pytest.mark.parametrize("name", ["summary-mtcars-60", *(f"summary-mtcars-{i}" for i in range(63, 68))])
def test_other_widths_and_digits(mtcars, name):
    summary = lm("mpg ~ wt * factor(cyl)", mtcars).summary()
    assert_matches_r(summary, BY_ID[name]["prints"])
    pd.testing.assert_frame_equal(parse_summary(BY_ID[name]["prints"]).coefficients, summary.coefficients, rtol=0.02)


def test_cut_off_or_longer_text_fails(mtcars):
    summary, lines = lm("mpg ~ wt + hp", mtcars).summary(), SUMMARY.strip().split("\n")
    whole = "\n".join(lines)
    for text in [
        *(whole[:end] for end in range(len(whole))),
        whole + "\n" + whole,
        whole.replace("wt + hp", "hp + wt"),
        whole.replace("\nhp", "\nHP"),
    ]:
        with pytest.raises(AssertionError):
            assert_matches_r(summary, text)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        (
            "summary-mtcars-01",
            lambda: lm("mpg ~ wt + hp", load("mtcars")[1:]).summary(),
            "another number of rows: 31 here and 32 in R",
        ),
        ("anova-mtcars-01", lambda: lm("mpg ~ wt + hp", load("mtcars")[1:]).anova(), "another number of rows"),
        ("summary-mtcars-03", lambda: lm("mpg ~ wt * cyl", load("mtcars")).summary(), "'cyl' is a factor in R"),
        (
            "summary-mtcars-01",
            lambda: lm("mpg ~ wt + hp", load("mtcars").astype({"hp": "category"})).summary(),
            "R takes it as a number",
        ),
        (
            "summary-warpbreaks-02",
            lambda: lm("breaks ~ wool + tension", load("warpbreaks")).summary(),
            "other contrasts",
        ),
        (
            "summary-warpbreaks-02",
            lambda: lm("breaks ~ wool + tension", load("warpbreaks"), contrasts={"tension": "helmert"}).summary(),
            "other contrasts",
        ),
        ("summary-mtcars-05", lambda: lm("mpg ~ wt + qsec", load("mtcars")).summary(), "R's fit has weights"),
        ("summary-mtcars-01", lambda: lm("mpg ~ wt + qsec", load("mtcars")).summary(), "another formula"),
        (
            "inputs-level-collation-01",
            lambda: evaluate(
                BY_ID["inputs-level-collation-01"]
                | {
                    "py": BY_ID["inputs-level-collation-01"]["py"].replace(
                        "data=df", "data=df.astype({'g': 'category'})"
                    )
                }
            )[0],
            "baseline level `Drug` here and `control` in R",
        ),
    ],
)
def test_a_failure_names_its_cause_first(name, make, cause):
    with pytest.raises(AssertionError) as failure:
        assert_matches_r(make(), BY_ID[name]["prints"])
    first, *cells = str(failure.value).split("\n")
    assert cause in first
    assert any("R has" in line for line in cells)


def test_parse_summary():
    parsed = parse_summary(BY_ID["summary-airquality-03"]["prints"])
    assert (parsed.sigma, parsed.df_residual, parsed.deleted, parsed.r_squared) == (21.18, 107, 42, 0.6059)
    assert (parsed.fstatistic.tolist(), parsed.f_p_value) == ([54.83, 3, 107], 2.2e-16)
    assert parse_summary(BY_ID["summary-mtcars-07"]["prints"]).aliased.to_dict() == {
        "(Intercept)": False,
        "wt": False,
        "I(2 * wt)": True,
        "hp": False,
    }


def test_parse_summary_refuses_or_reads_any_damage():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1000):
        start, end = sorted(rng.integers(len(SUMMARY), size=2))
        refused += 1
        with contextlib.suppress(LmpyError):
            parse_summary(
                SUMMARY[:start] + SUMMARY[rng.integers(start, end + 1) : end][:: rng.choice([1, -1])] + SUMMARY[end:]
            )
            refused -= 1
    assert 0 < refused < 1000


def test_run_in_r_says_what_it_lacks():
    cars = dataset("cars")
    with pytest.raises(LmpyError, match="found no 'no-such-Rscript'"):
        run_in_r(lm("dist ~ speed", cars), rscript="no-such-Rscript")
    with pytest.raises(LmpyError, match="'system' is a Python function"):
        run_in_r(lm("dist ~ system(speed)", cars, env={"system": np.sqrt}))


def test_a_tiny_coefficient_is_not_noise(mtcars):
    fit, flipped = (lm("mpg ~ I(wt * 1e13)", mtcars.assign(wt=sign * mtcars["wt"])) for sign in (1, -1))
    for ours, text in ((flipped, str(fit)), (flipped.coef(), "(Intercept) I(wt * 1e+13)\n3.729e+01 -5.344e-13")):
        with pytest.raises(AssertionError, match=r"R has -5\.344e-13"):
            assert_matches_r(ours, text)


def test_a_sum_of_squares_may_carry_the_rounding_of_the_rss_but_no_more(mtcars):
    # R's print under options(scipen = 10).
    text = """
        Single term deletions

        Model:
        I(mpg * 100000000) ~ wt + hp + disp
               Df          Sum of Sq                 RSS    AIC
        <none>                       1949906747205564160 1244.8
        wt      1 885027601943333632 2834934349148897792 1254.7
        hp      1 516918276692587264 2466825023898151424 1250.3
        disp    1    570800209099264 1950477547414663424 1242.8
    """
    table = lm("I(mpg * 1e8) ~ wt + hp + disp", mtcars).drop1()
    assert_matches_r(table, text)
    with pytest.raises(AssertionError, match=r"R has 570800209199264, lmpy has 570800209\d{6}"):
        assert_matches_r(table, text.replace("570800209099264", "570800209199264"))


@pytest.mark.parametrize("name", ["summary-mtcars-02", "checks-mtcars-01"])
def test_text_that_stops_within_its_last_number_fails(name):
    result, text = evaluate(BY_ID[name])[0], BY_ID[name]["prints"].rstrip()
    for cut in range(1, 6):
        with pytest.raises(AssertionError):
            assert_matches_r(result, text[:-cut])


def test_bare_numbers():
    fit = lm("Ozone ~ Wind", dataset("airquality"))
    assert_matches_r(fit.confint(), "2.5 % 97.5 %\n(Intercept) 82.533108 111.212681\nWind -6.918604 -4.183242")
    assert_matches_r(fit.fitted()[3:5], "4 6\n33.04 14.16")
    with pytest.raises(AssertionError):
        assert_matches_r(fit.fitted()[3:5], "4 5\n33.04 14.16")
