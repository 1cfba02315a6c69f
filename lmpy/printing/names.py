"""R's ways of shortening names and making them unique."""

from __future__ import annotations

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

_RESERVED = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA "  # noqa: SIM905
    "NA_integer_ NA_real_ NA_character_ NA_complex_".split()
)


def make_unique(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name: a, a.1, a.2."""
    taken = set(names)
    seen = Counter[str]()
    unique = []
    for name in names:
        candidate = name
        while seen[name] and candidate in taken:
            candidate = f"{name}.{seen[name]}"
            seen[name] += candidate in taken
        seen[name] += 1
        taken.add(candidate)
        unique.append(candidate)
    return unique


def make_names(names: Sequence[str]) -> list[str]:
    """Give the names that `data.frame` and `read.csv` make for columns: `a b` is a.b, and `2020` is X2020."""

    def valid(name: str) -> str:
        if name in _RESERVED:
            return f"{name}."
        if not (name[:1].isalpha() or re.match(r"\.(?![0-9])", name)):
            name = f"X{name}"
        return name if name.isidentifier() else "".join(c if f"a{c}".isidentifier() else "." for c in name)

    made = [valid(name) for name in names]
    if len(set(made)) == len(made):
        return made
    # A name that needed no change has the first claim to itself.
    order = sorted(range(len(made)), key=lambda j: made[j] != names[j])
    unique = dict(zip(order, make_unique([made[j] for j in order]), strict=True))
    return [unique[j] for j in range(len(made))]


def abbreviate(names: Sequence[str], length: int = 4) -> list[str]:
    """R's `abbreviate`: names that come out alike get more letters until they differ."""
    short = {name: _shortened(name, length) for name in names}
    while clashing := [name for name, times in _clashes(short).items() if times > 1 and len(name) > length]:
        length += 1
        short.update({name: _shortened(name, length) for name in clashing})
    return [short[name] for name in names]


def _clashes(short: dict[str, str]) -> dict[str, int]:
    counts = Counter(short.values())
    return {name: counts[each] for name, each in short.items()}


def _is_vowel(letter: str) -> bool:
    return unicodedata.normalize("NFD", letter)[0] in "aeiou"


def _shortened(name: str, length: int) -> str:
    """Drop from the end vowels, then other lower-case letters, then anything; a word keeps its first character."""
    letters = list(name.strip())
    spaces = letters.count(" ")
    passes: list[tuple[Callable[[str], bool], bool]] = [
        (_is_vowel, True),
        (_is_vowel, False),
        (string.ascii_lowercase.__contains__, True),
        (string.ascii_lowercase.__contains__, False),
        (lambda letter: letter != " ", False),
    ]
    for droppable, word_end_only in passes:
        for i in range(len(letters) - 1, 0, -1):
            if len(letters) - spaces <= length:
                break
            at_end = i == len(letters) - 1 or letters[i + 1] == " "
            if droppable(letters[i]) and letters[i - 1] != " " and (at_end or not word_end_only):
                del letters[i]
    shortened = "".join(letters)
    return shortened.replace(" ", "") if len(shortened) > length else shortened
