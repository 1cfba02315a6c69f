"""R's `options()`: how results print, how factors are coded, and how large a model may be."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypedDict, Unpack, cast

from lmpy.errors import LmpyError, suggestion
from lmpy.validation import one_of, true_or_false, whole_number

CONTRAST_NAMES = ("contr.treatment", "contr.sum", "contr.helmert", "contr.poly", "contr.SAS")
_RANGES = {"digits": (1, 22), "width": (10, 10_000), "scipen": (-9, 9999), "max_columns": (1, 10**9)}


@dataclass(frozen=True)
class Options:
    digits: int = 7
    width: int = 80
    scipen: int = 0
    show_signif_stars: bool = True
    use_fancy_quotes: bool = True
    contrasts: tuple[str, str] = ("contr.treatment", "contr.poly")
    collation: str = "icu"
    max_columns: int = 10_000


class OptionChanges(TypedDict, total=False):
    digits: int
    width: int
    scipen: int
    show_signif_stars: bool
    use_fancy_quotes: bool
    contrasts: Sequence[str]
    collation: Literal["icu", "C"]
    max_columns: int


_defaults = Options()
_local_changes: ContextVar[dict[str, Any] | None] = ContextVar("lmpy_options", default=None)


def current() -> Options:
    """The options in force in this thread."""
    changes = _local_changes.get()
    return replace(_defaults, **changes) if changes else _defaults


@contextlib.contextmanager
def options(**changes: Unpack[OptionChanges]) -> Iterator[None]:
    """Make `changes` to the options inside a `with` block, for this thread only.

    The options are `digits`, `width`, `scipen`, `show_signif_stars`, `use_fancy_quotes`,
    `contrasts` (for unordered and ordered factors), `collation` ("icu" or "C") and `max_columns`.

    >>> with options(contrasts=("contr.sum", "contr.poly")):
    ...     list(lm("weight ~ group", dataset("PlantGrowth")).coef().index)
    ['(Intercept)', 'group1', 'group2']
    """
    token = _local_changes.set((_local_changes.get() or {}) | _checked(changes))
    try:
        yield
    finally:
        _local_changes.reset(token)


def set_options(**changes: Unpack[OptionChanges]) -> OptionChanges:
    """Make `changes` to the options for good, in all threads, and return their former values. See `options`.

    >>> former = set_options(digits=5)
    >>> set_options(**former)
    {'digits': 5}
    """
    global _defaults
    former = _defaults
    _defaults = replace(_defaults, **_checked(changes))
    return cast(OptionChanges, {name: getattr(former, name) for name in changes})


def _checked(changes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _checked_value(name, value) for name, value in changes.items()}


def _checked_value(name: str, value: Any) -> Any:
    known = [field.name for field in fields(Options)]
    if name not in known:
        raise LmpyError(f"there is no option '{name}'{suggestion(name, known)}")
    if name in _RANGES:
        return whole_number(name, value, *_RANGES[name])
    if name == "collation":
        return one_of(name, value, ("icu", "C"))
    if name != "contrasts":
        return true_or_false(name, value)
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise LmpyError("'contrasts' takes two names, for unordered and ordered factors: ('contr.sum', 'contr.poly')")
    return tuple(one_of(name, each, CONTRAST_NAMES) for each in value)


def in_force(former: Options) -> contextlib.AbstractContextManager[None]:
    """Restore the options that a model was fitted under, for use in a `with` block.

    `max_columns` is a limit and changes no number, so the user may still raise it.
    """
    now = current()
    if former is now or former == now:
        return contextlib.nullcontext()
    return options(**cast(OptionChanges, vars(former) | {"max_columns": max(former.max_columns, now.max_columns)}))
