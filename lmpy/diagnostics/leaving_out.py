"""The `subset` that leaves one more row out of a fit, as R code."""

from __future__ import annotations

import numpy as np

from lmpy.arrays import Array
from lmpy.design.frame import Frame
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import deparse


def subset_without(fit: Fit, frame: Frame, row: int) -> str:
    """Write a `subset` that keeps the fit's own, and also leaves out this `row` among those in use.

    It counts the data's rows from 1, as R does. Labels would not do, since they need not be unique.
    """
    size = len(frame.all_labels)
    position = row if frame.used is None else int(frame.used[row])
    old = frame.selection.subset
    if old is None or frame.chosen is None:
        return f"-{position + 1}"
    value = Evaluator(fit.request.scope).value(old)
    if value.kind == "logical" and len(value) == size:
        return f"({deparse(old)}) & seq_len({size}) != {position + 1}"
    kept = frame.chosen[frame.chosen != position]
    ways = [_row_numbers(kept)]
    if (np.diff(kept) > 0).all():
        ways.append("-" + _row_numbers(np.setdiff1d(np.arange(size), kept)))
    return min(ways, key=len)


def _row_numbers(positions: Array) -> str:
    """Write positions from 0 as R's row numbers, with runs as ranges: c(1:5, 8)."""
    runs = np.split(positions + 1, np.flatnonzero(np.diff(positions) != 1) + 1)
    return f"c({', '.join(f'{run[0]}:{run[-1]}' if len(run) > 1 else str(run[0]) for run in runs)})"
