"""Whatever an argument of a model's method holds, the answer is a result or a refusal."""

import contextlib
import inspect

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, aov, coeftest, dataset, glm, linear_hypothesis, lm, lm_list, manova, rlm, vcov_cl

CARS = dataset("mtcars").astype({"cyl": "category"})
FIT = lm("mpg ~ wt", CARS)
MODELS = {
    "lm": FIT,
    "aov": aov("mpg ~ cyl", CARS),
    "glm": glm("am ~ wt", CARS, family="binomial"),
    "rlm": rlm("mpg ~ wt", CARS),
    "responses": lm("cbind(mpg, hp) ~ cyl", CARS),
    "manova": manova("cbind(mpg, hp) ~ cyl", CARS),
    "groups": lm_list("mpg ~ wt | cyl", CARS),
}
ODD = [None, 2.5, 10**400, "x", np.ones(3), pd.NA, np.eye(2) * 1j, {"cyl": {"a": [[1], [1, 2]]}}]


@pytest.mark.filterwarnings("error", "ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_no_argument_gives_a_raw_exception(kind):
    model = MODELS[kind]
    for name, method in inspect.getmembers(type(model), inspect.isfunction):
        if name.startswith(("_", "plot", "save", "to_")):
            continue
        needed = {"scope": "~ . + qsec"} if name == "add1" else {}
        for parameter in list(inspect.signature(method).parameters.values())[1:]:
            if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            is_flag = isinstance(parameter.default, bool)
            for value in ODD:
                with pytest.raises(LmpyError) if is_flag else contextlib.suppress(LmpyError):
                    assert str(method(model, **needed | {parameter.name: value}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: linear_hypothesis(FIT, np.array([0, 1j])), "must be equations or a matrix"),
        (lambda: linear_hypothesis(FIT, "wt", np.array([1j])), "one number for each row"),
        (lambda: glm("mpg ~ wt", CARS, start=np.array([1j, 1])), "finite numbers"),
        (lambda: glm("mpg ~ wt", CARS, epsilon=10**400), "'epsilon' must be"),
        (lambda: glm("mpg ~ wt", CARS, famly="poisson"), "family"),
        (lambda: rlm("mpg ~ wt", CARS, method="MM"), "unused argument 'method'"),
        (lambda: coeftest(FIT, cluster="~ cyl"), "unused argument 'cluster'"),
        (lambda: coeftest(FIT, vcov_cl, clusters="~ cyl"), "do not suit"),
        (lambda: MODELS["responses"].summary()[1.5], "no response 1.5"),
        (lambda: MODELS["responses"].predict(CARS, se_fit=np.ones(2)), "`se_fit`"),
        (lambda: MODELS["glm"].anova(type=2, test="F", dispersion=3), "known `dispersion`"),
    ],
)
def test_the_refusal_names_the_cause(call, words):
    with pytest.raises(LmpyError, match=words):
        call()
