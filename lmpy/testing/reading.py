"""A cursor over R's lines, and the rule for when a printed number agrees with a computed one."""

from __future__ import annotations

import math
import re
import sys
from typing import NamedTuple

from lmpy.printing.numbers import Printed

NUMBER = re.compile(r"(?:< *)?-?(?:(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:e[-+]?[0-9]{1,3})?|Inf)|NaN|NA")
_SHORTENED = re.compile(r"(.{0,500}?)(?:…|~(?=[*0-9]*(?: |$)))([^\s⁰¹²³⁴⁵⁶⁷⁸⁹˟*]*)[⁰¹²³⁴⁵⁶⁷⁸⁹˟*0-9]*")
_WHOLE = re.compile(r"-?[0-9]+")
STARS = re.compile(r"\*{1,3}|\.")
#: R is taken to show at least this many significant digits, unless the others are zeros.
LEAST_DIGITS = 3


class Precision(NamedTuple):
    """What R's numbers say beyond the digits that they show."""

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


class Mismatch(Exception):
    """R's text goes on differently from lmpy's, so that no more of it can be compared."""


class Arbitrary(Printed):
    """A number with noise for its denominator. All that is known of R's is that its size is within bounds."""

    least: float
    most: float

    @staticmethod
    def of(cell: str, least: float = 0, most: float = math.inf) -> str:
        if not isinstance(cell, Printed):
            return cell
        arbitrary = Arbitrary(cell, cell.value)
        assert isinstance(arbitrary, Arbitrary)
        arbitrary.least, arbitrary.most = least, most
        return arbitrary


class Cursor:
    """Reads lines piece by piece. Spaces between the pieces do not count."""

    def __init__(self, lines: list[str], shortens: bool = False) -> None:
        self._ahead = lines[::-1]
        self._shortens = shortens
        #: What is left of the current line.
        self.rest = ""

    def next_line(self) -> str:
        """Go on to the next line if this one is used up."""
        if not self.rest and self._ahead:
            self.rest = self._ahead.pop()
        return self.rest

    def take(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.rest)
        if found:
            self.rest = self.rest[found.end() :].lstrip()
        return found[0] if found else None

    def take_line(self) -> str:
        line, self.rest = self.next_line(), ""
        return line

    def take_label(self, label: str) -> bool:
        """Take the label if it comes next on this line, as whole words."""
        if not self._shortens:
            return self._take_words(label)
        return any(map(self._take_words, (label, f"`{label}`", f'"{label}"') if label else ('""',))) or (
            self._take_shortened(label)
        )

    def _take_shortened(self, label: str) -> bool:
        """A tibble cuts a label at its end, or a name in its middle, and may add the number of a footnote."""
        found = _SHORTENED.match(self.rest)
        start, end = (found[1].lstrip('`"'), found[2].rstrip('`"')) if found else ("", "")
        if found and " ".join(label.split()).startswith(" ".join(start.split())) and label.endswith(end):
            self.take(_SHORTENED)
            return True
        return False

    def _take_words(self, label: str) -> bool:
        words = label.split()
        found = self.rest.split(maxsplit=len(words))
        if found[: len(words)] == words:
            self.rest = found[-1] if len(found) > len(words) else ""
        return found[: len(words)] == words

    def expect_words(self, text: str) -> None:
        for word in text.split():
            if not self.next_line().startswith(word):
                raise self.mismatch(text)
            self.rest = self.rest[len(word) :].lstrip()

    def expect_line_end(self) -> None:
        if self.rest:
            raise Mismatch(f"R has {self.rest!r} where lmpy's line ends")

    def mismatch(self, ours: str) -> Mismatch:
        ours = " ".join(ours.split())
        return Mismatch(
            f"R has {self.rest!r} where lmpy has {ours!r}"
            if self.next_line()
            else f"R's text is cut off before {ours!r}"
        )


def number_value(text: str) -> float:
    """The number that R printed; for a bound such as "< 2e-16", the bound."""
    return math.nan if text == "NA" else float(text.lstrip("< "))


def agrees(theirs: str, ours: Printed, precision: Precision) -> bool:
    """Whether R's text is what lmpy prints, or a correct rounding of its full-precision value."""
    printed, value = number_value(theirs), ours.value
    if isinstance(ours, Arbitrary):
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
        # Within the three digits that R always shows, a whole number is one; it is not any fraction, rounded.
        theirs = f"{printed:.{precision.decimals if printed == 0 else min(precision.decimals, _room(theirs))}f}"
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


def _room(whole: str) -> int:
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
    """A tie may go either way, and there is room for R's own rounding errors."""
    return abs(printed - value) <= last_digit * 0.500001 + margin + 1e-13 * abs(value)
