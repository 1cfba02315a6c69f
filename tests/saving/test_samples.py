"""The sample files of each format load, and answer as R does."""

import json
import re
import warnings

import pytest

from fixtures.saved.record import HERE, SAMPLES, questions
from lmpy import LmpyError, load
from tests.cases import check, check_warnings, evaluate

ANSWERS = json.loads((HERE / "answers.json").read_text("utf-8"))
FILES = sorted(HERE.glob("format-*/*.json"))


def loaded(path):
    sample = SAMPLES[path.stem]
    env = evaluate({"py": sample.get("env", "{}"), "data": [sample["data"]]})[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "separation")
        return load(path, env)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_sample_answers_as_r_does(path):
    fit = loaded(path)
    for name, case in questions(SAMPLES[path.stem]).items():
        if "raises" in case:
            with pytest.raises(LmpyError, match=re.escape(case["raises"])):
                evaluate(case, fit=fit)
        else:
            check_warnings(case, check(case | ANSWERS[f"{path.stem}/{name}"], fit=fit))
