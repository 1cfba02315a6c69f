"""Time every public call beside its R twin, or those with a word in their name: calls.py [WORD...]"""

from __future__ import annotations

import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from tabulate import tabulate
from workloads import duration, general_frame

import lmpy

HERE = Path(__file__).parent
TABLE = tomllib.loads((HERE / "calls.toml").read_text("utf-8"))
#: A call is repeated for this long, in each of some rounds that take turns with R's.
SECONDS, ROUNDS = 0.15, 2
SMALL = 5000


def time_in_python(call: dict[str, Any], rows: int, folder: Path) -> float:
    names = {name: getattr(lmpy, name) for name in lmpy.__all__} | {"np": np, "pd": pd, "pyplot": pyplot}
    names |= {"d": general_frame(rows), "folder": folder}
    code, times = compile(call["py"], "<call>", "exec"), []
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        exec(TABLE["setup"].get(call.get("setup"), {}).get("py", ""), names)
        while len(times) < 2 or sum(times[1:]) < SECONDS:
            start = time.perf_counter()
            exec(code, names)
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_in_r(r: subprocess.Popen[str], call: dict[str, Any], rows: int, folder: Path) -> float:
    if not (path := folder / f"{rows}.csv").exists():
        general_frame(rows).to_csv(path, index=False)
    setup = TABLE["setup"].get(call.get("setup"), {}).get("r", "")
    print(
        json.dumps({"path": str(path), "setup": setup, "code": call["r"], "seconds": SECONDS}), file=r.stdin, flush=True
    )
    return float(r.stdout.readline())


def main(words: list[str]) -> None:
    pyplot.switch_backend("agg")
    calls = {name: call for name, call in TABLE["call"].items() if not words or any(word in name for word in words)}
    lines, ratios = [], {True: [], False: []}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(["Rscript", HERE / "calls.R"], **pipes) as r:
        for name, call in calls.items():
            for rows in call.get("rows", [60, 300_000]):
                rounds = [
                    (time_in_python(call, rows, Path(folder)), time_in_r(r, call, rows, Path(folder)))
                    for _ in range(ROUNDS if rows <= SMALL else 1)
                ]
                ours, theirs = np.min(rounds, axis=0)
                print(f"{name}, {rows:,} rows: {duration(ours)}; R {duration(theirs)}", file=sys.stderr)
                lines.append((theirs / ours, f"{name}{' (exempt)' if call.get('exempt') else ''}", rows, ours, theirs))
                if not call.get("exempt"):
                    ratios[rows <= SMALL].append(theirs / ours)
    cells = [
        [name, f"{rows:,}", duration(ours), duration(theirs), f"{ratio:.2f}"]
        for ratio, name, rows, ours, theirs in sorted(lines)
    ]
    print(tabulate(cells, ["Call", "Rows", "lmpy", "R", "R / lmpy"], "github", disable_numparse=True), end="\n\n")
    for is_small, own in ratios.items():
        if own:
            mean = statistics.geometric_mean(own)
            print(
                f"{len(own)} {'small' if is_small else 'large'} calls: geometric mean {mean:.1f}, least {min(own):.2f}"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
