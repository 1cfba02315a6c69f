"""The methods that weigh a model against others: criteria, and adding and dropping terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import pandas as pd

from lmpy.fitting.fit import Fit
from lmpy.inference import likelihood
from lmpy.inference.results import AnovaTable
from lmpy.selection.stepwise import search as stepwise
from lmpy.selection.stepwise import single_terms
from lmpy.selection.stepwise.scorer import Scorer
from lmpy.selection.stepwise.search import Search

Test = Literal["none", "F", "Chisq", "LRT", "Rao"]


class HasSelection:
    _scorer: ClassVar[type[Scorer]]
    _fits: Sequence[Fit]
    _search: Search | None

    def aic(self, k: float = 2) -> float:
        """Akaike's criterion, with a penalty of `k` for each parameter.

        >>> round(lm("mpg ~ wt", dataset("mtcars")).aic(), 2)
        166.03
        """
        return likelihood.aic(self._fits[0], k)

    def bic(self) -> float:
        """Schwarz's criterion.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").bic(), 3)
        26.108
        """
        return likelihood.bic(self._fits[0])

    def drop1(self, scope: Any = None, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The fit without each term that no other contains, or each in `scope`.

        `test` is "F" or "Chisq"; a glm also has "LRT", which is "Chisq", and the score test "Rao". `k` is the AIC's
        penalty for a parameter, and `scale` a known variance or dispersion.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).drop1().to_frame()["AIC"].round(2).tolist()
        [63.84, 88.43, 73.22]
        """
        return single_terms.drop1(self._scorer, self._fits[0], scope, scale, test, k)

    def add1(self, scope: Any, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The fit with each further term of `scope`: a formula such as "~ . + x", a larger fit, or a list.

        `scale`, `test` and `k` are as for `drop1`.

        >>> lm("mpg ~ wt", dataset("mtcars")).add1("~ . + hp").to_frame()["AIC"].round(2).tolist()
        [73.22, 63.84]
        """
        return single_terms.add1(self._scorer, self._fits[0], scope, scale, test, k)

    def step(
        self,
        scope: Any = None,
        *,
        scale: float = 0,
        direction: Literal["both", "backward", "forward"] | None = None,
        trace: bool = True,
        steps: int = 1000,
        k: float = 2,
    ) -> Self:
        """Add and drop terms while the AIC falls, and return the last fit. `k=log(n)` gives BIC.

        `scope` is the largest formula, or a dict of "lower" and "upper". `direction` is "both", "backward" or
        "forward"; by default backward without a scope, and both with one. It takes at most `steps` moves, prints
        each unless `trace` is False, and uses `scale` as `drop1` does.

        >>> lm("mpg ~ .", dataset("mtcars")).step(trace=False).formula
        'mpg ~ wt + qsec + am'
        """
        fit, search = stepwise.step(self._scorer, self._fits[0], scope, scale, direction, trace, steps, k)
        return replace(self, _fits=[fit], _search=search)  # type: ignore[type-var]

    @property
    def steps(self) -> pd.DataFrame | None:
        """For a fit from `step`, the moves that led to it: R's `step(fit)$anova`."""
        return None if self._search is None else self._search.to_frame()
