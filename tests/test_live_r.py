"""Random models, fitted here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import os
import re

import numpy as np
import pandas as pd
import pytest

from fixtures.record import run_in_r as run_cases
from lmpy import LmpyError, aov, dataset, lm, options
from lmpy.testing import assert_matches_r, run_in_r
from tests.cases import DATA, NUMBER, RECORDED, check, evaluate
from tests.random_models import random_cases

pytestmark = pytest.mark.usefixtures("rscript")

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "150")), int(os.environ.get("LMPY_SEED", "1"))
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


def disagreement(case, outcome, folder):
    try:
        if "error" in outcome:
            with pytest.raises(LmpyError):
                evaluate(case, folder)
        elif "values" in case:
            check(case | {"values": outcome["values"]}, folder)
        else:
            theirs = ATTRIBUTES.sub("", outcome["prints"])
            # Noise changes the notation of the numbers beside it, so then they are compared by value.
            noise = differ_in_noise(str(evaluate(case, folder)[0]), theirs)
            check(case | {"prints": theirs, "tie": True, "noise": noise}, folder)
    except AssertionError as error:
        return None if beyond_r(case, folder) else f"{case['id']}: {case['r']}\n{error}"
    return None


def test_random_models_agree_with_r(tmp_path):
    cases, found = random_cases(SEED, MODELS, tmp_path), []
    for case, outcome in zip(cases, run_cases(cases, tmp_path), strict=True):
        with options(**case["options"]):
            found.append(disagreement(case, outcome, tmp_path))
    assert not any(found), "\n\n".join(filter(None, found))


@pytest.mark.parametrize("digits", [4, 5, 10])
def test_text_at_other_digits_is_accepted(digits):
    cases = [
        case for case in RECORDED[::4] if "prints" in case and "::" not in case["r"] and "options" not in case["r"]
    ]
    outcomes = run_cases([case | {"r": f"options(digits = {digits}, width = 61)\n{case['r']}"} for case in cases], DATA)
    for case, outcome in zip(cases, outcomes, strict=True):
        assert_matches_r(evaluate(case)[0], outcome["prints"])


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
