"""Random models, fitted here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import os
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fixtures.record import run_in_r as run_cases
from lmpy import LmpyError, aov, dataset, glm, lm, manova, options, rlm
from lmpy.printing import text
from lmpy.printing.result import Result
from lmpy.testing import assert_matches_r, run_in_r
from tests.cases import DATA, NUMBER, RECORDED, check, evaluate, within_last_digit
from tests.random_models import random_cases

pytestmark = pytest.mark.usefixtures("rscript")

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "150")), int(os.environ.get("LMPY_SEED", "1"))
#: The share of all answers that may differ from R's for each reason.
MOST_EXCUSED = {"tie": 0.002, "noise": 0.01, "beyond R": 0.005}
# A listed departure: R prints these after the residuals of a scaled response.
ATTRIBUTES = re.compile(r'attr\(,"scaled:\w+"\)\n.*\n')


def differ_in_noise(ours, theirs):
    """Whether a number that only one text has is rounding noise, or has more digits than R computes."""
    ours, theirs = set(NUMBER.findall(ours)), set(NUMBER.findall(theirs))
    largest = max(abs(float(each)) for each in ours | theirs)
    return any(0 < abs(float(each)) < 1e-12 * largest or len(each) > 13 for each in ours ^ theirs)


def beyond_r(case, folder):
    """Whether the model is so ill-conditioned that R's own printed digits are not right."""
    *making, _ = case["py"].split("\n")
    fit, _, _ = evaluate(case | {"py": "\n".join([*making, making[-1].split(" =")[0]])}, folder)
    return fit._fit.solution.condition > 1e4


def verdict(case, outcome, folder):
    """How the case agrees with R, or what excuses it. It raises where nothing does."""
    if "error" in outcome:
        with pytest.raises(LmpyError):
            evaluate(case, folder)
        return "refused"
    try:
        if "values" in case:
            check(case | {"values": outcome["values"]}, folder)
            return "same values"
        result, theirs = evaluate(case, folder)[0], ATTRIBUTES.sub("", outcome["prints"])
        ours = f"{result}\n"
        if ours == theirs:
            return "same bytes"
        if differ_in_noise(ours, theirs):
            # Noise changes the notation of the numbers beside it, so then they are compared by value.
            assert_matches_r(result, theirs)
            return "noise"
        assert within_last_digit(ours, theirs), f"{ours}\n{theirs}"
        assert NUMBER.findall(ours) != NUMBER.findall(theirs), f"only the spacing differs:\n{ours}\n{theirs}"
        assert_matches_r(result, theirs)
        return "tie"
    except AssertionError:
        if beyond_r(case, folder):
            return "beyond R"
        raise


def assert_agree(cases, outcomes, folder):
    counts, faults = Counter(), []
    for case, outcome in zip(cases, outcomes, strict=True):
        try:
            with options(**case["options"]):
                counts[verdict(case, outcome, folder)] += 1
        except (AssertionError, LmpyError, pytest.fail.Exception) as error:
            faults.append(f"{case['id']}: {case['r']}\n{error}")
    print(dict(counts))
    assert not faults, "\n\n".join(faults)
    over = {excuse: counts[excuse] for excuse, share in MOST_EXCUSED.items() if counts[excuse] > 3 + share * len(cases)}
    assert not over, f"too many of {len(cases)} answers are excused: {over}"


def test_random_models_agree_with_r(tmp_path):
    cases = random_cases(SEED, MODELS, tmp_path)
    assert_agree(cases, run_cases(cases, tmp_path), tmp_path)


def test_columns_that_are_aligned_the_other_way_do_not_agree(tmp_path, monkeypatch):
    cases = [case for case in random_cases(1, 3, tmp_path) if case["id"].endswith(("summary", "anova", "drop1"))]
    outcomes = run_cases(cases, tmp_path)
    assert_agree(cases, outcomes, tmp_path)
    aligned = text._aligned
    monkeypatch.setattr(text, "_aligned", lambda column: aligned(replace(column, left=not column.left)))
    with pytest.raises(AssertionError, match="only the spacing differs"):
        assert_agree(cases, outcomes, tmp_path)


@pytest.mark.parametrize("digits", [4, 5, 9])
def test_text_at_other_digits_is_accepted(digits):
    # With `tol = 0` a case is all but singular, and R's later digits are wrong.
    plain = [case for case in RECORDED if "prints" in case and not re.search("::|options|tol = 0", case["r"])]
    pairs = [(case, result) for case in plain[digits % 3 :: 3] if isinstance(result := evaluate(case)[0], Result)]
    changed = [case | {"r": f"options(digits = {digits}, width = 61)\n{case['r']}"} for case, _ in pairs]
    for (_, result), outcome in zip(pairs, run_cases(changed, DATA), strict=True):
        assert_matches_r(result, outcome["prints"])


def test_run_in_r_sends_levels_names_and_bits_as_data(tmp_path):
    rng, bomb = np.random.default_rng(0), f'"); file.create("{tmp_path}/ran"); ("'
    odd = pd.DataFrame(
        {
            "y": 1 + 2.0**-30 * rng.normal(size=11),
            "a `b`": pd.Categorical(rng.permutation([*["z\\n", "NA", bomb] * 3, "NA", "NA"]), ["z\\n", bomb, "NA"]),
            "text": [*["control", "Drug"] * 5, None],
            "day": pd.date_range("2024-01-01", periods=11),
        },
        index=[bomb, *"abcdefghié"],
    )
    fit = lm(
        r"I((y - 1) * 2^30) ~ `a \`b\`` + text + day",
        odd,
        weights=np.arange(1.0, 12),
        data_name=f"system('touch {tmp_path}/ran')",
    )
    assert_matches_r(fit.summary(), run_in_r(fit), exact=True)
    assert not (tmp_path / "ran").exists()


def test_run_in_r_passes_arguments_and_options(mtcars):
    with options(contrasts=("contr.sum", "contr.poly"), digits=5, width=60):
        fit = lm(
            "mpg ~ poly(wt, k) + factor(cyl) + ns(hp, 2)", mtcars, subset="rownames(mtcars) != 'Valiant'", env={"k": 2}
        )
        assert_matches_r(fit.anova(), run_in_r(fit, "anova"), exact=True)
        assert_matches_r(fit, run_in_r(fit, "print"), exact=True)
    strata = aov("breaks ~ tension + Error(wool)", dataset("warpbreaks"))
    assert_matches_r(strata.summary(), run_in_r(strata), exact=True)


def test_run_in_r_speaks_english(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    fit = lm("Ozone ~ Wind", dataset("airquality"))
    assert_matches_r(fit.summary(), run_in_r(fit), exact=True)


def test_run_in_r_keeps_the_clock_of_each_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    times = pd.date_range("2024-03-29", periods=24, freq="7h", tz="UTC")
    zones = {"east": "+05:30", "west": "-08:00", "named": "Europe/Berlin", "naive": None}
    frame = pd.DataFrame({name: times.tz_convert(zone) for name, zone in zones.items()} | {"y": np.sin(range(24))})
    hours = " + ".join(f'as.numeric(format({name}, "%H"))' for name in zones)
    fit = lm(f"y ~ {hours}", frame)
    assert_matches_r(fit.summary(), run_in_r(fit), exact=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda cars: glm("carb ~ wt + offset(log(gear))", cars, family='quasipoisson(link = "log")', weights="cyl"),
        lambda cars: rlm("mpg ~ wt + factor(am)", cars, psi="bisquare"),
        lambda cars: manova("cbind(mpg, hp) ~ wt + factor(am)", cars),
    ],
    ids=["glm", "rlm", "manova"],
)
def test_run_in_r_fits_other_models(mtcars, make):
    fit = make(mtcars)
    assert_matches_r(fit.summary(), run_in_r(fit), exact=True)


def test_run_in_r_keeps_text_in_a_formula_as_text(tmp_path):
    text = f'"); file.create("{tmp_path}/ran"); ("`\\\n'
    frame = pd.DataFrame({"y": [1.5, 2.25, 4, 3, 7, 5.5], "g": [text, "b"] * 3, text: [3, 1, 4, 1, 5, 9]})
    quoted = text.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n")
    fit = lm(f"y ~ I(g == '{quoted}') + `{quoted}`", frame, subset="g != other", env={"other": text + "x"})
    assert_matches_r(fit.anova(), run_in_r(fit, "anova"))
    assert not (tmp_path / "ran").exists()
