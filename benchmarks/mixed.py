"""Time `lmer` beside lme4 and its Python peers, from formula to printed summary. Memory figures need Linux.

python benchmarks/mixed.py [TOOL...]

The peers are statsmodels, mixedlm and mixedlm-rs. InstEval comes from R's lme4. Only lmpy, lmerTest and mixedlm give
degrees of freedom, so lme4 and mixedlm are also timed without them.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from measure import report, seconds
from run import cell
from tabulate import tabulate

TOOLS = ("lmpy", "lmerTest", "lme4", "statsmodels", "mixedlm", "mixedlm, fit only", "mixedlm-rs")
PATIENCE_SECONDS = 120

IN_R = r"""
given <- commandArgs(TRUE)
fit <- getExportedValue(given[1], "lmer")
frame <- read.csv(given[2])
resident <- function(name) 1024 * as.numeric(gsub("\\D", "", grep(name, readLines("/proc/self/status"), value = TRUE)))
seconds <- function(formula, frame) {
  start <- Sys.time()
  capture.output(summary(fit(formula, frame)))
  as.numeric(Sys.time() - start, units = "secs")
}
invisible(c(seconds(Reaction ~ Days + (1 | Subject), lme4::sleepstudy), gc()))
cat("5", file = "/proc/self/clear_refs")
before <- resident("VmRSS")
times <- seconds(as.formula(given[3]), frame)
extra <- resident("VmHWM") - before
while (sum(times) < 3) times <- c(times, seconds(as.formula(given[3]), frame))
cat(sprintf('{"seconds": %g, "bytes": %.0f}\n', median(times), extra))
"""


def sleepstudy() -> pd.DataFrame:
    from lmpy import dataset

    return dataset("sleepstudy").rename(columns={"Reaction": "y", "Days": "x", "Subject": "g"})


def slopes(rows: int = 500_000, levels: int = 50_000) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    g, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    y = 1 + x + rng.normal(size=levels)[g] + 0.5 * rng.normal(size=levels)[g] * x + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "g": g})


def classes(rows: int = 200_000, levels: int = 20_000, schools: int = 5000) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    room, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    school = room % schools
    y = 1 + x + 0.5 * rng.normal(size=levels)[room] + 0.7 * rng.normal(size=schools)[school] + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "g": school, "room": room})


def inst_eval() -> pd.DataFrame:
    with subprocess.Popen(
        ["Rscript", "-e", "write.csv(lme4::InstEval, row.names = FALSE)"], stdout=subprocess.PIPE
    ) as r:
        return pd.read_csv(r.stdout)


class Work(NamedTuple):
    frame: Callable[[], pd.DataFrame]
    formula: str
    #: The same model for statsmodels, with the fixed part y ~ x and the groups g. None if it has no practical form.
    grouped: dict[str, Any] | None


WORK = {
    "sleepstudy": Work(sleepstudy, "y ~ x + (x | g)", {"re_formula": "~x"}),
    "500k rows, slopes in 50k levels": Work(slopes, "y ~ x + (x | g)", {"re_formula": "~x"}),
    "200k rows, 20k classes in 5k schools": Work(
        classes, "y ~ x + (1 | g) + (1 | room)", {"re_formula": "~1", "vc_formula": {"room": "0 + C(room)"}}
    ),
    "InstEval, three crossed intercepts": Work(inst_eval, "y ~ service + (1 | s) + (1 | d) + (1 | dept)", None),
}


def can_fit(tool: str, work: Work) -> bool:
    if tool == "mixedlm-rs":
        return work.grouped is not None and "vc_formula" not in work.grouped
    return tool != "statsmodels" or work.grouped is not None


def fitter(tool: str, work: Work, frame: pd.DataFrame) -> Callable[[], Any]:
    if tool == "lmpy":
        from lmpy import lmer

        return lambda: lmer(work.formula, frame).summary()
    if tool.split(",")[0] == "mixedlm":
        from mixedlm import lmer as their_lmer

        return lambda: getattr(their_lmer(work.formula, frame), "summary" if tool == "mixedlm" else "fixef")()
    if tool == "statsmodels":
        from statsmodels.formula.api import mixedlm
    else:
        from mixedlm_rs import mixedlm
    return lambda: mixedlm("y ~ x", frame, groups="g", **(work.grouped or {})).fit().summary()


def time_here(tool: str, path: str, name: str) -> None:
    warnings.simplefilter("ignore")
    # Imports and compilation are not counted.
    seconds(fitter(tool, WORK["sleepstudy"], slopes(200, 20)))
    report(fitter(tool, WORK[name], pd.read_csv(path)))


def measured(tool: str, path: Path, name: str) -> str:
    """Seconds and peak extra memory, in a process of the tool's own."""
    if not can_fit(tool, WORK[name]):
        return "cannot fit"
    command = [sys.executable, __file__, "--time", tool, str(path), name]
    if tool in ("lme4", "lmerTest"):
        (script := path.with_suffix(".R")).write_text(IN_R)
        command = ["Rscript", str(script), tool, str(path), WORK[name].formula]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE_SECONDS} s"
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        print(f"{tool} on {name}: {getattr(error, 'stderr', '') or error}"[-300:], file=sys.stderr)
        return cell(None)
    return cell(json.loads(run.stdout.splitlines()[-1]))


def main(tools: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, work in WORK.items():
            if work.frame is not inst_eval or shutil.which("Rscript"):
                work.frame().to_csv(path := Path(folder) / "rows.csv", index=False)
                rows.append([name, *(measured(tool, path, name) for tool in tools)])
    print(tabulate(rows, ["Work", *tools], "github", disable_numparse=True))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        time_here(*sys.argv[2:])
    else:
        main(sys.argv[1:] or list(TOOLS))
