import shutil
import subprocess

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

from lmpy import dataset

R_PACKAGES = {
    "afex", "broom", "broom.mixed", "car", "effectsize", "emmeans", "jsonlite", "knitr", "leaps", "lmerTest", "lmtest",
    "marginaleffects", "MASS", "nnet", "pbkrtest", "sandwich",
}  # fmt: skip

pytest.register_assert_rewrite("tests.cases")
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def mtcars():
    return dataset("mtcars")


@pytest.fixture(scope="session")
def rscript():
    if not shutil.which("Rscript"):
        pytest.skip("no Rscript on the PATH")
    listing = subprocess.run(["Rscript", "-e", "cat(.packages(TRUE))"], capture_output=True, text=True, check=True)
    if absent := R_PACKAGES - set(listing.stdout.split()):
        pytest.skip(f"R lacks {', '.join(sorted(absent))}")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
