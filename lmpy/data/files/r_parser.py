"""rdata's parser, taught the rest of what a workspace can hold, with a quicker path for text.

The codes are those of "Serialization Formats" in the manual R Internals.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
from rdata.parser._ascii import ParserASCII
from rdata.parser._parser import RObject, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from lmpy.arrays import Array
from lmpy.errors import LmpyError

_INT = struct.Struct(">i")
# The types of object, and the flags beside them.
_LIST = 2
_CHARS = 9
_RAW = 24
_NAMESPACE = 249
_GLOBAL = 253
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
#: rdata parses each string as an object, which is too slow for a vector of more than this many.
_FEW_STRINGS = 40
#: Objects that rdata lacks, and one that it knows and that is written alike. None is ever part of a column.
_WRITTEN_ALIKE = {252: _GLOBAL, 250: _GLOBAL, 248: _NAMESPACE}
#: Within byte code, these codes start a form of their own, and any other is followed by an ordinary object.
_IN_BYTECODE = {2: 2, 6: 6, 21: 21, 239: 240, 240: 240, 243: 243, 244: 244}


@dataclass(frozen=True, eq=False)
class Strings:
    """A long vector of strings that are not yet decoded."""

    #: An Arrow array of their bytes, with null for NA.
    encoded: Any
    #: The bits by which R marks each one's encoding.
    marks: Array


def parsed(content: bytes) -> Any:
    """What `saveRDS` or `save` wrote, as rdata's tree of objects, with compact vectors left as they are."""
    start = content.find(b"\n") + 1 if content.startswith(b"RD") else 0
    mark = content[start : content.find(b"\n", start) + 1]
    if mark not in (b"X\n", b"A\n", b"A\r\n"):
        raise LmpyError("it was not written by R's saveRDS() or save()")
    parser = (_Binary if mark == b"X\n" else _Ascii)(content[start + len(mark) :])
    try:
        whole = parser.parse_all()
    except (NotImplementedError, RecursionError) as error:
        raise LmpyError(
            f"it is damaged, or holds an object that cannot be read ({error}); save the data frame alone with saveRDS()"
        ) from None
    parser.check_complete()
    return whole


class _Extended:
    """What the parsers of both the binary and the ASCII format add to rdata's."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content, expand_altrep=False, altrep_constructor_dict={})  # type: ignore[call-arg]
        self.content = content
        self.put_back: list[int] = []

    def parse_int(self: Any) -> int:
        return self.put_back.pop() if self.put_back else self.next_int()

    def parse_R_object(self: Any, references: Any = None, repeats: Any = None, info_int: int | None = None) -> Any:
        references = [] if references is None else references
        parse = super().parse_R_object  # type: ignore[misc]
        if info_int in _IN_BYTECODE:
            return parse(references, repeats, _IN_BYTECODE[info_int])
        # An ordinary object shares no repeats with the byte code around it.
        following = partial(self.parse_R_object, references)
        # rdata takes a pairlist by recursion, which a workspace of some hundred objects would exhaust.
        pairs = []
        while (flags := self.next_int()) & 0xFF == _LIST:
            attributes = following() if flags & _HAS_ATTRIBUTES else None
            tag = following() if flags & _HAS_TAG else None
            pairs.append((flags, attributes, tag, following()))
        if flags & 0xFF == _RAW:
            rest = RObject(parse_r_object_info(flags), self.raw_bytes(self.next_int()), None)
            rest.attributes = following() if flags & _HAS_ATTRIBUTES else None
        else:
            self.put_back.append(_WRITTEN_ALIKE.get(flags, flags))
            rest = parse(references)
        for flags, attributes, tag, first in reversed(pairs):
            rest = RObject(parse_r_object_info(flags), (first, rest), attributes, tag)
        return rest

    def _parse_bytecode(self: Any, references: Any, repeats: Any = None) -> Any:
        if repeats is None:
            if (count := self.parse_int()) > len(self.content):
                raise LmpyError("it is damaged: a function in it is longer than the file")
            repeats = [None] * count
        return super()._parse_bytecode(references, repeats)  # type: ignore[misc]


class _Ascii(_Extended, ParserASCII):  # type: ignore[misc]
    def next_int(self) -> int:
        return int(self._readline())

    def raw_bytes(self, size: int) -> bytes:
        return bytes(int(self._readline(), 16) for _ in range(size))


class _Binary(_Extended, ParserXDR):  # type: ignore[misc]
    def next_int(self) -> int:
        return _INT.unpack(self.file.read(4))[0]

    def raw_bytes(self, size: int) -> bytes:
        return self.parse_string(size)

    def _parse_vector_value(self, references: Any, repeats: Any = None) -> Any:
        start = self.file.tell() + 4
        (count,) = _INT.unpack_from(self.content, start - 4)
        is_text = count > _FEW_STRINGS and self.content[start + 3] == _CHARS
        if not is_text or (offsets := _string_offsets(self.content, start, count)) is None:
            return super()._parse_vector_value(references, repeats)
        self.file.seek(offsets[-1])
        return _strings(self.content, offsets)


def _words_at(content: bytes, offsets: Array) -> Array:
    """The big-endian integer of four bytes that starts at each offset."""
    return np.ndarray(len(content) - 3, ">i4", content, strides=(1,))[offsets].astype(np.int64)


def _string_offsets(content: bytes, start: int, count: int) -> Array | None:
    """Where each of `count` strings starts, and where the last one ends. None if the bytes are ambiguous.

    A string is four bytes of flags, four of length, and its text. Following the lengths one by one is slow in Python.
    So all bytes that look like flags are found at once, and the lengths then confirm them.
    """
    data = np.frombuffer(content, np.uint8)[:-4]
    found = []
    window = 16 * count
    while count:
        starts = np.flatnonzero(data[start + 3 : start + 3 + window] == _CHARS) + start
        starts = starts[_words_at(content, starts) & ~0x00FFF000 == _CHARS]
        if not len(starts) or starts[0] != start:
            return None
        # A length of 9 looks like flags too, as may a tab near the start of a text. Both lie inside a true header.
        starts = starts[np.diff(starts, prepend=start - 8) >= 8][:count]
        ends = starts + 8 + np.maximum(_words_at(content, starts + 4), 0)
        if (ends[:-1] != starts[1:]).any() or ends[-1] > len(content):
            return None
        found.append(starts)
        count -= len(starts)
        window = 64 + count * int(ends[-1] - start) // len(starts)
        start = int(ends[-1])
    return np.concatenate([*found, [start]])


def _strings(content: bytes, offsets: Array) -> Strings:
    starts = offsets[:-1]
    is_known = np.packbits(_words_at(content, starts + 4) >= 0, bitorder="little")  # NA has the length -1.
    buffers = list(map(pyarrow.py_buffer, (is_known, offsets, content)))
    with_headers = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(starts), buffers)
    return Strings(pyarrow.compute.binary_replace_slice(with_headers, 0, 8, b""), _words_at(content, starts) >> 12)
