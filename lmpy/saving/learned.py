"""What a formula learned from the data, as a file holds it: the columns' types, and each call's knots or levels."""

from __future__ import annotations

from typing import Any, Literal, assert_never

from lmpy.arrays import Array
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value
from lmpy.expressions import learned
from lmpy.expressions.learned import State
from lmpy.formula.tree import Node
from lmpy.saving.records import Code, Record, from_plain

_Unit = Literal["secs", "mins", "hours", "days", "weeks"]


class SavedContrast(Record):
    name: str
    base: int
    matrix: Array | None
    row_labels: tuple[str, ...]
    suffixes: tuple[str, ...] | None
    how_many: int | None

    @staticmethod
    def of(contrast: Contrast) -> SavedContrast:
        return SavedContrast(
            name=contrast.name,
            base=contrast.base,
            matrix=contrast.matrix,
            row_labels=contrast.row_labels,
            suffixes=contrast.suffixes,
            how_many=contrast.how_many,
        )

    def restored(self) -> Contrast:
        return Contrast(
            name=self.name,
            base=self.base,
            matrix=self.matrix,
            row_labels=self.row_labels,
            suffixes=self.suffixes,
            how_many=self.how_many,
        )


class SavedValue(Record):
    """One of R's vectors or matrices."""

    kind: Literal["numeric", "integer", "logical", "character", "factor", "Date", "POSIXct", "difftime"]
    data: Array
    levels: tuple[str, ...]
    ordered: bool
    contrast: SavedContrast | None
    columns: tuple[str, ...] | None
    names: tuple[str, ...] | None
    zone: str | None
    unit: _Unit | None
    unseen: tuple[str, ...]
    mixed: bool
    per_row: bool

    @staticmethod
    def of(value: Value) -> SavedValue:
        return SavedValue(
            kind=value.kind,
            data=value.data,
            levels=value.levels,
            ordered=value.ordered,
            contrast=None if value.contrast is None else SavedContrast.of(value.contrast),
            columns=value.columns,
            names=value.names,
            zone=value.zone,
            unit=value.unit,
            unseen=value.unseen,
            mixed=value.mixed,
            per_row=value.per_row,
        )

    def restored(self) -> Value:
        return Value(
            kind=self.kind,
            data=self.data,
            levels=self.levels,
            ordered=self.ordered,
            contrast=None if self.contrast is None else self.contrast.restored(),
            columns=self.columns,
            names=self.names,
            zone=self.zone,
            unit=self.unit,
            unseen=self.unseen,
            mixed=self.mixed,
            per_row=self.per_row,
        )


class _Knots(Record):
    inner: Array
    boundary: Array

    def restored(self) -> State:
        return learned.Knots(self.inner, self.boundary)


class _Scaling(Record):
    centres: Array
    spreads: Array

    def restored(self) -> State:
        return learned.Scaling(self.centres, self.spreads)


class _Recurrence(Record):
    centres: Array
    shifts: Array
    norms: Array

    def restored(self) -> State:
        return learned.Recurrence(self.centres, self.shifts, self.norms)


class _Levels(Record):
    levels: tuple[tuple[str, ...], ...]

    def restored(self) -> State:
        return learned.Levels(self.levels)


class _Breaks(Record):
    edges: Array

    def restored(self) -> State:
        return learned.Breaks(self.edges)


class _SummaryValue(Record):
    value: SavedValue | None

    def restored(self) -> State:
        return learned.SummaryValue(None if self.value is None else self.value.restored())


class _GroupValues(Record):
    labels: tuple[tuple[str, ...], ...]
    values: SavedValue

    def restored(self) -> State:
        return learned.GroupValues(self.labels, self.values.restored())


class _TimeUnit(Record):
    unit: _Unit

    def restored(self) -> State:
        return learned.TimeUnit(self.unit)


class _TimeFormat(Record):
    format: str

    def restored(self) -> State:
        return learned.TimeFormat(self.format)


class _ColumnNames(Record):
    names: tuple[str, ...]

    def restored(self) -> State:
        return learned.ColumnNames(self.names)


#: Each kind of state, under its name in a file.
STATE_RECORDS: dict[str, type[Any]] = {
    "Knots": _Knots,
    "Scaling": _Scaling,
    "Recurrence": _Recurrence,
    "Levels": _Levels,
    "Breaks": _Breaks,
    "SummaryValue": _SummaryValue,
    "GroupValues": _GroupValues,
    "TimeUnit": _TimeUnit,
    "TimeFormat": _TimeFormat,
    "ColumnNames": _ColumnNames,
}
_STATE_NAMES = {record: name for name, record in STATE_RECORDS.items()}


class SavedState(Record):
    """What one call in the formula learned."""

    call: Code
    kind: str
    #: The record that `kind` names.
    state: Any

    @staticmethod
    def of(call: Node, state: State) -> SavedState:
        record = _record_of(state)
        return SavedState(Code(call), _STATE_NAMES[type(record)], record)

    def restored(self) -> State:
        if self.kind not in STATE_RECORDS:
            raise ValueError(f"this lmpy knows no state of the kind {self.kind!r}")
        state: State = from_plain(self.state, STATE_RECORDS[self.kind]).restored()
        return state


def _record_of(state: State) -> Record:
    match state:
        case learned.Knots():
            return _Knots(state.inner, state.boundary)
        case learned.Scaling():
            return _Scaling(state.centres, state.spreads)
        case learned.Recurrence():
            return _Recurrence(state.centres, state.shifts, state.norms)
        case learned.Levels():
            return _Levels(state.levels)
        case learned.Breaks():
            return _Breaks(state.edges)
        case learned.SummaryValue():
            return _SummaryValue(None if state.value is None else SavedValue.of(state.value))
        case learned.GroupValues():
            return _GroupValues(state.labels, SavedValue.of(state.values))
        case learned.TimeUnit():
            return _TimeUnit(state.unit)
        case learned.TimeFormat():
            return _TimeFormat(state.format)
        case learned.ColumnNames():
            return _ColumnNames(state.names)
    assert_never(state)
