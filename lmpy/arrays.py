"""The array type and the floating-point rules that all layers share."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
P = ParamSpec("P")
T = TypeVar("T")


class _Thread(threading.local):
    is_quiet = False


_thread = _Thread()


def ieee(function: Callable[P, T]) -> Callable[P, T]:
    """Let 0/0 and overflow give NaN and Inf without numpy's warnings, as they do in R."""

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> T:
        if _thread.is_quiet:  # Setting numpy's state is slow, and these calls nest deeply.
            return function(*args, **kwargs)
        _thread.is_quiet = True
        try:
            with np.errstate(all="ignore"):
                return function(*args, **kwargs)
        finally:
            _thread.is_quiet = False

    return quiet


def as_rows(numbers: Array) -> Array:
    """Transpose a matrix so that each variable is a row. A vector becomes a matrix of one row."""
    return numbers[None] if numbers.ndim == 1 else numbers.T
