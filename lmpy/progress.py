"""A line on standard error that says how far a long job has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 3.0


@contextmanager
def progress(job: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the fraction of the job that is done. A short job shows nothing."""
    start = time.monotonic()
    due = start + QUIET_SECONDS
    shown = False

    def report(share: float) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) >= due:
            due = now + 1
            shown = True
            print(f"\r{job}: about {min(share, 0.99):3.0%} done in {now - start:.0f} s", end="", file=sys.stderr)
            sys.stderr.flush()

    try:
        yield report
    finally:
        if shown:
            print(file=sys.stderr)
