"""`model_matrix` without a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lmpy.design.rows import Rows
from lmpy.fitting.arguments import NaAction, new_request
from lmpy.fitting.cases import labelled_rows
from lmpy.fitting.problem import prepare_design
from lmpy.formula.terms import parse_formula


def model_matrix(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    na_action: NaAction = "omit",
    contrasts: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """R's `model.matrix` of a `formula`, with or without a response, under the row labels of `data`.

    `subset`, `na_action`, `contrasts` and `env` are as for `lm`; "exclude" keeps incomplete rows, as NaN. For new
    rows under the same levels, knots and scales, fit the model and use `fit.model_matrix(newdata)`.

    >>> list(model_matrix("~ wool * tension", dataset("warpbreaks")))
    ['(Intercept)', 'woolB', 'tensionM', 'tensionH', 'woolB:tensionM', 'woolB:tensionH']
    """
    arguments = {"data": data, "subset": subset, "na_action": na_action, "contrasts": contrasts, "env": env}
    request = new_request("model_matrix", parse_formula(formula, needs_response=False), **arguments)
    return prepare_design(request).rows.map(_labelled).collection()


def _labelled(rows: Rows) -> pd.DataFrame:
    return labelled_rows(rows, rows.matrix(), rows.design.names)
