"""A Dask frame as chunks: each partition is summarised where it lies, and the summaries merge in a tree."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import pandas as pd

from lmpy.arrays import ieee
from lmpy.data.chunks import Chunks
from lmpy.data.containers import aligned, as_table
from lmpy.data.dask.fingerprints import Fingerprint, added_prints, fingerprint, require_same
from lmpy.data.dask.text_columns import refuse_doubtful_text, refuse_false_text, values_before_text
from lmpy.data.scope import Scope, is_reserved
from lmpy.errors import LmpyError
from lmpy.settings import Options, current, options

Piece_co = TypeVar("Piece_co", covariant=True)
T = TypeVar("T")

_MERGED_AT_ONCE = 4
_QUIET_SECONDS = 2


def is_dask(value: object) -> bool:
    """Whether it is a Dask frame or Series. This does not import Dask."""
    return hasattr(type(value), "map_partitions") and hasattr(value, "__dask_graph__")


def partitioned(scope: Scope, frame: Any) -> Scope:
    """The scope with a Dask frame as its data."""
    if frame.ndim != 2:
        raise LmpyError("the data must be a Dask DataFrame, not a Series")
    from dask.dataframe.utils import strip_unknown_categories

    # Dask's placeholder for categories that it has not seen yet is no level.
    header = as_table(strip_unknown_categories(frame._meta))
    # Assigning a column changes a Dask frame in place, so keep another handle on it.
    return Scope(header, scope.env, scope.data_name, partitions=Columns(frame.copy(), {}))


def with_column(scope: Scope, name: str, series: Any) -> Scope:
    """The scope with a Dask Series as one more column."""
    columns = scope.partitions
    if not isinstance(columns, Columns) or not is_dask(series):
        raise LmpyError(
            f"{name} and the data must both be Dask collections, or both in memory; or give R code as a string"
        )
    if series.ndim != 1 or series.divisions != columns.frame.divisions:
        raise LmpyError(f"{name} must be a Series that is partitioned like the data; or give R code as a string")
    added = replace(columns, added={**columns.added, name: series.copy()})
    return replace(scope, table=as_table(scope.data.assign(**{name: series._meta})), partitions=added)


@dataclass(frozen=True, eq=False)
class Columns:
    """Gives the partitions of some columns, so that Dask reads no others."""

    frame: Any
    added: Mapping[str, Any]
    #: What the passes so far have found the frame's own columns to hold.
    seen: Fingerprint = field(default_factory=dict)
    #: What is done to each partition first, and the columns that it needs.
    filters: tuple[Callable[[Any], Any], ...] = ()
    filter_labels: tuple[Any, ...] = ()

    def __call__(self, labels: list[Any]) -> Chunks[Any]:
        labels = [*labels, *self.filter_labels]
        frame = self._selected(labels)
        if text := [label for label, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype)]:
            refuse_false_text(frame, text, self._values_before_text)
        for name in self.added.keys() & set(labels):
            series = self.added[name]
            frame = frame.map_partitions(_beside, series, name, meta=_beside(frame._meta, series._meta, name))
        return Partitions(frame, self.filters, self.seen)

    def check_text(self, label: Any) -> None:
        if label in self.frame.columns and isinstance(self.frame[label].dtype, pd.StringDtype):
            refuse_doubtful_text(self.frame, label)

    def cut_to(self, labels: list[Any]) -> Columns:
        labels = [*labels, *self.filter_labels]
        added = {name: _detached(series) for name, series in self.added.items() if name in labels}
        return replace(self, frame=_detached(self._selected(labels)), added=added)

    def filtered(self, labels: list[Any], keep: Callable[[Any], Any]) -> Columns:
        return replace(self, filters=(*self.filters, keep), filter_labels=(*self.filter_labels, *labels))

    def _selected(self, labels: list[Any]) -> Any:
        # In the frame's own order, without which Dask fails after `categorize`.
        columns = self.frame.columns
        return self.frame[list(columns[columns.isin(labels)]) or list(columns[:1])]

    @functools.cached_property
    def _values_before_text(self) -> dict[Any, Any]:
        return values_before_text(self.frame)


def _detached(frame: Any) -> Any:
    """The same frame as bare tasks. Its expression holds the whole of a pandas source, unused columns too."""
    from dask.dataframe import from_delayed

    parts = frame.to_delayed()
    divisions = frame.divisions if frame.known_divisions and len(parts) == frame.npartitions else None
    return from_delayed(parts, meta=frame._meta, divisions=divisions, verify_meta=False)


def _beside(piece: Any, series: Any, name: str) -> Any:
    return piece.assign(**{name: aligned(series, piece.index, name)})


@dataclass(frozen=True, eq=False)
class Partitions(Chunks[Piece_co]):
    """The partitions of a Dask frame, with the functions that are to be applied to each in turn."""

    frame: Any
    steps: tuple[Callable[[Any], Any], ...]
    seen: Fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, (_detached(self.frame), self.steps, self.seen)

    def map(self, function: Callable[[Piece_co], T]) -> Chunks[T]:
        return Partitions(self.frame, (*self.steps, function), self.seen)

    def reduce(self, summarise: Callable[[Piece_co], T], merge: Callable[[T, T], T]) -> T:
        from dask import delayed

        # One task holds the steps, so that they travel to each worker once.
        steps = delayed(_Steps((*self.steps, summarise), current()), traverse=False, pure=False)
        level = [delayed(_summarised, pure=False)(steps, piece) for piece in self.frame.to_delayed()]
        merged = delayed(functools.partial(_merged, merge), name="merge", pure=False)
        while len(level) > 1:
            level = [merged(*level[i : i + _MERGED_AT_ONCE]) for i in range(0, len(level), _MERGED_AT_ONCE)]
        found, result = _computed(level[0])
        require_same(self.seen, found)
        return result

    def collection(self) -> Any:
        steps = _Steps(self.steps, current())
        return self.frame.map_partitions(functools.partial(_run, steps), meta=_run(steps, self.frame._meta))


@dataclass(frozen=True, eq=False)
class _Steps:
    """The functions that a worker applies to a partition."""

    functions: tuple[Callable[[Any], Any], ...]
    #: The caller's options, which other threads and processes do not see.
    options: Options


@ieee
def _run(steps: _Steps, piece: Any) -> Any:
    with options(**asdict(steps.options)):
        for function in steps.functions:
            piece = function(piece)
    return piece


def _summarised(steps: _Steps, piece: Any) -> tuple[Fingerprint, Any]:
    # An array given as an argument may be another one next time.
    own = [label for label in piece.columns if not is_reserved(label)]
    return fingerprint(piece, own), _run(steps, piece)


@ieee
def _merged(merge: Callable[[T, T], T], *parts: tuple[Fingerprint, T]) -> tuple[Fingerprint, T]:
    prints, summaries = zip(*parts, strict=True)
    return functools.reduce(added_prints, prints), functools.reduce(merge, summaries)


def _computed(task: Any) -> Any:
    """Compute, with Dask's progress bar if it takes long and someone is watching."""
    if not (sys.stdout.isatty() or "ipykernel" in sys.modules):
        return task.compute()
    client = _client()
    if client is None:
        from dask.diagnostics import ProgressBar

        with ProgressBar(minimum=_QUIET_SECONDS):
            return task.compute()
    from distributed import progress, wait

    future = client.compute(task)
    try:
        wait(future, timeout=_QUIET_SECONDS)
    except TimeoutError:
        # Dask's bar for notebooks is a widget; the one in text needs nothing.
        progress(future, notebook=None if importlib.util.find_spec("ipywidgets") else False)
    return future.result()


def _client() -> Any:
    """The cluster that Dask computes on, if there is one."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
