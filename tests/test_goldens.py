"""Every case recorded from R in fixtures/."""

import pandas as pd
import pytest

from lmpy import LmpyError, dataset
from lmpy.datasets import catalogue
from tests.cases import RECORDED, check, evaluate, load


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["id"])
def test_agrees_with_r(case):
    if "raises" not in case:
        check(case)
        return
    with pytest.raises(LmpyError) as error:
        evaluate(case)
    assert case["raises"] in str(error.value)


@pytest.mark.parametrize("name", catalogue())
def test_embedded_data_is_the_data_that_r_was_given(name):
    pd.testing.assert_frame_equal(dataset(name), load(name))
    assert dataset(name).attrs["source"]
