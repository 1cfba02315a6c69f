"""`lmer`, what it returns, and `ranova`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack, cast

import numpy as np
import pandas as pd

from lmpy.data.callsite import name_of
from lmpy.diagnostics.influence import measure
from lmpy.errors import LmpyError, warn
from lmpy.fitting.arguments import DEFAULTS, NaAction, UpdateArguments, new_request, updated_request
from lmpy.fitting.kinds import FittedModel, Kind, Trait, unwrap
from lmpy.fitting.request import TOLERANCE, Request
from lmpy.formula.terms import parse_formula
from lmpy.formula.tree import Constant
from lmpy.inference import coefficients, per_row
from lmpy.inference.margins import with_margin, with_margins
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Shown
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.models.base import HasDesign, Model
from lmpy.models.guesses import unused_argument
from lmpy.models.methods import HasEstimates
from lmpy.models.mixed import leeway
from lmpy.models.mixed.checks import MIXED_CHECKS
from lmpy.models.mixed.fit import NO_DF, MixedFit, df_method, fit_mixed
from lmpy.models.mixed.prediction import predict
from lmpy.models.mixed.tables import anova, broom
from lmpy.models.mixed.tables.intervals import intervals
from lmpy.models.mixed.tables.random_effects import GroupCoefficients, RandomEffects, VarCorr
from lmpy.models.mixed.tables.summary import MixedSummary, fit_parts
from lmpy.models.mixed.terms import updated_formula
from lmpy.printing.parts import Part
from lmpy.printing.result import Result
from lmpy.validation import one_of, true_or_false

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

MIXED = Kind(
    "a mixed model",
    Trait.ESTIMATES | Trait.MEANS | Trait.LIKELIHOOD,
    "use its own summary(), anova() or drop1(), or emmeans(), ranova() or diagnose()",
)

DfMethod = Literal["Satterthwaite", "Kenward-Roger", "lme4"]
Effect = Literal["fixed", "ran_pars", "ran_vals", "ran_coefs"]


class MixedUpdateArguments(UpdateArguments, total=False):
    reml: bool | None


def lmer(
    formula: str,
    data: Any = None,
    *,
    reml: bool = True,
    subset: Any = None,
    weights: Any = None,
    na_action: NaAction = "omit",
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
    tol: float = TOLERANCE,
    env: Mapping[str, Any] | None = None,
    data_name: str | None = None,
    **unused: Never,
) -> MixedModel:
    """Fit a linear mixed model, as lmerTest's `lmer` does. The `formula` has random terms such as `(x | subject)`.

    The variances are estimated by restricted maximum likelihood, or by maximum likelihood if `reml` is false.
    `weights` are inverse residual variances. `data`, `subset`, `na_action`, `contrasts`, `offset`, `tol`, `env` and
    `data_name` are as for `lm`.

    >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).fixef().round(2).to_dict()
    {'(Intercept)': 251.41, 'Days': 10.47}
    """
    if "family" in unused:
        raise LmpyError("lmer fits a normal response and takes no `family`; lmpy has no glmer")
    if "control" in unused:
        raise LmpyError("lmer takes no `control`: it always runs to convergence, so leave the argument out")
    if unused:
        raise unused_argument(next(iter(unused)), {"reml", *DEFAULTS} - {"singular_ok"})
    request = new_request(
        "lmer",
        parse_formula(formula),
        data=data,
        subset=subset,
        weights=weights,
        na_action=na_action,
        contrasts=contrasts,
        offset=offset,
        tol=tol,
        env=env,
        data_name=data_name,
    )
    return build_lmer(reml, request)


def build_lmer(reml: bool | None, request: Request) -> MixedModel:
    reml = reml is None or true_or_false("reml", reml)
    fit = fit_mixed(reml, request.showing({"REML": None if reml else Constant("FALSE")}))
    for message in fit.cautions:
        warn(message)
    return MixedModel([fit], partial(build_lmer, reml))


def ranova(fit: FittedModel, reduce_terms: bool = True) -> AnovaTable:
    """lmerTest's likelihood ratio test of each random term of the `fit`.

    A term with slopes loses one slope at a time, unless `reduce_terms` is false: then each term goes as a whole. The
    p-values are on the safe side, as a variance of zero is at the edge of its range.

    >>> ranova(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))).to_frame()["LRT"].round(2).tolist()
    [nan, 42.84]
    """
    if not isinstance(fit, MixedModel):
        raise LmpyError(f"ranova takes a mixed model from lmer(), not a {type(fit).__name__}")
    return anova.random_term_tests(fit._fit, true_or_false("reduce_terms", reduce_terms))


class MixedModel(Model, HasDesign, HasEstimates, Result):
    """A linear mixed model fitted by `lmer`.

    >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
    >>> fit.ngrps, fit.converged, fit.is_singular
    ({'Subject': 18}, True, False)
    """

    _kind = MIXED
    _checks = MIXED_CHECKS

    @property
    def _fit(self) -> MixedFit:
        return cast(MixedFit, self._fits[0])

    def _layout(self) -> list[Part]:
        return fit_parts(self._fit)

    @property
    def reml(self) -> bool:
        """Whether the fit is by restricted maximum likelihood."""
        return self._fit.reml

    @property
    def converged(self) -> bool:
        """Whether the estimates are at a maximum of the likelihood."""
        return self._fit.converged

    @property
    def is_singular(self) -> bool:
        """Whether a variance is zero, or some random effects are perfectly correlated."""
        return self._fit.is_singular

    @property
    def ngrps(self) -> dict[str, int]:
        """The number of levels of each grouping factor."""
        return self._fit.level_counts

    def summary(
        self,
        ddf: DfMethod = "Satterthwaite",
        *,
        correlation: bool | None = None,
        digits: int | None = None,
        signif_stars: bool | None = None,
    ) -> MixedSummary:
        """The variance components, and t tests of the fixed effects.

        `ddf` is "Satterthwaite" or "Kenward-Roger", or "lme4" for no tests. The `correlation` of the fixed effects is
        printed if there are twelve at most, unless you say otherwise. `digits` and `signif_stars` are as for `lm`.

        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"))
        >>> fit.summary(ddf="Kenward-Roger").coefficients["df"].round(1).tolist()
        [22.8, 161.0]
        """
        fit = self._fit
        method = df_method(ddf)
        shown = Shown.of(correlation is None or correlation, digits, signif_stars)
        fit.warn_of_trouble()
        return MixedSummary(fit, method, fit.estimates_under(method), correlation, shown.digits, shown.signif_stars)

    def fixef(self, add_dropped: bool = False) -> pd.Series:
        """The fixed effects; with `add_dropped`, also NaN for each aliased one.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).fixef().round(2).tolist()
        [251.41, 10.47]
        """
        estimates = self._fit.estimates
        values = coefficients.coef(self._fit, true_or_false("add_dropped", add_dropped))
        return with_margin(
            values, leeway.SHARE * (estimates.padded(estimates.errors) if add_dropped else estimates.errors)
        )

    @property
    def coefficients(self) -> pd.Series:
        """The fixed effects; NaN for an aliased one."""
        return self.fixef(add_dropped=True)

    def to_frame(self) -> pd.DataFrame:
        """The fixed effects, as one column.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).to_frame().shape
        (2, 1)
        """
        return self.fixef().to_frame("Estimate")

    def ranef(self) -> RandomEffects:
        """Each level's predicted effects, by grouping factor, with their conditional variances.

        >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).ranef()["Subject"].shape
        (18, 2)
        """
        return RandomEffects(self._fit)

    def coef(self) -> GroupCoefficients:  # type: ignore[override]
        """Each level's own coefficients, by grouping factor. For the fixed effects alone, use `fixef`.

        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"))
        >>> fit.coef()["Subject"].loc["309"].round(1).tolist()
        [173.6, 10.5]
        """
        return GroupCoefficients(self._fit)

    def var_corr(self) -> VarCorr:
        """The variances and correlations of the random effects, and the residual variance.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).var_corr().to_frame()["grp"].tolist()
        ['Subject', 'Residual']
        """
        return VarCorr(self._fit)

    def vcov(self, complete: bool = False) -> pd.DataFrame:
        """The covariance matrix of the fixed effects; if `complete`, with NaN for the aliased ones.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).vcov().round(3).loc["Days", "Days"].item()
        0.647
        """
        matrix = super().vcov(complete)
        errors = np.sqrt(matrix.to_numpy().diagonal())
        return with_margin(matrix, 2 * leeway.SHARE * np.outer(errors, errors))

    def model_matrix(self, newdata: Any = None) -> pd.DataFrame:
        """The fixed effects' design matrix, of the rows used or of `newdata`. As in lme4, it has no aliased column.

        >>> list(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).model_matrix())
        ['(Intercept)', 'Days']
        """
        return super().model_matrix(newdata).iloc[:, self._fit.estimates.kept.tolist()]

    def sigma(self) -> float:
        """The residual standard deviation.

        >>> round(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).sigma(), 2)
        25.59
        """
        return self._fit.sigma

    def log_lik(self) -> float:
        """The log-likelihood; for a REML fit, the restricted one.

        >>> round(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).log_lik(), 2)
        -871.81
        """
        return self._fit.log_likelihood()

    def deviance(self) -> float:
        """-2 times `log_lik`: for a REML fit, the REML criterion.

        >>> round(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"), reml=False).deviance(), 2)
        1751.94
        """
        return self._fit.criterion

    def aic(self, k: float = 2) -> float:
        """Akaike's criterion, with a penalty of `k` for each parameter. Those of REML fits compare only random terms.

        >>> round(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).aic(), 2)
        1755.63
        """
        return self._fit.aic(k)

    def bic(self) -> float:
        """Schwarz's criterion.

        >>> round(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).bic(), 2)
        1774.79
        """
        return float(self._fit.bic())

    def confint(  # type: ignore[override]
        self,
        parm: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: Literal["profile", "wald", "Wald"] = "profile",
        *,
        signames: bool = True,
    ) -> pd.DataFrame:
        """Confidence intervals at this `level`, for all parameters or those named in `parm`.

        `parm` may also be "theta_" for the standard deviations and correlations, or "beta_" for the fixed effects. The
        `method` "profile" follows the likelihood; "wald" is quick, and gives normal intervals for the fixed effects
        alone. With `signames` false, the rows have names such as "sd_Days|Subject" in place of ".sig02".

        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy"))
        >>> fit.confint(".sig01").round(1).to_numpy().tolist()
        [[26.0, 52.9]]
        """
        profile = one_of("method", "wald" if method == "Wald" else method, ("profile", "wald")) == "profile"
        return intervals(self._fit, parm, level, profile, true_or_false("signames", signames))

    def anova(
        self,
        *others: FittedModel,
        type: SumsType | None = None,
        ddf: DfMethod | None = None,
        refit: bool = True,
        test: Literal["Chisq", "LRT"] | None = None,
    ) -> AnovaTable:
        """F tests of the fixed terms; or, with `others`, likelihood ratio tests between the fits.

        For one fit, `type` is 1, 2 or 3 (the default), and `ddf` is as for `summary`. Type 3 does not depend on the
        contrasts. Several fits, which may include one from `lm`, are compared by maximum likelihood; with `refit`
        false, REML fits with the same fixed effects are compared as they are. The only `test` for them is "Chisq".
        For one fit, `test="Chisq"` with `type` 2 or 3 gives the Wald tests of car's `Anova`.

        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
        >>> fit.anova().to_frame()["F value"].round(2).tolist()
        [45.85]
        >>> fit.anova(fit.update(". ~ . - Days")).to_frame()["Chisq"].round(2).tolist()
        [nan, 23.54]
        """
        fits = [unwrap(model, "anova with a mixed model", Trait.LIKELIHOOD) for model in (self, *others)]
        for fit in fits:
            fit.warn_of_trouble()
        if others:
            if type is not None or ddf is not None:
                raise LmpyError("`type` and `ddf` are for the F tests of one fit; several are compared by likelihood")
            one_of("test", "Chisq" if test is None else test, ("Chisq", "LRT"))
            names = [name_of(model, "") for model in (self, *others)]
            return anova.compared(fits, names, true_or_false("refit", refit))
        if test is not None:
            if test != "Chisq" or ddf is not None or type is None or numeral_of(type) == "I":
                raise LmpyError(
                    "anova of one mixed model gives F tests, whose df `ddf` chooses. "
                    'For car\'s Wald tests, give test="Chisq" with type=2 or type=3'
                )
            return anova.wald_tests(self._fit, numeral_of(type))
        method = df_method("Satterthwaite" if ddf is None else ddf)
        if method == NO_DF and type is not None and numeral_of(type) != "I":
            raise LmpyError("with ddf='lme4' the table is sequential; leave out `type`, or choose another `ddf`")
        return anova.term_tests(self._fit, numeral_of(3 if type is None else type), method)

    def drop1(
        self, scope: Any = None, *, ddf: DfMethod = "Satterthwaite", test: Literal["none", "Chisq"] | None = None
    ) -> AnovaTable:
        """The F test of each fixed term that no other contains, or of each in `scope`. `ddf` is as for `summary`.

        With `ddf="lme4"` the model is refitted by maximum likelihood without each term, and `test="Chisq"` adds
        likelihood ratio tests. As in lmerTest, `test` has no effect on the F tests.

        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
        >>> fit.drop1().to_frame()["DenDF"].round(1).tolist()
        [17.0]
        """
        self._fit.warn_of_trouble()
        with_test = one_of("test", "none" if test is None else test, ("none", "Chisq")) == "Chisq"
        if (method := df_method(ddf)) == NO_DF:
            return anova.drop1_by_likelihood(self._fit, scope, with_test)
        return anova.drop1(self._fit, scope, method)

    def predict(
        self,
        newdata: Any = None,
        *,
        re_form: str | None = None,
        allow_new_levels: bool = False,
        se_fit: bool = False,
        **unused: Never,
    ) -> Any:
        """One prediction for each row of `newdata`, or of the fit's own data.

        `re_form` is R code for the random terms to include: all by default, none for "NA" or "~ 0", or some, as in
        "~ (1 | school)". With `allow_new_levels`, a level that the fit has not seen has no effect of its own.
        `se_fit` adds standard errors to predictions without random terms.

        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
        >>> fit.predict({"Days": [9, 9], "Subject": ["308", "new"]}, allow_new_levels=True).round(1).tolist()
        [430.7, 345.6]
        """
        if "interval" in unused:
            raise LmpyError("predict has no `interval` for a mixed model; emmeans() gives means with intervals")
        if unused:
            raise unused_argument(next(iter(unused)), {"newdata", "re_form", "allow_new_levels", "se_fit"})
        return self._with_leeway(predict(self._fit, newdata, re_form, allow_new_levels, se_fit))

    def fitted(self) -> Any:
        """The fitted values, with the random effects. Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).fitted().round(1)[0].item()
        253.7
        """
        return self._with_leeway(per_row.fitted(self._fit))

    def resid(
        self, type: Literal["response", "working", "pearson", "deviance"] = "response", scaled: bool = False
    ) -> Any:
        """The residuals of this `type`: plain, or under the weights ("pearson" or "deviance"). If `scaled`, over sigma.

        >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).resid(scaled=True).max().round(2).item()
        5.18
        """
        residuals = per_row.resid(self._fit, one_of("type", type, ("response", "working", "pearson", "deviance")))
        if true_or_false("scaled", scaled):
            return self._with_leeway(residuals / self.sigma(), unit=1)
        return self._with_leeway(residuals)

    def _with_leeway(self, per_rows: Any, unit: float | None = None) -> Any:
        """Mark a result for each row with how far lme4's may be from it. A lazy result cannot be marked.

        The margin is a share of `unit`, which is the residual standard deviation by default.
        """
        if not isinstance(per_rows, pd.Series | pd.DataFrame):
            return per_rows
        return with_margin(per_rows, 2 * leeway.SHARE * (unit or self.sigma()))

    def hatvalues(self) -> pd.Series:
        """Each row's leverage, through both the fixed and the random effects.

        >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).hatvalues().round(3)[0].item()
        0.229
        """
        return self._with_leeway(measure(self._fit, "hatvalues", lambda each: each.hat, pad=0), 0.5)

    def cooks_distance(self) -> pd.Series:
        """lme4's approximation to how far each row moves the fit, with the variances held fixed.

        >>> int(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).cooks_distance().idxmax())
        59
        """
        distances = measure(self._fit, "cooks_distance", lambda each: each.cooks_distance)
        return self._with_leeway(distances, distances.max())

    def plot(self, which: int | Sequence[int] = (1, 2, 3, 5), id_n: int = 3, *, ax: Target = None) -> Figure:
        """The diagnostic panels numbered in `which`, as for a linear model, with the `id_n` most extreme rows labelled.

        Panel 1, Pearson residuals against fitted values, is lme4's plot. `ax` is your own axes or empty figure.

        >>> len(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).plot().axes)
        4
        """
        from lmpy.plots.residuals import diagnostic_plots

        return diagnostic_plots(self._fit, which, id_n, ax)

    def plot_ranef(
        self, groups: str | Sequence[str] | None = None, level: float = 0.95, *, ax: Target = None
    ) -> Figure:
        """A caterpillar plot: each level's predicted effects in order, with intervals at this `level`.

        It has a panel for each effect of each grouping factor, or of those in `groups`. `ax` is your own axes, one for
        each panel, or an empty figure to draw on.

        >>> len(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).plot_ranef().axes)
        2
        """
        from lmpy.models.mixed.plots import caterpillar_plot

        return caterpillar_plot(self._fit, groups, level, ax)

    def update(self, formula: str | None = None, **arguments: Unpack[MixedUpdateArguments]) -> Self:
        """Refit with a changed `formula`, where `.` is what stood there, or with other `arguments` of `lmer`.

        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy"))
        >>> fit.update(". ~ . - (Days | Subject) + (1 | Subject)", reml=False).formula
        'Reaction ~ Days + (1 | Subject)'
        """
        fit = self._fit
        reml = arguments.pop("reml", "REML" not in fit.request.shown)
        if arguments.get("data") is None:
            fit.rows("update without `data`")
        changed = fit.request.formula
        if formula is not None:
            changed = updated_formula(fit.terms.formula, parse_formula(formula, needs_response=False))
        return cast(Self, build_lmer(reml, updated_request(fit.request, changed, arguments)))

    def tidy(
        self,
        conf_int: bool = False,
        conf_level: float = 0.95,
        *,
        effects: Effect | Sequence[Effect] = ("fixed", "ran_pars"),
        conf_method: Literal["wald", "Wald", "profile"] = "wald",
        ddf: DfMethod = "Satterthwaite",
    ) -> pd.DataFrame:
        """broom.mixed's row for each of the `effects`: "fixed", "ran_pars", "ran_vals" or "ran_coefs".

        `conf_int` adds intervals at `conf_level`. By the `conf_method` "wald" they are t intervals, on the df that
        `ddf` names; by "profile" they are those of `confint`, which the standard deviations have too.

        >>> lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).tidy()["term"].tolist()
        ['(Intercept)', 'Days', 'sd__(Intercept)', 'sd__Observation']
        """
        level = conf_level if true_or_false("conf_int", conf_int) else None
        method = one_of("conf_method", "wald" if conf_method == "Wald" else conf_method, ("wald", "profile"))
        return broom.tidy(self._fit, effects, level, method == "profile", df_method(ddf))

    def glance(self) -> pd.DataFrame:
        """broom.mixed's one row for the model.

        >>> list(lmer("Reaction ~ Days + (1 | Subject)", dataset("sleepstudy")).glance())
        ['nobs', 'sigma', 'logLik', 'AIC', 'BIC', 'REMLcrit', 'df.residual']
        """
        margins = dict.fromkeys(("logLik", "AIC", "BIC", "REMLcrit", "deviance"), leeway.DEVIANCE)
        return with_margins(self._fit.glance(), margins | {"sigma": leeway.relative})

    def augment(
        self, data: Any = None, newdata: Any = None, *, re_form: str | None = None, allow_new_levels: bool = False
    ) -> pd.DataFrame:
        """broom.mixed's fitted values, residuals and leverages, beside the model frame, the fit's `data`, or `newdata`.

        `re_form` and `allow_new_levels` are as for `predict`. The column .fixed has the fixed part alone.

        >>> lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")).augment()[".fixed"].round(1)[0].item()
        251.4
        """
        return broom.augment(self._fit, data, newdata, re_form, allow_new_levels)
