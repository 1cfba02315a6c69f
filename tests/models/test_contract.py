"""Every kind of model with every public function and method: an answer where the table has one, else a refusal."""

import contextlib
import functools
import inspect
import io
import pickle
import tempfile
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import lmpy
from lmpy import LmpyError, LmpyWarning, aov, fwls, glm, lm, lm_list, lm_ridge, manova, pcr, regsubsets, rlm
from lmpy.models.base import Model
from lmpy.models.subsets.model import BestSubsets
from lmpy.printing.result import Result
from lmpy.testing import assert_matches_r

_rng, _rows = np.random.default_rng(11), np.arange(48)
FRAME = pd.DataFrame({name: _rng.uniform(1, 3, 48) for name in ("y", "v", "x", "z", "w", "unused_column")}).assign(
    g=np.array(["a", "b", "c"])[_rows % 3], id=(_rows // 3).astype(str), k=_rng.poisson(5, 48)
)
FRAME["id"] = "s" + FRAME["id"]
FRAME["arm"] = np.where(_rows < 24, "p", "Q")
FRAME["m"] = FRAME["y"] + np.sin(_rows // 3)
FRAME["grade"] = pd.Categorical.from_codes(_rng.integers(0, 3, 48), ["low", "mid", "high"], ordered=True)
NEW = FRAME.head(3)

#: Each takes the data, the name of the numeric predictor, and more arguments.
MAKERS = {
    "lm": lambda d, x, **more: lm(f"y ~ {x} + g", d, **more),
    "weighted": lambda d, x, **more: lm(f"y ~ {x} + g", d, weights="w", **more),
    "aliased": lambda d, x, **more: lm(f"y ~ {x} + I(2 * {x}) + g", d, **more),
    "stepped": lambda d, x, **more: lm(f"y ~ {x} + g + v", d, **more).step({"lower": f"~ {x} + g"}, trace=False),
    "aov": lambda d, x, **more: aov(f"y ~ {x} + g", d, **more),
    "fwls": lambda d, x, **more: fwls(f"y ~ {x} + g", d, **more),
    "strata": lambda d, x, **more: aov("y ~ g + Error(id/g)", d, **more),
    "repeated": lambda d, x, **more: lmpy.aov_car("y ~ arm + Error(id/g)", d, **more),
    "responses": lambda d, x, **more: lm(f"cbind(y, v) ~ {x} + g", d, **more),
    "aov of responses": lambda d, x, **more: aov(f"cbind(y, v) ~ {x} + g", d, **more),
    "manova": lambda d, x, **more: manova(f"cbind(y, v) ~ {x} + g", d, **more),
    "glm": lambda d, x, **more: glm(f"k ~ {x} + g", d, family="poisson", **more),
    "quasi": lambda d, x, **more: glm(f"k ~ {x} + g", d, family="quasipoisson", weights="w", **more),
    "glm_nb": lambda d, x, **more: lmpy.glm_nb(f"I(k^2) ~ {x} + g", d, **more),
    "rlm": lambda d, x, **more: rlm(f"y ~ {x} + g", d, **more),
    "lmer": lambda d, x, **more: lmpy.lmer(f"m ~ {x} + g + (1 | id)", d, **more),
    "polr": lambda d, x, **more: lmpy.polr(f"grade ~ {x} + g", d, **more),
    "multinom": lambda d, x, **more: lmpy.multinom(f"grade ~ {x} + g", d, **more),
    "pcr": lambda d, x, **more: pcr(f"y ~ {x} + g", d, ncomp=2, **more),
    "ridge": lambda d, x, **more: lm_ridge(f"y ~ {x} + g", d, lambdas=[0, 1], **more),
    "groups": lambda d, x, **more: lm_list(f"y ~ {x} + g | arm", d, **more),
    "subsets": lambda d, x, **more: regsubsets(f"y ~ {x} + g", d, **more),
}
LEAST_SQUARES = {"lm", "weighted", "aliased", "stepped", "aov", "fwls"}
FORMS = {"loaded": MAKERS.keys() - {"strata", "subsets"}, "dask": MAKERS.keys() - {"strata", "fwls"}}
CLASSES = {each for name in lmpy.__all__ if isinstance(each := getattr(lmpy, name), type) and issubclass(each, Model)}
CLASSES.add(BestSubsets)

ARGUMENTS = {
    "add1": ("~ . + z",),
    "fit": (2,),
    "update": (". ~ . + z",),
    "plot_fit": ("x",),
    "emmeans": ("~ g",),
    "emtrends": ("~ g",),
    "vcov_cl": ("~ id",),
}
KEYWORDS = {"emtrends": {"var": "x"}, "cross_validate": {"folds": 3}}
FUNCTIONS = [
    name
    for name in lmpy.__all__
    if inspect.isfunction(each := getattr(lmpy, name)) and {"fit", "fits"} & set(inspect.signature(each).parameters)
]
MEMBERS = sorted({name for kind in CLASSES for name in dir(kind) if name[0] != "_"} - {"save", "to_docx", "items"})


def arguments_of(name, fit):
    """A multinom has a coefficient for each category, and a factor between subjects cannot vary within them."""
    first = "`mid:x`" if isinstance(fit, lmpy.UnorderedModel) else "x"
    own = {"linear_hypothesis": (f"{first.strip('`')} = 0",), "delta_method": (f"exp({first})",)}
    if isinstance(fit, lmpy.RepeatedMeasuresModel):
        own["update"] = (". ~ . - arm",)
    if isinstance(fit, BestSubsets):
        own["coef"] = (2,)
    return (ARGUMENTS | own).get(name, ())


def function_use(name):
    return lambda fit: getattr(lmpy, name)(fit, *arguments_of(name, fit), **KEYWORDS.get(name, {}))


def member_use(name):
    def use(fit):
        member = getattr(fit, name)
        return member(*arguments_of(name, fit)) if inspect.ismethod(member) else member

    return use


def predict_with_interval(fit):
    if "interval" not in inspect.signature(fit.predict).parameters:
        raise LmpyError("this kind has no `interval`")
    return fit.predict(NEW, interval="confidence", se_fit=True)


USES = {f"{name}()": function_use(name) for name in FUNCTIONS} | {name: member_use(name) for name in MEMBERS}
USES |= {
    "predict(newdata)": lambda fit: fit.predict(NEW),
    "predict(interval)": predict_with_interval,
    "model_matrix(newdata)": lambda fit: fit.model_matrix(NEW),
    "anova(type=2)": lambda fit: lmpy.anova(fit, type=2),
    "anova(vcov)": lambda fit: lmpy.anova(fit, type=2, vcov=lmpy.vcov_hc),
    "anova(nested)": lambda fit: lmpy.anova(fit, fit.update(". ~ . + z")),
    "shapiro_test()": lmpy.shapiro_test,
    "aov(fit)": lambda fit: aov(fit).summary(),
}
GLMS = {"glm", "quasi", "glm_nb"}
CATEGORICAL = {"polr", "multinom"}
RESPONSES = {"responses", "aov of responses", "manova"}
WITH_QR = LEAST_SQUARES | GLMS | {"rlm"}
WITH_ESTIMATES = WITH_QR | CATEGORICAL | {"lmer"}
WITH_LIKELIHOOD = WITH_ESTIMATES - {"rlm"}
WITH_DESIGN = WITH_ESTIMATES | RESPONSES
EVERY = set(MAKERS)

#: What each kind must answer. It must refuse all the rest.
ANSWERED_BY = {
    "tidy to_frame to_html to_latex to_markdown": EVERY,
    "formula nobs update": EVERY - {"subsets"},
    "coef": EVERY - {"repeated"},
    "summary": EVERY - {"ridge", "groups"},
    "glance": EVERY - {"repeated", "pcr", "subsets"},
    "emmeans() joint_tests()": WITH_DESIGN | {"strata", "repeated"},
    "emtrends() coefficients confint df_residual model model_matrix model_matrix(newdata)": WITH_DESIGN,
    "rank vcov weights xlevels": WITH_DESIGN,
    "anova(type=2)": WITH_DESIGN | {"repeated"},
    "anova() anova": WITH_DESIGN - CATEGORICAL - {"rlm"} | {"repeated"},
    "anova(nested)": WITH_DESIGN - {"rlm", "fwls"},
    "deviance": WITH_DESIGN - {"rlm"},
    "predict predict(newdata)": WITH_DESIGN | {"pcr", "ridge"},
    "fitted": WITH_DESIGN | {"pcr", "repeated"},
    "resid": WITH_DESIGN - {"polr"} | {"pcr", "repeated"},
    "fitted_values": WITH_DESIGN - {"lmer"},
    "residuals": WITH_DESIGN - {"lmer", "polr"},
    "hatvalues": WITH_DESIGN - CATEGORICAL,
    "sigma": WITH_DESIGN - CATEGORICAL | {"groups"},
    "avg_slopes() coeftest() regression_table() delta_method() augment plot_coefficients plot_effects": WITH_ESTIMATES,
    "linear_hypothesis() vif() waldtest()": WITH_ESTIMATES - {"aliased"},
    "plot": WITH_ESTIMATES | {"pcr", "ridge", "subsets"},
    "vcov_hc() vcov_cl() newey_west()": WITH_QR | CATEGORICAL,
    "anova(vcov)": WITH_QR - {"aliased"} | CATEGORICAL,
    "compare_fits() diagnose() aic bic drop1 log_lik": WITH_LIKELIHOOD,
    "add1 extract_aic steps": WITH_LIKELIHOOD - {"lmer"},
    "lrtest() step": WITH_LIKELIHOOD - {"lmer", "quasi"},
    "alias plot_added plot_fit plot_terms": WITH_QR,
    "predict(interval)": WITH_QR | {"pcr"},
    "cross_validate()": WITH_QR | {"pcr", "ridge", "subsets"},
    "outlier_test() covratio dfbeta dfbetas dffits influence_measures rstandard rstudent": LEAST_SQUARES | GLMS,
    "cooks_distance": LEAST_SQUARES | GLMS | {"lmer"},
    "bgtest() boxcox() bptest() dwtest() ncv_test() resettest() shapiro_test() tukey_hsd()": LEAST_SQUARES,
    "model_tables()": LEAST_SQUARES | {"strata"},
    "aov(fit)": LEAST_SQUARES | RESPONSES,
    "effect_sizes()": LEAST_SQUARES | RESPONSES | {"strata", "repeated"},
    "boundary df_null family linear_predictors null_deviance prior_weights y": GLMS,
    "iter": GLMS | {"rlm"},
    "converged": GLMS | CATEGORICAL | {"rlm", "lmer"},
    "theta se_theta": {"glm_nb"},
    "robustness_weights": {"rlm"},
    "ranova() fixef is_singular ngrps plot_ranef ranef reml var_corr": {"lmer"},
    "edf lev": CATEGORICAL,
    "method zeta": {"polr"},
    "summary_aov": RESPONSES,
    "summary_lm": {"aov", "aov of responses"},
    "sphericity": {"strata"},
    "nice": {"repeated"},
    "explained_variance ncomp pca": {"pcr"},
    "best gcv lambdas scales select": {"ridge"},
    "fit": {"subsets"},
}
MUST_ANSWER = {use: kinds for uses, kinds in ANSWERED_BY.items() for use in uses.split()}


@functools.cache
def model(kind, form="memory"):
    if form == "loaded":
        with tempfile.TemporaryDirectory() as folder:
            model(kind).save(f"{folder}/fit.json")
            return lmpy.load(f"{folder}/fit.json")
    return MAKERS[kind](dd.from_pandas(FRAME, 2) if form == "dask" else FRAME, "x")


def answer(fit, use):
    """The result, or the refusal. Any other exception or warning fails the test."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", LmpyWarning)
        try:
            result = USES[use](fit)
        except LmpyError as refusal:
            return refusal
        except Exception as error:
            error.add_note(f"in {use}")
            raise
        pyplot.close("all")
        return result.compute() if isinstance(result, dd.Series | dd.DataFrame) else result


@functools.cache
def outcome(kind, use, form="memory"):
    with warnings.catch_warnings(action="ignore", category=LmpyWarning):
        return answer(model(kind, form), use)


def test_every_class_of_model_is_here():
    assert {type(model(kind)) for kind in MAKERS} == CLASSES


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_every_result_keeps_the_contract(kind):
    results = {use: outcome(kind, use) for use in USES} | {"the model": model(kind)}
    assert not isinstance(results["tidy"], LmpyError)
    for use, result in results.items():
        if isinstance(result, Result) and use != "family":
            assert all([result.to_html(), result.to_markdown(), result.to_latex()]), use
            assert all(isinstance(table, pd.DataFrame) for table in (result.to_frame(), result.tidy())), use
            assert_matches_r(result, f"{result}\n")
            stored = pickle.dumps(result)
            assert str(pickle.loads(stored)) == str(result), use
            assert b"unused_column" not in stored, use


def test_every_use_is_in_the_table():
    assert MUST_ANSWER.keys() == USES.keys()


@pytest.mark.parametrize("kind", MAKERS)
def test_a_kind_answers_what_the_table_says_and_refuses_the_rest(kind):
    refused = {use: str(result) for use in USES if isinstance(result := outcome(kind, use), LmpyError)}
    assert {use: why for use, why in refused.items() if kind in MUST_ANSWER[use]} == {}
    assert [use for use in USES if use not in refused and kind not in MUST_ANSWER[use]] == []


@pytest.mark.parametrize("kind", MAKERS)
def test_hasattr_tells_the_truth(kind):
    fit = model(kind)
    for name in set(MEMBERS) - set(dir(fit)):
        assert not hasattr(fit, name)
        assert name in str(outcome(kind, name))


def assert_same(found, expected, use):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_column_type=False, check_index_type=False, obj=use)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_names=False, check_index_type=False, obj=use)
    elif isinstance(expected, Result):
        assert str(found) == str(expected), use
    elif not isinstance(expected, Figure):
        assert found == (expected if isinstance(expected, str | dict) else pytest.approx(expected, nan_ok=True)), use


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize(("kind", "form"), [(kind, form) for form, kinds in FORMS.items() for kind in sorted(kinds)])
def test_loaded_and_dask_fits_agree_or_say_what_they_lack(kind, form):
    for use in USES:
        found, expected = outcome(kind, use, form), outcome(kind, use)
        if isinstance(expected, LmpyError):
            assert isinstance(found, LmpyError), use
        elif isinstance(found, LmpyError):
            assert ("rows" if form == "loaded" else "in memory") in str(found), use
        elif (kind, form) == ("pcr", "dask") and use in ("pca", "summary"):  # A component may have the other sign.
            assert_same(found.to_frame().abs(), expected.to_frame().abs(), use)
        else:
            assert_same(found, expected, use)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_no_answer_changes_with_the_options_or_with_env(kind, tmp_path):
    """Under ICU's order "a" comes before "B", and in C's after it."""
    data = FRAME.assign(g=FRAME["g"].replace("b", "B"))
    power = [2]

    def answers(fit):
        found = {use: answer(fit, use) for use in USES if "plot" not in use and kind in MUST_ANSWER[use]}
        found |= {"predict(newdata)": fit.predict(data.head())} if kind in MUST_ANSWER["predict"] else {}
        found |= {"a group": fit["p"].summary()} if kind == "groups" else {}
        found |= {"ridge": lm_ridge(fit, lambdas=1), "rlm": rlm(fit)} if kind == "lm" else {}
        if kind in FORMS["loaded"]:
            fit.save(tmp_path / "fit.json")
            found["save"] = (tmp_path / "fit.json").read_text()
        return {use: str(each) if isinstance(each, Result | LmpyError) else each for use, each in found.items()}

    with lmpy.options(contrasts=("contr.sum", "contr.helmert"), collation="C"):
        # One fit is asked now and the other later, so that nothing is remembered from the first asking.
        now, later = (MAKERS[kind](data, "f(x)", env={"f": lambda x: x ** power[0]}) for _ in range(2))
        expected = answers(now)
    power[0] = 3
    for use, found in answers(later).items():
        assert_same(found, expected[use], use)
