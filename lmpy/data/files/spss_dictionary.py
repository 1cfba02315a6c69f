"""A check of what an SPSS file says about its variables. pyreadstat trusts that, and a wrong width ends the process."""

from __future__ import annotations

import struct

from lmpy.errors import LmpyError

_HEADER_SIZE, _LAYOUT_AT = 176, 64
_VARIABLE, _LABELS, _LABELLED = 2, 3, 4
_NUMBER, _CONTINUED = 0, -1
_TEXT_FORMATS = (1, 2)


def check_dictionary(content: bytes) -> None:
    """A text fills one slot for every eight bytes, and each set of value labels is for numbers or for texts."""
    order = "<" if content[_LAYOUT_AT] else ">"
    at, widths = _HEADER_SIZE, list[int]()

    def take(count: int, skip: int = 0) -> tuple[int, ...]:
        nonlocal at
        start, at = at, at + 4 * count + skip
        return struct.unpack_from(f"{order}{count}i", content, start)

    owed, is_sound = 0, True
    while is_sound and (record := take(1)[0]) == _VARIABLE:
        width, has_label, missing, shown_as = take(4, skip=12)
        label = take(1)[0] if has_label else 0
        at += (label + 3) // 4 * 4 + 8 * abs(missing)
        is_sound = label >= 0 and (width == _CONTINUED if owed else _NUMBER <= width <= 255)
        is_sound &= width != _NUMBER or (shown_as >> 16) & 0xFF not in _TEXT_FORMATS
        owed = owed - 1 if owed else max(0, width - 1) // 8
        widths.append(width)
    while is_sound and record == _LABELS:
        starts_with_zero = False  # As a number may, and no text does
        for _ in range(take(1)[0]):
            starts_with_zero |= not content[at]
            at += 16 + content[at + 8] // 8 * 8
        record, count = take(2)
        kinds = {min(1, widths[slot - 1]) if 0 < slot <= len(widths) else _CONTINUED for slot in take(count)}
        is_sound = record == _LABELLED and len(kinds) < 2 and _CONTINUED not in kinds
        is_sound &= kinds <= {_NUMBER} or not starts_with_zero
        record = take(1)[0]
    if owed or not is_sound:
        raise LmpyError("it is damaged: its variables do not suit their widths or their value labels")
