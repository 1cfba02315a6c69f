"""What every reader needs to turn its values into pandas columns and a frame."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.values import SECONDS_A_DAY, zone_named

# Times further from 1970 than this stay plain numbers, which is all that a model sees of them.
_MOST_SECONDS = 6e10
_MANY_COLUMNS = 100


def frame_of(names: Sequence[str], columns: Sequence[Any], index: pd.Index) -> pd.DataFrame:
    """A frame whose names may repeat."""
    # A copy joins the columns into a few arrays, without which every later copy of a wide frame is slow.
    copy = len(columns) > _MANY_COLUMNS
    if len(set(names)) == len(names):
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index, copy=copy)
    return pd.DataFrame(dict(enumerate(columns)), index, copy=copy).set_axis(names, axis=1)


def row_index(names: Sequence[Any] | None, size: int) -> pd.Index:
    """R's row names as an index. R's own 1, 2, 3 become pandas' default index, which prints as they do."""
    if names is None or all(str(name) == str(number) for number, name in enumerate(names, 1)):
        return pd.RangeIndex(size)
    return pd.Index(names)


def with_missing(values: Array, missing: Array) -> Any:
    """Numbers or logicals with NA in the `missing` places. Whole numbers and logicals keep their type."""
    if not missing.any():
        return values
    if values.dtype.kind in "fc":
        return np.where(missing, np.nan, values)
    return (pd.arrays.BooleanArray if values.dtype.kind == "b" else pd.arrays.IntegerArray)(values, missing)


def dates_from(days: Array) -> Any:
    """Days since 1970 as dates. They stay numbers if one has a fraction, or lies thousands of years away."""
    if (days % 1 > 0).any() or (np.abs(days) > _MOST_SECONDS / SECONDS_A_DAY).any():
        return days
    return _timestamps(days * SECONDS_A_DAY).array


def times_from(seconds: Array, zone: str = "UTC") -> Any:
    """Seconds since 1970 as times in a zone. They stay numbers if one lies thousands of years away."""
    if (np.abs(seconds) > _MOST_SECONDS).any():
        return seconds
    # Without a zone, times that are all at midnight would count as dates.
    return _timestamps(seconds).tz_localize(datetime.UTC).tz_convert(zone_named(zone)).array


def _timestamps(seconds: Array) -> pd.DatetimeIndex:
    missing = np.isnan(seconds)
    whole, fractions = np.divmod(np.where(missing, 0, seconds), 1)
    microseconds = whole.astype(np.int64) * 10**6 + np.round(fractions * 1e6).astype(np.int64)
    return pd.DatetimeIndex(np.where(missing, np.datetime64("NaT", "us"), microseconds.view("M8[us]")))
