"""broom's three tables: of the coefficients, of the model, and of the rows."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.containers import as_frame
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit
from lmpy.fitting.influence import Influence
from lmpy.formula.tree import names_in
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.adjust import p_adjust as adjust
from lmpy.inference.coefficients import coefficient_tests, confint
from lmpy.inference.per_row import model_frame
from lmpy.labelled import text_index
from lmpy.validation import true_or_false

_PREDICTIONS = {"fit": ".fitted", "lwr": ".lower", "upr": ".upper", "se.fit": ".se.fit"}


def tidy(
    fit: Fit, conf_int: bool, conf_level: float, p_adjust: AdjustMethod | None, exponentiate: bool = False
) -> pd.DataFrame:
    """Give broom's row for each coefficient, with Wald intervals if `conf_int`."""
    limits = confint(fit.estimates, level=conf_level) if true_or_false("conf_int", conf_int) else None
    return coefficient_rows(fit, limits, p_adjust, exponentiate)


@ieee
def coefficient_rows(
    fit: Fit, limits: pd.DataFrame | None, p_adjust: AdjustMethod | None, exponentiate: bool
) -> pd.DataFrame:
    """Give broom's row for each coefficient, with these confidence `limits` if there are any."""
    names = ("estimate", "std.error", "statistic", "p.value")
    tests = coefficient_tests(fit.estimates).values()
    columns = dict(zip(names, map(fit.estimates.padded, tests), strict=True))
    if p_adjust is not None:
        columns["adj.p.value"] = np.asarray(adjust(columns["p.value"], p_adjust))
    if limits is not None:
        columns["conf.low"], columns["conf.high"] = limits.to_numpy().T
    if true_or_false("exponentiate", exponentiate):
        columns |= {name: np.exp(columns[name]) for name in ("estimate", "conf.low", "conf.high") if name in columns}
    rows = pd.DataFrame({"term": fit.estimates.names} | columns)
    if limits is not None:
        rows.attrs = limits.attrs
    return rows


def rows_to_augment(fit: Fit, newdata: Any) -> pd.DataFrame | None:
    """Give `newdata` as a pandas frame. Without it, check that the fit's own rows are in memory, and give None."""
    if newdata is None:
        fit.cases("augment")
        return None
    return as_frame(newdata, "newdata")


def _predicted_columns(predicted: Any) -> tuple[Array, list[str]]:
    names = [".fitted"] if predicted.ndim == 1 else [_PREDICTIONS[name] for name in predicted.columns]
    return np.column_stack([predicted.to_numpy()]), names


def augmented_new_rows(fit: Fit, predicted: Any, newdata: pd.DataFrame, residuals: bool = True) -> pd.DataFrame:
    """New rows beside what was `predicted` for them, and their `residuals` if they have a response."""
    values, names = _predicted_columns(predicted)
    scope = fit.spec.scope(newdata)
    response = fit.terms.variables[0]
    if residuals and all(scope.column_name(name) for name in names_in(response) if name in fit.spec.learned.columns):
        # A response such as rank(y) has no value for a new row, and so no residual.
        with contextlib.suppress(LmpyError):
            observed = Evaluator(scope, fit.spec.learned).value(response).flat.numbers
            values = np.column_stack([values, observed - values[:, 0]])
            names.append(".resid")
    return _beside(scope.data, values, names)


def augmented(fit: Fit, predicted: Any, data: Any, measures: Mapping[str, Array]) -> pd.DataFrame:
    """The fit's own rows beside what was `predicted` for them, and `measures` of the rows in use."""
    values, names = _predicted_columns(predicted)
    names += measures
    cases = fit.cases("augment")
    own = np.column_stack(list(measures.values()))
    padded = len(values) > len(own)
    if data is None:
        return _beside(model_frame(fit), np.hstack([values[cases.frame.complete] if padded else values, own]), names)
    frame = as_frame(data)
    rows = cases.frame.chosen if padded else cases.frame.used
    if not frame.index.equals(cases.frame.all_labels):
        raise LmpyError("'data' must have the rows that the fit was given; for other rows use `newdata`")
    if padded:
        own = cases.labelled(own, list(measures)).fillna({".hat": 0}).to_numpy()
    return _beside(frame if rows is None else frame.iloc[rows], np.hstack([values, own]), names)


def influence_columns(influence: Influence, residuals: Array, standardized: Array) -> dict[str, Array]:
    """broom's columns of residuals and influence, with its values for rows of weight zero."""
    counted = influence.cases.counted
    return {
        ".resid": residuals,
        ".hat": np.where(counted, influence.hat, 0),
        ".sigma": np.where(counted, influence.sigma, 0),
        ".cooksd": np.where(counted, influence.cooks_distance, 0),
        ".std.resid": np.where(counted, standardized, np.nan),
    }


def _beside(frame: pd.DataFrame, values: Array, names: list[str]) -> pd.DataFrame:
    if stale := [name for name in names if name in frame.columns]:
        frame = frame.drop(columns=stale)
    return pd.concat([frame, pd.DataFrame(values, frame.index, text_index(names), copy=False)], axis=1)
