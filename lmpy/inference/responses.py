"""What a matrix response adds to the fits of its columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import ieee
from lmpy.fitting.fit import Fit
from lmpy.formula.deparse import deparse
from lmpy.formula.terms import Formula, is_call_to
from lmpy.formula.tree import Name, children
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result


def response_labels(fits: Sequence[Fit]) -> list[str]:
    """Each column's name; without names, its expression in `cbind`, or Y1, Y2 and so on."""
    names, response = [fit.response_name for fit in fits], fits[0].terms.variables[0]
    named = any(names) and fits[0].design.names
    if not named and is_call_to("cbind", response) and len(children(response)) == len(fits):
        return [deparse(node) for node in children(response)]
    return [name or f"Y{j + 1}" for j, name in enumerate(names)]


def as_single_responses(fits: Sequence[Fit]) -> list[Fit]:
    """Each column's fit, with the call that R shows for it."""
    return [
        replace(fit, request=replace(fit.request, formula=Formula(Name(label), fit.request.formula.right)))
        for label, fit in zip(response_labels(fits), fits, strict=True)
    ]


def stacked_names(fits: Sequence[Fit]) -> list[str]:
    return [f"{fit.response_name}:{name}" for fit in fits for name in fit.design.names]


@ieee
def joint_covariance(fits: Sequence[Fit]) -> pd.DataFrame:
    solution = fits[0].solution
    residuals = np.column_stack([fit.cases("vcov of a matrix response").weighted_residuals for fit in fits])
    unscaled = solution.padded(solution.padded(solution.inverse @ solution.inverse.T).T)
    matrix = np.kron(residuals.T @ residuals / fits[0].df_residual, unscaled)
    return pd.DataFrame(matrix, stacked_names(fits), stacked_names(fits))


@dataclass(frozen=True, repr=False, eq=False)
class Summaries(Result):
    """The summary of each column of a matrix response, by name or position.

    >>> summaries = lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    _labels: Sequence[str]
    _summaries: Sequence[Any]
    _indent: str = ""

    def __getitem__(self, response: str | int) -> Any:
        if isinstance(response, str):
            return dict(zip(self._labels, self._summaries, strict=True))[response]
        return self._summaries[response]

    def __len__(self) -> int:
        return len(self._summaries)

    def to_frame(self) -> pd.DataFrame:
        """The tables stacked, with the response as the index's first level."""
        return pd.concat([summary.to_frame() for summary in self._summaries], keys=self._labels)

    def _layout(self) -> list[Part]:
        return [
            part
            for label, summary in zip(self._labels, self._summaries, strict=True)
            for part in (Heading(f"{self._indent}Response {label} :"), *summary._layout(), BLANK)
        ]
