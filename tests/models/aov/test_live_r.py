import numpy as np
import pytest

from lmpy import lm
from tests.models.aov.designs import DESIGNS, SEED, assert_agree, case, repeated_measures, several_responses

pytestmark = pytest.mark.usefixtures("rscript")

STRATA = [
    "g * a + Error(id/a)",
    "g * a * b + Error(id/(a * b))",
    "g * a + b + x + Error(id/(a + b))",
    "a * b + age + Error(id/a/b)",
    "g * a + Error(id)",
    "g + a + Error(site/id/a)",
    "g + a * b + Error(site/seat/(a * b))",
    "g * t + Error(id/t)",
    "g + b + Error(id/(I(t) * b))",
    "g + x + Error(id + a)",
    "g * b + Error(id * a)",
    "a + b + Error(id + visit)",
    "a + b + Error(visit + id + id:b)",
    "0 + g + a + Error(id/a)",
    "g + a + Error(I(age))",
    "g + a + Error(id:a)",
    "1 + Error(id/a)",
    "g + a + Error(id/poly(x, 2))",
]


def test_strata(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(max(DESIGNS, 2 * len(STRATA))):
        name, formula = f"d{i}", f"y ~ {STRATA[i // 2 % len(STRATA)]}"
        frames[name] = repeated_measures(rng, complete=i % 2 == 0)
        r, py = f"aov({formula}, data = {name})", f"aov('{formula}', data={name}, data_name='{name}')"
        cases += [case(name, r, py), case(name, f"summary({r})", f"{py}.summary()")]
        cases.append(case(name, f"unlist(coef({r}))", f"{py}.coef()", values=True))
    assert_agree(cases, frames, tmp_path)


MODELS = ["f", "f * g", "x + f * z", "x + twice + g", "0 + f + x", "1", "g / x", "poly(x, 2) + f + offset(z)"]
RESPONSES = ["y1, y2", "y1, y2, y3, y4", "y3, log(y1), y4", "log(y1), sqrt(y3)", "y1, y2, both"]


def test_several_responses(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(DESIGNS):
        name, model, test = f"d{i}", MODELS[i % len(MODELS)], rng.choice(["Pillai", "Wilks", "Hotelling-Lawley", "Roy"])
        frames[name], response = several_responses(rng), RESPONSES[i % len(RESPONSES)]
        weights = (", weights = w", ", weights='w'") if rng.random() < 0.4 else ("", "")
        r = f"(cbind({response}) ~ {model}, data = {name}{weights[0]})"
        py = f"('cbind({response}) ~ {model}', data={name}{weights[1]}, data_name='{name}')"
        calls = [
            (f"summary(manova{r}, test = '{test}')", f"manova{py}.summary(test='{test}')"),
            (f"summary(aov{r}, intercept = TRUE)", f"aov{py}.summary(intercept=True)"),
        ]
        calls += [(f"{function}{r}", f"{function}{py}") for function in ("manova", "aov")]
        # R's anova takes no weights; car checks no rank, and takes no aliased columns.
        if not weights[0]:
            calls += [
                (f"anova(lm{r}, test = '{test}')", f"lm{py}.anova(test='{test}')"),
                (
                    f"f <- lm{r}; anova(f, update(f, . ~ . + w), update(f, . ~ . + w + g:I(x^3)), test = '{test}')",
                    f"f = lm{py}; anova(f, f.update('. ~ . + w'), f.update('. ~ . + w + g:I(x^3)'), test='{test}')",
                ),
            ]
        if "both" not in response and model != "1" and lm(f"y2 ~ {model}", frames[name]).coef().notna().all():
            calls += [
                (f"car::Anova(lm{r}, type = {type}, test = '{test}')", f"anova(lm{py}, type={type}, test='{test}')")
                for type in (2, 3)
            ]
        numbers = [
            (f"broom::tidy(manova{r}, test = '{test}')[-1]", f"manova{py}.tidy('{test}').iloc[:, 1:]"),
            (f"do.call(rbind, lapply(summary(lm{r}), coef))", f"lm{py}.tidy().dropna().iloc[:, 2:]"),
            (f"do.call(rbind, summary.aov(lm{r}))", f"lm{py}.summary_aov().to_frame()"),
            (f"cbind(coef(aov{r}))", f"aov{py}.coef()"),
            (f"cbind(resid(lm{r}), fitted(lm{r}))", f"np.hstack([lm{py}.resid(), lm{py}.fitted()])"),
        ]
        cases += [case(name, *each) for each in calls] + [case(name, *each, values=True) for each in numbers]
    assert_agree(cases, frames, tmp_path)


def test_sphericity(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(DESIGNS // 2):
        name, between, within = f"d{i}", ["g", "1", "age"][i % 3], ["a * b", "a"][i % 2]
        frames[name] = repeated_measures(rng, complete=True)
        cells = "interaction(a, b)" if "b" in within else "a"
        r = f"""
            Y <- with({name}, tapply(y, list(id, {cells}), mean))
            layout <- with({name}, expand.grid(a = sort(unique(a)), b = sort(unique(b))))[seq_len(ncol(Y)), ]
            subjects <- {name}[match(rownames(Y), {name}$id), ]
            tests <- car::Anova(lm(Y ~ {between}, subjects), idata = layout, idesign = ~ {within})
            s <- summary(tests, multivariate = FALSE)
            as.numeric(t(cbind(unclass(s$sphericity.tests), s$pval.adjustments)))"""
        model = within if between == "1" else f"{between} * {within}"
        fit = f"aov('y ~ {model} + Error(id/({within}))', {name})"
        if frames[name][["a", "b"] if "b" in within else ["a"]].nunique().max() > 2:
            cases.append(case(name, r, f"{fit}.sphericity().to_frame().dropna()", values=True))
    assert_agree(cases, frames, tmp_path)


def test_effect_sizes(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    sizes = """; size <- function(f, partial) rev(f(x, partial = partial, ci = NULL, verbose = FALSE))[[1]]
        eta <- effectsize::eta_squared; omega <- effectsize::omega_squared
        cbind(size(eta, FALSE), size(eta, TRUE), size(omega, FALSE), size(omega, TRUE))"""
    for i in range(DESIGNS // 6):
        name, units = f"d{i}", f"s{i}"
        frames[name], frames[units] = several_responses(rng), repeated_measures(rng, complete=True)
        formula = f"y2 ~ {['x + f * g', 'f * z'][i % 2]}"
        r, py = f"lm({formula}, {name}, weights = w)", f"lm('{formula}', {name}, weights='w')"
        for type, table in enumerate([f"anova({r})", f"car::Anova({r})", f"car::Anova({r}, type = 3)"], start=1):
            cases.append(case(name, f"x <- {table}{sizes}", f"effect_sizes({py}, type={type})", values=True))
        formula = f"y ~ {STRATA[i % 2]}"
        py = f"effect_sizes(aov('{formula}', {units}))"
        cases.append(case(units, f"x <- aov({formula}, {units}){sizes}", py, values=True))
    assert_agree(cases, frames, tmp_path)


def test_effect_size_intervals(tmp_path):
    """The sizes are effectsize's. Its optimiser can miss the limits by far, so R solves their equations instead."""
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(DESIGNS // 4):
        name, units = f"d{i}", f"s{i}"
        frames[name], frames[units] = several_responses(rng), repeated_measures(rng, complete=True)
        level, alternative = rng.choice([0.8, 0.95]), ["greater", "two.sided", "less"][i % 3]
        tail = (1 - level) / (2 if alternative == "two.sided" else 1)
        low = "0" if alternative == "less" else f"mapply(limit, s, df, error, {1 - tail})"
        high = "1" if alternative == "greater" else f"mapply(limit, s, df, error, {tail})"
        r, py = f"lm(y2 ~ x + f * g, {name})", f"lm('y2 ~ x + f * g', {name})"
        strata = "y ~ g * a + Error(id/a)"
        afex = f"f <- suppressMessages(afex::aov_car({strata}, {units}))"
        of_lm = f"df <- head(anova({r})$Df, -1); error <- df.residual({r})"
        of_strata = f"{afex}; u <- anova(f, correction = 'none'); df <- u[[1]]; error <- u[[2]]"
        for frame, theirs, ours, partial in [
            (name, f"x <- {r}; {of_lm}", py, ["FALSE", "TRUE"]),
            (name, f"x <- car::Anova({r}); {of_lm}", f"anova({py}, type=2)", ["FALSE", "TRUE"]),
            (name, f"x <- anova({r}); {of_lm}", f"aov({py}).summary()", ["FALSE", "TRUE"]),
            (
                units,
                f"x <- aov({strata}, {units}); {of_strata}",
                f"aov('{strata}', {units}).summary()",
                ["FALSE", "TRUE"],
            ),
            (units, f"{of_strata}; x <- f", f"aov_car('{strata}', {units})", ["FALSE", "TRUE"]),
            (
                units,
                f"{afex}; x <- anova(f); df <- x[[1]]; error <- x[[2]]",
                f"aov_car('{strata}', {units}).anova()",
                ["TRUE"],
            ),
        ]:
            sizes = ", ".join(f"size(effectsize::{of}_squared, {each})" for of in ("eta", "omega") for each in partial)
            code = f"""{theirs}
                limit <- function(s, df, error, p) {{
                    miss <- function(b) pf(s / (1 - s) * error / df, df, error, error * b / (1 - b)) - p
                    if (miss(0) < 0) 0 else uniroot(miss, c(0, 0.999), tol = 1e-14)$root
                }}
                size <- function(of, partial) {{
                    s <- rev(of(x, partial = partial, ci = NULL, verbose = FALSE))[[1]]
                    cbind(s, {low}, {high})
                }}
                cbind({sizes})"""
            ours = f"effect_sizes({ours}, ci={level}, alternative='{alternative}')"
            cases.append(case(frame, code, ours, values=True) | {"within": 1e-6})
    assert_agree(cases, frames, tmp_path)


def test_means_of_several_responses(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(DESIGNS // 3):
        name, model = f"d{i}", ["f * g", "x + twice + f", "f + offset(z)", "f * z"][i % 4]
        frames[name], formula = several_responses(rng), f"cbind({RESPONSES[i % 2]}) ~ {model}"
        r, py = f"lm({formula}, {name})", f"lm('{formula}', {name})"
        for specs, weights in [("f | rep.meas", "equal"), ("f", "equal"), ("rep.meas", "proportional")]:
            theirs = f"suppressMessages(emmeans::emmeans({r}, ~ {specs}, weights = '{weights}'))"
            ours = f"emmeans({py}, '~ {specs}', weights='{weights}')"
            cases.append(case(name, theirs, ours))
            cases.append(case(name, f"pairs({theirs}, adjust = 'holm')", f"{ours}.pairs(adjust='holm')"))
    assert_agree(cases, frames, tmp_path)
