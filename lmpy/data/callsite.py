"""The names that the caller used for its arguments, which R prints in calls and test results."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from lmpy.errors import PACKAGE_FOLDER, LmpyError

_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT")


def caller_values(names: Iterable[str], wanted: Callable[[Any], bool]) -> dict[str, Any]:
    """What the names mean where lmpy was called, as Python would look them up, if that is a wanted value."""
    frames, complete = _enclosing(_caller())
    spaces = [(frame.f_code, frame.f_locals) for frame in frames]
    found = {}
    for name in names:
        for code, local in spaces:
            if name in local or name in code.co_varnames or name in code.co_cellvars:
                found[name] = local.get(name)
                break
        else:
            found[name] = frames[0].f_globals.get(name)
            if not complete and wanted(found[name]):
                raise LmpyError(
                    f"'{name}' could be the global variable or one of the function around this code, which has "
                    f"returned. Give it as data={{{name!r}: {name}, ...}}"
                )
    return {name: value for name, value in found.items() if wanted(value)}


def _enclosing(frame: FrameType) -> tuple[list[FrameType], bool]:
    """The frame and those of the functions written around it, and whether all of them are still running.

    A generator, comprehension or inner function holds only the outer variables that it names outside of strings.
    """
    frames = [frame]
    above = frame.f_back
    while (code := frames[-1].f_code).co_flags & inspect.CO_NESTED:
        while above is not None and not _defines(above.f_code, code):
            above = above.f_back
        if above is None:
            return frames, "<locals>" not in code.co_qualname
        frames.append(above)
    return frames, True


def _defines(outer: CodeType, inner: CodeType) -> bool:
    """Whether `inner` is written in `outer`, directly or in the body of a class."""
    parts = (each for each in outer.co_consts if isinstance(each, CodeType))
    return any(each is inner or (not each.co_flags & inspect.CO_NEWLOCALS and _defines(each, inner)) for each in parts)


class _Code:
    """A code object as a key of a cache. Python's own hash would read the whole of a long script each time."""

    __slots__ = ("code",)

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Code) and other.code is self.code


def name_of(argument: object, default: str) -> str:
    """The variable that the caller passed as `argument`, or `default` if it passed some other expression."""
    frame = _caller()
    local = frame.f_locals
    for name in _names_in_call(_Code(frame.f_code), frame.f_lasti):
        if (local[name] if name in local else frame.f_globals.get(name)) is argument:
            return name
    return default


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return frame


@functools.lru_cache(maxsize=32)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@functools.lru_cache(maxsize=256)
def _names_in_call(key: _Code, offset: int) -> list[str]:
    """The variables that the running call loads. Bytecode serves where there is no source, as in the REPL."""
    done = [each for each in _instructions(key.code) if each.offset <= offset]
    call_start = _start(done[-1])
    names: list[tuple[bool, str]] = []
    following = done[-1]
    for instruction in reversed(done):
        if instruction.positions and instruction.positions.lineno and _start(instruction) < call_start:
            break
        if instruction.opname.startswith(_LOADS):
            loaded = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            names += [
                (following.opname in ("LOAD_ATTR", "LOAD_METHOD"), name)
                for name in reversed(loaded)
                if name.isidentifier()
            ]
        following = instruction
    # Two names may hold one object: prefer the first that stands alone to one in `other.column`.
    names.reverse()
    return [name for _, name in sorted(names, key=lambda each: each[0])]


def _start(instruction: dis.Instruction) -> tuple[int, int]:
    place = instruction.positions
    return (place.lineno or 0, place.col_offset or 0) if place else (0, 0)
