"""broom's three tables: of the coefficients, of the model, and of the rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.scope import as_frame
from lmpy.diagnostics.influence import Influence
from lmpy.errors import LmpyError
from lmpy.expressions.evaluate import Evaluator
from lmpy.fitting.fit import Fit
from lmpy.formula.tree import names_in
from lmpy.inference import likelihood
from lmpy.inference.adjust import p_adjust as adjust
from lmpy.inference.cases import model_frame
from lmpy.inference.coefficients import coefficient_tests, confint
from lmpy.inference.predict import predict
from lmpy.inference.summary import summarise
from lmpy.validation import one_of

_PREDICTIONS = {"fit": ".fitted", "lwr": ".lower", "upr": ".upper", "se.fit": ".se.fit"}


def tidy(fit: Fit, conf_int: bool, conf_level: float, p_adjust: str | None) -> pd.DataFrame:
    tests = zip(
        ("estimate", "std.error", "statistic", "p.value"), coefficient_tests(fit.estimates).values(), strict=True
    )
    table = pd.DataFrame({"term": fit.design.names} | {name: fit.solution.padded(values) for name, values in tests})
    if p_adjust is not None:
        table["adj.p.value"] = adjust(table["p.value"], p_adjust)
    if conf_int:
        table["conf.low"], table["conf.high"] = confint(fit.estimates, level=conf_level).to_numpy().T
    return table


def glance(fit: Fit) -> pd.DataFrame:
    return pd.DataFrame([model_statistics(fit)])


def model_statistics(fit: Fit) -> dict[str, float]:
    summary = summarise(fit)
    statistic, df, _ = (np.nan,) * 3 if summary.fstatistic is None else summary.fstatistic
    return {
        "r.squared": summary.r_squared,
        "adj.r.squared": summary.adj_r_squared,
        "sigma": summary.sigma,
        "statistic": statistic,
        "p.value": summary.f_p_value,
        "df": df,
        "logLik": likelihood.log_lik(fit),
        "AIC": likelihood.aic(fit),
        "BIC": likelihood.bic(fit),
        "deviance": summary.rss,
        "df.residual": fit.df_residual,
        "nobs": fit.n,
    }


def augment(fit: Fit, data: Any, newdata: Any, se_fit: bool, interval: str, conf_level: float) -> pd.DataFrame:
    interval = one_of("interval", interval, ("none", "confidence", "prediction"))
    frame = None if newdata is None else as_frame(newdata, "newdata")
    influence = Influence.of(fit, "augment") if frame is None else None
    predicted = predict(fit, frame, se_fit=se_fit, interval=interval, level=conf_level)
    added = (predicted.to_frame("fit") if predicted.ndim == 1 else predicted).rename(columns=_PREDICTIONS)
    if influence is None:
        scope, response = fit.spec.scope(frame), fit.terms.variables[0]
        if all(scope.column_name(name) for name in names_in(response) if name in fit.spec.learned.columns):
            added[".resid"] = (
                Evaluator(scope, fit.spec.learned).value(response).flat.numbers - added[".fitted"].to_numpy()
            )
        return _beside(scope.data, added)
    cases = influence.cases
    measures = {".hat": influence.hat, ".sigma": influence.sigma, ".cooksd": influence.cooks_distance}
    # broom's values for rows of weight zero.
    measures = {name: np.where(cases.counted, values, 0) for name, values in measures.items()}
    measures = {
        ".resid": cases.residuals,
        **measures,
        ".std.resid": np.where(cases.counted, influence.standardized, np.nan),
    }
    added[list(measures)] = cases.labelled(np.column_stack(list(measures.values())), list(measures)).to_numpy()
    added[".hat"] = added[".hat"].fillna(0)
    padded = len(added) > len(cases.frame)
    if data is None:
        return _beside(model_frame(fit), added[cases.frame.complete] if padded else added)
    frame, rows = as_frame(data), cases.frame.chosen if padded else cases.frame.used
    if not frame.index.equals(cases.frame.all_labels):
        raise LmpyError("'data' must have the rows that the fit was given; for other rows use `newdata`")
    return _beside(frame if rows is None else frame.iloc[rows], added)


def _beside(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: column.to_numpy() for name, column in added.items()})
