"""Predicted probabilities and categories, for the fit's own rows or new ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.scope import Scope
from lmpy.design.rows import Rows
from lmpy.design.spec import Spec, names_used
from lmpy.errors import LmpyError
from lmpy.fitting.cases import Cases, on_index
from lmpy.fitting.estimates import Estimability
from lmpy.inference.predict import blank_inestimable
from lmpy.models.categorical.fit import CategoricalFit
from lmpy.models.categorical.probabilities import CategoryModel
from lmpy.models.categorical.response import CategoryCases, offsets_of, shares_of


@dataclass(frozen=True, eq=False)
class CategoryPredictor:
    """All that a prediction needs. It holds none of the fit's rows, so it can be sent to every partition."""

    spec: Spec
    model: CategoryModel
    parameters: Array
    estimability: Estimability
    categories: tuple[str, ...]
    #: Whether only the second category's probability is given, as `multinom` does for two labels.
    second_only: bool

    @staticmethod
    def of(fit: CategoricalFit, second_only: bool) -> CategoryPredictor:
        return CategoryPredictor(
            fit.spec, fit.model, fit.estimates.values, fit.column_estimability, fit.categories, second_only
        )

    @ieee
    def probabilities(self, rows: Rows, fitted_to: Array | bool = False) -> Array:
        """Return the categories' probabilities in each row.

        They are NaN in a row that cannot be estimated. The rows marked in `fitted_to` always can be.
        """
        probabilities = np.empty((len(rows.frame), len(self.categories)), order="F")
        inestimable = np.zeros(len(rows.frame), bool)
        offsets = offsets_of(rows)
        aliased = self.estimability.aliased
        if offsets is not None and len(offsets) not in (1, len(self.categories)):
            raise LmpyError("ncol(offset) is wrong: it has another number of columns in newdata than in the fit")
        for positions, matrix in rows.dense():
            offset = None if offsets is None else offsets[:, positions]
            predictors = self.model.predictors(self.parameters, matrix.T[~aliased], offset)
            probabilities[positions] = self.model.probabilities(predictors).T
            if aliased.any():
                inestimable[positions] = self.estimability.inestimable(matrix)
        blank_inestimable(probabilities, inestimable & ~np.asarray(fitted_to), rows)
        return probabilities

    def of_new_rows(self, kind: str, scope: Scope) -> Any:
        rows = self.spec.rows(scope)
        values = rows.frame.on_all_rows(self.probabilities(rows))
        return self._shaped(kind, on_index(values, scope.index, list(self.categories)))

    def of_own_rows(self, kind: str, padded: bool, cases: Cases) -> Any:
        """`kind` is "class", "probs" or "residuals"."""
        values = self.probabilities(cases.rows, cases.counted)
        if kind == "residuals":
            values = shares_of(cast(CategoryCases, cases).outcome, len(self.categories)).T - values
        return self._shaped(kind, cases.labelled(values, list(self.categories), pad=np.nan if padded else None))

    def _shaped(self, kind: str, table: pd.DataFrame) -> Any:
        if kind != "class":
            return table.iloc[:, 1].rename(None) if self.second_only else table
        values = table.to_numpy()
        codes = np.where(np.isnan(values).any(axis=1), -1, values.argmax(axis=1))
        return pd.Series(pd.Categorical.from_codes(codes, list(self.categories)), table.index)


def predict(
    fit: CategoricalFit, predictor: CategoryPredictor, kind: str, newdata: Any = None, padded: bool = True
) -> Any:
    """Lazy if the rows are partitioned. `padded` keeps the places of rows that `na_action="exclude"` left out."""
    if newdata is None:
        return fit.rows("a value for each row").map(partial(predictor.of_own_rows, kind, padded)).collection()
    scope = fit.spec.scope(newdata)
    if scope.partitions is None:
        return predictor.of_new_rows(kind, scope)
    # On no rows, this refuses what cannot be computed a partition at a time.
    fit.spec.rows(scope)
    return scope.pieces(names_used(fit.spec.inputs)).map(partial(predictor.of_new_rows, kind)).collection()
