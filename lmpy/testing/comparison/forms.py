"""Lay a result out in the form that R's text has: its own print, a vector, a list, a frame, a tibble or a kable."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError
from lmpy.formula.deparse import quoted_name
from lmpy.printing.frames import data_frame_table
from lmpy.printing.numbers import Printed
from lmpy.printing.parts import Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import position_labels
from lmpy.reports.objects import object_parts
from lmpy.testing.comparison.matching import Comparison
from lmpy.testing.comparison.noise import with_known_noise
from lmpy.testing.comparison.numbers import Precision
from lmpy.testing.r_output.pasted import number_value, output_lines
from lmpy.testing.r_output.tables import is_kable, is_tibble, kable_lines, read_tibble

_LONE_NUMBER = re.compile(r"(?<![\w.)])(-?[0-9]++\.?[0-9]*+(?:e[-+][0-9]++)?)(?![\w.(])")
#: R's `logLik` also shows a count of parameters, which a bare number does not have.
_LOG_LIK = re.compile(r"'log Lik\.' (\S+) \(df=[0-9.]+\)")
_INTERVAL = ("fit", "lwr", "upr")

Layout = Callable[[], list[Part]]


@dataclass(frozen=True)
class Form:
    """One way to lay a result out, with the lines of R's that it is to be compared with."""

    #: Lays the result out under the options in force.
    layout: Layout
    #: R's lines, without the rules and headings that a tibble or a kable adds.
    lines: list[str]
    precision: Precision = field(default_factory=Precision)
    #: Whether long labels may end in an ellipsis.
    shortens: bool = False
    #: Whether the numbers have as many digits as `options(digits)` asks for.
    follows_digits: bool = True
    #: What differs even before the cells are compared.
    fault: str | None = None

    def compare(self) -> Comparison:
        comparison = Comparison(self.layout(), self.lines, self.precision, self.shortens)
        comparison.mismatch = self.fault or comparison.mismatch
        return comparison


def form_of(result: Any, lines: list[str]) -> Form:
    """The first form of the result that has R's labels and rows. If none has, the most usual one."""
    forms = _forms(result, lines)
    first = next(forms)
    second = next(forms, None)
    if second is None:
        return first
    return next((each for each in itertools.chain([first, second], forms) if each.compare().mismatch is None), first)


def _forms(result: Any, lines: list[str]) -> Iterator[Form]:
    if isinstance(result, str):
        is_lone = len(_LONE_NUMBER.findall(result)) == 1
        yield Form(lambda: list(map(_printed_line, output_lines(result))), lines, follows_digits=not is_lone)
    elif is_tibble(lines):
        yield from map(partial(_tibble, lines), _frames(result, ("tidy", "to_frame")))
    elif is_kable(lines):
        for frame in _frames(result, ("to_frame", "tidy")):
            for layout in _frame_layouts(frame):
                yield Form(layout, kable_lines(lines, frame), Precision(decimals=0), follows_digits=False)
    elif isinstance(result, Result):
        search = getattr(result, "_search", None) if lines[0].startswith("Start:") else None
        yield Form(lambda: with_known_noise(result, [*(search._layout() if search else ()), *result._layout()]), lines)
    elif lines[0].startswith("$") and isinstance(result, Mapping | pd.DataFrame):
        yield _list(result if isinstance(result, Mapping) else _prediction(result, "$df" in lines), lines)
    elif isinstance(result, pd.DataFrame):
        for layout in _frame_layouts(_with_rownames(result, lines[0])):
            yield Form(partial(_with_constant, layout, result, lines), lines)
    else:
        yield from _vectors(result, lines)


def _frames(result: Any, methods: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The frames that R's table may stand for: those that the result's `methods` give, or the result itself."""
    if isinstance(result, Result):
        makers = [getattr(result, name) for name in methods if hasattr(type(result), name)]
        if not makers:
            raise LmpyError(f"R's text is a table, and a {type(result).__name__} is none; pass one of its frames")
        for make in makers:
            yield from _frames(make(), ())
    elif isinstance(result, pd.DataFrame):
        yield result
    elif isinstance(result, pd.Series):
        yield result.to_frame("x")
    else:
        _plain_parts(result)
        yield pd.DataFrame([result]) if isinstance(result, Mapping) else pd.DataFrame({"x": np.ravel(result)})


def _plain_parts(value: Any, from_one: bool = True) -> list[Part]:
    try:
        return with_known_noise(value, object_parts(value, from_one))
    except LmpyError:
        kinds = "a result that prints, a number, an array, a Series or a frame"
        raise LmpyError(f"assert_matches_r takes {kinds}, not a {type(value).__name__}") from None


def _frame_layouts(frame: pd.DataFrame) -> Iterator[Layout]:
    yield partial(_plain_parts, frame)
    # Whole-number labels are what is left of a default index, which R counts from 1, unless they were set by hand.
    if frame.index.dtype.kind in "iu":
        yield partial(_plain_parts, frame, False)
        for rows in (None, position_labels(len(frame), "{}"), position_labels(len(frame), "[{},]")):
            yield partial(_table, frame, rows)
        yield partial(_plain_parts, frame.to_numpy())
    elif isinstance(frame.index, pd.MultiIndex) or frame.index.name is not None:
        yield from _frame_layouts(frame.reset_index(allow_duplicates=True))
        if frame.index.nlevels > 1 and frame.index.unique(0).size == 1:
            yield partial(_plain_parts, frame.droplevel(0))


def _table(frame: pd.DataFrame, rows: Sequence[str] | None) -> list[Part]:
    return with_known_noise(frame, [data_frame_table(frame, rows)])


def _with_rownames(frame: pd.DataFrame, header: str) -> pd.DataFrame:
    """broom's `augment` moves the row names into a column."""
    if header.startswith(".rown") and ".rownames" not in frame and frame.index.nlevels == 1:
        numbered = frame.index.dtype.kind in "iu"
        return frame.set_axis((frame.index + 1 if numbered else frame.index).astype(str)).reset_index(names=".rownames")
    return frame


def _with_constant(layout: Layout, frame: pd.DataFrame, lines: list[str]) -> list[Part]:
    heading = 'attr(,"constant")'
    has_constant = "constant" in frame.attrs and heading in lines
    return [*layout(), *([Line(heading), *object_parts(frame.attrs["constant"])] if has_constant else [])]


def _tibble(lines: list[str], frame: pd.DataFrame) -> Form:
    tibble = read_tibble(lines)
    frame = _with_rownames(frame, "".join(tibble.lines[:1]))
    if frame.shape[1] < tibble.width and frame.index.dtype.kind not in "iu" and frame.index.names[0] is not None:
        frame = frame.reset_index(allow_duplicates=True)
    shown = frame.iloc[: tibble.shown_rows, : tibble.shown_columns]

    def layout() -> list[Part]:
        (table,) = _table(frame, position_labels(len(frame), "{}"))
        assert isinstance(table, Table)
        columns = [replace(column, cells=column.cells[: len(shown)]) for column in table.columns[: shown.shape[1]]]
        return [replace(table, rows=table.rows[: len(shown)], columns=columns)]

    return Form(layout, tibble.lines, Precision(2), shortens=True, follows_digits=False, fault=tibble.fault(frame))


def _vectors(value: Any, lines: list[str]) -> Iterator[Form]:
    if isinstance(value, Mapping) and all(map(pd.api.types.is_scalar, value.values())):
        value = pd.Series(value)
    if value is None or isinstance(value, set | frozenset):
        raise LmpyError(f"assert_matches_r takes a result that prints, or numbers, not {type(value).__name__}")
    (part, *_) = _plain_parts(value)
    if not isinstance(part, Vector):
        yield Form(partial(_plain_parts, value), lines)
        return
    if len(lines) == 1 and (log_lik := _LOG_LIK.fullmatch(lines[0])):
        lines = [f"[1] {log_lik[1]}"]
    is_lone = len(part.cells) == 1
    form = partial(Form, precision=Precision(2 if is_lone else 0), follows_digits=not is_lone)
    if lines[0].startswith("[1]"):
        yield form(partial(_unnamed, value), lines)
    elif part.names is None and is_lone:
        # R's number often keeps a name, as that of `coef(fit)["wt"]` does; `cat` prints it bare.
        yield form(partial(_unnamed, value), [f"[1] {lines[-1]}"] if len(lines) <= 2 else lines)
    else:
        yield form(partial(_plain_parts, value), lines)
        yield form(partial(_plain_parts, value, False), lines)
        if isinstance(value, pd.Series) and len(header := lines[0].split()) == 1:
            yield from _forms(value.to_frame(header[0] if value.name is None else value.name), lines)


def _unnamed(value: Any) -> list[Part]:
    return [replace(part, names=None) if isinstance(part, Vector) else part for part in _plain_parts(value)]


def _prediction(frame: pd.DataFrame, has_df: bool) -> dict[str, Any]:
    """The list that R's `predict(se.fit = TRUE)` gives. That of a glm has no `df`."""
    if "se.fit" not in frame or "residual.scale" not in frame.attrs:
        return {str(name): column for name, column in frame.items()}
    has_interval = all(name in frame for name in _INTERVAL)
    if frame.columns.nlevels > 1:
        entries = {name: frame[name] for name in ("fit", "se.fit", "lwr", "upr") if name in frame}
    else:
        entries = {"fit": frame[list(_INTERVAL)] if has_interval else frame["fit"], "se.fit": frame["se.fit"]}
    return entries | {name: frame.attrs[name] for name in ("df", "residual.scale") if has_df or name != "df"}


def _list(entries: Mapping[Any, Any], lines: list[str]) -> Form:
    """The form of one of R's lists, in which each entry has a form of its own."""
    headings = [f"${quoted_name(str(name))}" for name in entries]
    found = [i for i, line in enumerate(lines) if line.startswith("$")]
    if (theirs := [lines[i] for i in found]) != headings:
        return Form(list, [], fault=f"R has the entries {' '.join(theirs[:20])} where lmpy has {' '.join(headings)}")
    sections = [lines[start + 1 : end] or [""] for start, end in itertools.pairwise([*found, len(lines)])]
    forms = list(map(form_of, entries.values(), sections))
    named = list(zip(headings, forms, strict=True))
    return Form(
        lambda: [part for heading, form in named for part in (Line(heading), *form.layout())],
        [line for heading, form in named for line in (heading, *form.lines) if line],
        shortens=any(form.shortens for form in forms),
        follows_digits=all(form.follows_digits for form in forms),
        fault=next(filter(None, (form.fault for form in forms)), None),
    )


def _printed_line(line: str) -> Line:
    """A line of a result that was given as text, so that its numbers are known only as they were printed."""
    pieces = _LONE_NUMBER.split(line)
    return Line(*(Printed(piece, number_value(piece)) if i % 2 else piece for i, piece in enumerate(pieces)))
