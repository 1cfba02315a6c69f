"""The rule for when a number that R printed agrees with one that lmpy computed."""

from __future__ import annotations

import itertools
import math
import re
import sys
from typing import NamedTuple

from lmpy.printing.numbers import Printed
from lmpy.testing.r_output.code import Tokens, split_at, split_call
from lmpy.testing.r_output.pasted import number_value

_WHOLE = re.compile(r"-?[0-9]+")
#: R is taken to show at least this many significant digits, unless the others are zeros.
LEAST_DIGITS = 3
_ROUNDING = frozenset({"round", "signif", "zapsmall", "digits", "format", "sprintf"})
#: The functions whose `digits` are decimals, and those whose `digits` are significant ones.
_TO_DECIMALS = ("round", "kable")
_TO_DIGITS = ("signif", "print", "format", "summary")


class Precision(NamedTuple):
    """How exactly R's printed numbers are to be taken."""

    #: A number that R printed with fewer significant digits has zeros in the others.
    least_digits: int = 0
    #: A short whole number has zeros in this many decimals.
    decimals: int = 2
    #: All numbers up to this size count as zero.
    noise: float = 0
    #: Whether the numbers were rounded to `decimals`, so that they say nothing of any further ones.
    is_rounded: bool = False
    #: How far R's numbers may be from lmpy's before they are rounded, as a share of their size.
    rtol: float = 0


class NoiseRatio(Printed):
    """A number that is divided by rounding noise, such as a t value of a perfect fit.

    R's may be of any size from `least` to `most`.
    """

    least: float
    most: float

    @staticmethod
    def of(cell: str, least: float = 0, most: float = math.inf) -> str:
        if not isinstance(cell, Printed):
            return cell
        ratio = NoiseRatio(cell, cell.value)
        assert isinstance(ratio, NoiseRatio)
        ratio.least = least
        ratio.most = most
        return ratio


def agrees(theirs: str, ours: Printed, precision: Precision) -> bool:
    """Whether R's text is what lmpy prints, or a correct rounding of its full-precision value."""
    printed = number_value(theirs)
    value = ours.value
    if isinstance(ours, NoiseRatio):
        # Noise that happens to be zero, or a negative variance, makes NaN.
        return theirs == "NaN" or ours.least <= abs(printed) <= ours.most or theirs == ours.strip()
    if ours.margin == math.inf:
        # The data do not determine it, as with the correlation of an effect that has no variance.
        return True
    if not (math.isfinite(printed) and math.isfinite(value)):
        return printed == value or (math.isnan(printed) and math.isnan(value))
    if theirs.startswith("<"):
        return _is_bound(theirs.lstrip("< "), ours)
    # R rounds some numbers twice, or pads them with zeros afterwards; lmpy's text follows it in that.
    same_text = theirs == ours.strip()
    is_noise = max(abs(printed), abs(value)) <= max(ours.noise, precision.noise)
    if _WHOLE.fullmatch(theirs) and not _WHOLE.fullmatch(ours.strip()):
        # R always shows three digits, so its 21 means 21.0, and does not pass for 21.4.
        decimals = precision.decimals if printed == 0 else min(precision.decimals, _unshown_decimals(theirs))
        theirs = f"{printed:.{decimals}f}"
    margin = ours.margin + precision.rtol * abs(value)
    if precision.is_rounded:
        last_digit = min(
            _last_digit(theirs), max(_last_digit(theirs, precision.least_digits), 10.0**-precision.decimals)
        )
        return same_text or is_noise or _is_within(printed, value, last_digit, margin)
    return same_text or is_noise or _rounds(theirs, value, margin, precision.least_digits)


def is_misrounded(text: str, value: float) -> bool:
    """Whether the text is a number, but no correct rounding of the value, as where R prints "2.370" for 2.368."""
    return math.isfinite(value) and text[-1:].isdigit() and text[0] != "<" and not _rounds(text, value)


def _unshown_decimals(whole: str) -> int:
    """How many decimals R would have shown of this whole number, had they not been zeros."""
    return max(0, LEAST_DIGITS - len(whole.lstrip("-")))


def _is_bound(bound: str, ours: Printed) -> bool:
    """Whether a p-value is below the bound that lmpy prints too, or below the machine's precision."""
    if ours.lstrip().startswith("<") and float(bound) == number_value(ours):
        return True
    return 0 <= ours.value < sys.float_info.epsilon * (1 + 1e-6) and _rounds(bound, sys.float_info.epsilon)


def _rounds(text: str, value: float, margin: float = 0, least_digits: int = 0) -> bool:
    mantissa, _, exponent = text.partition("e")
    if (exponent or least_digits) and float(mantissa) == 0:
        return value == 0
    return _is_within(float(text), value, _last_digit(text, least_digits), margin)


def _last_digit(text: str, least_digits: int = 0) -> float:
    """The unit of a number's last digit, once zeros have made it up to the `least_digits`."""
    mantissa, _, exponent = text.partition("e")
    unseen = max(0, least_digits - len(mantissa.replace(".", "").lstrip("-0")))
    return float(f"1e{int(exponent or 0) - len(mantissa.partition('.')[2]) - unseen}")


def _is_within(printed: float, value: float, last_digit: float, margin: float) -> bool:
    """Whether the value rounds to what was printed. A tie may go either way, and R has rounding errors too."""
    return abs(printed - value) <= last_digit * 0.500001 + margin + 1e-13 * abs(value)


def precision_after(command: Tokens, usual: Precision) -> Precision | None:
    """How exactly to take the numbers that an R command printed, if it rounds them; None if it does not.

    The digits are known only if the outermost call rounds, and nothing within it does.
    """
    if _ROUNDING.isdisjoint(command):
        return None
    head, inside = split_call(command) or ((), ())
    function = "".join(head[-1:])
    arguments = split_at(",", inside)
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
