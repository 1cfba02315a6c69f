"""The numbers of a long text file, read by pandas. A Python string for each takes three times as long."""

from __future__ import annotations

import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.files.cells import proven_marks, typed_columns, with_missing
from lmpy.data.files.dialect import Dialect
from lmpy.data.files.grid import Grid
from lmpy.data.labels import is_number

# Before 3.1, pandas rounds correctly only when asked.
_EXACT = {} if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1) else {"float_precision": "round_trip"}


def extended(head: Grid, body: list[str], sep: str, dialect: Dialect) -> Grid | None:
    """The table of all the `body`, whose first rows made `head`.

    None unless every line is one whole row and the head's numeric columns stay so. Only the cells can say what else
    a file is, or what is wrong with it.
    """
    first = int(head.row_names is not None)
    types = typed_columns(head, dialect, either_mark=sep == ";")
    numeric = [j for j, column in enumerate(types) if column.dtype.kind in "if"]
    marks = dialect.decimal or ("".join(proven_marks(head, types, dialect)) if sep == ";" else ".")
    width = first + len(head.places)
    is_plain = head.places == list(range(first, width)) and width > 1 and not any(map(is_number, dialect.na))
    if not (is_plain and numeric and len(marks) == 1 and marks != sep and sep.isascii()):
        return None
    text, places = "".join(body), {first + j for j in numeric}
    # pandas would drop the one, and pandas 2 takes the other for NA.
    if text.startswith("\ufeff") or str(-(2**63)) in text:
        return None
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=sep,
            decimal=marks,
            header=None,
            dtype={place: object for place in range(width) if place not in places},
            na_values={place: ["", *dialect.na] for place in places},
            keep_default_na=False,
            skipinitialspace=sep != " ",
            skip_blank_lines=False,
            low_memory=False,
            dtype_backend="numpy_nullable",
            **_EXACT,
        )
    except (ValueError, OverflowError):
        return None
    if frame.shape != (len(body), width):
        return None
    numbers = {j: _numbers(frame[first + j].array) for j in numeric}
    cells = {place: frame[place].tolist() for place in range(width) if place not in places}
    quoted_separators = sum("".join(column).count(sep) for column in cells.values())
    if any(each is None for each in numbers.values()) or text.count(sep) - quoted_separators != len(body) * (width - 1):
        return None
    cells = {place: list(map(str.strip, column)) for place, column in cells.items()}
    without_numbers = np.flatnonzero(frame[sorted(places)].isna().all(axis=1)).tolist()
    has_empty_rows = any(not any(column[row] for column in cells.values()) for row in without_numbers)
    if has_empty_rows or (first and len(set(cells[0])) < len(body)):
        return None
    return replace(
        head,
        columns=[cells.get(place, own) for place, own in zip(head.places, head.columns, strict=True)],
        lines=range(head.lines[0], head.lines[0] + len(body)),
        row_names=cells[0] if first else None,
        numbers=numbers,
    )


def _numbers(column: Any) -> Any:
    """None for anything else, and for what may be whole numbers too long to hold."""
    if str(column.dtype) not in ("Int64", "Float64"):
        return None
    missing = column.isna()
    present = column[~missing].to_numpy(float if missing.all() else column.dtype.numpy_dtype)
    return None if np.abs(present, dtype=float).max(initial=0) >= 2.0**63 else with_missing(present, missing)
