"""Random data sets with a response in categories, and questions about their models, in R and in lmpy."""

import json

import numpy as np
import pandas as pd

from lmpy import LmpyWarning
from lmpy.errors import ignoring
from tests.cases import evaluate

METHODS = ["logistic", "probit", "loglog", "cloglog", "cauchit"]
RIGHT_SIDES = [
    *("x", "x + g", "x * h", "g * h", "g + o + z", "poly(z, 2) + h", "log(pos) + flag", "x + z + g + h", "1"),
    *("h + h:x", "ns(z, 2) + o", "x + I(2 * x) + h", "x + z + I(x - z) + g", "x:z + flag * h"),
]
# R's polr stops the Cauchy distribution at 100, which costs it 0.3% in each tail. These lines fit the whole of it.
CAUCHIT = """
X <- model.matrix(fit)[, names(coef(fit)), drop = FALSE]; y <- as.integer(model.response(fit$model))
w <- if (is.null(model.weights(fit$model))) 1 else model.weights(fit$model); shift <- fit$lp - drop(X %*% coef(fit))
dev <- function(p) {
  eta <- drop(X %*% p[seq_len(ncol(X))]) + shift; cuts <- c(-Inf, tail(p, length(fit$zeta)), Inf)
  if (is.unsorted(cuts)) Inf else -2 * sum(w * log(pcauchy(cuts[y + 1] - eta) - pcauchy(cuts[y] - eta)))
}
steps <- list(reltol = 1e-15, maxit = 1e4, ndeps = rep(1e-5, fit$edf))
best <- optim(c(coef(fit), fit$zeta), dev, method = "BFGS", control = steps)
errors <- sqrt(diag(2 * solve(optimHess(best$par, dev, control = list(ndeps = rep(1e-4, fit$edf))))))
"""


# car's Anova refits every polr as logistic, and forgets the weights of counts. These lines refit the model itself.
TYPE_2 = """
members <- attr(terms(fit), "factors") > 0
without <- function(labels) if (length(labels)) update(fit, paste(c(". ~ .", labels), collapse = " - ")) else fit
t(sapply(colnames(members), function(label) {
  containing <- names(which(apply(members >= members[, label], 2, all)))
  small <- without(containing); large <- without(setdiff(containing, label))
  c(deviance(small) - deviance(large), large$edf - small$edf)
}))
"""


def random_frame(rng):
    n, count = int(rng.choice([150, 300, 600])), int(rng.integers(3, 6))
    labels = [str(each) for each in rng.permutation(["none", "some", "Much", "all", "é"])[:count]]
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(-1, 2, n), "pos": rng.lognormal(size=n)})
    frame["g"] = rng.choice(["b", "a", "C"], n)
    frame["h"] = pd.Categorical(rng.choice(["on", "off"], n), ["on", "off"])
    frame["o"] = pd.Categorical(rng.choice(["lo", "mid", "hi"], n), ["lo", "mid", "hi"], ordered=True)
    frame["flag"] = np.where(rng.random(n) < 0.4, "TRUE", "FALSE")
    frame["w"] = rng.choice([0, 1, 2, 3, 7], n)
    frame["share"] = rng.uniform(0.2, 2, n)
    latent = 0.6 * frame.x - 0.3 * frame.z + 0.5 * (frame.g == "a") + rng.logistic(size=n)
    frame["y"] = pd.qcut(latent, np.linspace(0, 1, count + 1) ** rng.uniform(0.7, 1.3), labels=labels)
    frame["text"] = frame.y.astype(str)
    frame["two"] = np.where(latent > 0.3, "yes", "no")
    for j, name in enumerate(["c1", "c2", "c3"]):
        frame[name] = rng.poisson(np.exp(0.2 * j * frame.x)) + (j == 1)
    # The same columns in other units.
    frame["huge"], frame["year"] = frame.x * 2.0**40, frame.z + 20_000
    if rng.random() < 0.4:
        frame.loc[rng.choice(n, 6), ["x", "huge"]] = np.nan
        frame.loc[rng.choice(n, 3), ["y", "text"]] = np.nan
    types = {"g": "text", "text": "text", "two": "text", "flag": "logical"}
    factors = {name: frame[name].cat for name in ("h", "o", "y")}
    return frame, types | {name: {"levels": list(c.categories), "ordered": c.ordered} for name, c in factors.items()}


def random_model(rng, ordered):
    """The code that makes `fit` from `d` in R and in lmpy, and what the questions must know of it."""
    right = str(rng.choice(RIGHT_SIDES))
    response = "y" if ordered else str(rng.choice(["y", "y", "text", "two", "cbind(c1, c2, c3)"]))
    offset = ""
    if rng.random() < 0.25 and (ordered or response in ("two", "cbind(c1, c2, c3)")):
        offset = " + offset(cbind(0, share, pos / 9))" if "cbind" in response else " + offset(share / 2)"
    formula = f"{response} ~ {right}{offset}"
    in_r, in_python, before = [], [], ""
    if weights := rng.choice(["", "", "w", "share"]):
        in_r.append(f"weights = {weights}")
        in_python.append(f'weights="{weights}"')
    if rng.random() < 0.3:
        in_r.append("subset = pos < 3")
        in_python.append('subset="pos < 3"')
    if rng.random() < 0.3:
        in_r.append("na.action = na.exclude")
        in_python.append('na_action="exclude"')
    if "h" in right.split() and rng.random() < 0.5:
        # polr fails on a `contrasts` argument, so R's factor carries its own.
        contrast = rng.choice(["contr.sum", "contr.helmert"])
        before = f'contrasts(d$h) <- "{contrast}"; '
        in_python.append(f'contrasts={{"h": "{contrast}"}}')
    method = str(rng.choice(METHODS)) if ordered else ""
    if ordered:
        in_r += [f'method = "{method}"', "Hess = TRUE", "CONTROL"]
        in_python.append(f'method="{method}"')
    else:
        in_r += ["trace = FALSE", "CONTROL"]
    function = "polr" if ordered else "multinom"
    tight = "control = list(reltol = 1e-15, maxit = 1e4)" if ordered else "reltol = 1e-15, maxit = 1e4"
    r = f"library(MASS); library(nnet); d <<- d; {before}fit <- {function}({formula}, d, {', '.join(in_r)})\n"
    return {
        "r": r.replace("CONTROL", tight),
        "r_default": r.replace(", CONTROL", ""),
        "py": f'fit = {function}("{formula}", d, {", ".join(in_python)})\n',
        "right": right,
        "method": method,
        "aliased": "I(" in right,
        "offset": bool(offset),
        "weighted": bool(weights) or "cbind" in response,
    }


def questions(model):
    """R's code, lmpy's code, and the tolerance beside the largest number. Without one, the text is compared."""
    method, plain = model["method"], not model["aliased"] and model["right"] != "1"
    if method == "cauchit":
        yield CAUCHIT + "best$value", "[fit.deviance()]", 1e-9
        yield CAUCHIT + "cbind(best$par, errors)", "fit.summary().coefficients.iloc[:, :2]", 1e-4
        return
    yield "c(deviance(fit), AIC(fit), BIC(fit), fit$edf)", "[fit.deviance(), fit.aic(), fit.bic(), fit.edf]", 1e-9
    yield "fitted(fit)", "fit.fitted()", 1e-5
    if method or not model["aliased"]:  # nnet shares an effect out among aliased columns.
        yield "coef(fit)", "fit.coef()", 1e-4
        yield "vcov(fit)", "fit.vcov()", 1e-4
        yield "fit", "fit", None
        yield "summary(fit, digits = 3, correlation = TRUE)", "fit.summary(digits=3, correlation=True)", None
    if not model["offset"]:  # R's predictions for new rows forget the offset.
        yield 'predict(fit, na.omit(d)[1:9, ], type = "probs")', 'fit.predict(d.dropna().head(9), type="probs")', 1e-5
    if plain and model["same_rows"]:
        yield TYPE_2, "anova(fit, type=2).to_frame().iloc[:, :2]", 1e-6
    if plain and method:
        yield "confint(fit)", "fit.confint()", 2e-3
    if plain and not model["weighted"] and not model["offset"] and "exclude" not in model["r"]:
        yield "sandwich::sandwich(fit)", 'vcov_hc(fit, "HC0")', 1e-4
    if plain and model["same_rows"]:
        yield 'as.matrix(dropterm(fit, test = "Chisq"))[, 1:3]', 'fit.drop1(test="Chisq").to_frame().iloc[:, :3]', 1e-9
    if model["right"] == "x + z + g + h":
        # R cannot fit these units, so it is asked about the same model in others.
        rescaled = 'fit.update(". ~ . - x - z + huge + year")'
        yield "fitted(fit)", f"{rescaled}.fitted()", 1e-5
        yield "deviance(fit)", f"[{rescaled}.deviance()]", 1e-9


def random_models(seed, count, folder, ordered):
    """Models that have a finite maximum, each with its data in the folder."""
    rng, types, models = np.random.default_rng([seed, ordered]), {}, []
    while len(models) < count:
        name = f"d{len(types)}"
        frame, types[name] = random_frame(rng)
        frame.to_csv(folder / f"{name}.csv", index=False, na_rep="NA")
        (folder / "types.json").write_text(json.dumps(types), "utf-8")
        model = random_model(rng, ordered) | {"data": [name]}
        model["same_rows"] = "x" not in model["right"] or frame.x.notna().all()
        model |= {key: f"d <- {name}; {model[key]}" for key in ("r", "r_default")} | {
            "py": f"d = {name}\n{model['py']}"
        }
        with ignoring(LmpyWarning):
            fit = evaluate(model | {"py": model["py"] + "fit"}, folder)[0]
        if not fit._fit.runaway:
            models.append(model)
    return models
