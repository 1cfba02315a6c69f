"""Text files, read as by R's `read.csv`, `read.csv2`, `read.delim` and `read.table`."""

from __future__ import annotations

import codecs
import csv
import io
import re
from itertools import islice

import pandas as pd

from lmpy.data.files.cells import checked_frame, refuse_thousands, typed_column
from lmpy.data.files.delimited import DelimitedRecords, stray_quote
from lmpy.data.files.dialect import WHITESPACE, Dialect, option
from lmpy.data.files.records import NumberCells, table_of
from lmpy.data.labels import is_number
from lmpy.errors import LmpyError

# Where two separators would serve, the earlier one is taken, since a comma may be a decimal mark.
_SEPARATORS = "\t;,|"
_SNIFFED_LINES = 20
_SNIFFED_WIDTH = 2000
_EXCEL_HINT = re.compile(r"sep=([^\w\s\"]|\t)\s*")
_QUOTED = re.compile(r'"[^"]*"')
# A cell of `read.table`: in double quotes, in single quotes, a comment, or bare.
_WORD = re.compile(r""""((?:[^"\\]|\\.|"")*+)"|'([^']*)'(?![^ \t\r\n])|(#.*)|([^ \t\r\n#]+)""")
#: The control character that is put between the cells of `read.table`.
_UNIT_SEPARATOR = "\x1f"


def read_text(content: bytes, dialect: Dialect) -> pd.DataFrame:
    """The frame in a text file, with its columns named as they are written."""
    content = _as_utf8(content, dialect.encoding)
    file = io.BytesIO(content)
    lines_above = sum(1 for _ in islice(file, dialect.skip))
    start = file.tell()
    sep = dialect.sep
    if hint := _EXCEL_HINT.fullmatch(file.readline().decode()):
        lines_above += 1
        start = file.tell()
        sep = sep or hint[1]
    file.seek(start)
    first_lines = list(islice(filter(str.strip, map(bytes.decode, file)), _SNIFFED_LINES))
    sep = sep or _separator(first_lines)
    content = content[start:]
    if sep == WHITESPACE:
        content = _words_set_apart(content, lines_above)
    marks = dialect.decimal or (".," if sep == ";" else ".")
    records = DelimitedRecords(
        content, _UNIT_SEPARATOR if sep == WHITESPACE else sep, lines_above, dialect.missing, marks
    )
    table = table_of(records, dialect, fills=sep != WHITESPACE)
    if records.lengths.max() == 1 and dialect.sep is None and _is_spaced(first_lines):
        raise LmpyError(f"its cells are set apart by spaces: give {option('sep', WHITESPACE)}")
    columns = [
        cells.values if isinstance(cells, NumberCells) else typed_column(cells, dialect.missing, marks)
        for cells in table.columns
    ]
    if len(marks) > 1:
        refuse_thousands(table, columns, dialect)
    return checked_frame(table, columns, dialect)


def _as_utf8(content: bytes, encoding: str) -> bytes:
    """The text in UTF-8, with a line feed at the end of every line."""
    advice = f'Give its encoding, such as {option("encoding", "cp1252")} or "utf-16", if it is text'
    formats = "R, Excel, Stata, SPSS or Parquet"
    try:
        if encoding != Dialect.encoding:
            content = content.decode(encoding).encode(errors="replace")
        elif not content.isascii():
            content.decode()  # This only checks it.
    except LookupError:
        raise LmpyError(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise LmpyError(f"line {line} is not {encoding} text, and this is no {formats} file. {advice}") from None
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise LmpyError(f"line {line} has a zero byte, unlike {encoding} text, and this is no {formats} file. {advice}")
    content = content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")  # The latter ends a DOS file.
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def _separator(lines: list[str]) -> str:
    """The separator of the first line that has one. Python's sniffer chooses if that line has several."""
    if lines and re.fullmatch(r'"[^"\t;,|]*"( "[^"]*")+\s*', lines[0]):  # As `write.table` starts a file
        return WHITESPACE
    sample = [_QUOTED.sub("q", line) for line in lines]
    found = next(filter(None, ([sep for sep in _SEPARATORS if sep in line.rstrip()] for line in sample)), [","])
    if len(found) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = found
        # The sniffer is given only the separators, because its search for quotes takes cubic time.
        marks = "\n".join(re.sub(r"[^\t;,|]", "", line)[:_SNIFFED_WIDTH] for line in sample)
        try:
            return sniffer.sniff(marks, "".join(found)).delimiter
        except csv.Error:
            return max(found, key=sample[0].count)
    return found[0]


def _is_spaced(lines: list[str]) -> bool:
    rows = [_QUOTED.sub("q", line).split() for line in lines]
    return min(map(len, rows), default=0) > 1 and any(map(is_number, rows[-1]))


def _words_set_apart(content: bytes, lines_above: int) -> bytes:
    """The cells of `read.table` as those of `read.csv`: one separator between two, and no comments or escapes."""

    def cells(number: int, line: str) -> list[str]:
        if line.isascii() and not ('"' in line or "'" in line or "#" in line):
            return line.split()
        found = []
        for double_quoted, single_quoted, comment, bare in _WORD.findall(line):
            if bare.startswith('"'):
                raise stray_quote(number)
            if not comment:
                text = re.sub(r'\\"|""', '"', double_quoted) if '"' in double_quoted else double_quoted
                found.append(bare or '"' + (text or single_quoted).replace('"', '""') + '"')
        return found

    lines = enumerate(content.decode().split("\n"), lines_above + 1)
    return "\n".join(_UNIT_SEPARATOR.join(cells(number, line)) for number, line in lines).encode()
