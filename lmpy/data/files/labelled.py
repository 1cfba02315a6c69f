"""Stata and SPSS files, read as by R's `haven::as_factor(haven::read_dta(path))` and its like."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.files.dialect import Dialect
from lmpy.data.files.frames import dates_from, times_from
from lmpy.data.values import SECONDS_A_DAY
from lmpy.errors import LmpyError
from lmpy.printing.numbers import as_character

# The days to 1970 from where each program counts: 1 January 1960, and 14 October 1582.
_STATA_DAYS = 3653
_SPSS_DAYS = 141_428
#: How a number becomes a date or a time, by the beginning of its display format. Any other stays a number, as in R.
_TIME_FORMATS: dict[str, Callable[[Array], Any]] = {
    "%t?d": lambda days: dates_from(days - _STATA_DAYS),
    "%t[cC]": lambda milliseconds: times_from(milliseconds / 1000 - _STATA_DAYS * SECONDS_A_DAY),
    "DATETIME": lambda seconds: times_from(seconds - _SPSS_DAYS * SECONDS_A_DAY),
    "[AEJS]?DATE": lambda seconds: dates_from(seconds / SECONDS_A_DAY - _SPSS_DAYS),
}

# The layout of an SPSS file: two offsets in bytes, three types of record, two special widths, and the text formats.
_HEADER_SIZE = 176
_LAYOUT_AT = 64
_VARIABLE = 2
_LABELS = 3
_LABELLED = 4
_NUMBER = 0
_CONTINUED = -1
_TEXT_FORMATS = (1, 2)


def read_stata(content: bytes, dialect: Dialect) -> pd.DataFrame:
    """The frame in a .dta file."""
    import pyreadstat

    return _frame(pyreadstat.read_dta, content, dialect)


def read_spss(content: bytes, dialect: Dialect) -> pd.DataFrame:
    """The frame in a .sav file."""
    import pyreadstat

    _check_spss_dictionary(content)
    return _frame(pyreadstat.read_sav, content, dialect)


def _frame(read: Callable[..., Any], content: bytes, dialect: Dialect) -> pd.DataFrame:
    # pyreadstat converts only the commonest formats of dates, and none beyond the year 9999.
    frame, about = read(io.BytesIO(content), encoding=dialect.chosen_encoding, disable_datetime_conversion=True)
    columns = {}
    for name, column in frame.items():
        kind = pd.api.types.infer_dtype(column)
        shown_as = about.original_variable_types.get(name) or ""
        convert = next((each for start, each in _TIME_FORMATS.items() if re.match(start, shown_as)), None)
        if labels := about.variable_value_labels.get(name):
            columns[name] = _factor(column, labels, kind == "string")
        elif convert and kind != "string":
            columns[name] = convert(column.astype(float).to_numpy())
        elif column.dtype == object and kind != "string":
            columns[name] = column.astype("Int64" if kind.startswith("integer") else float)
        else:
            columns[name] = column
    return pd.DataFrame(columns)


def _factor(column: Any, labels: Mapping[Any, str], is_text: bool) -> Any:
    """Value labels as levels, in the order of their codes. A code without a label stands for itself."""
    # Stata can also label its missing values, which have letters for codes.
    codes = sorted({*column.dropna(), *(code for code in labels if isinstance(code, str) == is_text and code == code)})
    texts = [labels[code] if code in labels else code if is_text else as_character(float(code)) for code in codes]
    positions, levels = pd.factorize(np.array(texts, object))
    return pd.Categorical.from_codes(np.append(positions, -1)[pd.Index(codes).get_indexer(column)], levels.tolist())


def _check_spss_dictionary(content: bytes) -> None:
    """Check what an SPSS file says about its variables. pyreadstat trusts that, and a wrong width ends the process.

    A text must fill one slot for every eight bytes, and each set of value labels must be for numbers or for texts.
    """
    order = "<" if content[_LAYOUT_AT] else ">"
    at = _HEADER_SIZE
    widths: list[int] = []

    def take(count: int, skip: int = 0) -> tuple[int, ...]:
        nonlocal at
        start = at
        at += 4 * count + skip
        return struct.unpack_from(f"{order}{count}i", content, start)

    owed = 0  # The slots that the last text has yet to fill
    is_sound = True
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
