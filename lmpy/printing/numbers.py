"""How R turns numbers into text. `None` stands for R's `NA`, which prints apart from `NaN`."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lmpy.arrays import Array, ieee
from lmpy.settings import current

MaybeNumber = float | None


class Printed(str):
    """A number as printed, which still knows its full-precision value."""

    __slots__ = ("margin", "noise", "value")

    value: float
    #: A value that is smaller than this is only rounding noise, so R may print quite another one.
    noise: float
    #: How far R's own value may be from it, where R computes it roughly.
    margin: float

    def __new__(cls, text: str, value: MaybeNumber = None, noise: float = 0, margin: float = 0) -> Printed:
        self = str.__new__(cls, text)
        self.value = math.nan if value is None else value
        self.noise = noise
        self.margin = margin
        return self


def with_leeway(cells: Sequence[Printed], noise: Any = 0, margin: Any = 0) -> list[Printed]:
    """Say how far the cells may differ from R's. `noise` and `margin` are one number, or one for each cell."""
    noises, margins = (each if hasattr(each, "__len__") else [each] * len(cells) for each in (noise, margin))
    return [Printed(cell, cell.value, *own) for cell, *own in zip(cells, noises, margins, strict=True)]


def count(number: float) -> Printed:
    """Print a whole number, such as degrees of freedom."""
    return Printed(str(int(number)), number)


def with_na(values: Iterable[float]) -> list[MaybeNumber]:
    """Mark every NaN as R's NA."""
    return [None if math.isnan(value) else value for value in values]


def format_numbers(
    values: Iterable[MaybeNumber],
    digits: int | None = None,
    *,
    exact: Iterable[MaybeNumber] | None = None,
    scipen: int | None = None,
) -> list[Printed]:
    """R's `format`: one notation and width in which every number shows `digits` significant digits.

    `exact` gives the numbers before any rounding that the caller did.
    """
    numbers = [None if value is None else float(value) + 0.0 for value in values]
    texts = number_texts(numbers, digits, scipen)
    return [Printed(*cell) for cell in zip(texts, numbers if exact is None else exact, strict=True)]


def number_texts(numbers: list[Any], digits: int | None = None, scipen: int | None = None) -> list[str]:
    """Format numbers as `format_numbers` does, but as plain text, which is twice as quick for a large frame.

    The numbers are floats other than -0.0, or None.
    """
    settings = current()
    all_finite = None not in numbers and all(map(math.isfinite, numbers))
    finite = numbers if all_finite else [number for number in numbers if number is not None and math.isfinite(number)]
    spec = "%" + _common_format(finite, digits or settings.digits, settings.scipen if scipen is None else scipen)
    if all_finite:
        return ((spec + "\n") * len(numbers) % tuple(numbers)).splitlines()
    texts = [_word(number) or spec % number for number in numbers]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def format_number(value: MaybeNumber, digits: int | None = None) -> Printed:
    """R's `format` of a single number."""
    return format_numbers([value], digits)[0]


def format_rounded(
    values: Sequence[MaybeNumber], decimals: float | Sequence[float], digits: int | None = None
) -> list[Printed]:
    """R's `format(round(values, decimals), digits)`."""
    rounded = round_half_even(np.array(values, float), decimals).tolist()
    shown = [None if value is None else each for value, each in zip(values, rounded, strict=True)]
    return format_numbers(shown, digits, exact=values)


def format_zapped(values: Sequence[MaybeNumber], kept_digits: int, digits: int | None = None) -> list[Printed]:
    """R's `format(zapsmall(values, kept_digits), digits)`: what is tiny beside the largest becomes zero."""
    return format_rounded(values, _zapping_decimals(values, kept_digits), digits)


def zapsmall(values: Array) -> Array:
    """R's `zapsmall`: round all the values to `options(digits)` digits of the largest."""
    return round_half_even(values, _zapping_decimals(values.ravel().tolist(), current().digits))


def _zapping_decimals(values: Iterable[MaybeNumber], kept_digits: int) -> int:
    largest = max((abs(value) for value in values if value is not None and not math.isnan(value)), default=0)
    return math.floor(max(0, kept_digits - math.log10(largest) + 0.5)) if largest else kept_digits


def format_significant(value: float, digits: int) -> Printed:
    """R's `format(signif(value, digits))`."""
    return format_numbers([signif(value, digits)], exact=[value])[0]


def format_c(value: float, digits: int) -> Printed:
    """R's `formatC(value, digits = digits)`, for a ratio."""
    return Printed((_word(value) or f"{value:.{digits}g}").rjust(digits + 1), value, 1e-20)


def format_p_values(values: Sequence[MaybeNumber], digits: int, eps: float = sys.float_info.epsilon) -> list[Printed]:
    """R's `format.pval`: small and ordinary p-values are formatted apart, and those below `eps` as a bound."""
    known = {i: value for i, value in enumerate(values) if value is not None and not math.isnan(value)}
    least_fixed = 1e-4 if digits > 1 else 1e-3
    texts: dict[int, Printed] = {}
    for fixed in (True, False):
        group = {i: p for i, p in known.items() if p >= eps and (p >= least_fixed) == fixed}
        cells = zip(group, format_numbers(group.values(), digits) if group else (), strict=True)
        texts.update({i: Printed(cell, cell.value) for i, cell in cells})
    if len(texts) < len(known):
        bound = _less_than(eps, digits, max(map(len, texts.values()), default=0))
        texts.update({i: Printed(bound, p) for i, p in known.items() if p < eps})
    return [texts.get(i, Printed("NA")) for i in range(len(values))]


def as_character(value: float) -> str:
    """Write a number as R does in code and in factor levels."""
    text = f"{value + 0.0:.15g}"
    if "e" not in text and "0000" not in text and ".000" not in text and math.isfinite(value) and current().scipen >= 0:
        return text  # Without a run of zeros, fixed notation is the shorter one.
    return str(format_number(value, 15))


def signif(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")


@ieee
def round_half_even(values: Array, decimals: Any) -> Array:
    """R's `round`: the nearer of the two neighbouring decimals as doubles, and the even one in a tie."""
    size = np.abs(values)
    scale = np.power(10.0, decimals)
    scaled = size * scale
    below = np.floor(scaled)
    down = below / scale
    up = np.ceil(scaled) / scale
    goes_down = (size - down < up - size) | ((size - down == up - size) & (below % 2 == 0))
    rounded = np.copysign(np.where(goes_down, down, up), values)
    # Beyond 15 digits there is nothing left to round.
    return np.where(scaled < 1e15, rounded, values)


def _word(number: MaybeNumber) -> str:
    """Give R's word for a value that is missing or not finite, and nothing for any other."""
    if number is None:
        return "NA"
    if math.isfinite(number):
        return ""
    return "NaN" if math.isnan(number) else "Inf" if number > 0 else "-Inf"


def _common_format(numbers: list[float], digits: int, scipen: int) -> str:
    """Choose one format for all the numbers. It has fixed notation, unless scientific notation is narrower."""
    sizes = sorted(set(map(abs, filter(None, numbers)))) or [0.0]
    decimals = 0
    significant = 1
    for size in sizes:
        needed, exponent = _needed_digits(size, digits)
        decimals = max(decimals, needed - exponent - 1)
        significant = max(significant, needed)
        if significant == digits and decimals >= digits - exponent - 1:
            break  # Larger numbers can ask for no more.
    lowest = min(numbers, default=0.0)
    highest = max(numbers, default=0.0)
    whole_width = max(_whole_width(highest, digits), _whole_width(lowest, digits) if lowest < 0 else 0)
    fixed_width = whole_width + (decimals + 1 if decimals else 0)
    scientific = f".{significant - 1}e"
    scientific_width = max(len(format(sizes[0], scientific)), len(format(sizes[-1], scientific))) + (lowest < 0)
    return (
        f"{fixed_width}.{decimals}f" if fixed_width <= scientific_width + scipen else f"{scientific_width}{scientific}"
    )


def _needed_digits(size: float, digits: int) -> tuple[int, int]:
    """Round to `digits` digits. Give how many are left without trailing zeros, and the power of ten of the first."""
    mantissa, _, exponent = f"{size:.{digits - 1}e}".partition("e")
    return len(mantissa[2:].rstrip("0")) + 1, int(exponent)


def _whole_width(number: float, digits: int) -> int:
    """Count the columns that R keeps before the point: those that the number takes when it is written out alone.

    At four digits 99996 is written "99996", and 9.9996 "10"; so beside 0.0001, the latter is " 9.9996".
    """
    needed, exponent = _needed_digits(abs(number), digits)
    if exponent > 27 or (exponent > 0 and abs(number) == float(f"1e{exponent}")):
        # Under a large scipen, R counts these numbers as the power of ten that they round to.
        return exponent + 1 + (number < 0)
    return len(f"{number:.{max(0, needed - exponent - 1)}f}".partition(".")[0])


def _less_than(eps: float, digits: int, beside: int) -> str:
    """Write the bound that stands for a p-value below `eps`. The others are `beside` columns wide, if any.

    In R's output it has two digits fewer than they have, as "< 2.22e-16" at five. That form may stick out by one
    column. Otherwise it loses digits until it is no wider than they are, and last of all its space: "<2e-16".
    """
    widths = {kept: len(f"< {1:.{kept - 1}e}") for kept in range(1, max(2, digits - 1))}
    full = max(widths)
    if full > 1 and (not beside or widths[full] <= beside + 1):
        return f"< {format_number(eps, full)}"
    fitting = [kept for kept, width in widths.items() if width <= beside]
    return f"< {format_number(eps, fitting[-1])}" if fitting else f"<{format_number(eps, 1)}"
