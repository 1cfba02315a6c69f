"""What the labels of a text column look like."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.formula.deparse import label
from lmpy.formula.tree import Name, Node

NUMBER_AS_TYPED = re.compile(r"[-+−(<>~\s$€£¥₹]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%)$€£¥\s]*")
_NUMBER = re.compile(r"\s*[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)\s*", re.IGNORECASE)
_MOST_NUMBER_LEVELS = 20


def is_number(label: str) -> bool:
    return _NUMBER.fullmatch(label) is not None


def check_text(variable: Node, value: Value, counts: dict[str, int]) -> None:
    """Refuse a bare text column that is probably numbers which were read wrongly, or has a label in two encodings."""
    if not isinstance(variable, Name) or value.kind != "character":
        return
    _require_one_form(variable, counts)
    rows = sum(counts.values())
    advice = f"Convert it to numbers, or write factor({label(variable)}) to fit one dummy for each value"
    odd = next((text for text in counts if not is_number(text)), None)
    if value.mixed:
        raise LmpyError(f"column '{variable.name}' mixes text, such as {odd!r}, with values of other types. {advice}")
    if len(counts) <= min(_MOST_NUMBER_LEVELS, rows / 2):
        return
    if 2 * sum(count for text, count in counts.items() if NUMBER_AS_TYPED.fullmatch(text)) > rows:
        found = "every cell is a number stored as text" if odd is None else f"the first that is no number is {odd!r}"
        raise LmpyError(f"column '{variable.name}' is text, but most of its cells look like numbers: {found}. {advice}")


def _require_one_form(variable: Name, labels: Iterable[str]) -> None:
    first_seen: dict[str, str] = {}
    for text in labels:
        if (other := first_seen.setdefault(unicodedata.normalize("NFC", text), text)) != text:
            raise LmpyError(
                f"column '{variable.name}' has {text!r} in two Unicode forms, {other!a} and {text!a}, which would be "
                f'two levels that look alike. Retype one, or use .str.normalize("NFC"); factor({label(variable)}) '
                "keeps both"
            )
