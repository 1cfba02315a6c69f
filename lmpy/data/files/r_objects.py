"""R's .rds and .RData files. rdata parses them; only data frames are converted, and nothing in a file is ever run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast, factor_type
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.frames import dates_from, frame_of, row_index, times_from, with_missing
from lmpy.errors import LmpyError, listing, suggestion
from lmpy.printing.numbers import as_character
from lmpy.settings import CONTRAST_NAMES, options

# The bits by which R marks the encoding of a string.
_LATIN1 = 1 << 2
_UTF8 = 1 << 3
_ASCII = 1 << 6
#: R reads text marked latin1 as Windows' CP1252, and writes a byte that means nothing there as <81>.
_AS_CP1252 = {byte: bytes([byte]).decode("cp1252", "ignore") or f"<{byte:x}>" for byte in range(0x80, 0xA0)}


def read_r(content: bytes, dialect: Dialect, room: int) -> pd.DataFrame:
    """The frame in an R file. The sequences that R stores as a rule may fill `room` bytes at most."""
    from lmpy.data.files import r_parser  # It imports rdata, which is optional and slow to load.

    parsed = r_parser.parsed(content)
    native = None if dialect.chosen_encoding else parsed.extra.encoding
    reader = _Reader(native if native and native.startswith(("CP", "ISO", "latin")) else dialect.encoding, room)
    if content.startswith(b"RD"):
        objects = reader.tagged(parsed.object)
        holder = "it holds"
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
    # A matrix or a table of counts is read unasked only if there is no true data frame.
    frames = [name for name in tables if "data.frame" in reader.vector(objects[name], False).classes] or tables
    if dialect.name in tables or (dialect.name is None and len(frames) == 1 and content.startswith(b"RD")):
        return reader.frame(reader.vector(objects[dialect.name or frames[0]]))
    if not tables:
        raise LmpyError(f"{holder} no data frame, only {listing(objects) or 'nothing'}. In R, save as.data.frame(...)")
    asked = f", and none called {dialect.name!r}{suggestion(dialect.name, tables)}" if dialect.name else ""
    raise LmpyError(f"{holder} the data frames {listing(tables, 20)}{asked}. Pick one: {option('name', tables[0])}")


@dataclass(frozen=True)
class _Vector:
    """An R object, whose attributes are still rdata's objects."""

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
    """Turns rdata's objects into vectors, and those into a frame."""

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
        chars = (symbol.referenced_object or symbol).value
        return str(self._text(chars.value, chars.info.gp))

    def _text(self, encoded: bytes | None, marks: int) -> str | None:
        if encoded is None:
            return None
        if marks & _LATIN1:
            return encoded.decode("latin-1").translate(_AS_CP1252)
        encoding = "utf-8" if marks & _UTF8 else self.encoding
        try:
            return encoded.decode(encoding)
        except UnicodeError:
            raise LmpyError(
                f"its text {encoded[:40]!r} is not {encoding}: give {option('encoding', 'cp1252')} or another"
            ) from None

    def _long_text(self, strings: Any) -> Any:
        """The parser's `Strings`, decoded. Arrow does that in one step if all of them are in UTF-8."""
        is_marked = strings.marks & (_UTF8 | _ASCII) != 0
        if np.count_nonzero(is_marked) + strings.encoded.null_count == len(is_marked):
            return strings.encoded.cast("large_string").to_pandas().array
        return list(map(self._text, strings.encoded.to_pylist(), strings.marks.tolist()))

    def is_table(self, stored: Any) -> bool:
        return stored.info.type.name in ("VEC", "INT", "REAL", "ALTREP") and self.vector(stored, False).is_table

    def vector(self, stored: Any, expand: bool = True) -> _Vector:
        """An object with its text decoded. Unless `expand`, a vector that is stored as a rule has no values."""
        kind = stored.info.type.name
        values = stored.value
        attributes = stored.attributes
        if kind == "ALTREP":
            form, state, attributes = values
            kind, values = self._expanded(self._symbol(form.value[0]), state) if expand else ("REAL", None)
        elif kind == "STR" and isinstance(values, list):
            values = [self._text(chars.value, chars.info.gp) for chars in values]
        elif kind == "STR":
            values = self._long_text(values)
        named = self.tagged(attributes)
        return _Vector(kind, values, named, self._listed(named.get("class")))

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
        # R keeps the option that was in force when `as.character` was called.
        with options(scipen=int(np.clip(state.value[1].value[0], -9, 9999))):
            return "STR", [None if x is None or x != x else write(x) for x in inner.values.tolist()]

    def strings(self, vector: _Vector, attribute: str) -> list[Any]:
        return self._listed(vector.attributes.get(attribute))

    def _listed(self, stored: Any) -> list[Any]:
        values = None if stored is None else self.vector(stored).values
        if isinstance(values, pd.api.extensions.ExtensionArray):
            values = values.to_numpy(object, na_value=None)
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
        column = self._column(name, vector)
        shape = self.strings(vector, "dim")
        if len(shape) < 2 or (shape[1:] == [1] and name):
            return [(name, column)]
        if len(shape) > 2 or shape[0] * shape[1] != len(column) or not shape[0]:
            raise LmpyError(f"'{name or 'the object'}' is an array, and no table")
        suffixes = self._dimnames(vector)[1] or [f"{'' if name else 'V'}{j + 1}" for j in range(shape[1])]
        return [(f"{name}{suffix}", column[j * shape[0] : (j + 1) * shape[0]]) for j, suffix in enumerate(suffixes)]

    def _column(self, name: str, vector: _Vector) -> Any:
        if vector.type == "STR":
            texts = np.array(vector.values, object) if isinstance(vector.values, list) else vector.values
            if "na_values" in vector.attributes:
                texts[pd.Index(texts).isin(self.strings(vector, "na_values"))] = None
            return texts
        if "POSIXlt" in vector.classes:
            raise LmpyError(f"column '{name}' is a POSIXlt, which R's lm refuses too; save it as.POSIXct")
        if vector.type in ("VEC", "RAW"):  # Cells that no model takes, and that are refused if one names them.
            return pd.Series([[] for _ in vector.values], dtype=object).to_numpy()
        if vector.type not in ("LGL", "INT", "REAL", "CPLX"):
            raise LmpyError(f"column '{name}' is of R's type {vector.type}, which is no vector")
        values = np.ma.getdata(vector.values)
        missing = np.ma.getmaskarray(vector.values)
        # haven keeps SPSS's codes for missing values as numbers, and lists them in these attributes.
        if codes := self.strings(vector, "na_values"):
            missing = missing | np.isin(values, codes)
        if limits := self.strings(vector, "na_range"):
            missing = missing | ((limits[0] <= values) & (values <= limits[1]))
        if "factor" in vector.classes:
            return self._factor(name, vector, np.where(missing, -1, values.astype(np.int64) - 1))
        if "integer64" in vector.classes:
            return with_missing(values.view(np.int64), values.view(np.int64) == np.iinfo(np.int64).min)
        if vector.type == "REAL":
            missing = missing | np.isnan(values)  # R's NA is a NaN on which arithmetic warns, so it is replaced.
        if "Date" in vector.classes:
            return dates_from(np.where(missing, np.nan, values))
        if "POSIXct" in vector.classes:
            zone = next(iter(self.strings(vector, "tzone")), None)
            return times_from(np.where(missing, np.nan, values), zone or "UTC")
        return with_missing(values.astype(np.int64) if vector.type == "INT" else values, missing)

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
