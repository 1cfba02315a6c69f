"""Variance inflation factors."""

from __future__ import annotations

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.labelled import labelled_series, text_index
from lmpy.linalg.solve import norm
from lmpy.linalg.triangle import triangulated


def vif(fit: FittedModel) -> pd.Series | pd.DataFrame:
    """car's `vif` of `fit`: a Series; or, if a term has several columns, a frame of GVIF, Df and GVIF^(1/(2*Df)).

    >>> vif(lm("mpg ~ wt + hp", dataset("mtcars"))).round(4).tolist()
    [1.7666, 1.7666]
    """
    model = unwrap(fit, "vif", Trait.ESTIMATES)
    if model.solution.aliased.any():
        aliased = listing(model.estimates.aliased_names)
        raise LmpyError(f"there are aliased coefficients in the model ({aliased}): their inflation is infinite")
    if len(model.terms.terms) < 2:
        raise LmpyError("model contains fewer than 2 terms")
    if not model.terms.intercept:
        warn("No intercept: vifs may not be sensible.")
    labels, table = _inflations(model)
    if table[:, 1].max(initial=0) > 1:
        return _framed(labels, table)
    return labelled_series(table[:, 0].copy(), labels)


def generalised_vif(fit: Fit) -> pd.DataFrame:
    return _framed(*_inflations(fit))


def _framed(labels: list[str], table: Array) -> pd.DataFrame:
    columns = {"GVIF": table[:, 0], "Df": table[:, 1].astype(int), "GVIF^(1/(2*Df))": table[:, 2]}
    return pd.DataFrame(columns, text_index(labels), copy=False)


@ieee
def _inflations(fit: Fit) -> tuple[list[str], Array]:
    """The volume of a term's columns over their volume once all other terms are projected out, squared."""
    first = int(fit.terms.intercept)
    centred, inverse = fit.solution.triangle[first:], fit.solution.inverse

    def log_volume(columns: Array) -> float:
        if columns.shape[1] == 1:
            return float(np.log(norm(columns[:, 0])))
        return float(np.log(np.abs(triangulated(columns).diagonal())).sum())

    rows = {}
    for i, label in enumerate(fit.terms.labels):
        if df := len(own := fit.design.columns_of(i)):
            inflation = np.exp(2 * (log_volume(centred[:, own]) + log_volume(inverse[own].T)))
            rows[label] = (inflation, df, inflation ** (1 / (2 * df)))
    return list(rows), np.array(list(rows.values())).reshape(-1, 3)
