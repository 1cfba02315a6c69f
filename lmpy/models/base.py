"""What all fitted models share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from lmpy.diagnostics.influence import measure
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import changed_request
from lmpy.fitting.fit import Fit
from lmpy.formula.terms import parse_formula
from lmpy.formula.update import updated
from lmpy.inference import cases
from lmpy.printing.result import Result
from lmpy.selection.stepwise import Search


@dataclass(frozen=True, repr=False, eq=False)
class Model(Result):
    #: One fit for each column of the response.
    _fits: Sequence[Fit]
    #: How `step` came to this model, if it did.
    _search: Search | None = None

    @abstractmethod
    def _single_fit(self, purpose: str) -> Fit:
        """The one fit, for something that is defined for no other kind of model."""

    def update(self, formula: str | None = None, **arguments: Any) -> Any:
        """Refit with a changed formula, where `.` is what stood there, or with other arguments of `lm`.

        It starts from the data as it was when this fit was made. None removes an argument.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).update(". ~ . - hp + qsec").formula
        'mpg ~ wt + qsec'
        """
        from lmpy.models.constructors import build

        fit = self._fits[0]
        old, keeps_weights = fit.request, fit.variance_model is not None and "weights" not in arguments
        if keeps_weights and not {"data", "subset"}.isdisjoint(arguments):
            raise LmpyError("the weights of this fit were estimated for its own rows; call fwls again for other rows")
        new = (
            old.formula
            if formula is None
            else updated(old.terms().formula, parse_formula(formula, needs_response=False))
        )
        model = build(changed_request(old, new, arguments))
        return (
            replace(model, _fits=[replace(each, variance_model=fit.variance_model) for each in model._fits])
            if keeps_weights
            else model
        )

    @property
    def formula(self) -> str:
        """The formula, with `.` written out."""
        return str(self._fits[0].request.terms().formula)

    def nobs(self) -> int:
        """The number of rows used, not counting those of weight zero.

        >>> lm("Ozone ~ Wind", dataset("airquality")).nobs()
        116
        """
        return self._fits[0].n


class SingleStratum(Model):
    """What depends on the design alone, and so is the same for one response or several."""

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self._fits[0].rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._fits[0].df_residual

    @property
    def weights(self) -> Any:
        """The weight of each row used, or None."""
        fit = self._fits[0]
        return None if fit.request.selection.weights is None else cases.per_row(fit, "weights", padded=False)

    @property
    def model(self) -> pd.DataFrame:
        """The model frame: each variable on the rows used."""
        return cases.model_frame(self._fits[0])

    def model_matrix(self) -> pd.DataFrame:
        """The design matrix.

        >>> list(lm("weight ~ group", dataset("PlantGrowth")).model_matrix())
        ['(Intercept)', 'grouptrt1', 'grouptrt2']
        """
        return cases.model_matrix(self._fits[0])

    def hatvalues(self) -> pd.Series:
        """Each row's leverage. Like all the influence measures, it leaves out rows of weight zero.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).hatvalues().idxmax()
        'Maserati Bora'
        """
        return measure(self._fits[0], "hatvalues", "hat")
