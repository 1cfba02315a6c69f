"""R's vectors, as formulas compute with them, and the time zones that they can carry.

A zone's name is Olson's, such as "Europe/Oslo", or a fixed offset east of Greenwich, such as "+05:30".
"""

from __future__ import annotations

import datetime
import re
import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast
from lmpy.errors import LmpyError, listing
from lmpy.printing.numbers import as_character

ValueKind = Literal["numeric", "integer", "logical", "character", "factor", "Date", "POSIXct", "difftime"]
Unit = Literal["secs", "mins", "hours", "days", "weeks"]

SECONDS_A_DAY = 86_400
SECONDS_IN: dict[Unit, int] = {"secs": 1, "mins": 60, "hours": 3600, "days": SECONDS_A_DAY, "weeks": 7 * SECONDS_A_DAY}
#: The label of the level that `addNA` makes, which the text "NA" is not. It does not outlive an expression.
NA_LEVEL = "NA\0"
#: Floats hold every integer up to this.
EXACT_INTEGERS = 2**53
_OFFSET = re.compile(r"([-+])([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
# R also takes POSIX's names, which count hours west of Greenwich: "GMT+1" is one hour behind it.
_POSIX_OFFSET = re.compile(r"[A-Za-z]{3,}([-+]?)([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?")


@dataclass(frozen=True, eq=False)
class Value:
    """A vector or matrix. Text and factors are codes into `levels`, with -1 for NA; elsewhere NA is NaN.

    Integers too long for a float stay exact inside an expression: in an integer array, or beside NA as objects.
    """

    kind: ValueKind
    data: Array
    levels: tuple[str, ...] = ()
    ordered: bool = False
    contrast: Contrast | None = None
    #: A matrix's column names.
    columns: tuple[str, ...] | None = None
    #: A short vector's names, as `c(a = 1)` and `quantile` give them.
    names: tuple[str, ...] | None = None
    #: The name of a time's zone, which `zone_named` reads. None for clock times without one.
    zone: str | None = None
    #: What a difference of times is counted in.
    unit: Unit | None = None
    #: The levels of a factor in new data that the fit did not have. They have labels, but no place among the others.
    unseen: tuple[str, ...] = ()
    #: Whether this text came from a column that also held other kinds of value.
    mixed: bool = False
    #: Whether it derives from the rows of the data, rather than from constants and summaries.
    per_row: bool = False

    def __len__(self) -> int:
        return len(self.data)

    @property
    def is_coded(self) -> bool:
        return self.kind in ("character", "factor")

    @property
    def is_number(self) -> bool:
        return self.kind in ("numeric", "integer")

    @property
    def is_time(self) -> bool:
        return self.kind in ("Date", "POSIXct")

    @property
    def is_categorical(self) -> bool:
        """Whether a model takes it as a factor."""
        return self.is_coded or (self.kind == "logical" and self.data.ndim == 1)

    @property
    def width(self) -> int:
        return 1 if self.data.ndim == 1 else int(self.data.shape[1])

    @property
    def numbers(self) -> Array:
        if self.is_coded:
            what = "a factor, for which arithmetic is not meaningful" if self.kind == "factor" else "text"
            example = f", such as {self.levels[0]!r}" if self.levels else ""
            raise LmpyError(f"non-numeric argument: it is {what}{example}")
        return self.data.astype(float, copy=False)

    @property
    def missing(self) -> Array:
        return self.data < 0 if self.is_coded else self.data != self.data

    @property
    def has_long_integers(self) -> bool:
        if self.is_coded or self.data.dtype.kind == "f" or not self.data.size:
            return False
        return self.data.dtype == object or max(int(self.data.max()), -int(self.data.min())) > EXACT_INTEGERS

    @property
    def missing_rows(self) -> Array:
        """Which rows have an NA in any column."""
        return self.missing if self.data.ndim == 1 else np.asarray(self.missing.any(axis=1))

    @property
    def flat(self) -> Value:
        """A matrix as one vector, column after column."""
        return self if self.data.ndim == 1 else self._with(data=self.data.ravel("F"), columns=None)

    def take(self, positions: Array | slice) -> Value:
        """The elements or rows at `positions`, with NA for a negative one."""
        if isinstance(positions, slice) or positions.min(initial=0) == 0:
            return self.with_data(self.data[positions])
        data = self.data.astype(object) if self.has_long_integers else self.data
        blank = np.full((1, *self.data.shape[1:]), -1 if self.is_coded else np.nan)
        return self.with_data(np.concatenate([data, blank])[np.maximum(positions, -1)])

    def with_data(self, data: Array) -> Value:
        """A value of the same type with other elements."""
        return self._with(data=data, names=None)

    def with_per_row(self, per_row: bool) -> Value:
        return self if per_row == self.per_row else self._with(per_row=per_row)

    def _with(self, **changes: Any) -> Value:
        """A quick `dataclasses.replace`. Its time adds up to milliseconds in a model of many variables."""
        changed = object.__new__(Value)
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def with_numbers(self, data: Array, kind: ValueKind = "numeric") -> Value:
        """Plain numbers with this value's column names."""
        return Value(kind, data.astype(float, copy=False), columns=self.columns)

    def as_text(self) -> Value:
        """R's `as.character`. The levels of a former number stand in numeric order."""
        if self.kind == "factor" and NA_LEVEL in self.levels:
            labels = [None if level == NA_LEVEL else level for level in self.levels]
            return coded("character", self.data, labels).with_per_row(self.per_row)
        if self.is_coded:
            return Value("character", self.data, self.levels, per_row=self.per_row)
        codes, distinct = pd.factorize(self.flat.data, sort=True)
        return coded("character", codes, self._labels(distinct)).with_per_row(self.per_row)

    def recoded(self, levels: Sequence[str]) -> Array:
        """Codes into other levels, matched by label; -1 where there is no match."""
        text = self if self.is_coded else self.as_text()
        if text.levels == levels:
            return text.data
        position = {level: i for i, level in enumerate(levels)}
        return np.array([*(position.get(level, -1) for level in text.levels), -1])[text.data]

    def strings(self) -> list[str | None]:
        """Each element as text, with None for NA."""
        text = self.as_text()
        return [text.levels[code] if code >= 0 else None for code in text.data.tolist()]

    def plain(self) -> Value:
        """The value as a model takes it: with a label for the level of NA, and in an array of numbers."""
        if self.kind == "factor" and NA_LEVEL in self.levels:
            label = "NA"
            while label in self.levels:
                label = f"<{label}>"
            return self._with(levels=tuple(label if level == NA_LEVEL else level for level in self.levels))
        return self._with(data=self.numbers) if self.data.dtype.kind == "O" else self

    def to_python(self) -> Any:
        """A copy as numpy or pandas would hold it."""
        if self.kind == "factor":
            levels = pd.Index(self.plain().levels, dtype=object)
            return pd.Categorical.from_codes(self.data.copy(), levels, self.ordered)
        if self.kind == "character":
            return np.array([*self.levels, None], object)[self.data]
        if self.kind == "logical" and self.data.ndim == 1:
            return pd.array(self.data, "Float64").astype("boolean") if self.missing.any() else self.data.astype(bool)
        if self.kind == "integer" and self.has_long_integers:
            return self.data.copy()
        return self._timestamps(self.numbers) if self.is_time else self.numbers.copy()

    def _timestamps(self, data: Array) -> Any:
        microseconds = np.round(data * (SECONDS_A_DAY if self.kind == "Date" else 1) * 1e6)
        if (np.abs(microseconds) >= 2.0**63).any():
            raise LmpyError("a date is out of range: it lies over 290,000 years from 1970")
        try:
            stamps = pd.DatetimeIndex(microseconds.astype("M8[us]"))
            return stamps if self.zone is None else stamps.tz_localize("UTC").tz_convert(zone_named(self.zone))
        except (ValueError, OverflowError) as error:
            raise LmpyError(f"a date is out of range: {error}") from None

    def _labels(self, distinct: Array) -> Iterable[str]:
        if self.kind == "logical":
            return ["TRUE" if each else "FALSE" for each in distinct]
        if self.is_time:
            stamps = np.datetime_as_string(self._timestamps(distinct).tz_localize(None).to_numpy())
            return [each.replace("T", " ").rstrip("0").rstrip(".").removesuffix(" 00:00:00") for each in stamps]
        if self.kind == "integer":
            return [str(int(each)) if each % 1 == 0 else as_character(each) for each in distinct.tolist()]
        return map(as_character, distinct.tolist())

    def single(self, argument: str) -> Value:
        """The value, which must be one element and not NA. `argument` is its name for the error."""
        if self.data.size != 1 or self.missing.item():
            raise LmpyError(f"invalid '{argument}' argument: it must be one value, and not NA")
        return self.flat

    def number(self, argument: str) -> float:
        """An argument that must be one number."""
        if self.data.size == 1 and not self.is_coded and (number := self.data.item()) == number:
            return float(number)
        return float(self.single(argument).numbers.item())

    def whole(self, argument: str, least: int = 0) -> int:
        """An argument that must be one number of at least `least`, without its fraction."""
        number = self.number(argument)
        if not least <= number < np.inf:
            raise LmpyError(f"invalid '{argument}' argument: it must be finite and at least {least}")
        return int(number)

    def flag(self, argument: str) -> bool:
        """An argument that must be TRUE or FALSE."""
        return self is TRUE or (self is not FALSE and self.number(argument) != 0)

    def string(self, argument: str) -> str:
        """An argument that must be one string."""
        return str(self.single(argument).strings()[0])


def numeric(data: Any, kind: ValueKind = "numeric") -> Value:
    """A number, or an array of them, as a value."""
    numbers = np.asarray(data, float)
    return Value(kind, numbers if numbers.ndim else numbers.reshape(1))


def integers(numbers: Sequence[int] | Array, kind: ValueKind = "integer") -> Value:
    """Python's integers as a value that keeps all their digits."""
    data = np.array(numbers, object)
    return Value(kind, data if max(map(abs, numbers), default=0) > EXACT_INTEGERS else data.astype(float))


def logical(data: Any) -> Value:
    """Truth values as a value, which holds them as 1, 0 and NaN."""
    return numeric(data, "logical")


def coded(kind: ValueKind, codes: Array, labels: Iterable[str | None], ordered: bool = False) -> Value:
    """Text or a factor from codes into labels. Equal labels become one level, and None becomes NA."""
    labels = list(labels)
    levels = tuple(label for label in dict.fromkeys(labels) if label is not None)
    if len(levels) < len(labels):
        position: dict[str | None, int] = {level: i for i, level in enumerate(levels)}
        codes = np.array([*(position.get(label, -1) for label in labels), -1])[codes]
    return Value(kind, codes, levels, ordered)


def text(strings: Sequence[str | None]) -> Value:
    """Strings as a value. None is NA."""
    return coded("character", np.arange(len(strings)), strings)


TRUE = logical(1)
FALSE = logical(0)
NA = logical(np.nan)


def factor_codes(value: Value) -> Value:
    """A factor's level numbers, from 1."""
    if value.unseen:
        first = len(value.levels) - len(value.unseen)
        if new := [value.levels[code] for code in np.unique(value.data[value.data >= first])]:
            known = listing(value.levels[:first])
            raise LmpyError(f"factor has new level {listing(new)}, with no place among the fit's levels {known}")
    return Value("integer", np.where(value.missing, np.nan, value.data + 1.0))


def zone_name(zone: datetime.tzinfo) -> str:
    """The name of a zone of the standard library, pytz or dateutil."""
    for attribute in ("key", "zone", "_filename"):
        if name := getattr(zone, attribute, None):
            return str(name).split("zoneinfo/")[-1]
    offset = zone.utcoffset(None)
    if offset is None:
        raise LmpyError(f"the time zone {zone!r} has no name; convert the times, as with .dt.tz_convert('Europe/Oslo')")
    return datetime.timezone(offset).tzname(None).removeprefix("UTC") or "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    """The zone that `zone_name`, or R, calls by this name."""
    if name == "UTC":
        return datetime.UTC
    if fixed := _OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(fixed[2]), minutes=int(fixed[3]), seconds=int(fixed[4] or 0))
        return datetime.timezone(offset if fixed[1] == "+" else -offset)
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        if posix := _POSIX_OFFSET.fullmatch(name):
            offset = datetime.timedelta(hours=int(posix[2]), minutes=int(posix[3] or 0))
            return datetime.timezone(offset if posix[1] == "-" else -offset)
        raise LmpyError(f"unknown time zone {name!r}; give a name such as 'UTC' or 'America/New_York'") from None


def factor_of_levels(levels: Sequence[str]) -> Value:
    """Make a factor that has each of these levels once, in their order."""
    return Value("factor", np.arange(len(levels)), tuple(levels))
