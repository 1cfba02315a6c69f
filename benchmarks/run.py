"""Time lmpy beside R and its Python peers, from formula to printed summary. Memory figures need Linux.

python benchmarks/run.py [SECTION...]
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from tabulate import tabulate
from workloads import (
    GROUPS,
    LOGISTIC,
    MANY_LEVELS,
    OUTCOMES,
    PEER_WORKLOADS,
    ROW_COUNTS,
    STEP,
    STRATA,
    Workload,
    duration,
    general_frame,
    simulate,
    with_text,
)

HERE = Path(__file__).parent
TOOLS = ("lmpy", "R", "statsmodels", "pyfixest", "hea")
PATIENCE_SECONDS = 300


def measure(tool: str, workload: Workload, folder: Path) -> dict[str, float] | None:
    """Seconds and peak extra bytes, in a process of the tool's own; None if it is absent, fails or is too slow."""
    if tool == "R" and not shutil.which("Rscript"):
        return None
    command = ["Rscript", str(HERE / "measure.R")] if tool == "R" else [sys.executable, str(HERE / "measure.py"), tool]
    try:
        run = subprocess.run(
            [*command, str(folder), workload.formula, workload.task],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError as error:
        print(f"{tool} on {workload.name}: {getattr(error, 'stderr', '') or error}"[-300:], file=sys.stderr)
        return None
    return json.loads(run.stdout.splitlines()[-1])


def compare(workloads: list[Workload], tools: tuple[str, ...]) -> None:
    rows = []
    for workload in workloads:
        with tempfile.TemporaryDirectory() as folder:
            workload.write(Path(folder))
            results = {tool: measure(tool, workload, Path(folder)) for tool in tools}
        ours, r = results["lmpy"], results.get("R")
        speedup = [f"{r['seconds'] / ours['seconds']:.1f}" if ours and r else ""] * ("R" in tools)
        rows.append([workload.name, *map(cell, results.values()), *speedup])
    print(
        tabulate(rows, ["Work", *tools, *["R / lmpy"] * ("R" in tools)], "github", disable_numparse=True),
        end="\n\n",
        flush=True,
    )


def cell(result: dict[str, float] | None) -> str:
    if result is None:
        return "no result"
    return f"{duration(result['seconds'])}, +{result['bytes'] / 1e6:,.0f} MB"


def elapsed(command: list[Any]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def imports() -> None:
    def seconds(statement: str) -> float:
        return elapsed([sys.executable, "-c", statement])

    # As pip does on installing it.
    subprocess.run([sys.executable, "-m", "compileall", "-q", HERE.parent / "lmpy"], check=True)
    libraries = "import numpy, pandas, scipy.linalg, scipy.special, patsy"
    for statement in ("import lmpy", "from lmpy import lm", "from lmpy import lmer", "from lmpy import *"):
        runs = [(seconds(statement), seconds(libraries)) for _ in range(15)]
        ours, floor = map(statistics.median, zip(*runs, strict=True))
        # Start-up time drifts, so each run is set against the one beside it.
        ratio = statistics.median(own / theirs for own, theirs in runs)
        print(f"{statement}: {ours:.3f} s; its libraries alone: {floor:.3f} s; ratio {ratio:.2f}\n", flush=True)


def many_levels() -> None:
    compare([MANY_LEVELS], ("lmpy",))
    square, times = np.random.default_rng(0).normal(size=(2013, 2013)), []
    for _ in range(5):
        start = time.perf_counter()
        linalg.lapack.dtrtri(linalg.qr(square, mode="r")[0])
        times.append(time.perf_counter() - start)
    print(f"one QR and inverse of a square matrix of that width: {duration(statistics.median(times))}\n", flush=True)


def command() -> None:
    """From the shell's prompt to the summary of a CSV file."""
    formula, lines = "y ~ x1 + x2 + g1", []
    for rows in (60, 300_000):
        with tempfile.TemporaryDirectory() as folder:
            general_frame(rows).to_csv(path := Path(folder, "d.csv"), index=False)
            in_r = ["Rscript", "-e", f"summary(lm({formula}, read.csv(commandArgs(TRUE))))", path]
            commands = ([sys.executable, "-m", "lmpy", formula, path], in_r)
            ours, theirs = (statistics.median(elapsed(each) for _ in range(3)) for each in commands)
        lines.append([f"the command, {rows:,} rows", duration(ours), duration(theirs), f"{theirs / ours:.1f}"])
    print(
        tabulate(lines, ["Work", "lmpy", "Rscript", "R / lmpy"], "github", disable_numparse=True),
        end="\n\n",
        flush=True,
    )


def best_seconds(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, number=1, repeat=5))


def long_csv() -> None:
    from lmpy import read_data

    with tempfile.TemporaryDirectory() as folder:
        with_text(simulate(1_000_000, 5, (3, 20))).to_csv(path := Path(folder, "d.csv"), index=False)
        ours = best_seconds(lambda: read_data(path))
        theirs = best_seconds(lambda: pd.read_csv(path))
    print(f"a CSV of 1M rows × 8: read_data {duration(ours)}; pandas {duration(theirs)}\n", flush=True)


def profile_limits() -> None:
    """R takes minutes for these, so it is left out."""
    from lmpy import glm

    frame = with_text(simulate(2000, 1, (150,)))
    frame["y"] = np.random.default_rng(1).poisson(np.exp(1 + frame["y"] / 4))
    fit = partial(glm, "y ~ x1 + g1", frame, family="poisson")
    with tempfile.TemporaryDirectory() as folder:
        works = {"fit": fit, "and confint": lambda: fit().confint(), "and save": lambda: fit().save(Path(folder, "f"))}
        times = [f"{name} {duration(best_seconds(work))}" for name, work in works.items()]
    print(f"a glm of 2,000 rows and 150 levels: {'; '.join(times)}\n", flush=True)


def script(name: str) -> None:
    subprocess.run([sys.executable, str(HERE / name)], check=True)


SECTIONS: dict[str, Callable[[], None]] = {
    "peers": lambda: compare(PEER_WORKLOADS, TOOLS),
    "rows": lambda: compare(ROW_COUNTS, ("lmpy",)),
    "step": lambda: compare([STEP], ("lmpy", "R")),
    "levels": many_levels,
    "logistic": lambda: compare(LOGISTIC, ("lmpy", "R", "statsmodels", "glum", "pyfixest")),
    "outcomes": lambda: compare(OUTCOMES, ("lmpy", "R", "statsmodels")),
    "mixed": lambda: script("mixed.py"),
    "groups": lambda: compare([GROUPS], ("lmpy", "R", "polars-ols")),
    "calls": lambda: script("calls.py"),
    "profile": profile_limits,
    "csv": long_csv,
    "strata": lambda: compare([STRATA], ("lmpy",)),
    "command": command,
    "import": imports,
    "cluster": lambda: script("cluster.py"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; all by default")
    sections = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    versions = [
        f"{name} {installed[name]}"
        for name in (*TOOLS, "glum", "polars-ols", "numpy", "scipy", "pandas", "dask")
        if name in installed
    ]
    print(f"{os.cpu_count()} cores; Python {sys.version.split()[0]}; {', '.join(versions)}\n", flush=True)
    for section in sections:
        SECTIONS[section]()


if __name__ == "__main__":
    main()
