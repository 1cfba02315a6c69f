"""Variance inflation factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.arrays import Array, ieee
from lmpy.diagnostics.diagnose import CheckResult, Subject
from lmpy.errors import LmpyError, listing, warn
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.labelled import labelled_series, text_index
from lmpy.linalg.solve import solve_triangle
from lmpy.linalg.triangle import column_norms, triangulated


def vif(fit: FittedModel) -> pd.Series | pd.DataFrame:
    """car's `vif` of `fit`: a Series; or, if a term has several columns, a frame of GVIF, Df and GVIF^(1/(2*Df)).

    >>> vif(lm("mpg ~ wt + hp", dataset("mtcars"))).round(4).tolist()
    [1.7666, 1.7666]
    """
    model = unwrap(fit, "vif", Trait.ESTIMATES)
    if model.estimates.aliased.any():
        aliased = listing(model.estimates.aliased_names)
        raise LmpyError(f"there are aliased coefficients in the model ({aliased}): their inflation is infinite")
    if len(model.terms.terms) < 2:
        raise LmpyError("model contains fewer than 2 terms")
    if not model.terms.intercept:
        warn("No intercept: vifs may not be sensible.")
    inflations = _inflations(model)
    if inflations.df.max(initial=0) > 1:
        return inflations.to_frame()
    return labelled_series(inflations.gvif.copy(), inflations.labels)


class _Inflations(NamedTuple):
    """The generalised VIF of each term."""

    labels: list[str]
    gvif: Array
    df: Array
    #: GVIF^(1/(2*Df)), which compares between terms of different df.
    adjusted: Array

    def to_frame(self) -> pd.DataFrame:
        columns = {"GVIF": self.gvif, "Df": self.df.astype(int), "GVIF^(1/(2*Df))": self.adjusted}
        return pd.DataFrame(columns, text_index(self.labels), copy=False)


def generalised_vif(fit: Fit) -> pd.DataFrame:
    return _inflations(fit).to_frame()


@ieee
def _inflations(fit: Fit) -> _Inflations:
    """Fox and Monette's (1992) measure: how much collinearity enlarges the confidence region of each term."""
    slopes = fit.assign > 0
    root = fit.estimates.root[slopes]
    root = triangulated((root / column_norms(root.T)[:, None]).T)
    inverse_root = solve_triangle(root, np.eye(len(root))).T

    def log_volume(columns: Array) -> float:
        return float(np.log(np.abs(triangulated(columns).diagonal())).sum())

    rows = {}
    for number, label in enumerate(fit.terms.labels, start=1):
        if df := len(own := np.flatnonzero(fit.assign[slopes] == number)):
            inflation = np.exp(2 * (log_volume(root[:, own]) + log_volume(inverse_root[:, own])))
            rows[label] = (inflation, df, inflation ** (1 / (2 * df)))
    return _Inflations(list(rows), *np.array(list(rows.values())).reshape(-1, 3).T)


_HIGH_VIF = 10


def collinearity(subject: Subject, remedy: str | None = None) -> CheckResult:
    """The check that `diagnose` makes."""
    fit = subject.fit
    name = subject.name
    if aliased := fit.estimates.aliased_names:
        return CheckResult("largest VIF", np.inf, np.nan, f"{name}.alias()", True, f"Aliased: {listing(aliased)}.")
    if len(fit.terms.terms) < 2 or not fit.terms.intercept:
        raise LmpyError("VIFs need an intercept and two terms")
    # On this scale a factor's inflation compares with a single column's.
    inflation = generalised_vif(fit)["GVIF^(1/(2*Df))"] ** 2
    high = inflation.index[inflation > _HIGH_VIF]
    detail = f"VIF over {_HIGH_VIF}: {listing(high)}."
    return CheckResult("largest VIF", float(inflation.max()), np.nan, remedy or f"vif({name})", len(high) > 0, detail)
