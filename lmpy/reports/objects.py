"""Plain numbers, arrays and pandas objects, as R prints a vector, a matrix or a data frame."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.containers import as_frame
from lmpy.errors import LmpyError
from lmpy.printing.frames import (
    data_frame_table,
    format_column,
    is_number_column,
    label_text,
    span_unit,
    typed,
)
from lmpy.printing.numbers import count
from lmpy.printing.parts import BLANK, Column, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.tables import position_labels
from lmpy.printing.text import display_width, escaped, padded, render_text
from lmpy.settings import current, options

#: R's `max.print`.
_MOST_CELLS = 99_999
_EMPTY_TYPES = {"b": "logical", "i": "integer", "u": "integer", "f": "numeric", "c": "complex"}


def rprint(x: object, *, digits: int | None = None) -> None:
    """Print `x` as R would, with `digits` significant digits (by default, those of `options`).

    A number or list prints as a vector, a Series or dict as a named vector, an array as a matrix, and a frame as a
    data frame. NaN prints as NA. Whole numbers in an index without a name are taken for pandas' row numbers, and are
    counted from 1.

    >>> fit = lm("mpg ~ wt + disp", dataset("mtcars"))
    >>> rprint(fit.aic())
    [1] 164.1678
    >>> rprint(fit.confint(), digits=4)
                   2.5 %    97.5 %
    (Intercept) 30.53357 39.387534
    wt          -5.73173 -0.969916
    disp        -0.03652  0.001072
    """
    with contextlib.nullcontext() if digits is None else options(digits=digits):
        print(x if isinstance(x, Result) else render_text(object_parts(x, valued=False)))


def object_parts(x: Any, from_one: bool = True, valued: bool = True) -> list[Part]:
    """Lay out `x` as R prints it. `from_one` says whether an index of whole numbers without a name counts from 1.

    With `valued`, each printed number keeps its value.
    """
    if x is None:
        return [Line("NULL")]
    if isinstance(x, Mapping) and all(map(pd.api.types.is_scalar, x.values())):
        x = pd.Series(x)
    if isinstance(x, pd.Series):
        return _vector(x, valued, _row_labels(x.index, from_one))
    if isinstance(x, pd.Index | pd.api.extensions.ExtensionArray):
        return _vector(pd.Series(x), valued)
    if pd.api.types.is_scalar(x):
        return _vector(pd.Series([x]), valued)
    if isinstance(x, Sequence) and all(map(pd.api.types.is_scalar, x)):
        return _vector(pd.Series(list(x), dtype=object), valued)
    if isinstance(x, np.ndarray | Sequence):
        return _array(x, valued)
    if hasattr(x, "compute"):
        raise LmpyError("rprint takes what is in memory; pass x.head() or x.compute()")
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        return _data_frame(x if isinstance(x, pd.DataFrame) else as_frame(x), from_one, valued)
    if hasattr(x, "to_pandas"):
        return _vector(x.to_pandas(), valued)
    raise LmpyError(f"rprint takes a number, text, a list, an array, a Series or a frame, not a {type(x).__name__}")


def _row_labels(index: pd.Index, from_one: bool) -> list[str]:
    labels = (index[: _MOST_CELLS + 1] if len(index) > _MOST_CELLS else index).tolist()
    if from_one and index.dtype.kind in "iu" and index.name is None:
        return [str(label + 1) for label in labels]
    return [
        label if isinstance(label, str) else "<NA>" if pd.isna(label) is True else label_text(label) for label in labels
    ]


def _omitted(number: int, what: str) -> list[Part]:
    return [Line(" [ reached 'max' / getOption(\"max.print\") -- omitted ", count(number), f" {what} ]")]


def _data_frame(frame: pd.DataFrame, from_one: bool, valued: bool) -> list[Part]:
    height, width = frame.shape
    if not width:
        return [Line("data frame with 0 columns and ", count(height), " row" if height == 1 else " rows")]
    if not height:
        names = padded([label_text(name) for name in frame.columns], left=True)
        return [Vector(None, names), Line("<0 rows> (or 0-length row.names)")]
    shown = frame.iloc[: _MOST_CELLS // width] if height * width > _MOST_CELLS else frame
    table = data_frame_table(shown, _row_labels(shown.index, from_one), valued)
    return [table, *(_omitted(height - len(shown), "rows") if len(shown) < height else [])]


def _vector(values: pd.Series, valued: bool, names: list[str] | None = None) -> list[Part]:
    if len(values) > _MOST_CELLS + 1:
        shown = _vector(values.iloc[:_MOST_CELLS], valued, names and names[:_MOST_CELLS])
        return [*shown, *_omitted(len(values) - _MOST_CELLS, "entries")]
    values = typed(values)
    is_factor = isinstance(values.dtype, pd.CategoricalDtype)
    if values.empty and not is_factor:
        return [Line(f"{_EMPTY_TYPES.get(values.dtype.kind, 'character')}(0)")]
    if is_factor:
        cells = ["<NA>" if cell is None else escaped(cell) for cell in format_column(values, valued)]
    else:
        cells = _bare_or_quoted(values, valued)
    if not names and not is_number_column(values):
        cells = padded(cells, left=True)
    if is_factor:
        return [Vector(names, cells) if cells else Line("factor()"), _levels_line(values.dtype)]
    if values.dtype.kind != "m":
        return [Vector(names, cells)]
    if len(cells) == 1:
        return [Line("Time difference of ", cells[0], f" {span_unit(values)}")]
    return [Line(f"Time differences in {span_unit(values)}"), Vector(names, cells)]


def _bare_or_quoted(values: pd.Series, valued: bool) -> list[str]:
    cells = format_column(values, valued)
    if is_number_column(values):
        return [cell or "NA" for cell in cells]
    if values.dtype.kind == "M" and values.dt.tz is not None:
        cells = [cell and f"{cell} {zone}" for cell, zone in zip(cells, values.dt.strftime("%Z"), strict=True)]
    return ["NA" if cell is None else '"' + escaped(cell).replace('"', '\\"') + '"' for cell in cells]


def _levels_line(factor: pd.CategoricalDtype) -> Line:
    """List a factor's levels, leaving 15 columns free. If some do not fit, the list ends with dots and the last."""
    levels = [escaped(label_text(level)) for level in factor.categories]
    between = " < " if factor.ordered else " "
    ends = itertools.accumulate(display_width(level) + len(between) for level in levels)
    fitting = sum(end <= current().width - 15 for end in ends)
    if fitting == len(levels) or len(levels) == 1:
        return Line("Levels: " + between.join(levels))
    shown = [*levels[: fitting - 1], "...", levels[-1]] if fitting > 1 else [levels[0], "..."]
    return Line(count(len(levels)), " Levels: " + between.join(shown))


def _array(given: Any, valued: bool) -> list[Part]:
    try:
        array = np.asarray(given)
    except ValueError:
        raise LmpyError("rprint takes nested lists only if they are all of one length, as a matrix's rows") from None
    if np.ma.is_masked(given):
        array = np.where(given.mask, np.array(None), array)
    if array.ndim < 2:
        return _vector(pd.Series(array.reshape(-1)), valued)
    if array.ndim == 2:
        return _matrix(array, valued)
    parts: list[Part] = []
    for backwards in np.ndindex(*array.shape[:1:-1]):
        place = backwards[::-1]
        parts += [Line(", , " + ", ".join(str(i + 1) for i in place)), BLANK]
        parts += [*_matrix(array[:, :, *place], valued), BLANK]
    return parts


def _matrix(array: Any, valued: bool) -> list[Part]:
    height, width = array.shape
    if not height and not width:
        return [Line("<0 x 0 matrix>")]
    shown = min(height, _MOST_CELLS // max(1, width))
    columns = [_matrix_column(f"[,{j + 1}]", column, valued) for j, column in enumerate(array[:shown].T)]
    table = Table(position_labels(height, "[{},]")[:shown], columns)
    return [table, *(_omitted(height - shown, "rows") if shown < height else [])]


def _matrix_column(label: str, cells: Any, valued: bool) -> Column:
    column = typed(pd.Series(cells))
    return Column(label, _bare_or_quoted(column, valued), left=not is_number_column(column), verbatim=True)
