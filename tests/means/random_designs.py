"""Random designs, each with one question for emmeans, as R code and as Python code."""

import itertools

import numpy as np
import pandas as pd

RIGHT_SIDES = [
    "a + b", "a * b", "a * b + x", "a * x + b", "a * b * c", "a + b + c + x + z", "a * factor(k) + x",
    "a + poly(x, 2) * b", "a * b + ns(x, 3)", "a + b + log(z) * a", "a * two + b + x", "a + flag + b:x",
    "0 + a + b + x", "a / b + x", "a + inner + x", "a + b + x + I(2 * x)", "a * b + offset(log(z))", "o * a + x",
    "a:b", "(a + b + c)^2 + x + I(x^2)", "a * x * b",
]  # fmt: skip
MODELS = [
    ("lm", "y", None), ("lm", "y", None), ("lm", "y", None), ("lm", "y", None), ("lm", "y", None), ("lm", "y", None),
    ("aov", "y", None), ("lm", "log(y)", None), ("lm", "sqrt(y)", None), ("lm", "log10(y)", None),
    ("lm", "log(y + 1)", None), ("lm", "2 * sqrt(y + 0.5)", None), ("lm", "scale(y)", None), ("rlm", "y", None),
    ("glm", "n", "poisson"), ("glm", "cbind(s, f)", "binomial"), ('glm', 'cbind(s, f)', 'binomial("probit")'),
    ("glm", "y", "Gamma"), ('glm', 'y', 'Gamma("log")'), ("glm", "n", "quasipoisson"), ("glm", "log(y)", "gaussian"),
]  # fmt: skip
FAMILIES = [
    "pairwise", "pairwise", "pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrlk", "consec", "mean_chg", "poly",
    "eff", "del.eff",
]  # fmt: skip
ADJUSTMENTS = ["tukey", "sidak", "scheffe", "bonferroni", "holm", "hochberg", "hommel", "BH", "BY", "none"]
UNEQUAL_SLOPES = ["a * x + b", "a * x * b", "a + b + log(z) * a"]
SATURATED = ["a * b", "a * b * c", "a:b"]
STRATA = ["a * b + Error(id / b)", "a * b * c + Error(id / (b * c))", "a + b + c + Error(id)", "b * c + Error(id / b)"]


def unbalanced(rng):
    rows = int(rng.integers(70, 140))
    levels = {"a": ["ctl", "low-1", "mid", "top dose"][: rng.integers(2, 5)], "b": list("PQR")[: rng.integers(2, 4)]}
    levels |= {"c": ["u", "v"], "o": ["1", "2", "3"], "k": [5, 10, 20], "two": [0, 1], "flag": [False, True]}
    data = pd.DataFrame({name: rng.choice(own, rows, p=rng.dirichlet([12] * len(own))) for name, own in levels.items()})
    if rng.random() < 0.4 and len(levels["a"]) > 2:
        data = data[(data.a != levels["a"][-1]) | (data.b != "P")].reset_index(drop=True)
    rows, effect = len(data), 0.3 * (data.a == "ctl") + 0.2 * (data.b == "Q")
    data["inner"] = data.a.str[0] + (rng.integers(0, 3, rows) % (2 + (data.a == "ctl"))).astype(str)
    data["x"], data["z"], data["w"] = rng.normal(5, 2, rows), rng.uniform(1, 3, rows), rng.uniform(0.5, 2, rows)
    data["y"] = np.exp(effect + 0.05 * data.x + rng.normal(2, 0.2, rows)) * 10.0 ** rng.integers(-1, 4)
    data["n"], data["s"], data["f"] = (
        rng.poisson(np.exp(2 + effect)),
        rng.poisson(4 + 5 * effect),
        rng.poisson(4, rows) + 1,
    )
    data.loc[rng.integers(0, rows, 2), "x"] = np.nan
    return data


def balanced(rng):
    cells = itertools.product(range(3 * rng.integers(2, 5)), "PQR", "uv")
    data = pd.DataFrame([(f"s{i}", ["ctl", "low", "mid"][i % 3], b, c) for i, b, c in cells], columns=["id", *"abc"])
    data["y"] = 10 + rng.normal(size=len(data)) + 2 * rng.normal(size=12)[data.id.str[1:].astype(int)]
    return data.assign(o="1")


class Both:
    """The arguments of one call, in both languages."""

    def __init__(self, r=(), py=()):
        self.r, self.py = list(r), list(py)

    def add(self, r, py=None):
        self.r.append(r)
        self.py.append(py or r)

    def call(self, r, py=None):
        return f"{r}({', '.join(self.r)})", f"{py or r}({', '.join(self.py)})"


def is_nested(right):
    return "inner" in right or "a / b" in right


def fit_call(rng, right):
    function, response, family = ("aov", "y", None) if "Error" in right else MODELS[rng.integers(len(MODELS))]
    if function == "rlm" and right not in ("a + b", "a * x + b", "a + b + c + x + z"):
        function = "lm"  # R's rlm takes no aliased columns.
    if right in UNEQUAL_SLOPES and "+" in response:
        response = "y"  # R's note on contrasts of these trends is garbled.
    if "offset" in right and family == "Gamma":
        family = 'Gamma("log")'
    if "poly" in right or "ns(" in right:
        right = right.replace("x", "z")  # R's poly takes no NA.
    fit = Both([f"{response} ~ {right}", "data=d"], [f'"{response} ~ {right}"', "data=d"])
    if family:
        fit.add(f"family={family}", f"family='{family}'")
    if "Error" not in right and rng.random() < 0.25:
        fit.add("weights=two + 1", "weights='two + 1'")
    if "(" not in right and function in ("lm", "glm") and family != "Gamma" and rng.random() < 0.1:
        fit.add("offset=w / 10", "offset='w / 10'")
    return fit.call(function), function, right


def means_call(rng, function, right):
    words = set("".join(each if each.isalpha() else " " for each in right.split("+ Error")[0]).split())
    factors = [str(each) for each in rng.permutation(sorted(words & {"a", "b", "c", "o", "k", "two", "flag", "inner"}))]
    shown, covariate = factors[: rng.integers(1, 4)], next((each for each in "xz" if each in words), None)
    sets_covariate = covariate and not is_nested(right) and rng.random() < 0.3
    shown += [covariate] if sets_covariate and rng.random() < 0.7 else []
    # R miscounts the families of a nested factor.
    cut = len(shown) if is_nested(right) else rng.integers(1, min(2, len(shown)) + 1)
    specs = "~ " + " * ".join(shown[:cut]) + (" | " + " * ".join(shown[cut:]) if shown[cut:] else "")
    means = Both(["fit", specs], ["fit", f'"{specs}"'])
    if sets_covariate:
        means.add(f"at=list({covariate}=c(2.75, 1.5))", f"at={{'{covariate}': [2.75, 1.5]}}")
    elif "b" in words and "/" not in right and rng.random() < 0.1:
        means.add("at=list(b=c('Q', 'P'))", "at={'b': ['Q', 'P']}")
    if rng.random() < 0.4:
        means.add(f"weights='{rng.choice(['proportional', 'cells'])}'")
    if rng.random() < 0.15:
        means.add("level=0.9")
    if (
        function == "lm"
        and "*" not in right
        and ":" not in right
        and "/" not in right
        and "inner" not in right
        and rng.random() < 0.4
    ):
        means.add("vcov.=sandwich::vcovHC(fit)", "vcov=vcov_hc")
    # Where the model makes slopes equal, R tests their rounding errors.
    if right in UNEQUAL_SLOPES and shown[0] == "a" and (cut == 1 or right == "a * x * b") and rng.random() < 0.7:
        means.add(f"var='{covariate}'")
        return means.call("emtrends")
    if rng.random() < 0.5:
        means.add("type='response'")
    return means.call("emmeans")


def question(rng, function, right):
    r, py = "e", "e"
    # After regrid, R gives all the contrasts of Error() strata the same degrees of freedom, and rlm's as NaN.
    if "Error" not in right and rng.random() < 0.15 and function != "rlm":
        r, py = "regrid(e)", "e.regrid()"
    if rng.random() < 0.7:
        family = rng.choice(FAMILIES)
        asked = f"interaction='{family}'" if right in SATURATED and rng.random() < 0.5 else f"'{family}'"
        contrast = Both([r, asked], [asked])
        # R simulates the usual adjustment of these, or approximates it.
        if family in ("consec", "mean_chg") or "trt" in family or rng.random() < 0.5:
            contrast.add(f"adjust='{rng.choice(ADJUSTMENTS)}'")
        r, py = contrast.call("contrast", f"{py}.contrast")
    match rng.integers(6):
        case 0:
            return f"confint({r})", f"{py}.confint()"
        case 1:
            adjust = rng.choice(ADJUSTMENTS)
            return f"summary({r}, infer=TRUE, adjust='{adjust}')", f"{py}.summary(adjust='{adjust}')"
    return f"summary({r})", py


def random_case(seed, number):
    rng = np.random.default_rng([seed, number])
    has_strata = rng.random() < 0.1
    fit, function, right = fit_call(rng, str(rng.choice(STRATA if has_strata else RIGHT_SIDES)))
    steps = zip(fit, means_call(rng, function, right), question(rng, function, right), strict=True)
    r, py = (f"fit = {fit}; e = {means}; result = {asked}" for fit, means, asked in steps)
    if "inner" in right:  # R takes rounding errors for one more dimension of these families.
        r, py = r.replace("scheffe", "sidak"), py.replace("scheffe", "sidak")
    return (balanced if has_strata else unbalanced)(rng), r, py
