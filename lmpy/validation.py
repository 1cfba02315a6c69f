"""Checks of the arguments that users pass."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from lmpy.errors import LmpyError

T = TypeVar("T")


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
    """NaN, which fails every check, for what is no number or is too large for a float."""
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


def whole_number(argument: str, value: Any, least: int, most: float = np.inf) -> int:
    """Return `value` if it is a whole number in the range."""
    number = np.nan if isinstance(value, bool) else _as_float(value)
    if not (number.is_integer() and least <= number <= most):
        bounds = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise LmpyError(f"'{argument}' must be a whole number {bounds}, not {value!r}")
    return int(number)
