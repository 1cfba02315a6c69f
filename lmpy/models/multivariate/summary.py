"""`summary` of a matrix response."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.formula.terms import Formula
from lmpy.formula.tree import Name
from lmpy.inference.coefficients import coefficient_tests, positions_of
from lmpy.linalg.triangle import column_norms
from lmpy.models.lm.responses import ResponseFits, Responses
from lmpy.models.lm.summary import Summary, summarise
from lmpy.models.multivariate.joint import response_labels, stacked_index, tidy
from lmpy.printing.parts import BLANK, Heading, Part
from lmpy.printing.result import Result


def position_of(response: str | int, labels: Sequence[str]) -> int:
    if isinstance(response, int | np.integer):
        return range(len(labels))[response]  # Its IndexError ends a loop over the responses.
    return positions_of([response], labels, "response")[0]


@dataclass(frozen=True, repr=False, eq=False)
class Summaries(Result):
    """The summary of each column of a matrix response, by name or position.

    >>> summaries = lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    _responses: Responses
    _summary_of: Callable[[int], Summary]

    def __getitem__(self, response: str | int) -> Summary:
        return self._summary_of(position_of(response, response_labels(self._responses)))

    def __len__(self) -> int:
        return len(self._responses.names)

    def to_frame(self) -> pd.DataFrame:
        """The tables stacked, with the response as the index's first level.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary().to_frame().shape
        (4, 4)
        """
        estimates = self._responses.estimates
        columns = {name: values.ravel() for name, values in coefficient_tests(estimates).items()}
        return pd.DataFrame(columns, stacked_index(response_labels(self._responses), self._kept_names))

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """broom's row for each response and coefficient. `conf_int` adds intervals at `conf_level`.

        >>> lm("cbind(mpg, qsec) ~ wt", dataset("mtcars")).summary().tidy()["response"].tolist()
        ['mpg', 'mpg', 'qsec', 'qsec']
        """
        return tidy(self._responses, conf_int, conf_level, None)

    @property
    def _kept_names(self) -> list[str]:
        return [self._responses.design.names[j] for j in self._responses.solution.kept]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_summary_of": [self._summary_of(j) for j in range(len(self))].__getitem__}

    def _layout(self) -> list[Part]:
        return [
            part
            for j, label in enumerate(response_labels(self._responses))
            for part in (Heading(f"Response {label} :"), *self._summary_of(j)._layout(), BLANK)
        ]


def summarise_each(fits: ResponseFits, correlation: bool, digits: int | None, signif_stars: bool | None) -> Summaries:
    responses = fits.responses
    # The closest fit is summarised at once, so that its warning and any refusal come from this call.
    sizes = column_norms(responses.solution.effects)
    closest = np.argmin(np.divide(responses.residual_norms, sizes, out=np.ones(len(sizes)), where=sizes > 0))
    template = summarise(fits[int(closest)], correlation, digits, signif_stars)
    return Summaries(responses, partial(_summary_of, template, fits, response_labels(responses)))


def _summary_of(template: Summary, fits: ResponseFits, labels: Sequence[str], column: int) -> Summary:
    """With the call that R shows for that column."""
    fit = fits[column]
    request = replace(fit.request, formula=Formula(Name(labels[column]), fit.request.formula.right))
    return replace(template, _fit=replace(fit, request=request))
