"""Run a case in the format of fixtures/, and compare it with R's answer."""

import ast
import contextlib
import functools
import io
import json
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd

import lmpy
from fixtures.record import HERE, read_cases
from lmpy.testing import assert_matches_r

DATA = HERE / "data"
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]\d+)?)")
RECORDED = [case for path in sorted(HERE.glob("cases/*.toml")) for case in read_cases(path)]


@functools.cache
def _read(folder, name):
    types = json.loads((folder / "types.json").read_text("utf-8"))[name]
    text = dict.fromkeys([*types, "(row)"], str)
    frame = pd.read_csv(folder / f"{name}.csv", dtype=text, keep_default_na=False, na_values=["NA"])
    for column, kind in types.items():
        if kind == "logical":
            frame[column] = frame[column].map({"TRUE": True, "FALSE": False}).astype("boolean")
        elif kind in ("date", "time"):
            frame[column] = pd.to_datetime(frame[column])
        elif kind != "text":
            frame[column] = pd.Categorical(frame[column], kind["levels"], ordered=kind["ordered"])
    return frame.set_index("(row)").rename_axis(None) if "(row)" in frame else frame


def load(name, folder=DATA):
    return _read(folder, name).copy()


def evaluate(case, folder=DATA, **replacements):
    """The value of the case's last expression, what it printed on the way, and its warnings."""
    names = {"np": np, "pd": pd} | {name: getattr(lmpy, name) for name in lmpy.__all__}
    names |= {name: load(name, folder) for name in case["data"]} | replacements
    *statements, last = ast.parse(case["py"]).body
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("always")
        exec(compile(ast.Module(statements, []), "<case>", "exec"), names)
        result = eval(compile(ast.Expression(last.value), "<case>", "eval"), names)
    strays = [each for each in caught if not issubclass(each.category, lmpy.LmpyWarning)]
    assert not strays, strays[0]
    return result, printed.getvalue(), [str(each.message) for each in caught]


def within_last_digit(ours, theirs):
    """Whether the texts have the same words, and numbers at most one last digit apart."""
    if ours.count("\n") != theirs.count("\n"):
        return False
    ours, theirs = NUMBER.split(ours), NUMBER.split(theirs)
    if len(ours) != len(theirs) or any(a.split() != b.split() for a, b in zip(ours[::2], theirs[::2], strict=True)):
        return False
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return all(abs(a - b) <= Decimal(1).scaleb(min(a.as_tuple().exponent, b.as_tuple().exponent)) for a, b in pairs)


def check(case, folder=DATA):
    result, printed, warned = evaluate(case, folder)
    assert case.get("warns", "") in "\n".join(warned)
    if "values" in case:
        expected = np.array(case["values"], float)
        noise = 1e-11 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(
            np.asarray(result, float).ravel(), expected, rtol=case.get("within", 1e-7), atol=noise
        )
        for key, axis in (("rows", "index"), ("columns", "columns")):
            assert key not in case or [str(label) for label in getattr(result, axis)] == case[key]
    elif case.get("noise"):
        assert_matches_r(result, case["prints"])
    else:
        text = printed if result is None else f"{printed}{result}\n"
        if not (case.get("tie") and within_last_digit(text, case["prints"])):
            assert text == case["prints"]
