"""R's .rds and .RData files. rdata parses them; only data frames are converted, and nothing in a file is ever run."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast
from lmpy.data.files.cells import text_column, with_missing
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.grid import frame_of, row_index
from lmpy.data.stored_contrasts import factor_type
from lmpy.data.values import SECONDS_A_DAY
from lmpy.data.zones import zone_named
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.printing.numbers import as_character
from lmpy.settings import CONTRAST_NAMES

_LATIN1, _UTF8 = 1 << 2, 1 << 3
# Times further from 1970 than this stay plain numbers, which is all that a model sees of them.
_MOST_SECONDS = 6e10


def read_r(content: bytes, dialect: Dialect, room: int) -> pd.DataFrame:
    from lmpy.data.files import r_parser  # It imports rdata, which is optional and slow to load.

    parsed = r_parser.parsed(content)
    native = parsed.extra.encoding if dialect.encoding == Dialect.encoding else None
    reader = _Reader(native if native and native.startswith(("CP", "ISO", "latin")) else dialect.encoding, room)
    if content.startswith(b"RD"):
        objects, holder = reader.tagged(parsed.object), "it holds"
    else:
        whole = reader.vector(parsed.object)
        if whole.is_table and dialect.name is None:
            return reader.frame(whole)
        if whole.is_table or whole.type != "VEC" or "names" not in whole.attributes:
            found = listing(whole.classes) or "no data frame"
            raise LmpyError(f"it holds one object ({found}); it must be a data frame, which needs no 'name'")
        objects = dict(zip(map(str, reader.strings(whole, "names")), whole.values, strict=True))
        holder = f"it is an R {listing(whole.classes) or 'list'} that holds"
    tables = [name for name, each in objects.items() if reader.is_table(each)]
    if dialect.name in tables or (dialect.name is None and len(tables) == 1 and content.startswith(b"RD")):
        return reader.frame(reader.vector(objects[dialect.name or tables[0]]))
    if not tables:
        raise LmpyError(f"{holder} no data frame, only {listing(objects) or 'nothing'}. In R, save as.data.frame(...)")
    asked = f", and none called {dialect.name!r}{suggestion(dialect.name, tables)}" if dialect.name else ""
    raise LmpyError(f"{holder} the data frames {listing(tables, 20)}{asked}. Pick one: {option('name', tables[0])}")


@dataclass(frozen=True)
class _Vector:
    #: The name of R's own type: LGL, INT, REAL, STR, VEC and so on.
    type: str
    values: Any
    attributes: dict[str, Any]
    classes: list[str | None]

    @property
    def is_table(self) -> bool:
        return "data.frame" in self.classes or (self.type in ("INT", "REAL") and "dim" in self.attributes)


@dataclass
class _Reader:
    #: The encoding of text that is not marked with one.
    encoding: str
    #: How many more bytes the file's compact sequences may fill.
    room: int

    def tagged(self, pairs: Any) -> dict[str, Any]:
        """A pairlist, such as an object's attributes."""
        found = {}
        while pairs is not None and pairs.info.type.name == "LIST":
            found[self._symbol(pairs.tag)] = pairs.value[0]
            pairs = pairs.value[1]
        return found

    def _symbol(self, symbol: Any) -> str:
        return str(self._text((symbol.referenced_object or symbol).value))

    def _text(self, chars: Any) -> str | None:
        if isinstance(chars, bytes):  # As `r_parser` leaves it. NA has the length -1.
            marks, text = chars[1] << 4 | chars[2] >> 4, None if chars[4] == 0xFF else chars[8:]
        else:
            marks, text = chars.info.gp, chars.value
        encoding = "utf-8" if marks & _UTF8 else "latin-1" if marks & _LATIN1 else self.encoding
        try:
            return None if text is None else text.decode(encoding)
        except UnicodeError:
            raise LmpyError(
                f"its text {(text or b'')[:40]!r} is not {encoding}: give {option('encoding', 'cp1252')} or another"
            ) from None

    def is_table(self, stored: Any) -> bool:
        return stored.info.type.name in ("VEC", "INT", "REAL", "ALTREP") and self.vector(stored, False).is_table

    def vector(self, stored: Any, expand: bool = True) -> _Vector:
        kind, values, attributes = stored.info.type.name, stored.value, stored.attributes
        if kind == "ALTREP":
            form, state, attributes = values
            kind, values = self._expanded(self._symbol(form.value[0]), state) if expand else ("REAL", None)
        elif kind == "STR" and values and isinstance(values[0], bytes):
            values = list(map({each: self._text(each) for each in set(values)}.__getitem__, values))
        elif kind == "STR":
            values = list(map(self._text, values))
        named = self.tagged(attributes)
        return _Vector(kind, values, named, self.vector(named["class"]).values if "class" in named else [])

    def _expanded(self, form: str, state: Any) -> tuple[str, Any]:
        """A vector that R stores as a rule, such as 1:n or as.character(x)."""
        if form in ("compact_intseq", "compact_realseq"):
            size, start, step = state.value
            self.room -= 8 * int(size)
            if self.room < 0 or size < 0:
                raise LmpyError(f"it holds a sequence of {size:,.0f} numbers, far more than its size accounts for")
            numbers = start + step * np.arange(size)
            return ("INT", numbers.astype(np.int32)) if form == "compact_intseq" else ("REAL", numbers)
        if not form.startswith(("wrap_", "deferred_string")):
            raise LmpyError(f"a column is stored in the form {form!r} of an R package; save a plain copy of it")
        inner = self.vector(state.value[0])
        if form.startswith("wrap_"):
            return inner.type, inner.values
        write = str if inner.type == "INT" else as_character
        return "STR", [None if x is None or x != x else write(x) for x in inner.values.tolist()]

    def strings(self, vector: _Vector, attribute: str) -> list[Any]:
        return self._listed(vector.attributes.get(attribute))

    def _listed(self, stored: Any) -> list[Any]:
        values = None if stored is None else self.vector(stored).values
        return values.tolist() if isinstance(values, np.ndarray) else values or []

    def frame(self, table: _Vector) -> pd.DataFrame:
        columns = self._columns("", table)
        rows = self.strings(table, "row.names") or self._dimnames(table)[0]
        is_counted = len(rows) == 2 and rows[0] is None and isinstance(rows[1], int)
        size = len(columns[0][1]) if columns else 0
        if any(len(column) != size for _, column in columns) or (rows and not is_counted and len(rows) != size):
            raise LmpyError("its columns differ in length")
        index = row_index(None if is_counted or not rows else rows, size)
        return frame_of([name for name, _ in columns], [column for _, column in columns], index)

    def _dimnames(self, matrix: _Vector) -> list[list[Any]]:
        return [self._listed(each) for each in self.strings(matrix, "dimnames")] or [[], []]

    def _columns(self, name: str, vector: _Vector) -> list[tuple[str, Any]]:
        """A column; or those of a matrix or a frame, under the names that their coefficients have in R."""
        if "data.frame" in vector.classes:
            parts = zip(self.strings(vector, "names"), map(self.vector, vector.values), strict=True)
            return [each for own, part in parts for each in self._columns(f"{name}.{own}" if name else f"{own}", part)]
        column, shape = self._column(name, vector), self.strings(vector, "dim")
        if len(shape) < 2 or (shape[1:] == [1] and name):
            return [(name, column)]
        if len(shape) > 2 or shape[0] * shape[1] != len(column) or not shape[0]:
            raise LmpyError(f"'{name or 'the object'}' is an array, and no table")
        suffixes = self._dimnames(vector)[1] or [f"{'' if name else 'V'}{j + 1}" for j in range(shape[1])]
        return [(f"{name}{suffix}", column[j * shape[0] : (j + 1) * shape[0]]) for j, suffix in enumerate(suffixes)]

    def _column(self, name: str, vector: _Vector) -> Any:
        if vector.type == "STR":
            return text_column(vector.values)
        if "POSIXlt" in vector.classes:
            raise LmpyError(f"column '{name}' is a POSIXlt, which R's lm refuses too; save it as.POSIXct")
        if vector.type in ("VEC", "RAW"):  # Cells that no model takes, and that are refused if one names them.
            return pd.Series([[] for _ in vector.values], dtype=object).to_numpy()
        if vector.type not in ("LGL", "INT", "REAL", "CPLX"):
            raise LmpyError(f"column '{name}' is of R's type {vector.type}, which is no vector")
        values, missing = np.ma.getdata(vector.values), np.ma.getmaskarray(vector.values)
        if "factor" in vector.classes:
            return self._factor(name, vector, np.where(missing, -1, values.astype(np.int64) - 1))
        if "integer64" in vector.classes:
            values = values.view(np.int64)
            missing = values == np.iinfo(np.int64).min
        elif "Date" in vector.classes or "POSIXct" in vector.classes:
            return self._times(vector, np.where(missing, np.nan, values))
        elif vector.type == "REAL":
            values = np.where(np.isnan(values), np.nan, values)  # R's NA is a NaN on which arithmetic warns.
        return with_missing((values.astype(np.int64) if vector.type == "INT" else values)[~missing], missing)

    def _factor(self, name: str, vector: _Vector, codes: Array) -> Any:
        levels = self.strings(vector, "levels")
        # `addNA` makes a level of NA, which pandas cannot have.
        levels = [("<NA>" if "NA" in levels else "NA") if level is None else str(level) for level in levels]
        stored = vector.attributes.get("contrasts")
        contrast = stored and self._contrast(name, self.vector(stored), levels)
        return pd.Categorical.from_codes(codes, dtype=factor_type(levels, "ordered" in vector.classes, contrast))

    def _contrast(self, name: str, stored: _Vector, levels: list[str]) -> Contrast:
        if stored.type == "STR" and stored.values[0] in CONTRAST_NAMES:
            return Contrast(stored.values[0])
        shape = self.strings(stored, "dim")
        if stored.type not in ("INT", "REAL", "LGL") or len(shape) != 2 or shape[0] != len(levels):
            raise LmpyError(f"the contrasts of '{name}' are neither R's own nor a plain matrix; store them as one")
        matrix = np.ma.filled(stored.values.astype(float), np.nan).reshape(shape, order="F")
        if not np.isfinite(matrix).all():
            raise LmpyError(f"the contrasts of '{name}' are not all finite")
        suffixes = tuple(map(str, self._dimnames(stored)[1])) or None
        return Contrast(matrix=matrix, row_labels=tuple(levels), suffixes=suffixes, how_many=shape[1])

    def _times(self, vector: _Vector, numbers: Array) -> Any:
        is_date, known = "Date" in vector.classes, ~np.isnan(numbers)
        unit = SECONDS_A_DAY if is_date else 1
        if (abs(numbers[known]) > _MOST_SECONDS / unit).any() or (is_date and (numbers[known] % 1).any()):
            return np.where(known, numbers, np.nan)
        seconds, fractions = np.divmod(np.where(known, numbers, 0) * unit, 1)
        micros = seconds.astype(np.int64) * 10**6 + np.round(fractions * 1e6).astype(np.int64)
        stamps = pd.DatetimeIndex(np.where(known, micros.view("M8[us]"), np.datetime64("NaT", "us")))
        if is_date:
            return stamps.array
        # Without a zone, times that are all at midnight would count as dates.
        zone = next(iter(self.strings(vector, "tzone")), None)
        return stamps.tz_localize(datetime.UTC).tz_convert(zone_named(zone or "UTC")).array
