"""Parquet files, and folders of them."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from lmpy.data.containers import as_table
from lmpy.errors import LmpyError


def read_parquet(content: bytes, room: int) -> pd.DataFrame:
    """The frame in one file, if it would fill no more than `room` bytes."""
    import pyarrow.parquet

    def read() -> Any:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        rows = sum(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
        if 8 * rows * file.metadata.num_columns > room:
            raise LmpyError(f"it has {rows:,} rows, far more than its size accounts for; if that is right, use Dask")
        return file.read()

    return _from_arrow(read)


def read_parquet_folder(folder: Path) -> pd.DataFrame:
    """The rows of all the files in a folder, with a column for each `key=value` in the names of its subfolders."""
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
    import pyarrow.fs
    import pyarrow.parquet

    parts = [path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".parquet", ".pq", ".parq")]
    parts = [path for path in parts if not any(each.startswith((".", "_")) for each in path.parts)]
    if not (files := [str(folder.resolve() / path) for path in parts if (folder / path).is_file()]):
        raise LmpyError("it is a folder without Parquet files")
    # part.10 comes after part.9.
    files.sort(key=lambda name: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name))
    base = str(folder.resolve())
    # Arrow would take the first file's columns for those of all.
    schemas = list(map(pyarrow.parquet.read_schema, files))
    stored = {name for schema in schemas for name in schema.names}
    layout = pyarrow.dataset.FileSystemFactoryOptions(base, pyarrow.dataset.partitioning(flavor="hive"))
    factory = pyarrow.dataset.FileSystemDatasetFactory(
        pyarrow.fs.LocalFileSystem(), files, pyarrow.dataset.ParquetFileFormat(), layout
    )
    # The last schema is that of the folders' names. polars keeps those columns in the files too, with their true types.
    keys = pyarrow.schema([key for key in factory.inspect_schemas()[-1] if key.name not in stored])
    schema = pyarrow.unify_schemas([*schemas, keys], promote_options="permissive")
    partitioning = pyarrow.dataset.partitioning(keys, flavor="hive")
    return pyarrow.dataset.dataset(files, schema, "parquet", None, partitioning, base).to_table()
