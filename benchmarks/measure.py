"""Time one Python tool on one workload: measure.py TOOL FOLDER FORMULA TASK. measure.R does the same for R."""

from __future__ import annotations

import contextlib
import io
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from workloads import with_text


def fitter(tool: str, formula: str, task: str, frame: pd.DataFrame) -> Callable[[], Any]:
    """A function that fits and returns the summary. Each tool gets the data in its own kind of frame."""
    if task == "logistic":
        return logistic_fitter(tool, formula, frame)
    if task in ("glm_nb", "polr", "multinom"):
        return outcome_fitter(tool, formula, task, frame)
    if task == "groups":
        return group_fitter(tool, formula, frame)
    if task == "strata":
        from lmpy import aov

        return lambda: aov(formula, frame).summary()
    if tool == "lmpy":
        from lmpy import lm

        return lambda: getattr(lm(formula, data=frame), task)()
    if tool == "statsmodels":
        from statsmodels.formula.api import ols

        sys.setrecursionlimit(10_000)  # Its formula library recurses once for each term.
        return lambda: ols(formula, data=frame).fit().summary()
    if tool == "pyfixest":
        from pyfixest import feols

        return lambda: feols(formula, data=frame).summary()
    import polars
    from hea.models import lm as hea_lm

    native = polars.from_pandas(frame)
    return lambda: hea_lm(formula, native).summary()


def logistic_fitter(tool: str, formula: str, frame: pd.DataFrame) -> Callable[[], Any]:
    if tool == "lmpy":
        from lmpy import glm

        return lambda: glm(formula, frame, family="binomial").summary()
    if tool == "statsmodels":
        from statsmodels.api import families
        from statsmodels.formula.api import glm as statsmodels_glm

        return lambda: statsmodels_glm(formula, frame, family=families.Binomial()).fit().summary()
    if tool == "pyfixest":
        from pyfixest import feglm

        return lambda: feglm(formula, frame, family="logit").summary()
    from glum import GeneralizedLinearRegressor

    def with_glum() -> Any:
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, formula=formula, drop_first=True, robust=False)
        return model.fit(frame, store_covariance_matrix=True).coef_table()

    return with_glum


def outcome_fitter(tool: str, formula: str, task: str, frame: pd.DataFrame) -> Callable[[], Any]:
    """statsmodels' multinomial fit stands in for `polr` too, since its ordered one is far slower."""
    if tool == "lmpy":
        import lmpy

        data = frame if task == "glm_nb" else frame.astype({"y": "category"})
        return lambda: getattr(lmpy, task)(formula, data).summary()
    from statsmodels.formula.api import mnlogit, negativebinomial

    model = negativebinomial if task == "glm_nb" else mnlogit
    return lambda: model(formula, frame).fit(disp=False).summary()


def group_fitter(tool: str, formula: str, frame: pd.DataFrame) -> Callable[[], Any]:
    """From the frame to every group's estimates, standard errors and tests."""
    if tool == "lmpy":
        from lmpy import lm_list

        return lambda: lm_list(formula, frame).tidy()
    import polars
    from polars_ols import compute_least_squares_from_formula

    model, group = formula.split(" | ")
    native, statistics = polars.from_pandas(frame), compute_least_squares_from_formula(model, mode="statistics")
    return lambda: native.group_by(group).agg(statistics)


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def seconds(fit: Callable[[], Any]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        print(fit())
    return time.perf_counter() - start


def report(fit: Callable[[], Any]) -> None:
    """Print the median seconds of the fit and its peak extra bytes, as JSON."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, times = resident("VmRSS"), [seconds(fit)]
    extra = resident("VmHWM") - before
    while sum(times) < 3:
        times.append(seconds(fit))
    print(json.dumps({"seconds": float(np.median(times)), "bytes": extra}))


def main(tool: str, folder: str, formula: str, task: str) -> None:
    frame = with_text(pd.DataFrame({path.name: np.fromfile(path) for path in sorted(Path(folder).iterdir())}))
    # Imports and compilation are not counted.
    few = frame.head(60).assign(g1="one")
    seconds(fitter(tool, "y ~ x1 | g1" if task == "groups" else "y ~ x1", task, few))
    report(fitter(tool, formula, task, frame))


if __name__ == "__main__":
    main(*sys.argv[1:])
