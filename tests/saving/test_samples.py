"""The sample files of each format: they load and answer as R does, and no key in them can change unnoticed."""

import json
import os
import random
import re
import warnings

import pytest

from fixtures.saved.record import HERE, SAMPLES, fitted, questions
from lmpy import LmpyError, LmpyWarning, load, options
from lmpy.models import saved
from lmpy.saving.document import FORMAT, checksum
from tests.cases import check, check_warnings, evaluate

ANSWERS = json.loads((HERE / "answers.json").read_text("utf-8"))
FILES = sorted(HERE.glob("format-*/*.json"))


def loaded(path, name=None):
    sample = SAMPLES[name or path.stem]
    env = evaluate({"py": sample.get("env", "{}"), "data": [sample["data"]]})[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "separation")
        return load(path, env)


def body_of(path):
    return json.loads(path.read_text())["body"]


def leaves(value):
    """Every key and value in order. R code may spell a whole number with or without its ".0"."""
    if isinstance(value, dict | list | tuple):
        return [leaf for each in (value.items() if isinstance(value, dict) else value) for leaf in leaves(each)]
    return [value.removesuffix(".0") if isinstance(value, str) else value]


def forge(document, path):
    """Write the document under a checksum that matches, as another program could."""
    path.write_text(json.dumps(document | {"sha256": checksum(document["body"], document["format"])}))
    return path


def file_id(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", FILES, ids=file_id)
def test_a_sample_answers_as_r_does(path):
    fit = loaded(path)
    for name, case in questions(SAMPLES[path.stem]).items():
        if case.get("since", 1) > int(path.parent.name.removeprefix("format-")):
            continue
        if "raises" in case:
            with pytest.raises(LmpyError, match=re.escape(case["raises"])):
                evaluate(case, fit=fit)
        else:
            check_warnings(case, check(case | ANSWERS[f"{path.stem}/{name}"], fit=fit))


@pytest.mark.parametrize("name", SAMPLES)
def test_todays_files_are_laid_out_as_the_samples_are(name, tmp_path):
    sample = HERE / f"format-{FORMAT}/{name}.json"
    loaded(sample).save(tmp_path / "again")
    for again, old in zip(leaves(body_of(tmp_path / "again")), leaves(body_of(sample)), strict=True):
        # The triangle of several responses is worked out again, and a row of it may have either sign.
        assert abs(again) == pytest.approx(abs(old), rel=1e-12) if isinstance(old, float) else again == old
    with options(**SAMPLES[name].get("options", {})):
        model = fitted(SAMPLES[name])
    model.save(tmp_path / "fresh")
    fresh, old = ({keys for keys, _ in records(body_of(each))} for each in (tmp_path / "fresh", sample))
    assert fresh == old


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_separated_glm_warns_again(number):
    with pytest.warns(LmpyWarning, match="separation by 'factor\\(gear\\)'"):
        load(HERE / f"format-{number}/glm-separated.json")


def records(value, key=""):
    """Each JSON object that is a record, with its keys. The others map the user's names to records."""
    if isinstance(value, dict) and key not in ("columns", "constants", "contrasts"):
        yield (key, *value), value
    for inner, each in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        named = isinstance(inner, str) and key not in ("columns", "constants", "contrasts")
        yield from records(each, inner if named else f"{key}[]")


def test_every_missing_or_unknown_key_is_refused(tmp_path):
    tried = set()
    for path in FILES:
        document = json.loads(path.read_text())
        for keys, record in list(records(document["body"])):
            if (document["format"], keys) in tried:
                continue
            tried.add((document["format"], keys))
            whole = dict(record)
            for changed in [whole | {"extra": 1}, *({k: v for k, v in whole.items() if k != key} for key in whole)]:
                record.clear()
                record.update(changed)
                with pytest.raises(LmpyError, match="cannot be loaded"):
                    loaded(forge(document, tmp_path / "forged"), path.stem)
            record.clear()
            record.update(whole)
    assert len(tried) > 100


def places(value):
    for key, each in (
        enumerate(value[:3]) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
    ):
        yield value, key
        yield from places(each)


def test_a_forged_file_loads_or_is_refused(tmp_path):
    rng = random.Random(int(os.environ.get("LMPY_SEED", "1")))
    tries, refused = 8 * int(os.environ.get("LMPY_MODELS", "50")), 0
    oddities = [None, -1, 0, 10**9, 10**30, 0.5, "nan", "", "x(", "__import__('os')", [], [[]], {}, True]
    for path in rng.choices(FILES, k=tries):
        document = json.loads(path.read_text())
        (holder, key), (other, other_key) = rng.sample(list(places(document["body"])), 2)
        holder[key] = rng.choice([*oddities, *[json.loads(json.dumps(other[other_key]))] * 3])
        try:
            with warnings.catch_warnings(action="ignore"):
                loaded(forge(document, tmp_path / "forged"), path.stem)
        except LmpyError:
            refused += 1
    assert refused > tries / 2


def test_every_kind_that_saves_has_a_sample():
    kinds = {body_of(path)["kind"] for path in HERE.glob(f"format-{FORMAT}/*.json")}
    assert kinds == {entry.kind for entry in saved.ENTRIES}
