"""Python's columns as R's vectors."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from lmpy.arrays import Array
from lmpy.data.contrasts import stored_contrast
from lmpy.data.foreign import as_column, converting
from lmpy.data.values import SECONDS_A_DAY, SECONDS_IN, Value, ValueKind, coded, integers, logical, zone_name
from lmpy.errors import LmpyError, listing

_FAMILIES = {
    "numeric": "numeric", "integer": "numeric", "logical": "logical",
    "character": "factor", "factor": "factor", "Date": "date", "POSIXct": "date", "difftime": "numeric",
}  # fmt: skip
_UNDECODED = re.compile("[\ud800-\udfff]")
_KINDS: dict[str, ValueKind] = {"b": "logical", "i": "integer", "u": "integer", "f": "numeric"}
_PLAIN = {kind: Value(kind, np.empty(0)) for kind in _KINDS.values()}


def to_value(given: Any, name: str) -> Value:
    """A scalar, list, array, Series or numeric frame as a value. float64 data is not copied."""
    if isinstance(given, Value):
        return given
    if type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind in "biufO":
        return _from_array(given, name)
    if type(given) is np.ndarray and given.ndim == 2 and given.dtype.kind in "biuf":
        return Value("numeric", given.astype(float, copy=False))
    if isinstance(given, pd.Categorical):
        return _from_categorical(given, name)
    if isinstance(given, pd.arrays.StringArray | pd.arrays.ArrowStringArray):
        return _from_objects(given, name)
    if isinstance(given, pd.Series):
        return _from_column(given, name)
    if isinstance(given, pd.DataFrame):
        named = not isinstance(given.columns, pd.RangeIndex)
        return Value("numeric", _matrix_of(given), columns=tuple(map(str, given.columns.tolist())) if named else None)
    if types.is_scalar(given):
        given = [given]
    elif not isinstance(given, list | tuple | range) and not hasattr(given, "__array__"):
        raise LmpyError(f"invalid type ({type(given).__name__}) for variable '{name}'")
    with converting(f"variable '{name}'"):
        return _from_sequence(given, name)


def _from_sequence(given: Any, name: str) -> Value:
    shape = np.shape(given) if hasattr(given, "__array__") else np.array(given, object).shape
    if len(shape) > 2:
        raise LmpyError(f"invalid type (an array of {len(shape)} dimensions) for variable '{name}'")
    if len(shape) == 2:
        return to_value(pd.DataFrame(given), name)
    if hasattr(given, "to_pandas"):
        return to_value(as_column(given), name)
    return _from_column(pd.Series(given if shape else given.reshape(1), copy=False), name)


def conformed(value: Value, like: Value, name: str, strict: bool = True) -> Value:
    """A column in the form that it had at the fit: the same levels, in order, and the same unit of time."""
    if like.mixed:
        return replace(value.as_text(), mixed=True)
    if _FAMILIES[value.kind] != _FAMILIES[like.kind]:
        if value.missing.all():
            return like.take(np.full(len(value), -1))
        if not strict:
            return value
        raise LmpyError(f'variable \'{name}\' was fitted with type "{like.kind}" but type "{value.kind}" was supplied')
    if value.width != like.width:
        raise LmpyError(f"variable '{name}' was fitted with {like.width} columns but {value.width} were supplied")
    if like.columns and value.columns and value.columns != like.columns:
        if set(value.columns) != set(like.columns):
            raise LmpyError(f"variable '{name}' was fitted with the columns {listing(like.columns)}")
        return replace(like, data=value.data[:, [value.columns.index(each) for each in like.columns]])
    if like.kind == "character":
        return replace(value.as_text(), mixed=value.mixed)
    if like.kind == "factor":
        levels = tuple(dict.fromkeys([*like.levels, *value.levels]))
        unseen = levels[len(like.levels) :]
        return Value("factor", value.recoded(levels), levels, like.ordered, like.contrast, unseen=unseen)
    if like.is_time and (value.zone is None) != (like.zone is None) and not value.missing.all():
        fitted = f"in the time zone {like.zone}" if like.zone else "without a time zone"
        given = f"in {value.zone}" if value.zone else "without one"
        raise LmpyError(
            f"variable '{name}' was fitted with times {fitted}, but times {given} were supplied; "
            f"use .dt.tz_localize({like.zone!r})"
        )
    if value.unit and like.unit:
        value = value.with_data(value.data * (SECONDS_IN[value.unit] / SECONDS_IN[like.unit]))
    if like.is_time and value.kind != like.kind:
        value = replace(value, data=value.data / SECONDS_A_DAY if like.kind == "Date" else value.data * SECONDS_A_DAY)
    return replace(value, kind=like.kind, zone=like.zone, unit=like.unit)


def prototype(value: Value) -> Value:
    """What to remember of a column: its type, with none of its rows."""
    if value.kind in _PLAIN and value.data.ndim == 1 and value.columns is None and not value.per_row:
        return _PLAIN[value.kind]
    empty = value.with_data(np.empty((0, *value.data.shape[1:]), np.intp if value.is_coded else float))
    return Value("character", empty.data, mixed=value.mixed) if value.kind == "character" else empty


def common_prototype(
    first: Value | None, second: Value | None, level_order: Callable[[str], Any] = str
) -> Value | None:
    """The type that two parts of one column have together. None stands for a part with no values.

    `level_order` is how pandas would sort the labels: `float` if the categories are numbers.
    """
    if first is None or second is None:
        return second if first is None else first
    if _FAMILIES[first.kind] != _FAMILIES[second.kind] or first.mixed or second.mixed:
        return Value("character", np.empty(0, int), mixed=True)
    if first.kind == "factor":
        return replace(first, levels=_common_levels(first.levels, second.levels, level_order))
    return second if first.kind in ("integer", "Date") else first


def _common_levels(first: tuple[str, ...], second: tuple[str, ...], key: Callable[[str], Any]) -> tuple[str, ...]:
    union = tuple(dict.fromkeys([*first, *second]))
    if first == second:
        return first
    # pandas sorts the categories that it infers, so parts that are each sorted belong to a sorted whole.
    if all(list(part) == sorted(part, key=key) for part in (first, second)):
        return tuple(sorted(union, key=key))
    return second if len(second) == len(union) > len(first) else union


def _matrix_of(frame: pd.DataFrame) -> Array:
    if all(isinstance(each, np.dtype) and each.kind in "biuf" for each in set(frame.dtypes.tolist())):
        return frame.to_numpy(float)
    return np.column_stack([_from_column(column, str(label)).numbers for label, column in frame.items()])


def _from_array(array: Array, name: str) -> Value:
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, name)
    return _PLAIN[_KINDS[kind]].with_data(array if kind in "iu" else array.astype(float, copy=False))


def _from_categorical(array: pd.Categorical, name: str) -> Value:
    dtype = array.dtype
    factor = coded("factor", array.codes.astype(np.intp), _category_labels(dtype.categories, name), bool(dtype.ordered))
    return factor if (contrast := stored_contrast(dtype)) is None else replace(factor, contrast=contrast)


def _from_column(series: pd.Series, name: str) -> Value:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufO":
        return _from_array(series.values, name)
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_categorical(series.array, name)
    if isinstance(dtype, pd.SparseDtype):
        return _from_column(series.sparse.to_dense(), name)
    if isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype):
        return _from_column(series.astype("category"), name)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return _from_column(series.array.__arrow_array__().to_pandas(), name)
    if dtype.kind in "iu":
        known = Value("integer", series.to_numpy(dtype.numpy_dtype, na_value=0))
        return known.take(np.where(series.isna(), -1, np.arange(len(known)))) if series.hasnans else known
    if dtype.kind in "bf":
        return Value(_KINDS[dtype.kind], series.to_numpy(float, na_value=np.nan))
    if dtype.kind == "M":
        return _from_timestamps(pd.DatetimeIndex(series))
    return _from_objects(series.to_numpy(object) if dtype.kind == "c" else series.array, name)


def _category_labels(categories: Any, name: str) -> list[str | None]:
    if isinstance(categories, pd.IntervalIndex | pd.PeriodIndex | pd.TimedeltaIndex | pd.MultiIndex):
        return [str(category) for category in categories]
    if categories.inferred_type == "string":
        return [*map(str.__str__, _as_list(categories.array))]
    if categories.dtype.kind in "iu":
        return [*map(str, categories.tolist())]
    return _from_column(pd.Series(categories), name).strings()


def _from_timestamps(stamps: Any) -> Value:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stamps.unit]
    whole, fraction = np.divmod(stamps.asi8, per_second)
    seconds = np.where(stamps.isna(), np.nan, whole + fraction / per_second)
    if stamps.tz is None and not (seconds % SECONDS_A_DAY > 0).any():
        return Value("Date", seconds / SECONDS_A_DAY)
    return Value("POSIXct", seconds, zone=None if stamps.tz is None else zone_name(stamps.tz))


def _as_list(array: Any) -> list[Any]:
    return array.__arrow_array__().to_pylist() if isinstance(array, pd.arrays.ArrowStringArray) else array.tolist()


def _factorized(array: Any, name: str) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct values, or -1; and those values."""
    try:
        codes, distinct = pd.factorize(array) if isinstance(array, np.ndarray) else array.factorize()
    except (TypeError, NotImplementedError):
        raise LmpyError(f"invalid type (list) for variable '{name}': each cell must hold one value") from None
    return codes, _as_list(distinct)


def _from_objects(array: Any, name: str) -> Value:
    """Text, or Python objects, whose type shows only in the values."""
    codes, cells = _factorized(array, name)
    if set(map(type, cells)) == {str}:
        if not (joined := "".join(cells)).isascii() and _UNDECODED.search(joined):
            raise LmpyError(f"variable '{name}' holds bytes that were never decoded; read it with the right encoding")
        return Value("character", codes, tuple(cells))
    kinds = {_cell_kind(cell_type, name) for cell_type in set(map(type, cells))}
    if not kinds and array.dtype == object:
        return logical(np.full(len(array), np.nan))
    if kinds <= {"character"}:
        return Value("character", codes, tuple(map(str.__str__, cells)))
    if kinds == {"date"}:
        zones = {getattr(cell, "tzinfo", None) is None for cell in cells}
        if len(zones) > 1:
            raise LmpyError(f"variable '{name}' mixes times with and without a time zone")
        stamps = pd.to_datetime(cells, utc=zones == {False})
        shared = {getattr(cell, "tzinfo", None) for cell in cells}
        if zones == {False} and len(shared) == 1:
            stamps = stamps.tz_convert(shared.pop())
        return _from_timestamps(stamps).take(codes)
    if kinds.isdisjoint({"character", "date"}):
        with converting(f"variable '{name}'"):
            numbers = np.array(cells, float)
        if kinds == {"integer"}:
            return integers([int(cell) for cell in cells]).take(codes)
        kind = "logical" if kinds == {"logical"} else "numeric" if "numeric" in kinds else "integer"
        return Value(kind, numbers).take(codes)  # type: ignore[arg-type]
    labels = [cell if isinstance(cell, str) else to_value(cell, name).string(name) for cell in cells]
    return replace(coded("character", codes, labels), mixed=True)


def _cell_kind(cell_type: type, name: str) -> str:
    if issubclass(cell_type, datetime.timedelta | np.timedelta64):
        raise LmpyError(f"variable '{name}' holds durations, which have no one unit; divide it by pd.Timedelta(days=1)")
    for kind, classes in (
        ("character", str),
        ("logical", (bool, np.bool_)),
        ("integer", Integral),
        ("numeric", (Real, Decimal)),
        ("date", (datetime.date, np.datetime64)),
    ):
        if issubclass(cell_type, classes):
            return kind
    raise LmpyError(f"invalid type ({cell_type.__name__}) for variable '{name}': convert it to numbers, text or dates")
