"""Seeded random designs, and their comparison with a local R. LMPY_MODELS sets how many, and LMPY_SEED which."""

import itertools
import json
import os

import numpy as np
import pandas as pd
import pytest

from fixtures.record import run_in_r
from lmpy import LmpyError
from tests.cases import check, evaluate, within_last_digit

DESIGNS, SEED = int(os.environ.get("LMPY_MODELS", "12")), int(os.environ.get("LMPY_SEED", "1"))


def repeated_measures(rng, complete):
    """Subjects `id` in groups `g` and sites `site`, each under all of `a` by `b`."""
    subjects, a, b = 6 * rng.integers(2, 4), rng.integers(2, 5), rng.integers(2, 4)
    cells = np.array(list(itertools.product(range(subjects), range(a), range(b))))
    subject = cells[:, 0]
    groups = np.arange(subjects) % 2 if rng.random() < 0.5 else (np.arange(subjects) % 3 > 0).astype(int)
    frame = pd.DataFrame(
        {
            "id": [f"s{i}" for i in subject],
            "site": [f"p{i}" for i in subject // (subjects // 3)],
            "seat": [f"k{i}" for i in subject % (subjects // 3)],
            "visit": [f"v{i}" for i in subject * a + cells[:, 1]],
            "g": [f"g{i}" for i in groups[subject]],
            "a": [f"a{i}" for i in cells[:, 1]],
            "b": [f"b{i}" for i in cells[:, 2]],
            "t": cells[:, 1] + 1.0,
            "age": rng.normal(40, 9, subjects)[subject].round(3),
            "x": rng.normal(size=len(cells)).round(5),
        }
    )
    spread = rng.normal(size=len(cells)) * (1 + cells[:, 1])
    frame["y"] = (20 + 2 * rng.normal(size=subjects)[subject] + cells[:, 1] + spread).round(5)
    if not complete:
        frame.loc[rng.random(len(frame)) < 0.05, "y"] = np.nan
        frame = frame[rng.random(len(frame)) > rng.choice([0.05, 0.4])]
    return frame.sample(frac=1, random_state=rng)


def several_responses(rng):
    """`twice` is aliased with `x`, and `both` is the sum of `y1` and `y2`."""
    n = rng.integers(20, 50)
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(5, 2, n), "w": rng.uniform(0.3, 3, n)}).round(3)
    frame["f"], frame["g"] = rng.choice(["a", "b", "c"], n), rng.choice(["u", "v"], n)
    for j in range(1, 5):
        signal = rng.normal() * frame["x"] + rng.normal() * (frame["f"] == "b")
        frame[f"y{j}"] = ((rng.normal(10, 1, n) + signal) * 10.0 ** rng.integers(0, 2)).round(4)
    frame["twice"], frame["both"] = 2 * frame["x"], frame["y1"] + frame["y2"]
    for column in ("y2", "z"):
        frame.loc[rng.random(n) < rng.choice([0, 0.08]), column] = np.nan
    return frame


def case(frame, r, py, values=False):
    return {"data": [frame], "r": r, "py": py} | ({"values": []} if values else {})


def assert_agree(cases, frames, folder):
    """R's bytes, numbers, refusals and singularity warnings. At most 3% may be a last digit off."""
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False, na_rep="NA")
    types = {name: dict.fromkeys(frame.select_dtypes(exclude="number"), "text") for name, frame in frames.items()}
    (folder / "types.json").write_text(json.dumps(types), "utf-8")
    faults, ties = [], []
    for each, outcome in zip(cases, run_in_r(cases, folder), strict=True):
        try:
            ties += _compare(each, outcome, folder)
        except (AssertionError, LmpyError, pytest.fail.Exception) as error:
            faults.append(f"{each['r']}\n{error}")
    assert not faults, f"{len(faults)} of {len(cases)}\n" + "\n\n".join(faults[:12])
    assert len(ties) <= 0.03 * len(cases), ties


def _compare(each, outcome, folder):
    if "error" in outcome:
        with pytest.raises(LmpyError):
            evaluate(each, folder)
            pytest.fail(f"R said: {outcome['error']}")
        return []
    if "values" in each:
        check(each | {"values": outcome["values"]}, folder)
        return []
    result, _, warned = evaluate(each, folder)
    singular = "Error() model is singular"
    assert (singular in "".join(warned)) == (singular in outcome["warnings"]), outcome["warnings"]
    if f"{result}\n" == outcome["prints"]:
        return []
    assert within_last_digit(f"{result}\n", outcome["prints"]), f"{result}\nR:\n{outcome['prints']}"
    return [each["r"]]
