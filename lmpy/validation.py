"""Checks of the arguments that users pass."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from lmpy.arrays import Array
from lmpy.errors import LmpyError

T = TypeVar("T")
_MOST_NUMBERS = 100_000


def one_of(argument: str, value: object, choices: Sequence[T]) -> T:
    """Return the choice that `value` names. As in R, an unambiguous beginning will do."""
    found = [choice for choice in choices if choice == value] if value is None or np.isscalar(value) else []
    if not found and isinstance(value, str) and value:
        found = [choice for choice in choices if isinstance(choice, str) and choice.startswith(value)]
    if len(found) != 1:
        raise LmpyError(f"'{argument}' should be one of {', '.join(map(repr, choices))}, not {value!r}")
    return found[0]


def true_or_false(argument: str, value: Any) -> bool:
    """Return `value` if it is a truth value, or 0 or 1."""
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise LmpyError(f"'{argument}' must be True or False, not {value!r}")
    return bool(value)


def _as_float(value: Any) -> float:
    """Convert to a float. Anything that is not a number, or is too large, becomes NaN, which fails every check."""
    try:
        return float(value) if isinstance(value, Real) else np.nan
    except OverflowError:
        return np.nan


def probability(argument: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not 0 < _as_float(value) < 1:
        raise LmpyError(f"'{argument}' must be a number between 0 and 1, such as 0.95, not {value!r}")
    return float(value)


def finite_number(argument: str, value: Any) -> float:
    """Return `value` if it is one finite number."""
    if not np.isfinite(_as_float(value)):
        raise LmpyError(f"'{argument}' must be a single finite number, not {value!r}")
    return float(value)


def non_negative(argument: str, value: Any) -> float:
    """Return `value` if it is a finite number, zero or more."""
    if not 0 <= _as_float(value) < np.inf:
        raise LmpyError(f"'{argument}' must be a number, zero or more, not {value!r}")
    return float(value)


def degrees_of_freedom(df: object, argument: str = "df") -> float:
    """Return `df` if it is a positive number or infinity."""
    if isinstance(df, bool) or not (isinstance(df, int | float | np.number) and df > 0):
        raise LmpyError(f"'{argument}' must be a positive number or infinity, not {df!r}")
    return float(df) if df < 10**30 else np.inf


def real_array(value: Any) -> Array | None:
    """Return `value` as a new array of floats, or None if it holds anything but real numbers."""
    try:
        return None if np.iscomplexobj(value) else np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        return None


def finite_numbers(argument: str, value: Any) -> Array:
    """Return one finite number, or a list of them, as a new vector."""
    is_too_long = isinstance(value, range) and len(value[: _MOST_NUMBERS + 1]) > _MOST_NUMBERS
    numbers = None if is_too_long or isinstance(value, str) else real_array(value)
    if numbers is None or numbers.ndim > 1 or not 0 < numbers.size <= _MOST_NUMBERS or not np.isfinite(numbers).all():
        raise LmpyError(f"'{argument}' must be a finite number, or a list of up to {_MOST_NUMBERS:,} of them")
    return np.atleast_1d(numbers)


def whole_number(argument: str, value: Any, least: int, most: float = np.inf) -> int:
    """Return `value` if it is a whole number in the range."""
    number = np.nan if isinstance(value, bool) else _as_float(value)
    if not (number.is_integer() and least <= number <= most):
        bounds = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise LmpyError(f"'{argument}' must be a whole number {bounds}, not {value!r}")
    return int(number)
