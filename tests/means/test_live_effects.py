"""Joint tests, effect sizes and average effects of random designs, here and in a local R.

LMPY_MODELS sets how many, and LMPY_SEED which.
"""

import json
import os
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest

import lmpy
from tests.means.random_designs import unbalanced

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "24")), int(os.environ.get("LMPY_SEED", "1"))
RUNNER = """
for (name in c("emmeans", "marginaleffects", "jsonlite")) library(name, character.only = TRUE)
tight <- lme4::lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5))
answers <- lapply(fromJSON("cases.json", simplifyVector = FALSE), function(case) tryCatch({
    d <- read.csv(text = case$data, stringsAsFactors = TRUE)
    d$o <- ordered(d$o)
    d$flag <- d$flag == "True"
    assign("d", d, globalenv())
    result <- suppressWarnings(suppressMessages(eval(parse(text = case$r), globalenv())))
    list(numbers = lapply(unclass(result)[unlist(case$columns)], function(x) sprintf("%.17g", as.numeric(x))))
}, error = function(e) list(error = conditionMessage(e))))
write_json(answers, "answers.json")
"""
RIGHT_SIDES = [
    "a + b + x", "a * b", "a * x + b", "a * two + x + I(x^2)", "a + flag * log(z)", "c * factor(k) + x",
    "b * c * x", "a + x * z", "c / b + x", "b + c + poly(z, 2)",
]  # fmt: skip
#: R's call and lmpy's, for a right side.
MODELS_IN_BOTH = {
    "lm": ("lm(y ~ {}, d, weights = w)", "lm('y ~ {}', d, weights='w')"),
    "logistic": ("glm(I(s > 5) ~ {}, binomial, d)", "glm('I(s > 5) ~ {}', d, family='binomial')"),
    "poisson": ("glm(n ~ {}, poisson, d)", "glm('n ~ {}', d, family='poisson')"),
    "polr": (
        "MASS::polr(o ~ {}, d, Hess = TRUE, control = list(reltol = 1e-15, maxit = 1e4))",
        "polr('o ~ {}', d)",
    ),
    "multinom": ("nnet::multinom(o ~ {}, d, trace = FALSE, reltol = 1e-15, maxit = 1e4)", "multinom('o ~ {}', d)"),
    "lmer": ("lmerTest::lmer(u ~ {} + (1 | unit), d, control = tight)", "lmer('u ~ {} + (1 | unit)', d)"),
}


def questions(kind, factor):
    """R's code, lmpy's, and the columns to compare."""
    errors = ["estimate", "std.error"]
    extra = {"lm": ", wts = TRUE", "lmer": ", re.form = NA"}.get(kind, "")
    yield f"avg_slopes(fit{extra}, numderiv = 'richardson')", "avg_slopes(fit)", errors
    if kind in ("polr", "multinom"):
        means = f"emmeans(fit, '~ {factor} | o', mode='prob', weights='proportional').pairs()"
        r = f"summary(pairs(emmeans(fit, ~ {factor} | o, mode = 'prob', weights = 'proportional')))"
        yield r, means, ["estimate", "SE"]
        return
    yield "joint_tests(fit)", "joint_tests(fit)", ["df1", "df2", "F.ratio"]
    if kind != "logistic":  # R's standard errors are wrong where the means differ in sign.
        sizes = f"summary(eff_size(emmeans(fit, ~ {factor}), 2, 30))"
        yield sizes, f"emmeans(fit, '~ {factor}').eff_size(2, 30)", ["effect.size", "SE", "df"]
    if kind != "lmer":
        r = f"setNames(avg_predictions(fit, variables = '{factor}', type = 'response'{extra})[2:3], c('mean', 'SE'))"
        ours = f"emmeans(fit, '~ {factor}', counterfactuals='{factor}').to_frame().iloc[:, 1:3]"
        yield r, ours + ".set_axis(['mean', 'SE'], axis=1)", ["mean", "SE"]


def random_case(number):
    rng = np.random.default_rng([SEED, number])
    data = unbalanced(rng).dropna()
    data["unit"] = rng.choice(list("mnopqrstuvwx"), len(data))
    data["u"] = (
        data.x / 4 + rng.normal(size=len(data)) + data.unit.map(dict(zip("mnopqrstuvwx", range(12), strict=True))) / 3
    )
    kind = list(MODELS_IN_BOTH)[number % len(MODELS_IN_BOTH)]
    # An empty cell of a and b leaves the average effects undetermined, and R reports them all the same.
    is_incomplete = (pd.crosstab(data.a, data.b) == 0).any(axis=None)
    right = str(rng.choice([each for each in RIGHT_SIDES if each != "a * b" or not is_incomplete]))
    if kind in ("logistic", "poisson"):  # For a glm, marginaleffects does not keep the fit's own basis.
        right = right.replace("poly(z, 2)", "z + I(z^2)")
    asked = list(questions(kind, right[0]))
    r, py, columns = asked[rng.integers(len(asked))]
    r_fit, py_fit = (call.format(right) for call in MODELS_IN_BOTH[kind])
    return data, f"fit <- {r_fit}; {r}", f"fit = {py_fit}; result = {py}", columns


def disagreement(data, code, answer):
    names = {name: getattr(lmpy, name) for name in lmpy.__all__}
    names["d"] = data.assign(o=pd.Categorical(data.o, ordered=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lmpy.LmpyWarning)
        exec(code, names)
    if names["fit"]._fits[0].trouble or names["fit"]._fits[0].estimates.aliased.any():
        return "undetermined"
    result = names["result"]
    frame = result if isinstance(result, pd.DataFrame) else result.to_frame()
    for name, texts in answer["numbers"].items():
        theirs = np.array([text.replace("NA", "nan") for text in texts], float)
        # R rounds these two, and differentiates or iterates for the rest.
        leeway = {"F.ratio": 1e-3, "df2": 1e-2}.get(name, 1e-5 * np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        if len(theirs) != len(frame) or not np.allclose(frame[name], theirs, 1e-3, leeway):
            return f"{name}: {frame[name].tolist()} against {theirs.tolist()}"
    return None


@pytest.mark.usefixtures("rscript")
def test_random_effects_agree_with_r(tmp_path):
    cases = [random_case(number) for number in range(MODELS)]
    jobs = [{"data": data.to_csv(index=False), "r": r, "columns": columns} for data, r, _, columns in cases]
    (tmp_path / "cases.json").write_text(json.dumps(jobs))
    (tmp_path / "run.R").write_text(RUNNER)
    finished = subprocess.run(["Rscript", "run.R"], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    answers = json.loads((tmp_path / "answers.json").read_text("utf-8"))
    verdicts = {
        f"{number}: {r}": "undetermined" if "error" in answer else disagreement(data, py, answer)
        for number, ((data, r, py, _), answer) in enumerate(zip(cases, answers, strict=True))
    }
    wrong = [f"### {case}\n{verdict}" for case, verdict in verdicts.items() if verdict not in (None, "undetermined")]
    assert not wrong, "\n\n".join(wrong)
    assert list(verdicts.values()).count(None) >= 0.8 * MODELS
