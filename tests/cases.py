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
from fixtures.record import HERE, excerpts, read_cases
from lmpy.testing import assert_matches_r

DATA = HERE / "data"
PUBLIC = {name: getattr(lmpy, name) for name in lmpy.__all__}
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
    names = {"np": np, "pd": pd} | PUBLIC
    names |= {name: load(name, folder) for name in case["data"]} | replacements
    *statements, last = ast.parse(case["py"]).body
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("always")
        exec(compile(ast.Module(statements, []), "<case>", "exec"), names)
        result = eval(compile(ast.Expression(last.value), "<case>", "eval"), names)
    strays = [each for each in caught if not issubclass(each.category, lmpy.LmpyWarning)]
    assert not strays, strays[0].message
    return result, printed.getvalue(), [str(each.message) for each in caught]


def within_last_digit(ours, theirs, within=0):
    """Whether the texts have the same words, and numbers at most one last digit apart, or the share `within`."""
    if ours.count("\n") != theirs.count("\n"):
        return False
    ours, theirs = NUMBER.split(ours), NUMBER.split(theirs)
    if len(ours) != len(theirs) or any(a.split() != b.split() for a, b in zip(ours[::2], theirs[::2], strict=True)):
        return False
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return all(abs(a - b) <= _allowance(a, b, within) for a, b in pairs)


def _allowance(ours, theirs, within):
    last_place = min(ours.as_tuple().exponent, theirs.as_tuple().exponent)
    # A small whole number is a count, such as of degrees of freedom. R rounds a measurement only from three digits up.
    if last_place == 0 and (within or abs(theirs) < 100):
        return 0
    return max(Decimal(1).scaleb(last_place), abs(theirs) * Decimal(within))


def _is_excused(case, text):
    """Whether the case allows this text to differ from R's as it does."""
    if case.get("tie") and within_last_digit(text, case["prints"]):
        return True
    same_layout = re.sub(r"\d", "0", text) == re.sub(r"\d", "0", case["prints"])
    return "within" in case and same_layout and within_last_digit(text, case["prints"], case["within"])


def check(case, folder=DATA, **replacements):
    """Compare the case's result with R's answer, and return its warnings."""
    result, printed, warned = evaluate(case, folder, **replacements)
    if "values" in case:
        expected = np.array(case["values"], float)
        noise = 1e-11 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        found = np.asarray(result, float).ravel()
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=case.get("within", 1e-7), atol=noise)
        for key, axis in (("rows", "index"), ("columns", "columns")):
            assert key not in case or [str(label) for label in getattr(result, axis)] == case[key]
    elif case.get("noise"):
        assert_matches_r(result, case["prints"])
    else:
        text = printed if result is None else f"{printed}{result}\n"
        if text != case["prints"] and not _is_excused(case, text):
            assert text == case["prints"]
    return warned


def check_warnings(case, warned):
    """Each warning that the case declares was given, and no other. `warns` is R's, and `also_warns` is lmpy's alone."""
    declared = excerpts(case, "warns") + excerpts(case, "also_warns")
    absent = [words for words in declared if not any(words in message for message in warned)]
    assert not absent, f"no warning says {absent}; there were {warned}"
    undeclared = [message for message in warned if not any(words in message for words in declared)]
    assert not undeclared, f"declare these in `warns` if R gives them too, or else in `also_warns`: {undeclared}"
