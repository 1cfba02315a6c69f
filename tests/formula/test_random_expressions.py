"""Random nested expressions: R's values, and the same value for a row whichever rows come with it.

LMPY_EXPRESSIONS=5000 LMPY_SEED=7 python -m pytest tests/formula/test_random_expressions.py
"""

import json
import os
import pickle
import re
import warnings

import numpy as np
import pytest

from fixtures.record import run_in_r
from lmpy import LmpyError, LmpyWarning
from lmpy.data.scope import Scope
from lmpy.design.frame import Selection, build_frame
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.parser import parse
from tests.cases import DATA, load
from tests.formula.random_expressions import random_expression

COUNT, SEED = int(os.environ.get("LMPY_EXPRESSIONS", 200)), int(os.environ.get("LMPY_SEED", 0))
SHIFT = re.compile(r"c\((NA|tail|x\[1\])|dplyr::")
ENTANGLING = re.compile(r"rank|cumsum|rev\(|seq_along|sort|order\(|c\(1, -2\)|x\[k|g\[1:2\]")
#: Where R goes on with nonsense, or with NaN for every row.
REFUSED_ON_PURPOSE = re.compile(
    "would share a label|'x' must vary|must have finite values|no value of 'x' lies|different, finite boundary"
)

DESCRIBED_IN_R = """
mixed$ny <- as.POSIXct(mixed$t, tz = "America/New_York"); mixed$ny2 <- as.POSIXct(mixed$t3, tz = "America/New_York")
v <- with(mixed, {code})
kind <- if (is.ordered(v)) "ordered" else if (is.object(v) && !is.matrix(v)) class(v)[1] else mode(v)
if (is.data.frame(v)) {{ v <- as.matrix(v); kind <- "numeric" }}
cells <- if (is.character(v)) unname(v) else sprintf("%.15g", as.numeric(v))
about <- list(kind = kind, cells = I(cells), levels = I(as.character(levels(v))), unit = attr(v, "units"))
cat(jsonlite::toJSON(about, auto_unbox = TRUE, null = "null"))
"""


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LmpyWarning)
        yield


@pytest.fixture(scope="module")
def mixed():
    frame = load("mixed")
    zoned = {name: frame[own].dt.tz_localize("UTC") for name, own in (("ny", "t"), ("ny2", "t3"))}
    return frame.assign(**{name: times.dt.tz_convert("America/New_York") for name, times in zoned.items()})


@pytest.fixture(scope="module")
def expressions():
    rng = np.random.default_rng(SEED)
    return list(dict.fromkeys(random_expression(rng, rng.integers(1, 5)) for _ in range(COUNT)))


def same_numbers(ours, theirs):
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-9, 1e-12 * scale, equal_nan=True)


def difference(value, theirs):
    kind = "ordered" if value.ordered else "numeric" if value.kind == "integer" else value.kind
    if (kind, value.unit) != (theirs["kind"], theirs["unit"]):
        return f"is {kind} {value.unit}, in R {theirs['kind']} {theirs['unit']}"
    if kind == "character":
        return None if value.strings() == theirs["cells"] else f"{value.strings()}, in R {theirs['cells']}"
    if value.is_coded:
        na_label = "<NA>" if "NA" in theirs["levels"] else "NA"
        if list(value.levels) != [na_label if level is None else level for level in theirs["levels"]]:
            return f"has levels {value.levels}, in R {theirs['levels']}"
    ours = np.where(value.missing, np.nan, value.data + 1.0) if value.is_coded else value.flat.numbers
    expected = np.array([cell.replace("NA", "nan") for cell in theirs["cells"]], float)
    return None if same_numbers(ours, expected) else f"{ours.tolist()}, in R {expected.tolist()}"


def has_a_flaw_of_r(code, outcome):
    """Beyond a boundary that has a knot on it, R's `bs` loses its slope or gives NaN."""
    warned = " ".join(outcome["warnings"])
    return code.startswith("bs(") and "all interior knots match" in warned and "beyond boundary" in warned


def test_values_are_those_of_r(rscript, mixed, expressions):
    if "error" in run_in_r([{"r": "dplyr::lag(1)", "data": []}], DATA)[0]:
        expressions = [code for code in expressions if "dplyr::" not in code]
    cases = [{"r": DESCRIBED_IN_R.format(code=code), "data": ["mixed"]} for code in expressions]
    faults, compared = [], 0
    for code, outcome in zip(expressions, run_in_r(cases, DATA), strict=True):
        try:
            value = Evaluator(Scope(mixed, data_name="mixed")).value(parse(f"I({code})"))
        except LmpyError as error:
            if "error" not in outcome and not REFUSED_ON_PURPOSE.search(str(error)):
                faults.append(f"{code}: {str(error).splitlines()[0]}")
            continue
        if "error" not in outcome:
            compared += 1
            if not has_a_flaw_of_r(code, outcome) and (found := difference(value, json.loads(outcome["prints"]))):
                faults.append(f"{code}: {found}")
    assert not faults, "\n".join(sorted(faults, key=len))
    assert compared > 0.85 * len(expressions)


def test_a_row_does_not_depend_on_the_others(mixed, expressions):
    rng, faults, compared = np.random.default_rng(SEED), [], 0
    for code in expressions:
        node, fitting = parse(f"I({code})"), Evaluator(Scope(mixed, data_name="mixed"))
        try:
            fitted = fitting.value(node)
        except LmpyError:
            continue
        learned = pickle.loads(pickle.dumps(fitting.learned))
        shuffled = rng.permutation(len(mixed))
        # A shift is computed from the new rows, so only all of them, in order, give the fit's values.
        for rows in [np.arange(len(mixed))] if SHIFT.search(code) else [shuffled, shuffled[:5], shuffled[:1]]:
            try:
                evaluator = Evaluator(Scope(mixed.iloc[rows], data_name="mixed"), learned)
                new, old = build_frame(evaluator, [node], Selection()).values[node], fitted.take(rows)
            except LmpyError as error:
                if not (ENTANGLING.search(code) and "Make it a column" in str(error)):
                    faults.append(f"{code}: {str(error).splitlines()[0]}")
                break
            compared += 1
            if not (new.strings() == old.strings() if old.is_coded else same_numbers(new.numbers, old.numbers)):
                faults.append(f"{code}: rows {rows[:5]} differ")
    assert not faults, "\n".join(sorted(faults, key=len))
    assert compared > 2 * len(expressions)
