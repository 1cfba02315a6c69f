"""Exceptions, warnings, and the wording of their messages."""

from __future__ import annotations

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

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
    object 'wtt' not found. Did you mean 'wt'? Pass values that are not in the data with env={...}
        mpg ~ wtt
              ^^^
    """


class NoSuchName(LmpyError, AttributeError):
    """An attribute that an object does not have. `hasattr` is False for it."""


class LmpyWarning(UserWarning):
    """Every warning that lmpy gives.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", LmpyWarning)
    ...     fit = lm("mpg ~ log(wt - 2)", dataset("mtcars"))  # NaNs produced
    """


def warn(message: str) -> None:
    """Give an `LmpyWarning` that points at the user's own line."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, LmpyWarning, stacklevel=level)


_ignored: ContextVar[tuple[type[Warning], ...]] = ContextVar("lmpy_ignored_warnings", default=())


class _MatchesIgnored(type):
    """Makes `issubclass(category, _IgnoredHere)` true for the categories that this thread is ignoring."""

    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, _ignored.get())


class _IgnoredHere(Warning, metaclass=_MatchesIgnored):
    """The category of one permanent warning filter, which matches only what the current thread is ignoring."""


@contextlib.contextmanager
def ignoring(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore some warnings in this thread only.

    `warnings.catch_warnings` is not safe here: used in two threads at once, it can turn warnings off for good.
    """
    if not warnings.filters or warnings.filters[0][2] is not _IgnoredHere:
        warnings.filterwarnings("ignore", category=_IgnoredHere)
    token = _ignored.set((*_ignored.get(), category))
    try:
        yield
    finally:
        _ignored.reset(token)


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
