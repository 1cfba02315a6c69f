"""Every case recorded from R in fixtures/."""

import re

import pandas as pd
import pytest

from lmpy import LmpyError, dataset
from lmpy.datasets import catalogue
from tests.cases import RECORDED, check, check_warnings, evaluate, load, within_last_digit


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["id"])
def test_agrees_with_r(case):
    if "raises" in case:
        with pytest.raises(LmpyError, match=re.escape(case["raises"])):
            evaluate(case)
    elif "refuses" in case:
        with pytest.raises(LmpyError, match=re.escape(case["refuses"])):
            evaluate(case)
    else:
        check_warnings(case, check(case))


@pytest.mark.parametrize(
    ("ours", "theirs", "within", "agrees"),
    [
        ("on 29 degrees", "on 30 degrees", 0, False),
        ("on 299 degrees", "on 300 degrees", 0.01, False),
        ("AIC 1234", "AIC 1235", 0, True),
        ("p 0.129", "p 0.130", 0, True),
        ("p 0.128", "p 0.130", 0, False),
        ("p 0.128", "p 0.130", 0.02, True),
        ("p 0.127", "p 0.130", 0.02, False),
        ("t 0.130", "z 0.130", 0.02, False),
    ],
)
def test_what_passes_for_a_last_digit(ours, theirs, within, agrees):
    assert within_last_digit(ours, theirs, within) == agrees


@pytest.mark.parametrize(("case", "warned"), [({}, ["NaNs produced"]), ({"warns": "NaNs"}, [])])
def test_a_warning_must_be_declared_and_given(case, warned):
    with pytest.raises(AssertionError):
        check_warnings(case, warned)


@pytest.mark.parametrize("name", catalogue())
def test_embedded_data_is_the_data_that_r_was_given(name):
    pd.testing.assert_frame_equal(dataset(name), load(name))
    assert dataset(name).attrs["source"]
