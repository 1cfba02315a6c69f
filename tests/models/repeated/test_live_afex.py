"""Seeded random designs with unequal groups, dropouts and repeated rows, against afex."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tests.models.aov.designs import DESIGNS, SEED, assert_agree, case

pytestmark = pytest.mark.usefixtures("rscript")

BETWEEN = ["g", "g * h", "1", "g + age", "h + g * age", "dose", "g + h + log(age)"]
WITHIN = [["a"], ["a", "b"], [], ["b", "time", "a"], ["time"]]


def random_study(rng):
    """Subjects `id` in unequal cells of `g` by `h`, under all of `a` by `b` by `time`. Some lack a measurement."""
    groups = list(itertools.product(range(rng.integers(2, 4)), range(2)))
    g, h = np.repeat(groups, rng.integers(4, 9, len(groups)), axis=0).T
    subjects = len(g)
    shape = (subjects, rng.integers(2, 5), 2, 3)
    subject, a, b, time = np.indices(shape).reshape(4, -1)
    y = 3 * rng.normal(size=subjects)[subject] + rng.normal(size=len(a)) * (1 + a + time) + 0.3 * a * g[subject] + time
    frame = pd.DataFrame(
        {
            "id": subject + 101,
            "g": [f"g{i}" for i in g[subject]],
            "h": [f"h{i}" for i in h[subject]],
            "dose": 10 * 2 ** g[subject],
            "age": rng.uniform(20, 60, subjects).round(1)[subject],
            "a": [f"a {i}" for i in a],
            "b": np.array(["off", "on"])[b],
            "time": 5 * time,
            "y": ((y + 60) * 10.0 ** rng.integers(-1, 2)).round(5),
        }
    )
    frame.loc[rng.choice(len(frame), rng.integers(0, 2)), "y"] = np.nan
    lost = (subject == rng.integers(2 * subjects)) & (a == 1)
    # afex orders a numeric factor as it appears, and lmpy by size.
    return frame[~lost].sample(frac=1, random_state=rng).sort_values("time", kind="stable")


def random_fits():
    """Each study's name and frame, the code that fits it in R and in lmpy, and some of its factors."""
    rng = np.random.default_rng(SEED)
    for i in range(DESIGNS):
        name, between, within = f"d{i}", BETWEEN[i % len(BETWEEN)], WITHIN[i % len(WITHIN)]
        between = "h" if between == "1" and not within else between
        response = rng.choice(["y", "y", "log(y)"])
        formula = f"{response} ~ {between} + Error(id{'/(' + ' * '.join(within) + ')' if within else ''})"
        type, factorize = rng.choice([2, 3, 3]), "age" not in between
        r = f"f <- suppressMessages(afex::aov_car({formula}, {name}, type = {type}, factorize = {str(factorize)[0]}))"
        py = f"f = aov_car('{formula}', {name}, type={type}, factorize={factorize})"
        factors = [each for each in ("g", "dose") if each in between.split()] + within[:2] or ["h"]
        yield name, random_study(rng), r, py, factors


def test_tables(tmp_path):
    cases, frames = [], {}
    for name, frames[name], r, py, factors in random_fits():
        prints = [
            ("f", "f"),
            ("summary(f)", "f.summary()"),
            ("anova(f, correction = 'HF', es = 'pes')", "f.anova(correction='HF', es='pes')"),
            ("afex::nice(f, correction = 'none', MSE = FALSE)", "f.nice(correction='none', mse=False)"),
        ]
        numbers = [
            (
                f"anova(f, observed = '{factors[0]}', intercept = TRUE, p_adjust_method = 'holm')",
                f"f.anova(observed='{factors[0]}', intercept=True, p_adjust_method='holm').to_frame()",
            ),
            (
                """size <- function(of, partial) with(
                    list(d = of(f, partial = partial, ci = NULL, verbose = FALSE)),
                    d[[2]][match(rownames(f$anova_table), d[[1]])]
                )
                cbind(size(effectsize::eta_squared, FALSE), size(effectsize::omega_squared, TRUE))""",
                "effect_sizes(f)[['eta2', 'partial_omega2']]",
            ),
        ]
        cases += [case(name, f"{r}; {theirs}", f"{py}; {ours}") for theirs, ours in prints]
        cases += [case(name, f"{r}; {theirs}", f"{py}; {ours}", values=True) for theirs, ours in numbers]
    assert_agree(cases, frames, tmp_path)


def test_means(tmp_path):
    cases, frames = [], {}
    for name, frames[name], r, py, factors in random_fits():
        for specs in (" * ".join(factors), factors[-1]):
            theirs = f"{r}; m <- suppressMessages(emmeans::emmeans(f, ~ {specs}, type = 'response'))"
            ours = f"{py}; m = emmeans(f, '~ {specs}', type='response')"
            cases.append(case(name, f"{theirs}; m", f"{ours}; m"))
            theirs += "; as.data.frame(pairs(m, adjust = 'none'))[-1]"
            cases.append(case(name, theirs, f"{ours}; m.pairs(adjust='none').to_frame().iloc[:, 1:]", values=True))
        theirs = f"{r}; suppressMessages(emmeans::emmeans(f, ~ {factors[-1]}, weights = 'proportional'))"
        cases.append(case(name, theirs, f"{py}; emmeans(f, '~ {factors[-1]}', weights='proportional')"))
        if "age" not in py:  # R's tests of a covariate's interactions can fail on a singular matrix.
            cases.append(case(name, f"{r}; emmeans::joint_tests(f)", f"{py}; joint_tests(f)"))
    assert_agree(cases, frames, tmp_path)
