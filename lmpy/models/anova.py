"""`anova` as a function. Each kind of model makes its own table."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

from lmpy.errors import LmpyError
from lmpy.fitting.kinds import FittedModel, kind_of
from lmpy.inference.coefficients import Covariance
from lmpy.inference.results import AnovaTable
from lmpy.inference.term_tests import SumsType
from lmpy.models.guesses import unused_argument


class AnovaOptions(TypedDict, total=False):
    type: SumsType
    test: (
        Literal["F", "Chisq", "LRT", "LR", "Wald", "Rao", "Cp", "Pillai", "Wilks", "Hotelling-Lawley", "Roy", False]
        | None
    )
    vcov: Covariance
    dispersion: float | None
    ddf: str | None
    refit: bool
    correction: str
    es: str | Sequence[str]
    observed: str | Sequence[str] | None
    mse: bool
    intercept: bool
    p_adjust_method: str | None


def anova(*fits: FittedModel, **options: Unpack[AnovaOptions]) -> AnovaTable:
    """The analysis of variance or deviance of one fit, or the comparison of nested `fits`.

    For one fit, `type=1` gives R's sequential tests, and 2 and 3 those of car's `Anova`, which can take a robust
    `vcov`. `test` has R's default and choices for the kind of model: for nested linear models "F", "Chisq", "Cp"
    or None. Among the other `options`, a glm takes a known `dispersion`, a mixed model `ddf` and `refit`, and
    an `aov_car` fit those of its own `anova`.

    >>> mtcars = dataset("mtcars")
    >>> table = anova(lm("mpg ~ wt", mtcars), lm("mpg ~ wt + hp", mtcars))
    >>> table.to_frame()["F"].round(3).tolist()
    [nan, 12.381]
    """
    if not fits:
        raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
    for name in options.keys() - AnovaOptions.__optional_keys__:
        raise unused_argument(name, AnovaOptions.__optional_keys__)
    for fit in fits:
        if kind_of(fit) is None:
            raise LmpyError(f"anova takes fits, such as those from lm() or glm(), not a {type(fit).__name__}")
    first: Any = fits[0]
    for name in options.keys() - inspect.signature(first.anova).parameters.keys():
        raise LmpyError(first._kind.refusal(f"anova with `{name}`"))
    table: AnovaTable = first.anova(*fits[1:], **options)
    return table
