"""Random negative binomial fits, here and in a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import json
import os

import numpy as np
import pytest

from fixtures.record import run_in_r
from tests.cases import evaluate, within_last_digit
from tests.models.glm.random_glms import NUMBERS, RIGHT_SIDES, TABLES, guarded, random_frame

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "16")), int(os.environ.get("LMPY_SEED", "1"))
#: R's own call shows theta to ten digits, and its iterations stop short of those.
SUMMARY = (
    'out = capture.output(summary(fit)); writeLines(out[grep("^Coefficients", out):length(out)])',
    '"Coefficients" + str(fit.summary()).partition("Coefficients")[2]',
)
THETA = ("c(fit$theta, fit$SE.theta, fit$null.deviance)", "[fit.theta, fit.se_theta, fit.null_deviance]")
#: With an estimated theta, these print the call, or compare deviances, which MASS does not.
NOT_ESTIMATED = ("fit", "summary", "step", "anova(update")


def random_cases(folder, estimated):
    rng, cases, types = np.random.default_rng(SEED), [], {}
    tables = [each for each in TABLES if not (estimated and each[0].startswith(NOT_ESTIMATED))]
    # Under so small an epsilon, R no longer sees that a column is aliased.
    right_sides = [each for each in RIGHT_SIDES if not (estimated and "2 * x" in each)]
    for number in range(MODELS):
        name = f"d{number}"
        frame, types[name] = random_frame(rng)
        while len(frame) < 80:
            frame, types[name] = random_frame(rng)
        shape = float(rng.choice([0.7, 2, 5]))
        frame["count"] = rng.poisson((frame["count"] + 5) * rng.gamma(shape, 1 / shape, len(frame)))
        frame.to_csv(folder / f"{name}.csv", index=False, na_rep="NA", float_format="%.6g")
        link = str(rng.choice(["log", "log", "sqrt"]))
        formula = f"count ~ {rng.choice(right_sides)}" + " + offset(log(pos)/4)" * (rng.random() < 0.3)
        options = {"weights": "w", "subset": "k != 2"}
        arguments = {key: code for key, code in options.items() if rng.random() < 0.3}
        in_r = "".join(f", {key} = {code}" for key, code in arguments.items())
        in_python = "".join(f", {key}={code!r}" for key, code in arguments.items())
        if estimated:
            r = f"MASS::glm.nb({formula}, d, link = {link}, epsilon = 1e-13, maxit = 200{in_r})"
            py = f"glm_nb({formula!r}, d, link={link!r}, epsilon=1e-13, maxit=200{in_python})"
        else:
            family = f"negative.binomial({shape:g}, {link})"
            r, py = f"glm({formula}, {family}, d{in_r})", f"glm({formula!r}, d, family={family!r}{in_python})"
        asked = [(SUMMARY, "prints"), *([(THETA, "values")] if estimated else [])]
        asked += [(tables[i], "prints") for i in rng.choice(len(tables), 3, replace=False)]
        asked += [(NUMBERS[i], "values") for i in rng.choice(len(NUMBERS), 3, replace=False)]
        cases += [
            {
                "data": [name],
                # R's summary.glm estimates a dispersion, which glm.nb takes to be one.
                "r": f"library(MASS); d = {name}; fit = {r}; {guarded(in_r_too.replace('summary.glm', 'summary'))}",
                "py": f"d = {name}\nfit = {py}\n{question}",
                key: [],
            }
            for (in_r_too, question), key in asked
        ]
    (folder / "types.json").write_text(json.dumps(types), "utf-8")
    return cases


def has_answer(outcome):
    return "error" not in outcome and not any("did not converge" in each for each in outcome["warnings"])


def agrees(case, outcome, folder):
    result, printed, _ = evaluate(case, folder)
    if "prints" in case:
        return within_last_digit(f"{printed}{result}\n", outcome["prints"])
    ours, theirs = np.asarray(result, float).ravel(), np.array(outcome["values"])
    return np.allclose(ours, theirs, 1e-5, 1e-6 * np.nanmax(np.abs(theirs)), equal_nan=True)


@pytest.mark.usefixtures("rscript")
@pytest.mark.parametrize("estimated", [False, True], ids=["known theta", "glm_nb"])
def test_random_counts_agree_with_r(estimated, tmp_path):
    cases = random_cases(tmp_path, estimated)
    outcomes = run_in_r(cases, tmp_path)
    answered = [(case, outcome) for case, outcome in zip(cases, outcomes, strict=True) if has_answer(outcome)]
    assert len(answered) > 0.75 * len(cases)
    assert [(case["py"], outcome) for case, outcome in answered if not agrees(case, outcome, tmp_path)] == []
