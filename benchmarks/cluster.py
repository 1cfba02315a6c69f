"""Fit 50M rows from Parquet on two local workers of 1 GB each; then again, killing one of them midway."""

from __future__ import annotations

import logging
import os
import resource
import signal
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, LocalCluster
from workloads import simulate, with_text

from lmpy import lm

FILES, ROWS_A_FILE = 50, 1_000_000
FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 + g1"


def timed_summary(folder: str) -> tuple[str, float]:
    start = time.perf_counter()
    text = str(lm(FORMULA, data=dd.read_parquet(folder)).summary())
    return text, time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(FILES):
            with_text(simulate(ROWS_A_FILE, 5, (20,), seed)).to_parquet(Path(folder, f"{seed:02}.parquet"))
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        workers = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="1GB",
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        )
        with workers, Client(workers) as client:
            calm, seconds = timed_summary(folder)
            peak = max(client.run(lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values())
            print(
                f"{FILES * ROWS_A_FILE:,} rows, {size / 1e9:.1f} GB of Parquet: {seconds:.0f} s; "
                f"peak {peak / 1e6:.0f} MB a worker"
            )
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(seconds / 2, os.kill, [victim, signal.SIGKILL]).start()
            disturbed, seconds = timed_summary(folder)
            if victim in client.run(os.getpid).values() or disturbed != calm:
                raise SystemExit("the worker was not killed, or the summary changed")
            print(f"with a worker killed midway: {seconds:.0f} s, and the same summary\n")


if __name__ == "__main__":
    main()
