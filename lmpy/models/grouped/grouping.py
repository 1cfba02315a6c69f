"""Split the request for `y ~ x | group` into a request for each group's rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.data.binding import with_array
from lmpy.data.chunks import total
from lmpy.data.scope import Scope
from lmpy.design.frame import Frame, Frames, model_frames
from lmpy.design.spec import names_used
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.learned import Learned
from lmpy.fitting.arguments import CHOSEN_ROWS
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, expand
from lmpy.formula.tree import Chain, Node, Number, String, call, fault_at, names_in

# Groups of a Dask frame that need a fit of their own are fetched this many rows at a time.
_MOST_ROWS_FETCHED = 1_000_000


def split_formula(formula: Formula) -> tuple[Formula, Node]:
    """Split `y ~ x | group` into the model `y ~ x` and the grouping variable."""
    match formula.right:
        case Chain(("|",), (right, group)):
            if isinstance(group, Chain) and group.operators[0] in ("+", "*", "/"):
                raise fault_at(group.place, "lm_list takes one grouping variable; cross several with interaction(a, b)")
            return Formula(formula.response, right), group
    raise fault_at(formula.right.place, "lm_list needs a formula of the form y ~ x | group")


def for_any_group(request: Request, group: Node) -> Request:
    """The request with `.` written out, and with a `subset` that means the same in a group as in all the data."""
    scope = request.scope
    subset = request.selection.subset
    columns = (
        [name for name in scope.labels if name not in names_in(group)] if "." in names_in(request.formula.right) else []
    )
    request = replace(
        request, function="lm", formula=expand(request.formula, columns if request.has_data else None).formula
    )
    if subset is None:
        return request
    if scope.partitions is not None:
        evaluator = Evaluator(scope)
        evaluator.value(subset)
        if evaluator.learned.states:
            raise fault_at(subset.place, "on a Dask frame, lm_list's `subset` must take each row by itself")
        return request
    chosen = model_frames(scope, [], replace(request.selection, weights=None, offset=None)).template.used
    times = np.bincount(np.arange(scope.size) if chosen is None else chosen, minlength=scope.size)
    if times.max(initial=0) > 1:
        raise fault_at(subset.place, "lm_list's `subset` names a row twice; resample the data itself with data.iloc")
    scope, mask = with_array(scope, CHOSEN_ROWS, times > 0)
    return replace(request, scope=scope, selection=replace(request.selection, subset=mask))


def as_factor(group: Node) -> Node:
    return call("base::factor", group)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which rows each group has. Groups are numbered by their place among the levels."""

    #: The request for one group's model, before it is cut to that group's rows.
    request: Request
    group: Node
    levels: tuple[str, ...]
    #: The levels as the data has them: numbers stay numbers.
    keys: pd.Index
    #: How many rows of each group `subset` chooses.
    sizes: Array
    learned: Learned
    #: Each row's group, for data in memory.
    codes: Array
    #: The `subset` as it was given, whose columns a pickle keeps for `update`.
    given_subset: Node | None = None

    @staticmethod
    def of(request: Request, group: Node, frames: Frames) -> Grouping:
        """The groups in `frames`, which must have `as_factor(group)` among their variables."""
        value = frames.template.values[as_factor(group)]
        if not value.per_row or len(value) != request.scope.size:
            raise fault_at(group.place, f"the groups '{column_label(group)}' must have one value for each row")
        sizes = total(frames.pieces, partial(_sizes, as_factor(group), len(value.levels)))
        if not sizes.any():
            raise LmpyError("0 (non-NA) cases: no row has a group")
        kind = Evaluator(request.scope, frames.learned).value(group).kind
        keys = pd.Index(_typed(value.levels, kind), name=column_label(group))
        return Grouping(request, group, value.levels, keys, sizes, frames.learned, value.data)

    @cached_property
    def _names(self) -> list[str]:
        selection = self.request.selection
        nodes = [self.request.formula.node, self.group, selection.subset, selection.weights, selection.offset]
        return names_used(filter(None, nodes))

    @cached_property
    def _members(self) -> list[Array]:
        order = np.argsort(self.codes, kind="stable")
        return np.split(order, np.searchsorted(self.codes[order], np.arange(len(self.levels))))[1:]

    def request_of(self, number: int) -> Request:
        """Return the request for one group's rows, whose printed call shows them as `subset(data, group == level)`."""
        request = self.request
        key = self.keys[number]
        if request.scope.partitions is None:
            scope = request.scope.take(self._members[number], self._names)
        else:
            scope = self._among(np.array([number]))
        if "data" not in request.shown:
            return replace(request, scope=scope)
        level = Number(float(key)) if self.keys.dtype.kind in "iuf" else String(self.levels[number])
        rows = call("subset", request.shown["data"], Chain(("==",), (self.group, level)))
        return replace(request, scope=scope, shown={**request.shown, "data": rows})

    def requests(self, numbers: Array) -> Iterator[tuple[int, Request]]:
        """The requests of many groups. Small groups of a Dask frame are fetched together, not in a pass each."""
        if self.request.scope.partitions is None:
            yield from ((number, self.request_of(number)) for number in numbers.tolist())
            return
        large = self.sizes[numbers] > _MOST_ROWS_FETCHED
        yield from ((number, self.request_of(number)) for number in numbers[large].tolist())
        small = numbers[~large]
        batches = np.cumsum(self.sizes[small]) // _MOST_ROWS_FETCHED
        for batch in np.unique(batches):
            scope = self._among(small[batches == batch]).collected(self._names)
            codes = _codes(self.group, self.learned, scope)
            fetched = replace(self, request=replace(self.request, scope=scope), codes=codes)
            yield from fetched.requests(small[batches == batch])

    def _among(self, numbers: Array) -> Scope:
        return self.request.scope.where(partial(_is_among, self.group, self.learned, numbers), names_used([self.group]))

    @cached_property
    def cut_down(self) -> Request:
        """The request with only the columns that the models use."""
        names = [*self._names, *names_used(filter(None, [self.given_subset]))]
        return replace(self.request, scope=self.request.scope.cut_to(names, self.learned.frames))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"request": self.cut_down}


def _codes(group: Node, learned: Learned, scope: Scope) -> Array:
    return Evaluator(scope, learned).value(as_factor(group)).data


def _is_among(group: Node, learned: Learned, numbers: Array, scope: Scope) -> Array:
    return np.isin(_codes(group, learned, scope), numbers)


def _sizes(factor: Node, count: int, frame: Frame) -> Array:
    codes = frame.values[factor].data if frame.chosen is None else frame.values[factor].data[frame.chosen]
    return np.bincount(codes + 1, minlength=count + 1)[1:]


def _typed(levels: tuple[str, ...], kind: str) -> Any:
    """Turn the levels' labels back into values of the grouping variable's type."""
    if kind == "logical":
        return [level == "TRUE" for level in levels]
    return list(map({"integer": int, "numeric": float}.get(kind, str), levels))
