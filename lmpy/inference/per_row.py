"""Results with a value for each row, such as residuals and the model frame, under the data's own row labels."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.spec import names_used
from lmpy.fitting.cases import Cases
from lmpy.fitting.fit import Fit
from lmpy.fitting.links import IDENTITY
from lmpy.formula.deparse import column_label
from lmpy.inference.noise import with_residual_noise
from lmpy.inference.predict import predict
from lmpy.validation import one_of

_RESIDUALS: dict[str, Callable[[Cases], Any]] = {
    "working": lambda cases: cases.residuals,
    "response": lambda cases: cases.response_residuals,
    "deviance": lambda cases: cases.deviance_residuals,
    "pearson": lambda cases: cases.pearson_residuals,
}


def per_row(fit: Fit, purpose: str, values_of: Callable[[Any], Any], padded: bool = True) -> Any:
    """A Series with a value for each row, lazy if the data is partitioned."""
    return fit.rows(purpose).map(partial(_labelled, values_of, np.nan if padded else None)).collection()


def _labelled(values_of: Callable[[Cases], Any], pad: float | None, cases: Cases) -> pd.Series:
    return cases.labelled(values_of(cases), pad=pad)


def residuals(fit: Fit, padded: bool = True) -> Any:
    return per_row(fit, "resid", lambda cases: cases.residuals, padded)


def fitted(fit: Fit, padded: bool = True) -> Any:
    return per_row(fit, "fitted", lambda cases: cases.fitted, padded)


def prior_weights(fit: Fit) -> Any:
    if fit.request.selection.weights is None:
        return None
    return per_row(fit, "weights", lambda cases: cases.frame.weights, padded=False)


def resid(fit: Fit, type: str = "working") -> Any:
    kind = one_of("type", type, [*_RESIDUALS, "partial"])
    if kind == "partial":
        return partial_residuals(fit)
    values = per_row(fit, "resid", _RESIDUALS[kind])
    in_response_units = kind == "response" or (kind == "working" and fit.estimates.link is IDENTITY)
    if in_response_units and isinstance(values, pd.Series):
        return with_residual_noise(values, fit.cases("resid").fitted)
    return values


def partial_residuals(fit: Fit) -> pd.DataFrame:
    fit.cases("resid(type='partial')")
    return predict(fit, type="terms", rankdeficient="simple") + residuals(fit).to_numpy()[:, None]


def model_matrix(fit: Fit, newdata: Any = None) -> Any:
    if newdata is not None:
        spec = fit.spec
        return spec.scope(newdata).pieces(names_used(spec.inputs)).map(spec.matrix).collection()
    cases = fit.cases("model_matrix")
    return pd.DataFrame(cases.rows.matrix(), cases.frame.index.view(), fit.design.names, copy=False)


def model_frame(fit: Fit) -> pd.DataFrame:
    """The variables on the rows in use. A matrix gives a column for each of its own."""
    frame = fit.cases("the model frame").frame
    named = [(column_label(node), node) for node in fit.terms.variables]
    extras = (("(weights)", frame.selection.weights), ("(offset)", frame.selection.offset))
    columns = {}
    for name, node in [*named, *((name, node) for name, node in extras if node is not None)]:
        value = frame[node]
        if value.width == 1:
            column = value.flat.to_python()
            columns[name] = column.remove_unused_categories() if value.kind == "factor" else column
        else:
            suffixes = value.columns or [""] * value.width
            columns |= {f"{name}.{suffix or j + 1}": value.numbers[:, j] for j, suffix in enumerate(suffixes)}
    return pd.DataFrame(columns).set_axis(frame.index.view())
