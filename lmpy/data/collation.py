"""The order in which R sorts text."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from lmpy.settings import current

# Unicode's order of the printable ASCII characters; letters differ in case only when all else ties.
_ASCII_ORDER = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
_ASCII_RANKS = bytes(max(0, _ASCII_ORDER.find(chr(code).lower())) for code in range(256))


def collated(labels: Collection[str]) -> list[str]:
    """The labels in Unicode (ICU root) order, or by code point under `options(collation="C")`."""
    if current().collation == "C":
        return sorted(labels)
    everything = "".join(labels)
    if everything.isascii() and everything.isprintable():
        # The same order as below, without the time it takes to load Unicode's table.
        return sorted(labels, key=lambda label: (label.encode().translate(_ASCII_RANKS), label.swapcase()))
    return sorted(labels, key=lambda label: (_collator().sort_key(label), label))


@functools.cache
def _collator() -> Any:
    from pyuca.collator import Collator_10_0_0

    return Collator_10_0_0()
