"""`assert_matches_r`, which fails a test unless a result agrees with what R printed."""

from __future__ import annotations

import difflib
import itertools
import os
from dataclasses import replace
from typing import Any

from lmpy.printing.text import render_text
from lmpy.settings import options
from lmpy.testing.comparison.causes import LISTED, likely_cause
from lmpy.testing.comparison.forms import Form, form_of
from lmpy.testing.comparison.matching import Comparison
from lmpy.testing.comparison.numbers import precision_after
from lmpy.testing.r_output.code import statements
from lmpy.testing.r_output.pasted import output_lines
from lmpy.testing.r_output.transcript import chosen_text
from lmpy.validation import non_negative, true_or_false

_MOST_SHOWN = 20
_MOST_DIFFED = 400


class ListedDeparture(AssertionError):
    """A difference from R that lmpy means to have, and that the manual lists."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def assert_matches_r(
    result: Any,
    expected: str | os.PathLike[str],
    *,
    command: str | None = None,
    occurrence: int | None = None,
    exact: bool = False,
    noise: float = 0,
    rtol: float = 0,
) -> None:
    """Raise `AssertionError` unless `result` agrees with what R printed.

    Each number that R printed must be a correct rounding of lmpy's, and the formula, labels and rows the same.
    Prompts, prefixes, spacing, the console's width, digits and the data's name do not matter.

    - `result`: anything that lmpy prints, or a number, array, dict, Series or frame.
    - `expected`: R's text, or a `Path` to it. A frame may be there as a data frame, a tibble or a kable.
    - `command`: the R command whose output is meant, where the text is a console log, an .Rout file, or a knitted
      Markdown or HTML report.
    - `occurrence`: which run of a repeated command, counted from 1; -1 is the last.
    - `exact`: demand R's bytes.
    - `noise`: a size up to which all numbers count as zero, for rounding noise that lmpy does not know of.
    - `rtol`: how far each of R's numbers may be from lmpy's, as a share of its size, where R's optimiser stops early.

    >>> from lmpy.testing import assert_matches_r
    >>> log = '''
    ... > fit <- lm(mpg ~ wt, data = mtcars)
    ... > coef(fit)
    ... (Intercept)          wt
    ...   37.285126   -5.344472
    ... > AIC(fit)
    ... [1] 166.0294'''
    >>> fit = lm("mpg ~ wt", dataset("mtcars"))
    >>> assert_matches_r(fit.coef(), log, command="coef(fit)")
    >>> assert_matches_r(fit.aic(), log, command="AIC(fit)")
    """
    __tracebackhide__ = True
    noise = non_negative("noise", noise)
    text = chosen_text(expected, command, occurrence)
    lines = output_lines(text)
    if not lines:
        raise AssertionError("R's text is empty" if command is None else f"R printed nothing for {command}")
    form = form_of(result, lines)
    if command is not None and (precision := precision_after(statements(command)[0], form.precision)):
        form = replace(form, precision=precision, follows_digits=False)
    form = replace(form, precision=form.precision._replace(noise=noise, rtol=non_negative("rtol", rtol)))
    if true_or_false("exact", exact):
        ours = (result if isinstance(result, str) else render_text(form.layout())) + "\n"
        # knitr drops the empty lines at the ends.
        if ours != text if command is None else ours.strip("\n") != text.strip("\n"):
            raise AssertionError(_changed_bytes(text, ours))
        return
    with options(show_signif_stars=True):
        comparison = form.compare()
        if comparison.matches and not (comparison.other_lengths and form.follows_digits):
            return
        # R may have printed at other digits, which changes how long its numbers are and how it rounds some twice.
        others = range(3, 20) if comparison.mismatch is None and form.follows_digits else ()
        tried = [comparison, *(each for digits in others if not (each := _at_digits(digits, form)).mixes_digits)]
    if matching := [each for each in tried if each.matches]:
        if min(matching, key=lambda each: len(each.other_lengths)).ends_short:
            raise AssertionError("the result differs from R's. Likely cause: R's text is cut off, in its last number.")
        return
    cause = likely_cause(result, text, comparison)
    report = ["the result differs from R's." + (f" Likely cause: {cause}." if cause else "")]
    report += [f"  {each}" for each in comparison.differences[:_MOST_SHOWN]]
    if (more := len(comparison.differences) - _MOST_SHOWN) > 0:
        report.append(f"  and {more} more")
    message = "\n".join([*report, f"  {comparison.mismatch}"] if comparison.mismatch else report)
    if cause and cause.startswith(LISTED):
        raise ListedDeparture(message, cause.removeprefix(LISTED))
    raise AssertionError(message)


def _at_digits(digits: int, form: Form) -> Comparison:
    with options(digits=digits):
        return form.compare()


def _changed_bytes(theirs: str, ours: str) -> str:
    before = theirs.split("\n")
    after = ours.split("\n")
    same = next(i for i, (a, b) in enumerate(itertools.zip_longest(before, after)) if a != b)
    start = max(0, same - 1) if same > _MOST_DIFFED // 2 else 0
    before, after = ([repr(line) for line in each[start : start + _MOST_DIFFED]] for each in (before, after))
    changes = difflib.unified_diff(before, after, "R", "lmpy", lineterm="", n=1)
    return "\n".join([f"the bytes differ from R's, from line {same + 1}", *changes])
