"""What to say when a user asks for a name that R or statsmodels has, and lmpy spells otherwise."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from lmpy.errors import LmpyError, NoSuchName, suggestion
from lmpy.fitting.kinds import Kind, Trait

#: The right call, and the first guesses at it: as an attribute of a fit, a name in lmpy or an argument of `lm`.
_CALLS = {
    "fit.coef()": "params coef_ intercept_",
    'fit.tidy()["std.error"]': "bse",
    'fit.tidy()["statistic"]': "tvalues",
    'fit.tidy()["p.value"]': "pvalues p_values",
    "fit.summary().r_squared": "rsquared r_squared r2 score",
    "fit.summary().adj_r_squared": "rsquared_adj adj_r_squared",
    "fit.summary().fstatistic": "fvalue fstatistic",
    "fit.summary().f_p_value": "f_pvalue",
    "fit.confint()": "conf_int",
    "fit.vcov()": "cov_params",
    "fit.aic()": "AIC",
    "fit.bic()": "BIC",
    "fit.log_lik()": "logLik llf",
    "fit.extract_aic()": "extractAIC",
    "fit.deviance()": "ssr",
    "fit.df_residual": "df_resid",
    "fit.fitted()": "fittedvalues",
    "fit.resid()": "residuals",
    'fit.predict(newdata, interval="confidence")': "get_prediction",
    "fit.influence_measures()": "get_influence",
    "fit.step()": "stepAIC",
    "fit.drop1()": "dropterm",
    'fit.add1("~ .^2")': "addterm",
    "fit.anova()": "effects",
    'emmeans(fit, "~ factor").pairs(), or linear_hypothesis': "glht",
    'glm(formula, data, family="quasipoisson"), as there is no negative binomial': "glm_nb",
    'lm("y ~ x", data).summary(), whose test of the slope is that of the correlation': "cor_test",
    "fit.plot_terms()": "termplot",
    "fit.plot_added()": "avPlots",
    "anova(fit, type=2)": "Anova anova_lm",
    "tukey_hsd(fit)": "TukeyHSD",
    "coeftest(fit, vcov_hc)": "cov_type get_robustcov_results",
    "regression_table([fit, ...])": "stargazer modelsummary summary_col",
    "lm(formula, data), which is fitted at once": "fit ols OLS",
    "glm(formula, data, family=...)": "family",
}
_GUESSES = {guess: call for call, guesses in _CALLS.items() for guess in guesses.split()}


def no_attribute(model: object, kind: Kind, base: type, name: str) -> NoSuchName:
    """For a name that a model lacks. `base` is the class that all models descend from."""
    missing = f"{type(model).__name__!r} object has no attribute {name!r}"
    if name.startswith("_"):
        return NoSuchName(missing)
    if call := _GUESSES.get(name):
        return NoSuchName(f"{missing}; use {call}" if _suits(call, model, kind) else kind.refusal(name))
    if _is_a_method(base, name):
        return NoSuchName(kind.refusal(name))
    return NoSuchName(missing + suggestion(name, (each for each in dir(model) if not each.startswith("_"))))


def no_name(name: str, public: Iterable[str], base: type) -> NoSuchName:
    """For a name that is not among lmpy's `public` ones."""
    missing = f"module 'lmpy' has no attribute {name!r}"
    if name.startswith("_"):
        return NoSuchName(missing)
    if name in _GUESSES:
        return NoSuchName(f"{missing}; use {_GUESSES[name]}")
    if _is_a_method(base, name):
        return NoSuchName(f"{missing}; it belongs to a fit, so use fit.{name}{'()' if _is_called(base, name) else ''}")
    return NoSuchName(missing + suggestion(name, public))


def unused_argument(name: str, known: Iterable[str]) -> LmpyError:
    """For an argument that is not among the `known` ones of `lm`."""
    advice = f"; use {_GUESSES[name]}" if name in _GUESSES else suggestion(name, known)
    return LmpyError(f"unused argument '{name}'{advice}")


def _suits(call: str, model: object, kind: Kind) -> bool:
    """Whether the call would work on this kind of model."""
    if call.startswith("fit.summary()."):
        return Trait.LEAST_SQUARES in kind.traits
    method = re.match(r"fit\.(\w+)", call)
    return method is None or hasattr(type(model), method[1])


def _is_a_method(base: type, name: str) -> bool:
    return any(hasattr(model, name) for model in _descendants(base))


def _is_called(base: type, name: str) -> bool:
    return any(callable(getattr(model, name, None)) for model in _descendants(base))


def _descendants(parent: type[object]) -> Iterator[type]:
    for child in type.__subclasses__(parent):
        yield child
        yield from _descendants(child)
