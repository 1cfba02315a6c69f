"""rdata's parser, with a check of the one count that it trusts, and a quicker path for text."""

from __future__ import annotations

import struct
from typing import Any

from rdata.parser._ascii import ParserASCII
from rdata.parser._xdr import ParserXDR

from lmpy.errors import LmpyError

_INT, _FLAGS_AND_LENGTH = struct.Struct(">i"), struct.Struct(">ii")
_CHARS = 9


def parsed(content: bytes) -> Any:
    """What `saveRDS` or `save` wrote, as rdata's tree of objects, with compact vectors left as they are."""
    start = content.find(b"\n") + 1 if content.startswith(b"RD") else 0
    mark = content[start : content.find(b"\n", start) + 1]
    if mark not in (b"X\n", b"A\n", b"A\r\n"):
        raise LmpyError("it was not written by R's saveRDS() or save()")
    parser = (_Binary if mark == b"X\n" else _Ascii)(content[start + len(mark) :])
    try:
        whole = parser.parse_all()
    except NotImplementedError as error:
        raise LmpyError(f"it is damaged, or holds a kind of object that cannot be read ({error})") from None
    parser.check_complete()
    return whole


class _Checked:
    def __init__(self: Any, content: bytes) -> None:
        super().__init__(content, expand_altrep=False, altrep_constructor_dict={})  # type: ignore[call-arg]
        self.content = content

    def _parse_bytecode(self: Any, references: Any, repeats: Any = None) -> Any:
        if repeats is None:
            if (count := self.parse_int()) > len(self.content):
                raise LmpyError("it is damaged: a function in it is longer than the file")
            repeats = [None] * count
        return super()._parse_bytecode(references, repeats)  # type: ignore[misc]


class _Ascii(_Checked, ParserASCII):  # type: ignore[misc]
    pass


class _Binary(_Checked, ParserXDR):  # type: ignore[misc]
    def parse_int(self) -> int:
        return _INT.unpack(self.file.read(4))[0]

    def _parse_vector_value(self, references: Any, repeats: Any = None) -> list[Any]:
        """A string that comes again is the same object, and is not parsed again."""
        size, content = self.parse_int(), self.content
        at, elements = self.file.tell(), []
        strings: dict[bytes, Any] = {}
        for _ in range(size):
            end = at
            if content[at + 3] == _CHARS:
                end += 8 + max(0, _FLAGS_AND_LENGTH.unpack_from(content, at)[1])
            element = strings.get(content[at:end])
            if element is None:
                self.file.seek(at)
                element = self.parse_R_object(references, repeats)
                if end == self.file.tell():
                    strings[content[at:end]] = element
                end = self.file.tell()
            elements.append(element)
            at = end
        self.file.seek(at)
        return elements
