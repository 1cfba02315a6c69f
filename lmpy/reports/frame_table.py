"""`frame_table`, which rounds a plain frame for a paper and gives it the exports of a result."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import LmpyError
from lmpy.printing.frames import format_column, label_text, typed
from lmpy.printing.numbers import format_number
from lmpy.printing.parts import BLANK, Caption, Column, Part, Table
from lmpy.printing.result import Result
from lmpy.reports.paper import caption_of
from lmpy.validation import whole_number

#: The names that R and broom give to a column of p-values.
_P_VALUES = re.compile(r"(adj\.)?p[._ -]value|p adj|Pr\(.*\)")
#: A number below this share of its column's largest is rounding noise.
_NOISE = 1e-14
#: From here on, a number's last digits before the point mean nothing.
_LARGEST_FIXED = 1e16


def frame_table(
    frame: pd.DataFrame | pd.Series, *, digits: int = 3, caption: str | None = None, label: str | None = None
) -> FrameTable:
    """Make a table for a paper from a pandas `frame` or Series, such as `effect_sizes`, `confint` and `tidy` give.

    Numbers get `digits` decimals, and a column of whole numbers none. One that would round to zero shows two
    significant digits instead. P-values get at least three decimals, and the smallest read "<0.001". Missing values
    are blank. `caption` and `label` are as in `regression_table`.

    >>> print(frame_table(lm("mpg ~ wt", dataset("mtcars")).confint(), digits=2))
                2.5 % 97.5 %
    (Intercept) 33.45  41.12
    wt          -6.49  -4.20
    """
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("" if frame.name is None else frame.name)
    if not isinstance(frame, pd.DataFrame):
        advice = "; it has to_docx() and the other exports itself" if isinstance(frame, Result) else ""
        raise LmpyError(f"frame_table takes a pandas DataFrame or Series, not a {type(frame).__name__}{advice}")
    if frame.empty:
        raise LmpyError(f"the frame is empty: it has {len(frame)} rows and {frame.shape[1]} columns")
    return FrameTable(frame.copy(), whole_number("digits", digits, 0, 15), caption_of(caption, label))


@dataclass(frozen=True, repr=False, eq=False)
class FrameTable(Result):
    """A frame, rounded for a paper. Export it with `to_docx`, `to_latex`, `to_markdown` or `to_html`.

    >>> "-5.344" in frame_table(lm("mpg ~ wt", dataset("mtcars")).tidy()).to_markdown()
    True
    """

    _frame: pd.DataFrame
    _digits: int
    _caption: Caption | None

    def to_frame(self) -> pd.DataFrame:
        """Give the frame at full precision.

        >>> frame_table(lm("mpg ~ wt", dataset("mtcars")).confint()).to_frame().shape
        (2, 2)
        """
        return self._frame.copy()

    def _layout(self) -> list[Part]:
        index = self._frame.index
        rows = [""] * len(index)
        columns = []
        if any(name is not None for name in index.names) or index.nlevels > 1:
            for level, name in enumerate(index.names):
                labels = list(map(label_text, index.get_level_values(level)))
                columns.append(Column("" if name is None else label_text(name), labels, left=True))
        elif index.dtype.kind not in "iu":  # Whole numbers without a name are only pandas' row numbers.
            rows = list(map(label_text, index))
        columns += [self._column(name, typed(values)) for name, values in self._frame.items()]
        return [*([self._caption, BLANK] if self._caption else []), Table(rows, columns)]

    def _column(self, name: object, values: pd.Series) -> Column:
        names = [label_text(each) for each in (name if isinstance(name, tuple) else [name])]
        if values.dtype.kind != "f":
            cells = [cell or "" for cell in format_column(values, valued=False)]
        elif _P_VALUES.fullmatch(names[-1]):
            cells = _p_value_cells(values.to_numpy(float, na_value=np.nan), max(3, self._digits))
        else:
            cells = _rounded_cells(values.to_numpy(float, na_value=np.nan), self._digits)
        shown = ["" if missing else cell for cell, missing in zip(cells, values.isna(), strict=True)]
        return Column(" ".join(names).strip(), shown, left=values.dtype.kind not in "iuf")


def _p_value_cells(values: Array, decimals: int) -> list[str]:
    least = 10.0**-decimals
    return [f"<{least:.{decimals}f}" if 0 <= value < least else f"{value:.{decimals}f}" for value in values]


def _rounded_cells(values: Array, digits: int) -> list[str]:
    finite = values[np.isfinite(values)]
    decimals = 0 if (finite == finite.round()).all() else digits
    noise = _NOISE * np.abs(finite).max(initial=0)

    def cell(value: float) -> str:
        if not abs(value) < _LARGEST_FIXED or (abs(value) > noise and round(value, decimals) == 0):
            return str(format_number(value, 2))
        return f"{value:z.{decimals}f}"

    return list(map(cell, values.tolist()))
