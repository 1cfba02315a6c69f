"""`assert_matches_r`."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from lmpy.data.scope import row_names
from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.printing.numbers import Printed, format_numbers, with_leeway, with_na
from lmpy.printing.parts import Column, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.printing.text import render_text
from lmpy.settings import options
from lmpy.testing.causes import likely_cause
from lmpy.testing.matching import Comparison
from lmpy.testing.pasted import output_lines, read_text
from lmpy.testing.reading import number_value

_MOST_SHOWN = 20
_LONE_NUMBER = re.compile(r"(?<![\w.)])(-?[0-9]+\.?[0-9]*(?:e[-+][0-9]+)?)(?![\w.(])")


def assert_matches_r(result: Any, expected: str | os.PathLike[str], *, exact: bool = False) -> None:
    """Raise `AssertionError` unless `result` agrees with what R printed, given as text or a `Path`.

    Each number that R printed must be a correct rounding of lmpy's, and the formula, labels and rows the same.
    Prompts, knitr's and reprex's prefixes, spacing, the console's width, `digits` and the data's name do not matter,
    unless `exact` demands the bytes. `result` is anything that lmpy prints, or a Series or frame of numbers.

    >>> from lmpy.testing import assert_matches_r
    >>> assert_matches_r(lm("mpg ~ wt", dataset("mtcars")), '''
    ... ## Call:
    ... ## lm(formula = mpg ~ wt, data = mtcars)
    ... ##
    ... ## Coefficients:
    ... ## (Intercept)           wt
    ... ##      37.285       -5.344''')
    """
    __tracebackhide__ = True
    text = read_text(expected)
    lines = output_lines(text)
    if not lines:
        raise AssertionError("R's text is empty")
    if len(lines) == 1 and isinstance(expected, str) and os.path.isfile(lines[0]):
        raise LmpyError(f"{lines[0]!r} is taken as R's text itself; to read that file, pass Path({lines[0]!r})")
    layout = _layout_of(result, lines)
    if exact:
        ours = (result if isinstance(result, str) else render_text(layout())) + "\n"
        if ours != text:
            before, after = ([repr(line) for line in each.split("\n")] for each in (text, ours))
            changes = difflib.unified_diff(before, after, "R", "lmpy", lineterm="", n=1)
            raise AssertionError("\n".join(["the bytes differ from R's", *changes]))
        return
    with options(show_signif_stars=True):
        comparison = Comparison(layout(), lines)
        if comparison.matches and not comparison.other_lengths:
            return
        # R's second roundings, and the length of its numbers, depend on the digits that it was set to.
        tried = [comparison, *(_at_digits(each, layout, lines) for each in range(3, 20) if comparison.parting is None)]
    if matching := [each for each in tried if each.matches]:
        closest = min(matching, key=lambda each: len(each.other_lengths))
        if not closest.ends_short:
            return
        raise AssertionError("the result differs from R's. Likely cause: R's text is cut off, in its last number.")
    fit = getattr(result, "_fit", None)
    cause = likely_cause(fit if isinstance(fit, Fit) else None, text, comparison)
    report = [f"the result differs from R's. Likely cause: {cause}."]
    report += [f"  {each}" for each in comparison.differences[:_MOST_SHOWN]]
    if (more := len(comparison.differences) - _MOST_SHOWN) > 0:
        report.append(f"  and {more} more")
    raise AssertionError("\n".join(report + [f"  {comparison.parting}"] * bool(comparison.parting)))


def _at_digits(digits: int, layout: Callable[[], list[Part]], lines: list[str]) -> Comparison:
    with options(digits=digits):
        return Comparison(layout(), lines)


def _layout_of(result: Any, lines: list[str]) -> Callable[[], list[Part]]:
    if isinstance(result, Result):
        search = getattr(result, "_search", None) if lines[0].startswith("Start:") else None
        return lambda: [*(search._layout() if search else ()), *result._layout()]
    if isinstance(result, str):
        return lambda: [_printed_line(line) for line in output_lines(result)]
    if not isinstance(result, pd.Series | pd.DataFrame) or not all(
        map(pd.api.types.is_numeric_dtype, pd.DataFrame(result).dtypes)
    ):
        kind = type(result).__name__
        raise LmpyError(f"assert_matches_r takes a result that prints, or a Series or frame of numbers, not a {kind}")
    # Whole-number labels may be what is left of a default index, which R counts from 1.
    from_one = result.index.dtype.kind in "iu" and Comparison(_bare_numbers(result, True), lines).parting is None
    return lambda: _bare_numbers(result, from_one)


def _bare_numbers(numbers: Any, from_one: bool) -> list[Part]:
    rows = row_names(numbers.index, from_one)
    if numbers.ndim == 1:
        return [Vector(rows, _cells(numbers))]
    return [Table(rows, [Column(str(name), _cells(column)) for name, column in numbers.items()])]


def _cells(numbers: pd.Series) -> list[Printed]:
    """Bare numbers may be in any units, so one counts as noise only if it is lost in the largest's last bits."""
    cells = format_numbers(with_na(numbers.astype(float)))
    return with_leeway(cells, [cell.noise if abs(cell.value) <= 1e-3 * cell.noise else 0 for cell in cells])


def _printed_line(line: str) -> Line:
    """A result that is already text has only its printed digits."""
    pieces = _LONE_NUMBER.split(line)
    return Line(*(Printed(piece, number_value(piece)) if i % 2 else piece for i, piece in enumerate(pieces)))
