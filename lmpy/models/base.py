"""What all fitted models share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, Unpack, cast

import pandas as pd

from lmpy.diagnostics.influence import measure
from lmpy.fitting.arguments import UpdateArguments, updated_request
from lmpy.fitting.fit import Fit, RCall
from lmpy.fitting.kinds import Kind, Trait
from lmpy.fitting.request import Request
from lmpy.formula.deparse import column_label
from lmpy.formula.terms import Formula, parse_formula
from lmpy.formula.update import updated
from lmpy.inference import per_row
from lmpy.models.guesses import no_attribute
from lmpy.models.loading import save
from lmpy.selection.stepwise.search import Search


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The class that users hold. It wraps the `Fit` that shared code works from."""

    _kind: ClassVar[Kind]
    #: One fit for each column of the response.
    _fits: Sequence[Fit]
    #: Fits a request and returns a model of this kind. `update` calls it.
    _build: Callable[[Request], Model]
    #: How `step` came to this model, if it did.
    _search: Search | None = None

    def update(self, formula: str | None = None, **arguments: Unpack[UpdateArguments]) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `lm`.

        It starts from the data and the options as they were when this fit was made. None removes an argument.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).update(". ~ . - hp + qsec").formula
        'mpg ~ wt + qsec'
        """
        return cast(Self, self._updated(formula, arguments))

    def _fit_for(self, needs: Trait) -> Fit:
        """Return the `Fit` for a purpose that needs these traits."""
        return self._fits[0]

    def _r_call(self) -> RCall:
        """Return how R makes this model, for `run_in_r`."""
        return self._fits[0].r_call()

    def _updated(self, formula: str | None, arguments: Mapping[str, Any]) -> Model:
        return self._build(self._changed(formula, arguments))

    def _changed(self, formula: str | None, arguments: Mapping[str, Any]) -> Request:
        """Return this model's request with the changes that `update` was given."""
        old = self._fits[0].request
        if arguments.get("data") is None:
            self._fits[0].rows("update without `data`")
        new = (
            old.formula if formula is None else updated(self._written_out, parse_formula(formula, needs_response=False))
        )
        return updated_request(old, new, arguments)

    @property
    def _written_out(self) -> Formula:
        return self._fits[0].terms.formula

    @property
    def formula(self) -> str:
        """The formula, with `.` written out."""
        return str(self._written_out)

    def nobs(self) -> int:
        """The number of rows used, not counting those of weight zero.

        >>> lm("Ozone ~ Wind", dataset("airquality")).nobs()
        116
        """
        return self._fits[0].n

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file at `path`, without its rows, for `load` to read.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lm("mpg ~ wt", dataset("mtcars")).save(f"{folder}/fit.json")
        """
        save(self, path)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """A model never changes, so it is its own copy."""
        return self

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, self._kind, Model, name)


class HasDesign:
    """What depends on the design alone, and so is the same for one response or several."""

    _fits: Sequence[Fit]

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
        """The given weight of each row used, or None."""
        return per_row.prior_weights(self._fits[0])

    @property
    def model(self) -> pd.DataFrame:
        """The model frame: each variable on the rows used."""
        return per_row.model_frame(self._fits[0])

    @property
    def xlevels(self) -> dict[str, list[str]]:
        """The levels of each factor and text variable, in the order that the model uses."""
        fit = self._fits[0]
        factors = {column_label(node): list(factor.levels) for node, factor in fit.design.factors.items()}
        return {
            name: levels
            for name, levels in factors.items()
            if levels != ["FALSE", "TRUE"] or name.startswith(("factor(", "as.factor("))
        }

    def model_matrix(self, newdata: Any = None) -> pd.DataFrame:
        """The design matrix: of the rows used, or of each row of `newdata` with the fit's levels, knots and scales.

        >>> list(lm("weight ~ group", dataset("PlantGrowth")).model_matrix({"group": ["trt2"]}).iloc[0])
        [1.0, 0.0, 1.0]
        """
        return per_row.model_matrix(self._fits[0], newdata)

    def hatvalues(self) -> pd.Series:
        """Each row's leverage. Like all the influence measures, it leaves out rows of weight zero.

        In an rlm it is that of the last iteration, in which outlying rows count for less.

        >>> lm("mpg ~ wt + hp", dataset("mtcars")).hatvalues().idxmax()
        'Maserati Bora'
        """
        return measure(self._fits[0], "hatvalues", lambda each: each.hat, pad=0)
