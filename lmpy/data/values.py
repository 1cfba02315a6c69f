"""R's vectors, as formulas compute with them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast
from lmpy.data.zones import zone_named
from lmpy.errors import LmpyError, warn
from lmpy.printing.numbers import as_character

Kind = Literal["numeric", "integer", "logical", "character", "factor", "Date", "POSIXct", "difftime"]
Unit = Literal["secs", "mins", "hours", "days", "weeks"]

SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Value:
    """A vector or matrix. Text and factors are codes into `levels`, with -1 for NA; elsewhere NA is NaN."""

    kind: Kind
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
        return self.data < 0 if self.is_coded else np.isnan(self.data)

    @property
    def missing_rows(self) -> Array:
        """Which rows have an NA in any column."""
        return self.missing if self.data.ndim == 1 else np.asarray(self.missing.any(axis=1))

    @property
    def flat(self) -> Value:
        """A matrix as one vector, column after column."""
        return self if self.data.ndim == 1 else replace(self, data=self.data.ravel("F"), columns=None)

    def take(self, positions: Array | slice) -> Value:
        """The elements or rows at `positions`, with NA for a negative one."""
        if isinstance(positions, slice) or not (positions < 0).any():
            return replace(self, data=self.data[positions])
        blank = np.full((1, *self.data.shape[1:]), -1 if self.is_coded else np.nan)
        return replace(self, data=np.concatenate([self.data, blank])[np.maximum(positions, -1)])

    def with_numbers(self, data: Array, kind: Kind = "numeric") -> Value:
        """Other numbers in the same shape."""
        return Value(kind, data.astype(float, copy=False), columns=self.columns)

    def as_text(self) -> Value:
        """R's `as.character`. The levels of a former number stand in numeric order."""
        if self.is_coded:
            return Value("character", self.data, self.levels, per_row=self.per_row)
        codes, distinct = pd.factorize(self.flat.data, sort=True)
        return replace(coded("character", codes, self._labels(distinct)), per_row=self.per_row)

    def recoded(self, levels: Sequence[str]) -> Array:
        """Codes into other levels, matched by label; -1 where there is no match."""
        text = self if self.is_coded else self.as_text()
        if text.levels == levels:
            return text.data
        position = {level: i for i, level in enumerate(levels)}
        return np.array([*(position.get(level, -1) for level in text.levels), -1])[text.data]

    def strings(self) -> list[str | None]:
        text = self.as_text()
        return [text.levels[code] if code >= 0 else None for code in text.data.tolist()]

    def to_python(self) -> Any:
        """A copy as numpy or pandas would hold it."""
        if self.kind == "factor":
            return pd.Categorical.from_codes(self.data.copy(), pd.Index(self.levels, dtype=object), self.ordered)
        if self.kind == "character":
            return np.array([*self.levels, None], object)[self.data]
        if self.kind == "logical" and self.data.ndim == 1:
            return pd.array(self.data, "Float64").astype("boolean") if self.missing.any() else self.data.astype(bool)
        return self._timestamps(self.data) if self.is_time else self.numbers.copy()

    def _timestamps(self, data: Array) -> Any:
        try:
            stamps = pd.DatetimeIndex(
                np.round(data * (SECONDS_A_DAY if self.kind == "Date" else 1) * 1e6).astype("M8[us]")
            )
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
        if self.data.size != 1 or self.missing.any():
            raise LmpyError(f"invalid '{argument}' argument: it must be one value, and not NA")
        return self.flat

    def number(self, argument: str) -> float:
        return float(self.single(argument).numbers[0])

    def whole(self, argument: str, least: int = 0) -> int:
        number = self.number(argument)
        if not least <= number < np.inf:
            raise LmpyError(f"invalid '{argument}' argument: it must be finite and at least {least}")
        return int(number)

    def flag(self, argument: str) -> bool:
        return self.number(argument) != 0

    def string(self, argument: str) -> str:
        return str(self.single(argument).strings()[0])


def numeric(data: Any, kind: Kind = "numeric") -> Value:
    return Value(kind, np.atleast_1d(np.asarray(data, float)))


def logical(data: Any) -> Value:
    return numeric(data, "logical")


def coded(kind: Kind, codes: Array, labels: Iterable[str | None], ordered: bool = False) -> Value:
    """Text or a factor from codes into labels. Equal labels become one level, and None becomes NA."""
    labels = list(labels)
    levels = tuple(label for label in dict.fromkeys(labels) if label is not None)
    if len(levels) < len(labels):
        position: dict[str | None, int] = {level: i for i, level in enumerate(levels)}
        codes = np.array([*(position.get(label, -1) for label in labels), -1])[codes]
    return Value(kind, codes, levels, ordered)


def text(strings: Sequence[str | None]) -> Value:
    return coded("character", np.arange(len(strings)), strings)


TRUE, FALSE = logical(1), logical(0)


def recycled(*values: Value) -> list[Value]:
    """R's recycling: values that numpy can combine element by element. A matrix among them sets the shape."""
    shapes = {value.data.shape for value in values if value.data.ndim == 2}
    if len(shapes) > 1:
        raise LmpyError("non-conformable arrays")
    sizes = [value.data.size for value in values]
    shape = shapes.pop() if shapes else (max(sizes) if min(sizes) else 0,)
    size = int(np.prod(shape))
    if len(shape) == 2 and size and (max(sizes) > size or not min(sizes)):
        raise LmpyError("non-conformable arrays")
    if size and any(size % each for each in sizes):
        warn("longer object length is not a multiple of shorter object length")

    def stretched(data: Array) -> Array:
        return np.broadcast_to(data, shape) if data.size == 1 else np.resize(data, size).reshape(shape, order="F")

    columns = next((value.columns for value in values if value.columns), None)
    return [
        value if value.data.shape == shape else replace(value, data=stretched(value.data), columns=columns)
        for value in values
    ]


def unified(values: Sequence[Value]) -> list[Value]:
    """The values as one kind, as R's `c` coerces them. A factor among other kinds counts as its codes."""
    kinds = {value.kind for value in values}
    if kinds != {"factor"}:
        values = [factor_codes(value) if value.kind == "factor" else value for value in values]
    if "character" in kinds or kinds == {"factor"}:
        texts = [value.as_text() for value in values]
        levels = tuple(dict.fromkeys(level for each in texts for level in each.levels))
        return [Value("factor" if kinds == {"factor"} else "character", each.recoded(levels), levels) for each in texts]
    kind = values[0].kind if len(kinds) == 1 else "integer" if kinds <= {"integer", "logical", "factor"} else "numeric"
    return [replace(value, kind=kind, data=value.numbers) for value in values]


def factor_codes(value: Value) -> Value:
    """A factor's level numbers, from 1."""
    return Value("integer", np.where(value.missing, np.nan, value.data + 1.0))
