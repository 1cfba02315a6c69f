"""What `glm` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self, Unpack, cast

import pandas as pd

from lmpy.diagnostics import influence
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import UpdateArguments
from lmpy.fitting.kinds import GENERALISED
from lmpy.fitting.request import Request
from lmpy.inference import likelihood
from lmpy.inference import per_row as cases
from lmpy.inference.predict import predict
from lmpy.inference.summary import Shown
from lmpy.models.base import HasDesign, Model
from lmpy.models.estimates import HasEstimates
from lmpy.models.glm.anova import with_refits
from lmpy.models.glm.control import READERS, Control, changed_control
from lmpy.models.glm.deviance_methods import HasDevianceTests
from lmpy.models.glm.families import Family
from lmpy.models.glm.fit import GlmFit, at_dispersion, fit_glm
from lmpy.models.glm.scorer import DevianceScorer
from lmpy.models.glm.summary import GlmSummary, glm_parts
from lmpy.models.influence import HasInfluence
from lmpy.models.reports import HasGlmReports
from lmpy.models.selection import HasSelection
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.saving.fits import SavedModel


class GlmUpdateArguments(UpdateArguments, total=False):
    family: str | Family | None
    start: Any
    epsilon: float | None
    maxit: int | None


def build_glm(control: Control, request: Request) -> GeneralisedModel:
    return GeneralisedModel([fit_glm(control, request)], partial(build_glm, control))


class GeneralisedModel(
    Model, HasDesign, HasDevianceTests, HasEstimates, HasInfluence, HasSelection, HasGlmReports, Result
):
    """A fitted generalised linear model.

    >>> fit = glm("am ~ wt", dataset("mtcars"), family="binomial")
    >>> round(fit.null_deviance, 2), fit.df_null, fit.iter, fit.converged
    (43.23, 31, 6, True)
    """

    _kind = GENERALISED
    _scorer = DevianceScorer

    @property
    def _fit(self) -> GlmFit:
        return cast(GlmFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return glm_parts(self._fit)

    def _saved(self) -> SavedModel:
        return Model._saved(replace(self, _fits=[with_refits(self._fit)]))

    @property
    def family(self) -> Family:
        """The family and its link."""
        return self._fit.family

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with the intercept and offset alone."""
        return self._fit.null_deviance

    @property
    def df_null(self) -> int:
        """The degrees of freedom of `null_deviance`."""
        return self._fit.df_null

    @property
    def iter(self) -> int:
        """The number of Fisher scoring iterations."""
        return self._fit.iterations

    @property
    def converged(self) -> bool:
        """Whether the deviance had settled within `maxit` iterations."""
        return self._fit.converged

    @property
    def boundary(self) -> bool:
        """Whether the last step had to be shortened to stay in the link's range."""
        return self._fit.boundary

    @property
    def linear_predictors(self) -> Any:
        """The fitted values of the rows used, on the scale of the link."""
        return cases.per_row(self._fit, "linear_predictors", lambda each: each.linear_predictor, padded=False)

    @property
    def y(self) -> Any:
        """The response of the rows used, as numbers; for a binomial family, the share of successes."""
        return cases.per_row(self._fit, "y", lambda each: each.response, padded=False)

    @property
    def prior_weights(self) -> Any:
        """The given weight of each row used, or 1; times its trials for a `cbind` response. R's `weights(fit)`."""
        return cases.per_row(self._fit, "prior_weights", lambda each: each.prior_weights, padded=False)

    @property
    def weights(self) -> Any:
        """The working weights of the last iteration, as R's `fit$weights`. See `prior_weights` for the given ones."""
        return cases.per_row(self._fit, "weights", lambda each: each.root_weights**2, padded=False)

    def summary(
        self,
        correlation: bool = False,
        digits: int | None = None,
        signif_stars: bool | None = None,
        *,
        dispersion: float | None = None,
    ) -> GlmSummary:
        """The coefficient table, the dispersion and the deviances.

        It prints with `digits`, with or without `signif_stars`, and with the coefficients' `correlation` if asked.
        A given `dispersion` is taken as known.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").summary().coefficients["z value"].round(3).tolist()
        [2.67, -2.801]
        """
        return GlmSummary(at_dispersion(self._fit, dispersion), Shown.of(correlation, digits, signif_stars))

    def resid(self, type: Literal["deviance", "pearson", "working", "response", "partial"] = "deviance") -> Any:
        """The residuals of this `type`; "partial" has a column for each term.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").resid("pearson").max().item(), 3)
        3.198
        """
        return cases.resid(self._fit, type)

    def predict(
        self,
        newdata: Any = None,
        *,
        type: Literal["link", "response", "terms"] = "link",
        se_fit: bool = False,
        interval: Literal["none", "confidence"] | None = "none",
        level: float = 0.95,
        terms: str | Sequence[str] | None = None,
        rankdeficient: Literal["NA", "simple"] = "NA",
    ) -> Any:
        """One prediction for each row of `newdata`, or of the fit's own data, on the scale that `type` names.

        `se_fit` adds standard errors. `interval="confidence"` adds limits at this `level`, which are made on the link
        scale. `terms` and `rankdeficient` are as for a linear model.

        >>> fit = glm("am ~ wt", dataset("mtcars"), family="binomial")
        >>> fit.predict({"wt": [3]}, type="response", interval="confidence").round(3).to_dict("list")
        {'fit': [0.492], 'lwr': [0.228], 'upr': [0.76]}
        """
        if isinstance(interval, str) and interval and "prediction".startswith(interval):
            raise LmpyError('a prediction interval is not defined for a glm; use interval="confidence" for the mean')
        return predict(
            self._fit,
            newdata,
            se_fit=se_fit,
            interval=interval,
            level=level,
            type=type,
            terms=terms,
            rankdeficient=rankdeficient,
        )

    def update(self, formula: str | None = None, **arguments: Unpack[GlmUpdateArguments]) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `glm`.

        >>> glm("carb ~ wt", dataset("mtcars"), family="poisson").update(family="quasipoisson").family.family
        'quasipoisson'
        """
        control, shown = changed_control(self._fit.control, {k: v for k, v in arguments.items() if k in READERS})
        request = self._changed(formula, {name: value for name, value in arguments.items() if name not in READERS})
        return cast(Self, build_glm(control, request.showing(shown)))

    def rstandard(self, type: Literal["deviance", "pearson"] = "deviance") -> pd.Series:  # type: ignore[override]
        """The residuals of this `type` over their standard errors.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").rstandard().idxmax()
        'Maserati Bora'
        """
        return influence.rstandard(self._fit, type)

    def sigma(self) -> float:
        """The square root of the dispersion.

        >>> round(glm("mpg ~ wt", dataset("mtcars")).sigma(), 3)
        3.046
        """
        return float(self._fit.sigma)

    def deviance(self) -> float:
        """The residual deviance.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").deviance(), 3)
        19.176
        """
        return self._fit.deviance

    def log_lik(self) -> float:
        """The log-likelihood; NaN for a quasi family.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").log_lik(), 3)
        -9.588
        """
        return self._fit.log_lik

    def extract_aic(self, k: float = 2) -> tuple[int, float]:
        """The number of coefficients, and the AIC that `step` prints, with a penalty of `k` for each of them.

        >>> round(glm("am ~ wt", dataset("mtcars"), family="binomial").extract_aic()[1], 3)
        23.176
        """
        return likelihood.extract_aic(self._fit, 0, k)
