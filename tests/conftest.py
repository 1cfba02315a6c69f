import shutil

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

from lmpy import dataset

pytest.register_assert_rewrite("tests.cases")
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def mtcars():
    return dataset("mtcars")


@pytest.fixture
def rscript():
    if not shutil.which("Rscript"):
        pytest.skip("no Rscript on the PATH")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
