"""The files of other packages: spreadsheets, Stata, SPSS and Parquet."""

from __future__ import annotations

import datetime
import io
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.containers import as_table
from lmpy.data.files.cells import text_column, typed
from lmpy.data.files.dialect import Dialect, option
from lmpy.data.files.doubts import checked_frame
from lmpy.data.files.grid import table_of
from lmpy.data.files.spss_dictionary import check_dictionary
from lmpy.errors import LmpyError, ignoring, listing, suggestion, warn
from lmpy.printing.numbers import as_character

# A first sheet with fewer rows is probably a cover, or notes.
_COVER_ROWS = 6
# One stray cell in a far corner makes a small sheet span millions. A filled cell takes a few bytes at least.
_CELLS_ALWAYS_ALLOWED, _CELLS_A_BYTE = 2_000_000, 10


def read_sheet(content: bytes, dialect: Dialect) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError:
        raise LmpyError("it is no spreadsheet, or is damaged or has a password. Unpack a zip archive first") from None
    names = book.sheet_names
    if dialect.name is not None and dialect.name not in names:
        raise LmpyError(f"it has no sheet {dialect.name!r}, only {listing(names)}{suggestion(dialect.name, names)}")
    name = dialect.name or names[0]
    with ignoring(DeprecationWarning):  # Of merged cells, which are unused.
        sheet = book.get_sheet_by_name(name)
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > max(_CELLS_ALWAYS_ALLOWED, _CELLS_A_BYTE * len(content)):
        raise LmpyError(
            f"the sheet {name!r} spans {height:,} rows and {width:,} columns, far more than its size accounts for. "
            "Delete any stray cell outside the table, or save it as CSV"
        )
    rows = sheet.to_python(skip_empty_area=False)
    try:
        lines = ((number, list(map(_cell_text, row))) for number, row in enumerate(rows, 1) if number > dialect.skip)
        grid = table_of(lines, dialect)
    except LmpyError as error:
        others = f". To read another of its sheets ({listing(names)}), give {option('name', names[-1])}"
        raise LmpyError(f"in the sheet {name!r}, {error}{others if names[1:] else ''}") from None
    if dialect.name is None and names[1:] and (len(grid.lines) < _COVER_ROWS or len(grid.names) == 1):
        warn(f"read the small first sheet of {listing(names)}; to choose one, give {option('name', names[1])}")
    blanks, columns = {"", *dialect.na}, []
    for place, texts in zip(grid.places, grid.columns, strict=True):
        cells = [
            None if text in blanks else rows[line - 1][place] for line, text in zip(grid.lines, texts, strict=True)
        ]
        types = set(map(type, cells)) - {type(None)}
        if types and types <= {datetime.date, datetime.datetime}:
            columns.append(pd.to_datetime(cells, utc=True).array)
        else:
            columns.append(text_column(texts, blanks) if types == {str} else typed(texts, blanks))
    return checked_frame(grid, columns, dialect)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def read_stata(content: bytes, dialect: Dialect) -> pd.DataFrame:
    import pyreadstat

    return _labelled(*pyreadstat.read_dta(io.BytesIO(content), encoding=_override(dialect)))


def read_spss(content: bytes, dialect: Dialect) -> pd.DataFrame:
    import pyreadstat

    check_dictionary(content)
    read = partial(pyreadstat.read_sav, encoding=_override(dialect))
    frame, about = read(io.BytesIO(content))
    # A span of time is its seconds, as in R. pyreadstat makes it a time of day.
    if spans := [name for name, kind in about.original_variable_types.items() if re.match("D?TIME", kind or "")]:
        frame = frame.assign(**read(io.BytesIO(content), usecols=spans, disable_datetime_conversion=True)[0])
    return _labelled(frame, about)


def _override(dialect: Dialect) -> str | None:
    """These files name their own encoding."""
    return None if dialect.encoding == Dialect.encoding else dialect.encoding


def _labelled(frame: Any, about: Any) -> pd.DataFrame:
    columns = {}
    for name, column in frame.items():
        kind = pd.api.types.infer_dtype(column)
        if labels := about.variable_value_labels.get(name):
            columns[name] = _factor(column, labels, kind == "string")
        elif kind.startswith("datetime"):
            columns[name] = pd.to_datetime(column, utc=True)
        else:
            columns[name] = column.astype("M8[s]") if kind == "date" else column
    return pd.DataFrame(columns)


def _factor(column: Any, labels: Mapping[Any, str], is_text: bool) -> Any:
    """Value labels as levels, in the order of their codes. A code without a label stands for itself."""
    # Stata can also label its missing values, which have letters for codes.
    codes = sorted({*column.dropna(), *(code for code in labels if isinstance(code, str) == is_text and code == code)})
    texts = [labels[code] if code in labels else code if is_text else as_character(float(code)) for code in codes]
    positions, levels = pd.factorize(np.array(texts, object))
    return pd.Categorical.from_codes(np.append(positions, -1)[pd.Index(codes).get_indexer(column)], levels.tolist())


def read_parquet(content: bytes, room: int) -> pd.DataFrame:
    import pyarrow.parquet

    def read() -> Any:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        rows = sum(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
        if 8 * rows * file.metadata.num_columns > room:
            raise LmpyError(f"it has {rows:,} rows, far more than its size accounts for; if that is right, use Dask")
        return file.read()

    return _from_arrow(read)


def read_parquet_folder(folder: Path) -> pd.DataFrame:
    return _from_arrow(partial(_folder, folder))


def _from_arrow(read: Callable[[], Any]) -> pd.DataFrame:
    import pyarrow

    pyarrow.array(pd.array([], "period[D]"))  # This makes pandas tell Arrow of its periods and intervals.
    table = read()
    table.validate(full=True)
    frame = as_table(table).frame
    return frame.rename_axis(None) if frame.index.name == "__null_dask_index__" else frame


def _folder(folder: Path) -> Any:
    import pyarrow.dataset

    parts = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".parquet", ".pq", ".parq")]
    parts = [path for path in parts if not any(each.startswith((".", "_")) for each in path.parts)]
    if not (files := [str(folder.resolve() / path) for path in parts if (folder / path).is_file()]):
        raise LmpyError("it is a folder without Parquet files")
    # part.10 comes after part.9.
    files.sort(key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name))
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(folder.resolve())}
    found = pyarrow.dataset.dataset(files, **options)
    # Arrow would take the first file's columns for those of all.
    schemas = [found.schema, *(part.physical_schema for part in found.get_fragments())]
    schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
    return pyarrow.dataset.dataset(files, schema, **options).to_table()
