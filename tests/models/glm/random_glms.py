"""Seeded random glm and rlm fits, as cases in the format of fixtures/."""

import json
import re

import numpy as np
import pandas as pd
from scipy import special

BINOMIAL = ["logit", "probit", "cauchit", "cloglog", "log"]
FAMILIES = {
    "gaussian": ["identity", "log", "inverse"],
    "binomial": BINOMIAL,
    "quasibinomial": BINOMIAL,
    "poisson": ["log", "identity", "sqrt"],
    "quasipoisson": ["log", "identity", "sqrt"],
    "Gamma": ["inverse", "identity", "log"],
    "inverse.gaussian": ["1/mu^2", "inverse", "identity", "log"],
}
RIGHT_SIDES = [
    "x", "x + z", "x + f", "f + g + z", "x * g", "f * g", "poly(x, 2) + g", "log(pos) + x + f", "0 + f", "0 + g + x",
    "x + I(2 * x) + z", "1", "g/x", "x + year", "ns(pos, 2) + f", "x + z + g + x:z", "I(x > 0) + pos",
]  # fmt: skip
NEW = "d[c(3, 5, 8), ]", "d.iloc[[2, 4, 7]]"
#: Each question's R and Python code. Those of the first list are printed, and those of the second are numbers.
TABLES = [
    ("fit", "fit"),
    ("summary(fit, correlation = TRUE)", "fit.summary(correlation=True)"),
    ("summary(fit, dispersion = 1.5)", "fit.summary(dispersion=1.5)"),
    ("anova(fit)", "fit.anova()"),
    *((f'anova(fit, test = "{each}")', f'fit.anova(test="{each}")') for each in ("Chisq", "F", "Rao", "Cp")),
    *((f'drop1(fit, test = "{each}")', f'fit.drop1(test="{each}")') for each in ("Chisq", "F", "Rao")),
    *(
        (f'add1(fit, ~ . + u + h, test = "{each}", k = 3)', f'fit.add1("~ . + u + h", test="{each}", k=3)')
        for each in ("LRT", "F", "Rao")
    ),
    ("anova(fit, update(fit, . ~ . + h))", 'anova(fit, fit.update(". ~ . + h"))'),
    ('anova(update(fit, . ~ . + u), fit, test = "Rao")', 'anova(fit.update(". ~ . + u"), fit, test="Rao")'),
    ("car::Anova(fit)", "anova(fit, type=2)"),
    ('car::Anova(fit, test = "F")', 'anova(fit, type=2, test="F")'),
    ("car::Anova(fit, type = 3)", "anova(fit, type=3)"),
    ('car::Anova(fit, test = "Wald")', 'anova(fit, type=2, test="Wald")'),
    ("step(fit, ~ . + u + h)", 'fit.step("~ . + u + h")'),
    ("lmtest::coeftest(fit)", "coeftest(fit)"),
    (
        'car::linearHypothesis(update(fit, . ~ . + u), "u = 0.1")',
        'linear_hypothesis(fit.update(". ~ . + u"), "u = 0.1")',
    ),
    ("lmtest::lrtest(fit, update(fit, . ~ . + u))", 'lrtest(fit, fit.update(". ~ . + u"))'),
]
#: The profile limits of the last coefficient, from a root finder in place of R's interpolation.
EXACT_LIMITS = """
b = na.omit(coef(fit)); x = model.matrix(fit)[, names(b), drop = FALSE]; j = length(b); s = summary.glm(fit)
gain = function(at) {
  held = glm.fit(x[, -j, drop = FALSE], fit$y, fit$prior.weights, etastart = fit$linear.predictors, family = fit$family,
    offset = at * x[, j] + if (is.null(fit$offset)) 0 else fit$offset, control = list(epsilon = 1e-13, maxit = 200))
  stopifnot(fit$converged, held$converged, j == 1 || !held$boundary)
  (held$deviance - fit$deviance) / s$dispersion - qchisq(0.95, 1)
}
e = s$coefficients[j, 2]
sapply(c(-3, 3), function(far) uniroot(gain, b[j] + c(0, far * e), tol = 1e-10 * e)$root)"""
NUMBERS = [
    *[(EXACT_LIMITS, "fit.confint(fit.coef().dropna().index[-1])")] * 4,
    *((f'resid(fit, "{each}")', f'fit.resid("{each}")') for each in ("deviance", "pearson", "working", "response")),
    *((f"{each}(fit)", f"fit.{each}()") for each in ("hatvalues", "rstandard", "rstudent", "dfbetas", "dffits")),
    *((f"{each}(fit)", f"fit.{each}()") for each in ("dfbeta", "covratio", "vcov", "fitted")),
    ("cooks.distance(fit)", "fit.cooks_distance()"),
    ('resid(fit, "partial")', 'fit.resid("partial")'),
    ('predict(fit, type = "terms")', 'fit.predict(type="terms")'),
    ("cbind(fit$weights, fit$prior.weights, fit$y)", "np.transpose([fit.weights, fit.prior_weights, fit.y])"),
    ("car::vif(update(fit, . ~ . + u + h))", 'vif(fit.update(". ~ . + u + h"))'),
    ("sandwich::vcovHC(fit)", "vcov_hc(fit)"),
    ("sandwich::vcovCL(fit, d[names(fitted(fit)), 'trials'])", 'vcov_cl(fit, "~ trials")'),
    ("broom::glance(fit)", "fit.glance()"),
    ("c(AIC(fit), BIC(fit), sigma(fit), nobs(fit))", "[fit.aic(), fit.bic(), fit.sigma(), fit.nobs()]"),
    ("confint.default(fit)", 'fit.confint(method="wald")'),
    (
        f'do.call(cbind, predict(fit, {NEW[0]}, "response", se.fit = TRUE)[1:2])',
        f'fit.predict({NEW[1]}, type="response", se_fit=True)',
    ),
]
ROBUST_TABLES = [
    ("fit", "fit"),
    ("summary(fit, correlation = TRUE)", "fit.summary(correlation=True)"),
    ("lmtest::coeftest(fit)", "coeftest(fit)"),
    ("car::Anova(fit)", "anova(fit, type=2)"),
]
ROBUST_NUMBERS = [
    ("fit$w", "fit.robustness_weights"),
    ("vcov(fit)", "fit.vcov()"),
    ("fitted(fit)", "fit.fitted()"),
    ("confint.default(fit)", "fit.confint()"),
    ("resid(fit)", "fit.resid()"),
    ("hatvalues(fit)", "fit.hatvalues()"),
    ("sandwich::vcovHC(fit)", "vcov_hc(fit)"),
    (f"do.call(cbind, predict(fit, {NEW[0]}, se.fit = TRUE)[1:2])", f"fit.predict({NEW[1]}, se_fit=True)"),
]

#: Where R's answer is wrong or means nothing, as docs/reference/differences.md lists, R is made to stop and give none.
#: Each is a pattern for the question, and what must hold in R. test_using_a_glm.py has the right answers.
CONDITIONS = [
    ("add1.*Rao", "is.null(fit$offset)"),
    ("(add1|drop1).*Rao", 'attr(terms(fit), "intercept") == 1'),
    ("sandwich::", 'if (inherits(fit, "rlm")) is.null(fit$call$weights) else all(fit$prior.weights > 0)'),
    ("dffits|dfbetas|covratio|rstudent", "df.residual(fit) > 1"),
    ("lmtest::lrtest", "is.finite(AIC(fit))"),
    ("car::Anova", "fit$converged"),
    ("step", "is.finite(fit$null.deviance)"),
]
#: R goes on with a refit that has diverged, where lmpy shortens the step. This makes R stop there too.
STOP_IF_DIVERGED = """if (!isS4(stats::glm.fit)) trace("glm.fit", where = asNamespace("stats"), print = FALSE,
  exit = quote(if (any(abs(as.numeric(returnValue()$coefficients)) > 1e10, na.rm = TRUE)) stop("a fit diverged")))"""


def guarded(question):
    return "".join(f"stopifnot({holds}); " for pattern, holds in CONDITIONS if re.match(pattern, question)) + question


def random_frame(rng):
    n = int(rng.choice([14, 25, 40, 80, 200]))
    x, z, u = rng.normal(size=(3, n))
    frame = pd.DataFrame({"x": x, "z": z * 10.0 ** rng.integers(-2, 4), "u": u, "pos": rng.lognormal(1, 0.4, n)})
    frame["year"], frame["k"] = rng.integers(1990, 2020, n), rng.integers(0, 6, n)
    frame["w"], frame["trials"] = rng.uniform(0.3, 3, n), rng.integers(rng.integers(2), 15, n)
    for name, labels in (("f", ["lo", "Mid", "hi"]), ("g", ["a", "b"]), ("h", ["p", "q", "r"])):
        frame[name] = rng.permutation(np.resize(labels, n))
    signal = rng.choice([0.1, 0.3, 0.6]) * (x + (frame["g"] == "b") - u / 2).to_numpy()
    mean, chance = 5 * np.exp(signal / 2), special.expit(2 * signal - rng.choice([0, 1]))
    frame["binary"], frame["hits"] = rng.binomial(1, chance), rng.binomial(frame["trials"], chance)
    frame["label"] = np.where(frame["binary"], "yes", "no")
    frame["count"] = rng.poisson(mean * rng.choice([0.3, 1, 10]))
    frame["amount"] = mean * rng.gamma(12, 1 / 12, n) * 10.0 ** rng.integers(-1, 3)
    frame["wild"] = 3 + 4 * signal + rng.standard_t(2, n)
    if rng.random() < 0.2:
        frame.loc[rng.choice(n, 2), "x"] = None
    levels = {"f": ["lo", "Mid", "hi"], "label": ["no", "yes"]}
    return frame, {"g": "text", "h": "text"} | {key: {"levels": each, "ordered": False} for key, each in levels.items()}


def random_glm(rng):
    """The response, and the arguments as R code."""
    family = str(rng.choice([*FAMILIES, "binomial", "poisson"]))
    link = str(rng.choice([FAMILIES[family][0], *FAMILIES[family]]))
    arguments = {"family": family if link == FAMILIES[family][0] else f'{family}(link = "{link}")'}
    response = "count" if "poisson" in family else "amount"
    if rng.random() < 0.3:
        arguments["weights"] = str(rng.choice(["w", "k + 1", "k"]))
    if "binomial" in family:
        response = str(rng.choice(["binary", "label", "I(binary > 0)", "cbind(hits, trials - hits)", "hits/trials"]))
        if response == "hits/trials":
            arguments["weights"] = "trials"
    if rng.random() < 0.3:
        arguments["offset"] = "log(pos)/4" if link in [*BINOMIAL, "identity", "sqrt"] else "pos/1e+06"
    return response, arguments


def random_rlm(rng):
    arguments = {"weights": "w"} if rng.random() < 0.3 else {}
    psi = rng.choice(["", "bisquare", "hampel"])
    return "wild", arguments | ({"psi": f"psi.{psi}"} if psi else {})


def random_cases(seed, count, folder, robust=False):
    """Write `count` frames to the folder. Return a list for each model: its summary, then four more questions."""
    rng, models, types = np.random.default_rng(seed), [], {}
    tables, numbers = (ROBUST_TABLES, ROBUST_NUMBERS) if robust else (TABLES, NUMBERS)
    for number in range(count):
        name = f"d{number}"
        frame, types[name] = random_frame(rng)
        frame.to_csv(folder / f"{name}.csv", index=False, na_rep="NA", float_format="%.6g")
        response, arguments = (random_rlm if robust else random_glm)(rng)
        formula = f"{response} ~ {rng.choice(RIGHT_SIDES)}"
        if "offset" in arguments and rng.random() < 0.5:
            formula += f" + offset({arguments.pop('offset')})"
        if rng.random() < 0.15:
            arguments["subset"] = "k != 2"
        in_r = "".join(f", {key} = {code}" for key, code in arguments.items())
        in_python = "".join(f", {key}={code!r}" for key, code in arguments.items())
        if rng.random() < 0.1:
            maxit = rng.integers(1, 5)
            in_r, in_python = f"{in_r}, maxit = {maxit}", f"{in_python}, maxit={maxit}"
        function = "rlm" if robust else "glm"
        opening = "library(MASS)" if robust else f"capture.output({STOP_IF_DIVERGED})"
        asked = [(("summary(fit)", "fit.summary()"), {"prints": ""})]
        asked += [(tables[i], {"prints": ""}) for i in rng.choice(len(tables), 2, replace=False)]
        asked += [(numbers[i], {"values": []}) for i in rng.choice(len(numbers), 2, replace=False)]
        models.append(
            [
                {
                    "id": f"{seed}-{number}",
                    "data": [name],
                    "r": f"{opening}; d = {name}; fit = {function}({formula}, data = d{in_r}); {guarded(r)}",
                    "py": f"d = {name}\nfit = {function}({formula!r}, data=d{in_python})\n{py}",
                    **answer,
                }
                for (r, py), answer in asked
            ]
        )
    (folder / "types.json").write_text(json.dumps(types), "utf-8")
    return models
