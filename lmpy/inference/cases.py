"""What has one value for each row of the fit, under the data's own labels."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from lmpy.fitting.fit import Cases, Fit
from lmpy.formula.deparse import column_label
from lmpy.inference.predict import predict
from lmpy.validation import one_of


def per_row(fit: Fit, attribute: str, padded: bool = True) -> Any:
    """An attribute of `Cases` as a Series, lazy if the data is partitioned."""
    return fit.pieces.map(partial(_labelled, attribute, padded)).collection()


def _labelled(attribute: str, padded: bool, cases: Cases) -> pd.Series:
    values = getattr(cases.frame if attribute == "weights" else cases, attribute)
    return cases.labelled(values) if padded else cases.labelled(values, pad=None)


def resid(fit: Fit, type: str = "working") -> Any:
    kind = one_of("type", type, ("working", "response", "deviance", "pearson", "partial"))
    if kind != "partial":
        return per_row(fit, "weighted_residuals" if kind in ("deviance", "pearson") else "residuals")
    fit.cases("resid(type='partial')")
    return predict(fit, type="terms", rankdeficient="simple") + per_row(fit, "residuals").to_numpy()[:, None]


def model_matrix(fit: Fit) -> pd.DataFrame:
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
