"""What the labels of a text column look like."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from lmpy.data.values import Value
from lmpy.errors import LmpyError, listing, warn
from lmpy.formula.deparse import label
from lmpy.formula.tree import Name, Node

NUMBER_AS_TYPED = re.compile(r"[-+−(<>~\s$€£¥₹]*+[.,]?\d[\d.,'’\s]*+(?:[eE][-+]?\d+)?[%)$€£¥\s]*")
DATE_AS_TYPED = re.compile(
    r"\s*[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2}(?:[0-9]{2})?\s*|\s*[0-9]{4}\.[0-9]{1,2}\.[0-9]{1,2}\s*"
)
DATE_ADVICE = 'Give their order, as in as.Date(x, "%d.%m.%Y"), or wrap the column in factor()'
_NUMBER = re.compile(r"\s*[-+]?(?:(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)\s*", re.IGNORECASE)
_MOST_NUMBER_LEVELS = 20
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("。"): ord(".")}


def is_number(label: str) -> bool:
    """Whether the text is one plain number, such as -1.5e3 or Inf."""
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
    many = len(counts) > min(_MOST_NUMBER_LEVELS, rows / 2)
    if many and 2 * sum(count for text, count in counts.items() if NUMBER_AS_TYPED.fullmatch(text)) > rows:
        if odd is not None and DATE_AS_TYPED.fullmatch(odd):
            raise LmpyError(f"column '{variable.name}' holds dates as text, such as {odd!r}. {DATE_ADVICE}")
        found = "every cell is a number stored as text" if odd is None else f"the first that is no number is {odd!r}"
        raise LmpyError(f"column '{variable.name}' is text, but most of its cells look like numbers: {found}. {advice}")
    _warn_of_look_alikes(variable, counts)


def _warn_of_look_alikes(variable: Name, labels: Iterable[str]) -> None:
    first_seen: dict[str, str] = {}
    pairs = [(other, text) for text in labels if (other := first_seen.setdefault(_look(text), text)) != text]
    if pairs:
        warn(
            f"column '{variable.name}' has labels that look alike, and are fitted as different levels: "
            f"{listing(f'{first!r} and {second!r}' for first, second in pairs)}. Retype them, or write "
            f"factor({label(variable)}) if they do differ"
        )


def _look(text: str) -> str:
    """The label without its case, outer spaces, final full stop and full-width forms."""
    narrow = text if text.isascii() else text.translate(_FULL_WIDTH)
    return narrow.strip().removesuffix(".").rstrip().casefold()


def _require_one_form(variable: Name, labels: Iterable[str]) -> None:
    first_seen: dict[str, str] = {}
    for text in labels:
        if (other := first_seen.setdefault(unicodedata.normalize("NFC", text), text)) != text:
            raise LmpyError(
                f"column '{variable.name}' has {text!r} in two Unicode forms, {other!a} and {text!a}, which would be "
                f'two levels that look alike. Retype one, or use .str.normalize("NFC"); factor({label(variable)}) '
                "keeps both"
            )
