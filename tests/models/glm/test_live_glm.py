"""Random glm and rlm fits, here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import collections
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
CAPS = {
    "tie": 0.01,
    "noise": 0.01,
    "unsettled": 0.015,
    "R departs from itself": 0.03,
    "only R fails": 0.04,
    "refused by design": 0.01,
    "both refuse": 0.15,
}
BY_DESIGN = re.compile(
    "lrtest needs a likelihood|have lost all their weight|has no robust covariances|AIC is inf|the model of no terms"
)


def fit_of(case, folder):
    return evaluate(case | {"py": case["py"].rpartition("\n")[0] + "\nfit"}, folder)[0]


def is_unsettled(case, outcome, folder):
    """Whether some iterations ran off, hit a bound or were cut short in a refit, so that rounding steers them."""
    fit = fit_of(case, folder)._fit
    said = "\n".join([*outcome["warnings"], *evaluate(case, folder)[2]])
    ran_off = re.search("separation|boundary|truncated|numerically 0|diverged|ran off|null deviance did not", said)
    refits = re.search("add1|Anova", case["r"])
    return bool(ran_off or ("not converge" in said and (refits or fit.converged or "maxit" not in case["r"])))


def departs(case, folder):
    """Where R's answer is wrong, as docs/differences.md lists. tests/glm/test_using_a_glm.py has the right ones."""
    model, _, question = case["r"].rpartition("; ")
    if "Rao" in question:
        return ("add1" in question and "offset" in model) or ("anova" not in question and "~ 0 +" in model)
    if "sandwich::" in question:
        return "weights" in model if "rlm(" in model else not fit_of(case, folder).prior_weights.all()
    if question.startswith(("dffits", "dfbetas", "covratio", "rstudent")):
        return bool(fit_of(case, folder)._fit.counts.missing and np.isnan(evaluate(case, folder)[0]).any(axis=None))
    return False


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
        return "both refuse" if "error" in outcome else "refused by design" if BY_DESIGN.search(str(error)) else error
    if "error" in outcome:
        # R finds no start for a refit, or one of its packages breaks. A summary's only refit is for an offset.
        refits = "offset" in case["r"] or not case["r"].endswith("summary(fit)")
        return "only R fails" if refits else outcome["error"]
    if "values" in case:
        found = numbers_verdict(case, result, outcome["values"])
    else:
        found = text_verdict(result, printed, outcome["prints"])
    if case["r"].endswith("summary(fit)") and not any("null deviance" in each for each in outcome["warnings"]):
        lost = [each for each in filter(TROUBLE.fullmatch, outcome["warnings"]) if each not in "\n".join(warned)]
        extra = [each for each in warned if TROUBLE.match(each) and not each.startswith(tuple(outcome["warnings"]))]
        found = f"no warning of {lost}, and R none of {extra}" if lost or extra else found
    if found == "same" or found in CAPS:
        return found
    return (
        "R departs from itself"
        if departs(case, folder)
        else "unsettled"
        if is_unsettled(case, outcome, folder)
        else found
    )


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize("robust", [False, True], ids=["glm", "rlm"])
def test_random_models_agree_with_r(robust, tmp_path):
    models = random_cases(SEED, MODELS // 3 if robust else MODELS, tmp_path, robust)
    cases = [case for model in models for case in model]
    outcomes = run_in_r(cases, tmp_path)
    verdicts = [str(verdict(case, outcome, tmp_path)) for case, outcome in zip(cases, outcomes, strict=True)]
    tally = collections.Counter(each if each == "same" or each in CAPS else "wrong" for each in verdicts)
    print(dict(tally))
    wrong = [
        f"### {case['id']}: {case['r']}\n{each}"
        for case, each in zip(cases, verdicts, strict=True)
        if each not in tally
    ]
    assert not wrong, "\n\n".join(wrong)
    assert [excuse for excuse, cap in CAPS.items() if tally[excuse] > 2 + cap * len(cases)] == []
