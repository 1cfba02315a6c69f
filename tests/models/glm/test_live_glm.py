"""Random glm and rlm fits, here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which.

Only R can excuse a difference: by giving no answer, or by giving other answers when rounding falls otherwise.
"""

import collections
import functools
import itertools
import operator
import os
import re

import numpy as np
import pytest

from fixtures.record import run_in_r
from lmpy import LmpyError
from lmpy.testing import assert_matches_r
from tests.cases import evaluate, within_last_digit
from tests.models.glm.random_glms import EXACT_LIMITS, random_cases

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "50")), int(os.environ.get("LMPY_SEED", "1"))
#: R's warnings that a summary must not come without.
TROUBLE = re.compile("glm.fit: .*|non-integer .*glm!|step size truncated.*|'rlm' failed.*")
#: Each excuse for not giving R's bytes, with the largest share of the questions that may need it.
CAPS = {"tie": 0.01, "noise": 0.01, "unsettled": 0.015, "R has no answer": 0.06, "both refuse": 0.15}
REPEATS = 8


def numbers_verdict(case, result, values):
    ours, theirs = np.asarray(result, float).ravel(), np.array(values)
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    if ours.shape != theirs.shape:
        return f"{ours.shape} numbers against {theirs.shape}"
    if np.allclose(ours, theirs, 0 if EXACT_LIMITS in case["r"] else 1e-7, 1e-9 * largest, equal_nan=True):
        return "same"
    # A profile starts from a deviance that is settled to 1e-8. A deviance residual of zero is the root of noise.
    if EXACT_LIMITS in case["r"] and np.allclose(ours, theirs, 0, 1e-6 * np.ptp(theirs)):
        return "same"
    return "noise" if np.allclose(ours, theirs, 1e-7, 2e-7 * largest, equal_nan=True) else f"{ours}\n{theirs}"


def text_verdict(result, printed, expected):
    text = f"{printed}{result}\n"
    if text == expected or within_last_digit(text, expected):
        return "same" if text == expected else "tie"
    try:
        assert_matches_r(result, expected)
    except (AssertionError, LmpyError):
        return f"{text}--- R ---\n{expected}"
    return "noise" if re.search(r"\de-[1-3]\d", text + expected) else f"{text}--- R ---\n{expected}"


def verdict(case, outcome, folder):
    try:
        result, printed, warned = evaluate(case, folder)
    except LmpyError as error:
        return "both refuse" if "error" in outcome else f"refused: {error}"
    if "error" in outcome:
        # R finds no start for a refit, or one of its packages breaks. A summary's only refit is for an offset.
        refits = "offset" in case["r"] or not case["r"].endswith("summary(fit)")
        return "R has no answer" if refits or outcome["error"] == "a fit diverged" else outcome["error"]
    if "values" in case:
        found = numbers_verdict(case, result, outcome["values"])
    else:
        found = text_verdict(result, printed, outcome["prints"])
    if case["r"].endswith("summary(fit)") and not any("null deviance" in each for each in outcome["warnings"]):
        lost = [each for each in filter(TROUBLE.fullmatch, outcome["warnings"]) if each not in "\n".join(warned)]
        extra = [each for each in warned if TROUBLE.match(each) and not each.startswith(tuple(outcome["warnings"]))]
        found = f"no warning of {lost}, and R none of {extra}" if lost or extra else found
    return found


def disturbed(case, seed):
    """The case with other rounding errors in R: the rows are shuffled, or nudged where the answer is in their order."""
    nudge = 'for (v in c("x", "z", "u", "pos", "w")) d[[v]] = d[[v]] * (1 + 1e-15 * rnorm(nrow(d)))'
    change = nudge if "values" in case else "d = d[sample(nrow(d)), ]"
    return case | {"r": case["r"].replace("; fit = ", f"; set.seed({seed}); {change}; fit = ", 1)}


def figures(answer):
    """The words and numbers of a text, or the numbers of an array to four digits with their places."""
    if "prints" in answer:
        return collections.Counter(answer["prints"].split())
    return collections.Counter(f"{place}: {value:.4g}" for place, value in enumerate(answer["values"]))


def is_unsettled(case, outcome, repeats, folder):
    """Whether rounding steers R's answer, and lmpy gives all of it that rounding leaves alone."""
    if any("error" in each for each in [outcome, *repeats]):
        return False
    try:
        result, printed, _ = evaluate(case, folder)
    except LmpyError:
        return False
    ours = {"values": np.asarray(result, float).ravel()} if "values" in case else {"prints": f"{printed}{result}"}
    steady = functools.reduce(operator.and_, map(figures, repeats))
    return bool(steady) and steady < figures(outcome) and steady <= figures(ours)


def verdicts_of(cases, folder, ask=run_in_r):
    outcomes = ask(cases, folder)
    verdicts = [verdict(case, outcome, folder) for case, outcome in zip(cases, outcomes, strict=True)]
    doubted = [i for i, each in enumerate(verdicts) if each != "same" and each not in CAPS]
    again = iter(
        ask([disturbed(cases[i], seed) for i in doubted for seed in range(REPEATS)], folder) if doubted else []
    )
    for i in doubted:
        if is_unsettled(cases[i], outcomes[i], list(itertools.islice(again, REPEATS)), folder):
            verdicts[i] = "unsettled"
    return verdicts


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize("robust", [False, True], ids=["glm", "rlm"])
def test_random_models_agree_with_r(robust, tmp_path):
    models = random_cases(SEED, MODELS // 3 if robust else MODELS, tmp_path, robust)
    cases = [case for model in models for case in model]
    verdicts = verdicts_of(cases, tmp_path)
    tally = collections.Counter(each if each == "same" or each in CAPS else "wrong" for each in verdicts)
    print(dict(tally))
    wrong = [
        f"### {case['id']}: {case['py']}\n{each}"
        for case, each in zip(cases, verdicts, strict=True)
        if each not in tally
    ]
    assert not wrong, "\n\n".join(wrong)
    assert [excuse for excuse, cap in CAPS.items() if tally[excuse] > 2 + cap * len(cases)] == []


def garbage_from_r(cases, folder):
    """R's outcomes, with its warnings and errors, but with every number replaced."""
    outcomes = run_in_r(cases, folder)
    for outcome in outcomes:
        if "values" in outcome:
            outcome["values"] = [3 * each + 7 for each in np.nan_to_num(outcome["values"], posinf=0, neginf=0)]
        if "prints" in outcome:
            outcome["prints"] = outcome["prints"].translate(str.maketrans("0123456789", "5678901234"))
    return outcomes


@pytest.mark.usefixtures("rscript")
def test_no_question_passes_on_garbage(tmp_path):
    cases = [case for model in random_cases(SEED, MODELS // 8, tmp_path) for case in model]
    verdicts = verdicts_of(cases, tmp_path, garbage_from_r)
    answered = [each for each in verdicts if each not in ("both refuse", "R has no answer")]
    assert len(answered) > len(cases) / 2
    assert [each for each in answered if each == "same" or each in CAPS] == []
