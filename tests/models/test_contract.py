"""Every kind of model with every public function and method: the right answer, or an `LmpyError` that says why not."""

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
NEW = FRAME.head(3)

MAKERS = {
    "lm": lambda d: lm("y ~ x + g", d),
    "weighted": lambda d: lm("y ~ x + g", d, weights="w"),
    "aliased": lambda d: lm("y ~ x + I(2 * x) + g", d),
    "aov": lambda d: aov("y ~ x + g", d),
    "strata": lambda d: aov("y ~ g + Error(id/g)", d),
    "responses": lambda d: lm("cbind(y, v) ~ x + g", d),
    "aov of responses": lambda d: aov("cbind(y, v) ~ x + g", d),
    "manova": lambda d: manova("cbind(y, v) ~ x + g", d),
    "fwls": lambda d: fwls("y ~ x + g", d),
    "glm": lambda d: glm("k ~ x + g", d, family="poisson"),
    "quasi": lambda d: glm("k ~ x + g", d, family="quasipoisson", weights="w"),
    "rlm": lambda d: rlm("y ~ x + g", d),
    "pcr": lambda d: pcr("y ~ x + g", d, ncomp=2),
    "ridge": lambda d: lm_ridge("y ~ x + g", d, lambdas=[0, 1]),
    "groups": lambda d: lm_list("y ~ x | g", d),
    "subsets": lambda d: regsubsets("y ~ x + g", d),
}
LEAST_SQUARES = {"lm", "weighted", "aliased", "aov", "fwls"}
FORMS = {"loaded": MAKERS.keys() - {"strata", "subsets"}, "dask": MAKERS.keys() - {"strata"}}
CLASSES = {each for name in lmpy.__all__ if isinstance(each := getattr(lmpy, name), type) and issubclass(each, Model)}
CLASSES.add(BestSubsets)

ARGUMENTS = {
    "add1": ("~ . + z",),
    "fit": (2,),
    "update": (". ~ . + z",),
    "plot_fit": ("x",),
    "linear_hypothesis": ("x = 0",),
    "delta_method": ("x / gb",),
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


def function_use(name):
    return lambda fit: getattr(lmpy, name)(fit, *ARGUMENTS.get(name, ()), **KEYWORDS.get(name, {}))


def member_use(name):
    def use(fit):
        member = getattr(fit, name)
        arguments = (2,) if name == "coef" and isinstance(fit, BestSubsets) else ARGUMENTS.get(name, ())
        return member(*arguments) if inspect.ismethod(member) else member

    return use


USES = {f"{name}()": function_use(name) for name in FUNCTIONS} | {name: member_use(name) for name in MEMBERS}
USES |= {
    "predict(newdata)": lambda fit: fit.predict(NEW),
    "predict(interval)": lambda fit: fit.predict(NEW, interval="confidence", se_fit=True),
    "model_matrix(newdata)": lambda fit: fit.model_matrix(NEW),
    "anova(type=2)": lambda fit: lmpy.anova(fit, type=2),
    "anova(vcov)": lambda fit: lmpy.anova(fit, type=2, vcov=lmpy.vcov_hc),
    "anova(nested)": lambda fit: lmpy.anova(fit, fit.update(". ~ . + z")),
    "shapiro_test()": lmpy.shapiro_test,
    "aov(fit)": lambda fit: aov(fit).summary(),
}
ONLY_LEAST_SQUARES = [
    *("bgtest()", "boxcox()", "bptest()", "dwtest()", "resettest()", "shapiro_test()", "tukey_hsd()", "model_tables()")
]


@functools.cache
def model(kind, form="memory"):
    if form == "loaded":
        with tempfile.TemporaryDirectory() as folder:
            model(kind).save(f"{folder}/fit.json")
            return lmpy.load(f"{folder}/fit.json")
    return MAKERS[kind](dd.from_pandas(FRAME, 2) if form == "dask" else FRAME)


@functools.cache
def outcome(kind, use, form="memory"):
    """The result, or the refusal. Any other exception or warning fails the test."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", LmpyWarning)
        try:
            result = USES[use](model(kind, form))
        except LmpyError as refusal:
            return refusal
        except Exception as error:
            error.add_note(f"in {use}")
            raise
        pyplot.close("all")
        return result.compute() if isinstance(result, dd.Series | dd.DataFrame) else result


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


@pytest.mark.parametrize("kind", MAKERS)
def test_what_rests_on_least_squares_takes_nothing_else(kind):
    answered = {use for use in ONLY_LEAST_SQUARES if not isinstance(outcome(kind, use), LmpyError)}
    if kind in LEAST_SQUARES:
        assert answered == set(ONLY_LEAST_SQUARES)
    else:
        assert answered == ({"model_tables()"} if kind == "strata" else set())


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
