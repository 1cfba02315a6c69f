"""What an R command says about how its numbers were rounded."""

from __future__ import annotations

import itertools
import re

from lmpy.testing.rcode import Tokens, split_at, split_call
from lmpy.testing.reading import LEAST_DIGITS, Precision

_ROUNDING = frozenset({"round", "signif", "zapsmall", "digits", "format", "sprintf"})
#: The functions whose `digits` are decimals, and those whose `digits` are significant ones.
_TO_DECIMALS, _TO_DIGITS = ("round", "kable"), ("signif", "print", "format", "summary")


def precision_after(command: Tokens, usual: Precision) -> Precision | None:
    """None if the command does not round. Only its outermost call is understood, and only if nothing else rounds."""
    if _ROUNDING.isdisjoint(command):
        return None
    head, inside = split_call(command) or ((), ())
    function, arguments = "".join(head[-1:]), split_at(",", inside)
    named = [each for each in arguments if each[:2] == ("digits", "=")]
    given = named[0] if named else arguments[-1] if function in ("round", "signif") else ()
    digits = "".join(given).removeprefix("digits=")
    values = [split_at("=", each)[-1] for each in arguments if each != given]
    others = itertools.chain(head[:-1], *values)
    if re.fullmatch("[0-9]{1,2}", digits) and _ROUNDING.isdisjoint(others):
        if function in _TO_DECIMALS:
            return Precision(LEAST_DIGITS, int(digits), is_rounded=True)
        if function in _TO_DIGITS and int(digits) >= LEAST_DIGITS:
            return usual
    return Precision(decimals=0)
