"""An `aov_car` fit, as a file holds it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NoReturn, Self

import numpy as np

from lmpy.arrays import Array
from lmpy.data.values import factor_of_levels
from lmpy.errors import LmpyError
from lmpy.fitting.estimates import Estimability, Estimates
from lmpy.linalg.solve import Solution, solve_triangle
from lmpy.models.repeated.fit import RepeatedArguments, RepeatedFit, under_afex_names
from lmpy.models.repeated.model import RepeatedMeasuresModel, model_of
from lmpy.models.repeated.tables import TableStyle
from lmpy.saving.fits import SavedFit, digest_of
from lmpy.saving.records import Record, require_shapes
from lmpy.saving.registry import saves


@saves(RepeatedMeasuresModel, "aov_car")
class SavedRepeatedMeasures(Record):
    fit: SavedFit
    #: The QR triangle of the design between subjects, which has full rank.
    triangle: Array
    #: These two have a column for each cell.
    effects: Array
    error_root: Array
    #: Each factor within subjects and its levels, the one that changes fastest first.
    within: list[tuple[str, list[str]]]
    type: Literal["II", "III"]
    factorize: bool
    fun_aggregate: Literal["mean", "median", "function"] | None
    correction: str
    es: list[str]
    observed: list[str]
    mse: bool
    intercept: bool
    p_adjust_method: str

    @classmethod
    def of(cls, model: RepeatedMeasuresModel) -> Self:
        fit = model._fit
        style = model._style
        numeral, factorize, aggregate = fit.settings
        return cls(
            fit=SavedFit.of(fit, digest_of(fit, residuals=False)),
            triangle=fit.solution.triangle,
            effects=fit.solution.effects,
            error_root=fit.error_root,
            within=[(name, list(own.values())) for name, own in fit.labels.items()],
            type="II" if numeral == "II" else "III",
            factorize=factorize,
            fun_aggregate="function" if callable(aggregate) else aggregate,
            correction=style.correction,
            es=list(style.es),
            observed=list(style.observed),
            mse=style.mse,
            intercept=style.intercept,
            p_adjust_method=style.p_adjust_method,
        )

    def restored(self, env: Mapping[str, Any]) -> RepeatedMeasuresModel:
        shared = self.fit.arguments(env)
        names = shared["spec"].design.names
        rank = len(names)
        cells = int(np.prod([len(levels) for _, levels in self.within]))
        require_shapes(
            "cells",
            (self.triangle, (rank, rank)),
            (self.effects, (rank, cells)),
            (self.error_root, (len(self.error_root), cells)),
        )
        solution = Solution(np.arange(rank), self.triangle, np.empty((rank, 0)), self.effects, self.error_root)
        values = solve_triangle(self.triangle, self.effects).T
        df = shared["counts"].observations - rank
        aggregate = _unsaved_function if self.fun_aggregate == "function" else self.fun_aggregate
        labels = {name: under_afex_names(levels) for name, levels in self.within}
        fit = RepeatedFit(
            **shared,
            estimates=Estimates(names, values, solution.inverse, np.nan, df, Estimability.of_full_rank(rank)),
            solution=solution,
            error_root=self.error_root,
            levels={name: factor_of_levels(list(own)) for name, own in labels.items()},
            labels=labels,
            settings=RepeatedArguments(self.type, self.factorize, aggregate),
            subjects=shared["request"],
        )
        style = {
            "correction": self.correction,
            "es": self.es,
            "observed": self.observed,
            "mse": self.mse,
            "intercept": self.intercept,
            "p_adjust_method": self.p_adjust_method,
        }
        return model_of(fit, TableStyle().changed(style))


def _unsaved_function(values: Array) -> NoReturn:
    raise LmpyError("the function was not saved with the fit; give it again to update()")
