"""The names that the caller used for its arguments, which R prints in calls and test results."""

from __future__ import annotations

import dis
import functools
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

from lmpy.errors import PACKAGE_FOLDER

_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT")


def caller_variables() -> Mapping[str, Any]:
    frame = _caller()
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def name_of(argument: object, default: str) -> str:
    """The variable that the caller passed as `argument`, or `default` if it passed some other expression."""
    frame = _caller()
    local = frame.f_locals
    for name in _names_in_call(frame.f_code, frame.f_lasti):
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
def _names_in_call(code: CodeType, offset: int) -> list[str]:
    """The variables that the running call loads. Bytecode serves where there is no source, as in the REPL."""
    done = [each for each in _instructions(code) if each.offset <= offset]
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
