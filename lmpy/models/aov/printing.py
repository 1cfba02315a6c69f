"""Lay out what `print(aov(...))` shows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lmpy.arrays import ieee
from lmpy.design.coding import INTERCEPT
from lmpy.inference.summary import deleted_rows
from lmpy.models.aov.strata import Stratum
from lmpy.models.lm.fit import LeastSquaresFit
from lmpy.printing.numbers import count, format_number, format_numbers, zapsmall
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table


def aov_layout(fits: Sequence[LeastSquaresFit]) -> list[Part]:
    """Lay out one fit, or the fits of a matrix response side by side."""
    names = [fit.response_name for fit in fits]
    if not any(names):
        names = [f"resp {j + 1}" for j in range(len(fits))]
    rows = names if len(fits) > 1 else ["Sum of Squares"]
    body = _description([Stratum.of(fit) for fit in fits], rows, deleted_rows(fits[0]))
    return [Heading("Call:"), Code(fits[0].request.call_lines(), "   "), *body]


def strata_layout(fit: LeastSquaresFit, strata: Sequence[Stratum]) -> list[Part]:
    parts: list[Part] = [BLANK, Heading("Call:"), Code(fit.request.call_lines())]
    if strata[0].name == INTERCEPT:
        parts += [BLANK, Line("Grand Mean: ", format_number(strata[0].solution.estimates[0]))]
        strata = strata[1:]
    for number, stratum in enumerate(strata, start=1):
        heading = Heading("Stratum ", count(number), f": {stratum.name}")
        parts += [BLANK, heading, *_description([stratum], ["Sum of Squares"], ())]
    return parts


@ieee
def _description(responses: Sequence[Stratum], rows: Sequence[str], deleted: Sequence[str]) -> list[Part]:
    """Lay out one stratum, with a row of sums for each response. R notes `deleted` rows only if there are terms."""
    first = responses[0]
    has_terms = any(source.label != INTERCEPT for source in first.sources)
    sources = [
        [source for source in (*each.sources, each.residual) if source.df and source.label != INTERCEPT]
        for each in responses
    ]
    squares = np.array([[source.squares for source in own] for own in sources])
    # R rounds all the responses' sums beside the largest, and then formats each row by itself.
    shown = zapsmall(squares) if has_terms else squares
    cells = [format_numbers(row, exact=exact) for row, exact in zip(shown.tolist(), squares.tolist(), strict=True)]
    cells.append(format_numbers(source.df for source in sources[0]))
    columns = [Column(source.label, own) for source, own in zip(sources[0], zip(*cells, strict=True), strict=True)]
    parts: list[Part] = [BLANK, Heading("Terms:"), Table([*rows, "Deg. of Freedom"], columns), BLANK]
    if first.residual.df:
        errors = [piece for each in responses for piece in (" ", format_number(np.sqrt(each.variance)))]
        parts.append(Line("Residual standard errors:" if len(responses) > 1 else "Residual standard error:", *errors))
    if not has_terms:
        return parts
    if lost := int(first.solution.aliased.sum()):
        parts.append(Line(count(lost), " out of ", count(len(first.columns)), " effects not estimable"))
    sizes = np.abs(first.solution.triangle)
    balanced = np.triu(sizes, 1).sum() <= np.sqrt(np.finfo(float).eps) * sizes.trace()
    parts.append(Line("Estimated effects " + ("are balanced" if balanced else "may be unbalanced")))
    return [*parts, Line(*deleted)] if deleted else parts
