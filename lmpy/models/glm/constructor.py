"""`glm`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Never

from lmpy.fitting.arguments import DEFAULTS, NaAction, new_request
from lmpy.formula.terms import parse_formula
from lmpy.models.glm.control import DEFAULT, DEFAULT_FAMILY, READERS, changed_control
from lmpy.models.glm.families import Family
from lmpy.models.glm.model import GeneralisedModel, build_glm
from lmpy.models.guesses import unused_argument


def glm(
    formula: str,
    data: Any = None,
    *,
    family: str | Family = DEFAULT_FAMILY,
    start: Any = None,
    epsilon: float = 1e-8,
    maxit: int = 25,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float | None = None,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> GeneralisedModel:
    """Fit the generalised linear model of this `formula`, as R's `glm` does.

    `family` is R code: "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial" or
    "quasipoisson", perhaps with a link, as in 'Gamma(link = "log")'. A binomial response is 0 and 1, logical, two
    labels, `cbind(successes, failures)`, or shares with the numbers of trials as `weights`.

    The iterations begin at the coefficients in `start`, if given. They end when the deviance changes by less than
    `epsilon` of itself, or after `maxit`. `tol` is by default a thousandth of `epsilon`, from 1e-13 to 1e-7.
    `data`, `subset`, `na_action`, `singular_ok`, `contrasts`, `offset`, `env` and `data_name` are as for `lm`.

    >>> glm("am ~ wt", dataset("mtcars"), family="binomial").coef().round(3).to_dict()
    {'(Intercept)': 12.04, 'wt': -4.024}
    """
    if unused:
        raise unused_argument(next(iter(unused)), [*DEFAULTS, *READERS])
    control, shown = changed_control(DEFAULT, {"family": family, "start": start, "epsilon": epsilon, "maxit": maxit})
    request = new_request(
        "glm",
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
    return build_glm(control, request.showing(shown))
