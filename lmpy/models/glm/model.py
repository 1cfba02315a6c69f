"""`glm`, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Never, Self, Unpack, cast

import pandas as pd

from lmpy.diagnostics.influence import measure
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import DEFAULTS, NaAction, UpdateArguments, new_request
from lmpy.fitting.kinds import FittedModel, Kind, Trait, unwrap
from lmpy.fitting.request import SIGNATURES, Request, Signature
from lmpy.formula.terms import parse_formula
from lmpy.inference import coefficients
from lmpy.inference.adjust import AdjustMethod
from lmpy.inference.coefficients import Covariance, estimates_of
from lmpy.inference.per_row import per_row, resid
from lmpy.inference.predict import predict
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Shown
from lmpy.inference.term_tests import SumsType, check_type_3, numeral_of
from lmpy.inference.wald import wald_by_term
from lmpy.models.base import HasDesign, Model
from lmpy.models.glm.anova import adjusted_table, nested_table, sequential_table
from lmpy.models.glm.checks import GLM_CHECKS
from lmpy.models.glm.control import DEFAULT, DEFAULT_FAMILY, READERS, Control, changed_control
from lmpy.models.glm.families import Family
from lmpy.models.glm.fit import GlmFit, at_dispersion, fit_glm
from lmpy.models.glm.profile import profile_confint
from lmpy.models.glm.scorer import DevianceScorer
from lmpy.models.glm.summary import GlmSummary, glm_parts
from lmpy.models.guesses import unused_argument
from lmpy.models.methods import HasEstimates, HasFittedValues, HasInfluence, HasSelection
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.reports import broom
from lmpy.validation import one_of, true_or_false

SIGNATURES["glm"] = Signature(
    ("family", "data", "weights", "subset", "na.action", "start", "offset", "singular.ok", "contrasts"),
    tol=None,
    takes_counts=True,
)

GENERALISED = Kind(
    "a glm",
    Trait.ESTIMATES | Trait.MEANS | Trait.SCORES | Trait.LIKELIHOOD,
    "see diagnose(), anova() and emmeans() for a glm",
)


class GlmUpdateArguments(UpdateArguments, total=False):
    family: str | Family | None
    start: Any
    epsilon: float | None
    maxit: int | None


def build_glm(control: Control, request: Request) -> GeneralisedModel:
    return GeneralisedModel([fit_glm(control, request)], partial(build_glm, control))


class GeneralisedModel(Model, HasDesign, HasEstimates, HasFittedValues, HasInfluence, HasSelection, Result):
    """A fitted generalised linear model.

    >>> fit = glm("am ~ wt", dataset("mtcars"), family="binomial")
    >>> round(fit.null_deviance, 2), fit.df_null, fit.iter, fit.converged
    (43.23, 31, 6, True)
    """

    _kind = GENERALISED
    _scorer = DevianceScorer
    _checks = GLM_CHECKS

    @property
    def _fit(self) -> GlmFit:
        return cast(GlmFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return glm_parts(self._fit)

    @property
    def family(self) -> Family:
        """The family and its link."""
        return self._fit.control.family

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
        return per_row(self._fit, "linear_predictors", lambda each: each.linear_predictor, padded=False)

    @property
    def y(self) -> Any:
        """The response of the rows used, as numbers; for a binomial family, the share of successes."""
        return per_row(self._fit, "y", lambda each: each.response, padded=False)

    @property
    def prior_weights(self) -> Any:
        """The given weight of each row used, or 1; times its trials for a `cbind` response. R's `weights(fit)`."""
        return per_row(self._fit, "prior_weights", lambda each: each.prior_weights, padded=False)

    @property
    def weights(self) -> Any:
        """The working weights of the last iteration, as R's `fit$weights`. See `prior_weights` for the given ones."""
        return per_row(self._fit, "weights", lambda each: each.root_weights**2, padded=False)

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
        return resid(self._fit, type)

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
        return cast(Self, self._updated(formula, arguments))

    def _updated(self, formula: str | None, arguments: Mapping[str, Any]) -> Model:
        return build_glm(*self._changed_with_control(formula, arguments))

    def _changed_with_control(self, formula: str | None, arguments: Mapping[str, Any]) -> tuple[Control, Request]:
        own = {name: value for name, value in arguments.items() if name in READERS}
        control, shown = changed_control(self._fit.control, own)
        request = self._changed(formula, {name: value for name, value in arguments.items() if name not in own})
        return control, request.showing(shown)

    def rstandard(self, type: Literal["deviance", "pearson"] = "deviance") -> pd.Series:
        """The residuals of this `type` over their standard errors.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").rstandard().idxmax()
        'Maserati Bora'
        """
        if one_of("type", type, ("deviance", "pearson")) == "pearson":
            return measure(self._fit, "rstandard", lambda influence: influence.standardized_pearson)
        return measure(self._fit, "rstandard", lambda influence: influence.standardized)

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
        return self._fit.extract_aic(k)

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
        fit = fits[0]
        numeral = numeral_of(type)
        if numeral == "I":
            if vcov is not None:
                raise LmpyError("a covariance matrix gives Wald tests: use it with type=2 or 3, or in waldtest")
            return nested_table(fits, test) if others else sequential_table(fit, test)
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
            check_type_3(fit)
        return adjusted_table(fit, numeral, chosen)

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
        return profile_confint(self._fit, parm, level)

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        p_adjust: AdjustMethod | None = None,
        *,
        exponentiate: bool = False,
    ) -> pd.DataFrame:
        """broom's row for each coefficient. `conf_int` adds the intervals of `confint` at `conf_level`.

        `exponentiate` gives the estimates and limits as odds or rate ratios; the standard errors stay on the link
        scale. `p_adjust` names a method, and adds the column adj.p.value.

        >>> fit = glm("am ~ wt", dataset("mtcars"), family="binomial")
        >>> fit.tidy(exponentiate=True)["estimate"].round(4).iloc[1].item()
        0.0179
        """
        limits = self.confint(level=conf_level) if true_or_false("conf_int", conf_int) else None
        return broom.coefficient_rows(self._fit, limits, p_adjust, exponentiate)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model.

        >>> glm("am ~ wt", dataset("mtcars"), family="binomial").glance()["AIC"].round(3).item()
        23.176
        """
        return self._fit.glance()

    def augment(
        self,
        data: Any = None,
        newdata: Any = None,
        *,
        type_predict: Literal["link", "response"] = "link",
        type_residuals: Literal["deviance", "pearson"] = "deviance",
        se_fit: bool = False,
    ) -> pd.DataFrame:
        """broom's fitted values, residuals and influence, beside the model frame, the fit's `data`, or `newdata`.

        `type_predict` is the scale of the fitted values and, with `se_fit`, of their standard errors.
        `type_residuals` is the kind of residuals.

        >>> list(glm("am ~ wt", dataset("mtcars"), family="binomial").augment())
        ['am', 'wt', '.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        scale: Any = one_of("type_predict", type_predict, ("link", "response"))
        pearson = one_of("type_residuals", type_residuals, ("deviance", "pearson")) == "pearson"
        rows = broom.rows_to_augment(self._fit, newdata)
        predicted = self.predict(rows, type=scale, se_fit=se_fit)
        if rows is not None:
            return broom.augmented_new_rows(self._fit, predicted, rows, residuals=False)
        influence = self._fit.influence("augment")
        if pearson:
            measures = broom.influence_columns(
                influence, influence.cases.pearson_residuals, influence.standardized_pearson
            )
        else:
            measures = broom.influence_columns(influence, influence.cases.deviance_residuals, influence.standardized)
        return broom.augmented(self._fit, predicted, data, measures)


def _glm_of(model: FittedModel) -> GlmFit:
    fit = unwrap(model, "anova", Trait(0))
    if not isinstance(fit, GlmFit):
        raise LmpyError(f"anova cannot compare a glm with {model._kind.description}; fit all the models with glm")
    return fit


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

    `family` is R code: "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
    "quasipoisson" or "negative.binomial(theta)", perhaps with a link, as in 'Gamma(link = "log")'. A binomial
    response is 0 and 1, logical, two labels, `cbind(successes, failures)`, or shares with the numbers of trials as
    `weights`.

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
