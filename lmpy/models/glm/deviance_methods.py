"""The methods of a glm that fit it again: the analysis of deviance, and profile intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal, cast

import pandas as pd

from lmpy.errors import LmpyError
from lmpy.fitting.fit import Fit
from lmpy.fitting.kinds import FittedModel, Kind, Trait, unwrap
from lmpy.inference import coefficients
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.inference.results import AnovaTable
from lmpy.inference.wald import wald_by_term
from lmpy.models.glm import anova as deviance
from lmpy.models.glm.fit import GlmFit, at_dispersion
from lmpy.models.glm.profile import profile_confint
from lmpy.models.lm.anova import SumsType, check_type_3, numeral_of
from lmpy.validation import one_of


class HasDevianceTests:
    _kind: ClassVar[Kind]
    _fits: Sequence[Fit]

    def anova(
        self,
        *others: FittedModel,
        type: SumsType = 1,
        test: Literal["Chisq", "LRT", "F", "Rao", "Cp", "LR", "Wald", False] | None = None,
        vcov: Covariance = None,
        dispersion: float | None = None,
    ) -> AnovaTable:
        """The analysis of deviance: of the terms in turn, or of this fit and `others` that are nested.

        `test` is "Chisq" (or "LRT"), "F", "Rao", "Cp" or False; by default "F" where the dispersion is estimated, and
        else "Chisq". A given `dispersion` is taken as known. With `type` 2 or 3, the tests are those of car's `Anova`:
        "LR" by default, "F", or "Wald", which is the one that can take a robust `vcov`.

        >>> glm("am ~ wt + hp", dataset("mtcars"), family="binomial").anova().to_frame()["Deviance"].round(3).tolist()
        [nan, 24.054, 9.117]
        """
        fits = [at_dispersion(_glm_of(each), dispersion) for each in (self, *others)]
        fit, numeral = fits[0], numeral_of(type)
        if numeral == "I":
            if vcov is not None:
                raise LmpyError("a covariance matrix gives Wald tests: use it with type=2 or 3, or in waldtest")
            return deviance.nested(fits, test) if others else deviance.sequential(fit, test)
        if others:
            raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
        default = "LR" if vcov is None else "Wald"
        chosen = one_of("test", default if test is None or test is False else test, ("LR", "LRT", "Chisq", "F", "Wald"))
        if dispersion is not None and (vcov is not None or chosen == "F"):
            raise LmpyError('with type 2 or 3, a known `dispersion` is for test="LR" or "Wald", without `vcov`')
        if chosen == "Wald" or vcov is not None:
            if chosen in ("LR", "LRT"):
                raise LmpyError('a likelihood ratio test takes no `vcov`; use test="Wald"')
            estimates = fit.estimates if vcov is None else estimates_of(self, "anova", vcov)
            return wald_by_term(fit, estimates, numeral, "F" if chosen == "F" else "Chisq")
        if not fit.terms.terms:
            raise LmpyError("the model contains only an intercept, so it has no term to test")
        if numeral == "III":
            check_type_3(fit.design, fit.solution)
        return deviance.by_term(fit, numeral, chosen)

    def confint(
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        vcov: Covariance = None,
        *,
        df: float | None = None,
        method: Literal["profile", "wald"] | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals at this `level`, for all coefficients or those named in `parm`.

        The default `method`, "profile", finds where the deviance has risen by the chi-squared quantile; a limit that it
        never reaches is infinite. "wald" is R's `confint.default`. A robust `vcov`, or degrees of freedom `df` in place
        of the normal distribution, make the intervals Wald's.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").confint("wt").round(2).to_dict("list")
        {'2.5 %': [-7.7], '97.5 %': [-1.83]}
        """
        plain = vcov is None and df is None
        default = "profile" if plain else "wald"
        if one_of("method", default if method is None else method, ("profile", "wald")) == "wald":
            return coefficients.confint(estimates_of(self, "confint", vcov, df), parm, level)
        if not plain:
            raise LmpyError('profile intervals take no `vcov` or `df`; use method="wald"')
        return profile_confint(cast(GlmFit, self._fits[0]), parm, level)


def _glm_of(model: FittedModel) -> GlmFit:
    fit = unwrap(model, "anova", Trait(0))
    if not isinstance(fit, GlmFit):
        raise LmpyError(f"anova cannot compare a glm with {model._kind.description}; fit all the models with glm")
    return fit
