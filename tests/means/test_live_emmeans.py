"""Random designs, here and in a local R's emmeans. LMPY_MODELS sets how many, and LMPY_SEED which."""

import json
import os
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest

import lmpy
from tests.cases import PUBLIC, within_last_digit
from tests.means.random_designs import random_case

MODELS, SEED = int(os.environ.get("LMPY_MODELS", "100")), int(os.environ.get("LMPY_SEED", "1"))
RUNNER = """
for (name in c("emmeans", "MASS", "splines", "jsonlite", "sandwich")) library(name, character.only = TRUE)
answers <- lapply(fromJSON("cases.json", simplifyVector = FALSE), function(case) tryCatch({
    d <- read.csv(text = case$data, stringsAsFactors = TRUE)
    d$o <- ordered(d$o)
    if (!is.null(d$flag)) d$flag <- d$flag == "True"
    assign("d", d, globalenv())
    suppressWarnings(suppressMessages(eval(parse(text = case$r), globalenv())))
    numbers <- unclass(result)[which(names(result) == attr(result, "estName")):ncol(result)]
    prints <- paste(capture.output(print(result)), collapse = "\\n")
    list(prints = prints, numbers = lapply(numbers, sprintf, fmt = "%.17g"))
}, error = function(e) list(error = conditionMessage(e))))
write_json(answers, "answers.json")
"""


def answers_of_r(cases, folder):
    (folder / "cases.json").write_text(json.dumps([{"data": data.to_csv(index=False), "r": r} for data, r, _ in cases]))
    (folder / "run.R").write_text(RUNNER)
    finished = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return json.loads((folder / "answers.json").read_text("utf-8"))


def result_of(data, code):
    names = dict(PUBLIC)
    names["d"] = data.assign(o=pd.Categorical(data.o, ordered=True))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", lmpy.LmpyWarning)
        exec(code, names)
        return str(names["result"]), names["result"].to_frame()


def verdict(data, code, answer):
    """Demand R's bytes. A tie in a last digit is counted apart, and the numbers must agree in any case."""
    printed, frame = result_of(data, code)
    expected = answer["prints"][0]
    if printed != expected and not within_last_digit(printed, expected):
        return f"{printed}\n--- R ---\n{expected}"
    for name, texts in answer["numbers"].items():
        theirs = np.array([text.replace("NA", "nan") for text in texts], float)
        # R's studentized range is only good to about this.
        rough = "tukey" in expected and name not in list(answer["numbers"])[:3]
        scale = 1 if name == "p.value" else np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        if not np.allclose(frame[name], theirs, 1e-7, (1e-4 if rough else 1e-8) * scale, equal_nan=True):
            return f"{name}: {frame[name].tolist()} against {theirs.tolist()}"
    return "same" if printed == expected else "tie"


@pytest.mark.usefixtures("rscript")
def test_random_designs_agree_with_emmeans(tmp_path):
    cases, verdicts = [random_case(SEED, number) for number in range(MODELS)], {}
    for number, ((data, r, py), answer) in enumerate(zip(cases, answers_of_r(cases, tmp_path), strict=True)):
        try:
            verdicts[number, r] = "R fails" if "error" in answer else verdict(data, py, answer)
        except Exception as error:
            verdicts[number, r] = repr(error)
    tally = pd.Series([each if each in ("same", "tie", "R fails") else "wrong" for each in verdicts.values()])
    print(tally.value_counts().to_dict())
    wrong = [
        f"### {number}: {r}\n{each}"
        for ((number, r), each), kind in zip(verdicts.items(), tally, strict=True)
        if kind == "wrong"
    ]
    assert not wrong, "\n\n".join(wrong)
    assert (tally == "same").mean() >= 0.95
