"""broom's three tables: of the coefficients, of the model, and of the rows."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.data.containers import as_frame
from lmpy.diagnostics.influence import Influence
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit
from lmpy.formula.tree import names_in
from lmpy.inference import likelihood
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.adjust import p_adjust as adjust
from lmpy.inference.coefficients import coefficient_tests, confint
from lmpy.inference.per_row import model_frame
from lmpy.inference.predict import predict
from lmpy.labelled import text_index
from lmpy.models.glm.fit import GlmFit
from lmpy.models.lm.goodness import Goodness
from lmpy.models.lm.summary import summarise
from lmpy.models.rlm.fit import RlmFit
from lmpy.validation import one_of, true_or_false

_PREDICTIONS = {"fit": ".fitted", "lwr": ".lower", "upr": ".upper", "se.fit": ".se.fit"}


def tidy(
    fit: Fit, conf_int: bool, conf_level: float, p_adjust: AdjustMethod | None, exponentiate: bool = False
) -> pd.DataFrame:
    """With Wald intervals."""
    limits = confint(fit.estimates, level=conf_level) if true_or_false("conf_int", conf_int) else None
    return coefficient_rows(fit, limits, p_adjust, exponentiate)


@ieee
def coefficient_rows(
    fit: Fit, limits: pd.DataFrame | None, p_adjust: AdjustMethod | None, exponentiate: bool
) -> pd.DataFrame:
    names, tests = ("estimate", "std.error", "statistic", "p.value"), coefficient_tests(fit.estimates).values()
    columns = dict(zip(names, map(fit.solution.padded, tests), strict=True))
    if isinstance(fit, RlmFit):
        del columns["p.value"]
    if p_adjust is not None:
        columns["adj.p.value"] = np.asarray(adjust(columns["p.value"], p_adjust))
    if limits is not None:
        columns["conf.low"], columns["conf.high"] = limits.to_numpy().T
    if true_or_false("exponentiate", exponentiate):
        columns |= {name: np.exp(columns[name]) for name in ("estimate", "conf.low", "conf.high") if name in columns}
    rows = pd.DataFrame({"term": fit.design.names} | columns)
    if limits is not None:
        rows.attrs = limits.attrs
    return rows


def glance(fit: Fit) -> pd.DataFrame:
    if not isinstance(fit, GlmFit | RlmFit):
        summarise(fit)  # For its warning of a perfect fit.
        return Goodness.of(fit).glance()
    criteria = {"logLik": likelihood.log_lik(fit), "AIC": likelihood.aic(fit), "BIC": likelihood.bic(fit)}
    if isinstance(fit, RlmFit):
        row = {"sigma": fit.scale, "converged": fit.converged, **criteria, "deviance": fit.rss}
    else:
        null = {"null.deviance": fit.null_deviance, "df.null": fit.df_null}
        row = {**null, **criteria, "deviance": fit.deviance, "df.residual": fit.df_residual}
    return pd.DataFrame([row | {"nobs": fit.n}])


def augment(fit: Fit, data: Any, newdata: Any, se_fit: bool, interval: str, conf_level: float) -> pd.DataFrame:
    """Of a least-squares fit."""
    interval = one_of("interval", interval, ("none", "confidence", "prediction"))
    frame = rows_to_augment(fit, newdata)
    return augmented(fit, predict(fit, frame, se_fit=se_fit, interval=interval, level=conf_level), data, frame)


def rows_to_augment(fit: Fit, newdata: Any) -> pd.DataFrame | None:
    """`newdata` in memory; or None, if the fit's own rows are."""
    if newdata is None:
        fit.cases("augment")
        return None
    return as_frame(newdata, "newdata")


def augmented(fit: Fit, predicted: Any, data: Any, newdata: pd.DataFrame | None, pearson: bool = False) -> pd.DataFrame:
    """The rows that were `predicted`, with what broom adds. A glm's residuals are deviance or `pearson` ones."""
    names = [".fitted"] if predicted.ndim == 1 else [_PREDICTIONS[name] for name in predicted.columns]
    values = np.column_stack([predicted.to_numpy()])
    if newdata is not None:
        scope, response = fit.spec.scope(newdata), fit.terms.variables[0]
        known = all(scope.column_name(name) for name in names_in(response) if name in fit.spec.learned.columns)
        if known and not isinstance(fit, GlmFit):
            # A response such as rank(y) has no value for a new row, and so no residual.
            with contextlib.suppress(LmpyError):
                residuals = Evaluator(scope, fit.spec.learned).value(response).flat.numbers - values[:, 0]
                values, names = np.column_stack([values, residuals]), [*names, ".resid"]
        return _beside(scope.data, values, names)
    cases, measures = fit.cases("augment"), _measures(fit, pearson)
    own, names = np.column_stack(list(measures.values())), [*names, *measures]
    padded = len(values) > len(own)
    if data is None:
        return _beside(model_frame(fit), np.hstack([values[cases.frame.complete] if padded else values, own]), names)
    frame, rows = as_frame(data), cases.frame.chosen if padded else cases.frame.used
    if not frame.index.equals(cases.frame.all_labels):
        raise LmpyError("'data' must have the rows that the fit was given; for other rows use `newdata`")
    if padded:
        own = cases.labelled(own, list(measures)).fillna({".hat": 0}).to_numpy()
    return _beside(frame if rows is None else frame.iloc[rows], np.hstack([values, own]), names)


def _measures(fit: Fit, pearson: bool) -> dict[str, Array]:
    cases = fit.cases("augment")
    influence = Influence(fit, cases)
    residuals = cases.residuals
    if isinstance(fit, GlmFit):
        residuals = cases.pearson_residuals if pearson else cases.deviance_residuals
    # broom's values for rows of weight zero.
    measures = {
        ".resid": residuals,
        ".hat": np.where(cases.counted, influence.hat, 0),
        ".sigma": np.where(cases.counted, influence.sigma, 0),
        ".cooksd": np.where(cases.counted, influence.cooks_distance, 0),
        ".std.resid": np.where(
            cases.counted, influence.standardized_pearson if pearson else influence.standardized, np.nan
        ),
    }
    if isinstance(fit, RlmFit):  # R has neither measure for an rlm.
        measures |= dict.fromkeys((".cooksd", ".std.resid"), np.full(len(residuals), np.nan))
    return measures


def _beside(frame: pd.DataFrame, values: Array, names: list[str]) -> pd.DataFrame:
    if stale := [name for name in names if name in frame.columns]:
        frame = frame.drop(columns=stale)
    return pd.concat([frame, pd.DataFrame(values, frame.index, text_index(names), copy=False)], axis=1)
