"""rdata's parser, taught the rest of what a workspace can hold, with a quicker path for text.

The codes are those of "Serialization Formats" in the manual R Internals.
"""

from __future__ import annotations

import struct
from functools import partial
from typing import Any

from rdata.parser._ascii import ParserASCII
from rdata.parser._parser import RObject, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from lmpy.errors import LmpyError

_INT, _FLAGS_AND_LENGTH = struct.Struct(">i"), struct.Struct(">ii")
_LIST, _CHARS, _RAW, _GLOBAL, _NAMESPACE = 2, 9, 24, 253, 249
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
#: Objects that rdata lacks, and one that it knows and that is written alike. None is ever part of a column.
_WRITTEN_ALIKE = {252: _GLOBAL, 250: _GLOBAL, 248: _NAMESPACE}
#: Within byte code, these codes start a form of their own, and any other is followed by an ordinary object.
_IN_BYTECODE = {2: 2, 6: 6, 21: 21, 239: 240, 240: 240, 243: 243, 244: 244}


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
    def __init__(self, content: bytes) -> None:
        super().__init__(content, expand_altrep=False, altrep_constructor_dict={})  # type: ignore[call-arg]
        self.content = content
        self.put_back: list[int] = []

    def parse_int(self: Any) -> int:
        return self.put_back.pop() if self.put_back else self.next_int()

    def parse_R_object(self: Any, references: Any = None, repeats: Any = None, info_int: int | None = None) -> Any:
        references, parse = [] if references is None else references, super().parse_R_object  # type: ignore[misc]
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

    def _parse_vector_value(self, references: Any, repeats: Any = None) -> list[Any]:
        """Each string stays as it is in the file: four bytes of flags, four of length, and its own."""
        content, at = self.content, self.file.tell() + 4
        if content[at + 3 : at + 4] != bytes([_CHARS]):
            return super()._parse_vector_value(references, repeats)
        strings, flags_and_length = [], _FLAGS_AND_LENGTH.unpack_from
        for _ in range(self.next_int()):
            length = flags_and_length(content, at)[1]
            start, at = at, at + 8 + length if length > 0 else at + 8
            strings.append(content[start:at])
        self.file.seek(at)
        return strings
