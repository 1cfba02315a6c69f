"""`read_data`: find a file's bytes, tell their format, and hand them to its reader."""

from __future__ import annotations

import bz2
import enum
import gzip
import io
import lzma
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd

from lmpy.data.files.dialect import Dialect
from lmpy.data.files.labelled import read_spss, read_stata
from lmpy.data.files.parquet import read_parquet, read_parquet_folder
from lmpy.data.files.r_objects import read_r
from lmpy.data.files.sheets import read_sheet
from lmpy.data.files.text import read_text
from lmpy.errors import LmpyError, LmpyWarning, ignoring, listing
from lmpy.printing.names import make_names

Source = str | os.PathLike[str] | IO[bytes]

# A few bytes can unpack to fill any memory. gzip itself reaches 1,032 times.
_MOST_GROWTH = 2000
_ALWAYS_ALLOWED = 64 << 20


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow  # Python itself reads zstd only from 3.14.

    return pyarrow.input_stream(file, compression="zstd")


#: How to open a compressed file, by its first bytes.
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\0": lzma.open, b"\x28\xb5\x2f\xfd": _open_zstd}
_UNPACKERS |= {b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)}


class Format(enum.Enum):
    """The kinds of file, each with the words that a message calls it by."""

    TEXT = "text"
    R = "an R data file"
    SHEET = "a spreadsheet"
    STATA = "a Stata file"
    SPSS = "an SPSS file"
    PARQUET = "Parquet"


_SIGNATURES = {
    Format.R: (b"X\n\0\0\0", b"RDX2\nX\n", b"RDX3\nX\n", b"RDA2\nA\n", b"RDA3\nA\n"),
    Format.SHEET: (b"PK\3\4", b"\xd0\xcf\x11\xe0"),
    Format.STATA: (b"<stata_dta>",),
    Format.SPSS: (b"$FL2", b"$FL3"),
    Format.PARQUET: (b"PAR1\x15",),
}
# An .rds file in ASCII starts with the versions of its format and of R.
_ASCII_RDS = re.compile(rb"A\r?\n[23]\r?\n[0-9]{6}\r?\n(?:131840|197888)\r?\n")
_SUFFIXES = {
    ".rds": Format.R, ".rdata": Format.R, ".rda": Format.R, ".xlsx": Format.SHEET, ".dta": Format.STATA,
    ".sav": Format.SPSS, ".parquet": Format.PARQUET, ".pq": Format.PARQUET,
}  # fmt: skip
_OPTIONS = {
    Format.TEXT: {"sep", "decimal", "header", "skip", "na", "encoding"},
    Format.R: {"name", "encoding"},
    Format.SHEET: {"name", "header", "skip", "na"},
    Format.STATA: {"encoding"},
    Format.SPSS: {"encoding"},
    Format.PARQUET: set(),
}


def read_data(
    path: Source,
    *,
    name: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: bool = True,
    skip: int = 0,
    na: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """A data file as a pandas frame that gives the model which R fits to that file.

    `path` is a text, .rds, .RData, .xlsx, .dta, .sav or Parquet file, which may be compressed; a folder of Parquet
    files; a file open for reading bytes; or "-" for standard input. `name` picks an object of an .RData file, or a
    sheet other than the first.

    In a text file, commas, semicolons and tabs are found without `sep`, and `sep="whitespace"` is R's `read.table`.
    `decimal` is "." or ","; a semicolon file may have either. With `header` false the columns are V1, V2 and so on.
    `skip` is the number of lines above the header, and `encoding` is that of the text. `na` is the text or texts that
    mean a missing value. By default that is "NA", except among the labels of a spreadsheet.

    >>> import io
    >>> read_data(io.BytesIO(b"dose;site\\n1,5;north\\n*;south\\n"), na="*")
       dose   site
    0   1.5  north
    1   NaN  south
    """
    missing = None if na is None else tuple(na) if isinstance(na, list | tuple | set | frozenset) else (na,)
    frame, kind = read_file(path, Dialect(name, sep, decimal, header, skip, missing, encoding))
    if kind is Format.TEXT and (made := make_names(written := frame.columns.tolist())) != written:
        frame.columns = made
    return frame


def read_file(source: Source, dialect: Dialect) -> tuple[pd.DataFrame, Format]:
    """The frame, with its columns named as in the file, and the file's format."""
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
        raise LmpyError(f"'path' must be a path or an open file, not a {type(source).__name__}")
    path = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) and source != "-" else None
    shown = str(path) if path else "standard input" if source == "-" else str(getattr(source, "name", "the file"))
    kind = None
    try:
        if path and path.is_dir():
            kind = Format.PARQUET
            _refuse_other_options(dialect, kind)
            return read_parquet_folder(path), kind
        file: Any = sys.stdin.buffer if isinstance(source, str) and not path else source
        packed = path.read_bytes() if path else file.read()
        packed = packed.encode(dialect.encoding) if isinstance(packed, str) else packed
        room = max(_ALWAYS_ALLOWED, _MOST_GROWTH * len(packed))
        content = _unpacked(packed, room)
        kind = _format(content, shown)
        _refuse_other_options(dialect, kind)
        return _read(kind, content, dialect, room), kind
    except LmpyError as error:
        raise LmpyError(f"cannot read {shown}: {error}") from None
    except ImportError as error:
        raise LmpyError(f'reading {shown} needs {error.name}: pip install "lmpy[files]"') from None
    except MemoryError:
        raise LmpyError(f"cannot read {shown}: it does not fit in memory, or is damaged") from None
    except (KeyboardInterrupt, SystemExit, LmpyWarning):
        raise
    except BaseException as error:  # Each library has its own errors, and a panic in Rust is no Exception.
        reason = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
        taken_for = f" as {kind.value}, so it is damaged or is something else" if kind else ""
        raise LmpyError(f"cannot read {shown}{taken_for}: {reason}") from error


def _unpacked(packed: bytes, room: int) -> bytes:
    for signature, unpack in _UNPACKERS.items():
        if packed.startswith(signature):
            with unpack(io.BytesIO(packed)) as file:
                parts = []
                while room >= 0 and (part := file.read(1 << 20)):
                    parts.append(part)
                    room -= len(part)
            if room < 0:
                raise LmpyError(
                    f"it unpacks to over {_MOST_GROWTH:,} times its size; if that is right, unpack it first"
                )
            return b"".join(parts)
    return packed


def _format(content: bytes, file_name: str) -> Format:
    if not content:
        raise LmpyError("it is empty")
    if _ASCII_RDS.match(content):
        return Format.R
    suffix = os.path.splitext(file_name.lower().removesuffix(".gz"))[1]
    signed = (kind for kind, signatures in _SIGNATURES.items() if content.startswith(signatures))
    return next(signed, _SUFFIXES.get(suffix, Format.TEXT))


def _refuse_other_options(dialect: Dialect, kind: Format) -> None:
    given = [name for name in ("name", *_OPTIONS[Format.TEXT]) if getattr(dialect, name) != getattr(Dialect, name)]
    if unused := [f"'{name}'" for name in sorted(given) if name not in _OPTIONS[kind]]:
        raise LmpyError(f"it is {kind.value}, to which {listing(unused)} cannot apply")


def _read(kind: Format, content: bytes, dialect: Dialect, room: int) -> pd.DataFrame:
    if kind is Format.TEXT:
        return read_text(content, dialect)
    if kind is Format.SHEET:
        return read_sheet(content, dialect)
    with ignoring():  # The libraries' own warnings would mean nothing to the user.
        if kind is Format.R:
            return read_r(content, dialect, room)
        if kind is Format.PARQUET:
            return read_parquet(content, room)
        return (read_stata if kind is Format.STATA else read_spss)(content, dialect)
