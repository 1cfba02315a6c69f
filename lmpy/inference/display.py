"""`print(fit)`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lmpy.arrays import ieee
from lmpy.fitting.fit import Fit
from lmpy.linalg.solve import norm
from lmpy.printing.numbers import Printed, format_numbers, with_leeway, with_na
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.tables import split_columns, table_digits


@ieee
def coefficient_cells(fits: Sequence[Fit], digits: int | None) -> list[Printed]:
    cells = format_numbers(with_na(value for fit in fits for value in fit.coefficients.tolist()), digits)
    # Coefficients are in units of their own, so each is noise only beside the response in those units.
    noise = [1e-12 * norm(fit.triangle[:, -1]) * fit.solution.padded(fit.solution.unit_errors) for fit in fits]
    return with_leeway(cells, np.concatenate(noise))


def call_and_coefficients(fits: Sequence[Fit]) -> list[Part]:
    """For one fit, or for those of a matrix response."""
    names, cells = fits[0].design.names, coefficient_cells(fits, table_digits(3))
    body: list[Part] = [Heading("Coefficients:"), Vector(names, cells, gap=2)] if names else [Line("No coefficients")]
    if names and len(fits) > 1:
        labels = [fit.response_name for fit in fits]
        labels = labels if any(labels) else [f"[,{j + 1}]" for j in range(len(fits))]
        columns = zip(labels, split_columns(cells, len(fits)), strict=True)
        body[1] = Table(names, [Column(label, own, left=True) for label, own in columns], gap=2)
    return [BLANK, Heading("Call:"), Code(fits[0].request.call_lines()), BLANK, *body, BLANK]
