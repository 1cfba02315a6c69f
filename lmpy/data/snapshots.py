"""A copy of a pandas frame that later changes to it cannot reach, at a cost that does not grow with its width."""

from __future__ import annotations

import operator
import weakref
from typing import Any

import pandas as pd

COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_WIDE = 500

#: The last wide frame, for as long as its owner keeps it: a weak reference, its parts at the time, and its snapshot.
_LAST: dict[str, tuple[Any, list[Any], pd.DataFrame]] = {}


def frame_snapshot(data: pd.DataFrame) -> pd.DataFrame:
    """Nobody may change the result, since several fits can share it."""
    if len(data.columns) <= _WIDE or not COPIES_ON_WRITE:
        return _copy(data)
    # After `read_csv`, pandas holds each column apart, and a copy visits them all. While a snapshot shares the arrays,
    # pandas writes only to new ones; so a frame that still has the same parts has the same contents.
    parts = _parts(data)
    owner, old_parts, snapshot = _LAST.get("frame", (None, [], data))
    if owner is None or owner() is not data or not _are_same(parts, old_parts):
        data.iloc[:, 0]  # pandas now knows where each column lies, and the copy does not have to find that out again.
        snapshot = _copy(data)
        _LAST["frame"] = weakref.ref(data, lambda _: _LAST.clear()), parts, snapshot
    return snapshot


def _copy(data: pd.DataFrame) -> pd.DataFrame:
    # A copy keeps the class and the attrs, which pandas would then copy again for every column read.
    plain = COPIES_ON_WRITE and type(data) is pd.DataFrame and not data.attrs
    return data.copy(deep=False) if plain else pd.DataFrame(data, copy=not COPIES_ON_WRITE)


def _parts(data: Any) -> list[Any]:
    blocks = data._mgr.blocks  # Private to pandas; tests/data/test_snapshots.py tries each way to change a frame.
    return [blocks, data.columns, data.index, *data.index.names, *map(operator.attrgetter("values"), blocks)]


def _are_same(parts: list[Any], others: list[Any]) -> bool:
    return len(parts) == len(others) and all(map(operator.is_, parts, others))
