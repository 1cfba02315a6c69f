"""Exceptions, warnings, and the checks that word them."""

from __future__ import annotations

import difflib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class LmpyError(ValueError):
    """Every refusal that lmpy makes.

    >>> lm("mpg ~ wt", dataset("mtcars"), subset="cyl == 5")
    Traceback (most recent call last):
    lmpy.errors.LmpyError: 0 (non-NA) cases: no row is left after `subset`
    """


class FormulaError(LmpyError):
    """A fault in formula text, shown with a caret under its place.

    >>> try:
    ...     lm("mpg ~ wtt", dataset("mtcars"))
    ... except FormulaError as error:
    ...     print(error)
    object 'wtt' not found. Did you mean 'wt'?
        mpg ~ wtt
              ^^^
    """


class LmpyWarning(UserWarning):
    """Every warning that lmpy gives.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", LmpyWarning)
    ...     fit = lm("mpg ~ log(wt - 2)", dataset("mtcars"))  # NaNs produced
    """


def warn(message: str) -> None:
    """Give an `LmpyWarning` that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LmpyWarning, stacklevel=level)


def ieee(function: Callable[P, T]) -> Callable[P, T]:
    """Let 0/0 and overflow give NaN and Inf without numpy's warnings, as they do in R."""

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> T:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return quiet


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return ". Did you mean ...?" with the nearest of the known names, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    return f". Did you mean '{by_folded[close[0]]}'?" if close else ""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def one_of(argument: str, value: object, choices: Sequence[T]) -> T:
    """Return the choice that `value` names. As in R, an unambiguous beginning will do."""
    found = [choice for choice in choices if np.isscalar(value) or value is None if choice == value]
    if not found and isinstance(value, str) and value:
        found = [choice for choice in choices if isinstance(choice, str) and choice.startswith(value)]
    if len(found) != 1:
        raise LmpyError(f"'{argument}' should be one of {', '.join(map(repr, choices))}, not {value!r}")
    return found[0]


def probability(argument: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise LmpyError(f"'{argument}' must be a number between 0 and 1, such as 0.95, not {value!r}")
    return float(value)


def non_negative(argument: str, value: Any) -> float:
    """Return `value` if it is a finite number, zero or more."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise LmpyError(f"'{argument}' must be a number, zero or more, not {value!r}")
    return float(value)


def whole_number(argument: str, value: Any, least: int, most: float = np.inf) -> int:
    """Return `value` if it is a whole number in the range."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not (number.is_integer() and least <= number <= most):
        bounds = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise LmpyError(f"'{argument}' must be a whole number {bounds}, not {value!r}")
    return int(number)
