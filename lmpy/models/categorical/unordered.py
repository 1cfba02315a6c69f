"""The fit of an unordered response, and its means for emmeans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lmpy.data.values import factor_of_levels
from lmpy.errors import LmpyError
from lmpy.fitting.fit import RCall
from lmpy.fitting.links import Link
from lmpy.fitting.mean_structure import MeanStructure
from lmpy.fitting.request import Request
from lmpy.formula.terms import Terms
from lmpy.formula.tree import Call
from lmpy.models.categorical.fit import (
    CategoricalFit,
    probabilities_and_slopes,
    warn_of_empty_categories,
)
from lmpy.models.categorical.probabilities import Multinomial
from lmpy.models.categorical.response import prepare_sample
from lmpy.validation import one_of

#: The centred log ratio: the log of a category's probability over the geometric mean of them all.
_CLR = Link("clr", np.log, np.exp, np.exp)


def fit_unordered(request: Request, terms: Terms | None = None) -> UnorderedFit:
    sample = prepare_sample(request, terms, ordered=False)
    if not sample.triangle.any():
        raise LmpyError("the model has no coefficients to estimate; give it an intercept or a term")
    warn_of_empty_categories(sample)
    fit = UnorderedFit.of_sample(sample, Multinomial(len(sample.totals)))
    fit.warn_of_trouble()
    return fit


@dataclass(frozen=True, eq=False, kw_only=True)
class UnorderedFit(CategoricalFit):
    """Its estimates are the coefficients of each category but the first, one category after another."""

    description = "a multinom fit"
    is_ordered = False
    sound_under_separation = "drop1() and anova()"

    @staticmethod
    def parameter_names(columns: Sequence[str], categories: Sequence[str], has_counts: bool) -> list[str]:
        if len(categories) == 2 and not has_counts:
            return list(columns)
        return [f"{category}:{column}" for category in categories[1:] for column in columns]

    @property
    def is_binary(self) -> bool:
        """Whether the response has two labels. R then gives vectors, as for a glm, in place of matrices."""
        return len(self.categories) == 2 and not self.has_counts

    def coefficients_by_category(self) -> dict[str, range]:
        """The positions of the coefficients of each category but the reference, for the columns of a table."""
        width = len(self.design.names)
        return {category: range(j * width, (j + 1) * width) for j, category in enumerate(self.categories[1:])}

    def refit(self, request: Request, terms: Terms | None = None) -> UnorderedFit:
        return fit_unordered(request, terms)

    def r_call(self) -> RCall:
        settings = {
            "trace": "FALSE",
            "Hess": "TRUE",
            "reltol": "1e-15",
            "abstol": "0",
            "maxit": "1e4",
            "MaxNWts": "1e6",
        }
        return self._r_call("nnet", settings)

    @property
    def departure_from_r(self) -> str | None:
        return "R shares an effect out among aliased columns; drop them" if self.estimates.aliased.any() else None

    def glance(self) -> pd.DataFrame:
        """broom counts the rows here, and not the cases."""
        return pd.DataFrame(
            [{"edf": self.rank, "deviance": self.deviance, "AIC": self.aic(), "nobs": self.counts.rows}]
        )

    def mean_structure(self, mode: str | None = None) -> MeanStructure:
        mode = one_of("mode", "prob" if mode is None else mode, ("prob", "latent"))
        count = len(self.categories)
        if self.has_offset_matrix:
            raise LmpyError("means and effects are not defined for a fit with a matrix of offsets; use predict()")
        response = self.terms.variables[0]
        # emmeans names the categories of cbind(a, b, c) after that function.
        name = response.function if self.has_counts and isinstance(response, Call) else self.response_name
        levels = {name: factor_of_levels(self.categories)}
        loadings = self.model.loadings(len(self.design.names))
        if mode == "prob":
            return MeanStructure(
                "prob", levels=levels, loadings=loadings, transform=partial(probabilities_and_slopes, self.model)
            )
        centring = np.eye(count)[:, 1:] - 1 / count
        centred = np.tensordot(centring, loadings, 1)
        return MeanStructure("e^y", _CLR, levels, centred, offset_loadings=centring.sum(axis=1))
