"""The command's data files. A file is read as R's `read.csv` reads it, or refused with the option that would help."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lmpy.data.labels import NUMBER_AS_TYPED
from lmpy.errors import LmpyError
from lmpy.printing.names import make_names

_TRUTHS = dict.fromkeys(("TRUE", "True", "true", "T"), True) | dict.fromkeys(("FALSE", "False", "false", "F"), False)
_LAYOUT_ADVICE = "Give the separator with --sep (and --decimal , for decimal commas), or skip a title with --skip"


@dataclass(frozen=True)
class Dialect:
    sep: str = ","
    decimal: str = "."
    skip: int = 0
    encoding: str = "utf-8-sig"
    #: Whether an empty cell in a text column is "missing" or a "level"; None to refuse it.
    blank: str | None = None


def read_table(path: Path, dialect: Dialect, names: Collection[str], bare: Collection[str] | None) -> pd.DataFrame:
    """`names` are all that the model mentions; `bare` the columns that it takes as they are, or None for all."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() in (".parquet", ".pq"):
                return pd.read_parquet(file)
            cells = pd.read_csv(
                file,
                sep=dialect.sep,
                skiprows=dialect.skip,
                encoding=dialect.encoding,
                header=None,
                dtype=str,
                na_filter=False,
                skipinitialspace=True,
            )
    except UnicodeError:
        raise LmpyError(
            f"{path} is not {dialect.encoding.removesuffix('-sig')} text. "
            "Give its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except pd.errors.ParserError as error:
        reason = str(error).split("error: ")[-1].strip()
        raise LmpyError(f"the lines of {path} do not make one table ({reason}). {_LAYOUT_ADVICE}") from None
    except ImportError:
        raise LmpyError("reading Parquet needs pyarrow: pip install pyarrow") from None
    except (OSError, LookupError, ValueError) as error:
        raise LmpyError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    frame = _with_header(cells.fillna("").apply(lambda column: column.str.strip()), path, names)
    columns = [
        _typed(column, dialect, bare is None or label in names, bare is None or label in bare)
        for label, column in frame.items()
    ]
    return pd.concat(columns, axis=1)


def _with_header(cells: pd.DataFrame, path: Path, names: Collection[str]) -> pd.DataFrame:
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2:
        raise LmpyError(f"{path} needs a header and at least one row of data")
    header, body = cells.iloc[0].tolist(), cells.iloc[1:].set_axis(pd.RangeIndex(1, len(cells), name="data row"))
    if len(header) == 1 and re.search(r"[;|,\t]|\S \S", header[0]) and header[0] not in names:
        raise LmpyError(f"{path} has only one column, {header[0][:60]!r}. {_LAYOUT_ADVICE}")
    if "" in header[1:]:
        raise LmpyError(
            f"the first line of {path} leaves column {header.index('', 1) + 1} without a name. Skip a title with --skip"
        )
    if (repeats := (body == header).all(axis=1)).any():
        raise LmpyError(f"{path} has its header again in data row {repeats.argmax() + 1}; remove that line")
    # A formula from R may use the names that read.csv makes: `a b` becomes a.b.
    header = [
        made if made in names and made not in header else name
        for name, made in zip(header, make_names(header), strict=True)
    ]
    body = body.set_axis(header, axis=1)
    return body.iloc[:, 1:].set_axis(body.iloc[:, 0].to_numpy()) if header[0] == "" and len(header) > 1 else body


def _typed(cells: pd.Series, dialect: Dialect, used: bool, bare: bool) -> pd.Series:
    missing = cells.isin(["", "NA"])
    point = re.escape(dialect.decimal)
    is_number = cells.str.fullmatch(
        rf"[-+]?(?:(?:[0-9]+{point}?[0-9]*|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?|Inf|inf|NaN|nan)"
    )
    if (is_number | missing).all():
        numbers = cells.mask(missing, "nan").str.replace(dialect.decimal, ".", regex=False).astype(object).astype(float)
        whole = (cells.str.fullmatch("[-+]?[0-9]{1,15}") | missing).all()
        return numbers.astype("Int64") if whole else numbers
    if (cells.isin(list(_TRUTHS)) | missing).all():
        return cells.astype(object).map(_TRUTHS).astype("boolean")
    where = f"column '{cells.name}'"
    if (
        bare
        and 2 * (is_number | cells.map(lambda cell: bool(NUMBER_AS_TYPED.fullmatch(cell)))).sum() > (~missing).sum()
    ):
        row = int((~is_number & ~missing).argmax())
        raise LmpyError(
            f"{where} looks numeric, but data row {row + 1} has {cells.iloc[row]!r}. "
            "Give the decimal mark with --decimal, write a missing value as NA, "
            "and leave out units and thousands separators; or wrap the column in factor()"
        )
    if used and dialect.blank is None and (cells == "").any():
        raise LmpyError(
            f"{where} is text, and is empty in data row {(cells == '').argmax() + 1}. "
            "Use --blank missing to leave such rows out, or --blank level to make it a level as R's read.csv does"
        )
    return cells.mask(cells == "NA" if dialect.blank == "level" else missing)
