"""A Dask frame as chunks: each partition is summarised where it lies, and the summaries merge in a tree."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from lmpy.arrays import ieee
from lmpy.data.chunks import Chunks
from lmpy.data.scope import Scope, aligned, as_frame
from lmpy.errors import LmpyError
from lmpy.settings import Options, current, options

Piece_co = TypeVar("Piece_co", covariant=True)
T = TypeVar("T")

_MERGED_AT_ONCE = 4
_QUIET_SECONDS = 2


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "map_partitions")


def partitioned(scope: Scope, frame: Any) -> Scope:
    if frame.ndim != 2:
        raise LmpyError("the data must be a Dask DataFrame, not a Series")
    # Assigning a column changes a Dask frame in place, so keep another handle on it.
    return replace(scope, data=as_frame(frame._meta), matrices={}, partitions=Columns(frame.copy(), {}))


def with_column(scope: Scope, name: str, series: Any) -> Scope:
    """The scope with a Dask Series as one more column."""
    columns = scope.partitions
    if not isinstance(columns, Columns) or not is_dask(series):
        raise LmpyError(
            f"{name} and the data must both be Dask collections, or both in memory; or give R code as a string"
        )
    if series.ndim != 1 or series.divisions != columns.frame.divisions:
        raise LmpyError(f"{name} must be a Series that is partitioned like the data; or give R code as a string")
    added = Columns(columns.frame, {**columns.added, name: series.copy()})
    return replace(scope, data=scope.data.assign(**{name: series._meta}), partitions=added)


@dataclass(frozen=True, eq=False)
class Columns:
    """Gives the partitions of some columns, so that Dask reads no others."""

    frame: Any
    added: Mapping[str, Any]

    def __call__(self, labels: list[Any]) -> Chunks[Any]:
        frame = self.frame[[label for label in labels if label not in self.added] or list(self.frame.columns[:1])]
        for name in self.added.keys() & set(labels):
            series = self.added[name]
            frame = frame.map_partitions(_beside, series, name, meta=_beside(frame._meta, series._meta, name))
        return Partitions(frame, ())


def _beside(piece: Any, series: Any, name: str) -> Any:
    return piece.assign(**{name: aligned(series, piece.index, name)})


@dataclass(frozen=True, eq=False)
class Partitions(Chunks[Piece_co]):
    frame: Any
    steps: tuple[Callable[[Any], Any], ...]

    def map(self, function: Callable[[Piece_co], T]) -> Chunks[T]:
        return Partitions(self.frame, (*self.steps, function))

    def reduce(self, summarise: Callable[[Piece_co], T], merge: Callable[[T, T], T]) -> T:
        from dask import delayed

        # One task holds the steps, so that they travel to each worker once.
        steps = delayed(_Steps((*self.steps, summarise), current()), traverse=False, pure=False)
        level = [delayed(_run, pure=False)(steps, piece) for piece in self.frame.to_delayed()]
        merged = delayed(ieee(lambda *summaries: functools.reduce(merge, summaries)), name="merge", pure=False)
        while len(level) > 1:
            level = [merged(*level[i : i + _MERGED_AT_ONCE]) for i in range(0, len(level), _MERGED_AT_ONCE)]
        result: T = _computed(level[0])
        return result

    def collection(self) -> Any:
        steps = _Steps(self.steps, current())
        return self.frame.map_partitions(functools.partial(_run, steps), meta=_run(steps, self.frame._meta))


@dataclass(frozen=True, eq=False)
class _Steps:
    functions: tuple[Callable[[Any], Any], ...]
    #: The caller's options, which other threads and processes do not see.
    options: Options


@ieee
def _run(steps: _Steps, piece: Any) -> Any:
    with options(**asdict(steps.options)):
        for function in steps.functions:
            piece = function(piece)
    return piece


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
        progress(future)
    return future.result()


def _client() -> Any:
    """The cluster that Dask computes on, if there is one."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
