"""Checksums of partitioned data, to notice rows that change from one pass to the next.

Each is a sum over rows, so it depends neither on their order nor on how they are partitioned.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError

#: The key () has the number of rows, (a,) a checksum of column a, and (a, b) one of how a and b pair up.
Fingerprint = dict[tuple[Any, ...], int]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(piece: pd.DataFrame, labels: list[Any]) -> Fingerprint:
    """The checksums of the columns with these labels, in one partition."""
    found: Fingerprint = {(): len(piece)}
    for position, label in enumerate(labels):
        bits = _bits(piece[label])
        found[(label,)] = int(bits.sum())
        if position == 0:
            # A round number ends in zero bits, which would leave few in a product.
            first: Array = bits >> np.uint64(32)
            first ^= bits
            first *= _ODD
        else:
            found[labels[0], label] = int(np.einsum("i,i", first, bits))
    return found


def _bits(column: Any) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        # Partitions can differ in type: one with a missing value holds its whole numbers as floats.
        return column.to_numpy(np.float64).view(np.uint64)
    try:
        codes, distinct = column.factorize()
        return np.append(pd.util.hash_pandas_object(distinct).to_numpy(), _ODD)[codes]
    except (TypeError, NotImplementedError):  # Lists and the like, which the evaluator refuses by name.
        return np.zeros(len(column), np.uint64)


def added_prints(first: Fingerprint, second: Fingerprint) -> Fingerprint:
    """The checksums of two partitions together."""
    return {key: value + second[key] for key, value in first.items()}


def require_same(seen: Fingerprint, found: Fingerprint) -> None:
    """Refuse a pass that disagrees with those before it, and add what is new to `seen`."""
    for key, value in found.items():
        if (seen.setdefault(key, value) - value) % 2**64:
            what = f"column '{key[-1]}' has other values" if key else f"it had {seen[key]:,} rows and now has {value:,}"
            raise LmpyError(
                f"the Dask frame changed between passes over it: {what}. It is random, or its files have changed; "
                "persist() it or write it to disk, and fit again"
            )
