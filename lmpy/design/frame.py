"""The model frame: every variable evaluated on all rows, which rows the model uses, and its response and offset."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from lmpy.arrays import Array, as_rows, ieee
from lmpy.data.chunks import Chunks, InMemory
from lmpy.data.labels import is_number
from lmpy.data.row_labels import row_names
from lmpy.data.scope import Scope
from lmpy.data.values import Value
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.indexing import passed_on, positions
from lmpy.expressions.learned import Learned
from lmpy.formula.deparse import column_label, deparse
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Call, Name, Node, column_names, fault_at
from lmpy.printing.frames import row_reference

NA_ACTIONS = ("omit", "exclude", "fail")


@dataclass(frozen=True)
class Selection:
    """The arguments that choose and weigh rows."""

    subset: Node | None = None
    weights: Node | None = None
    offset: Node | None = None
    na_action: str = "omit"


@dataclass(frozen=True, eq=False)
class Frame:
    """The model frame of data in memory, or of one partition of a Dask frame."""

    #: Each variable on all rows, so that choosing rows copies nothing.
    values: dict[Node, Value]
    selection: Selection
    all_labels: pd.Index
    #: The positions of the rows that `subset` chose. None means all.
    chosen: Array | None
    #: The positions of the chosen rows that have no NA. None means all.
    used: Array | None
    #: Which of the chosen rows are used. None means all.
    complete: Array | None
    missing_count: int

    def __len__(self) -> int:
        return len(self.all_labels) if self.used is None else len(self.used)

    def __getitem__(self, variable: Node) -> Value:
        """A variable on the rows in use."""
        value = self.values[variable]
        return value if self.used is None else value.take(self.used)

    @cached_property
    def index(self) -> pd.Index:
        return self.all_labels if self.used is None else self.all_labels[self.used]

    @property
    def chosen_index(self) -> pd.Index:
        return self.all_labels if self.chosen is None else self.all_labels[self.chosen]

    @cached_property
    def weights(self) -> Array | None:
        return None if self.selection.weights is None else self[self.selection.weights].flat.numbers

    def on_all_rows(self, values: Array) -> Array:
        """Expand values for the rows in use to all rows of the data, with NaN for the others."""
        if self.used is None:
            return values
        full = np.full((len(self.all_labels), *values.shape[1:]), np.nan)
        full[self.used] = values
        return full

    def row_label(self, row: int) -> str:
        """The label of a row in use, for a message."""
        return row_reference(self.index[row : row + 1].tolist()[0])


@dataclass(frozen=True)
class Frames:
    """The model frames of all the data."""

    #: One frame for data in memory, or one for each partition.
    pieces: Chunks[Frame]
    #: A frame that shows each variable's type; for partitioned data it has no rows.
    template: Frame
    #: What functions such as `poly` and `scale` learned from the data, and must reuse on other rows.
    learned: Learned


def model_frames(scope: Scope, variables: Iterable[Node], selection: Selection) -> Frames:
    evaluator = Evaluator(scope)
    variables = tuple(variables)
    return frames_like(build_frame(evaluator, variables, selection), evaluator, variables)


def frames_like(template: Frame, evaluator: Evaluator, variables: tuple[Node, ...]) -> Frames:
    """Return the frames of all the data, given the `template` that this evaluator has built."""
    scope = evaluator.scope
    learned = evaluator.learned
    selection = template.selection
    if scope.partitions is None:
        return Frames(InMemory(template), template, learned)
    nodes = [*template.values, *filter(None, [selection.subset])]
    names = [name for node in nodes for name in column_names(node)]
    return Frames(scope.pieces(names).map(partial(_partition_frame, learned, variables, selection)), template, learned)


def _partition_frame(learned: Learned, variables: Iterable[Node], selection: Selection, scope: Scope) -> Frame:
    return build_frame(Evaluator(scope, learned), variables, selection)


@ieee
def build_frame(evaluator: Evaluator, variables: Iterable[Node], selection: Selection) -> Frame:
    return frame_of(
        evaluator, {node: evaluator.value(node) for node in load_variables(evaluator, variables, selection)}, selection
    )


def load_variables(evaluator: Evaluator, variables: Iterable[Node], selection: Selection) -> list[Node]:
    """List the frame's variables, and load their columns together, so that a lazy frame runs its query only once."""
    nodes = [*variables, *filter(None, [selection.weights, selection.offset])]
    evaluator.scope.load(name for node in filter(None, [*nodes, selection.subset]) for name in column_names(node))
    return nodes


def frame_of(evaluator: Evaluator, values: dict[Node, Value], selection: Selection) -> Frame:
    """Make a frame of evaluated variables, by applying `subset` and `na_action`."""
    scope = evaluator.scope
    if evaluator.repeats or scope.partitions is not None:
        _require_rows(values, "newdata" if evaluator.repeats else "the Dask frame")
    size = scope.size if evaluator.repeats or not values else len(next(iter(values.values())))
    for node, value in values.items():
        if len(value) != size:
            name = "(weights)" if node is selection.weights else "(offset)" if node is selection.offset else ""
            message = f"variable lengths differ (found for '{name or column_label(node)}'): {len(value)}, not {size}"
            raise fault_at(node.place, message)
    labels = scope.index if size == scope.size else pd.RangeIndex(size)
    chosen, subset_is_na, nonexistent = _chosen_rows(evaluator, selection.subset, labels)
    incomplete = subset_is_na
    for node, value in values.items():
        missing = _missing_rows(value, chosen)
        if missing is not None:
            if selection.na_action == "fail":
                row = labels[np.flatnonzero(missing)[:1] if chosen is None else chosen[missing][:1]].tolist()[0]
                raise LmpyError(f"missing values in object: '{column_label(node)}' is NA in row {row_reference(row)}")
            incomplete = missing if incomplete is None else incomplete | missing
    if selection.na_action == "fail" and (incomplete is not None or nonexistent):
        raise LmpyError("missing values in object: `subset` is NA, or names a row that the data does not have")
    if incomplete is None:
        return Frame(values, selection, labels, chosen, chosen, None, nonexistent)
    used = np.flatnonzero(~incomplete) if chosen is None else chosen[~incomplete]
    return Frame(values, selection, labels, chosen, used, ~incomplete, int(incomplete.sum()) + nonexistent)


def _require_rows(values: dict[Node, Value], source: str) -> None:
    """Refuse a variable that does not come from the data's columns, and so cannot follow its rows."""
    for node, value in values.items():
        if not value.per_row:
            message = f"'{column_label(node)}' must be computed from the columns of {source}"
            raise fault_at(node.place, f"{message}. Make it a column of the data, and fit again")


def _chosen_rows(evaluator: Evaluator, subset: Node | None, labels: pd.Index) -> tuple[Array | None, Array | None, int]:
    """The rows that `subset` chooses, which of them it leaves NA, and how many it names that do not exist."""
    if subset is None:
        return None, None, 0
    if evaluator.value(subset).width > 1:
        raise fault_at(subset.place, "`subset` must be a vector, not a matrix; join conditions with & or |")
    value = evaluator.value(subset).flat
    if evaluator.scope.partitions is not None and not (value.per_row and value.kind == "logical"):
        raise fault_at(subset.place, "on a Dask frame, `subset` must be a condition on its columns")
    if value.kind == "logical" and len(value) == len(labels):
        chosen = np.flatnonzero(value.data != 0)
        return chosen, _missing_rows(value, chosen), 0
    if value.kind not in ("logical", "character"):
        _check_positions(evaluator, subset, value, len(labels))
    found = positions(value, len(labels), lambda: row_names(labels))
    return found[found >= 0], None, int((found < 0).sum())


def _check_positions(evaluator: Evaluator, subset: Node, value: Value, size: int) -> None:
    """Refuse numbers that R would read as row numbers from 1, and that were probably meant otherwise."""
    code = deparse(subset)
    scope = evaluator.scope
    from_python = [name for name in passed_on(subset) if name in scope.env or scope.column_name(name) is not None]
    if value.kind == "factor":
        raise fault_at(subset.place, f"`subset` is a factor, whose codes R reads as row numbers; write {code} == '...'")
    if len(value) == size > 1 and np.isin(value.numbers[~value.missing], (0, 1)).all():
        advice = f"write {code if isinstance(subset, Name | Call) else f'({code})'} == 1"
        raise fault_at(subset.place, f"`subset` holds 0 and 1, which R reads as row numbers; {advice}")
    if from_python:
        name = from_python[0]
        raise fault_at(
            subset.place,
            f"`subset` takes row numbers from '{name}', and Python counts from 0 where R counts from 1. Choose the "
            f"rows in Python, as with data.loc[{name}], data.iloc[{name}] or data.drop({name}), or pass a mask. "
            f"For positions from 0, ({name} + 1) gives R's",
        )


def _missing_rows(value: Value, chosen: Array | None) -> Array | None:
    """Which of the chosen rows are NA, or None if none is."""
    smallest = np.minimum.reduce(value.data, axis=None, initial=0)  # It is NaN if any value is. A mask is slower.
    if not (smallest < 0 if value.is_coded else smallest != smallest):
        return None
    missing = value.missing_rows if chosen is None else value.missing_rows[chosen]
    return missing if missing.any() else None


def total_offset(terms: Terms, frame: Frame) -> Array | None:
    """Return the sum of the formula's offsets and the `offset` argument, or None if there is none."""
    offsets = [frame[node].flat.numbers for node in filter(None, [*terms.offsets, frame.selection.offset])]
    return sum(offsets[1:], offsets[0]) if offsets else None


def response_matrix(terms: Terms, frame: Frame) -> Array:
    """Return the responses less the offset, with a row of the array for each response."""
    if terms.formula.response is None or terms.formula.response not in frame.values:
        return np.empty((0, len(frame)))
    responses = as_rows(frame[terms.formula.response].numbers)
    offset = total_offset(terms, frame)
    return responses if offset is None else responses - offset


def check_types(terms: Terms, frame: Frame) -> None:
    """Refuse a response, weights or offset of a type that cannot serve."""
    response = terms.formula.response
    if response is not None and (value := frame.values[response]).is_coded:
        odd = next((level for level in value.levels if not is_number(level)), None)
        found = f", with values such as {odd!r}" if odd is not None else ""
        kind = "a factor" if value.kind == "factor" else "text"
        raise LmpyError(f"the response '{column_label(response)}' is {kind}{found}; a linear model needs numbers")
    if response is not None and frame.values[response].width == 0:
        raise LmpyError(f"the response '{column_label(response)}' has no columns")
    offsets = [("offset", node) for node in (*terms.offsets, frame.selection.offset)]
    for argument, node in [("weights", frame.selection.weights), *offsets]:
        if node is not None and (frame.values[node].is_coded or frame.values[node].width != 1):
            raise LmpyError(f"'{argument}' must be a numeric vector, and '{column_label(node)}' is not")
