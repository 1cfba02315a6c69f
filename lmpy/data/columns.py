"""Python's columns as R's vectors."""

from __future__ import annotations

import datetime
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from lmpy.data.values import SECONDS_A_DAY, Value, coded, logical
from lmpy.data.zones import zone_name
from lmpy.errors import LmpyError, listing

_FAMILIES = {
    "numeric": "numeric", "integer": "numeric", "logical": "logical",
    "character": "factor", "factor": "factor", "Date": "date", "POSIXct": "date",
}  # fmt: skip


def to_value(given: Any, name: str) -> Value:
    """A scalar, list, array, Series or numeric frame as a value. float64 data is not copied."""
    if isinstance(given, Value):
        return given
    if isinstance(given, pd.Series):
        return _from_series(given, name)
    if isinstance(given, pd.DataFrame):
        columns = [_from_series(column, str(label)).numbers for label, column in given.items()]
        data = np.column_stack(columns) if columns else np.empty((len(given), 0))
        named = not isinstance(given.columns, pd.RangeIndex)
        return Value("numeric", data, columns=tuple(map(str, given.columns)) if named else None)
    if types.is_scalar(given):
        given = [given]
    elif not isinstance(given, list | tuple | range) and not hasattr(given, "__array__"):
        raise LmpyError(f"invalid type ({type(given).__name__}) for variable '{name}'")
    shape = np.shape(given) if hasattr(given, "__array__") else np.array(given, object).shape
    if len(shape) > 2:
        raise LmpyError(f"invalid type (an array of {len(shape)} dimensions) for variable '{name}'")
    if len(shape) == 2:
        return to_value(pd.DataFrame(given), name)
    if hasattr(given, "to_pandas"):
        return _from_series(given.to_pandas(), name)
    return _from_series(pd.Series(given if shape else given.reshape(1), copy=False), name)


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
        return Value("factor", value.recoded(levels), levels, like.ordered)
    if like.is_time and value.kind != like.kind:
        value = replace(value, data=value.data / SECONDS_A_DAY if like.kind == "Date" else value.data * SECONDS_A_DAY)
    return replace(value, kind=like.kind)


def prototype(value: Value) -> Value:
    """What to remember of a column: its type, with none of its rows."""
    return replace(value, data=value.data[:0].copy(), levels=value.levels if value.kind == "factor" else ())


def common_prototype(first: Value | None, second: Value | None) -> Value | None:
    """The type that two parts of one column have together. None stands for a part with no values."""
    if first is None or second is None:
        return second if first is None else first
    if _FAMILIES[first.kind] != _FAMILIES[second.kind] or first.mixed or second.mixed:
        return Value("character", np.empty(0, int), mixed=True)
    if first.kind == "factor":
        return replace(first, levels=_common_levels(first.levels, second.levels))
    return second if first.kind in ("integer", "Date") else first


def _common_levels(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    union = tuple(dict.fromkeys([*first, *second]))
    for known in (first, second):
        if len(known) == len(union) and first == second:
            return known
    # pandas sorts the categories that it infers, so parts that are each sorted belong to a sorted whole.
    for key in (float, str):
        try:
            if all(list(part) == sorted(part, key=key) for part in (first, second)):
                return tuple(sorted(union, key=key))
        except ValueError:
            continue
    return second if len(second) == len(union) > len(first) else union


def _from_series(series: Any, name: str) -> Value:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and (dtype.kind in "iu" or dtype == np.float64):
        return Value("numeric" if dtype.kind == "f" else "integer", series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        labels = _category_labels(dtype.categories, name)
        return coded("factor", series.array.codes.astype(np.intp), labels, bool(dtype.ordered))
    if isinstance(dtype, pd.SparseDtype):
        return _from_series(series.sparse.to_dense(), name)
    if isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype):
        return _from_series(series.astype("category"), name)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return _from_series(series.array.__arrow_array__().to_pandas(), name)
    if dtype.kind in "iu" and not series.hasnans:
        return Value("integer", series.to_numpy(getattr(dtype, "numpy_dtype", dtype)))
    if dtype.kind in "biuf":
        numbers = series.to_numpy(float, na_value=np.nan)
        return Value("logical" if dtype.kind == "b" else "numeric" if dtype.kind == "f" else "integer", numbers)
    if dtype.kind == "M":
        return _from_timestamps(pd.DatetimeIndex(series))
    return _from_objects(series, name)


def _category_labels(categories: Any, name: str) -> list[str | None]:
    if isinstance(categories, pd.IntervalIndex | pd.PeriodIndex | pd.TimedeltaIndex | pd.MultiIndex):
        return [str(category) for category in categories]
    return _from_series(pd.Series(categories), name).strings()


def _from_timestamps(stamps: Any) -> Value:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stamps.unit]
    whole, fraction = np.divmod(stamps.asi8, per_second)
    seconds = np.where(stamps.isna(), np.nan, whole + fraction / per_second)
    if stamps.tz is None and not (seconds % SECONDS_A_DAY > 0).any():
        return Value("Date", seconds / SECONDS_A_DAY)
    return Value("POSIXct", seconds, zone=None if stamps.tz is None else zone_name(stamps.tz))


def _from_objects(series: Any, name: str) -> Value:
    """Text, or Python objects, whose type shows only in the values."""
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        raise LmpyError(f"invalid type (list) for variable '{name}': each cell must hold one value") from None
    cells = distinct.tolist()
    kinds = {_cell_kind(cell_type, name) for cell_type in set(map(type, cells))}
    if not kinds and series.dtype == object:
        return logical(np.full(len(series), np.nan))
    if kinds <= {"character"}:
        return Value("character", codes, tuple(map(str.__str__, cells)))
    if kinds == {"date"}:
        zones = {getattr(cell, "tzinfo", None) is None for cell in cells}
        if len(zones) > 1:
            raise LmpyError(f"variable '{name}' mixes times with and without a time zone")
        return _from_timestamps(pd.to_datetime(cells, utc=zones == {False})).take(codes)
    if kinds.isdisjoint({"character", "date"}):
        kind = "logical" if kinds == {"logical"} else "numeric" if "numeric" in kinds else "integer"
        return Value(kind, np.array(cells, float)).take(codes)  # type: ignore[arg-type]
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
