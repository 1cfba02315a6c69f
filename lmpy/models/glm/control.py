"""The arguments that `glm` has and `lm` has not."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from lmpy.data.callsite import name_of
from lmpy.errors import LmpyError
from lmpy.formula.parser import parse
from lmpy.formula.tree import Name, Node, Number, Unary, call
from lmpy.models.glm.families import Family, family_code, family_from
from lmpy.validation import real_array, whole_number


class Implied(str):
    """A default value that the user did not type, so that the call does not show it."""


DEFAULT_FAMILY = Implied("gaussian")


@dataclass(frozen=True)
class Control:
    family: Family = field(default=Family("gaussian", "identity"))
    start: tuple[float, ...] | None = None
    epsilon: float = 1e-8
    maxit: int = 25


DEFAULT = Control()


def changed_control(old: Control, given: Mapping[str, Any]) -> tuple[Control, dict[str, Node | None]]:
    """Return `old` with the given arguments, and how the call shows each. None restores a default."""
    values: dict[str, Any] = {}
    shown: dict[str, Node | None] = {}
    for name, value in given.items():
        if value is None or isinstance(value, Implied):
            values[name] = getattr(DEFAULT, name)
            shown[name] = None
        else:
            values[name], shown[name] = READERS[name](value)
    return replace(old, **values), shown


def _family(value: Any) -> tuple[Family, Node]:
    if isinstance(value, Family):
        return value, family_code(value)
    if not isinstance(value, str):
        raise LmpyError(f"'family' is R code in a string, such as \"binomial\", not a {type(value).__name__}")
    code = parse(value)
    return family_from(code), code


def _start(value: Any) -> tuple[tuple[float, ...], Node]:
    numbers = real_array(value)
    if numbers is None or numbers.ndim > 1 or not np.isfinite(numbers).all():
        raise LmpyError("'start' must be a list of finite numbers, one for each coefficient")
    numbers = np.atleast_1d(numbers)
    written = [Unary("-", Number(-each)) if each < 0 else Number(each) for each in numbers.tolist()]
    variable = name_of(value, "")
    return tuple(numbers.tolist()), Name(variable) if variable else call("c", *written)


def _epsilon(value: Any) -> tuple[float, Node | None]:
    if not isinstance(value, Real) or not 0 < cast(float, value) <= sys.float_info.max:
        raise LmpyError(f"value of 'epsilon' must be > 0, not {value!r}")
    return float(value), None if value == DEFAULT.epsilon else Number(float(value))


def _maxit(value: Any) -> tuple[int, Node | None]:
    if isinstance(value, Real) and value <= 0:
        raise LmpyError(f"maximum number of iterations must be > 0, and 'maxit' is {value!r}")
    maxit = whole_number("maxit", value, 1)
    return maxit, None if maxit == DEFAULT.maxit else Number(maxit)


#: For each argument, a function that checks it and returns its value and how the call shows it.
READERS: dict[str, Any] = {"family": _family, "start": _start, "epsilon": _epsilon, "maxit": _maxit}
