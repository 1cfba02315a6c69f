"""Random polr and multinom fits, here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import collections
import os
import re

import numpy as np
import pytest

from fixtures.record import run_in_r
from lmpy.testing import assert_matches_r
from tests.cases import evaluate, within_last_digit
from tests.models.categorical.random_categories import questions, random_models

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "14")) // 2, int(os.environ.get("LMPY_SEED", "1"))
pytestmark = [pytest.mark.usefixtures("rscript"), pytest.mark.parametrize("ordered", [True, False])]


def below_call(text):
    """R's call has the arguments that steer its optimiser."""
    return text[text.index("\n\n") :]


def verdict(case, outcome, folder):
    result = evaluate(case, folder)[0]
    if "error" in outcome:
        return "R has no answer"
    if case["tolerance"] is None:
        ours, theirs = below_call(f"{result}\n"), below_call(outcome["prints"])
        if ours == theirs:
            return "same"
        if re.search(r"\de-1\d", ours):  # A true zero, for which R prints what its optimiser left.
            assert_matches_r(result, outcome["prints"])
            return "last digits"
        return "last digits" if within_last_digit(ours, theirs, 1e-3) else f"{ours}--- R ---{theirs}"
    ours, theirs = np.asarray(result, float).ravel(), np.array(outcome["values"], float)
    allowed = case["tolerance"] * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    if ours.shape == theirs.shape and np.allclose(ours, theirs, 0, allowed, equal_nan=True):
        return "same"
    return f"{ours[:12]}\n{theirs[:12]}"


def test_random_models_agree_with_r_run_to_convergence(ordered, tmp_path):
    cases = [
        {"r": model["r"] + r, "py": model["py"] + py, "data": model["data"], "tolerance": tolerance}
        | ({} if tolerance is None else {"values": []})
        for model in random_models(SEED, MODELS, tmp_path, ordered)
        for r, py, tolerance in questions(model)
    ]
    outcomes = run_in_r(cases, tmp_path)
    verdicts = [verdict(case, outcome, tmp_path) for case, outcome in zip(cases, outcomes, strict=True)]
    tally = collections.Counter(each for each in verdicts if each in ("same", "last digits", "R has no answer"))
    print(dict(tally))
    wrong = [f"### {case['py']}\n{each}" for case, each in zip(cases, verdicts, strict=True) if each not in tally]
    assert not wrong, f"{len(wrong)} of {len(cases)} differ:\n" + "\n".join(wrong[:12])
    assert tally["R has no answer"] < 0.1 * len(cases)


def test_r_at_its_defaults_is_accepted_and_another_model_is_not(ordered, tmp_path):
    models = random_models(SEED, MODELS, tmp_path, ordered)
    models = [each for each in models if each["method"] != "cauchit" and not each["aliased"] and each["right"] != "1"]
    shown = {"fit": "fit", "summary(fit)": "fit.summary()", "coef(fit)": "fit.coef()", "vcov(fit)": "fit.vcov()"}
    asked = [(model, r, py) for model in models for r, py in shown.items()]
    outcomes = run_in_r([{"r": model["r_default"] + r, "data": model["data"]} for model, r, _ in asked], tmp_path)
    assert sum("error" in outcome for outcome in outcomes) < 0.1 * len(outcomes)
    without_a_row = "d = d.drop(d.dropna().query('w > 0 and pos < 3').index[0])\nfit ="
    for (model, _, py), outcome in zip(asked, outcomes, strict=True):
        if "error" not in outcome:
            assert_matches_r(evaluate(model | {"py": model["py"] + py}, tmp_path)[0], outcome["prints"])
        if "error" not in outcome and py == "fit.summary()":
            other = evaluate(model | {"py": model["py"].replace("fit =", without_a_row) + py}, tmp_path)[0]
            with pytest.raises(AssertionError):
                assert_matches_r(other, outcome["prints"])
