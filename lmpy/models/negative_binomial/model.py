"""`glm_nb`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError, warn
from lmpy.fitting.arguments import FitArguments, UpdateArguments
from lmpy.fitting.kinds import FittedModel, Trait
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.fitting.submodels import request_for
from lmpy.formula.tree import Name
from lmpy.inference.coefficients import Covariance
from lmpy.inference.margins import with_margin
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Shown
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.models.base import Model
from lmpy.models.glm.control import DEFAULT, Control, changed_control
from lmpy.models.glm.fit import at_dispersion
from lmpy.models.glm.model import GENERALISED, GeneralisedModel
from lmpy.models.negative_binomial import leeway
from lmpy.models.negative_binomial.fit import NegativeBinomialFit, fit_glm_nb, with_theta
from lmpy.models.negative_binomial.tables import NegativeBinomialSummary, likelihood_ratio_tests
from lmpy.printing.parts import Part
from lmpy.validation import one_of

CountLink = Literal["log", "sqrt", "identity"]
_LINKS = ("log", "sqrt", "identity")

SIGNATURES["glm.nb"] = Signature(("data", "weights", "subset", "na.action", "start", "contrasts"), tol=None)


def glm_nb(
    formula: str | FittedModel,
    data: Any = None,
    *,
    link: CountLink | None = None,
    start: Any = None,
    epsilon: float = 1e-8,
    maxit: int = 25,
    **arguments: Unpack[FitArguments],
) -> NegativeBinomialModel:
    """Fit the negative binomial regression of `formula` on `data`, as MASS's `glm.nb` does.

    A count with mean mu has the variance mu + mu² / theta, and theta is estimated. `link` is "log" by default, "sqrt"
    or "identity". `start`, `epsilon`, `maxit` and the other `arguments` are as for `glm`. A Poisson glm in the
    formula's place brings its own data, link and arguments.

    >>> round(glm_nb("breaks ~ wool + tension", dataset("warpbreaks")).theta, 3)
    9.944
    """
    request = request_for("glm.nb", formula, Trait.LIKELIHOOD, data=data, **arguments)
    if not isinstance(formula, str):
        inherited = formula._fits[0].estimates.link.name
        link = link or cast(CountLink | None, None if inherited == "log" else inherited)
        if formula._fits[0].distribution != "poisson":
            raise LmpyError("glm_nb takes a formula, or a glm of counts")
    control, shown = changed_control(DEFAULT, {"start": start, "epsilon": epsilon, "maxit": maxit})
    return build_glm_nb(*_with_link(control, request.showing(shown | {"family": None}), link))


def _with_link(control: Control, request: Request, link: str | None) -> tuple[Control, Request]:
    name = "log" if link is None else one_of("link", link, _LINKS)
    return with_theta(control, np.inf, name), request.showing({"link": None if link is None else Name(name)})


def build_glm_nb(control: Control, request: Request) -> NegativeBinomialModel:
    return NegativeBinomialModel([fit_glm_nb(control, request)], partial(build_glm_nb, control))


class NegativeBinomialUpdateArguments(UpdateArguments, total=False):
    link: CountLink | None
    start: Any
    epsilon: float | None
    maxit: int | None


class NegativeBinomialModel(GeneralisedModel):
    """A negative binomial glm whose theta was estimated.

    As in R, `confint`, `drop1`, `add1` and the analysis of deviance of one fit hold theta at its estimate.

    >>> round(glm_nb("breaks ~ wool + tension", dataset("warpbreaks")).aic(), 2)
    408.76
    """

    _kind = GENERALISED._replace(description=NegativeBinomialFit.description)

    @property
    def _fit(self) -> NegativeBinomialFit:
        return cast(NegativeBinomialFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return leeway.with_coefficient_margins(super()._layout(), self._fit)

    def coef(self, complete: bool = True) -> pd.Series:
        """The coefficients; without the aliased ones if `complete` is false.

        >>> glm_nb("breaks ~ wool", dataset("warpbreaks")).coef().round(3).tolist()
        [3.435, -0.206]
        """
        margins = leeway.of_coefficients(self._fit)
        return with_margin(super().coef(complete), margins if complete else margins[margins > 0])

    @property
    def theta(self) -> float:
        """The shape: a count with mean mu has the variance mu + mu² / theta. Infinite without overdispersion."""
        return self._fit.theta

    @property
    def se_theta(self) -> float:
        """The standard error of `theta`."""
        return self._fit.se_theta

    def summary(
        self,
        correlation: bool = False,
        digits: int | None = None,
        signif_stars: bool | None = None,
        *,
        dispersion: float | None = None,
    ) -> NegativeBinomialSummary:
        """The summary of a glm, with theta. `correlation`, `digits`, `signif_stars` and `dispersion` are as there.

        >>> glm_nb("breaks ~ wool", dataset("warpbreaks")).summary().coefficients["z value"].round(2).tolist()
        [42.56, -1.79]
        """
        fit = cast(NegativeBinomialFit, at_dispersion(self._fit, dispersion))
        return NegativeBinomialSummary(fit, Shown.of(correlation, digits, signif_stars))

    def anova(
        self,
        *others: FittedModel,
        type: SumsType = 1,
        test: Literal["Chisq", "LRT", "F", "Rao", "Cp", "LR", "Wald", False] | None = None,
        vcov: Covariance = None,
        dispersion: float | None = None,
    ) -> AnovaTable:
        """Likelihood ratio tests of this fit and `others`, each with its own theta; or the table of this fit's terms.

        For one fit, `type`, `test`, `vcov` and `dispersion` are as for a glm.

        >>> fit = glm_nb("breaks ~ wool", dataset("warpbreaks"))
        >>> fit.anova(fit.update(". ~ . + tension")).to_frame()["LR stat."].round(3).tolist()
        [nan, 15.211]
        """
        if not others:
            if numeral_of(type) == "I":
                warn("tests made without re-estimating 'theta'; to re-estimate it, compare fits with anova(a, b)")
            return super().anova(type=type, test=test, vcov=vcov, dispersion=dispersion)
        if not all(isinstance(other, NegativeBinomialModel) for other in others):
            raise LmpyError('not all objects are of class "negbin"; to compare glm_nb with a Poisson glm, use lrtest')
        if numeral_of(type) != "I" or vcov is not None or dispersion is not None:
            raise LmpyError("anova of several glm_nb fits takes no `type`, `vcov` or `dispersion`")
        if test not in (None, "Chisq", "LRT"):
            warn("only Chi-squared LR tests are implemented")
        return likelihood_ratio_tests([cast(NegativeBinomialModel, model)._fit for model in (self, *others)])

    def update(  # type: ignore[override]
        self, formula: str | None = None, **arguments: Unpack[NegativeBinomialUpdateArguments]
    ) -> Self:
        """Refit with a changed `formula`, or with other `arguments` of `glm_nb`. Theta is estimated again.

        >>> round(glm_nb("breaks ~ wool", dataset("warpbreaks")).update(". ~ . + tension").theta, 3)
        9.944
        """
        return cast(Self, self._updated(formula, arguments))

    def _updated(self, formula: str | None, arguments: Mapping[str, Any]) -> Model:
        if "family" in arguments:
            raise LmpyError("glm_nb has no `family` to change; fit the other one with glm")
        others = {name: value for name, value in arguments.items() if name != "link"}
        control, request = self._changed_with_control(formula, others)
        if "link" in arguments:
            control, request = _with_link(control, request, arguments["link"])
        return build_glm_nb(control, request)
