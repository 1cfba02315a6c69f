"""The package loads a kind of model when it is first used. Nothing that a user sees may depend on that."""

import pickle
import subprocess
import sys
from pathlib import Path

from lmpy import aov, dataset, glm


def in_new_process(code, given=b""):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, input=given, capture_output=True, check=True, cwd=Path(__file__).parent.parent
    ).stdout


def test_lm_loads_no_mixed_model_but_knows_its_methods():
    code = """if True:
        import sys
        from lmpy import dataset, lm
        fit = lm("mpg ~ wt", dataset("mtcars"))
        print("lmpy.models.mixed" in sys.modules)
        try:
            fit.ngrps
        except AttributeError as error:
            print(error)
    """
    assert in_new_process(code).decode().startswith("False\nngrps is not defined for")


def test_a_pickled_summary_shows_its_call_as_r_orders_it():
    mtcars = dataset("mtcars")
    summaries = [
        glm("am ~ wt", mtcars, family="binomial", subset="hp > 60", weights="gear").summary(),
        aov("mpg ~ factor(cyl)", mtcars, weights="gear", contrasts={"factor(cyl)": "contr.sum"}).summary_lm(),
    ]
    code = "import pickle, sys; sys.stdout.buffer.write(str(pickle.load(sys.stdin.buffer)).encode())"
    for summary in summaries:
        assert in_new_process(code, pickle.dumps(summary)).decode() == str(summary)
