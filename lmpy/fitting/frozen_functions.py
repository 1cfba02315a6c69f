"""Python functions in `env`, as they were when a model was fitted.

A function may read variables outside itself. Without a copy of those, changing one would change what the fit predicts.
"""

from __future__ import annotations

import contextlib
import copy
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from lmpy.data.scope import Scope


@dataclass(frozen=True, eq=False)
class _Frozen:
    """A function that runs on copies of the outer variables that the original reads."""

    original: Callable[..., Any]
    copied: Callable[..., Any]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.copied(*arguments, **named)

    def __reduce__(self) -> tuple[Any, ...]:
        """pickle finds a function by its name, which only the original has."""
        return _frozen, (self.original,)


def with_frozen_functions(scope: Scope, names: Iterable[str]) -> Scope:
    """The scope with copies of the functions that have these names."""
    functions = {name: scope.env[name] for name in names if callable(scope.env.get(name))}
    frozen = {name: _frozen(each) for name, each in functions.items() if not isinstance(each, _Frozen | np.ufunc)}
    return scope.with_values(frozen) if frozen else scope


def _frozen(function: Callable[..., Any]) -> _Frozen:
    return _Frozen(function, _copy_of(function, {}))


def _copy_of(value: Any, copies: dict[int, Any]) -> Any:
    """Copy a value deeply, with the user's functions in it. What cannot be copied, such as a module, is shared."""
    if isinstance(value, FunctionType) and not _is_installed(value.__code__):
        return copies[id(value)] if id(value) in copies else _function_copy(value, copies)
    try:
        return copy.deepcopy(value, copies)
    except Exception:
        return value


def _function_copy(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    cells = function.__closure__ or ()
    new_cells = tuple(CellType() for _ in cells)
    outer = dict(function.__globals__)
    # The copy is recorded before the variables are copied, since a recursive function is one of its own variables.
    copied = copies[id(function)] = FunctionType(function.__code__, outer, function.__name__, closure=new_cells)
    copied.__defaults__ = _copy_of(function.__defaults__, copies)
    copied.__kwdefaults__ = _copy_of(function.__kwdefaults__, copies)
    for cell, new_cell in zip(cells, new_cells, strict=True):
        with contextlib.suppress(ValueError):  # A variable that has no value yet.
            new_cell.cell_contents = _copy_of(cell.cell_contents, copies)
    for name in outer.keys() & set(_names_in(function.__code__)):
        outer[name] = _copy_of(outer[name], copies)
    return copied


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_installed(code: CodeType) -> bool:
    """Whether a function belongs to a library, and so reads none of the user's variables."""
    return code.co_filename.startswith(tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
