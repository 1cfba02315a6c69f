"""`lm` and `fwls`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Never, Unpack, cast

from lmpy.errors import LmpyError
from lmpy.fitting.arguments import DEFAULTS, NaAction, UnweightedArguments, new_request
from lmpy.fitting.request import TOLERANCE, Request
from lmpy.formula.terms import parse_formula
from lmpy.models.base import Model
from lmpy.models.guesses import unused_argument
from lmpy.models.lm.estimated_weights import fit_weighted
from lmpy.models.lm.fit import least_squares_fit
from lmpy.models.lm.model import LinearModel
from lmpy.models.lm.responses import fit_model
from lmpy.models.multivariate.model import MultivariateModel


def lm(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float = TOLERANCE,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> LinearModel:
    """Fit the linear model of this `formula`, as R's `lm` does. A `cbind()` response gives a `MultivariateModel`.

    `data` is a pandas, polars or Dask frame, an Arrow table or a dict of columns. `subset`, `weights` and `offset`
    are R code in a string, or arrays. `na_action` is "omit", "exclude" or "fail". `contrasts` maps a factor to a
    name such as "contr.sum", or to a matrix. A column is aliased when less than `tol` of it is left after the earlier
    ones; `singular_ok=False` refuses that. `env` holds other values and Python functions that the formula may name.
    `data_name` is what the call shows for the data.

    >>> lm("mpg ~ wt + factor(cyl)", dataset("mtcars")).coef().round(3).to_dict()
    {'(Intercept)': 33.991, 'wt': -3.206, 'factor(cyl)6': -4.256, 'factor(cyl)8': -6.071}
    """
    if unused:
        raise unused_argument(next(iter(unused)), DEFAULTS)
    request = new_request(
        "lm",
        parse_formula(formula),
        data=data,
        subset=subset,
        weights=weights,
        na_action=na_action,
        singular_ok=singular_ok,
        contrasts=contrasts,
        offset=offset,
        tol=tol,
        env=env,
        data_name=data_name,
    )
    return cast(LinearModel, build_lm(request))


def fwls(
    formula: str, data: Any = None, variance: str | None = None, **arguments: Unpack[UnweightedArguments]
) -> LinearModel:
    """Weighted least squares of `formula` on `data` for unknown variances, with any `arguments` of `lm` but weights.

    The log squared residuals are regressed on the model's terms, or on the formula `variance`, and each row gets the
    weight 1 / exp(fitted). Prediction intervals use that variance model for new rows.

    >>> fwls("dist ~ speed", dataset("cars"), variance="~ log(speed)").df_residual
    48
    """
    if "weights" in arguments:
        raise LmpyError("fwls estimates the weights; to give them yourself, use lm")
    unweighted = build_lm(new_request("lm", parse_formula(formula), data=data, **arguments))
    return LinearModel([fit_weighted(least_squares_fit(unweighted, "fwls"), variance)], build_lm)


def build_lm(request: Request) -> Model:
    fits = fit_model(request)
    return LinearModel(fits, build_lm) if len(fits) == 1 else MultivariateModel(fits, build_lm)
