"""R's regular expressions as Python's."""

from __future__ import annotations

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from lmpy.errors import LmpyError, ignoring

#: POSIX's classes, by their members or by a test of each character.
_CLASS_MEMBERS = {"digit": "0-9", "xdigit": "0-9A-Fa-f", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f"}
_CLASS_TESTS: dict[str, Callable[[str], bool]] = {
    "alpha": str.isalpha,
    "alnum": str.isalnum,
    "upper": str.isupper,
    "lower": str.islower,
    "space": lambda letter: letter.isspace() and letter not in "\xa0\u2007\u202f",
    "punct": lambda letter: letter in string.punctuation or unicodedata.category(letter)[0] in "PS",
    "print": str.isprintable,
    "graph": lambda letter: letter.isprintable() and not letter.isspace(),
}
_SHORTHANDS = {r"\d": "[[:digit:]]", r"\D": "[^[:digit:]]", r"\s": "[[:space:]]", r"\S": "[^[:space:]]"}
_EXTENDED = {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)", "$": r"\Z"}
#: Perl's classes hold only ASCII, apart from its two kinds of space.
_PERL_MEMBERS = {
    r"\d": "0-9", r"\w": "0-9A-Za-z_", r"\s": r" \t-\r", r"\v": r"\n-\r\x85\u2028\u2029",
    r"\h": r" \t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000",
}  # fmt: skip
_PERL = {code: f"[{members}]" for code, members in _PERL_MEMBERS.items()}
_PERL |= {code: f"(?a:{code})" for code in (r"\W", r"\b", r"\B")}
_PART = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*+\]|\(\??|\{[\d,]+\}|.", re.DOTALL)
_PERL_PART = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]|\(\??|\{[\d,]+\}|.", re.DOTALL)
_BRACKET_PART = re.compile(r"\[:(\w+):\]|\\.|.", re.DOTALL)
_LONGEST_PATTERN = 100_000
_MOST_TRIES = 10**8


def regular_expression(pattern: str, labels: Sequence[str], perl: bool, ignore_case: bool = False) -> re.Pattern[str]:
    """The pattern, for use on these labels only."""
    if len(pattern) > _LONGEST_PATTERN:
        raise LmpyError(f"a regular expression may have {_LONGEST_PATTERN:,} characters at most")
    letters = set(string.printable).union(*labels)
    if ignore_case:
        letters |= set("".join(letters).swapcase())
    flags = (re.NOFLAG if perl else re.DOTALL) | (re.IGNORECASE if ignore_case else re.NOFLAG)
    try:
        parts = [_translated(part, letters, perl) for part in (_PERL_PART if perl else _PART).findall(pattern)]
        with ignoring():  # What brackets may mean in a later Python
            compiled = re.compile("".join(parts), flags)
            longest = max(map(len, labels), default=0)
            is_slow = _log_tries(parts, "".join(letters), longest, flags) > math.log(_MOST_TRIES)
    except (re.error, OverflowError, RecursionError) as error:
        raise LmpyError(f"invalid regular expression {pattern[:80]!r}: {error}") from None
    if is_slow:
        raise LmpyError(
            f"the repeats in {pattern[:80]!r} can share out a text of {longest} characters in too many ways to try. "
            "Use fewer repeats, and none inside another"
        )
    return compiled


def _translated(part: str, letters: Collection[str], perl: bool) -> str:
    def member(found: re.Match[str]) -> str:
        if (name := found[1]) in _CLASS_MEMBERS:
            return _CLASS_MEMBERS[name]
        if name in _CLASS_TESTS:
            return re.escape("".join(filter(_CLASS_TESTS[name], string.printable if perl else letters)))
        if name:
            raise re.error(f"there is no class [:{name}:]")
        if len(found[0]) == 2 and perl:
            return _PERL_MEMBERS.get(found[0], found[0])
        return re.escape(found[0]).replace(r"\-", "-")

    part = _SHORTHANDS.get(part, part)
    if part[0] == "[" and len(part) > 1:
        opening = "[^" if part[1] == "^" else "["
        return opening + _BRACKET_PART.sub(member, part[len(opening) : -1]) + "]"
    return (_PERL if perl else _EXTENDED).get(part, part)


def _log_tries(parts: Sequence[str], letters: str, length: int, flags: re.RegexFlag) -> float:
    """Estimate the log of the number of ways that a backtracking matcher may try on a text of this length.

    Python's matcher backtracks and R's does not, so a pattern such as `(a+)+b` is quick in R and would hang here.
    """
    # For each open group: how many repeats it holds, and the first two parts of each of its alternatives.
    repeats: list[int] = [0]
    starts: list[list[Sequence[str]]] = [[]]
    rivals: Counter[str] = Counter()
    most_rivals = choices_closed = 0
    exponential = 0.0
    for i, (before, part) in enumerate(zip(["", *parts], parts, strict=False)):
        if part in ("(", "(?"):
            repeats.append(0)
            starts.append([parts[i + 1 : i + 3] if part == "(" else ()])
        elif part == ")" and len(repeats) > 1:
            inner = repeats.pop()
            has_branches = _may_overlap(starts.pop())
            choices_closed = inner + has_branches
            repeats[-1] += choices_closed
            rivals.update(letters * has_branches)
        elif part == "|":
            starts[-1].append(parts[i + 1 : i + 3])
            if len(starts) == 1:
                most_rivals = max([most_rivals, *rivals.values()])
                rivals.clear()
        elif part in ("*", "+", "?") or (part[0] == "{" and len(part) > 1):
            if before == ")" and part != "?":
                times = int(part[1:-1].split(",")[-1] or length)
                # Even an empty group is matched as often as its count says, and each match is kept.
                exponential += 2 * math.log1p(times) * (part[0] == "{")
                exponential += min(length * math.log1p(choices_closed), times * choices_closed * math.log1p(length))
            if before not in ("*", "+", "?") and (part[0] != "{" or "," in part):
                repeats[-1] += 1
                is_atom = before == "." or before[:1] == "[" or before.isalpha() or before in (r"\w", r"\W")
                rivals.update(set(re.findall(before, letters, flags)) if is_atom else before.lstrip("\\")[:1])
                rivals.update(letters * (before == ")"))
    # Repeats that take the same letter can split a run of it between them in every way.
    splits = max(0, max([most_rivals, *rivals.values()]) - 1)
    return exponential + math.log(math.comb(length + splits, splits))


def _may_overlap(starts: Sequence[Sequence[str]]) -> bool:
    """Whether two alternatives could match at one place. They cannot if each must begin with a letter of its own."""
    firsts = {
        start[0].lower()
        for start in starts
        if len(start) == 2 and start[0].isascii() and start[0].isalnum() and start[1][0] not in "*?{("
    }
    return len(starts) > max(1, len(firsts))
