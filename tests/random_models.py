"""Seeded random frames and formulas, as cases in the format of fixtures/."""

import csv
import json

import numpy as np
import pandas as pd

LABELS = [
    "control",
    "Drug",
    "a b",
    "10",
    "2",
    "_x",
    "éclair",
    "Zebra",
    "apple",
    "Apple",
    "<5",
    "北京",
    "x-1",
    "β",
    "A.b",
]
NUMBERS = [
    "x", "z.1", "pos", "k", "`a b`", "log(pos)", "sqrt(pos)", "I(x^2)", "I(x * z.1)", "scale(z.1)", "poly(pos, 2)",
    "poly(x, 2, raw = TRUE)", "ns(pos, 3)", "bs(pos, df = 4)", "pmax(x - mean(x, na.rm = TRUE), 0)", "I(1e5 * pos)",
    "cbind(pos, k)", "rank(z.1)", "I(k %% 3 + k %/% 2)", "round(pos, 1)", "as.numeric(o)", "I(pos / sd(pos))",
    "ifelse(k > 2 & !flag, pos, -1)", "exp(-pos/10)", "I((pos - median(pos))^2)",
]  # fmt: skip
FACTORS = [
    "f", "g", "o", "flag", "factor(k > 2)", "I(k %in% c(1, 3))", "cut(pos, 3)", "C(f, contr.sum)", "factor(k %% 3)",
    "relevel(f, ref = 2)", "interaction(flag, k > 2)", "ordered(k %/% 2)", 'ifelse(pos > 2, "hi", "Lo")',
]  # fmt: skip
SHAPES = [
    "{} + {}", "{} + {}", "{} + {}", "{} * {}", "{}:{}", "{}/{}", "{} %in% {}", "({} + {})^2", "{} + {} - {}",
    "({} + {}):{}", "{} * ({} + {})", "{} + {}:{}",
]  # fmt: skip
#: What to ask of a fit: its name, the R and the Python code, and whether the answer is printed.
QUESTIONS = [
    ("summary", "summary(fit)", "fit.summary()", True),
    ("print", "fit", "fit", True),
    ("anova", "anova(fit)", "fit.anova()", True),
    ("drop1", 'drop1(fit, test = "F")', 'fit.drop1(test="F")', True),
    ("aov", "summary(model)", "model.summary()", True),
    ("aov-print", "model", "model", True),
    ("update", "update(fit, . ~ . + pos:flag)", 'fit.update(". ~ . + pos:flag")', True),
    ("resid", "resid(fit)", "fit.resid()", False),
    ("confint", "confint(fit)", "fit.confint()", False),
    ("criteria", "c(AIC(fit), extractAIC(fit))", "[fit.aic(), *fit.extract_aic()]", False),
]


def random_frame(rng):
    n = int(rng.choice([12, 20, 35, 60, 150]))

    def measured(values):
        return np.array([float(f"{each:.6g}") for each in values])

    def levels(count):
        return [str(each) for each in rng.choice(LABELS, count, replace=False)]

    scale = 10.0 ** rng.choice([0, 0, 0, 1, -2, 3, -6, 7], size=3)
    x, z = rng.normal(size=(2, n))
    frame = pd.DataFrame(
        {
            "y": measured(
                scale[0] * (rng.choice([0, 3, 40]) + rng.choice([0, 1, 20]) * x + z / 2 + rng.normal(size=n))
            ),
            "x": measured(scale[1] * x),
            "z.1": measured(scale[2] * (z + rng.choice([0, 5]))),
            "pos": measured(rng.lognormal(1, 0.6, n)),
            "a b": measured(rng.uniform(-1, 9, n)),
            "k": rng.integers(0, 6, n),
            "w": measured(rng.uniform(0.2, 3, n)),
            "flag": rng.random(n) < 0.5,
        }
    )
    types = {"flag": "logical", "g": "text"}
    for name, count in (("f", rng.integers(2, 5)), ("o", rng.integers(2, 6))):
        types[name] = {"levels": levels(count), "ordered": name == "o"}
        frame[name] = rng.choice(types[name]["levels"], n)
    frame["g"] = rng.choice(["B", "a", *levels(1)], n)
    frame["flag"] = frame["flag"].map({True: "TRUE", False: "FALSE"})
    for name in ("y", "x", "g", "w"):
        if rng.random() < 0.2:
            frame.loc[rng.choice(n, 2), name] = None
    if rng.random() < 0.3:
        frame.insert(0, "(row)", [f"row {each}" for each in rng.permutation(n)])
    return frame, types


def random_formula(rng):
    def part(depth):
        if depth == 0 or rng.random() < 0.25:
            return str(rng.choice(NUMBERS if rng.random() < 0.55 else FACTORS))
        shape = str(rng.choice(SHAPES))
        return shape.format(*(part(depth - 1) for _ in range(shape.count("{}"))))

    response = rng.choice(["y", "y", "y", "y", "log(abs(y))", "I(y/pos)", "scale(y)"])
    ending = rng.choice(["", "", "", "", "", " - 1", " + 0", " + offset(y/k^0 * pos/50)"])
    return f"{response} ~ {part(rng.choice([1, 1, 1, 2]))}{ending}"


def random_arguments(rng):
    """The same arguments in R and in Python."""
    pairs = []
    for name, choices, chance in (
        ("subset", ["k > 0", "-(1:2)", "x < quantile(x, 0.9, na.rm = TRUE)", 'g != "a" | pos > 2'], 0.25),
        ("weights", ["w", "1/pos", "w * (k != 1)"], 0.25),
    ):
        if rng.random() < chance:
            code = str(rng.choice(choices))
            pairs.append((f"{name} = {code}", f"{name}={code!r}"))
    if rng.random() < 0.1:
        pairs.append(("na.action = na.exclude", 'na_action="exclude"'))
    return "".join(", " + r for r, _ in pairs), "".join(", " + py for _, py in pairs)


def random_options(rng):
    chosen = {}
    for name, choices in (("digits", [4, 5, 6, 8, 10]), ("width", range(25, 130)), ("scipen", [-2, 3, 10])):
        if rng.random() < 0.12:
            chosen[name] = int(rng.choice(choices))
    if rng.random() < 0.15:
        chosen["contrasts"] = (str(rng.choice(["contr.sum", "contr.helmert", "contr.SAS"])), "contr.poly")
    return chosen


def random_cases(seed, count, folder, questions=QUESTIONS):
    """Write `count` frames to the folder, and return the cases: a random model of each, asked every question."""
    rng, cases, all_types = np.random.default_rng(seed), [], {}
    for number in range(count):
        name = f"d{number}"
        frame, all_types[name] = random_frame(rng)
        frame.to_csv(folder / f"{name}.csv", index=False, na_rep="NA", quoting=csv.QUOTE_MINIMAL)
        formula, (in_r, in_python), chosen = random_formula(rng), random_arguments(rng), random_options(rng)
        settings = ", ".join(f"{key} = {'c' * isinstance(value, tuple)}{value!r}" for key, value in chosen.items())
        for question, r, py, prints in questions:
            made = "model = aov" if "model" in py else "fit = lm"
            cases.append(
                {
                    "id": f"{seed}-{number}-{question}",
                    "data": [name],
                    "options": chosen,
                    "r": f"options({settings}); d = {name}; {made}({formula}, data = d{in_r}); {r}",
                    "py": f"d = {name}\n{made}({formula!r}, data=d{in_python})\n{py}",
                    **({"prints": ""} if prints else {"values": []}),
                }
            )
    (folder / "types.json").write_text(json.dumps(all_types), "utf-8")
    return cases
