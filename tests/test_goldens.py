"""Every case recorded from R in fixtures/."""

import re

import pandas as pd
import pytest

from lmpy import LmpyError, dataset
from lmpy.datasets import catalogue
from tests.cases import RECORDED, check, evaluate, load


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["id"])
def test_agrees_with_r(case):
    if "raises" in case:
        with pytest.raises(LmpyError, match=re.escape(case["raises"])):
            evaluate(case)
        return
    try:
        check(case)
    except LmpyError as error:
        if "may_refuse" not in case:
            raise
        assert case["may_refuse"] in str(error)


@pytest.mark.parametrize("name", catalogue())
def test_embedded_data_is_the_data_that_r_was_given(name):
    pd.testing.assert_frame_equal(dataset(name), load(name))
    assert dataset(name).attrs["source"]
