"""Random mixed models, fitted here and by a converged lmerTest. LMPY_MODELS sets how many, and LMPY_SEED which."""

import json
import os
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from lmpy import LmpyError, LmpyWarning, lmer
from lmpy.testing import assert_matches_r
from tests.cases import NUMBER
from tests.models.mixed.random_designs import random_design

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "12")), int(os.environ.get("LMPY_SEED", "1"))
#: Each reason for comparing less than everything, with the largest share of the models that may need it.
CAPS = {"refused": 0.03, "no residual variance": 0.01, "not identified": 0.03, "default stops far short": 0.07}
#: Whether R adds these depends on where its optimiser stops.
FOOTER = ("optimizer", "boundary", "Model", "unable", " See ?", "  See ?", " - Rescale")


def fitted(design, frame):
    """The fit, or why it is refused."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LmpyWarning)
        try:
            return lmer(design.formula, frame, data_name="frame", **design.arguments)
        except LmpyError as error:
            return error


def theta(fit):
    """lme4's parameters: the lower Cholesky factor of each term's covariance over σ², column by column."""
    entries = []
    for term in fit._fit.random:
        left = term.covariance / fit.sigma() ** 2
        least = 1e-12 * left.diagonal()
        for j in range(len(left)):
            column = left[:, j] / np.sqrt(left[j, j]) if left[j, j] > least[j] else np.zeros(len(left))
            left = left - np.outer(column, column)
            entries += column[j:].tolist()
    return entries


def ask_r(designs, fits, folder):
    models = []
    for number, (design, fit) in enumerate(zip(designs, fits, strict=True)):
        model = {"formula": design.formula, "reml": design.reml, "weighted": design.weighted}
        model["contrasts"] = design.arguments["contrasts"] or {}
        for name, frame in {"data": design.frame, "rescaled": design.rescaled}.items():
            if frame is not None:
                model[name] = f"{name}{number}.csv"
                frame.to_csv(folder / model[name], index=False)
        models.append(
            model if isinstance(fit, LmpyError) else model | {"theta": theta(fit), "criterion": fit.deviance()}
        )
    (folder / "models.json").write_text(json.dumps(models))
    subprocess.run(["Rscript", Path(__file__).with_name("answers.R"), folder], check=True)
    return json.loads((folder / "answers.json").read_text())


def assert_close(name, ours, theirs, within, scale=0.0):
    ours = np.asarray(ours, float)
    theirs = np.array([np.nan if each == "NA" else each for each in np.array(theirs, object).ravel()], float)
    assert ours.size == theirs.size, name
    theirs = theirs.reshape(ours.shape)
    close = np.abs(ours - theirs) <= within * (np.abs(theirs) + scale)
    assert (close | (np.isnan(ours) & np.isnan(theirs))).all(), f"{name}\n{ours}\n{theirs}"


def f_tests(table):
    return table.to_frame()[["NumDF", "DenDF", "F value"]]


def layout(text):
    """The words and lines, without the numbers, whose notation may hang on R's noise, and without the optimiser."""
    return [
        NUMBER.sub("", line.replace("NaN", "")).split()
        for line in text.splitlines()
        if line and not line.startswith(FOOTER)
    ]


def check_units(design, fit, answer):
    """In other units and origins the fit is the same, and no worse than lme4's."""
    rescaled = fitted(design, design.rescaled)
    assert rescaled.converged and rescaled.is_singular == fit.is_singular
    assert rescaled.deviance() <= float(answer["rescaled"]) + 1e-4
    assert_close("rescaled residuals", rescaled.resid(scaled=True), fit.resid(scaled=True), 1e-5, 1)
    assert_close(
        "rescaled F", rescaled.anova(type=1).to_frame()["F value"], fit.anova(type=1).to_frame()["F value"], 1e-4, 1
    )


def verdict(design, fit, answer):
    """How the fit agrees with R's. It raises where it does not."""
    if isinstance(fit, LmpyError):
        assert "error" in answer or "fixed effects already tell" in str(fit), fit
        return "refused"
    if not fit.converged:
        # With fewer rows than effects, the likelihood can rise for ever as the residual variance falls.
        assert fit.sigma() < 1e-3 * design.frame["y"].std()
        return "no residual variance"
    assert "error" not in answer, answer
    assert fit.deviance() <= answer["lowest"] + 1e-7, "above lme4's criterion"
    assert_close("criterion", fit.deviance(), answer["criterion"], 1e-8, 1)
    table = fit.summary().coefficients.to_numpy()
    theirs = np.array(answer["coefficients"], float)
    assert_close("estimates", table[:, 0], theirs[:, 0], 1e-4, table[:, 1])
    assert_close("errors", table[:, 1], theirs[:, 1], 1e-4)
    assert_close("fitted", fit.fitted(), answer["fitted"], 1e-4, fit.sigma())
    assert_close("hat", fit.hatvalues(), answer["hat"], 1e-4, 0.1)
    if design.rescaled is not None:
        check_units(design, fit, answer)
    if fit._fit.confounded:
        return "not identified"
    variances = fit.var_corr().to_frame()["vcov"]
    assert_close("variances", variances, answer["variances"], 1e-4, variances.max())
    effects = fit.ranef().to_frame()
    assert_close("effects", effects["condval"], answer["effects"], 1e-4, variances.max() ** 0.5)
    assert_close("effects' errors", effects["condsd"], answer["effect_errors"], 1e-3, fit.sigma())
    if "kenward_roger" in answer:
        assert_close("Kenward-Roger", f_tests(fit.anova(ddf="Kenward-Roger")), answer["kenward_roger"], 1e-3, 0.1)
    # lmerTest differences the likelihood numerically, which gives the df about three digits.
    assert_close("df", table[:, 2], theirs[:, 2], 2e-3)
    for number in (1, 2, 3):
        assert_close(f"type {number}", f_tests(fit.anova(type=number)), answer[f"type{number}"], 2e-3, 0.1)
    assert_close("drop1", f_tests(fit.drop1()), answer["drop1"], 2e-3, 0.1)
    for name, result in {"summary": fit.summary(), "print": fit, "anova": fit.anova()}.items():
        assert_matches_r(result, answer[name])
        assert layout(str(result)) == layout(answer[name]), f"{result}\n{answer[name]}"
    try:
        assert_matches_r(fit.summary(), answer["plain_summary"])
        assert_matches_r(fit.anova(), answer["plain_anova"])
    except AssertionError:
        # All agrees with a converged lme4. Its default output may miss the bounds only if its criterion is higher.
        if answer["plain_criterion"] <= fit.deviance() + 1e-7:
            raise
        return "default stops far short"
    return "same, singular" if fit.is_singular else "same"


@pytest.mark.usefixtures("rscript")
@pytest.mark.filterwarnings("ignore:Missing cells", "ignore:Model failed to converge")
def test_random_models_agree_with_lmertest(tmp_path):
    designs = [random_design(SEED, number) for number in range(MODELS)]
    fits = [fitted(design, design.frame) for design in designs]
    counts, faults = Counter(), []
    for number, (design, fit, answer) in enumerate(zip(designs, fits, ask_r(designs, fits, tmp_path), strict=True)):
        try:
            counts[verdict(design, fit, answer)] += 1
        except AssertionError as error:
            faults.append(f"{number}: {design.formula} {design.arguments}\n{error}")
    print(dict(counts))
    assert not faults, "\n\n".join(faults)
    over = {excuse: counts[excuse] for excuse, share in CAPS.items() if counts[excuse] > 2 + share * MODELS}
    assert not over, f"too many of {MODELS} models are excused: {over}"
